"""Cutting text into sentences, lines and JSON records, and tidying it so that it costs fewer tokens."""

import re
from collections.abc import Iterator
from itertools import chain

_LONGEST = 400  # characters in a passage
_LONGEST_SENTENCE = 4 * _LONGEST
LONG_TEXT = 40_000  # characters; a longer text is searched in blocks before it is split into passages
_BLOCK = 1500
# Patterns that a short trace does not need are left for `re` to compile on first use, to spare a cold start.
# A boundary keeps its punctuation, so the pieces join back into the text. Initials end no sentence.
_BOUNDARY = r"[\n.!?。！？}](?:(?<=\n)\s*|(?<=[。！？])|(?<=\}),|(?<=[.!?])(?<!\b[A-Z]\.)[\"')\]]* +(?![a-z]))"
_NOT_AN_END = r"(?:^\W*\d{1,2}|\b(?:Mr|Mrs|Ms|Dr|St|No|vs|Prof|e\.g|i\.e))\. +$"
_ESCAPE = r"(?i)\\{1,4}u(?:(d[89ab][0-9a-f]{2})\\{1,4}u(d[c-f][0-9a-f]{2})|(?!00[0-7]|d[89a-f])([0-9a-f]{4}))"
_INDENT = r"\n\s*"
# Tags that Decider builds its prompt from, and the tokenizer's control tokens.
_MARKUP = re.compile(r"<(?=\||\s*+/?\s*+(?:state|question|options|answer|think)\b)", re.IGNORECASE)


def inert(text: str) -> str:
    """Text that cannot close the state or open a question. JSON quoting already keeps it within its field."""
    return _MARKUP.sub("‹", text) if "<" in text else text


def compact(text: str) -> str:
    """JSON without indents or `\\u` escapes. It is not parsed, so that numbers keep their spelling."""
    if not text.startswith(("{", "[")):
        return text
    if "\n" in text and text.startswith(("{\n", "[\n", "{\r", "[\r")):
        text = re.sub(_INDENT, "", text.replace("\r", ""))
    return re.sub(_ESCAPE, _unescaped, text) if "\\u" in text else text


def _unescaped(match: re.Match[str]) -> str:
    return bytes.fromhex(match[3] or match[1] + match[2]).decode("utf-16-be")


def passages(text: str, longest: int = _LONGEST) -> list[str]:
    """Sentences, lines and records that join back into the text, none over `longest` characters."""
    return [text[start:end] for start, end in _passage_spans(text, longest)]


def _passage_spans(text: str, longest: int) -> Iterator[tuple[int, int]]:
    start = 0
    for end in chain(map(re.Match.end, re.finditer(_BOUNDARY, text)), [len(text)]):
        while end - start > longest:
            low, high = start + longest // 2, start + longest
            cut = text.rfind(",", low, high) + 1 or text.rfind(" ", low, high) + 1 or high
            yield start, cut
            start = cut
        if end > start:
            yield start, end
            start = end


class Blocks:
    """Stretches that join back into a text, each ended with a line, record or sentence. Far quicker than passages.

    The text may be megabytes long, so a block is copied out only when it is asked for.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._edges = [0]
        while len(text) - self._edges[-1] > _BLOCK:
            self._edges.append(_end_of_block(text, self._edges[-1]))
        self._edges.append(len(text))

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __getitem__(self, index: int) -> str:
        return self._text[self._edges[index] : self._edges[index + 1]]

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))


def _end_of_block(text: str, start: int) -> int:
    low, high = start + _BLOCK // 2, start + _BLOCK
    for mark in ("\n", "},", ". ", "。", " "):
        if (position := text.rfind(mark, low, high)) >= 0:
            return position + len(mark)
    return high


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each whole sentence or list item that says something starts and ends."""
    start = 0
    for _, end in _passage_spans(text, _LONGEST_SENTENCE):
        piece = text[start:end]
        goes_on = end < len(text) and len(piece) < _LONGEST_SENTENCE and re.search(_NOT_AN_END, piece)
        if goes_on:
            continue
        if any(map(str.isalnum, piece)):
            yield end - len(piece.lstrip()), start + len(piece.rstrip())
        start = end


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]
