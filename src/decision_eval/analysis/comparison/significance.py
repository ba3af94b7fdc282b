"""One permutation test over all measures together, with scenarios as the units (Westfall and Young's max-T).

If nothing changed, a scenario's two runs could as well be swapped. The test swaps them at random, and asks how often
the largest rise among the measures is as large as the one seen. So the false alarm rate holds over all of them at once,
however they are related, and a judge's bias towards a scenario cancels.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.stats import permutation_test

from decision_eval.analysis.stats import Floats

FALSE_ALARM_RATE = 0.04  # of a promised 5%; the rest is for the checks of coverage and of small suites
FAR_BEYOND_CHANCE = 0.001  # the p-value that each of those checks needs
# The first measure is the sum of the questions, where most regressions show best. Every other one starts this many
# standard errors behind it, so that most of the false alarms are spent on the first.
_HANDICAP = 0.75
_OUT_OF_THE_RACE = 1e9
_RESAMPLES = 4999
_CELLS_AT_ONCE = 2_000_000


def paired_p_values(rises: Floats) -> Floats:
    """`rises` has a row for each scenario and a column for each measure.

    For each measure: the chance that luck alone gives any of the measures a rise as large as its own.
    """
    rises = rises[rises.any(axis=1)]
    if len(rises) < 2:
        return np.ones(rises.shape[1])
    standard_errors = np.sqrt((rises**2).sum(axis=0))
    scaled = rises / np.where(standard_errors > 0, standard_errors, 1)
    handicaps = _handicaps(standard_errors)

    def largest_rise(directions: Floats, axis: int) -> Floats:
        """A direction of -1 swaps that scenario's two runs."""
        return np.asarray((directions @ scaled - handicaps).max(axis=-1))

    unswapped = np.ones(len(rises))
    return _p_values((unswapped,), largest_rise, kind="samples", seen=scaled.sum(axis=0) - handicaps)


def unpaired_p_values(*, before: Floats, after: Floats) -> Floats:
    """The same for two samples of different scenarios, which are shuffled between the two."""
    both = np.vstack((before, after))
    if min(len(before), len(after)) < 2:
        return np.ones(both.shape[1])
    standard_errors = both.std(axis=0) * np.sqrt(len(before) * len(after) / len(both))
    standard_errors[standard_errors < 1e-12] = 0
    scaled = (both - both.mean(axis=0)) / np.where(standard_errors > 0, standard_errors, 1)
    handicaps = _handicaps(standard_errors)

    def largest_rise(earlier: NDArray[np.intp], later: NDArray[np.intp], axis: int) -> Floats:
        """The arguments are the indices of the scenarios that are dealt to each run."""
        return np.asarray((scaled[later.astype(np.intp)].sum(axis=-2) - handicaps).max(axis=-1))

    earlier, later = np.split(np.arange(len(both)), [len(before)])
    return _p_values((earlier, later), largest_rise, kind="independent", seen=scaled[later].sum(axis=0) - handicaps)


def _handicaps(standard_errors: Floats) -> Floats:
    """A measure that never moved takes no part."""
    handicaps = np.full(len(standard_errors), _HANDICAP)
    handicaps[0] = 0
    handicaps[standard_errors == 0] = _OUT_OF_THE_RACE
    return handicaps


def _p_values(
    samples: tuple[NDArray[np.generic], ...],
    statistic: Callable[..., Floats],
    *,
    kind: Literal["samples", "independent"],
    seen: Floats,
) -> Floats:
    cells_a_resample = sum(map(len, samples)) * len(seen)
    batch = max(1, _CELLS_AT_ONCE // cells_a_resample)
    by_luck = permutation_test(
        samples, statistic, permutation_type=kind, vectorized=True, n_resamples=_RESAMPLES, batch=batch, rng=0
    ).null_distribution
    as_large = (by_luck[:, None] >= seen - 1e-9).sum(axis=0)
    if len(by_luck) == _RESAMPLES:  # a random draw, to which the order that was seen must be added
        return np.asarray((as_large + 1) / (len(by_luck) + 1))
    return np.asarray(as_large / len(by_luck))  # every order was tried
