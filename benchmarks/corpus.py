"""Where the benchmarks find the public traces and labelled rows."""

import json
import os
import sys
from pathlib import Path


def corpus() -> Path:
    if not os.environ.get("DECISION_EVAL_CORPUS"):
        print("skipped: set DECISION_EVAL_CORPUS to the folder that holds traces/ and labelled/")
        sys.exit(0)
    return Path(os.environ["DECISION_EVAL_CORPUS"])


def labelled(name: str) -> list[dict]:
    with (corpus() / "labelled" / f"{name}.jsonl").open() as file:
        return [json.loads(line) for line in file]
