"""A hung connection and a slow answer look alike. So a late request is sent again, and the first is left open."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from decision_eval.base.deadline import Deadline, report_to
from decision_eval.base.errors import BackendTimeout, Transient

T = TypeVar("T")
PATIENCE = 15.0  # seconds before the first repeat
_LEAST_PATIENCE = 1.0
_FLOWING = 0.1  # seconds since the last answer


class Hedge:
    """For one server. An attempt is given the seconds that it may take."""

    def __init__(self) -> None:
        self._answered_at = -math.inf

    def send(self, attempt: Callable[[float], T], deadline: Deadline) -> T:
        # A thread for each attempt slows a batch by a twentieth. So while answers are flowing, and there is time to
        # start again, the first attempt runs on this thread and is given up if it is late.
        flowing = time.monotonic() - self._answered_at < _FLOWING
        if flowing and deadline.remaining() > 3 * PATIENCE:
            with suppress(BackendTimeout):
                return self._noted(attempt(PATIENCE))
        return self._noted(_first_answer(attempt, deadline))

    def _noted(self, answer: T) -> T:
        self._answered_at = time.monotonic()
        return answer


def _first_answer(attempt: Callable[[float], T], deadline: Deadline) -> T:
    """The result of whichever attempt succeeds first. Each wait for another is twice as long as the last."""
    outcomes: SimpleQueue[tuple[T] | Exception] = SimpleQueue()

    def once() -> T:
        return attempt(deadline.remaining())

    patience = max(_LEAST_PATIENCE, min(PATIENCE, deadline.remaining() / 2))
    report_to(outcomes, once)
    still_open = 1
    while True:
        try:
            outcome = outcomes.get(timeout=max(0, min(patience, deadline.remaining())))
        except Empty:
            if deadline.remaining() <= 0:
                raise BackendTimeout from None
            report_to(outcomes, once)
            still_open += 1
            patience *= 2
            continue
        if not isinstance(outcome, Exception):
            return outcome[0]
        still_open -= 1
        if not still_open or not isinstance(outcome, Transient):
            raise outcome
