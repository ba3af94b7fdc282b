"""What other thresholds would have made of stored probabilities. Nothing is asked and nothing is written."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from decision_eval.analysis.rows import Row, Setup
from decision_eval.questions.config import Config
from decision_eval.records.verdict import Outcome, Thresholds, thresholds_for


class Rescored(NamedTuple):
    records: int
    changed: int
    before: Counter[Outcome]
    after: Counter[Outcome]
    moves: dict[str, int]


def outcomes(
    rows: Sequence[Row], config: Config, *, pass_at: float | None = None, fail_at: float | None = None
) -> list[Outcome]:
    """A threshold that is not given comes from the configuration."""
    by_setup: dict[int, Thresholds] = {}  # by identity, which is quicker than to hash a setup for every row
    found = []
    for row in rows:
        key = id(row.setup)
        if key not in by_setup:
            now = _configured(row.setup, config)
            by_setup[key] = now._replace(pass_at=pass_at or now.pass_at, fail_at=fail_at or now.fail_at)
        found.append(row.outcome_at(by_setup[key]))
    return found


def _configured(setup: Setup, config: Config) -> Thresholds:
    """What the configuration now says for such records, or else what they were judged with."""
    question = config.question(setup.question, setup.level)
    stored = Thresholds(pass_at=setup.pass_at, fail_at=setup.fail_at)
    return thresholds_for(question, setup.model, setup.fingerprint, stored) if question else stored


def totals(rows: Sequence[Row], after: Sequence[Outcome]) -> Rescored:
    before = [row.setup.outcome for row in rows]
    pairs = Counter(zip(before, after, strict=True))
    moves = {f"{old} -> {new}": count for (old, new), count in pairs.most_common() if old != new}
    return Rescored(
        records=len(rows), changed=sum(moves.values()), before=Counter(before), after=Counter(after), moves=moves
    )
