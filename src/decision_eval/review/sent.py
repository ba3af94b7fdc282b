"""What the model was sent for a verdict. States are not stored, so they are built again within the record's budget."""

from collections.abc import Sequence
from typing import NamedTuple

from decision_eval.judging.planning import Planned, Planner
from decision_eval.judging.posing import Posed
from decision_eval.questions.ask import Ask
from decision_eval.questions.model import Question
from decision_eval.records.record import Record
from decision_eval.review.verdicts import Verdict
from decision_eval.state.build import StateFields


class Request(NamedTuple):
    state: StateFields
    asks: Sequence[Ask]


class Sent(NamedTuple):
    requests: list[Request]
    doubt: str | None  # why these may not be what the model saw


def sent_for(verdict: Verdict) -> Sent | None:
    """None if no model was asked, or the question or the session is not at hand."""
    record = verdict.record
    if not (record and record.answers and verdict.question and verdict.target):
        return None
    planned = _answered(Planner(verdict.target, verdict.config.policy), verdict.question, record)
    doubt = None
    if verdict.is_outdated:
        doubt = "The question has changed since this verdict. This is what the model would be sent now."
    elif _largest_cuts(planned) != record.cut:
        doubt = "The model saw other cuts than these: it asked for a shorter state, or the session has changed."
    return Sent([Request(each.state.fields, list(each.query.asks.values())) for each in planned], doubt)


def _answered(planner: Planner, question: Question, record: Record) -> list[Planned]:
    """A question's later stages are asked only if the earlier ones leave the label open."""
    answered: set[str] = set()
    for answer in record.answers.values():
        answered.update(answer.probabilities)
    posed = Posed(question, record.state_tokens, record.fingerprint)
    planned = []
    for stage in question.stages(planner.tool_kind(question)):
        planned += planner.plan(posed, stage, posed.budget)
    return [each for each in planned if not answered.isdisjoint(each.query.asks)]


def _largest_cuts(planned: Sequence[Planned]) -> dict[str, int]:
    """Characters by field, as in a record."""
    largest: dict[str, int] = {}
    for each in planned:
        for name, cut in each.state.cuts.items():
            largest[name] = max(largest.get(name, 0), cut.characters)
    return largest
