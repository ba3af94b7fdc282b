"""Both stores, and records on their way out and in."""

import json
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from decision_eval.records.record import Query, Record
from decision_eval.store import open_store
from decision_eval.store.protocol import Offer
from tests.support.command import cli
from tests.support.spans import ROOT, conversation, write
from tests.support.stand_in import Raw


@pytest.fixture(params=["sqlite", "dynamodb"])
def location(request, monkeypatch):
    if request.param == "dynamodb":
        request.getfixturevalue("cloud")
        return "dynamodb://records"
    return "decision-eval.db"


def record(number, session="s", day=1):
    when = f"2027-01-{day:02}T00:00:00.000Z"
    return Record(
        id=f"r{number}",
        session_id=session,
        level="TRACE",
        question="q",
        outcome="PASS",
        time=when,
        judged_at=when,
        fingerprint="f",
    )


def by_id(records):
    return sorted(records, key=lambda each: each["id"])


def test_the_first_answer_in_each_slot_stays_until_it_expires(location):
    store = open_store(location)
    assert store.settle([Offer("k", {"a": "1"}, None)]) == {"k": {"a": "1"}}
    both = {"k": {"a": "1", "b": "3"}, "new": {"a": "4"}}
    assert store.settle([Offer("k", {"a": "2", "b": "3"}, None), Offer("new", {"a": "4"}, None)]) == both
    store.settle([Offer("old", {"a": "1", "b": "1"}, time.time() - 5)])
    assert store.answers(["old", "k", "absent", "new"]) == both
    assert store.settle([Offer("old", {"a": "2"}, time.time() + 60)]) == store.answers(["old"]) == {"old": {"a": "2"}}


def test_more_states_than_one_batch_holds_are_all_settled_and_found(location):
    store = open_store(location)
    wanted = {f"k{n}": {"a": str(n)} for n in range(105)}
    assert store.settle([Offer(key, slots, None) for key, slots in wanted.items()]) == wanted
    assert store.answers(list(wanted)) == wanted


def test_records_are_read_by_time_and_session(location):
    store = open_store(location)
    store.put([record(n, f"s{n % 3}", 1 + n % 5) for n in range(60)] + [record(0, "s0")])
    assert len(list(store.records(Query()))) == 60
    window = Query("2027-01-02T00:00:00.000Z", "2027-01-04T00:00:00.000Z")
    assert {r.id for r in store.records(window)} == {f"r{n}" for n in range(60) if n % 5 in (1, 2)}
    assert len(list(store.records(window._replace(sessions=("s1",))))) == 8


def test_sqlite_pages_through_records_that_share_a_time():
    store = open_store("a.db")
    store.put([record(n, day=1 + n % 2) for n in range(9000)])
    assert Counter(r.id for r in store.records(Query())) == {f"r{n}": 1 for n in range(9000)}


@pytest.mark.slow
def test_dynamodb_is_never_scanned_and_writes_spread_over_the_index(server, cloud):
    cli("run", write("a.json", conversation(30)))
    for command in (
        ["export", "--since", "2026-01-01"],
        ["rescore", "--session", "s1"],
        ["sample", "a.json"],
        ["report"],
    ):
        assert cli(*command).status == 0
    assert "dynamodb:Scan" not in cloud.calls
    items = cloud.client("dynamodb").scan(TableName="records")["Items"]
    shards = Counter(item["shard"]["S"] for item in items if "shard" in item)
    assert max(shards.values()) / shards.total() < 0.1
    assert not any("expires" in item for item in items)


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_an_export_imports_whole_and_brings_its_answers(server, location, name):
    path = write("a.json", conversation(2, session='=HYPERLINK("x"), ü'))
    judged = cli("run", path, "--json", "--store", "first.db").lines
    paid = len(server.requests)
    cli("export", "--store", "first.db", "-o", name)
    assert ",=" not in Path(name).read_text()
    for _ in range(2):
        assert cli("import", name).status == 0
    assert by_id(cli("export").lines) == by_id(judged)
    assert [r["probabilities"] for r in cli("run", path, "--json").lines] == [r["probabilities"] for r in judged]
    assert len(server.requests) == paid


