"""Text that no state can hold, because the telemetry cut it, redacted it or never recorded it."""

from collections.abc import Sequence

from decision_eval.state.evidence import has_lost_evidence
from decision_eval.state.fields import FROM_ANSWER, MAX_EARLIER_CALLS
from decision_eval.state.targets import Target
from decision_eval.traces.model import Turn


def fields_with_gaps(target: Target, view: Sequence[str]) -> list[str]:
    return [name for name in view if _has_gap(target, name)]


def _has_gap(target: Target, name: str) -> bool:
    turn, call = target.turn, target.call
    if name in FROM_ANSWER:
        return "answer" in turn.cut
    match name:
        case "user_message":
            return "user" in turn.cut
        case "system_prompt":
            return "system" in turn.cut
        case "tool_call":
            return call is not None and call.arguments_cut
        case "conversation":
            unrecorded = any(map(_lacks_answer, target.session.turns))
            return unrecorded or any(not each.cut.isdisjoint(("user", "answer")) for each in target.scope)
        case "passages":
            return turn.retrieval_partial or "documents" in turn.cut or any(each.result_cut for each in turn.tools)
        case "evidence" if call:
            earlier = turn.tools[: target.call_index]
            return len(earlier) > MAX_EARLIER_CALLS or any(each.result_cut for each in earlier)
        case "evidence":
            return any(map(has_lost_evidence, target.scope)) or lacks_arguments(target)
    return False


def _lacks_answer(turn: Turn) -> bool:
    return turn.answer is None and not (turn.awaiting or turn.agent_failed)


def lacks_arguments(target: Target) -> bool:
    """Whether the trace fails to say, in full, what the agent did with one of its tools."""
    calls = (call for turn in target.scope for call in turn.tools)
    return any(call.arguments_cut or call.arguments is None for call in calls)
