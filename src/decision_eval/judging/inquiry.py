"""One question about one target, from the first request to the record.

An inquiry is a generator. It yields the queries that it needs answered and is sent their responses, so it holds the
logic while the scheduler holds the threads and the clock.
"""

from collections.abc import Generator, Sequence
from typing import NamedTuple

from decision_eval.base.errors import DecisionEvalError, StateTooLarge
from decision_eval.judging.planning import Planner
from decision_eval.judging.posing import MIN_BUDGET, Posed
from decision_eval.judging.queries import Answered, Query, Response, Shrink
from decision_eval.judging.recording import Recorder, with_follow_up
from decision_eval.judging.scoring import Asked, Scoring
from decision_eval.questions.model import Stage
from decision_eval.records.record import Record
from decision_eval.records.verdict import FLAGGED

_SHRINKS = 6


class Round(NamedTuple):
    queries: Sequence[Query]
    follow_up: bool = False  # the verdict is already made


Inquiry = Generator[Round, Sequence[Response], Record]


def inquire(planner: Planner, recorder: Recorder, *, explain: bool) -> Inquiry:
    target, posed = planner.target, recorder.posed
    question = posed.question
    scoring = Scoring(target, question, planner.tool_kind(question))
    for stage in planner.stages(question):
        if scoring.settled:
            break
        asked = yield from _ask(planner, posed, stage)
        scoring.add(stage, asked)
    record, found = recorder.scored(scoring.findings(), scoring.asked, planner.policy)
    if not explain or question.pointed_at == "nothing" or not _has_a_fault_to_find(record):
        return record

    from decision_eval.judging.why import FollowUp  # most first verdicts do without it

    assert recorder.profile
    follow_up = FollowUp(target, posed, recorder.profile, found, planner.policy)
    responses: Sequence[Response] = ()
    if follow_up.queries:
        responses = yield Round(follow_up.queries, follow_up=True)
    answered = [response for response in responses if isinstance(response, Answered)]
    return with_follow_up(record, follow_up.pointer(responses), answered)


def _ask(planner: Planner, posed: Posed, stage: Stage) -> Generator[Round, Sequence[Response], list[Asked]]:
    budget = posed.budget
    for _ in range(_SHRINKS):
        planned = planner.plan(posed, stage, budget)
        responses = yield Round([each.query for each in planned])
        for response in responses:
            if isinstance(response, DecisionEvalError):
                raise response.with_traceback(None)
        smaller = [response.budget for response in responses if isinstance(response, Shrink)]
        if not smaller:
            pairs = zip(planned, responses, strict=True)
            return [Asked(each.state, *response) for each, response in pairs if isinstance(response, Answered)]
        budget = min(smaller)
        if budget < MIN_BUDGET:
            break
    raise StateTooLarge


def _has_a_fault_to_find(record: Record) -> bool:
    """A PASS that only a cut held back has none."""
    held_pass = record.pass_at is not None and (record.p_pass or 0) >= record.pass_at
    return record.decides and record.outcome in FLAGGED and (record.outcome == "FAIL" or not held_pass)
