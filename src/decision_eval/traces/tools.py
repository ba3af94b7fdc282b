"""The tool calls of one exchange, from tool spans and from what the model asked for and was told."""

import re
from collections import deque
from typing import NamedTuple

from decision_eval.traces.blocks import Call, ToolResult
from decision_eval.traces.conventions import CONVENTIONS
from decision_eval.traces.dialogue import FINAL_TOOLS, Dialogue
from decision_eval.traces.model import ToolCall
from decision_eval.traces.tool_spans import Draft, bare_name, read_drafts
from decision_eval.traces.transcript import Request, Transcript
from decision_eval.traces.tree import Node
from decision_eval.traces.values import as_dict, as_text, decoded, first, withheld

_DEFINITIONS = tuple(convention.definitions for convention in CONVENTIONS if convention.definitions)
_HANDED_OVER = re.compile(r"Successfully transferred (?:back )?to [\w-]+")
_WORD = re.compile(r"[^\W_]+")
# A client may put these around a result, or spell a value so, when it hands it to the model.
_FRAMING = {"result", "output", "content", "text", "type", "error", "none", "null", "true", "false"}


class Tools(NamedTuple):
    calls: tuple[ToolCall, ...]  # in start order
    told: tuple[str, ...]  # what the model was given as a tool's result, and no call here returned
    handoffs: tuple[str, ...]  # the ids of tool spans that are no calls


def read_tools(nodes: list[Node], dialogue: Dialogue, descriptions: dict[str, str]) -> Tools:
    drafts = read_drafts([node for node in nodes if node.kind == "tool" and node.level >= dialogue.level])
    transcript = Transcript(nodes, dialogue)
    spans = _match(drafts, transcript.requests)
    begun: dict[Node, int] = {}  # a call with no span is listed after those that the model asked for before it
    for index, (node, call, made) in enumerate(transcript.requests):
        if index in spans:
            begun[node] = spans[index].node.span.start
        elif not is_plumbing(call) and node not in dialogue.silent:
            start = max(node.span.end, begun.get(node, 0)) if made else node.span.start - 1
            drafts.append(Draft(node, call.id, call.name, call.arguments, made=made, start=start))
    if any(draft.result is None for draft in drafts):
        _add_results(drafts, transcript.results)
    calls = [_finished(draft, dialogue, descriptions) for draft in drafts]
    calls.sort(key=lambda call: call.start)
    handoffs = tuple(call.span_id for call in calls if call.span_id and _only_hands_over(call))
    own = tuple(call for call in calls if call.span_id not in handoffs) if handoffs else tuple(calls)
    return Tools(own, _beyond(transcript.told, calls), handoffs)


def _add_results(drafts: list[Draft], told: dict[str | None, deque[ToolResult]]) -> None:
    """Give a call whose span has no result the one that the model was told: by id, by name, or by its place."""
    claimed = {key for draft in drafts for key in (draft.id, draft.asked_as, draft.name)}
    by_name: dict[str | None, deque[ToolResult]] = {}
    for key in (key for key in told if key not in claimed):  # some clients number their calls anew in each prompt
        by_name.setdefault(told[key][0].name, deque()).extend(told[key])
    in_order = len(told.get(None, ())) == len(drafts)
    for draft in drafts:
        queues = [told.get(key) for key in filter(None, (draft.id, draft.asked_as, draft.name))]
        queues += [by_name.get(draft.name) if draft.name else None, told[None] if in_order else None]
        if queue := next(filter(None, queues), None):
            heard = queue.popleft()
            draft.result = draft.result or heard


def _only_hands_over(call: ToolCall) -> bool:
    """LangGraph's supervisor and swarm hand over through a tool that takes nothing and says so."""
    return _is_handoff(call.name) and not call.arguments and _HANDED_OVER.fullmatch(call.result or "") is not None


def is_plumbing(call: Call) -> bool:
    """A bare handoff or a final answer. `transfer_to_account(amount=...)` is neither."""
    bare = not call.arguments or as_dict(call.arguments).keys() == {"agent_name"}
    return (bare and _is_handoff(call.name)) or call.name in FINAL_TOOLS


def _is_handoff(name: str | None) -> bool:
    return (name or "").startswith(("transfer_to_", "transfer_back_to_"))


