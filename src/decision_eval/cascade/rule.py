"""Which targets go to which LLM judges. A pure function of a session's records and the configuration."""

import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from decision_eval.questions.cascade import Cascade
from decision_eval.records.current import current_records
from decision_eval.records.record import Record, timestamp
from decision_eval.records.review import Review
from decision_eval.records.verdict import FLAGGED
from decision_eval.state.targets import Level

# The ids of what a judge looks at: a trace and a span, a trace alone, or neither for the whole session.
Place = tuple[str | None, str | None]


def review_id(session_id: str, trace_id: str | None, span_id: str | None, judge: str) -> str:
    return "v" + hashlib.sha256(repr((session_id, trace_id, span_id, judge)).encode()).hexdigest()[:23]


def judges_of(record: Record, cascade: Cascade) -> tuple[str, ...]:
    return cascade.session_judges if record.level == "SESSION" else cascade.judges_for(record.question)


def overlap(one: Place, other: Place) -> bool:
    """They are the same, or one lies within the other."""
    return all(ours is None or theirs is None or ours == theirs for ours, theirs in zip(one, other, strict=True))


def _places(level: Level, flagged: Place, known: Sequence[Place]) -> list[Place]:
    """What a judge of this level must look at to check a target: what holds it, or each part of it."""
    if level == "SESSION":
        return [(None, None)]
    trace_id, span_id = flagged
    if level == "TRACE" and trace_id:
        return [(trace_id, None)]
    if level == "TRACE":
        return [(trace, None) for trace, _ in known if trace]
    if span_id:
        return [flagged]
    return [(trace, span) for trace, span in known if span and overlap((trace, span), flagged)]


def is_audited(record: Record, cascade: Cascade) -> bool:
    """Random across targets, but the same each time for one target."""
    if record.outcome not in ("PASS", "NOT_APPLICABLE") or record.p_pass is None:
        return False
    ids = (record.session_id, record.trace_id, record.span_id)
    digest = hashlib.sha256(repr(("audit", ids)).encode()).digest()
    draw = int.from_bytes(digest[:7]) / 2**56  # from 0 to 1
    return draw < cascade.audit_share


def concerns(record: Record, cascade: Cascade) -> bool:
    if record.in_code or record.shadow or not record.decides:  # what code decided needs no second opinion
        return False
    return record.outcome in FLAGGED or is_audited(record, cascade)


def escalations(
    records: Iterable[Record], cascade: Cascade, level_of: Callable[[str, Level], Level | None]
) -> list[Review]:
    """The reviews that one session calls for, most urgent first, as they are before anyone claims them.

    `level_of` is given a judge and its question's level, and says the judge's own, or None to leave the judge out.
    """
    current = current_records(records)
    chosen = [record for record in current if concerns(record, cascade)]
    chosen.sort(key=lambda record: record.outcome not in FLAGGED)
    flagged = [record for record in chosen if record.outcome in FLAGGED]
    wanted: dict[str, Review] = {}
    known = list(dict.fromkeys((record.trace_id, record.span_id) for record in current))

    def want(record: Record, place: Place, judge: str, reason: Literal["flagged", "session", "audit"]) -> None:
        level = level_of(judge, "SESSION" if reason == "session" else record.level)
        if level is None:
            return
        for trace_id, span_id in _places(level, place, known):
            review = Review(
                id=review_id(record.session_id, trace_id, span_id, judge),
                session_id=record.session_id,
                trace_id=trace_id,
                span_id=span_id,
                judge=judge,
                reason=reason,
                status="claimed",
                time=record.time,
                judged_at=timestamp(time.time()),
            )
            wanted.setdefault(review.id, review)

    flagged_turns = {record.trace_id for record in flagged if record.trace_id is not None}
    if len(flagged_turns) >= cascade.session_after:
        for judge in cascade.session_judges:
            want(flagged[-1], (None, None), judge, "session")
    for record in chosen:
        for judge in judges_of(record, cascade):
            want(record, (record.trace_id, record.span_id), judge, "flagged" if record.outcome in FLAGGED else "audit")
    return list(wanted.values())
