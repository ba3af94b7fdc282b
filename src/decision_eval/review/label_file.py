"""The file that labels are saved in. Of the columns that are written here, `calibrate` counts only `label`.

Each change is made to what the file holds at that moment, under a lock, and replaces the file all at once. So neither a
kill nor a second tab or process loses a label.
"""

import csv
import io
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from filelock import FileLock

from decision_eval.base.errors import InputError
from decision_eval.sources.sheets import NoHeadings, read_table

DRAWN = "label"
BROWSED = "given_while_browsing"  # the person chose the item, so it must stay out of the promise
SKIPPED = "skipped"
TIME = "given_at"
_COLUMNS = ("id", "question", DRAWN, BROWSED, SKIPPED, TIME)
_SHEET_COLUMNS = {"id", "question", DRAWN, "choices"}  # of a sheet from `sample`
Line = dict[str, str]


class LabelFile:
    """A file of another kind, such as a workbook or labelled rows, is only read. New labels then go beside it."""

    def __init__(self, given: Path) -> None:
        self.path = given
        self.read_only: list[Path] = []
        if not given.parent.is_dir():
            raise InputError(f"{given.parent}: no such folder; make it, or give another --labels")
        if not self._is_writable():
            if not given.exists():
                raise InputError(f"{given}: labels are saved as .csv or .jsonl; give --labels such a name")
            self.read_only = [given]
            self.path = given.with_name(f"{given.name.partition('.')[0]}.review.csv")

    @property
    def _is_json(self) -> bool:
        return self.path.suffix.lower() == ".jsonl"

    def _is_writable(self) -> bool:
        if self.path.suffix.lower() not in (".csv", ".jsonl"):
            return False
        try:
            return all(TIME in line or line.keys() >= _SHEET_COLUMNS for line in self.lines())
        except InputError:
            return False

    def paths(self) -> list[Path]:
        """Those that hold anything."""
        return [path for path in (*self.read_only, self.path) if path.exists() and path.stat().st_size]

    def version(self) -> object:
        """Changes whenever a file does."""
        return [(status.st_ino, status.st_mtime_ns, status.st_size) for status in map(Path.stat, self.paths())]

    def lines(self) -> list[Line]:
        if self.path not in self.paths():
            return []
        try:
            return self._json_lines() if self._is_json else self._csv_lines()
        except (ValueError, NoHeadings):
            raise InputError(f"{self.path}: cannot be read as labels; repair it, or give another --labels") from None

    def _json_lines(self) -> list[Line]:
        lines = [json.loads(text) for text in self.path.read_text("utf-8-sig").splitlines() if text.strip()]
        if not all(isinstance(line, dict) and "id" in line for line in lines):
            raise ValueError
        return lines

    def _csv_lines(self) -> list[Line]:
        lines = []
        for _, cells in read_table(self.path, lambda names: {"id", "question", DRAWN} <= set(names)):
            filled = [(heading, text) for heading, text in cells if text]
            if len(dict(filled)) < len(filled):  # two columns of one name, one of which would be lost
                raise ValueError
            lines.append(dict(cells) | dict(filled))
        return lines

    @contextmanager
    def changing(self) -> Iterator[list[Line]]:
        """Change the list. It is on disk when the block ends."""
        real = self.path.resolve()
        try:
            with FileLock(real.with_name(f".{real.name}.lock"), timeout=10):
                lines = self.lines()
                if lines and TIME not in lines[0]:  # a spreadsheet's own layout does not survive being written again
                    shutil.copy2(real, real.with_name(f"{real.name}.before-review"))
                yield lines
                self._replace(real, self._as_text(lines))
        except OSError as error:
            cause = error.strerror or "another program holds it"
            raise InputError(
                f"{self.path}: the label was not saved: {cause}; close or free it, and try again"
            ) from None

    def _as_text(self, lines: list[Line]) -> str:
        if self._is_json:
            return "".join(json.dumps(line) + "\n" for line in lines)
        out = io.StringIO()
        columns = dict.fromkeys(chain(*lines, _COLUMNS))  # the file's own, then any of ours that it lacks
        writer = csv.DictWriter(out, columns, quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(lines)
        return "\ufeff" + out.getvalue()  # without this mark, Excel does not read UTF-8

    def _replace(self, real: Path, text: str) -> None:
        draft = real.with_name(f".{real.name}.new")
        with draft.open("w", encoding="utf-8", errors="replace", newline="") as out:
            out.write(text)
            out.flush()
            os.fsync(out.fileno())
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)


def id_of(line: Line) -> str:
    return str(line["id"]).strip().lstrip("'").lower()


def new_line(record_id: str, question: str) -> Line:
    return dict.fromkeys(_COLUMNS, "") | {"id": record_id, "question": question}
