"""How much one Lambda event may hold. Its 6 MB do not bound the memory for reading it, if the values are tiny."""

import marshal
from collections.abc import Callable, Iterator
from typing import Any

from decision_eval.base.errors import ErrorCode, InputError
from decision_eval.traces.crowds import MAX_VALUES, containers_in, is_crowded, most_values_in, values_in
from decision_eval.traces.model import Session
from decision_eval.traces.sessions import by_trace
from decision_eval.traces.spans import EVENT_LISTS
from decision_eval.traces.values import as_list, decoded_or_text

MAX_EVENT_SPANS = 20_000
MAX_SPAN_EVENTS = 50_000
MAX_EVENT_CONTAINERS = 500_000  # the arguments of calls are held for the whole session
MAX_TRACE_VALUES = 400_000  # all else only while its trace is read
MAX_EVENT_TEXTS = 50_000  # each is indexed and measured apart
_USUAL_DOTS = 3  # in an attribute's name
_SMALL = 800_000  # bytes, of which none becomes more than six in JSON
_JSON_STARTS = ("{", "[", '"')


def is_small(event: dict[str, Any]) -> bool:
    """Too small to be near any limit."""
    packed = _packed(event)
    return packed is not None and len(packed) < _SMALL


def _packed(part: Any) -> bytes | None:
    """For quick upper bounds, which spare most events a count of their values. None if it is nested very deeply.

    `marshal` is several times as fast as `json`. It too starts each object with `{` and each array with `[`.
    """
    try:
        return marshal.dumps(part, 2)  # later versions write a repeated key only once
    except ValueError:
        return None


def require_room(event: dict[str, Any], spans: list[Any]) -> None:
    """JSON within a text counts too, unless there is so much of it that the text is never parsed."""
    if len(spans) > MAX_EVENT_SPANS:
        raise _too_many(f"{MAX_EVENT_SPANS:,} spans and log records")
    if _may_have_too_many_containers(event):
        _require_few_containers(event)
    objects = [span for span in spans if isinstance(span, dict)]
    if sum(len(as_list(span.get(key))) for span in objects for key in EVENT_LISTS) > MAX_SPAN_EVENTS:
        raise _too_many(f"{MAX_SPAN_EVENTS:,} span events")
    for trace_id, raws in by_trace(objects).items():
        if _may_have_too_many_values(raws) and _has_too_many_values(raws, values_in):
            raise _too_many(f"{MAX_TRACE_VALUES:,} JSON values in trace {trace_id}")
    if _has_too_many_values(event.get("evaluationReferenceInputs"), values_in):
        raise _too_many(f"{MAX_TRACE_VALUES:,} JSON values in evaluationReferenceInputs")


def require_few_texts(session: Session) -> None:
    count = 0
    for turn in session.turns:
        count += sum(map(len, (turn.tools, turn.documents, turn.later_documents, turn.prompt_context, turn.remarks)))
    if count > MAX_EVENT_TEXTS:
        raise _too_many(f"{MAX_EVENT_TEXTS:,} calls, documents and messages")


def _may_have_too_many_containers(event: dict[str, Any]) -> bool:
    packed = _packed(event)
    return packed is None or sum(map(packed.count, (b"{", b"[", b"."))) > MAX_EVENT_CONTAINERS


def _may_have_too_many_values(spans: list[Any]) -> bool:
    packed = _packed(spans)
    is_long = packed is None or len(packed) > MAX_TRACE_VALUES  # a value takes at least a byte
    return is_long and _has_too_many_values(spans, most_values_in)


def _require_few_containers(event: dict[str, Any]) -> None:
    count = 0
    for value in _within(event):
        count += containers_in(value) if isinstance(value, str) else 1
        if isinstance(value, dict):  # a flattened name, such as `a.0.b.0.c`, becomes an object for each step
            count += max(0, "".join(value).count(".") - _USUAL_DOTS * len(value))
        if count > MAX_EVENT_CONTAINERS:
            raise _too_many(f"{MAX_EVENT_CONTAINERS:,} JSON objects and arrays")


def _has_too_many_values(part: Any, in_text: Callable[[str], int]) -> bool:
    count = 0
    for value in _within(part):
        count += in_text(value) if isinstance(value, str) else len(value)
        if count > MAX_TRACE_VALUES:
            return True
    return False


def _within(outer: Any) -> Iterator[dict[str, Any] | list[Any] | str]:
    """Each object and array, and each text that may be parsed as one."""
    waiting: list[Any] = [[outer]]
    while waiting:
        container = waiting.pop()
        for value in container.values() if isinstance(container, dict) else container:
            if isinstance(value, dict | list):
                yield value
                waiting.append(value)
            elif not isinstance(value, str) or not value[:64].lstrip().startswith(_JSON_STARTS):
                continue
            elif containers_in(value) > MAX_VALUES:  # either it stays text, or it wraps a text that may
                inner = decoded_or_text(value)
                if not isinstance(inner, str):
                    waiting.append([inner])
            elif not is_crowded(value):
                yield value


def _too_many(limit: str) -> InputError:
    return InputError(
        f"the event holds more than {limit}, which is the most that one invocation reads; "
        "judge this session with `decision-eval run`",
        ErrorCode.INPUT_TOO_LARGE,
    )
