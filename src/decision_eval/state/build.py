"""A target and a view -> states that fit a token budget, and an account of what was left out."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pydantic_core import to_json

from decision_eval.state.fields import FIELDS, MAX_EARLIER_CALLS, read_field
from decision_eval.state.items import NOT_FOUND
from decision_eval.state.passages import passages
from decision_eval.state.relevance import query_of
from decision_eval.state.select import GAP, Source, select
from decision_eval.state.targets import Memo, Target
from decision_eval.state.tokens import string_bytes, string_tokens

FORMAT = 1  # in every fingerprint: raise it when the same target would be shown differently
MAX_PARTS = 16
MAX_ITEMS = 32  # in one request; Decider encodes the state again for each further batch of questions
_PUNCTUATION = 8  # indent, colon, comma and line break around an entry, in bytes
_Fields = dict[str, list[Source]]
StateFields = Mapping[str, str | Mapping[str, str]]


class Cut(NamedTuple):
    characters: int
    related: bool  # what was left out may bear on the judged text


class State(NamedTuple):
    fields: StateFields  # judged text first, because Decider drops the end of an over-long state
    cuts: Mapping[str, Cut]
    items: tuple[tuple[str, int], ...]  # the field and the number of each item judged apart
    digest: str


def build_states(target: Target, view: Sequence[str], budget: int, policy: str, *, in_parts: bool) -> list[State]:
    """One state, unless the judged text, `view[0]`, is too long. Then it goes `in_parts`, or as its start and end."""
    name, item = view[0], FIELDS[view[0]].item
    judged = read_field(name, target, policy)
    rest = {other: sources for other in view[1:] if (sources := read_field(other, target, policy))}
    gaps = _known_gaps(target, view)
    numbered = [(number, source) for number, source in enumerate(judged, 1) if source.text != NOT_FOUND]
    if len(numbered) <= (MAX_ITEMS if item else len(numbered)) and _bytes_fit({name: judged, **rest}, budget):
        return [_state(name, numbered, rest, gaps)]

    meter = _Meter(target.memo, budget)
    needs = {other: meter.field(other, sources) for other, sources in rest.items()}
    if sum(needs.values()) + meter.field(name, judged) > budget:
        rest = {other: _without_repeats(sources) for other, sources in rest.items()}
        needs = {other: meter.field(other, sources) for other, sources in rest.items()}
    # One request for the whole text is worth more than the last third of the evidence.
    room = max(
        budget * 2 // 3 if meter.field(name, judged) <= budget * 2 // 3 else budget // 2, budget - sum(needs.values())
    )
    parts = _parts(name, numbered, room, meter) if in_parts or item else [_excerpt(name, numbered, room, meter)]
    unread = sum(len(source.text) for _, source in numbered) - sum(
        len(source.text.replace(GAP, "")) for part in parts for _, source in part
    )
    if unread > 0 and not (len(parts) == 1 and parts[0] == numbered):
        gaps[name] = Cut(unread, True)
    states = []
    for part in parts:
        spent = sum(meter.entry(source.key, source.text) for _, source in part) + meter.key(name)
        kept, cuts = _fit(rest, needs, budget - spent, "\n".join(source.text for _, source in part), meter)
        merged = gaps | {other: Cut(cut.characters, cut.related or other in gaps) for other, cut in cuts.items()}
        states.append(_state(name, part, kept, merged))
    return states


def _known_gaps(target: Target, view: Sequence[str]) -> dict[str, Cut]:
    """Text that nobody can select from, because it was never read or never recorded."""
    gaps = {}
    if "earlier_turns" in view:
        turns, more = target.earlier()
        if more or any(turn.unreadable or turn.evidence_unrecorded or turn.retrieval_partial for turn in turns):
            gaps["earlier_turns"] = Cut(0, True)
    if target.call_index > MAX_EARLIER_CALLS or (target.call is None and target.turn.retrieval_partial):
        gaps |= {name: Cut(0, True) for name in ("evidence", "passages") if name in view}
    return gaps


def _bytes_fit(fields: _Fields, budget: int) -> bool:
    for name, sources in fields.items():
        budget -= len(name) + 2 * _PUNCTUATION
        for key, text, _ in sources:
            if len(text) > budget:
                return False
            budget -= string_bytes(text) + len(key.encode()) + 3 * _PUNCTUATION
    return budget >= 0


class _Meter:
    """Token counts, remembered for the session. A text that cannot fit is not counted to its end."""

    def __init__(self, memo: Memo, budget: int) -> None:
        self._memo, self._budget = memo, budget

    def text(self, text: str) -> int:
        if len(text) > 8 * self._budget:
            return len(text)
        if (tokens := self._memo.tokens.get(text)) is None:
            tokens = self._memo.tokens[text] = string_tokens(text)
        return tokens

    def passage(self, text: str) -> int:
        return max(1, self.text(text) - 2)  # the quotes are paid for with the key

    def key(self, key: str) -> int:
        return self.text(key or "assertion_00") + 4

    def entry(self, key: str, text: str) -> int:
        return self.key(key) + self.text(text)

    def field(self, name: str, sources: Sequence[Source]) -> int:
        total = self.key(name)
        for key, text, _ in sources:
            total += self.entry(key, text)
            if total > self._budget:
                break
        return total

    def split(self, text: str) -> list[str]:
        if (pieces := self._memo.passages.get(text)) is None:
            pieces = self._memo.passages[text] = passages(text, min(400, max(40, self._budget // 2)))
        return pieces


def _without_repeats(sources: list[Source]) -> list[Source]:
    first: dict[str, str] = {}
    return [
        source._replace(text=f"(the same as {key})")
        if len(source.text) > 100 and (key := first.setdefault(source.text, source.key)) != source.key
        else source
        for source in sources
    ]


def _fit(
    fields: _Fields, needs: Mapping[str, int], budget: int, judged: str, meter: _Meter
) -> tuple[_Fields, dict[str, Cut]]:
    """Share the budget by weight. What a field does not need passes to the hungrier ones after it."""
    kept, cuts, query = dict(fields), {}, None
    weight = sum(FIELDS[name].weight for name in fields)
    for name in sorted(
        fields,
        key=lambda name: needs[name] / FIELDS[name].weight if needs[name] < budget else 1e9 + FIELDS[name].weight,
    ):
        share = int(budget * FIELDS[name].weight / weight + 1e-6)
        weight -= FIELDS[name].weight
        if needs[name] <= share:
            budget -= needs[name]
            continue
        query = query or query_of(judged, fields["user_message"][0].text if "user_message" in fields else "")
        room = share - meter.key(name)
        for _ in range(8):  # passages may cost more together than apart
            selection = select(
                fields[name], query, room, meter.passage, key_cost=lambda key: meter.key(key) + 2, split=meter.split
            )
            spent = meter.field(name, selection.sources) if selection.sources else 0
            if spent <= max(share, 0):
                break
            room -= spent - share + room // 50
        else:
            selection, spent = select(fields[name], query, 0, len, split=meter.split), 0
        kept[name], budget = selection.sources, budget - spent
        # Any of this turn's evidence may be what the answer rests on, whether or not it shares words with it.
        cuts[name] = Cut(selection.dropped, selection.dropped > 0 and (selection.related or name == "evidence"))
    return kept, cuts


_Part = list[tuple[int, Source]]


def _chunks(text: str, room: int, meter: _Meter, *, from_end: bool = False) -> Iterator[str]:
    """Stretches of whole passages, each within `room` tokens."""
    if meter.text(text) <= room:
        yield text
        return
    pieces = passages(text, max(4, min(400, room // 4)))
    held: list[str] = []
    spent = 2
    for piece in reversed(pieces) if from_end else pieces:
        cost = meter.text(piece) - 1
        if held and spent + cost > room:
            yield "".join(reversed(held) if from_end else held)
            held, spent = [], 2
        held.append(piece)
        spent += cost
    yield "".join(reversed(held) if from_end else held)


def _parts(name: str, judged: _Part, room: int, meter: _Meter) -> list[_Part]:
    room -= meter.key(name)
    parts: list[_Part] = [[]]
    spent = 0
    for number, source in judged:
        for chunk in _chunks(source.text, room - meter.key(source.key), meter):
            cost = meter.entry(source.key, chunk)
            part = parts[-1]
            full = spent + cost > room or (FIELDS[name].item and len(part) == MAX_ITEMS)
            if part and (full or part[-1][0] == number):
                if len(parts) == MAX_PARTS:
                    return parts
                parts.append([])
                spent = 0
            parts[-1].append((number, source._replace(text=chunk)))
            spent += cost
    return parts


def _excerpt(name: str, judged: _Part, room: int, meter: _Meter) -> _Part:
    """The start, which holds the request, and the end, which holds the outcome."""
    if meter.field(name, [source for _, source in judged]) <= room:
        return judged
    room -= meter.key(name) + 2 * meter.text(GAP)
    chosen: dict[int, Source] = {}
    for entries, left, from_end in ((judged, room // 3, False), (judged[::-1], room - room // 3, True)):
        for number, source in entries:
            left -= meter.key(source.key)
            if left < 8 or (number in chosen and chosen[number] == source):
                break
            text = next(_chunks(source.text, left, meter, from_end=from_end))
            left -= meter.text(text)
            if text != source.text:
                head = chosen[number].text.removesuffix(GAP) if number in chosen else ""
                chosen[number] = source._replace(text=head + GAP + text if from_end else text + GAP)
                break
            chosen[number] = source
    return sorted(chosen.items())


def _state(name: str, judged: _Part, rest: _Fields, cuts: Mapping[str, Cut]) -> State:
    fields: dict[str, str | Mapping[str, str]] = {}
    items: tuple[tuple[str, int], ...] = ()
    if item := FIELDS[name].item:
        items = tuple((f"{item}_{number}", number) for number, _ in judged)
        fields = {f"{item}_{number}": source.text for number, source in judged}
    else:
        rest = {name: [source for _, source in judged], **rest}
    for other, sources in rest.items():
        if sources:
            fields[other] = {source.key: source.text for source in sources} if sources[0].key else sources[0].text
    return State(fields, cuts, items, hashlib.sha256(to_json(fields)).hexdigest()[:32])
