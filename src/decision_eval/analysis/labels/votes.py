"""Reading the labels that people gave, from sheets and from labelled rows."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from decision_eval.base.errors import InputError
from decision_eval.judging import checks
from decision_eval.questions.config import Config
from decision_eval.sources.files import file_source
from decision_eval.sources.finding import documents
from decision_eval.sources.rows import is_row, normal_keys, read_row, row_id
from decision_eval.sources.sheets import normal, read_table
from decision_eval.traces.values import as_list

_ID_COLUMNS = ("id", "record_id")
_LABEL_COLUMN = re.compile(r"(label|vote)(s|\W?\d+|[_\W].*)?|.*_label")  # label, votes, label2, label_ann, ann_label
_ABOUT_THE_LABEL = re.compile(r".*(_by|options?|notes?|choices|comments?)")  # label_by, label_notes


class Vote(NamedTuple):
    id: str  # of a record, or of a plain row
    label: str  # as typed
    place: str  # in its file
    question: str | None = None
    about: tuple[str, str] | None = None  # a record's `content` and `variant`, if the row came with the label


def votes_in(path: Path, config: Config) -> list[Vote]:
    is_json = path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    return list(_row_votes(path, config) if is_json else _sheet_votes(path))


def read_votes(paths: Sequence[Path], config: Config) -> list[Vote]:
    votes: list[Vote] = []
    for path in paths:
        found = votes_in(path, config)
        if not found:
            raise InputError(f"{path}: holds no labels; fill in its `label` column, or label the draw in `review`")
        votes += found
    return votes


def _holds_labels(heading: str) -> bool:
    return bool(_LABEL_COLUMN.fullmatch(heading)) and not _ABOUT_THE_LABEL.fullmatch(heading)


def _is_header(names: list[str]) -> bool:
    return any(name in _ID_COLUMNS for name in names) and any(map(_holds_labels, names))


def _sheet_votes(path: Path) -> Iterator[Vote]:
    for number, cells in read_table(path, _is_header):
        id_cell = next(text for heading, text in cells if heading in _ID_COLUMNS)
        name = id_cell.strip().lstrip("'")
        question = normal(dict(cells).get("question", "")).removesuffix(".session") or None
        for heading, text in cells:
            if _holds_labels(heading) and text.strip():
                yield Vote(id=name, label=text, place=f"{path}, row {number}", question=question)


def _row_votes(path: Path, config: Config) -> Iterator[Vote]:
    try:
        for line, document in documents(file_source(path)):
            if isinstance(document, InputError):
                raise InputError(f"line {line}: {document}")
            rows = document if isinstance(document, list) else [document]
            for row in rows:
                if isinstance(row, dict):
                    yield from _votes_of(normal_keys(row), f"{path}, line {line}", config)
    except InputError as error:
        raise InputError(f"{path}: {error}", error.code) from None


def _votes_of(row: dict[str, Any], place: str, config: Config) -> Iterator[Vote]:
    question = normal(str(row["question"])) if row.get("question") else None
    about = None
    if question and question in config.names and is_row(row):
        asked = checks.for_session(read_row(row), config.evaluator(question)).checks
        if asked:
            target = asked[-1].target  # a conversation's label is about its last turn
            about = (target.content, target.variant)
    for label in as_list(row.get("votes")) or [row.get("label")]:
        if label not in (None, ""):
            yield Vote(id=row_id(row), label=str(label), place=place, question=question, about=about)
