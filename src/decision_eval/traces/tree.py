"""The spans of one trace as a tree of agents, models and tools."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any

from decision_eval.traces.conventions import CONVENTIONS
from decision_eval.traces.conventions.base import ROLE, Kind, Side
from decision_eval.traces.payloads import Entry, Payload, backwards
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, decoded_or_text, first, withheld

_KINDS = tuple(convention.kind for convention in CONVENTIONS if convention.kind)
_CONTENT = ("gen_ai.", "input.", "output.", "llm.", "langfuse.")
_PARALLEL_CALLS = 32
_FILLED_SHARE = 0.8
_NAMED_FIELDS = (
    *("inputs", "outputs", "system"),
    *("tool_name", "tool_call_id", "tool_description", "tool_arguments", "tool_result"),
)
_NAMES = {
    field: tuple(name for convention in CONVENTIONS for name in getattr(convention, field)) for field in _NAMED_FIELDS
}
_LOOSE = {"input": _NAMES["inputs"], "output": _NAMES["outputs"]}
_PayloadReader = Callable[[Span, Side], Iterable[Payload]]


class Node:
    """A span in its place. Content is decoded on demand."""

    __slots__ = (
        "_payloads",
        "_readers",
        "caller",
        "convention",
        "depth",
        "in_agent",
        "kind",
        "level",
        "memo",
        "parent",
        "same_call",
        "span",
        "speaker",
        "speaks",
    )

    def __init__(self, span: Span, readers: list[_PayloadReader]) -> None:
        self.span = span
        self._readers = readers
        self.parent: Node | None = None
        self.caller: Node | None = None  # the nearest tool, agent or model above
        self.speaker: Node | None = None  # the nearest agent, chain or model above
        self.same_call: Node | None = None  # for a model call, the outermost other span that records it
        self.memo: dict[str, Any] = {}  # what has been read from the content so far
        self.depth = 0
        self.level = 0  # how many tools, retrievers and asides it runs inside
        self.in_agent = False
        self._payloads: dict[Side, list[Payload]] = {}
        self.kind: Kind | None = None
        self.convention = -1  # which one recognised the span
        for index, recognise in enumerate(_KINDS):
            if kind := recognise(span):
                self.kind, self.convention = kind, index
                break
        else:
            self.kind = _kind_by_content(self)
        self.speaks = self.kind in ("agent", "chain", "model")

    def attribute(self, field: str) -> Any:
        """The value that any convention gives one of its named fields."""
        attributes = self.span.attributes
        for name in _NAMES[field]:
            if name in attributes and attributes[name] is not None and not withheld(attributes[name]):
                return attributes[name]
        return None

    @property
    def first_record(self) -> "Node":
        """The same for all the spans that record one model call."""
        return self.same_call or self

    @property
    def name(self) -> str:
        return str(first(self.span.attributes, ("gen_ai.agent.name", "agent.name", "agent_name")) or self.span.name)

    def payloads(self, side: Side) -> list[Payload]:
        """Each account of the span's input or output. None is empty."""
        if side in self._payloads:
            return self._payloads[side]
        attributes = self.span.attributes
        found: list[Payload] = [
            [Entry(ROLE[side], attributes[name], "loose")] for name in _LOOSE[side] if name in attributes
        ]
        for read in self._readers:
            found += filter(None, read(self.span, side))
        self._payloads[side] = found
        return found

    def lineage(self, seen: set["Node"] | None = None) -> list["Node"]:
        """This span and those above it, outermost first, as far as they are not in `seen`, which they join."""
        if seen is None:
            seen = set()
        line, node = [], self
        while node not in seen:
            seen.add(node)
            line.append(node)
            if node.parent is None:
                break
            node = node.parent
        return line[::-1]


def build_tree(spans: list[Span]) -> list[Node]:
    """Nodes in start order, whatever order the spans came in. Missing and cyclic parents make roots."""
    readers = _payload_readers(spans)
    nodes = [Node(span, readers) for span in spans]
    nodes.sort(key=lambda node: (node.span.start, -node.span.end, node.span.span_id if node.span.start else ""))
    ids = {node.span.span_id for node in nodes} - {""}
    children: dict[str, list[Node]] = {}
    for node in nodes:
        if node.span.parent_id in ids:
            children.setdefault(node.span.parent_id, []).append(node)
    roots = [node for node in nodes if node.span.parent_id not in ids]
    strays: set[Node] = set()
    if len(roots) > 1:
        strays.update(_inside_tools([root for root in roots if root.kind != "tool"], nodes))
    _place(roots + nodes, children, strays)
    if siblings := set(_beside_their_tools(nodes)):
        _place(roots + nodes, children, strays | siblings)
    nodes.sort(key=lambda node: (node.span.start, node.depth if node.span.start else 0))
    return nodes


