"""A caller's chat messages: the history, and a message given where text is expected."""

from typing import Any, NamedTuple

from decision_eval.api.objects import items_of, json_value, own_text
from decision_eval.base.errors import InputError
from decision_eval.sources.rows import read_row
from decision_eval.traces.binary import plain
from decision_eval.traces.messages import read_message, role_named
from decision_eval.traces.model import Turn
from decision_eval.traces.values import as_dict

_BODY_KEYS = frozenset(("content", "text", "parts", "blocks", "refusal", "tool_calls"))
# What the messages of OpenAI, Anthropic, LangChain, LlamaIndex and Strands hold that nobody is shown.
_BOOKKEEPING_KEYS = frozenset(
    (
        *("role", "type", "id", "name", "tracking_id", "metadata", "additional_kwargs", "response_metadata"),
        *("usage_metadata", "usage", "model", "stop_reason", "stop_sequence", "status", "annotations"),
    )
)


class History(NamedTuple):
    turns: tuple[Turn, ...]
    system: str | None


def read_history(history: object) -> History:
    """As in a plain row, an item that does not say who spoke is refused, since only the user can give consent."""
    items = [_respelled(json_value(item, place)) for item, place in items_of(history, "history")]
    row = read_row({"id": "history", "user": "", "history": items})
    return History(row.history, row.turns[-1].system)


def text_of(value: Any, place: str, *, role: str | None = None) -> str | None:
    """The text of a string, a message from `role`, or a list of content blocks. Other data is read as JSON."""
    if value is None:
        return None
    if type(value) is str:
        return plain(value).strip()
    text = own_text(value)
    if text is not None and not hasattr(value, "role") and not isinstance(value, bytes | bytearray):
        return text.strip()  # the result of an agent's run, whose fields are its whole state
    data = json_value(value, place)
    if data == [] and role == "assistant":  # no content blocks
        return ""
    if isinstance(data, list) and data and all(isinstance(item, dict) for item in data):
        if any(map(_is_message, data)):
            raise InputError(f"`{place}` is a list of messages; pass one, and the earlier ones as `history`")
        data = {"role": role or "user", "content": data}
    if not _is_message(data):
        return plain(data).strip()
    message = read_message(_respelled(data))
    if message is None:
        return plain(data)
    if role and message.role != role:
        raise InputError(f"`{place}` is a message with the role {message.role}; pass the {role}'s message")
    if message.calls or message.results:
        raise InputError(f"`{place}` is a message with tool calls or results; pass its text, and the calls apart")
    return message.text


def _is_message(data: Any) -> bool:
    """Structured output may have a `role` and a `content` too. Read as a message, it would lose its other fields."""
    if not isinstance(data, dict) or not _role(data) or _BODY_KEYS.isdisjoint(data):
        return False
    return not any(value for key, value in data.items() if key not in _BODY_KEYS | _BOOKKEEPING_KEYS)


def _role(data: dict[str, Any]) -> str | None:
    return role_named(data.get("role") or data.get("type"))


def _respelled(message: Any) -> Any:
    """In memory, LlamaIndex spells calls and their ids in a way that no saved form has."""
    if not isinstance(as_dict(message).get("blocks"), list):
        return message
    call_id = as_dict(message.get("additional_kwargs")).get("tool_call_id")
    blocks = [_call_block(block) or block for block in message["blocks"]]
    return {"tool_call_id": call_id, **message, "blocks": blocks}


def _call_block(block: Any) -> dict[str, Any] | None:
    fields = as_dict(block)
    if fields.get("block_type") != "tool_call":
        return None
    name, arguments = fields.get("tool_name"), fields.get("tool_kwargs")
    return {"type": "tool_call", "id": fields.get("tool_call_id"), "name": name, "arguments": arguments}
