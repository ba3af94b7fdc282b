"""Requests run on threads, a bounded number at a time. Everything else happens on the caller's."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue

from decision_eval.base.deadline import Deadline, in_background
from decision_eval.base.errors import BackendTimeout, DecisionEvalError, unexpected
from decision_eval.judging.breaker import Breaker
from decision_eval.judging.paying import Paid

_TICK = 0.02
Outcome = Paid | DecisionEvalError


@dataclass(slots=True, eq=False, kw_only=True)
class Job:
    work: Callable[[Deadline], Paid]
    finish: Callable[[Outcome], None]  # called exactly once
    salvage: Callable[[Outcome], None]  # given what comes after the job was given up; on any thread, perhaps twice
    timeout: float
    essential: bool = True  # otherwise its failure says nothing about an outage
    deadline: Deadline = field(default_factory=Deadline)
    is_given_up: bool = False


class Scheduler:
    """No job is waited for past `limit`, or for more than `grace` seconds past its own deadline."""

    def __init__(self, limit: float, grace: float) -> None:
        self.concurrency = 1
        self._limit = limit
        self._grace = grace
        self._breaker = Breaker()
        self._waiting: deque[Job] = deque()
        self._running: set[Job] = set()
        self._finished: SimpleQueue[tuple[Job, Outcome]] = SimpleQueue()
        self._checked_at = time.monotonic()

    @property
    def wants_more(self) -> bool:
        return len(self._waiting) < self.concurrency

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() >= self._limit

    def submit(self, job: Job) -> None:
        self._waiting.append(job)

    def collect(self, *, wait: bool) -> None:
        """Finish the jobs that have ended or are overdue. `wait` gives one a moment to end."""
        with suppress(Empty):
            while (wait and self._running) or not self._finished.empty():
                job, outcome = self._finished.get(timeout=_TICK)
                wait = False
                if job.is_given_up:
                    job.salvage(outcome)
                else:
                    self._close(job, outcome)
        self._give_up_overdue()

    def abandon(self) -> None:
        """Wait for no job any longer. What those that are running still bring is salvaged."""
        for job in list(self._running):
            self._give_up(job)
        self.collect(wait=False)

    def _give_up(self, job: Job) -> None:
        job.is_given_up = True
        job.deadline.limit = time.monotonic()  # so that it starts nothing more
        self._running.discard(job)

    def _give_up_overdue(self) -> None:
        now = time.monotonic()
        if now < self._checked_at + _TICK:
            return
        self._checked_at = now
        for job in [job for job in self._running if now > job.deadline.at + self._grace]:
            self._give_up(job)
            self._close(job, BackendTimeout())

    def start_waiting(self) -> None:
        while self._waiting and len(self._running) < self.concurrency:
            job = self._waiting.popleft()
            obstacle = BackendTimeout() if self.is_out_of_time else self._breaker.refusal()
            if obstacle:
                job.finish(obstacle)
                continue
            job.deadline = Deadline(job.timeout, self._limit)
            self._running.add(job)
            in_background(partial(self._work, job))

    def _work(self, job: Job) -> None:
        outcome: Outcome
        try:
            outcome = job.work(job.deadline)
        except Exception as error:  # reported in the job's records
            outcome = unexpected(error)
        self._finished.put((job, outcome))
        if job.is_given_up:  # so nobody may be left to read the queue
            job.salvage(outcome)

    def _close(self, job: Job, outcome: Outcome) -> None:
        self._running.discard(job)
        if not isinstance(outcome, DecisionEvalError):
            self._breaker.succeeded()
        elif job.essential:
            self._breaker.failed(outcome)
        job.finish(outcome)
