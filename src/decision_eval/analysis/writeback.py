"""Putting calibrations into the user's configuration file, with its comments and layout kept."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT, InlineTable

from decision_eval.analysis.calibrate import Calibrated, items_of
from decision_eval.analysis.drift import snapshot
from decision_eval.analysis.labels import Labelled
from decision_eval.analysis.rows import Row, current_rows, traffic
from decision_eval.questions.calibration import Calibration
from decision_eval.questions.config import Config
from decision_eval.records.record import Query
from decision_eval.records.verdict import Thresholds
from decision_eval.store.protocol import Store


def write_thresholds(
    results: Mapping[str, Calibrated],
    labelled: Mapping[str, Sequence[Labelled]],
    store: Store,
    config: Config,
    path: Path,
) -> tuple[list[str], list[str]]:
    """The questions whose calibration was written, and the reason for each that was not."""
    judges = {(result.model, result.fingerprint) for result in results.values()}
    same = (record for record in traffic(store, Query()) if (record.model, record.fingerprint) in judges)
    rows = current_rows(same, config, results)
    calibrations, refused = {}, []
    for title, result in results.items():
        good_passed, _, _ = result.all_items.good
        if result.earlier_wording:
            refused.append(f"{title}: not written, since the question has changed; `run` the sessions again")
        elif result.pass_at is None or not good_passed:
            refused.append(f"{title}: not written, since the labels support no pass_at, and nothing could pass")
        else:
            in_traffic = [row for row in rows.get(title, ()) if row.by_model]
            seen = in_traffic or [item.row for item in items_of(labelled[title])]
            calibrations[title] = _calibration(result, seen)
    if calibrations:
        write_calibrations(path, calibrations)
    return list(calibrations), refused


def _calibration(result: Calibrated, seen: Sequence[Row]) -> Calibration:
    """`drift` will compare later records with those `seen` until now."""
    at = Thresholds(
        pass_at=result.pass_at, fail_at=result.fail_at, calibrated=True, trust_cut_states=result.trust_cut_states
    )
    return Calibration(
        model=result.model or "",
        fingerprint=result.fingerprint,
        pass_at=result.pass_at,
        fail_at=result.fail_at,
        trust_cut_states=result.trust_cut_states,
        max_false_pass=result.max_false_pass,
        max_escape=result.max_escape,
        max_false_fail=result.max_false_fail,
        good=result.independent.good,
        bad=result.independent.bad,
        baseline=snapshot(seen, at),
    )


def write_calibrations(path: Path, calibrations: Mapping[str, Calibration]) -> None:
    """By each question's table name. The file is replaced only once the new text is known to load."""
    original = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
    document = tomlkit.parse(original.replace("\r\n", "\n"))
    for title, calibration in calibrations.items():
        table = _table_for(_question_table(document, title), calibration.model)
        _fill(table, calibration.model_dump(mode="json", exclude_none=True))
    text = tomlkit.dumps(document)
    Config(tomllib.loads(text), path)  # raises if it does not load
    real = path.resolve()
    draft = real.with_name(real.name + ".new")
    draft.write_text(text, "utf-8", newline="\r\n" if "\r\n" in original else "\n")
    if real.exists():
        draft.chmod(real.stat().st_mode)
    draft.replace(real)


def _question_table(document: Any, title: str) -> Any:
    """It is made if it does not exist, in the style of the table around it."""
    table = document
    for key in ("questions", *title.split(".")):
        if key not in table:
            is_inline = isinstance(table, InlineTable)
            table[key] = tomlkit.inline_table() if is_inline else tomlkit.table(is_super_table=True)
        table = table[key]
    return table


def _table_for(question: Any, model: str) -> Any:
    """A question's `calibration` is one table, or an array with a table for each model."""
    new_table = tomlkit.inline_table if isinstance(question, InlineTable) else tomlkit.table
    if "calibration" not in question:
        question["calibration"] = new_table()
        return question["calibration"]
    written = question["calibration"]
    existing = written if isinstance(written, list) else [written]
    for table in existing:
        if table.get("model") == model:
            return table
    if not isinstance(written, list):  # a second model turns the table into an array
        first = new_table()
        _fill(first, written.unwrap())
        del question["calibration"]
        question["calibration"] = tomlkit.array() if isinstance(question, InlineTable) else tomlkit.aot()
        question["calibration"].append(first)
    tables = question["calibration"]
    tables.append(tomlkit.table() if isinstance(tables, AoT) else tomlkit.inline_table())
    return tables[-1]


def _fill(table: Any, values: Mapping[str, Any]) -> None:
    for key in table.keys() - values.keys():
        del table[key]
    for key, value in values.items():
        if isinstance(value, dict):
            table[key] = tomlkit.inline_table()
            table[key].update(value)
        else:
            table[key] = value
