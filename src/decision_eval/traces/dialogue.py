"""What the user said and what the agent answered in one trace.

The outermost span that states a text wins, since that is what the user typed and saw. Where agent spans are empty or
hold only a repr, the model calls beneath them are used: the first for the request, the last for the answer.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import dropwhile, takewhile
from typing import Any

from decision_eval.traces.conventions.base import Side
from decision_eval.traces.messages import Entry, Message, Payload, backwards, is_repr
from decision_eval.traces.tree import Node
from decision_eval.traces.values import as_text, decoded, deeper, unquoted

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
_OBSERVATION = re.compile(r"^Observation:(.+)", re.DOTALL | re.MULTILINE)
_CUT_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"(?:role|parts|messages|inputs|outputs|lc|text|type|content)"\s*:')
_BOOKKEEPING = re.compile(
    r"(?i)^(?:status|success|ok|role|type|model|input|query|question|id)$|session|time|token|reason$"
)
FINAL_TOOLS = ("final_answer", "final_output", "final_result")


class Dialogue:
    """The outer agent's side of a trace. Agents that it called as tools do not speak here."""

    def __init__(self, nodes: list[Node]) -> None:
        speakers = [node for node in nodes if node.kind in ("agent", "chain", "model")]
        self.level = min((node.level for node in speakers), default=0)
        self.outer = [node for node in speakers if node.level == self.level]
        models = [node for node in self.outer if node.kind == "model"]
        # A model call beside the agent is a guardrail, a title or a summary.
        self.models = [node for node in models if node.in_agent] or models
        self.agents = [node for node in self.outer if node.kind == "agent"] or self.outer

    @cached_property
    def user(self) -> str | None:
        seen: set[Node] = set()
        opening = [node for node in self.agents[:1] if node.kind == "agent"]
        line = (node for anchor in (*opening, *self.models, *self.agents, *self.outer) for node in anchor.lineage(seen))
        return _stated(line, "input", self._first_prompt)

    @cached_property
    def answer(self) -> str | None:
        last = max(reversed(self.models or self.agents), key=lambda node: node.span.end, default=None)
        if last is None:
            return None
        line = last.lineage(set())
        if self.models and not last.in_agent:  # the agent span may be there, with the path to it lost
            line[:0] = [node for node in self.agents if node.kind == "agent" and node.span.end >= last.span.end][:1]
        above = (node for node in line if node.kind != "model" and node.span.error is None)
        return _stated(above, "output", self._last_reply) or self._last_reply()

    def _first_prompt(self) -> str | None:
        return _stated(self.models, "input", None)

    def _last_reply(self) -> str | None:
        """The last model call's text, unless that call failed or went on to use a tool."""
        by_end = sorted(self.models, key=lambda node: node.span.end)
        for node in reversed(by_end):
            if node.span.end <= by_end[-1].span.start and node is not by_end[-1]:
                break  # an earlier call, not another instrumentation's view of the last
            if message := reply_of(node):
                final = [call.arguments for call in message.calls if call.name in FINAL_TOOLS]
                if final:
                    return _keyed(final[0], "output") or as_text(final[0])
                return None if message.calls else message.text
        return None

    @cached_property
    def system(self) -> str | None:
        """After a handoff, the instructions of the first agent and of the one that answered."""
        anchors = self.models or self.agents
        seen: set[Node] = set()
        found = []
        for anchor in (*anchors[:1], *anchors[-1:]):
            line = anchor.lineage(seen)[::-1]
            found.append(next(filter(None, map(_instructions, line)), None))
        found = found if any(found) else [next(filter(None, map(_instructions, self.outer)), None)]
        texts = list(dict.fromkeys(filter(None, found)))
        return "\n\n".join(t for t in texts if not any(t != other and t in other for other in texts)) or None

    def prompt_context(self, *, observations: bool) -> tuple[str, ...]:
        """Text that reached the model beside the user's own: a RAG template, injected memory, ReAct observations."""
        found: list[str] = []
        for node in self.models if observations else self.models[-1:]:
            before = None  # messages passed since the user's own
            for message in backwards(conversation_of(node)):
                if message.role == "assistant" and (before is not None or not message.calls):
                    if before is None and (match := _OBSERVATION.search(message.text)):
                        found.append(match[1].strip())
                    break
                if message.role == "user" and message.text:
                    if node is self.models[-1] and message.text != self.user:
                        found.append(message.text)
                    if before is not None or self.user is None or self.user in message.text:
                        before = 0 if before is None else before + 1
                    if before == 3:
                        break
        return tuple(dict.fromkeys(found))

    def replayed(self) -> list[Message]:
        """The conversation before this turn, as the first model call was given it."""
        payload = next(filter(None, map(conversation_of, self.models)), ())
        messages = [message for entry in payload for message in entry.messages if message.role != "system"]
        asked = [index for index, message in enumerate(messages) if message.role == "user" and message.text]
        if asked:
            del messages[asked[-1]]
        return messages


