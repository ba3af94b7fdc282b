"""Puts what blocks a release on the lines of the questions that show it, so that none of those says "pass"."""

from collections.abc import Sequence

from decision_eval.analysis.comparison import Comparison
from decision_eval.analysis.comparison.measures import NO_REPLY_SIGNS, OVERALL, had_no_reply
from decision_eval.analysis.gate.decision import Decision, Line
from decision_eval.analysis.rows import Row, Rows
from decision_eval.judging.in_code import FORBIDDEN


def note_blame(decision: Decision, rows: Rows) -> None:
    """It changes no decision: a line is marked only for what blocks already."""
    for line in decision.lines:
        if line.status == "shadow":
            continue
        own = rows[line.question]
        forbidden = sum(row.setup.in_code and row.setup.label == FORBIDDEN for row in own)
        if forbidden and decision.forbidden:
            line.note("block", f"{forbidden} FAIL for calling a forbidden tool")
        if decision.comparison:
            _note_changes(line, own, decision.comparison)


def _note_changes(line: Line, rows: Sequence[Row], comparison: Comparison) -> None:
    for change in comparison.regressions:
        if change.name == line.question:
            line.note("block", f"regression against the baseline (p={change.p_value:.2g})")
    if any(change.name == line.question for change in comparison.contributors):
        line.note("block", f"adds to the regression of {OVERALL}")

    without_reply = sum(map(had_no_reply, rows))
    if not without_reply:
        return
    finding = f"{without_reply} FAIL for having no reply"
    blamed = [*comparison.regressions, *comparison.contributors]
    if risen := [change.name for change in blamed if change.name in NO_REPLY_SIGNS]:
        line.note("block", f"{finding}; {' and '.join(risen)} rose")
    else:
        line.reasons.append(finding)
