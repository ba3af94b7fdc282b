"""Langfuse's observations, from its OpenTelemetry SDK or from an export."""

from collections.abc import Iterator
from typing import Any

from decision_eval.traces.conventions import genai
from decision_eval.traces.conventions.base import ROLE, Convention, Kind, Side, with_encoded
from decision_eval.traces.payloads import Entry, Form, Payload
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, as_list, decoded

_KINDS: dict[str, Kind] = {
    "agent": "agent",
    "chain": "chain",
    "generation": "model",
    "tool": "tool",
    "retriever": "retriever",
    **dict.fromkeys(("embedding", "evaluator", "guardrail", "event"), "aside"),
}


def _kind(span: Span) -> Kind | None:
    """A plain `span` is known by its content."""
    return _KINDS.get(str(span.attributes.get("langfuse.observation.type")).lower())


def _recorded(span: Span, side: Side) -> Any:
    attributes = span.attributes
    return attributes.get(f"langfuse.observation.{side}", attributes.get(f"langfuse.trace.{side}"))


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    """Langfuse turns the GenAI events into an input and an output, and leaves their content encoded."""
    value = _recorded(span, side)
    if value is None:
        return
    data = decoded(value)
    if side == "output" and isinstance(as_dict(data).get("message"), str | list) and _is_choice(data):
        form: Form = "content" if _kind(span) == "agent" else genai.reply_form(span)
        yield [Entry("assistant", data["message"], form)]
    elif isinstance(data, list) and data and all("role" in as_dict(item) for item in data):
        messages = [with_encoded(item) for item in data if not _definition(item)]
        yield [Entry(ROLE[side], messages)]
    elif span.attributes.get("ai.operationId") and side == "output" and _are_calls(data):
        yield [Entry("assistant", {"role": "assistant", "tool_calls": data})]
    else:
        yield [Entry(ROLE[side], value, "loose")]


def _is_choice(value: dict[str, Any]) -> bool:
    return len(value) == 2 and not value.keys().isdisjoint(("finish_reason", "id"))


def _are_calls(value: Any) -> bool:
    return bool(as_list(value)) and all("toolCallId" in as_dict(item) for item in value)


def _definition(message: Any) -> dict[str, Any] | None:
    """The LangChain handler lists each tool on offer as a message from that tool."""
    content = as_dict(as_dict(message).get("content"))
    is_tool = as_dict(message).get("role") == "tool" and "tool_call_id" not in message
    return content if is_tool and ("function" in content or "input_schema" in content) else None


def _definitions(span: Span) -> list[Any]:
    return list(filter(None, map(_definition, as_list(decoded(_recorded(span, "input"))))))


def _tool_named(span: Span) -> str | None:
    is_observation = "langfuse.observation.type" in span.attributes
    return span.name.removeprefix("execute_tool ") if is_observation else None


def _unwrap_arguments(span: Span, value: Any) -> Any:
    """LangSmith's instrumentation, as Langfuse recommends it for the Claude Agent SDK."""
    is_wrapped = "langsmith.span.kind" in span.attributes and as_dict(value).keys() == {"input"}
    return value["input"] if is_wrapped else None


CONVENTION = Convention(
    kind=_kind,
    payloads=_payloads,
    payloads_need=("langfuse.",),
    definitions=_definitions,
    tool_named=_tool_named,
    unwrap_arguments=_unwrap_arguments,
    prefix=("langfuse.",),
    capture_hint="export observations with their input and output, and leave capture_input and capture_output on",
)
