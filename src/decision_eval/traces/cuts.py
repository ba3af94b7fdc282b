"""Text that the telemetry visibly truncated or redacted. A verdict cannot rest on it."""

import json
import re
from collections.abc import Collection
from dataclasses import replace

from decision_eval.traces.model import Recorded, ToolCall, Turn
from decision_eval.traces.reprs import is_damaged
from decision_eval.traces.values import REDACTED, WITHHELD, as_text

# A marker counts as a whole line or a whole JSON value. Within a sentence it may be the writer's own word.
_REDACTION = rf"(?m)^(?:{WITHHELD})$|[:\[,] ?[\"'](?:{WITHHELD})[\"']"
_NOTE = r"(?:[\w,]+ ){0,4}truncated\b[^\])>\n]{0,80}"
_TRUNCATION = (
    rf"(?im)(?:\.\.\.|…) ?[\[(<]?{_NOTE}(?:[\])>]|\.\.\.|…)|(?:\.\.\.|…) ?truncated\W*\Z"
    rf"|[\[<](?:\.\.\. ?)?{_NOTE}[\]>](?:\.\.\.|…|[\"']|$)|\(truncated\)(?:[\"']|\Z)"
    r"|\[trimmed \d+ char"
)
_MARKER_WORDS = ("redacted", "scrubbed", "masked", "hidden", "elided", "truncated", "trimmed")
_LONGEST_WORD = max(map(len, _MARKER_WORDS))
_PIECE = 2**16
_as_ascii = json.JSONEncoder(default=str).encode
# Lengths to which instrumentations shorten a text, with or without the dots that they add.
_SHORTENED = {length + dots for length in (100, 200, 500, 1000, 1024, 2000, 4096) for dots in (0, 3)}


def is_cut(text: str | None, at_limit: Collection[str] = ()) -> bool:
    if not text:
        return False
    if (at_limit and text.strip() in at_limit) or is_damaged(text):
        return True
    if len(text) in _SHORTENED and text.endswith("..."):
        return True
    if not _has_marker_word(text):  # much quicker than the searches that it saves
        return False
    return bool(REDACTED in text or re.search(_REDACTION, text) or re.search(_TRUNCATION, text))


def _has_marker_word(text: str) -> bool:
    """A piece at a time, since lowering a text may take 12 bytes for each character."""
    for start in range(0, len(text), _PIECE):
        piece = text[start : start + _PIECE + _LONGEST_WORD].lower()
        for word in _MARKER_WORDS:
            if word in piece:
                return True
    return False


def with_cuts(turn: Turn, at_limit: Collection[str] = ()) -> Turn:
    """Mark what the texts themselves show. `at_limit` are the values that a length limit cut."""
    cut: set[Recorded] = set()
    if is_cut(turn.user, at_limit):
        cut.add("user")
    if is_cut(turn.answer, at_limit) or any(is_cut(text, at_limit) for text in turn.remarks):
        cut.add("answer")
    # The system prompt may be several messages, of which the limit cut one.
    if turn.system and (is_cut(turn.system, at_limit) or any(value in turn.system for value in at_limit)):
        cut.add("system")
    if any(is_cut(text, at_limit) for text in (*turn.documents, *turn.prompt_context)):
        cut.add("documents")
    calls = tuple(_call_with_cuts(call, at_limit) for call in turn.tools)
    if not cut and calls == turn.tools:
        return turn
    return replace(turn, cut=turn.cut | cut, tools=calls)


def _are_cut(arguments: object, at_limit: Collection[str]) -> bool:
    if arguments is None:
        return False
    # An object that was decoded is whole, so only a marker can tell. As ASCII it takes one byte a character, not four.
    if isinstance(arguments, dict) and not at_limit and not _has_marker_word(_as_ascii(arguments)):
        return False
    return is_cut(as_text(arguments), at_limit)


def _call_with_cuts(call: ToolCall, at_limit: Collection[str]) -> ToolCall:
    arguments = _are_cut(call.arguments, at_limit)
    result = is_cut(call.result, at_limit) or is_cut(call.error, at_limit)
    if not arguments and not result:
        return call
    return replace(call, arguments_cut=call.arguments_cut or arguments, result_cut=call.result_cut or result)
