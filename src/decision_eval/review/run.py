"""The sessions that the pages are about, with their verdicts."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

from decision_eval.analysis.rows import Row, Setup
from decision_eval.questions.config import Config
from decision_eval.records.review import Review
from decision_eval.review.columns import Columns, columns_of
from decision_eval.review.entries import Entry
from decision_eval.review.opinions import SecondOpinion, by_session
from decision_eval.review.shelf import Shelf
from decision_eval.store.protocol import Store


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
    def columns(self) -> dict[str, Columns]:
        """By question."""
        return {title: columns_of(rows) for title, rows in self.rows.items()}

    @cached_property
    def setups(self) -> Counter[Setup]:
        """How many rows have each, over all questions."""
        found: Counter[Setup] = Counter()
        for columns in self.columns.values():
            found.update(columns.counts())
        return found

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
