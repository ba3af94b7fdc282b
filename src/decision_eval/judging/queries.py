"""What an inquiry asks about one state, and what can come back."""

from collections.abc import Mapping
from typing import NamedTuple

from decision_eval.base.errors import DecisionEvalError
from decision_eval.questions.ask import Ask
from decision_eval.records.record import Answer
from decision_eval.state.build import StateFields


class Query(NamedTuple):
    """What one question asks about one state. Queries with the same digest share a request."""

    fields: StateFields
    digest: str
    budget: int
    slot: str  # the question's fingerprint, under which the answer is stored
    asks: Mapping[str, Ask]  # by id


class Answered(NamedTuple):
    state_key: str
    answer: Answer


class Shrink(NamedTuple):
    """The backend refused the state. One built for this budget may do."""

    budget: int


Response = Answered | Shrink | DecisionEvalError
