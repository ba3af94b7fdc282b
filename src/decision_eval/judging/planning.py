"""The states and the asks for each stage of a question about a target."""

from typing import NamedTuple

from decision_eval.judging.posing import Posed
from decision_eval.judging.queries import Query
from decision_eval.questions.model import Question, Stage
from decision_eval.questions.tools import ToolKind
from decision_eval.state.build import State, StateBuilder
from decision_eval.state.fields import read_field
from decision_eval.state.items import NOT_FOUND
from decision_eval.state.targets import Target


class Planned(NamedTuple):
    state: State
    query: Query


class Planner:
    """For one target. Questions with the same view and budget share the work of building its states."""

    def __init__(self, target: Target, policy: str) -> None:
        self.target = target
        self.policy = policy
        self._builders: dict[tuple[tuple[str, ...], int], StateBuilder] = {}

    def tool_kind(self, question: Question) -> ToolKind:
        call = self.target.call
        if call is None or call.after_refusal:  # whatever the rules allow, only its result shows what it did
            return "unlisted"
        return question.tool_rules.kind(call.name)

    def stages(self, question: Question) -> list[Stage]:
        """None if every citation lacks a source, which code settles."""
        if question.fields[0] == "citations":
            sources = read_field("citations", self.target, self.policy)
            if all(source.text == NOT_FOUND for source in sources):
                return []
        return question.stages(self.tool_kind(question))

    def plan(self, posed: Posed, stage: Stage, budget: int) -> list[Planned]:
        key = (stage.reading.view, budget)
        if key not in self._builders:
            self._builders[key] = StateBuilder(self.target, stage.reading.view, budget, self.policy)
        return [
            Planned(state, _query(posed, stage, state, budget)) for state in self._builders[key].states(stage.reading)
        ]


def ask_id(question: Question, ask_name: str, item: str | None) -> str:
    return ".".join(filter(None, (question.name, ask_name, item)))


def _query(posed: Posed, stage: Stage, state: State, budget: int) -> Query:
    question = posed.question
    own = {name: ask for name, ask in stage.asks.items() if state.in_parts or not ask.only_in_parts} or stage.asks
    asks = {}
    for item in [field for field, _ in state.items] or [""]:
        for name, ask in own.items():
            asks[ask_id(question, name, item)] = ask.for_state(state.fields, item)
    # One slot holds a question's answer about a state, so different asks of it must not meet in one.
    digest = state.digest
    if own != question.asks:
        digest += f" {' '.join(own)} {' '.join(stage.reading.view)}"
    return Query(state.fields, digest, budget, posed.fingerprint, asks)
