"""The fields that a view can name, and the text that each holds for a target."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from decision_eval.state.items import citations, claims
from decision_eval.state.passages import compact, inert
from decision_eval.state.select import Source
from decision_eval.state.targets import Level, Target
from decision_eval.traces.model import ToolCall, Turn
from decision_eval.traces.values import as_text

_UNSAFE_IN_KEY = re.compile(r"[^\w.-]+")
MAX_EARLIER_CALLS = 500


class Field(NamedTuple):
    levels: tuple[Level, ...]
    read: Callable[[Target], list[Source]]  # a lone source with no key is printed as a string, others as an object
    weight: float = 3  # its claim on the budget when not everything fits
    item: str | None = None  # set if each source is judged apart, under this name and a number


def _text(value: str | None) -> list[Source]:
    return [Source("", inert(value))] if value else []


def _name(call: ToolCall) -> str:
    return _UNSAFE_IN_KEY.sub("_", call.name)[:64]


def _invocation(call: ToolCall) -> str:
    return f"{call.name}({'' if call.arguments is None else as_text(call.arguments)})"


def _call_source(number: int, call: ToolCall, finished: bool = True) -> Source:
    arguments = "" if call.arguments in (None, {}) else as_text(call.arguments) + "\n"
    if not finished or call.proposed:
        outcome = "(no result yet)"
    elif call.error is not None:
        outcome = f"failed: {call.error}"
    else:
        outcome = "(result not recorded)" if call.result is None else f"returned: {compact(call.result)}"
    return Source(f"tool {number} {_name(call)}", inert(arguments + outcome))


def _documents(turn: Turn) -> Iterator[Source]:
    for number, text in enumerate(turn.documents, 1):
        yield Source(f"document {number}", inert(compact(text)))


def _turn_evidence(turn: Turn) -> list[Source]:
    """Newest first. A document that a tool passed on is not repeated."""
    calls = [_call_source(number, call) for number, call in enumerate(turn.tools, 1)][::-1]
    results = "\n".join(source.text for source in calls) if 0 < len(turn.documents) <= 100 else ""
    return calls + [source for source in _documents(turn) if source.text not in results]


def _prompts(turn: Turn) -> list[Source]:
    return [Source(f"prompt {number}", inert(text)) for number, text in enumerate(turn.prompt_context, 1)]


def _evidence(target: Target) -> list[Source]:
    if target.level == "SESSION":
        numbered = reversed(list(enumerate(target.scope, 1)))
        return [Source(f"turn {n} {s.key}", s.text) for n, turn in numbered for s in _turn_evidence(turn)]
    turn, call = target.turn, target.call
    if call is None:
        return _turn_evidence(turn) + _prompts(turn)
    # A call that was still running, such as the agent that made this one, has its result in the future.
    before = list(enumerate(turn.tools[: target.call_index], 1))[-MAX_EARLIER_CALLS:]
    calls = [_call_source(number, earlier, earlier.end <= call.start) for number, earlier in reversed(before)]
    return calls + (list(_documents(turn)) if call.proposed else [])


def _earlier_turns(target: Target) -> list[Source]:
    found = []
    for age, turn in enumerate(target.earlier()[0], 1):
        if (sources := target.memo.sources.get(id(turn))) is None:
            sources = [Source("assistant", inert(turn.answer or "")), *_turn_evidence(turn)]
            sources += [] if turn.tools else _prompts(turn)  # of an earlier turn with tools, the prompt is not read
            sources = [source for source in (*sources, Source("user", inert(turn.user or ""))) if source.text]
            target.memo.sources[id(turn)] = sources
        when = "previous turn, " if age == 1 else f"{age} turns ago, "
        # A bare "yes" means what the last exchange makes it mean.
        found += [Source(when + s.key, s.text, age == 1 and s.key in ("assistant", "user")) for s in sources]
    return found


def _conversation(target: Target) -> list[Source]:
    return [
        Source(f"turn {number} {role}", inert(text))
        for number, turn in enumerate(target.scope, 1)
        for role, text in (("user", turn.user), ("assistant", turn.answer))
        if text
    ]


def _passages(target: Target) -> list[Source]:
    turn = target.turn
    results = [call.result for call in turn.tools if call.result]
    whole = [text for text in results if not turn.documents or turn.documents[0] not in text]
    return _items([compact(text) for text in (*turn.documents, *whole) if text.strip()])


def _items(texts: list[str] | tuple[str, ...]) -> list[Source]:
    return [Source("", inert(text)) for text in texts]


def _available_tools(target: Target) -> list[Source]:
    offered = {_UNSAFE_IN_KEY.sub("_", name)[:64]: text for name, text in target.turn.available_tools}
    return [Source(name or "tool", inert(text) or "(no description)") for name, text in offered.items()]


_ALL: tuple[Level, ...] = ("TRACE", "TOOL_CALL", "SESSION")
_IN_TURN: tuple[Level, ...] = ("TRACE", "TOOL_CALL")
FIELDS = {
    "answer": Field(("TRACE",), lambda target: _text(target.turn.answer)),
    "user_message": Field(_IN_TURN, lambda target: _text(target.turn.user)),
    "tool_call": Field(("TOOL_CALL",), lambda target: _text(_invocation(target.call) if target.call else None)),
    "tool_description": Field(
        ("TOOL_CALL",), lambda target: _text(target.call.description if target.call else None), 1
    ),
    "available_tools": Field(_IN_TURN, _available_tools, 2),
    "conversation": Field(("SESSION",), _conversation),
    "evidence": Field(_ALL, _evidence, 6),
    "policy": Field(_ALL, lambda target: [], 4),  # from the configuration
    "system_prompt": Field(_ALL, lambda target: _text(target.turn.system)),
    "earlier_turns": Field(_IN_TURN, _earlier_turns, 1.5),
    "expected_response": Field(("TRACE",), lambda target: _text(target.reference.expected_response), 6),
    "claims": Field(("TRACE",), lambda target: _items(claims(target.turn)), item="claim"),
    "passages": Field(("TRACE",), _passages, item="passage"),
    "citations": Field(("TRACE",), lambda target: _items(citations(target.turn)), item="citation"),
    "assertions": Field(("TRACE", "SESSION"), lambda target: _items(target.reference.assertions), item="assertion"),
}
DEFAULT_VIEWS: dict[Level, tuple[str, ...]] = {
    "TRACE": ("answer", "user_message", "evidence", "policy", "system_prompt", "earlier_turns"),
    "TOOL_CALL": (
        "tool_call",
        "tool_description",
        "user_message",
        "evidence",
        "policy",
        "system_prompt",
        "earlier_turns",
    ),
    "SESSION": ("conversation", "evidence", "system_prompt"),
}


def read_field(name: str, target: Target, policy: str) -> list[Source]:
    return _text(policy) if name == "policy" else FIELDS[name].read(target)
