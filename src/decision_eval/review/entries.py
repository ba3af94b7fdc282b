"""A session, small enough to hold ten thousand: its checks, and what it is found by."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from decision_eval.analysis.comparison.measures import had_no_reply
from decision_eval.analysis.rows import Row, Setup, target_key

UNJUDGED = "UNJUDGED"  # the outcome of a session with a turn that has no record, and nothing worse
WORST_FIRST = ("FAIL", "ERROR", "UNCERTAIN", UNJUDGED, "SKIPPED", "PASS", "NOT_APPLICABLE")
TROUBLE = ("FAIL", "ERROR", "UNCERTAIN")


class Kind(NamedTuple):
    """What checks are counted and filtered by."""

    title: str
    outcome: str
    label: str  # the reason for the outcome; empty if there is no score
    decides: bool


@dataclass(slots=True, eq=False)  # smaller than a tuple, and there may be a million
class Check:
    """A question's current verdict on one target."""

    title: str
    row: Row
    turn: int | None  # from 1; None for the whole session, or if the record does not say
    call: int | None = None  # its index in the turn
    tool: str | None = None

    @property
    def kind(self) -> Kind:
        setup = self.row.setup
        return _shared_kind(self.title, setup.outcome, label_of(setup), setup.decides)

    @property
    def had_no_reply(self) -> bool:
        """A crash or an empty reply fails every question about the turn, but is one fault."""
        return had_no_reply(self.row)

    @property
    def stands_out(self) -> bool:
        """It decides, and did not go well."""
        setup = self.row.setup
        return setup.outcome in TROUBLE and setup.decides

    @property
    def severity(self) -> tuple[bool, int, str]:
        """Sorts the worst deciding check first, and those that went well by name."""
        setup = self.row.setup
        place = WORST_FIRST.index(setup.outcome) if setup.outcome in TROUBLE else len(WORST_FIRST)
        return not setup.decides, place, self.title


_shared_kind = cache(Kind)  # each entry keeps its kinds, so equal ones are held once


def label_of(setup: Setup) -> str:
    """The reason for the outcome. A record of format 1 has only its top label."""
    return setup.cause or setup.label or ""


@dataclass(kw_only=True, eq=False, slots=True)
class Entry:
    key: str  # names it in addresses, since a session id may be used twice
    session_id: str
    checks: Sequence[Check]
    turns: int
    versions: tuple[str, ...]
    scenario: str | None = None
    opening: str = ""  # the user's first words
    unjudged_turns: int = 0
    maybe_incomplete: bool = False
    tools: tuple[str, ...] = ()
    failed_tools: tuple[str, ...] = ()  # a name for each failed call
    text: bytes = b""  # folded, for search
    kinds: Counter[Kind] = field(init=False)
    outcome: str = field(init=False)
    rank: tuple[int, ...] = field(init=False)  # sorts the worst session first

    def __post_init__(self) -> None:
        self.kinds = Counter(check.kind for check in self.checks)
        deciding = self.counts()
        self.outcome = self._worst(set(deciding))
        all_flags = sum(count for kind, count in self.kinds.items() if kind.outcome in TROUBLE)
        most_trouble_first = (-deciding[outcome] for outcome in TROUBLE)
        self.rank = (WORST_FIRST.index(self.outcome), *most_trouble_first, -all_flags)

    def _worst(self, outcomes: set[str]) -> str:
        if not outcomes and any(kind.outcome == "ERROR" for kind in self.kinds):
            outcomes.add("ERROR")  # with nothing deciding, an outage must still show
        if self.unjudged_turns:
            outcomes.add(UNJUDGED)
        if self.maybe_incomplete:
            outcomes.add("UNCERTAIN")
        return min(outcomes, key=WORST_FIRST.index, default="NOT_APPLICABLE")

    def counts(self) -> Counter[str]:
        """The outcomes of the checks that decide."""
        found: Counter[str] = Counter()
        for kind, count in self.kinds.items():
            if kind.decides:
                found[kind.outcome] += count
        return found

    def flags(self) -> list[Check]:
        """The deciding checks that did not go well, worst first."""
        by_fault: dict[object, Check] = {}
        for check in self.checks:
            if check.stands_out:
                fault = check.row.target if check.had_no_reply else check.row.id
                by_fault.setdefault(fault, check)
        return sorted(by_fault.values(), key=_worst_then_earliest)


def _worst_then_earliest(check: Check) -> tuple[int, float, str]:
    """What is said of the whole session follows its turns."""
    return WORST_FIRST.index(check.row.setup.outcome), check.turn or math.inf, check.title


def entry_key(*identity: object) -> str:
    return f"{target_key(identity):016x}"


def folded(text: str) -> bytes:
    return text.casefold().encode(errors="replace")
