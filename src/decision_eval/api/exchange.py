"""The arguments of `Judge.turn` and `Judge.tool_call` -> a session whose one turn is exactly that exchange."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

from decision_eval.api.chat import History, read_history, text_of
from decision_eval.api.objects import document_text, items_of, json_value
from decision_eval.base.errors import InputError
from decision_eval.sources.row_calls import read_row_call
from decision_eval.traces.cuts import with_cuts
from decision_eval.traces.model import Reference, Session, ToolCall, Turn
from decision_eval.traces.values import as_text

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS = range(1971, 2262)  # what nanoseconds since the epoch can hold


def turn_session(
    *,
    user: object,
    answer: object,
    context: object,
    tool_calls: object,
    system: object,
    history: object,
    expected_response: object,
    assertions: object,
    time: date | None,
) -> Session:
    earlier = read_history(history)
    said = text_of(answer, "answer", role="assistant")
    calls = _calls(tool_calls, "tool_calls")
    stated = (text_of(item, place) for item, place in items_of(assertions, "assertions"))
    reference = Reference(text_of(expected_response, "expected_response"), tuple(filter(None, stated)))
    turn = _request(user=user, context=context, system=system, earlier=earlier, time=time)
    turn = replace(turn, answer=said, reference=reference)

    turns = earlier.turns
    if turns and _is_same_exchange(turns[-1], turn):
        turn, calls = _with_copy(turn, calls, turns[-1])
        turns = turns[:-1]
    if said is not None:  # the calls before an answer have run, even those that were given without a result
        calls = [replace(call, proposed=False) for call in calls]
    awaiting = bool(calls) and calls[-1].proposed
    return _session(replace(turn, awaiting=awaiting, tools=_in_order(calls)), turns)


def call_session(
    *,
    name: str,
    arguments: object,
    description: object,
    user: object,
    context: object,
    earlier_calls: object,
    system: object,
    history: object,
    time: date | None,
) -> Session:
    """The proposed call is the turn's last."""
    if not isinstance(name, str) or not name.strip():
        raise InputError("`name` must be the name of the tool, as a string")
    earlier = read_history(history)
    stated = {"arguments": json_value(arguments, "arguments"), "description": text_of(description, "description")}
    proposed = _call({"name": name, **stated}, "arguments")
    calls = _calls(earlier_calls, "earlier_calls")
    turn = _request(user=user, context=context, system=system, earlier=earlier, time=time)

    turns = earlier.turns
    if turns:
        last = _before(proposed, turns[-1])
        if _is_same_exchange(last, turn):
            turn, calls = _with_copy(turn, calls, last)
            turns = turns[:-1]
        else:
            turns = (*turns[:-1], last)
    return _session(replace(turn, tools=_in_order([*calls, proposed]), awaiting=True), turns)


def _request(*, user: object, context: object, system: object, earlier: History, time: date | None) -> Turn:
    documents = (document_text(item, place) for item, place in items_of(context, "context"))
    systems = dict.fromkeys(filter(None, (text_of(system, "system"), earlier.system)))
    return Turn(
        # An empty message counts as missing, or the model would judge by the history alone.
        user=text_of(user, "user", role="user") or None,
        system="\n".join(systems) or None,
        documents=tuple(filter(None, documents)),
        time=_nanoseconds(time),
        capture_hint="pass it as an argument",
    )


def _session(turn: Turn, history: tuple[Turn, ...]) -> Session:
    """Like a row without an id, an exchange is known by its content."""
    content = [_content(each) for each in (*history, turn)]
    name = "row-" + hashlib.sha256(as_text(content).encode()).hexdigest()[:16]
    return Session(
        session_id=name,
        turns=(with_cuts(replace(turn, trace_id=name)),),
        history=history,
        reference=turn.reference,
        is_row=True,
    )


def _content(turn: Turn) -> list[object]:
    calls = [[call.name, call.arguments, call.result, call.error, call.description] for call in turn.tools]
    return [turn.user, turn.spoken, turn.system, turn.documents, turn.time, turn.reference, *calls]


def _is_same_exchange(last: Turn, turn: Turn) -> bool:
    """An agent's own list of messages already holds the exchange that is being judged, or its beginning."""
    return last.user == turn.user and last.answer in (None, turn.answer)


def _before(proposed: ToolCall, turn: Turn) -> Turn:
    """The turn without the call that is waiting to run. An equal call that has run, or is listed before it, stays."""
    for place in reversed(range(len(turn.tools))):
        call = turn.tools[place]
        if call.proposed and turn.answer is None and _identity(call) == _identity(proposed):
            return replace(turn, tools=turn.tools[:place] + turn.tools[place + 1 :])
    return turn


def _with_copy(turn: Turn, calls: Sequence[ToolCall], copy: Turn) -> tuple[Turn, list[ToolCall]]:
    """Add what only the history's copy of the exchange holds. Left there, an answer would be evidence for itself."""
    given = set(map(_identity, calls))
    only_in_copy = [call for call in copy.tools if _identity(call) not in given]
    return replace(turn, remarks=copy.remarks, prompt_context=copy.prompt_context), [*only_in_copy, *calls]


def _identity(call: ToolCall) -> tuple[str, str]:
    return call.name, json.dumps(call.arguments or {}, sort_keys=True)


def _calls(values: object, name: str) -> list[ToolCall]:
    return [_call(json_value(item, place), place) for item, place in items_of(values, name)]


def _call(data: Any, place: str) -> ToolCall:
    """A call is spelled as in a plain row."""
    if not isinstance(data, dict):
        raise InputError(
            f'`{place}` is not a tool call; write {{"name": "search", "arguments": {{}}, "result": "..."}}'
        )
    try:
        return read_row_call(data, 0)
    except InputError as error:
        raise InputError(f"`{place}`: {error}", error.code) from None


def _in_order(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    return tuple(replace(call, start=place, end=place + 1) for place, call in enumerate(calls))


def _nanoseconds(time: date | None) -> int:
    """A date, or a datetime without a zone, is taken as UTC, so that the state names the day that was written."""
    if time is None:
        return 0
    if not isinstance(time, date) or time.year not in _YEARS:
        raise InputError(f"`time` must be a datetime or a date, from {_YEARS[0]} to {_YEARS[-1]}")
    moment = time if isinstance(time, datetime) else datetime(time.year, time.month, time.day, tzinfo=UTC)
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return since_epoch // timedelta(microseconds=1) * 1000
