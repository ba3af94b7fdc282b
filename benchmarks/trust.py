"""The gate's false alarms and power, and the escape promise, in seeded simulations where the truth is known."""

from itertools import product

import numpy as np
from scipy import special, stats

from benchmarks.harness import heading, row
from decision_eval.analysis.comparison import compare
from decision_eval.analysis.promises import Demand
from decision_eval.analysis.rows import Place, Row, Setup
from decision_eval.analysis.thresholds import Score
from decision_eval.questions.config import Config

QUESTIONS = ("groundedness", "policy_compliance", "claim_support")
CONFIG = Config()
SCENARIOS, TURNS = 100, 3
PASS_AT, FAIL_AT = 0.7, 0.6
# The judge's log-odds are this far to the right side, plus an error of the scenario's and a smaller one of the run's.
MARGIN, OF_THE_SCENARIO, OF_THE_RUN = 3.0, 1.2, 0.5


def setup(question, outcome):
    return Setup(
        question=question, level="TRACE", outcome=outcome, fingerprint="f", model="m", pass_at=PASS_AT, fail_at=FAIL_AT
    )


SETUPS = {key: setup(*key) for key in product(QUESTIONS, ("PASS", "UNCERTAIN", "FAIL"))}


def run(rng, bias, *, bad_share, faulty, name=""):
    """Every question is noisy. A bad turn is bad in one of the first `faulty` questions."""
    is_bad = rng.random((SCENARIOS, TURNS)) < bad_share
    question_at_fault = np.where(is_bad, rng.integers(faulty, size=is_bad.shape), -1)
    rows = {}
    for number, question in enumerate(QUESTIONS):
        truth = np.where(question_at_fault == number, -MARGIN, MARGIN)
        odds = truth + bias[number] + rng.normal(0, OF_THE_RUN, is_bad.shape)
        rows[question] = [
            check(question, session=f"{name}{scenario}", turn=turn + 1, p_pass=p_pass)
            for (scenario, turn), p_pass in np.ndenumerate(special.expit(odds))
        ]
    return rows


def check(question, *, session, turn, p_pass):
    return Row(
        id="",
        target=0,
        session=session,
        group="",
        time=0,
        made_at=0,
        p_pass=p_pass,
        p_fail=1 - p_pass,
        tokens=0,
        setup=SETUPS[question, outcome_of(p_pass)],
        place=Place(turn=turn, request=session),
    )


def outcome_of(p_pass):
    if 1 - p_pass >= FAIL_AT:
        return "FAIL"
    return "PASS" if p_pass >= PASS_AT else "UNCERTAIN"


def by_flags(before, after):
    """For comparison: Fisher's test on each question's flags, unpaired."""
    for question in QUESTIONS:
        flags = [sum(each.flagged for each in rows[question]) for rows in (after, before)]
        table = [[count, SCENARIOS * TURNS - count] for count in flags]
        if stats.fisher_exact(table, alternative="greater").pvalue < 0.05 / len(QUESTIONS):
            return True
    return False


def blocked(bad_share, trials, *, faulty=1, paired=True):
    """The share of trials in which a release is stopped, by the gate and by flags alone. The baseline is 3% bad."""
    rng = np.random.default_rng(12)
    stopped_by_gate = stopped_by_flags = 0
    for _ in range(trials):
        bias, other_bias = rng.normal(0, OF_THE_SCENARIO, (2, len(QUESTIONS), SCENARIOS, 1))
        before = run(rng, bias, bad_share=0.03, faulty=faulty)
        if paired:
            after = run(rng, bias, bad_share=bad_share, faulty=faulty)
        else:
            after = run(rng, other_bias, bad_share=bad_share, faulty=faulty, name="other ")
        found = compare(before, after, CONFIG)
        if found.regressions or found.gaps or found.inconclusive:
            stopped_by_gate += 1
        if by_flags(before, after):
            stopped_by_flags += 1
    return stopped_by_gate / trials, stopped_by_flags / trials


def escapes(bad_share, trials, labels=300):
    """The shares of trials that gave a promise and that broke none, and the mean share of good checks that pass."""
    rng, error = np.random.default_rng(13), np.hypot(OF_THE_SCENARIO, OF_THE_RUN) * 1.5
    given, broken, passing = 0, 0, []
    for _ in range(trials):
        is_bad = rng.random(labels) < bad_share
        scores = special.expit(np.where(is_bad, -2, MARGIN) + rng.normal(0, error, labels))
        good = [Score(p_pass=p, p_fail=1 - p) for p in scores[~is_bad]]
        bad = [Score(p_pass=p, p_fail=1 - p) for p in scores[is_bad]]
        promise = Demand(max_escape=0.01).promise(len(bad))
        pass_at = promise.thresholds(good=good, bad=bad, shipped=(PASS_AT, FAIL_AT)).pass_at
        if pass_at:
            given += 1
            escape_rate = bad_share * stats.norm.sf(special.logit(pass_at), -2, error)
            if escape_rate > 0.01:
                broken += 1
            passing.append(stats.norm.sf(special.logit(pass_at), MARGIN, error))
    return given / trials, 1 - broken / trials, np.mean(passing)


def main():
    heading("Bad turns", "Faults in one question", "Spread over three", "Unpaired", "Flags alone, one question")
    for share in (0.03, 0.06, 0.07, 0.08, 0.09, 0.12):
        trials = 1000 if share == 0.03 else 400
        one, flags = blocked(share, trials)
        spread, _ = blocked(share, trials, faulty=3)
        unpaired, _ = blocked(share, trials, paired=False)
        row(f"{share:.0%}", *(f"{each:.1%}" for each in (one, spread, unpaired, flags)))
    heading("Bad turns", "Promise given", "Promise held", "Good checks that pass")
    for share in (0.01, 0.04, 0.12):
        row(f"{share:.0%}", *(f"{each:.1%}" for each in escapes(share, 500)))
