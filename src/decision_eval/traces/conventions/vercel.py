"""The Vercel AI SDK's `ai.*` attributes."""

from decision_eval.traces.conventions.base import Convention, Kind
from decision_eval.traces.spans import Span


def _kind(span: Span) -> Kind | None:
    operation = span.attributes.get("ai.operationId")
    if not isinstance(operation, str):
        return None
    if operation == "ai.toolCall":
        return "tool"
    return "aside" if operation.startswith("ai.embed") else "model" if ".do" in operation else "agent"


CONVENTION = Convention(
    kind=_kind,
    inputs=("ai.prompt.messages", "ai.prompt"),
    outputs=("ai.response.text", "ai.response.object"),
    tool_name=("ai.toolCall.name",),
    tool_call_id=("ai.toolCall.id",),
    tool_arguments=("ai.toolCall.args", "ai.toolCall.input"),
    tool_result=("ai.toolCall.result", "ai.toolCall.output"),
    prefix=("ai.operationId",),
    capture_hint="set recordInputs and recordOutputs in experimental_telemetry",
)
