"""A seeded campaign: a backend, store and queue that throttle, hang, reset, drip and lie, and a disk that fills.

A marker is planted in all trace text and in the key, and the backend echoes it in its refusals.
"""

import json
import os
import random
import resource
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from decision_eval.base import aws
from decision_eval.base.errors import StoreError
from decision_eval.cascade import queue
from decision_eval.handler import lambda_handler
from decision_eval.lambdas import runtime
from decision_eval.records.record import Record
from decision_eval.store import guarded
from tests.support.command import cli
from tests.support.fake_aws import refusal
from tests.support.spans import context, event, turn, write
from tests.support.stand_in import Raw, leaning

MARKER = "zebra4711marker"
EACH = 5000  # evaluations through the handler, and as many through `run`
SECONDS = 2.0


def spans_of(number):
    text = f"{MARKER} {number}"
    return turn(number, text, text, (MARKER, {MARKER: text}, text), system=text, session=f"s{number}")


class Chaos:
    """What goes wrong depends only on the target and the attempt. It notes which targets were truly answered."""

    def __init__(self, server):
        self.server, self.lock = server, threading.Lock()
        self.attempts, self.answered = Counter(), set()
        server.fault = self.backend

    def backend(self, request):
        number = int(request["state"]["answer"].split()[1])
        with self.lock:
            self.attempts[number] += 1
            chance = random.Random(f"{number} {self.attempts[number]}")
        reply, echo, draw = self.server.reply(request), {"detail": json.dumps(request) + MARKER}, chance.random()
        if draw < 0.01:
            return Raw(how=chance.choice(["hang", "drip_head", "drip_body"]))
        if draw < 0.12:
            return chance.choice(
                [Raw(status, echo) for status in (400, 401, 402, 403, 422, 429, 500, 503)] + [Raw(how="reset")] * 2
            )
        if draw < 0.2:
            honest = reply["answers"]["groundedness"]["probabilities"]
            lies = [honest | {"grounded": value} for value in (float("nan"), 1.7, "0.9", MARKER)] + [
                honest | {MARKER: 0},
                {},
            ]
            reply["answers"]["groundedness"]["probabilities"] = chance.choice(lies)
            return Raw(200, chance.choice([reply, json.dumps(reply).encode()[:-9]]))
        if number % 4 == 0:
            reply["answers"]["groundedness"] = leaning(request["questions"]["groundedness"], "not_grounded")
        self.answered.add(number)
        return Raw(200, reply)

    def check(self, records):
        """Every verdict rests on a true answer, and every true answer is in some record."""
        judged = {int(record.session_id[1:]): record.outcome for record in records if record.outcome != "ERROR"}
        assert judged.items() <= {number: "PASS" if number % 4 else "FAIL" for number in self.answered}.items()
        # On a busy machine, a true answer can come too late.
        late = {int(record.session_id[1:]) for record in records if record.error_code == "BACKEND_TIMEOUT"}
        assert self.answered - late <= judged.keys()


class Unreliable:
    """A store or a queue whose calls sometimes fail or hang, before or after they take effect."""

    remote = True

    def __init__(self, inner, error):
        self.inner, self.error, self.chance = inner, error, random.Random(0)

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            draw = self.chance.random()
            if draw < 0.002:
                time.sleep(3 * SECONDS)
            result = getattr(self.inner, name)(*arguments, **keywords) if draw > 0.04 else None
            if draw < 0.06:
                raise self.error
            return result

        return call


def unsaved(log):
    return [
        Record.model_validate(json.loads(line)["unsaved_record"])
        for line in log.splitlines()
        if '"unsaved_record"' in line
    ]


def stored():
    return [Record.model_validate(line) for line in cli("export").lines]


@pytest.mark.slow
def test_the_campaign_through_the_handler(server, lambda_log, capsys, monkeypatch):
    from botocore.exceptions import ClientError

    monkeypatch.setenv("TYPESAFE_API_KEY", MARKER)
    monkeypatch.setenv("DECISION_EVAL_QUEUE_URL", "queue")
    chaos, messages = Chaos(server), []
    sqs = type("Sqs", (), {"send_message": lambda self, **message: messages.append(message)})()
    unreliable = Unreliable(sqs, ClientError({"Error": {"Code": "Throttled", "Message": MARKER}}, "SendMessage"))
    monkeypatch.setattr(aws, "client", lambda service: unreliable)
    runtime.pipeline().store = Unreliable(runtime.pipeline().store, StoreError("the store is down"))

    def invoke(number):
        return number, lambda_handler(event(spans_of(number), turn=number), context("groundedness", SECONDS))

    numbers = [number for number in range(1, EACH + 1) for _ in range(1 + (number % 10 == 0))][
        :EACH
    ]  # some twice at once
    with ThreadPoolExecutor(24) as pool:
        results = list(pool.map(invoke, numbers))

    assert all(
        number in chaos.answered and reply["label"][:4] == ("PASS" if number % 4 else "FAIL")
        for number, reply in results
        if "label" in reply
    )
    codes = Counter(reply.get("errorCode") for _, reply in results)
    assert (codes[None] > EACH / 2, len(codes) > 6, codes["INTERNAL_ERROR"]) == (True, True, 0)
    records = stored() + unsaved(lambda_log.getvalue())
    chaos.check(records)
    assert len(messages) > 500
    assert MARKER not in str([results, records, messages, lambda_log.getvalue(), capsys.readouterr()])
    assert not any(MARKER.encode() in path.read_bytes() for path in Path().glob("decision-eval.db*"))


