"""Which scenarios got worse or better, and at which turn."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from decision_eval.analysis.comparison.measures import SIGNS, Yardstick, had_no_reply
from decision_eval.analysis.comparison.pairing import Scenario
from decision_eval.analysis.comparison.runs import Case, Check
from decision_eval.analysis.rows import Row
from decision_eval.analysis.stats import Floats

_NOTICEABLE = 0.2  # a change in a check's shortfall that is worth listing though its outcome is the same


class Movement(NamedTuple):
    """A scenario that got worse or better, with the checks that are to blame, or no longer are."""

    scenario: Scenario
    checks: list[Check]
    signs: Sequence[str] = ()  # where a sign of trouble that rose beyond chance is new, in words


class _Flag(NamedTuple):
    shortfall: float
    title: str
    row: Row


def movements(
    pairs: Sequence[Scenario], rises: Floats, yardsticks: Mapping[str, Yardstick], signs: Sequence[str]
) -> tuple[list[Movement], list[Movement]]:
    """The worse and the better, each with the largest change first. A scenario can be in both, for different turns."""
    worse, better = [], []
    for index in np.argsort(-rises, kind="stable"):
        scenario = pairs[index]
        then = _worst_flags(scenario.before, yardsticks)
        now = _worst_flags(scenario.after, yardsticks)
        if checks := _standing_out(now, beside=then):
            worse.append(Movement(scenario, checks))
        elif new_signs := _new_signs(scenario, signs):
            worse.append(Movement(scenario, checks=[], signs=new_signs))
        if checks := _standing_out(then, beside=now):
            better.append(Movement(scenario, checks))
    return worse, better[::-1]


def _new_signs(scenario: Scenario, signs: Sequence[str]) -> list[str]:
    found: list[str] = []
    for sign in signs:
        found += (f"turn {number}: {sign}" for number in _turns_newly_showing(sign, scenario))
    return found


def _turns_newly_showing(sign: str, scenario: Scenario) -> list[int]:
    read = SIGNS[sign].read
    known = {index for case in scenario.before for index in read(case).turns}
    numbers = set()
    for case in scenario.after:
        for index in read(case).turns:
            if index is not None and index not in known:
                numbers.add(case.turns[index].turn or 0)
    return sorted(numbers)


def _worst_flags(cases: Sequence[Case], yardsticks: Mapping[str, Yardstick]) -> dict[object, _Flag]:
    """For each turn and question, the worst of its flagged checks in these sessions."""
    worst: dict[object, _Flag] = {}
    for case in cases:
        for title, row in case.rows:
            if title in yardsticks and yardsticks[title].is_flagged(row):
                key = (case.index_of(row), "no reply" if had_no_reply(row) else title)
                shortfall = yardsticks[title].shortfall(row)
                if key not in worst or shortfall > worst[key].shortfall:
                    worst[key] = _Flag(shortfall=shortfall, title=title, row=row)
    return worst


def _standing_out(flags: Mapping[object, _Flag], *, beside: Mapping[object, _Flag]) -> list[Check]:
    """The flags that the other run lacks, or that are much worse than its own."""
    found = []
    for key, flag in flags.items():
        if key not in beside or flag.shortfall - beside[key].shortfall >= _NOTICEABLE:
            found.append(flag)
    # What is said of the whole session only repeats what is said of its turns.
    in_turns = [flag for flag in found if flag.row.place.turn]
    in_turns.sort(key=lambda flag: flag.row.place.turn or 0)
    return [(flag.title, flag.row) for flag in in_turns or found]
