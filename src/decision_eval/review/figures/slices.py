"""A question's flags by agent, version or attribute, and whether a difference is more than noise."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Literal, NamedTuple

from scipy.stats import fisher_exact

from decision_eval.analysis import stats
from decision_eval.analysis.rows import Setup
from decision_eval.base.errors import InputError
from decision_eval.records.verdict import FLAGGED
from decision_eval.review.columns import Columns

_MOST_SLICES = 12
_FALSE_ALARM_RATE = 0.05  # for a whole table
Difference = Literal["more", "less"]


class _Counts(NamedTuple):
    flagged: float
    total: float


class Slice(NamedTuple):
    name: str
    judged: int
    flagged: stats.Estimate | None
    differs: Difference | None  # than all the others, beyond chance


def flag_rate(rows: Columns) -> stats.Estimate | None:
    return stats.rate(*_flags_and_groups(rows))


def slices_of(rows: Columns, by: Sequence[str]) -> dict[str, list[Slice]]:
    """By each of `by`, or else by whatever takes more than one value."""
    if not rows.size:
        return {}
    known = dict.fromkeys(chain.from_iterable(map(_values, rows.counts())))
    found = {}
    for name in by or known:
        if name not in known:
            cure = "use agent, version, or an attribute listed in keep_attributes when `run` ran"
            raise InputError(f"--by {name}: {cure}")
        groups = _split(rows, name)
        if by or len(groups) > 1:
            found[name] = _compared(groups)
    return found


def _flags_and_groups(rows: Columns) -> tuple[list[bool], list[str]]:
    return rows.where(lambda setup: setup.outcome in FLAGGED).tolist(), rows.group.tolist()


def _values(setup: Setup) -> dict[str, str | None]:
    return {"agent": setup.agent, "version": setup.agent_version, **dict(setup.attributes)}


def _split(rows: Columns, name: str) -> dict[str, Columns]:
    """A slice for each of the commonest values, and one for all the rest."""

    def value_of(setup: Setup) -> str:
        return _values(setup).get(name) or "(none)"

    def having(values: set[str]) -> Columns:
        return rows.only(rows.where(lambda setup: value_of(setup) in values))

    sizes: Counter[str] = Counter()
    for setup, count in rows.counts().items():
        sizes[value_of(setup)] += count
    commonest = {value for value, _ in sizes.most_common(_MOST_SLICES)}
    groups = {value: having({value}) for value in sorted(commonest)}
    if rest := sizes.keys() - commonest:
        groups[f"({len(rest)} others)"] = having(rest)
    return groups


def _compared(groups: dict[str, Columns]) -> list[Slice]:
    """Each slice against the rest, on as many independent checks as their sessions are worth."""
    flags = {name: _flags_and_groups(own) for name, own in groups.items()}
    counts = {name: _Counts(*stats.effective_counts(*own)) for name, own in flags.items()}
    all_flagged = sum(each.flagged for each in counts.values())
    all_total = sum(each.total for each in counts.values())
    tests = len(groups) if len(groups) > 2 else 1  # of two slices, each is the other's rest
    found = []
    for name, own in counts.items():
        rest = _Counts(all_flagged - own.flagged, all_total - own.total)
        differs = _difference(own, rest, _FALSE_ALARM_RATE / tests) if len(groups) > 1 else None
        found.append(Slice(name, judged=groups[name].size, flagged=stats.rate(*flags[name]), differs=differs))
    return found


def _difference(own: _Counts, rest: _Counts, false_alarm_rate: float) -> Difference | None:
    """By Fisher's test."""
    table = [[round(each.flagged), round(each.total - each.flagged)] for each in (own, rest)]
    if fisher_exact(table).pvalue > false_alarm_rate:
        return None
    return "more" if own.flagged / own.total > rest.flagged / rest.total else "less"
