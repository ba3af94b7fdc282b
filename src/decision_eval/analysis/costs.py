"""What judging cost, and how the model's verdicts compare with those of the cascade's LLM judges."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from decision_eval.analysis.rows import Rows
from decision_eval.cascade.labels import judge_passed
from decision_eval.cascade.rule import judges_of, overlap
from decision_eval.questions.schema import ConfigFile
from decision_eval.records.record import Record
from decision_eval.records.review import Review

_AWS_EXAMPLE = (15_000, 300)  # tokens in and out, for want of any measured evaluation


class Costs(NamedTuple):
    tokens: float
    model: float
    agentcore: float  # one evaluation a session, as under the `session` evaluator
    judges: float  # the LLM judges
    judging_everything: float  # what those would cost on every target
    measured: bool  # the price of an evaluation comes from LLM judges' real verdicts
    scanned_gigabytes: float  # by Logs Insights, to fetch sessions for the LLM judges
    scans: float

    @property
    def total(self) -> float:
        return self.model + self.agentcore + self.judges + self.scans


class Comparison(NamedTuple):
    record: Record
    review: Review
    judge_passed: bool | None  # None if its label is neutral, or not stated to pass or fail


def costs(rows: Rows, reviews: Sequence[Review], config: ConfigFile) -> Costs:
    prices = config.prices
    tokens: dict[str | None, float] = defaultdict(int)  # by backend
    sessions: set[str] = set()
    for own in rows.values():
        for row in own:
            tokens[row.setup.backend] += row.tokens
            sessions.add(row.session)
    done = [review for review in reviews if review.status == "done"]
    paid = [prices.judge_cost(review.input_tokens, review.output_tokens) for review in done]
    usual_price = sum(paid) / len(paid) if paid else prices.judge_cost(*_AWS_EXAMPLE)
    scanned_bytes = sum(review.scanned_bytes for review in reviews)
    return Costs(
        tokens=sum(tokens.values()),
        model=sum(prices.model_cost(backend, count) for backend, count in tokens.items()),
        agentcore=len(sessions) * prices.agentcore_per_evaluation,
        # A verdict that came only in part was billed too.
        judges=sum(prices.judge_cost(review.input_tokens, review.output_tokens) for review in reviews),
        judging_everything=_evaluations_for_everything(rows, config) * usual_price,
        measured=bool(paid),
        scanned_gigabytes=scanned_bytes / 2**30,
        scans=prices.scan_cost(scanned_bytes),
    )


def _evaluations_for_everything(rows: Rows, config: ConfigFile) -> int:
    """If every scored target went to the LLM judges of its questions, and to each of them once."""
    cascade = config.cascade
    targets_by_judge: dict[str, set[int]] = {}
    for own in rows.values():
        setup = own[0].setup
        if setup.shadow:
            continue
        judges = cascade.session_judges if setup.level == "SESSION" else cascade.judges_for(setup.question)
        for judge in judges:
            targets_by_judge.setdefault(judge, set()).update(row.target for row in own if row.scored)
    return sum(map(len, targets_by_judge.values()))


def comparisons(records: Iterable[Record], reviews: Sequence[Review], config: ConfigFile) -> list[Comparison]:
    """Each deciding record beside the verdict of each LLM judge that is mapped to its question."""
    done: dict[tuple[str, str], list[Review]] = {}
    for review in reviews:
        if review.status == "done":
            done.setdefault((review.session_id, review.judge), []).append(review)
    deciding = [record for record in records if record.p_pass is not None and not record.shadow]
    found = {}  # a target's later record takes the place of an earlier one
    for record in sorted(deciding, key=lambda record: record.judged_at):
        for judge in judges_of(record, config.cascade):
            for review in done.get((record.session_id, judge), ()):
                if overlap((record.trace_id, record.span_id), (review.trace_id, review.span_id)):
                    passed = judge_passed(review, config.cascade)
                    found[record.target, record.question, review.id] = Comparison(record, review, passed)
    return list(found.values())
