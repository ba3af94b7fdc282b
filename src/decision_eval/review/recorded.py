"""Records alone -> a run, which has verdicts and no text."""

from collections import deque
from collections.abc import Mapping, Sequence

from decision_eval.analysis.baseline import recorded_rows
from decision_eval.analysis.comparison.runs import Case, cases_of
from decision_eval.analysis.rows import Row, current_rows, require_rows
from decision_eval.base.errors import InputError
from decision_eval.records.record import Query
from decision_eval.review.calibrated import Restater
from decision_eval.review.entries import Check, Entry, entry_key
from decision_eval.review.opinions import by_session, opinions_on
from decision_eval.review.reading import Reader
from decision_eval.review.run import Run
from decision_eval.review.scope import Scope


def read_store(scope: Scope) -> Run:
    """Every current record."""
    restated = map(Restater(scope.config), scope.store.records(scope.query))
    entries = _entries_of(require_rows(current_rows(restated, scope.config, scope.questions)))
    reviews = list(scope.store.reviews(scope.query))
    reviews_by_session = by_session(reviews)
    opinions = []
    for entry in entries:
        if own := reviews_by_session.get(entry.session_id):
            records = scope.store.records(Query(sessions=(entry.session_id,)))
            opinions += opinions_on(entry, records, own, scope.config)
    return Run(
        name="the store",
        entries=entries,
        config=scope.config,
        store=scope.store,
        reviews=reviews,
        opinions=opinions,
        limits=scope.limits,
    )


def read_baseline(location: str, scope: Scope) -> Run:
    """The records of an earlier run, or else saved sessions. The range of time and the sessions chosen do not apply."""
    try:
        rows = recorded_rows(location, scope.config)
        if rows is None:
            return Reader([location], Scope(config=scope.config, store=scope.store, questions=scope.questions)).read()
    except InputError as error:
        raise InputError(f"the baseline: {error}", error.code) from None
    return Run(name=location, entries=_entries_of(rows), config=scope.config, store=None)


def _entries_of(rows: Mapping[str, Sequence[Row]]) -> list[Entry]:
    """Each case is dropped as its entry is made, so that a million rows are not held twice."""
    cases = deque(cases_of(rows))
    entries = []
    while cases:
        entries.append(_entry_of(cases.popleft()))
    return sorted(entries, key=lambda entry: entry.rank)


def _entry_of(case: Case) -> Entry:
    rows = [row for _, row in case.rows]
    return Entry(
        key=entry_key(rows[0].id),
        session_id=case.session,
        checks=[Check(title, row, turn=row.place.turn) for title, row in case.rows],
        # A record of format 1 does not number its turn.
        turns=len(case.turns) or len({row.target for row in rows if row.setup.level == "TRACE"}),
        versions=tuple({row.setup.agent_version for row in rows if row.setup.agent_version}),
        scenario=rows[0].place.scenario,
    )
