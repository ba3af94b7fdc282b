"""A session as `inspect` shows it."""

import json
from collections.abc import Sequence

from decision_eval.cli.output import brief, say
from decision_eval.traces.model import Session, ToolCall, Turn
from decision_eval.traces.values import as_text

_CALL_FIELDS = (
    *("span_id", "name", "arguments", "result", "error", "nested", "description"),
    *("proposed", "resumed", "arguments_cut", "result_cut"),
)


def as_json(session: Session, states: Sequence[dict[str, object]] | None) -> dict[str, object]:
    turns = [_turn(turn) for turn in session.turns]
    found: dict[str, object] = {"session_id": session.session_id, "scenario": session.scenario, "turns": turns}
    if states is not None:
        found["states"] = states
    return found


def _turn(turn: Turn) -> dict[str, object]:
    results = (call.result for call in turn.tools if call.result)
    return {
        "trace_id": turn.trace_id,
        "user": turn.user,
        "remarks": turn.remarks,
        "answer": turn.answer or None,
        "ending": ending(turn),
        "system": turn.system,
        "context": [*turn.documents, *results, *turn.prompt_context],
        "later_context": turn.later_documents,
        "tools": [{name: getattr(call, name) for name in _CALL_FIELDS} for call in turn.tools],
        "cut": sorted(turn.cut),
        "problem": _problem(turn),
    }


def ending(turn: Turn) -> str:
    if turn.agent_failed:
        return "failed"
    if turn.awaiting:
        return "awaiting"
    if turn.answer is None:
        return "unrecorded"
    return "answered" if turn.answer else "empty"


def lacks_content(turn: Turn) -> bool:
    unrecorded_call = any(call.arguments is None for call in turn.tools)
    return turn.user is None or ending(turn) == "unrecorded" or turn.evidence_unrecorded or unrecorded_call


def has_cut(turn: Turn) -> bool:
    return bool(turn.cut) or any(call.arguments_cut or call.result_cut for call in turn.tools)


def _problem(turn: Turn) -> str | None:
    if turn.unreadable:
        return f"cannot be read: {turn.unreadable}"
    if turn.agent_failed:
        return "the agent failed after it spoke" if turn.answer else "the agent failed before it answered"
    if lacks_content(turn):
        return f"content is missing; {turn.capture_hint}"
    if turn.answer == "":
        return "the agent replied with nothing"
    return "the telemetry cut or redacted some of its text" if has_cut(turn) else None


def print_session(session: Session, states: Sequence[dict[str, object]] | None) -> None:
    say(f"{'Row' if session.is_row else 'Session'} {session.session_id}")
    if states is None:
        for number, turn in enumerate(session.turns, 1):
            _print_turn(number, turn)
    else:
        for state in states:
            say(json.dumps(state, indent=2, ensure_ascii=False))
    say()


def _print_turn(number: int, turn: Turn) -> None:
    say(f"  Turn {number}, trace {turn.trace_id}")
    for name, text in _lines(turn):
        say(f"    {name:<9}{brief(text, 200)}")
    if problem := _problem(turn):
        say(f"    ! {problem}")


def _lines(turn: Turn) -> list[tuple[str, str | None]]:
    lines: list[tuple[str, str | None]] = [("system", turn.system)] if turn.system else []
    lines.append(("user", turn.user))
    lines += [("remark", text) for text in turn.remarks]
    for call in turn.tools:
        lines.append(("nested" if call.nested else "tool", f"{call.name}({as_text(call.arguments)})"))
        lines.append(_outcome(call))
    lines += [("context", text) for text in (*turn.documents, *turn.prompt_context)]
    lines.append(("answer", "(none is due yet)" if turn.awaiting else turn.answer))
    return lines + [("later", text) for text in turn.later_documents]


def _outcome(call: ToolCall) -> tuple[str, str | None]:
    if call.proposed:
        return "  result", "(decided in a later turn)" if call.resumed else "(proposed, not run)"
    return ("  result", call.result) if call.error is None else ("  error", call.error)
