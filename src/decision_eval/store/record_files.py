"""Records in files: written as JSON Lines or CSV, and read from those, from other JSON, or from a log."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

from decision_eval.base.errors import InputError
from decision_eval.records.record import Record, timestamp
from decision_eval.sources.files import MAX_FILE_BYTES, file_source
from decision_eval.sources.finding import documents
from decision_eval.sources.sheets import WORKBOOKS, as_cell, from_cell, read_table
from decision_eval.traces.values import as_dict, as_list, nanoseconds

MAX_LINE = 16 * 2**20
# A pipe or a packed file may have no end. It is given up after this much with no record in it.
_MOST_OTHER_LINES = 500_000
_MOST_OTHER_CHARACTERS = MAX_FILE_BYTES
_YEAR_2001 = 10**18  # in nanoseconds
_LONGEST_LOGGED = 2**20
_START = 2**16  # characters, within which a first record has shown its fields
_TABLES = (".csv", ".tsv", *WORKBOOKS)
_TELLTALE_FIELDS = ("outcome", "fingerprint", "judged_at")  # every record has them, and no span or row
_TELLTALE_KEYS = [re.compile(rf'"{name}"\s*:') for name in _TELLTALE_FIELDS]
_ARRAY = re.compile(r"\s*\[\s*\{")
_GROUPED_DIGITS = re.compile(r"\d{1,3}\.\d{3}")  # 27.000, which would be read as 27
_LOGGED = re.compile(r'\\?"unsaved_record\\?"\s*:\s*')
_METRIC_OR_LOG = re.compile(r'\{\s*("_aws"|"level"\s*:\s*"\w+"\s*,\s*"location")\s*:')  # as the functions write them
_TIMES = ("time", "judged_at", "remade_at", "at")
_JSON_COLUMNS = {
    *("format", "probabilities", "attributes", "cut", "weakened", "items", "unsupported_figures", "answers"),
    *("reviews", "pointer", "shipped_at"),
}
_DECIMAL_COLUMNS = {"value", "p_pass", "p_fail", "pass_at", "fail_at", "input_tokens", "latency_ms"}


def write_json_lines(records: Iterable[Record], out: TextIO) -> None:
    out.writelines(record.model_dump_json() + "\n" for record in records)


def write_csv(records: Iterable[Record], out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(Record.model_fields)
    for record in records:
        writer.writerow(map(_written, record.model_dump(mode="json").values()))


def _written(value: object) -> str:
    if value is None:
        return ""
    return as_cell(value) if isinstance(value, str) else json.dumps(value)


def read_records(path: Path) -> Iterator[Record | InputError]:
    """What should be a record and is not comes as an error. A log's other lines are passed over."""
    try:
        if _is_table(path):
            yield from _table_records(path)
        elif _is_array_or_indented(path):
            yield from _document_records(path)
        else:
            yield from _line_records(path)
    except UnicodeError:
        yield InputError(f"{path}: is neither UTF-8 nor UTF-16; save it as UTF-8")
    except (OSError, EOFError, zlib.error) as error:
        yield InputError(f"{path}: cannot be read ({getattr(error, 'strerror', None) or 'broken gzip data'})")
    except InputError as error:
        yield error


def holds_records(path: Path) -> bool:
    """Whether a file starts as an export does, and not as saved sessions or rows do."""
    try:
        if _is_table(path):
            return next(read_table(path, _is_header), None) is not None
        return _has_record_keys(_start_of(path))
    except (OSError, EOFError, zlib.error, InputError):
        return False


def _is_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_TABLES)


def _is_header(names: list[str]) -> bool:
    return {"id", "outcome", "fingerprint"} <= set(names)


