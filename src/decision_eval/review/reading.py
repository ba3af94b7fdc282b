"""Saved sessions and their stored records -> a run."""

from collections.abc import Iterator, Sequence
from functools import cache

from decision_eval.analysis.rows import Slimmer, require_rows
from decision_eval.base.errors import InputError
from decision_eval.records.record import Query, Record, timestamp
from decision_eval.records.review import Review
from decision_eval.review.entries import Check, Entry, entry_key, folded
from decision_eval.review.matching import Match, Matcher, all_targets
from decision_eval.review.opinions import SecondOpinion, by_session, is_surely_of, opinions_on
from decision_eval.review.run import Run
from decision_eval.review.scope import Scope
from decision_eval.review.shelf import Shelf
from decision_eval.sources.saved import SavedSessions
from decision_eval.state.targets import Target
from decision_eval.traces.model import Session, Turn
from decision_eval.traces.values import as_text

_OPENING = 200  # characters


class Reader:
    """Reads one session at a time, so that those read so far can be shown."""

    def __init__(self, paths: Sequence[str], scope: Scope, *, searchable: bool = False) -> None:
        self.saved = SavedSessions(scope.config.file.keep_attributes)
        self._paths = paths
        self._scope = scope
        self._searchable = searchable
        self._matcher = Matcher(scope.store, scope.config)
        self._slim = Slimmer()
        self._title = cache(scope.config.title)
        self._shelf = Shelf()
        self._entries: dict[str, Entry] = {}
        self._reviews: list[Review] = []
        self._opinions: list[SecondOpinion] = []
        self._assumed: dict[str, str] = {}
        self._repeats = 0

    def steps(self) -> Iterator[tuple[int, int]]:
        """After each session: how many are read, and of how many."""
        reviews = by_session(self._scope.store.reviews(self._scope.query))
        self.saved.read(self._paths)
        total = len(self.saved)
        wanted = set(self._scope.query.sessions)
        for done, session in enumerate(self.saved, 1):
            if not wanted or session.session_id in wanted:
                self._add(session, reviews.pop(session.session_id, []))
            yield done, total

    def read(self) -> Run:
        for _ in self.steps():
            pass
        return self.finished()

    def so_far(self) -> Run:
        ignored = (f"{name}: holds no spans and no rows" for name in self.saved.ignored)
        return Run(
            name=", ".join(self._paths),
            entries=sorted(self._entries.values(), key=lambda entry: entry.rank),
            config=self._scope.config,
            store=self._scope.store,
            shelf=self._shelf,
            reviews=list(self._reviews),
            opinions=list(self._opinions),
            problems=list(dict.fromkeys((*map(str, self.saved.problems), *ignored))),
            assumed=dict(self._assumed),
            repeats=self._repeats,
            limits=self._scope.limits,
            whole=False,
        )

    def finished(self) -> Run:
        run = self.so_far()
        run.whole = True
        run.strangers = self._matcher.strangers
        if any(entry.checks for entry in run.entries):
            return run
        if self.saved.problems and not run.entries:
            raise InputError("\n".join(run.problems[:20]))
        if self._scope.limits:
            require_rows(run.rows)  # its message points at the limits
        if not run.entries:
            raise InputError(f"{run.name}: holds no agent turn; `inspect` shows what is read (docs/traces.md)")
        cure = f"do `decision-eval run {' '.join(self._paths)}` first, with the same --store"
        raise InputError(f"none of these sessions has been judged; {cure}")

    def _add(self, session: Session, reviews: Sequence[Review]) -> None:
        targets = all_targets(session)
        whole = targets[-1]
        key = entry_key(session.session_id, whole.content, whole.variant, whole.turn.agent_version)
        if key in self._entries:
            self._repeats += 1
            return
        matches = self._matcher.matches(targets)
        in_scope = [match for match in matches if self._scope.holds(match.record)]
        unjudged = _unjudged(targets, matches, self._scope.query)
        if not in_scope and not unjudged:
            return
        turns = [target.turn for target in targets if target.level == "TRACE"]
        calls = [target.call for target in targets if target.call]
        entry = Entry(
            key=key,
            session_id=session.session_id,
            checks=[self._check(match) for match in in_scope],
            turns=len(turns),
            versions=tuple({turn.agent_version for turn in turns if turn.agent_version}),
            scenario=session.scenario,
            opening=(turns[0].user or "")[:_OPENING],
            unjudged_turns=unjudged,
            maybe_incomplete=session.maybe_incomplete,
            tools=tuple({call.name for call in calls}),
            failed_tools=tuple(call.name for call in calls if call.error is not None),
            text=_searched_text(session) if self._searchable else b"",
        )
        self._entries[key] = entry
        self._shelf.put(key, session)
        for record, target in in_scope:
            if not record.evidence and not record.variant:
                self._assumed[record.id] = target.evidence or target.variant
        if in_scope and reviews:
            self._add_reviews(entry, [match.record for match in matches], reviews)

    def _add_reviews(self, entry: Entry, records: Sequence[Record], reviews: Sequence[Review]) -> None:
        strangers = self._matcher.strangers_of(entry.session_id)
        own = [review for review in reviews if is_surely_of(review, own=records, strangers=strangers)]
        self._reviews += own
        self._opinions += opinions_on(entry, records, own, self._scope.config)

    def _check(self, match: Match) -> Check:
        record, target = match
        title = self._title(record.question, record.level)
        row = self._slim(record)
        if target.level == "SESSION":
            return Check(title, row, turn=None)
        if call := target.call:
            return Check(title, row, turn=target.turn_index + 1, call=target.call_index, tool=call.name)
        return Check(title, row, turn=target.turn_index + 1)


def _unjudged(targets: Sequence[Target], matches: Sequence[Match], query: Query) -> int:
    """How many turns lack a record that they should have, to go by the levels at which the session was judged."""
    levels = {match.record.level for match in matches}
    judged = {match.target.turn_index for match in matches}
    turns = [target.turn for target in targets if target.level == "TRACE" and target.turn_index not in judged]
    if levels == {"SESSION"}:
        return 0
    if levels and "TRACE" not in levels:
        turns = [turn for turn in turns if turn.tools]
    return sum(not turn.time or query.covers(timestamp(turn.time / 1e9)) for turn in turns)


def _searched_text(session: Session) -> bytes:
    """Without the system prompt, whose words would find every session."""
    texts = [session.session_id, session.scenario]
    for turn in (*session.history, *session.turns):
        texts += _texts(turn)
    return folded("\n".join(dict.fromkeys(filter(None, texts))))


def _texts(turn: Turn) -> Iterator[str | None]:
    yield from (turn.trace_id, turn.user, turn.spoken, *turn.documents, *turn.later_documents, *turn.prompt_context)
    for call in turn.tools:
        yield from (call.name, as_text(call.arguments), call.result, call.error)
