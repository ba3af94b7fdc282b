"""What the user said and what the agent said back, in one exchange.

The outermost span that states a text wins, since that is what the user typed and saw. Where agent spans are empty or
hold only a repr, the model calls beneath them are used: the first for the request, the last for the answer.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from decision_eval.traces.conventions import CONVENTIONS
from decision_eval.traces.messages import Message
from decision_eval.traces.model import Pause
from decision_eval.traces.payloads import Payload, backwards, messages_of, since_user
from decision_eval.traces.prompts import Reply, conversation_of, has_calls, instructions_of, reply_of
from decision_eval.traces.stated import Statement, stated, whole_answer
from decision_eval.traces.tree import Node
from decision_eval.traces.voices import side_voices

FINAL_TOOLS = ("final_answer", "final_output", "final_result")
_OBSERVATION = r"(?sm)^Observation:(.+)"
_PAUSES = tuple(convention.pauses for convention in CONVENTIONS if convention.pauses)
_DECISIONS = tuple(convention.decision for convention in CONVENTIONS if convention.decision)

_REPLIES = tuple(convention.replies for convention in CONVENTIONS if convention.replies)


def _latest(nodes: list[Node]) -> Node | None:
    """The one that ended last; of several, the last listed."""
    return max(reversed(nodes), key=lambda node: node.span.end, default=None)


class Dialogue:
    """The outer agent's side of a trace. Agents that it called as tools do not speak here."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.documents: Collection[str] = ()  # what retrievers found; set it before the answer is read
        speakers = [node for node in nodes if node.speaks]
        self.level = min((node.level for node in speakers), default=0)
        speakers = [node for node in speakers if node.level == self.level]
        lookups = [node.span.start for node in nodes if node.kind in ("tool", "retriever")]
        self.silent, self.trailing = side_voices(speakers, last_lookup=max(lookups, default=0))
        self.outer = [node for node in speakers if node not in self.silent and node not in self.trailing]
        members = set(self.outer)
        self.tops = [node for node in self.outer if node.speaker not in members]  # no other speaker encloses them
        models = [node for node in self.outer if node.kind == "model"]
        self.models = [node for node in models if node.in_agent] or models
        self.agents = [node for node in self.outer if node.kind == "agent"] or self.outer

    @cached_property
    def paused(self) -> dict[Node, list[Pause]]:
        """The spans that ended to wait for a person. Some frameworks say so with an exception."""
        last = _latest(self.tops)
        since = last.span.start if last else 0
        unanswered = self._last_words() is None
        found = {}
        for node in self.nodes:
            span = node.span
            raised = span.error is not None or (span.events and span.events[-1].name == "exception")
            may_have_paused = node is last or (span.start >= since and (raised or unanswered))
            if may_have_paused and (pauses := [pause for read in _PAUSES for pause in read(span)]):
                found[node] = pauses
        return found

    @cached_property
    def pauses(self) -> tuple[Pause, ...]:
        return tuple(dict.fromkeys(pause for pauses in self.paused.values() for pause in pauses))

    @cached_property
    def decision(self) -> str | None:
        if not self.tops:
            return None
        return next(filter(None, (read(self.tops[0].span) for read in _DECISIONS)), None)

    @cached_property
    def replies(self) -> tuple[tuple[str, str], ...]:
        found: dict[str, str] = {}
        tools = (node for node in self.nodes if node.kind == "tool")
        for node in dict.fromkeys((*self.tops, *self.agents, *tools)):
            for read in _REPLIES:
                found.update(read(node.span))
        return tuple(found.items())

    @cached_property
    def request(self) -> Statement | None:
        if self.decision is not None or self.replies:  # the outer spans were given those, and not the request
            return self._first_model_request
        seen: set[Node] = set()
        opening = [node for node in self.agents[:1] if node.kind == "agent"]
        anchors = (*opening, *self.models, *self.agents, *self.outer)
        outermost_first = (node for anchor in anchors for node in anchor.lineage(seen))
        return stated(outermost_first, "input", heard=self._first_prompt)

    @cached_property
    def _first_model_request(self) -> Statement | None:
        return stated(self.models, "input", heard=lambda: None)

    @property
    def user(self) -> str | None:
        return (self.request.text or None) if self.request else None

    def _first_prompt(self) -> str | None:
        found = self._first_model_request
        return found.text if found and not found.doubtful else None

    @cached_property
    def statement(self) -> Statement | None:
        """The final reply, if a span above the model's calls states it."""
        last = _latest(self.models or self.agents)
        if last is None or self.pauses:
            return None
        line = last.lineage()
        agents = [node for node in self.agents if node.kind == "agent"] if self.models else []
        if not last.in_agent:  # the agent span may be there, with the path to it lost
            outlasting = [node for node in agents if node.span.end >= last.span.end]
            line = outlasting[:1] + line
        later = [node for node in agents if node.span.start >= last.span.end > 0]
        if later:  # an agent whose model calls are not recorded had the last word
            line = later[-1].lineage() + line
        above = (node for node in line if node.kind != "model" and node.span.error is None)
        found = stated(above, "output", heard=self._last_words, documents=self.documents)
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
        if self.statement and self.statement.text:
            return self.statement.text
        if text := self._last_words():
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
        last = _latest(self.tops) or self.outer[-1]
        if last.span.error is not None:
            return True
        if self.answer:
            return False
        inner = _latest(self.models or self.outer) or last
        return any(node.span.error is not None for node in inner.lineage())

    @cached_property
    def system(self) -> str | None:
        """After a handoff, the instructions of each agent."""
        anchors = self.models or self.agents
        seen: set[Node] = set()
        found = []
        for anchor in (*_first_of_each_agent(anchors), *anchors[-1:]):
            innermost_first = reversed(anchor.lineage(seen))
            found.append(_first_instructions(innermost_first))
        if not any(found):
            found = [_first_instructions(self.outer)]
        texts = list(dict.fromkeys(filter(None, found)))
        longest = max(texts, key=len, default="")
        return "\n\n".join(text for text in texts if text == longest or text not in longest) or None

    def prompt_context(self, *, observations: bool) -> tuple[str, ...]:
        """Text that reached the model beside the user's own: a RAG template, injected memory, ReAct observations."""
        found: list[str] = []
        if self.request and self.request.others and not self._first_prompt():
            found += self.request.others
        found += [message.text for message in self.carried if message.role == "unknown"]
        if observations:
            for node in self.models[:-1]:
                found += _last_observation(node)
        # Each agent's first call that acted, and the last call: a template may be used for only one of them.
        acting = _first_of_each_agent([node for node in self.models if has_calls(node)])
        for node in dict.fromkeys((*acting, *self.models[-1:])):
            found += self._added(node)
        return tuple(dict.fromkeys(found))

    def _added(self, node: Node) -> Iterator[str]:
        """What one prompt holds since the assistant's last reply, besides the user's words."""
        user = self.user
        reached_user = False
        for message in backwards(conversation_of(node)):
            if message.role == "assistant" and (reached_user or not message.calls):
                if not reached_user:
                    yield from _observation_in(message)
                return
            if message.role in ("user", "unknown") and message.text:
                if user is None or message.text not in user:
                    yield message.text
                if user is None or user in message.text or message.text in user:
                    reached_user = True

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
        messages = messages_of(self.opening[1]) if self.opening else []
        del messages[max(0, len(messages) - len(self.carried) - 1) :]
        while messages and messages[-1].role == "user" and self.user and messages[-1].text in self.user:
            if messages[-1].results:
                break
            messages.pop()
        return messages


def _first_of_each_agent(nodes: list[Node]) -> list[Node]:
    """In the order in which the agents were last heard."""
    by_agent = {node.caller: node for node in reversed(nodes)}
    return list(reversed(by_agent.values()))


def _first_instructions(nodes: Iterable[Node]) -> str | None:
    return next(filter(None, map(instructions_of, nodes)), None)


def _last_observation(node: Node) -> list[str]:
    for message in backwards(conversation_of(node)):
        if message.role == "assistant":
            return _observation_in(message)
    return []


def _observation_in(message: Message) -> list[str]:
    """A ReAct agent appends a tool's result to the model's own text."""
    match = re.search(_OBSERVATION, message.text) if "Observation:" in message.text else None
    return [match[1].strip()] if match else []
