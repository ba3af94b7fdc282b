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


class Estimate(NamedTuple):
    """With its 95% interval, where one can be given."""

    value: float
    low: float | None = None
    high: float | None = None

    def text(self, form: str = ".2f") -> str:
        return f"{self.value:{form}}" + ("" if self.low is None else f" ({self.low:{form}} to {self.high:{form}})")


def brier(distributions: Sequence[dict[str, float]], truths: Sequence[str]) -> Floats:
    """Each item's squared error, summed over all labels."""
    return np.array(
        [
            sum((p - (label == truth)) ** 2 for label, p in given.items()) + (truth not in given)
            for given, truth in zip(distributions, truths, strict=True)
        ]
    )


def ece(confidences: Floats, right: Floats) -> float:
    """Expected calibration error of the top probability, in ten bins of equal width."""
    bins = np.minimum((confidences * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, right - confidences)).sum() / len(right))


def auroc(good: NDArray[np.bool_], scores: Floats) -> float:
    if good.all() or not good.any():
        return float("nan")
    ranks = stats.rankdata(scores)[good]
    return float((ranks.mean() - (len(ranks) + 1) / 2) / (~good).sum())


def bootstrap(measure: Callable[[NDArray[np.intp]], float], groups: Sequence[str]) -> Estimate | None:
    """A measure of the items with the given indices, and its percentile interval from resampling whole groups."""
    members: dict[str, list[int]] = {}
    for index, group in enumerate(groups):
        members.setdefault(group, []).append(index)
    clusters = [np.array(indices) for indices in members.values()]
    sizes = np.array([len(cluster) for cluster in clusters])
    flat, starts = np.concatenate(clusters), np.cumsum(sizes) - sizes

    def resampled(chosen: NDArray[np.intp]) -> float:
        counts = sizes[chosen]
        return measure(flat[np.repeat(starts[chosen] - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())])

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a resample may hold only one class
        value = measure(np.arange(len(groups)))
        if np.isnan(value):
            return None
        if len(clusters) < 5:
            return Estimate(value)
        draws = stats.bootstrap(
            (np.arange(len(clusters)),), resampled, n_resamples=_RESAMPLES, vectorized=False, method="percentile", rng=0
        ).bootstrap_distribution
    low, high = np.nanquantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(value, float(low), float(high))


def effective_counts(hits: Sequence[bool], groups: Sequence[str]) -> tuple[float, float]:
    """Hits and items, scaled down to as many independent items as they are worth (Rao and Scott)."""
    codes: dict[str, int] = {}
    member = np.array([codes.setdefault(group, len(codes)) for group in groups])
    count, total = float(np.sum(hits)), len(hits)
    if count in (0, total) or len(codes) < 2:
        return count / total * len(codes), len(codes)
    share = count / total
    residuals = np.bincount(member, np.array(hits, dtype=float) - share)
    effect = max(1.0, float(len(codes) / (len(codes) - 1) * (residuals**2).sum() / (total * share * (1 - share))))
    return count / effect, total / effect


def rate(hits: Sequence[bool], groups: Sequence[str]) -> Estimate | None:
    """A share, with the Clopper-Pearson interval on its effective counts."""
    if not hits:
        return None
    count, total = effective_counts(hits, groups)
    tail = (1 - CONFIDENCE) / 2
    low = stats.beta.ppf(tail, count, total - count + 1) if count > 0 else 0.0
    high = stats.beta.ppf(1 - tail, count + 1, total - count) if count < total else 1.0
    return Estimate(count / total, float(low), float(high))


def upper_bound(count: int, total: int) -> float:
    """The exact one-sided 95% bound on a share."""
    return float(stats.beta.ppf(CONFIDENCE, count + 1, total - count)) if count < total else 1.0


def corrected_rate(flagged: tuple[float, float], good: tuple[int, int], bad: tuple[int, int]) -> Estimate | None:
    """The true share of bad items (Rogan and Gladen). Each argument is a count of flagged items, and of all.

    The interval carries the uncertainty of all three shares. None if the judge flags good items about as often as bad.
    """
    if not (good[1] and bad[1]):
        return None
    draw = np.random.default_rng(0).beta
    seen, false, true = (draw(count + 0.5, total - count + 0.5, 20_000) for count, total in (flagged, good, bad))
    if np.mean(true <= false) > 0.025:
        return None
    low, high = np.quantile(np.clip((seen - false) / (true - false), 0, 1), [0.025, 0.975])
    value = (flagged[0] / flagged[1] - good[0] / good[1]) / (bad[0] / bad[1] - good[0] / good[1])
    value = min(1.0, max(0.0, value))
    return Estimate(value, min(value, float(low)), max(value, float(high)))
