"""What one tool span records, and which spans record the same call."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from decision_eval.traces.blocks import Call, ToolResult, tool_output
from decision_eval.traces.conventions import CONVENTIONS
from decision_eval.traces.messages import read_message, read_messages
from decision_eval.traces.reprs import is_address, literal_or_text
from decision_eval.traces.tree import Node
from decision_eval.traces.values import (
    as_dict,
    as_list,
    as_text,
    decoded_arguments,
    decoded_or_text,
    is_empty,
    unquoted,
    withheld,
)

# Calls of one tool that run at the same time are compared, to find one call recorded twice.
_OVERLAP = 32
_RESULTS = tuple(convention.unwrap_result for convention in CONVENTIONS if convention.unwrap_result)
_ARGUMENTS = tuple(convention.unwrap_arguments for convention in CONVENTIONS if convention.unwrap_arguments)
_NAMES = tuple(convention.tool_named for convention in CONVENTIONS if convention.tool_named)
_TOOL_MESSAGE = {
    *("role", "type", "content", "parts", "name", "id", "tool_call_id", "status", "finish_reason"),
    *("artifact", "additional_kwargs", "response_metadata", "data", "lc", "kwargs"),
}
_SIGNATURE = {"args", "kwargs", "sanitize_inputs_outputs"}
_COMMAND = {"graph", "update", "resume", "goto"}


@dataclass(slots=True)
class Draft:
    """A call while it is pieced together. `node` is its span, or the span that tells of it if it has none."""

    node: Node
    id: str | None
    name: str | None
    arguments: Any
    result: ToolResult | None = None
    error: str | None = None
    description: Any = None
    twins: list[str] = field(default_factory=list)
    asked_as: str | None = None  # the id in the model's request, which some frameworks replace
    start: int = 0  # of a call with no span
    made: bool = True  # False if the model asked for it before the spans of this trace

    @property
    def best_name(self) -> str:
        return self.name or self.node.span.name.removeprefix("execute_tool ").removesuffix(".tool")


def read_drafts(nodes: list[Node]) -> list[Draft]:
    """One for each call, however many instrumentations recorded it."""
    kept: list[Draft] = []
    recent: dict[str, deque[Draft]] = {}
    for draft in map(_draft, nodes):
        rivals = recent.setdefault(bare_name(draft.name), deque(maxlen=_OVERLAP))
        original = next((other for other in reversed(rivals) if _same_call(other, draft)), None)
        if original is None:
            kept.append(draft)
            rivals.append(draft)
            continue
        original.twins.append(draft.node.span.span_id)
        for name in ("id", "arguments", "result", "error", "description"):
            if getattr(original, name) is None:
                setattr(original, name, getattr(draft, name))
    return kept


def bare_name(name: str | None) -> str:
    """A gateway calls a tool `target___tool`."""
    return (name or "").rpartition("___")[2]


def _draft(node: Node) -> Draft:
    result = _result(node)
    arguments, call = _arguments(node)
    call_id = node.attribute("tool_call_id") or (result and result.id) or (call and call.id)
    name = node.attribute("tool_name") or (result and result.name) or (call and call.name)
    if call_id == "<not specified>":  # ADK's word for none
        call_id = None
    if not name and call_id and node.caller and node.caller.attribute("tool_call_id") == call_id:
        name = _name_of(node.caller)  # a step of the same call
    name = name or _name_of(node)
    return Draft(
        node,
        id=as_text(call_id) if call_id else None,
        name=as_text(name) if name else None,
        arguments=arguments,
        result=result,
        error=_error(node),
        description=node.attribute("tool_description"),
    )


def _name_of(node: Node) -> Any:
    return node.attribute("tool_name") or next(filter(None, (named(node.span) for named in _NAMES)), None)


def _error(node: Node) -> str | None:
    """Every account of the failure that says something of its own."""
    span = node.span
    if span.error is None and span.attributes.get("gen_ai.tool.status") != "error":
        return None
    raised = [event.fields.get("exception.message") for event in span.events if event.name == "exception"]
    texts = list(dict.fromkeys(as_text(text) for text in raised if text))
    status = (span.error or "").partition("Traceback (most recent call last)")[0].strip()
    if any(text in status for text in texts):
        # A status that quotes the exception adds its type, which is one word, or something that must be kept.
        rest = status.replace(texts[0], "", 1)
        return "\n".join(texts) if len(rest.split()) <= 1 else "\n".join((status, *texts[1:]))
    if status and not any(status in text for text in texts):
        texts.append(status)
    return "\n".join(texts)


def _recorded(node: Node, field: str) -> Any:
    value = node.attribute(field)
    if value is None:
        payloads = node.payloads("input" if field == "tool_arguments" else "output")
        value = payloads[0][-1].value if payloads else None
    return None if withheld(value) else value


def _arguments(node: Node) -> tuple[Any, Call | None]:
    """With the call itself, if the span records them as the model's message."""
    value = decoded_arguments(_recorded(node, "tool_arguments"))
    for unwrap in _ARGUMENTS:
        if (inner := unwrap(node.span, value)) is not None:
            return literal_or_text(inner), None
    only = as_dict(value[0]) if isinstance(value, list) and len(value) == 1 else as_dict(value)
    if only.keys() == {"role", "parts"} and (message := read_message(only)):
        if len(message.calls) == 1 and not message.text and not message.results:
            return message.calls[0].arguments, message.calls[0]
    elif only.get("role") == "tool" and "content" in only and only.keys() <= {"role", "content", "id"}:
        value = decoded_or_text(only["content"])
    elif only is value and isinstance(only.get("kwargs"), dict) and only.keys() <= _SIGNATURE:
        positional, named = only.get("args"), only["kwargs"]
        value = {"args": positional, **named} if positional and named else positional or named
    if isinstance(value, str) and value.startswith("{'"):
        value = literal_or_text(value)
    return value, None


