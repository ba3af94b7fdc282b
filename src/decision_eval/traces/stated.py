"""The request or the reply, as the span of an agent or a chain states it.

Such a span may record whatever its function took or returned. One field of that stands for the whole only if the
other fields say nothing more.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from decision_eval.traces.binary import plain
from decision_eval.traces.conventions import CONVENTIONS
from decision_eval.traces.conventions.base import ROLE, Side
from decision_eval.traces.leftovers import is_bare_chat, is_own_record, leftover
from decision_eval.traces.messages import INSTRUCTIONS, Message
from decision_eval.traces.payloads import Entry, Payload, since_user
from decision_eval.traces.prompts import last_words
from decision_eval.traces.reprs import Source, is_address, is_damaged, repr_fields
from decision_eval.traces.retrieval import document_texts
from decision_eval.traces.tree import Node
from decision_eval.traces.values import as_dict, as_text, decoded_or_text, deeper, unquoted

_KEYS: dict[Side, tuple[str, ...]] = {
    "input": (
        *("input", "inputs", "user_input", "user_message", "user_msg", "user_query", "question", "query", "query_str"),
        *("prompt", "task", "message", "text", "content", "kwargs", "args"),
    ),
    "output": (
        *("final_output", "final_answer", "answer", "output", "outputs", "response", "result", "raw", "generation"),
        *("reply", "message", "text", "content"),
    ),
}
_UNWRAPPERS = tuple(convention.unwrap_returned for convention in CONVENTIONS if convention.unwrap_returned)


class Statement(NamedTuple):
    text: str
    node: Node
    others: tuple[str, ...] = ()  # the assistant's earlier messages, and fields that lie beside the text
    doubtful: bool = False  # the span holds nothing that is known to be a message, so the model's version is better


Heard = Callable[[], str | None]  # the same text as the model saw or wrote it


def stated(nodes: Iterable[Node], side: Side, *, heard: Heard, documents: Collection[str] = ()) -> Statement | None:
    """The statement of the first span that makes one. `documents` are those that retrievers recorded."""
    doubtful = None
    for node in nodes:
        if not node.speaks:
            continue
        reader = _Reader(node, side, heard, documents)
        payloads = [reader.unwrapped(payload) for payload in node.payloads(side)]
        for read in (reader.from_messages, reader.from_value):
            for found in filter(None, map(read, payloads)):
                if not found.doubtful:
                    return found
                if doubtful is None or (found.text and not doubtful.text):
                    doubtful = found
    return doubtful


def whole_answer(arguments: Any) -> str:
    """The arguments of a tool such as `final_answer`: the text if that is all, or else all of them."""
    if isinstance(arguments, dict) and len(arguments) == 1 and (text := _keyed(arguments, "output")):
        return text if leftover(arguments, {text}) is None else plain(arguments)
    return plain(arguments)


class _Reader(NamedTuple):
    node: Node
    side: Side
    heard: Heard
    documents: Collection[str]

    def unwrapped(self, payload: Payload) -> Payload:
        """Out of the objects that a framework is known to wrap a value in."""
        entry = payload[-1]
        if entry.form != "loose" or not isinstance(entry.data, dict) or self._verbatim(entry):
            return payload
        for unwrap in _UNWRAPPERS:
            if isinstance(entry.data, dict) and (inner := unwrap(self.node.span, entry.data)) is not None:
                entry = Entry(entry.role, inner, "text" if isinstance(inner, str) and inner else "loose")
        return [*payload[:-1], entry]

    def from_messages(self, payload: Payload) -> Statement | None:
        earlier: list[str] = []
        if self.side == "input":
            message = last_words(payload, together=self.node.kind != "model")
        else:
            message, earlier = _closing_words(payload)
        if message is None or message.loose or message.hidden or message.calls or message.role == "unknown":
            return None
        entry = payload[-1]
        if verbatim := self._verbatim(entry):
            return Statement(verbatim, self.node)
        if entry.form == "loose" and self.node.kind != "model" and not is_bare_chat(entry.data):
            rest = self._rest(entry.data, {each.text for each in entry.messages})
            if rest is not None:
                earlier.append(plain(rest))
        unsound = not message.text or is_damaged(message.text)
        return Statement(message.text, self.node, others=tuple(earlier), doubtful=unsound)

    def from_value(self, payload: Payload) -> Statement | None:
        entry = payload[-1]
        if entry.form != "loose" or entry.role != ROLE[self.side]:
            return None
        if verbatim := self._verbatim(entry):
            return Statement(verbatim, self.node)
        if isinstance(entry.data, dict | list):
            return self._from_fields(entry.data, entry) if entry.data else None
        [message] = entry.messages
        text = plain(unquoted(message.text))
        if message.absent or message.hidden or is_address(text) or text in ("null", "None"):
            return None
        if (fields := repr_fields(text)) is not None:
            return self._from_repr(fields, text)
        return Statement(text, self.node, doubtful=not text or is_damaged(text))

    def _from_fields(self, data: Any, entry: Entry) -> Statement | None:
        text = _keyed(data, self.side)
        if text is None and not entry.messages[0].loose:  # messages, of which none is the one that we look for
            known = {message.text for message in entry.messages if message.role != "unknown"}
            says_more = self.node.speaker is None and self._rest(data, known) is not None
            return Statement(plain(entry.value), self.node, doubtful=True) if says_more and not self._stops() else None
        outermost = self.node.kind != "chain" or self.node.speaker is None
        if text is None and not outermost:
            return None
        taken = text or self.heard()
        rest = self._rest(data, {taken} if taken else set())
        if rest is None and not taken and self._is_structured(data):
            return Statement(plain(entry.value).strip(), self.node, doubtful=True)
        if rest is None:
            return Statement(text, self.node) if text else None
        if self.side == "input":
            # What the model was not given cannot have mattered, and what it was given is read from its prompt.
            if text and self.heard():
                return Statement(text, self.node)
            return Statement(plain(entry.value).strip(), self.node, doubtful=text is None)
        if taken and self._is_state(data):
            return Statement(taken, self.node, others=(plain(rest),))
        return Statement(plain(entry.value).strip(), self.node)

    def _is_structured(self, data: Any) -> bool:
        """Whether fields that would be bookkeeping beside a text are, with no text, the message itself."""
        if self.node.kind == "model" or not is_own_record(data):
            return False
        if self.side == "input":
            return True
        # A run that streams its reply may return only its status, or the state that it was given.
        records = data if isinstance(data, list) else [data]
        return all(as_dict(record).keys() == {"id"} for record in records) and data != self._given()

    def _from_repr(self, fields: dict[str, Any], whole: str) -> Statement:
        text = _keyed(fields, self.side)
        as_message = {"role": "assistant", **fields} if "content" in fields else fields
        if text and self._rest(as_message, {text}) is None:
            return Statement(text, self.node)
        heard = self.heard()
        if self.side == "input":
            return Statement(whole, self.node, doubtful=not (heard and whole in heard))
        # An object made of other objects is the framework's record of a run, if it holds what the model wrote.
        nested = any(isinstance(value, Source) for value in fields.values())
        is_record = nested and heard and repr(heard)[1:-1] in whole
        return Statement(whole, self.node, doubtful=bool(is_record))

    def _verbatim(self, entry: Entry) -> str | None:
        """The value itself, if the model saw or wrote just that: then it is a message in JSON, and no wrapper."""
        if not isinstance(entry.value, str) or not entry.value.lstrip().startswith(("{", "[", '"')):
            return None
        text = self.heard()
        if text and text.startswith(("{", "[", '"')) and decoded_or_text(text) == decoded_or_text(entry.value.strip()):
            return text
        return None

    def _stops(self) -> bool:
        """Whether its output ends on a call, so that no reply is to be found in it."""
        if self.side == "input":
            return False
        return any(message.calls for payload in self.node.payloads("output") for message in since_user(payload))

    def _given(self) -> Any:
        payloads = self.node.payloads("input")
        return self._replace(side="input").unwrapped(payloads[0])[-1].data if payloads else None

    def _is_state(self, data: Any) -> bool:
        """A graph returns the state that it was given, with more in it. That is no structured answer."""
        given = as_dict(self._given())
        return bool(given) and given.keys() <= as_dict(data).keys()

    def _rest(self, data: Any, taken: set[str]) -> Any:
        """What the value says beyond the texts that were taken from it, and beyond what the trace holds elsewhere."""
        rest = leftover(data, taken)
        if not isinstance(rest, dict):
            return rest
        if self.side == "input":
            return {key: value for key, value in rest.items() if key not in INSTRUCTIONS} or None
        given = self._given()
        return {key: value for key, value in rest.items() if not self._repeats(key, data[key], given)} or None

    def _repeats(self, key: str, value: Any, given: Any) -> bool:
        if value == given or value == as_dict(given).get(key):
            return True
        if not isinstance(value, list) or not (texts := document_texts(value)):
            return False
        # LangChain's documents are known by their shape, and reach the judge in the model's prompt.
        in_prompt = self.heard() and all("page_content" in as_text(item)[:2000] for item in value)
        return bool(in_prompt) or all(text in self.documents for text in texts)


def _closing_words(payload: Payload) -> tuple[Message | None, list[str]]:
    """The assistant's last message, and its other texts since the user spoke."""
    spoken = [each for each in since_user(payload) if each.role in ("assistant", "unknown")]
    filled = [each for each in spoken if each.role == "assistant" and (each.text or each.calls or each.hidden)]
    closing = filled[-1] if filled else next((each for each in spoken if not each.absent), None)
    return closing, [each.text for each in spoken if each.text and each is not closing and not each.loose]


def _keyed(value: Any, side: Side, depth: int = 0) -> str | None:
    """The text under the usual name in a function's arguments or return value."""
    if isinstance(value, list) and depth and len(value) == 1:
        return _keyed(value[0], side, deeper(depth))
    if isinstance(value, dict):
        found = (_keyed(value[key], side, deeper(depth)) for key in _KEYS[side] if key in value)
        return next(filter(None, found), None)
    is_text = isinstance(value, str) and not isinstance(value, Source) and not is_address(value)
    return plain(value).strip() if is_text else None
