"""Drawing turns and calls for people to label. The draw is uniform, as the promises of `calibrate` require."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from decision_eval.analysis.rows import Row, Rows, one_per_group, target_key
from decision_eval.judging import checks
from decision_eval.questions.config import Config, Evaluator
from decision_eval.questions.model import Question
from decision_eval.state.targets import Level, Target
from decision_eval.traces.model import Session

_LEVELS: tuple[Level, ...] = ("TRACE", "TOOL_CALL", "SESSION")


class Drawn(NamedTuple):
    """One target, to be read once and labelled for each of its questions."""

    target: Target
    questions: list[tuple[Question, Row]]


def to_label(rows: Rows, config: Config, *, named: bool) -> list[Row]:
    """Those that a model judged. Unless questions were `named`, only of questions that a calibration makes decide."""
    every: list[Row] = []
    wanted: list[Row] = []
    for own in rows.values():
        judged = [row for row in own if row.by_model]
        every += judged
        if judged and (named or _is_worth_labelling(judged[0], config)):
            wanted += judged
    return wanted or every


def _is_worth_labelling(row: Row, config: Config) -> bool:
    question = config.question(row.setup.question, row.setup.level)
    optional = question is not None and question.level == "SESSION" and question.mode == "enforce_fail"
    return not row.setup.shadow and not optional


def draw(rows: Iterable[Row], size: int, seed: int) -> list[list[Row]]:
    """For turns, then for calls, then for sessions: `size` sessions, one target of each, and that target's rows.

    A larger size with the same seed keeps the earlier draw, so labels can be added to.
    """
    by_target: dict[object, list[Row]] = {}
    for row in rows:
        by_target.setdefault(_identity(row), []).append(row)
    drawn = []
    for level in _LEVELS:
        independent = one_per_group((own[0] for own in by_target.values() if own[0].setup.level == level), seed)
        independent.sort(key=lambda row: target_key((seed, row.group)))
        drawn += [by_target[_identity(row)] for row in independent[:size]]
    return drawn


def _identity(row: Row) -> tuple[object, ...]:
    return row.setup.level, row.target, row.place.variant, row.setup.agent_version


def rows_at_hand(rows: Iterable[Row], sessions: Iterable[Session], config: Config) -> list[Row]:
    """The rows that are about these very sessions, and not about others that had their ids."""
    by_id = {row.id: row for row, _ in _located(rows, sessions, config)}
    return list(by_id.values())


def with_targets(drawn: Sequence[Sequence[Row]], sessions: Iterable[Session], config: Config) -> list[Drawn]:
    first_rows = [own[0] for own in drawn]
    targets = {row.id: target for row, target in _located(first_rows, sessions, config)}
    found = []
    for own in drawn:
        if own[0].id not in targets:
            continue
        questions = []
        for row in own:
            if question := config.question(row.setup.question, row.setup.level):
                questions.append((question, row))
        found.append(Drawn(targets[own[0].id], questions))
    return found


def _located(rows: Iterable[Row], sessions: Iterable[Session], config: Config) -> Iterator[tuple[Row, Target]]:
    """Each row that is about one of the sessions, with its target there."""
    by_session: dict[str, list[Row]] = {}
    for row in rows:
        by_session.setdefault(row.session, []).append(row)
    for session in sessions:
        by_level: dict[Level, dict[int, Target]] = {}
        for row in by_session.get(session.session_id, ()):
            question = config.question(row.setup.question, row.setup.level)
            if question is None:
                continue
            if question.level not in by_level:
                by_level[question.level] = _targets_by_key(session, question)
            target = by_level[question.level].get(row.target)
            if target and _is_same_variant(row, target):
                yield row, target


def _targets_by_key(session: Session, question: Question) -> dict[int, Target]:
    targets = (check.target for check in checks.for_session(session, Evaluator("", (question,))).checks)
    return {target_key((*target.ids, target.content)): target for target in targets}


def _is_same_variant(row: Row, target: Target) -> bool:
    """A record of format 1 has neither a variant nor a digest of its evidence."""
    if row.setup.agent_version != target.turn.agent_version:
        return False
    return row.place.variant in ("", target.variant) and row.evidence in ("", target.evidence)
