"""The turns before a target. They are prepared once for a session, so a target's work hardly grows with its past."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

from decision_eval.state.evidence import Evidence, has_lost_evidence, prompt_sources
from decision_eval.state.meter import Meter, most_bytes
from decision_eval.state.passages import LONG_TEXT, inert
from decision_eval.state.relevance import Corpus, Query, figures_of
from decision_eval.state.select import Selection, Source
from decision_eval.state.targets import Target
from decision_eval.traces.model import HISTORY_TURNS, Turn

_RECENT = 2  # turns that are always searched passage by passage
_SEARCHED = 12  # turns that are, in all, apart from those that name a figure or are very long
_COMMON = 6  # a term in this many turns points at none of them
_LONGEST_AGE = "000 turns ago, "
_LONGEST_STATE = 10**9


class _Past:
    """One earlier turn. Its keys lack their age, which differs for each target."""

    def __init__(self, turn: Turn, evidence: Evidence) -> None:
        self.user = [Source("user", inert(turn.user))] if turn.user else []
        self.others = [Source("assistant", inert(turn.spoken))] if turn.spoken else []
        self.others += evidence.of_turn(turn, afterwards=True)
        if not turn.tools:  # of an earlier turn with tools, the prompt is not read
            self.others += prompt_sources(turn)
        self.sources = self.others + self.user
        self.characters = sum(len(source.text) for source in self.sources)
        self.bytes = most_bytes(self.sources, _LONGEST_STATE) + len(self.sources) * len(_LONGEST_AGE)
        self.lost_evidence = bool(turn.unreadable or turn.cut) or has_lost_evidence(turn)
        self.lost_user_words = bool(turn.unreadable) or "user" in turn.cut
        self._tokens: dict[tuple[int, str], int] = {}

    def tokens(self, meter: Meter, which: Literal["user", "others", "sources"]) -> int:
        """Of the user's words, of all the rest, or of both."""
        if (meter.budget, which) not in self._tokens:
            aged = [source._replace(key=_LONGEST_AGE + source.key) for source in getattr(self, which)]
            self._tokens[meter.budget, which] = meter.entries(aged)
        return self._tokens[meter.budget, which]


class History:
    def __init__(self, turns: Sequence[Turn], evidence: Evidence) -> None:
        self._turns = turns
        self._evidence = evidence
        self._prepared: list[_Past] = []

    def before(self, end: int) -> list[_Past]:
        """Newest first."""
        self._prepared += [_Past(turn, self._evidence) for turn in self._turns[len(self._prepared) : end]]
        return self._prepared[max(0, end - HISTORY_TURNS) : end][::-1]

    @cached_property
    def corpus(self) -> Corpus:
        """A passage for each turn. A very long turn is left empty here, and searched apart."""
        self.before(len(self._turns))
        texts = (
            "\n".join(source.text for source in past.sources) if past.characters <= LONG_TEXT else ""
            for past in self._prepared
        )
        return Corpus(list(texts))


class Kept(NamedTuple):
    selection: Selection
    all_user_words: bool