def conversation_of(node: Node) -> Payload:
    """The account of a model call's input that is made of real messages."""
    for payload in node.payloads("input"):
        if any((message.text or message.results) and not message.loose for message in backwards(payload)):
            return payload
    return ()


def reply_of(node: Node) -> Message | None:
    """What a model call produced. Some APIs split one reply into several messages."""
    loose = None
    for payload in node.payloads("output"):
        produced = takewhile(
            lambda message: message.role == "assistant", dropwhile(lambda m: m.role == "tool", backwards(payload))
        )
        replies = [message for message in produced if message.text or message.calls][::-1]
        calls = tuple(call for message in replies for call in message.calls)
        if replies and (calls or not replies[-1].loose):
            return replies[-1]._replace(calls=calls, loose=False)
        if replies and not _unusable(replies[-1].text):
            loose = loose or replies[-1]
    return loose


def _only_repr(text: str) -> bool:
    return is_repr(text) and text.endswith((")", ")]", ">", "..."))


def _unusable(text: str) -> bool:
    return is_repr(text) or (_CUT_JSON.match(text) is not None and isinstance(decoded(text), str))


def _said(payload: Payload, side: Side) -> Message | None:
    """The last thing the user said, or the agent's closing words."""
    for message in backwards(payload):
        if side == "input":
            if message.role == "user" and message.text:
                return message
        elif message.calls or message.role == "user":
            return None
        elif message.role == "assistant" and message.text:
            return message
    return None


def _stated(nodes: Iterable[Node], side: Side, heard: Callable[[], str | None] | None) -> str | None:
    """The text of the first span that states one. `heard` is the model's version, which settles doubtful JSON."""
    structured = None
    for node in nodes:
        if node.kind not in ("agent", "chain", "model"):
            continue
        said = [(payload[-1], _said(payload, side)) for payload in node.payloads(side)]
        for entry, message in said:
            if message and not message.loose and not (side == "output" and _only_repr(message.text)):
                return _literal(entry, heard) if side == "output" and _literal(entry, heard) else message.text
        for entry, message in said:
            data = entry.data
            if isinstance(data, dict | list):
                if text := _literal(entry, heard) or _keyed(data, side):
                    return text
                if message and data and (node.kind != "chain" or node.parent is None) and "messages" not in data:
                    structured = structured or message.text
            elif message and not _unusable(message.text):
                return _literal(entry, heard) or unquoted(message.text)
    return structured if structured and not (heard and heard()) else None


def _literal(entry: Entry, heard: Callable[[], str | None] | None) -> str | None:
    """The value itself, if the model saw or wrote just that: then it is a message in JSON, and no wrapper."""
    if heard is None or not isinstance(entry.value, str) or not entry.value.lstrip().startswith(("{", "[", '"')):
        return None
    text = heard()
    if text and text.startswith(("{", "[", '"')) and decoded(text) == decoded(entry.value.strip()):
        return text
    return None


def _keyed(value: Any, side: Side, depth: int = 0) -> str | None:
    """The text under the usual name in a function's arguments or return value."""
    if isinstance(value, list) and depth and len(value) == 1:
        return _keyed(value[0], side, deeper(depth))
    if isinstance(value, dict):
        # Beside other facts, a `message` is one field of a structured answer, not the whole of it.
        facts = (
            side == "output"
            and sum(isinstance(v, str | int | float) and not _BOOKKEEPING.search(k) for k, v in value.items()) > 1
        )
        keys = (
            key
            for key in _KEYS[side]
            if key in value and not (facts and key in ("message", "text", "content", "result"))
        )
        found = (_keyed(value[key], side, deeper(depth)) for key in keys)
        return next(filter(None, found), None)
    return as_text(value).strip() if isinstance(value, str) and not is_repr(value) else None


def _instructions(node: Node) -> str | None:
    if (stated := node.attribute("system")) is not None:
        return "\n".join(message.text for message in Entry("system", stated).messages) or None
    for payload in node.payloads("input"):
        if text := "\n".join(dict.fromkeys(_system_texts(payload))):
            return text
    return None


def _system_texts(payload: Payload) -> Iterator[str]:
    explicit = [entry for entry in payload if entry.role == "system"]
    for entry in explicit or payload[:1]:
        yield from (message.text for message in entry.messages if message.role == "system" and message.text)
