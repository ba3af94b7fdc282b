"""Find the spans and rows in a JSON document, whichever tool saved it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from decision_eval.traces.rows import is_row
from decision_eval.traces.sessions import real_session_id
from decision_eval.traces.spans import RawSpan, is_span
from decision_eval.traces.values import as_dict, as_list, decoded, deeper

# Keys under which CloudWatch and the starter toolkit put a span, often as a JSON string.
_WRAPPED = ("@message", "raw_otel_json", "raw_message", "message")
_STRUCTURE = {
    *("spans", "data", "batches", "results", "events", "traces", "trace", "root_spans", "runtime_logs", "logs"),
    *("resourceSpans", "scopeSpans", "instrumentationLibrarySpans", "resourceLogs", "scopeLogs", "logRecords"),
    *("resource_spans", "scope_spans", "resource_logs", "scope_logs", "log_records", "logEvents"),
    *("sessionSpans", "session_spans", "records", "items", "result", "sessions", "children"),
}


class Origin(NamedTuple):
    """What the enclosing document says about the spans within it."""

    session_id: str | None = None
    resource: Any = None
    scope: Any = None
    trace_id: Any = None
    processes: Any = None
    event: dict[str, Any] | None = None  # the Lambda event or Evaluate request, which is always one session


class Found(NamedTuple):
    value: dict[str, Any]
    origin: Origin | None  # None for a row


def find(value: Any, origin: Origin = Origin(), depth: int = 0, *, top: bool = True) -> Iterator[Found]:  # noqa: B008
    """Rows are looked for only at the `top` of a document, or in a list there."""
    if isinstance(value, list):
        for item in value:
            yield from find(item, origin, deeper(depth), top=top)
    elif isinstance(value, dict):
        if "@message" not in value and "raw_otel_json" not in value and "raw_message" not in value and is_span(value):
            yield Found(_with_origin(value, origin), origin)
            yield from find(value.get("children"), origin, deeper(depth), top=False)
        elif top and is_row(value) and "spans" not in value:
            yield Found(value, None)
        else:
            for inner, inner_origin in _contents(value, origin):
                yield from find(inner, inner_origin, deeper(depth), top=False)


def _contents(value: dict[str, Any], origin: Origin) -> Iterator[tuple[Any, Origin]]:
    if "evaluationInput" in value:
        yield value["evaluationInput"], origin._replace(event=value)
        return
    if value.get("field") == "@message":
        yield decoded(value.get("value")), origin
        return
    for key in _WRAPPED:
        if key in value:
            yield decoded(value[key]), origin
            return
    origin = Origin(
        real_session_id(value.get("session_id") or value.get("sessionId")) or origin.session_id,
        value.get("resource") or origin.resource,
        value.get("scope") or value.get("instrumentationLibrary") or origin.scope,
        value.get("trace_id") or value.get("traceId") or origin.trace_id,
        value.get("processes") or origin.processes,
        origin.event,
    )
    keyed_by_session = origin == Origin() and all(isinstance(inner, list) for inner in value.values())
    for key, inner in value.items():
        if key == "traces" and isinstance(inner, dict):  # the starter toolkit's export
            yield from ((trace, origin._replace(trace_id=trace_id)) for trace_id, trace in inner.items())
        elif key not in ("resource", "scope", "processes"):
            named = keyed_by_session and key not in _STRUCTURE
            yield inner, origin._replace(session_id=real_session_id(key)) if named else origin


def _with_origin(raw: RawSpan, origin: Origin) -> RawSpan:
    inherited: RawSpan = {}
    if origin.resource:
        inherited["resource"] = origin.resource
    elif process := as_dict(as_dict(origin.processes).get(str(raw.get("processID")))):
        service = {"key": "service.name", "value": process.get("serviceName")}
        inherited["resource"] = {"attributes": [service, *as_list(process.get("tags"))]}
    if origin.scope:
        inherited["scope"] = origin.scope
    if origin.trace_id:
        inherited["trace_id"] = origin.trace_id
    if "children" in raw:
        return inherited | raw | {"children": None}
    return inherited | raw if inherited else raw
