"""The thing being judged, and what lies in its past."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from decision_eval.state.evidence import Evidence
from decision_eval.state.relevance import Corpus
from decision_eval.traces.model import HISTORY_TURNS, Reference, Session, ToolCall, Turn
from decision_eval.traces.values import as_text

if TYPE_CHECKING:
    from decision_eval.state.history import History

Level = Literal["TRACE", "TOOL_CALL", "SESSION"]
Day = tuple[str | None, int, int]  # the year as written, if it is; the month; the day
_NANOSECONDS_A_DAY = 86_400 * 10**9


@dataclass(slots=True, eq=False)
class Memo:
    """Work that the targets of one session share."""

    history: "History | None" = None
    passages: dict[tuple[str, int], list[str]] = field(default_factory=dict)  # by text and longest passage
    blocks: dict[str, Corpus] = field(default_factory=dict)
    tokens: dict[str, int] = field(default_factory=dict)
    days: dict[str, set[Day]] = field(default_factory=dict)  # the dates in a text
    digests: dict[int, bytes] = field(default_factory=dict)  # by the turn's identity
    surroundings: dict[int | None, dict[str, object]] = field(default_factory=dict)  # records' fields, by turn
    long_texts: dict[str, str] = field(default_factory=dict)  # one copy of each, however many fields show it
    evidence: Evidence = field(default_factory=Evidence)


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
        said += [str(text) for turn in self.scope for text in (turn.user, turn.answer)]
        return hashlib.sha256(b"\0".join(text.encode(errors="replace") for text in said)).hexdigest()[:12]

    @cached_property
    def request(self) -> str:
        """A digest of the user's message, by which the same turn is known in another run."""
        words = " ".join((self.turn.user or "").split())
        return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:8] if words else ""

    @cached_property
    def evidence(self) -> str:
        """A digest of what a turn of spans was told and did, and of its past. Two runs may share all else."""
        if self.session.is_row:
            return ""
        turns = self.scope if self.level == "SESSION" else (self.turn, *self.earlier()[0])
        known = self.memo.digests
        for turn in turns:
            if id(turn) not in known:
                known[id(turn)] = _turn_digest(turn)
        day = str(self.turn.time // _NANOSECONDS_A_DAY)
        told = _digest([self.turn.system, day, *self.turn.prompt_context])
        return hashlib.sha256(told + b"".join(known[id(turn)] for turn in turns)).hexdigest()[:8]

    @cached_property
    def variant(self) -> str:
        """A digest of the rest of a row, which tells apart rows that also share their text.

        Spans have none: there the ids name one event, and more evidence is a later view of the same target.
        """
        if not self.session.is_row:
            return ""
        turns = [
            [turn.user, turn.spoken, turn.documents]
            + [[call.name, call.arguments, call.result, call.error] for call in turn.tools]
            for turn in (*self.session.history, *self.session.turns)
        ]
        return hashlib.sha256(
            as_text([self.session.turns[-1].system, self.session.reference, turns]).encode()
        ).hexdigest()[:12]


def _turn_digest(turn: Turn) -> bytes:
    """Of what a later turn sees of it. The Lambda reads no more than that of the turns before its target."""
    texts = [turn.user, turn.answer, *turn.remarks, *turn.documents, *turn.later_documents]
    for call in turn.tools:
        texts += [call.name, as_text(call.arguments), call.result, call.error]
    if not turn.tools:
        texts += turn.prompt_context
    return _digest(texts)


def _digest(texts: list[str | None]) -> bytes:
    digest = hashlib.sha256()
    for text in texts:
        digest.update((text or "").encode(errors="replace"))
        digest.update(b"\0")
    return digest.digest()
