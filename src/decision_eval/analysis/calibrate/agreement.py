"""How well the model agrees with the labels, and the labellers with each other. No threshold enters here."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import cohen_kappa_score

from decision_eval.analysis import stats
from decision_eval.analysis.calibrate.items import LabelledItem
from decision_eval.analysis.labels import Labelled
from decision_eval.analysis.stats import Estimate

_MOST_VOTES = 12  # on one item; the pairs grow as their square


class Agreement(NamedTuple):
    share: Estimate | None
    kappa: Estimate | None


class _Pair(NamedTuple):
    """Two labels for one item."""

    one: str
    other: str
    group: str


def with_labels(items: Sequence[LabelledItem], labels: Sequence[str]) -> Agreement:
    return _agreement([_Pair(item.truth, item.record.label or "", item.row.group) for item in items], labels)


def between_labellers(labelled: Sequence[Labelled], labels: Sequence[str]) -> Agreement:
    """Over every pair of votes on one item, so that it does not matter who labelled what."""
    pairs: list[_Pair] = []
    for entry in labelled:
        group = entry.record.group or entry.record.session_id
        pairs += (_Pair(one, other, group) for one, other in permutations(entry.votes[:_MOST_VOTES], 2))
    return _agreement(pairs, labels)


def _agreement(pairs: Sequence[_Pair], labels: Sequence[str]) -> Agreement:
    if not pairs:
        return Agreement(share=None, kappa=None)
    codes = {label: code for code, label in enumerate(labels)}
    unknown = len(labels)  # a label of an earlier wording
    one = np.array([codes.get(pair.one, unknown) for pair in pairs])
    other = np.array([codes.get(pair.other, unknown) for pair in pairs])
    groups = [pair.group for pair in pairs]
    return Agreement(
        share=stats.rate(list(one == other), groups),
        kappa=stats.bootstrap(lambda drawn: _kappa(one[drawn], other[drawn]), groups),
    )


def _kappa(one: NDArray[np.intp], other: NDArray[np.intp]) -> float:
    return float(cohen_kappa_score(one, other)) if len(np.union1d(one, other)) > 1 else math.nan


def auroc(items: Sequence[LabelledItem]) -> Estimate | None:
    is_good = np.array([item.good for item in items])
    p_pass = np.array([item.row.p_pass for item in items])
    return stats.bootstrap(lambda drawn: stats.auroc(is_good[drawn], p_pass[drawn]), _groups(items))


def brier(items: Sequence[LabelledItem]) -> Estimate | None:
    errors = stats.brier([_distribution(item) for item in items], [item.truth for item in items])
    return stats.bootstrap(lambda drawn: float(errors[drawn].mean()), _groups(items))


def ece(items: Sequence[LabelledItem]) -> Estimate | None:
    confidences = np.array([max(_distribution(item).values()) for item in items])
    right = np.array([item.truth == item.record.label for item in items], dtype=float)
    return stats.bootstrap(lambda drawn: stats.ece(confidences[drawn], right[drawn]), _groups(items))


def confusion(items: Sequence[LabelledItem], labels: Sequence[str]) -> dict[str, dict[str, int]]:
    counts = Counter((item.truth, item.record.label) for item in items)
    return {truth: {said: counts[truth, said] for said in labels} for truth in labels}


def _groups(items: Sequence[LabelledItem]) -> list[str]:
    return [item.row.group for item in items]


def _distribution(item: LabelledItem) -> dict[str, float]:
    probabilities = item.record.probabilities or {}
    total = sum(probabilities.values())
    return {label: p / total for label, p in probabilities.items()}
