"""LangGraph's interrupts, as any instrumentation of LangChain records them."""

import re
from collections.abc import Iterator

from decision_eval.traces.conventions.base import Convention
from decision_eval.traces.model import Pause
from decision_eval.traces.reprs import literal_or_text, repr_fields
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, as_list, as_text, decoded, first

_INPUTS = ("input.value", "traceloop.entity.input", "langfuse.observation.input")
_OUTPUTS = ("output.value", "traceloop.entity.output", "langfuse.observation.output")
_PRINTED = r"(?s)Interrupt\(value=(.{0,20000}?), (?:id|resumable)="
_COMMAND = {"graph", "update", "resume", "goto"}


def _pauses(span: Span) -> Iterator[Pause]:
    """A node raises an interrupt, and the graph lists it in the state that it returns."""
    raised = [
        as_text(event.fields.get("exception.message", ""))
        for event in span.events
        if str(event.fields.get("exception.type")).endswith(("GraphInterrupt", "NodeInterrupt"))
    ]
    status = span.error or str(span.attributes.get("langfuse.observation.status_message"))
    if not raised and status.startswith(("GraphInterrupt", "(Interrupt(")):
        raised = [status]
    for text in raised:
        for printed in re.findall(_PRINTED, text) or [""]:
            yield Pause(as_text(literal_or_text(printed)).strip("'"))
    output = first(span.attributes, _OUTPUTS)
    if not isinstance(output, str) or "__interrupt__" in output:
        state = as_dict(decoded(output))
        for interrupt in as_list(as_dict(state.get("outputs", state)).get("__interrupt__")):
            fields = repr_fields(interrupt) if isinstance(interrupt, str) else interrupt
            yield Pause(as_text(as_dict(fields).get("value", interrupt)))


def _decision(span: Span) -> str | None:
    """A run is resumed with `Command(resume=...)`."""
    given = first(span.attributes, _INPUTS)
    if isinstance(given, str) and "resume" not in given:
        return None
    command = decoded(given)
    command = as_dict(command).get("inputs", command)
    if isinstance(command, str) and command.startswith("Command("):
        command = repr_fields(command)
    fields = as_dict(command)
    is_command = fields.get("resume") is not None and fields.keys() - {"lg_name"} <= _COMMAND
    return as_text(fields["resume"]) if is_command else None


CONVENTION = Convention(pauses=_pauses, decision=_decision)
