"""What `calibrate` prints and writes."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from decision_eval.analysis.calibrate import Calibrated, items_of
from decision_eval.analysis.drift import snapshot
from decision_eval.analysis.labels import Labelled, is_current
from decision_eval.analysis.rows import current_rows
from decision_eval.analysis.stats import Estimate
from decision_eval.analysis.writeback import write_calibrations
from decision_eval.cli.output import say, table, warn
from decision_eval.errors import InputError
from decision_eval.questions.config import Config
from decision_eval.questions.model import Calibration
from decision_eval.sheets import as_cell
from decision_eval.store.protocol import Store
from decision_eval.store.record import Query
from decision_eval.verdict import Thresholds


def _text(estimate: Estimate | None, form: str = ".2f") -> str:
    return estimate.text(form) if estimate else "-"


def print_result(title: str, result: Calibrated) -> None:
    say(f"{title} on {result.model}: {result.labelled} labelled, {result.set_aside} set aside without a majority")
    say(f"  pass_at = {result.pass_at or 'none'}, fail_at = {result.fail_at or 'none'}")
    if result.pass_at:
        say(f"  With 95% confidence, at most {result.max_false_pass:.1%} of bad items PASS.")
    if result.fail_at:
        say(f"  With 95% confidence, at most {result.max_false_fail:.1%} of good items FAIL.")
    for warning in result.warnings:
        say(f"  ! {warning}")
    groups = {"one per session": result.independent, "all labelled": result.all_items, "cut states": result.cut_states}
    rates = [
        [
            name,
            sum(own.good),
            sum(own.bad),
            *(_text(share, ".1%") for share in (own.false_pass, own.false_fail, own.review)),
        ]
        for name, own in groups.items()
        if own.items
    ]
    if result.pass_at or result.fail_at:
        heads = ["", "good", "bad", "false pass", "false fail", "sent to review"]
        table(["", heads, *rates, "  Ranges are two-sided, so they can reach past the one-sided promise."], "  ")
    say("")
    measures = [
        ["agreement", _text(result.agreement, ".1%"), _text(result.labeller_agreement, ".1%")],
        ["kappa", _text(result.kappa), _text(result.labeller_kappa)],
        *(
            [name, _text(value), ""]
            for name, value in (("AUROC", result.auroc), ("Brier", result.brier), ("ECE", result.ece))
        ),
    ]
    table([["", "model against labels", "between labellers"], *measures, ""], "  ")
    matrix = [[truth, *said.values()] for truth, said in result.confusion.items() if any(said.values())]
    table([["labelled \\ model", *result.confusion], *matrix, ""], "  ")
    mistakes = [
        [m.id, m.session_id[:40], m.truth, m.label, f"{m.probability:.2f}", "evidence was cut" * m.evidence_truncated]
        for m in result.confident_mistakes
    ]
    if mistakes:
        table([["most confident mistakes", "session", "labelled", "model", "p", ""], *mistakes, ""], "  ")


def write_disputes(labelled: Mapping[str, Sequence[Labelled]], path: Path) -> None:
    """Filled in, the file serves as one more labeller's, and breaks the ties."""
    rows = [
        [entry.labelled_id, entry.question.name, "", " / ".join(entry.votes)]
        for own in labelled.values()
        for entry in own
        if entry.label is None
    ]
    if not rows:
        return
    lines = [["id", "question", "label", "disagreement"], *([as_cell(cell) for cell in row] for row in rows)]
    stem, copy = path.stem, 1
    while path.exists() and list(csv.reader(path.read_text("utf-8-sig", "replace").splitlines())) != lines:
        copy += 1  # it may hold someone's work
        path = path.with_stem(f"{stem}-{copy}")
    with path.open("w", encoding="utf-8-sig", newline="") as out:
        csv.writer(out).writerows(lines)
    warn(f"note: {len(rows)} items without a majority are set aside in {path}; label them, and add it to --labels")


def write_thresholds(
    results: Mapping[str, Calibrated],
    labelled: Mapping[str, Sequence[Labelled]],
    store: Store,
    config: Config,
    path: Path,
) -> None:
    rows = current_rows(store.records(Query()), config, results)
    calibrations, refused = {}, []
    for title, result in results.items():
        items = items_of(labelled[title])
        if result.pass_at is None and result.fail_at is None:
            refused.append(f"{title}: not written, since the labels support no threshold")
        elif not is_current(items[0].record, config):
            refused.append(f"{title}: not written, since the question has changed; `run` the sessions again")
        else:
            same = [
                row
                for row in rows[title]
                if row.scored
                and not row.setup.candidate
                and (row.setup.model, row.setup.fingerprint) == (result.model, result.fingerprint)
            ]
            at = Thresholds(result.pass_at, result.fail_at, True, result.trust_cut_states)
            calibrations[title] = Calibration(
                model=result.model or "",
                fingerprint=result.fingerprint,
                pass_at=result.pass_at,
                fail_at=result.fail_at,
                trust_cut_states=result.trust_cut_states,
                max_false_pass=result.max_false_pass,
                max_false_fail=result.max_false_fail,
                good=result.independent.good,
                bad=result.independent.bad,
                baseline=snapshot(same or [item.row for item in items], at),
            )
    if calibrations:
        write_calibrations(path, calibrations)
        warn(f"Wrote the calibration of {', '.join(calibrations)} to {path}.")
    if refused:
        raise InputError("\n".join(refused))
