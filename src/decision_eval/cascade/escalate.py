"""Sending a session's targets to LLM judges: each once, and within the day's cap."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from decision_eval.agentcore.evaluators import LlmJudge, look_up
from decision_eval.agentcore.judge_input import JudgeInput
from decision_eval.agentcore.judges import evaluate
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import ServiceError
from decision_eval.base.pace import Pace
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

    With `retry_errors`, every target that ended in an error is sent again, though it may have been billed.
    """

    def __init__(self, store: Store, cascade: Cascade, pace: Pace, *, retry_errors: bool = False) -> None:
        self.judges: dict[str, LlmJudge] = {}
        self.unknown: dict[str, ServiceError] = {}
        self._store = store
        self._cascade = cascade
        self._pace = pace
        self._retry_errors = retry_errors

    def pending(self, records: Sequence[Record], *, guess_levels: bool = False) -> list[Review]:
        """What one session's records call for, less what is finished.

        With `guess_levels`, a judge that cannot be looked up is taken to work at its question's level: for pricing.
        """

        def level_of(judge_id: str, question_level: Level) -> Level | None:
            if judge := self._judge(judge_id):
                return judge.level
            return question_level if guess_levels else None

        wanted = escalations(records, self._cascade, level_of)
        stored = self._store.reviews(Query(sessions=(wanted[0].session_id,))) if wanted else ()
        earlier = {review.id: review for review in stored}
        found = []
        for review in wanted:
            before = earlier.get(review.id)
            if before is None:
                found.append(review)
            elif self._is_unfinished(before):
                # Its status tells `_claim` what it takes over from, and what was scanned for it is still a cost.
                found.append(review.model_copy(update={"status": before.status, "scanned_bytes": before.scanned_bytes}))
        return found

    def _judge(self, judge_id: str) -> LlmJudge | None:
        if judge_id not in self.judges and judge_id not in self.unknown:
            try:
                self.judges[judge_id] = look_up(judge_id)
            except ServiceError as error:
                self.unknown[judge_id] = error
        return self.judges.get(judge_id)

    def _is_unfinished(self, review: Review) -> bool:
        if review.status == "error":
            return review.was_refused or self._retry_errors
        return review.status in ("claimed", "held")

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
            claimed = self._claim(chunk)
            if claimed and uncounted_bytes:
                claimed[0] = claimed[0].model_copy(update={"scanned_bytes": claimed[0].scanned_bytes + uncounted_bytes})
                uncounted_bytes = 0
            yield from self._review(claimed, session if has_room else None, day)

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
            size = self.judges[judge_id].targets_a_call
            yield from (reviews[start : start + size] for start in range(0, len(reviews), size))

    def _claim(self, chunk: Sequence[Review]) -> list[Review]:
        stale_before = timestamp(time.time() - _LEASE_SECONDS)
        claimed = []
        for review in chunk:
            mine = review.model_copy(update={"status": "claimed", "judged_at": timestamp(time.time())})
            if self._store.claim(mine, stale_before, after_error=review.status == "error"):
                claimed.append(mine)
        return claimed

    def _review(self, claimed: Sequence[Review], session: JudgeInput | None, day: str) -> list[Review]:
        """Ask about as many as the cap allows, and hold the rest. `session` is None if the cap was already reached."""
        allowed: list[Review] = []
        results: list[Review] = []
        if session:
            allowed = [review for review in claimed if self._spend(day, 1)]
        if session and allowed:
            results = evaluate(self.judges[allowed[0].judge], allowed, session)
        unpaid = [review for review in results if review.status in ("held", "skipped") or review.was_refused]
        if any(review.status == "held" for review in results):
            self._pace.refused()
        held_back = {"status": "held", "error_code": CAP_REACHED}
        results += [review.model_copy(update=held_back) for review in claimed if review not in allowed]
        for review in results:
            self._store.put_review(review)
        if unpaid:
            self._spend(day, -len(unpaid))
        return results

    def _spend(self, day: str, evaluations: int) -> bool:
        return self._store.spend(day, evaluations, self._cascade.daily_cap)


def fault_of(review: Review) -> str:
    cause = f": {review.cause}" if review.cause else ""
    return f"{review.judge} answered {review.error_code}{cause}"