@pytest.mark.slow
def test_the_campaign_through_run_with_a_disk_that_fills(server):
    chaos = Chaos(server)
    write("a.jsonl", [{"id": f"s{n}", "user": MARKER, "answer": f"{MARKER} {n}"} for n in range(1, EACH + 1)])
    command = [sys.executable, "-m", "decision_eval", "run", "a.jsonl", "-q", "groundedness", "--json"]
    ran = subprocess.run(
        [*command, "--timeout", str(SECONDS), "--concurrency", "32"],
        env=os.environ | {"TYPESAFE_API_KEY": MARKER},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21)),
        capture_output=True,
        text=True,
    )
    printed = [Record.model_validate_json(line) for line in ran.stdout.splitlines()]
    assert (ran.returncode, len(printed), "for `import`" in ran.stderr) == (2, EACH, True)
    chaos.check(printed)
    Path("run.log").write_text(ran.stderr)
    assert cli("import", "run.log").status == 0
    chaos.check(stored())
    assert MARKER not in ran.stdout + ran.stderr


@pytest.mark.parametrize("service", ["dynamodb", "sqs"])
@pytest.mark.parametrize(
    "raw",
    [
        refusal("ThrottlingException"),
        Raw(how="hang"),
        Raw(how="reset"),
        Raw(how="drip_body"),
        Raw(200, b"<html>"),
        Raw(200, {"Item": {"q_x": {"N": "1"}}, "Attributes": 3}),
    ],
    ids=["throttle", "hang", "reset", "drip", "not json", "lie"],
)
@pytest.mark.slow
def test_a_fault_on_the_wire_to_aws_does_not_cost_the_verdict(server, cloud, monkeypatch, service, raw):
    monkeypatch.setenv("DECISION_EVAL_QUEUE_URL", cloud.url + "/queue")
    server.lean("groundedness", "not_grounded")
    cloud.fault = lambda called, operation: called == service and raw
    # A hang lasts until the test is over, so a reply shows that the handler gave the call up.
    monkeypatch.setattr(guarded, "PATIENCE", 0.3)
    monkeypatch.setattr(queue, "PATIENCE", 0.3)
    assert lambda_handler(event(spans_of(1)), context())["label"] == "FAIL:not_grounded"


def test_no_wait_for_aws_may_last_past_the_invocation(server, monkeypatch):
    """Each wait is noted and skipped, as if the service hung for all of it."""
    waits = []

    def hang(seconds, work):
        waits.append(seconds)
        raise TimeoutError

    monkeypatch.setenv("DECISION_EVAL_STORE", "dynamodb://records")
    monkeypatch.setenv("DECISION_EVAL_QUEUE_URL", "queue")
    for module in (guarded, queue):
        monkeypatch.setattr(module, "PATIENCE", 10_000)
        monkeypatch.setattr(module, "within", hang)
    server.lean("groundedness", "not_grounded")
    assert lambda_handler(event(spans_of(1)), context(seconds=100))["label"] == "FAIL:not_grounded"
    assert len(waits) >= 3
    assert max(waits) <= 99


@pytest.mark.parametrize(
    "stored_answer", ["{", '{"model": "m", "at": "2027-01-01T00:00:00.000Z", "probabilities": {"x": {"y": 1}}}']
)
def test_a_damaged_stored_answer_is_never_a_pass(server, stored_answer):
    lambda_handler(event(spans_of(1)), context("groundedness"))
    store = runtime.pipeline().store
    answers = store.answers
    store.answers = lambda keys: {key: dict.fromkeys(slots, stored_answer) for key, slots in answers(keys).items()}
    assert lambda_handler(event(spans_of(1)), context("groundedness"))["errorCode"] == "STORE_ERROR"


@pytest.mark.parametrize(
    "make",
    [
        "open('a.json','wb').truncate(2**31)",
        "import gzip;open('a.json','wb').write(gzip.compress(bytes(2**24))*200)",
        "open('a.json','w').write('['*20_000_000)",
        "open('a.json','w').write('{\"a\":'*4_000_000)",
    ],
    ids=["huge", "gzip bomb", "deep array", "deep object"],
)
@pytest.mark.slow
def test_oversized_and_deep_input_is_refused_under_a_memory_cap(make):
    subprocess.run([sys.executable, "-c", make], check=True)
    ran = subprocess.run(
        [sys.executable, "-m", "decision_eval", "inspect", "a.json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (200 * 2**20,) * 2),
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 2
    assert any(limit in ran.stderr for limit in ("larger than 256 MB", "100 levels deep", "10,000,000 values"))
