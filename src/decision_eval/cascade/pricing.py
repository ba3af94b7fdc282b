"""What an LLM judge's verdict would cost, before it is asked for."""

from collections.abc import Sequence

from decision_eval.questions.cascade import Prices
from decision_eval.records.review import Review
from decision_eval.state.items import turn_evidence
from decision_eval.traces.model import Session

# AWS does not publish its judges' prompts or tokenizer. These are round guesses on the high side.
_PROMPT_TOKENS = 1500
_OUTPUT_TOKENS = 300
_CHARACTERS_A_TOKEN = 3


def estimated_costs(reviews: Sequence[Review], session: Session, prices: Prices) -> list[float]:
    """An LLM judge reads the session up to its target."""
    characters = 0
    read_by: dict[str | None, int] = {}  # characters up to the end of each trace
    for turn in session.turns:
        characters += sum(map(len, (turn.user or "", turn.answer or "", *turn_evidence(turn))))
        read_by[turn.trace_id] = characters
    costs = []
    for review in reviews:
        input_tokens = _PROMPT_TOKENS + read_by.get(review.trace_id, characters) / _CHARACTERS_A_TOKEN
        costs.append(prices.judge_cost(input_tokens, _OUTPUT_TOKENS))
    return costs
