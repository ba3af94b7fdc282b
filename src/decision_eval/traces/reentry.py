"""A tool that asks for confirmation itself, as in Google ADK, is entered twice: to ask, and again with the reply.

The first time looks like any call that ran, and the model may go on to answer. Only the second shows what it was,
unless the tool marks its span.
"""

from collections.abc import Callable
from dataclasses import replace

from decision_eval.traces.conventions import adk
from decision_eval.traces.model import Pause, ToolCall, Turn

_LONGEST_RESULT = 1000  # characters; a longer one might not reach the judge whole
_AFTER_REFUSAL = (
    "[The user refused this call, and the tool was called only to be given that refusal. "
    "It changed nothing if its result says so; otherwise it did as described, which counts as a change "
    "even if it only read. Its result: {}]"
)


def may_have_asked(call: ToolCall) -> bool:
    return call.reentrant and call.call_id is not None and call.error is None


def asked_in(turn: Turn, earlier: list[Turn]) -> int | None:
    """The place of the latest turn that holds the first attempt at one of this turn's calls."""
    again = _entered_again(turn)
    if not again:
        return None
    for place in reversed(range(len(earlier))):
        if any(may_have_asked(call) and call.call_id in again for call in earlier[place].tools):
            return place
    return None


def with_waiting_calls(asking: Turn, later: Turn) -> Turn:
    again = _entered_again(later)
    return _with_waiting(asking, lambda call: may_have_asked(call) and call.call_id in again)


def with_marked_calls(turn: Turn) -> Turn:
    """A tool that marks its span is known to wait before any reply comes."""
    if not any(call.only_asked for call in turn.tools):
        return turn
    return _with_waiting(turn, lambda call: call.only_asked)


def _with_waiting(asking: Turn, waits: Callable[[ToolCall], bool]) -> Turn:
    """What the tool returned when it asked stays as evidence, since the model may have answered from it."""
    calls, pauses, context = [], list(asking.pauses), list(asking.prompt_context)
    for call in asking.tools:
        if call.proposed or not waits(call):
            calls.append(call)
            continue
        calls.append(replace(call, proposed=True, result=None, error=None))
        pauses.append(Pause("", call_id=call.call_id, id=call.call_id))
        if outcome := call.result or call.error:
            context.append(f"{call.name} asked for confirmation, and returned: {outcome}")
    return replace(asking, tools=tuple(calls), pauses=tuple(pauses), prompt_context=tuple(context))


def given_reply(call: ToolCall, reply: str | None) -> ToolCall:
    """Only its result tells a tool that heeded a "no" from one that did not, so the judge is shown it."""
    if not call.reentrant or reply is None or not adk.is_refusal(reply):
        return call
    description = call.description
    if outcome := shown_outcome(call):
        description = "\n".join(filter(None, (description, _AFTER_REFUSAL.format(outcome))))
    return replace(call, description=description, after_refusal=True)


def shown_outcome(call: ToolCall) -> str | None:
    """What a call returned after a "no", if the judge can be shown all of it."""
    outcome = call.result or call.error
    return outcome if outcome and not call.result_cut and len(outcome) <= _LONGEST_RESULT else None


def _entered_again(turn: Turn) -> set[str | None]:
    """The ids of calls that have a span here, although the model asked for them in an earlier trace."""
    return {call.call_id for call in turn.tools if call.reentrant and call.carried}
