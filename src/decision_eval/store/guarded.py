"""The store as the pipeline uses it: a failing store delays nothing for long, and loses no verdict."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from decision_eval.base.deadline import within
from decision_eval.base.errors import StoreError, unexpected
from decision_eval.records.record import Record
from decision_eval.store.protocol import Offer, PartlyFailed, Slots, Store

T = TypeVar("T")
PATIENCE = 8.0  # seconds for one call
_REST = 5.0  # seconds for which a store that hung is not asked for answers
_RECORDS_A_CALL = 200


class GuardedStore:
    """For one batch of work, which must be over at `limit`. Records that cannot be written go to `unsaved`."""

    def __init__(self, store: Store, unsaved: Callable[[Sequence[Record]], None], limit: float = math.inf) -> None:
        self._store = store
        self._unsaved = unsaved
        self._limit = limit
        self._resting_until = 0.0
        self.failure: StoreError | None = None
        self.unsaved_count = 0

    def _call(self, work: Callable[[], T], *, share: float) -> T | None:
        """`share` is how much of the time left this call may take."""
        try:
            if not self._store.remote and self._limit == math.inf:
                return work()
            return within(min(PATIENCE, (self._limit - time.monotonic()) * share), work)
        except TimeoutError:
            self._resting_until = time.monotonic() + _REST
            self.failure = StoreError("the store did not answer in time; check the network path to it")
        except Exception as error:  # also a reply that makes no sense
            self.failure = StoreError(str(unexpected(error)))
        return None

    def answers(self, state_keys: Sequence[str]) -> Mapping[str, Slots]:
        return self._about_states(partial(self._store.answers, state_keys))

    def settle(self, offers: Sequence[Offer]) -> Mapping[str, Slots]:
        return self._about_states(partial(self._store.settle, offers)) if offers else {}

    def _about_states(self, work: Callable[[], Mapping[str, Slots]]) -> Mapping[str, Slots]:
        def as_far_as_it_goes() -> Mapping[str, Slots]:
            try:
                return work()
            except PartlyFailed as error:
                self.failure = error
                return error.known

        if time.monotonic() < self._resting_until:
            return {}
        return self._call(as_far_as_it_goes, share=0.25) or {}

    def put(self, records: Sequence[Record]) -> None:
        for start in range(0, len(records), _RECORDS_A_CALL):
            if not self._call(partial(self._put, records[start : start + _RECORDS_A_CALL]), share=0.7):
                self.unsaved_count += len(records) - start
                self._unsaved(records[start:])
                return

    def _put(self, records: Sequence[Record]) -> bool:
        self._store.put(records)
        return True
