"""Loose JSON values: decoding them, printing them, and reading ids and times from them."""

import base64
import json
import re
from datetime import UTC, datetime
from typing import Any

from decision_eval.base.errors import ErrorCode, InputError
from decision_eval.traces.crowds import MAX_VALUES, containers_in, is_crowded, is_unclosed

MAX_DEPTH = 100
REDACTED = "__REDACTED__"
# What instrumentations write in place of a value that they may not record.
WITHHELD = (
    r"__REDACTED__|[\[<](?:REDACTED|[Rr]edacted|MASKED|masked|HIDDEN|elided)[\]>]|REDACTED"
    r"|\[Scrubbed due to [^\]]{1,60}\]"
)
_WITHHELD_STARTS = ("__R", "[", "<", "RED")
_LONGEST_HELD = 3_000_000  # characters
_MOST_HELD = 100_000  # objects and arrays
_LAST_TIME = 2**63 - 1
_JSON_START = re.compile(r'\s*(?:\[\s*)*(?:\{\s*|\[\s*)"')
# Throughout this package, a pattern that most traces never need stays a text, so that a cold start does not compile it.
_SURROGATE = "[\ud800-\udfff]"
_BASE64_ID = r"(?a)[\w+/-]{22}==|[\w+/-]{11}="
_HEX_ID = r"(?:0x)?([0-9a-fA-F]{16}|[0-9a-fA-F]{32})"
_LAST_TOKEN = r"[\w.+\\-]{0,8}"
_check_syntax = json.JSONDecoder(object_pairs_hook=len).decode  # it keeps no object
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise too_deep()
    return depth + 1


def too_deep() -> InputError:
    return InputError(f"JSON is nested more than {MAX_DEPTH} levels deep; flatten it", ErrorCode.INPUT_TOO_DEEP)


class CrowdedError(InputError):
    """A text that had to be parsed holds too many values."""


def decoded(value: Any) -> Any:
    """The object or array that a string spells, however often it was encoded; anything else as it is.

    Raises CrowdedError for one of very many values: a wrapper that is left unread would lose what it holds.
    """
    inner = value
    while isinstance(inner, str) and inner[:64].lstrip().startswith(("{", "[", '"{', '"[', '"\\"')):
        if len(inner) > MAX_VALUES and is_crowded(inner):
            raise CrowdedError(
                f"a text that must be taken apart, such as a list of messages, holds more than {MAX_VALUES:,} JSON "
                "values; record bulk data in it as a string, or leave it out",
                ErrorCode.INPUT_TOO_LARGE,
            )
        try:
            inner = json.loads(inner)
        except (ValueError, RecursionError):
            return value
    return value if isinstance(inner, str) else inner


def decoded_or_text(value: Any) -> Any:
    """For a value that can be judged whole, so that one of very many values may stay text."""
    try:
        return decoded(value)
    except CrowdedError:
        return value


def decoded_arguments(value: Any) -> Any:
    """A call's arguments are held for the whole session, so those that would take much memory stay text.

    That is very many small objects, and a text that is too long for any model to read whole.
    """
    if isinstance(value, str) and (len(value) > _LONGEST_HELD or containers_in(value) > _MOST_HELD):
        return value
    return decoded_or_text(value)


def unquoted(text: str) -> str:
    """The text inside a JSON string literal, as serialisers of any value write it."""
    if len(text) > 1 and text[0] == '"' == text[-1]:
        try:
            return str(json.loads(text))
        except ValueError:
            pass
    return text


def as_text(value: Any) -> str:
    """A string as it is and anything else as compact JSON, safe to encode as UTF-8."""
    text = value if isinstance(value, str) else _encode(value)
    return text if text.isascii() else re.sub(_SURROGATE, "\ufffd", text)


def short_name(value: Any) -> str | None:
    """An id or name, bounded because it ends up in keys and records."""
    return as_text(value)[:256] if isinstance(value, str | int | float) and value != "" else None


def first(mapping: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None


def is_empty(value: Any) -> bool:
    """Zero and False are values."""
    return value is None or (not value and isinstance(value, str | list | dict))


def withheld(value: Any) -> bool:
    if not isinstance(value, str) or len(value) >= 80 or not value.startswith(_WITHHELD_STARTS):
        return False
    return re.fullmatch(WITHHELD, value) is not None


def breaks_off(text: str) -> bool:
    """Whether this is JSON that is sound until it ends too soon."""
    if not _JSON_START.match(text):
        return False
    if is_crowded(text):
        return is_unclosed(text)
    text = text.rstrip(".… \n")
    try:
        _check_syntax(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return False
        return error.msg.startswith("Unterminated") or re.compile(_LAST_TOKEN).fullmatch(text, error.pos) is not None
    except (ValueError, RecursionError):
        pass
    return False


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def hex_id(value: Any, digits: int) -> str:
    """Hex for an id spelled as hex, base64 or an integer. Other spellings stay; an absent id is empty."""
    if isinstance(value, str):
        if len(value) == digits and value.islower():
            return as_text(value)
        if match := re.fullmatch(_HEX_ID, value):
            return match[1].lower() if match[1].strip("0") else ""
        if re.fullmatch(_BASE64_ID, value):
            return base64.urlsafe_b64decode(value).hex()
        return short_name(value) or ""
    return f"{value % 16**digits:0{digits}x}" if isinstance(value, int) and value else ""


def nanoseconds(value: Any) -> int:
    """A time given as ISO text or as seconds, milli-, micro- or nanoseconds since the epoch; 0 if there is none."""
    if isinstance(value, int) and 10**18 <= value < _LAST_TIME:  # as most are
        return value
    if isinstance(value, list) and len(value) == 2 and all(isinstance(part, int) for part in value):
        return min(max(0, value[0] * 10**9 + value[1]), _LAST_TIME)  # JavaScript's seconds and nanoseconds
    if isinstance(value, str):
        value = _time_as_number(value)
    if not isinstance(value, int | float) or not 0 < value < _LAST_TIME:
        return 0
    # Any date from 2001 to 2262 has a magnitude that gives its unit away. Smaller numbers only give an order.
    scale = 1
    while 1e9 <= value * scale < 1e18:
        scale *= 1000
    return int(value * scale) if value * scale < _LAST_TIME else int(value)


def _time_as_number(text: str) -> float:
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        pass
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return 0
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6)


def attribute_map(value: Any, depth: int = 0) -> dict[str, Any]:
    """Attributes given as an object, an OTLP key-value list or Jaeger tags."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return {
            item["key"]: any_value(item.get("value"), depth)
            for item in value
            if isinstance(item, dict) and isinstance(item.get("key"), str)
        }
    return as_dict(decoded(value))


def any_value(value: Any, depth: int = 0) -> Any:
    """Unwrap an OTLP AnyValue."""
    if isinstance(value, dict) and len(value) == 1:
        [(kind, inner)] = value.items()
        match kind.replace("_v", "V"):
            case "stringValue" | "intValue" | "doubleValue" | "boolValue":
                return inner
            case "bytesValue":
                return "[binary]"
            case "arrayValue":
                return [any_value(item, deeper(depth)) for item in as_list(as_dict(inner).get("values"))]
            case "kvlistValue":
                return attribute_map(as_dict(inner).get("values"), deeper(depth))
    return value
