"""Which sessions of two runs are the same scenario."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from decision_eval.analysis.comparison.runs import Case, Script

_MOST_TRIED = 200  # scenarios that share a message, among which a shortened one is looked for


@dataclass(eq=False)
class Scenario:
    """All the sessions of one scenario, in the baseline and now. Either list may be empty."""

    before: list[Case] = field(default_factory=list)
    after: list[Case] = field(default_factory=list)

    @property
    def paired(self) -> bool:
        return bool(self.before and self.after)

    @property
    def name(self) -> str:
        case = (self.after or self.before)[0]
        return case.name or f"session {case.session}"


class ScenarioCounts(NamedTuple):
    before: int
    after: int
    shared: int


def count_scenarios(scenarios: Sequence[Scenario]) -> ScenarioCounts:
    return ScenarioCounts(
        before=sum(1 for scenario in scenarios if scenario.before),
        after=sum(1 for scenario in scenarios if scenario.after),
        shared=sum(1 for scenario in scenarios if scenario.paired),
    )


def pair(*, before: Sequence[Case], after: Sequence[Case]) -> list[Scenario]:
    """By name; the rest by the user's messages; and what is still left, by messages of which some were lost."""
    shared_names = {case.name for case in before if case.name is not None} & {case.name for case in after}
    scenarios: dict[object, Scenario] = {}

    def scenario_of(case: Case) -> Scenario:
        key: object
        if case.name in shared_names:
            key = case.name
        elif any(case.script):
            key = case.script
        else:
            key = case  # it has nothing to be paired by
        return scenarios.setdefault(key, Scenario())

    for case in before:
        scenario_of(case).before.append(case)
    for case in after:
        scenario_of(case).after.append(case)
    _join_shortened(scenarios.values())
    return [scenario for scenario in scenarios.values() if scenario.before or scenario.after]


def without_added_turns(scenario: Scenario) -> Scenario:
    """Turns that were added to a script have no pair. They would dilute the faults in those that have."""
    scripts = {case.script for case in scenario.before}
    script = next(iter(scripts))
    if len(scripts) > 1 or not script or not all(script):
        return scenario
    parts = [_part_with(script, case) for case in scenario.after]
    if parts == scenario.after:
        return scenario
    # A part has no verdict on its whole session. If the other run kept its own, a failed one would count as a gain.
    return Scenario(before=list(map(_only_turns, scenario.before)), after=list(map(_only_turns, parts)))


def _only_turns(case: Case) -> Case:
    return case.with_turns(range(len(case.turns))) if case.turns else case


def _part_with(script: Script, case: Case) -> Case:
    """The turns that play the script, in order. The case itself if it has no others, or lacks some of them."""
    indices: list[int] = []
    for index, request in enumerate(case.script):
        if len(indices) < len(script) and request == script[len(indices)]:
            indices.append(index)
    if len(indices) < len(script) or len(indices) == len(case.turns):
        return case
    return case.with_turns(set(indices))


def is_within(*, part: Script, whole: Script) -> bool:
    """Whether a script is another with some messages left out. An unrecorded message matches any."""
    matched = 0
    for request in whole:
        if matched < len(part) and (request == part[matched] or not request or not part[matched]):
            matched += 1
    return matched == len(part)


def _join_shortened(scenarios: Iterable[Scenario]) -> None:
    """Gives each scenario that seems new to a missing one of which it is a part, the longest first."""
    newcomers = []
    missing_by_request: dict[str, list[Scenario]] = {}
    for scenario in scenarios:
        if not scenario.after:
            for request in set(scenario.before[0].script):
                missing_by_request.setdefault(request, []).append(scenario)
        elif not scenario.before and any(scenario.after[0].script):
            newcomers.append(scenario)

    for newcomer in sorted(newcomers, key=lambda scenario: -len(scenario.after[0].script)):
        script = newcomer.after[0].script
        # Its rarest message leaves the fewest to try.
        candidates = min((missing_by_request.get(request, []) for request in script if request), key=len)
        for missing in candidates[:_MOST_TRIED]:
            if not missing.after and is_within(part=script, whole=missing.before[0].script):
                missing.after, newcomer.after = newcomer.after, []
                break
