"""Getting the answers about states: from the store if they are there, from the backend otherwise.

The store is read and written on the caller's thread, for many states at a time. A call for each state would cost as
much CPU as all the rest: in DynamoDB's client, or in threads that queue for SQLite.
"""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from pydantic_core import to_json

from decision_eval.backends import Backend, Profile
from decision_eval.base.errors import BackendError, DecisionEvalError, StoreError
from decision_eval.judging.paying import pay
from decision_eval.judging.queries import Answered, Query, Response, Shrink
from decision_eval.judging.scheduler import Job, Outcome, Scheduler
from decision_eval.questions.ask import Ask
from decision_eval.records.record import REUSE_SECONDS, Answer
from decision_eval.store.guarded import GuardedStore
from decision_eval.store.protocol import Offer, Slots

_SHRUNK = "shrunk"  # the slot that remembers the smaller budget to try, for a state that was refused
_MOST_GATHERED = 16
_LONGEST_GATHERING = 0.05  # seconds for which an errand waits for others to be looked up with

Fresh = Mapping[str, Answer | DecisionEvalError]  # by slot: what a request has just brought


@dataclass(slots=True, eq=False, kw_only=True)
class Errand:
    """Queries about one state."""

    queries: Sequence[Query]
    finish: Callable[[Sequence[Response]], None]  # called exactly once, with a response for each query
    timeout: float
    essential: bool  # otherwise its failure says nothing about an outage
    key: str = ""
    stored: Slots = field(default_factory=dict)


class Asker:
    def __init__(
        self, backend: Backend, profile: Profile, store: GuardedStore, scheduler: Scheduler, *, keep_days: int | None
    ) -> None:
        self._backend = backend
        self._profile = profile
        self._store = store
        self._scheduler = scheduler
        self._keep_days = keep_days
        self._where = to_json([profile.name, profile.endpoint, profile.model])
        self._twins: dict[str, list[Errand]] = {}  # for each state that is under way, the later errands about it
        self._arrived: list[tuple[Errand, Outcome]] = []
        self._gathering_since = 0.0
        self._gathered: list[Errand] = []  # not yet looked up

    def add(self, errand: Errand) -> None:
        """The same state, twice in one batch, is paid for once."""
        errand.key = hashlib.sha256(self._where + errand.queries[0].digest.encode()).hexdigest()[:32]
        if errand.key in self._twins:
            self._twins[errand.key].append(errand)
            return
        self._twins[errand.key] = []
        if not self._gathered:
            self._gathering_since = time.monotonic()
        self._gathered.append(errand)

    @property
    def wants_more(self) -> bool:
        """Whether preparing further errands is the best use of the caller's time."""
        if self._gathered and time.monotonic() > self._gathering_since + _LONGEST_GATHERING:
            return False
        return self._scheduler.wants_more and len(self._gathered) < min(self._scheduler.concurrency, _MOST_GATHERED)

    def advance(self, *, may_wait: bool) -> None:
        """Move every errand on. With `may_wait`, and nothing else to do, an answer is given a moment to arrive."""
        is_idle = not self._gathered
        if self._gathered:
            self._look_up()
        self._scheduler.start_waiting()
        self._scheduler.collect(wait=may_wait and is_idle)
        self._scheduler.start_waiting()
        self._settle()

    def close(self) -> None:
        """See to it that what has been paid for is stored, when a run is ended early."""
        self._scheduler.abandon()
        self._settle()

    def _look_up(self) -> None:
        """Finish the errands that the store can answer, and schedule a request for each of the others."""
        errands, self._gathered = self._gathered, []
        found = {} if self._scheduler.is_out_of_time else self._store.answers([errand.key for errand in errands])
        for errand in errands:
            errand.stored = found.get(errand.key, {})
            missing = {query.slot: query for query in errand.queries if query.slot not in errand.stored}
            if not missing or _SHRUNK in errand.stored:
                self._finish(errand, {})
                continue
            job = Job(
                work=partial(pay, self._backend, self._profile, list(missing.values())),
                finish=partial(self._arrive, errand),
                salvage=partial(self._salvage, errand.key),
                timeout=errand.timeout,
                essential=errand.essential,
            )
            self._scheduler.submit(job)

    def _arrive(self, errand: Errand, outcome: Outcome) -> None:
        self._arrived.append((errand, outcome))

    def _salvage(self, key: str, outcome: Outcome) -> None:
        """An answer that came too late for this run serves the next."""
        if slots := _as_slots(outcome):
            self._store.settle([Offer(key, slots, self._expiry())])

    def _expiry(self) -> float | None:
        if not self._profile.pinned:
            return time.time() + REUSE_SECONDS
        if self._keep_days:
            return time.time() + self._keep_days * 86_400
        return None

    def _settle(self) -> None:
        """Store what has arrived, and finish those errands. An answer that was stored first replaces ours."""
        if not self._arrived:
            return
        arrived, self._arrived = self._arrived, []
        expires = self._expiry()
        offered = {errand.key: _as_slots(outcome) for errand, outcome in arrived}
        held = self._store.settle([Offer(key, slots, expires) for key, slots in offered.items() if slots])
        for errand, outcome in arrived:
            ours = offered[errand.key]
            errand.stored = {**errand.stored, **ours, **held.get(errand.key, {})}
            self._finish(errand, _fresh(errand, outcome, ours))

    def _finish(self, errand: Errand, fresh: Fresh) -> None:
        """Twins share its answers and its errors. One that asks something more is an errand of its own."""
        served = [errand]
        for twin in self._twins.pop(errand.key):
            if all(query.slot in errand.stored or query.slot in fresh for query in twin.queries):
                served.append(twin)
            else:
                self.add(twin)
        for each in served:
            each.finish([_response(query, errand, fresh.get(query.slot)) for query in each.queries])


