"""`decision-eval rescore`"""

from typing import Annotated

import typer

from decision_eval.cli import options as o


def rescore(
    pass_at: Annotated[
        float | None, typer.Option(min=1e-9, max=1, metavar="P", help="[default: as configured now]")
    ] = None,
    fail_at: Annotated[
        float | None, typer.Option(min=1e-9, max=1, metavar="P", help="[default: as configured now]")
    ] = None,
    question: o.Questions = None,
    each: Annotated[bool, typer.Option("--each", help="List each record's new outcome, not the totals.")] = False,
    since: o.Since = None,
    until: o.Until = None,
    session: o.Sessions = None,
    config: o.Config = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Show what other thresholds would have done.

    No model is called and no record is changed.
    """
    from decision_eval.analysis.rescore import compare, outcomes
    from decision_eval.analysis.rows import stored_rows
    from decision_eval.cli.output import OUTCOMES, print_json, say, table

    loaded, records = o.stored(config, store)
    rows = stored_rows(records, o.query(since, until, session), loaded, question or ())
    after = {title: outcomes(own, loaded, pass_at, fail_at) for title, own in rows.items()}
    if each:
        for title, own in rows.items():
            for row, outcome in zip(own, after[title], strict=True):
                line = {
                    "id": row.id,
                    "session_id": row.session,
                    "question": title,
                    "was": row.setup.outcome,
                    "outcome": outcome,
                }
                print_json(line) if json else say("  ".join(line.values()))
        return
    found = {title: compare(own, after[title]) for title, own in rows.items()}
    if json:
        print_json({"questions": found})
        return
    moved = (
        [title, *(f"{own.before.get(name, 0)} -> {own.after.get(name, 0)}" for name in OUTCOMES[:4]), own.changed]
        for title, own in found.items()
    )
    table([["Question", *OUTCOMES[:4], "changed"], *moved])
