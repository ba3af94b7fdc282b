"""Each command, the Python API and the Lambda on a release and on ten times as much; then a million records."""

import gzip
import json
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import COMMAND, backend, heading, measure, row
from decision_eval.records.record import Query, timestamp
from decision_eval.store import open_store
from tests.support import spans
from tests.support.judged_world import save, sheet
from tests.support.truthful import release

API = "from decision_eval import Judge;j=Judge(store='api.db');"
CALIBRATION = '[questions.groundedness.calibration]\nmodel="jev-1.14.0"\nfingerprint="{}"\npass_at=0.7\nfail_at=0.6\n'
BASELINE = 'baseline={until="2020-01-01T00:00:00.000Z",values=[9,9,9,9,9,9,9,9,9,9],flagged=9,truncated=0}\n'


INVOKE_EACH = """
import json, pathlib
from decision_eval.handler import lambda_handler
for path in pathlib.Path("in").iterdir():
    event = {"evaluationLevel": "SESSION", "evaluationInput": {"sessionSpans": json.loads(path.read_bytes())}}
    assert "label" in lambda_handler(event, None)
"""


def write_copies(name, folder, count):
    """A file for each session. Each copy of the release has other ids, and is a day later, so its states are new."""
    sessions = {}
    for line in gzip.decompress(release(name).read_bytes()).splitlines():
        span = json.loads(line)
        sessions.setdefault(span["attributes"]["session.id"], []).append(span)
    for copy in range(count // len(sessions)):
        for session_id, own in sessions.items():
            spans.write(folder / f"{copy}-{session_id}.json", [copied(span, copy) for span in own])


def copied(span, copy):
    def later(value):
        return value | {key: time + copy * 86_400 * 10**9 for key, time in value.items() if key.endswith("UnixNano")}

    session_id = f"{copy}-{span['attributes']['session.id']}"
    return later(span) | {
        "traceId": f"{copy:02}{span['traceId'][2:]}",
        "attributes": span["attributes"] | {"session.id": session_id},
        "events": [later(event) for event in span.get("events", ())],
    }


def commands(folder, count, env):
    def timed(*arguments):
        return measure(COMMAND, *arguments, env=env, cwd=folder)

    write_copies("v1", folder / "in", count)
    write_copies("v1-again", folder / "again", count)
    yield "`inspect`", timed("inspect", "in", "--json")
    yield "`inspect --state`", timed("inspect", "in", "--state", "--json")
    yield "`run`", timed("run", "in")
    yield "`run` again", timed("run", "in", "--json")
    yield "`gate --baseline`, judging both", timed("gate", "again", "--baseline", "in", "--store", "gate.db")
    yield "`probe`", timed("probe", "in", "--store", "probe.db")
    yield "`export`", timed("export", "-o", "out.jsonl")
    yield "`import`", timed("import", "out.jsonl", "--store", "other.db")
    yield "`rescore`", timed("rescore", "--pass-at", 0.9)
    yield "`sample`", timed("sample", "in", "-q", "groundedness", "-n", count)
    chance = random.Random(0)
    save(
        [r | {"label": chance.choice(["grounded", "not_grounded"])} for r in sheet(folder / "labels.csv")],
        folder / "labels.csv",
    )
    yield "`calibrate`", timed("calibrate", "--labels", "labels.csv")
    yield "`report`", timed("report", "in", "--labels", "labels.csv")
    yield "`escalate --dry-run`", timed("escalate", "in", "--dry-run")
    known = next(
        r for r in open_store(str(folder / "decision-eval.db")).records(Query()) if r.question == "groundedness"
    )
    (folder / "c.toml").write_text(CALIBRATION.format(known.fingerprint) + BASELINE)
    yield "`drift`", timed("drift", "--config", "c.toml")
    table = {"DECISION_EVAL_STORE": "dynamodb://records"}
    yield "The Lambda, an event a session", measure(sys.executable, "-c", INVOKE_EACH, env=env | table, cwd=folder)
    yield (
        "`Judge.files`",
        measure(sys.executable, "-c", API + "assert not any(r.error_code for r in j.files('in'))", env=env, cwd=folder),
    )
    calls = f"assert all(j.turn('q',f'a {{n}}',context=['c']) for n in range({count}))"
    yield "`Judge.turn`, once a session", measure(sys.executable, "-c", API + calls, env=env, cwd=folder)


def million(folder, env):
    """Real records, copied with other ids, times and probabilities."""
    stored = list(open_store(str(folder / "decision-eval.db")).records(Query()))
    originals = [record for record in stored if record.session_id == stored[0].session_id]
    store, chance, batch = open_store(str(folder / "million.db")), random.Random(0), []
    for n in range(1_000_000):
        p, number = round(chance.betavariate(5, 1), 2), n // len(originals)
        scores = {
            "p_pass": p,
            "p_fail": round(1 - p, 2),
            "outcome": "PASS" if p >= 0.7 else "FAIL" if p <= 0.4 else "UNCERTAIN",
        }
        ids = {"id": f"r{n:023}", "session_id": f"session-{number:028}", "time": timestamp(1.79e9 + number * 60)}
        batch.append(
            originals[n % len(originals)].model_copy(update=scores | ids | {"agent_version": str(number // 10_000)})
        )
        if len(batch) == 10_000:
            store.put(batch)
            batch = []
    heading("1,000,000 records", "Seconds", "MB", "Target")
    for arguments in (("rescore", "--pass-at", 0.9), ("report",)):
        usage = measure(COMMAND, *arguments, "--store", "million.db", env=env, cwd=folder)
        row(f"`{arguments[0]}`", f"{usage.seconds:.0f}", f"{usage.megabytes:.0f}", "60 s, 1 GB")


def main():
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large, backend() as env:
        heading("Sessions", "100", "1,000", "Growth")
        for (name, usual), (_, tenfold) in zip(
            commands(Path(small), 100, env), commands(Path(large), 1000, env), strict=True
        ):
            figures = (f"{usage.seconds:.1f} s, {usage.megabytes:.0f} MB" for usage in (usual, tenfold))
            row(name, *figures, f"{tenfold.seconds / usual.seconds:.1f}")
        million(Path(small), env)
