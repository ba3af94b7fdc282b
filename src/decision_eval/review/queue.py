"""The uniform draw of `sample`, as a queue, and how far it has brought each question's promise."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from decision_eval.analysis.calibrate import items_of
from decision_eval.analysis.promises import Demand
from decision_eval.analysis.rows import Row, one_per_group
from decision_eval.analysis.sample import draw, to_label
from decision_eval.questions.model import Question
from decision_eval.review.label_file import TIME
from decision_eval.review.labelling import Labels, check_key
from decision_eval.review.run import Run

KINDS = {"TRACE": "turn", "TOOL_CALL": "call", "SESSION": "session"}


class Item(NamedTuple):
    """One target, with a row for each of its questions."""

    kind: str
    number: int  # from 1, among those of its kind
    rows: Sequence[Row]

    def is_labelled(self, labels: Labels) -> bool:
        return all(labels.entry(row) for row in self.rows)

    def is_skipped(self, labels: Labels) -> bool:
        return any(labels.is_skipped(row) for row in self.rows)

    def is_open(self, labels: Labels) -> bool:
        return not self.is_labelled(labels) and not self.is_skipped(labels)


class Need(NamedTuple):
    title: str
    kind: str
    have: int  # labels, each from a session of its own
    more: int  # for the escape promise and a threshold for FAIL; the stronger promise may come sooner
    left: int  # items of the draw that ask this question and have no label for it


class Queue:
    def __init__(self, run: Run, *, named: bool, seed: int) -> None:
        self._config = run.config
        self.items: dict[str, list[Item]] = {}  # by kind
        self._by_record: dict[str, Item] = {}
        self._rows: dict[str, list[Row]] = {}  # by question
        for drawn in draw(to_label(run.rows, run.config, named=named), len(run.entries), seed):
            if rows := [row for row in drawn if self._question(row)]:
                self._add(rows)
        self._keys = {title: set(map(check_key, own)) for title, own in self._rows.items()}
        self.needs = lru_cache(maxsize=1)(self._needs)

    def _question(self, row: Row) -> Question | None:
        """None if it is no longer configured."""
        return self._config.question(row.setup.question, row.setup.level)

    def _add(self, rows: Sequence[Row]) -> None:
        kind = KINDS[rows[0].setup.level]
        items = self.items.setdefault(kind, [])
        item = Item(kind, len(items) + 1, rows)
        items.append(item)
        for row in rows:
            self._by_record[row.id] = item
            self._rows.setdefault(self._config.title(row.setup.question, row.setup.level), []).append(row)

    def item_of(self, record_id: str) -> Item | None:
        return self._by_record.get(record_id)

    def _needs(self, labels: Labels) -> list[Need]:
        return [self._need(title, labels) for title in self._rows]

    def _need(self, title: str, labels: Labels) -> Need:
        first = self._rows[title][0]
        question = self._question(first)
        items = items_of(labels.by_question.get(title, ()))
        independent = {row.id for row in one_per_group(item.row for item in items)}
        bad = sum(not item.good for item in items if item.row.id in independent)
        needed = Demand().more_labels_needed(good=len(independent) - bad, bad=bad)
        for_pass_at = needed["any"] if needed["bad"] else 0
        for_fail_at = 0 if question and question.routing else needed["good"]
        return Need(
            title=title,
            kind=KINDS[first.setup.level],
            have=len(independent),
            more=max(for_pass_at, for_fail_at),
            left=len(self._keys[title].difference(labels.by_target)),
        )

    def first_open(self, kind: str, labels: Labels) -> Item | None:
        return next((item for item in self.items.get(kind, ()) if item.is_open(labels)), None)

    def next_needed(self, labels: Labels, *, preferring: str | None = None) -> Item | None:
        """None once every promise has its labels, or the draw has run out."""
        short = {need.kind for need in self.needs(labels) if need.more and need.left}
        for kind in sorted(self.items, key=lambda kind: kind != preferring):
            if kind in short and (item := self.first_open(kind, labels)):
                return item
        return None

    def skipped(self, labels: Labels) -> list[Item]:
        items = (self.item_of(record_id) for record_id in labels.lines)
        found = {(item.kind, item.number): item for item in items if item and item.is_skipped(labels)}
        return list(found.values())

    def last_given(self, labels: Labels, *, preferring: Item | None = None) -> Row | None:
        """What undo would take back."""
        latest_first = sorted(labels.lines, key=lambda record_id: labels.lines[record_id].get(TIME, ""), reverse=True)
        for item in chain([preferring], map(self.item_of, latest_first)):
            if item and any(map(labels.given_at, item.rows)):
                return max(item.rows, key=labels.given_at)
        return None
