"""The cascade's Lambda entry point: queued ids in, LLM judges' verdicts stored."""

import json
import os
import time
from collections import Counter
from datetime import datetime
from functools import cache, partial
from typing import Any

from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord

from decision_eval.agentcore.cloudwatch import Logs
from decision_eval.agentcore.judge_input import JudgeInput, stored_form
from decision_eval.agentcore.session_search import IDLE_SECONDS, SessionSearch
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import ServiceError, StoreError, unexpected
from decision_eval.base.pace import Pace
from decision_eval.base.settings import Settings
from decision_eval.cascade.escalate import CAP_REACHED, Escalation, fault_of
from decision_eval.lambdas import runtime, telemetry
from decision_eval.questions.config import Config
from decision_eval.records.record import Query, Record
from decision_eval.records.review import Review
from decision_eval.store import open_store

_pace = cache(Pace)  # shared by a warm container's invocations


def lambda_handler(event: dict[str, Any], context: Any) -> Any:
    """A message that fails is delivered again, and in the end goes to the dead-letter queue."""
    seconds = runtime.seconds_left(context)
    # No call starts so late that the invocation could end before its answer is stored.
    deadline = Deadline(limit=time.monotonic() + seconds - min(300, seconds / 3))
    processor = BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)
    return process_partial_response(event, partial(_handle, deadline=deadline), processor)


def _handle(record: SQSRecord, deadline: Deadline) -> None:
    counts: Counter[str] = Counter()
    try:
        _escalate(json.loads(record.body), deadline, counts)
    except Exception as error:
        fault = unexpected(error)
        counts["EscalationRetries"] += 1
        telemetry.logger.error("not escalated", extra={"message_id": record.message_id, "cause": str(fault)})
        raise fault from None
    finally:
        if counts:
            telemetry.emit(counts)


def _escalate(message: dict[str, Any], deadline: Deadline, counts: Counter[str]) -> None:
    settings = Settings.read()
    config = Config.load(settings.config).file
    store = open_store(settings.store, config.retention_days)
    records = list(store.records(Query(sessions=(message["session_id"],))))
    if not {record.id for record in records}.issuperset(message["record_ids"]):
        raise StoreError("the queued records are not in the store; import them from the log, then redrive")
    escalation = Escalation(store, config.cascade, _pace(config.cascade.per_minute))
    pending = escalation.pending(records)
    retry = None
    for review in escalation.send(pending, partial(_fetch, records, deadline, counts), deadline):
        _report(review, counts)
        if review.was_refused or (review.status == "held" and review.error_code != CAP_REACHED):
            retry = review
    if unasked := [*map(str, escalation.unknown.values()), *escalation.mislabelled.values()]:
        counts["JudgeErrors"] += len(unasked)
        raise ServiceError(". ".join(unasked))
    if retry:
        raise ServiceError(f"{fault_of(retry)}. It will be asked again")


def _report(review: Review, counts: Counter[str]) -> None:
    if review.status == "done":
        counts["Escalated"] += 1
    if review.error_code == CAP_REACHED:
        counts["EscalationsHeld"] += 1
    elif review.error_code and (review.status != "held" or review.cause):  # a throttle has no cause to cure
        counts["JudgeErrors"] += 1
        facts = review.model_dump(include={"session_id", "trace_id", "span_id", "judge"})
        telemetry.logger.error("LLM judge failed", extra=facts | {"code": review.error_code, "cause": fault_of(review)})


def _fetch(records: list[Record], deadline: Deadline, counts: Counter[str]) -> JudgeInput:
    """Reference inputs are text, which is neither queued nor stored, so only `escalate` can send them."""
    session_id = records[0].session_id
    latest_first = sorted(records, key=lambda record: record.time, reverse=True)
    turns = {record.trace_id: _seconds(record) for record in latest_first if record.trace_id}  # the earliest stays
    idle_seconds = 60 * float(os.environ.get("DECISION_EVAL_SESSION_MINUTES") or 0)
    logs = Logs(os.environ.get("DECISION_EVAL_LOG_GROUPS", "").split(","), deadline)
    start = _seconds(latest_first[-1])
    try:
        raws = SessionSearch(logs, [session_id]).around(start, turns, max(idle_seconds, IDLE_SECONDS))
    finally:
        counts["ScannedBytes"] += logs.scanned_bytes
    return JudgeInput(stored_form(raws, session_id), scanned_bytes=logs.scanned_bytes)


def _seconds(record: Record) -> float:
    return datetime.fromisoformat(record.time).timestamp()
