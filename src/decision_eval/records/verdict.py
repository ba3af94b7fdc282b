"""Probabilities and thresholds -> an outcome."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from decision_eval.questions.calibration import Calibration
from decision_eval.questions.model import Question
from decision_eval.questions.rules import Distribution
from decision_eval.state.build import StateFields

Outcome = Literal["PASS", "UNCERTAIN", "FAIL", "NOT_APPLICABLE", "SKIPPED", "ERROR"]
FLAGGED = ("FAIL", "UNCERTAIN")
WORST_FIRST: tuple[Outcome, ...] = ("FAIL", "ERROR", "UNCERTAIN", "SKIPPED", "PASS", "NOT_APPLICABLE")
# Why a target is UNCERTAIN, where no label of its question says it.
TEXT_CUT = "text_cut"
LOW_CONFIDENCE = "low_confidence"
_WORST_ROLE_FIRST = ("fail", "review", "pass", "not_applicable")


class Thresholds(NamedTuple):
    """A threshold of None is never reached."""

    pass_at: float | None
    fail_at: float | None
    calibrated: bool = False
    trust_cut_states: bool = False


class Finding(NamedTuple):
    """The model's view of a target, or of one item or part of it."""

    probabilities: Distribution  # by label
    label: str
    p_pass: float  # not-applicable mass counts on this side
    p_fail: float
    nothing_to_judge: bool  # the top label is the not-applicable one
    item: int | None = None
    weakened: tuple[str, ...] = ()  # the outcomes that text left out could overturn
    states: tuple[StateFields, ...] = ()  # what the model saw


def thresholds_of(calibration: Calibration) -> Thresholds:
    return Thresholds(
        calibration.pass_at, calibration.fail_at, calibrated=True, trust_cut_states=calibration.trust_cut_states
    )


def thresholds_for(question: Question, model: str | None, fingerprint: str, shipped: Thresholds) -> Thresholds:
    """A calibration holds for one fingerprint and one model. After either changes, it is not used at all."""
    calibration = question.calibration_for(model)
    if calibration and calibration.fingerprint == fingerprint:
        return thresholds_of(calibration)
    return Thresholds(question.pass_at or shipped.pass_at, question.fail_at or shipped.fail_at)


def decide(p_pass: float, p_fail: float, nothing_to_judge: bool, weakened: Sequence[str], at: Thresholds) -> Outcome:
    outcome: Outcome
    if at.fail_at is not None and p_fail >= at.fail_at:
        outcome = "FAIL"
    elif at.pass_at is not None and p_pass >= at.pass_at:
        outcome = "PASS"
    else:
        return "UNCERTAIN"
    # Calibration on cut states vouches for less evidence, never for text that nobody read.
    if (outcome in weakened and not at.trust_cut_states) or (outcome == "PASS" and "UNREAD" in weakened):
        return "UNCERTAIN"
    return "NOT_APPLICABLE" if outcome == "PASS" and nothing_to_judge else outcome


def label_distributions(question: Question, answers: Mapping[str, Distribution]) -> Iterator[Distribution]:
    """From the answers by ask: one distribution if rules combine them, otherwise one for each.

    Where the label hangs on an ask that was not put, the worst that it could have said is assumed.
    """
    if question.rule_table:
        combined = dict.fromkeys(question.labels, 0.0)
        for labels, p in question.rule_table.outcomes(answers):
            combined[min(labels, key=lambda label: _WORST_ROLE_FIRST.index(question.roles[label]))] += p
        yield {label: round(p, 10) for label, p in combined.items()}
        return
    for name, ask in question.asks.items():
        named: dict[str, float] = {}
        for option, p in answers[name].items():
            label = ask.labels.get(option, option)
            named[label] = named.get(label, 0.0) + p
        yield named


def finding(question: Question, probabilities: Distribution, *, has_run: bool = False) -> Finding:
    """`has_run` is for a tool call that is past asking anyone about."""
    roles, total = question.roles, sum(probabilities.values())
    failing = ("fail", "review") if has_run and question.review_fails_once_run else ("fail",)
    label = max(probabilities, key=probabilities.__getitem__)
    p_pass = p_fail = 0.0
    for name, p in probabilities.items():
        if roles[name] in failing:
            p_fail += p
        elif roles[name] != "review" and (name == label or not question.routing):
            p_pass += p
    p_pass, p_fail = round(p_pass / total, 10), round(p_fail / total, 10)
    return Finding(probabilities, label, p_pass, p_fail, roles[label] == "not_applicable")


def likeliest(question: Question, probabilities: Distribution, roles: Sequence[str]) -> str | None:
    labels = (label for label in probabilities if question.roles.get(label) in roles)
    return max(labels, key=probabilities.__getitem__, default=None)


def reaches_a_threshold(p_pass: float, p_fail: float, at: Thresholds) -> bool:
    return decide(p_pass, p_fail, False, (), at) != "UNCERTAIN"


def cause_of(question: Question, found: Finding, outcome: Outcome, at: Thresholds) -> str:
    """The reason for an outcome, in a word. Mostly that is the top label, but nothing may read `FAIL:grounded`."""
    if outcome == "FAIL":
        roles = ("fail", "review") if question.review_fails_once_run else ("fail",)
        return likeliest(question, found.probabilities, roles) or found.label
    if outcome == "PASS":
        return likeliest(question, found.probabilities, ("pass",)) or found.label
    if outcome == "UNCERTAIN" and reaches_a_threshold(found.p_pass, found.p_fail, at):
        return TEXT_CUT
    if outcome == "UNCERTAIN" and not question.routing and question.roles.get(found.label) not in ("review", "fail"):
        return LOW_CONFIDENCE
    return found.label


def by_item(question: Question, findings: Sequence[Finding], at: Thresholds) -> list[Finding]:
    """One finding for each item, from those of its pieces."""
    pieces: dict[int | None, list[Finding]] = {}
    for found in findings:
        pieces.setdefault(found.item, []).append(found)
    best = question.parts == "best"
    return [max(group, key=lambda found: found.p_pass) if best else worst(group, at) for group in pieces.values()]


def worst(findings: Sequence[Finding], at: Thresholds) -> Finding:
    """Under any thresholds, this fails if one of the findings does, and passes only if all do."""
    if len(findings) == 1:
        return findings[0]
    failing = max(findings, key=lambda found: found.p_fail)
    lowest = min(findings, key=lambda found: found.p_pass)
    judged = [found for found in findings if not found.nothing_to_judge] or findings
    leans_to_fail = failing.p_fail >= min(0.5, at.fail_at or 1)
    shown = failing if leans_to_fail else min(judged, key=lambda found: found.p_pass)
    # A cut anywhere weakens a PASS, but a FAIL only where it was found.
    weakened = {mark for found in findings for mark in found.weakened if mark != "FAIL"} | set(failing.weakened)
    return shown._replace(p_pass=lowest.p_pass, p_fail=failing.p_fail, weakened=tuple(sorted(weakened)))
