"""`decision-eval export` and `decision-eval import`"""

import sys
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Literal

import typer

from decision_eval.base.errors import InputError
from decision_eval.cli import options as o
from decision_eval.cli.output import MOST_PROBLEMS, say, warn

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".db", ".gz")


def export(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="[default: standard output]")
    ] = None,
    format: Annotated[
        Literal["jsonl", "csv"] | None, typer.Option(help="[default: by the file's name, or jsonl]")
    ] = None,
    question: o.Questions = None,
    since: o.Since = None,
    until: o.Until = None,
    session: o.Sessions = None,
    config: o.Config = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Write stored records out as JSON Lines or CSV."""
    from decision_eval.cli.inputs import refuse_to_overwrite
    from decision_eval.store.exchange import with_reviews
    from decision_eval.store.record_files import write_csv, write_json_lines

    as_csv = (format or _format_of(output)) == "csv"
    if as_csv and json and output is None:
        raise InputError("--json and CSV cannot share standard output; give --output")
    refuse_to_overwrite(inputs=(), outputs=[output], given={"config": config, "store": store})
    _, opened = o.stored(config=config, store=store)
    found = with_reviews(opened, o.query(since=since, until=until, sessions=session))
    records = (record for record in found if not question or record.question in question)
    first = list(islice(records, 1))  # so that a store that cannot be read empties no file
    write = write_csv if as_csv else write_json_lines
    if output is None:
        write(chain(first, records), sys.stdout)
        return
    encoding = "utf-8-sig" if as_csv else "utf-8"  # Excel needs the mark to read UTF-8
    with output.open("w", encoding=encoding, newline="") as out:
        write(chain(first, records), out)
    warn(f"Wrote {output}." if first else f"Wrote {output}, but no stored record matches.")


def _format_of(output: Path | None) -> str:
    suffix = output.suffix.lower() if output else ""
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{output}: export writes JSON Lines or CSV; end the name in .jsonl or .csv")
    return "csv" if suffix == ".csv" else "jsonl"


def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Exports, or logs that hold unsaved records.")],
    config: o.Config = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Read records into the store. Doing it twice changes nothing."""
    from decision_eval.records.record import Record
    from decision_eval.store.exchange import restore
    from decision_eval.store.record_files import read_records

    problems = []

    def readable() -> Iterator[Record]:
        for path in files:
            found = None
            for found in read_records(path):
                if isinstance(found, InputError):
                    problems.append(str(found))
                else:
                    yield found
            if found is None:
                problems.append(f"{path}: holds no records; give what `export` wrote, or a log with unsaved records")

    _, opened = o.stored(config=config, store=store, create=True)
    count = 0
    for record in restore(readable(), opened):
        count += 1
        if json:
            print(record.model_dump_json())
    show = warn if json else say
    show(f"Imported {count} records.")
    for problem in problems[:MOST_PROBLEMS]:
        warn(f"error: {problem}")
    if len(problems) > MOST_PROBLEMS:
        warn(f"error: and {len(problems) - MOST_PROBLEMS:,} more. The last is {problems[-1]}")
    if problems:
        raise typer.Exit(2)
