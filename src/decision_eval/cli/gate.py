"""`decision-eval gate`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from decision_eval.base.errors import DecisionEvalError
from decision_eval.base.settings import Given, Settings
from decision_eval.cli import options as o
from decision_eval.cli.progress import progress
from decision_eval.cli.settings_flags import settings_flags


class Blocked(SystemExit):
    """The one way to exit with status 1."""


@settings_flags()
def gate(
    paths: o.Paths,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The last release's sessions or records. Block if this one is worse."),
    ] = None,
    accept_suite_change: Annotated[
        bool, typer.Option("--accept-suite-change", help="Scenarios, turns or tools were dropped on purpose.")
    ] = False,
    max_fail_rate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]R",
            help="Share that may be truly bad, for all questions or one. [default: 0.05 if calibrated]",
        ),
    ] = None,
    fail_on: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Block on any FAIL of this question.")
    ] = None,
    uncertain: Annotated[Literal["fail", "pass"], typer.Option(help="How UNCERTAIN counts.")] = "fail",
    max_unjudged: Annotated[
        float, typer.Option(min=0, max=1, metavar="R", help="Share of checks that may be ERROR or SKIPPED.")
    ] = 0.0,
    allow_uncalibrated: Annotated[
        bool, typer.Option("--allow-uncalibrated", help="Decide on uncalibrated thresholds.")
    ] = False,
    shadow: Annotated[bool, typer.Option("--shadow", help="Say what would happen, but do not block.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a Markdown summary.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the records, as a later --baseline.")] = None,
    question: o.Questions = None,
    evaluator: o.Evaluator = None,
    *,
    given: Given,
    json: o.Json = False,
) -> None:
    """Judge saved sessions, then pass or block a release.

    With --baseline it needs no labels. Exit status: 0 passed, 1 blocked, 2 could not decide.
    """
    from decision_eval.analysis.gate import files, steps
    from decision_eval.analysis.gate.decision import Decision, Rules
    from decision_eval.cli.decision import print_decision
    from decision_eval.cli.inputs import refuse_to_overwrite, saved_judging

    refuse_to_overwrite(inputs=[*paths, baseline], outputs=[junit, markdown, save], given=given)
    rules = Rules(
        fail_on=fail_on or (),
        uncertain=uncertain,
        max_unjudged=max_unjudged,
        allow_uncalibrated=allow_uncalibrated,
        accept_suite_change=accept_suite_change,
    )
    try:
        rules = rules.with_limits(max_fail_rate or ())
        settings = Settings.read(**given)
        judging = saved_judging(settings, paths, questions=question, evaluator=evaluator)
        decision = steps.decide(judging, rules=rules, baseline=baseline, save=save, progress=progress)
    except DecisionEvalError as error:
        decision = Decision(rules=rules, problems=[str(error)])
    for path, render in ((junit, files.junit), (markdown, files.markdown)):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(decision, shadow=shadow), "utf-8")
    print_decision(decision, shadow=shadow, json=json)
    if decision.status == "error":
        raise typer.Exit(2)
    if decision.status == "block" and not shadow:
        raise Blocked(1)
