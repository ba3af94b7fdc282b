"""How the LLM judges' verdicts compare with the decision model's."""

from collections import Counter
from typing import NamedTuple

from decision_eval.cascade.labels import label_mistakes
from decision_eval.records.verdict import FLAGGED
from decision_eval.review.opinions import SecondOpinion
from decision_eval.review.run import Run


class Agreement(NamedTuple):
    title: str
    judge: str
    seen: Counter[str]  # by our outcome: those that the LLM judge passed or failed
    failed: Counter[str]  # likewise: those that it failed
    undecided: int

    @property
    def agreed(self) -> int:
        both_passed = self.seen["PASS"] - self.failed["PASS"]
        return self.failed["FAIL"] + both_passed


class Judges(NamedTuple):
    statuses: Counter[str]
    agreements: list[Agreement]
    opinions: list[SecondOpinion]  # failures first
    mistakes: list[str]  # in [cascade.labels]


def judges_in(run: Run) -> Judges:
    pairs: dict[tuple[str, str], list[SecondOpinion]] = {}
    for opinion in run.opinions:
        pairs.setdefault((opinion.check.title, opinion.review.judge), []).append(opinion)
    agreements = [
        Agreement(
            title=title,
            judge=judge,
            seen=Counter(_ours(opinion) for opinion in own if opinion.passed is not None),
            failed=Counter(_ours(opinion) for opinion in own if opinion.passed is False),
            undecided=sum(opinion.passed is None for opinion in own),
        )
        for (title, judge), own in pairs.items()
    ]
    failures_first = sorted(run.opinions, key=lambda opinion: opinion.passed is not False)
    cascade = run.config.file.cascade
    mistakes = {each for review in run.reviews for each in label_mistakes(review.judge, review.scales, cascade)}
    return Judges(Counter(review.status for review in run.reviews), agreements, failures_first, sorted(mistakes))


def _ours(opinion: SecondOpinion) -> str:
    outcome = opinion.check.row.setup.outcome
    return outcome if outcome in FLAGGED else "PASS"
