"""What release 0.1.0 wrote, in tests/data/format-1/, opens whole, and its labels still serve."""

import shutil
import sqlite3
from pathlib import Path

import pytest

from decision_eval import Judge
from decision_eval.sources.saved import SavedSessions
from tests.support.command import cli
from tests.support.judged_world import noisy, sheet
from tests.support.spans import ROOT, write


@pytest.fixture(autouse=True)
def as_the_release_left_it(server):
    shutil.copytree(ROOT / "tests/data/format-1", ".", dirs_exist_ok=True)
    with sqlite3.connect("decision-eval.db") as db:
        db.executescript(Path("store.sql").read_text())
    server.answer = noisy


def test_the_store_and_its_export_hold_the_same_records():
    assert cli("import", "export.csv", "--store", "other.db").status == 0
    stored, imported = (
        sorted(cli("export", "--store", name).out.splitlines()) for name in ("decision-eval.db", "other.db")
    )
    assert (len(stored), stored) == (len(sheet("export.csv")), imported)
    assert [cli(command).status for command in ("rescore", "report", "drift")] == [0, 0, 0]


def test_the_calibration_lapses_and_run_then_calibrate_with_the_same_labels_restores_it():
    calibrate = (
        "calibrate",
        "--labels",
        "labels.csv",
        "--max-false-pass",
        0.3,
        "--max-false-fail",
        0.3,
        "--write",
        "--json",
    )
    ran = cli("gate", "sessions.json", "-q", "groundedness", "--store", "other.db")
    assert (ran.status, "with the same labels" in ran.out) == (2, True)
    assert "the question has changed" in cli(*calibrate).err
    assert cli("run", "sessions.json", "-q", "groundedness").status == 0
    ran = cli(*calibrate)
    result = ran.json["questions"]["groundedness"]
    assert (ran.status, result["all_items"]["items"], result["left_out"]) == (0, len(sheet()), 0)
    assert Judge().turn("q", "a", questions="groundedness").records[0].calibrated
    assert "# Ours." in Path("decision-eval.toml").read_text()


def test_a_target_that_is_judged_again_counts_once():
    cli("run", "sessions.json", "-q", "groundedness")
    assert cli("rescore", "--json").json["questions"]["groundedness"]["records"] == len(sheet("export.csv"))


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ({}, "row-9374252fccd0c183"),
        ({"context": ["x", "y"]}, "row-2204dcff7ac46e8e"),
        ({"context": "['a b' 'c d']"}, "row-ca1ef1fa77f8b23f"),
    ],
)
def test_a_row_without_an_id_has_the_one_that_the_release_gave_it(row, name):
    [session] = SavedSessions().read([write("rows.jsonl", [{"user": "q", "answer": "a"} | row])])
    assert session.session_id == name
