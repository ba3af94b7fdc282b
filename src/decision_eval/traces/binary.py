"""Binary data in a text, which no judge can read, and the placeholder that stands for it."""

import base64
import re
from typing import Any

from decision_eval.traces.values import as_text

_SHORTEST = 256
_DATA_URI = r"(?a)data:(\w+)/[\w.+-]+;base64,[\w+/=]{64,}"
_RUN = rf"(?a)(?<![\w+/-])[\w+/-]{{{_SHORTEST},}}={{0,2}}"
_PAYLOAD = r"(?a)(?:data:[\w/.+-]+;base64,[\w+/=]*|[\w+/-]{64,}={0,2}|<replaced>|\[binary\]|)"
# How the usual file types start, in base64.
_SIGNATURES = {
    "[image]": ("iVBORw0KGgo", "/9j/", "R0lGOD"),
    "[file]": ("JVBERi0", "UEsDB", "H4sI"),
    "[binary]": ("UklGR", "SUQz", "T2dnUw"),
}
PLACEHOLDERS = ("[image]", "[audio]", "[video]", "[file]", "[binary]")


def plain(value: Any) -> str:
    """A value as text, with a placeholder for each piece of binary data in it."""
    text = as_text(value)
    if ";base64," in text:
        text = re.sub(_DATA_URI, r"[\1]", text)
    if len(text) >= _SHORTEST and _has_long_word(text):
        text = re.sub(_RUN, lambda run: _placeholder(run[0]) or run[0], text)
    return text


def is_payload(text: str) -> bool:
    """Whether this is the data of a block that calls itself an image, a sound or a file."""
    return re.fullmatch(_PAYLOAD, text) is not None


def _has_long_word(text: str) -> bool:
    """Much quicker than the search that it saves: it hops from space to space, as far as a run may reach."""
    start = 0
    while start + _SHORTEST <= len(text):
        start = text.rfind(" ", start, start + _SHORTEST) + 1
        if not start:
            return True
    return False


def _placeholder(run: str) -> str | None:
    """None for a long word, a digest, and base64 that spells text."""
    for placeholder, signatures in _SIGNATURES.items():
        if run.startswith(signatures):
            return placeholder
    sample = run[:_SHORTEST]
    upper, lower, digits = (sum(map(kind, sample)) / len(sample) for kind in (str.isupper, str.islower, str.isdigit))
    if min(upper, lower) < 0.25 or digits < 0.05:  # base64 of random bytes has 41%, 41% and 16%
        return None
    spelled = base64.urlsafe_b64decode(sample).decode(errors="replace")
    return "[binary]" if spelled.count("\ufffd") > 3 else None
