"""Whether a run covers what its baseline did. What is missing must never count in a release's favour."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import mean

from scipy.stats import fisher_exact, mannwhitneyu

from decision_eval.analysis.comparison.measures import SIGNS
from decision_eval.analysis.comparison.pairing import Scenario, count_scenarios, is_within
from decision_eval.analysis.comparison.runs import Case
from decision_eval.analysis.comparison.significance import FAR_BEYOND_CHANCE

_LITTLE = 0.25  # of either run's scenarios, shared with the other
_COMPARABLE = 2  # one run has at most this many times the scenarios of the other
_FAR_SHORTER = 0.85  # of the baseline's turns in a session
_NAMED = 5


def are_separate_samples(scenarios: Sequence[Scenario]) -> bool:
    """Whether the runs share so little that they can only be compared unpaired."""
    before, after, shared = count_scenarios(scenarios)
    smaller, larger = sorted((before, after))
    return shared <= _LITTLE * smaller and larger <= _COMPARABLE * smaller


def gaps(scenarios: Sequence[Scenario], questions: Iterable[str], *, is_one_suite: bool) -> list[str]:
    """A loss that another one explains is not named as well."""
    before = [case for scenario in scenarios for case in scenario.before]
    after = [case for scenario in scenarios for case in scenario.after]
    found = list(_lost_from_suite(scenarios)) if is_one_suite else []
    has_crashes = is_one_suite and crashed_early([scenario for scenario in scenarios if scenario.paired])
    all_crashed = all(map(_ends_in_crash, after))
    if not found and not has_crashes:
        found += _lost_overall(before=before, after=after)

    lost_prompt = [scenario for scenario in scenarios if _lost_system_prompt(scenario)]
    started = [case for case in after if not _crashed_at_once(case)]
    if started and _became_rare(_has_system_prompt, before=before, after=started):
        found.append("the system prompt is gone from sessions that had one, so its rules were not checked")
    elif is_one_suite and lost_prompt:
        found.append(f"the system prompt is gone from {_listed(lost_prompt)}, so its rules were not checked")

    if any(map(_has_calls, before)) and not any(map(_has_calls, after)) and not (has_crashes and all_crashed):
        found.append("the agent called no tool at all, though it did in the baseline")
    if not found and not has_crashes:
        for title in questions:
            if _became_rare(_applying(title), before=before, after=after):
                found.append(f"{title} no longer applies to most of the sessions that it applied to")
    return found


def crashed_early(pairs: Sequence[Scenario]) -> str | None:
    """The gap that crashes left, which is no change to the suite."""
    stopped = [scenario for scenario in pairs if any(_was_stopped(case, scenario) for case in _shortened(scenario))]
    if stopped:
        return f"the agent crashed in {_listed(stopped)}, so the later turns did not run"
    always_before = all(_ends_in_crash(case) for scenario in pairs for case in scenario.before)
    always_now = all(_ends_in_crash(case) for scenario in pairs for case in scenario.after)
    return "the agent crashed in every scenario" if always_now and not always_before else None


def _lost_from_suite(scenarios: Sequence[Scenario]) -> Iterator[str]:
    if missing := [scenario for scenario in scenarios if not scenario.after]:
        total = count_scenarios(scenarios).before
        yield f"{len(missing)} of the baseline's {total} scenarios did not run ({_names(missing)})"
    pairs = [scenario for scenario in scenarios if scenario.paired]
    if not pairs:
        return
    # A whole suite may run more or less often than in the baseline, but not only some of it.
    [(usual, _)] = Counter(map(_repeats_beside_baseline, pairs)).most_common(1)
    if fewer := [scenario for scenario in pairs if _repeats_beside_baseline(scenario) < min(1, usual)]:
        yield f"{_listed(fewer)} ran fewer times than in the baseline"
    if shortened := [scenario for scenario in pairs if _lost_turns(scenario)]:
        yield f"turns went missing from {_listed(shortened)}"


def _repeats_beside_baseline(scenario: Scenario) -> float:
    return len(scenario.after) / len(scenario.before)


def _lost_turns(scenario: Scenario) -> bool:
    return not all(_was_stopped(case, scenario) for case in _shortened(scenario))


def _was_stopped(case: Case, scenario: Scenario) -> bool:
    return _ends_in_crash(case) and any(old.script[: len(case.script)] == case.script for old in scenario.before)


def _ends_in_crash(case: Case) -> bool:
    return len(case.turns) - 1 in SIGNS["crashes"].read(case).turns


def _crashed_at_once(case: Case) -> bool:
    """Its spans may end before the one that holds the system prompt."""
    return len(case.turns) == 1 and _ends_in_crash(case)


def _shortened(scenario: Scenario) -> Iterator[Case]:
    """A simulated user may end a conversation sooner by another way. Only a script with messages left out counts."""
    known = {case.script for case in scenario.before}
    shortest = min(map(len, known))
    for case in scenario.after:
        if len(case.script) < shortest and any(is_within(part=case.script, whole=whole) for whole in known):
            yield case


def _lost_overall(*, before: Sequence[Case], after: Sequence[Case]) -> Iterator[str]:
    distinct_before = len({case.script for case in before})
    distinct_after = len({case.script for case in after})
    if distinct_after * _COMPARABLE < distinct_before:
        yield f"it repeats itself: {distinct_after} different conversations, where the baseline has {distinct_before}"
    then = [len(case.turns) for case in before]
    now = [len(case.turns) for case in after]
    if mean(now) < _FAR_SHORTER * mean(then) and mannwhitneyu(now, then, alternative="less").pvalue < FAR_BEYOND_CHANCE:
        yield f"turns went missing: a session has {mean(now):.1f}, where it had {mean(then):.1f}"


def _has_system_prompt(case: Case) -> bool:
    return any(turn.has_system_prompt for turn in case.turns)


def _has_calls(case: Case) -> bool:
    return any(turn.calls for turn in case.turns)


def _applying(title: str) -> Callable[[Case], bool]:
    def applies(case: Case) -> bool:
        return any(row.scored or row.setup.error_code for asked, row in case.rows if asked == title)

    return applies


def _lost_system_prompt(scenario: Scenario) -> bool:
    always_had_one = scenario.paired and all(map(_has_system_prompt, scenario.before))
    return always_had_one and not all(_has_system_prompt(case) or _crashed_at_once(case) for case in scenario.after)


def _became_rare(holds: Callable[[Case], bool], *, before: Sequence[Case], after: Sequence[Case]) -> bool:
    """Whether it now holds for no session, or for at most half the share that it did, and that beyond chance."""
    then, now = sum(map(holds, before)), sum(map(holds, after))
    if not then or now / len(after) > 0.5 * then / len(before):
        return False
    table = [[now, len(after) - now], [then, len(before) - then]]
    return not now or bool(fisher_exact(table, alternative="less").pvalue < FAR_BEYOND_CHANCE)


def _names(scenarios: Sequence[Scenario]) -> str:
    names = ", ".join(scenario.name for scenario in scenarios[:_NAMED])
    return names if len(scenarios) <= _NAMED else f"{names}, …"


def _listed(scenarios: Sequence[Scenario]) -> str:
    names = _names(scenarios)
    return names if len(scenarios) <= _NAMED else f"{len(scenarios)} scenarios ({names})"
