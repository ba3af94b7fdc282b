"""Sharing a budget among the fields around the judged text."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from decision_eval.state.fields import FIELDS, RULES
from decision_eval.state.history import EarlierTurns
from decision_eval.state.meter import Meter
from decision_eval.state.parts import parts
from decision_eval.state.relevance import Corpus, Query, figures_of
from decision_eval.state.select import GAP, Source

HISTORY = "earlier_turns"
MAX_RULE_PARTS = 64
MAX_EVIDENCE_PARTS = 16  # together with those of the rules
_LEAST_HISTORY = 1 / 8  # of the budget: room for the last exchange, and a few passages
_MOST_USER_WORDS = 0.75  # of the room, when the rest needs some too
_IN_EVERY_PART = 0.25  # of a field's room: the passages that bear most on the judged text
_FAVOURED_WEIGHT = 30
Fields = dict[str, list[Source]]


class Cut(NamedTuple):
    characters: int
    related: bool  # what was left out may bear on the judged text


class Fitted(NamedTuple):
    alternatives: list[Fields]  # more than one if some field is read in parts
    cuts: dict[str, Cut]
    all_user_words: bool
    in_parts: tuple[str, ...] = ()


class Context:
    """The fields of a view after the first, and the tokens that each needs."""

    def __init__(self, fields: Fields, earlier: EarlierTurns | None, meter: Meter) -> None:
        self._meter = meter
        self._earlier = earlier
        self._fields = fields
        self.needs = self._needs()

    def _needs(self) -> dict[str, int]:
        needs = {name: self._meter.field(name, sources) for name, sources in self._fields.items()}
        if self._earlier:
            needs[HISTORY] = self._meter.key(HISTORY) + self._earlier.tokens(self._meter)
        return needs

    def drop_repeats(self) -> None:
        self._fields = {name: _without_repeats(sources) for name, sources in self._fields.items()}
        self.needs = self._needs()

    def fit(
        self, room: int, query: Query, *, user_words: bool, in_parts: Sequence[str] = (), favoured: Sequence[str] = ()
    ) -> Fitted:
        """A field that is not whole is read `in_parts` if it is named there, and selected from otherwise.

        Room goes first to the `user_words`, if asked, and then to the `favoured` fields.
        """
        first = self._user_word_needs(room) if user_words else {}
        shares = None if favoured else self._history_last(room, first)
        if shares is None:
            weights = {name: _FAVOURED_WEIGHT if name in favoured else FIELDS[name].weight for name in self.needs}
            shares = _by_weight(self.needs, weights, room, first)
        return self._within(shares, query, in_parts, user_words)

    def _user_word_needs(self, room: int) -> dict[str, int]:
        needs = {"user_message": self.needs["user_message"]} if "user_message" in self.needs else {}
        if self._earlier:
            needs[HISTORY] = self._meter.key(HISTORY) + self._earlier.user_tokens(self._meter)
        others = sum(need for name, need in self.needs.items() if name not in needs)
        fits = sum(needs.values()) <= max(room * _MOST_USER_WORDS, room - others)
        return needs if fits else {}

    def _history_last(self, room: int, first: Mapping[str, int]) -> dict[str, int] | None:
        """The rules and this turn whole, and the rest for earlier turns, unless that leaves those next to nothing."""
        shares = {name: need for name, need in self.needs.items() if name != HISTORY}
        left = room - sum(shares.values())
        least = first.get(HISTORY, 0) + int(self._meter.budget * _LEAST_HISTORY)
        if left < min(self.needs.get(HISTORY, 0), least):
            return None
        return shares | {HISTORY: left} if self._earlier else shares

    def _within(self, shares: Mapping[str, int], query: Query, in_parts: Sequence[str], user_words: bool) -> Fitted:
        short = [name for name in self._fields if self.needs[name] > shares[name]]
        alternatives = self._read_in_parts([name for name in short if name in in_parts], shares, query)
        kept = dict(self._fields)
        cuts = {}
        for name in short:
            if name not in alternatives[0]:
                selection = self._meter.select(self._fields[name], query, shares[name] - self._meter.key(name))
                kept[name] = selection.sources
                # Any of this turn's evidence may be what the answer rests on, whether or not it shares words with it.
                related = selection.dropped > 0 and (selection.related or name == "evidence")
                cuts[name] = Cut(selection.dropped, related)
        all_user_words = "user_message" not in cuts or not cuts["user_message"].characters
        if self._earlier and self.needs[HISTORY] <= shares[HISTORY]:
            kept[HISTORY] = self._earlier.whole()
        elif self._earlier:
            room = shares[HISTORY] - self._meter.key(HISTORY)
            history = self._earlier.fit(query, room, self._meter, user_words_first=user_words)
            kept[HISTORY] = history.selection.sources
            cuts[HISTORY] = Cut(history.selection.dropped, history.selection.dropped > 0 and history.selection.related)
            all_user_words = all_user_words and history.all_user_words
        fields = [kept | alternative for alternative in alternatives]
        return Fitted(fields, cuts, all_user_words=all_user_words, in_parts=tuple(alternatives[0]))

    def _read_in_parts(self, names: Sequence[str], shares: Mapping[str, int], query: Query) -> list[Fields]:
        """Each part of the rules with each part of this turn. A field with too many parts is left out."""
        rules = self._side_by_side([name for name in names if name in RULES], shares, query, MAX_RULE_PARTS)
        most = MAX_EVIDENCE_PARTS // len(rules)
        turn = self._side_by_side([name for name in names if name not in RULES], shares, query, most)
        return [own_rules | own_turn for own_rules in rules for own_turn in turn]

    def _side_by_side(self, names: Sequence[str], shares: Mapping[str, int], query: Query, most: int) -> list[Fields]:
        """The first part of each field, then the second, and so on. A field with fewer parts starts again."""
        split = {name: self._parts_of(name, shares[name], query, most) for name in names}
        split = {name: own for name, own in split.items() if own}
        count = max(map(len, split.values()), default=1)
        return [{name: own[index % len(own)] for name, own in split.items()} for index in range(count)]

    def _parts_of(self, name: str, share: int, query: Query, most: int) -> list[list[Source]]:
        """Each part also has what bears most on the judged text, so that none shows a rule without its exception."""
        meter, sources = self._meter, self._fields[name]
        room = share - meter.key(name)
        if room < 64 or sum(len(source.text) for source in sources) > 5 * room * most:
            return []
        closest = meter.select(sources, query, int(room * _IN_EVERY_PART)).sources
        if sources[0].key:
            closest = [source._replace(key=f"{source.key}, excerpts") for source in closest]
        room -= meter.entries(closest) + meter.text(GAP)
        found = list(islice(parts(list(enumerate(sources)), room, meter), most + 1))
        if len(found) > most:
            return []
        if sources[0].key:
            return [[source for _, source in part] + closest for part in found]
        return [[Source("", GAP.join([part[0][1].text, *(source.text for source in closest)]))] for part in found]

    def with_lost_figures(self, fitted: Fitted, query: Query) -> list[str]:
        """The fields that hold an id or a figure of the judged text which the state lacks."""
        figures = figures_of(query) if fitted.cuts else []
        figures = [figure for figure in figures if any(self._holds(name, [figure]) for name in fitted.cuts)]
        if not figures:
            return []
        shown = Corpus([source.text for sources in fitted.alternatives[0].values() for source in sources])
        lost = [figure for figure in figures if not shown.holding(figure)[0]]
        return [name for name in fitted.cuts if lost and self._holds(name, lost)]

    def _holds(self, name: str, terms: Sequence[bytes]) -> bool:
        if self._earlier and name == HISTORY:
            return self._earlier.holds(terms, self._meter)
        return self._meter.holds(self._fields[name], terms)


def _by_weight(
    needs: Mapping[str, int], weights: Mapping[str, float], room: int, first: Mapping[str, int]
) -> dict[str, int]:
    """Beyond what some get `first`, room is shared by weight. What a field does not need passes to hungrier ones."""
    wanted = {name: need - first.get(name, 0) for name, need in needs.items()}
    room -= sum(first.values())
    weight = sum(weights.values())
    shares = {}
    for name in sorted(wanted, key=lambda name: min(wanted[name], room) / weights[name]):
        share = min(wanted[name], int(room * weights[name] / weight + 1e-6))
        shares[name] = first.get(name, 0) + share
        room -= share
        weight -= weights[name]
    return shares


def _without_repeats(sources: list[Source]) -> list[Source]:
    first_keys: dict[str, str] = {}
    kept = []
    for source in sources:
        key = first_keys.setdefault(source.text, source.key)
        is_repeat = key != source.key and len(source.text) > 100
        kept.append(source._replace(text=f"(the same as {key})") if is_repeat else source)
    return kept
