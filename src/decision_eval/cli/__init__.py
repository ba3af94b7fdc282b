"""The command line. Commands import the rest of the package only when they run, so that `--help` is quick."""

import gc
import os
import sys

import typer

from decision_eval.base.errors import unexpected
from decision_eval.cli import (
    batch,
    calibrate,
    doctor,
    drift,
    escalate,
    fetch,
    gate,
    init,
    inspect,
    probe,
    records,
    report,
    rescore,
    review,
    run,
    sample,
    version,
)
from decision_eval.cli.output import warn

app = typer.Typer(
    help="Judge agent traces with a decision model.\n\nExit status: 0 done, 1 blocked, 2 could not do the job.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.callback()(version.version_option)
_COMMANDS = (
    init.init,
    inspect.inspect,
    run.run,
    records.export,
    records.import_,
    rescore.rescore,
    sample.sample,
    calibrate.calibrate,
    gate.gate,
    probe.probe,
    review.review,
    report.report,
    drift.drift,
    fetch.fetch,
    escalate.escalate,
    batch.batch,
    doctor.doctor,
)
for _command in _COMMANDS:
    app.command(_command.__name__.rstrip("_"))(_command)


def main() -> None:
    """Status 1 means that the gate blocked, so no fault may end with it, as an uncaught exception would."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    gc.set_threshold(50_000)  # at the default of 700, a tenth of a batch's time goes to collecting
    try:
        app()
    except SystemExit as stop:
        blocked = isinstance(stop, gate.Blocked)
        sys.exit(2 if stop.code == 1 and not blocked else stop.code)
    except Exception as error:
        if os.environ.get("DECISION_EVAL_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        warn(f"error: {_described(error)}")
        sys.exit(2)


def _described(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'output'}: {error.strerror}"
    return str(unexpected(error))
