"""Google ADK's own attributes."""

from decision_eval.traces.conventions.base import Convention, Kind
from decision_eval.traces.spans import Span


def _kind(span: Span) -> Kind | None:
    attributes = span.attributes
    if attributes.get("gen_ai.tool.name") == "(merged tools)":
        return "plumbing"  # gathers the results of parallel calls
    if "gcp.vertex.agent.tool_call_args" in attributes:
        return "tool"
    return "model" if "gcp.vertex.agent.llm_request" in attributes and "gen_ai.tool.name" not in attributes else None


CONVENTION = Convention(
    kind=_kind,
    inputs=("gcp.vertex.agent.llm_request",),
    outputs=("gcp.vertex.agent.llm_response",),
    tool_arguments=("gcp.vertex.agent.tool_call_args",),
    tool_result=("gcp.vertex.agent.tool_response",),
    prefix=("gcp.vertex.agent.",),
    capture_hint=(
        "set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
    ),
)
