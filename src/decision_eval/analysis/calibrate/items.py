"""Labelled items, and what thresholds make of them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from decision_eval.analysis import stats
from decision_eval.analysis.labels import Labelled
from decision_eval.analysis.rows import Row, Slimmer
from decision_eval.analysis.stats import Estimate
from decision_eval.questions.model import Question
from decision_eval.records.record import Record
from decision_eval.records.verdict import Outcome, Thresholds

_CONFIDENT = 0.8
_MOST_MISTAKES = 20


class LabelledItem(NamedTuple):
    row: Row
    record: Record
    truth: str
    good: bool  # its true label may pass; for a routing question, the model chose it


class Mistake(NamedTuple):
    id: str
    session_id: str
    truth: str
    label: str | None
    probability: float
    evidence_truncated: bool


class Rates(NamedTuple):
    """What thresholds do to some items. `good` and `bad` count PASS, UNCERTAIN and FAIL."""

    items: int
    good: tuple[int, int, int]
    bad: tuple[int, int, int]
    false_pass: Estimate | None  # of the bad items
    false_fail: Estimate | None  # of the good items
    review: Estimate | None  # the share of all items that is UNCERTAIN


def items_of(labelled: Sequence[Labelled]) -> list[LabelledItem]:
    """Those with a majority and a model's probabilities, from the model and wording that were used last."""
    usable = [entry for entry in labelled if entry.label and entry.record.answers]
    if not usable:
        return []
    newest = max(usable, key=lambda entry: (entry.is_current, entry.record.made_at)).record
    slim, items = Slimmer(), []
    for entry in usable:
        record, truth = entry.record, entry.label
        if truth and (record.model, record.fingerprint) == (newest.model, newest.fingerprint):
            good = _is_good(truth, record, entry.question)
            items.append(LabelledItem(row=slim(record), record=record, truth=truth, good=good))
    return items


def _is_good(truth: str, record: Record, question: Question) -> bool:
    if question.routing:
        return truth == record.label
    return question.roles[truth] in ("pass", "not_applicable")


def rates(items: Sequence[LabelledItem], at: Thresholds) -> Rates:
    good = [item for item in items if item.good]
    bad = [item for item in items if not item.good]
    return Rates(
        items=len(items),
        good=_counts(good, at),
        bad=_counts(bad, at),
        false_pass=_share_with("PASS", bad, at),
        false_fail=_share_with("FAIL", good, at),
        review=_share_with("UNCERTAIN", items, at),
    )


def _outcome(item: LabelledItem, at: Thresholds) -> Outcome:
    outcome = item.row.outcome_at(at)
    return "PASS" if outcome == "NOT_APPLICABLE" else outcome


def _counts(items: Sequence[LabelledItem], at: Thresholds) -> tuple[int, int, int]:
    counts = Counter(_outcome(item, at) for item in items)
    return counts["PASS"], counts["UNCERTAIN"], counts["FAIL"]


def _share_with(outcome: Outcome, items: Sequence[LabelledItem], at: Thresholds) -> Estimate | None:
    return stats.rate([_outcome(item, at) == outcome for item in items], [item.row.group for item in items])


def confident_mistakes(items: Sequence[LabelledItem], at: Thresholds) -> list[Mistake]:
    """Items on the wrong side by a high probability, or by enough to reach a threshold."""
    found = []
    for item in items:
        if item.good:
            p_wrong, threshold = item.row.p_fail, at.fail_at
        else:
            p_wrong, threshold = item.row.p_pass, at.pass_at
        if p_wrong >= max(0.5, min(_CONFIDENT, threshold or 1)):
            mistake = Mistake(
                id=item.record.id,
                session_id=item.record.session_id,
                truth=item.truth,
                label=item.record.label,
                probability=p_wrong,
                evidence_truncated=item.record.evidence_truncated,
            )
            found.append(mistake)
    return sorted(found, key=lambda mistake: -mistake.probability)[:_MOST_MISTAKES]
