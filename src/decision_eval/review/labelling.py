"""The labels given so far, as `calibrate` will read them, and changes to them."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain

from decision_eval.analysis.labels import Labelled, join, votes_in
from decision_eval.analysis.rows import Row, target_key
from decision_eval.records.record import Query, Record
from decision_eval.review.label_file import BROWSED, DRAWN, SKIPPED, TIME, LabelFile, Line, id_of, new_line
from decision_eval.review.run import Run


def check_key(row: Row) -> object:
    return row.target, row.place.variant, row.evidence, row.setup.question, row.setup.level


class LabelledMeanwhile(Exception):
    """Another tab gave a label that this one has not seen."""


@dataclass(kw_only=True, eq=False)
class Labels:
    """What the files held at one moment."""

    by_question: dict[str, list[Labelled]]  # those that count towards the promise
    by_target: dict[object, Labelled]
    lines: dict[str, Line]  # by record id

    def entry(self, row: Row) -> Labelled | None:
        """A label is about a target, so it may have been given on another of its records."""
        return self.by_target.get(check_key(row))

    def line_id(self, row: Row) -> str:
        entry = self.entry(row)
        return entry.labelled_id.lower() if entry else row.id

    def drawn(self, row: Row) -> str:
        entry = self.entry(row)
        if entry is None:
            return ""
        return entry.label or entry.votes[-1]  # the latest, where people disagree

    def is_from_elsewhere(self, row: Row) -> bool:
        """Labelled in a file or column that is only read."""
        return bool(self.entry(row)) and not self.lines.get(self.line_id(row), {}).get(DRAWN)

    def browsed(self, row: Row) -> str:
        return self.lines.get(row.id, {}).get(BROWSED, "")

    def is_skipped(self, row: Row) -> bool:
        return bool(self.lines.get(row.id, {}).get(SKIPPED)) and not self.entry(row)

    def given_at(self, row: Row) -> str:
        """When its drawn label or skip was given here."""
        return self.lines.get(self.line_id(row), {}).get(TIME, "")

    @property
    def browsed_count(self) -> int:
        return sum(bool(line.get(BROWSED)) for line in self.lines.values())


class Labelling:
    def __init__(self, file: LabelFile, run: Run) -> None:
        self.file = file
        self._run = run
        self._lock = threading.RLock()
        self._latest: Labels | None = None
        self._version: object = None  # of the files, when they were last read
        self._records: dict[str, Record] = {}  # by id: all that a label may be about
        self._sought: set[str] = set()  # the ids in the files that have been looked up

    def labels(self) -> Labels:
        with self._lock:
            version = self.file.version()
            if self._latest is None or self._version != version:
                self._latest = self._read()
                self._version = version
            return self._latest

    def give(self, row: Row, label: str, *, seen: str) -> None:
        """A label of the draw. `seen` is the one that the page showed, and an empty label takes it back."""
        with self._lock, self.file.changing() as lines:
            labels = self.labels()
            if labels.drawn(row) not in (seen, label) or labels.is_from_elsewhere(row):
                raise LabelledMeanwhile
            _line(lines, labels.line_id(row), row).update({DRAWN: label, SKIPPED: "", TIME: _now() if label else ""})

    def skip(self, rows: Sequence[Row], *, skipped: bool = True) -> None:
        with self._lock, self.file.changing() as lines:
            labels = self.labels()
            change = {SKIPPED: "yes", TIME: _now()} if skipped else {SKIPPED: "", TIME: ""}
            for row in rows:
                if not labels.entry(row):
                    _line(lines, row.id, row).update(change)

    def give_while_browsing(self, row: Row, label: str) -> None:
        with self._lock, self.file.changing() as lines:
            _line(lines, row.id, row)[BROWSED] = label

    def _read(self) -> Labels:
        config = self._run.config
        votes = [*chain.from_iterable(votes_in(path, config) for path in self.file.paths())]
        names = {vote.id for vote in votes} | {vote.id.lower() for vote in votes}
        self._fetch_records(names - self._sought)
        by_question: dict[str, list[Labelled]] = {}
        by_target: dict[object, Labelled] = {}
        for entry in join(votes, self._records.values, config, only=()):
            record = entry.record
            by_question.setdefault(config.title(*entry.question.key), []).append(entry)
            key = (target_key(record.target), record.variant, record.evidence, record.question, record.level)
            by_target[key] = entry
        lines = {id_of(line): line for line in self.file.lines()}
        return Labels(by_question=by_question, by_target=by_target, lines=lines)

    def _fetch_records(self, names: set[str]) -> None:
        """`names` are ids of records or sessions. The whole store is searched only for those that the run lacks."""
        store = self._run.store
        assert store
        known = self._run.by_record
        sessions = {known[name].session_id for name in names if name in known}
        if unknown := {name for name in names if name.lower() not in known}:
            named = (record for record in store.records(Query()) if {record.id, record.session_id} & unknown)
            sessions.update(record.session_id for record in named)
        for session_id in sessions:
            records = list(store.records(Query(sessions=(session_id,))))
            labelled = {_place(record) for record in records if record.id in names or session_id in names}
            self._records.update((record.id, record) for record in records if _place(record) in labelled)
        self._sought |= names


def _place(record: Record) -> object:
    return record.trace_id, record.span_id, record.question


def _line(lines: list[Line], record_id: str, row: Row) -> Line:
    """The last line about a record, which is added if there is none."""
    own = [line for line in lines if id_of(line) == record_id]
    if not own:
        lines.append(new_line(record_id, row.setup.question))
        return lines[-1]
    return own[-1]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
