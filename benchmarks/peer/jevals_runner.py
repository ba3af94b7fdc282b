"""jevals' dataset runner on given rows and questions: ROWS QUESTIONS CONCURRENCY"""

import json
import sys
from pathlib import Path

from jevals import Eval, Result, evaluate_dataset
from jevals._types import question_from_dict
from jevals.backends.typesafe import TypeSafeBackend


class Asked(Eval):
    def __init__(self, name, asks):
        super().__init__()
        self.name, self.asks = name, {key: question_from_dict(ask) for key, ask in asks.items()}

    def state(self, sample):
        return {key: sample[key] for key in ("answer", "user", "context", "system")}

    def questions(self, sample):
        return self.asks

    def reduce(self, answers, sample):
        return Result(name=self.name, passed=bool(answers))


evals = [Asked(name, asks) for name, asks in json.loads(sys.argv[2]).items()]
report = evaluate_dataset(sys.argv[1], evals, TypeSafeBackend(), concurrency=int(sys.argv[3]))
assert all(result.passed for each in report.reports for result in each.results)
report.write_jsonl(Path(sys.argv[1]).with_name("jevals-out.jsonl"))
