"""Strands Agents writes the GenAI conventions. Its own are its interrupts, and the cure for missing content."""

from collections.abc import Iterator
from typing import Any

from decision_eval.traces.conventions.adot import recorded
from decision_eval.traces.conventions.base import Convention
from decision_eval.traces.model import Pause
from decision_eval.traces.payloads import Entry
from decision_eval.traces.reprs import literal_or_text
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, as_list, as_text, decoded

GUARD_INTERRUPT = "decision-eval"  # the name of the interrupt that `ToolGuard` raises
REPLIES = "decision_eval.interrupt_responses"  # the attribute for the list with which an agent was resumed


def _endings(span: Span) -> Iterator[Any]:
    """The agent's closing message, wherever the conventions in use put it."""
    yield span.attributes.get("gen_ai.output.messages")
    yield span.attributes.get("langfuse.observation.output")
    for event in span.events:
        yield event.fields
        yield event.fields.get("gen_ai.output.messages")
        for item in recorded(event, "output"):
            content = as_dict(item).get("content")
            yield from (item, content, as_dict(content).get("content"), as_dict(content).get("message"))


def _pauses(span: Span) -> Iterator[Pause]:
    """An interrupted agent gives the list of its interrupts in place of a reply."""
    for ending in _endings(span):
        if ending is None or (isinstance(ending, str) and "interrupt" not in ending):
            continue
        data = decoded(ending)
        message = as_dict(data[-1] if isinstance(data, list) and data else data)
        if message.get("finish_reason") == "interrupt":
            text = message["message"] if "message" in message else Entry("assistant", message).messages[-1].text
            yield from map(_pause, as_list(literal_or_text(text)) or [{"reason": text}])
            return


def _pause(interrupt: Any) -> Pause:
    """An id reads `v1:before_tool_call:<call id>:<uuid>`."""
    fields = as_dict(interrupt)
    pause_id = as_text(fields.get("id"))
    call_id = ":".join(pause_id.split(":")[2:-1]) or None
    if fields.get("name") == GUARD_INTERRUPT:  # its reason is our own verdict, which the next judge must not read
        return Pause("", call_id=call_id, id=pause_id, enforced=True)
    return Pause(as_text(fields.get("reason") or fields.get("name") or ""), call_id=call_id, id=pause_id)


def _replies(span: Span) -> Iterator[tuple[str, str]]:
    """A graph or a swarm records them as its input. An agent does not, so a capture adds them."""
    recorded_lists = [span.attributes.get(REPLIES)]
    if span.attributes.get("gen_ai.operation.name") in ("invoke_graph", "invoke_swarm"):
        for fields in (span.attributes, *(event.fields for event in span.events)):
            messages = as_list(decoded(fields.get("gen_ai.input.messages")))
            recorded_lists += [fields.get("content"), *(as_dict(message).get("parts") for message in messages)]
    for blocks in filter(None, recorded_lists):
        for block in map(as_dict, as_list(decoded(blocks))):
            reply = as_dict(block.get("interruptResponse"))
            if "interruptId" in reply:
                yield as_text(reply["interruptId"]), as_text(reply.get("response"))
            elif block.get("type") == "interrupt_response":
                yield as_text(block.get("id")), as_text(block.get("response"))


CONVENTION = Convention(
    pauses=_pauses,
    replies=_replies,
    prefix=("event_loop.",),
    capture_hint=(
        "Strands puts it in span events or log records: save those with the spans, or add "
        "gen_ai_span_attributes_only to OTEL_SEMCONV_STABILITY_OPT_IN and remove any gen_ai_unredacted_attributes"
    ),
)
