"""One trace's spans -> its turns."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from decision_eval.base.errors import InputError
from decision_eval.traces.conventions import CAPTURE_HINTS
from decision_eval.traces.conversation import turns_of
from decision_eval.traces.cuts import with_cuts
from decision_eval.traces.dialogue import Dialogue
from decision_eval.traces.losses import values_at_limit, with_losses
from decision_eval.traces.model import ToolCall, Turn
from decision_eval.traces.remarks import spoken
from decision_eval.traces.retrieval import read_documents
from decision_eval.traces.runs import exchanges
from decision_eval.traces.spans import RawSpan, Span, read_spans
from decision_eval.traces.tools import read_definitions, read_tools
from decision_eval.traces.tree import Node, build_tree
from decision_eval.traces.values import as_text, first, short_name, too_deep, withheld

_SHORTEST_DOCUMENT = 21  # a shorter one may be in a prompt by chance
_DOCUMENTS_SOUGHT = 100


class Trace:
    """Its spans are read on first use, and once."""

    def __init__(self, trace_id: str, raws: list[RawSpan]) -> None:
        self._trace_id = trace_id
        self._raws = raws
        self._dialogue: Dialogue | None = None

    def _whole(self) -> Dialogue:
        if self._dialogue is None:
            self._dialogue = Dialogue(build_tree(read_spans(self._raws)))
        return self._dialogue

    def turns(self, keep_attributes: Sequence[str] = (), *, judged: bool = True) -> list[Turn]:
        """No turn if no agent was called. One that is not `judged` is history, so what that leaves out is not read."""
        try:
            return self._turns(keep_attributes, judged=judged)
        except InputError as error:
            return [Turn(trace_id=self._trace_id, unreadable=str(error))]
        except RecursionError:
            return [Turn(trace_id=self._trace_id, unreadable=str(too_deep()))]

    def history(self) -> tuple[Turn, ...]:
        """The turns before the trace, as far as it replays them to its model."""
        try:
            whole = self._whole()
            earlier = turns_of(whole.replayed())
            at_limit = values_at_limit(whole.nodes) if earlier else ()
            return tuple(with_cuts(turn, at_limit) for turn in earlier)
        except InputError as error:
            return (Turn(unreadable=str(error)),)
        except RecursionError:
            return (Turn(unreadable=str(too_deep())),)

    def _turns(self, keep_attributes: Sequence[str], *, judged: bool) -> list[Turn]:
        whole = self._whole()
        if not whole.outer and not any(node.kind == "tool" for node in whole.nodes):
            failed = [node.span for node in whole.nodes if _is_failed_request(node.span)]
            return [Turn(trace_id=self._trace_id, agent_failed=True, time=failed[0].start)] if failed else []
        at_limit = values_at_limit(whole.nodes)
        turns = []
        for position, nodes in enumerate(exchanges(whole)):
            dialogue = whole if nodes is whole.nodes else Dialogue(nodes)
            turn = _turn(self._trace_id, dialogue, position, keep_attributes, judged=judged)
            turn = with_losses(turn, nodes, dialogue, at_limit)
            turns.append(with_cuts(turn, at_limit))
        return turns


def _is_failed_request(span: Span) -> bool:
    """A request of a session that ended in HTTP 5xx before the agent began. Health checks name no session."""
    attributes = span.attributes
    status = as_text(first(attributes, ("http.response.status_code", "http.status_code")))
    is_post = first(attributes, ("http.request.method", "http.method")) == "POST"
    is_served = "http.route" in attributes or "SERVER" in str(span.raw.get("kind")).upper() or span.raw.get("kind") == 2
    return is_post and is_served and status.startswith("5") and bool(attributes.get("session.id"))


def _turn(trace_id: str, dialogue: Dialogue, position: int, keep_attributes: Sequence[str], *, judged: bool) -> Turn:
    nodes = dialogue.nodes
    definitions = read_definitions(dialogue.outer[:1] + dialogue.models[:1] + dialogue.models[-1:]) if judged else {}
    retrieved = read_documents(nodes)
    dialogue.documents = retrieved.times
    calls, told, handoffs = read_tools(dialogue, definitions)
    added = dialogue.prompt_context(observations=not calls) if judged or not calls else ()
    remarks, answer = spoken(dialogue)

    has_waiting_call = any(call.proposed for call in calls)
    awaiting = bool(dialogue.pauses) or (not answer and has_waiting_call)
    if awaiting or (dialogue.failed and not answer):
        answer = None
    questions = tuple(pause.question for pause in dialogue.pauses if pause.question)
    context = (*added, *told)
    if has_waiting_call:
        context += questions
    else:  # it is the agent that asks
        remarks += questions

    documents, arrivals = tuple(retrieved.times), list(retrieved.times.values())
    in_time = bisect_right(arrivals, dialogue.answered_at) if dialogue.answered_at else len(documents)
    beyond_documents = (_without_documents(text, documents[:in_time]) for text in context)
    plumbing = [node.span.span_id for node in nodes if node.kind == "plumbing"]
    description = _description(dialogue, keep_attributes) if judged else {}
    turn = Turn(
        trace_id=trace_id,
        position=position,
        user=dialogue.user,
        remarks=remarks,
        answer=answer,
        awaiting=awaiting,
        pauses=dialogue.pauses,
        decision=dialogue.decision,
        replies=dialogue.replies,
        documents=documents[:in_time],
        later_documents=documents[in_time:],
        tools=tuple(_placed(call, arrivals, dialogue.answered_at) for call in calls),
        prompt_context=tuple(filter(None, beyond_documents)),
        retrieval_partial=any(node.kind == "retriever" and node.span.has_dropped for node in nodes),
        available_tools=tuple(definitions.items()),
        retrieval_unrecorded=retrieved.unrecorded,
        agent_failed=dialogue.failed,
        plumbing_span_ids=(*plumbing, *handoffs),
        time=next(node.span.start for node in nodes if node.kind),
        **description,
    )
    return replace(turn, capture_hint=_capture_hint(nodes)) if judged and _lacks_content(turn) else turn


def _placed(call: ToolCall, arrivals: list[int], answered_at: int | None) -> ToolCall:
    """`arrivals` are the times of the turn's documents, in order."""
    late = answered_at is not None and call.span_id is not None and call.start > answered_at
    if not arrivals and not late:
        return call
    return replace(call, documents_before=bisect_right(arrivals, call.start), after_answer=late)


