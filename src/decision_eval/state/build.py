"""A target and a way to read it -> states that fit a token budget, and an account of what was left out."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from pydantic_core import to_json

from decision_eval.state.fields import FIELDS, FROM_ANSWER, RULES, read_field
from decision_eval.state.fit import HISTORY, Context, Cut, Fields, Fitted
from decision_eval.state.gaps import fields_with_gaps, lacks_arguments
from decision_eval.state.history import EarlierTurns
from decision_eval.state.items import NOT_FOUND
from decision_eval.state.meter import Meter, most_bytes
from decision_eval.state.parts import Part, excerpt, parts
from decision_eval.state.relevance import query_of
from decision_eval.state.select import GAP
from decision_eval.state.targets import Target

FORMAT = 2  # in every fingerprint: raise it when the same target would be shown differently
MAX_PARTS = 16  # of one judged text
MAX_ITEM_STATES = 512
_FIELD_BYTES = 40  # a field's name and punctuation, at most
_UNRECORDED = Cut(0, related=True)  # text that the trace itself lacks
StateFields = Mapping[str, str | Mapping[str, str]]


class Reading(NamedTuple):
    """What a question needs of its states when not everything fits."""

    view: tuple[str, ...]  # the first field is the judged text
    judged_in_parts: bool = False  # otherwise an over-long judged text is shown by its start and end
    in_parts: tuple[str, ...] = ()  # other fields that are read in parts rather than selected from
    pass_needs: tuple[str, ...] = ()
    user_words: bool = False  # it rests on all that the user said
    figures: bool = False  # it rests on the passages that name the judged text's ids and figures


class State(NamedTuple):
    fields: StateFields  # judged text first, because Decider drops the end of an over-long state
    cuts: Mapping[str, Cut]
    unread: bool  # text that a PASS must cover is in none of the states
    items: tuple[tuple[str, int], ...]  # the field and the number of each item judged apart
    part: int  # of the judged text; states that share it show different parts of the other fields
    in_parts: tuple[str, ...]  # those other fields
    digest: str


class StateBuilder:
    """For one target, view and budget. Readings share its work, and get the same states when everything fits."""

    def __init__(self, target: Target, view: Sequence[str], budget: int, policy: str) -> None:
        self._target = target
        self._view = view
        self._meter = Meter(target.memo, budget)
        self._name = view[0]
        numbered = enumerate(read_field(self._name, target, policy), 1)
        self._judged: Part = [(number, source) for number, source in numbered if source.text != NOT_FOUND]
        others = {name: read_field(name, target, policy) for name in view[1:] if name != HISTORY}
        self._others: Fields = {name: sources for name, sources in others.items() if sources}
        self._earlier = EarlierTurns(target) if HISTORY in view[1:] else None
        self._gaps = dict.fromkeys(fields_with_gaps(target, view), _UNRECORDED)
        if self._earlier is not None and self._earlier.lost_evidence:
            self._gaps[HISTORY] = _UNRECORDED
        self._fitted: dict[object, Fitted] = {}
        self._last_printed: tuple[Part, Fields, StateFields, str] | None = None

    def states(self, reading: Reading) -> list[State]:
        judged_parts, left_out = self._whole_parts or self._parts(reading)
        gaps = self._gaps | {self._name: Cut(left_out, related=True)} if left_out else self._gaps
        item = FIELDS[self._name].item
        states = []
        for index, part in enumerate(judged_parts):
            fitted = self._whole if self._whole_parts else self._fit(part, reading)
            cuts = dict(gaps)
            for name, cut in fitted.cuts.items():
                cuts[name] = Cut(cut.characters, related=cut.related or name in gaps)
            items = tuple((f"{item}_{number}", number) for number, _ in part) if item else ()
            unread = self._unread(reading, cuts, fitted)
            for others in fitted.alternatives:
                fields, digest = self._print(part, others)
                states.append(State(fields, cuts, unread, items, index, fitted.in_parts, digest))
        return states

    @cached_property
    def _whole_parts(self) -> tuple[list[Part], int] | None:
        """The judged text's parts, if its bytes alone show that nothing need be left out."""
        budget, field = self._meter.budget, FIELDS[self._name]
        groups = [self._judged]
        if field.item and self._judged:
            size = field.items_a_state
            groups = [self._judged[start : start + size] for start in range(0, len(self._judged), size)]
        total = max(most_bytes([source for _, source in group], budget) for group in groups)
        total += sum(most_bytes(sources, budget) for sources in self._others.values())
        total += self._earlier.most_bytes() if self._earlier else 0
        fits = total + _FIELD_BYTES * (len(self._others) + 2) <= budget and len(groups) <= MAX_ITEM_STATES
        return (groups, 0) if fits else None

    @cached_property
    def _whole(self) -> Fitted:
        fields = self._others | {HISTORY: self._earlier.whole()} if self._earlier else self._others
        return Fitted([fields], cuts={}, all_user_words=True)

    @cached_property
    def _context(self) -> Context:
        context = Context(self._others, self._earlier, self._meter)
        if sum(context.needs.values()) + self._cost(self._judged) > self._meter.budget:
            context.drop_repeats()
        return context

    def _cost(self, part: Part) -> int:
        return self._meter.field(self._name, [source for _, source in part])

    def _parts(self, reading: Reading) -> tuple[list[Part], int]:
        """The judged text as it is shown, and how many of its characters are not."""
        meter, field = self._meter, FIELDS[self._name]
        # One request for the whole text is worth more than the last third of the evidence.
        usual = meter.budget * 2 // 3 if self._cost(self._judged) <= meter.budget * 2 // 3 else meter.budget // 2
        room = max(usual, meter.budget - sum(self._context.needs.values()))
        if not field.item and self._cost(self._judged) <= room:
            return [self._judged], 0
        if field.item:
            each = parts(self._judged, room - meter.key(self._name), meter, most_sources=field.items_a_state)
            found = list(islice(each, min(MAX_ITEM_STATES, MAX_PARTS + len(self._judged))))
        elif reading.judged_in_parts:
            found = list(islice(parts(self._judged, room - meter.key(self._name), meter), MAX_PARTS))
        else:
            shown = excerpt(self._name, self._judged, room, meter)
            return [shown], max(1, _length(self._judged) - _length(shown) + len(GAP))
        return found, _length(self._judged) - sum(map(_length, found))

    def _fit(self, part: Part, reading: Reading) -> Fitted:
        room = self._meter.budget - self._cost(part)
        request = self._others["user_message"][0].text if "user_message" in self._others else ""
        judged = "\n".join(source.text for _, source in part)
        # Most readings of a long session differ in nothing that matters: only its history is cut.
        key = (judged, reading.user_words)
        if key not in self._fitted:
            self._fitted[key] = self._context.fit(room, query_of(judged, request), user_words=reading.user_words)
        plain = self._fitted[key]
        in_parts = [name for name in reading.in_parts if name in plain.cuts]
        if not plain.cuts or not (in_parts or reading.figures):
            return plain
        query = query_of(judged, request)
        favoured = self._context.with_lost_figures(plain, query) if reading.figures else []
        if not in_parts and not favoured:
            return plain
        return self._context.fit(room, query, user_words=reading.user_words, in_parts=in_parts, favoured=favoured)

    def _unread(self, reading: Reading, cuts: Mapping[str, Cut], fitted: Fitted) -> bool:
        if not cuts and not reading.user_words:
            return False
        lost = {name for name, cut in cuts.items() if cut.characters or cut.related}
        if self._name in lost or not FROM_ANSWER.isdisjoint(self._gaps):
            return True
        if lost.intersection(RULES).intersection((*reading.pass_needs, *reading.in_parts)):
            return True
        if "evidence" in lost and "evidence" in reading.pass_needs and lacks_arguments(self._target):
            return True
        lost_earlier = self._earlier is not None and self._earlier.lost_user_words
        return reading.user_words and (lost_earlier or "user_message" in self._gaps or not fitted.all_user_words)

    def _print(self, part: Part, others: Fields) -> tuple[StateFields, str]:
        last = self._last_printed
        if last and last[0] is part and last[1] is others:  # the usual case for every reading after the first
            return last[2], last[3]
        fields: dict[str, str | Mapping[str, str]] = {}
        if item := FIELDS[self._name].item:
            fields = {f"{item}_{number}": source.text for number, source in part}
        everything = others if item else {self._name: [source for _, source in part], **others}
        for name in self._view:
            if sources := everything.get(name):
                fields[name] = {source.key: source.text for source in sources} if sources[0].key else sources[0].text
        digest = digest_of(fields)
        self._last_printed = (part, others, fields, digest)
        return fields, digest


def digest_of(fields: StateFields) -> str:
    return hashlib.sha256(to_json(fields)).hexdigest()[:32]


def _length(part: Part) -> int:
    return sum(len(source.text) for _, source in part)
