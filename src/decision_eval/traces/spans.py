"""One shape for spans and log records, whichever exporter wrote them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from decision_eval.traces.values import (
    any_value,
    as_dict,
    as_list,
    as_text,
    attribute_map,
    decoded,
    first,
    hex_id,
    nanoseconds,
)

RawSpan = dict[str, Any]

EVENT_LISTS = ("events", "span_events", "logs")
_TRACE_ID = ("traceId", "trace_id", "traceID")
_SPAN_ID = ("spanId", "span_id", "spanID")
_PARENT_ID = ("parentSpanId", "parent_span_id", "parent_id", "parentSpanID", "parentId")
_START = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "start_timestamp")
_END = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime", "end_timestamp")
_EVENT_TIME = ("timeUnixNano", "time_unix_nano", "timestamp", "time", "observedTimeUnixNano")
_EVENT_NAME = ("name", "eventName", "event_name")
_DROPPED = {
    *("droppedAttributesCount", "dropped_attributes_count", "dropped_attributes"),
    *("droppedEventsCount", "dropped_events_count", "dropped_events"),
}
_FAILED = {"2", "ERROR", "STATUS_CODE_ERROR", "STATUSCODE.ERROR"}


class Event(NamedTuple):
    """A span event or a log record. `fields` holds its attributes and its body."""

    name: str
    time: int
    fields: dict[str, Any]


@dataclass(slots=True, eq=False)
class Span:
    span_id: str
    parent_id: str
    name: str
    start: int
    end: int
    attributes: dict[str, Any]
    events: list[Event]
    error: str | None  # empty when the span failed without a message
    raw: RawSpan

    @property
    def resource(self) -> dict[str, Any]:
        return resource_of(self.raw)

    @property
    def has_dropped(self) -> bool:
        """An SDK keeps 128 attributes and 128 events by default, and counts the rest."""
        if _DROPPED.isdisjoint(self.raw):
            return False
        return any(self.raw.get(key) not in (None, 0, "0") for key in _DROPPED)


def resource_of(raw: RawSpan) -> dict[str, Any]:
    resource = as_dict(raw.get("resource"))
    return attribute_map(resource.get("attributes", resource))


def _own_id(raw: RawSpan, keys: tuple[str, ...]) -> Any:
    return raw.get(keys[0]) or first(raw, keys[1:]) or first(as_dict(raw.get("context")), keys)


def _time(raw: RawSpan, value: Any) -> int:
    """Beside its `context`, the Python SDK counts in nanoseconds, however few."""
    if "context" in raw and isinstance(value, int) and 0 < value < 10**12 and "span_id" in as_dict(raw["context"]):
        return value
    return nanoseconds(value)


def trace_id_of(raw: RawSpan) -> str:
    return hex_id(_own_id(raw, _TRACE_ID), 32)


def span_id_of(raw: RawSpan) -> str:
    return hex_id(_own_id(raw, _SPAN_ID), 16)


def start_of(raw: RawSpan) -> int:
    return _time(raw, first(raw, _START) or first(raw, _EVENT_TIME))


def attributes_of(raw: RawSpan) -> dict[str, Any]:
    return attribute_map(raw.get("attributes") or raw.get("tags"))


def is_span(value: dict[str, Any]) -> bool:
    return _own_id(value, _SPAN_ID) is not None or ("body" in value and _own_id(value, _TRACE_ID) is not None)


def read_spans(raws: Iterable[RawSpan]) -> list[Span]:
    """The spans of one trace, with copies merged and log records folded into their spans."""
    spans: dict[str, Span] = {}
    records: dict[str, list[Event]] = {}  # events that were saved apart from their span, by its id
    record_raws: dict[str, RawSpan] = {}

    def add_record(span_id: str, event: Event, raw: RawSpan) -> None:
        records.setdefault(span_id, []).append(event)
        record_raws[span_id] = raw

    for raw in raws:
        span_id = span_id_of(raw)
        if ("body" in raw or "eventName" in raw) and first(raw, _START) is None:
            record = _event(raw)
            if record.fields:
                add_record(span_id, record, raw)
            continue
        span = _span(span_id, raw)
        if span.attributes.get("logfire.span_type") == "pending_span":  # a notice that its parent has begun
            continue
        if span.parent_id and (event := _as_event(span)):
            add_record(span.parent_id, event, raw)
        elif known := spans.get(span_id):
            _merge(span, into=known)
            if span.events != known.events:
                records.setdefault(span_id, []).extend(span.events)
        else:
            spans[span_id] = span
    for span_id, events in records.items():
        events.sort(key=lambda event: event.time)
        if span_id not in spans:
            spans[span_id] = _span_around(span_id, events, record_raws[span_id])
        spans[span_id].events = _distinct(spans[span_id].events + events)
    return list(spans.values())


def _merge(copy: Span, *, into: Span) -> None:
    into.attributes = copy.attributes | into.attributes
    into.parent_id = into.parent_id or copy.parent_id
    if into.error is None:
        into.error = copy.error


def _span_around(span_id: str, records: list[Event], raw: RawSpan) -> Span:
    """For log records whose span is missing."""
    start, end = records[0].time, records[-1].time
    return Span(span_id, parent_id="", name="", start=start, end=end, attributes={}, events=[], error=None, raw=raw)


def _distinct(events: list[Event]) -> list[Event]:
    """Only events that share a name and a time are spelled out to be compared."""
    counts = Counter((event.name, event.time) for event in events)
    found: dict[object, Event] = {}
    for place, event in enumerate(events):
        found.setdefault(repr(event) if counts[event.name, event.time] > 1 else place, event)
    return list(found.values())


def _span(span_id: str, raw: RawSpan) -> Span:
    attributes = attributes_of(raw)
    start = start_of(raw)
    end = _time(raw, first(raw, _END))
    if not end and isinstance(microseconds := raw.get("duration"), int):
        end = start + microseconds * 1000
    events = []
    for key in EVENT_LISTS:
        if key in raw:
            events += [_event(event) for event in as_list(raw[key]) if isinstance(event, dict)]
    if "body" in raw:
        events.append(_event(raw))
    return Span(
        span_id=span_id,
        parent_id=_parent_id(raw),
        name=str(raw.get("name") or raw.get("operationName") or raw.get("span_name") or ""),
        start=start,
        end=max(start, end),
        attributes=attributes,
        events=events,
        error=_error(raw, attributes),
        raw=raw,
    )


def _as_event(span: Span) -> Event | None:
    """A store that holds only spans, such as Logfire's, saves an event as a child span of no duration."""
    attributes = span.attributes
    if "event_body" not in attributes and (span.start != span.end or not span.name.startswith("gen_ai.")):
        return None
    name = str(attributes.get("event.name") or span.name)
    if not name.startswith("gen_ai.") or not name.endswith((".message", ".choice", ".details")):
        return None
    body = {"body": attributes["event_body"]} if "event_body" in attributes else {}
    return _event({"name": name, "attributes": attributes, **body})._replace(time=span.start)


