"""Paths -> the JSON documents in them."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from decision_eval.errors import InputError
from decision_eval.traces.values import too_deep

MAX_FILE_BYTES = 256 * 2**20
_MAX_BAD_LINES = 100
_PROTOBUF = (".pb", ".binpb", ".protobuf", ".otlp", ".bin")
_SUFFIXES = (".json", ".jsonl", ".ndjson", *_PROTOBUF)
_PROTOBUF_START = re.compile(rb"(?:\0...)?\n[\x80-\xff]", re.DOTALL)  # a frame's length, a tag, and a long field
_SPACE = re.compile(r"\s*")
_LINE = re.compile(r"[^\r\n]+")
_decode = json.JSONDecoder().raw_decode


class Source(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]
    size: int = 0
    listed: bool = False  # found in a folder, where other JSON files may lie too


def is_trace_file(name: str) -> bool:
    base = name.rpartition("/")[2].lower()
    return not base.startswith(".") and (base.endswith(".gz") or base.endswith(_SUFFIXES))


def sources(paths: Iterable[str | Path]) -> Iterator[Source | InputError]:
    """Each file that the paths name: files, folders and `s3://` prefixes."""
    for path in map(str, paths):
        found = False
        try:
            for source in _objects(path) if path.startswith("s3://") else _files(Path(path).expanduser()):
                found = True
                yield source
        except OSError as error:
            yield InputError(f"{path}: {error.strerror}; check the path")
        except InputError as error:
            yield error
        else:
            if not found:
                yield InputError(f"{path}: holds no trace files ({', '.join(_SUFFIXES)}, or those with .gz)")


def file_source(path: Path) -> Source:
    return Source(str(path), lambda: path.open("rb"))


def _files(path: Path) -> Iterator[Source]:
    if not path.is_dir():
        yield file_source(path)
        return
    for child in sorted(entry.name for entry in path.iterdir()):
        file = path / child
        if file.is_dir() and not file.is_symlink() and not child.startswith("."):
            yield from _files(file)
        elif is_trace_file(child) and not file.is_dir():
            yield file_source(file)._replace(listed=True)


def _objects(url: str) -> Iterator[Source]:
    from decision_eval import aws

    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    with aws.translated(InputError, url):
        for page in aws.client("s3").get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            for item in page.get("Contents", ()):
                if item["Key"] == prefix and not prefix.endswith("/"):
                    yield s3_source(bucket, prefix, item["Size"])._replace(listed=False)
                    return
                if is_trace_file(item["Key"]):
                    yield s3_source(bucket, item["Key"], item["Size"])


def s3_source(bucket: str, key: str, size: int) -> Source:
    from decision_eval import aws

    name = f"s3://{bucket}/{key}"

    def download() -> IO[bytes]:
        with aws.translated(InputError, "download"):
            return io.BytesIO(aws.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read())

    return Source(name, download, size, listed=True)


def read_bytes(source: Source) -> bytes:
    too_large = InputError(f"larger than {MAX_FILE_BYTES >> 20} MB; split it into several files", "INPUT_TOO_LARGE")
    if source.size > MAX_FILE_BYTES:
        raise too_large
    try:
        with source.open() as file:
            if file.seekable() and file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
                raise too_large
            if file.seekable():
                file.seek(0)
            data = file.read()
        if data.startswith(b"\x1f\x8b"):
            with gzip.GzipFile(fileobj=io.BytesIO(data)) as unpacked:
                # Seeking unpacks without keeping, so a bomb is refused in little memory.
                if unpacked.seek(MAX_FILE_BYTES + 1) > MAX_FILE_BYTES:
                    raise too_large
            data = gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or 'broken gzip data'}") from None
    return data


def documents(source: Source) -> Iterator[tuple[int, Any]]:
    """Each JSON document with its line number. A line that is not JSON comes as an InputError."""
    data = read_bytes(source)
    name = source.name.lower().removesuffix(".gz")
    if name.endswith(_PROTOBUF) or (not name.endswith(_SUFFIXES) and _PROTOBUF_START.match(data)):
        from decision_eval.traces.otlp import read_protobuf

        yield from ((1, document) for document in read_protobuf(data))
        return
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not UTF-8; save it as UTF-8") from None
    del data
    position, counted, line = 0, 0, 1
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            document, position = _decode(text, position)
        except (ValueError, RecursionError) as error:
            yield from _remaining_lines(text, position, line, error)
            return
        yield line, document


def _remaining_lines(text: str, position: int, line: int, fault: Exception) -> Iterator[tuple[int, Any]]:
    """After a fault, whole lines are still read, but never pieces of one broken document."""
    lines = _LINE.finditer(text, position)
    opening = next(lines)
    if opening[0].rstrip().endswith(("[", "{", ",")) and line == 1:
        yield getattr(fault, "lineno", line), _not_json(fault)
        return
    yield line, _not_json(fault)
    faults = 1
    for match in lines:
        line, position = line + text.count("\n", position, match.start()), match.start()
        if match[0].strip():
            try:
                yield line, json.loads(match[0])
            except (ValueError, RecursionError) as error:
                if (faults := faults + 1) > _MAX_BAD_LINES:
                    raise InputError(f"more than {_MAX_BAD_LINES} lines are not JSON; is it a trace file?") from None
                yield line, _not_json(error)


def _not_json(error: Exception) -> InputError:
    if isinstance(error, RecursionError):
        return too_deep()
    return InputError(f"not valid JSON ({getattr(error, 'msg', 'a number is too long')}); repair or remove it")
