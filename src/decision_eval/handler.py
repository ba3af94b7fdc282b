"""The evaluator's Lambda entry point: an AgentCore event in, a result out."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from decision_eval.lambdas.loading import loading

with loading():
    from decision_eval.agentcore.event import read_event, reply
    from decision_eval.base.errors import DecisionEvalError, unexpected
    from decision_eval.judging.run import Run
    from decision_eval.lambdas import runtime, telemetry
    from decision_eval.records.record import Record
    from decision_eval.records.result import Result


def lambda_handler(event: Any, context: Any) -> dict[str, str | float]:
    """Never raises: AgentCore would learn nothing from a crash."""
    totals: dict[str, float] = {"Evaluations": 1}
    try:
        result = _evaluate(event, context, totals)
    except Exception as error:
        fault = unexpected(error)
        result = Result(outcome="ERROR", error_code=fault.code, explanation=str(fault))
    with suppress(OSError):  # a log that cannot be written is no reason to lose the verdict
        _report(result, context, totals)
    return reply(result)


def _evaluate(event: Any, context: Any, totals: dict[str, float]) -> Result:
    end = time.monotonic() + runtime.seconds_left(context)
    pipeline = runtime.pipeline()
    work, level = read_event(event, str(getattr(context, "invoked_function_arn", "")), pipeline.config)
    queue_url = os.environ.get("DECISION_EVAL_QUEUE_URL")
    seconds = end - time.monotonic()
    if queue_url:
        seconds *= 0.95  # the rest is for the queue
    run = Run(pipeline, telemetry.log_unsaved, seconds=seconds)
    [judged] = run.judge([work])
    if run.store_failure:
        totals["StoreFailures"] = 1
        telemetry.logger.error("store failed", extra={"cause": str(run.store_failure)})
    if queue_url:
        _queue(judged.records, queue_url, end, totals)
    return judged.result(whole_session=level == "SESSION", with_reasons=False)


def _queue(records: Sequence[Record], queue_url: str, end: float, totals: dict[str, float]) -> None:
    from decision_eval.cascade.queue import enqueue

    try:
        totals["Queued"] = enqueue(records, runtime.pipeline().config.file.cascade, queue_url, end - time.monotonic())
    except DecisionEvalError as error:
        totals["QueueFailures"] = 1
        telemetry.logger.error("not queued", extra={"cause": str(error), "session_id": records[0].session_id})


def _report(result: Result, context: Any, totals: dict[str, float]) -> None:
    failed = result.outcome == "ERROR"
    facts = {
        "request_id": getattr(context, "aws_request_id", None),
        "session_id": result.records[0].session_id if result.records else None,
        "outcome": result.headline,
        "value": result.value,
        "record_ids": [record.id for record in result.records[:20]],
    }
    if failed:
        telemetry.logger.error(
            "could not judge", extra=facts | {"code": result.error_code, "cause": result.explanation}
        )
    else:
        telemetry.logger.info("judged", extra=facts)
    telemetry.emit_records(result.records, totals | {"EvaluationErrors": int(failed)})
