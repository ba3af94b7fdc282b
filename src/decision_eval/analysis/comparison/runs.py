"""A run's rows, gathered into its sessions."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from decision_eval.analysis.rows import Place, Row, Rows

Script = tuple[str, ...]  # a digest of each of the user's messages; "" where one was not recorded
Check = tuple[str, Row]  # with the title of its question


class Case:
    """One session of a run, with its checks."""

    def __init__(self, rows: Sequence[Check]) -> None:
        self.rows = rows
        _, first = rows[0]
        self.session = first.session
        self.group = first.group
        self.name = first.place.scenario or None
        if not self.name and first.place.variant:  # it was a plain row, whose id stays the same from run to run
            self.name = first.session
        by_turn = {row.place.turn: row.place for _, row in rows if row.place.turn is not None}
        # Whether a run pauses for an approval is no part of its scenario, so both halves count as one turn.
        self.turns: list[Place] = []
        self._indices: dict[int | None, int] = {}
        for number, place in sorted(by_turn.items()):
            if place.continues and self.turns:
                self.turns[-1] = _joined(self.turns[-1], place)
            else:
                self.turns.append(place)
            self._indices[number] = len(self.turns) - 1

    def index_of(self, row: Row) -> int | None:
        """Its place in `turns`. None for what is said of the whole session."""
        return self._indices.get(row.place.turn)

    @cached_property
    def script(self) -> Script:
        return tuple(turn.request for turn in self.turns)

    @property
    def length(self) -> int:
        return max(1, len(self.turns))

    def with_turns(self, indices: Collection[int | None]) -> "Case":
        """What is said of the whole session goes too, since it covers the other turns."""
        return Case([(title, row) for title, row in self.rows if self.index_of(row) in indices])


def _joined(paused: Place, resumed: Place) -> Place:
    return paused._replace(calls=paused.calls + resumed.calls, failed_calls=paused.failed_calls + resumed.failed_calls)


def cases_of(rows: Rows) -> list[Case]:
    by_session: dict[tuple[str, str], list[Check]] = {}
    for title, own in rows.items():
        for row in own:
            by_session.setdefault((row.session, row.place.variant), []).append((title, row))
    cases: list[Case] = []
    for checks in by_session.values():
        cases += map(Case, _split_by_version(checks))
    return cases


def _split_by_version(rows: list[Check]) -> Iterable[list[Check]]:
    """Two versions of an agent may have run under one session id, which shows as turns that were judged twice.

    A session with a deploy in its middle has no such turns, and stays whole.
    """
    turns = [(title, row.place.turn) for title, row in rows if row.setup.level == "TRACE"]
    if len(set(turns)) == len(turns):
        return [rows]
    by_version: dict[str | None, list[Check]] = {}
    for title, row in rows:
        by_version.setdefault(row.setup.agent_version, []).append((title, row))
    return by_version.values()
