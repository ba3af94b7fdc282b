"""The sheet of items on which labellers disagree."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from decision_eval.analysis.labels import Labelled
from decision_eval.sources.sheets import as_cell


def write_disputes(disputed: Iterable[Labelled], path: Path) -> Path:
    """Filled in, the file serves as one more labeller's, and breaks the ties. Returns where it was written."""
    rows = [["id", "question", "label", "disagreement"]]
    for entry in disputed:
        cells = (entry.labelled_id, entry.question.name, "", " / ".join(entry.votes))
        rows.append([as_cell(cell) for cell in cells])
    stem, copy = path.stem, 1
    while path.exists() and not _holds_only(path, rows):  # it may hold someone's work
        copy += 1
        path = path.with_stem(f"{stem}-{copy}")
    with path.open("w", encoding="utf-8-sig", newline="") as out:
        csv.writer(out).writerows(rows)
    return path


def _holds_only(path: Path, rows: Sequence[list[str]]) -> bool:
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    return list(csv.reader(lines)) == rows
