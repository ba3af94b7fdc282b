"""Which passages bear on a text: BM25-like scores, lowered for terms that earlier picks already cover.

Terms are searched for in one joined byte string, so the evidence is never tokenized.
"""

import heapq
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import log
from typing import NamedTuple

from decision_eval.state.passages import Blocks

_MAX_TERMS = 160
_MAX_HITS = 1000  # passages per term; a commoner one tells little
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963])+)"  # slow to compile, so left until it is needed
_GROUPED = r"\d{1,3}(?:,\d{3})+"
_JOINED = re.compile(r"[a-z]{0,8}\d{0,20}(?:[-_./:]\d{1,20}){1,4}", re.ASCII)  # such as lh-40041 or 60.95
_SUFFIX = r"(?<=\w{4})(?:ations?|ings?|ied|ies|ed|es|ly|s|e|y)$"
_DIGIT = rb"[0-9]"
_LETTERS_ONLY = bytes(byte if chr(byte).isalnum() and byte < 128 else 32 for byte in range(256))
_STOP = frozenset(
    """a about after all also an and any are as at be been but by can could did do does for from had has have he her
    here him his how i if in into is it its me my no not of on or our s she so t than that the their them then there
    these they this to up us was we were what when where which while who will with would yes you your""".split()  # noqa: SIM905
)


class Tuning(NamedTuple):
    """Set by judgement, not fitted: tuning them does no better under cross-validation (`benchmarks/evidence.py`)."""

    covered: float = 0.5  # what a term is still worth each time a kept passage holds it
    length: float = 0.3  # how much a long passage is held back
    neighbour: float = 0.2  # the share of a passage's score that lifts those beside it
    opening: float = 0.3  # the lift for a source's first passages, which hold titles and arguments


DEFAULT_TUNING = Tuning()
Query = dict[bytes, float]


def query_of(text: str, background: str = "") -> Query:
    """The terms of the judged text at full weight, and those of the request at less."""
    return dict.fromkeys(_terms(background[:2000]), 0.3) | dict.fromkeys(_terms(text), 1.0)


def _terms(text: str) -> list[bytes]:
    terms = [f" {number.replace(',', '')} " for number in re.findall(_GROUPED, text)]
    for figure in _JOINED.findall(text.lower()):
        terms.append(f" {figure.encode().translate(_LETTERS_ONLY).decode().strip()} ")
    for run, word in re.findall(_WORD, text.lower()):
        if run:
            terms += [run[index : index + 2] for index in range(max(1, len(run) - 1))]
        elif not word.isascii():
            terms.append(word[: max(4, len(word) - 2)])
        elif word not in _STOP:
            terms.append(_stem(word))
    unique = list(dict.fromkeys(terms))
    if len(unique) > _MAX_TERMS:
        unique.sort(key=lambda term: (term.strip().isalpha(), -len(term)))
    return [term.encode(errors="replace") for term in unique[:_MAX_TERMS]]


def _stem(word: str) -> str:
    """A space marks where a word must start or end, so a stem with none after it also finds longer forms."""
    if word.isalpha() and len(word) > 3:
        return " " + re.sub(_SUFFIX, "", word)[:7]
    return f" {word} "


def figures_of(query: Query) -> list[bytes]:
    """The ids, amounts and dates among the judged text's terms, longest first."""
    figures = [term for term, weight in query.items() if weight == 1 and re.search(_DIGIT, term)]
    return sorted(figures, key=len, reverse=True)


