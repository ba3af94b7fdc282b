"""Turns from a plain list of chat messages."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from decision_eval.traces.messages import Message
from decision_eval.traces.model import ToolCall, Turn


def turns_of(messages: Iterable[Message]) -> list[Turn]:
    """A turn starts at each message from the user."""
    groups: list[list[Message]] = []
    for message in messages:
        if message.role != "system":
            if not groups or (message.role == "user" and message.text and not message.results):
                groups.append([])
            groups[-1].append(message)
    return [_turn(group) for group in groups]


def _turn(messages: list[Message]) -> Turn:
    replies = [message for message in messages if message.role == "assistant" and (message.text or message.calls)]
    return Turn(
        user=messages[0].text if messages[0].role == "user" else None,
        answer=replies[-1].text if replies and not replies[-1].calls else None,
        tools=tuple(_calls(messages)),
    )


def _calls(messages: list[Message]) -> Iterator[ToolCall]:
    """The place of a message in the list serves as the time."""
    calls: list[ToolCall] = []
    waiting: dict[str | None, list[int]] = {}
    for place, message in enumerate(messages, 1):
        for call in message.calls:
            waiting.setdefault(call.id or call.name, []).append(len(calls))
            calls.append(ToolCall(name=call.name, arguments=call.arguments, proposed=True, start=place, end=place + 1))
        for result in message.results:
            if queue := waiting.get(result.id or result.name):
                index = queue.pop(0)
            else:
                index = len(calls)
                calls.append(ToolCall(name=result.name or "tool", start=place))
            text, error = (None, result.text or "failed") if result.failed else (result.text, None)
            calls[index] = replace(calls[index], result=text, error=error, proposed=False, end=place)
    return iter(calls)
