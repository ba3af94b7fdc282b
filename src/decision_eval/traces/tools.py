"""The tool calls of one exchange, from tool spans and from what the model asked for and was told."""

import re
from collections import deque
from typing import NamedTuple

from decision_eval.traces.blocks import Call, ToolResult
from decision_eval.traces.conventions import CONVENTIONS, adk
from decision_eval.traces.dialogue import FINAL_TOOLS, Dialogue
from decision_eval.traces.model import ToolCall
from decision_eval.traces.tool_matching import match, words_of
from decision_eval.traces.tool_spans import Draft, read_drafts
from decision_eval.traces.transcript import Request, Transcript
from decision_eval.traces.tree import Node
from decision_eval.traces.values import as_dict, as_text, first, withheld

_DEFINITIONS = tuple(convention.definitions for convention in CONVENTIONS if convention.definitions)
_HANDED_OVER = r"Successfully transferred (?:back )?to [\w-]+"
# A client may put these around a result, or spell a value so, when it hands it to the model.
_FRAMING = {"result", "output", "content", "text", "type", "error", "none", "null", "true", "false"}


class Tools(NamedTuple):
    calls: tuple[ToolCall, ...]  # in start order
    told: tuple[str, ...]  # what the model was given as a tool's result, and no call here returned
    handoffs: tuple[str, ...]  # the ids of tool spans that are no calls


def read_tools(dialogue: Dialogue, descriptions: dict[str, str]) -> Tools:
    drafts = read_drafts([node for node in dialogue.nodes if node.kind == "tool" and node.level >= dialogue.level])
    transcript = Transcript(dialogue)
    matched = match(drafts, transcript.requests)
    drafts += _without_spans(transcript.requests, matched, dialogue)
    if any(draft.result is None for draft in drafts):
        _add_results(drafts, transcript.results())
    calls = [_finished(draft, dialogue, descriptions) for draft in drafts]
    calls.sort(key=lambda call: call.start)
    handoffs = tuple(call.span_id for call in calls if call.span_id and _only_hands_over(call))
    return Tools(
        calls=tuple(call for call in calls if call.span_id not in handoffs),
        told=_beyond(transcript.told(), calls),
        handoffs=handoffs,
    )


def _without_spans(requests: list[Request], matched: dict[int, Draft], dialogue: Dialogue) -> list[Draft]:
    """A call with no span is timed to come after those that the model asked for before it."""
    drafts = []
    begun: dict[Node, int] = {}
    for place, (node, call, made) in enumerate(requests):
        if place in matched:
            begun[node] = matched[place].node.span.start
        elif not _is_plumbing(call) and node not in dialogue.silent:
            start = max(node.span.end, begun.get(node, 0)) if made else node.span.start - 1
            drafts.append(Draft(node, id=call.id, name=call.name, arguments=call.arguments, made=made, start=start))
    return drafts


def _add_results(drafts: list[Draft], told: dict[str | None, deque[ToolResult]]) -> None:
    """Give a call whose span has no result the one that the model was told: by id, by name, or by its place."""
    claimed = {key for draft in drafts for key in (draft.id, draft.asked_as, draft.name)}
    by_name: dict[str | None, deque[ToolResult]] = {}
    for key, results in told.items():
        if key not in claimed:  # some clients number their calls anew in each prompt
            by_name.setdefault(results[0].name, deque()).extend(results)
    in_order = len(told.get(None, ())) == len(drafts)
    for draft in drafts:
        queues = [told.get(key) for key in filter(None, (draft.id, draft.asked_as, draft.name))]
        if draft.name:
            queues.append(by_name.get(draft.name))
        if in_order:
            queues.append(told[None])
        if queue := next(filter(None, queues), None):
            heard = queue.popleft()
            draft.result = draft.result or heard


def _only_hands_over(call: ToolCall) -> bool:
    """LangGraph's supervisor and swarm hand over through a tool that takes nothing and says so."""
    return _is_handoff(call.name) and not call.arguments and bool(re.fullmatch(_HANDED_OVER, call.result or ""))


