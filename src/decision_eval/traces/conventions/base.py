"""What a convention declares."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from decision_eval.traces.messages import Encoded, role_named
from decision_eval.traces.model import Pause
from decision_eval.traces.payloads import Entry, Payload
from decision_eval.traces.spans import Span
from decision_eval.traces.values import MAX_DEPTH

# An aside is work that is neither the agent's own nor evidence: guardrails, embeddings, setting up.
Kind = Literal["agent", "chain", "model", "tool", "retriever", "plumbing", "aside"]
Side = Literal["input", "output"]
ROLE: dict[Side, str] = {"input": "user", "output": "assistant"}


class Convention(NamedTuple):
    """Tuples of strings are attribute names, best first."""

    kind: Callable[[Span], Kind | None] | None = None
    payloads: Callable[[Span, Side], Iterable[Payload]] | None = None
    payloads_need: tuple[
        str, ...
    ] = ()  # if given, `payloads` is asked only in a trace with an attribute that starts so
    documents: Callable[[Span], Any] | None = None
    definitions: Callable[[Span], Any] | None = None
    unwrap_result: Callable[[Span, dict[str, Any]], Any] | None = None  # None unless it is the framework's wrapper
    unwrap_arguments: Callable[[Span, Any], Any] | None = None  # likewise, around a tool's arguments
    unwrap_returned: Callable[[Span, dict[str, Any]], Any] | None = None  # and around what an agent took or returned
    tool_named: Callable[[Span], Any] | None = None  # for a tool's name that has no attribute of its own
    pauses: Callable[[Span], Iterable[Pause]] | None = None  # why an agent's span ended to wait for a person
    decision: Callable[[Span], str | None] | None = None  # the person's reply, on the span that resumes the run
    replies: Callable[[Span], Iterable[tuple[str, str]]] | None = None  # likewise, each with the id of its pause
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    system: tuple[str, ...] = ()
    tool_name: tuple[str, ...] = ()
    tool_call_id: tuple[str, ...] = ()
    tool_description: tuple[str, ...] = ()
    tool_arguments: tuple[str, ...] = ()
    tool_result: tuple[str, ...] = ()
    prefix: tuple[str, ...] = ()  # attributes that start with one of these give the convention away
    capture_hint: str = ""  # how to turn content capture on


def unflatten(attributes: dict[str, Any], prefix: str) -> list[Any]:
    """The list that attributes such as `prefix.0.message.role` spell."""
    if prefix not in "".join(attributes):  # as on most spans, and much quicker than the loop
        return []
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and key[len(prefix) : len(prefix) + 1].isdecimal():
            node = tree
            *path, leaf = key[len(prefix) :].split(".", MAX_DEPTH)
            for step in path:
                if not isinstance(node.get(step), dict):
                    node[step] = {}
                node = node[step]
            node.setdefault(leaf, value)
    listed = _lists(tree)
    return listed if isinstance(listed, list) else []


def _lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_lists(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    if len(node) == 1 and node.keys() <= {"message", "message_content", "tool_call", "document"}:
        [wrapped] = node.values()
        return _lists(wrapped)
    return {key: _lists(value) for key, value in node.items()}


def flat_messages(span: Span, prefix: str, side: Side, *, encoded: bool = False) -> list[Entry]:
    """`encoded` is for a convention that writes a message's blocks into its `content`, as JSON."""
    entries = []
    for item in unflatten(span.attributes, prefix):
        if isinstance(item, dict) and item.get("role") != "thinking":
            role = role_named(item.get("role")) or ROLE[side]
            message = {"content": None, **item, "role": role}
            entries.append(Entry(role, with_encoded(message) if encoded else message))
    return entries


def with_encoded(message: dict[str, Any]) -> dict[str, Any]:
    content = message.get("content")
    return message | {"content": Encoded(content)} if isinstance(content, str) else message
