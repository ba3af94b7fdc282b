"""Any other object: OTLP, Jaeger, the starter toolkit's export, or spans by session id. Its values are searched."""

from collections.abc import Iterator
from typing import Any

from decision_eval.sources.readers.base import Content, Inner, Origin, Reader
from decision_eval.sources.rows import is_row
from decision_eval.traces.sessions import real_session_id
from decision_eval.traces.spans import is_span
from decision_eval.traces.values import as_dict, as_list

_STRUCTURE = {
    *("spans", "data", "batches", "results", "events", "traces", "trace", "root_spans", "runtime_logs", "logs"),
    *("resourceSpans", "scopeSpans", "instrumentationLibrarySpans", "resourceLogs", "scopeLogs", "logRecords"),
    *("resource_spans", "scope_spans", "resource_logs", "scope_logs", "log_records", "logEvents"),
    *("sessionSpans", "session_spans", "records", "items", "result", "sessions", "children"),
}
_ROWS = {"rows", "data", "examples", "samples", "dataset", "test_cases", "testCases", "cases", "goldens", "chats"}
# Telemetry that may rightly hold no span: a log line, metrics, an empty export.
_KNOWN = {
    *("resourceSpans", "resourceLogs", "resourceMetrics", "resource_spans", "resource_logs", "resource_metrics"),
    *("spans", "batches", "evaluationInput", "logEvents", "@message", "@ptr", "raw_message", "field", "_aws"),
    *("logStreamName", "ingestionTime", "severityText", "severityNumber", "levelname"),
}


def is_known(value: dict[str, Any]) -> bool:
    is_log_line = "message" in value and not value.keys().isdisjoint(("timestamp", "level")) and "role" not in value
    return is_log_line or not _KNOWN.isdisjoint(value)


def _contents(value: dict[str, Any], origin: Origin) -> Iterator[Content]:
    origin = Origin(
        session_id=real_session_id(value.get("session_id") or value.get("sessionId")) or origin.session_id,
        resource=value.get("resource") or origin.resource,
        scope=value.get("scope") or value.get("instrumentationLibrary") or origin.scope,
        trace_id=value.get("trace_id") or value.get("traceId") or origin.trace_id,
        processes=value.get("processes") or origin.processes,
        event=origin.event,
    )
    keyed_by_session = origin == Origin() and all(isinstance(inner, list) for inner in value.values())
    for key, inner in value.items():
        if key == "traces" and isinstance(inner, dict):  # the starter toolkit's export
            yield from (Inner(trace, origin._replace(trace_id=trace_id)) for trace_id, trace in inner.items())
        elif key in _ROWS and any(is_row(as_dict(item)) and not is_span(item) for item in as_list(inner)[:20]):
            yield Inner(inner, origin, rows=True)
        elif key not in ("resource", "scope", "processes") and isinstance(inner, list | dict):
            named = keyed_by_session and key not in _STRUCTURE
            yield Inner(inner, origin._replace(session_id=real_session_id(key)) if named else origin)


READER = Reader(contents=_contents)
