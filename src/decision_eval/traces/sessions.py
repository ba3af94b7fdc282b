"""Spans -> a session."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from decision_eval.base.errors import ErrorCode, InputError
from decision_eval.traces.model import HISTORY_TURNS, NO_REFERENCE, Reference, Session, Turn
from decision_eval.traces.reentry import may_have_asked
from decision_eval.traces.resumption import MAX_PAUSES, linked
from decision_eval.traces.spans import RawSpan, attributes_of, resource_of, start_of, trace_id_of
from decision_eval.traces.turns import Trace
from decision_eval.traces.values import as_text, short_name

MAX_SPANS = 200_000
# AgentCore drops spans, unmarked, to fit an event into 6 MB.
_NEAR_EVENT_LIMIT = 5_400_000
_LARGEST_EVENT = 6.3 * 2**20
_PLACEHOLDERS = {"default_session", "default-session", "default", "unknown", "none", "null", "undefined", "n/a"}
_SESSION_KEYS = (
    *("session.id", "session_id", "traceloop.association.properties.session_id", "gen_ai.session.id"),
    *("gen_ai.conversation.id", "gcp.vertex.agent.session_id", "traceloop.association.properties.thread_id"),
    *("langfuse.session.id", "scope.agentic.session", "ai.telemetry.metadata.sessionId", "langsmith.trace.session_id"),
)

UNCLAIMED = len(_SESSION_KEYS) + 2  # a rank below that of any id that a span states


class SessionClaim(NamedTuple):
    """The smaller of two claims is the better."""

    rank: int  # of the place where the id was stated
    start: int  # of the span that stated it
    session_id: str


def real_session_id(value: Any) -> str | None:
    name = short_name(value)
    return name if name and name.lower() not in _PLACEHOLDERS else None


def session_claim(raws: Iterable[RawSpan]) -> SessionClaim | None:
    """The session that the spans of one trace name. Inner agents, which start later, may name their own."""
    best = None
    for raw in raws:
        for rank, value in enumerate(_stated_ids(raw)):
            if value and (name := real_session_id(value)):
                claim = SessionClaim(rank, start_of(raw), name)
                best = min(best or claim, claim)
                break
    return best


def _stated_ids(raw: RawSpan) -> Iterator[Any]:
    """Best first."""
    attributes = attributes_of(raw)
    yield attributes.get(_SESSION_KEYS[0])
    yield raw.get("session_id")
    yield resource_of(raw).get("session.id")
    yield from map(attributes.get, _SESSION_KEYS[1:])


def by_trace(raws: Iterable[RawSpan]) -> dict[str, list[RawSpan]]:
    traces: dict[str, list[RawSpan]] = {}
    for raw in raws:
        traces.setdefault(trace_id_of(raw), []).append(raw)
    return traces


def near_event_limit(spans: Any) -> bool:
    """The service may or may not escape text that is not ASCII, so either size counts if it could have been sent."""
    escaped = len(json.dumps(spans, check_circular=False))
    if escaped < _NEAR_EVENT_LIMIT:
        return False
    return escaped <= _LARGEST_EVENT or _unescaped_size(spans) >= _NEAR_EVENT_LIMIT


def _unescaped_size(spans: list[Any]) -> int:
    """Span by span: one emoji would make the text of the whole event take four bytes a character."""
    commas_and_brackets = len(spans) + 1
    return sum(len(as_text(span).encode()) for span in spans) + commas_and_brackets


def read_session(
    traces: Mapping[str, list[RawSpan]],
    *,
    session_id: str | None = None,
    references: Mapping[str, Reference] | None = None,
    keep_attributes: Sequence[str] = (),
    only: str | None = None,
) -> Session:
    """The turns of one session. With `only`, just that trace and the history that its state can use are read."""
    if sum(map(len, traces.values())) > MAX_SPANS:
        raise InputError(f"a session has more than {MAX_SPANS:,} spans; split it", ErrorCode.INPUT_TOO_LARGE)
    order = _in_time_order(traces)
    if session_id is None:
        claims = (session_claim(traces[trace_id]) for trace_id in order)
        session_id = next((claim.session_id for claim in claims if claim), order[0] if order else "")
    stop = order.index(only) + 1 if only else len(order)

    turns: list[Turn] = []
    earliest = None
    for trace_id in reversed(order[:stop]):
        if only and len(turns) > HISTORY_TURNS + 1:
            break
        trace = Trace(trace_id, traces[trace_id])
        if found := trace.turns(keep_attributes, judged=only in (None, trace_id)):
            turns += reversed(found)
            earliest = trace
    turns.reverse()

    later_ids = order[stop:]
    turns = _linked(turns, later=(Trace(trace_id, traces[trace_id]) for trace_id in later_ids))
    references = references or {}
    if references:
        ends_here = not any(Trace(trace_id, traces[trace_id]).turns(judged=False) for trace_id in later_ids)
        turns = _with_references(turns, references, ends_here=ends_here)
    return Session(
        session_id=session_id,
        turns=tuple(turns),
        history=earliest.history() if earliest else (),
        reference=references.get("", NO_REFERENCE),
        scenario=_scenario(raw for trace_id in order for raw in traces[trace_id]),
    )


def _in_time_order(traces: Mapping[str, list[RawSpan]]) -> list[str]:
    """Traces without times keep the order in which they came."""

    def place(trace_id: str) -> tuple[int, str]:
        start = min(filter(None, map(start_of, traces[trace_id])), default=0)
        return start, trace_id if start else ""

    return sorted(filter(None, traces), key=place)


def _linked(turns: list[Turn], later: Iterable[Trace]) -> list[Turn]:
    """Later traces are read only to learn whether waiting calls were decided. None of their text is kept."""
    known = list(turns)
    may_be_reentered = any(may_have_asked(call) for turn in turns[-MAX_PAUSES:] for call in turn.tools)
    for trace in later:
        is_settled = not known or (known[-1].answer and not may_be_reentered)
        if is_settled or len(known) > len(turns) + MAX_PAUSES:
            break
        known += trace.turns(judged=False)
    return linked(known)[: len(turns)]


def _with_references(turns: list[Turn], references: Mapping[str, Reference], *, ends_here: bool) -> list[Turn]:
    """The response that is expected of the whole session is expected of its last turn."""
    own = [references.get(turn.trace_id, NO_REFERENCE) for turn in turns]
    if own and ends_here and own[-1].expected_response is None:
        own[-1] = own[-1]._replace(expected_response=references.get("", NO_REFERENCE).expected_response)
    return [replace(turn, reference=reference) for turn, reference in zip(turns, own, strict=True)]


def _scenario(raws: Iterable[RawSpan]) -> str | None:
    """A span's own attribute comes before its resource's, which all the sessions of a process share."""
    shared, resource = None, None
    for raw in raws:
        attributes = attributes_of(raw)
        if "scenario" in attributes and (name := short_name(attributes["scenario"])):
            return name
        if shared is None and raw.get("resource") != resource:
            resource = raw.get("resource")
            shared = short_name(resource_of(raw).get("scenario"))
    return shared
