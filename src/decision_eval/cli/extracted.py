"""A session as `inspect` shows it."""

import json
from collections.abc import Sequence

from decision_eval.cli.output import brief, say
from decision_eval.traces.model import Session, Turn
from decision_eval.traces.values import as_text


def as_json(session: Session) -> dict[str, object]:
    return {"session_id": session.session_id, "turns": [_turn(turn) for turn in session.turns]}


def _turn(turn: Turn) -> dict[str, object]:
    fields = ("span_id", "name", "arguments", "result", "error", "nested", "description")
    return {
        "trace_id": turn.trace_id,
        "user": turn.user,
        "answer": turn.answer,
        "system": turn.system,
        "context": [*turn.documents, *(call.result for call in turn.tools if call.result), *turn.prompt_context],
        "tools": [{name: getattr(call, name) for name in fields} for call in turn.tools],
        "problem": _problem(turn),
    }


def _problem(turn: Turn) -> str | None:
    if turn.unreadable:
        return f"cannot be read: {turn.unreadable}"
    if turn.agent_failed:
        return "the agent failed before it answered"
    missing = turn.user is None or turn.answer is None or turn.evidence_unrecorded
    return f"content is missing; {turn.capture_hint}" if missing else None


def print_session(session: Session, states: Sequence[dict[str, object]] | None) -> None:
    say(f"Session {session.session_id}")
    for state in states or ():
        say(json.dumps(state, indent=2, ensure_ascii=False))
    for number, turn in enumerate(session.turns if states is None else (), 1):
        lines = [("system", turn.system)] * bool(turn.system) + [("user", turn.user)]
        for call in turn.tools:
            lines.append(("nested" if call.nested else "tool", f"{call.name}({as_text(call.arguments)})"))
            lines.append(("  result", call.result) if call.error is None else ("  error", call.error))
        lines += [("context", text) for text in (*turn.documents, *turn.prompt_context)] + [("answer", turn.answer)]
        say(f"  Turn {number}, trace {turn.trace_id}")
        for name, text in lines:
            say(f"    {name:<9}{brief(text, 200)}")
        if problem := _problem(turn):
            say(f"    ! {problem}")
    say()
