"""A chat log that is nothing but its messages: a JSON array of them, or one to a line or to a row of a table."""

from collections.abc import Iterable, Iterator
from typing import Any

from decision_eval.sources.readers.base import Content, FoundRow, Origin, Reader
from decision_eval.sources.readers.containers import is_known
from decision_eval.sources.row_keys import SPEAKER_KEYS, is_chat, unknown_role
from decision_eval.sources.rows import is_row
from decision_eval.traces.spans import is_span
from decision_eval.traces.values import as_dict, first, nanoseconds, short_name

_CHAT_ID = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "threadId", "chat_id")
_TIME = ("timestamp", "time", "created_at", "createdAt", "sent_at", "create_time")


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
        # Once a chat has begun, any line with a role is part of it, and is refused there if it cannot be read.
        if _is_message(document) or (messages and "role" in as_dict(document) and "answer" not in document):
            start = start or line
            messages.append(document)
        else:
            yield line, document
    if messages:
        yield start, messages


def _listed(values: list[Any], origin: Origin) -> list[Content] | None:
    if not origin.top:
        return None
    opening = [value for value in values[:3] if "answer" not in as_dict(value) and not is_span(as_dict(value))]
    if not is_chat(opening) and not any(map(_has_unknown_role, opening)):
        return None
    chats: dict[str | None, list[Any]] = {}
    for value in values:
        chats.setdefault(short_name(first(as_dict(value), _CHAT_ID)), []).append(value)
    return [FoundRow({"id": name, "messages": _oldest_first(messages)}) for name, messages in chats.items()]


def _oldest_first(messages: list[Any]) -> list[Any]:
    def time_of(message: Any) -> int:
        return nanoseconds(first(as_dict(message), _TIME))

    if not all(map(time_of, messages)):
        return messages
    newest_first = time_of(messages[0]) > time_of(messages[-1])  # so messages that share a time are reversed too
    return sorted(messages[::-1] if newest_first else messages, key=time_of)


READER = Reader(listed=_listed)
