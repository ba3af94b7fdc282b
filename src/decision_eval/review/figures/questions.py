"""The figures and charts of each question."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from decision_eval.analysis import stats
from decision_eval.analysis.calibrate import LabelledItem, items_of, rates
from decision_eval.analysis.labels import Labelled
from decision_eval.analysis.rows import Row, Setup
from decision_eval.questions.config import Config
from decision_eval.questions.model import Question
from decision_eval.records.verdict import FLAGGED, Thresholds, thresholds_of
from decision_eval.review.calibrated import calibration_of
from decision_eval.review.entries import label_of
from decision_eval.review.figures import plots
from decision_eval.review.figures.slices import Slice, flag_rate, slices_of
from decision_eval.review.run import Run


class QuestionFigures(NamedTuple):
    title: str
    question: Question | None  # None if it is no longer configured
    setup: Setup  # of the newest answer
    models: list[str]
    sessions: int
    labels: list[tuple[tuple[str, str], int]]  # each outcome and reason, with its count
    flagged: stats.Estimate | None
    corrected: stats.Estimate | None
    labelled: int
    outdated_labels: int  # left out, since their answers are to an earlier wording
    charts: dict[str, str]
    slices: dict[str, list[Slice]]


def question_figures(
    run: Run, labelled: Mapping[str, Sequence[Labelled]], by: Sequence[str] = ()
) -> dict[str, QuestionFigures]:
    sessions: Counter[str] = Counter()
    for entry in run.entries:
        sessions.update({kind.title for kind in entry.kinds})
    return {title: _figures(title, run, labelled.get(title, ()), by=by, sessions=sessions[title]) for title in run.rows}


def label_charts(items: Sequence[LabelledItem]) -> dict[str, str]:
    return {
        "How often the model is right, by how sure it is": plots.reliability(items),
        "Mistakes left, if people check the least sure": plots.error_against_review(items),
    }


def _figures(
    title: str, run: Run, labelled: Sequence[Labelled], *, by: Sequence[str], sessions: int
) -> QuestionFigures:
    columns = run.columns[title]
    scored = columns.scored()
    answered = columns.by_model()
    rows = run.rows[title]
    setup = next((row.setup for row in rows if row.by_model), rows[0].setup)
    items = items_of([entry for entry in labelled if entry.is_current])
    labels: Counter[tuple[str, str]] = Counter()
    for each, count in columns.counts().items():
        labels[each.outcome, label_of(each)] += count
    charts = {"Outcomes over time": plots.over_time(columns)}
    if answered.size:
        charts["How sure the model was"] = plots.histogram(answered, Thresholds(setup.pass_at, setup.fail_at))
    if items:
        charts |= label_charts(items)
    return QuestionFigures(
        title=title,
        question=run.config.question(setup.question, setup.level),
        setup=setup,
        models=sorted({each.model for each in answered.counts() if each.model}),
        sessions=sessions,
        labels=labels.most_common(),
        flagged=flag_rate(scored),
        corrected=_corrected(rows, setup, items, run.config),
        labelled=len(items),
        outdated_labels=sum(not entry.is_current for entry in labelled if entry.record.answers),
        charts=charts,
        slices=slices_of(scored, by),
    )


def _corrected(
    rows: Sequence[Row], setup: Setup, items: Sequence[LabelledItem], config: Config
) -> stats.Estimate | None:
    """The share that is truly bad. The model's errors are known only for its labelled wording and thresholds."""
    calibration = calibration_of(setup, config)
    at = thresholds_of(calibration) if calibration else Thresholds(setup.pass_at, setup.fail_at)
    if items:
        on_labels = rates(items, at)
        judge = (items[0].record.model, items[0].record.fingerprint)
        good, bad = on_labels.good, on_labels.bad
    elif calibration:
        judge = (calibration.model, calibration.fingerprint)
        good, bad = calibration.good, calibration.bad
    else:
        return None
    same = [row for row in rows if row.by_model and (row.setup.model, row.setup.fingerprint) == judge]
    if not same:
        return None
    seen = stats.effective_counts([row.outcome_at(at) in FLAGGED for row in same], [row.group for row in same])
    return stats.corrected_rate(seen, good=_flagged_of_all(good), bad=_flagged_of_all(bad))


def _flagged_of_all(counts: Sequence[int]) -> tuple[int, int]:
    passed, uncertain, failed = counts
    return uncertain + failed, passed + uncertain + failed
