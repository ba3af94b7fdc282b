"""A cell that holds a list: as JSON, as Python prints a list, or as numpy prints an array."""

import re
from typing import Any

from decision_eval.base.errors import InputError
from decision_eval.traces.reprs import literal_or_text
from decision_eval.traces.values import decoded

_LIST_START = re.compile(r"""\[\s*(?:['"{\[]|array\(|np\.)""")
_NUMPY_TOKEN = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)"""
    r"""|(?P<gap>(?<=['"}\])])\s++(?=['"{\[]|array\())"""  # numpy puts no comma between items
    r"""|(?P<shortened>(?<=\s)\.\.\.(?=,?\s++['"{\[]))"""
    r"|\barray(?=\()|\bnp\.\w++(?=\()|,\s*+dtype=[^()]{1,20}(?=\))",
    re.DOTALL,
)


def cell_value(text: str) -> Any:
    """The list or object that a cell spells; any other text as it is."""
    value = decoded(text)
    if not isinstance(value, str):
        return value
    if _LIST_START.match(text) and text.endswith("]"):
        # Python itself would read `['a' 'b']` as one text.
        listed = literal_or_text(_NUMPY_TOKEN.sub(_as_python, text))
        return listed if isinstance(listed, list) else text
    return literal_or_text(text)


def _as_python(token: re.Match[str]) -> str:
    if token["shortened"]:
        raise InputError("holds a list that was shortened with `...` when it was saved; save the table as JSON Lines")
    return "," if token["gap"] else token["text"] or ""
