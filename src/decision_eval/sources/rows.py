"""Plain rows: a request, an answer and evidence, or a chat, with no spans."""

import hashlib
import re
from dataclasses import replace
from typing import Any

from decision_eval.base.errors import InputError
from decision_eval.sources.row_calls import read_row_call
from decision_eval.sources.row_envelopes import opened
from decision_eval.sources.row_keys import FIELDS, TEXTS, Sorted, field_of, is_chat, sort_keys, unknown_role
from decision_eval.traces.binary import plain
from decision_eval.traces.conversation import turns_of
from decision_eval.traces.cuts import with_cuts
from decision_eval.traces.messages import MESSAGE_KEYS, Message, read_message, read_messages
from decision_eval.traces.model import Reference, Session, ToolCall, Turn
from decision_eval.traces.values import REDACTED, as_list, as_text, nanoseconds, short_name


def is_row(value: dict[str, Any]) -> bool:
    named = {field_of(key) for key in value}
    if {"user", "answer"} <= named or any(key.strip().lower() in TEXTS for key in value):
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
    return sort_keys(normal_keys(opened(row))).passed_over


def read_row(row: dict[str, Any]) -> Session:
    """Every reply in `messages` is a turn, unless the row states an `answer` or a new `user`: then they are history.

    If `user` is the opening message, the row is one item about the whole conversation.
    """
    row = normal_keys(row)
    fields, name = sort_keys(normal_keys(opened(row))), row_id(row)
    past = _messages(fields, "history")
    messages = _messages(fields, "messages")
    if fields.values.keys().isdisjoint(TEXTS):  # a chat that is saved as `history`, and nothing after it
        past, messages = [], past
    *earlier, last = turns_of(messages) or [Turn()]
    user, answer = _text(fields.one("user")), _answer(fields)
    whole = bool(earlier) and user is not None and last.user != user == earlier[0].user
    is_new = bool(messages) and user is not None and not whole and user != (last.user or "")
    if is_new and user:
        earlier, last = [*earlier, last], Turn()
    last = _with_own_texts(last, user, answer, earlier if whole else None)
    last = _with_own_calls(last, fields)
    every_reply = not whole and not answer and not (is_new and user)
    judged = [*earlier, last] if every_reply else [last]
    reference = _reference(fields)
    setting = with_cuts(_setting(fields, name, [*past, *messages]))
    turns = [_within(setting, with_cuts(turn)) for turn in judged]
    # Stored labels are about the last turn, at position 0.
    turns[:-1] = [replace(turn, position=position) for position, turn in enumerate(turns[:-1], 1)]
    turns[-1] = replace(turns[-1], reference=reference)
    question = short_name(fields.one("question"))
    return Session(
        session_id=name,
        turns=tuple(turns),
        history=tuple(map(with_cuts, (*turns_of(past), *(() if every_reply else earlier)))),
        group=short_name(fields.one("group")),
        scenario=short_name(fields.one("scenario")),
        question=question and question.strip(),
        reference=reference,
        is_row=True,
        whole=whole,
    )


def _messages(fields: Sorted, name: str) -> list[Message]:
    found: list[Message] = []
    for key, value in fields.values.get(name, ()):
        own: list[Message] = []
        for number, item in enumerate(_listed(value), 1):
            # Beside a message, an item is read as it would be in a chat, where calls and results may stand alone.
            messages = (read_messages([{"role": "user", "content": ""}, item], "assistant") or [])[1:]
            if not _is_read(item, messages):
                raise InputError(f"item {number} of `{key[:40]}` {_fault_of(item)}")
            own += messages
        if own[: len(found)] == found:  # a second key may repeat the first, and go on
            found = own
        elif own != found[: len(own)]:
            if field_of(key) != "answer":
                raise InputError(f"a row holds two chats, one of them under `{key[:40]}`; keep one")
            found += own
    return found


def _fault_of(item: Any) -> str:
    roles = "user, assistant, system or tool"
    role = unknown_role(item)
    if role is None:
        return f'is not a chat message; write {{"role": "user", "content": "..."}}, with the role {roles}'
    is_safe_to_quote = re.fullmatch(r"[A-Za-z][\w-]{0,19}(?: [\w-]{1,10})?", role, re.ASCII)
    named = f"the unknown role `{role}`" if is_safe_to_quote else "an unknown role"
    return f"has {named}; rename it to {roles}"


