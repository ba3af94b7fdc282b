"""Whether a trace holds what a view needs. Missing content is an error, never an empty field."""

from collections.abc import Sequence

from decision_eval.base.errors import ErrorCode, InputError
from decision_eval.state.fields import FROM_ANSWER
from decision_eval.state.targets import Target
from decision_eval.traces.model import Turn


def require_content(target: Target, view: Sequence[str], *, whole_evidence: bool) -> None:
    """`whole_evidence` is for questions that take the absence of evidence as a finding."""
    session, call = target.session, target.call
    for turn in session.turns if target.level == "SESSION" else (target.turn,):
        if turn.unreadable:
            raise InputError(f"{_name(target, turn)} cannot be read: {turn.unreadable}", ErrorCode.UNREADABLE_TRACE)
        missing = None
        if turn.user is None and turn.answer is None and call is None and not (turn.awaiting or turn.agent_failed):
            missing = "has no message content"
        elif call and call.arguments is None:
            missing = "does not record the arguments of the tool call"
        elif turn.user is None and _needs_request(target, turn, view):
            missing = "does not record the user's message"
        elif turn.answer is None and not turn.awaiting and not FROM_ANSWER.isdisjoint(view):
            missing = "has no final answer"
        elif whole_evidence and turn.evidence_unrecorded:
            missing = "does not record what a tool or retriever returned"
        if missing:
            raise InputError(f"{_name(target, turn)} {missing}; {turn.capture_hint}", ErrorCode.NO_CONTENT)


def _needs_request(target: Target, turn: Turn, view: Sequence[str]) -> bool:
    """A row may leave a request out on purpose, and a run may crash before it records one."""
    is_row = target.session.is_row
    if "conversation" not in view:
        return view[0] == "user_message" or ("user_message" in view and not is_row)
    if is_row or turn.agent_failed:
        return not any(each.user for each in target.scope) and not all(each.agent_failed for each in target.scope)
    return True


def _name(target: Target, turn: Turn) -> str:
    return f"{'row' if target.session.is_row else 'trace'} {turn.trace_id}"
