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
from decision_eval.traces.crowds import MAX_VALUES
from decision_eval.traces.event_size import require_room
from decision_eval.traces.sessions import by_trace, read_session
from tests.support import spans
from tests.support.large_events import crowded_event, large_event, repeated, stating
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
@pytest.mark.parametrize("crowd", ["tiny records as arguments", "tiny records as a request", "tiny arrays as a reply"])
def test_json_of_very_many_values_is_judged_in_under_200_mb(crowd):
    assert megabytes_to_judge(crowded_event(crowd)) < 200


CROWD = repeated("[]", MAX_VALUES)


def only_turn(own):
    [turn] = read_session(by_trace(own)).turns
    return turn


def test_json_of_very_many_values_is_kept_whole_as_text():
    turn = only_turn([*stating(CROWD, CROWD + " "), spans.tool(2, "load", {}, CROWD)])
    assert (turn.user, turn.answer, turn.tools[0].result, turn.cut) == (CROWD, CROWD, CROWD, frozenset())


@pytest.mark.parametrize(("end", "is_cut"), [("]", False), (',["b', True)])
def test_json_that_stays_text_is_still_known_to_break_off(end, is_cut):
    assert ("answer" in only_turn(stating("List them.", f'[["a"],{CROWD}{end}')).cut) == is_cut


def test_the_commas_of_a_table_are_no_values():
    table = "[rows]" + "1,2," * MAX_VALUES
    assert only_turn(spans.turn(1, table, "Done.")).user == table
    assert only_turn(stating(table, "Done.")).user == table


@pytest.mark.parametrize(
    "own",
    [
        stating(f'[{{"role":"tool","content":{CROWD}}},{{"role":"user","content":"No."}}]', "Done."),
        stating("Save.", f'[{{"type":"tool_call","name":"drop","arguments":{CROWD}}}]'),
        [*stating("Save.", "Done."), {"traceId": spans.trace_id(1), "spanId": "1", "body": f'{{"a":{CROWD}}}'}],
    ],
    ids=["messages", "call", "log body"],
)
def test_a_wrapper_of_too_many_values_is_an_error_and_no_text(server, own):
    reply = lambda_handler(spans.event(own, "SESSION"), None)
    assert reply["errorCode"] == "UNREADABLE_TRACE"
    assert "more than 250,000 JSON values" in reply["errorMessage"]
    assert not server.requests


def test_a_message_whose_text_is_json_of_very_many_values_is_not_refused():
    event = spans.event(spans.turn(1, "List them.", repeated("[]", 600_000)), "SESSION")
    require_room(event, event["evaluationInput"]["sessionSpans"])


def with_attributes(attributes):
    [span] = stating("Hello.", "Hello.")
    return [span | {"attributes": span["attributes"] | attributes}]


@pytest.mark.parametrize(
    ("own", "limit"),
    [
        (lambda: [{"traceId": "a", "spanId": f"{n:016}"} for n in range(20_001)], "20,000 spans"),
        (lambda: [stating("Hi.", "Hi.")[0] | {"events": [{"name": "a.log"}] * 50_001}], "50,000 span events"),
        (lambda: with_attributes({"rows": [[]] * 500_000}), "500,000 JSON objects"),
        (lambda: with_attributes(dict.fromkeys("abcd", repeated("[[]]", 80_000))), "500,000 JSON objects"),
        (lambda: with_attributes({f"llm.tools.{n}" + ".a" * 90: 0 for n in range(6_000)}), "500,000 JSON objects"),
        (lambda: with_attributes({"rows": [0] * 400_000}), "400,000 JSON values"),
        (lambda: with_attributes(dict.fromkeys("abc", repeated("0", 200_000))), "400,000 JSON values"),
    ],
)
def test_an_event_of_too_many_small_things_is_refused_before_any_request(server, own, limit):
    reply = lambda_handler(spans.event(own(), "SESSION"), None)
    assert reply["errorCode"] == "INPUT_TOO_LARGE"
    assert limit in reply["errorMessage"]
    assert "decision-eval run" in reply["errorMessage"]
    assert not server.requests


def test_an_event_of_too_many_documents_is_refused(server):
    found = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": list(map(str, range(50_001)))}
    own = [*stating("Hello.", "Hello."), spans.tool(2, "search", {}, "") | {"attributes": found}]
    assert "50,000 calls, documents" in lambda_handler(spans.event(own, "SESSION"), None)["errorMessage"]


def test_a_turn_of_too_many_calls_is_an_error():
    reply = {"role": "assistant", "tool_calls": [{}] * 50_001}
    assert "50,000 tool calls" in only_turn(stating("Go.", reply)).unreadable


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
