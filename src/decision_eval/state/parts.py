"""A field that is too long for one state: its consecutive parts, or its start and end."""

from collections.abc import Iterator

from decision_eval.state.meter import Meter
from decision_eval.state.passages import Blocks, passages
from decision_eval.state.select import GAP, Source

Part = list[tuple[int, Source]]  # each source, or a stretch of it, with its number in the field


def chunks(text: str, room: int, meter: Meter, *, from_end: bool = False) -> Iterator[str]:
    """Stretches of whole passages, each within `room` tokens. Only as much is split as is asked for."""
    if meter.text(text) <= room:
        yield text
        return
    step = -1 if from_end else 1
    longest = max(4, min(400, room // 4))
    held: list[str] = []
    spent = 2
    blocks = Blocks(text)
    for index in range(len(blocks))[::step]:
        for piece in passages(blocks[index], longest)[::step]:
            cost = meter.text(piece) - 1
            if held and spent + cost > room:
                yield "".join(held[::step])
                held, spent = [], 2
            held.append(piece)
            spent += cost
    yield "".join(held[::step])


def parts(sources: Part, room: int, meter: Meter, *, most_sources: int | None = None) -> Iterator[Part]:
    """All the text in order, in parts whose entries cost at most `room` tokens."""
    part: Part = []
    spent = 0
    for number, source in sources:
        for chunk in chunks(source.text, room - meter.key(source.key), meter):
            cost = meter.entry(source.key, chunk)
            is_full = spent + cost > room or len(part) == most_sources
            if part and (is_full or part[-1][0] == number):  # two chunks of one source would share a key
                yield part
                part, spent = [], 0
            part.append((number, source._replace(text=chunk)))
            spent += cost
    yield part


def excerpt(name: str, judged: Part, room: int, meter: Meter) -> Part:
    """The start, which holds the request, and the end, which holds the outcome."""
    if meter.field(name, [source for _, source in judged]) <= room:
        return judged
    room -= meter.key(name) + 2 * meter.text(GAP)
    chosen: dict[int, Source] = {}
    _take(judged, room // 3, meter, chosen, from_end=False)
    _take(judged[::-1], room - room // 3, meter, chosen, from_end=True)
    return sorted(chosen.items())


def _take(entries: Part, room: int, meter: Meter, chosen: dict[int, Source], *, from_end: bool) -> None:
    """Add whole entries to `chosen` while they fit, and then a stretch of one more."""
    for number, source in entries:
        room -= meter.key(source.key)
        if room < 8 or chosen.get(number) == source:
            return
        text = next(chunks(source.text, room, meter, from_end=from_end))
        room -= meter.text(text)
        if text == source.text:
            chosen[number] = source
            continue
        head = chosen[number].text.removesuffix(GAP) if number in chosen else ""
        chosen[number] = source._replace(text=head + GAP + text if from_end else text + GAP)
        return