def _fresh(errand: Errand, outcome: Outcome, ours: Slots) -> Fresh:
    """What of a request's outcome counts. For every other slot, the store's answer does."""
    if isinstance(outcome, Shrink):
        return {}
    if isinstance(outcome, DecisionEvalError):
        return {query.slot: outcome for query in errand.queries if query.slot not in errand.stored}
    fresh = {}
    for slot, given in outcome.items():
        is_unanswered = slot not in errand.stored  # so `given` is an error
        if is_unanswered or errand.stored[slot] == ours.get(slot):
            fresh[slot] = given
    return fresh


def _as_slots(outcome: Outcome) -> Slots:
    if isinstance(outcome, DecisionEvalError):
        return {}
    if isinstance(outcome, Shrink):
        return {_SHRUNK: str(outcome.budget)}
    return {slot: given.model_dump_json() for slot, given in outcome.items() if not isinstance(given, BackendError)}


def _response(query: Query, errand: Errand, fresh: Answer | DecisionEvalError | None) -> Response:
    if isinstance(fresh, DecisionEvalError):
        return fresh
    if fresh is not None:
        return Answered(errand.key, fresh)
    try:
        if query.slot not in errand.stored:
            return Shrink(min(int(errand.stored[_SHRUNK]), query.budget - 1))
        return Answered(errand.key, _restored(errand.stored[query.slot], query.asks))
    except (ValueError, KeyError, TypeError):
        return StoreError("a stored answer is damaged; restore the store, or use another")


def _restored(text: str, asks: Mapping[str, Ask]) -> Answer:
    """In the question's own order, which a tool that handled an export may have changed."""
    answer = Answer.model_validate_json(text)
    held = answer.probabilities
    ordered = {ask_id: {option: held[ask_id][option] for option in ask.options} for ask_id, ask in asks.items()}
    if ordered != held or not all(any(given.values()) for given in held.values()):
        raise ValueError("other labels than the question's, or no probability at all")
    return answer.model_copy(update={"probabilities": ordered})
