"""Plain rows as CSV or a spreadsheet. A cell that holds a list spells it as JSON, or as pandas writes it."""

import re
from collections.abc import Iterator
from typing import Any

from decision_eval.base.errors import InputError
from decision_eval.sources.list_cells import cell_value
from decision_eval.sources.readers.base import NotData, Reader
from decision_eval.sources.row_keys import field_of
from decision_eval.sources.sheets import WORKBOOKS, NoHeadings, from_cell, table_rows

_TEXTS = ("user", "answer", "system", "id", "question", "group", "scenario", "expected_response")
_SPELLED = ("tool_calls", "messages", "history")
_LABELLING = re.compile(r"|id|question|disagreement|.*(?:label|vote|note|comment).*")
# The sheets of records that `sample`, `review` and `export` write.
_OUR_SHEETS = (
    {"id", "question", "label", "choices", "task"},
    {"id", "given_while_browsing"},
    {"fingerprint", "outcome"},
)


def _is_header(names: list[str]) -> bool:
    if any(own <= set(names) for own in _OUR_SHEETS):
        raise NotData
    fields = {field_of(name) for name in names}
    has_text = not fields.isdisjoint(("user", "answer", "tool_calls", "messages"))
    is_chat_log = "role" in names and not {"content", "text", "message"}.isdisjoint(names)
    return is_chat_log or "messages" in fields or (has_text and len(fields - {None}) > 1)


def _documents(data: bytes) -> Iterator[tuple[int, Any]]:
    workbook = data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    try:
        for number, header, cells in table_rows(data, _is_header, workbook=workbook, prose=True):
            yield number, _row(header, cells)
    except NoHeadings:
        if _holds_labels(data, workbook=workbook):
            raise NotData from None
        raise InputError(
            "has no row of headings; name its columns `user`, `answer` and so on (docs/traces.md)"
        ) from None


def _holds_labels(data: bytes, *, workbook: bool) -> bool:
    def is_header(names: list[str]) -> bool:
        return "id" in names and len(names) > 1 and all(map(_LABELLING.fullmatch, names))

    try:
        next(table_rows(data, is_header, workbook=workbook), None)
    except NoHeadings:
        return False
    return True


def _row(header: list[str], cells: list[str]) -> dict[str, Any] | InputError:
    """A fault is returned, since it spoils only its row."""
    if any(cell.strip() for cell in cells[len(header) :]):
        return InputError("has more cells than there are headings; put quotes around a text that holds the separator")
    row: dict[str, Any] = {}
    for place, (heading, cell) in enumerate(zip(header, cells, strict=False), 1):
        text = from_cell(cell).strip()
        if not text:
            continue
        name, field = heading or f"column_{place}", field_of(heading)
        try:
            value = text if field in _TEXTS else cell_value(text)
        except InputError as error:
            if field:
                return InputError(f"its `{name}` {error}")
            value = text  # a column that is passed over, such as an embedding
        if field in _SPELLED and isinstance(value, str):
            return InputError(f"its `{name}` is not JSON; write a list, as in docs/traces.md")
        if row.get(name):
            return InputError(f"two columns are headed `{name}`; rename one")
        row[name] = value
    return row


READER = Reader(suffixes=(".csv", ".tsv", *WORKBOOKS), documents=_documents)
