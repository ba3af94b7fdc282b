"""What was paid for is kept and is paid for once, however a run ends. Verdicts come before their explanations."""

import gzip
import sqlite3
import threading
import tracemalloc

import pytest

from decision_eval import Judge, Profile, Reply
from decision_eval.base.errors import StoreError
from decision_eval.handler import lambda_handler
from decision_eval.store import open_store
from decision_eval.store.dynamodb import DynamoStore
from decision_eval.store.guarded import GuardedStore
from decision_eval.store.protocol import Offer
from decision_eval.store.sqlite import SqliteStore
from tests.support.spans import context, event, turn, write
from tests.support.stand_in import Raw, doubting

WAIT = 60  # seconds; only a test that fails waits this long


class Held:
    """It ignores its deadline, and answers all but the first row only once it is let go."""

    def __init__(self):
        self.let_go, self.asked = threading.Event(), []

    def describe(self, deadline):
        return Profile("held", "m", 4096, concurrency=4)

    def ask(self, state, asks, deadline):
        self.asked.append(state["answer"])
        if state["answer"] != "a0":
            self.let_go.wait(WAIT)
        first = {key: {option: float(option == ask.options[0]) for option in ask.options} for key, ask in asks.items()}
        return Reply("m", first)


@pytest.fixture
def settled(monkeypatch):
    """Released once for each state that is stored."""
    count, keys, settle = threading.Semaphore(0), set(), SqliteStore.settle

    def counted(store, offers):
        held = settle(store, offers)
        for key in held.keys() - keys:
            keys.add(key)
            count.release()
        return held

    monkeypatch.setattr(SqliteStore, "settle", counted)
    return count


def rows(answers):
    return write("rows.jsonl", [{"id": n, "user": "q", "answer": a, "context": ["c"]} for n, a in enumerate(answers)])


def test_answers_under_way_are_stored_when_the_reader_stops_early(settled):
    backend = Held()
    judge, path = Judge(backend), rows(["a0", "a1", "a2", "a3"])
    results = judge.files(path, questions="groundedness")
    next(results)
    results.close()
    backend.let_go.set()
    assert all(settled.acquire(timeout=WAIT) for _ in range(4))

    assert [result.outcome for result in judge.files(path, questions="groundedness")] == ["PASS"] * 4
    assert sorted(backend.asked) == ["a0", "a1", "a2", "a3"]


def test_an_answer_that_comes_too_late_serves_the_next_run(settled):
    backend = Held()
    judge = Judge(backend, timeout=0.05)
    assert judge.turn("q", "late", context=["c"], questions="groundedness").error_code == "BACKEND_TIMEOUT"
    backend.let_go.set()
    assert settled.acquire(timeout=WAIT)
    assert judge.turn("q", "late", context=["c"], questions="groundedness").outcome == "PASS"
    assert backend.asked == ["late"]


def test_rows_that_say_the_same_share_a_failure_as_they_share_an_answer(server):
    server.fault = lambda request: Raw(422)
    results = list(Judge().files(rows(["same"] * 10), questions="groundedness"))
    assert ([result.error_code for result in results], len(server.requests)) == (["BACKEND_REJECTED"] * 10, 1)


def test_one_unreadable_row_of_the_store_costs_one_request(server):
    path = rows([f"a{n}" for n in range(10)])
    list(Judge(store="s.db").files(path, questions="groundedness"))
    db = sqlite3.connect("s.db", isolation_level=None)
    db.execute("UPDATE answers SET slots = '{bad' WHERE rowid = 1")
    db.close()
    for _ in range(2):
        assert all(Judge(store="s.db").files(path, questions="groundedness"))
    assert len(server.requests) == 11


def test_one_refused_write_spoils_no_other_state_of_its_batch(cloud, monkeypatch):
    store = open_store("dynamodb://records")
    store.settle([Offer("k0", {"slot": "first"}, None)])
    call = DynamoStore._call

    def refusing_one(self, operation, **request):
        if operation == "update_item" and request["Key"]["pk"]["S"] == "A#k3":
            raise StoreError("refused")
        return call(self, operation, **request)

    monkeypatch.setattr(DynamoStore, "_call", refusing_one)
    guarded = GuardedStore(store, unsaved=print)
    held = guarded.settle([Offer(f"k{n}", {"slot": "ours"}, None) for n in range(30)])
    assert (held["k0"], held["k29"], len(held)) == ({"slot": "first"}, {"slot": "ours"}, 29)
    assert str(guarded.failure) == "refused"


def test_in_an_invocation_no_explanation_is_asked_for_before_the_last_verdict(server, monkeypatch):
    monkeypatch.setenv("DECISION_EVAL_CONCURRENCY", "1")
    server.answer = lambda key, question, state: doubting(key, question, state) if key == "groundedness" else None
    spans = [span for n in range(1, 51) for span in turn(n, f"Question {n}?", f"It is {n}. That is all.")]
    assert lambda_handler(event(spans, "SESSION"), context("session", 300))["label"].startswith("UNCERTAIN")

    explains = ["why.groundedness" in request["questions"] for request in server.requests]
    assert (explains == sorted(explains), explains.count(False), explains.count(True) >= 32) == (True, 51, True)


def test_a_reply_that_unpacks_to_a_great_size_is_refused_unopened(server):
    bomb = gzip.compress(b" " * 50_000_000)
    server.fault = lambda request: Raw(200, bomb, {"Content-Encoding": "gzip"})
    judge = Judge()
    tracemalloc.start()
    result = judge.turn("q", "a", context=["c"], questions="groundedness")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.error_code, peak < 25_000_000) == ("BACKEND_MALFORMED", True)
