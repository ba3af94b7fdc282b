"""Logfire: a model call's messages in an `events` attribute, and its spans for the OpenAI Agents SDK."""

from collections.abc import Iterator
from typing import Any

from decision_eval.traces.conventions.base import ROLE, Convention, Kind, Side
from decision_eval.traces.payloads import Entry, Payload
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, as_list, decoded

# By how a span's message template starts.
_KINDS: dict[str, Kind] = {
    "Agent run: ": "agent",
    "Function: ": "tool",
    "Handoff: ": "plumbing",
    "Guardrail ": "aside",
    "OpenAI Agents trace: ": "chain",
    "Responses API": "model",
    "Completion with ": "model",
    "streaming response from ": "model",
    "Chat completion with ": "model",
    "Chat Completion with ": "model",
    "Message with ": "model",
    "running tool": "tool",
}


def _kind(span: Span) -> Kind | None:
    template = span.attributes.get("logfire.msg_template")
    if not isinstance(template, str) or template == "running tools":
        return None
    return next((kind for start, kind in _KINDS.items() if template.startswith(start)), None)


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    attributes = span.attributes
    if "events" in attributes:
        events = [as_dict(event) for event in as_list(decoded(attributes["events"]))]
        asked = _prompt_length(events)
        own = events[:asked] if side == "input" else events[asked:]
        if own:
            yield [Entry(ROLE[side], list(map(_message, own)))]
    if "logfire.msg_template" in attributes:
        for name in (side, "request_data" if side == "input" else "response_data"):
            if _has_content(name, attributes.get(name), span):
                yield [Entry(ROLE[side], attributes[name], "loose")]
        if side == "output":
            streamed = as_dict(decoded(attributes.get("response_data"))).get("combined_chunk_content")
            if streamed:
                yield [Entry("assistant", streamed, "text")]


def _message(event: dict[str, Any]) -> Any:
    """An item that is no message, such as reasoning or a hosted tool's call, is kept whole under `data`."""
    if event.get("event.name") == "gen_ai.unknown" and isinstance(event.get("data"), dict):
        return event["data"]
    return event.get("message", event)


def _has_content(name: str, value: Any, span: Span) -> bool:
    """A request holds only the model's name when the messages are elsewhere."""
    if name == "request_data":
        return not as_dict(decoded(value)).keys().isdisjoint(("messages", "input", "prompt"))
    if name == "response_data":
        return "message" in as_dict(decoded(value))
    return value is not None and _kind(span) is not None


def _prompt_length(events: list[dict[str, Any]]) -> int:
    """The reply is the choices, or else the assistant's messages at the end."""
    is_choice = ["message" in event for event in events]
    if any(is_choice):
        return is_choice.index(True)
    length = len(events)
    while length and events[length - 1].get("role") == "assistant":
        length -= 1
    return length


def _tool_named(span: Span) -> Any:
    return span.attributes.get("name") if _kind(span) == "tool" else None


CONVENTION = Convention(kind=_kind, payloads=_payloads, payloads_need=("events", "logfire."), tool_named=_tool_named)
