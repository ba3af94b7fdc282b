"""Thresholds with a finite-sample guarantee.

Candidates are tested from the strictest on, each with an exact binomial bound, stopping at the first that fails
(fixed-sequence testing, arXiv 2407.18370). Errors only grow as a threshold falls, so this comes to placing it just
above the scores of all but the few items that the bound allows to reach it.

The items must be independent and drawn uniformly.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from decision_eval.analysis.stats import CONFIDENCE

_STEP = 10_000  # thresholds have four decimals


class Score(NamedTuple):
    p_pass: float
    p_fail: float


def labels_needed(max_rate: float) -> int:
    """The fewest items that can support a rate, which they do if none is misjudged."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - max_rate))


def lowest_safe(scores: Sequence[float], max_rate: float) -> float | None:
    """The lowest threshold that, with 95% confidence, at most `max_rate` of such items reach."""
    chance_of_so_few = binom.cdf(np.arange(len(scores)), len(scores), max_rate)
    may_reach = int(np.sum(chance_of_so_few <= 1 - CONFIDENCE)) - 1  # how many of these items
    if may_reach < 0:
        return None
    highest_below = sorted(scores, reverse=True)[may_reach]
    threshold = (math.floor(highest_below * _STEP + 1e-6) + 1) / _STEP
    return threshold if threshold <= 1 else None


def choose(
    *, good: Sequence[Score], bad: Sequence[Score], max_false_pass: float, max_false_fail: float
) -> tuple[float | None, float | None]:
    """`pass_at` and `fail_at`. One that the labels cannot support, or that nothing reaches rightly, is None."""
    pass_at = lowest_safe([score.p_pass for score in bad], max_false_pass)
    fail_at = lowest_safe([score.p_fail for score in good], max_false_fail)
    if pass_at and good and not any(score.p_pass >= pass_at for score in good):
        pass_at = None
    if fail_at and bad and not any(score.p_fail >= fail_at for score in bad):
        fail_at = None
    if pass_at and fail_at and pass_at + fail_at < 1:
        # The two overlap. Raising both keeps both promises and makes fewer mistakes, so meet in the middle.
        middle = round((pass_at + 1 - fail_at) / 2, 4)
        raised = (max(pass_at, middle), max(fail_at, round(1 - middle, 4)))
        if _uncertain([*good, *bad], *raised) <= _uncertain([*good, *bad], pass_at, fail_at):
            return raised
    return pass_at, fail_at


def choose_for_escape(
    *, good: Sequence[Score], bad: Sequence[Score], max_escape: float, max_false_fail: float, floor: tuple[float, float]
) -> tuple[float | None, float | None]:
    """`pass_at` such that at most `max_escape` of all items are bad and reach it, and `fail_at`.

    A few bad items say little about how bad ones score, so neither threshold goes below its `floor`.
    """
    never = [-1.0] * len(good)  # a good item cannot escape, whatever its score
    pass_at = lowest_safe([*(score.p_pass for score in bad), *never], max_escape)
    fail_at = lowest_safe([score.p_fail for score in good], max_false_fail)
    least_pass_at, least_fail_at = floor
    if pass_at is not None:
        pass_at = max(pass_at, least_pass_at)
    if fail_at is not None:
        fail_at = max(fail_at, least_fail_at)
    return pass_at, fail_at


def _uncertain(scores: Sequence[Score], pass_at: float, fail_at: float) -> int:
    return sum(score.p_pass < pass_at and score.p_fail < fail_at for score in scores)
