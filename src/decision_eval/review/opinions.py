"""Which of the LLM judges' verdicts belong beside which of the decision model's."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from decision_eval.analysis.costs import comparisons
from decision_eval.questions.config import Config
from decision_eval.records.record import Record
from decision_eval.records.review import Review
from decision_eval.review.entries import Check, Entry


class SecondOpinion(NamedTuple):
    """An LLM judge's verdict beside one of ours."""

    entry: Entry
    check: Check
    review: Review
    passed: bool | None  # None if its label is neutral, or not stated to pass or fail


def by_session(reviews: Iterable[Review]) -> dict[str, list[Review]]:
    found: dict[str, list[Review]] = {}
    for review in reviews:
        found.setdefault(review.session_id, []).append(review)
    return found


def opinions_on(
    entry: Entry, records: Iterable[Record], reviews: Sequence[Review], config: Config
) -> list[SecondOpinion]:
    checks = {check.row.id: check for check in entry.checks}
    pairs = comparisons((record for record in records if record.id in checks), reviews, config.file)
    return [SecondOpinion(entry, checks[record.id], review, passed) for record, review, passed in pairs]


def is_surely_of(review: Review, *, own: Sequence[Record], strangers: Sequence[Record]) -> bool:
    """Whether the LLM judge read the text that `own` are about, and not that of `strangers`, which has the same ids.

    Its verdict names only ids. So where two texts have them, it must date from when only ours had been judged.
    """
    strangers_since = _first_judged(strangers, review.trace_id)
    if strangers_since is None:
        return True
    own_since = _first_judged(own, review.trace_id)
    return own_since is not None and own_since <= review.judged_at < strangers_since


def _first_judged(records: Sequence[Record], trace_id: str | None) -> str | None:
    """Of one trace, or with None of the whole session."""
    return min((record.judged_at for record in records if trace_id in (None, record.trace_id)), default=None)
