"""Which key of a plain row holds what: our own names, those of other evaluation tools, and the rest."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from decision_eval.base.errors import InputError
from decision_eval.traces.blocks import ARGUMENTS, TOOL_NAME
from decision_eval.traces.messages import read_message, role_named
from decision_eval.traces.values import as_dict, first, is_empty

SPEAKER_KEYS = ("role", "from", "speaker", "sender")
_CAPITALISED_SPEAKERS = frozenset(form for key in SPEAKER_KEYS for form in (key.title(), key.upper()))
TEXTS = ("user", "answer", "tool_calls", "messages")
# A row's id is a digest of these, in this order. Stored labels rest on it.
FIELDS: tuple[str, ...] = (
    *TEXTS,
    *("id", "question", "system", "context", "group", "time", "agent", "agent_version"),
    *("expected_response", "assertions", "expected_trajectory"),
)
OTHER_NAMES = {
    "user": ("input", "inputs", "user_input", "user_message", "query", "prompt", "request", "instruction"),
    "answer": (
        *("output", "outputs", "actual_output", "response", "completion", "reply", "assistant", "generation"),
        *("prediction", "generated_answer", "model_output", "final_answer"),
    ),
    "context": (
        *("contexts", "retrieved_contexts", "retrieved_context", "retrieval_context", "documents", "docs", "passages"),
        *("retrieved_documents", "source_documents", "sources", "chunks", "knowledge", "evidence"),
    ),
    "system": (
        *("system_prompt", "system_message", "system_instruction", "instructions"),
        *("policy", "policies", "rules", "guidelines"),
    ),
    "tool_calls": (
        *("tools_called", "calls", "function_calls", "tool_call", "function_call", "tool_uses", "actual_tool_calls"),
        *("predicted_trajectory", "actual_trajectory"),
    ),
    "messages": ("conversation", "conversations"),
    "history": ("chat_history", "conversation_history"),
    "expected_response": ("expected_output", "expected_answer", "reference", "ground_truth"),
    "scenario": (),
}
_FIELD_OF = {name: name for name in (*FIELDS, *OTHER_NAMES)}
_FIELD_OF |= {other: name for name, others in OTHER_NAMES.items() for other in others}
_FIELD_OF |= {key.replace("_", ""): name for key, name in _FIELD_OF.items()}
_LABELS = ("label", "votes")
# What people expected or concluded. It is about the row, and the model must not see it.
_ANNOTATION = re.compile(r"(?:expected|reference|gold|golden|ideal|target|correct|rejected)(?:_|$)|judges")


def normal_key(key: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key.strip())
    return re.sub(r"[\s_-]+", "_", words.lower())


@lru_cache(1024)
def field_of(key: str) -> str | None:
    return _FIELD_OF.get(normal_key(key[:100]))


@lru_cache(256)
def _nearly(key: str) -> str | None:
    return next(iter(get_close_matches(key[:40], FIELDS, n=1, cutoff=0.9)), None)


@dataclass
class RowFields:
    """A row's values by field, the field's own key first. Several keys may add to one field."""

    values: dict[str, list[tuple[str, Any]]] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)

    def keyed(self, name: str) -> list[tuple[str, Any]]:
        return self.values.get(name, [])

    def all(self, name: str) -> list[Any]:
        return [value for _, value in self.keyed(name)]

    def one(self, name: str) -> Any:
        if name not in self.values:
            return None
        _, value = self.values[name][0]
        return value


def items_of(value: Any) -> list[Any]:
    """A field that is a list may be given as its only item."""
    if not value:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def sort_keys(row: dict[str, Any]) -> RowFields:
    found = RowFields()
    for key in sorted(row, key=lambda key: key not in FIELDS):
        value = row[key]
        if key in _LABELS or value is None:
            continue
        if name := _field_for(key, row):
            found.values.setdefault(name, []).append((key, value))
        elif (meant := _nearly(key)) and meant not in row:  # passing over it would lose its text unseen
            raise InputError(f"a row has no field `{key}`; did you mean `{meant}`?")
        elif not is_empty(value):
            found.passed_over.append(key)
    return found


def _field_for(key: str, row: dict[str, Any]) -> str | None:
    value, name = row[key], field_of(key)
    if key in FIELDS or name == "scenario":
        return name
    if key == "evidence" and "context" in row and any(label in row for label in _LABELS):
        return None  # a labelled set points out the part of the context that decided
    if name is None and _ANNOTATION.match(key):
        return None
    if name in (None, "user", "answer") and is_chat(value):
        return "messages"
    if name is None and is_calls(value):
        return "tool_calls"
    if isinstance(value, bool | int | float) and name in row:
        return None  # a score or a count beside the field itself
    return name


def with_message_keys(value: Any) -> Any:
    """.NET, PowerShell and spreadsheets write a message's keys as `Role` and `Content`."""
    if not isinstance(value, dict) or _CAPITALISED_SPEAKERS.isdisjoint(value) or "role" in value:
        return value
    return {normal_key(key): inner for key, inner in value.items()}


def is_chat(value: Any) -> bool:
    if not isinstance(value, list):
        return False
    return any(isinstance(item, dict) and read_message(with_message_keys(item)) for item in value[:3])


def unknown_role(value: Any) -> str | None:
    """The speaker of what looks like a chat message, if that is no role that we know."""
    if not isinstance(value, dict):
        return None
    speaker = first(value, SPEAKER_KEYS)
    if not isinstance(speaker, str) or role_named(speaker):
        return None
    # A log line may have a `from` and a `message` too.
    has_words = not value.keys().isdisjoint(("content", "parts", "text", "value"))
    has_message = "message" in value and value.keys().isdisjoint(("level", "levelname", "severity"))
    return speaker if has_words or has_message else None


def is_calls(value: Any) -> bool:
    """A list of calls, and not of the tools that were on offer."""
    items = [as_dict(item) for item in value] if isinstance(value, list) else []
    return any(_is_call(as_dict(item.get("function") or item.get("toolUse")) or item) for item in items)


def _is_call(item: dict[str, Any]) -> bool:
    if item.keys().isdisjoint((*TOOL_NAME, "tool")):
        return False
    given = [item[key] for key in (*ARGUMENTS, "tool_input", "kwargs", "params", "result", "output") if key in item]
    return bool(given) and not all(as_dict(value).get("type") == "object" for value in given)
