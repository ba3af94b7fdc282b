"""Plain rows as CSV or a spreadsheet. A cell that holds a list spells it as JSON, or as pandas writes it."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from decision_eval.base.errors import InputError
from decision_eval.sources.list_cells import cell_value
from decision_eval.sources.readers.base import NotData, Note, Reader
from decision_eval.sources.row_keys import field_of
from decision_eval.sources.sheets import (
    WORKBOOK_MARKS,
    WORKBOOKS,
    IsHeader,
    NoHeadings,
    decoded,
    from_cell,
    separated,
    table_rows,
)

_TEXTS = ("user", "answer", "system", "id", "question", "group", "scenario", "expected_response")
_SPELLED = ("tool_calls", "messages", "history")
_LABELLING = re.compile(r"|id|question|disagreement|.*(?:label|vote|note|comment).*")
_START = 2**18  # bytes in which a table is recognised
_GRID_ROWS = 5
_JSON = re.compile(r"[\s\ufeff]*(?:\[\s*)*\{")
_HEADING = re.compile(r"(?:[^\W\d][\w ()/#'?-]{0,39})?")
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
    return _is_chat_log(names) or "messages" in fields or (has_text and len(fields - {None}) > 1)


def _is_chat_log(names: list[str]) -> bool:
    has_speaker = not {"role", "speaker", "sender"}.isdisjoint(names)
    return has_speaker and not {"content", "text", "message"}.isdisjoint(names)


def _recognises(data: bytes) -> bool:
    """For a table under any other name, such as the `.txt` that Excel gives to one with tabs."""
    if data.startswith(WORKBOOK_MARKS):
        return True
    start = data[:_START].decode(json.detect_encoding(data), errors="replace")
    if _JSON.match(start):
        return False
    try:
        return any(map(_is_grid, separated(start, strict=False))) or _has_header(start, _is_wide_header)
    except InputError:  # reading it will say why
        return True


def _is_wide_header(names: list[str]) -> bool:
    """A single word on a line of a log is no header."""
    return len(names) > 1 and _is_header(names)


def _is_grid(rows: Iterator[list[str]]) -> bool:
    """Headings of any kind above rows of their width. Such a file is refused for its headings, not passed over."""
    header, *body = list(islice(filter(any, rows), _GRID_ROWS)) or [[]]
    has_headings = len(header) > 1 and all(_HEADING.fullmatch(cell.strip()) for cell in header)
    return has_headings and bool(body) and all(len(cells) == len(header) for cells in body)


def _documents(data: bytes) -> Iterator[tuple[int, Any]]:
    table: bytes | str = data
    if not data.startswith(WORKBOOK_MARKS):
        table, is_unicode = decoded(data, prose=True)
        if not is_unicode:
            yield 0, Note('is not Unicode, and was read as Windows-1252; if that garbles it, save it as "CSV UTF-8"')
    try:
        for number, header, cells in table_rows(table, _is_header, prose=True):
            yield number, _row(header, cells)
    except NoHeadings:
        if _has_header(table, _is_label_header):
            raise NotData from None
        raise InputError(
            "has no headings that say which column is which; head the requests `user` and the replies `answer`, "
            "or a chat log's columns `role` and `content` (docs/traces.md)"
        ) from None


def _is_label_header(names: list[str]) -> bool:
    return "id" in names and len(names) > 1 and all(map(_LABELLING.fullmatch, names))


def _has_header(table: bytes | str, is_header: IsHeader) -> bool:
    try:
        next(table_rows(table, is_header), None)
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
        is_chat_id = field == "messages" and _is_chat_log(header)  # a column headed Conversation
        if field in _SPELLED and isinstance(value, str) and not is_chat_id:
            return InputError(f"its `{name}` is not JSON; write a list, as in docs/traces.md")
        if row.get(name):
            return InputError(f"two columns are headed `{name}`; rename one")
        row[name] = value
    return row


READER = Reader(suffixes=(".csv", ".tsv", ".tab", ".psv", *WORKBOOKS), recognises=_recognises, documents=_documents)
