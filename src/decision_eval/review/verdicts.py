"""One check, with all that explains it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from decision_eval.judging.nearest import Passage, closest_evidence, failure_text
from decision_eval.judging.reasons import reason_for
from decision_eval.judging.why import text_of
from decision_eval.questions.config import Config
from decision_eval.questions.model import Question
from decision_eval.records.reason import Reason
from decision_eval.records.record import Record
from decision_eval.records.result import held_back
from decision_eval.records.review import Review
from decision_eval.review.calibrated import is_worded_as_now
from decision_eval.review.entries import Check
from decision_eval.state.fields import read_field
from decision_eval.state.passages import sentence_spans
from decision_eval.state.targets import Target
from decision_eval.traces.model import ToolCall

_SAID = ("sentence", "claim", "answer", "citation")  # kinds of reason that are the agent's own words


@dataclass(kw_only=True, eq=False)
class Verdict:
    check: Check
    config: Config
    record: Record | None  # None for a baseline that is an export
    target: Target | None  # None without the saved session
    reviews: Sequence[Review] = ()

    @cached_property
    def question(self) -> Question | None:
        setup = self.check.row.setup
        return self.config.question(setup.question, setup.level)

    @property
    def is_outdated(self) -> bool:
        return self.check.row.by_model and not is_worded_as_now(self.check.row.setup, self.config)

    @property
    def held_back(self) -> bool:
        return self.record is not None and held_back(self.record)

    @property
    def meaning(self) -> str | None:
        return self.question.meanings.get(self.check.kind.label) if self.question else None

    @cached_property
    def reason(self) -> Reason | None:
        if not (self.check.row.flagged and self.record and self.target and self.question):
            return None
        if not _points_into(self.record, self.target, self.question, self.config.policy):
            return None
        if self.is_outdated and self.record.pointer and self.record.pointer.field == "policy":
            return None
        return reason_for(self.target, self.question, self.record, self.config.policy)

    @property
    def has_evidence_to_show(self) -> bool:
        """Whether the agent's words were held against the evidence."""
        if self.reason is None or self.question is None:
            return False
        return self.reason.kind in _SAID and "evidence" in self.question.fields

    @cached_property
    def closest(self) -> Passage | None:
        if self.has_evidence_to_show and self.target and self.reason:
            return closest_evidence(self.target, self.reason.text)
        return None

    @property
    def failed_calls(self) -> list[ToolCall]:
        """Those of a flagged turn, since a failure may explain an answer that shares no word with it."""
        if not (self.target and self.target.level == "TRACE" and self.check.row.flagged):
            return []
        failed = [call for call in self.target.turn.tools if call.error is not None]
        if self.closest and self.closest.turns_ago == 0:  # it is not shown twice
            return [call for call in failed if failure_text(call) != self.closest.text]
        return failed

    @property
    def unsupported_figures(self) -> list[str]:
        if not (self.record and self.target):
            return []
        return [self.target.turn.spoken[start:end] for start, end in self.record.unsupported_figures]

    @property
    def probabilities(self) -> list[tuple[str, float]]:
        given = self.record.probabilities if self.record else None
        return sorted((given or {}).items(), key=lambda pair: -pair[1])


def _points_into(record: Record, target: Target, question: Question, policy: str) -> bool:
    """A record holds positions. They are wrong if the policy or the evidence has changed since."""
    if pointer := record.pointer:
        spans = list(sentence_spans(text_of(pointer.field, target, policy)))
        return len(spans) == pointer.count and spans[pointer.number - 1][1] == pointer.end
    if record.item:
        return len(read_field(question.fields[0], target, policy)) == record.item_count
    return True