def _parent_id(raw: RawSpan) -> str:
    parent = first(raw, _PARENT_ID)
    if parent is None:
        link = raw.get("parent") or raw.get("parentSpanContext") or next(iter(as_list(raw.get("references"))), None)
        parent = first(link, _SPAN_ID) if isinstance(link, dict) else link
    return hex_id(parent, 16)


def _event(raw: dict[str, Any]) -> Event:
    name, fields = raw.get("name"), raw.get("attributes")
    if name and isinstance(fields, dict) and fields and "timeUnixNano" in raw and len(raw) == 3:  # as most are
        return Event(str(name), nanoseconds(raw["timeUnixNano"]), fields)
    fields = attribute_map(fields or raw.get("fields"))
    name = first(raw, _EVENT_NAME) or fields.get("event.name") or fields.get("event") or ""
    if "body" in raw:
        body = decoded(any_value(raw["body"]))
        if isinstance(body, dict):
            fields = fields | body
        elif not str(name).startswith("gen_ai."):
            fields = {}  # an application's own log line
        elif body or body == []:
            fields = fields | {"content": body}
    return Event(str(name), nanoseconds(first(raw, _EVENT_TIME)), fields)


def _error(raw: RawSpan, attributes: dict[str, Any]) -> str | None:
    status = raw.get("status")
    if isinstance(status, dict):
        code, message = status.get("code") or status.get("status_code"), first(status, ("message", "description"))
    else:
        code = status or first(raw, ("status_code", "otel_status_code")) or attributes.get("otel.status_code")
        message = first(raw, ("status_message", "otel_status_message")) or attributes.get("otel.status_description")
    if str(code).upper() in _FAILED or "error.type" in attributes or attributes.get("error") is True:
        return as_text(message or attributes.get("error.type") or "")
    return None