class Corpus:
    """Passages made ready for searching. It remembers each search, so the targets of a session can share it."""

    def __init__(self, passages: Sequence[str] | Blocks) -> None:
        self.passages = passages
        self.lengths = [len(passage) for passage in passages]
        encoded = [passage.lower().encode(errors="replace") for passage in passages]
        self._starts = list(accumulate((len(data) + 2 for data in encoded), initial=0))
        self._raw = b" " + b"  ".join(encoded) + b" "
        self._words = self._raw.replace(b"\\n", b"  ").translate(_LETTERS_ONLY)
        self._found: dict[bytes, tuple[list[int], int]] = {}
        self._last_found: dict[tuple[bytes, int], tuple[range, list[int]]] = {}

    def holding(self, term: bytes) -> tuple[list[int], int]:
        """The first passages that hold a term, and about how many do in all."""
        if term not in self._found:
            find = (self._words if term.isascii() else self._raw).find
            indices: list[int] = []
            position = find(term)
            while position >= 0 and len(indices) < _MAX_HITS:
                indices.append(bisect_right(self._starts, position) - 1)
                position = find(term, self._starts[indices[-1] + 1])
            count = len(indices) * len(self._raw) // position if position > 0 else len(indices)
            self._found[term] = indices, count
        return self._found[term]

    def last_holding(self, term: bytes, among: range, most: int) -> list[int]:
        """The last few of a stretch of passages that hold a term, the last first.

        A session's targets ask about stretches that slide forward, so only what is new in one is searched.
        """
        searched, known = self._last_found.get((term, most), (range(0), []))
        if not searched.start <= among.start <= searched.stop <= among.stop:
            searched, known = range(among.start), []
        find = (self._words if term.isascii() else self._raw).rfind
        indices: list[int] = []
        start, end = self._starts[searched.stop], self._starts[among.stop]
        while len(indices) < most and (position := find(term, start, end)) >= 0:
            indices.append(bisect_right(self._starts, position) - 1)
            end = self._starts[indices[-1]]
        indices += [index for index in known[: most - len(indices)] if index >= among.start]
        self._last_found[term, most] = (among, indices)
        return indices


class Ranking:
    """Iterate for the indices of passages: one for each figure, those that bear on the query, then the rest."""

    def __init__(
        self, corpus: Corpus, query: Query, lifts: dict[int, float] | None = None, tuning: Tuning = DEFAULT_TUNING
    ) -> None:
        self._lengths = corpus.lengths
        self._query = query
        self._tuning = tuning
        total = len(corpus.lengths)
        self._weights: dict[bytes, float] = {}
        self.terms: dict[int, list[bytes]] = {}  # those of the query that each passage holds
        for term, weight in query.items():
            indices, count = corpus.holding(term)
            for index in indices:
                self.terms.setdefault(index, []).append(term)
            self._weights[term] = weight * log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))
        self._naming = {figure: corpus.holding(figure)[0] for figure in figures_of(query)}
        scores = {index: self._match(index) for index in self.terms}
        self._lifts: dict[int, float] = {}
        best = max(scores.values(), default=1.0)
        for index in heapq.nlargest(100, scores, key=scores.__getitem__):
            for beside in (index - 1, index + 1):
                if 0 <= beside < total:
                    self._lifts[beside] = max(self._lifts.get(beside, 0), scores[index] * tuning.neighbour)
        for index, lift in (lifts or {}).items():
            self._lifts[index] = self._lifts.get(index, 0) + lift * best
        self._heap = [(-scores.get(i, 0) - self._lifts.get(i, 0), i) for i in scores.keys() | self._lifts.keys()]
        heapq.heapify(self._heap)

    def _match(self, index: int) -> float:
        weight = sum(map(self._weights.__getitem__, self.terms.get(index, ())))
        return float(weight / max(self._lengths[index] / 100, 0.5) ** self._tuning.length)

    def __iter__(self) -> Iterator[int]:
        first: set[int] = set()
        for indices in self._naming.values():
            if indices and first.isdisjoint(indices):
                best = max(indices, key=self._match)
                first.add(best)
                yield best
        yield from (index for index in self._by_score() if index not in first)

    def _by_score(self) -> Iterator[int]:
        heap, ranked = self._heap, {index for _, index in self._heap}
        while heap:
            stale, index = heapq.heappop(heap)
            # Scores only fall, so a fresh one that has hardly fallen still leads.
            fresh = -self._match(index) - self._lifts.get(index, 0)
            if heap and fresh > heap[0][0] and fresh > stale * 0.99:
                heapq.heappush(heap, (fresh, index))
            else:
                yield index
        yield from (index for index in range(len(self._lengths)) if index not in ranked)

    def keep(self, index: int) -> None:
        for term in self.terms.get(index, ()):
            if self._weights[term] > 0.05:
                self._weights[term] *= self._tuning.covered

    def related(self, kept: set[int]) -> bool:
        """Whether a passage outside `kept` shares several terms with the judged text, or one that no kept one has."""
        own = {term for term, weight in self._query.items() if weight == 1}
        covered = {term for index in kept for term in self.terms.get(index, ())}
        several = max(2, min(4, len(own) // 3))
        shared = (own.intersection(terms) for index, terms in self.terms.items() if index not in kept)
        return any(len(terms) >= several or terms - covered for terms in shared)
