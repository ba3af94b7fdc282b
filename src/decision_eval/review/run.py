"""The sessions that the pages are about, with their verdicts."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from decision_eval.analysis.rows import Row, Setup
from decision_eval.questions.config import Config
from decision_eval.records.review import Review
from decision_eval.review.entries import Entry
from decision_eval.review.opinions import SecondOpinion, by_session
from decision_eval.review.shelf import Shelf
from decision_eval.store.protocol import Store


class Alike(NamedTuple):
    """Rows that differ only in their target and score."""

    setup: Setup
    by_model: bool
    rows: int


@dataclass(kw_only=True, eq=False)
class Run:
    name: str
    entries: Sequence[Entry]  # worst first
    config: Config
    store: Store | None  # None if only an export was read
    shelf: Shelf | None = None  # None without saved sessions, and so without text
    reviews: Sequence[Review] = ()
    opinions: Sequence[SecondOpinion] = ()
    problems: Sequence[str] = ()  # input that could not be read
    limits: Sequence[str] = ()  # by which the user narrowed it
    strangers: int = 0  # records with the id of one of its sessions, but about other text
    # Records of format 1 do not say what evidence they were made on. By id: a digest of what they are shown beside.
    assumed: Mapping[str, str] = field(default_factory=dict)
    repeats: int = 0  # rows that were given twice
    whole: bool = True  # False while more sessions are being read

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        """By question, each newest first. Questions that decide come first."""
        by_title: dict[str, list[Row]] = defaultdict(list)
        for entry in self.entries:
            for check in entry.checks:
                by_title[check.title].append(check.row)
        for own in by_title.values():
            if self.assumed:  # one such record may be about several rows
                own[:] = {row.id: row for row in own}.values()
            own.sort(key=attrgetter("made_at"), reverse=True)
        titles = sorted(by_title, key=lambda title: (not by_title[title][0].setup.enforced, title))
        return {title: by_title[title] for title in titles}

    @cached_property
    def alike(self) -> dict[str, list[Alike]]:
        """By question: its rows, counted. Totals over a million rows then take one pass."""
        return {title: _counted(rows) for title, rows in self.rows.items()}

    @cached_property
    def by_key(self) -> dict[str, Entry]:
        return {entry.key: entry for entry in self.entries}

    @cached_property
    def by_record(self) -> dict[str, Entry]:
        found = {}
        for entry in self.entries:
            for check in entry.checks:
                found[check.row.id] = entry
        return found

    @cached_property
    def reviews_by_session(self) -> dict[str, list[Review]]:
        return by_session(self.reviews)

    @cached_property
    def opinions_by_record(self) -> dict[str, list[Review]]:
        found: dict[str, list[Review]] = {}
        for opinion in self.opinions:
            found.setdefault(opinion.check.row.id, []).append(opinion.review)
        return found


def _counted(rows: Sequence[Row]) -> list[Alike]:
    """Rows share their setups, which are slow to hash, so these are told apart by identity."""
    setups = {id(row.setup): row.setup for row in rows}
    counts = Counter((id(row.setup), row.scored) for row in rows)
    found = []
    for (identity, scored), count in counts.items():
        setup = setups[identity]
        found.append(Alike(setup, by_model=scored and not setup.in_code, rows=count))
    return found
