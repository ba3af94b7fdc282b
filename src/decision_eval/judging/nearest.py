"""The passage of the evidence that a person would check a sentence against."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from decision_eval.state.passages import compact
from decision_eval.state.relevance import Corpus, query_of
from decision_eval.state.select import closest
from decision_eval.state.targets import Target
from decision_eval.traces.model import ToolCall, Turn
from decision_eval.traces.values import as_text

_BETWEEN_LISTED_SENTENCES = re.compile(r'(?<=[.!?]"), ?(?=")')  # in a JSON list of texts
# An answer is mostly about its own turn's evidence, while earlier turns repeat the same ids and words.
_OWN_TURN_WEIGHT = 2


class Passage(NamedTuple):
    text: str
    source: str = ""  # in words, such as "the call of look_up"
    turns_ago: int = 0


def closest_evidence(target: Target, sentence: str) -> Passage | None:
    """From the target's own turn, unless an earlier turn's passage shares far more with the sentence."""
    own = _closest(sentence, list(_evidence(target.turn, 0)))
    past: list[Passage] = []
    for turns_ago, turn in enumerate(target.earlier()[0], 1):
        past += _evidence(turn, turns_ago)
    earlier = _closest(sentence, past)
    if own and earlier and _shared_terms(sentence, earlier) > _OWN_TURN_WEIGHT * _shared_terms(sentence, own):
        return earlier
    return own or earlier


def failure_text(call: ToolCall) -> str:
    return f"{call.name}({as_text(call.arguments or {})}) failed: {call.error}"


def _evidence(turn: Turn, turns_ago: int) -> Iterator[Passage]:
    for number, document in enumerate(turn.documents, 1):
        yield Passage(document, f"document {number}", turns_ago)
    for call in turn.tools:
        source = f"the call of {call.name}"
        if call.error is not None:  # an error seldom shares a word with a false success, but the call does
            yield Passage(failure_text(call), source, turns_ago)
        elif call.result:
            yield Passage(_BETWEEN_LISTED_SENTENCES.sub("\n", compact(call.result)), source, turns_ago)
    for added in turn.prompt_context:
        yield Passage(added, "the prompt", turns_ago)


def _closest(sentence: str, evidence: list[Passage]) -> Passage | None:
    text = closest(sentence, [whole.text for whole in evidence])
    if text is None:
        return None
    return next((whole._replace(text=text) for whole in evidence if text in whole.text), Passage(text))


def _shared_terms(sentence: str, passage: Passage) -> int:
    corpus = Corpus([passage.text])
    return len([term for term in query_of(sentence) if corpus.holding(term)[0]])
