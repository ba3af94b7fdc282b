"""The Lambda functions' logs and metrics. They hold ids, counts and codes, and never trace text."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics

from decision_eval.records.record import Record

NAMESPACE = "DecisionEval"
_SERVICE = os.environ.get("POWERTOOLS_SERVICE_NAME", "decision-eval")
_NAMES = {"PASS": "Pass", "UNCERTAIN": "Uncertain", "FAIL": "Fail", "ERROR": "Error"}
_UNITS = {"Latency": "Milliseconds", "ScannedBytes": "Bytes"}

logger = Logger(service=_SERVICE)


def log_unsaved(records: Sequence[Record]) -> None:
    """At a level that no setting hides, in the form that `decision-eval import` reads."""
    for record in records:
        if not record.is_example:
            logger.critical("record not stored", extra={"unsaved_record": record.model_dump(mode="json")})


def emit(values: Mapping[str, float], question: str | None = None) -> None:
    """The only dimensions are the service and a configured question's name, so their number is bounded."""
    metrics = EphemeralMetrics(namespace=NAMESPACE, service=_SERVICE)
    if question:
        metrics.add_dimension("question", question)
    for name, value in values.items():
        metrics.add_metric(name, _UNITS.get(name, "Count"), value)
    metrics.flush_metrics()


def emit_records(records: Sequence[Record], totals: Mapping[str, float]) -> None:
    """Outcomes for each question, and totals over the questions that decide. `doctor`'s example moves no alarm."""
    if records and records[0].is_example:
        return
    by_question: dict[str, list[Record]] = {}
    for record in records:
        by_question.setdefault(record.question, []).append(record)
    for question, own in by_question.items():
        measures = _outcomes(own)
        if values := [record.value for record in own if record.value is not None]:
            measures["Value"] = sum(values) / len(values)
        emit(measures, question)
    usage = {}
    if latencies := [record.latency_ms for record in records if record.answers]:
        usage = {"InputTokens": sum(record.input_tokens for record in records), "Latency": max(latencies)}
    deciding = _outcomes([record for record in records if record.decides and not record.shadow])
    emit({"Pass": 0, "Uncertain": 0, "Fail": 0, **deciding, **usage, **totals})


def _outcomes(records: Sequence[Record]) -> dict[str, float]:
    counts = Counter(_NAMES.get(record.outcome, "NotApplicable") for record in records)
    counts.update("Truncated" for record in records if record.evidence_truncated)
    return dict(counts)
