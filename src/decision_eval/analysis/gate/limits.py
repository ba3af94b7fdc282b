"""Each question by itself: was it judged, and does it fail more often than its limit allows?"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from decision_eval.analysis.gate.allowance import allowance
from decision_eval.analysis.gate.decision import USUAL_FAIL_RATE, Line, Rules
from decision_eval.analysis.rows import Row, Rows
from decision_eval.base.errors import ErrorCode
from decision_eval.questions.calibration import Calibration
from decision_eval.questions.config import Config
from decision_eval.questions.model import Question

FALSE_ALARM_RATE = 0.05  # for the allowances of all questions together
NO_CALIBRATION = "it has no valid calibration"
_OF_ONE_TURN = (ErrorCode.NO_CONTENT, ErrorCode.UNREADABLE_TRACE)


@dataclass(frozen=True, kw_only=True)
class _Terms:
    """What every question of a run is held to."""

    rules: Rules
    has_baseline: bool
    alarm_rate: float  # one question's share of the false alarms


def check_questions(rows: Rows, config: Config, rules: Rules, *, has_baseline: bool) -> tuple[list[Line], list[str]]:
    """A line for each question, and what is wrong with the questions as a set."""
    enforced = {title: own for title, own in rows.items() if own[0].setup.enforced}
    terms = _Terms(rules=rules, has_baseline=has_baseline, alarm_rate=FALSE_ALARM_RATE / max(1, len(enforced)))
    lines = []
    for title, own in rows.items():
        line = _counted(title, own, rules)
        lines.append(line)
        if title in enforced:
            _check_unjudged(line, own, rules)
            if question := config.question(own[0].setup.question, own[0].setup.level):
                _check_verdicts(line, [row for row in own if row.scored], question, terms)
    return lines, _problems(enforced, rules)


def _problems(enforced: Rows, rules: Rules) -> list[str]:
    judged: set[str] = set()
    for title, own in enforced.items():
        if any(row.scored for row in own):
            judged |= {title, own[0].setup.question}
    problems = []
    if not judged:
        problems.append("no deciding question judged anything; check the input, the backend and the questions' modes")
    for name in (*rules.fail_on, *rules.limits):
        if name not in judged:
            problems.append(f"{name} judged nothing, was not asked, or is in shadow mode")
    return problems


def _counted(title: str, rows: Sequence[Row], rules: Rules) -> Line:
    setup = rows[0].setup
    scored = [row for row in rows if row.scored]
    counting = [row for row in scored if setup.named or not row.setup.advisory]
    limit = rules.stated_limit(title=title, question=setup.question)
    if limit is None:
        limit = USUAL_FAIL_RATE
    return Line(
        question=title,
        counts=dict(Counter[str](row.setup.outcome for row in rows)),
        judged=len(scored),
        failing=sum(row.setup.outcome in rules.failing_outcomes for row in counting),
        limit=limit,
        allowed=math.floor(limit * len(scored) + 1e-9),
        calibrated=bool(scored) and all(row.setup.calibrated for row in scored),
        status="pass" if setup.enforced else "shadow",
    )


def _check_unjudged(line: Line, rows: Sequence[Row], rules: Rules) -> None:
    unjudged = [row for row in rows if row.setup.outcome in ("ERROR", "SKIPPED")]
    if rows[0].setup.level == "SESSION" and not rows[0].setup.named:
        unjudged = [row for row in unjudged if row.setup.error_code not in _OF_ONE_TURN]  # counted with that turn
    if not unjudged:
        return
    finding = f"{len(unjudged)} of its {len(rows)} checks went unjudged"
    if line.judged and len(unjudged) / len(rows) <= rules.max_unjudged:
        line.reasons.append(f"{finding}, which is allowed")
    elif line.judged:
        line.note("error", f"{finding}; see --max-unjudged")
    else:
        line.note("error", finding)


def _check_verdicts(line: Line, scored: Sequence[Row], question: Question, terms: _Terms) -> None:
    if scored:
        _check_fails(line, scored, question, terms.rules)
        _check_limit(line, scored, question, terms)
    elif question.calibrations and not (terms.has_baseline or terms.rules.accept_suite_change):
        line.note("error", "it is calibrated, but judged nothing. If that is meant, give --accept-suite-change")


def _check_fails(line: Line, scored: Sequence[Row], question: Question, rules: Rules) -> None:
    """The rules that look only at FAIL: --fail-on, and --uncertain pass."""
    any_fail_blocks = line.question in rules.fail_on or question.name in rules.fail_on
    if any_fail_blocks and line.counts.get("FAIL"):
        line.note("block", f"{line.counts['FAIL']} FAIL, and --fail-on allows none")
    cannot_fail = any(row.by_model and row.setup.fail_at is None for row in scored)
    if cannot_fail and (any_fail_blocks or rules.uncertain == "pass"):
        line.note("error", "its calibration has no fail_at, so nothing can FAIL; label more good items")


def _check_limit(line: Line, scored: Sequence[Row], question: Question, terms: _Terms) -> None:
    rules = terms.rules
    by_model = [row for row in scored if row.by_model]
    calibration = question.calibration_for(by_model[0].setup.model) if by_model else None
    decides_by_fails_alone = question.mode == "enforce_fail" and not scored[0].setup.named
    if calibration and line.calibrated:
        if line.limit > 0 and any(calibration.good):
            _allow_for_judge(line, by_model, calibration, terms)
    elif terms.has_baseline:
        # An uncalibrated judge's false flags would count against a limit. Against a baseline they cancel.
        is_stated = rules.stated_limit(title=line.question, question=question.name) is not None
        line.limited = rules.allow_uncalibrated or is_stated
    elif not (line.calibrated or rules.allow_uncalibrated or decides_by_fails_alone):
        line.note("error", NO_CALIBRATION + _why_not_calibrated(question, calibration))
        return
    if line.limited and line.failing > line.allowed:
        line.note("block", f"{line.failing} of {line.judged} are failing; at most {line.allowed} may be")


def _why_not_calibrated(question: Question, for_this_model: Calibration | None) -> str:
    if for_this_model:
        return ": the wording, policy or budget has changed, so `run` and `calibrate --write` with the same labels"
    models = ", ".join(calibration.model for calibration in question.calibrations)
    return f": it is for {models}" if models else ""


def _allow_for_judge(line: Line, rows: Sequence[Row], calibration: Calibration, terms: _Terms) -> None:
    """Allow as many failing checks as a release right at the limit would show, given the judge's measured error."""
    at_limit, outcomes = line.allowed, terms.rules.failing_outcomes
    alarm_rate = terms.alarm_rate / len(outcomes)  # if UNCERTAIN counts, there are two allowances to share it

    failing = allowance(rows, calibration, bad_items=at_limit, outcomes=outcomes, alarm_rate=alarm_rate)
    flags_if_all_were_bad = line.judged * failing.share_caught
    if failing.checks < flags_if_all_were_bad:
        line.allowed = failing.checks
    elif line.failing > at_limit or failing.share_caught <= 0.5:
        line.allowed = line.judged
        if not terms.has_baseline:
            line.note("error", f"with {len(rows)} checks, this judge cannot tell a bad release from a good one")

    # A judge that leaves many good items UNCERTAIN has a wide allowance, in which many FAILs could hide.
    outright = allowance(rows, calibration, bad_items=at_limit, outcomes=("FAIL",), alarm_rate=alarm_rate)
    fails, most_fails = line.counts.get("FAIL", 0), max(at_limit, outright.checks)
    if fails > most_fails and line.failing <= line.allowed:
        line.note("block", f"{fails} of {line.judged} FAIL outright; at most {most_fails} may")
