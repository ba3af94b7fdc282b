"""Monocle: a span's `span.type`, and its content in the events `data.input` and `data.output`."""

from collections.abc import Iterator
from typing import Any

from decision_eval.traces.conventions.base import ROLE, Convention, Kind, Side
from decision_eval.traces.messages import role_named
from decision_eval.traces.payloads import Entry, Payload
from decision_eval.traces.reprs import is_address, literal_or_text
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, as_list, decoded, first

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("agentic.turn", "agentic.request"), "chain"),
    "agentic.invocation": "agent",
    **dict.fromkeys(("agentic.tool.invocation", "agentic.mcp.invocation"), "tool"),
    "agentic.delegation": "plumbing",
    **dict.fromkeys(("inference", "inference.framework"), "model"),
    "retrieval": "retriever",
    **dict.fromkeys(("embedding", "embedding.modelapi"), "aside"),
}
_FIELDS: dict[Side, tuple[str, ...]] = {"input": ("input",), "output": ("response", "output")}


def _kind(span: Span) -> Kind | None:
    return _KINDS.get(str(span.attributes.get("span.type")))


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    kind = _kind(span) if span.events else None
    if kind is None:
        return
    for event in span.events:
        value = first(event.fields, _FIELDS[side]) if event.name == f"data.{side}" else None
        if value is not None:
            yield _payload(value, kind, side)


def _payload(value: Any, kind: Kind, side: Side) -> Payload:
    if kind == "model":
        items = as_list(decoded(value)) or [value]
        return [entry for item in items for entry in _entries(item, side)]
    if side == "output":
        return [Entry("assistant", value, "loose")]
    given = literal_or_text(value)
    if kind == "tool":
        return [Entry("user", given, "loose")]
    if as_list(given) and all(isinstance(item, str) for item in given):
        texts = [text for text in given if not is_address(text)]
        return [entry for text in texts for entry in _entries(text, side)]
    return [Entry("user", value, "loose")]


def _entries(item: Any, side: Side) -> list[Entry]:
    """A message is an object with one key, its role."""
    message = as_dict(literal_or_text(item))
    if message.keys() == {"tools"}:
        return [Entry("assistant", {"role": "assistant", "tool_calls": message["tools"]})]
    if "tool_function" in message:  # an item of OpenAI's Responses API, and its result
        return [Entry("assistant", {"role": "assistant", "tool_calls": _calls(message)})]
    if message.keys() == {"call_id", "output"}:
        return [Entry("tool", {"role": "tool", "call_id": message["call_id"], "content": message["output"]})]
    role = role_named(next(iter(message))) if len(message) == 1 else None
    if role is None:
        return [Entry(ROLE[side], item, "text")]
    [content] = message.values()
    if role == "assistant" and (calls := _calls(content)):
        return [Entry(role, {"role": role, "tool_calls": calls})]
    return [Entry(role, {"role": role, "content": content})]


def _calls(content: Any) -> list[Any]:
    """A call stands in place of the text, as an object or as Python prints one."""
    data = literal_or_text(content)
    items = [as_dict(decoded(item)) for item in (data if isinstance(data, list) else [data])]
    return [{"name": item.get("tool_function"), **item} for item in items] if all(map(_is_call, items)) else []


def _is_call(value: dict[str, Any]) -> bool:
    is_named = not value.keys().isdisjoint(("toolUseId", "tool_function", "tool_arguments"))
    return is_named or (value.get("type") in ("tool_call", "tool_use", "function") and "id" in value)


def _entity(span: Span) -> dict[str, Any]:
    """What the span is about. A trace store's export nests what the SDK flattens."""
    nested = as_dict(next(iter(as_list(span.attributes.get("entity"))), None))
    return nested or {"name": span.attributes.get("entity.1.name")}


def _tool_named(span: Span) -> Any:
    return _entity(span).get("name") if _kind(span) == "tool" else None


def _unwrap_arguments(span: Span, value: Any) -> Any:
    """For CrewAI, a list of `name: value`, to which CrewAI has added its own `security_context`."""
    if _kind(span) != "tool" or len(as_list(value)) != 1 or not str(value[0]).startswith("input: "):
        return None
    arguments = literal_or_text(value[0].removeprefix("input: "))
    if isinstance(arguments, dict):
        return {key: inner for key, inner in arguments.items() if key != "security_context"}
    return arguments


CONVENTION = Convention(
    kind=_kind,
    payloads=_payloads,
    payloads_need=("span.type",),
    tool_named=_tool_named,
    unwrap_arguments=_unwrap_arguments,
    tool_description=("entity.1.description",),
    prefix=("monocle_apptrace.",),
    capture_hint="Monocle puts it in the span events data.input and data.output: save those with the spans",
)
