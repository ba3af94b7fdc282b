"""Pydantic AI's additions to the GenAI conventions."""

from collections.abc import Iterator

from decision_eval.traces.conventions.base import Convention, Kind, Side
from decision_eval.traces.model import Pause
from decision_eval.traces.payloads import Entry, Payload
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, as_list, decoded, short_name

_DEFERRED = {"calls", "approvals", "metadata"}  # in place of a reply, the calls that the run left to its caller


def _kind(span: Span) -> Kind | None:
    return "agent" if "final_result" in span.attributes or "pydantic_ai.all_messages" in span.attributes else None


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    if side == "output" and (result := span.attributes.get("final_result")) is not None:
        content = as_dict(decoded(result))
        if content.keys() >= _DEFERRED:
            return
        if content.get("kind") == "binary" and "media_type" in content:
            yield [Entry("assistant", [{**content, "type": "binary"}], "blocks")]
        else:
            yield [Entry("assistant", result, "text")]


def _pauses(span: Span) -> Iterator[Pause]:
    """The agent lists the calls that need approval. A tool may also ask for it, with an exception."""
    result = as_dict(decoded(span.attributes.get("final_result")))
    if result.keys() >= _DEFERRED:
        for call in as_list(result["approvals"]):
            yield Pause("", call_id=short_name(as_dict(call).get("tool_call_id")), enforced=True)
    if any(str(event.fields.get("exception.type")).endswith(".ApprovalRequired") for event in span.events):
        yield Pause("", call_id=short_name(span.attributes.get("gen_ai.tool.call.id")), enforced=True)


CONVENTION = Convention(
    pauses=_pauses,
    kind=_kind,
    payloads=_payloads,
    payloads_need=("final_result",),
    inputs=("pydantic_ai.all_messages", "all_messages_events"),
    tool_arguments=("tool_arguments",),
    tool_result=("tool_response",),
    prefix=("pydantic_ai.", "logfire."),
    capture_hint="instrument with InstrumentationSettings(include_content=True)",
)
