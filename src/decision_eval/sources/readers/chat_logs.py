"""A chat log that is nothing but its messages: a JSON array of them, or one to a line or to a row of a table."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from decision_eval.base.errors import InputError
from decision_eval.sources.chat_order import Chats, Entry, in_order
from decision_eval.sources.chat_times import readings
from decision_eval.sources.readers.base import Content, FoundRow, Origin, Reader
from decision_eval.sources.readers.containers import is_known
from decision_eval.sources.row_keys import SPEAKER_KEYS, is_chat, unknown_role, with_message_keys
from decision_eval.sources.rows import is_row
from decision_eval.traces.messages import read_message
from decision_eval.traces.spans import is_span
from decision_eval.traces.values import as_dict, first, short_name

_CHAT_ID = (
    *("conversationid", "sessionid", "threadid", "chatid", "convid", "dialogueid", "dialogid", "ticketid", "caseid"),
    *("conversation", "session", "chat", "dialogue", "dialog", "ticket", "scenario"),
)
_TIME = ("timestamp", "time", "createdat", "sentat", "createtime", "datetime", "created", "sent", "ts", "date")
_NOT_A_LETTER = re.compile(r"[\W_]+")
_CLOCK = re.compile(r"\d\d?:\d\d[\d:.]*(?:\s*[AaPp][Mm])?")


def _is_message(value: Any) -> bool:
    """A row may have a column `role` too, and a log line a `type` and a `message`."""
    if not isinstance(value, dict) or value.keys().isdisjoint(SPEAKER_KEYS):
        return False
    if not value.keys().isdisjoint(("answer", "messages", "user")) or is_span(value):
        return False
    return is_chat([value]) or _has_unknown_role(value)


def _has_unknown_role(value: Any) -> bool:
    """Such a message is kept with its chat, which is then refused with the name of the role."""
    return unknown_role(value) is not None and not is_row(value) and not is_known(value)


def joined(documents: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """The documents of a file, with those that are single messages gathered into one list."""
    messages: list[Any] = []
    start = 0
    for line, document in documents:
        message = with_message_keys(document)
        # Once a chat has begun, any line with a role is part of it, and is refused there if it cannot be read.
        if _is_message(message) or (messages and "role" in as_dict(message) and "answer" not in message):
            start = start or line
            messages.append(document)
        else:
            yield line, document
    if messages:
        yield start, messages


def _listed(values: list[Any], origin: Origin) -> list[Content] | None:
    if not origin.top:
        return None
    start = map(with_message_keys, values[:3])
    opening = [value for value in start if "answer" not in as_dict(value) and not is_span(as_dict(value))]
    if not is_chat(opening) and not any(map(_has_unknown_role, opening)):
        return None
    messages = list(map(with_message_keys, values))
    return [
        FoundRow({"id": name, "messages": [messages[entry.number - 1] for entry in entries]})
        for name, entries in _chats(messages).items()
    ]


def _chats(messages: list[Any]) -> Chats:
    cells = list(map(_cells, messages))
    names = _chat_ids(cells)
    roles = list(map(_role, messages))
    written = list(map(_written_time, cells))
    has_times = any(time is not None for time in written)
    found = []
    for times in readings(written):
        entries = [Entry(number, *own) for number, own in enumerate(zip(names, roles, times, strict=True), 1)]
        found.append(in_order(entries, has_times=has_times))
    if _numbers(found[0]) != _numbers(found[-1]):
        cause = "the order of its messages depends on whether a date such as 3/4 has the day or the month first"
        raise InputError(f"{cause}; write the times as 2026-03-04 10:05:30")
    return found[0]


def _numbers(chats: Chats) -> dict[str | None, list[int]]:
    return {name: [entry.number for entry in entries] for name, entries in chats.items()}


def _cells(message: Any) -> dict[str, Any]:
    """The values that are filled in, by their keys in lower case with nothing between the words."""
    filled = ((key, value) for key, value in as_dict(message).items() if value not in (None, ""))
    return {_NOT_A_LETTER.sub("", key.lower()): value for key, value in filled}


def _role(message: Any) -> str | None:
    read = read_message(as_dict(message))
    return read.role if read else None


def _chat_ids(cells: list[dict[str, Any]]) -> list[str | None]:
    """A log may have two ids, as of a conversation and of the user's session. The lesser never stands in."""
    present = [[key for key in _CHAT_ID if short_name(own.get(key))] for own in cells]
    lesser = {key for keys in present for key in keys[1:]}
    return [
        short_name(own[keys[0]]) if keys and keys[0] not in lesser else None
        for own, keys in zip(cells, present, strict=True)
    ]


def _written_time(cells: dict[str, Any]) -> Any:
    date, time = cells.get("date"), cells.get("time")
    if "timestamp" not in cells and isinstance(date, str) and isinstance(time, str) and _CLOCK.fullmatch(time):
        return f"{date.removesuffix(' 00:00:00')} {time}"
    return first(cells, _TIME)


READER = Reader(listed=_listed)
