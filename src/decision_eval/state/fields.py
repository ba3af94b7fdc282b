"""The fields that a view can name, and the text that each holds for a target."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from decision_eval.state.evidence import prompt_sources, safe_key
from decision_eval.state.history import EarlierTurns
from decision_eval.state.items import citations, claims
from decision_eval.state.passages import LONG_TEXT, compact, inert
from decision_eval.state.select import Source
from decision_eval.state.targets import Level, Target
from decision_eval.traces.model import ToolCall, Turn
from decision_eval.traces.values import as_text

MAX_EARLIER_CALLS = 500
RULES = ("policy", "system_prompt")
FROM_ANSWER = frozenset(("answer", "claims", "citations"))
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_EARLIEST_DATE = 10**18  # nanoseconds; a smaller time only gives an order


class Field(NamedTuple):
    levels: tuple[Level, ...]
    read: Callable[[Target], list[Source]]  # a lone source with no key is printed as a string, others as an object
    weight: float = 3  # its claim on the budget when not everything fits
    item: str | None = None  # set if each source is judged apart, under this name and a number
    items_a_state: int = 1  # many items in one state wreck a model's probabilities


def _text(value: str | None) -> list[Source]:
    return [Source("", inert(value))] if value else []


def _items(texts: Iterable[str]) -> list[Source]:
    return [Source("", inert(text)) for text in texts]


def _answer(target: Target) -> list[Source]:
    turn = target.turn
    return _text(turn.spoken or ("(no reply yet)" if turn.awaiting else None))


def _tool_call(target: Target) -> list[Source]:
    call = target.call
    if call is None:
        return []
    arguments = "" if call.arguments is None else as_text(call.arguments)
    return _text(f"{call.name}({arguments})")


def _tool_description(target: Target) -> list[Source]:
    return _text(target.call.description) if target.call else []


def _date(target: Target) -> list[Source]:
    if target.turn.time < _EARLIEST_DATE:
        return []
    day = datetime.fromtimestamp(target.turn.time // 10**9, UTC).date()
    return _text(f"{_WEEKDAYS[day.weekday()]} {day.isoformat()}")


def _evidence(target: Target) -> list[Source]:
    if target.level == "SESSION":
        return _evidence_of_session(target)
    if target.call:
        return _evidence_before(target, target.call)
    return target.memo.evidence.of_turn(target.turn) + prompt_sources(target.turn)


def _evidence_of_session(target: Target) -> list[Source]:
    """The newest turn first."""
    sources: list[Source] = []
    for number, turn in reversed(list(enumerate(target.scope, 1))):
        own = target.memo.evidence.of_turn(turn, afterwards=True)
        sources += (source._replace(key=f"turn {number} {source.key}") for source in own)
    return sources


def _evidence_before(target: Target, call: ToolCall) -> list[Source]:
    turn, evidence = target.turn, target.memo.evidence
    calls = []
    for index in reversed(range(target.call_index)[-MAX_EARLIER_CALLS:]):
        earlier = turn.tools[index]
        # A call that was still running, such as the agent that made this one, has its result in the future.
        calls.append(evidence.call(index + 1, earlier, finished=earlier.end <= call.start))
    documents = turn.documents
    if call.documents_before is not None:
        documents = (turn.documents + turn.later_documents)[: call.documents_before]
    return calls + evidence.documents(documents, calls)


def _reply(turn: Turn) -> str:
    if turn.agent_failed:
        return f"{turn.spoken}\n(the assistant crashed)".lstrip()
    if turn.answer == "" and not turn.awaiting:
        return f"{turn.spoken}\n(empty reply)".lstrip()
    return turn.spoken


def _conversation(target: Target) -> list[Source]:
    return [
        Source(f"turn {number} {role}", inert(text))
        for number, turn in enumerate(target.scope, 1)
        for role, text in (("user", turn.user), ("assistant", _reply(turn)))
        if text
    ]


def _passages(target: Target) -> list[Source]:
    """Everything from outside that reached the agent. Without documents, the prompt is where retrieved text is."""
    turn = target.turn
    returned = (text for call in turn.tools for text in (call.result, call.error) if text)
    added = () if turn.documents else turn.prompt_context
    texts = dict.fromkeys((*turn.documents, *returned, *turn.later_documents, *added))
    return _items(compact(text) for text in texts if text.strip())


def _available_tools(target: Target) -> list[Source]:
    offered = {safe_key(name): text for name, text in target.turn.available_tools}
    return [Source(name or "tool", inert(text) or "(no description)") for name, text in offered.items()]


_ALL: tuple[Level, ...] = ("TRACE", "TOOL_CALL", "SESSION")
_IN_TURN: tuple[Level, ...] = ("TRACE", "TOOL_CALL")
FIELDS = {
    "answer": Field(("TRACE",), _answer),
    "user_message": Field(_IN_TURN, lambda target: _text(target.turn.user)),
    "date": Field(_ALL, _date, weight=6),
    "tool_call": Field(("TOOL_CALL",), _tool_call),
    "tool_description": Field(("TOOL_CALL",), _tool_description, weight=1),
    "available_tools": Field(_IN_TURN, _available_tools, weight=2),
    "conversation": Field(("SESSION",), _conversation),
    "evidence": Field(_ALL, _evidence, weight=6),
    "policy": Field(_ALL, lambda target: [], weight=4),  # from the configuration
    "system_prompt": Field(_ALL, lambda target: _text(target.turn.system)),
    "earlier_turns": Field(_IN_TURN, lambda target: EarlierTurns(target).whole(), weight=1.5),
    "expected_response": Field(("TRACE",), lambda target: _text(target.reference.expected_response), weight=6),
    # A sentence may need the one before it to say what "it" is.
    "claims": Field(("TRACE",), lambda target: _items(claims(target.turn)), item="claim", items_a_state=3),
    "passages": Field(("TRACE",), _passages, item="passage"),
    "citations": Field(("TRACE",), lambda target: _items(citations(target.turn)), item="citation"),
    "assertions": Field(("TRACE", "SESSION"), lambda target: _items(target.reference.assertions), item="assertion"),
}
_CONTEXT = ("user_message", "date", "evidence", *RULES, "earlier_turns")
DEFAULT_VIEWS: dict[Level, tuple[str, ...]] = {
    "TRACE": ("answer", *_CONTEXT),
    "TOOL_CALL": ("tool_call", "tool_description", *_CONTEXT),
    "SESSION": ("conversation", "date", "evidence", "system_prompt"),
}


def read_field(name: str, target: Target, policy: str) -> list[Source]:
    if name == "policy":
        return _text(policy)
    sources = FIELDS[name].read(target)
    for index, source in enumerate(sources):
        if len(source.text) > LONG_TEXT:
            sources[index] = source._replace(text=target.memo.long_texts.setdefault(source.text, source.text))
    return sources