def _is_plumbing(call: Call) -> bool:
    """A bare handoff or a final answer. `transfer_to_account(amount=...)` is neither."""
    bare = not call.arguments or as_dict(call.arguments).keys() == {"agent_name"}
    return (bare and _is_handoff(call.name)) or call.name in FINAL_TOOLS


def _is_handoff(name: str | None) -> bool:
    return (name or "").startswith(("transfer_to_", "transfer_back_to_"))


def read_definitions(nodes: list[Node]) -> dict[str, str]:
    """The description of each tool that the agent was offered."""
    found: dict[str, str] = {}
    for node in nodes:
        for definitions in _DEFINITIONS:
            for definition in map(as_dict, definitions(node.span)):
                tool = as_dict(first(definition, ("function", "toolSpec"))) or definition
                if isinstance(tool.get("name"), str):
                    name = as_text(tool["name"])
                    found[name] = as_text(tool.get("description") or found.get(name, ""))
    return found


def _finished(draft: Draft, dialogue: Dialogue, descriptions: dict[str, str]) -> ToolCall:
    span, spanless = draft.node.span, draft.node.kind != "tool"
    name = draft.best_name or "tool"
    text, error = _outcome(draft, dialogue)
    start, end = (draft.start, draft.start + 1) if spanless else (span.start, span.end)
    return ToolCall(
        name=as_text(name),
        arguments=None if withheld(draft.arguments) else draft.arguments,
        result=text,
        error=error,
        description=as_text(draft.description) if draft.description else descriptions.get(name) or None,
        span_id=None if spanless else span.span_id,
        twin_span_ids=tuple(draft.twins),
        nested=draft.node.level > dialogue.level,
        proposed=text is None and error is None and _waits(draft, dialogue),
        carried=not draft.made,
        reentrant=not spanless and adk.is_own(span),
        only_asked=not spanless and span.attributes.get(adk.ASKED) is True,
        call_id=draft.id,
        start=start,
        end=end,
    )


def _outcome(draft: Draft, dialogue: Dialogue) -> tuple[str | None, str | None]:
    """The result or the error, never both."""
    is_held = draft.node.kind == "tool" and draft.id and any(pause.call_id == draft.id for pause in dialogue.pauses)
    if is_held or draft.node in dialogue.paused:  # what it raised or returned only says that it waits
        return None, None
    result, error = draft.result, draft.error
    text = result.text if result and not withheld(result.text) else None
    if error is None and not (result and result.failed):
        return text, None
    if text and (error or "") in text:
        return None, text
    return None, "\n".join(filter(None, (text, error))) or "failed"


def _waits(draft: Draft, dialogue: Dialogue) -> bool:
    """For a call with no outcome: whether the run stopped before it, rather than left it unrecorded."""
    if dialogue.pauses:
        return True
    if dialogue.answer or dialogue.failed:
        return False
    if draft.node.kind == "tool":  # OpenAI's Agents SDK opens a span for a call that then waits for approval
        asked = dialogue.last_call[1].calls if dialogue.last_call else ()
        return not draft.node.payloads("output") and any(call.id == draft.asked_as for call in asked if call.id)
    if dialogue.last_call is None:
        return not dialogue.models
    return draft.node.span.end >= dialogue.last_call[0].span.start and draft.made


def _beyond(told: list[ToolResult], calls: list[ToolCall]) -> tuple[str, ...]:
    """A hook or the application may change a result on its way to the model, which then answers from that."""
    returned = {call.result or call.error or "" for call in calls}
    others = [result.text for result in told if result.text not in returned and not _is_handoff(result.name)]
    if not others:
        return ()
    known = _FRAMING.union(*map(words_of, returned))
    return tuple(text for text in dict.fromkeys(others) if not withheld(text) and not words_of(text) <= known)
