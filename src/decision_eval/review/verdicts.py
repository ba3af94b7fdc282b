"""One check, with all that explains it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from decision_eval.judging.nearest import Passage, closest_evidence
from decision_eval.judging.planning import Planner
from decision_eval.judging.posing import Posed
from decision_eval.judging.reasons import reason_for
from decision_eval.judging.why import text_of
from decision_eval.questions.ask import Ask
from decision_eval.questions.config import Config
from decision_eval.questions.model import Question
from decision_eval.records.reason import Reason
from decision_eval.records.record import Record
from decision_eval.records.result import held_back
from decision_eval.records.review import Review
from decision_eval.review.entries import TROUBLE, Check
from decision_eval.review.matching import is_worded_as_now
from decision_eval.state.build import StateFields
from decision_eval.state.fields import read_field
from decision_eval.state.passages import sentence_spans
from decision_eval.state.targets import Target
from decision_eval.traces.model import ToolCall

_SAID = ("sentence", "claim", "answer", "citation")  # kinds of reason that are the agent's own words


class Request(NamedTuple):
    state: StateFields
    asks: Sequence[Ask]


class Sent(NamedTuple):
    requests: list[Request]
    doubt: str | None  # why these may not be what the model saw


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
    def stands_out(self) -> bool:
        setup = self.check.row.setup
        return setup.outcome in TROUBLE and setup.decides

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
        return bool(self.reason and self.reason.kind in _SAID and self.question and "evidence" in self.question.fields)

    @property
    def closest(self) -> Passage | None:
        return closest_evidence(self.target, self.reason.text) if self.target and self.reason else None

    @property
    def failed_calls(self) -> list[ToolCall]:
        """Those of a flagged turn, since a failure may explain an answer that shares no word with it."""
        if not (self.target and self.target.level == "TRACE" and self.check.row.flagged):
            return []
        return [call for call in self.target.turn.tools if call.error is not None]

    @property
    def unsupported_figures(self) -> list[str]:
        if not (self.record and self.target):
            return []
        return [self.target.turn.spoken[start:end] for start, end in self.record.unsupported_figures]

    @property
    def probabilities(self) -> list[tuple[str, float]]:
        given = self.record.probabilities if self.record else None
        return sorted((given or {}).items(), key=lambda pair: -pair[1])

    def sent(self) -> Sent | None:
        """States are not stored. Building one is a pure function, so it is built again with the record's budget."""
        record, question = self.record, self.question
        if not (record and record.answers and question and self.target):
            return None
        planner = Planner(self.target, self.config.policy)
        posed = Posed(question, record.state_tokens, record.fingerprint)
        answered = {ask_id for answer in record.answers.values() for ask_id in answer.probabilities}
        stages = [planner.plan(posed, stage, posed.budget) for stage in question.stages(planner.tool_kind(question))]
        planned = [each for stage in stages for each in stage if not answered.isdisjoint(each.query.asks)]
        cut: dict[str, int] = {}
        for each in planned:
            for name, lost in each.state.cuts.items():
                cut[name] = max(cut.get(name, 0), lost.characters)
        doubt = None
        if self.is_outdated:
            doubt = "The question has changed since this verdict. This is what the model would be sent now."
        elif cut != record.cut:
            doubt = "The model saw other cuts than these: it asked for a shorter state, or the session has changed."
        return Sent([Request(each.state.fields, list(each.query.asks.values())) for each in planned], doubt)


def _points_into(record: Record, target: Target, question: Question, policy: str) -> bool:
    """A record holds positions. They are wrong for a prompt or evidence that has changed under the same ids."""
    if pointer := record.pointer:
        spans = sentence_spans(text_of(pointer.field, target, policy))
        return len(spans) == pointer.count and spans[pointer.number - 1][1] == pointer.end
    if record.item:
        return len(read_field(question.fields[0], target, policy)) == record.item_count
    return True
