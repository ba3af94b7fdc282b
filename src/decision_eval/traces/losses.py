"""Losses that only the spans show: dropped attributes and events, withheld values, and an SDK's length limit."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from decision_eval.traces.dialogue import Dialogue
from decision_eval.traces.model import Recorded, ToolCall, Turn
from decision_eval.traces.prompts import conversation_of, reply_of
from decision_eval.traces.tree import Node
from decision_eval.traces.values import breaks_off, decoded_or_text, withheld

_SHORTEST_LIMIT = 64
_CLOSERS = tuple(".!?\"')]}>`*|。！？」\n")
_FLATTENED_REPLY = ("llm.output_messages.", "gen_ai.completion.")


def with_losses(turn: Turn, nodes: list[Node], dialogue: Dialogue, at_limit: Collection[str]) -> Turn:
    """`at_limit` are the values that a length limit cut."""
    cut: set[Recorded] = set()
    if _lost_answer(dialogue.models):
        cut.add("answer")
    if dialogue.models and _lost_prompt(dialogue, at_limit):
        cut.add("documents")
        if not dialogue.system:
            cut.add("system")
    for node in nodes:
        if node.kind and node.span.has_dropped:
            cut |= _dropped_from(node, dialogue)
    tool_nodes = {node.span.span_id: node for node in nodes if node.kind == "tool"}
    calls = tuple(_call_with_losses(call, tool_nodes.get(call.span_id or "")) for call in turn.tools)
    if not cut and calls == turn.tools:
        return turn
    return replace(turn, cut=turn.cut | cut, tools=calls)


def _dropped_from(node: Node, dialogue: Dialogue) -> set[Recorded]:
    """What may have been among the attributes or events that this span dropped."""
    if node.kind == "retriever":
        return {"documents"}
    lost: set[Recorded] = set()
    if node.speaks and node.level == dialogue.level:
        if dialogue.system is None:
            lost.add("system")
        if not dialogue.models:
            lost.update(("user", "answer"))
    return lost


def _lost_answer(models: list[Node]) -> bool:
    """One whole record of a model call makes up for another that is not."""
    lossy = {node for node in models if _lost_words(node)}
    if not lossy:
        return False
    whole = {node.first_record for node in models if node not in lossy and reply_of(node)}
    return any(node.first_record not in whole for node in lossy)


def _lost_words(node: Node) -> bool:
    """Long prompts often overflow a span. That loses words only if the reply is gone, or is spread over attributes."""
    reply = reply_of(node)
    if reply and reply.hidden:
        return True
    if not node.span.has_dropped:
        return False
    attributes = node.span.attributes
    is_whole = isinstance(decoded_or_text(attributes.get("output.value")), dict)
    return reply is None or (not is_whole and any(name.startswith(_FLATTENED_REPLY) for name in attributes))


def _lost_prompt(dialogue: Dialogue, at_limit: Collection[str]) -> bool:
    """Whether the answering model was given text that the trace holds only the start of."""
    last = dialogue.models[-1]
    if conversation_of(last):
        return bool(at_limit) and any(text in at_limit for text in dialogue.prompt_context(observations=False))
    values = (entry.value for payload in last.payloads("input") for entry in payload)
    return any(isinstance(value, str) and breaks_off(value) for value in values)


def _call_with_losses(call: ToolCall, node: Node | None) -> ToolCall:
    if node is None:
        return call
    if node.span.has_dropped:
        return replace(call, arguments_cut=True, result_cut=True)
    no_outcome = call.result is None and call.error is None and not call.proposed
    if (call.arguments is None or no_outcome) and _withholds(node):
        return replace(call, arguments_cut=call.arguments is None, result_cut=no_outcome)
    return call


def _withholds(node: Node) -> bool:
    return any(withheld(value) for fields in _field_sets(node) for value in fields.values())


def values_at_limit(nodes: list[Node]) -> set[str]:
    """An SDK's length limit leaves no mark, except that no value is longer and several end there, unfinished."""
    length, longest = _longest_values(nodes)
    # Documents are often chunks of one size, so they suffer from a limit but do not prove one.
    unfinished = [(name, text) for name, text in longest if "document" not in name and not text.endswith(_CLOSERS)]
    if not unfinished:
        return set()
    names, texts = zip(*unfinished, strict=True)
    are_unrelated = len(set(names)) > 1 and len(set(texts)) > 1
    if are_unrelated or (len(texts) > 1 and _is_round(length)) or any(map(breaks_off, texts)):
        return {text.strip() for _, text in longest}
    return set()


def _longest_values(nodes: list[Node]) -> tuple[int, list[tuple[str, str]]]:
    """Their length, and each with its name."""
    field_sets = [fields for node in nodes if node.kind for fields in _field_sets(node)]
    length = _SHORTEST_LIMIT
    longest: list[tuple[str, str]] = []
    for fields in field_sets:
        for name, value in fields.items():
            if isinstance(value, str) and len(value) >= length:
                if len(value) > length:
                    length, longest = len(value), []
                longest.append((name, value))
    return length, longest


def _is_round(length: int) -> bool:
    """Such as people choose for a limit."""
    return length % 50 == 0 or length % 128 == 0 or length == 4095


def _field_sets(node: Node) -> list[dict[str, Any]]:
    return [node.span.attributes, *[event.fields for event in node.span.events]]
