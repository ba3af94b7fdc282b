"""CrewAI has tasks in place of chat messages: the first task stands for the user, the backstory for the system."""

from collections.abc import Iterator
from typing import Any

from decision_eval.traces.conventions.base import Convention, Side
from decision_eval.traces.payloads import Entry, Payload
from decision_eval.traces.reprs import repr_fields
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, as_list, decoded

_OUTPUT_FIELDS = ("json_dict", "tasks_output", "expected_output", "output_format")


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    if side == "input" and "crew_tasks" in span.attributes:
        backstory = _first_listed(span, "crew_agents").get("backstory")
        task = _first_listed(span, "crew_tasks").get("description")
        yield [Entry("system", backstory, "text"), Entry("user", task, "text")]


def _first_listed(span: Span, attribute: str) -> dict[str, Any]:
    listed = as_list(decoded(span.attributes.get(attribute)))
    return as_dict(listed[0]) if listed else {}


def _unwrap_arguments(span: Span, value: Any) -> Any:
    """`ToolUsage._use` is given the model's words, the tool, and the call that it parsed from them."""
    if as_dict(value).keys() != {"tool_string", "tool", "calling"}:
        return None
    calling = value["calling"]
    fields = repr_fields(calling) if isinstance(calling, str) else calling
    return as_dict(fields).get("arguments")


def _unwrap_returned(span: Span, value: dict[str, Any]) -> Any:
    """A crew's or a task's output. `raw` is all of it; the other fields parse it or describe the run."""
    is_output = "task_key" in span.attributes or not value.keys().isdisjoint(_OUTPUT_FIELDS)
    return value.get("raw") if is_output else None


CONVENTION = Convention(
    unwrap_arguments=_unwrap_arguments,
    unwrap_returned=_unwrap_returned,
    payloads=_payloads,
    payloads_need=("crew_tasks",),
    inputs=("crewai.task.description",),
    outputs=("crewai.crew.result",),
    system=("crewai.agent.backstory",),
)
