"""One request to the backend, and checking what it says. This is all that runs on other threads."""

import json
import re
import time
from collections.abc import Mapping, Sequence

from decision_eval.backends import Backend, Profile
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import BackendError, ErrorCode, StateTooLarge
from decision_eval.judging.queries import Query, Shrink
from decision_eval.questions.ask import Ask
from decision_eval.records.record import Answer, timestamp
from decision_eval.state.tokens import estimate

_MODEL_NAME = re.compile(r"[\w./:@+ -]{1,128}")
_SHRINK_MARGIN = 0.85
_ROUNDING = 1e-9
Paid = Mapping[str, Answer | BackendError] | Shrink  # by slot; one question's bad answer does not spoil the others


def pay(backend: Backend, profile: Profile, queries: Sequence[Query], deadline: Deadline) -> Paid:
    """The queries are about one state."""
    fields = queries[0].fields
    asks: dict[str, Ask] = {}
    for query in queries:
        asks.update(query.asks)
    started = time.monotonic()
    try:
        reply = backend.ask(fields, asks, deadline)
    except StateTooLarge as error:
        size = min(queries[0].budget, estimate(json.dumps(fields, indent=2, ensure_ascii=False)))
        return Shrink(int(size * min(error.fits, 1) * _SHRINK_MARGIN))
    shared = {
        "model": reply.model if _MODEL_NAME.fullmatch(reply.model) else profile.model,
        "at": timestamp(time.time()),
        "input_tokens": round(reply.input_tokens / len(queries), 2),
        "latency_ms": round((time.monotonic() - started) * 1000, 1),
    }
    paid: dict[str, Answer | BackendError] = {}
    for query in queries:
        try:
            probabilities = {
                ask_id: _checked(reply.probabilities.get(ask_id), ask, f"{profile.name} answered {ask_id}")
                for ask_id, ask in query.asks.items()
            }
        except BackendError as error:
            paid[query.slot] = error
        else:
            paid[query.slot] = Answer.model_validate({"probabilities": probabilities, **shared})
    return paid


def _checked(given: Mapping[str, object] | None, ask: Ask, said: str) -> dict[str, float]:
    """Jev rounds to two decimals, so the sum may be a little off. Anything else amiss is an error, not a score."""
    if not given:
        raise _malformed(said, "no probabilities")
    if given.keys() != set(ask.options):
        raise _malformed(said, "a missing or unknown label")
    numbers = {}
    for option in ask.options:
        p = given[option]
        if not isinstance(p, int | float) or isinstance(p, bool) or not 0 <= p <= 1 + _ROUNDING:
            raise _malformed(said, "a probability that is not a number from 0 to 1")
        numbers[option] = min(1.0, float(p))
    tolerance = min(0.3, max(0.05, 0.005 * len(numbers)))
    if abs(sum(numbers.values()) - 1) > tolerance + _ROUNDING:
        raise _malformed(said, "probabilities that do not add up to 1")
    return numbers


def _malformed(said: str, problem: str) -> BackendError:
    cure = "check that the base URL and model are a decision model's, with no fallback to an LLM"
    return BackendError(f"{said} with {problem}; {cure}", ErrorCode.BACKEND_MALFORMED)
