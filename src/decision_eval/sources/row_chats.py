"""The chat messages of a plain row. One that cannot be read is refused, since dropping it could hide a "no"."""

import re
from typing import Any

from decision_eval.base.errors import InputError
from decision_eval.sources.row_keys import RowFields, field_of, items_of, unknown_role, with_message_keys
from decision_eval.traces.messages import MESSAGE_KEYS, Message, read_message, read_messages
from decision_eval.traces.values import nanoseconds

_ROLES = "user, assistant, system or tool"
_SAFE_TO_QUOTE = r"(?a)[A-Za-z][\w-]{0,19}(?: [\w-]{1,10})?"  # a word or two, and so no message or address


def read_chat(fields: RowFields, name: str) -> list[Message]:
    """The messages under every key that stands for this field."""
    found: list[Message] = []
    for key, value in fields.keyed(name):
        own = _messages(value, key)
        if own[: len(found)] == found:  # a second key may repeat the first, and go on
            found = own
        elif own != found[: len(own)]:
            if field_of(key) != "answer":
                raise InputError(f"a row holds two chats, one of them under `{key[:40]}`; keep one")
            found += own
    return found


def _messages(value: Any, key: str) -> list[Message]:
    found = []
    for number, item in enumerate(map(with_message_keys, items_of(value)), 1):
        # Beside a message, an item is read as it would be in a chat, where calls and results may stand alone.
        beside_a_message = read_messages([{"role": "user", "content": ""}, item], "assistant") or []
        messages = beside_a_message[1:]
        if not _is_read(item, messages):
            raise InputError(f"item {number} of `{key[:40]}` {_fault_of(item)}")
        found += messages
    return found


def _is_read(item: Any, messages: list[Message]) -> bool:
    """Only reasoning, a call and a result need no speaker. An empty message must not hold its words elsewhere."""
    if not messages or any(message.role == "unknown" for message in messages):
        return False
    if not isinstance(item, dict):
        return True
    if read_message(item) is None:
        return all(message.absent or message.calls or message.results for message in messages)
    if any(message.text or message.calls or message.results for message in messages):
        return True
    others = (value for key, value in item.items() if key not in MESSAGE_KEYS and "reason" not in key)
    return not any(map(_is_prose, others))


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and " " in value.strip() and not nanoseconds(value)


def _fault_of(item: Any) -> str:
    role = unknown_role(item)
    if role is None:
        return f'is not a chat message; write {{"role": "user", "content": "..."}}, with the role {_ROLES}'
    named = f"the unknown role `{role}`" if re.fullmatch(_SAFE_TO_QUOTE, role) else "an unknown role"
    return f"has {named}; rename it to {_ROLES}"
