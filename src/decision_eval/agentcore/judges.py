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

from decision_eval.agentcore.evaluators import LlmJudge
from decision_eval.agentcore.judge_input import JudgeInput
from decision_eval.base import aws
from decision_eval.records.record import timestamp
from decision_eval.records.review import REFUSED, Dimension, Review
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
    return [_joined(review, by_target.get(own_id, []), judge) for review, own_id in zip(reviews, ids, strict=True)]


def _cause(code: str, message: str) -> str | None:
    said = f"{code} {message}".lower()
    return next((cause for words, cause in _CAUSES.items() if words in said), None)


def _without_verdict(review: Review, code: str, message: str, *, hold: bool) -> Review:
    status = "held" if hold else "error"
    return review.model_copy(update={"status": status, "error_code": code[:128], "cause": _cause(code, message)})


def _joined(review: Review, results: list[dict[str, Any]], judge: LlmJudge) -> Review:
    if not results and judge.needs_a_skill:
        return review.model_copy(update={"status": "skipped"})
    if not results:
        return _without_verdict(review, _NO_RESULT, "", hold=False)
    if all(result.get("errorCode") for result in results):
        code, message = results[0]["errorCode"], str(results[0].get("errorMessage"))
        is_temporary = any(word in f"{code} {message}".lower() for word in _TRY_AGAIN)
        return _without_verdict(review, code, message, hold=is_temporary)
    if len(results) > 1 or judge.dimensions or results[0].get("evaluationDimensionName"):
        verdict = _by_dimension(results, judge)
    else:
        verdict = {name: results[0].get(name) for name in ("label", "value", "explanation")}
    usages = [as_dict(result.get("tokenUsage")) for result in results]
    tokens = {
        "input_tokens": sum(usage.get("inputTokens", 0) for usage in usages),
        "output_tokens": sum(usage.get("outputTokens", 0) for usage in usages),
    }
    return review.model_copy(update={"status": "done", "judged_at": timestamp(time.time()), **verdict, **tokens})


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
    dimensions += [Dimension(name=name, error_code=_NO_RESULT) for name in judge.dimensions if name not in answered]
    dimensions.sort(key=lambda dimension: dimension.name)
    return {
        "dimensions": tuple(dimensions),
        "label": "; ".join(f"{each.name}: {each.error_code or each.label or each.value}" for each in dimensions),
        "explanation": "\n".join(f"{each.name}: {each.explanation}" for each in dimensions if each.explanation),
        "error_code": next((each.error_code for each in dimensions if each.error_code), None),
    }
