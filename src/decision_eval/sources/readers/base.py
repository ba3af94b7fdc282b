"""What a reader of an input format declares."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from decision_eval.base.errors import InputError
from decision_eval.traces.spans import RawSpan


class Origin(NamedTuple):
    """What the enclosing document says about the spans within it."""

    session_id: str | None = None
    resource: Any = None
    scope: Any = None
    trace_id: Any = None
    processes: Any = None
    event: dict[str, Any] | None = None  # the Lambda event or Evaluate request, which is always one session
    top: bool = False  # nothing but lists encloses the value


class FoundSpan(NamedTuple):
    raw: RawSpan
    origin: Origin


class FoundRow(NamedTuple):
    row: dict[str, Any]


class Inner(NamedTuple):
    """A part of a document, which all the readers are offered in turn."""

    value: Any
    origin: Origin
    rows: bool = False  # it is the list of a data set's rows


class Note(NamedTuple):
    """Comes among a file's documents, to say what was assumed in reading it."""

    text: str


class NotData(InputError):
    """A file that is plainly something else, such as a server's log. In a folder it is no fault."""

    def __init__(self) -> None:
        super().__init__("holds no spans and no rows; see docs/traces.md for the forms")


Content = FoundSpan | FoundRow | Inner


class Reader(NamedTuple):
    """A format is a way to encode a file, a shape of JSON object, or both."""

    suffixes: tuple[str, ...] = ()  # files with these endings are given to `documents`
    recognises: Callable[[bytes], bool] | None = None  # for a file whose ending no reader lists
    documents: Callable[[bytes], Iterable[tuple[int, Any]]] | None = None  # JSON values, each with its line
    contents: Callable[[dict[str, Any], Origin], Iterable[Content] | None] | None = None  # None for other shapes
    listed: Callable[[list[Any], Origin], list[Content] | None] | None = None  # for a list that is one thing
