"""The routes that only show."""

from contextlib import suppress

from flask import Blueprint, abort, request

from decision_eval.base.errors import InputError
from decision_eval.review.conversation import conversation_of
from decision_eval.review.entries import Entry
from decision_eval.review.figures.changes import Changes
from decision_eval.review.labelling import Labels
from decision_eval.review.run import Run
from decision_eval.review.search import Filters
from decision_eval.review.sent import sent_for
from decision_eval.review.verdicts import Verdict
from decision_eval.review.web.pages import NotReady, Page, loading, page, ready

routes = Blueprint("browse", __name__)
_LISTED = 50  # on a page
_TURNS = 20  # likewise


@routes.get("/")
def overview() -> str:
    return page("overview.html", shown=ready(loading().shown))


@routes.get("/sessions")
def sessions() -> str:
    shown = ready(loading().shown)
    filters = Filters(**{name: request.args.get(name, "") for name in Filters._fields})
    return page("sessions.html", shown=shown, filters=filters, found=Page(shown.search.find(filters), _LISTED))


@routes.get("/sessions/<key>")
def session(key: str) -> str:
    run = ready(loading().shown).run
    conversation = conversation_of(entry_in(run, key), run)
    at = request.args.get("at")
    changes = loading().changes
    return page(
        "session.html",
        conversation=conversation,
        turns=Page(conversation.turns, _TURNS, holding=conversation.index_of(at) if at else 0),
        pair=changes.pairs.get(key) if changes else None,
        labels=_labels(),
        at=at,
    )


@routes.get("/sessions/<key>/state/<record_id>")
def state(key: str, record_id: str) -> str:
    run = ready(loading().shown).run
    if verdict := _verdict_in(run, key, record_id):
        return page("state.html", entry=run.by_key[key], verdict=verdict, sent=sent_for(verdict))
    changes = loading().changes or abort(404)
    verdict = _verdict_in(changes.baseline, key, record_id) or abort(404)
    return page("state.html", entry=None, verdict=verdict, sent=sent_for(verdict))


@routes.get("/questions/<title>")
def question(title: str) -> str:
    return page("question.html", figures=ready(loading().questions).get(title) or abort(404))


@routes.get("/judges")
def judges() -> str:
    shown = ready(loading().shown)
    return page("judges.html", shown=shown, opinions=Page(shown.judges.opinions, _LISTED))


@routes.get("/baseline")
def baseline() -> str:
    changes = _changes()
    return page(
        "baseline.html",
        changes=changes,
        worse=Page(changes.worse, _LISTED, name="worse"),
        better=Page(changes.better, _LISTED, name="better"),
    )


@routes.get("/baseline/<before>/<after>")
def pair(before: str, after: str) -> str:
    changes = _changes()
    both = changes.side_by_side(entry_in(changes.baseline, before), entry_in(changes.run, after))
    return page("pair.html", both=both, turns=Page(both.turns, _TURNS), pair=changes.pairs.get(after) or abort(404))


def _changes() -> Changes:
    if not loading().request.baseline:
        abort(404)
    return ready(loading().changes)


def entry_in(run: Run, key: str) -> Entry:
    if key not in run.by_key and not run.whole:
        raise NotReady
    return run.by_key.get(key) or abort(404)


def _verdict_in(run: Run, key: str, record_id: str) -> Verdict | None:
    if key not in run.by_key:
        return None
    return conversation_of(run.by_key[key], run).verdict(record_id)


def _labels() -> Labels | None:
    """A session can be read without them."""
    with suppress(InputError):
        if labelling := loading().labelling:
            return labelling.labels()
    return None
