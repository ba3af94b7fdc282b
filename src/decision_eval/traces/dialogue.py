"""What the user said and what the agent said back, in one exchange.

The outermost span that states a text wins, since that is what the user typed and saw. Where agent spans are empty or
hold only a repr, the model calls beneath them are used: the first for the request, the last for the answer.
"""

import re
from collections.abc import Collection, Iterator
from functools import cached_property

from decision_eval.traces.conventions import CONVENTIONS
from decision_eval.traces.messages import Message, Payload, backwards, since_user
from decision_eval.traces.model import Pause
from decision_eval.traces.prompts import Reply, conversation_of, instructions_of, reply_of
from decision_eval.traces.stated import Statement, stated, whole_answer
from decision_eval.traces.tree import Node
from decision_eval.traces.voices import side_voices

FINAL_TOOLS = ("final_answer", "final_output", "final_result")
_OBSERVATION = re.compile(r"^Observation:(.+)", re.DOTALL | re.MULTILINE)
_PAUSES = tuple(convention.pauses for convention in CONVENTIONS if convention.pauses)
_DECISIONS = tuple(convention.decision for convention in CONVENTIONS if convention.decision)

_REPLIES = tuple(convention.replies for convention in CONVENTIONS if convention.replies)


def _nothing() -> None:
    return None


