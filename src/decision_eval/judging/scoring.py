"""The answers about a target's states -> findings, each marked with what a cut could overturn."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, product
from typing import NamedTuple

from decision_eval.judging.planning import ask_id
from decision_eval.questions.model import Question, Stage
from decision_eval.questions.rules import TOOL, Distribution
from decision_eval.questions.tools import ToolKind
from decision_eval.records.record import Answer
from decision_eval.records.verdict import Finding, finding, label_distributions
from decision_eval.state.build import State, StateFields
from decision_eval.state.targets import Target

# A later stage is not asked if this much of the probability leads to the same label whatever it would say. It is no
# threshold of the user's: those must not change what is asked, or a calibration would not describe its own records.
SETTLED = 0.8
_NO = {"true": 0.0, "false": 1.0}


class Asked(NamedTuple):
    state: State
    state_key: str
    answer: Answer


class _Glimpse(NamedTuple):
    """What the model said of one item in one state."""

    answers: Mapping[str, Distribution]  # by ask
    item: int | None
    weakened: frozenset[str]
    part: int
    fail_needs_every_part: bool
    states: tuple[StateFields, ...]


class Scoring:
    """Gathers the stages of one question about one target."""

    def __init__(self, target: Target, question: Question, kind: ToolKind) -> None:
        self.asked: list[Asked] = []
        self._target = target
        self._question = question
        self._known: dict[str, Distribution] = {}  # without asking
        if question.follows_tool_rules and question.rules:
            self._known[TOOL] = {kind: 1.0}
        self._stages: list[list[_Glimpse]] = []

    def add(self, stage: Stage, asked: Sequence[Asked]) -> None:
        self.asked += asked
        glimpses: list[_Glimpse] = []
        for _, own in groupby(asked, key=lambda each: each.state.part):
            glimpses += self._glimpses(stage, list(own))
        self._stages.append(glimpses)

    @property
    def settled(self) -> bool:
        table = self._question.rule_table
        if table is None or not self._stages:
            return False
        shares = (
            sum(p for labels, p in table.outcomes(self._answers(glimpses)) if len(labels) == 1)
            for glimpses in product(*self._stages)
        )
        return min(shares) >= SETTLED - 1e-9

    def findings(self) -> list[Finding]:
        call = self._target.call
        has_run = call is not None and not call.proposed
        alternatives: dict[object, list[Finding]] = {}  # findings that can fail only together share a key
        for place, glimpses in enumerate(product(*self._stages) if self._stages else ()):
            last = glimpses[-1]
            weakened = tuple(sorted({mark for glimpse in glimpses for mark in glimpse.weakened}))
            for index, distribution in enumerate(label_distributions(self._question, self._answers(glimpses))):
                found = finding(self._question, distribution, has_run=has_run)
                key = (last.part, last.item, index) if last.fail_needs_every_part else (place, index)
                alternatives.setdefault(key, []).append(
                    found._replace(item=last.item, weakened=weakened, states=last.states)
                )
        return [found for own in alternatives.values() for found in _failing_together(own)]

    def _answers(self, glimpses: Sequence[_Glimpse]) -> dict[str, Distribution]:
        answers: dict[str, Distribution] = dict(self._known)
        for glimpse in glimpses:
            answers.update(glimpse.answers)
        return answers

    def _glimpses(self, stage: Stage, asked: Sequence[Asked]) -> Iterator[_Glimpse]:
        """From states that show the same judged text, each with another part of the rules or the evidence."""
        question = self._question
        pooled = any(ask.any_part for ask in stage.asks.values())
        for each in asked:
            state = each.state
            weakened = self._weakened(stage, state)
            every_part = not set(state.in_parts).isdisjoint(question.needed_to_fail)
            shown = tuple(other.state.fields for other in asked) if pooled else (state.fields,)
            for field, number in state.items or ((None, None),):
                answers: dict[str, Distribution] = {}
                for name, ask in stage.asks.items():
                    key = ask_id(question, name, field)
                    answers[name] = _most_true(key, asked) if ask.any_part else each.answer.probabilities.get(key, _NO)
                yield _Glimpse(answers, number, weakened, state.part, every_part, shown)

    def _weakened(self, stage: Stage, state: State) -> frozenset[str]:
        """Which outcomes the text that was left out could overturn. UNREAD is a PASS that no calibration restores."""
        question, target, cuts = self._question, self._target, state.cuts
        unread = state.unread or (target.level == "SESSION" and target.session.maybe_incomplete)
        marks = {"UNREAD"} if unread else set()
        for name, cut in cuts.items():
            if name in question.needed_to_pass and (cut.characters or cut.related):
                marks.add("PASS")
            if name in question.needed_to_fail and cut.related:
                marks.add("FAIL")
        if unread and (question.parts == "best" or stage.reading.user_words):
            marks.add("FAIL")
        return frozenset(marks)


def _most_true(key: str, asked: Sequence[Asked]) -> Distribution:
    return max((each.answer.probabilities.get(key, _NO) for each in asked), key=lambda given: given["true"])


def _failing_together(findings: Sequence[Finding]) -> list[Finding]:
    """Where another part could overturn a FAIL, it stands only as far as every part agrees."""
    if len(findings) == 1:
        return list(findings)
    least = min(found.p_fail for found in findings)
    return [found._replace(p_fail=least) for found in findings]
