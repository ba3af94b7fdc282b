"""How many flagged checks to allow a release, given how often its calibrated judge errs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.stats import betabinom

from decision_eval.analysis.rows import Row
from decision_eval.analysis.stats import effective_counts
from decision_eval.questions.calibration import Calibration

_COUNTED = ("PASS", "UNCERTAIN", "FAIL")  # the order of a calibration's counts


class Allowance(NamedTuple):
    checks: int
    share_caught: float  # of bad items, the share that the judge flags


def allowance(
    rows: Sequence[Row], calibration: Calibration, *, bad_items: int, outcomes: Sequence[str], alarm_rate: float
) -> Allowance:
    """How many of these outcomes a release with so many bad items shows at most, in all but `alarm_rate` of its runs.

    That is the bad items that the judge catches, and the good ones that it flags by mistake.
    """
    good_flagged = _count(calibration.good, outcomes)
    good_passed = sum(calibration.good) - good_flagged
    share_caught = _count(calibration.bad, outcomes) / sum(calibration.bad) if sum(calibration.bad) else 1.0

    # Checks of one session tend to be flagged together, so they count as fewer, larger trials.
    _, independent = effective_counts([row.setup.outcome in outcomes for row in rows], [row.group for row in rows])
    checks_a_trial = len(rows) / independent
    trials = math.ceil(max(0, len(rows) - bad_items) / checks_a_trial)
    false_flags = betabinom.ppf(1 - alarm_rate, trials, good_flagged + 0.5, good_passed + 0.5) if trials else 0

    checks = math.ceil(bad_items * share_caught) + int(false_flags * checks_a_trial)
    return Allowance(checks=checks, share_caught=share_caught)


def _count(counts: Sequence[int], outcomes: Sequence[str]) -> int:
    return sum(count for outcome, count in zip(_COUNTED, counts, strict=True) if outcome in outcomes)
