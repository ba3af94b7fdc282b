"""A session as AgentCore's Evaluate takes it."""

from collections.abc import Collection
from typing import Any, NamedTuple

from decision_eval.base.errors import ServiceError
from decision_eval.traces.conventions.adot import recorded
from decision_eval.traces.model import Reference, Session
from decision_eval.traces.sessions import by_trace
from decision_eval.traces.spans import RawSpan, Span, read_spans
from decision_eval.traces.values import as_dict

MAX_SPANS = 20_000


class JudgeInput(NamedTuple):
    spans: list[RawSpan]
    references: tuple[dict[str, Any], ...] = ()
    scanned_bytes: int = 0  # to fetch the spans

    def references_for(self, trace_ids: Collection[str | None]) -> list[dict[str, Any]]:
        """The whole session's, and those of the traces. A target with no trace id is the session, and gets all."""
        if None in trace_ids:
            return list(self.references)
        return [each for each in self.references if each["context"]["spanContext"].get("traceId") in (None, *trace_ids)]


def reference_inputs(session: Session) -> tuple[dict[str, Any], ...]:
    """The session's expected response is left out: its last turn has it too, which is where LLM judges look."""
    references = {turn.trace_id: turn.reference for turn in session.turns}
    references[""] = session.reference._replace(expected_response=None)
    found = []
    for trace_id, reference in references.items():
        if fields := _reference_fields(reference):
            place = {"sessionId": session.session_id}
            if trace_id:
                place["traceId"] = trace_id
            found.append({"context": {"spanContext": place}, **fields})
    return tuple(found)


def _reference_fields(reference: Reference) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if reference.expected_response:
        fields["expectedResponse"] = {"text": reference.expected_response}
    if reference.assertions:
        fields["assertions"] = [{"text": text} for text in reference.assertions]
    if reference.trajectory is not None:
        fields["expectedTrajectory"] = {"toolNames": list(reference.trajectory)}
    return fields


def stored_form(raws: list[RawSpan], session_id: str) -> list[RawSpan]:
    """Spans and log records as CloudWatch stores them, which is what the built-in LLM judges read.

    The service knows a session only by `session.id`, so each gets that, whatever named the session at first.
    """
    found: list[RawSpan] = []
    for trace_id, own in by_trace(raws).items():
        for span in read_spans(own):
            found += _stored(span, trace_id=trace_id, session_id=session_id)
    if not 0 < len(found) <= MAX_SPANS:
        raise ServiceError(
            f"Evaluate takes 1 to {MAX_SPANS:,} spans that have a scope; this session has {len(found):,}"
        )
    return found


def _stored(span: Span, *, trace_id: str, session_id: str) -> list[RawSpan]:
    """The span, then a log record for each of its events that holds messages."""
    scope = as_dict(span.raw.get("scope") or span.raw.get("instrumentation_scope"))
    if not scope.get("name"):
        return []  # the service rejects the whole request for one of these
    shared = {"resource": {"attributes": span.resource}, "scope": scope, "traceId": trace_id, "spanId": span.span_id}
    session = {"session.id": session_id}
    moved = [event for event in span.events if recorded(event, "input") or recorded(event, "output")]
    records = [
        {
            **shared,
            "timeUnixNano": event.time or span.end,
            "observedTimeUnixNano": event.time or span.end,
            "severityNumber": 9,
            "severityText": "",
            "attributes": {"event.name": scope["name"], **session},
            "body": {side: event.fields[side] for side in ("input", "output") if side in event.fields},
        }
        for event in moved
    ]
    if not span.name:  # only its log records have arrived
        return records
    own = {
        **shared,
        "name": span.name,
        "kind": str(span.raw.get("kind") or "INTERNAL").upper().removeprefix("SPAN_KIND_").removeprefix("SPANKIND."),
        "startTimeUnixNano": span.start,
        "endTimeUnixNano": span.end,
        "durationNano": span.end - span.start,
        "attributes": span.attributes | session,
        "status": {"code": "UNSET"} if span.error is None else {"code": "ERROR", "message": span.error},
    }
    if span.parent_id:
        own["parentSpanId"] = span.parent_id
    if kept := [event for event in span.events if event not in moved]:
        own["events"] = [{"name": event.name, "timeUnixNano": event.time, "attributes": event.fields} for event in kept]
    return [own, *records]
