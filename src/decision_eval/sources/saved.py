"""Saved sessions from any number of files, in flat memory."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple, Self

from decision_eval.base.errors import ErrorCode, InputError
from decision_eval.sources.files import InputFile, is_trace_file, sources
from decision_eval.sources.finding import Unrecognised, documents, find
from decision_eval.sources.readers.base import FoundRow, FoundSpan, NotData, Note, Origin
from decision_eval.sources.readers.chat_logs import joined
from decision_eval.sources.readers.json_text import too_many_values
from decision_eval.sources.rows import passed_over, read_row
from decision_eval.sources.spool import SavedEvent, Spool
from decision_eval.traces.model import Reference, Session
from decision_eval.traces.references import read_references
from decision_eval.traces.sessions import (
    UNCLAIMED,
    SessionClaim,
    by_trace,
    near_event_limit,
    read_session,
    session_claim,
)
from decision_eval.traces.spans import RawSpan, trace_id_of
from decision_eval.traces.values import too_deep

_MAX_STRAYS = 100
_MAX_LAYOUTS = 100  # sets of keys that are searched for those that are passed over


class Saved(NamedTuple):
    """A session with the spans and log records that it was read from."""

    session: Session
    spans: list[RawSpan]


def _has_lines(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))


def _container(found: FoundSpan | FoundRow | Unrecognised) -> tuple[str | None, int] | None:
    """The same for spans that their document puts in one session."""
    if not isinstance(found, FoundSpan):
        return None
    return found.origin.session_id, id(found.origin.event)


def _weak_claim(trace_id: str, shared_id: str | None) -> SessionClaim:
    """For spans that name no session: that of their document, or else one of their own."""
    if shared_id is None:
        return SessionClaim(rank=UNCLAIMED + 1, start=0, session_id=trace_id)
    return SessionClaim(rank=UNCLAIMED, start=0, session_id=shared_id)


class SavedSessions:
    """Iterate for the sessions. What could not be read is in `problems`, by name, and spoils nothing else."""

    def __init__(self, keep_attributes: Sequence[str] = ()) -> None:
        self.problems: list[InputError] = []
        self.ignored: list[str] = []  # JSON files in folders that hold neither spans nor rows
        self.skipped: list[str] = []  # files in folders that are plainly something else, such as a README
        self.passed_over: set[str] = set()  # keys of rows that are not read
        self.assumed: list[str] = []  # what was assumed in reading a file, with its name
        self.files_read = 0
        self._layouts: set[tuple[str, ...]] = set()
        self._keep_attributes = keep_attributes
        self._spool = Spool()

    def read(self, paths: Iterable[str | Path]) -> Self:
        for source in sources(paths):
            if isinstance(source, InputError):
                self.problems.append(source)
            else:
                self.read_source(source)
        return self

    def read_source(self, source: InputFile) -> None:
        if source.listed and not is_trace_file(source.name):
            self.skipped.append(source.name)
            return
        arrivals_before, problems_before = self._spool.arrivals, len(self.problems)
        count, is_object = 0, False
        strays: list[str] = []
        notes: list[str] = []
        try:
            for line, document in joined(documents(source)):
                if isinstance(document, Note):
                    notes.append(f"{source.name} {document.text}")
                    continue
                count, is_object = count + 1, isinstance(document, dict)
                strays += self._take(document, f"{source.name}, line {line}")[: _MAX_STRAYS - len(strays)]
        except MemoryError:
            self._problem(source.name, too_many_values())
        except InputError as error:
            if isinstance(error, NotData) and source.listed:
                self.skipped.append(source.name)
                return
            self._problem(source.name, error)
        is_lone_object = count == 1 and is_object and not _has_lines(source.name)
        if self._spool.arrivals > arrivals_before:
            self.files_read += 1
            self.assumed += notes
            self._report(strays)
        elif len(self.problems) > problems_before:
            self._report(strays)
        elif source.listed and count and (not strays or is_lone_object):  # a log with no span, or a manifest
            is_json = ".json" in source.name.lower().rpartition("/")[2] or _has_lines(source.name)
            names = self.ignored if is_json else self.skipped
            names.append(source.name)
        else:
            self._problem(source.name, NotData())

    def add(self, document: Any, place: str) -> None:
        """Take in one JSON document."""
        self._report(self._take(document, place))

    def _report(self, strays: list[str]) -> None:
        cause = "is neither a span nor a row; a row needs `user`, `answer` or `messages` (docs/traces.md)"
        for place in strays:
            self._problem(place, InputError(cause))

    def _take(self, document: Any, place: str) -> list[str]:
        """Return the places of values that are neither spans nor rows."""
        try:
            if isinstance(document, InputError):
                raise document
            return self._add(document, place)
        except InputError as error:
            self._problem(place, error)
        except (RecursionError, ValueError):
            self._problem(place, too_deep())
        except sqlite3.Error as error:
            raise InputError(f"cannot hold the input in a temporary file ({error}); free space in TMPDIR") from None
        return []

    def _add(self, document: Any, place: str) -> list[str]:
        strays: list[str] = []
        count = 0
        for _, group in groupby(find(document), _container):
            opening = next(group)
            if isinstance(opening, FoundSpan):
                raws = [opening.raw, *(found.raw for found in group if isinstance(found, FoundSpan))]
                self._add_spans(raws, opening.origin, place)
                count += len(raws)
                continue
            for found in chain([opening], group):
                count += 1
                own = f"{place}, item {count}" if count > 1 else place
                if isinstance(found, FoundRow):
                    self._spool.add_row(found.row, own)
                    self._note_keys(found.row)
                elif len(strays) < _MAX_STRAYS:
                    strays.append(own)
        return strays

    def _note_keys(self, row: dict[str, Any]) -> None:
        keys = tuple(row)
        if keys not in self._layouts and len(self._layouts) < _MAX_LAYOUTS:
            self._layouts.add(keys)
            with suppress(InputError, RecursionError):  # reported when the row is read
                self.passed_over.update(key[:40] for key in passed_over(row))

    def _add_spans(self, raws: list[RawSpan], origin: Origin, place: str) -> None:
        traces = by_trace(raws)
        without_trace = traces.pop("", None)
        if without_trace and any("body" not in raw for raw in without_trace):
            self._problem(place, InputError("a span has no trace id, and was left out; export it again"))
        claims = {trace_id: session_claim(spans) for trace_id, spans in traces.items()}
        shared_id = origin.session_id
        if origin.event is not None and traces:
            best = min(filter(None, claims.values()), default=None)
            shared_id = best.session_id if best else shared_id or min(traces)
            # Only an event that went through Lambda, not a request to Evaluate, can have been cut.
            near_limit = "evaluationLevel" in origin.event and near_event_limit(raws)
            event = SavedEvent(near_limit, reference_inputs=origin.event.get("evaluationReferenceInputs"))
            self._spool.add_event(trace_id_of(raws[0]), event)
        for trace_id, spans in traces.items():
            self._spool.add_spans(trace_id, spans, claims[trace_id] or _weak_claim(trace_id, shared_id))

    def _problem(self, place: str, error: InputError) -> None:
        self.problems.append(InputError(f"{place}: {error}", error.code))

    def __len__(self) -> int:
        """At most this many sessions: some may turn out to hold no turn."""
        return len(self._spool)

    def __iter__(self) -> Iterator[Session]:
        return (saved.session for saved in self.with_spans())

    def with_spans(self) -> Iterator[Saved]:
        for session_id in self._spool.session_ids():
            try:
                saved = self._session(session_id)
            except InputError as error:
                self._problem(f"session {session_id}", error)
            else:
                if saved.session.turns:
                    yield saved
                elif session_claim(saved.spans):
                    cause = "has no agent, model or tool span; the agent may have crashed, or its spans were not saved"
                    self._problem(f"session {session_id}", InputError(cause, ErrorCode.NO_CONTENT))
        for place, row in self._spool.rows():
            try:
                yield Saved(read_row(row), spans=[])
            except InputError as error:
                self._problem(place, error)
            except RecursionError:
                self._problem(place, too_deep())

    def _session(self, session_id: str) -> Saved:
        traces = self._spool.traces(session_id)
        events = self._spool.events(session_id)
        references: dict[str, Reference] = {}
        for event in events:
            references |= read_references(event.reference_inputs)
        session = read_session(
            traces, session_id=session_id, references=references, keep_attributes=self._keep_attributes
        )
        if any(event.near_limit for event in events):
            session = replace(session, maybe_incomplete=True)
        return Saved(session, [raw for raws in traces.values() for raw in raws])
