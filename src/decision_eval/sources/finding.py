"""A file -> its documents -> their spans and rows, by whichever reader takes them."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from decision_eval.base.errors import InputError
from decision_eval.sources.files import InputFile, read_bytes
from decision_eval.sources.readers import READERS, containers, json_text
from decision_eval.sources.readers.base import Content, FoundRow, FoundSpan, Inner, NotData, Origin
from decision_eval.traces.values import deeper

_SHAPES = tuple(reader.contents for reader in READERS if reader.contents)
_LISTS = tuple(reader.listed for reader in READERS if reader.listed)
_PACKED = (
    *(".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar", ".lz4", ".br", ".snappy", ".numbers", ".fods"),
    *(".parquet", ".arrow", ".feather", ".avro", ".orc", ".pkl", ".pickle", ".msgpack", ".bson", ".h5", ".duckdb"),
)
# How such a file begins under any other name. The last is Excel's XML Spreadsheet.
_PACKED_START = re.compile(
    rb"PAR1|ARROW1|Obj\x01|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|\x80[\x02-\x05]|.{257}ustar[\0 ]"
    rb'|.{0,200}<\?mso-application progid="Excel',
    re.DOTALL,
)
_NOT_READ = "is a kind of file that is not read; unpack it, or save it as JSON Lines or CSV"
_JSON_START = re.compile(r'[\s\ufeff]*(?:\[\s*)*\{\s*"')
_OUR_KEYS = re.compile(
    r"""(?:["']|^[ -]*)(?:trace_?id|span_?id|user|assistant|customer|answer|messages|tool_calls|role)\\?["']?\s*:""",
    re.I | re.M,
)

_AT_THE_TOP = Origin(top=True)


class Unrecognised(NamedTuple):
    """A value that stands where a span or a row would, and is neither."""


def documents(source: InputFile) -> Iterator[tuple[int, Any]]:
    """Each document with its line number. A line that cannot be read comes as an InputError, a remark as a Note."""
    name = source.name.lower().removesuffix(".gz")
    if name.endswith(_PACKED):
        raise InputError(_NOT_READ)
    data = read_bytes(source)
    by_name = next((reader for reader in READERS if name.endswith(reader.suffixes)), None)
    if by_name is None and _PACKED_START.match(data):
        raise InputError(_NOT_READ)
    reader = by_name or next(reader for reader in READERS if reader.recognises and reader.recognises(data))
    if source.listed and by_name is None and reader is json_text.READER:
        _require_json(data)
    assert reader.documents
    return iter(reader.documents(data))


def _require_json(data: bytes) -> None:
    text = data.decode(json.detect_encoding(data), errors="replace")
    if not _JSON_START.match(text):
        if _OUR_KEYS.search(text):
            raise InputError("seems to hold spans or rows among other text; save them as JSON Lines, or move the file")
        raise NotData


def find(document: Any) -> Iterator[FoundSpan | FoundRow | Unrecognised]:
    return _find(document, _AT_THE_TOP, depth=0)


def _find(value: Any, origin: Origin, depth: int) -> Iterator[FoundSpan | FoundRow | Unrecognised]:
    if not isinstance(value, list | dict):
        if origin.top and value not in (None, ""):
            yield Unrecognised()
        return
    contents = _contents(value, origin)
    found = False
    for content in contents:
        if isinstance(content, Inner):
            at_top = origin.top and (content.rows or isinstance(value, list))
            within = content.origin if content.origin.top == at_top else content.origin._replace(top=at_top)
            for inner in _find(content.value, within, deeper(depth)):
                found = True
                yield inner
        else:
            found = True
            yield content
    if origin.top and not found and isinstance(value, dict) and value and not containers.is_known(value):
        yield Unrecognised()


def _contents(value: list[Any] | dict[str, Any], origin: Origin) -> Iterable[Content]:
    if isinstance(value, list):
        whole = next(filter(None, (read(value, origin) for read in _LISTS)), None)
        return whole or (Inner(item, origin) for item in value if item)
    for read in _SHAPES:
        if (contents := read(value, origin)) is not None:
            return contents
    return ()