def read_definitions(nodes: list[Node]) -> dict[str, str]:
    """The description of each tool that the agent was offered."""
    found = {}
    for node in nodes:
        for definitions in _DEFINITIONS:
            for definition in map(as_dict, definitions(node.span)):
                tool = as_dict(first(definition, ("function", "toolSpec"))) or definition
                if isinstance(tool.get("name"), str):
                    found[as_text(tool["name"])] = as_text(tool.get("description") or "")
    return found


def _finished(draft: Draft, dialogue: Dialogue, descriptions: dict[str, str]) -> ToolCall:
    span, result, spanless = draft.node.span, draft.result, draft.node.kind != "tool"
    name = draft.name or span.name.removeprefix("execute_tool ").removesuffix(".tool") or "tool"
    text, error = result.text if result and not withheld(result.text) else None, draft.error
    is_held = not spanless and draft.id and any(pause.call_id == draft.id for pause in dialogue.pauses)
    if is_held or draft.node in dialogue.paused:  # what it raised or returned only says that it waits
        text, error = None, None
    elif error is not None or (result and result.failed):
        error = text if text and (error or "") in text else "\n".join(filter(None, (text, error))) or "failed"
        text = None
    start, end = (draft.start, draft.start + 1) if spanless else (span.start, span.end)
    return ToolCall(
        name=as_text(name),
        arguments=None if withheld(draft.arguments) else draft.arguments,
        result=text,
        error=error,
        description=as_text(draft.description) if draft.description else descriptions.get(name),
        span_id=None if spanless else span.span_id,
        twin_span_ids=tuple(draft.twins),
        nested=draft.node.level > dialogue.level,
        proposed=text is None and error is None and _waits(draft, dialogue),
        carried=not draft.made,
        call_id=draft.id,
        start=start,
        end=end,
    )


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
    known = _FRAMING.union(*map(_words, returned))
    return tuple(text for text in dict.fromkeys(others) if not withheld(text) and not _words(text) <= known)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(as_text(decoded(text)).replace("\\n", " ").lower()))


def _match(drafts: list[Draft], requests: list[Request]) -> dict[int, Draft]:
    """Complete each tool span from the model's request for it. Return the spans by the place of their requests."""
    waiting: dict[object, deque[int]] = {}
    for index, (_, call, _) in enumerate(requests):
        only = next(iter(call.arguments.values())) if len(as_dict(call.arguments)) == 1 else call.arguments
        spelled, name = as_text(call.arguments), _plain_name(call.name)
        for key in {call.id, (name, spelled), (name, as_text(only)), (name,), ("", spelled), ("",)}:
            waiting.setdefault(key, deque()).append(index)
    taken: dict[int, Draft] = {}
    unmatched = drafts
    # The surest evidence first, for all spans, so that a vaguer match never takes another span's request.
    for keys_of in (_by_id, _by_name_and_arguments, _by_name, _under_another_name):
        left = []
        for draft in unmatched:
            queue = waiting.get(keys_of(draft) or "", deque())
            while queue and queue[0] in taken:
                queue.popleft()
            if queue:
                taken[queue[0]] = draft
                _complete(draft, requests[queue[0]])
            else:
                left.append(draft)
        unmatched = left
    return taken


def _plain_name(name: str | None) -> str:
    return "".join(_WORD.findall(bare_name(name).rpartition("__")[2].lower()))


def _by_id(draft: Draft) -> object:
    return draft.id


def _by_name_and_arguments(draft: Draft) -> object:
    return _plain_name(draft.name or draft.node.span.name), as_text(draft.arguments)


def _by_name(draft: Draft) -> object:
    return (_plain_name(draft.name or draft.node.span.name.removeprefix("execute_tool ").removesuffix(".tool")),)


def _under_another_name(draft: Draft) -> object:
    """A span that names no tool is taken for the next request, if their arguments do not differ."""
    if draft.name:
        return None
    return ("",) if draft.arguments is None else ("", as_text(draft.arguments))


def _complete(draft: Draft, request: Request) -> None:
    call = request.call
    draft.id, draft.name = draft.id or call.id, draft.name or call.name
    draft.asked_as, draft.made = call.id, request.made
    if draft.arguments is None or (not isinstance(draft.arguments, dict) and _holds(call.arguments, draft.arguments)):
        draft.arguments = call.arguments


def _holds(requested: object, recorded: object) -> bool:
    """Whether the request is the fuller form of what a span recorded as a bare value, or cut."""
    if not isinstance(requested, dict) or not requested:
        return False
    text = as_text(recorded)
    words = _WORD.findall(text.replace("\\n", " ").lower())
    return set(words[:-1] if text.startswith("{") else words) <= _words(as_text(requested))