def _is_array_or_indented(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    start = _start_of(path)
    if _LOGGED.search(start) or not _has_record_keys(start):
        return False
    return bool(_ARRAY.match(start)) or not any(map(_has_record_keys, start.split("\n")))


def _has_record_keys(text: str) -> bool:
    return all(key.search(text) for key in _TELLTALE_KEYS)


def _start_of(path: Path) -> str:
    with _opened(path, errors="replace") as text:
        return text.read(_START)


@contextmanager
def _opened(path: Path, *, errors: str = "strict") -> Iterator[TextIO]:
    with path.open("rb") as file:
        unpacked: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        with io.TextIOWrapper(unpacked, json.detect_encoding(unpacked.peek(4)[:4]), errors) as text:
            yield text


def _table_records(path: Path) -> Iterator[Record | InputError]:
    for number, cells in read_table(path, _is_header):
        try:
            known = {name: text.strip() for name, text in cells if name in Record.model_fields}
            yield _record({name: _cell(name, text) for name, text in known.items() if text})
        except (ValueError, RecursionError, InputError) as error:
            yield _not_a_record(f"{path}, row {number}", error)


def _cell(name: str, text: str) -> Any:
    if name in _JSON_COLUMNS:
        return json.loads(text)
    if name in _DECIMAL_COLUMNS:
        return text.replace(",", ".")
    if Record.model_fields[name].annotation is int and _GROUPED_DIGITS.fullmatch(text):
        raise InputError(f"{name} is {text}; save whole numbers with no separator or decimals")
    return from_cell(text)


def _document_records(path: Path) -> Iterator[Record | InputError]:
    """These are read whole, within the limits for a file of sessions."""
    try:
        for line, document in documents(file_source(path)):
            if isinstance(document, InputError):
                yield InputError(f"{path}, line {line}: {document}")
            else:
                yield from _records_in(document, f"{path}, line {line}")
    except InputError as error:
        raise InputError(f"{path}: {error}", error.code) from None


def _records_in(document: Any, place: str) -> Iterator[Record | InputError]:
    """A record, or an array of them."""
    is_array = isinstance(document, list)
    for number, fields in enumerate(document if is_array else [document], 1):
        try:
            yield _record(fields)
        except ValueError as error:
            yield _not_a_record(f"{place}, item {number}" if is_array else place, error)


def _line_records(path: Path) -> Iterator[Record | InputError]:
    with _opened(path) as text:
        may_be_endless = not path.is_file() or isinstance(text.buffer, gzip.GzipFile)
        other_lines = other_characters = 0  # since the last record
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise InputError(f"{path}, line {number}: longer than {MAX_LINE >> 20} MB; put one record on a line")
            other_lines += 1
            other_characters += len(line)
            if '"' in line:  # the quickest way past most of what is no record
                for found in _records_or_errors_on(line, f"{path}, line {number}"):
                    if isinstance(found, Record):
                        other_lines = other_characters = 0
                    yield found
            if may_be_endless and (other_lines > _MOST_OTHER_LINES or other_characters > _MOST_OTHER_CHARACTERS):
                cure = "give an export, or only a log's lines with unsaved_record, or save it as a plain file"
                raise InputError(f"{path}: stopped at line {number:,}, after {other_lines:,} with no record; {cure}")


def _records_or_errors_on(line: str, place: str) -> Iterator[Record | InputError]:
    try:
        yield from _records_on(line, place)
    except (ValueError, RecursionError) as error:
        yield _not_a_record(place, error)


def _records_on(line: str, place: str) -> Iterator[Record | InputError]:
    line = line.lstrip("\ufeff \t")  # files that were joined each bring their byte order mark
    starts_as_a_record = line.startswith("{") and ('"format"' in line or '"question"' in line)
    if marks := list(_LOGGED.finditer(line)):
        yield from (_logged(line, mark) for mark in marks)
    elif _METRIC_OR_LOG.match(line):
        return
    elif starts_as_a_record or _has_record_keys(line):  # so a record that is damaged at either end is an error
        yield from _records_in(json.loads(line), place)


def _logged(line: str, mark: re.Match[str]) -> Record:
    """CloudWatch's tools print a log line as it is, or inside a JSON string."""
    decode = json.JSONDecoder().raw_decode
    rest = line[mark.end() : mark.end() + _LONGEST_LOGGED]
    if mark[0].startswith("\\"):
        rest, _ = decode(f'"{rest}')
    fields, _ = decode(rest)
    return _record(fields)


def _record(fields: Any) -> Record:
    """Columns that people added are left out."""
    known = {name: value for name, value in as_dict(fields).items() if name in Record.model_fields}
    for part in (known, *as_dict(known.get("answers")).values(), *as_list(known.get("reviews"))):
        if isinstance(part, dict):
            _respell_times(part)
    return Record.model_validate(known)


def _respell_times(fields: dict[str, Any]) -> None:
    """Tools that rewrite JSON, as PowerShell does, give times back in an ISO spelling of their own."""
    for name in _TIMES:
        moment = nanoseconds(fields.get(name))
        is_count_of_days = moment < _YEAR_2001 and ":" not in str(fields.get(name))  # as a spreadsheet keeps a date
        if moment and not is_count_of_days:
            fields[name] = timestamp(moment // 1000 / 1e6)


def _not_a_record(place: str, error: Exception) -> InputError:
    return InputError(f"{place}: not a record ({_cause(error)})")


def _cause(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if not isinstance(error, ValidationError):
        return "broken JSON"
    faults = error.errors()
    if any(fault["loc"] == ("format",) and isinstance(fault["input"], int) for fault in faults):
        return "a later format; upgrade decision-eval"
    missing = {fault["loc"] for fault in faults if fault["type"] == "missing"}
    if all((name,) in missing for name in _TELLTALE_FIELDS):
        return "give one record on each line, or one array of records, with no other object around them"
    first = faults[0]
    if first["loc"][-1] in _TIMES and first["type"] != "missing":
        return (
            f"{first['loc'][-1]} is {str(first['input'])[:40]}, not a time such as 2026-10-03T14:05:09.120Z; "
            "if a spreadsheet reformatted it, use the file as `export` wrote it"
        )
    return f"{first['loc'][0]}: {first['msg']}"
