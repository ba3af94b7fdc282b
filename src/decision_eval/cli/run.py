"""`decision-eval run`"""

from typing import Annotated

import typer

from decision_eval.base.settings import Given, Settings
from decision_eval.cli import options as o
from decision_eval.cli.settings_flags import settings_flags


@settings_flags()
def run(
    paths: o.Paths,
    question: o.Questions = None,
    evaluator: o.Evaluator = None,
    *,
    given: Given,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print only the summary.")] = False,
    results: Annotated[
        bool, typer.Option("--results", help="Print JSON with one result for each session, in place of the records.")
    ] = False,
    json: o.Json = False,
) -> None:
    """Judge saved sessions and store the records.

    Answers that are already stored are not paid for again, so a run that was stopped can simply be started again.
    """
    from decision_eval.cli.inputs import saved_judging
    from decision_eval.cli.output import print_json, say, table, warn
    from decision_eval.cli.progress import progress
    from decision_eval.cli.verdicts import print_session, result_json, summary_rows
    from decision_eval.records.tally import Tally

    settings = Settings.read(**given)
    judging = saved_judging(settings, paths, questions=question, evaluator=evaluator)
    tally = Tally(judging.pipeline.config)
    with progress("judging") as advance:
        for judged in judging.judge(advance):
            if results:
                print_json(result_json(judged))
            elif json:
                print("\n".join(record.model_dump_json() for record in judged.records))
            elif not quiet:
                print_session(judged)
            tally.add(judged.records)
    if tally.counts and not (json or results):
        table(summary_rows(tally.counts))
        if tally.uncalibrated:
            say("\nSome thresholds are uncalibrated. Before you rely on them, see docs/calibration.md.")
    problems = tally.problems() + judging.problems
    for problem in problems:
        warn(f"error: {problem}")
    if problems:
        raise typer.Exit(2)
