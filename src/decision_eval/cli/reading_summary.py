"""The summary that `inspect` ends with: what was read, what was not, and the cure."""

from collections import Counter
from collections.abc import Iterator

from decision_eval.cli.extracted import has_cut, lacks_content
from decision_eval.sources.notes import reading_notes
from decision_eval.sources.saved import SavedSessions
from decision_eval.traces.model import Session

_FINDINGS = {
    "unnamed": (
        "no session id, so each stands alone and is judged without the turns before it; "
        "set the span attribute session.id"
    ),
    "cut": "text that the telemetry cut or redacted, which cannot pass; raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, or redact less",
    "failed": "an agent that failed",
    "empty": "an agent that replied with nothing",
}


class ReadingSummary:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._cures: Counter[str] = Counter()

    def add(self, session: Session) -> None:
        self._counts["session"] += 1
        for turn in session.turns:
            self._counts["turn"] += 1
            self._counts["tool call"] += sum(not call.resumed for call in turn.tools)
            found = {
                "unnamed": not session.is_row and session.session_id == turn.trace_id,
                "cut": has_cut(turn),
                "failed": turn.agent_failed,
                "empty": turn.answer == "",
            }
            self._counts.update(name for name, holds in found.items() if holds)
            if (lacks_content(turn) or turn.system_withheld) and not turn.unreadable:
                self._cures[turn.capture_hint] += 1

    def lines(self, saved: SavedSessions, problems: int) -> Iterator[str]:
        held = ", ".join(_counted(self._counts[name], name) for name in ("session", "turn", "tool call"))
        yield f"Read {_counted(saved.files_read, 'file')}: {held}."
        yield from reading_notes(saved)
        if problems:
            yield f"Could not read {_counted(problems, 'input')}; each is named in an error above."
        for cure, count in self._cures.most_common():
            yield f"{_counted(count, 'turn')} with content missing; {cure}."
        for name, finding in _FINDINGS.items():
            if self._counts[name]:
                yield f"{_counted(self._counts[name], 'turn')} with {finding}."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
