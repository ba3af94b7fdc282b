"""From labelled items to thresholds, with the figures that go with them."""

from collections.abc import Sequence

from decision_eval.analysis import stats
from decision_eval.analysis.calibrate import advice, agreement
from decision_eval.analysis.calibrate.items import LabelledItem, confident_mistakes, rates
from decision_eval.analysis.calibrate.result import Calibrated
from decision_eval.analysis.labels import Labelled
from decision_eval.analysis.promises import Demand, Promise
from decision_eval.analysis.rows import one_per_group
from decision_eval.analysis.stats import Estimate
from decision_eval.analysis.thresholds import Score
from decision_eval.questions.model import Question
from decision_eval.records.record import Record
from decision_eval.records.verdict import Thresholds

_BAD_TO_TELL_FROM_CHANCE = 20


def calibrate(labelled: Sequence[Labelled], items: Sequence[LabelledItem], demand: Demand) -> Calibrated:
    """`items` are the `items_of(labelled)`, and there is at least one."""
    question, record = labelled[0].question, items[0].record
    drawn = {row.id for row in one_per_group(item.row for item in items)}
    independent = [item for item in items if item.row.id in drawn]
    good = [_score(item) for item in independent if item.good]
    bad = [_score(item) for item in independent if not item.good]

    promise = demand.promise(len(bad))
    auroc = agreement.auroc(items)
    by_chance = _is_no_better_than_chance(auroc, promise, bad_items=len(bad))
    at = Thresholds(pass_at=None, fail_at=None, calibrated=True)
    if not by_chance:
        at = promise.thresholds(good=good, bad=bad, shipped=_shipped(question, record))
        at = at._replace(trust_cut_states=_holds_on_cut_states(independent, promise, at))

    needed = demand.more_labels_needed(good=len(good), bad=len(bad))
    if question.routing:  # nothing can FAIL
        needed["good"] = 0
    with_majority = [entry for entry in labelled if entry.label]
    for_the_model = [entry for entry in with_majority if not entry.record.in_code]
    on_independent = rates(independent, at)
    labellers = agreement.between_labellers(labelled, question.labels)
    model = agreement.with_labels(items, question.labels)
    result = Calibrated(
        pass_at=at.pass_at,
        fail_at=at.fail_at,
        level=question.level,
        model=record.model,
        fingerprint=record.fingerprint,
        labelled=len(labelled),
        set_aside=len(labelled) - len(with_majority),
        left_out=len(for_the_model) - len(items),
        earlier_wording=not any(entry.is_current for entry in labelled if entry.record is record),
        promise=promise.name if at.pass_at else None,
        max_false_pass=promise.max_false_pass,
        max_escape=promise.max_escape,
        max_false_fail=promise.max_false_fail,
        bad_caught=_complement(on_independent.false_pass),
        independent=on_independent,
        all_items=rates(items, at),
        cut_states=rates(_cut(items), at),
        trust_cut_states=at.trust_cut_states,
        more_labels_needed=needed,
        labeller_agreement=labellers.share,
        labeller_kappa=labellers.kappa,
        agreement=model.share,
        kappa=model.kappa,
        auroc=auroc,
        brier=agreement.brier(items),
        ece=agreement.ece(items),
        confusion=agreement.confusion(items, question.labels),
        confident_mistakes=confident_mistakes(items, at),
    )
    result.warnings = advice.warnings(result, question, demand, by_chance=by_chance)
    return result


def _score(item: LabelledItem) -> Score:
    return Score(p_pass=item.row.p_pass, p_fail=item.row.p_fail)


def _cut(items: Sequence[LabelledItem]) -> list[LabelledItem]:
    return [item for item in items if item.row.setup.truncated]


def _is_no_better_than_chance(auroc: Estimate | None, promise: Promise, *, bad_items: int) -> bool:
    """A handful of bad items cannot show that a judge beats chance, and the escape promise does not rest on it."""
    if auroc is None or (promise.max_false_pass is None and bad_items < _BAD_TO_TELL_FROM_CHANCE):
        return False
    lowest = auroc.value if auroc.low is None else auroc.low
    return lowest <= 0.5


def _shipped(question: Question, record: Record) -> tuple[float, float]:
    """The uncalibrated `pass_at` and `fail_at`. The user's own replace them, `pass_at` only if it is higher."""
    pass_at, fail_at = record.shipped_at or (record.pass_at or 1, record.fail_at or 1)
    return max(pass_at, question.pass_at or 0), question.fail_at or fail_at


def _holds_on_cut_states(independent: Sequence[LabelledItem], promise: Promise, at: Thresholds) -> bool:
    """Whether the items with cut states support the stronger promise by themselves."""
    if promise.max_false_pass is None or promise.max_escape is not None:
        return False
    trusting = rates(_cut(independent), at._replace(trust_cut_states=True))
    bad_passed, _, _ = trusting.bad
    _, _, good_failed = trusting.good
    false_pass = stats.upper_bound(count=bad_passed, total=sum(trusting.bad))
    false_fail = stats.upper_bound(count=good_failed, total=sum(trusting.good))
    return false_pass <= promise.max_false_pass and false_fail <= promise.max_false_fail


def _complement(share: Estimate | None) -> Estimate | None:
    if share is None:
        return None
    return Estimate(value=1 - share.value, low=1 - (share.high or 0), high=1 - (share.low or 0))