class Dialogue:
    """The outer agent's side of a trace. Agents that it called as tools do not speak here."""

    def __init__(self, nodes: list[Node], documents: Collection[str] = ()) -> None:
        self.documents = documents
        self._nodes = nodes
        speakers = [node for node in nodes if node.speaks]
        self.level = min((node.level for node in speakers), default=0)
        speakers = [node for node in speakers if node.level == self.level]
        lookups = (node.span.start for node in nodes if node.kind in ("tool", "retriever"))
        self.silent, self.trailing = side_voices(speakers, max(lookups, default=0))
        self.outer = [node for node in speakers if node not in self.silent and node not in self.trailing]
        models = [node for node in self.outer if node.kind == "model"]
        self.models = [node for node in models if node.in_agent] or models
        self.agents = [node for node in self.outer if node.kind == "agent"] or self.outer

    @cached_property
    def tops(self) -> list[Node]:
        """The spans that no other speaker encloses."""
        members = set(self.outer)
        return [node for node in self.outer if node.speaker not in members]

    @cached_property
    def paused(self) -> dict[Node, list[Pause]]:
        """The spans that ended to wait for a person. Some frameworks say so with an exception."""
        last = max(reversed(self.tops), key=lambda node: node.span.end, default=None)
        since = last.span.start if last else 0
        unanswered = self._last_words() is None
        found = {}
        for node in self._nodes:
            span = node.span
            raised = span.error is not None or (span.events and span.events[-1].name == "exception")
            if node is last or (span.start >= since and (raised or unanswered)):
                found[node] = [pause for read in _PAUSES for pause in read(span)]
        return {node: pauses for node, pauses in found.items() if pauses}

    @cached_property
    def pauses(self) -> tuple[Pause, ...]:
        return tuple(dict.fromkeys(pause for pauses in self.paused.values() for pause in pauses))

    @cached_property
    def decision(self) -> str | None:
        return next(filter(None, (read(node.span) for node in self.tops[:1] for read in _DECISIONS)), None)

    @cached_property
    def replies(self) -> tuple[tuple[str, str], ...]:
        found: dict[str, str] = {}
        for node in dict.fromkeys((*self.tops, *self.agents)):
            for read in _REPLIES:
                found.update(read(node.span))
        return tuple(found.items())

    @cached_property
    def request(self) -> Statement | None:
        seen: set[Node] = set()
        opening = [node for node in self.agents[:1] if node.kind == "agent"]
        line = (node for anchor in (*opening, *self.models, *self.agents, *self.outer) for node in anchor.lineage(seen))
        if self.decision is not None or self.replies:  # the outer spans were given those, and not the request
            return stated(self.models, "input", _nothing)
        return stated(line, "input", self._first_prompt)

    @property
    def user(self) -> str | None:
        return (self.request.text or None) if self.request else None

    def _first_prompt(self) -> str | None:
        found = stated(self.models, "input", _nothing)
        return found.text if found and not found.doubtful else None

    @cached_property
    def statement(self) -> Statement | None:
        """The final reply, if a span above the model's calls states it."""
        last = max(reversed(self.models or self.agents), key=lambda node: node.span.end, default=None)
        if last is None or self.pauses:
            return None
        line = last.lineage(set())
        if self.models and not last.in_agent:  # the agent span may be there, with the path to it lost
            line[:0] = [node for node in self.agents if node.kind == "agent" and node.span.end >= last.span.end][:1]
        later = [node for node in self.agents if node.kind == "agent" and node.span.start >= last.span.end > 0]
        if later and self.models:  # an agent whose model calls are not recorded had the last word
            line = later[-1].lineage(set()) + line
        above = (node for node in line if node.kind != "model" and node.span.error is None)
        found = stated(above, "output", self._last_words, self.documents)
        return None if found and found.doubtful and self._last_words() else found

    @cached_property
    def last_call(self) -> tuple[Node, Reply] | None:
        """The last model call and its reply, unless that call left none."""
        by_end = sorted(self.models, key=lambda node: node.span.end)
        for node in reversed(by_end):
            if node.span.end <= by_end[-1].span.start and node is not by_end[-1]:
                break  # an earlier call, not another instrumentation's view of the last
            if reply := reply_of(node):
                return node, reply
        return None

    def _last_words(self) -> str | None:
        if self.last_call is None:
            return None
        reply = self.last_call[1]
        final = [call.arguments for call in reply.calls if call.name in FINAL_TOOLS and call.arguments is not None]
        return whole_answer(final[0]) if final else reply.final

    @cached_property
    def answer(self) -> str | None:
        """Empty only if the trace records content, and records that there was none."""
        if self.pauses:
            return None
        if text := (self.statement.text if self.statement else None) or self._last_words():
            return text
        if self.user is None:
            return None
        if self.last_call is None:
            # A model call that recorded nothing may have streamed its reply past an agent span that is empty.
            return "" if self.statement and not self.models else None
        node, reply = self.last_call
        if reply.hidden or node.span.error is not None:
            return None
        return "" if self.statement or not reply.calls else None

    @cached_property
    def answered_at(self) -> int | None:
        """When the final reply was written, if the trace says."""
        if not self.answer:
            return None
        written = self._last_words()
        if self.last_call and written and (written in self.answer or self.answer in written):
            return self.last_call[0].span.end or None
        return (self.statement.node.span.end or None) if self.statement else None

    @cached_property
    def failed(self) -> bool:
        """The run ended in an error, whatever was said before. An error that it recovered from does not count."""
        if self.pauses or not self.outer:
            return False
        last = max(reversed(self.tops), key=lambda node: node.span.end, default=self.outer[-1])
        if last.span.error is not None:
            return True
        if self.answer:
            return False
        inner = max(reversed(self.models or self.outer), key=lambda node: node.span.end)
        return any(node.span.error is not None for node in inner.lineage(set()))

    @cached_property
    def system(self) -> str | None:
        """After a handoff, the instructions of each agent."""
        anchors = self.models or self.agents
        firsts = {node.caller: node for node in reversed(anchors)}
        seen: set[Node] = set()
        found = []
        for anchor in (*reversed(firsts.values()), *anchors[-1:]):
            line = anchor.lineage(seen)[::-1]
            found.append(next(filter(None, map(instructions_of, line)), None))
        found = found if any(found) else [next(filter(None, map(instructions_of, self.outer)), None)]
        texts = list(dict.fromkeys(filter(None, found)))
        longest = max(texts, key=len, default="")
        return "\n\n".join(text for text in texts if text == longest or text not in longest) or None

    def prompt_context(self, *, observations: bool) -> tuple[str, ...]:
        """Text that reached the model beside the user's own: a RAG template, injected memory, ReAct observations."""
        found = list(self.request.others) if self.request and not self._first_prompt() else []
        found += [message.text for message in self.carried if message.role == "unknown"]
        for node in self.models[:-1] if observations else ():
            found += _observations(node)
        # Each agent's first call that acted, and the last call: a template may be used for only one of them.
        acting = {node.caller: node for node in reversed(self.models) if (reply := reply_of(node)) and reply.calls}
        for node in dict.fromkeys((*reversed(acting.values()), *self.models[-1:])):
            found += self._added(node)
        return tuple(dict.fromkeys(found))

    def _added(self, node: Node) -> Iterator[str]:
        reached = False  # the user's own message
        for message in backwards(conversation_of(node)):
            if message.role == "assistant" and (reached or not message.calls):
                if not reached and (match := _OBSERVATION.search(message.text)):
                    yield match[1].strip()
                return
            if message.role in ("user", "unknown") and message.text:
                if self.user is None or message.text not in self.user:
                    yield message.text
                reached = reached or self.user is None or self.user in message.text or message.text in self.user

    @cached_property
    def opening(self) -> tuple[Node, Payload] | None:
        """The first prompt of the exchange, from a model call or else from the agent's span."""
        found = ((node, conversation_of(node)) for node in (*self.models, *self.agents[:1]))
        return next(((node, payload) for node, payload in found if payload), None)

    @cached_property
    def carried(self) -> list[Message]:
        """What the first prompt holds after the user's message: steps of this exchange that have no span here."""
        return since_user(self.opening[1]) if self.opening else []

    def replayed(self) -> list[Message]:
        """The conversation before this turn, as the first model call was given it."""
        payload = self.opening[1] if self.opening else ()
        messages = [message for entry in payload for message in entry.messages]
        del messages[max(0, len(messages) - len(self.carried) - 1) :]
        while messages and messages[-1].role == "user" and self.user and messages[-1].text in self.user:
            if messages[-1].results:
                break
            messages.pop()
        return messages


def _observations(node: Node) -> list[str]:
    for message in backwards(conversation_of(node)):
        if message.role == "assistant":
            match = _OBSERVATION.search(message.text)
            return [match[1].strip()] if match else []
    return []
