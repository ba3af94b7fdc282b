"""The contract between AgentCore Evaluations and a code-based evaluator."""

import os
from dataclasses import replace
from typing import Any

from decision_eval.base.errors import ConfigError, ErrorCode, InputError
from decision_eval.judging import checks
from decision_eval.questions.config import DEFAULT_EVALUATORS, Config, Evaluator
from decision_eval.records.result import MAX_TEXT, Result
from decision_eval.state.targets import Level
from decision_eval.traces.event_size import is_small, require_few_texts, require_room
from decision_eval.traces.references import read_references
from decision_eval.traces.sessions import by_trace, near_event_limit, read_session
from decision_eval.traces.spans import RawSpan, span_id_of
from decision_eval.traces.values import as_dict, as_list, hex_id, short_name

MAX_CHECKS = 6_000  # all their records are held until the result is made
_WITHIN: dict[Level, tuple[Level, ...]] = {
    "SESSION": ("SESSION", "TRACE", "TOOL_CALL"),
    "TRACE": ("TRACE", "TOOL_CALL"),
    "TOOL_CALL": ("TOOL_CALL",),
}
_LOST = "AgentCore cuts sessions to 6 MB: judge a long one with `decision-eval run`"


def _malformed(problem: str) -> InputError:
    return InputError(f"the event {problem}; see events/ for the form that AgentCore sends", ErrorCode.INVALID_EVENT)


def read_event(event: Any, function_arn: str, config: Config) -> tuple[checks.Work, Level]:
    if not isinstance(event, dict):
        raise _malformed("is not an object")
    if not str(event.get("schemaVersion", "1.0")).startswith("1"):
        raise _malformed("has a schemaVersion other than 1")
    level = next((level for level in _WITHIN if level == event.get("evaluationLevel")), None)
    if level is None:
        raise _malformed("has no evaluationLevel of TRACE, TOOL_CALL or SESSION")
    spans = as_list(as_dict(event.get("evaluationInput")).get("sessionSpans"))
    is_large = not is_small(event)
    if is_large:
        require_room(event, spans)
    traces = by_trace(span for span in spans if isinstance(span, dict))
    traces.pop("", None)
    if not traces:
        raise _malformed("has no spans in evaluationInput.sessionSpans")

    evaluator = _evaluator(event, function_arn, level, config)
    trace_id, span_id = _target(as_dict(event.get("evaluationTarget")), level, traces)
    references = read_references(event.get("evaluationReferenceInputs"))
    session = read_session(traces, references=references, keep_attributes=config.file.keep_attributes, only=trace_id)
    require_few_texts(session)
    if trace_id and span_id:
        work = checks.for_span(session, evaluator, trace_id, span_id)
    elif trace_id:
        work = checks.for_trace(session, evaluator, trace_id)
    elif session.turns:
        maybe_incomplete = is_large and near_event_limit(spans)
        work = checks.for_session(replace(session, maybe_incomplete=maybe_incomplete), evaluator)
    else:
        raise InputError(
            "the session has no agent, model or tool span; instrument the agent (docs/traces.md)", ErrorCode.NO_CONTENT
        )
    if len(work.checks) > MAX_CHECKS:
        raise InputError(
            f"the event needs {len(work.checks):,} checks, and one invocation makes at most {MAX_CHECKS:,}; "
            "judge this session with `decision-eval run`",
            ErrorCode.INPUT_TOO_LARGE,
        )
    return work, level


def _evaluator(event: dict[str, Any], function_arn: str, level: Level, config: Config) -> Evaluator:
    """By alias first, because AgentCore does not always send `evaluatorName`."""
    qualifier = "".join(function_arn.split(":")[7:8])  # what follows arn:aws:lambda:REGION:ACCOUNT:function:NAME
    name = "" if qualifier == "$LATEST" or qualifier.isdigit() else qualifier
    if not name and (stated := short_name(event.get("evaluatorName"))):
        name = stated.removeprefix(os.environ.get("DECISION_EVAL_NAME_PREFIX", "decision_eval") + "_")
    evaluator = config.evaluator(name or DEFAULT_EVALUATORS[level])
    questions = tuple(question for question in evaluator.questions if question.level in _WITHIN[level])
    is_another_levels = evaluator.name in DEFAULT_EVALUATORS.values() and evaluator.name != DEFAULT_EVALUATORS[level]
    if not questions or is_another_levels:
        raise ConfigError(
            f"evaluator {evaluator.name} does not work at level {level}; correct its Level", ErrorCode.WRONG_LEVEL
        )
    if level == "SESSION" and not evaluator.composite:
        questions = tuple(question for question in questions if question.level == level) or questions
    return evaluator._replace(questions=questions)


def _target(target: dict[str, Any], level: Level, traces: dict[str, list[RawSpan]]) -> tuple[str | None, str | None]:
    if level == "SESSION":
        return None, None
    key = "spanIds" if level == "TOOL_CALL" else "traceIds"
    ids = as_list(target.get(key))
    wanted = hex_id(ids[0], 16 if level == "TOOL_CALL" else 32) if len(ids) == 1 else ""
    if not wanted:
        raise _malformed(f"needs exactly one id in evaluationTarget.{key}")
    if level == "TRACE":
        if wanted not in traces:
            raise InputError(f"trace {wanted} is not among the event's spans; {_LOST}", ErrorCode.TARGET_NOT_FOUND)
        return wanted, None
    for trace_id in [hex_id(value, 32) for value in as_list(target.get("traceIds"))] or traces:
        if any(span_id_of(raw) == wanted for raw in traces.get(trace_id, ())):
            return trace_id, wanted
    raise InputError(f"span {wanted} is not among the target trace's spans; {_LOST}", ErrorCode.TARGET_NOT_FOUND)


def reply(result: Result) -> dict[str, str | float]:
    """Keys without a value are left out. An error carries no score, and nothing to judge carries no value."""
    if result.outcome == "ERROR":
        return {
            "errorCode": result.error_code or ErrorCode.INTERNAL_ERROR,
            "errorMessage": result.explanation[:MAX_TEXT],
        }
    value = {} if result.value is None else {"value": result.value}
    return {"label": result.headline, **value, "explanation": result.explanation}
