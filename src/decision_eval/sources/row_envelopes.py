"""A row that logs a call of a model's API, with its messages inside the request and the response."""

from typing import Any

from decision_eval.sources.row_keys import field_of, is_chat
from decision_eval.traces.values import as_dict, as_list

_REPLIES = {"choices": "message", "candidates": "content"}  # OpenAI's and Gemini's


def opened(row: dict[str, Any]) -> dict[str, Any]:
    """With the request's keys as its own, and then the reply as a list of messages."""
    keys: dict[str, Any] = {}
    replies = []
    for key, value in row.items():
        if not isinstance(value, dict | list):
            keys[key] = value
        elif _is_request(key, row):
            keys |= as_dict(value)
        elif found := _replies(as_dict(value) if field_of(key) == "answer" else {key: value}):
            replies += found
        else:
            keys[key] = value
    if replies and "reply" not in keys:
        return keys | {"reply": replies}
    return row if replies else keys


def _is_request(key: str, row: dict[str, Any]) -> bool:
    """It holds a chat, and none of its keys would replace one of the row's."""
    inner = as_dict(row[key])
    return field_of(key) == "user" and any(map(is_chat, inner.values())) and inner.keys().isdisjoint(row.keys() - {key})


def _replies(response: dict[str, Any]) -> list[Any]:
    if response.get("role") == "assistant" and response.get("type") == "message":  # Anthropic's
        return [response]
    for key, inner in _REPLIES.items():
        if key in response:
            messages = [as_dict(choice).get(inner) for choice in as_list(response[key])]
            if is_chat(messages):
                return messages
    return []
