"""OTLP protobuf, as an exporter posts it or the Collector's file exporter frames it."""

import re
from collections.abc import Iterator
from typing import Any

from decision_eval.base.errors import InputError
from decision_eval.sources.readers.base import Reader

_LENGTH_BYTES = 4
_START = re.compile(rb"(?:\0...)?\n[\x80-\xff]", re.DOTALL)  # a frame's length, a tag, and a long field


def _documents(data: bytes) -> Iterator[tuple[int, Any]]:
    if data.startswith(b"\n"):  # the tag of the first field; a frame starts with its length
        yield 1, _message(data)
        return
    position = 0
    while position < len(data):
        start = position + _LENGTH_BYTES
        position = start + int.from_bytes(data[position:start], "big")
        if not start < position <= len(data):
            raise _unreadable()
        yield 1, _message(data[start:position])


def _message(data: bytes) -> Any:
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    for kind in (TracesData, LogsData):
        try:
            document = MessageToDict(kind.FromString(data))
        except DecodeError:
            continue
        scopes = (scope for resource in document.get("resourceSpans", ()) for scope in resource.get("scopeSpans", ()))
        if kind is LogsData or all("spanId" in span for scope in scopes for span in scope.get("spans", ())):
            return document
    raise _unreadable()


def _unreadable() -> InputError:
    return InputError("not OTLP protobuf, or cut short; export it again")


READER = Reader(
    suffixes=(".pb", ".binpb", ".protobuf", ".otlp", ".bin"),
    recognises=lambda data: _START.match(data) is not None,
    documents=_documents,
)
