"""A session as the conversation that it was, with each verdict at its turn or call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from decision_eval.records.record import Query, Record
from decision_eval.records.review import Review
from decision_eval.review.calibrated import Restater
from decision_eval.review.entries import TROUBLE, Check, Entry
from decision_eval.review.matching import all_targets
from decision_eval.review.run import Run
from decision_eval.review.verdicts import Verdict
from decision_eval.state.targets import Target
from decision_eval.traces.model import Reference, Turn


@dataclass(kw_only=True, eq=False)
class Step:
    """A turn, a call or the session as a whole."""

    number: int | None = None  # of a turn, from 1
    target: Target | None = None  # None without the saved session
    ids: tuple[str | None, str | None] = (None, None)  # of its trace and its span
    verdicts: list[Verdict] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)  # LLM judges' verdicts that go with none of ours
    calls: list["Step"] = field(default_factory=list)

    def every_verdict(self) -> Iterator[Verdict]:
        for step in (self, *self.calls):
            yield from step.verdicts

    @property
    def has_trouble(self) -> bool:
        return any(verdict.check.row.setup.outcome in TROUBLE for verdict in self.every_verdict())

    @property
    def blamed(self) -> list[str]:
        """The sentences of the answer that decided a flag."""
        reasons = (verdict.reason for verdict in self.verdicts if verdict.check.stands_out)
        return [reason.text for reason in reasons if reason and reason.kind in ("sentence", "claim")]


@dataclass(kw_only=True)
class Conversation:
    entry: Entry
    turns: list[Step]
    whole: Step
    history: Sequence[Turn] = ()  # known only as replayed messages
    reference: Reference | None = None

    def steps(self) -> Iterator[Step]:
        """Each turn followed by its calls, and last the whole session."""
        for turn in self.turns:
            yield turn
            yield from turn.calls
        yield self.whole

    def verdict(self, record_id: str) -> Verdict | None:
        for step in self.steps():
            for verdict in step.verdicts:
                if verdict.check.row.id == record_id:
                    return verdict
        return None

    def index_of(self, record_id: str) -> int:
        """The turn that holds a record. The verdicts on the whole session follow the last."""
        for index, step in enumerate(self.turns):
            if any(verdict.check.row.id == record_id for verdict in step.every_verdict()):
                return index
        return max(0, len(self.turns) - 1)


def conversation_of(entry: Entry, run: Run) -> Conversation:
    records = _records(entry, run)
    conversation = _with_text(entry, run) if run.shelf else Conversation(entry=entry, turns=[], whole=Step())
    steps = _Steps(conversation)
    for check in sorted(entry.checks, key=lambda check: check.severity):
        record = records.get(check.row.id)
        step = steps.of_target(check) if run.shelf else steps.of_record(check, record)
        reviews = run.opinions_by_record.get(check.row.id, ())
        step.verdicts.append(
            Verdict(check=check, config=run.config, record=record, target=step.target, reviews=reviews)
        )
    if not run.shelf:
        conversation.turns.sort(key=_number_then_time)
    _place_other_reviews(conversation, run)
    return conversation


def _number_then_time(turn: Step) -> tuple[int, float]:
    """A record of format 1 does not number its turn."""
    return turn.number or 0, next(turn.every_verdict()).check.row.time


def _records(entry: Entry, run: Run) -> dict[str, Record]:
    if run.store is None:
        return {}
    wanted = {check.row.id for check in entry.checks}
    restate = Restater(run.config)
    stored = run.store.records(Query(sessions=(entry.session_id,)))
    return {record.id: restate(record) for record in stored if record.id in wanted}


def _with_text(entry: Entry, run: Run) -> Conversation:
    assert run.shelf
    *parts, whole = all_targets(run.shelf.get(entry.key))
    turns: list[Step] = []
    for target in parts:
        _, trace_id, span_id, _ = target.ids
        step = Step(number=target.turn_index + 1, target=target, ids=(trace_id, span_id))
        if target.call:
            turns[-1].calls.append(step)
        else:
            turns.append(step)
    session = parts[0].session
    return Conversation(
        entry=entry, turns=turns, whole=Step(target=whole), history=session.history, reference=session.reference
    )


class _Steps:
    """Finds the step that a check belongs to."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._turns: dict[object, Step] = {}
        self._calls: dict[int, Step] = {}

    def of_target(self, check: Check) -> Step:
        if check.turn is None:
            return self._conversation.whole
        turn = self._conversation.turns[check.turn - 1]
        return turn if check.call is None else turn.calls[check.call]

    def of_record(self, check: Check, record: Record | None) -> Step:
        """Without the session, a step is made when its first record is met."""
        row = check.row
        if row.setup.level == "SESSION":
            return self._conversation.whole
        trace_id, span_id = (record.trace_id, record.span_id) if record else (None, None)
        key = (check.turn, trace_id)
        if key not in self._turns:
            self._turns[key] = Step(number=check.turn, ids=(trace_id, None))
            self._conversation.turns.append(self._turns[key])
        if row.setup.level == "TRACE":
            return self._turns[key]
        if row.target not in self._calls:
            self._calls[row.target] = Step(ids=(trace_id, span_id))
            self._turns[key].calls.append(self._calls[row.target])
        return self._calls[row.target]


def _place_other_reviews(conversation: Conversation, run: Run) -> None:
    """An LLM judge's verdict that is shown beside none of ours goes to the first step with its ids."""
    placed: set[str] = set()
    by_ids: dict[tuple[str | None, str | None], Step] = {}
    for step in conversation.steps():
        by_ids.setdefault(step.ids, step)
        for verdict in step.verdicts:
            placed.update(review.id for review in verdict.reviews)
    for review in run.reviews_by_session.get(conversation.entry.session_id, ()):
        ids = (review.trace_id, review.span_id)
        if review.id not in placed and ids in by_ids:
            by_ids[ids].reviews.append(review)
