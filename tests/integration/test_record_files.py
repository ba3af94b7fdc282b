"""Records as people and their tools save them, for `import` and as the gate's baseline."""

import csv
import gzip
import io
import json
import os
import re
import subprocess
from pathlib import Path

import openpyxl
import pytest

from decision_eval.store import record_files
from tests.support.command import cli
from tests.support.invocation import invoke
from tests.support.spans import conversation, event, write


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def exported_csv():
    return cli("export", "--format", "csv", "--store", "first.db").out


def as_workbook(_records):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for row in csv.reader(io.StringIO(exported_csv())):
        workbook.active.append(row)
    workbook.save(content)
    return content.getvalue()


def with_times(text):
    return re.sub(r",\d{4}-\d\d-\d\dT[\d:.]+Z", f",{text}", exported_csv()).encode()


FORMS = {
    "array.json": lambda records: json.dumps(records).encode(),
    "indented array.json": lambda records: json.dumps(records, indent=2).encode(),
    "spaced colons.json": lambda records: json.dumps(records, indent=2, separators=(",", " : ")).encode(),
    "each indented.jsonl": lambda records: "\n".join(json.dumps(record, indent=2) for record in records).encode(),
    "powershell array.json": lambda records: json.dumps(records, indent=4).replace("\n", "\r\n").encode("utf-16"),
    "powershell.jsonl": lambda records: as_lines(records).replace("\n", "\r\n").encode("utf-16"),
    "other times.jsonl": lambda records: as_lines(records).replace('Z"', '0000+00:00"').encode(),
    "array of log events.json": lambda records: json.dumps([{"unsaved_record": each} for each in records]).encode(),
    "marked.jsonl": lambda records: as_lines(records).encode("utf-8-sig"),
    "joined with their marks.jsonl": lambda records: b"".join(as_lines([each]).encode("utf-8-sig") for each in records),
    "joined to an array.jsonl": lambda records: as_lines([records[0], records[1:]]).encode(),
    "packed.JSONL.GZ": lambda records: gzip.compress(as_lines(records).encode()),
    "packed array.json.gz": lambda records: gzip.compress(json.dumps(records).encode()),
    "unpacked by the browser.jsonl.gz": lambda records: as_lines(records).encode(),
    "packed.csv.gz": lambda records: gzip.compress(exported_csv().encode()),
    "workbook.xlsx": as_workbook,
}
DAMAGED = {
    "wrapped.json": (lambda records: json.dumps({"records": records}).encode(), "no other object around them"),
    "wrapped, indented.json": (lambda records: json.dumps({"a": records}, indent=1).encode(), "no other object around"),
    "cut short.json": (lambda records: json.dumps(records, indent=1)[:-40].encode(), "not valid JSON"),
    "one item.json": (lambda records: json.dumps([*records, records[0] | {"outcome": "?"}]).encode(), "outcome: Input"),
    "commented.json": (lambda records: f"// v1\n{json.dumps(records, indent=1)}".encode(), "line 1: not valid JSON"),
    "format as text.jsonl": (lambda records: as_lines([records[0] | {"format": "2"}]).encode(), "format: Input"),
    "grouped.csv": (lambda records: exported_csv().replace(",27000,", ",27.000,").encode(), "state_tokens is 27.000"),
    "local times.csv": (lambda records: with_times("9/21/2026 14:13"), "time is 9/21/2026 14:13, not a time such as"),
    "days.csv": (lambda records: with_times("46286.59"), "time is 46286.59, not a time such as"),
    "start lost.jsonl": (lambda records: as_lines(records)[30:].encode(), "line 1: not a record"),
    "code page.jsonl": (lambda records: as_lines(records).replace("s1", "é").encode("cp1252"), "save it as UTF-8"),
    "cut short.jsonl.gz": (lambda records: gzip.compress(as_lines(records * 50).encode())[:-20], "broken gzip"),
}


@pytest.fixture
def records(server):
    write("a.json", conversation(3))
    return cli("run", "a.json", "--json", "--store", "first.db").lines


def by_id(records):
    return {record["id"]: record for record in records}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_records_and_the_same_decision(records, name):
    Path("clean.jsonl").write_text(as_lines(records))
    Path(name).write_bytes(FORMS[name](records))
    imported = cli("import", name, "--json", "--store", "other.db")
    assert (imported.status, by_id(imported.lines)) == (0, by_id(records))
    clean, other = (cli("gate", "a.json", "--baseline", baseline) for baseline in ("clean.jsonl", name))
    assert (other.status, other.out) == (0, clean.out)


@pytest.mark.parametrize("name", DAMAGED)
def test_a_file_that_cannot_be_read_whole_is_refused_with_its_cause(records, name):
    content, cause = DAMAGED[name]
    Path(name).write_bytes(content(records))
    for ran in (cli("import", name), cli("gate", "a.json", "--baseline", name)):
        assert (ran.status, cause in ran.err) == (2, True), ran.err


def test_a_folder_of_records_may_hold_a_readme_but_no_sessions(records):
    write("base/v1/records.jsonl", records)
    Path("base/README.md").write_text("The last release.")
    assert cli("gate", "a.json", "--baseline", "base").status == 0
    write("base/sessions.json", conversation(3))
    ran = cli("gate", "a.json", "--baseline", "base")
    assert (ran.status, "records or sessions, not both" in ran.err) == (2, True)


def test_a_store_under_any_name_serves_as_the_baseline(records):
    cli("run", "a.json", "--store", "released.store")
    assert cli("gate", "a.json", "--baseline", "released.store").status == 0


def test_records_from_a_pipe_are_refused_with_the_cure(records):
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        pipe.write(as_lines(records[:1]))
    ran = cli("gate", "a.json", "--baseline", f"/dev/fd/{reading}")
    os.close(reading)
    assert (ran.status, "save it to a file" in ran.err) == (2, True)


@pytest.mark.parametrize("line", ["y", "", '{"question": 1}'])
def test_an_endless_pipe_is_given_up(monkeypatch, line):
    monkeypatch.setattr(record_files, "_MOST_OTHER_LINES", 100)
    with subprocess.Popen(["yes", line], stdout=subprocess.PIPE) as endless:
        ran = cli("import", f"/dev/fd/{endless.stdout.fileno()}")
    assert (ran.status, "after 101 with no record" in ran.err) == (2, True)


def test_a_long_log_is_read_to_its_end_if_it_is_a_plain_file_or_records_keep_coming(records, monkeypatch):
    monkeypatch.setattr(record_files, "_MOST_OTHER_LINES", 100)
    Path("plain.log").write_text("START\n" * 200 + as_lines(records))
    Path("packed.gz").write_bytes(gzip.compress(as_lines(records).replace("\n", "\n" * 90).encode()))
    for name in ("plain.log", "packed.gz"):
        assert cli("import", name) == (0, f"Imported {len(records)} records.\n", "")


def test_the_functions_log_is_read_as_it_is(server, lambda_log, capsys, monkeypatch):
    Path("broken.db").write_text("no database")
    monkeypatch.setenv("DECISION_EVAL_STORE", "broken.db")
    invoke(event(conversation(1), "SESSION"))
    log = lambda_log.getvalue() + capsys.readouterr().out
    Path("function.log").write_text(log)
    assert '"_aws"' in log
    imported = f"Imported {log.count('unsaved_record')} records.\n"
    assert cli("import", "function.log", "--store", "other.db") == (0, imported, "")


def test_an_export_does_not_replace_the_store(records):
    assert cli("export", "--format", "jsonl", "--store", "first.db", "-o", "first.db").status == 2
    assert by_id(cli("export", "--store", "first.db").lines) == by_id(records)
