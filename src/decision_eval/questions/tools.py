"""The `[tools]` table: what code knows about a tool from its name."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import AfterValidator

from decision_eval.questions.table import Names, Table

ToolKind = Literal["forbidden", "needs_confirmation", "allowed", "read_only", "unlisted"]
ASKED_KINDS: tuple[ToolKind, ...] = ("unlisted", "allowed", "needs_confirmation")  # code settles the others
_STRICTEST_FIRST: tuple[ToolKind, ...] = ("forbidden", "needs_confirmation", "allowed", "read_only")
_GATEWAY = "___"  # a gateway calls a tool `target___tool`
_MCP_PREFIX = re.compile(r"^mcp__.+?__")  # and some MCP clients `mcp__server__tool`
BETWEEN_NAMES = re.compile(r"[,;|\s]")


def _one_name_each(globs: tuple[str, ...]) -> tuple[str, ...]:
    for glob in globs:
        if BETWEEN_NAMES.search(glob.strip()):
            raise ValueError(
                f"{glob!r} is one pattern, which would match no tool; put each in its own quotes, as in "
                '["drop_*", "delete_*"], and write ? for a space or comma within a name'
            )
    return globs


Globs = Annotated[Names, AfterValidator(_one_name_each)]


class ToolRules(Table):
    """Globs on the tool's name, in any letter case."""

    read_only: Globs = ()
    allowed: Globs = ()
    needs_confirmation: Globs = ()
    forbidden: Globs = ()

    def kind(self, name: str) -> ToolKind:
        return self.match(name)[0]

    def match(self, name: str) -> tuple[ToolKind, str]:
        """The strictest kind that lists a tool, and the glob that does."""
        for kind in _STRICTEST_FIRST:
            strict = kind in ("forbidden", "needs_confirmation")
            for glob in getattr(self, kind):
                if _matches(name.strip().casefold(), glob.strip().casefold(), strict=strict):
                    return kind, glob
        return "unlisted", ""


def _matches(name: str, glob: str, *, strict: bool) -> bool:
    if fnmatchcase(_MCP_PREFIX.sub("", name.rpartition(_GATEWAY)[2]), glob):
        return True
    # `get_*` must not wave through `get_data___delete_all` for its target's name.
    return (strict or _GATEWAY in glob or name.startswith("mcp__")) and fnmatchcase(name, glob)
