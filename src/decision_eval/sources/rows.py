"""Plain rows: a request, an answer and evidence, or a chat, with no spans."""

import hashlib
import re
from dataclasses import replace
from typing import Any

from decision_eval.base.errors import ErrorCode, InputError
from decision_eval.sources.row_calls import read_row_call
from decision_eval.sources.row_chats import read_chat
from decision_eval.sources.row_envelopes import opened
from decision_eval.sources.row_keys import (
    FIELDS,
    TEXTS,
    RowFields,
    field_of,
    is_chat,
    items_of,
    sort_keys,
    unknown_role,
)
from decision_eval.traces.binary import plain
from decision_eval.traces.blocks import call_key
from decision_eval.traces.conversation import turns_of
from decision_eval.traces.cuts import is_cut, with_cuts
from decision_eval.traces.messages import Message, read_message
from decision_eval.traces.model import NO_REFERENCE, Recorded, Reference, Session, ToolCall, Turn
from decision_eval.traces.values import REDACTED, as_list, as_text, nanoseconds, short_name

_QUESTION_NAME = re.compile(r"(?a)\s*[\w.]+\s*")
_REFERENCES = ("expected_response", "assertions", "expected_trajectory")


def is_row(value: dict[str, Any]) -> bool:
    named = {field_of(key) for key in value}
    if {"user", "answer"} <= named or any(key.strip().lower() in TEXTS for key in value):
        return True
    if {"question", "answer"} <= named:  # a row, so that the refusal says to rename `question`
        return True
    if "tool_calls" in named or any(is_chat(inner) for inner in value.values()):
        return True
    chats = (as_list(inner) for key, inner in value.items() if field_of(key) in ("messages", "history"))
    return any(chat and unknown_role(chat[0]) for chat in chats)  # a row, so that the refusal names the role


def normal_keys(row: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower().replace(" ", "_").replace("-", "_"): value for key, value in row.items()}


def row_id(row: dict[str, Any]) -> str:
    """A row without an id is known by its content."""
    if stated := _stated_id(row):
        return stated
    content = [row.get(name) for name in FIELDS]
    if row.keys().isdisjoint(TEXTS):  # it uses another tool's names
        content.append(sorted((key, as_text(value)) for key, value in row.items() if field_of(key) or is_chat(value)))
    return "row-" + hashlib.sha256(as_text(content).encode()).hexdigest()[:16]


def _stated_id(row: dict[str, Any]) -> str:
    return (short_name(row.get("id")) or "").strip()


def passed_over(row: dict[str, Any]) -> list[str]:
    """The keys that `read_row` does not read."""
    return _fields(row).passed_over


def _fields(row: dict[str, Any]) -> RowFields:
    return sort_keys(normal_keys(opened(row)))


def read_row(row: dict[str, Any]) -> Session:
    """Every reply in `messages` is a turn, unless the row states an `answer` or a new `user`: then they are history.

    If `user` is the opening message, the row is one item about the whole conversation.
    """
    row = normal_keys(row)
    fields = _fields(row)
    past, messages = read_chat(fields, "history"), read_chat(fields, "messages")
    if fields.values.keys().isdisjoint(TEXTS):  # a chat that is saved as `history`, and nothing after it
        past, messages = [], past
    user, answer = _text(fields.one("user")), _answer(fields)

    earlier = turns_of(messages) if messages else []
    last = earlier.pop() if earlier else None
    whole = bool(earlier and last and user is not None and user == earlier[0].user and user != last.user)
    is_new_request = bool(messages and user and not whole and user != (last.user if last else None))
    if last is None or is_new_request:
        if is_new_request:
            earlier.append(last or Turn())
        last = Turn(user=user, answer=answer)
    else:
        last = _with_own_texts(last, user=user, answer=answer, whole=earlier if whole else None)
    if last.tools or "tool_calls" in fields.values:
        last = _with_own_calls(last, fields)

    history = turns_of(past) if past else []
    if whole or answer or is_new_request:  # the row is about one turn
        history += earlier
        earlier = []
    name, reference = row_id(row), _reference(fields)
    setting = _Setting(fields, name, [*past, *messages])
    turns = [setting.around(turn, position=position) for position, turn in enumerate(earlier, 1)]
    turns.append(setting.around(last, position=0, reference=reference))  # stored labels are about position 0
    question = short_name(fields.one("question"))
    if question and last.user is None and not _QUESTION_NAME.fullmatch(question):
        # With --question, the row would be judged without these words.
        cause = "`question` names no question; if it holds the request, rename it to `user`"
        raise InputError(cause, ErrorCode.UNKNOWN_QUESTION)
    return Session(
        session_id=name,
        turns=tuple(turns),
        history=tuple(map(with_cuts, history)),
        group=short_name(fields.one("group")),
        scenario=short_name(fields.one("scenario")),
        question=question and question.strip(),
        reference=reference,
        is_row=True,
        whole=whole,
    )


