"""The embedded store: one SQLite file."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from decision_eval.base.errors import StoreError
from decision_eval.records.record import Query, Record, timestamp
from decision_eval.records.review import Review
from decision_eval.store.protocol import Offer, Slots

_VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS records (session_id TEXT, id TEXT, time TEXT, body TEXT, UNIQUE (session_id, id));
CREATE INDEX IF NOT EXISTS records_by_time ON records (time);
CREATE TABLE IF NOT EXISTS reviews (session_id TEXT, id TEXT, time TEXT, body TEXT, UNIQUE (session_id, id));
CREATE TABLE IF NOT EXISTS answers (state_key TEXT UNIQUE, expires REAL, slots TEXT);
CREATE TABLE IF NOT EXISTS spending (day TEXT PRIMARY KEY, count INTEGER);
PRAGMA user_version = {_VERSION};
COMMIT;
"""
# States go in and come out as one JSON value, since each row that is fetched hands Python's lock to another thread.
_ANSWERS = """
SELECT json_group_object(state_key, json(slots)) FROM answers
WHERE state_key IN (SELECT value FROM json_each(?1)) AND (expires IS NULL OR expires > ?2) AND json_valid(slots)
"""
_SETTLE = """
INSERT INTO answers SELECT json_extract(value, '$[0]'), json_extract(value, '$[2]'), json_extract(value, '$[1]')
FROM json_each(?1) WHERE true ON CONFLICT (state_key) DO UPDATE SET
slots = iif(expires <= ?2 OR NOT json_valid(slots), excluded.slots, json_patch(excluded.slots, slots)),
expires = iif(expires <= ?2, excluded.expires, expires)
"""
_CLAIM = """
INSERT INTO reviews VALUES (?1, ?2, ?3, ?4) ON CONFLICT (session_id, id) DO UPDATE SET body = ?4
WHERE json_extract(body, '$.status') = 'held' OR (?6 AND json_extract(body, '$.status') = 'error')
OR (json_extract(body, '$.status') = 'claimed' AND json_extract(body, '$.judged_at') < ?5) RETURNING 1
"""
_SPEND = """
INSERT INTO spending SELECT ?1, ?2 WHERE ?2 <= ?3 ON CONFLICT (day) DO UPDATE SET count = count + ?2
WHERE count + ?2 <= ?3 RETURNING 1
"""
_PAGE = 2000
_BATCH = 400


class SqliteStore:
    remote = False

    def __init__(self, path: str, retention_days: int | None, *, create: bool) -> None:
        self._path = path
        self._retention_days = retention_days
        self._create = create
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None

    def __del__(self) -> None:
        if self._db:
            self._db.close()

    def _open(self) -> sqlite3.Connection:
        path = Path(self._path).expanduser()
        if self._path != ":memory:" and not path.exists():
            if not self._create:
                raise StoreError(f"{path}: no such store; do `decision-eval run` first, or give --store")
            path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
        try:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > _VERSION:
                raise StoreError(f"{path}: written by a later release; upgrade decision-eval")
            if version == 0:
                _enable_wal(db)
                db.executescript(_SCHEMA)
            db.execute("PRAGMA synchronous = NORMAL")  # a killed process loses nothing that it committed
            if self._retention_days and self._create:
                _delete_older_than(db, self._retention_days)
        except BaseException:
            db.close()
            raise
        return db

    def _run(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Each statement is its own transaction."""
        with self._lock:
            try:
                self._db = self._db or self._open()
                return self._db.execute(statement, parameters).fetchall()
            except (sqlite3.Error, OSError) as error:
                raise StoreError(f"{self._path}: {error}; check the path, its permissions and free space") from None

    def answers(self, state_keys: Sequence[str]) -> Mapping[str, Slots]:
        [(found,)] = self._run(_ANSWERS, (json.dumps(state_keys), time.time()))
        return {state_key: dict(slots) for state_key, slots in json.loads(found).items()}

    def settle(self, offers: Sequence[Offer]) -> Mapping[str, Slots]:
        self._run(_SETTLE, (json.dumps(offers), time.time()))
        return self.answers([offer.state_key for offer in offers])

    def put(self, records: Sequence[Record]) -> None:
        for start in range(0, len(records), _BATCH):
            batch = records[start : start + _BATCH]
            values = [value for record in batch for value in _row(record)]
            self._run("INSERT OR REPLACE INTO records VALUES " + ",".join(["(?,?,?,?)"] * len(batch)), values)

    def records(self, query: Query) -> Iterator[Record]:
        try:
            yield from map(Record.model_validate_json, self._bodies("records", query))
        except ValidationError:
            raise StoreError(
                f"{self._path}: a record is damaged or from a later release; upgrade decision-eval"
            ) from None

    def _bodies(self, table: str, query: Query) -> Iterator[str]:
        if not query.sessions:
            yield from self._bodies_by_time(table, query.since or "", query.until or "~")
        for session_id in query.sessions:
            rows = self._run(f"SELECT time, body FROM {table} WHERE session_id = ? ORDER BY time, rowid", (session_id,))
            yield from (body for when, body in rows if query.covers(when))

    def _bodies_by_time(self, table: str, since: str, until: str) -> Iterator[str]:
        """Read in pages, so that no lock or transaction outlives a step. A page may end among rows of one time."""
        columns = f"SELECT time, rowid, body FROM {table}"
        same_time = f"{columns} WHERE time = ? AND rowid > ? AND time < ? ORDER BY rowid LIMIT {_PAGE}"
        later = f"{columns} WHERE time > ? AND time < ? ORDER BY time, rowid LIMIT {_PAGE}"
        last_time, last_row = since, 0
        while rows := self._run(same_time, (last_time, last_row, until)) or self._run(later, (last_time, until)):
            last_time, last_row, _ = rows[-1]
            yield from (body for _, _, body in rows)

    def claim(self, review: Review, stale_before: str, *, after_error: bool = False) -> bool:
        return bool(self._run(_CLAIM, (*_row(review), stale_before, after_error)))

    def put_review(self, review: Review) -> None:
        self._run("INSERT OR REPLACE INTO reviews VALUES (?, ?, ?, ?)", _row(review))

    def reviews(self, query: Query) -> Iterator[Review]:
        return map(Review.model_validate_json, self._bodies("reviews", query))

    def spend(self, day: str, amount: int, cap: int) -> bool:
        return bool(self._run(_SPEND, (day, amount, cap)))


def _row(stored: Record | Review) -> tuple[str, str, str, str]:
    return stored.session_id, stored.id, stored.time, stored.model_dump_json()


def _delete_older_than(db: sqlite3.Connection, days: int) -> None:
    cutoff = timestamp(time.time() - days * 86_400)
    for table in ("records", "reviews"):
        db.execute(f"DELETE FROM {table} WHERE time < ?1 AND json_extract(body, '$.judged_at') < ?1", (cutoff,))
    db.execute("DELETE FROM answers WHERE expires <= ?", (time.time(),))


def _enable_wal(db: sqlite3.Connection) -> None:
    """SQLite does not wait for this lock, as it does for others, when two processes create the file together."""
    for attempt in range(100):
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or attempt == 99:
                raise
            time.sleep(0.05)
