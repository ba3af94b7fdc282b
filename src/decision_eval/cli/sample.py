"""`decision-eval sample`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from decision_eval.base.errors import InputError
from decision_eval.cli import options as o
from decision_eval.cli.output import print_json, raise_any, say, warn


def sample(
    paths: o.Paths,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = Path("labels.csv"),
    size: Annotated[int, typer.Option("--size", "-n", min=1, metavar="N", help="Turns, and as many tool calls.")] = 300,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed draws the same items first.")] = 0,
    question: o.Questions = None,
    since: o.Since = None,
    until: o.Until = None,
    session: o.Sessions = None,
    config: o.Config = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Draw turns for people to label, and write a CSV.

    One turn is drawn from each session in PATH, with a row for each of its deciding questions. Tool calls that no
    [tools] rule settled are drawn apart. The model's verdicts are hidden.
    """
    from decision_eval.analysis.rows import stored_rows
    from decision_eval.analysis.sample import draw, rows_at_hand, to_label, with_targets
    from decision_eval.analysis.sheet import sheet_rows, write_sheet
    from decision_eval.cli.inputs import read_saved

    if output.exists():
        raise InputError(f"{output} exists and may hold labels; move it, or give another --output")
    loaded, opened = o.stored(config=config, store=store)
    rows = stored_rows(opened, o.query(since=since, until=until, sessions=session), loaded, question or ())
    saved = read_saved(paths, loaded)
    at_hand = rows_at_hand(to_label(rows, loaded, named=bool(question)), saved, loaded)
    raise_any(saved.problems)
    drawn = with_targets(draw(at_hand, size, seed), saved, loaded)
    if not drawn:
        raise InputError("no stored probabilities belong to these sessions; `run` them first, with the same --store")
    sheet = sheet_rows(drawn, loaded.policy)
    with output.open("x", encoding="utf-8-sig", newline="") as out:
        write_sheet(sheet, out)
    counts = Counter(each.target.level for each in drawn)
    totals = {"turns": counts["TRACE"], "calls": counts["TOOL_CALL"], "sessions": counts["SESSION"]}
    if max(totals.values()) < size:
        warn(f"note: only {max(totals.values())} sessions have something to label, and each gives one item")
    if json:
        print_json({"output": str(output), "items": len(sheet), **totals, "ids": [row["id"] for row in sheet]})
    else:
        listed = " and ".join(f"{count} {name}" for name, count in totals.items() if count)
        say(f"Wrote {listed} to {output}, in {len(sheet)} rows.")
        say(f"Fill in `label` on each, then: decision-eval calibrate --labels {output}")
