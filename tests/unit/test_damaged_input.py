"""Damaged input gives our own errors, never a crash. `make fuzz` searches longer."""

import random
import tracemalloc
from collections import Counter

import pytest

from decision_eval import ConfigError, Judge
from decision_eval.questions.config import Config
from decision_eval.traces.sessions import by_trace, read_session
from tests.conftest import CORPUS
from tests.support import mutation
from tests.support.large_events import PLACES, large_event
from tests.support.spans import write


@pytest.mark.parametrize(
    ("reader", "refusals"),
    [
        ("traces", {"INVALID_INPUT", "NO_CONTENT", "nothing found"}),
        ("rows", {"INVALID_INPUT", "nothing found"}),
        ("config", {"INVALID_CONFIG", "UNKNOWN_QUESTION"}),
    ],
)
@pytest.mark.slow
def test_damaged_input_is_read_or_refused_with_one_of_our_codes(reader, refusals):
    chance, seeds = random.Random(0), mutation.seeds(reader, CORPUS)
    outcomes = Counter()
    for _ in range(400):
        document = seed = chance.choice(seeds)
        for _ in range(3):
            document = mutation.damaged(document, chance.randrange)
        if document != seed:
            outcomes[mutation.read(reader, document)] += 1
    assert outcomes.total() > 300
    assert 0 < outcomes.pop("read") < 400
    assert outcomes
    assert outcomes.keys() <= refusals


def test_a_row_with_a_blank_id_is_known_by_its_content(server):
    [result] = Judge().files(write("a.jsonl", [{"id": " ", "answer": "a"}]), questions="groundedness")
    assert (result.outcome, result.records[0].session_id[:4]) == ("PASS", "row-")


def test_an_empty_assertion_is_no_assertion(server):
    assert Judge().turn("q", "a", context=[""], assertions=[""], questions="assertions").outcome == "NOT_APPLICABLE"


def test_a_role_given_as_a_boolean_is_named_as_a_mistake():
    with pytest.raises(ConfigError, match="fail: true is not a label"):
        Config({"questions": {"goal_completion": {"fail": True}}})


def test_an_empty_passage_is_not_a_missing_citation(server):
    assert Judge().turn("q", "a", context=["", "text"], questions="prompt_injection").headline == "PASS:informs"


@pytest.mark.parametrize("place", PLACES)
def test_a_large_text_with_an_emoji_is_not_copied_while_it_is_read(place):
    """Python stores it in four bytes a character. Decoding it from its JSON makes the one copy that is needed."""
    size = 1_000_000
    spans = large_event("unbroken", place, size)["evaluationInput"]["sessionSpans"]
    tracemalloc.start()
    try:
        session = read_session(by_trace(spans))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(session.turns) == 5
    assert peak < 2 * 4 * size
