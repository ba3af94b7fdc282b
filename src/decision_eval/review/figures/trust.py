"""Whether a run's verdicts can be trusted."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from decision_eval.questions.calibration import Calibration
from decision_eval.review.calibrated import calibration_of, is_worded_as_now
from decision_eval.review.run import Run


class Standing(NamedTuple):
    """What one question's verdicts rest on."""

    title: str
    counts: Counter[str]  # of outcomes
    enforced: bool
    only_fails: bool  # until it is calibrated, its UNCERTAINs decide nothing
    by_model: int
    calibration: Calibration | None  # of the model that answered most
    uncovered: int  # answers that no calibration holds for
    outdated: int  # answers to an earlier wording
    cut: int
    calibrated_elsewhere: bool  # its records were calibrated, but by a configuration that is not this one


Level = Literal["calibrated", "partly", "uncalibrated", "code", "shadow"]


class Trust(NamedTuple):
    level: Level
    questions: list[Standing]
    deciding: Counter[str]  # the outcomes of the checks that decide
    advisory: int  # UNCERTAINs that decide nothing
    turns: int
    unjudged_turns: int
    incomplete_sessions: int


def trust_in(run: Run) -> Trust:
    deciding: Counter[str] = Counter()
    advisory = 0
    for setup, count in run.setups.items():
        if setup.decides:
            deciding[setup.outcome] += count
        elif setup.enforced:
            advisory += count
    standings = [_standing(title, run) for title in run.rows]
    return Trust(
        level=_level(standings, run),
        questions=standings,
        deciding=deciding,
        advisory=advisory,
        turns=sum(entry.turns for entry in run.entries),
        unjudged_turns=sum(entry.unjudged_turns for entry in run.entries),
        incomplete_sessions=sum(entry.maybe_incomplete for entry in run.entries),
    )


def _level(standings: Sequence[Standing], run: Run) -> Level:
    enforced = [each for each in standings if each.enforced]
    if not enforced:
        return "shadow"
    asked = [each for each in enforced if each.by_model]
    if not asked:
        return "code" if any(run.columns[each.title].scored().size for each in enforced) else "uncalibrated"
    # Labels are not drawn for a question about whole sessions that only fails, so it counts only if it is alone.
    drawn = [each for each in asked if not (each.only_fails and run.rows[each.title][0].setup.level == "SESSION")]
    if not any(each.uncovered for each in drawn or asked):
        return "calibrated"
    return "partly" if any(each.calibration for each in asked) else "uncalibrated"


def _standing(title: str, run: Run) -> Standing:
    config = run.config
    latest = run.rows[title][0].setup
    every = run.columns[title].counts()
    answered = run.columns[title].by_model().counts()
    outcomes: Counter[str] = Counter()
    for setup, count in every.items():
        outcomes[setup.outcome] += count
    calibrations = {setup: calibration_of(setup, config) for setup, _ in answered.most_common()}
    calibration = next(filter(None, calibrations.values()), None)
    question = config.question(latest.question, latest.level)
    return Standing(
        title=title,
        counts=outcomes,
        enforced=any(setup.enforced for setup in every),
        only_fails=question is not None and question.mode == "enforce_fail" and not (calibration or latest.named),
        by_model=answered.total(),
        calibration=calibration,
        uncovered=sum(count for setup, count in answered.items() if not calibrations[setup]),
        outdated=sum(count for setup, count in answered.items() if not is_worded_as_now(setup, config)),
        cut=sum(count for setup, count in every.items() if setup.truncated),
        calibrated_elsewhere=not calibration and any(setup.calibrated for setup in answered),
    )
