"""The content blocks of a message, as Bedrock, Anthropic, OpenAI, Gemini and the GenAI conventions spell them.

Blocks are *declared* where a convention says that blocks stand. Anywhere else they may be somebody's own JSON, and
are taken apart only if that loses nothing.
"""

from typing import Any, NamedTuple

from decision_eval.traces.binary import is_payload, plain
from decision_eval.traces.model import ToolCall
from decision_eval.traces.values import (
    REDACTED,
    as_dict,
    as_text,
    decoded_arguments,
    decoded_or_text,
    deeper,
    first,
    is_empty,
)


class Call(NamedTuple):
    id: str | None
    name: str
    arguments: Any


class ToolResult(NamedTuple):
    id: str | None
    name: str | None
    text: str
    failed: bool = False


class Thought(NamedTuple):
    """A model's reasoning, which the user is not shown. Only a model has any, so the block is kept."""

    block: dict[str, Any]


Block = str | Call | ToolResult | Thought

_TEXT = {"text", "input_text", "output_text", "refusal"}
_CALL = {
    *("tool_call", "tool_use", "tool-call", "function_call", "custom_tool_call"),
    *("server_tool_use", "server_tool_call", "mcp_tool_use"),
}
_RESULT = {
    *("tool_call_response", "tool_result", "tool-result", "function_call_output", "custom_tool_call_output"),
    *("server_tool_call_response", "web_search_tool_result", "mcp_tool_result", "function_result"),
}
_THOUGHT = {"reasoning", "thinking", "redacted_thinking", "reasoning_content", "reasoningContent"}
# The types and keys of blocks that are not what their message says.
UNSPOKEN = {
    *(*_CALL, *_RESULT, *_THOUGHT, "thought", "toolCallId", "toolName", "tool.name"),
    *("toolUse", "toolResult", "functionCall", "functionResponse", "function_response"),
}
_MEDIA = {
    **dict.fromkeys(("image", "image_url", "input_image", "image-url"), "[image]"),
    **dict.fromkeys(("audio", "input_audio"), "[audio]"),
    **dict.fromkeys(("document", "file", "input_file", "file_data", "fileData", "uri", "resource"), "[file]"),
    **dict.fromkeys(("blob", "binary", "inline_data", "inlineData"), "[binary]"),
    "video": "[video]",
}
_MEDIA_TYPE = ("modality", "mime_type", "mimeType", "media_type", "mediaType")
_MEDIA_LABELS = {*_MEDIA_TYPE, "type", "format", "detail", "source_type", "kind", "identifier"}
_WORDS = ("text", "content", "refusal")
_TEXT_LABELS = {
    *("annotations", "logprobs", "citations", "cache_control", "index", "id", "block_type", "meta", "_meta", "extras"),
    *("providerOptions", "providerMetadata"),
}
_MARKERS = {"thought_signature", "thoughtSignature", "thought", "block_type"}
CALL_ID = ("toolUseId", "tool_call_id", "tool_use_id", "toolCallId", "call_id", "tool_id", "id")
TOOL_NAME = ("name", "toolName", "tool_name", "tool.name")
ARGUMENTS = (
    *("arguments", "input", "args", "tool.args", "parameters", "input_parameters"),
    *("tool_arguments", "tool_kwargs"),
)
_OUTCOME = ("content", "response", "result", "output")
_ENDINGS = (*_OUTCOME, "error")
_STATUSES = (None, "success", "error", "completed")
_CALL_LABELS = {*CALL_ID, *TOOL_NAME, "type", "index", "cache_control", "is_error", "isError"}


def call_id(value: dict[str, Any]) -> str | None:
    found = first(value, CALL_ID)
    return as_text(found) if found else None


def call_key(call: Call | ToolCall) -> tuple[str, str]:
    """The same for two records of one call, whatever their ids."""
    return call.name, as_text(call.arguments or {})


def read_call(value: dict[str, Any]) -> Call:
    inner = as_dict(first(value, ("function", "custom"))) or value
    return Call(call_id(value), as_text(first(inner, TOOL_NAME) or "tool"), decoded_arguments(first(inner, ARGUMENTS)))


def read_result(value: dict[str, Any], depth: int = 0) -> ToolResult:
    """A tool's reply, from a block or a whole message."""
    parts = [tool_output(value[key], deeper(depth)) for key in _ENDINGS if value.get(key) is not None]
    failed = _failed(value) or bool(value.get("error")) or any(part.failed for part in parts)
    name = first(value, TOOL_NAME)
    text = "\n".join(dict.fromkeys(part.text for part in parts if part.text))
    return ToolResult(call_id(value), as_text(name) if name else None, text, failed)