def test_an_export_that_other_tools_rewrote_still_imports(server):
    path = write("a.json", conversation(1))
    judged = cli("run", path, "--json", "--store", "first.db").lines
    rewritten = (r | {"time": r["time"].replace("T", " ").replace("Z", "+00:00"), "remarks": "x"} for r in judged)
    Path("a.jsonl").write_text("\n".join(json.dumps(record, sort_keys=True) for record in rewritten))
    assert cli("import", "a.jsonl", "--json").lines == judged == cli("run", path, "--json").lines


def test_a_damaged_line_or_a_later_format_is_reported_and_the_rest_imported():
    good = record(1).model_dump_json()
    Path("a.jsonl").write_text("\n".join([good[:-30], good, good.replace('"format":2', '"format":3')]))
    ran = cli("import", "a.jsonl")
    assert (ran.status, "line 1" in ran.err, "line 3: not a record (a later format" in ran.err) == (2, True, True)
    assert len(cli("export").lines) == 1


def test_format_1_still_opens():
    with sqlite3.connect("old.db") as db:
        db.executescript((ROOT / "tests/data/format-1.sql").read_text())
    lines = [json.loads(line) for line in (ROOT / "tests/data/format-1.jsonl").read_text().splitlines()]
    cli("import", ROOT / "tests/data/format-1.jsonl")
    for store in ("old.db", "decision-eval.db"):
        for read, written in zip(by_id(cli("export", "--store", store).lines), by_id(lines), strict=True):
            assert read.items() >= written.items()


def test_a_missing_store_is_an_error_and_is_not_created():
    assert (cli("export", "-o", "out.jsonl").status, list(Path().iterdir())) == (2, [])


def test_an_error_gives_way_to_a_later_verdict_and_never_replaces_one(server):
    path = write("a.json", conversation(1))
    for fault in (Raw(401), None):
        server.fault = lambda request, fault=fault: fault
        cli("run", path, "-q", "groundedness")
    assert [r["outcome"] for r in cli("export").lines] == ["ERROR", "PASS"]
    assert cli("rescore", "--json").json["questions"]["groundedness"]["before"] == {"PASS": 1}


def test_records_expire_only_when_the_user_says_so(server):
    open_store("decision-eval.db").put(
        [record(1).model_copy(update=dict.fromkeys(("time", "judged_at"), "2020-01-01T00:00:00.000Z"))]
    )
    for text, kept in (("", 2), ("retention_days = 30", 1)):
        Path("decision-eval.toml").write_text(text)
        cli("run", write("a.json", conversation(1)), "-q", "groundedness")
        assert len(cli("export").lines) == kept


@pytest.mark.slow
def test_a_run_over_10000_sessions_killed_twice_ends_with_each_record_once(server):
    for part in range(20):
        numbers = range(part * 500 + 1, part * 500 + 501)
        write(f"in/{part}.jsonl", [span for n in numbers for span in conversation(1, f"s{n}", n)])
    command = [sys.executable, "-m", "decision_eval", "run", "in", "-q", "groundedness", "--quiet"]
    for kill_after in (2500, 7000):
        with subprocess.Popen(command) as process:
            while len(server.requests) < kill_after and process.poll() is None:
                time.sleep(0.01)
            process.kill()
    assert len(server.requests) < 10_000
    subprocess.run(command, check=True)
    stored = Counter((r.session_id, r.outcome) for r in open_store("decision-eval.db").records(Query()))
    assert stored == {(f"s{n}", "PASS"): 1 for n in range(1, 10_001)}
    assert len(server.requests) <= 10_000 + 2 * 16  # only what was in flight at a kill is asked again


def test_export_does_not_write_text_under_a_spreadsheet_s_name(server):
    cli("run", write("a.json", conversation(1)))
    assert (cli("export", "-o", "out.xlsx").status, Path("out.xlsx").exists()) == (2, False)
