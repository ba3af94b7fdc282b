"""Traceloop's OpenLLMetry."""

from collections.abc import Iterator
from typing import Any

from decision_eval.traces.conventions.base import Convention, Kind, Side, flat_messages, unflatten
from decision_eval.traces.payloads import Payload
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, decoded

_KINDS: dict[str, Kind] = {"workflow": "chain", "task": "chain", "agent": "agent", "tool": "tool"}
_REQUESTS: dict[str, Kind] = {"chat": "model", "completion": "model", "embedding": "aside", "rerank": "aside"}
MESSAGES: dict[Side, str] = {"input": "gen_ai.prompt.", "output": "gen_ai.completion."}


def _kind(span: Span) -> Kind | None:
    kind = _KINDS.get(str(span.attributes.get("traceloop.span.kind")))
    return kind or _REQUESTS.get(str(span.attributes.get("llm.request.type")))


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    yield flat_messages(span, MESSAGES[side], side, encoded=True)


def _definitions(span: Span) -> list[Any]:
    present = "llm.request.functions.0.name" in span.attributes
    return unflatten(span.attributes, "llm.request.functions.") if present else []


def _unwrap_result(span: Span, result: dict[str, Any]) -> Any:
    return result["output"] if result.keys() == {"output", "kwargs"} else None


def _unwrap_arguments(span: Span, value: Any) -> Any:
    if "input_str" in as_dict(value) and value.keys() <= {"input_str", "tags", "metadata", "inputs", "kwargs"}:
        return value.get("inputs") or decoded(value["input_str"])
    return None


def _unwrap_returned(span: Span, value: dict[str, Any]) -> Any:
    """Beside a chain's own values, LangChain's callbacks pass their settings."""
    for key in ("inputs", "outputs"):
        if key in value and "kwargs" in value and value.keys() <= {key, "tags", "metadata", "kwargs"}:
            return value[key]
    return None


CONVENTION = Convention(
    unwrap_arguments=_unwrap_arguments,
    unwrap_returned=_unwrap_returned,
    unwrap_result=_unwrap_result,
    kind=_kind,
    payloads=_payloads,
    payloads_need=tuple(MESSAGES.values()),
    definitions=_definitions,
    inputs=("traceloop.entity.input",),
    outputs=("traceloop.entity.output",),
    tool_name=("traceloop.entity.name",),
    prefix=("traceloop.",),
    capture_hint="set TRACELOOP_TRACE_CONTENT=true",
)
