"""In an outage, waiting out every request would take days. The breaker lets only an occasional one through."""

import time
from collections.abc import Callable

from decision_eval.base.errors import OUTAGES, BackendError, DecisionEvalError

FAILURES_IN_A_ROW = 12
PROBE_SECONDS = 10


class Breaker:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._failures = 0
        self._outage: BackendError | None = None
        self._probe_at = 0.0

    def refusal(self) -> BackendError | None:
        """The error to give in place of sending a request, or None if the request may go."""
        if self._outage is None:
            return None
        if self._clock() < self._probe_at:
            return self._outage
        self._probe_at = self._clock() + PROBE_SECONDS
        return None

    def succeeded(self) -> None:
        self._failures = 0
        self._outage = None

    def failed(self, error: DecisionEvalError) -> None:
        if not isinstance(error, BackendError) or error.code not in OUTAGES:
            return
        self._failures += 1
        if self._failures >= FAILURES_IN_A_ROW:
            self._outage = error
            self._probe_at = self._clock() + PROBE_SECONDS
