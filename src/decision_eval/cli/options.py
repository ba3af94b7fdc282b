"""Arguments that several commands share."""

import re
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from decision_eval.base.errors import InputError
from decision_eval.base.settings import Settings

if TYPE_CHECKING:
    from decision_eval.questions.config import Config as Configuration
    from decision_eval.records.record import Query
    from decision_eval.store.protocol import Store as OpenStore

_SECONDS_IN = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PATH = "Trace files, folders, s3:// prefixes or JSON Lines of rows."
_TIME = "A date, an ISO time, or an age such as 36h or 7d."
Paths = Annotated[list[str], Argument(metavar="PATH...", help=_PATH, show_default=False)]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
Questions = Annotated[
    list[str] | None, Option("--question", "-q", metavar="NAME", help="Only this question; repeatable.")
]
Evaluator = Annotated[str | None, Option(metavar="NAME", help="Ask this evaluator's questions. [default: session]")]
Config = Annotated[
    str | None, Option(metavar="FILE", help="The TOML file. [default: decision-eval.toml, if it exists]")
]
Store = Annotated[
    str | None, Option(metavar="WHERE", help="A SQLite file or dynamodb://TABLE. [default: decision-eval.db]")
]
Since = Annotated[str | None, Option(metavar="TIME", help=f"Traces from this time on. {_TIME}")]
Until = Annotated[str | None, Option(metavar="TIME", help="Traces before this time.")]
Sessions = Annotated[list[str] | None, Option("--session", metavar="ID", help="Only this session; repeatable.")]
Baseline = Annotated[
    str | None, Option(metavar="PATH", help="The last release's sessions or records, to compare with.")
]
Labels = Annotated[list[Path] | None, Option(metavar="FILE", help="A filled-in sheet, or labelled rows; repeatable.")]


def seconds(text: str) -> float:
    """A time without a zone is UTC."""
    if age := re.fullmatch(r"(\d{1,6})\s*([mhdw])", text.strip().lower()):
        count, unit = age.groups()
        return max(0.0, time.time() - int(count) * _SECONDS_IN[unit])
    try:
        moment = datetime.fromisoformat(text.strip().upper().replace("/", "-"))
    except ValueError:
        raise InputError(
            f"{text!r} is not a time; write 2027-01-31, 2027-01-31T09:00+01:00, or an age like 36h"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def query(*, since: str | None, until: str | None, sessions: list[str] | None) -> "Query":
    from decision_eval.records.record import Query, timestamp

    start = timestamp(seconds(since)) if since else None
    end = timestamp(seconds(until)) if until else None
    if start and end and start >= end:
        raise InputError("--since is not before --until")
    return Query(since=start, until=end, sessions=tuple(dict.fromkeys(sessions or ())))


def stored(*, config: str | None, store: str | None, create: bool = False) -> "tuple[Configuration, OpenStore]":
    """For commands that need no backend."""
    from decision_eval.questions.config import Config
    from decision_eval.store import open_store

    settings = Settings.read(config=config, store=store)
    loaded = Config.load(settings.config)
    return loaded, open_store(settings.store, loaded.file.retention_days, create=create)
