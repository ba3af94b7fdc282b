"""The spans that Claude Code writes itself, also when it runs under the Claude Agent SDK."""

from collections.abc import Iterator

from decision_eval.traces.conventions.base import Convention, Kind, Side
from decision_eval.traces.payloads import Entry, Payload
from decision_eval.traces.spans import Span

_KINDS: dict[str, Kind] = {
    "claude_code.interaction": "chain",
    "claude_code.llm_request": "model",
    "claude_code.tool": "tool",
    "claude_code.tool.execution": "tool",  # the same call again, with its error
}
_ARGUMENTS = {"full_command": "command", "file_path": "file_path", "skill_name": "skill", "subagent_type": "agent"}


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    attributes = span.attributes
    if span.name == "claude_code.interaction" and side == "input" and "user_prompt" in attributes:
        yield [Entry("user", attributes["user_prompt"], "text")]
    elif span.name == "claude_code.tool" and side == "input":
        if arguments := {name: attributes[key] for key, name in _ARGUMENTS.items() if key in attributes}:
            yield [Entry("user", arguments, "loose")]
    elif span.name == "claude_code.tool":
        for event in span.events:
            if event.name == "tool.output":
                fields = {key: value for key, value in event.fields.items() if key not in ("bash_command", "file_path")}
                yield [Entry("assistant", fields["output"] if fields.keys() == {"output"} else fields, "loose")]


CONVENTION = Convention(
    kind=lambda span: _KINDS.get(span.name),
    payloads=_payloads,
    tool_named=lambda span: span.attributes.get("tool_name") if span.name == "claude_code.tool" else None,
    prefix=("user_prompt",),
    capture_hint=(
        "set OTEL_LOG_USER_PROMPTS, OTEL_LOG_TOOL_DETAILS and OTEL_LOG_TOOL_CONTENT to 1; Claude Code's own spans "
        "hold no reply and few arguments, so add OpenInference's instrumentation of the Claude Agent SDK"
    ),
)
