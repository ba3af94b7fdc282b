"""The gate's comparison of a run with its baseline, tied to the sessions of both."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from decision_eval.analysis.comparison import Case, Comparison, Movement, compare
from decision_eval.analysis.rows import Row
from decision_eval.judging.in_code import FORBIDDEN
from decision_eval.review.conversation import Conversation, Step, conversation_of
from decision_eval.review.entries import Check, Entry
from decision_eval.review.run import Run

TurnPair = tuple[Step | None, Step | None]


class Pair(NamedTuple):
    """A scenario's sessions in the baseline and now, worst first."""

    before: list[Entry]
    after: list[Entry]
    checks: Sequence[Check] = ()  # that are to blame for a change, or no longer are
    signs: Sequence[str] = ()


class SideBySide(NamedTuple):
    before: Conversation
    after: Conversation

    @property
    def turns(self) -> list[TurnPair]:
        return list(zip_longest(self.before.turns, self.after.turns))


@dataclass(kw_only=True)
class Changes:
    baseline: Run
    run: Run
    comparison: Comparison
    doubts: list[str]  # what keeps "not worse" from being said
    worse: list[Pair]
    better: list[Pair]
    pairs: dict[str, Pair]  # by the key of each session of the run
    forbidden: int  # calls of a forbidden tool, each of which blocks by itself

    def side_by_side(self, before: Entry, after: Entry) -> SideBySide:
        return SideBySide(conversation_of(before, self.baseline), conversation_of(after, self.run))


def changes_from(baseline: Run, run: Run) -> Changes:
    comparison = compare(baseline.rows, run.rows, run.config)
    by_key: dict[str, Pair] = {}
    for scenario in comparison.scenarios:
        if scenario.paired:
            pair = Pair(before=_entries(scenario.before, baseline), after=_entries(scenario.after, run))
            by_key.update((entry.key, pair) for entry in pair.after)

    def moved(movement: Movement, blamed: Run) -> Pair:
        pair = by_key[_entries(movement.scenario.after, run)[0].key]
        checks = [_check_of(row, blamed) for _, row in movement.checks]
        return pair._replace(checks=checks, signs=movement.signs)

    doubts = [*comparison.problems, *comparison.gaps, *_holes(run, "this run"), *_holes(baseline, "the baseline")]
    if contested := _contested(baseline, run):
        doubts.append(
            f"verdicts of release 0.1.0 that could be about either run, since both use the same ids: {contested:,}; "
            "`run` both again"
        )
    if comparison.inconclusive:
        doubts.append("many scenarios got worse, but there are too few to rule out chance; add more to the suite")
    return Changes(
        baseline=baseline,
        run=run,
        comparison=comparison,
        doubts=doubts,
        worse=[moved(movement, run) for movement in comparison.worse],
        better=[moved(movement, baseline) for movement in comparison.better],
        pairs=by_key,
        forbidden=_forbidden_calls(run),
    )


def _entries(cases: Sequence[Case], run: Run) -> list[Entry]:
    first_rows = (row for _, row in (case.rows[0] for case in cases))
    found = dict.fromkeys(run.by_record[row.id] for row in first_rows)
    return sorted(found, key=lambda entry: entry.rank)


def _check_of(row: Row, run: Run) -> Check:
    return next(check for check in run.by_record[row.id].checks if check.row.id == row.id)


def _forbidden_calls(run: Run) -> int:
    return sum(count for setup, count in run.setups.items() if setup.in_code and setup.label == FORBIDDEN)


def _contested(baseline: Run, run: Run) -> int:
    """Records that both runs show beside different evidence, so that one of them is wrong to."""
    shared = run.assumed.keys() & baseline.assumed.keys()
    return sum(run.assumed[record_id] != baseline.assumed[record_id] for record_id in shared)


def _holes(run: Run, name: str) -> list[str]:
    """What is unread or unjudged never counts in a release's favour."""
    found = []
    if run.problems:
        found.append(f"some of {name} could not be read: {run.problems[0]}")
    if unjudged := sum(entry.unjudged_turns for entry in run.entries):
        found.append(f"turns of {name} that were never judged: {unjudged:,}")
    if errors := sum(entry.counts()["ERROR"] for entry in run.entries):
        found.append(f"checks of {name} that could not be judged: {errors:,}")
    return found
