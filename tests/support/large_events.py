"""Legal events of several megabytes, in the shapes that cost the most memory."""

import base64
import json
import random

from tests.support import spans

SIZE = 6_000_000  # Lambda takes events of up to 6 MiB
_WORDS = (spans.ROOT / "LICENSE").read_text().split()


def _table(chance):
    return f"{chance.randrange(10**6)},{chance.choice(_WORDS)},{chance.random():.3f},{chance.randrange(99)}\n"


def _prose(chance):
    return " ".join(chance.choices(_WORDS, k=12)) + ". "


def _records(chance):
    return json.dumps({"id": chance.randrange(10**6), "tags": [chance.choice(_WORDS)], "ok": True}) + ","


def _chinese(chance):
    return "".join(chr(0x4E00 + chance.randrange(3000)) for _ in range(20)) + "。"


# Each gives one piece of a text.
SHAPES = {
    "CSV": _table,
    "prose": _prose,
    "JSON": _records,
    "Chinese": _chinese,
    "one-letter lines": lambda chance: chance.choice("abcdefg") + "\n",
    "unbroken": lambda chance: base64.b32encode(chance.randbytes(50)).decode() + "😀",
}
_HOLD_JSON = {"gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.call.arguments"}
PLACES = ("result", "answer", "user", "system", "arguments")


def text_of(shape, size):
    """It takes about `size` bytes in an event."""
    chance, pieces, total = random.Random(0), [], 0
    while total < size:
        pieces.append(SHAPES[shape](chance))
        total += len(json.dumps(pieces[-1], ensure_ascii=False).encode()) - 2
    text = "".join(pieces)
    return f"[{text}0]" if shape == "JSON" else text


def large_event(shape, place="result", size=SIZE):
    """A SESSION event whose first turn holds one large text, and has four more turns after it."""
    text = text_of(shape, size)
    # Escapes that stand in an attribute's JSON are escaped again in the event.
    excess = len(_as_sent(_event_with(text, place))) / size
    return _event_with(text_of(shape, int(size / excess)), place)


def _as_sent(event):
    return json.dumps(event, ensure_ascii=False).encode()


def _event_with(text, place):
    texts = dict.fromkeys(PLACES, "Look up order 7.") | {place: text}
    call = ("search", {"query": texts["arguments"]}, texts["result"])
    own = spans.turn(1, texts["user"], texts["answer"], call, system=texts["system"])
    for n in range(2, 6):
        own += spans.turn(n, f"And the license of order {n}?", f"Order {n}41 is under the Apache License.")
    for span in own:
        for key in span["attributes"].keys() & _HOLD_JSON:  # unescaped, a text takes the most memory for its size
            span["attributes"][key] = json.dumps(json.loads(span["attributes"][key]), ensure_ascii=False)
    return spans.event(own, "SESSION")


def _tiny_records(size):
    call = ("save", json.dumps({"rows": [{"n": n % 10} for n in range(size // 10)]}, separators=(",", ":")), "Saved.")
    return spans.turn(1, "Save the rows.", "They are saved.", call)


def _tiny_records_in_messages(size):
    call = {"type": "tool_call", "id": "c", "name": "save", "arguments": [{"n": n % 10} for n in range(size // 12)]}
    asking = spans.model(2, [spans.said("user", "Save the rows.")], [spans.said("assistant", call)])
    ran = spans.tool(3, "save", None, "Saved.", gen_ai__tool__call__id="c")
    return [*spans.turn(1, "Save the rows.", "They are saved."), asking, ran]


def _tiny_results(size):
    call = ("load", {}, json.dumps([{"n": n % 10} for n in range(size // 10)], separators=(",", ":")))
    return spans.turn(1, "Load the rows.", "There are 7 kinds.", call)


def _many_calls(size):
    """With the turn's own checks, as many as an invocation takes."""
    calls = [("search", {"page": n}, f"Order {n} has shipped.".ljust(size // 6_000 - 440, ".")) for n in range(5_990)]
    return spans.turn(1, "Check all my orders.", "All have shipped.", *calls)


def _many_turns(size):
    chance = random.Random(0)
    answers = ("".join(_prose(chance) for _ in range(100))[: size // 1_500 - 600] for _ in range(1_499))
    return [span for n, answer in enumerate(answers, 1) for span in spans.turn(n, f"And order {n}?", answer)]


def repeated(item, count):
    return f"[{','.join([item] * count)}]"


def stating(request, reply):
    """An OpenInference agent's span."""
    attributes = {"openinference.span.kind": "AGENT", "input.value": request, "output.value": reply}
    return [spans.turn(1, "", "")[0] | {"attributes": {"session.id": "s", **attributes}}]


# Each gives the spans of a session whose size comes from many small things.
CROWDS = {
    "tiny records as arguments": _tiny_records,
    "tiny records as arguments, within a message": _tiny_records_in_messages,
    "tiny records as a result": _tiny_results,
    "tiny records as a request": lambda size: stating(repeated('{"a":1}', size // 10), "Done."),
    "tiny arrays as a reply": lambda size: stating("List them.", repeated("[0]", size // 4)),
    "5,990 calls in one turn": _many_calls,
    "1,499 turns": _many_turns,
}


def crowded_event(crowd, size=SIZE):
    return spans.event(CROWDS[crowd](size), "SESSION")
