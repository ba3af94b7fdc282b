"""The routes that take labels, and the calibration that they end with."""

import shlex
from concurrent.futures import wait

from flask import Blueprint, abort, redirect, request, url_for
from werkzeug import Response

from decision_eval.analysis.rows import Row
from decision_eval.review.conversation import conversation_of
from decision_eval.review.labelling import LabelledMeanwhile
from decision_eval.review.queue import Item
from decision_eval.review.web.browse import entry_in
from decision_eval.review.web.pages import Addresses, loading, page, ready

routes = Blueprint("label", __name__, url_prefix="/label")
_PATIENCE = 0.05  # seconds that a page waits for the calibration


@routes.get("")
def next_item() -> Response:
    """With `more`, the draw goes on although the promise has its labels."""
    queue = ready(loading().queue)
    labels = ready(loading().labelling).labels()
    kind = request.args.get("kind")
    more = request.args.get("more")
    found = queue.first_open(kind, labels) if kind and more else queue.next_needed(labels, preferring=kind)
    return redirect(_address(found, more=more) if found else url_for(".calibration"), 303)


@routes.get("/<kind>/<int:number>")
def item(kind: str, number: int) -> str:
    queue = ready(loading().queue)
    labelling = ready(loading().labelling)
    run = ready(loading().shown).run
    labels = labelling.labels()
    drawn = _item(kind, number)
    conversation = conversation_of(run.by_record[drawn.rows[0].id], run)
    verdicts = [conversation.verdict(row.id) for row in drawn.rows]
    unlabelled = [index for index, row in enumerate(drawn.rows) if not labels.entry(row)]
    return page(
        "label.html",
        item=drawn,
        queue=queue,
        conversation=conversation,
        verdicts=verdicts,
        given=labels,
        current=request.args.get("ask", unlabelled[0] if unlabelled else None, type=int),
        needs=[need for need in queue.needs(labels) if need.kind == kind],
        # After a clash, the last label is the other tab's.
        undone=None if request.args.get("meanwhile") else queue.last_given(labels, preferring=drawn),
        file=labelling.file,
        more=request.args.get("more"),
        meanwhile=request.args.get("meanwhile"),
    )


@routes.post("/<kind>/<int:number>")
def give(kind: str, number: int) -> Response:
    drawn = _item(kind, number)
    label = request.form["label"]
    row = _row(drawn, request.form["record"])
    _check_label(row, label)
    return _saved(drawn, row, label)


@routes.post("/<kind>/<int:number>/skip")
def skip(kind: str, number: int) -> Response:
    ready(loading().labelling).skip(_item(kind, number).rows)
    return redirect(url_for(".next_item", kind=kind, more=request.args.get("more")), 303)


@routes.post("/undo")
def undo() -> Response:
    record_id = request.form["record"]
    drawn = ready(loading().queue).item_of(record_id) or abort(404)
    if request.form["seen"]:  # a label is taken back; otherwise a skip is
        return _saved(drawn, _row(drawn, record_id), "")
    ready(loading().labelling).skip(drawn.rows, skipped=False)
    return redirect(_address(drawn, more=request.args.get("more")), 303)


@routes.post("/browsing/<key>/<record_id>")
def give_while_browsing(key: str, record_id: str) -> Response:
    entry = entry_in(ready(loading().shown).run, key)
    label = request.form["label"]
    check = next((check for check in entry.checks if check.row.id == record_id), None) or abort(404)
    if label:
        _check_label(check.row, label)
    ready(loading().labelling).give_while_browsing(check.row, label)
    return redirect(Addresses().session(entry, check), 303)


@routes.get("/calibration")
def calibration() -> str:
    queue = ready(loading().queue)
    labelling = ready(loading().labelling)
    labels = labelling.labels()
    # These come first, since the calibration then takes the processor.
    needs = queue.needs(labels)
    undone = queue.last_given(labels)
    figures = loading().calibration(labels)
    wait([figures], _PATIENCE)
    command = ["decision-eval", "calibrate"]
    for path in labelling.file.paths():
        command += ["--labels", str(path)]
    return page(
        "calibration.html",
        figures=figures.result() if figures.done() else None,
        queue=queue,
        given=labels,
        needs=needs,
        undone=undone,
        command=shlex.join([*command, *loading().request.flags, "--write"]),
    )


def _item(kind: str, number: int) -> Item:
    items = ready(loading().queue).items.get(kind, [])
    return items[number - 1] if 0 < number <= len(items) else abort(404)


def _row(drawn: Item, record_id: str) -> Row:
    return next((row for row in drawn.rows if row.id == record_id), None) or abort(404)


def _check_label(row: Row, label: str) -> None:
    question = loading().request.scope.config.question(row.setup.question, row.setup.level)
    if question is None or label not in question.labels:
        abort(400)


def _saved(drawn: Item, row: Row, label: str) -> Response:
    more = request.args.get("more")
    try:
        ready(loading().labelling).give(row, label, seen=request.form["seen"])
    except LabelledMeanwhile:
        return redirect(_address(drawn, more=more, meanwhile="yes", ask=drawn.rows.index(row)), 303)
    return redirect(_address(drawn, more=more), 303)


def _address(drawn: Item, *, more: str | None, meanwhile: str | None = None, ask: int | None = None) -> str:
    return url_for(".item", kind=drawn.kind, number=drawn.number, more=more, meanwhile=meanwhile, ask=ask)
