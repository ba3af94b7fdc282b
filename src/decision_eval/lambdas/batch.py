"""The state machine's Lambda entry point. It judges a batch of objects, or adds up all the batches."""

import json
from collections import Counter
from itertools import chain
from typing import Any

from decision_eval.base import aws
from decision_eval.base.errors import OUTAGES, DecisionEvalError, ServiceError, unexpected
from decision_eval.judging import checks
from decision_eval.judging.run import Run
from decision_eval.lambdas import runtime, telemetry
from decision_eval.sources.files import is_trace_file, s3_source
from decision_eval.sources.saved import SavedSessions


class BatchIncomplete(Exception):
    """The state machine tries again on this. Answers already stored are not paid for twice."""


def lambda_handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    try:
        if "ResultWriterDetails" in event:
            return _summary(event["ResultWriterDetails"])
        return _judge(event, runtime.seconds_left(context))
    except BatchIncomplete:
        raise
    except Exception as error:  # its message, which would be logged, may quote a trace
        raise DecisionEvalError(str(unexpected(error))) from None


def _judge(event: dict[str, Any], seconds: float) -> dict[str, Any]:
    pipeline = runtime.pipeline()
    job = event["BatchInput"]
    run = Run(pipeline, telemetry.log_unsaved, seconds=seconds)
    saved = SavedSessions(pipeline.config.file.keep_attributes)
    for item in event["Items"]:
        if is_trace_file(item["Key"]):
            saved.read_source(s3_source(job["bucket"], item["Key"], item.get("Size", 0)))
    chosen = pipeline.config.listing(job["questions"]) if job.get("questions") else None
    counts: Counter[str] = Counter()
    outage = None
    for judged in run.judge(checks.for_saved(saved, pipeline.config, chosen)):
        counts["sessions"] += 1
        for record in judged.records:
            counts[record.outcome] += 1
            if record.error_code in OUTAGES:
                outage = record.reason
    for problem in saved.problems:
        counts["unreadable"] += 1
        telemetry.logger.error("unreadable input", extra={"cause": str(problem)})
    for name in saved.ignored:
        counts["passed_over"] += 1
        telemetry.logger.warning("holds no spans or rows", extra={"object": name})
    if outage or run.store_failure:
        raise BatchIncomplete(outage or str(run.store_failure))
    return dict(counts)


def _summary(manifest: dict[str, str]) -> dict[str, Any]:
    """The manifest lists files of results by their status, and each file lists executions, one for each batch."""
    bucket, manifest_key = manifest["Bucket"], manifest["Key"]

    def read(key: str) -> Any:
        with aws.translated(ServiceError, f"s3://{bucket}/{key}"):
            return json.load(aws.client("s3").get_object(Bucket=bucket, Key=key)["Body"])

    counts: Counter[str] = Counter(sessions=0, failed_batches=0)
    for status, files in read(manifest_key)["ResultFiles"].items():
        for execution in chain.from_iterable(read(file["Key"]) for file in files):
            if status == "SUCCEEDED":
                counts.update(json.loads(execution["Output"]))
            else:
                counts["failed_batches"] += 1
    return {"counts": dict(counts), "details": f"s3://{bucket}/{manifest_key}"}
