"""The Lambda's memory on the largest events, and how its CPU time grows with a session's turns."""

import json
import tempfile
from itertools import pairwise
from pathlib import Path

from benchmarks.harness import RUNTIME, backend, deployed_paths, heading, measure, row, session, timed
from decision_eval import Judge
from tests.support.large_events import CROWDS, PLACES, SHAPES, crowded_event, large_event

INVOKE = """
import json, sys, types
from decision_eval.handler import lambda_handler
context = types.SimpleNamespace(get_remaining_time_in_millis=lambda: 300_000)
print(lambda_handler(json.load(open(sys.argv[1])), context).get("errorCode", "judged"))
"""


def memory():
    """As deployed, and with a judge that flags everything, so that every stage and follow-up is made."""
    with tempfile.TemporaryDirectory() as folder, backend() as env:
        path = Path(folder, "event.json")
        env |= deployed_paths(Path(folder))[0]
        env |= {"DECISION_EVAL_STORE": "dynamodb://records", "DECISION_EVAL_MODEL": "unsure"}

        def usage(event):
            path.write_text(json.dumps(event, ensure_ascii=False))
            assert path.stat().st_size <= 6 * 2**20
            used = measure(RUNTIME, "-P", "-c", INVOKE, path, env=env)
            ending = used.out.splitlines()[-1]
            return f"{used.megabytes:.0f} MB, {used.cpu:.1f} s" + ("" if ending == "judged" else f", {ending}")

        heading("6 MB of", *(f"in the {place}" for place in PLACES))
        for shape in SHAPES:
            row(shape, *(usage(large_event(shape, place)) for place in PLACES))
        heading("6 MB of", "Peak memory and CPU")
        for crowd in CROWDS:
            row(crowd, usage(crowded_event(crowd)))


def long_sessions():
    lengths = (33, 100, 300, 900)
    heading("CPU for one session", *(f"{turns} turns" for turns in lengths), "Worst growth for three times the turns")
    for window in (4096, 30_000):
        seconds = [cpu_for(session(turns), window) for turns in lengths]
        growth = max(longer / shorter for shorter, longer in pairwise(seconds))
        row(f"Window {window:,}", *(f"{each:.2f} s" for each in seconds), f"{growth:.1f}")


def cpu_for(spans, window):
    """Through the backend's client and an SQLite store. The server is another process."""
    with backend() as env:
        settings = {"base_url": env["TYPESAFE_BASE_URL"], "api_key": "testing", "window": window, "store": ":memory:"}
        return timed(lambda: Judge("jev", **settings).spans(spans), repeats=3)


def main():
    memory()
    long_sessions()
