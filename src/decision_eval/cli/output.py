"""Printing. Trace text is untrusted, so control characters never reach the terminal."""

import dataclasses
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

import typer

from decision_eval.base.errors import InputError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOURS = {
    **dict.fromkeys(("PASS", "pass", "ok", "steady"), "green"),
    **dict.fromkeys(("FAIL", "block", "needs_labels", "failed"), "red"),
    **dict.fromkeys(("UNCERTAIN", "warning"), "yellow"),
    **dict.fromkeys(("ERROR", "error"), "magenta"),
}
OUTCOMES = ("PASS", "UNCERTAIN", "FAIL", "NOT_APPLICABLE", "SKIPPED", "ERROR")
MOST_PROBLEMS = 20  # that a command lists


def _printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def say(text: str = "") -> None:
    print(_printable(text))


def warn(text: str) -> None:
    print(_printable(text), file=sys.stderr)


def raise_any(problems: Iterable[object]) -> None:
    """Ends the command with status 2 if there are problems."""
    distinct = list(dict.fromkeys(map(str, problems)))
    if distinct:
        raise InputError("\n".join(distinct[:MOST_PROBLEMS]))


def brief(text: str | None, length: int = 100) -> str:
    if text is None:
        return "(not recorded)"
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length and len(text) <= 4 * length else line[: length - 1] + "…"


def table(rows: Sequence[Sequence[object] | str], indent: str = "") -> None:
    """Aligned columns. A string among the rows is a line of its own."""
    grid = [_printable(row) if isinstance(row, str) else [_printable(str(cell)) for cell in row] for row in rows]
    columns = zip(*(row for row in grid if not isinstance(row, str)), strict=True)
    widths = [max(map(len, column)) for column in columns]
    coloured = sys.stdout.isatty()
    lines = []
    for row in grid:
        if isinstance(row, str):
            lines.append(row)
        else:
            cells = (_padded(cell, width, coloured=coloured) for cell, width in zip(row, widths, strict=True))
            lines.append((indent + "  ".join(cells)).rstrip())
    print("\n".join(lines))


def _padded(cell: str, width: int, *, coloured: bool) -> str:
    if coloured and cell in _COLOURS:
        return typer.style(cell.ljust(width), fg=_COLOURS[cell])
    return cell.ljust(width)


def plain(value: object) -> object:
    """Named tuples and data classes as JSON objects."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    return value


def print_json(value: object) -> None:
    print(json.dumps(plain(value)))
