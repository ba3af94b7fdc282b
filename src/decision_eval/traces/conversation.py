"""Turns from a plain list of chat messages."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from decision_eval.traces.blocks import Call, ToolResult
from decision_eval.traces.messages import Message
from decision_eval.traces.model import ToolCall, Turn
from decision_eval.traces.values import REDACTED


class Unanswered:
    """Calls that wait for their results. A result names its call by id, or by the tool's name, or by its place."""

    def __init__(self) -> None:
        self._calls: list[Call] = []
        self._queues: dict[object, deque[int]] = {}
        self._answered: set[int] = set()

    def add(self, calls: Iterable[Call]) -> None:
        """The calls of one message. They are numbered on from those added before."""
        for call in calls:
            for key in (("id", call.id), ("name", call.name), None):
                self._queues.setdefault(key, deque()).append(len(self._calls))
            self._calls.append(call)

    def take(self, result: ToolResult) -> tuple[int, Call] | None:
        """The call that this result answers, with its number."""
        keys: list[object] = [("id", result.id)] if result.id else []
        keys.append(("name", result.name) if result.name else None)
        for key in keys:
            queue = self._queues.get(key, deque())
            while queue and queue[0] in self._answered:
                queue.popleft()
            if not queue:
                continue
            number, call = queue[0], self._calls[queue[0]]
            if not result.id or call.id in (None, result.id):
                self._answered.add(number)
                return number, call
        return None


class _Exchange:
    def __init__(self, user: str | None = None) -> None:
        self.user = user
        self.said: list[str] = []
        self.closed = False  # the last thing that the assistant did was to reply
        self.calls: list[ToolCall] = []
        self.context: list[str] = []

    @property
    def is_empty(self) -> bool:
        return self.user is None and not (self.said or self.calls or self.context)

    def turn(self) -> Turn:
        said = [text for text in self.said if text]
        answer = None
        if self.closed:
            answer = said.pop() if said else ""
        # A call that comes before an answer was run, so its result is missing.
        calls = self.calls
        if answer:
            calls = [call if call.resumed else replace(call, proposed=False) for call in calls]
        awaiting = answer is None or (not answer and any(call.proposed for call in calls))
        return Turn(
            user=self.user,
            remarks=tuple(said),
            answer=None if awaiting or answer == REDACTED else answer,
            awaiting=awaiting,
            tools=tuple(calls),
            prompt_context=tuple(self.context),
        )


def turns_of(messages: Iterable[Message]) -> list[Turn]:
    """A turn starts at each message from the user. The place of a message in the list serves as the time."""
    exchanges = [_Exchange()]
    unanswered = Unanswered()
    homes: list[tuple[_Exchange, int]] = []  # where each call is listed, by its number
    for place, message in enumerate(messages, 1):
        current = exchanges[-1]
        text = REDACTED if message.hidden else message.text
        unanswered.add(message.calls)
        for call in message.calls:
            homes.append((current, len(current.calls)))
            current.calls.append(
                ToolCall(
                    name=call.name, arguments=call.arguments, call_id=call.id, proposed=True, start=place, end=place + 1
                )
            )
        for result in message.results:
            found = unanswered.take(result)
            _settle(result, homes[found[0]] if found else None, current, place)
        if message.role == "user" and (text or not (message.results or message.absent)):
            exchanges.append(_Exchange(user=text))
        elif message.role == "assistant" and (text or message.calls or current.user or not message.absent):
            current.said.append(text)
            current.closed = len(message.calls) <= len(message.results)
        elif message.role != "system" and text:
            current.context.append(text)
    return [exchange.turn() for exchange in exchanges if not exchange.is_empty]


def _settle(result: ToolResult, home: tuple[_Exchange, int] | None, current: _Exchange, place: int) -> None:
    """A call whose result comes after the user's next words ran after them, so it is listed again there."""
    exchange, index = home or (None, 0)
    if exchange is not current:
        call = exchange.calls[index] if exchange else ToolCall(name=result.name or "tool")
        if exchange:
            exchange.calls[index] = replace(call, resumed=True)
        index = len(current.calls)
        current.calls.append(replace(call, start=place))
    text, error = (None, result.text or "failed") if result.failed else (result.text, None)
    current.calls[index] = replace(current.calls[index], result=text, error=error, proposed=False, end=place)
