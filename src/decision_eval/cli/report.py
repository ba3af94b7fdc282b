"""`decision-eval report`"""

from pathlib import Path
from typing import Annotated

import typer

from decision_eval.cli import options as o
from decision_eval.cli.output import print_json, raise_any, say


def report(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Only these saved sessions, with their text.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = Path("report.html"),
    baseline: o.Baseline = None,
    labels: o.Labels = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Slice by agent, version or a kept attribute.")
    ] = None,
    question: o.Questions = None,
    since: o.Since = None,
    until: o.Until = None,
    session: o.Sessions = None,
    config: o.Config = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Write one self-contained HTML page about stored records."""
    from decision_eval.analysis.labels import labelled_by_question
    from decision_eval.cli.inputs import print_reading_notes, refuse_to_overwrite
    from decision_eval.review.reading import Reader
    from decision_eval.review.recorded import read_baseline, read_store
    from decision_eval.review.report import report_page
    from decision_eval.review.scope import Scope

    if output.exists() and output.suffix.lower() not in (".html", ".htm"):  # a page may lie among the sessions
        inputs = [*(paths or ()), baseline, *(labels or ())]
        refuse_to_overwrite(inputs=inputs, outputs=[output], given={"config": config, "store": store})
    loaded, opened = o.stored(config=config, store=store)
    scope = Scope(
        config=loaded,
        store=opened,
        query=o.query(since=since, until=until, sessions=session),
        questions=question or (),
    )
    reader = Reader(paths or (), scope)
    run = reader.read() if paths else read_store(scope)
    print_reading_notes(reader.saved)
    before = read_baseline(baseline, scope) if baseline else None
    labelled = labelled_by_question(labels, opened, loaded, question or ()) if labels else {}
    page = report_page(run, baseline=before, labelled=labelled, by=by or ())
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, "utf-8")
    count = sum(map(len, run.rows.values()))
    if json:
        print_json({"output": str(output), "records": count})
    else:
        say(f"Wrote {output}, on {count:,} records.")
    raise_any(reader.saved.problems)