def _failed(value: dict[str, Any]) -> bool:
    return value.get("status") == "error" or value.get("is_error") is True or value.get("isError") is True


def tool_output(value: Any, depth: int = 0, *, data: Any = None) -> ToolResult:
    """What a tool returned, out of its transport wrappers. The tool's own JSON keeps its spelling.

    `data` is the decoded value, if the caller has it.
    """
    if data is None:
        data = decoded_or_text(value)
    found = None
    if isinstance(data, list):
        found = _listed_output(data, depth)
    elif isinstance(data, dict):
        found = _wrapped_output(data, depth)
    return found or ToolResult(None, None, plain(value))


def _listed_output(values: list[Any], depth: int) -> ToolResult | None:
    blocks = read_blocks(values, depth)
    if blocks is None or any(isinstance(block, Call) for block in blocks):
        return None
    if len(blocks) == 1 and isinstance(blocks[0], ToolResult):
        return blocks[0]
    texts = (block.text if isinstance(block, ToolResult) else as_text(block) for block in blocks)
    return ToolResult(None, None, "\n".join(filter(None, texts)))


def _wrapped_output(data: dict[str, Any], depth: int) -> ToolResult | None:
    """The result objects of MCP, Bedrock, LlamaIndex and the Vercel AI SDK."""
    if data.keys() == {"type", "value"} and data["type"] in ("text", "json", "error-text", "error-json"):
        return ToolResult(None, None, plain(data["value"]), data["type"].startswith("error"))
    key, labels = "content", {"isError", "is_error", "structuredContent", "status", "toolUseId"}
    if {"blocks", "tool_name", "raw_output"} <= data.keys():
        key, labels = "blocks", {"tool_name", "raw_input", "raw_output", "is_error"}
    if not isinstance(data.get(key), list) or not _only(data, {key, *labels}) or data.get("status") not in _STATUSES:
        return None
    listed = _listed_output(data[key], deeper(depth))
    if listed is None:
        return None
    text, structured = listed.text, data.get("structuredContent")
    if structured and decoded_or_text(text) != structured and structured != {"result": text}:
        text = f"{text}\n{plain(structured)}"
    return ToolResult(None, None, text, _failed(data))


def _only(value: dict[str, Any], keys: set[str]) -> bool:
    """Whether all other keys are empty."""
    return value.keys() <= keys or all(is_empty(inner) for key, inner in value.items() if key not in keys)


def declared_blocks(values: list[Any], depth: int = 0) -> list[Block]:
    """Where only blocks can stand, an unknown one is kept as JSON."""
    blocks: list[Block] = []
    for value in values:
        if not isinstance(value, dict):
            blocks.append(plain(value))
            continue
        if "content" not in value and (parts := _ui_part(value, depth)):
            blocks += parts
            continue
        block = _block(value, depth, declared=True)
        blocks.append(plain(value) if block is None else block)
        if isinstance(block, Call) and value.get("type") == "mcp_call":  # a hosted tool's call holds its result
            blocks.append(read_result(value, depth))
    return blocks


def _ui_part(value: dict[str, Any], depth: int) -> list[Block]:
    """In the Vercel AI SDK's UI messages, one part holds a call and what came of it."""
    if value == {"type": "step-start"}:
        return [""]
    part = as_dict(value.get("toolInvocation")) or value
    if "toolCallId" not in part or "state" not in part:
        return []
    named = {"toolName": str(value.get("type")).removeprefix("tool-"), "error": part.get("errorText")} | part
    has_ended = any(named.get(key) is not None for key in _ENDINGS)
    return [read_call(named), read_result(named, depth)] if has_ended else [read_call(named)]


def read_blocks(values: list[Any], depth: int = 0) -> list[Block] | None:
    """None unless every value is a block and nothing is lost, so that a text which is a JSON array stays as it is."""
    blocks: list[Block] = []
    for value in values:
        block = _block(value, depth, declared=False) if isinstance(value, dict) else None
        if block is None:
            return None
        blocks.append(block)
    kinds = set(map(type, blocks))
    if Thought not in kinds:
        return blocks or None
    if Call not in kinds:  # only a call shows that a model wrote them
        return None
    return [plain(block.block) if isinstance(block, Thought) else block for block in blocks]


