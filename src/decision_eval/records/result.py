"""Records -> one result, with its explanation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from decision_eval.records.record import Record
from decision_eval.records.verdict import TEXT_CUT, WORST_FIRST, Outcome, Thresholds, reaches_a_threshold

if TYPE_CHECKING:  # the Lambda gives no reasons, so its cold start does without them
    from decision_eval.records.reason import Reason

MAX_TEXT = 2048  # AgentCore's limit on an explanation and an error message
_CHECKS: tuple[Outcome, ...] = ("PASS", "UNCERTAIN", "FAIL", "ERROR")
_LISTED = 40


@dataclass(frozen=True, kw_only=True)
class Result:
    """An evaluator's verdict. It is true only if it passed or there was nothing to judge."""

    outcome: Outcome
    label: str | None = None  # the worst question's reason for its outcome
    value: float | None = None
    explanation: str
    error_code: str | None = None
    records: tuple[Record, ...] = ()
    session_id: str | None = None
    reasons: tuple["Reason", ...] = ()  # one for each flag that decides, the worst first. They hold trace text

    @property
    def passed(self) -> bool:
        return self.outcome in ("PASS", "NOT_APPLICABLE")

    def __bool__(self) -> bool:
        return self.passed

    @property
    def headline(self) -> str:
        return f"{self.outcome}:{self.label}" if self.label else self.outcome

    def __repr__(self) -> str:
        return f"<{self.headline}: {self.explanation}>"


def severity(record: Record) -> tuple[bool, int, float]:
    """Sorts the worst deciding record first."""
    return not record.decides, WORST_FIRST.index(record.outcome), record.value or 0.0


def combine(
    records: Sequence[Record], *, whole_session: bool, maybe_incomplete: bool = False, reasons: Sequence["Reason"] = ()
) -> Result:
    """The worst deciding record gives the outcome and the label."""
    ranked = sorted(records, key=severity)
    deciding = [record for record in ranked if record.decides]
    remarks = []
    if whole_session and maybe_incomplete:
        remarks.append("The event is close to the 6 MB limit and may have lost turns, so it cannot pass.")
    if whole_session and len(records) > 1:
        remarks.append(_tally(records))
    if not deciding:
        # With nothing deciding, an outage must still show.
        deciding = [record for record in ranked if record.outcome == "ERROR"]
        remarks.append("No question decides: each is in shadow mode, or decides only when it fails.")

    worst = deciding[0] if deciding else None
    outcome: Outcome = worst.outcome if worst else "NOT_APPLICABLE"
    label = value = None
    if worst and outcome in ("PASS", "UNCERTAIN", "FAIL"):
        label = worst.cause or worst.label
        value = _value(deciding, as_share=whole_session and len(records) > 1)
    if whole_session and maybe_incomplete and outcome in ("PASS", "NOT_APPLICABLE", "SKIPPED"):
        outcome, label = "UNCERTAIN", TEXT_CUT

    lines = [describe(record, located=whole_session) for record in ranked[:_LISTED]]
    first = 1 if outcome == "ERROR" else 0  # an error's cause and cure lead
    lines[first:first] = remarks
    return Result(
        outcome=outcome,
        label=label,
        value=value,
        explanation=_within_limit(lines, max(0, len(records) - _LISTED), _footer(ranked)),
        error_code=worst.error_code if worst and outcome == "ERROR" else None,
        records=tuple(records),
        session_id=records[0].session_id if records else None,
        reasons=tuple(reasons),
    )


def _value(deciding: Sequence[Record], *, as_share: bool) -> float:
    if not as_share:
        return min(record.value for record in deciding if record.value is not None)
    checks = [record for record in deciding if record.outcome in _CHECKS]
    return sum(record.outcome == "PASS" for record in checks) / len(checks)


def standing(record: Record) -> str:
    """What follows a question's name if the record decides nothing."""
    if record.decides:
        return ""
    return " (shadow)" if record.shadow else " (advisory)"


