"""AgentCore's `evaluationReferenceInputs`."""

from typing import Any

from decision_eval.traces.model import NO_REFERENCE, Reference
from decision_eval.traces.values import as_dict, as_list, as_text, hex_id


def read_references(inputs: Any) -> dict[str, Reference]:
    """By trace id; the whole session's is under the empty id."""
    found: dict[str, Reference] = {}
    for item in map(as_dict, as_list(inputs)):
        span_context = as_dict(as_dict(item.get("context")).get("spanContext"))
        trace_id = hex_id(span_context.get("traceId"), digits=32)
        known = found.get(trace_id, NO_REFERENCE)
        names = as_dict(item.get("expectedTrajectory")).get("toolNames")
        assertions = tuple(filter(None, map(_text, as_list(item.get("assertions")))))
        found[trace_id] = Reference(
            expected_response=_text(item.get("expectedResponse")) or known.expected_response,
            assertions=known.assertions + assertions,
            trajectory=tuple(map(as_text, names)) if isinstance(names, list) else known.trajectory,
        )
    return found


def _text(value: Any) -> str | None:
    text = value.get("text") if isinstance(value, dict) else value
    return as_text(text) if text else None
