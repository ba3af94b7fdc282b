"""AgentCore's Evaluate API."""

import time
from collections.abc import Sequence
from typing import Any

from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectionClosedError,
    ParamValidationError,
    ReadTimeoutError,
)

from decision_eval.agentcore.evaluators import MAX_RESULTS, LlmJudge
from decision_eval.agentcore.judge_input import JudgeInput
from decision_eval.base import aws
from decision_eval.records.record import timestamp
from decision_eval.records.review import REFUSED, TOO_MANY_RESULTS, Dimension, Review
from decision_eval.traces.spans import RawSpan
from decision_eval.traces.values import as_dict

_NO_RESULT = "NoResult"
_TRY_AGAIN = ("throttl", "quota", "toomanyrequests", "internal", "unavailable")
# The service's own message may quote the trace, so it is never kept. Words in it, or in the code, choose one of ours.
_CAUSES = {
    "supported scope": (
        "no span has a scope that LLM judges read, such as strands.telemetry.tracer, opentelemetry.instrumentation.* "
        "or openinference.instrumentation.*; the agent's spans are late, or need such a scope (docs/operations.md)"
    ),
    "accessdenied": (
        "the caller needs bedrock-agentcore:Evaluate, and for a custom LLM judge the right to invoke its model or "
        "function (docs/deploy.md)"
    ),
    "resourcenotfound": "no LLM judge has this id in this Region; check [cascade] in the configuration",
    "logeventmissing": "a span's content record is late or lost; fetch the session, then escalate --retry-errors",
    _NO_RESULT.lower(): "Evaluate's reply left it out; check that the session has spans of the LLM judge's level",
    TOO_MANY_RESULTS.lower(): f"Evaluate returns at most {MAX_RESULTS} results, so some may be missing",
    REFUSED.lower(): "Evaluate refused the request; spans may be late, or the LLM judge may need reference inputs",
}


def call_evaluate(
    evaluator_id: str, spans: list[RawSpan], *, target: dict[str, list[str]], references: Sequence[dict[str, Any]] = ()
) -> list[dict[str, Any]]:
    request: dict[str, Any] = {"evaluatorId": evaluator_id, "evaluationInput": {"sessionSpans": spans}}
    if target:
        request["evaluationTarget"] = target
    if references:
        request["evaluationReferenceInputs"] = list(references)
    return list(aws.client("bedrock-agentcore").evaluate(**request)["evaluationResults"])


def evaluate(judge: LlmJudge, reviews: Sequence[Review], session: JudgeInput) -> list[Review]:
    """At most `judge.targets_a_call` targets. Those that met a temporary fault, unpaid, come back `held`."""
    key = {"TOOL_CALL": "spanId", "TRACE": "traceId"}.get(judge.level)
    ids = [review.span_id or review.trace_id or "" for review in reviews]
    references = session.references_for({review.trace_id for review in reviews})
    target = {f"{key}s": ids} if key else {}
    try:
        results = call_evaluate(judge.id, session.spans, target=target, references=references)
    except ClientError as error:
        code = aws.error_code(error)
        return [_without_verdict(review, code, str(error), hold=code != REFUSED) for review in reviews]
    except BotoCoreError as error:
        # The first two may have been billed, and the last would only happen again.
        final = isinstance(error, ReadTimeoutError | ConnectionClosedError | ParamValidationError)
        return [_without_verdict(review, type(error).__name__, "", hold=not final) for review in reviews]
    # Results come in any order, and a target may have none or several.
    by_target: dict[str, list[dict[str, Any]]] = {}
    for result in results:
        place = as_dict(as_dict(result.get("context")).get("spanContext"))
        by_target.setdefault(place.get(key, "") if key else "", []).append(result)
    has_surplus = any(len(own) > judge.results_a_target for own in by_target.values())
    may_be_cut = has_surplus and len(results) >= MAX_RESULTS
    return [
        _joined(review, by_target.get(own_id, []), judge, may_be_cut=may_be_cut)
        for review, own_id in zip(reviews, ids, strict=True)
    ]


def _cause(code: str, message: str) -> str | None:
    said = f"{code} {message}".lower()
    return next((cause for words, cause in _CAUSES.items() if words in said), None)


def _without_verdict(review: Review, code: str, message: str, *, hold: bool) -> Review:
    status = "held" if hold else "error"
    return review.model_copy(update={"status": status, "error_code": code[:128], "cause": _cause(code, message)})


def _joined(review: Review, results: list[dict[str, Any]], judge: LlmJudge, *, may_be_cut: bool) -> Review:
    """Only a whole verdict is `done`. A part of one is kept, as an error."""
    if may_be_cut:
        return _without_verdict(_answered(review, results, judge), TOO_MANY_RESULTS, "", hold=False)
    if not results and judge.needs_a_skill:
        return review.model_copy(update={"status": "skipped"})
    if not results:
        return _without_verdict(review, _NO_RESULT, "", hold=False)
    if all(result.get("errorCode") for result in results):
        code, message = results[0]["errorCode"], str(results[0].get("errorMessage"))
        is_temporary = any(word in f"{code} {message}".lower() for word in _TRY_AGAIN)
        return _without_verdict(review, code, message, hold=is_temporary)
    answered = _answered(review, results, judge)
    if failed := [dimension for dimension in answered.dimensions if dimension.error_code]:
        names = ", ".join(dimension.name for dimension in failed)
        cause = f"it gave no verdict on {names}, and billed the rest; `escalate --retry-errors` asks for all again"
        return answered.model_copy(update={"status": "error", "error_code": failed[0].error_code, "cause": cause})
    return answered.model_copy(update={"status": "done"})


def _answered(review: Review, results: list[dict[str, Any]], judge: LlmJudge) -> Review:
    if not results:
        return review
    if len(results) > 1 or judge.dimensions or results[0].get("evaluationDimensionName"):
        verdict = _by_dimension(results, judge)
    else:
        verdict = {name: results[0].get(name) for name in ("label", "value", "explanation")}
    usages = [as_dict(result.get("tokenUsage")) for result in results]
    tokens = {
        "input_tokens": sum(usage.get("inputTokens", 0) for usage in usages),
        "output_tokens": sum(usage.get("outputTokens", 0) for usage in usages),
    }
    return review.model_copy(update={"judged_at": timestamp(time.time()), "scales": judge.scales, **verdict, **tokens})


def _by_dimension(results: list[dict[str, Any]], judge: LlmJudge) -> dict[str, Any]:
    """A dimension that failed, or is missing, is kept as an error beside those that were paid for."""
    dimensions = [
        Dimension(
            name=result.get("evaluationDimensionName") or str(number),
            label=result.get("label"),
            value=result.get("value"),
            explanation=result.get("explanation"),
            error_code=result.get("errorCode"),
        )
        for number, result in enumerate(results, 1)
    ]
    answered = {dimension.name for dimension in dimensions}
    # Results with no name are only numbered, and their number may differ from target to target.
    missing = [name for name in judge.dimensions or () if name not in answered and not name.isdigit()]
    dimensions += [Dimension(name=name, error_code=_NO_RESULT) for name in missing]
    dimensions.sort(key=lambda dimension: dimension.name)
    return {
        "dimensions": tuple(dimensions),
        "label": "; ".join(f"{each.name}: {each.error_code or each.label or each.value}" for each in dimensions),
        "explanation": "\n".join(f"{each.name}: {each.explanation}" for each in dimensions if each.explanation),
    }
