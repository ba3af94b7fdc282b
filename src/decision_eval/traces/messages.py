"""Chat messages out of the layers that frameworks and exporters wrap them in."""

import re
from itertools import groupby
from typing import Any, NamedTuple

from decision_eval.traces.binary import plain
from decision_eval.traces.blocks import (
    UNSPOKEN,
    Block,
    Call,
    Thought,
    ToolResult,
    call_id,
    declared_blocks,
    read_blocks,
    read_call,
    read_result,
)
from decision_eval.traces.reprs import is_address, is_cut_repr, repr_fields
from decision_eval.traces.values import CrowdedError, as_dict, as_list, decoded, deeper, first, is_empty, withheld


class Message(NamedTuple):
    role: str  # system, user, assistant or tool; "unknown" for an item among messages that is none
    text: str
    calls: tuple[Call, ...] = ()
    results: tuple[ToolResult, ...] = ()
    loose: bool = False  # any value that a span took or returned: nothing says that it is a message
    absent: bool = False  # no content is recorded, which differs from content that is empty
    hidden: bool = False  # it has a text, and the telemetry withheld all of it


class Encoded(str):
    """Content from a convention that writes a list of blocks as JSON, and any other text as it is."""

    __slots__ = ()


_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "agent", "aimessagechunk", "tool-call"), "assistant"),
    **dict.fromkeys(("gpt", "bot"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response", "observation"), "tool"),
}
_SPEAKER = ("role", "from", "speaker", "sender", "author", "type")
_CONTENT = ("content", "parts", "contents", "blocks", "text", "value", "message", "refusal")
_CALLS = ("tool_calls", "toolCalls", "function_call", "tools_called")
_BODY = frozenset((*_CONTENT, *_CALLS, "audio", "toolInvocations"))
MESSAGE_KEYS = _BODY.union(_SPEAKER)
_ENVELOPES = (
    *("messages", "generations", "choices", "candidates", "contents", "message", "new_message", "update"),
    *("inputs", "outputs", "input", "output", "content", "response", "result", "kwargs", "args", "prompt"),
)
INSTRUCTIONS = ("system_instruction", "systemInstruction", "system", "instructions")


def role_named(name: Any) -> str | None:
    if not isinstance(name, str):
        return None
    return _ROLES.get(name) or _ROLES.get(name.strip().lower().removeprefix("messagerole."))


def decoded_content(value: Any) -> Any:
    """A text of very many values stays text, unless it may hold messages, whose speakers and calls must be known."""
    try:
        return decoded(value)
    except CrowdedError:
        signs = "|".join(map(re.escape, (*_ROLES, *_CALLS, *UNSPOKEN, "role", "messages", "generations")))
        if re.search(rf'(?i)"(?:{signs})\\*"', value):
            raise
        return value


def read_messages(value: Any, role: str, depth: int = 0) -> list[Message] | None:
    """The messages in a decoded value, or None if it has no such shape. Bare blocks take `role`."""
    if isinstance(value, list):
        blocks = own_blocks(value, role, depth)
        return _listed(value, role, deeper(depth)) if blocks is None else [from_blocks(role, blocks)]
    if not isinstance(value, dict):
        return None
    if message := read_message(value, depth):
        return [message]
    if value.keys() == {"parts"} and isinstance(value["parts"], list):
        return [from_fields(role, value, depth)]
    for key in _ENVELOPES:
        inner = value.get(key)
        if inner and (found := _enveloped(key, inner, role, deeper(depth))):
            return [*_instructions(value), *found]
    return None


def own_blocks(values: list[Any], role: str, depth: int) -> list[Block] | None:
    """A user makes no calls, so a text of theirs that spells one is a text. Instructions hold no results either."""
    blocks = read_blocks(values, depth)
    if blocks is None or role not in ("user", "system"):
        return blocks
    foreign = Call if role == "user" else (Call, ToolResult)
    return None if any(isinstance(block, foreign) for block in blocks) else blocks


def _enveloped(key: str, inner: Any, role: str, depth: int) -> list[Message] | None:
    if key == "generations":
        generations = []
        for group in as_list(inner):  # LangChain has a list for each prompt
            generations += group if isinstance(group, list) else [group]
        found = [_generation(item, depth) for item in generations if isinstance(item, dict)]
        return found or [Message("assistant", "", absent=True)]
    if key in ("messages", "contents") and role == "user":
        # LangGraph and Gemini take bare strings as the user's messages.
        texts = [inner] if isinstance(inner, str) else as_list(inner)
        if texts and all(isinstance(text, str) and not _is_object(text) for text in texts) and not _pair(texts):
            return [text_message(role, text) for text in texts]
    return read_messages(inner, role, depth)


def _is_object(text: str) -> bool:
    return is_address(text) or is_cut_repr(text) or repr_fields(text) is not None


def _printed_message(text: str) -> Message | None:
    """A message as Agno or LangChain prints it."""
    fields = repr_fields(text) or {}
    if "content" not in fields:
        return None
    role = role_named(fields.get("role")) or role_named(text.partition("Message(")[0])
    if role is None and "additional_kwargs" in fields:
        speaker = "assistant" if fields.get("response_metadata") else "user"
        role = "tool" if "tool_call_id" in fields else speaker
    return from_fields(role, fields, 0) if role else None


def _generation(item: dict[str, Any], depth: int) -> Message:
    message = as_dict(item.get("message"))
    fallback = {"content": item.get("text") or None, "tool_calls": message.get("tool_calls")}
    return read_message(message, depth) or from_fields("assistant", fallback, depth)


def _instructions(request: dict[str, Any]) -> list[Message]:
    found = first(request, INSTRUCTIONS) or first(as_dict(request.get("config")), INSTRUCTIONS)
    if not found:
        return []
    messages = read_messages(found, "system") or [text_message("system", found)]
    return [message._replace(role="system") for message in messages]


def _pair(values: list[Any]) -> Message | None:
    role = role_named(values[0]) if len(values) == 2 else None
    return text_message(role, values[1]) if role and isinstance(values[1], str) else None


def _listed(values: list[Any], role: str, depth: int) -> list[Message] | None:
    if pair := _pair(values):
        return [pair]
    items = [(value, _item(value, role, depth)) for value in map(decoded_content, values)]
    if not any(found for _, found in items):
        return None
    messages = []
    for value, found in items:
        messages += found or _beside_messages(value, depth)
    return messages


def _item(value: Any, role: str, depth: int) -> list[Message] | None:
    if isinstance(value, str):
        message = _printed_message(value)
        return [message] if message else None
    kind = as_dict(value).get("type")
    is_responses_item = (kind == "function_call" and "call_id" in value) or (kind == "reasoning" and "summary" in value)
    if is_responses_item and role != "user":
        return _beside_messages(value, depth)
    return read_messages(value, role, depth)


def _beside_messages(value: Any, depth: int) -> list[Message]:
    """The Responses API lists reasoning, calls and their outputs beside messages."""
    blocks = declared_blocks([value], depth)
    if isinstance(blocks[0], str):
        return [] if is_empty(value) else [unknown_item(value)]
    role = "tool" if isinstance(blocks[0], ToolResult) else "assistant"
    return [from_blocks(role, blocks)._replace(absent=True)]


def unknown_item(value: Any) -> Message:
    """For an item among messages that is none, or is only a role."""
    role = role_named(value.get("role")) if isinstance(value, dict) and len(value) == 1 else None
    return Message(role, "", absent=True) if role else Message("unknown", plain(value))


def read_message(value: dict[str, Any], depth: int = 0) -> Message | None:
    """None unless the value says who spoke, and has a place for what was said."""
    name = value.get("role") or first(value, _SPEAKER)
    if name == "constructor":  # LangChain's serialised form
        classes, value = as_list(value.get("id")), as_dict(value.get("kwargs"))
        name = value.get("role") or value.get("type") or (classes and str(classes[-1]).removesuffix("Message"))
    elif isinstance(value.get("data"), dict) and "content" not in value:
        value = value["data"]
    if name == "function_call" and "value" in value:  # ShareGPT
        return from_fields("assistant", {"tool_calls": value["value"]}, depth)
    role = role_named(name.get("role") if isinstance(name, dict) else name)
    return from_fields(role, value, depth) if role and not _BODY.isdisjoint(value) else None


def from_fields(role: str, value: dict[str, Any], depth: int = 0) -> Message:
    """The message that an object holds, whoever it says has spoken."""
    if role != "tool" and len(value) == 2 and "role" in value:  # most messages, the quick way
        content = value.get("parts", value.get("content"))
        if content is not None:
            return from_blocks(role, _content(content, role, deeper(depth)))
    contents = [value[key] for key in _CONTENT if value.get(key) is not None]
    if transcript := as_dict(value.get("audio")).get("transcript"):
        contents.append(transcript)
    blocks = [block for content in contents for block in _content(content, role, deeper(depth))]
    if role == "tool" and contents and not any(isinstance(block, Call | ToolResult) for block in blocks):
        content = contents[0] if len(contents) == 1 and not _has_parts(value) else from_blocks(role, blocks).text
        return Message(role, "", results=(read_result(value | {"content": content}, depth),))
    if len(contents) > 1:  # some clients repeat the text under a second key
        blocks = [block for block, _ in groupby(blocks)]
    blocks += _calls_beside(value, blocks, depth)
    message = from_blocks(role, blocks)
    return message if contents else message._replace(absent=True)


def _calls_beside(value: dict[str, Any], content: list[Block], depth: int) -> list[Block]:
    """The calls that a message lists outside its content, unless that has them too."""
    known = {block.id for block in content if isinstance(block, Call) and block.id is not None}
    found: list[Block] = []
    for invocation in map(as_dict, as_list(value.get("toolInvocations"))):  # the Vercel AI SDK's, with their results
        if call_id(invocation) not in known:
            found += declared_blocks([{"state": "result"} | invocation], depth)
    listed = decoded(_calls_of(value) or _calls_of(as_dict(value.get("additional_kwargs"))))
    if not listed:
        return found
    for item in map(decoded, as_list(listed) or [listed]):
        call = read_call(item) if isinstance(item, dict) else Call(None, "tool", item)
        if call.id not in known:
            found.append(call)
    return found


def _has_parts(value: dict[str, Any]) -> bool:
    return "content" not in value and isinstance(first(value, ("parts", "contents")), list)


def _calls_of(value: dict[str, Any]) -> Any:
    return next(filter(None, map(value.get, _CALLS)), None)


def _content(content: Any, role: str, depth: int) -> list[Block]:
    if isinstance(content, list):
        return declared_blocks(content, depth)
    if isinstance(content, dict):
        if isinstance(content.get("parts"), list) and content.keys() <= {"parts", "role", "content_type"}:
            return declared_blocks(content["parts"], depth)
        return declared_blocks([content], depth)
    if isinstance(content, Encoded) and isinstance(data := decoded_content(content), list):
        return own_blocks(data, role, depth) or [plain(str(content))]
    return [plain(str(content) if isinstance(content, str) else content)]


def from_blocks(role: str, blocks: list[Block]) -> Message:
    if len(blocks) == 1 and isinstance(blocks[0], str):
        text = blocks[0].strip()
        return Message(role, "", hidden=True) if withheld(text) else Message(role, text)
    texts, calls, results = [], [], []
    for block in blocks:
        if isinstance(block, Call):
            calls.append(block)
        elif isinstance(block, ToolResult):
            results.append(block)
        elif isinstance(block, Thought):
            if role != "assistant":
                texts.append(plain(block.block))
        elif block:
            texts.append(block)
    hidden = bool(texts) and all(map(withheld, texts))
    text = "" if hidden else "\n".join(texts).strip()
    return Message(role, text, calls=tuple(calls), results=tuple(results), hidden=hidden)


def text_message(role: str, value: Any) -> Message:
    return Message(role, "", absent=True) if value is None else from_blocks(role, [plain(value)])
