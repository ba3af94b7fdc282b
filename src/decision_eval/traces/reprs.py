"""Python's picture of an object, which instrumentations record for want of anything better.

A text is a repr only if all of it is. Prose that starts like code is prose.
"""

import ast
import re
from typing import Any, NamedTuple

from decision_eval.traces.values import as_text, breaks_off, decoded, decoded_or_text

_LONGEST = 200_000
_ADDRESS = r"\[?<[\w.]+(?: object)?(?: [\w.<>]+)? at 0x[0-9a-fA-F]+>\]?"
_CALL = re.compile(r"\[?[A-Z]\w+\((?=\w+=|\))")
_FIELD = re.compile(r"(\w+)=")
# A quoted text, a bracket, or the space between two fields.
_TOKEN = r"""(?s)'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[(\[{<]|[)\]}]|(?<![-=])>|,? """


class Source(str):
    """A field that is no literal, such as another object, as it was written."""

    __slots__ = ()


class _Scan(NamedTuple):
    pieces: list[str]  # what lies between the spaces that no bracket or quote encloses
    open: bool  # a bracket was never closed


def _scan(text: str) -> _Scan:
    pieces, depth, start = [], 0, 0
    for token in re.finditer(_TOKEN, text):
        mark = token[0][0]
        if mark in "([{<":
            depth += 1
        elif mark in ")]}>":
            depth -= 1
        elif mark in ", " and depth <= 0:
            pieces.append(text[start : token.start()])
            start = token.end()
    return _Scan([*pieces, text[start:]], depth > 0)


def is_address(text: str) -> bool:
    """Such as `<app.Request object at 0x7f>`, which says nothing."""
    return text.startswith(("<", "[<")) and re.fullmatch(_ADDRESS, text) is not None


def is_damaged(text: str) -> bool:
    """A value that the telemetry cut inside its wrapper, so that any other record of it is better."""
    return breaks_off(text) or is_cut_repr(text)


def is_cut_repr(text: str) -> bool:
    if not _CALL.match(text) and not text.startswith(("content='", 'content="', "messages=[")):
        return False
    scan = _scan(text)
    return all(map(_FIELD.match, scan.pieces[1:])) and (scan.open or text.endswith("..."))


def repr_fields(text: str) -> dict[str, Any] | None:
    """The fields of `Name(a=1, b='x')`, or of `a=1 b='x'` as Pydantic prints it. None for any other text."""
    if len(text) > _LONGEST:
        return None
    if call := _CALL.match(text):
        if text.startswith("[") or not text.endswith(")") or len(_scan(text).pieces) > 1:
            return None
        text = text[call.end() : -1]
    elif not _FIELD.match(text):
        return None
    scan = _scan(text)
    names = [_FIELD.match(piece) for piece in scan.pieces]
    if scan.open or not all(names) or (not call and len(names) < 2):
        return None
    return {name[1]: from_literal(name.string[name.end() :]) for name in names if name}


def from_literal(text: str) -> Any:
    """The JSON value that a Python literal spells; any other text as a `Source`."""
    if len(text) <= _LONGEST:
        try:
            return decoded(as_text([ast.literal_eval(text)]))[0]
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            pass
    return Source(text)


def literal_or_text(value: Any) -> Any:
    """An object or array, whether JSON or Python spells it; anything else as it is."""
    data = decoded_or_text(value)
    if not isinstance(data, str) or not data.startswith(("{", "[")):
        return data
    literal = from_literal(data)
    return data if isinstance(literal, str) else literal
