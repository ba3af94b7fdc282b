"""One self-contained page about a run, to attach to a CI job."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from decision_eval.analysis.labels import Labelled
from decision_eval.review.conversation import Step, conversation_of
from decision_eval.review.entries import TROUBLE, UNJUDGED, Check, Entry
from decision_eval.review.figures.changes import Changes, SideBySide, TurnPair, changes_from
from decision_eval.review.figures.judges import judges_in
from decision_eval.review.figures.overview import Overview, overview_of
from decision_eval.review.figures.questions import question_figures
from decision_eval.review.rendering import render
from decision_eval.review.run import Run

MOST_SHOWN = 100  # sessions
MOST_LISTED = 2000  # sessions, including those shown; also scenarios that changed
MOST_SIDE_BY_SIDE = 10
MOST_EXPLANATIONS = 100
_SHORT_SESSION = 30  # turns; of a longer one, only those in trouble and the one before each are shown
_MOST_CHARACTERS = 10_000_000  # of shown sessions; the one that passes this is the last


@dataclass
class _Anchors:
    """The report's `Links`."""

    shown: set[str] = field(default_factory=set)  # the keys of sessions
    pairs: set[str] = field(default_factory=set)

    def session(self, entry: Entry, check: Check | None = None) -> str | None:
        if entry.key not in self.shown:
            return None
        if check and check.row.setup.outcome in TROUBLE:
            return f"#{check.row.id}"
        return f"#session-{entry.key}"

    def sessions(self, **filters: str | None) -> None:
        return None

    def question(self, title: str) -> str:
        return f"#question-{title}"

    def pair(self, before: Entry, after: Entry) -> str | None:
        return f"#pair-{after.key}" if after.key in self.pairs else self.session(after)

    def state(self, entry: Entry, check: Check) -> None:
        return None

    def whole_text(self) -> None:
        return None


def report_page(
    run: Run, *, baseline: Run | None, labelled: Mapping[str, Sequence[Labelled]], by: Sequence[str]
) -> str:
    questions = question_figures(run, labelled, by)
    overview = overview_of(run)
    anchors = _Anchors()
    changes = changes_from(baseline, run) if baseline else None
    troubled = _troubled(run, overview)
    shown = _shown(run, troubled, overview, anchors)
    rest = [entry for entry in troubled if entry.key not in shown]
    room = max(0, MOST_LISTED - len(shown))
    return render(
        "report.html",
        links=anchors,
        made=time.time(),
        run=run,
        overview=overview,
        questions=questions,
        judges=judges_in(run),
        changes=changes,
        side_by_side=_side_by_side(changes, anchors) if changes else [],
        troubled=len(troubled),
        shown=[(entry, shown[entry.key]) for entry in run.entries if entry.key in shown],
        listed=rest[:room],
        left_out=len(rest[room:]),
        fails_left_out=sum(entry.counts()["FAIL"] for entry in rest[room:]),
        most_listed=MOST_LISTED,
        most_explanations=MOST_EXPLANATIONS,
    )


def _troubled(run: Run, overview: Overview) -> list[Entry]:
    """Of the checks that decide nothing, errors count; their flags do only in a run where nothing decides."""
    telling = TROUBLE if overview.trust.level == "shadow" else ("ERROR",)

    def needs_a_look(entry: Entry) -> bool:
        return entry.outcome in (*TROUBLE, UNJUDGED) or any(kind.outcome in telling for kind in entry.kinds)

    return list(filter(needs_a_look, run.entries))


def _shown(run: Run, troubled: Sequence[Entry], overview: Overview, anchors: _Anchors) -> dict[str, str]:
    """The examples that the overview points at, then the worst of the rest, as HTML by key."""
    examples = [fault.entry for fault in (*overview.faults, *overview.errors)]
    shown: dict[str, str] = {}
    size = 0
    for entry in dict.fromkeys((*examples, *troubled[:MOST_SHOWN])):
        if entry not in examples and (len(shown) >= MOST_SHOWN or size > _MOST_CHARACTERS):
            break
        conversation = conversation_of(entry, run)
        turns = [conversation.turns[index] for index in _worth_showing(conversation.turns)]
        shown[entry.key] = render("report_session.html", links=anchors, run=run, conversation=conversation, turns=turns)
        size += len(shown[entry.key])
    anchors.shown.update(shown)
    return shown


def _worth_showing(turns: Sequence[Step]) -> list[int]:
    if len(turns) <= _SHORT_SESSION:
        return list(range(len(turns)))
    troubled = [index for index, turn in enumerate(turns) if turn.has_trouble]
    before_each = [index - 1 for index in troubled if index > 0]
    return sorted({0, *troubled, *before_each})


def _side_by_side(changes: Changes, anchors: _Anchors) -> list[tuple[SideBySide, list[TurnPair]]]:
    found = []
    for pair in changes.worse[:MOST_SIDE_BY_SIDE]:
        both = changes.side_by_side(pair.before[0], pair.after[0])
        turns = both.turns
        if len(turns) > _SHORT_SESSION:
            turns = [turns[index] for index in _worth_showing(both.after.turns)]
        found.append((both, turns))
        anchors.pairs.add(pair.after[0].key)
    return found
