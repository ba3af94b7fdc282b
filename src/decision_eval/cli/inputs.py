"""Saved sessions as the commands open them, with their notes on standard error."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from decision_eval.base.errors import ConfigError
from decision_eval.base.settings import Given, Settings
from decision_eval.cli.output import warn
from decision_eval.questions.config import Config
from decision_eval.records.record import Record
from decision_eval.sources.notes import reading_notes
from decision_eval.sources.saved import SavedSessions

if TYPE_CHECKING:
    from decision_eval.judging.saved import SavedJudging


def read_saved(paths: Sequence[str], config: Config) -> SavedSessions:
    saved = SavedSessions(config.file.keep_attributes).read(paths)
    print_reading_notes(saved)
    return saved


def print_reading_notes(saved: SavedSessions) -> None:
    for note in reading_notes(saved):
        warn(f"note: {note}")


def saved_judging(
    settings: Settings, paths: Sequence[str], *, questions: Sequence[str] | None, evaluator: str | None
) -> "SavedJudging":
    from decision_eval.judging.pipeline import Pipeline
    from decision_eval.judging.saved import SavedJudging

    pipeline = Pipeline(settings)
    chosen = pipeline.config.chosen(questions, evaluator)
    return SavedJudging(pipeline, read_saved(paths, pipeline.config), chosen, _print_unsaved)


def refuse_to_overwrite(*, inputs: Iterable[str | Path | None], outputs: Iterable[Path | None], given: Given) -> None:
    """An output may not be an input, the store or the configuration, or lie in a folder that is an input."""
    kept = [*inputs, given.get("config"), given.get("store")]
    with suppress(ConfigError):  # the command reports wrong settings in its own way
        settings = Settings.read(config=given.get("config"), store=given.get("store"))
        kept += [settings.config, settings.store]
    places = [Path(each).expanduser().resolve() for each in kept if each]
    for output in filter(None, outputs):
        if any(output.resolve().is_relative_to(place) for place in places):
            raise ConfigError(f"{output} is, or lies within, an input of this command; write to another place")


def _print_unsaved(records: Sequence[Record]) -> None:
    for record in records:
        print(f'{{"unsaved_record":{record.model_dump_json()}}}', file=sys.stderr)