def _is_read(item: Any, messages: list[Message]) -> bool:
    """Only reasoning, a call and a result need no speaker. An empty message must not hold its words elsewhere."""
    if not messages or any(message.role == "unknown" for message in messages):
        return False
    if isinstance(item, dict) and read_message(item) is None:
        return all(message.absent or message.calls or message.results for message in messages)
    if isinstance(item, dict) and not any(message.text or message.calls or message.results for message in messages):
        others = (value for key, value in item.items() if key not in MESSAGE_KEYS and "reason" not in key)
        return not any(isinstance(value, str) and " " in value.strip() and not nanoseconds(value) for value in others)
    return True


def _answer(fields: Sorted) -> str | None:
    stated = {text: key for key, value in fields.values.get("answer", ()) if (text := _text(value))}
    if len(stated) > 1:
        one, other, *_ = stated.values()
        raise InputError(f"a row has two answers, `{one}` and `{other}`; keep the one to judge")
    return next(iter(stated), _text(fields.one("answer")))


def _with_own_texts(turn: Turn, user: str | None, answer: str | None, whole: list[Turn] | None) -> Turn:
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


def _with_own_calls(turn: Turn, fields: Sorted) -> Turn:
    own: list[ToolCall] = []
    for value in fields.all("tool_calls"):
        known = {_spelled(call) for call in own}
        calls = (read_row_call(item, place) for place, item in enumerate(_listed(value), len(own)))
        own += [call for call in calls if _spelled(call) not in known]
    listed = {_spelled(call) for call in own}
    outcomes = {_spelled(call): call for call in turn.tools if not call.proposed}
    calls_in_order = [call for call in turn.tools if _spelled(call) not in listed]
    offset = max((call.end for call in calls_in_order), default=0)
    for call in own:
        fuller = outcomes.get(_spelled(call), call) if call.proposed else call
        calls_in_order.append(replace(fuller, start=call.start + offset, end=call.end + offset))
    if turn.answer:  # a call that comes before an answer was run, so its result is missing
        return replace(turn, tools=tuple(replace(call, proposed=False) for call in calls_in_order))
    if calls_in_order and calls_in_order[-1].proposed:
        turn = replace(turn, answer=None, awaiting=True)
    return replace(turn, tools=tuple(calls_in_order))


def _spelled(call: ToolCall) -> tuple[str, str]:
    return call.name, as_text(call.arguments or {})


def _setting(fields: Sorted, name: str, messages: list[Message]) -> Turn:
    """What all the turns of a row share."""
    documents = [plain(item) for value in fields.all("context") for item in _listed(value)]
    # Beside `user`, a key such as `prompt` holds what else the model was given.
    user, *prompts = map(_text, fields.all("user") or [None])
    return Turn(
        trace_id=name,
        system=_system(fields, messages),
        documents=tuple(dict.fromkeys(documents) if len(fields.all("context")) > 1 else documents),
        prompt_context=tuple(text for text in prompts if text and text != user),
        time=nanoseconds(fields.one("time")),
        agent=short_name(fields.one("agent")),
        agent_version=short_name(fields.one("agent_version")),
        capture_hint="add it to the row",
    )


def _within(setting: Turn, turn: Turn) -> Turn:
    return replace(
        setting,
        user=turn.user,
        remarks=turn.remarks,
        answer=turn.answer,
        awaiting=turn.awaiting,
        tools=turn.tools,
        prompt_context=(*turn.prompt_context, *setting.prompt_context),
        cut=turn.cut | setting.cut,
    )


def _system(fields: Sorted, messages: list[Message]) -> str | None:
    texts = [_instruction(item) for value in fields.all("system") for item in _listed(value)]
    texts += [REDACTED if message.hidden else message.text for message in messages if message.role == "system"]
    return "\n".join(dict.fromkeys(filter(None, texts))) or None


def _instruction(value: Any) -> str | None:
    """Anthropic gives its system prompt as blocks, and Gemini as parts."""
    is_blocks = isinstance(value, dict) and (value.get("type") == "text" or value.keys() - {"role"} == {"parts"})
    message = read_message({"role": "system", "content": value}) if is_blocks else None
    return message.text if message else _text(value)


def _reference(fields: Sorted) -> Reference:
    trajectory = fields.one("expected_trajectory")
    return Reference(
        expected_response=_text(fields.one("expected_response")),
        assertions=tuple(filter(None, map(as_text, _listed(fields.one("assertions"))))),
        trajectory=None if trajectory is None else tuple(map(as_text, _listed(trajectory))),
    )


def _text(value: Any) -> str | None:
    return None if value is None else plain(value).strip()


def _listed(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    return [value] if value else []
