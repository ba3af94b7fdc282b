"""What a store does. Every method may raise `StoreError`, and may be called from several threads."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from decision_eval.base.errors import StoreError
from decision_eval.records.record import Query, Record
from decision_eval.records.review import Review

Slots = Mapping[str, str]  # what is known about a state: an answer for each question's fingerprint


class Offer(NamedTuple):
    state_key: str
    slots: Slots
    expires: float | None  # seconds since the epoch


class PartlyFailed(StoreError):
    """A call about several states failed for some. `known` is its result for the others."""

    def __init__(self, cause: StoreError, known: Mapping[str, Slots]) -> None:
        super().__init__(str(cause))
        self.known = known


class Store(Protocol):
    remote: bool  # calls can hang

    def answers(self, state_keys: Sequence[str]) -> Mapping[str, Slots]:
        """What is known about these states and has not expired."""

    def settle(self, offers: Sequence[Offer]) -> Mapping[str, Slots]:
        """Fill each state's empty slots, atomically, and return what its slots now hold."""

    def put(self, records: Sequence[Record]) -> None:
        """A record replaces the one with its id, which holds the same probabilities."""

    def records(self, query: Query) -> Iterator[Record]: ...

    def claim(self, review: Review, stale_before: str, *, after_error: bool = False) -> bool:
        """Store the review unless it is finished, or was claimed since `stale_before`.

        With `after_error`, one that ended in an error does not count as finished.
        """

    def put_review(self, review: Review) -> None: ...

    def reviews(self, query: Query) -> Iterator[Review]: ...

    def spend(self, day: str, amount: int, cap: int) -> bool:
        """Add to the day's count of escalations, atomically, unless that passes the cap."""
