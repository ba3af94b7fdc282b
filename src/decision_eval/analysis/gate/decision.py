"""The gate's rules, and what it found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from decision_eval.analysis.comparison import Comparison
from decision_eval.base.errors import ConfigError
from decision_eval.records.reason import Reason
from decision_eval.records.verdict import FLAGGED

USUAL_FAIL_RATE = 0.05
Status = Literal["pass", "block", "error", "shadow"]


@dataclass(frozen=True, kw_only=True)
class Rules:
    max_fail_rate: float | None = None  # None if the user gave none
    limits: Mapping[str, float] = field(default_factory=dict)  # by question
    fail_on: Sequence[str] = ()
    uncertain: Literal["fail", "pass"] = "fail"
    max_unjudged: float = 0.0
    allow_uncalibrated: bool = False
    accept_suite_change: bool = False

    @property
    def failing_outcomes(self) -> tuple[str, ...]:
        return FLAGGED if self.uncertain == "fail" else ("FAIL",)

    def with_limits(self, given: Sequence[str]) -> Self:
        """From the values of --max-fail-rate, each `SHARE` or `QUESTION=SHARE`."""
        limits = {}
        for text in given:
            question, _, typed = text.rpartition("=")
            share = _share(typed)
            if share is None:
                raise ConfigError(f"--max-fail-rate {text}: give a share from 0 to 1, as in 0.05 or groundedness=0.02")
            limits[question] = share
        for_all = limits.pop("", None)
        return replace(self, max_fail_rate=for_all, limits=limits)

    def stated_limit(self, *, title: str, question: str) -> float | None:
        return self.limits.get(title, self.limits.get(question, self.max_fail_rate))


def _share(typed: str) -> float | None:
    try:
        share = float(typed.removesuffix("%"))
    except ValueError:
        return None
    if typed.endswith("%"):
        share /= 100
    return share if 0 <= share <= 1 else None


@dataclass(kw_only=True)
class Line:
    """The gate's finding on one question."""

    question: str
    counts: dict[str, int]  # by outcome
    judged: int
    failing: int
    limit: float  # the share of items that may be truly bad
    allowed: int = 0  # how many checks may be failing
    calibrated: bool = False
    limited: bool = True  # otherwise only the baseline, and not the limit, can block
    status: Status = "pass"
    reasons: list[str] = field(default_factory=list)

    def note(self, status: Status, reason: str) -> None:
        """An error stands, whatever is noted after it."""
        if self.status != "error":
            self.status = status
        self.reasons.append(reason)


@dataclass(kw_only=True)
class Decision:
    rules: Rules
    lines: list[Line] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why the gate could not do its job, apart from single questions
    forbidden: list[str] = field(default_factory=list)  # where a forbidden tool was called
    reading_notes: list[str] = field(default_factory=list)  # on the baseline's files
    comparison: Comparison | None = None
    reasons: dict[str, Reason] = field(default_factory=dict)  # by record id, for the flags of this run
    reasons_before: dict[str, Reason] = field(default_factory=dict)  # and of a baseline given as sessions
    openings: dict[str, str] = field(default_factory=dict)  # the user's first words, by session

    @property
    def doubts(self) -> list[str]:
        """What keeps the release from passing, though it does not show that the release is bad."""
        comparison = self.comparison
        if comparison is None:
            return []
        doubts = []
        if not self.rules.accept_suite_change:
            for gap in comparison.gaps:
                is_crash = gap == comparison.crashed_early
                cure = "Fix the crash, and run it again" if is_crash else "If that is meant, give --accept-suite-change"
                doubts.append(f"{gap}. {cure}")
        if comparison.inconclusive:
            doubts.append("many scenarios got worse, but there are too few to rule out chance; add more to the suite")
        return doubts

    @property
    def status(self) -> Status:
        """A forbidden call needs no judge. A regression stands even if part of the suite is missing."""
        found = {line.status for line in self.lines}
        if self.forbidden:
            return "block"
        if self.problems or "error" in found:
            return "error"
        if "block" in found or (self.comparison and self.comparison.regressions):
            return "block"
        return "error" if self.doubts else "pass"
