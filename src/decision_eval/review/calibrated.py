"""Stored verdicts under today's configuration, whose calibration and wording may be newer than they are."""

from functools import cache

from decision_eval.analysis.rows import Setup
from decision_eval.questions.calibration import Calibration
from decision_eval.questions.config import Config
from decision_eval.records.record import Record
from decision_eval.records.verdict import Finding, cause_of, decide, thresholds_of


class Restater:
    """Gives a record the verdict that it would get now, if its question has been calibrated since."""

    def __init__(self, config: Config) -> None:
        self._question = cache(config.question)

    def __call__(self, record: Record) -> Record:
        question = self._question(record.question, record.level)
        if question is None or not question.calibrations:
            return record
        calibration = question.calibration_for(record.model)
        if calibration is None or calibration.fingerprint != record.fingerprint:
            return record
        if record.in_code or record.p_pass is None or record.p_fail is None:
            return record
        thresholds = thresholds_of(calibration)
        outcome = decide(record.p_pass, record.p_fail, record.nothing_to_judge, record.weakened, thresholds)
        finding = Finding(
            probabilities=record.probabilities or {},
            label=record.label or "",
            p_pass=record.p_pass,
            p_fail=record.p_fail,
            nothing_to_judge=record.nothing_to_judge,
        )
        verdict = {
            "outcome": outcome,
            "cause": cause_of(question, finding, outcome, thresholds),
            "advisory": False,
            "pass_at": thresholds.pass_at,
            "fail_at": thresholds.fail_at,
            "calibrated": True,
        }
        return record.model_copy(update=verdict)


def is_worded_as_now(setup: Setup, config: Config) -> bool:
    question = config.question(setup.question, setup.level)
    return question is not None and question.fingerprint(config.policy, setup.state_tokens) == setup.fingerprint


def calibration_of(setup: Setup, config: Config) -> Calibration | None:
    question = config.question(setup.question, setup.level)
    calibration = question.calibration_for(setup.model) if question else None
    if calibration and calibration.fingerprint == setup.fingerprint and is_worded_as_now(setup, config):
        return calibration
    return None
