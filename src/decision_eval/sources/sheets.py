"""Tables that pass through spreadsheets."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from decision_eval.base.errors import ErrorCode, InputError
from decision_eval.sources.files import MAX_FILE_BYTES, file_source, read_bytes

_FORMULA = re.compile(r"'|\s*[=+\-@＝＋－＠]|[\t\r]")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_ANY_BYTES = ["latin_1"]  # all code pages spell ids and labels alike
_UNMARKED_UTF_16 = ["utf_16_le", "utf_16_be"]
_GARBLED = 0.2
_HEADER_ROWS = 50
_FENCE = re.compile(r"\s*(?:`{3,}|~{3,})\s*[\w-]*\s*")  # Markdown's, around a table that was copied from a chat
IsHeader = Callable[[list[str]], bool]


class NoHeadings(InputError):
    """No row of the table is the header that was looked for."""


class Decoded(NamedTuple):
    text: str
    is_unicode: bool  # otherwise a code page was assumed


def as_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def from_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def normal(name: str) -> str:
    """A heading or label, however it was typed."""
    return re.sub(r"[\s_-]+", "_", name.strip().strip("\ufeff\u200b'").lower()).strip("_")


def read_table(path: Path, is_header: IsHeader) -> Iterator[tuple[int, list[tuple[str, str]]]]:
    """Each row below the header, as its number and its cells by heading. Empty rows are skipped."""
    try:
        data = read_bytes(file_source(path))
        table = data if path.suffix.lower() in WORKBOOKS else decoded(data, prose=False).text
        for number, header, cells in table_rows(table, is_header):
            yield number, list(zip(header, cells + [""] * len(header), strict=False))
    except InputError as error:
        raise InputError(f"{path}: {error}", error.code) from None


def table_rows(
    table: bytes | str, is_header: IsHeader, *, prose: bool = False
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each row below a header, as its number, the headings and its cells. `table` is a workbook's bytes, or text.

    `prose` says that cells hold texts to judge. One may spell a heading, so a later row of a sheet is a header only if
    it repeats the first.
    """
    found = False
    for rows in _sheets(table) if isinstance(table, bytes) else separated(table, strict=prose):
        header: list[str] = []
        number, is_closed = 0, False
        try:
            for number, cells in enumerate(rows, 1):
                names = [normal(cell) if len(cell) < 100 else "" for cell in cells]
                is_heading = (names == header) if header and prose else is_header(names)
                if is_heading:
                    header, found, is_closed = names, True, False
                elif header and len(cells) == 1 and _FENCE.fullmatch(cells[0]):
                    is_closed = True
                elif header and any(cell.strip() for cell in cells):
                    if is_closed:
                        raise InputError(f"row {number}: text follows a Markdown code fence; keep only the table")
                    yield number, header, cells
                elif not header and number > _HEADER_ROWS:
                    break
        except csv.Error as error:
            if header:  # otherwise this was not its separator
                cure = 'a cell that starts with " must end with one, and double those inside it; save it again as CSV'
                raise InputError(f"row {number + 1}: {error}; {cure}") from None
        if found and isinstance(table, str):
            return
    if not found:
        raise NoHeadings("its column headings are missing; keep those that were written")


def decoded(data: bytes, *, prose: bool) -> Decoded:
    """`prose` says that it holds texts to judge, which must not be garbled."""
    from charset_normalizer import from_bytes

    encodings = _ENCODINGS if prose else _ENCODINGS + _ANY_BYTES
    if b"\0" in data:
        encodings = encodings + _UNMARKED_UTF_16
    match = from_bytes(data, cp_isolation=encodings, threshold=1).best()
    is_unicode = match is not None and match.encoding.startswith("utf")
    if match is None or (prose and not is_unicode and match.chaos > _GARBLED):
        raise InputError('its encoding is unknown, being neither Unicode nor Windows-1252; save it as "CSV UTF-8"')
    return Decoded(str(match), is_unicode)


def separated(text: str, *, strict: bool) -> Iterator[Iterator[list[str]]]:
    """The text read with each separator that it may have been saved with."""
    csv.field_size_limit(MAX_FILE_BYTES)
    for separator in ",;\t|":
        yield csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)


def _as_shown(cell: object) -> str:
    """A workbook holds every number as a float, so the id 7 must not become 7.0."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _sheets(data: bytes) -> Iterator[Iterator[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if data.startswith(b"PK"):
            unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
            if unpacked > MAX_FILE_BYTES:
                raise InputError(f"unpacks to more than {MAX_FILE_BYTES >> 20} MB; split it", ErrorCode.INPUT_TOO_LARGE)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            yield (list(map(_as_shown, row)) for row in rows)
    except (CalamineError, zipfile.BadZipFile):
        raise InputError("not a readable workbook; save it again or as CSV, or unpack it if it is an archive") from None
