"""OpenTelemetry's GenAI conventions: the older event per message, and the newer message attributes."""

from collections.abc import Iterator
from typing import Any

from decision_eval.traces.conventions.base import ROLE, Convention, Kind, Side
from decision_eval.traces.messages import role_named
from decision_eval.traces.payloads import Entry, Form, Payload
from decision_eval.traces.spans import Event, Span
from decision_eval.traces.values import as_list, decoded, decoded_or_text

_KINDS: dict[str, Kind] = {
    "invoke_agent": "agent",
    "execute_tool": "tool",
    **dict.fromkeys(("invoke_workflow", "execute_task", "invoke_graph", "invoke_swarm"), "chain"),
    **dict.fromkeys(("chat", "text_completion", "generate_content", "call_llm"), "model"),
    **dict.fromkeys(("retrieval", "retrieve", "vector_db_retrieve"), "retriever"),
    **dict.fromkeys(("embeddings", "create_agent", "guardrail_check"), "aside"),
    **dict.fromkeys(("agent_handoff", "execute_event_loop_cycle"), "plumbing"),
}
_MESSAGES: dict[Side, tuple[str, ...]] = {
    "input": ("gen_ai.input.messages", "gen_ai.prompt"),
    "output": ("gen_ai.output.messages", "gen_ai.completion"),
}
_CHOICE = "gen_ai.choice"
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def _kind(span: Span) -> Kind | None:
    operation = span.attributes.get("gen_ai.operation.name")
    if operation is None and "gen_ai.tool.name" in span.attributes:
        return "tool"
    if operation is None and span.name.startswith(("invoke_agent", "execute_")):
        operation = span.name.partition(" ")[0]
    return _KINDS.get(str(operation))


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    if not span.events:
        return
    yield _inputs(span) if side == "input" else _outputs(span)
    for key in _MESSAGES[side]:
        entries = [Entry(ROLE[side], event.fields[key]) for event in span.events if key in event.fields]
        if entries and side == "input":
            instructions = (event.fields.get("gen_ai.system_instructions") for event in span.events)
            entries[:0] = [Entry("system", text) for text in instructions if text]
        yield entries


def reply_form(span: Span) -> Form:
    """Strands writes a model's message as blocks, and an agent's as its bare text."""
    return "content" if _kind(span) == "agent" else "blocks"


def _fields(event: Event) -> dict[str, Any]:
    if "gen_ai.event.content" not in event.fields:
        return event.fields
    body = decoded(event.fields["gen_ai.event.content"])
    return body if isinstance(body, dict) else event.fields


def _names_its_role(content: Any) -> bool:
    """As Gemini's does."""
    return isinstance(content, dict) and "parts" in content and "role" in content


def _inputs(span: Span) -> list[Entry]:
    """From the older convention's event for each message."""
    by_strands = "strands-agents" in (span.attributes.get("gen_ai.system"), span.attributes.get("gen_ai.provider.name"))
    entries = []
    for event in span.events:
        if event.name == _CHOICE:
            continue
        fields = _fields(event)
        content = fields.get("content")
        role = _EVENT_ROLES.get(event.name) if event.name else role_named(fields.get("role")) or "user"
        if _names_its_role(content):
            entries.append(Entry("user", content))
        elif role is None or "finish_reason" in fields:
            continue
        elif "tool_calls" in fields:
            entries.append(Entry(role, {**fields, "role": role}))
        elif "content" in fields:
            if role == "tool" and "id" in fields and "role" not in fields:  # a result, with the id of its call
                entries.append(Entry(role, {**fields, "role": role}))
            else:
                entries.append(Entry(role, content, "blocks" if by_strands and role != "system" else "content"))
    return entries


def _outputs(span: Span) -> list[Entry]:
    """From the older convention's event for each choice."""
    entries = []
    for event in span.events:
        fields = _fields(event)
        if event.name != _CHOICE and "finish_reason" not in fields:
            continue
        message = fields.get("message", fields.get("content"))
        if _names_its_role(fields.get("content")):
            if event.name == _CHOICE:
                entries.append(Entry("assistant", fields["content"]))
        elif isinstance(message, dict):
            entries.append(Entry("assistant", {"role": "assistant", **message}))
        elif message is not None:
            entries.append(Entry("assistant", message, _choice_form(fields, span)))
    return entries


def _choice_form(fields: dict[str, Any], span: Span) -> Form:
    if "finish_reason" not in fields and "tool.result" not in fields:
        return "loose"
    return reply_form(span) if "message" in fields else "content"


def _definitions(span: Span) -> list[Any]:
    """Strands records definitions only on request, but always the names."""
    if definitions := as_list(decoded(span.attributes.get("gen_ai.tool.definitions"))):
        return definitions
    return [{"name": name} for name in as_list(decoded(span.attributes.get("gen_ai.agent.tools")))]


CONVENTION = Convention(
    kind=_kind,
    payloads=_payloads,
    documents=lambda span: decoded_or_text(span.attributes.get("gen_ai.retrieval.documents")),
    definitions=_definitions,
    inputs=(*_MESSAGES["input"], "gen_ai.task.input", "gen_ai.input"),
    outputs=(*_MESSAGES["output"], "gen_ai.task.output", "gen_ai.output"),
    system=("gen_ai.system_instructions", "system_prompt"),
    tool_name=("gen_ai.tool.name",),
    tool_call_id=("gen_ai.tool.call.id",),
    tool_description=("gen_ai.tool.description",),
    tool_arguments=("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gen_ai.tool.input"),
    tool_result=("gen_ai.tool.call.result", "gen_ai.tool.output", "tool.result"),
    prefix=("gen_ai.",),
    capture_hint="set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true, and save log records with the spans",
)