class EarlierTurns:
    """The field `earlier_turns` of one target."""

    def __init__(self, target: Target) -> None:
        session = target.session
        if target.memo.history is None:
            target.memo.history = History(session.history + session.turns[:-1], target.memo.evidence)
        self._history = target.memo.history
        self._end = len(session.history) + max(0, target.turn_index)
        self._pasts = self._history.before(self._end)

    def __bool__(self) -> bool:
        return any(past.sources for past in self._pasts)

    @property
    def lost_evidence(self) -> bool:
        """Whether some of the past was never recorded, or lies too far back to be read."""
        return self._end > HISTORY_TURNS or any(past.lost_evidence for past in self._pasts)

    @property
    def lost_user_words(self) -> bool:
        return self._end > HISTORY_TURNS or any(past.lost_user_words for past in self._pasts)

    def most_bytes(self) -> int:
        return sum(past.bytes for past in self._pasts)

    def tokens(self, meter: Meter) -> int:
        """Counted no further than the budget."""
        total = 0
        for past in self._pasts:
            total += past.tokens(meter, "sources")
            if total > meter.budget:
                break
        return total

    def user_tokens(self, meter: Meter) -> int:
        return sum(past.tokens(meter, "user") for past in self._pasts)

    def whole(self) -> list[Source]:
        return [source for age, past in enumerate(self._pasts, 1) for source in _aged(age, past.sources)]

    def holds(self, terms: Sequence[bytes], meter: Meter) -> bool:
        among = range(self._end - len(self._pasts), self._end)
        if any(self._history.corpus.last_holding(term, among, _COMMON) for term in terms):
            return True
        return any(meter.holds(past.sources, terms) for past in self._pasts if past.characters > LONG_TEXT)

    def fit(self, query: Query, room: int, meter: Meter, *, user_words_first: bool) -> Kept:
        """The turns that bear on the query, cut down if they must be; then others, whole, the newest first."""
        users_apart = user_words_first and self.user_tokens(meter) <= room
        if users_apart:
            room -= self.user_tokens(meter)

        def sources(age: int) -> list[Source]:
            past = self._pasts[age - 1]
            return _aged(age, past.others if users_apart else past.sources)

        def cost(age: int) -> int:
            return self._pasts[age - 1].tokens(meter, "others" if users_apart else "sources")

        searched, bearing = self._worth_searching(query)
        by_age = {age: sources(age) for age in searched}
        spent = sum(map(cost, searched))
        dropped, related = 0, False
        if spent > room:
            chosen, dropped, related = meter.select(list(chain(*by_age.values())), query, room)
            spent = meter.entries(chosen)
            by_key = {source.key: source for source in chosen}
            for age, own in by_age.items():
                by_age[age] = [by_key[source.key] for source in own if source.key in by_key]

        kept: list[Source] = []
        for age, past in enumerate(self._pasts, 1):
            # After one turn that does not fit, no older one is taken, so that what is kept has no holes.
            if age not in by_age and spent <= room:
                spent += cost(age)
            if age in by_age:
                kept += by_age[age]
            elif spent <= room:
                kept += sources(age)
            else:
                dropped += past.characters
                related = related or bearing is None or age in bearing
            if users_apart:
                kept += _aged(age, past.user)
        return Kept(Selection(kept, dropped, related), all_user_words=users_apart or not dropped)

    def _worth_searching(self, query: Query) -> tuple[list[int], set[int] | None]:
        """The ages of the turns to search, and of all that share a term with the judged text: None if too many do."""
        ages = range(1, len(self._pasts) + 1)
        if len(ages) <= _SEARCHED:
            return list(ages), set()
        among = range(self._end - len(ages), self._end)
        figures = figures_of(query)
        chosen = {age for age in ages if age <= _RECENT or self._pasts[age - 1].characters > LONG_TEXT}
        scores: Counter[int] = Counter()
        bearing: set[int] = set()
        common = False
        for term, weight in query.items():
            holding = [self._end - index for index in self._history.corpus.last_holding(term, among, _COMMON)]
            if term in figures:
                chosen.update(holding[:1])
            if weight == 1:
                bearing.update(holding)
                common = common or len(holding) == _COMMON
            for age in holding:
                scores[age] += round(100 * weight / len(holding) ** 2)
        chosen.update(age for age, _ in scores.most_common(_SEARCHED - _RECENT))
        return sorted(chosen), None if common else bearing


def _aged(age: int, sources: Iterable[Source]) -> list[Source]:
    if age > 1:
        return [Source(f"{age} turns ago, {key}", text) for key, text, _ in sources]
    # A bare "yes" means what the last exchange makes it mean.
    lifts = {"assistant": 1.0, "user": 1.0}
    return [Source(f"previous turn, {key}", text, lifts.get(key, 0.0)) for key, text, _ in sources]
