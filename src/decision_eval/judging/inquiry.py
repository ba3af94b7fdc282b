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
from decision_eval.judging.why import FollowUp
from decision_eval.questions.model import Stage
from decision_eval.records.record import Record
from decision_eval.records.verdict import FLAGGED
from decision_eval.state.fields import read_field
from decision_eval.state.items import NOT_FOUND

_SHRINKS = 6


class Round(NamedTuple):
    queries: Sequence[Query]
    follow_up: bool = False  # the verdict is already made


Inquiry = Generator[Round, Sequence[Response], Record]


def inquire(planner: Planner, recorder: Recorder, *, explain: bool) -> Inquiry:
    target, posed, question = planner.target, recorder.posed, recorder.posed.question
    kind = planner.tool_kind(question)
    scoring = Scoring(target, question, kind)
    for stage in question.stages(kind) if has_something_to_ask(planner, posed) else ():
        if scoring.settled:
            break
        scoring.add(stage, (yield from _ask(planner, posed, stage)))
    record, found = recorder.scored(scoring.findings(), scoring.asked, planner.policy)
    if not explain or question.pointed_at == "nothing" or not _has_a_fault_to_find(record):
        return record

    assert recorder.profile
    follow_up = FollowUp(target, posed, recorder.profile, found, planner.policy)
    responses = (yield Round(follow_up.queries, follow_up=True)) if follow_up.queries else ()
    answered = [response for response in responses if isinstance(response, Answered)]
    return with_follow_up(record, follow_up.pointer(responses), answered)


def has_something_to_ask(planner: Planner, posed: Posed) -> bool:
    """Code settles a citation whose source is nowhere to be found."""
    if posed.question.fields[0] != "citations":
        return True
    return any(source.text != NOT_FOUND for source in read_field("citations", planner.target, planner.policy))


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
