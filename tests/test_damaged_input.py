"""Damaged input gives our own errors, never a crash. `make fuzz` searches longer."""

import random

import pytest

from decision_eval import Judge
from tests import mutation
from tests.conftest import CORPUS


@pytest.mark.parametrize("reader", ["traces", "rows", "config"])
def test_readers_raise_only_their_own_errors(reader):
    chance, seeds = random.Random(0), mutation.seeds(reader, CORPUS)
    changed = 0
    for _ in range(400):
        document = seed = chance.choice(seeds)
        for _ in range(3):
            document = mutation.damaged(document, chance.randrange)
        changed += document != seed
        mutation.read(reader, document)
    assert changed > 300


@pytest.mark.parametrize(
    ("reader", "document"),
    [
        ("rows", {"id": " ", "answer": "a"}),
        ("rows", {"answer": "a", "context": [""], "assertions": [""]}),
        ("config", {"questions": {"goal_completion": {"fail": True}}}),
    ],
)
def test_inputs_that_once_crashed_a_reader(reader, document):
    assert mutation.read(reader, document) is None


def test_an_empty_passage_is_not_a_missing_citation(server):
    assert Judge().turn("q", "a", context=["", "text"], questions="prompt_injection").headline == "PASS:informs"