def _result(node: Node) -> ToolResult | None:
    value = _recorded(node, "tool_result")
    if value is None or (isinstance(value, str) and is_address(value)):
        return None
    data = decoded_or_text(value)
    for unwrap in _RESULTS:
        if isinstance(data, dict) and (inner := unwrap(node.span, data)) is not None:
            value, data = inner, decoded_or_text(inner)
    items = as_list(data) or [data]
    only = as_dict(items[0])
    if len(items) == 1 and _is_message(only):
        messages = read_messages(only, "tool") or []
        if len(messages) == 1 and not messages[0].calls:
            [message] = messages
            if message.role in ("tool", "assistant") and len(message.results) == 1 and not message.text:
                return message.results[0]
            if only.get("role") == "assistant" and not message.results and "content" not in only:
                return None if message.hidden else ToolResult(None, None, message.text)
    return tool_output(unquoted(value) if isinstance(value, str) else value, data=data)


def _is_message(value: dict[str, Any]) -> bool:
    """A message and nothing more, or LangGraph's command that carries one."""
    if "update" in value:
        return value.keys() <= _COMMAND and "goto" in value
    if "role" not in value and "type" not in value:
        return False
    filled = {key for key, inner in value.items() if not is_empty(inner)}
    return not filled.isdisjoint(("role", "type")) and filled <= _TOOL_MESSAGE


def _same_call(earlier: Draft, later: Draft) -> bool:
    if later.node.span.start > earlier.node.span.end:
        return False
    if later.node.caller is earlier.node and not (earlier.id and later.id and earlier.id != later.id):
        return None in (earlier.arguments, later.arguments) or not _differ(earlier.arguments, later.arguments)
    if earlier.id and later.id:
        return earlier.id == later.id and not _differ(earlier.arguments, later.arguments)
    return earlier.node.convention != later.node.convention and earlier.arguments == later.arguments


def _differ(one: Any, other: Any) -> bool:
    return isinstance(one, dict) and isinstance(other, dict) and one != other
