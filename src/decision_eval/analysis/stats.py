"""Measures and intervals. Items of one group, such as the turns of a session, are not taken as independent."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]
CONFIDENCE = 0.95
_RESAMPLES = 400
_FEWEST_TO_RESAMPLE = 5  # groups


class Estimate(NamedTuple):
    """With its 95% interval, where one can be given."""

    value: float
    low: float | None = None
    high: float | None = None

    def text(self, form: str = ".2f") -> str:
        if self.low is None:
            return f"{self.value:{form}}"
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


def brier(distributions: Sequence[dict[str, float]], truths: Sequence[str]) -> Floats:
    """Each item's squared error, summed over all labels."""
    errors = []
    for given, truth in zip(distributions, truths, strict=True):
        of_the_others = sum(p**2 for label, p in given.items() if label != truth)
        errors.append((1 - given.get(truth, 0.0)) ** 2 + of_the_others)
    return np.array(errors)


def ece(confidences: Floats, right: Floats) -> float:
    """Expected calibration error of the top probability, in ten bins of equal width."""
    bins = np.minimum((confidences * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, right - confidences)).sum() / len(right))


def auroc(good: NDArray[np.bool_], scores: Floats) -> float:
    """The chance that a good item scores above a bad one, from the sum of ranks (Mann and Whitney)."""
    if good.all() or not good.any():
        return float("nan")
    ranks = stats.rankdata(scores)[good]
    bad_items_below = ranks.mean() - (len(ranks) + 1) / 2  # for the average good item
    return float(bad_items_below / (~good).sum())


def bootstrap(measure: Callable[[NDArray[np.intp]], float], groups: Sequence[str]) -> Estimate | None:
    """A measure of the items with the given indices, and its percentile interval from resampling whole groups."""
    group_codes, group_count = _numbered(groups)
    everything = np.arange(len(groups))

    def resampled(drawn_groups: NDArray[np.intp]) -> float:
        times_drawn = np.bincount(drawn_groups, minlength=group_count)
        return measure(np.repeat(everything, times_drawn[group_codes]))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a resample may hold only one class
        value = measure(everything)
        if np.isnan(value):
            return None
        if group_count < _FEWEST_TO_RESAMPLE:
            return Estimate(value)
        draws = stats.bootstrap(
            (np.arange(group_count),), resampled, n_resamples=_RESAMPLES, vectorized=False, method="percentile", rng=0
        ).bootstrap_distribution
    low, high = np.nanquantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(value, float(low), float(high))


def _numbered(groups: Sequence[str]) -> tuple[NDArray[np.intp], int]:
    """The number of each item's group, and how many groups there are."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    return np.array([numbers[group] for group in groups]), len(numbers)


def effective_counts(hits: Sequence[bool], groups: Sequence[str]) -> tuple[float, float]:
    """Hits and items, scaled down to as many independent items as they are worth (Rao and Scott)."""
    group_codes, group_count = _numbered(groups)
    count, total = float(np.sum(hits)), len(hits)
    share = count / total
    if count in (0, total) or group_count < 2:  # nothing shows how alike a group's items are, so assume the worst
        return share * group_count, group_count
    residuals = np.bincount(group_codes, np.array(hits, dtype=float) - share)
    variance = group_count / (group_count - 1) * (residuals**2).sum()
    variance_if_independent = total * share * (1 - share)
    design_effect = max(1.0, float(variance / variance_if_independent))
    return count / design_effect, total / design_effect


def rate(hits: Sequence[bool], groups: Sequence[str]) -> Estimate | None:
    """A share, with the Clopper-Pearson interval on its effective counts."""
    if not hits:
        return None
    count, total = effective_counts(hits, groups)
    tail = (1 - CONFIDENCE) / 2
    low = stats.beta.ppf(tail, count, total - count + 1) if count > 0 else 0.0
    high = stats.beta.ppf(1 - tail, count + 1, total - count) if count < total else 1.0
    return Estimate(count / total, float(low), float(high))


def upper_bound(*, count: int, total: int) -> float:
    """The exact one-sided 95% bound on a share."""
    return float(stats.beta.ppf(CONFIDENCE, count + 1, total - count)) if count < total else 1.0


def corrected_rate(flagged: tuple[float, float], good: tuple[int, int], bad: tuple[int, int]) -> Estimate | None:
    """The true share of bad items (Rogan and Gladen). Each argument is a count of flagged items, and of all.

    The interval carries the uncertainty of all three shares. None if the judge flags good items about as often as bad.
    """
    if not (good[1] and bad[1]):
        return None
    generator = np.random.default_rng(0)

    def plausible_shares(count: float, total: float) -> Floats:
        return generator.beta(count + 0.5, total - count + 0.5, 20_000)

    of_all, of_good, of_bad = (plausible_shares(*counts) for counts in (flagged, good, bad))
    if np.mean(of_bad <= of_good) > 0.025:
        return None
    low, high = np.quantile(np.clip((of_all - of_good) / (of_bad - of_good), 0, 1), [0.025, 0.975])

    seen_in_all, seen_in_good, seen_in_bad = (count / total for count, total in (flagged, good, bad))
    value = min(1.0, max(0.0, (seen_in_all - seen_in_good) / (seen_in_bad - seen_in_good)))
    return Estimate(value, low=min(value, float(low)), high=max(value, float(high)))