def _without_documents(prompt: str, documents: Sequence[str]) -> str:
    """What a prompt adds to the documents in it, such as their metadata."""
    for document in documents[:_DOCUMENTS_SOUGHT]:
        if len(document) >= _SHORTEST_DOCUMENT:
            prompt = prompt.replace(document, "…")
    return prompt.strip()


def _description(dialogue: Dialogue, keep_attributes: Sequence[str]) -> dict[str, Any]:
    """The fields of a turn that history does without."""
    nodes = dialogue.nodes
    lead = (dialogue.agents or [node for node in nodes if node.kind])[0].span
    known = lead.resource | lead.attributes
    kept = {}
    for name in keep_attributes:
        own = (node.span.attributes[name] for node in nodes if name in node.span.attributes)
        if value := short_name(next(own, known.get(name))):
            kept[name] = value
    return {
        "system": dialogue.system,
        "system_withheld": dialogue.system is None and any(map(_hides_system_prompt, dialogue.outer)),
        "agent": short_name(first(known, ("gen_ai.agent.name", "agent.name", "service.name"))),
        "agent_version": short_name(first(known, ("gen_ai.agent.version", "agent.version", "service.version"))),
        "attributes": kept,
        "capture_hint": "",
    }


def _hides_system_prompt(node: Node) -> bool:
    named = list(node.span.attributes.items())
    for event in node.span.events:
        named += [(event.name + key, value) for key, value in event.fields.items()]
    if any("system" in name and withheld(value) for name, value in named):
        return True
    openings = (message for payload in node.payloads("input") for message in payload[0].messages)
    return any(message.role == "system" and message.hidden for message in openings)


def _lacks_content(turn: Turn) -> bool:
    if not turn.user or not turn.answer or turn.evidence_unrecorded or turn.system_withheld:
        return True
    return any(call.arguments is None for call in turn.tools)


def _capture_hint(nodes: list[Node]) -> str:
    names = {name for node in nodes for name in node.span.attributes}
    hints = (hint for prefixes, hint in CAPTURE_HINTS if any(name.startswith(prefixes) for name in names))
    _, general_hint = CAPTURE_HINTS[-1]
    return f"turn on content capture: {next(hints, general_hint)} (docs/traces.md)"
