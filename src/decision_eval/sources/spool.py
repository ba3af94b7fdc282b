"""Where spans and rows wait until all files are read, since a session may be spread over any of them.

It is a temporary SQLite database, which is private to the process and spills to disk as it grows.
"""

import marshal
import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

from decision_eval.traces.sessions import SessionClaim
from decision_eval.traces.spans import RawSpan

_SCHEMA = """
CREATE TABLE spans (trace TEXT, data BLOB);
CREATE TABLE rows (place TEXT, data BLOB);
CREATE TABLE claims (trace TEXT PRIMARY KEY, rank, start, session TEXT, arrival);
CREATE TABLE events (trace TEXT, near_limit, reference_inputs BLOB);
"""
_KEEP_BEST_CLAIM = """
INSERT INTO claims VALUES (?, ?, ?, ?, ?) ON CONFLICT (trace) DO UPDATE
SET rank = excluded.rank, start = excluded.start, session = excluded.session
WHERE (excluded.rank, excluded.start, excluded.session) < (rank, start, session)
"""
_INDEX = """
CREATE INDEX spans_by_trace ON spans (trace);
CREATE INDEX events_by_trace ON events (trace);
CREATE INDEX claims_by_session ON claims (session, arrival);
CREATE TABLE sessions AS SELECT session FROM claims GROUP BY session ORDER BY min(arrival);
"""
_SPANS = "SELECT trace, data FROM claims JOIN spans USING (trace) WHERE session = ? ORDER BY arrival, spans.rowid"
_EVENTS = "SELECT near_limit, reference_inputs FROM claims JOIN events USING (trace) WHERE session = ?"


class SavedEvent(NamedTuple):
    """What a Lambda event or an Evaluate request says besides its spans."""

    near_limit: bool
    reference_inputs: Any


class Spool:
    """Everything is added before anything is read back."""

    def __init__(self) -> None:
        self.arrivals = 0  # how often spans or a row were added
        self._is_indexed = False
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA)

    def __del__(self) -> None:
        self._db.close()

    def __len__(self) -> int:
        """Its sessions and rows."""
        self._index()
        [(count,)] = self._db.execute("SELECT (SELECT count(*) FROM sessions) + (SELECT count(*) FROM rows)")
        return int(count)

    def add_row(self, row: dict[str, Any], place: str) -> None:
        self.arrivals += 1
        self._db.execute("INSERT INTO rows VALUES (?, ?)", (place, marshal.dumps(row)))

    def add_spans(self, trace_id: str, spans: list[RawSpan], claim: SessionClaim) -> None:
        """A trace goes to the session of its best claim."""
        self.arrivals += 1
        self._db.execute("INSERT INTO spans VALUES (?, ?)", (trace_id, marshal.dumps(spans)))
        self._db.execute(_KEEP_BEST_CLAIM, (trace_id, *claim, self.arrivals))

    def add_event(self, trace_id: str, event: SavedEvent) -> None:
        inputs = marshal.dumps(event.reference_inputs)
        self._db.execute("INSERT INTO events VALUES (?, ?, ?)", (trace_id, event.near_limit, inputs))

    def session_ids(self) -> Iterator[str]:
        """In the order in which they first arrived."""
        self._index()
        return (session_id for (session_id,) in self._db.execute("SELECT session FROM sessions"))

    def traces(self, session_id: str) -> dict[str, list[RawSpan]]:
        traces: dict[str, list[RawSpan]] = {}
        for trace_id, data in self._db.execute(_SPANS, (session_id,)):
            traces.setdefault(trace_id, []).extend(marshal.loads(data))
        return traces

    def events(self, session_id: str) -> list[SavedEvent]:
        found = self._db.execute(_EVENTS, (session_id,))
        return [SavedEvent(bool(near_limit), marshal.loads(inputs)) for near_limit, inputs in found]

    def rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each with its place in the input."""
        return ((place, marshal.loads(data)) for place, data in self._db.execute("SELECT place, data FROM rows"))

    def _index(self) -> None:
        if not self._is_indexed:
            self._db.executescript(_INDEX)
            self._is_indexed = True
