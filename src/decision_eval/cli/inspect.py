"""`decision-eval inspect`"""

from typing import Annotated

import typer

from decision_eval.cli import options as o


def inspect(
    paths: o.Paths,
    state: Annotated[bool, typer.Option("--state", help="Show what a backend would be sent.")] = False,
    question: o.Questions = None,
    evaluator: o.Evaluator = None,
    backend: o.Backend = None,
    base_url: o.BaseUrl = None,
    model: o.Model = None,
    config: o.Config = None,
    store: Annotated[str | None, typer.Option(hidden=True)] = None,
    state_tokens: o.StateTokens = None,
    window: o.Window = None,
    json: o.Json = False,
) -> None:
    """Show what is extracted from saved sessions. No model is asked."""
    given = dict(locals())
    from decision_eval.cli import extracted
    from decision_eval.cli.output import print_json, warn
    from decision_eval.settings import Settings
    from decision_eval.traces.saved import SavedSessions

    saved = SavedSessions().read(paths)
    if state:
        from decision_eval.cli.states import states_of

        shown = states_of(saved, Settings.read(**given), question, evaluator)
    else:
        shown = ((session, None) for session in saved)
    problems, empty = [], True
    for session, states in shown:
        empty = False
        if json:
            print_json(extracted.as_json(session) | ({} if states is None else {"states": states}))
        else:
            extracted.print_session(session, states)
        problems += [
            f"trace {turn.trace_id} cannot be read: {turn.unreadable}" for turn in session.turns if turn.unreadable
        ]
    problems += map(str, saved.problems)
    for problem in problems or ["the input holds no agent turn (docs/traces.md)"] * empty:
        warn(f"error: {problem}")
    if problems or empty:
        raise typer.Exit(2)
