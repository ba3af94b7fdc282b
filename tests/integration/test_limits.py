"""Memory on the largest events, and work on the longest sessions. Neither is timed."""

import json
import math
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.harness import INVOKE, backend, measure, session
from decision_eval import Judge
from decision_eval.handler import lambda_handler
from decision_eval.judging import asking
from decision_eval.state import history, relevance
from tests.support import spans
from tests.support.large_events import crowded_event, large_event
from tests.support.stand_in import doubting


def megabytes_to_judge(event):
    """With a judge that flags everything, so that every stage and follow-up is made."""
    Path("event.json").write_text(json.dumps(event, ensure_ascii=False))
    assert 4_000_000 < Path("event.json").stat().st_size <= 6 * 2**20
    with backend() as env:
        return measure(
            sys.executable, "-c", INVOKE, "event.json", env=env | {"DECISION_EVAL_MODEL": "unsure"}
        ).megabytes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "place"),
    [
        ("CSV", "result"),
        ("prose", "result"),
        ("unbroken", "result"),
        ("unbroken", "arguments"),
        ("prose", "user"),
        ("one-letter lines", "answer"),
    ],
)
def test_an_event_of_megabytes_is_judged_in_under_200_mb(shape, place):
    assert megabytes_to_judge(large_event(shape, place)) < 200


@pytest.mark.slow
def test_arguments_of_very_many_objects_are_judged_in_under_200_mb():
    assert megabytes_to_judge(crowded_event("tiny records as arguments")) < 200


def test_an_event_that_needs_too_many_checks_is_refused_before_any_request(server):
    calls = [("search", {"page": n}, "Nothing.") for n in range(5_996)]
    reply = lambda_handler(spans.event(spans.turn(1, "Search.", "Done.", *calls), "SESSION"), None)
    assert reply["errorCode"] == "INPUT_TOO_LARGE"
    assert "6,001 checks" in reply["errorMessage"]
    assert "decision-eval run" in reply["errorMessage"]
    assert not server.requests


@pytest.mark.parametrize(("sentences", "follow_ups"), [(2, 1), (3_000, 16), (3_001, 0)])
def test_the_search_for_a_sentence_to_blame_is_bounded(server, sentences, follow_ups):
    server.answer = doubting
    answer = " ".join(f"Item {n}x." for n in range(sentences))
    assert Judge().turn("List them.", answer, context="None.", questions="groundedness").outcome == "UNCERTAIN"
    assert sum("why.groundedness" in request["questions"] for request in server.requests) == follow_ups


def test_follow_ups_do_not_pile_up_until_the_last_verdict(server):
    server.answer = doubting
    turns = [span for n in range(1, 121) for span in spans.turn(n, "Well?", f"It is {n}. That is all.")]
    Judge(concurrency=1).spans(turns, questions="groundedness")
    waiting = most = 0
    for request in server.requests:
        waiting += -1 if "why.groundedness" in request["questions"] else 1
        most = max(most, waiting)
    assert (waiting, len(server.requests)) == (0, 240)
    assert 30 < most < 40


def test_a_session_looks_up_its_answers_together(server, cloud, monkeypatch):
    monkeypatch.setattr(asking, "_LONGEST_GATHERING", math.inf)
    event = spans.event(spans.conversation(4), "SESSION")
    first = lambda_handler(event, None)
    paid = len(server.requests)
    cloud.calls.clear()
    assert lambda_handler(event, None) == first
    assert len(server.requests) == paid == 9
    assert cloud.calls.count("dynamodb:BatchGetItem") == 1


def test_each_earlier_turn_is_prepared_once_and_indexed_once(server, monkeypatch):
    prepared, indexed = [], []
    past = history._Past
    monkeypatch.setattr(history, "_Past", lambda turn, texts: prepared.append(turn) or past(turn, texts))
    monkeypatch.setattr(history, "Corpus", lambda texts: indexed.append(len(texts)) or relevance.Corpus(texts))
    assert Judge(window=4096).spans(session(60))[0].passed
    assert (len(prepared), indexed) == (59, [59])


@given(st.lists(st.booleans(), max_size=30), st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30))))
def test_searches_that_build_on_earlier_ones_find_what_a_fresh_one_would(holds, stretches):
    corpus = relevance.Corpus(["a fern" if each else "a rose" for each in holds])
    for ends in stretches:
        among = range(*sorted(min(end, len(holds)) for end in ends))
        assert corpus.last_holding(b" fern ", among, 3) == [index for index in among[::-1] if holds[index]][:3]