def _block(value: dict[str, Any], depth: int, *, declared: bool) -> Block | None:
    kind = value.get("type")
    if not isinstance(kind, str):
        return _keyed_block(value, depth, declared=declared)
    if kind in _TEXT:
        return _text(value, declared=declared)
    if kind in _CALL or (kind in ("function", "custom") and kind in value):
        return _call(value, declared=declared)
    if kind in _RESULT:
        return _result(value, depth, declared=declared)
    if kind in _THOUGHT:
        return Thought(value)
    if kind == "json" and len(value) == 2 and (inner := first(value, ("json", "value", "content"))) is not None:
        return plain(inner)
    if declared and kind.endswith(("_call", "mcp_approval_request")):  # the tools that OpenAI hosts
        rest = {key: inner for key, inner in value.items() if key not in ("type", "id", "call_id", "status")}
        return read_call(value) if "arguments" in value else Call(call_id(value), kind.removesuffix("_call"), rest)
    return _media(kind, value, declared=declared) if kind in _MEDIA else None


def _keyed_block(value: dict[str, Any], depth: int, *, declared: bool) -> Block | None:
    """Bedrock and Gemini name a block by its only key."""
    keys = list(value)
    if len(keys) > 1:
        keys = [key for key in keys if key not in _MARKERS and value[key] is not None]
    if len(keys) != 1:
        is_call = "tool.name" in value or "toolName" in value or value.get("block_type") == "tool_call"
        return _call(value, declared=declared) if is_call else None
    kind, inner = keys[0], value[keys[0]]
    if value.get("thought"):
        return Thought(value)
    if kind == "json" or (kind == "text" and isinstance(inner, str)):
        return plain(inner)
    if not isinstance(inner, dict):
        return None
    if kind in ("toolUse", "function_call", "functionCall"):
        return _call(inner, declared=declared)
    if kind in ("toolResult", "function_response", "functionResponse"):
        return _result(inner, depth, declared=declared)
    if kind == "guardContent" and inner.keys() == {"text"} and _only(as_dict(inner["text"]), {"text", "qualifiers"}):
        return plain(as_dict(inner["text"]).get("text", inner["text"]))
    if kind == "citationsContent" and declared:
        return tool_output(inner.get("content", ""), deeper(depth)).text
    if kind == "cachePoint" and inner.get("type") == "default" and _only(inner, {"type", "ttl"}):
        return ""
    if kind in _THOUGHT:
        return Thought(value)
    return _media(kind, inner, declared=declared) if kind in _MEDIA else None


def _text(value: dict[str, Any], *, declared: bool) -> str | None:
    text = value.get("content", value.get("text"))
    if len(value) == 2 and isinstance(text, str):  # as most are
        return plain(text)
    labels = _TEXT_LABELS if declared else {"block_type", "cache_control", "index"}
    if not _only(value, {"type", *_WORDS, *labels}):
        return None
    texts = [plain(value[key]) for key in _WORDS if value.get(key) is not None]
    if not texts:  # content capture is off
        return REDACTED if declared else None
    return "\n".join(dict.fromkeys(texts))


def _call(value: dict[str, Any], *, declared: bool) -> Call | None:
    return read_call(value) if declared or _is_just(value, (*ARGUMENTS, "function", "custom")) else None


def _result(value: dict[str, Any], depth: int, *, declared: bool) -> ToolResult | None:
    return read_result(value, depth) if declared or _is_just(value, _OUTCOME) else None


def _is_just(value: dict[str, Any], bodies: tuple[str, ...]) -> bool:
    """Whether the block holds its labels, one body, and nothing else."""
    body = next((key for key in bodies if value.get(key) is not None), "")
    return _only(value, {*_CALL_LABELS, "status", body}) and value.get("status") in _STATUSES


def _media(kind: str, value: dict[str, Any], *, declared: bool) -> str | None:
    """A placeholder, then whatever else the block says. None for a tool's own record of the same name."""
    payloads: list[str] = []
    rest = _besides_payload(value, payloads, depth=0)
    if not payloads and not declared:
        return None
    modality = str(first(value, _MEDIA_TYPE)).partition("/")[0]
    placeholder = f"[{modality}]" if modality in ("image", "audio", "video") else _MEDIA[kind]
    while isinstance(rest, dict) and len(rest) == 1:
        [rest] = rest.values()
    return placeholder if is_empty(rest) else f"{placeholder} {plain(rest)}"


def _besides_payload(value: dict[str, Any], payloads: list[str], depth: int) -> Any:
    """The block without its data and its labels. The keys that held data are added to `payloads`."""
    rest = {}
    for key, inner in value.items():
        if isinstance(inner, dict):
            inner = _besides_payload(inner, payloads, deeper(depth))
        elif isinstance(inner, str) and inner and is_payload(inner):
            payloads.append(key)
            continue
        elif key in _MEDIA_LABELS and isinstance(inner, str) and inner.isascii() and " " not in inner:
            continue
        if not is_empty(inner) and key != "cache_control":
            rest[key] = inner
    return rest
