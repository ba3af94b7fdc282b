"""Where the sessions' text waits until a page shows it."""

import pickle
import sqlite3
import threading

from decision_eval.traces.model import Session


class Shelf:
    """Sessions by key, in a temporary database that is private to the process and spills to disk."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE sessions (key TEXT PRIMARY KEY, data BLOB)")

    def __del__(self) -> None:
        self._db.close()

    def put(self, key: str, session: Session) -> None:
        with self._lock:
            self._db.execute("INSERT INTO sessions VALUES (?, ?)", (key, pickle.dumps(session)))

    def get(self, key: str) -> Session:
        with self._lock:
            [data] = self._db.execute("SELECT data FROM sessions WHERE key = ?", (key,)).fetchone()
        session: Session = pickle.loads(data)
        return session
