"""The Vercel AI SDK's `ai.*` attributes."""

from collections.abc import Iterator
from typing import Any

from decision_eval.traces.conventions.base import Convention, Kind, Side
from decision_eval.traces.payloads import Entry, Payload
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_list, decoded, first


def _kind(span: Span) -> Kind | None:
    operation = span.attributes.get("ai.operationId")
    if not isinstance(operation, str):
        return None
    if operation == "ai.toolCall":
        return "tool"
    if operation.startswith("ai.embed"):
        return "aside"
    return "model" if ".do" in operation else "agent"


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    attributes = span.attributes
    text = first(attributes, ("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object"))
    calls = first(attributes, ("ai.response.toolCalls", "ai.result.toolCalls"))
    if side == "output" and (text is not None or calls is not None):
        yield [Entry("assistant", {"role": "assistant", "content": text, "tool_calls": calls})]


def _definitions(span: Span) -> list[Any]:
    return [decoded(tool) for tool in as_list(decoded(span.attributes.get("ai.prompt.tools")))]


CONVENTION = Convention(
    kind=_kind,
    payloads=_payloads,
    payloads_need=("ai.response.", "ai.result."),
    definitions=_definitions,
    inputs=("ai.prompt.messages", "ai.prompt"),
    tool_name=("ai.toolCall.name",),
    tool_call_id=("ai.toolCall.id",),
    tool_arguments=("ai.toolCall.args", "ai.toolCall.input"),
    tool_result=("ai.toolCall.result", "ai.toolCall.output"),
    prefix=("ai.operationId",),
    capture_hint="set recordInputs and recordOutputs in experimental_telemetry",
)
