"""Whether recent records still look like those at calibration."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import fisher_exact, ks_2samp

from decision_eval.analysis.rows import Row, current_rows, one_per_group, require_rows, traffic
from decision_eval.base.errors import ConfigError
from decision_eval.questions.calibration import Baseline, Calibration
from decision_eval.questions.config import Config
from decision_eval.records.record import Query, timestamp
from decision_eval.records.verdict import FLAGGED, Thresholds, thresholds_of
from decision_eval.store.protocol import Store

FALSE_ALARM_RATE = 0.05  # for one run of `drift`, over all its questions and tests
MIN_SESSIONS = 20
_TESTS = 3  # for each question
_BINS = 10
_MOST_VERSIONS = 200


class Drift(NamedTuple):
    status: Literal["steady", "needs_labels", "too_few_records", "uncalibrated"]
    reasons: list[str]
    sessions: int = 0
    p_values: dict[str, float] | None = None


def snapshot(rows: Sequence[Row], at: Thresholds) -> Baseline:
    """One row of each session is counted, so that the counts are of independent items."""
    drawn = one_per_group(rows)
    bins = [min(_BINS - 1, int(row.p_pass * _BINS)) for row in drawn]
    versions = sorted({row.setup.agent_version for row in rows if row.setup.agent_version})
    return Baseline(
        until=timestamp(max(row.time for row in rows)),
        values=tuple(np.bincount(bins, minlength=_BINS).tolist()),
        flagged=sum(row.outcome_at(at) in FLAGGED for row in drawn),
        truncated=sum(row.setup.truncated for row in drawn),
        agent_versions=tuple(versions[-_MOST_VERSIONS:]),
    )


def drift_by_question(store: Store, query: Query, config: Config, only: Sequence[str]) -> dict[str, Drift]:
    rows = require_rows(current_rows(traffic(store, query), config, only))
    calibrations = {title: _calibration_in_use(own, config) for title, own in rows.items()}
    calibrated = sum(calibration is not None for calibration in calibrations.values())
    if not calibrated:
        raise ConfigError("no question with records has a calibration to compare with; do `calibrate --write` first")
    return {
        title: drift(own, calibrations[title], questions=calibrated, all_recent=query.since is not None)
        for title, own in rows.items()
    }


def _calibration_in_use(rows: Sequence[Row], config: Config) -> Calibration | None:
    """That of the model which answered last, or else any, so that a change of model shows."""
    newest = max(rows, key=lambda row: (row.by_model, row.made_at)).setup
    question = config.question(newest.question, newest.level)
    if question is None or not question.calibrations:
        return None
    return question.calibration_for(newest.model) or question.calibrations[-1]


def drift(rows: Sequence[Row], calibration: Calibration | None, *, questions: int, all_recent: bool) -> Drift:
    """So many `questions` share the false alarms.

    Unless the rows are `all_recent`, those of traces from before the calibration are set aside.
    """
    if calibration is None or calibration.baseline is None:
        return Drift("uncalibrated", ["there is no calibration to compare with"])
    then = calibration.baseline
    calibrated_until = datetime.fromisoformat(then.until).timestamp()
    by_model = [row for row in rows if row.by_model]
    recent = [row for row in by_model if all_recent or row.time > calibrated_until]

    # An old trace that was judged again shows a change of judge as well as a recent one does.
    made_last = [max(by_model, key=lambda row: row.made_at)] if by_model else []
    reasons = _changes_of_judge([*recent, *made_last], calibration) + _changes_of_agent(recent, then)

    judge = (calibration.model, calibration.fingerprint)
    comparable = [row for row in recent if (row.setup.model, row.setup.fingerprint) == judge]
    sessions = len({row.group for row in comparable})
    if sessions < MIN_SESSIONS:
        if reasons:
            return Drift("needs_labels", reasons, sessions)
        return Drift("too_few_records", [f"{sessions} recent sessions; comparing rates needs {MIN_SESSIONS}"], sessions)

    tests = _tests(then=then, now=snapshot(comparable, thresholds_of(calibration)))
    reasons += [test.change for test in tests.values() if test.p_value < FALSE_ALARM_RATE / (_TESTS * questions)]
    p_values = {name: test.p_value for name, test in tests.items()}
    return Drift("needs_labels" if reasons else "steady", reasons, sessions, p_values)


def _changes_of_judge(rows: Sequence[Row], calibration: Calibration) -> list[str]:
    others = dict.fromkeys(row.setup.model for row in rows if row.setup.model != calibration.model)
    found = [f"the model is now {model}, not {calibration.model}" for model in others]
    if any(row.setup.fingerprint != calibration.fingerprint for row in rows):
        found.append("the question's wording, policy or budget has changed")
    return found


def _changes_of_agent(rows: Sequence[Row], then: Baseline) -> list[str]:
    versions = (row.setup.agent_version for row in rows)
    new = Counter(version for version in versions if version and version not in then.agent_versions)
    if not new:
        return []
    return [f"the agent has a new version: {', '.join(version for version, _ in new.most_common(3))}"]


class _Test(NamedTuple):
    p_value: float
    change: str


def _tests(*, then: Baseline, now: Baseline) -> dict[str, _Test]:
    """By the names that `drift --json` gives their p-values."""
    total_then, total_now = sum(then.values), sum(now.values)

    def of_share(name: str, *, count_then: int, count_now: int) -> _Test:
        table = [[count_then, total_then - count_then], [count_now, total_now - count_now]]
        change = f"{name} went from {count_then / total_then:.0%} to {count_now / total_now:.0%}"
        return _Test(float(fisher_exact(table).pvalue), change)

    # On binned values, with their many ties, this test errs on the quiet side.
    spread = ks_2samp(np.repeat(range(_BINS), then.values), np.repeat(range(_BINS), now.values), method="asymp")
    return {
        "probabilities": _Test(float(spread.pvalue), "the probabilities are distributed differently"),
        "flag rate": of_share("flag rate", count_then=then.flagged, count_now=now.flagged),
        "truncation": of_share("the share of cut states", count_then=then.truncated, count_now=now.truncated),
    }
