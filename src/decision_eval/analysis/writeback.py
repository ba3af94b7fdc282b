"""Putting a calibration into the user's configuration file, with its comments and layout kept."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from decision_eval.questions.config import Config
from decision_eval.questions.model import Calibration


def write_calibrations(path: Path, calibrations: Mapping[str, Calibration]) -> None:
    """By each question's table name. The file is replaced only once the new text is known to load."""
    original = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
    document = tomlkit.parse(original.replace("\r\n", "\n"))
    for title, calibration in calibrations.items():
        values = calibration.model_dump(mode="json", exclude_none=True)
        table: Any = document
        for key in ("questions", *title.split("."), "calibration"):
            if key not in table:
                table[key] = (
                    tomlkit.inline_table() if isinstance(table, InlineTable) else tomlkit.table(key != "calibration")
                )
            table = table[key]
        for key in table.keys() - values.keys():
            del table[key]
        for key, value in values.items():
            if isinstance(value, dict):
                table[key] = tomlkit.inline_table()
                table[key].update(value)
            else:
                table[key] = value
    text = tomlkit.dumps(document)
    Config(tomllib.loads(text), path)
    real = path.resolve()
    draft = real.with_name(real.name + ".new")
    draft.write_text(text, "utf-8", newline="\r\n" if "\r\n" in original else "\n")
    if real.exists():
        draft.chmod(real.stat().st_mode)
    draft.replace(real)
