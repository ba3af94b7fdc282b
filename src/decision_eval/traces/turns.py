"""One trace's spans -> its turn."""

from collections.abc import Sequence
from dataclasses import replace

from decision_eval.errors import InputError
from decision_eval.traces.conventions import CAPTURE_HINTS
from decision_eval.traces.conventions.adot import recorded
from decision_eval.traces.conversation import turns_of
from decision_eval.traces.dialogue import Dialogue
from decision_eval.traces.model import Turn
from decision_eval.traces.retrieval import read_documents
from decision_eval.traces.spans import RawSpan, read_spans
from decision_eval.traces.tools import read_definitions, read_tools
from decision_eval.traces.tree import Node, build_tree
from decision_eval.traces.values import first, short_name, too_deep


def read_trace(
    trace_id: str, raws: list[RawSpan], keep_attributes: Sequence[str] = (), *, judged: bool = True
) -> list[Turn]:
    """No turn if no agent ran. One that is not `judged` serves as history, so what history leaves out is not read."""
    try:
        nodes = build_tree(read_spans(raws))
        dialogue = Dialogue(nodes)
        if not dialogue.outer and not any(node.kind == "tool" for node in nodes):
            return []
        turn = _turn(trace_id, nodes, dialogue, judged)
        return _split(_described(turn, nodes, dialogue, keep_attributes) if judged else turn, dialogue)
    except (InputError, RecursionError) as error:
        return [Turn(trace_id=trace_id, unreadable=str(error if isinstance(error, InputError) else too_deep()))]


def read_history(raws: list[RawSpan]) -> tuple[Turn, ...]:
    """The turns before a trace, as far as it replays them to its model."""
    try:
        return tuple(turns_of(Dialogue(build_tree(read_spans(raws))).replayed()))
    except (InputError, RecursionError):
        return (Turn(unreadable=str(too_deep())),)


def _turn(trace_id: str, nodes: list[Node], dialogue: Dialogue, judged: bool) -> Turn:
    definitions = read_definitions(dialogue.outer[:1] + dialogue.models[:1] + dialogue.models[-1:]) if judged else {}
    documents, unrecorded = read_documents(nodes)
    return Turn(
        trace_id=trace_id,
        user=dialogue.user,
        answer=dialogue.answer,
        documents=documents,
        tools=read_tools(nodes, dialogue.level, definitions),
        available_tools=tuple(definitions.items()),
        retrieval_unrecorded=unrecorded,
        time=next(node.span.start for node in nodes if node.kind),
    )


def _described(turn: Turn, nodes: list[Node], dialogue: Dialogue, keep_attributes: Sequence[str]) -> Turn:
    lead = (dialogue.agents or [node for node in nodes if node.kind])[0].span
    known = lead.resource | lead.attributes
    kept = {
        name: value
        for name in keep_attributes
        if (
            value := short_name(
                next((n.span.attributes[name] for n in nodes if name in n.span.attributes), known.get(name))
            )
        )
    }
    complete = turn.user and turn.answer and not turn.evidence_unrecorded
    complete = complete and all(call.arguments is not None for call in turn.tools)
    return replace(
        turn,
        system=dialogue.system,
        prompt_context=() if turn.documents else dialogue.prompt_context(observations=not turn.tools),
        agent=short_name(first(known, ("gen_ai.agent.name", "agent.name", "service.name"))),
        agent_version=short_name(first(known, ("gen_ai.agent.version", "agent.version", "service.version"))),
        attributes=kept,
        plumbing_span_ids=tuple(node.span.span_id for node in nodes if node.kind == "plumbing"),
        agent_failed=turn.answer is None and any(node.span.error is not None for node in dialogue.outer),
        capture_hint="" if complete else _capture_hint(nodes),
    )


def _capture_hint(nodes: list[Node]) -> str:
    names = {name for node in nodes for name in node.span.attributes}
    hints = (hint for prefix, hint in CAPTURE_HINTS if any(name.startswith(prefix) for name in names))
    return f"turn on content capture: {next(hints, CAPTURE_HINTS[-1][1])} (docs/traces.md)"


def _split(turn: Turn, dialogue: Dialogue) -> list[Turn]:
    """An agent span that carries several whole exchanges, as log records, is several turns."""
    if not dialogue.agents or dialogue.agents[0].kind == "model":
        return [turn]
    span = dialogue.agents[0].span
    exchanges = [event for event in span.events if recorded(event, "input") and recorded(event, "output")]
    if len(exchanges) < 2:
        return [turn]
    exchanges.sort(key=lambda event: event.time)
    turns: list[Turn] = []
    pending = list(reversed(turn.tools))
    for event in exchanges:
        part = Dialogue(build_tree([replace(span, events=[event])]))
        tools = []
        while pending and (event is exchanges[-1] or pending[-1].start <= event.time):
            tools.append(pending.pop())
        if turns and (turns[-1].user, turns[-1].answer) == (part.user, part.answer):
            turns[-1] = replace(turns[-1], tools=turns[-1].tools + tuple(tools))
        else:
            turns.append(replace(turn, user=part.user, answer=part.answer, tools=tuple(tools), position=len(turns)))
    return turns
