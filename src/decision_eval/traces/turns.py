"""One trace's spans -> its turns."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from decision_eval.base.errors import InputError
from decision_eval.traces.conventions import CAPTURE_HINTS
from decision_eval.traces.conversation import turns_of
from decision_eval.traces.cuts import values_at_limit, with_cuts, with_losses
from decision_eval.traces.dialogue import Dialogue
from decision_eval.traces.model import ToolCall, Turn
from decision_eval.traces.remarks import spoken
from decision_eval.traces.retrieval import read_documents
from decision_eval.traces.runs import exchanges
from decision_eval.traces.spans import RawSpan, Span, lost_attributes, read_spans
from decision_eval.traces.tools import read_definitions, read_tools
from decision_eval.traces.tree import Node, build_tree
from decision_eval.traces.values import as_text, first, short_name, too_deep, withheld


def read_trace(
    trace_id: str, raws: list[RawSpan], keep_attributes: Sequence[str] = (), *, judged: bool = True
) -> list[Turn]:
    """No turn if no agent was called. One that is not `judged` is history, so what that leaves out is not read."""
    try:
        nodes = build_tree(read_spans(raws))
        whole = Dialogue(nodes)
        if not whole.outer and not any(node.kind == "tool" for node in nodes):
            failed = (node.span for node in nodes if _is_failed_request(node.span))
            return [Turn(trace_id=trace_id, agent_failed=True, time=span.start) for span in islice(failed, 1)]
        at_limit = values_at_limit(nodes)
        turns: list[Turn] = []
        for own in exchanges(nodes, whole):
            dialogue = whole if own is nodes else Dialogue(own)
            turn = _turn(trace_id, own, dialogue, judged=judged)
            turn = _described(turn, own, dialogue, keep_attributes) if judged else turn
            turns.append(with_cuts(with_losses(turn, own, dialogue, at_limit), at_limit))
        return [replace(turn, position=position) if position else turn for position, turn in enumerate(turns)]
    except (InputError, RecursionError) as error:
        return [Turn(trace_id=trace_id, unreadable=str(error if isinstance(error, InputError) else too_deep()))]


def _is_failed_request(span: Span) -> bool:
    """A request of a session that ended in HTTP 5xx before the agent began. Health checks name no session."""
    attributes = span.attributes
    status = as_text(first(attributes, ("http.response.status_code", "http.status_code")))
    is_post = first(attributes, ("http.request.method", "http.method")) == "POST"
    is_served = "http.route" in attributes or "SERVER" in str(span.raw.get("kind")).upper() or span.raw.get("kind") == 2
    return is_post and is_served and status.startswith("5") and bool(attributes.get("session.id"))


def read_history(raws: list[RawSpan]) -> tuple[Turn, ...]:
    """The turns before a trace, as far as it replays them to its model."""
    try:
        nodes = build_tree(read_spans(raws))
        earlier = turns_of(Dialogue(nodes).replayed())
        at_limit = values_at_limit(nodes) if earlier else ()
        return tuple(with_cuts(turn, at_limit) for turn in earlier)
    except (InputError, RecursionError):
        return (Turn(unreadable=str(too_deep())),)


def _turn(trace_id: str, nodes: list[Node], dialogue: Dialogue, *, judged: bool) -> Turn:
    definitions = read_definitions(dialogue.outer[:1] + dialogue.models[:1] + dialogue.models[-1:]) if judged else {}
    retrieved = read_documents(nodes)
    dialogue.documents = retrieved.times
    calls, told, handoffs = read_tools(nodes, dialogue, definitions)
    added = dialogue.prompt_context(observations=not calls) if judged or not calls else ()
    remarks, answer = spoken(dialogue)
    awaiting = bool(dialogue.pauses) or (not answer and any(call.proposed for call in calls))
    documents, arrivals = tuple(retrieved.times), list(retrieved.times.values())
    before = bisect_right(arrivals, dialogue.answered_at) if dialogue.answered_at else len(documents)
    asked = [pause.question for pause in dialogue.pauses if pause.question]
    if asked and not any(call.proposed for call in calls):  # no call waits, so it is the agent that asks
        remarks, asked = (*remarks, *asked), []
    return Turn(
        trace_id=trace_id,
        user=dialogue.user,
        remarks=remarks,
        answer=None if awaiting or (dialogue.failed and not answer) else answer,
        awaiting=awaiting,
        pauses=dialogue.pauses,
        decision=dialogue.decision,
        replies=dialogue.replies,
        documents=documents[:before],
        later_documents=documents[before:],
        tools=tuple(_placed(call, arrivals, dialogue.answered_at) for call in calls),
        prompt_context=tuple(filter(None, (_beyond(text, documents[:before]) for text in (*added, *told, *asked)))),
        retrieval_partial=any(node.kind == "retriever" and lost_attributes(node.span.raw) for node in nodes),
        available_tools=tuple(definitions.items()),
        retrieval_unrecorded=retrieved.unrecorded,
        agent_failed=dialogue.failed,
        plumbing_span_ids=(*(node.span.span_id for node in nodes if node.kind == "plumbing"), *handoffs),
        time=next(node.span.start for node in nodes if node.kind),
    )


def _placed(call: ToolCall, arrivals: list[int], answered_at: int | None) -> ToolCall:
    """`arrivals` are the times of the turn's documents, in order."""
    late = answered_at is not None and call.span_id is not None and call.start > answered_at
    if not arrivals and not late:
        return call
    return replace(call, documents_before=bisect_right(arrivals, call.start), after_answer=late)


def _beyond(prompt: str, documents: Sequence[str]) -> str:
    """What a prompt adds to the documents in it, such as their metadata."""
    for document in documents[:100]:
        prompt = prompt.replace(document, "…") if len(document) > 20 else prompt
    return prompt.strip()


def _described(turn: Turn, nodes: list[Node], dialogue: Dialogue, keep_attributes: Sequence[str]) -> Turn:
    lead = (dialogue.agents or [node for node in nodes if node.kind])[0].span
    known = lead.resource | lead.attributes
    kept = {}
    for name in keep_attributes:
        own = (node.span.attributes[name] for node in nodes if name in node.span.attributes)
        if value := short_name(next(own, known.get(name))):
            kept[name] = value
    hidden = dialogue.system is None and any(map(_hides_system_prompt, dialogue.outer))
    complete = turn.user and turn.answer and not turn.evidence_unrecorded and not hidden
    complete = complete and all(call.arguments is not None for call in turn.tools)
    return replace(
        turn,
        system=dialogue.system,
        system_withheld=hidden,
        agent=short_name(first(known, ("gen_ai.agent.name", "agent.name", "service.name"))),
        agent_version=short_name(first(known, ("gen_ai.agent.version", "agent.version", "service.version"))),
        attributes=kept,
        capture_hint="" if complete else _capture_hint(nodes),
    )


def _hides_system_prompt(node: Node) -> bool:
    named = [*node.span.attributes.items()]
    named += [(event.name + key, value) for event in node.span.events for key, value in event.fields.items()]
    if any("system" in name and withheld(value) for name, value in named):
        return True
    openings = (entry for payload in node.payloads("input") for entry in payload[:1])
    return any(message.role == "system" and message.hidden for entry in openings for message in entry.messages)


def _capture_hint(nodes: list[Node]) -> str:
    names = {name for node in nodes for name in node.span.attributes}
    hints = (hint for prefix, hint in CAPTURE_HINTS if any(name.startswith(prefix) for name in names))
    return f"turn on content capture: {next(hints, CAPTURE_HINTS[-1][1])} (docs/traces.md)"
