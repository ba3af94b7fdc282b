"""Documents from retriever spans."""

from typing import Any

from decision_eval.traces.blocks import plain
from decision_eval.traces.conventions import CONVENTIONS
from decision_eval.traces.messages import is_repr, withheld
from decision_eval.traces.tree import Node
from decision_eval.traces.values import decoded, deeper, first

_READERS = tuple(convention.documents for convention in CONVENTIONS if convention.documents)
_CONTENT = ("page_content", "pageContent", "content", "text", "document.content", "node", "kwargs")
_LISTS = ("documents", "outputs", "output", "results", "retrievalResults", "nodes")


def read_documents(nodes: list[Node]) -> tuple[tuple[str, ...], bool]:
    """The documents, and whether some retrieval left no record of what it found."""
    retrievers = [node for node in nodes if node.kind == "retriever"]
    found = {node: _documents(node) for node in retrievers}
    # Retrievers wrap each other, and one of a nest telling is enough. A tool's result also tells.
    told = {node for node in retrievers if found[node] is not None}
    told |= {node.parent for node in told if node.parent and node.parent.kind == "retriever"}
    unrecorded = any(node not in told and node.level == 0 for node in retrievers)
    return tuple(dict.fromkeys(text for texts in found.values() for text in texts or ())), unrecorded


def _documents(node: Node) -> list[str] | None:
    for read in _READERS:
        if (listed := read(node.span)) and (texts := _texts(listed, 0)):
            return texts
    for payload in node.payloads("output"):
        if (texts := _texts(decoded(payload[0].value), 0)) is not None:
            return texts
    return None


def _texts(value: Any, depth: int) -> list[str] | None:
    """An empty list means that nothing was found; None, that nothing was recorded."""
    if isinstance(value, list):
        found = [_texts(item, deeper(depth)) for item in value]
        return None if found and not any(found) else [text for texts in found for text in texts or ()]
    if isinstance(value, dict):
        inner = first(value, _LISTS + _CONTENT)
        if inner is None:
            return [plain(value)] if value.keys() - {"id", "score", "metadata"} else None
        return _texts(inner, deeper(depth))
    return [plain(value)] if isinstance(value, str) and not is_repr(value) and not withheld(value) else None
