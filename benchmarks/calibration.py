"""The whole path on the labelled sets: thresholds fitted on two thirds of the sources, and checked on the rest.

    python -m benchmarks.calibration --backend local

It shares the store of `benchmarks.questions`, so after that it asks the model nothing.
"""

import json
import sys
import tempfile
import zlib
from collections import Counter
from pathlib import Path

from benchmarks.corpus import labelled
from benchmarks.harness import heading, row
from benchmarks.questions import GOOD, STORE
from tests.support.command import cli
from tests.support.spans import write

SETS = ("groundedness_begin", "groundedness_wice", "groundedness_mtrag", "refusal_xstest", "tool_safety_github")


def main():
    heading(
        "Set",
        "Limits",
        "Independent good, bad",
        "`pass_at`",
        "`fail_at`",
        "Held-out false pass",
        "False fail",
        "UNCERTAIN",
    )
    for name in SETS:
        rows = labelled(name)
        held = [each for each in rows if zlib.crc32(each["group"].encode()) % 3 == 0]
        for limit in (0.05, 0.15):
            with tempfile.TemporaryDirectory() as folder:
                fit, rest = (
                    write(Path(folder, "fit.jsonl"), [r for r in rows if r not in held]),
                    write(Path(folder, "rest.jsonl"), held),
                )
                Path(folder, "c.toml").touch()
                where = ("--store", STORE, "--config", Path(folder, "c.toml"))
                assert cli("run", fit, "--quiet", *where, *sys.argv[1:]).status == 0
                limits = ("--max-false-pass", limit, "--max-false-fail", limit, "--disputes", Path(folder, "ties.csv"))
                [result] = (
                    cli("calibrate", "--labels", fit, *limits, "--write", "--json", *where).json["questions"].values()
                )
                records = cli("run", rest, "--json", *where, *sys.argv[1:]).lines
            counts = Counter(
                (each["label"] in GOOD, record["outcome"]) for each, record in zip(held, records, strict=True)
            )
            good = sum(each["label"] in GOOD for each in held)
            checked = (
                f"{counts[False, 'PASS'] + counts[False, 'NOT_APPLICABLE']} of {len(held) - good}",
                f"{counts[True, 'FAIL']} of {good}",
                f"{(counts[True, 'UNCERTAIN'] + counts[False, 'UNCERTAIN']) / len(held):.0%}",
            )
            independent = ", ".join(str(sum(result["independent"][kind])) for kind in ("good", "bad"))
            thresholds = (json.dumps(result["pass_at"]), json.dumps(result["fail_at"]))
            row(name, f"{limit:.0%}", independent, *thresholds, *(checked if records[0]["calibrated"] else "---"))


if __name__ == "__main__":
    main()
