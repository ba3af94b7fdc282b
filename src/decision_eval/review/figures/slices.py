"""A question's flags by agent, version or attribute, and whether a difference is more than noise."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Literal, NamedTuple

from scipy.stats import fisher_exact

from decision_eval.analysis import stats
from decision_eval.analysis.rows import Row, Setup
from decision_eval.base.errors import InputError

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


def flag_rate(rows: Sequence[Row]) -> stats.Estimate | None:
    return stats.rate([row.flagged for row in rows], [row.group for row in rows])


def slices_of(rows: Sequence[Row], by: Sequence[str]) -> dict[str, list[Slice]]:
    """By each of `by`, or else by whatever takes more than one value."""
    if not rows:
        return {}
    by_setup: dict[int, list[Row]] = defaultdict(list)  # rows share their setups, which are slow to hash
    for row in rows:
        by_setup[id(row.setup)].append(row)
    described = [(_values(own[0].setup), own) for own in by_setup.values()]
    known = dict.fromkeys(chain.from_iterable(values for values, _ in described))
    found = {}
    for name in by or known:
        if name not in known:
            cure = "use agent, version, or an attribute listed in keep_attributes when `run` ran"
            raise InputError(f"--by {name}: {cure}")
        groups: dict[str, list[Row]] = defaultdict(list)
        for values, own in described:
            groups[values.get(name) or "(none)"] += own
        if by or len(groups) > 1:
            found[name] = _compared(_largest(groups))
    return found


def _values(setup: Setup) -> dict[str, str | None]:
    return {"agent": setup.agent, "version": setup.agent_version, **dict(setup.attributes)}


def _largest(groups: dict[str, list[Row]]) -> dict[str, list[Row]]:
    names = sorted(groups, key=lambda name: -len(groups[name]))
    shown = {name: groups[name] for name in sorted(names[:_MOST_SLICES])}
    if rest := names[_MOST_SLICES:]:
        shown[f"({len(rest)} others)"] = list(chain.from_iterable(groups[name] for name in rest))
    return shown


def _compared(groups: dict[str, list[Row]]) -> list[Slice]:
    """Each slice against the rest, on as many independent checks as their sessions are worth."""
    flags = {name: ([row.flagged for row in own], [row.group for row in own]) for name, own in groups.items()}
    counts = {name: _Counts(*stats.effective_counts(*own)) for name, own in flags.items()}
    all_flagged = sum(each.flagged for each in counts.values())
    all_total = sum(each.total for each in counts.values())
    tests = len(groups) if len(groups) > 2 else 1  # of two slices, each is the other's rest
    found = []
    for name, own in counts.items():
        rest = _Counts(all_flagged - own.flagged, all_total - own.total)
        differs = _difference(own, rest, _FALSE_ALARM_RATE / tests) if len(groups) > 1 else None
        found.append(Slice(name, judged=len(groups[name]), flagged=stats.rate(*flags[name]), differs=differs))
    return found


def _difference(own: _Counts, rest: _Counts, false_alarm_rate: float) -> Difference | None:
    """By Fisher's test."""
    table = [[round(each.flagged), round(each.total - each.flagged)] for each in (own, rest)]
    if fisher_exact(table).pvalue > false_alarm_rate:
        return None
    return "more" if own.flagged / own.total > rest.flagged / rest.total else "less"
