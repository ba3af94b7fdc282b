"""What a span records as its input or output. It is decoded only as far as it is read."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from decision_eval.traces.binary import plain
from decision_eval.traces.blocks import declared_blocks
from decision_eval.traces.messages import (
    Encoded,
    Message,
    decoded_content,
    from_blocks,
    from_fields,
    own_blocks,
    read_message,
    read_messages,
    role_named,
    text_message,
    unknown_item,
)
from decision_eval.traces.reprs import literal_or_text
from decision_eval.traces.values import decoded_or_text

# What a convention says of a recorded value.
Form = Literal[
    "loose",  # nothing: it is whatever a function took or returned
    "messages",  # messages, perhaps in an envelope
    "content",  # one message's text, or its blocks as JSON
    "blocks",  # messages, or one message's blocks, and never a text that merely looks like them
    "text",  # one message's text, however much it looks like a wrapper
]
_SHORT_CHAT = 8  # messages; a longer one is read from its end


class Entry:
    """A recorded value under a role. It is decoded on first use, because most are history that nobody reads."""

    __slots__ = ("_data", "_latest", "_messages", "form", "role", "value")

    def __init__(self, role: str, value: Any, form: Form = "messages") -> None:
        self.role = role
        self.value = value
        self.form = form
        self._data: Any = None
        self._messages: list[Message] | None = None
        self._latest: list[Message] | None = None  # of a long chat, those read so far, last first

    @property
    def data(self) -> Any:
        if self._data is None:
            data = decoded_or_text(self.value) if self.role == "tool" else decoded_content(self.value)
            if self.form == "loose" and isinstance(data, str) and data.startswith(("{'", "[{'")):
                data = literal_or_text(data)
            self._data = data
        return self._data

    @property
    def messages(self) -> list[Message]:
        if self._messages is None:
            self._messages = self._read()
        return self._messages

    def backwards(self) -> Iterable[Message]:
        if self._messages is None:
            if self._latest is None and self.form in ("loose", "messages") and _is_long_chat(self.data):
                self._latest = []
            if self._latest is not None:
                return self._from_the_end(self._latest)
        return self.messages[::-1]

    def _from_the_end(self, latest: list[Message]) -> Iterator[Message]:
        for place, item in enumerate(reversed(self._data)):
            if place == len(latest):
                latest.append(read_message(item, depth=1) or unknown_item(item))
            yield latest[place]

    def _read(self) -> list[Message]:
        role, value, form = self.role, self.value, self.form
        if form == "text":
            return [text_message(role, value)]
        data = self.data
        if data == []:
            return [Message(role, "", loose=form == "loose")]
        if form == "content":
            is_encoded = isinstance(value, str) and isinstance(data, list)
            if is_encoded and role != "tool":  # so that it is not decoded a second time
                return [from_blocks(role, own_blocks(data, role, depth=1) or [plain(value)])]
            return [from_fields(role, {"content": Encoded(value) if is_encoded else value})]
        if form == "blocks" and isinstance(data, list) and all(map(_is_block, data)):
            return [from_blocks(role, declared_blocks(data))]
        return read_messages(data, role) or [text_message(role, value)._replace(loose=form == "loose")]


def _is_block(value: Any) -> bool:
    return isinstance(value, dict) and "role" not in value


def _is_long_chat(data: Any) -> bool:
    if not isinstance(data, list) or len(data) <= _SHORT_CHAT:
        return False
    try:
        roles = {item["role"] for item in data}
    except (KeyError, TypeError):  # an item that is no message
        return False
    return all(map(role_named, roles))


# One account of a span's input or output. A span may hold several, from different conventions.
Payload = Sequence[Entry]


def backwards(payload: Payload) -> Iterator[Message]:
    for entry in reversed(payload):
        yield from entry.backwards()


def messages_of(payload: Payload) -> list[Message]:
    return [message for entry in payload for message in entry.messages]


def since_user(payload: Payload) -> list[Message]:
    """The messages after the user's last words, in order."""
    found = []
    for message in backwards(payload):
        if message.role == "user" and (message.text or message.hidden) and not message.results:
            break
        found.append(message)
    return found[::-1]
