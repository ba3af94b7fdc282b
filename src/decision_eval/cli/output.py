"""Printing. Trace text is untrusted, so control characters never reach the terminal."""

import dataclasses
import json
import re
import sys
from collections.abc import Mapping, Sequence

import typer

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOURS = {
    **dict.fromkeys(("PASS", "pass", "ok", "steady"), "green"),
    **dict.fromkeys(("FAIL", "block", "needs_labels", "failed"), "red"),
    **dict.fromkeys(("UNCERTAIN", "warning"), "yellow"),
    **dict.fromkeys(("ERROR", "error"), "magenta"),
}
OUTCOMES = ("PASS", "UNCERTAIN", "FAIL", "NOT_APPLICABLE", "SKIPPED", "ERROR")


def say(text: str = "") -> None:
    print(_CONTROL.sub("\ufffd", text))


def warn(text: str) -> None:
    print(_CONTROL.sub("\ufffd", text), file=sys.stderr)


def brief(text: str | None, length: int = 100) -> str:
    if text is None:
        return "(not recorded)"
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length and len(text) <= 4 * length else line[: length - 1] + "…"


def table(rows: Sequence[Sequence[object] | str], indent: str = "") -> None:
    """Aligned columns. A string among the rows is a line of its own."""
    grid = [row if isinstance(row, str) else [_CONTROL.sub("\ufffd", str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*(row for row in grid if not isinstance(row, str)), strict=True)]
    coloured = sys.stdout.isatty()
    lines = []
    for row in grid:
        if isinstance(row, str):
            lines.append(_CONTROL.sub("\ufffd", row))
            continue
        cells = (
            typer.style(cell.ljust(width), fg=_COLOURS[cell]) if coloured and cell in _COLOURS else cell.ljust(width)
            for cell, width in zip(row, widths, strict=True)
        )
        lines.append((indent + "  ".join(cells)).rstrip())
    print("\n".join(lines))


def plain(value: object) -> object:
    """Named tuples and data classes as JSON objects."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: plain(inner) for key, inner in value.items()}
    return [plain(inner) for inner in value] if isinstance(value, list | tuple) else value


def print_json(value: object) -> None:
    print(json.dumps(plain(value)))
