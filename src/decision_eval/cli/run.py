"""`decision-eval run`"""

from typing import Annotated

import typer

from decision_eval.cli import options as o


def run(
    paths: o.Paths,
    question: o.Questions = None,
    evaluator: o.Evaluator = None,
    backend: o.Backend = None,
    base_url: o.BaseUrl = None,
    model: o.Model = None,
    config: o.Config = None,
    store: o.Store = None,
    state_tokens: o.StateTokens = None,
    window: o.Window = None,
    timeout: o.Timeout = None,
    concurrency: o.Concurrency = None,
    rate: o.Rate = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print only the summary.")] = False,
    json: o.Json = False,
) -> None:
    """Judge saved sessions and store the records.

    Answers that are already stored are not paid for again, so a run that was stopped can simply be started again.
    """
    given = dict(locals())
    from collections import Counter

    from decision_eval.cli.judging import Judging
    from decision_eval.cli.output import say, table, warn
    from decision_eval.cli.verdicts import print_session, summary_rows
    from decision_eval.settings import Settings

    judging = Judging(Settings.read(**given), paths, question, evaluator)
    counts: dict[str, Counter[str]] = {}
    errors: dict[str | None, tuple[int, str | None]] = {}
    uncalibrated = False
    for judged in judging.judge():
        if json:
            print("\n".join(record.model_dump_json() for record in judged.records))
        elif not quiet:
            print_session(judged)
        for record in judged.records:
            title = judging.pipeline.config.title(record.question, record.level) + " (shadow)" * record.shadow
            if title not in counts:
                counts[title] = Counter()
            counts[title][record.outcome] += 1
            counts[title]["truncated"] += record.evidence_truncated
            uncalibrated = uncalibrated or (record.p_pass is not None and not record.calibrated and not record.shadow)
            if record.outcome == "ERROR":
                seen, reason = errors.get(record.error_code, (0, record.reason))
                errors[record.error_code] = (seen + 1, reason)
    if counts and not json:
        table(summary_rows(counts))
        if uncalibrated:
            say("\nSome thresholds are uncalibrated. Before you rely on them, see docs/calibration.md.")
    problems = [f"{count} checks could not be judged ({code}): {reason}" for code, (count, reason) in errors.items()]
    for problem in problems + judging.problems:
        warn(f"error: {problem}")
    if problems or judging.problems:
        raise typer.Exit(2)
