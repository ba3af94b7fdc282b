"""A piece of work with its records, and the result that they make."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from decision_eval.judging.checks import Work
from decision_eval.records.record import Record
from decision_eval.records.result import Result, combine, severity
from decision_eval.records.verdict import FLAGGED

if TYPE_CHECKING:  # the Lambda gives no reasons, so its cold start does without them
    from decision_eval.records.reason import Reason


class Judged(NamedTuple):
    work: Work
    records: Sequence[Record]  # one for each check, in order
    policy: str = ""

    def reasons(self) -> list["Reason"]:
        """For the flags that decide, the worst first."""
        from decision_eval.judging.reasons import reason_for  # the Lambda does without it

        pairs = zip(self.work.checks, self.records, strict=True)
        flagged = [(check, record) for check, record in pairs if record.decides and record.outcome in FLAGGED]
        flagged.sort(key=lambda pair: severity(pair[1]))
        return [reason_for(check.target, check.question, record, self.policy) for check, record in flagged]

    def result(self, *, whole_session: bool = True, with_reasons: bool = True) -> Result:
        session = self.work.session
        return combine(
            self.records,
            whole_session=whole_session and not session.is_row,
            maybe_incomplete=session.maybe_incomplete,
            reasons=self.reasons() if with_reasons else (),
        )