def _payload_readers(spans: list[Span]) -> list[_PayloadReader]:
    """Those that may find something in this trace. Asking all of them about every span is slow."""
    names = "\n" + "\n".join(set[str]().union(*[span.attributes for span in spans]))
    readers = []
    for convention in CONVENTIONS:
        is_needed = not convention.payloads_need
        for start in convention.payloads_need:
            is_needed = is_needed or "\n" + start in names
        if convention.payloads and is_needed:
            readers.append(convention.payloads)
    return readers


def _place(roots: list[Node], children: dict[str, list[Node]], strays: set[Node]) -> None:
    """`strays` were called by a tool that is not their parent."""
    placed: set[Node] = set()
    for root in roots:
        if root in placed:
            continue
        root.level = 1 if root in strays else 0
        placed.add(root)
        stack = [root]
        while stack:
            parent = stack.pop()
            for node in children.get(parent.span.span_id, ()):
                if node not in placed:
                    placed.add(node)
                    _adopt(parent, node, stray=node in strays)
                    stack.append(node)


def _adopt(parent: Node, node: Node, *, stray: bool) -> None:
    node.parent, node.depth, node.level = parent, parent.depth + 1, parent.level
    if stray or parent.kind in ("tool", "retriever", "aside"):
        node.level += 1
    node.speaker = parent if parent.speaks else parent.speaker
    node.in_agent = parent.in_agent or parent.kind == "agent"
    node.caller = parent if parent.kind in ("tool", "agent", "model") else parent.caller
    if node.kind == "model" and node.caller and node.caller.kind == "model":
        node.same_call = node.caller.same_call or node.caller


def _inside_tools(candidates: list[Node], nodes: list[Node]) -> Iterator[Node]:
    """What ran strictly within a tool call was called by it."""
    tools = [node.span for node in nodes if node.kind == "tool"]
    starts = [span.start for span in tools]
    ends = list(accumulate((span.end for span in tools), max))
    for candidate in candidates:
        before = bisect_right(starts, candidate.span.start - 1)
        if before and candidate.span.end < ends[before - 1]:
            yield candidate


def _beside_their_tools(nodes: list[Node]) -> Iterator[Node]:
    """An agent that a tool runs without passing on its context becomes a child of the tool's own agent."""
    called: dict[Node, list[Node]] = {}
    for node in nodes:
        if node.caller and node.caller.kind == "agent" and node.kind in ("agent", "tool"):
            called.setdefault(node.caller, []).append(node)
    for siblings in called.values():
        if agents := [node for node in siblings if node.kind == "agent"]:
            yield from _inside_tools(agents, siblings)
    # Or of the workflow. There agents may also run side by side, so it must fill the tool's time.
    agents = [node for node in nodes if node.kind == "agent" and node.parent]
    if len(agents) < 2:
        return
    tools = [node for node in nodes if node.kind == "tool"]
    starts = [tool.span.start for tool in tools]
    for agent in agents:
        before = bisect_right(starts, agent.span.start)
        if any(_fills(agent, tool) for tool in tools[max(0, before - _PARALLEL_CALLS) : before]):
            yield agent


def _fills(agent: Node, tool: Node) -> bool:
    inner, outer = agent.span, tool.span
    if agent.level != tool.level or tool.caller is None or tool.caller.span.start >= inner.start:
        return False
    return inner.end <= outer.end and inner.end - inner.start > _FILLED_SHARE * (outer.end - outer.start)


def _kind_by_content(node: Node) -> Kind | None:
    """For a span that no convention marks, and a log record whose span is missing."""
    span = node.span
    if not span.events and not any(key.startswith(_CONTENT) for key in span.attributes):
        return None
    inputs, outputs = node.payloads("input"), node.payloads("output")
    if not inputs and not outputs:
        return None
    if "tool.name" in span.attributes or any(len(payload) == 1 and payload[0].role == "tool" for payload in inputs):
        return "tool"
    for payload in outputs:
        value = as_dict(decoded_or_text(payload[-1].value))
        last = next(backwards(payload), None)
        if "generations" in value or (last and last.calls):
            return "model"
        is_one_result = last is not None and last.role == "tool" and len(last.results) == 1
        if is_one_result and "messages" not in as_dict(value.get("outputs", value)):
            return "tool"
    is_model = "gen_ai.request.model" in span.attributes or "llm.model_name" in span.attributes
    return "model" if is_model or not span.name else "chain"
