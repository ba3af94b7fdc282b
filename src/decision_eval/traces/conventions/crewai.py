"""CrewAI has tasks in place of chat messages: the first task stands for the user, the backstory for the system."""

from collections.abc import Iterator

from decision_eval.traces.conventions.base import Convention, Side
from decision_eval.traces.messages import Entry, Payload, literal
from decision_eval.traces.spans import Span
from decision_eval.traces.values import as_dict, as_list, decoded


def _payloads(span: Span, side: Side) -> Iterator[Payload]:
    if side == "input" and "crew_tasks" in span.attributes:
        agent, task = (
            as_dict(next(iter(as_list(decoded(span.attributes.get(key)))), None))
            for key in ("crew_agents", "crew_tasks")
        )
        yield [Entry("system", agent.get("backstory")), literal("user", task.get("description"))]


CONVENTION = Convention(
    payloads=_payloads,
    inputs=("crewai.task.description",),
    outputs=("crewai.crew.result",),
    system=("crewai.agent.backstory",),
)