def _tally(records: Sequence[Record]) -> str:
    counts: dict[str, Counter[str]] = {}
    for record in records:
        counts.setdefault(record.question + standing(record), Counter())[record.outcome] += 1
    listed = []
    for name, count in counts.items():
        outcomes = ", ".join(f"{count[outcome]} {outcome}" for outcome in WORST_FIRST if count[outcome])
        listed.append(f"{name} {outcomes}")
    return "; ".join(listed) + "."


def _place(record: Record) -> str:
    if record.span_id:
        return f"span {record.span_id}"
    return f"trace {record.trace_id}" if record.trace_id else "session"


def describe(record: Record, *, located: bool = False) -> str:
    """One record in a line, with no trace text."""
    head = record.question + (f" on {_place(record)}" if located else "") + standing(record)
    if record.in_code:
        return f"{head}: {record.outcome}:{record.label}; {record.reason}; record {record.id}."
    if record.probabilities is None:
        return f"{head}: {record.outcome}: {record.reason}."
    likeliest = sorted(record.probabilities.items(), key=lambda pair: -pair[1])[:8]
    at = f"pass>={_threshold(record.pass_at)} fail>={_threshold(record.fail_at)}"
    parts = [
        f"{head}: {record.outcome}:{record.cause or record.label}",
        ", ".join(f"{label}={p:.2f}" for label, p in likeliest),
        f"{at} ({'calibrated' if record.calibrated else 'uncalibrated'})",
        *_notes(record),
        f"record {record.id}",
    ]
    return "; ".join(parts) + "."


def _threshold(p: float | None) -> str:
    return "never" if p is None else f"{p:g}"


def _notes(record: Record) -> list[str]:
    found = [*place_notes(record), *cut_notes(record)]
    if count := len(record.unsupported_figures):
        found.append(f"{count} of the answer's amounts, dates or ids occur nowhere in the evidence")
    return found


def place_notes(record: Record) -> list[str]:
    """Which sentence, rule or item decided."""
    found = []
    if pointer := record.pointer:
        found.append(f"{pointer.kind} {pointer.number} of {pointer.count} in the {pointer.field.replace('_', ' ')}")
    if record.item is not None:
        found.append(f"{record.item_name} {record.item} of {record.item_count}, p={record.p_pass:.2f}")
    return found


def cut_notes(record: Record) -> list[str]:
    """What the model was not shown, and whether that changed the outcome."""
    found = []
    if record.cut:
        sizes = (f"{name} ({_size_of_cut(count)})" for name, count in record.cut.items())
        found.append(f"truncated: cut from {', '.join(sizes)}")
    if held_back(record):
        found.append("UNCERTAIN because the text left out could overturn the verdict")
    return found


def _size_of_cut(characters: int) -> str:
    return f"{characters:,} characters" if characters else "repeats, or text that is unrecorded or too far back"


def held_back(record: Record) -> bool:
    """Whether the record is UNCERTAIN only because text was left out."""
    if record.outcome != "UNCERTAIN" or record.p_pass is None or record.p_fail is None:
        return False
    return reaches_a_threshold(record.p_pass, record.p_fail, Thresholds(record.pass_at, record.fail_at))


def _footer(records: Sequence[Record]) -> str:
    models = dict.fromkeys(record.model for record in records if record.model)
    return f"Model: {', '.join(models)}."[:300] if models else ""


def _within_limit(lines: list[str], unlisted: int, footer: str) -> str:
    room = MAX_TEXT - len(footer) - 50
    kept = [lines[0][:room]] if lines else ["There is nothing to judge."]
    for line in lines[1:]:
        if sum(map(len, kept)) + len(kept) + len(line) > room:
            break
        kept.append(line)
    more = len(lines) - len(kept) + unlisted
    if more > 0:
        kept.append(f"{more} more in the store.")
    return "\n".join(filter(None, (*kept, footer)))
