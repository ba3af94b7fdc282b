"""OpenInference: LangChain, LlamaIndex, OpenAI Agents, CrewAI, smolagents, the Claude Agent SDK."""

from collections.abc import Iterator
from typing import Any

from decision_eval.traces.conventions.base import Convention, Kind, Side, flat_messages, unflatten
from decision_eval.traces.payloads import Payload
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, decoded

_KINDS: dict[str, Kind] = {
    "AGENT": "agent",
    "CHAIN": "chain",
    "LLM": "model",
    "TOOL": "tool",
    "RETRIEVER": "retriever",
    **dict.fromkeys(("EMBEDDING", "RERANKER", "GUARDRAIL", "EVALUATOR"), "aside"),
}
MESSAGES: dict[Side, str] = {"input": "llm.input_messages.", "output": "llm.output_messages."}


def _kind(span: Span) -> Kind | None:
    kind = _KINDS.get(str(span.attributes.get("openinference.span.kind")).upper())
    if span.name.endswith("._prepare_chat_with_tools"):  # LlamaIndex marks it as a model call, and it asks nothing
        return "aside"
    return "plumbing" if kind == "tool" and span.name.startswith("handoff to ") else kind


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    # On a chain these attributes hold only the first message of the history.
    if _kind(span) != "chain":
        yield flat_messages(span, MESSAGES[side], side)


def _definitions(span: Span) -> list[Any]:
    tools = unflatten(span.attributes, "llm.tools.") if "llm.tools.0.tool.json_schema" in span.attributes else []
    return [decoded(as_dict(as_dict(tool).get("tool")).get("json_schema")) for tool in tools]


def _unwrap_returned(span: Span, value: dict[str, Any]) -> Any:
    """The objects in which Agno and LlamaIndex return a reply, beside a record of the run."""
    if {"content", "content_type", "run_id"} <= value.keys():
        return value["content"]
    if "response" in value and not value.keys().isdisjoint(("current_agent_name", "source_nodes")):
        return value.get("structured_response") or value["response"]
    return None


CONVENTION = Convention(
    unwrap_returned=_unwrap_returned,
    kind=_kind,
    payloads=_payloads,
    payloads_need=tuple(MESSAGES.values()),
    documents=lambda span: unflatten(span.attributes, "retrieval.documents."),
    definitions=_definitions,
    inputs=("input.value",),
    outputs=("output.value",),
    tool_name=("tool.name",),
    tool_call_id=("tool.id", "tool_call.id"),
    tool_description=("tool.description",),
    tool_arguments=("tool_call.function.arguments",),
    prefix=("openinference.",),
    capture_hint="unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS",
)
