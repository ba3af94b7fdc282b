"""What a function's arguments or return value say beyond the texts that were taken from them."""

import re
from typing import Any

from decision_eval.traces.binary import plain
from decision_eval.traces.blocks import declared_blocks, read_blocks
from decision_eval.traces.messages import MESSAGE_KEYS, read_message, role_named
from decision_eval.traces.payloads import Entry
from decision_eval.traces.reprs import repr_fields
from decision_eval.traces.values import as_text, deeper, is_empty

# Fields in which SDKs and servers describe a run. They count as such only while they hold no prose.
_BOOKKEEPING = (
    r"(?i)(?:(?:session|trace|run|request|thread|conversation|user|actor|message|invocation|response|tool_call)_?)?id"
    r"|(?:finish|stop)_?reason|(?:\w+_)?(?:usage|tokens)|model(?:_?id|_name)?|created(?:_at)?|timestamp|latency\w*"
    r"|duration\w*|metrics|index|object|system_fingerprint|service_tier|example|stream|temperature|remaining_steps"
)
# Those of them that no request or reply is likely to be about.
_OF_THE_RUN = (
    r"(?i)(?:session|trace|run|request|thread|conversation|actor|invocation|response|tool_call)_?id"
    r"|(?:finish|stop)_?reason|(?:\w+_)?(?:usage|tokens)|model(?:_?id|_name)?|stream|remaining_steps"
)
_LONG_TEXT = 100_000
_STATUS = {"status", "statuscode", "status_code", "success", "ok", "type", "role"}
_ROUTINE = {"ok", "success", "completed", "done", "200", "true", "text", "message", "ai", "assistant", "user"}
_PART_OF_A_MESSAGE = MESSAGE_KEYS | {
    *("additional_kwargs", "response_metadata", "usage_metadata", "invalid_tool_calls", "name", "annotations"),
    *("reasoning_content", "artifact", "lc", "kwargs", "data", "event.name", "gen_ai.message.index", "gen_ai.system"),
}


def leftover(value: Any, taken: set[str], depth: int = 0) -> Any:
    """The value without the taken texts and without bookkeeping; None if nothing is left."""
    if isinstance(value, str):
        return None if not value or value.isspace() or _is_taken(plain(value), taken) else value
    if isinstance(value, list):
        return _leftover_items(value, taken, depth) or None
    if isinstance(value, dict):
        return _leftover_fields(value, taken, depth) or None
    return value


def is_own_record(value: Any) -> bool:
    """For a value with no leftover: whether it is data such as `{"id": 7}`, rather than a description of the run."""
    if isinstance(value, list):
        return any(map(is_own_record, value))
    if not isinstance(value, dict) or not value:
        return False
    if any(is_empty(inner) for inner in value.values()):  # the message may belong there
        return False
    if "id" not in value and any(re.fullmatch(_OF_THE_RUN, key) for key in value):
        return False
    return any(not isinstance(inner, dict | list) or is_own_record(inner) for inner in value.values())


def is_bare_chat(value: Any) -> bool:
    """Whether it is a list of messages and nothing more. Much quicker than `leftover`, which reads them again."""
    return isinstance(value, list) and all(map(_is_bare_message, value))


def _is_bare_message(item: Any) -> bool:
    if not isinstance(item, dict) or not role_named(item.get("role")) or item.keys().isdisjoint(("content", "parts")):
        return False
    return all(key in ("role", "content", "parts") or _is_finish_reason(key, item[key]) for key in item)


def _is_finish_reason(key: str, value: Any) -> bool:
    return key == "finish_reason" and isinstance(value, str) and value.isascii() and " " not in value


def _is_taken(text: str, taken: set[str]) -> bool:
    if len(text) > _LONG_TEXT:  # stripping it would copy it
        for each in taken:
            if len(each) > len(text) // 2 and each in text and not text.replace(each, "", 1).strip():
                return True
    return text.strip() in taken


def _leftover_items(items: list[Any], taken: set[str], depth: int) -> list[Any]:
    if any(message.text in taken and not message.loose for message in Entry("assistant", items).messages):
        items = [item for item in items if _may_say_more(item)]
    rests = (leftover(item, taken, deeper(depth)) for item in items)
    return [rest for rest in rests if rest is not None]


def _leftover_fields(fields: dict[str, Any], taken: set[str], depth: int) -> dict[str, Any]:
    message = read_message(fields, depth)
    was_taken = message is not None and message.text in taken
    found = {}
    for key, value in fields.items():
        if (was_taken and key in _PART_OF_A_MESSAGE) or is_empty(value) or _is_bookkeeping(key, value):
            continue
        rest = leftover(value, taken, deeper(depth))
        if rest is not None:
            found[key] = rest
    return found


def _may_say_more(item: Any) -> bool:
    """False for what was read whole in a list of messages: a block, a call, or a role and a text."""
    if not isinstance(item, dict):
        return isinstance(item, str) and role_named(item) is None and not repr_fields(item)
    if read_message(item) is not None:
        return True
    return not read_blocks([item]) and isinstance(declared_blocks([item])[0], str)


def _is_bookkeeping(key: str, value: Any) -> bool:
    if key.lower() in _STATUS:
        return str(value).lower() in _ROUTINE
    if not re.fullmatch(_BOOKKEEPING, key):
        return False
    text = as_text(value)
    return text.isascii() and " " not in text
