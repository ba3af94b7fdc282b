"""A baseline is saved sessions, or the records of an earlier run. This tells which, and reads the records."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from decision_eval.analysis.rows import Row, current_rows, stored_rows
from decision_eval.base.errors import InputError
from decision_eval.questions.config import Config
from decision_eval.records.record import Query, Record
from decision_eval.sources.files import InputFile, is_trace_file, sources
from decision_eval.store import open_store
from decision_eval.store.record_files import holds_records, read_records

_STORES = (".db", ".sqlite", ".sqlite3")
_SQLITE_MARK = b"SQLite format 3\0"


def recorded_rows(location: str, config: Config) -> dict[str, list[Row]] | None:
    """None if the location holds no records, so that it must be sessions."""
    path = Path(location).expanduser()
    if _is_store(path):
        return stored_rows(open_store(str(path), create=False), Query(), config)
    files = _data_files(path)
    of_records = [file for file in files if holds_records(file)]
    if not of_records:
        return None
    if others := sorted(set(files) - set(of_records)):
        raise InputError(f"{of_records[0]} holds records, but {others[0]} does not; give records or sessions, not both")
    return current_rows(_records(of_records), config)


def _is_store(path: Path) -> bool:
    if path.suffix.lower() in _STORES:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_MARK)) == _SQLITE_MARK


def _data_files(path: Path) -> list[Path]:
    """Those that would be read if they held sessions. A pipe is not among them, since a look at it would use it up."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    names = (found.name for found in sources([path]) if isinstance(found, InputFile))
    return [Path(name) for name in names if is_trace_file(name)]


def _records(files: Iterable[Path]) -> Iterator[Record]:
    for file in files:
        for found in read_records(file):
            if isinstance(found, InputError):
                raise found
            yield found
