"""Documents from retriever spans."""

from typing import Any, NamedTuple

from decision_eval.traces.binary import plain
from decision_eval.traces.conventions import CONVENTIONS
from decision_eval.traces.reprs import is_address, is_cut_repr, repr_fields
from decision_eval.traces.tree import Node
from decision_eval.traces.values import decoded_or_text, deeper, is_empty, withheld

_READERS = tuple(convention.documents for convention in CONVENTIONS if convention.documents)
_CONTENT = (
    *("documents", "outputs", "output", "results", "retrievalResults", "nodes"),
    *("page_content", "pageContent", "content", "text", "document.content", "node", "kwargs"),
)
# What a store keeps about a document. If the application shows it to the model, it is read from the prompt.
_RECORD = {
    *("id", "id_", "score", "metadata", "type", "lc", "location", "embedding", "class_name", "tags", "count"),
    *("document.id", "document.score", "document.metadata", "ResponseMetadata"),
}


class Retrieved(NamedTuple):
    times: dict[str, int]  # each document, in order, with the time at which it arrived
    unrecorded: bool  # some retrieval left no record of what it found


def read_documents(nodes: list[Node]) -> Retrieved:
    retrievers = [node for node in nodes if node.kind == "retriever"]
    if not retrievers:
        return Retrieved({}, unrecorded=False)
    retrievers.sort(key=lambda node: node.span.end)
    found = {node: _documents(node) for node in retrievers}
    # Retrievers wrap each other, and one of a nest telling is enough. A tool's result also tells.
    told = {node for node in retrievers if found[node] is not None}
    told |= {node.parent for node in told if node.parent and node.parent.kind == "retriever"}
    times: dict[str, int] = {}
    for node, texts in found.items():
        for text in texts or ():
            times.setdefault(text, node.span.end)
    return Retrieved(times, unrecorded=any(node not in told and node.level == 0 for node in retrievers))


def _documents(node: Node) -> list[str] | None:
    for read in _READERS:
        if texts := document_texts(read(node.span)):
            return None if all(map(withheld, texts)) else texts
    for payload in node.payloads("output"):
        value = decoded_or_text(payload[0].value)
        if isinstance(value, str) and is_cut_repr(value) and value.endswith("..."):
            continue  # the start of the framework's own objects; the span beneath has the documents
        if (texts := document_texts(value)) is not None:
            return None if texts and all(map(withheld, texts)) else texts
    return None


def document_texts(value: Any, depth: int = 0) -> list[str] | None:
    """An empty list means that nothing was found; None, that nothing was recorded."""
    if isinstance(value, list):
        found = [document_texts(item, deeper(depth)) for item in value]
        if found and not any(found):
            return None
        return [text for texts in filter(None, found) for text in texts]
    if isinstance(value, dict):
        return _texts_of_object(value, depth)
    if not isinstance(value, str) or is_address(value):
        return None
    fields = repr_fields(value) or {}
    return document_texts(fields, deeper(depth)) if "page_content" in fields else [plain(value)]


def _texts_of_object(value: dict[str, Any], depth: int) -> list[str] | None:
    """The text under the usual key, unless the object says more: then all of it is the document."""
    key = next((key for key in _CONTENT if value.get(key) is not None), None)
    others = {name for name, inner in value.items() if name != key and name not in _RECORD and not is_empty(inner)}
    if key == "outputs" or (key and isinstance(value[key], list)):  # a list beside the query and the settings
        others -= {"kwargs", "query"}
    if others:
        return [plain(value)]
    return document_texts(value[key], deeper(depth)) if key else None
