"""The thing being judged, and what lies in its past."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from decision_eval.state.select import Source
from decision_eval.traces.model import HISTORY_TURNS, Reference, Session, ToolCall, Turn
from decision_eval.traces.values import as_text

Level = Literal["TRACE", "TOOL_CALL", "SESSION"]


@dataclass(slots=True)
class Memo:
    """Work that the targets of one session share."""

    sources: dict[int, list[Source]] = field(default_factory=dict)  # by the identity of an earlier turn
    passages: dict[str, list[str]] = field(default_factory=dict)
    tokens: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Target:
    """A session, one of its turns, or a tool call in that turn."""

    session: Session
    level: Level
    turn_index: int = -1
    call_index: int = -1
    memo: Memo = field(default_factory=Memo)

    @property
    def turn(self) -> Turn:
        return self.session.turns[self.turn_index]

    @property
    def call(self) -> ToolCall | None:
        return self.turn.tools[self.call_index] if self.call_index >= 0 else None

    @property
    def reference(self) -> Reference:
        return self.session.reference if self.level == "SESSION" else self.turn.reference

    @property
    def scope(self) -> tuple[Turn, ...]:
        """The turns that the target consists of."""
        return self.session.history + self.session.turns if self.level == "SESSION" else (self.turn,)

    def earlier(self) -> tuple[tuple[Turn, ...], bool]:
        """The turns before this one, newest first, and whether still older ones were left out."""
        own = self.session.turns[max(0, self.turn_index - HISTORY_TURNS - 1) : max(0, self.turn_index)]
        turns = (self.session.history[-HISTORY_TURNS - 1 :] + own)[::-1]
        return turns[:HISTORY_TURNS], len(turns) > HISTORY_TURNS

    @property
    def ids(self) -> tuple[str, str | None, str | None, int]:
        """Session, trace and span id, and a position that tells apart targets which share all three."""
        if self.level == "SESSION":
            return self.session.session_id, None, None, 0
        call, position = self.call, self.turn.position
        if call and call.span_id is None:
            position = self.call_index
        return self.session.session_id, self.turn.trace_id, call.span_id if call else None, position

    @cached_property
    def content(self) -> str:
        """A digest of what was said, which tells apart rows that reuse an id. No setting changes it."""
        said = [as_text([self.call.name, self.call.arguments])] if self.call else []
        said += [f"{turn.user}\0{turn.answer}" for turn in self.scope]
        return hashlib.sha256("\0".join(said).encode(errors="replace")).hexdigest()[:12]
