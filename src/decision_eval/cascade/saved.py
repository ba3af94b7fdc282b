"""The cascade's rule, applied to the stored records of saved sessions."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial

from decision_eval.agentcore.judge_input import JudgeInput, reference_inputs, stored_form
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import ServiceError
from decision_eval.base.pace import Pace
from decision_eval.cascade.escalate import CAP_REACHED, Escalation, claim_end, fault_of
from decision_eval.cascade.labels import label_doubts
from decision_eval.cascade.pricing import estimated_costs
from decision_eval.questions.schema import ConfigFile
from decision_eval.records.record import Query, Record
from decision_eval.records.review import Review
from decision_eval.sources.saved import Saved, SavedSessions
from decision_eval.state.targets import Memo, Target
from decision_eval.store.protocol import Store
from decision_eval.traces.model import Session


class SavedEscalation:
    """`price` and `send` leave their totals in `counts` and `dollars`, and what went wrong in `problems`."""

    def __init__(self, saved: SavedSessions, store: Store, config: ConfigFile, *, retry_errors: bool = False) -> None:
        self.counts: Counter[str] = Counter()
        self.dollars = 0.0
        self.problems: list[str] = []
        self.notes: list[str] = []  # what is amiss, and stops nothing
        self.sessions = 0  # those that have both spans and records
        self._saved = saved
        self._store = store
        self._config = config
        self._escalation = Escalation(store, config.cascade, Pace(config.cascade.per_minute), retry_errors=retry_errors)

    def price(self) -> None:
        """Count the evaluations by judge, and pay for nothing."""
        for saved, records in self._with_records():
            pending = self._escalation.pending(records, guess_levels=True)
            self.counts.update(review.judge for review in pending)
            self.dollars += sum(estimated_costs(pending, saved.session, self._config.prices))
        self.notes += (f"{error}. It is priced at its question's level" for error in self._escalation.unknown.values())
        self.notes += self._left_undone()
        self._check_labels()

    def send(self) -> Iterator[Review]:
        for saved, records in self._with_records():
            pending = self._escalation.pending(records)
            try:
                for review in self._escalation.send(pending, partial(_judge_input, saved), Deadline()):
                    self._count(review)
                    yield review
            except ServiceError as error:
                self.problems.append(f"{saved.session.session_id}: {error}")
        self.problems += map(str, self._escalation.unknown.values())
        self._check_labels()
        if claimed := self._escalation.claimed_elsewhere:
            self.counts["claimed by another run"] = len(claimed)
        if failed := self._escalation.failed_before:
            self.counts["failed in an earlier run"] = len(failed)
        self.problems = [*self._left_undone(), *self.problems]  # first, since only so many are shown

    def _check_labels(self) -> None:
        self.problems += self._escalation.mislabelled.values()
        for judge in self._escalation.judges.values():
            self.notes += label_doubts(judge.id, judge.scales, self._config.cascade)

    def _left_undone(self) -> Iterator[str]:
        if claimed := self._escalation.claimed_elsewhere:
            end = max(map(claim_end, claimed))
            minutes = math.ceil((end - time.time()) / 60)
            clock = time.strftime("%H:%M:%S UTC", time.gmtime(end + 1))
            yield (
                f"{len(claimed)} claimed by another run, which is under way or was stopped; "
                f"run this again in {minutes} min, at {clock}, to take over what it has not finished"
            )
        for fault, count in Counter(map(_fault_and_cure, self._escalation.failed_before)).items():
            yield f"{count} failed in an earlier run: {fault}"

    def _with_records(self) -> Iterator[tuple[Saved, list[Record]]]:
        for saved in self._saved.with_spans():
            session_id = saved.session.session_id
            records = list(self._store.records(Query(sessions=(session_id,))))
            if not saved.spans:
                self.problems.append(f"{session_id}: a row has no spans to send")
            elif not records:
                self.problems.append(f"{session_id}: has no records; `run` it first")
            else:
                self.sessions += 1
                yield saved, _preferring_own(records, saved.session)
        self.problems += map(str, self._saved.problems)
        if not self.sessions and not self.problems:
            self.problems.append("the input holds no agent turn")

    def _count(self, review: Review) -> None:
        self.dollars += self._config.prices.judge_cost(review.input_tokens, review.output_tokens)
        if review.error_code == CAP_REACHED:
            self.counts["held by the daily cap"] += 1
        elif review.status == "skipped":
            self.counts["with no skill to judge"] += 1
        elif review.error_code is None:
            self.counts["judged"] += 1
        else:
            self.counts["judged in part" if review.is_partial else "failed"] += 1
            self.problems.append(f"{_target_of(review)} {_fault_and_cure(review)}")


def _fault_and_cure(review: Review) -> str:
    fault = fault_of(review)
    if review.status == "held" or review.was_refused:
        return f"{fault}. Nothing was billed; run this again"
    if "--retry-errors" in fault:
        return fault
    return f"{fault}. --retry-errors asks again"


def _preferring_own(records: list[Record], session: Session) -> list[Record]:
    """Another run may have used the same ids, and its later PASS must not hide a flag on this one."""
    memo = Memo()
    targets = [Target(session, "TRACE", index, memo=memo) for index in range(len(session.turns))]
    digests = {target.evidence for target in (*targets, Target(session, "SESSION", memo=memo))}
    judged = {_check_of(record) for record in records if record.evidence in digests}
    return [record for record in records if record.evidence in digests or _check_of(record) not in judged]


def _check_of(record: Record) -> tuple[str | None, str | None, str]:
    return record.trace_id, record.span_id, record.question


def _judge_input(saved: Saved) -> JudgeInput:
    return JudgeInput(stored_form(saved.spans, saved.session.session_id), reference_inputs(saved.session))


def place_of(review: Review) -> str:
    return f"{_target_of(review)} {review.judge}"


def _target_of(review: Review) -> str:
    return f"{review.session_id} {review.span_id or review.trace_id or ''}"
