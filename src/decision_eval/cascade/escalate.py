"""Sending a session's targets to LLM judges: each once, and within the day's cap."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby

from decision_eval.agentcore.evaluators import LlmJudge, look_up
from decision_eval.agentcore.judge_input import JudgeInput
from decision_eval.agentcore.judges import evaluate
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import ServiceError, StoreError
from decision_eval.base.pace import Pace
from decision_eval.cascade.labels import label_mistakes
from decision_eval.cascade.rule import escalations
from decision_eval.questions.cascade import Cascade
from decision_eval.records.record import Query, Record, timestamp
from decision_eval.records.review import Review
from decision_eval.state.targets import Level
from decision_eval.store.protocol import Store

CAP_REACHED = "DAILY_CAP"
# A claim older than the longest Lambda invocation belongs to a worker that died.
_LEASE_SECONDS = 910


class Escalation:
    """A judge that cannot be looked up is left out and noted in `unknown`; the others are still asked.

    So is one whose stated labels do not fit its scale, in `mislabelled`. Reviews that are not this run's to send are
    noted in `claimed_elsewhere` and `failed_before`.

    With `retry_errors`, every target that ended in an error is sent again, though it may have been billed.
    """

    def __init__(self, store: Store, cascade: Cascade, pace: Pace, *, retry_errors: bool = False) -> None:
        self.judges: dict[str, LlmJudge] = {}
        self.unknown: dict[str, ServiceError] = {}
        self.mislabelled: dict[str, str] = {}
        self.claimed_elsewhere: list[Review] = []
        self.failed_before: list[Review] = []
        self._store = store
        self._cascade = cascade
        self._pace = pace
        self._retry_errors = retry_errors

    def pending(self, records: Sequence[Record], *, guess_levels: bool = False) -> list[Review]:
        """What one session's records call for, less what is finished or claimed.

        With `guess_levels`, a judge that cannot be looked up is taken to work at its question's level: for pricing.
        """

        def level_of(judge_id: str, question_level: Level) -> Level | None:
            if judge := self._judge(judge_id):
                return judge.level
            return question_level if guess_levels and judge_id in self.unknown else None

        wanted = escalations(records, self._cascade, level_of)
        stored = self._store.reviews(Query(sessions=(wanted[0].session_id,))) if wanted else ()
        earlier = {review.id: review for review in stored}
        found = []
        for review in wanted:
            before = earlier.get(review.id)
            if before is None:
                found.append(review)
            elif before.status == "claimed" and claim_end(before) > time.time():
                self.claimed_elsewhere.append(before)
            elif before.status == "error" and not (before.was_refused or self._retry_errors):
                self.failed_before.append(before)
            elif before.status not in ("done", "skipped"):
                # Its status tells `_claim` what it takes over from, and what was scanned for it is still a cost.
                found.append(review.model_copy(update={"status": before.status, "scanned_bytes": before.scanned_bytes}))
        return found

    def _judge(self, judge_id: str) -> LlmJudge | None:
        if judge_id in self.judges or judge_id in self.unknown or judge_id in self.mislabelled:
            return self.judges.get(judge_id)
        try:
            judge = look_up(judge_id)
        except ServiceError as error:
            self.unknown[judge_id] = error
            return None
        if mistakes := list(label_mistakes(judge_id, judge.scales, self._cascade)):
            self.mislabelled[judge_id] = f"{'. '.join(mistakes)}. Until then it is not asked"
            return None
        self.judges[judge_id] = judge
        return judge

    def send(self, pending: Sequence[Review], fetch: Callable[[], JudgeInput], deadline: Deadline) -> Iterator[Review]:
        """Each review as it is stored. `fetch` is called once at most, and not at all past the cap."""
        session = None
        uncounted_bytes = 0
        for chunk in self._chunks(pending):
            day = timestamp(time.time())[:10]
            has_room = self._has_room(day)
            if has_room and session is None:
                session = fetch()  # before anything is claimed, since it may fail
                uncounted_bytes = session.scanned_bytes
            if has_room:
                self._wait_for(len(chunk), deadline)
            allowed, held = self._reserve(chunk, day, has_room=has_room, scanned_bytes=uncounted_bytes)
            if allowed or held:
                uncounted_bytes = 0
            if session and allowed:
                yield from self._ask(allowed, session, day)
            yield from held

    def _has_room(self, day: str) -> bool:
        """The store can only add to the day's count, so one is added and taken back."""
        return self._spend(day, 1) and self._spend(day, -1)

    def _wait_for(self, evaluations: int, deadline: Deadline) -> None:
        in_time = all(self._pace.wait(deadline) for _ in range(evaluations))
        if not in_time or deadline.remaining() <= 0:
            raise ServiceError("no time is left to call the LLM judges; the rest waits for the next attempt")

    def _chunks(self, pending: Sequence[Review]) -> Iterator[list[Review]]:
        """One call's worth at a time. Audits come last, so that the cap holds them back first."""
        in_order = sorted(pending, key=lambda review: (review.reason == "audit", review.judge))
        for judge_id, group in groupby(in_order, lambda review: review.judge):
            reviews = list(group)
            while reviews:
                size = self.judges[judge_id].targets_a_call  # which the last call may have changed
                yield reviews[:size]
                del reviews[:size]

    def _reserve(
        self, chunk: Sequence[Review], day: str, *, has_room: bool, scanned_bytes: int
    ) -> tuple[list[Review], list[Review]]:
        """Claim them: those that the cap allows, and those that it holds. Ctrl-C or a fault leaves none claimed."""
        allowed: list[Review] = []
        held: list[Review] = []
        claimed: list[Review] = []
        try:
            for review in chunk:
                mine = self._claim(review, scanned_bytes=0 if claimed else scanned_bytes)
                if mine is None:
                    continue
                claimed.append(mine)
                if has_room and self._spend(day, 1):
                    allowed.append(mine)
                else:
                    held.append(self._hold(mine, CAP_REACHED))
        except BaseException:
            with suppress(StoreError):  # then the claims run out by themselves
                for review in claimed:
                    self._hold(review, None)
                self._spend(day, -len(allowed))
            raise
        return allowed, held

    def _claim(self, review: Review, *, scanned_bytes: int) -> Review | None:
        now = time.time()
        mine = review.model_copy(
            update={
                "status": "claimed",
                "judged_at": timestamp(now),
                "scanned_bytes": review.scanned_bytes + scanned_bytes,
            }
        )
        if self._store.claim(mine, timestamp(now - _LEASE_SECONDS), after_error=review.status == "error"):
            return mine
        self.claimed_elsewhere.append(mine)
        return None

    def _hold(self, review: Review, code: str | None) -> Review:
        held = review.model_copy(update={"status": "held", "error_code": code})
        self._store.put_review(held)
        return held

    def _ask(self, reviews: Sequence[Review], session: JudgeInput, day: str) -> list[Review]:
        judge = self.judges[reviews[0].judge]
        results = evaluate(judge, reviews, session)
        for review in results:
            self._store.put_review(review)
        self.judges[judge.id] = judge.having_given(results)
        if any(review.status == "held" for review in results):
            self._pace.refused()
        if unpaid := [review for review in results if review.status in ("held", "skipped") or review.was_refused]:
            self._spend(day, -len(unpaid))
        return results

    def _spend(self, day: str, evaluations: int) -> bool:
        return self._store.spend(day, evaluations, self._cascade.daily_cap)


def claim_end(review: Review) -> float:
    """When another run may take it over, in seconds since the epoch."""
    return datetime.fromisoformat(review.judged_at).timestamp() + _LEASE_SECONDS


def fault_of(review: Review) -> str:
    cause = f": {review.cause}" if review.cause else ""
    return f"{review.judge} answered {review.error_code}{cause}"
