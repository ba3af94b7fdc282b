"""The first things to know of a run: whether to trust it, and what fails most."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from decision_eval.analysis.costs import Costs, costs
from decision_eval.records.verdict import FLAGGED
from decision_eval.review.conversation import conversation_of
from decision_eval.review.entries import Check, Entry, label_of
from decision_eval.review.figures.trust import Trust, trust_in
from decision_eval.review.run import Run
from decision_eval.review.verdicts import Verdict

MOST_FAULTS = 12


class Found(NamedTuple):
    entry: Entry
    check: Check


class _Key(NamedTuple):
    """What the checks of one `Fault` share."""

    title: str | None
    outcome: str
    label: str


class Fault(NamedTuple):
    """Checks with the same question, outcome and reason."""

    title: str | None  # None for a turn without a reply, which fails every question
    outcome: str
    label: str
    targets: int
    sessions: int
    tools: list[str]
    entry: Entry  # of the clearest example
    example: Verdict


class Overview(NamedTuple):
    trust: Trust
    outcomes: Counter[str]  # of sessions
    first: float | None
    last: float | None
    faults: list[Fault]
    other_faults: Counter[str]  # checks of the kinds that are not listed, by outcome
    errors: list[Fault]  # the label is the error's code
    failed_tools: Counter[str]
    costs: Costs


def overview_of(run: Run) -> Overview:
    flags, errors = _troubles(run)
    targets = {key: _targets(found) for key, found in flags.items()}
    ranked = sorted(flags, key=lambda key: (key.outcome != "FAIL", -targets[key]))
    others: Counter[str] = Counter()
    for key in ranked[MOST_FAULTS:]:
        others[key.outcome] += targets[key]
    times = [columns.time for columns in run.columns.values()]
    return Overview(
        trust=trust_in(run),
        outcomes=Counter(entry.outcome for entry in run.entries),
        first=min((own.min() for own in times), default=None),
        last=max((own.max() for own in times), default=None),
        faults=[_fault(key, flags[key], run, targets=targets[key]) for key in ranked[:MOST_FAULTS]],
        other_faults=others,
        errors=[_fault(key, found, run, targets=len(found)) for key, found in errors.items()],
        failed_tools=Counter(chain.from_iterable(entry.failed_tools for entry in run.entries)),
        costs=costs(run.rows, run.reviews, run.config.file),
    )


def _troubles(run: Run) -> tuple[dict[_Key, list[Found]], dict[_Key, list[Found]]]:
    """The flags that decide, and all the errors."""
    flags: dict[_Key, list[Found]] = {}
    errors: dict[_Key, list[Found]] = {}
    for entry in run.entries:
        for check in entry.checks:
            setup = check.row.setup
            if setup.outcome == "ERROR":
                key = _Key(title=None, outcome="ERROR", label=setup.error_code or "")
                errors.setdefault(key, []).append(Found(entry, check))
            elif setup.outcome in FLAGGED and setup.decides:
                title = None if check.had_no_reply else check.title
                key = _Key(title=title, outcome=setup.outcome, label=label_of(setup))
                flags.setdefault(key, []).append(Found(entry, check))
    return flags, errors


def _targets(found: Sequence[Found]) -> int:
    return len({(each.entry.key, each.check.row.target) for each in found})


def _fault(key: _Key, found: Sequence[Found], run: Run, *, targets: int) -> Fault:
    entry, check = max(found, key=lambda each: each.check.row.p_fail)
    example = conversation_of(entry, run).verdict(check.row.id)
    assert example
    tools = Counter(each.check.tool for each in found if each.check.tool)
    return Fault(
        title=key.title,
        outcome=key.outcome,
        label=key.label,
        targets=targets,
        sessions=len({each.entry.key for each in found}),
        tools=[name for name, _ in tools.most_common()],
        entry=entry,
        example=example,
    )
