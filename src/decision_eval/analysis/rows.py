"""Records made small enough to hold a million, with one kept for each target and question."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from decision_eval.base.errors import InputError
from decision_eval.questions.config import Config
from decision_eval.records.current import Current
from decision_eval.records.record import Query, Record
from decision_eval.records.verdict import FLAGGED, Outcome, Thresholds, decide
from decision_eval.state.targets import Level
from decision_eval.store.protocol import Store


class Setup(NamedTuple):
    """What many records have in common, under the names of their fields. Each distinct one is held once."""

    question: str
    level: Level
    outcome: Outcome
    fingerprint: str
    label: str | None = None
    cause: str | None = None
    error_code: str | None = None
    backend: str | None = None
    model: str | None = None
    state_tokens: int = 0
    pass_at: float | None = None
    fail_at: float | None = None
    calibrated: bool = False
    truncated: bool = False  # the record's `evidence_truncated`
    weakened: tuple[str, ...] = ()
    nothing_to_judge: bool = False
    in_code: bool = False
    shadow: bool = False
    named: bool = False
    advisory: bool = False
    candidate: bool = False
    agent: str | None = None
    agent_version: str | None = None
    attributes: tuple[tuple[str, str], ...] = ()

    @property
    def enforced(self) -> bool:
        """Whether its question decides anything."""
        return self.named or not self.shadow

    @property
    def decides(self) -> bool:
        return self.named or not (self.shadow or self.advisory)


class Place(NamedTuple):
    """Where in a run a record belongs. The records of a turn share one."""

    variant: str = ""
    scenario: str | None = None
    turn: int | None = None
    request: str = ""
    calls: int = 0
    failed_calls: int = 0
    has_system_prompt: bool = False
    unanswered: bool = False
    continues: bool = False


Rows = Mapping[str, Sequence["Row"]]  # by the title of their question


class Row(NamedTuple):
    """A record, with only what the analyses need."""

    id: str
    target: int  # its `target_key`
    session: str
    group: str  # rows of one group are not independent
    time: float
    made_at: float
    p_pass: float  # negative if there is no score
    p_fail: float
    tokens: float
    setup: Setup
    place: Place = Place()
    evidence: str = ""

    @property
    def scored(self) -> bool:
        return self.p_pass >= 0

    @property
    def by_model(self) -> bool:
        return self.p_pass >= 0 and not self.setup.in_code

    @property
    def flagged(self) -> bool:
        return self.setup.outcome in FLAGGED

    def outcome_at(self, thresholds: Thresholds) -> Outcome:
        setup = self.setup
        if self.p_pass < 0 or setup.in_code:
            return setup.outcome
        return decide(self.p_pass, self.p_fail, setup.nothing_to_judge, setup.weakened, thresholds)


def target_key(target: tuple[object, ...]) -> int:
    """Also a uniform draw for the target that owes nothing to its score or label."""
    return int.from_bytes(hashlib.blake2s(repr(target).encode(), digest_size=8).digest())


_SAME_NAME = tuple(name for name in Setup._fields if name not in ("truncated", "attributes"))
_setup_values = attrgetter(*_SAME_NAME)
_place_values = attrgetter(*Place._fields)
_RECENT = 4096  # values that are remembered for sharing


class Slimmer:
    """Makes rows of records. A value that recurs is held once, and shared between rows."""

    def __init__(self) -> None:
        self._setups: dict[tuple[object, ...], Setup] = {}
        self._places: dict[tuple[object, ...], Place] = {}
        self._names: dict[str, str] = {}
        # These recur among neighbouring records, but are too many to remember them all.
        self._target_key = lru_cache(_RECENT)(target_key)
        self._seconds = lru_cache(_RECENT)(_seconds)
        self._number = lru_cache(_RECENT)(float)
        self._digest = lru_cache(_RECENT)(str)

    def __call__(self, record: Record) -> Row:
        group = record.group or record.session_id
        return Row(
            id=record.id,
            target=self._target_key(record.target),
            session=self._names.setdefault(record.session_id, record.session_id),
            group=self._names.setdefault(group, group),
            time=self._seconds(record.time),
            made_at=self._seconds(record.made_at),
            p_pass=-1.0 if record.p_pass is None else self._number(record.p_pass),
            p_fail=self._number(record.p_fail or 0.0),
            tokens=self._number(record.input_tokens),
            setup=self._setup(record),
            place=self._place(record),
            evidence=self._digest(record.evidence),
        )

    def _setup(self, record: Record) -> Setup:
        values, attributes = _setup_values(record), tuple(record.attributes.items())
        key = (values, record.evidence_truncated, attributes)
        setup = self._setups.get(key)
        if setup is None:
            by_name = dict(zip(_SAME_NAME, values, strict=True))
            setup = Setup(**by_name, truncated=record.evidence_truncated, attributes=attributes)
            self._setups[key] = setup
        return setup

    def _place(self, record: Record) -> Place:
        values = _place_values(record)
        place = self._places.get(values)
        if place is None:
            place = Place._make(values)
            self._places[place] = place
        return place


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def current_rows(records: Iterable[Record], config: Config, questions: Iterable[str] = ()) -> dict[str, list[Row]]:
    """By question: each target's current record."""
    wanted, current = set(questions), Current(Slimmer())
    for record in records:
        if not wanted or record.question in wanted or config.title(record.question, record.level) in wanted:
            current.add(record)
    by_question: dict[tuple[str, Level], list[Row]] = {}
    for row in current.values():
        by_question.setdefault((row.setup.question, row.setup.level), []).append(row)
    return {config.title(*key): by_question[key] for key in sorted(by_question)}


def one_per_group(rows: Iterable[Row], seed: int = 0) -> list[Row]:
    """Independent rows: one of each session or group, drawn uniformly."""
    drawn: dict[str, tuple[int, Row]] = {}
    for row in rows:
        ticket = target_key((seed, row.target)) if seed else row.target
        if row.group not in drawn or ticket < drawn[row.group][0]:
            drawn[row.group] = (ticket, row)
    return [row for _, row in drawn.values()]


def traffic(store: Store, query: Query) -> Iterator[Record]:
    """Without the gate's records, which would take the place of those that `run` made of the same sessions."""
    return (record for record in store.records(query) if not record.candidate)


def stored_rows(store: Store, query: Query, config: Config, questions: Iterable[str] = ()) -> dict[str, list[Row]]:
    return require_rows(current_rows(store.records(query), config, questions))


def require_rows(rows: dict[str, list[Row]]) -> dict[str, list[Row]]:
    if not rows:
        raise InputError("no stored record matches; check --store, --question and the time range, or do `run` first")
    return rows
