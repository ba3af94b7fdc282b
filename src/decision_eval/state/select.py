"""Evidence selection: the passages of a field that fit its budget, in their order and under their source."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from decision_eval.state.passages import LONG_TEXT, Blocks, passages
from decision_eval.state.relevance import DEFAULT_TUNING, Corpus, Query, Ranking, Tuning, query_of

GAP = " […] "
_REPEAT = 60  # a shorter passage, such as a status line, may mean something new each time
_OPENING = 3  # passages at the start of a source, which hold its title or arguments
_LIFTED = 20  # passages that a source's own lift reaches
_GIVE_UP = 40  # passages in a row that did not fit


class Source(NamedTuple):
    key: str
    text: str
    lift: float = 0.0  # keep it even if it shares no words with the judged text


class Selection(NamedTuple):
    sources: list[Source]
    dropped: int  # characters, not counting repeats
    related: bool  # something dropped bears on the judged text


def select(
    sources: Sequence[Source],
    query: Query,
    budget: int,
    cost: Callable[[str], int],
    *,
    key_cost: Callable[[str], int] = lambda key: 0,
    split: Callable[[str], list[str]] = passages,
    tuning: Tuning = DEFAULT_TUNING,
) -> Selection:
    """`sources` come in the order in which leftover room is spent on them."""
    found = _Passages(sources, split, tuning)
    ranking = Ranking(Corpus(found.texts), query, found.lifts, tuning)
    gap = cost(GAP)
    kept: set[int] = set()
    opened: set[int] = set()  # the sources whose keys are paid for
    misses = 0
    for index in ranking:
        owner = found.places[index].owner
        price = cost(found.texts[index]) + gap * found.new_gaps(index, kept)
        if owner not in opened:
            price += key_cost(sources[owner].key) + gap
        if price > budget:
            misses += 1
            if misses > _GIVE_UP:
                break
            continue
        budget -= price
        misses = 0
        kept.add(index)
        opened.add(owner)
        ranking.keep(index)
    dropped = sum(map(len, found.texts)) - sum(len(found.texts[index]) for index in kept)
    return Selection(found.joined(kept), dropped, ranking.related(kept))


class _Place(NamedTuple):
    owner: int  # the source's index
    number: int  # among that source's passages, from 0


class _Passages:
    """The passages of several sources in one list, without repeats."""

    def __init__(self, sources: Sequence[Source], split: Callable[[str], list[str]], tuning: Tuning) -> None:
        self._sources = sources
        self._counts: list[int] = []  # of each source's passages, with its repeats
        self.texts: list[str] = []
        self.places: list[_Place] = []
        self.lifts: dict[int, float] = {}
        seen = set()
        for owner, source in enumerate(sources):
            pieces = split(source.text)
            self._counts.append(len(pieces))
            previous = None
            for number, text in enumerate(pieces):
                if text in seen or text == previous:
                    continue
                if len(text) >= _REPEAT:
                    seen.add(text)
                lift = source.lift if number < _LIFTED else 0
                if len(pieces) > _OPENING and number < _OPENING:
                    lift += tuning.opening / (number + 1)
                if lift:
                    self.lifts[len(self.texts)] = lift
                previous = text
                self.texts.append(text)
                self.places.append(_Place(owner, number))

    def new_gaps(self, index: int, kept: set[int]) -> int:
        """How many more gap marks keeping a passage takes. It splits a gap in two, unless it lies at an edge of it."""
        owner, number = self.places[index]
        gaps = 1
        if number == 0 or (index - 1 in kept and self.places[index - 1] == (owner, number - 1)):
            gaps -= 1
        if number == self._counts[owner] - 1 or (index + 1 in kept and self.places[index + 1] == (owner, number + 1)):
            gaps -= 1
        return gaps

    def joined(self, kept: set[int]) -> list[Source]:
        """Each source's kept passages, with a mark wherever something is missing."""
        selected = []
        for owner, indices in groupby(sorted(kept), key=lambda index: self.places[index].owner):
            pieces = []
            following = 0
            for index in indices:
                if self.places[index].number != following:
                    pieces.append(GAP)
                pieces.append(self.texts[index])
                following = self.places[index].number + 1
            if following != self._counts[owner]:
                pieces.append(GAP)
            selected.append(Source(self._sources[owner].key, "".join(pieces).strip()))
        return selected


def narrowed(blocks: Corpus, query: Query, characters: int) -> tuple[str, int, bool]:
    """Of a text too long to split into passages, the blocks that bear most on the query.

    Returns their text, how many characters were left out, and whether those bear on the query.
    """
    ranking = Ranking(blocks, query, {0: DEFAULT_TUNING.opening})
    kept: set[int] = set()
    seen: set[str] = set()
    for index in ranking:
        if characters <= 0:
            break
        block = blocks.passages[index]
        if block not in seen:
            seen.add(block)
            characters -= len(block)
            kept.add(index)
            ranking.keep(index)
    pieces = []
    for index in sorted(kept):
        if index > 0 and index - 1 not in kept:
            pieces.append(f"{GAP}\n")
        pieces.append(blocks.passages[index])
    if len(blocks.passages) - 1 not in kept:
        pieces.append(GAP)
    dropped = sum(len(block) for block in blocks.passages if block not in seen)
    return "".join(pieces), dropped, ranking.related(kept)


def closest(text: str, evidence: Sequence[str]) -> str | None:
    """The passage of the evidence that shares most with a text."""
    query = query_of(text)
    near = (narrowed(Corpus(Blocks(each)), query, LONG_TEXT)[0] if len(each) > LONG_TEXT else each for each in evidence)
    pieces = [piece for source in near for piece in passages(source)]
    ranking = Ranking(Corpus(pieces), query, tuning=DEFAULT_TUNING._replace(neighbour=0))
    return pieces[next(iter(ranking))].strip() if ranking.terms else None
