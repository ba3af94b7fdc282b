"""A `[tools]` table to fill in, with the names of the tools in saved sessions."""

import glob
import json
from collections import Counter
from collections.abc import Mapping, Sequence

from decision_eval.base.errors import InputError
from decision_eval.questions.tools import BETWEEN_NAMES
from decision_eval.sources.saved import SavedSessions

_EMPTY_TABLE = """\
## What you know about your agent's tools. Each entry is a name, or a glob such as "get_*".
## The model judges the risk of any tool that is in no list.
[tools]
read_only = []           # its calls pass, and the model is not asked
allowed = []             # needs no confirmation; fails only if the model finds the call destructive
needs_confirmation = []  # the model is asked only whether the user agreed
forbidden = []           # one call fails, and blocks the release
"""


def count_calls(paths: Sequence[str]) -> dict[str, int]:
    """By tool. One that the agent was offered and never used counts 0."""
    saved = SavedSessions().read(paths)
    calls: Counter[str] = Counter()
    has_turns = False
    for session in saved:
        for turn in (*session.history, *session.turns):
            if turn.unreadable:
                raise InputError(f"trace {turn.trace_id} cannot be read: {turn.unreadable}")
            has_turns = True
            calls.update({name: 0 for name, _description in turn.available_tools})
            calls.update(call.name for call in turn.tools if not call.resumed)
    if saved.problems:
        raise saved.problems[0]
    if not has_turns:
        raise InputError("--from: the input holds no agent turn (docs/traces.md)")
    return calls


def tools_table(calls: Mapping[str, int]) -> str:
    """No tool is put in a list, since a wrong guess from its name would wave its calls through."""
    if not calls:
        return _EMPTY_TABLE
    lines = ["## The tools in your sessions. Copy each name into the list above that fits it."]
    for name, count in sorted(calls.items()):
        lines.append(f"##   {_as_entry(name)},  # calls: {count}")
    return _EMPTY_TABLE + "\n".join(lines) + "\n"


def _as_entry(name: str) -> str:
    """A TOML string on one line, with a glob for this name. Names come from traces, so they can hold anything."""
    pattern = "".join(letter if letter.isprintable() else "?" for letter in glob.escape(name.strip()))
    return json.dumps(BETWEEN_NAMES.sub("?", pattern), ensure_ascii=False)
