"""`decision-eval inspect`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from decision_eval.base.settings import Given, Settings
from decision_eval.cli import options as o
from decision_eval.cli.output import print_json, say, warn
from decision_eval.cli.settings_flags import settings_flags

if TYPE_CHECKING:
    from decision_eval.sources.saved import SavedSessions
    from decision_eval.traces.model import Session


@settings_flags(without=("store", "timeout", "concurrency", "rate"))
def inspect(
    paths: o.Paths,
    state: Annotated[bool, typer.Option("--state", help="Show what a backend would be sent.")] = False,
    question: o.Questions = None,
    evaluator: o.Evaluator = None,
    *,
    given: Given,
    store: Annotated[str | None, typer.Option(hidden=True)] = None,  # accepted as by `run`, and never opened
    json: o.Json = False,
) -> None:
    """Show what is extracted from saved sessions. No model is asked."""
    from decision_eval.cli import extracted
    from decision_eval.cli.reading_summary import ReadingSummary
    from decision_eval.sources.saved import SavedSessions

    saved = SavedSessions().read(paths)
    if state:
        settings = Settings.read(**given)
        shown = _with_states(saved, settings, question, evaluator)
    else:
        shown = ((session, None) for session in saved)
    problems, empty = [], True
    summary = ReadingSummary()
    for session, states in shown:
        empty = False
        summary.add(session)
        if json:
            print_json(extracted.as_json(session, states))
        else:
            extracted.print_session(session, states)
        for turn in session.turns:
            if turn.unreadable:
                problems.append(f"trace {turn.trace_id} cannot be read: {turn.unreadable}")
    problems += map(str, saved.problems)
    for problem in problems:
        warn(f"error: {problem}")
    if empty and not problems:
        warn("error: the input holds no agent turn (docs/traces.md)")
    tell = warn if json or state else say  # standard output stays what a program reads
    for line in summary.lines(saved, len(problems)):
        tell(line)
    if problems or empty:
        raise typer.Exit(2)


def _with_states(
    saved: "SavedSessions", settings: Settings, questions: list[str] | None, evaluator: str | None
) -> "Iterator[tuple[Session, list[dict[str, object]] | None]]":
    from decision_eval.backends import Profile
    from decision_eval.judging import checks
    from decision_eval.judging.preview import preview_profile, states_of
    from decision_eval.questions.config import Config

    config = Config.load(settings.config)
    profile = preview_profile(settings, config)
    if profile is None:
        profile = Profile("decider", "", settings.window or 4096)
        warn(f"note: no server to ask, so these states are for a window of {profile.window} tokens")
    works = checks.for_saved(saved, config, config.chosen(questions, evaluator))
    return states_of(works, settings, config, profile)
