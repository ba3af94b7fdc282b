"""Judge the targets of sessions. The Lambda, the command line and the Python API all call this."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from decision_eval.backends import Profile
from decision_eval.base.errors import BackendError, BackendTimeout, DecisionEvalError, StoreError, unexpected
from decision_eval.judging.asking import Asker, Errand
from decision_eval.judging.breaker import PROBE_SECONDS
from decision_eval.judging.buffer import RecordBuffer
from decision_eval.judging.checks import Work
from decision_eval.judging.hearing import Hearing, Request
from decision_eval.judging.in_code import in_code
from decision_eval.judging.inquiry import inquire
from decision_eval.judging.judged import Judged
from decision_eval.judging.pipeline import Pipeline
from decision_eval.judging.planning import Planner
from decision_eval.judging.posing import Posed
from decision_eval.judging.queries import Response
from decision_eval.judging.recording import Recorder
from decision_eval.judging.scheduler import Scheduler
from decision_eval.records.record import Record, timestamp
from decision_eval.state.targets import Target
from decision_eval.store.guarded import GuardedStore

_GRACE = 0.25  # seconds; a backend that keeps to its deadline gives the better message
_MOST_WAITING_FOLLOW_UPS = 32  # each holds its target's states in memory
# The gate's records are marked as not known to be real traffic. A probe's are neither stored nor explained.
Purpose = Literal["traffic", "gate", "probe"]
Unsaved = Callable[[Sequence[Record]], None]


@dataclass(slots=True, eq=False)
class _Open:
    """A piece of work with some of its records."""

    work: Work
    records: dict[int, Record] = field(default_factory=dict)

    @property
    def is_done(self) -> bool:
        return len(self.records) == len(self.work.checks)


class Run:
    """Reads work only as fast as it is done, and builds a target's states only when its requests can soon be sent."""

    def __init__(
        self, pipeline: Pipeline, unsaved: Unsaved, *, seconds: float = math.inf, purpose: Purpose = "traffic"
    ) -> None:
        """It ends within `seconds`. Records that the store does not take go to `unsaved`."""
        self._pipeline = pipeline
        self._purpose = purpose
        self._started_at = timestamp(time.time())
        end = time.monotonic() + seconds
        self._store = GuardedStore(pipeline.store, unsaved, end)
        self._buffer = RecordBuffer(self._store.put)
        # Time is kept back for storing what was paid for.
        self._limit = end - min(6.0, seconds * 0.25)
        self._is_invocation = seconds < math.inf
        self._scheduler = Scheduler(self._limit, grace=min(_GRACE, seconds * 0.05))
        self._unheard: deque[tuple[_Open, list[int]]] = deque()  # a target's checks, by their places in the work
        self._follow_ups: deque[Errand] = deque()  # they wait, so that they cost no verdict its time
        self._opened: deque[_Open] = deque()
        self._asker: Asker | None = None
        self._profile: Profile | DecisionEvalError | None = None
        self._describe_again_at = 0.0

    @property
    def store_failure(self) -> StoreError | None:
        return self._store.failure

    @property
    def unsaved_count(self) -> int:
        return self._store.unsaved_count

    def judge(self, works: Iterable[Work]) -> Iterator[Judged]:
        """Results in the order of the work."""
        pending = iter(works)
        try:
            while self._step(pending):
                while self._opened and self._opened[0].is_done:
                    done = self._opened.popleft()
                    records = [done.records[place] for place in range(len(done.records))]
                    yield Judged(done.work, records, self._pipeline.config.policy)
                self._buffer.flush_if_due()
        finally:
            if self._asker:
                self._asker.close()
            self._buffer.flush()

    def _step(self, pending: Iterator[Work]) -> bool:
        """Prepare some requests, or else wait for one. False once there is nothing left to do."""
        prepared = False
        while self._has_room and self._prepare(pending):
            prepared = True
            if self._opened[0].is_done:
                break
        if self._asker:
            self._asker.advance(may_wait=not prepared)
        return bool(self._opened)

    @property
    def _has_room(self) -> bool:
        return self._asker is None or self._asker.wants_more

    def _prepare(self, pending: Iterator[Work]) -> bool:
        """Take the next target, follow-up or piece of work in hand, if there is one."""
        if self._unheard and len(self._follow_ups) < _MOST_WAITING_FOLLOW_UPS:
            self._hear(*self._unheard.popleft())
        elif self._unheard and self._is_invocation:
            _forgo(self._follow_ups.pop())  # asking it now would take time that the verdicts may need
        elif self._follow_ups:
            self._ask(self._follow_ups.popleft())
        elif len(self._opened) < self._most_open and (work := next(pending, None)):
            self._open(work)
        else:
            return False
        return True

    @property
    def _most_open(self) -> int:
        """Results go out in order, so those behind a slow one pile up."""
        return 50 + 8 * self._scheduler.concurrency

    def _ask(self, errand: Errand) -> None:
        assert self._asker, "without a profile, no inquiry is begun"
        self._asker.add(errand)

    def _describe(self) -> None:
        try_again = isinstance(self._profile, BackendError) and time.monotonic() > self._describe_again_at
        if self._profile is not None and not try_again:
            return
        try:
            self._profile = profile = self._pipeline.profile(self._limit)
        except Exception as error:  # a user's own backend may raise anything
            self._profile = unexpected(error)
            self._describe_again_at = time.monotonic() + PROBE_SECONDS
            return
        self._scheduler.concurrency = self._pipeline.settings.concurrency or profile.concurrency
        days = self._pipeline.config.file.retention_days
        self._asker = Asker(self._pipeline.backend, profile, self._store, self._scheduler, keep_days=days)

    def _open(self, work: Work) -> None:
        self._describe()
        opened = _Open(work)
        by_target: dict[Target, list[int]] = {}
        for place, check in enumerate(work.checks):
            by_target.setdefault(check.target, []).append(place)
        self._unheard += ((opened, places) for places in by_target.values())
        self._opened.append(opened)

    def _hear(self, opened: _Open, places: Sequence[int]) -> None:
        policy = self._pipeline.config.policy
        planner = Planner(opened.work.checks[places[0]].target, policy)
        hearing = Hearing()
        for place in places:
            keep = partial(self._keep, opened, place)
            recorder, obstacle = self._recorder(opened.work, place)
            try:
                record = in_code(recorder, policy)
            except Exception as error:  # one target's fault spoils only that target
                record = recorder.failed(obstacle or unexpected(error))
            if record:
                keep(record)
            elif obstacle:
                keep(recorder.failed(obstacle))
            else:
                hearing.add(inquire(planner, recorder, explain=self._purpose != "probe"), recorder, keep)
        self._continue(hearing)

    def _recorder(self, work: Work, place: int) -> tuple[Recorder, DecisionEvalError | None]:
        """With whatever keeps the model from being asked. Code can still decide what it can."""
        target, question = work.checks[place]
        profile = self._profile if isinstance(self._profile, Profile) else None
        obstacle = self._profile if isinstance(self._profile, DecisionEvalError) else None
        try:
            posed = self._pipeline.pose(question, profile) if profile else None
        except DecisionEvalError as error:
            posed, obstacle = None, error
        if obstacle is None and self._scheduler.is_out_of_time:
            obstacle = BackendTimeout()
        recorder = Recorder(
            target=target,
            posed=posed or Posed(question, 0, question.fingerprint(self._pipeline.config.policy, 0)),
            profile=profile,
            named=not work.evaluator.composite,
            candidate=self._purpose == "gate",
        )
        return recorder, obstacle

    def _continue(self, hearing: Hearing) -> None:
        for request in hearing.next_requests():
            errand = Errand(
                queries=request.queries,
                finish=partial(self._receive, hearing, request),
                timeout=self._timeout(request),
                essential=not request.follow_up,
            )
            if request.follow_up:
                self._follow_ups.append(errand)
            else:
                self._ask(errand)

    def _timeout(self, request: Request) -> float:
        """An invocation has no better use for its time than waiting for a verdict."""
        assert isinstance(self._profile, Profile)
        if self._pipeline.settings.timeout:
            return self._pipeline.settings.timeout
        return math.inf if self._is_invocation and not request.follow_up else self._profile.timeout

    def _receive(self, hearing: Hearing, request: Request, responses: Sequence[Response]) -> None:
        if hearing.receive(request, responses):
            self._continue(hearing)

    def _keep(self, opened: _Open, place: int, record: Record) -> None:
        opened.records[place] = record
        if self._purpose == "probe":
            return
        if record.judged_at < self._started_at:  # its answers are old, but it is now its target's current record
            record = record.model_copy(update={"remade_at": timestamp(time.time())})
        self._buffer.add(record)


def _forgo(follow_up: Errand) -> None:
    """Its verdict stands without it."""
    follow_up.finish([BackendTimeout()] * len(follow_up.queries))
