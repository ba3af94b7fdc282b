"""`decision-eval calibrate`"""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from decision_eval.base.errors import InputError
from decision_eval.base.settings import DEFAULT_CONFIG, Settings
from decision_eval.cli import options as o
from decision_eval.cli.output import print_json, raise_any, warn


def calibrate(
    labels: Annotated[
        list[Path], typer.Option(metavar="FILE", help="A filled-in sheet, or labelled rows; repeatable.")
    ],
    max_false_pass: Annotated[
        float | None,
        typer.Option(min=1e-4, max=0.99, metavar="R", help="Share of bad items that may PASS. [default: 0.05]"),
    ] = None,
    max_escape: Annotated[
        float | None,
        typer.Option(
            min=1e-4, max=0.99, metavar="R", help="Share of all items that may be bad and PASS. [default: 0.01]"
        ),
    ] = None,
    max_false_fail: Annotated[
        float, typer.Option(min=1e-4, max=0.99, metavar="R", help="Share of good items that may FAIL.")
    ] = 0.05,
    write: Annotated[bool, typer.Option("--write", help="Put the thresholds in the configuration file.")] = False,
    disputes: Annotated[Path | None, typer.Option(metavar="FILE", help="Where items without a majority go.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="The model to calibrate. [default: the one used last]")
    ] = None,
    question: o.Questions = None,
    config: o.Config = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Measure questions against labels and pick thresholds.

    It promises --max-false-pass if 59 of the labels are bad, and otherwise --max-escape, which takes 299 labels.
    An option that you give demands its bound.
    """
    from decision_eval.analysis.calibrate import calibrate as measure
    from decision_eval.analysis.calibrate import items_of
    from decision_eval.analysis.disputes import write_disputes
    from decision_eval.analysis.labels import labelled_by_question
    from decision_eval.analysis.promises import Demand
    from decision_eval.analysis.writeback import write_thresholds
    from decision_eval.cli import calibration

    path = Path(Settings.read(config=config).config or DEFAULT_CONFIG).expanduser()
    if write and not path.exists():
        path.touch()
    loaded, opened = o.stored(config=config, store=store)
    labelled = labelled_by_question(labels, opened, loaded, question or (), model)
    if disputed := [entry for entry in chain(*labelled.values()) if entry.label is None]:
        stem = labels[0].name.partition(".")[0]
        sheet = write_disputes(disputed, disputes or Path(f"{stem}.disputes.csv"))
        cure = "label them, and add it to --labels"
        warn(f"note: {len(disputed)} items without a majority are set aside in {sheet}; {cure}")
    demand = Demand(max_false_pass=max_false_pass, max_escape=max_escape, max_false_fail=max_false_fail)
    results = {}
    for title, own in labelled.items():
        items = items_of(own)
        if not items:
            raise InputError(f"{title}: no labelled item has both a majority and probabilities; `run` or label more")
        results[title] = measure(own, items, demand)
    # Before printing, since a reader such as `head` may close the output.
    written, refused = write_thresholds(results, labelled, opened, loaded, path) if write else ([], [])
    if json:
        print_json({"questions": calibration.by_json_name(results)})
    else:
        calibration.print_results(results)
    if written:
        warn(f"Wrote the calibration of {', '.join(written)} to {path}.")
    raise_any(refused)
