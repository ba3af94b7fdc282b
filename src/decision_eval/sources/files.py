"""Paths -> files, and their bytes."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from decision_eval.base.errors import ErrorCode, InputError

MAX_FILE_BYTES = 256 * 2**20
_CHUNK = 2**20
_UNPACKED_AT_ONCE = 16 * 2**20
# What lies beside traces and never holds any. Every other file of a folder is opened.
_OTHER_NAMES = ("readme", "license", "licence", "notice", "changelog", "makefile")
_OTHER_SUFFIXES = (
    *(".md", ".rst", ".html", ".pdf", ".docx", ".toml", ".ini", ".cfg", ".lock", ".py", ".pyc", ".ipynb", ".js", ".ts"),
    *(".sh", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".mp3", ".mp4", ".wav", ".db", ".sqlite", "-wal", "-shm"),
    *(".doc", ".odt", ".pptx", ".whl"),
)


class InputFile(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]
    size: int = 0
    listed: bool = False  # found in a folder, where other files may lie too


def is_trace_file(name: str) -> bool:
    """False only for a file whose name rules it out."""
    base = name.rpartition("/")[2].lower()
    if not base or base.startswith((".", "~$")) or base.endswith(_OTHER_SUFFIXES):
        return False
    return base.removesuffix(".txt") not in _OTHER_NAMES


def sources(paths: Iterable[str | Path]) -> Iterator[InputFile | InputError]:
    """Each file that the paths name or hold: they are files, folders and `s3://` prefixes."""
    for path in map(str, paths):
        found = False
        try:
            listing = _objects(path) if path.startswith("s3://") else _files(Path(path).expanduser(), seen=set())
            for source in listing:
                if isinstance(source, InputError) or not source.listed or is_trace_file(source.name):
                    found = True
                yield source
        except OSError as error:
            yield InputError(f"{path}: {error.strerror}; check the path")
        except InputError as error:
            yield error
        else:
            if not found:
                yield InputError(f"{path}: holds no trace files; see docs/traces.md for the forms")


def file_source(path: Path) -> InputFile:
    return InputFile(str(path), lambda: path.open("rb"))


def _files(path: Path, seen: set[Path]) -> Iterator[InputFile | InputError]:
    """Links are followed. `seen` keeps that from reading anything twice, or for ever."""
    if not path.is_dir():
        yield file_source(path)
        return
    seen.add(path.resolve())
    for file in sorted(path.iterdir()):
        if file.name.startswith("."):
            continue
        if not file.exists():
            yield InputError(f"{file}: is a link to nothing; repair or remove it")
        elif file.is_dir() and file.resolve() not in seen:
            yield from _files(file, seen)
        elif file.is_file() and file.resolve() not in seen:
            if is_trace_file(file.name):
                seen.add(file.resolve())
            yield file_source(file)._replace(listed=True)


def _objects(url: str) -> Iterator[InputFile]:
    from decision_eval.base import aws

    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    with aws.translated(InputError, url):
        for page in aws.client("s3").get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            for item in page.get("Contents", ()):
                if item["Key"] == prefix and not prefix.endswith("/"):
                    yield s3_source(bucket, prefix, item["Size"])._replace(listed=False)
                    return
                if not item["Key"].endswith("/"):
                    yield s3_source(bucket, item["Key"], item["Size"])


def s3_source(bucket: str, key: str, size: int) -> InputFile:
    from decision_eval.base import aws

    name = f"s3://{bucket}/{key}"

    def download() -> IO[bytes]:
        with aws.translated(InputError, "download"):
            return io.BytesIO(aws.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read())

    return InputFile(name, download, size, listed=True)


def read_bytes(source: InputFile) -> bytes:
    if source.size > MAX_FILE_BYTES:
        raise _too_large()
    try:
        with source.open() as file:
            if file.seekable():
                if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
                    raise _too_large()
                file.seek(0)
            data = _within_limit(file)
        if data.startswith(b"\x1f\x8b"):
            data = _unpacked(data)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or 'broken gzip data'}") from None
    return data


def _unpacked(data: bytes) -> bytes:
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
        start = file.read(_UNPACKED_AT_ONCE)
        if len(start) < _UNPACKED_AT_ONCE and len(start) <= MAX_FILE_BYTES:
            return start
        del start
        # Seeking unpacks without keeping, so a bomb is refused in little memory.
        if file.seek(MAX_FILE_BYTES + 1) > MAX_FILE_BYTES:
            raise _too_large()
    return gzip.decompress(data)


def _within_limit(file: IO[bytes]) -> bytes:
    """A pipe does not tell its size, so it is read no further than the limit."""
    data = io.BytesIO()
    while chunk := file.read(_CHUNK):
        if data.tell() + len(chunk) > MAX_FILE_BYTES:
            raise _too_large()
        data.write(chunk)
    return data.getvalue()


def _too_large() -> InputError:
    return InputError(f"larger than {MAX_FILE_BYTES >> 20} MB; split it into several files", ErrorCode.INPUT_TOO_LARGE)
