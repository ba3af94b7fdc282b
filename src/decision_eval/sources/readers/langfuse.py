"""Langfuse's exports: a trace with its observations inside or beside it, or observations alone.

Each observation becomes a span with the attributes that Langfuse's own OpenTelemetry SDK would have given it.
"""

import functools
from typing import Any

from decision_eval.sources.readers.base import Content, FoundSpan, Origin, Reader
from decision_eval.traces.spans import RawSpan
from decision_eval.traces.values import as_dict, as_list, as_text, decoded, decoded_or_text, first, is_empty, unquoted

_TYPES = {
    *("SPAN", "GENERATION", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
}
_TRACE_MARKS = ("observations", "htmlPath", "projectId", "project_id", "bookmarked")


def _field(value: dict[str, Any], name: str) -> Any:
    """The API writes `traceId`; the Python client and exports to blob storage write `trace_id`."""
    return first(value, (name, _snake_case(name)))


@functools.cache
def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)


def _is_observation(value: dict[str, Any]) -> bool:
    kind = value.get("type")
    return isinstance(kind, str) and kind in _TYPES and "id" in value and _field(value, "startTime") is not None


def _is_trace(value: dict[str, Any]) -> bool:
    return "id" in value and "timestamp" in value and "input" in value and not value.keys().isdisjoint(_TRACE_MARKS)


def _contents(value: dict[str, Any], origin: Origin) -> list[Content] | None:
    if _is_observation(value):
        return [FoundSpan(_span(value, {}), origin)]
    trace = as_dict(value.get("trace")) or value
    listed = as_list(value.get("observations")) or as_list(trace.get("observations"))
    observations = [item for item in listed if _is_observation(as_dict(item))]
    if not observations and not _is_trace(trace):
        return None
    spans = [_span(observation, trace) for observation in observations]
    if "id" in trace:
        spans.append(_root(trace, spans))
    return [FoundSpan(span, origin) for span in spans]


def _span(observation: dict[str, Any], trace: dict[str, Any]) -> RawSpan:
    metadata = as_dict(decoded(observation.get("metadata")))
    attributes = dict(as_dict(decoded(metadata.get("attributes"))))
    attributes["langfuse.observation.type"] = observation["type"].lower()
    for side in ("input", "output"):
        if (recorded := observation.get(side)) is not None:
            attributes[f"langfuse.observation.{side}"] = _unwrapped(recorded)
    if session_id := _field(observation, "sessionId"):
        attributes.setdefault("langfuse.session.id", session_id)
    elif thread_id := metadata.get("thread_id"):
        attributes.setdefault("gen_ai.conversation.id", thread_id)
    if scenario := metadata.get("scenario"):
        attributes.setdefault("scenario", scenario)
    if status := _field(observation, "statusMessage"):
        attributes["langfuse.observation.status_message"] = status
    trace_id = _field(observation, "traceId") or trace.get("id")
    failed = observation.get("level") == "ERROR"
    return {
        "traceId": trace_id,
        "spanId": observation["id"],
        "parentSpanId": _field(observation, "parentObservationId") or trace_id,
        "name": observation.get("name"),
        "startTime": _field(observation, "startTime"),
        "endTime": _field(observation, "endTime"),
        "attributes": attributes,
        "resource": {"attributes": as_dict(decoded(metadata.get("resourceAttributes")))},
        "status": {"code": "ERROR", "message": status} if failed else None,
    }


def _root(trace: dict[str, Any], spans: list[RawSpan]) -> RawSpan:
    """The trace's own record. Its input and output count where no outermost observation has any."""
    ids = {as_text(span["spanId"]) for span in spans}
    roots = [span for span in spans if as_text(span["parentSpanId"]) not in ids]
    metadata = as_dict(decoded(trace.get("metadata")))
    named = {
        "session.id": _field(trace, "sessionId"),
        "scenario": metadata.get("scenario"),
        "service.version": trace.get("version") or trace.get("release"),
    }
    named = {key: value for key, value in named.items() if value}
    attributes = dict(named)
    for side in ("input", "output"):
        recorded = _unwrapped(trace.get(side))
        repeated = (span["attributes"].get(f"langfuse.observation.{side}") for span in spans)
        if not is_empty(recorded) and not any(
            decoded_or_text(other) == decoded_or_text(recorded) for other in repeated
        ):
            attributes[f"langfuse.observation.{side}"] = recorded
    for span in roots:
        span["parentSpanId"] = trace["id"]
        span["attributes"] = named | span["attributes"]
    stated_times = [span[key] for span in spans for key in ("startTime", "endTime")]
    times = sorted(map(str, filter(None, stated_times)))
    start, end = (times[0], times[-1]) if times else (trace.get("timestamp"), None)
    ids_and_times = {"traceId": trace["id"], "spanId": trace["id"], "startTime": start, "endTime": end}
    return {**ids_and_times, "name": trace.get("name"), "attributes": attributes}


def _unwrapped(value: Any) -> Any:
    """The web interface's download encodes each value as JSON once more."""
    return unquoted(value) if isinstance(value, str) else value


READER = Reader(contents=_contents)
