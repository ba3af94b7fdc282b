"""Token counts and passages, remembered for the session."""

from collections.abc import Sequence

from decision_eval.state.passages import LONG_TEXT, Blocks, passages
from decision_eval.state.relevance import Corpus, Query
from decision_eval.state.select import Selection, Source, narrowed, select
from decision_eval.state.targets import Memo
from decision_eval.state.tokens import string_bytes, string_tokens

_PUNCTUATION = 8  # indent, colon, comma and line break around an entry, in bytes
_LONGEST_ESCAPE = 6  # bytes, of one character in a JSON string
_MOST_CHARACTERS_A_TOKEN = 8
_FEW_BLOCKS = 4000  # characters
_LONGEST_ITEM_KEY = "assertion_00"  # an item gets its key only when the state is printed


def most_bytes(sources: Sequence[Source], limit: int) -> int:
    """A quick bound on the tokens of a field, which stops counting past `limit`. No token is shorter than a byte."""
    total = 0
    for key, text, _ in sources:
        total += _LONGEST_ESCAPE * len(text) if len(text) > min(limit, LONG_TEXT) else string_bytes(text)
        total += len(key.encode()) + 3 * _PUNCTUATION
        if total > limit:
            break
    return total


class Meter:
    """A text that cannot fit the budget is not counted to its end."""

    def __init__(self, memo: Memo, budget: int) -> None:
        self.budget = budget
        self._memo = memo

    def text(self, text: str) -> int:
        if len(text) > _MOST_CHARACTERS_A_TOKEN * self.budget:
            return len(text)
        counted = self._memo.tokens
        if text not in counted:
            counted[text] = string_tokens(text)
        return counted[text]

    def key(self, key: str) -> int:
        return self.text(key or _LONGEST_ITEM_KEY) + 4

    def entry(self, key: str, text: str) -> int:
        return self.key(key) + self.text(text)

    def entries(self, sources: Sequence[Source]) -> int:
        total = 0
        for key, text, _ in sources:
            total += self.entry(key, text)
            if total > self.budget:
                break
        return total

    def field(self, name: str, sources: Sequence[Source]) -> int:
        return self.key(name) + self.entries(sources) if sources else 0

    def select(self, sources: Sequence[Source], query: Query, room: int) -> Selection:
        """The passages that bear most on the query, in entries that cost at most `room` tokens."""
        near = self._narrowed(sources, query, room)
        allowed = room
        for _ in range(8):  # passages may cost more together than apart
            chosen = self._select(near.sources, query, allowed)
            excess = self.entries(chosen.sources) - max(room, 0)
            if excess <= 0:
                break
            allowed -= excess + allowed // 50
        else:
            chosen = self._select(near.sources, query, 0)
        return Selection(chosen.sources, chosen.dropped + near.dropped, chosen.related or near.related)

    def holds(self, sources: Sequence[Source], terms: Sequence[bytes]) -> bool:
        corpora = [self._blocks(source.text) for source in sources if len(source.text) > _FEW_BLOCKS]
        corpora.append(Corpus([source.text for source in sources if len(source.text) <= _FEW_BLOCKS]))
        return any(corpus.holding(term)[0] for corpus in corpora for term in terms)

    def _blocks(self, text: str) -> Corpus:
        if text not in self._memo.blocks:
            self._memo.blocks[text] = Corpus(Blocks(text))
        return self._memo.blocks[text]

    def _narrowed(self, sources: Sequence[Source], query: Query, room: int) -> Selection:
        """Splitting megabytes into passages would take more time and memory than a Lambda has."""
        total = sum(len(source.text) for source in sources)
        allowed = max(LONG_TEXT, _MOST_CHARACTERS_A_TOKEN * room)
        if total <= 2 * allowed:
            return Selection(list(sources), 0, False)
        kept, dropped, related = [], 0, False
        for source in sources:
            share = allowed * len(source.text) // total
            if len(source.text) > _FEW_BLOCKS:
                text, lost, bears = narrowed(self._blocks(source.text), query, max(share, _FEW_BLOCKS))
                source = source._replace(text=text)
                dropped += lost
                related = related or bears
            kept.append(source)
        return Selection(kept, dropped, related)

    def _select(self, sources: Sequence[Source], query: Query, room: int) -> Selection:
        return select(sources, query, room, self._passage, key_cost=lambda key: self.key(key) + 2, split=self._split)

    def _passage(self, text: str) -> int:
        return max(1, self.text(text) - 2)  # the quotes are paid for with the key

    def _split(self, text: str) -> list[str]:
        longest = min(400, max(40, self.budget // 2))
        if len(text) > LONG_TEXT:  # narrowed for one target, so no other would find it here
            return passages(text, longest)
        if (text, longest) not in self._memo.passages:
            self._memo.passages[text, longest] = passages(text, longest)
        return self._memo.passages[text, longest]
