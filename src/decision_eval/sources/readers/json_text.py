"""JSON, JSON Lines, and JSON values one after another."""

import json
import re
from collections.abc import Iterator
from typing import Any

from decision_eval.base.errors import ErrorCode, InputError
from decision_eval.sources.readers.base import Reader
from decision_eval.traces.values import too_deep

MAX_VALUES = 10_000_000
_MAX_BAD_LINES = 100
_NOT_SPACE = re.compile(r"\S")
_LINE = re.compile(r"[^\r\n]+")
_INDENT = re.compile(r"\r?\n[ \t]")
_decode = json.JSONDecoder().raw_decode


def _documents(data: bytes) -> Iterator[tuple[int, Any]]:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not UTF-8; save it as UTF-8") from None
    del data
    if _values_in(text) > MAX_VALUES:
        yield from _line_by_line(text)
        return
    line, counted_to = 1, 0
    position = _after_space(text, 0)
    while position < len(text):
        line += text.count("\n", counted_to, position)
        counted_to = position
        try:
            document, position = _decode(text, position)
        except (ValueError, RecursionError) as error:
            yield from _remaining_lines(text, position, line, error)
            return
        yield line, document
        position = _after_space(text, position)


def _after_space(text: str, position: int) -> int:
    found = _NOT_SPACE.search(text, position)
    return found.start() if found else len(text)


def _values_in(text: str) -> int:
    """At most. A value costs a hundred times the few bytes that spell it, so they are counted before any is made."""
    return sum(map(text.count, "[{,")) if len(text) > MAX_VALUES else 0


def _line_by_line(text: str) -> Iterator[tuple[int, Any]]:
    """A text with too many values for one document is read only if it is JSON Lines."""
    if any(_values_in(line[0]) > MAX_VALUES for line in _LINE.finditer(text)):
        raise too_many_values()
    opening = next(_LINE.finditer(text, _after_space(text, 0)))
    try:
        json.loads(opening[0])
    except (ValueError, RecursionError):
        raise too_many_values() from None
    yield from _whole_lines(text, position=0, line=1)


def too_many_values() -> InputError:
    cause = f"one JSON document holds more than {MAX_VALUES:,} values, or more than fit in memory"
    return InputError(f"{cause}; save it as JSON Lines, or split it", ErrorCode.INPUT_TOO_LARGE)


def _remaining_lines(text: str, position: int, line: int, fault: Exception) -> Iterator[tuple[int, Any]]:
    """After a fault, whole lines are still read, but never pieces of one broken document."""
    opening = next(_LINE.finditer(text, position))
    is_indented = _INDENT.match(text, opening.end()) is not None
    if opening[0].rstrip().endswith(("[", "{", ",")) and (line == 1 or is_indented):
        yield getattr(fault, "lineno", line), _not_json(fault)
        return
    yield line, _not_json(fault)
    yield from _whole_lines(text, opening.end(), line)


def _whole_lines(text: str, position: int, line: int) -> Iterator[tuple[int, Any]]:
    faults = 1
    for match in _LINE.finditer(text, position):
        line += text.count("\n", position, match.start())
        position = match.start()
        if match[0].strip():
            try:
                yield line, json.loads(match[0])
            except (ValueError, RecursionError) as error:
                faults += 1
                if faults > _MAX_BAD_LINES:
                    raise InputError(f"more than {_MAX_BAD_LINES} lines are not JSON; is it a trace file?") from None
                yield line, _not_json(error)


def _not_json(error: Exception) -> InputError:
    if isinstance(error, RecursionError):
        return too_deep()
    return InputError(f"not valid JSON ({getattr(error, 'msg', 'a number is too long')}); repair or remove it")


READER = Reader(suffixes=(".json", ".jsonl", ".ndjson"), recognises=lambda data: True, documents=_documents)
