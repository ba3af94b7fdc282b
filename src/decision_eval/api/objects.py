"""A caller's Python objects -> JSON values. What could only be sent as its repr is refused by name.

Frameworks' classes are known by their attributes, so that none is imported. `place` names the argument in errors.
"""

import dataclasses
import inspect
from collections.abc import AsyncIterable, Collection, Iterable, Iterator, Mapping
from datetime import date, time
from enum import Enum
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel

from decision_eval.base.errors import InputError
from decision_eval.traces.binary import plain
from decision_eval.traces.values import as_text, deeper

_BYTES = (bytes, bytearray, memoryview)
# Where Bedrock and Gemini keep an image, a file or sealed reasoning.
_ATTACHMENT_KEYS = ("bytes", "data", "redactedContent", "thought_signature")
# A plain class is read only if it is a document or a message. Any other may be a client that holds a key.
_KNOWN_ATTRIBUTES = ({"page_content"}, {"role", "content"}, {"role", "text"}, {"type", "content"})


def items_of(value: Any, place: str) -> Iterator[tuple[Any, str]]:
    """Each item of any iterable, with its own place. One string, mapping or object is one item."""
    if hasattr(value, "tolist"):  # numpy and pandas
        value = value.tolist()
    if value is None or (isinstance(value, str | dict) and not value):
        return
    is_one_item = isinstance(value, (str, *_BYTES)) or not isinstance(value, Iterable) or _fields(value) is not None
    if is_one_item:
        yield value, place
        return
    if isinstance(value, set | frozenset):
        value = _listed(value, place, depth=0)
    for number, item in enumerate(value):
        yield item, f"{place}[{number}]"


def json_value(value: Any, place: str, depth: int = 0) -> Any:
    if isinstance(value, Enum):
        return json_value(value.value, place, deeper(depth))
    if isinstance(value, str):
        return as_text(value)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, _BYTES):
        return _utf8(value, place)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, BaseException):
        return as_text(f"{type(value).__name__}: {value}")
    if hasattr(value, "tolist"):
        return json_value(value.tolist(), place, deeper(depth))
    if (fields := _fields(value)) is not None:
        data = {as_text(json_value(key, place)): _field(key, inner, place, depth) for key, inner in fields.items()}
        if len(data) < len(fields):
            raise InputError(f"`{place}` has keys that are the same as text, such as 1 and '1'; rename one")
        return data
    if isinstance(value, Collection):
        return _listed(value, place, depth)
    if (text := own_text(value)) is not None:  # a UUID, a Decimal, a path
        return text
    raise InputError(f"`{place}` holds an object of type {type(value).__name__}, which cannot be read; {_cure(value)}")


def own_text(value: object) -> str | None:
    """What `str` gives, if the object's class has said what its text is."""
    if type(value).__str__ in (object.__str__, BaseModel.__str__):
        return None
    text = str(value)
    return None if text == repr(value) else as_text(text)


def document_text(value: Any, place: str) -> str:
    """A document's text, then whatever else it says of itself, since an answer may cite its title or source."""
    data = json_value(value, place)
    if not isinstance(data, dict) or not isinstance(data.get("page_content"), str):
        return "" if data is None else plain(data)
    text: str = data.pop("page_content")
    if data.get("type") == "Document":  # LangChain's name for its class
        del data["type"]
    rest = {key: inner for key, inner in data.items() if inner not in (None, "", {}, [])}
    return plain(f"{text}\n{as_text(rest)}" if rest else text)


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """The named parts of an object, or None if it is not of a kind that has them."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, type):
        return None
    if hasattr(value, "get_content") and hasattr(value, "metadata"):  # LlamaIndex's nodes, without their embeddings
        return {"page_content": value.get_content(), "metadata": value.metadata}
    if isinstance(value, BaseModel):
        # Not `model_dump`, which leaves out the fields that a subclass adds to a nested model.
        excluded = {name for name, field in type(value).model_fields.items() if field.exclude}
        return {name: inner for name, inner in value if name not in excluded}
    if dataclasses.is_dataclass(value):
        return _public({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if hasattr(value, "__fields__") or (hasattr(value, "keys") and hasattr(value, "__getitem__")):
        return dict(value)  # a model of pydantic 1, a database row, a data frame
    for names in _KNOWN_ATTRIBUTES:
        if all(hasattr(value, name) for name in names):
            return {name: getattr(value, name) for name in sorted(names)} | _public(getattr(value, "__dict__", {}))
    if isinstance(value, SimpleNamespace):
        return _public(vars(value))
    return None


def _public(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if not name.startswith("_")}


def _field(key: Any, value: Any, place: str, depth: int) -> Any:
    try:
        return json_value(value, place, deeper(depth))
    except InputError:
        if isinstance(value, _BYTES) and key in _ATTACHMENT_KEYS:
            return "[binary]"
        raise


def _listed(values: Collection[Any], place: str, depth: int) -> list[Any]:
    found = [json_value(value, place, deeper(depth)) for value in values]
    # A set's order differs from one process to the next, and the same input must make the same state.
    return sorted(found, key=as_text) if isinstance(values, set | frozenset) else found


def _utf8(value: bytes | bytearray | memoryview, place: str) -> str:
    try:
        return str(value, "utf-8")
    except UnicodeDecodeError:
        raise InputError(f"`{place}` holds bytes that are not UTF-8; decode them") from None


def _cure(value: object) -> str:
    if inspect.isawaitable(value):
        return "await it first"
    if isinstance(value, Iterator | AsyncIterable):  # reading it here would leave nothing for the user or the tool
        return "collect it into a string or a list first"
    return "pass text, a dict, a dataclass or a pydantic model"
