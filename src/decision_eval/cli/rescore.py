"""`decision-eval rescore`"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from decision_eval.cli import options as o
from decision_eval.cli.output import print_json, say, table

if TYPE_CHECKING:
    from decision_eval.analysis.rescore import Rescored
    from decision_eval.analysis.rows import Row
    from decision_eval.records.verdict import Outcome


def rescore(
    pass_at: Annotated[
        float | None, typer.Option(min=1e-9, max=1, metavar="P", help="[default: as configured now]")
    ] = None,
    fail_at: Annotated[
        float | None, typer.Option(min=1e-9, max=1, metavar="P", help="[default: as configured now]")
    ] = None,
    question: o.Questions = None,
    each: Annotated[bool, typer.Option("--each", help="List each record's new outcome, not the totals.")] = False,
    since: o.Since = None,
    until: o.Until = None,
    session: o.Sessions = None,
    config: o.Config = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Show what other thresholds would have done.

    No model is called and no record is changed.
    """
    from decision_eval.analysis.rescore import outcomes, totals
    from decision_eval.analysis.rows import stored_rows

    loaded, opened = o.stored(config=config, store=store)
    rows = stored_rows(opened, o.query(since=since, until=until, sessions=session), loaded, question or ())
    after = {title: outcomes(own, loaded, pass_at=pass_at, fail_at=fail_at) for title, own in rows.items()}
    if each:
        for title, own in rows.items():
            _print_each(title, own, after[title], json=json)
        return
    found = {title: totals(own, after[title]) for title, own in rows.items()}
    if json:
        print_json({"questions": found})
    else:
        _print_totals(found)


def _print_each(title: str, rows: "Sequence[Row]", after: Sequence[str], *, json: bool) -> None:
    for row, outcome in zip(rows, after, strict=True):
        was = row.setup.outcome
        line = {"id": row.id, "session_id": row.session, "question": title, "was": was, "outcome": outcome}
        if json:
            print_json(line)
        else:
            say("  ".join(line.values()))


def _print_totals(found: "dict[str, Rescored]") -> None:
    shown: tuple[Outcome, ...] = ("PASS", "UNCERTAIN", "FAIL", "NOT_APPLICABLE")
    rows: list[list[object]] = [["Question", *shown, "changed"]]
    for title, own in found.items():
        moves = [f"{own.before[outcome]} -> {own.after[outcome]}" for outcome in shown]
        rows.append([title, *moves, own.changed])
    table(rows)
