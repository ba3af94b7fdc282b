"""An upper estimate of a text's tokens in the Qwen3.5 vocabulary, without loading a tokenizer.

Text is split as the tokenizer splits it. A Bloom filter (`scripts/build_token_filter.py`) says whether some bytes are
one token. A piece that is not is counted by longest match, plus a margin because real merging can need more.
"""

import re
from collections.abc import Iterator
from functools import cache
from hashlib import blake2s
from json.encoder import encode_basestring
from math import ceil
from pathlib import Path

FILTER_PATH = Path(__file__).with_name("tokens.bloom")
FILTER_BITS = 4 * 2**20
_LONGEST_TOKEN = 24
_REMEMBERED = 20_000  # answers of the filter, and costs of pieces
_LETTER = r"(?:[^\W\d_]|[\u0900-\u0963\u0981-\u09d7\u0b82-\u0bd7\u0e31-\u0e3a\u0e47-\u0e4e])"  # with vowel signs
_PIECE = (
    rf"'(?i:[stmd]|re|ve|ll)|(?:[^\r\n\w]|_)?(?:[a-zA-Z]{{1,48}}+(?![^\x00-\x7f])|{_LETTER}{{1,48}})"
    r"|\d{1,48}| ?(?:[^\s\w]|_){1,48}|\s{1,48}(?!\S)|\s"
)


def filter_positions(token: bytes) -> Iterator[int]:
    for word in memoryview(blake2s(token).digest()).cast("I"):
        yield word % FILTER_BITS


@cache
def _filter() -> bytes:
    return FILTER_PATH.read_bytes()


class _Known(dict[bytes, bool]):
    def __missing__(self, token: bytes) -> bool:
        bits = _filter()
        known = True
        for position in filter_positions(token):
            byte, bit = divmod(position, 8)
            if not bits[byte] & (1 << bit):
                known = False
                break
        if len(self) > _REMEMBERED:
            self.clear()
        self[token] = known
        return known


class _Costs(dict[str, float]):
    def __missing__(self, piece: str) -> float:
        data = piece.encode(errors="replace")
        if piece[0].isdecimal():
            return len(data)  # every digit is a token
        count = _longest_matches(data, gap=3 if piece.isascii() else 6)
        cost = 1 if count == 1 else min(len(data), count * 1.13 + 0.7)
        if len(piece) >= 32 and piece[-1].isalpha():
            # No word is this long, and repeated letters merge worse than longest match suggests.
            cost = max(cost, len(piece) * 0.6)
        if len(self) > _REMEMBERED:
            self.clear()
        self[piece] = cost
        return cost


def _longest_matches(data: bytes, *, gap: int) -> int:
    """Growing a match, and giving up after a short `gap`, asks the filter least and so meets few false positives."""
    if len(data) <= _LONGEST_TOKEN and _known[data]:
        return 1
    count = start = 0
    while start < len(data):
        end = start + 1
        for probe in range(start + 2, min(len(data), start + _LONGEST_TOKEN) + 1):
            if probe > end + gap:
                break
            if _known[data[start:probe]]:
                end = probe
        count += 1
        start = end
    return count


_known = _Known()
_cost = _Costs().__getitem__


def estimate(text: str) -> int:
    return ceil(sum(map(_cost, re.findall(_PIECE, text))) * 1.02)


def string_tokens(text: str) -> int:
    """The tokens of a text as a JSON string, which is how a backend prints a state."""
    return estimate(encode_basestring(text))


def string_bytes(text: str) -> int:
    """A quick bound on `string_tokens`: no token is shorter than a byte."""
    return len(encode_basestring(text).encode(errors="replace"))