def _answer(fields: RowFields) -> str | None:
    texts = {_text(value): key for key, value in fields.keyed("answer")}
    filled = [text for text in texts if text]
    if len(filled) > 1:
        raise InputError(f"a row has two answers, `{texts[filled[0]]}` and `{texts[filled[1]]}`; keep the one to judge")
    return filled[0] if filled else next(iter(texts), None)


def _with_own_texts(turn: Turn, *, user: str | None, answer: str | None, whole: list[Turn] | None) -> Turn:
    """`whole` is the earlier turns of a row that is about all of them. Its `answer` is the last reply in any."""
    if whole is None and user is not None and (user or turn.user is None):
        turn = replace(turn, user=user)
    if answer is None or answer == turn.answer:
        return turn
    if whole and any(answer in each.spoken for each in (*whole, turn)):
        return turn
    if not answer:
        return turn if turn.answer or whole is not None else replace(turn, answer="", awaiting=False)
    remarks = tuple(text for text in (*turn.remarks, turn.answer) if text and text != answer)
    return replace(turn, remarks=remarks, answer=answer, awaiting=False)


def _with_own_calls(turn: Turn, fields: RowFields) -> Turn:
    own: list[ToolCall] = []
    for value in fields.all("tool_calls"):
        known = {call_key(call) for call in own}
        calls = (read_row_call(item, place) for place, item in enumerate(items_of(value), len(own)))
        own += [call for call in calls if call_key(call) not in known]
    listed = {call_key(call) for call in own}
    outcomes = {call_key(call): call for call in turn.tools if not call.proposed}
    calls_in_order = [call for call in turn.tools if call_key(call) not in listed]
    offset = max((call.end for call in calls_in_order), default=0)
    for call in own:
        fuller = outcomes.get(call_key(call), call) if call.proposed else call
        calls_in_order.append(replace(fuller, start=call.start + offset, end=call.end + offset))
    if turn.answer:  # a call that comes before an answer was run, so its result is missing
        return replace(turn, tools=tuple(replace(call, proposed=False) for call in calls_in_order))
    if calls_in_order and calls_in_order[-1].proposed:
        turn = replace(turn, answer=None, awaiting=True)
    return replace(turn, tools=tuple(calls_in_order))


class _Setting:
    """What all the turns of a row share."""

    def __init__(self, fields: RowFields, name: str, messages: list[Message]) -> None:
        self._fields = fields
        self._name = name
        self._system = _system(fields, messages)
        contexts = fields.all("context")
        documents = [plain(item) for context in contexts for item in items_of(context)]
        self._documents = tuple(dict.fromkeys(documents) if len(contexts) > 1 else documents)
        self._prompts = _other_prompts(fields)
        self._cut: set[Recorded] = set()  # found once, however many turns there are
        if is_cut(self._system):
            self._cut.add("system")
        if any(map(is_cut, (*self._documents, *self._prompts))):
            self._cut.add("documents")

    def around(self, turn: Turn, *, position: int, reference: Reference = NO_REFERENCE) -> Turn:
        turn = with_cuts(turn)
        return Turn(
            trace_id=self._name,
            position=position,
            user=turn.user,
            remarks=turn.remarks,
            answer=turn.answer,
            awaiting=turn.awaiting,
            tools=turn.tools,
            system=self._system,
            documents=self._documents,
            prompt_context=(*turn.prompt_context, *self._prompts),
            cut=turn.cut | self._cut,
            reference=reference,
            time=nanoseconds(self._fields.one("time")),
            agent=short_name(self._fields.one("agent")),
            agent_version=short_name(self._fields.one("agent_version")),
            capture_hint="add it to the row",
        )


def _other_prompts(fields: RowFields) -> tuple[str, ...]:
    """Beside `user`, a key such as `prompt` holds what else the model was given."""
    values = fields.all("user")
    if len(values) < 2:
        return ()
    user, *others = map(_text, values)
    return tuple(text for text in others if text and text != user)


def _system(fields: RowFields, messages: list[Message]) -> str | None:
    texts = [_instruction(item) for value in fields.all("system") for item in items_of(value)]
    texts += [REDACTED if message.hidden else message.text for message in messages if message.role == "system"]
    return "\n".join(dict.fromkeys(filter(None, texts))) or None


def _instruction(value: Any) -> str | None:
    """Anthropic gives its system prompt as blocks, and Gemini as parts."""
    is_blocks = isinstance(value, dict) and (value.get("type") == "text" or value.keys() - {"role"} == {"parts"})
    message = read_message({"role": "system", "content": value}) if is_blocks else None
    return message.text if message else _text(value)


def _reference(fields: RowFields) -> Reference:
    if fields.values.keys().isdisjoint(_REFERENCES):
        return NO_REFERENCE
    trajectory = fields.one("expected_trajectory")
    return Reference(
        expected_response=_text(fields.one("expected_response")),
        assertions=tuple(filter(None, map(as_text, items_of(fields.one("assertions"))))),
        trajectory=None if trajectory is None else tuple(map(as_text, items_of(trajectory))),
    )


def _text(value: Any) -> str | None:
    return None if value is None else plain(value).strip()
