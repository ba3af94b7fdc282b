"""What a convention declares."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from decision_eval.traces.messages import Entry, Payload, role_named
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
    documents: Callable[[Span], Any] | None = None
    definitions: Callable[[Span], Any] | None = None
    unwrap_result: Callable[[Span, dict[str, Any]], Any] | None = None  # None unless it is the framework's wrapper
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
    if len(node) == 1 and (wrapper := next(iter(node))) in ("message", "message_content", "tool_call", "document"):
        return _lists(node[wrapper])
    return {key: _lists(value) for key, value in node.items()}


def flat_messages(span: Span, prefix: str, side: Side) -> list[Entry]:
    return [
        Entry(role := role_named(item.get("role")) or ROLE[side], {"content": None, **item, "role": role})
        for item in unflatten(span.attributes, prefix)
        if isinstance(item, dict)
    ]
