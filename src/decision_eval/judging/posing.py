"""A question as one backend is asked it: its budget and its fingerprint."""

from typing import NamedTuple

from pydantic_core import to_json

from decision_eval.backends import Profile
from decision_eval.base.errors import ConfigError
from decision_eval.questions.model import Question
from decision_eval.state.tokens import estimate

MIN_BUDGET = 48
QUESTION_WRAPPER = 45  # tokens that a backend puts around the state and one question


class Posed(NamedTuple):
    question: Question
    budget: int
    fingerprint: str


def pose(question: Question, profile: Profile, policy: str, state_tokens: int | None) -> Posed:
    """The budget is the window less a fixed reserve, so it never depends on which other questions are asked."""
    reserve = profile.reserve or _reserve(question, profile.window)
    budget = min(profile.window - reserve, state_tokens or profile.window)
    if budget < MIN_BUDGET or reserve > 0.75 * profile.window:  # Decider drops the start of such a question, silently
        raise ConfigError(f"questions.{question.name}: too long for a window of {profile.window} tokens; shorten it")
    return Posed(question, budget, question.fingerprint(policy, budget))


def _reserve(question: Question, window: int) -> int:
    """Tokens for the longest ask. They are counted only if it has more bytes than the usual reserve has tokens."""
    reserve = min(3000, max(320, window // 10))
    for ask in question.asks.values():
        wire = to_json(ask.wire)
        if len(wire) + QUESTION_WRAPPER >= reserve:
            reserve = max(reserve, estimate(wire.decode()) + QUESTION_WRAPPER)
    return reserve
