"""Which questions are put to which targets of a session."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from decision_eval.base.errors import ErrorCode, InputError
from decision_eval.questions.config import Config, Evaluator
from decision_eval.questions.model import Question
from decision_eval.questions.schema import suggestion
from decision_eval.state.targets import Memo, Target
from decision_eval.traces.model import Session

if TYPE_CHECKING:
    from decision_eval.sources.saved import SavedSessions


class Check(NamedTuple):
    target: Target
    question: Question


class Work(NamedTuple):
    """The checks that make up one result."""

    session: Session
    evaluator: Evaluator
    checks: Sequence[Check]


def for_session(session: Session, evaluator: Evaluator) -> Work:
    """Every turn and tool call, and the session itself."""
    memo = Memo()
    questions = _for_row(session, evaluator) if session.is_row else evaluator.questions
    by_turn = _turn_by_turn(session) if session.whole else session
    checks = [check for index in range(len(by_turn.turns)) for check in _turn(by_turn, index, questions, memo)]
    checks += [Check(Target(session, "SESSION", memo=memo), q) for q in questions if q.level == "SESSION"]
    return Work(by_turn, evaluator, checks or _no_call(by_turn, len(by_turn.turns) - 1, questions))


def for_trace(session: Session, evaluator: Evaluator, trace_id: str) -> Work:
    """A turn, and its tool calls if the evaluator asks about them."""
    memo = Memo()
    indices = _turns_of(session, trace_id)
    checks = [check for index in indices for check in _turn(session, index, evaluator.questions, memo)]
    return Work(session, evaluator, checks or _no_call(session, indices[-1], evaluator.questions))


def for_span(session: Session, evaluator: Evaluator, trace_id: str, span_id: str) -> Work:
    questions = [question for question in evaluator.questions if question.level == "TOOL_CALL"]
    for index in _turns_of(session, trace_id):
        turn = session.turns[index]
        if turn.unreadable or span_id in turn.plumbing_span_ids:
            return Work(session, evaluator, _no_call(session, index, questions))
        for place, call in enumerate(turn.tools):
            if span_id == call.span_id or span_id in call.twin_span_ids:
                target = Target(session, "TOOL_CALL", index, place)
                return Work(session, evaluator, [Check(target, question) for question in questions])
    raise InputError(
        f"span {span_id} is not a tool call of trace {trace_id}; target a tool span", ErrorCode.TARGET_NOT_FOUND
    )


def for_saved(saved: "SavedSessions", config: Config, chosen: Evaluator | None) -> Iterator[Work]:
    """Unless questions are chosen, a row is asked its own question, and anything else is asked `session`'s."""
    usual = chosen or config.evaluator("session")
    for session in saved:
        name = None if chosen else session.question
        known = (*config.names, *config.evaluator_names) if name else ()
        if not name:
            yield for_session(session, usual)
        elif name in known:
            yield for_session(session, config.evaluator(name))
        elif name.lower() in known:
            yield for_session(session, config.evaluator(name.lower()))
        else:  # not quoted: other tools' rows keep the user's own words under this key
            cure = f"put the request in `user`; {suggestion(name, config.names)}"
            problem = f"row {session.session_id}: `question` names no question; {cure}"
            saved.problems.append(InputError(problem, ErrorCode.UNKNOWN_QUESTION))


def _turn_by_turn(row: Session) -> Session:
    """In a row about its whole conversation, the earlier turns are not mere history: a PASS must cover them too."""
    last = row.turns[-1]
    earlier = (
        replace(
            turn,
            position=position,
            trace_id=last.trace_id,
            system=last.system,
            time=last.time,
            agent=last.agent,
            agent_version=last.agent_version,
            capture_hint=last.capture_hint,
        )
        for position, turn in enumerate(row.history, 1)
    )
    return replace(row, history=(), turns=(*earlier, *row.turns))


def _turns_of(session: Session, trace_id: str) -> list[int]:
    if indices := [index for index, turn in enumerate(session.turns) if turn.trace_id == trace_id]:
        return indices
    cure = "check that the agent is instrumented and its spans were saved (docs/traces.md)"
    raise InputError(f"trace {trace_id} has no agent, model or tool span; {cure}", ErrorCode.NO_CONTENT)


def _turn(session: Session, index: int, questions: Sequence[Question], memo: Memo) -> Iterator[Check]:
    target = Target(session, "TRACE", index, memo=memo)
    yield from (Check(target, question) for question in questions if question.level == "TRACE")
    about_calls = [question for question in questions if question.level == "TOOL_CALL"]
    if not about_calls:
        return
    if session.turns[index].unreadable:
        yield from _no_call(session, index, about_calls)
    for place in range(len(session.turns[index].tools)):
        target = Target(session, "TOOL_CALL", index, place, memo)
        yield from (Check(target, question) for question in about_calls)


def _no_call(session: Session, index: int, questions: Sequence[Question]) -> list[Check]:
    return [Check(Target(session, "TOOL_CALL", index), q) for q in questions if q.level == "TOOL_CALL"]


def _for_row(session: Session, evaluator: Evaluator) -> tuple[Question, ...]:
    """A row is one item, so it is asked one form of each question."""
    chosen: dict[str, Question] = {}
    for question in evaluator.questions:
        if question.name not in chosen or session.whole == (question.level == "SESSION"):
            chosen[question.name] = question
    turn = session.turns[-1]
    is_one_turn = len(session.turns) == 1 and not session.whole
    only_proposes = is_one_turn and not turn.spoken and turn.tools and turn.tools[-1].proposed
    about_calls = tuple(question for question in chosen.values() if question.level == "TOOL_CALL")
    if evaluator.name == "session" and only_proposes and about_calls:
        return about_calls  # there is no answer for the other default questions to judge
    return tuple(chosen.values())
