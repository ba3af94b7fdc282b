"""JSON of very many values, measured without parsing it. Parsed, it may take forty times the memory of its text."""

import re

MAX_VALUES = 250_000  # in one text
_STRING = r'(?s:"(?:[^"\\]++|\\.)*+"?)'
_STRETCH = rf'(?:{_STRING}|[^"]++){{1,10000}}+'
_WITHOUT_WORDS = r"(?:[\s\d.eE+:,\[\]{}-]++|true|false|null|NaN|Infinity)*+"


def is_crowded(text: str) -> bool:
    return len(text) > MAX_VALUES and most_values_in(text) > MAX_VALUES and values_in(text) > MAX_VALUES


def most_values_in(text: str) -> int:
    """A quick upper bound: each value follows a bracket or a comma."""
    return containers_in(text) + text.count(",")


def containers_in(text: str) -> int:
    return text.count("{") + text.count("[")


def values_in(text: str) -> int:
    """As far as the text is JSON. The commas of a table or of prose, within a string or not, do not count."""
    as_json = re.match(_WITHOUT_WORDS, _without_strings(text))
    return most_values_in(as_json[0]) if as_json else 0


def is_unclosed(text: str) -> bool:
    rest = _without_strings(text)
    return containers_in(rest) > rest.count("}") + rest.count("]")


def _without_strings(text: str) -> str:
    """A stretch at a time, since a substitution holds all its pieces."""
    return "".join(re.sub(_STRING, "", stretch[0]) for stretch in re.finditer(_STRETCH, text))
