"""Two runs' rows -> what changed, and whether that is beyond chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from decision_eval.analysis.comparison import coverage
from decision_eval.analysis.comparison.measures import NO_REPLY_SIGNS, OVERALL, SIGNS, Yardstick
from decision_eval.analysis.comparison.mismatches import comparable_signs, mismatches
from decision_eval.analysis.comparison.movements import Movement, movements
from decision_eval.analysis.comparison.pairing import Scenario, count_scenarios, pair, without_added_turns
from decision_eval.analysis.comparison.runs import Case, cases_of
from decision_eval.analysis.comparison.side import Side
from decision_eval.analysis.comparison.significance import (
    FALSE_ALARM_RATE,
    FAR_BEYOND_CHANCE,
    paired_p_values,
    unpaired_p_values,
)
from decision_eval.analysis.rows import Rows
from decision_eval.analysis.stats import Estimate
from decision_eval.questions.config import Config

# A suite that is too small for the test still does not pass if this share more of its scenarios are flagged,
_TOO_MANY_MORE_FLAGGED = 1 / 3
# or if none got better, while at least this number and this share got worse.
_FEWEST_WORSE = 3
_LEAST_SHARE_WORSE = 0.15


class Change(NamedTuple):
    """A question, a sign of trouble, or all questions together. The rates are of flagged checks, turns or calls."""

    name: str
    before: Estimate | None
    after: Estimate | None
    p_value: float  # allowing for all the other measures
    worse: bool

    @property
    def has_risen(self) -> bool:
        return self.after is not None and self.after.value > (self.before.value if self.before else 0)


@dataclass(kw_only=True)
class Comparison:
    paired: bool = True
    scenarios: list[Scenario] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    worse: list[Movement] = field(default_factory=list)
    better: list[Movement] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # what the baseline covered and this run does not
    crashed_early: str | None = None  # the gap of the turns that a crash kept from running
    problems: list[str] = field(default_factory=list)  # why the two cannot be compared at all
    inconclusive: bool = False  # much got worse, but the suite is too small to rule out chance

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.worse]

    @property
    def contributors(self) -> list[Change]:
        """If all questions together got worse: the parts of that sum which rose, though not beyond chance alone."""
        if not any(change.name == OVERALL for change in self.regressions):
            return []
        parts = (change for change in self.changes if change.name not in SIGNS or change.name in NO_REPLY_SIGNS)
        return [change for change in parts if change.has_risen and not change.worse]

    @property
    def shown_changes(self) -> list[Change]:
        """Without the signs of trouble that neither run shows."""

        def is_seen(change: Change) -> bool:
            return any(share and share.value for share in (change.before, change.after))

        return [change for change in self.changes if change.name not in SIGNS or is_seen(change)]

    @property
    def method(self) -> str:
        before, after, shared = count_scenarios(self.scenarios)
        if not self.paired:
            return f"Compared unpaired, since the runs share few scenarios: {after} against the baseline's {before}."
        text = f"Compared pair by pair on {shared} {'scenario' if shared == 1 else 'scenarios'}."
        if after > shared:
            text += f" {after - shared} more are new, and were not compared."
        return text


def compare(before: Rows, after: Rows, config: Config, uncertain: Literal["fail", "pass"] = "fail") -> Comparison:
    """Both are current rows by question, and `after` is not empty."""
    if problems := mismatches(before, after):
        return Comparison(problems=problems)
    yardsticks = {title: Yardstick(own, config, uncertain) for title, own in after.items() if own[0].setup.enforced}
    signs = comparable_signs(before, after)

    still_asked = {title: own for title, own in before.items() if title in after}
    scenarios = pair(before=cases_of(still_asked), after=cases_of(after))
    pairs = [scenario for scenario in scenarios if scenario.paired]
    is_one_suite = not coverage.are_separate_samples(scenarios)
    result = Comparison(scenarios=scenarios, paired=is_one_suite and bool(pairs))
    result.gaps = coverage.gaps(scenarios, yardsticks, is_one_suite=is_one_suite)
    if is_one_suite and (crashed_early := coverage.crashed_early(pairs)):
        result.crashed_early = crashed_early
        result.gaps.append(crashed_early)

    compared = list(map(without_added_turns, pairs)) if result.paired else scenarios
    then = Side([scenario.before for scenario in compared if scenario.before], yardsticks, signs)
    now = Side([scenario.after for scenario in compared if scenario.after], yardsticks, signs)
    if result.paired:
        p_values = paired_p_values(now.scores - then.scores)
    else:
        p_values = unpaired_p_values(before=then.scores, after=now.scores)
    for name, p_value in zip((OVERALL, *yardsticks, *signs), p_values.tolist(), strict=True):
        result.changes.append(_change(name, before=then.rate(name), after=now.rate(name), p_value=p_value))
    result.inconclusive = not result.regressions and _looks_worse(then=then, now=now, paired=result.paired)

    if result.paired:
        risen_signs = [change.name for change in result.regressions if change.name in SIGNS]
        overall_rises = now.scores[:, 0] - then.scores[:, 0]
        result.worse, result.better = movements(pairs, overall_rises, yardsticks, risen_signs)
        if _is_far_worse(_new_parts(scenarios, compared=compared), then, yardsticks):
            result.gaps.append(
                "the scenarios or turns that are new fail far more often than the rest; run them on the baseline too"
            )
    return result


def _change(name: str, *, before: Estimate | None, after: Estimate | None, p_value: float) -> Change:
    change = Change(name=name, before=before, after=after, p_value=p_value, worse=p_value <= FALSE_ALARM_RATE)
    if name in SIGNS and SIGNS[name].tested_with_worse and not change.has_risen:
        return change._replace(worse=False)  # the p-value is owed to the worse sign alone
    return change


def _looks_worse(*, then: Side, now: Side, paired: bool) -> bool:
    """For suites so small that no test could call even a plain regression significant."""
    if now.flagged.mean() - then.flagged.mean() >= _TOO_MANY_MORE_FLAGGED - 1e-9:
        return True
    if not paired or (now.faults < then.faults).any():
        return False
    worse = int((now.faults > then.faults).sum())
    return worse >= max(_FEWEST_WORSE, _LEAST_SHARE_WORSE * len(now.faults) - 1e-9)


def _new_parts(scenarios: Sequence[Scenario], *, compared: Sequence[Scenario]) -> list[list[Case]]:
    """The turns that had no pair to be compared with, by scenario."""
    compared_ids: set[str] = set()
    for scenario in compared:
        for case in scenario.after:
            compared_ids.update(row.id for _, row in case.rows)
    new = []
    for scenario in scenarios:
        parts = []
        for case in scenario.after:
            rest = [(title, row) for title, row in case.rows if row.place.turn and row.id not in compared_ids]
            if rest:
                parts.append(Case(rest))
        if parts:
            new.append(parts)
    return new


def _is_far_worse(new: Sequence[Sequence[Case]], then: Side, yardsticks: Mapping[str, Yardstick]) -> bool:
    """New scenarios and turns have no pair, but a release must not pass while they fail wholesale."""
    if not new:
        return False
    now = Side(new, yardsticks, signs=())
    [p_value] = unpaired_p_values(before=then.scores[:, :1], after=now.scores[:, :1])
    return bool(p_value <= FAR_BEYOND_CHANCE)
