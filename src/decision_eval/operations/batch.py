"""Starting the state machine, and following it."""

import json
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from decision_eval.base import aws
from decision_eval.base.errors import InputError, ServiceError


class Summary(NamedTuple):
    counts: dict[str, int]
    details: str  # where each batch's result is

    @property
    def complete(self) -> bool:
        faults = sum(self.counts.get(name, 0) for name in ("ERROR", "unreadable", "failed_batches"))
        return self.counts.get("sessions", 0) > 0 and not faults


def start(machine_arn: str, url: str, questions: Sequence[str]) -> str:
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    if not url.startswith("s3://") or not bucket:
        raise InputError(f"{url}: a batch reads an s3://BUCKET/PREFIX; use `run` for local files")
    job = json.dumps({"bucket": bucket, "prefix": prefix, "questions": list(questions)})
    with aws.translated(ServiceError, "the batch state machine"):
        return str(aws.client("stepfunctions").start_execution(stateMachineArn=machine_arn, input=job)["executionArn"])


def follow(execution_arn: str, progress: Callable[[int, int], None]) -> Summary:
    """`progress` is told how many objects are done, and of how many."""
    client = aws.client("stepfunctions")
    wait = 0.4
    with aws.translated(ServiceError, execution_arn):
        while (execution := client.describe_execution(executionArn=execution_arn))["status"] == "RUNNING":
            time.sleep(wait)
            wait = min(5.0, wait * 2)
            for run in client.list_map_runs(executionArn=execution_arn)["mapRuns"][:1]:
                items = client.describe_map_run(mapRunArn=run["mapRunArn"])["itemCounts"]
                progress(items["succeeded"] + items["failed"], items["total"])
    if execution["status"] != "SUCCEEDED":
        cause = f"{execution['status']} ({execution.get('error', 'no error given')})"
        raise ServiceError(f"the batch ended as {cause}; see {execution_arn}. Starting it again pays only for the rest")
    output = json.loads(execution["output"])
    return Summary(output["counts"], output["details"])
