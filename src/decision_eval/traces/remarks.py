"""What the assistant said to the user in an exchange, besides its final reply."""

import re
from functools import partial

from decision_eval.traces.dialogue import Dialogue
from decision_eval.traces.payloads import since_user
from decision_eval.traces.prompts import conversation_of, final_words, instructions_of, last_words, reply_of
from decision_eval.traces.stated import stated
from decision_eval.traces.tree import Node

_THINKING = r"(?s)<(think|thinking|reasoning)>.*?</\1>\s*(?=\S)"


def spoken(dialogue: Dialogue) -> tuple[tuple[str, ...], str | None]:
    """The remarks, in order, and the answer."""
    answer = dialogue.answer
    speech = _Speech(dialogue)
    timed = sorted(speech.timed(), key=lambda remark: remark[0])
    said = [text for _, text in timed if text]
    earlier = [message.text for message in dialogue.carried if message.role == "assistant"]
    later = list(dialogue.statement.others) if dialogue.statement else []
    if earlier or later:
        known = "\n".join((*said, answer or ""))
        earlier = [text for text in earlier if text not in known]
        later = [text for text in later if text not in known]
    remarks = [text for text in dict.fromkeys(earlier + said + later) if text not in (answer or "")]
    # Some models think aloud in tags. Whether the user saw that is unknown, so it is judged, but it is not the reply.
    if answer and answer.startswith("<") and (thought := re.match(_THINKING, answer)):
        return (*remarks, thought[0].strip()), answer[thought.end() :]
    return tuple(remarks), answer


class _Speech:
    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue
        self._last = dialogue.last_call[0] if dialogue.last_call else None
        self._closing = {node.caller: node for node in dialogue.models if reply_of(node)}  # each agent's last call
        self._drafts: set[Node | None] = set()  # the calls whose reply an agent's span states in its final form
        self._replayed: set[str] | None = None  # what the last call was shown of this exchange

    def timed(self) -> list[tuple[int, str]]:
        """Each text with the time at which it was said."""
        said = self._by_agents()  # first, since it finds the drafts
        said += self._by_models()
        for node in self._dialogue.trailing:
            if node.kind != "chain" and (reply := reply_of(node)):
                said += [(node.span.end, text) for text in reply.texts]
        return said

    def _by_agents(self) -> list[tuple[int, str]]:
        """What agents replied before the one that had the last word."""
        dialogue = self._dialogue
        said = []
        for agent in dialogue.agents:
            if agent.kind != "agent" or dialogue.pauses:
                continue
            closing = self._closing.get(agent)
            if dialogue.statement and agent is dialogue.statement.node:
                self._drafts.add(closing)
                if self._last is not None and self._last.span.end >= agent.span.start:
                    self._drafts.add(self._last)
                continue
            found = stated([agent], "output", heard=partial(final_words, closing), documents=dialogue.documents)
            if found and found.text and not found.doubtful:
                self._drafts.add(closing)
                said += [(agent.span.end, text) for text in (*found.others, found.text)]
        return said

    def _by_models(self) -> list[tuple[int, str]]:
        answer = self._dialogue.answer
        said = []
        for node in self._dialogue.outer:
            if node.kind == "model" and (reply := reply_of(node)):
                texts = reply.texts
                is_answer = answer and reply.final and answer in reply.final and self._is_last(node)
                if reply.final and (is_answer or self._is_draft(node) or self._is_step(node)):
                    texts = texts[:-1]
                said += [(node.span.end, text) for text in texts]
        return said

    def _is_last(self, node: Node) -> bool:
        """The last call, or another instrumentation's record of it."""
        return self._last is not None and node.first_record is self._last.first_record

    def _is_draft(self, node: Node) -> bool:
        return (node in self._drafts or node.first_record in self._drafts) and bool(self._dialogue.answer)

    def _is_step(self, node: Node) -> bool:
        """A call that routes, rewrites or grades, within a run whose own span says what it gave the user."""
        last = self._last
        if self._dialogue.statement is None or last is None or self._is_last(node) or not self._dialogue.answer:
            return False
        closing = self._closing.get(node.caller, last) if node.in_agent else last
        if closing is node:
            return False  # an agent's last words before it handed over
        if self._replayed is None:
            self._replayed = {message.text for message in since_user(conversation_of(last))}
        if final_words(node) in self._replayed:
            return False
        if instructions_of(node) != instructions_of(closing):
            return True
        prompt = last_words(conversation_of(node), together=False)
        return instructions_of(node) is None and prompt is not None and prompt.text != self._dialogue.user
