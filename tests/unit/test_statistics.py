"""The promises of `calibrate` and `drift`, in seeded simulations where the truth is known."""

import json

import numpy as np
import pytest
from scipy import special
from scipy.stats import binom
from sklearn.metrics import roc_auc_score

from benchmarks.trust import escapes
from decision_eval.analysis import stats
from decision_eval.analysis.drift import FALSE_ALARM_RATE, drift, snapshot
from decision_eval.analysis.rows import Row, Setup, one_per_group
from decision_eval.analysis.thresholds import Score, choose, labels_needed
from decision_eval.questions.calibration import Calibration
from decision_eval.records.verdict import Thresholds

TRIALS = 500
# More misses than this would be too many for a promise that holds in 95% of trials.
MOST_MISSES = binom.ppf(0.99, TRIALS, 0.05)
JUDGES = {
    "calibrated": special.expit,
    "compressed": lambda odds: 0.3 + 0.42 * special.expit(odds),
    "overconfident": lambda odds: special.expit(2.5 * odds),
    "two decimals": lambda odds: special.expit(odds).round(2),
}
SETUP = Setup(question="q", level="TRACE", outcome="PASS", fingerprint="f", model="m", pass_at=0.7, fail_at=0.7)


def at_five_percent(good, bad):
    return choose(good=good, bad=bad, max_false_pass=0.05, max_false_fail=0.05)


def world(rng, sessions, turns=4, shift=0.0):
    """Log-odds of being good, which the turns of a session mostly share, and whether each turn is good."""
    odds = (rng.normal(0.8 + shift, 2.6, (sessions, 1)) + rng.normal(0, 1, (sessions, turns))).ravel()
    return odds, rng.random(odds.size) < special.expit(odds), np.repeat(np.arange(sessions), turns)


def rows_of(rng, scores, sessions, time=0):
    targets = rng.integers(2**62, size=len(scores)).tolist()
    columns = zip(targets, map(str, sessions.tolist()), scores.tolist(), strict=True)
    return [
        Row(str(n), target, group, group, time, 0, p, 1 - p, 0, SETUP) for n, (target, group, p) in enumerate(columns)
    ]


@pytest.mark.parametrize("judge", JUDGES)
@pytest.mark.slow
def test_the_promised_rates_hold_on_correlated_turns(judge):
    rng = np.random.default_rng(1)
    odds, good, _ = world(rng, 100_000)
    truth_good, truth_bad = np.sort(JUDGES[judge](odds[good])), np.sort(JUDGES[judge](odds[~good]))
    misses, usable = np.zeros(2), 0
    for _ in range(TRIALS):
        odds, good, sessions = world(rng, 300)
        drawn = one_per_group(rows_of(rng, JUDGES[judge](odds), sessions))
        pass_at, fail_at = at_five_percent(
            good=[Score(row.p_pass, row.p_fail) for row in drawn if good[int(row.id)]],
            bad=[Score(row.p_pass, row.p_fail) for row in drawn if not good[int(row.id)]],
        )
        usable += bool(pass_at and fail_at)
        false_pass = 1 - np.searchsorted(truth_bad, pass_at or 2) / len(truth_bad)
        false_fail = np.searchsorted(truth_good, 1 - (fail_at or 2), "right") / len(truth_good)
        misses += [false_pass > 0.05, false_fail > 0.05]
    print(f"{judge}: promise kept in {1 - misses / TRIALS} of trials; {usable} usable")
    assert misses.max() <= MOST_MISSES
    assert usable > 0.9 * TRIALS


@pytest.mark.slow
@pytest.mark.parametrize("bad_share", [0.01, 0.04, 0.12])
def test_the_escape_promise_holds_on_300_labels(bad_share):
    given, held, passing = escapes(bad_share, TRIALS)
    assert (given, held >= 0.95, passing > 0.5) == (1, True, True)


@pytest.mark.parametrize("p", [0, 0.5, 0.93, 1])
def test_a_constant_judge_gets_no_threshold(p):
    assert at_five_percent([Score(p, 1 - p)] * 500, [Score(p, 1 - p)] * 500) == (None, None)


def test_59_flawless_items_support_five_percent_and_58_do_not():
    good, bad = [Score(0.9, 0.1)] * 59, [Score(0.2, 0.8)] * 59
    assert labels_needed(0.05) == 59
    assert at_five_percent(good, bad) == (0.55, 0.45)
    assert at_five_percent(good, bad[:58])[0] is None


def test_intervals_cover_the_truth_when_turns_are_correlated():
    rng = np.random.default_rng(2)
    truth = world(rng, 200_000)[1].mean()
    estimates = (
        stats.rate(list(good), list(sessions)) for _, good, sessions in (world(rng, 40, 20) for _ in range(TRIALS))
    )
    assert sum(not low <= truth <= high for _, low, high in estimates) <= MOST_MISSES


def test_the_corrected_rate_undoes_the_judges_error():
    # 10% are bad; the judge flags 90% of those and 20% of the rest.
    value, low, high = stats.corrected_rate((2700, 10_000), (200, 1000), (900, 1000))
    assert (value, low < 0.1 < high) == (pytest.approx(0.1), True)
    assert stats.corrected_rate((50, 100), (50, 100), (52, 100)) is None


def test_auroc_agrees_with_scikit_learn_on_ties():
    odds, good, _ = world(np.random.default_rng(3), 100)
    assert stats.auroc(good, odds.round()) == pytest.approx(roc_auc_score(good, odds.round()))


def test_deciders_published_metrics_are_reproduced(corpus):
    rows = [json.loads(line) for line in (corpus / "recorded/decider_v19_jevbench.jsonl").read_text().splitlines()]
    given = [row.get("probabilities") or {"True": row["noul"], "False": 1 - row["noul"]} for row in rows]
    truths = [str(row["gold"]) for row in rows]
    right = np.array([max(p, key=p.get) == truth for p, truth in zip(given, truths, strict=True)], dtype=float)
    assert right.sum() == 65
    assert stats.brier(given, truths).mean() == pytest.approx(0.2006694338888889)
    assert stats.ece(np.array([max(p.values()) for p in given]), right) == pytest.approx(0.1714166666666667)


@pytest.mark.parametrize(("shift", "trials", "least", "most"), [(0, TRIALS, 0, FALSE_ALARM_RATE), (-1.5, 50, 0.9, 1)])
@pytest.mark.slow
def test_drift_keeps_its_false_alarm_rate_and_finds_a_shift(shift, trials, least, most):
    rng, alarms = np.random.default_rng(4), 0
    for _ in range(trials):
        (then, _, sessions), (now, _, _) = world(rng, 200), world(rng, 200, shift=shift)
        baseline = snapshot(rows_of(rng, special.expit(then), sessions), Thresholds(0.7, 0.7))
        calibration = Calibration(model="m", fingerprint="f", pass_at=0.7, fail_at=0.7, baseline=baseline)
        alarms += (
            drift(rows_of(rng, special.expit(now), sessions, 9), calibration, questions=1, all_recent=False).status
            != "steady"
        )
    print(f"shift {shift}: {alarms} alarms in {trials}")
    assert least <= alarms / trials <= most
