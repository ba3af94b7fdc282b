"""A plain row, at the top of a document or in a list there."""

from typing import Any

from decision_eval.sources.readers.base import Content, FoundRow, Origin, Reader
from decision_eval.sources.row_keys import field_of
from decision_eval.sources.rows import is_row


def _contents(value: dict[str, Any], origin: Origin) -> list[Content] | None:
    if origin.top and is_row(value) and value.keys().isdisjoint(("spans", "evaluationInput")):
        return [FoundRow(row) for row in _rows_of_columns(value) or [value]]
    return None


def _rows_of_columns(value: dict[str, Any]) -> list[dict[str, Any]]:
    """Ragas and Hugging Face save a table as a list for each column, and pandas as an object by row number."""
    if not all(isinstance(value[key], list | dict) for key in value):
        return []
    columns = {key: _cells(column) for key, column in value.items()}
    texts = [cells for key, cells in columns.items() if field_of(key) in ("user", "answer")]
    if not texts or len({tuple(cells) for cells in columns.values()}) > 1:
        return []
    if not all(isinstance(cell, str | None) for cells in texts for cell in cells.values()):
        return []
    return [{key: cells[index] for key, cells in columns.items()} for index in texts[0]]


def _cells(column: Any) -> dict[Any, Any]:
    if isinstance(column, list):
        return dict(enumerate(column))
    return column if isinstance(column, dict) and all(key.isdigit() for key in column) else {}


READER = Reader(contents=_contents)
