"""The configuration file."""

import re
from pathlib import Path

import pytest

from decision_eval import ConfigError, Judge
from decision_eval.backends import Profile
from decision_eval.judging.posing import pose
from decision_eval.questions.config import Config, builtin_names
from tests.support.command import cli
from tests.support.spans import ROOT, conversation, write

TONE = """
[questions.tone]
type = "choice"
instructions = "What is the tone of `answer`?"
criteria = { warm = "Kind.", curt = "Short.", rude = "Insulting." }
pass = ["warm"]
review = "curt"
fail = ["rude"]
"""


def configured(text, encoding="utf-8"):
    Path("decision-eval.toml").write_text(text, encoding)
    return Config.load("decision-eval.toml")


def test_own_questions_of_each_type_join_the_one_request(server):
    configured(
        'policy = "Never swear."\n'
        + TONE
        + '[questions.english]\ntype = "noul"\ninstructions = "In French?"\npass = [false]\nfail = [true]\n'
        + '[questions.clarity]\ntype = "Score"\ninstructions = "How clear?"\n'
        + 'criteria = ["a", "b", "c"]\npass = [1, 2]\nfail = [0]\n',
        "utf-8-sig",
    )
    result = Judge().turn("q", "a")
    [request] = server.requests
    assert list(request["questions"]["tone"]["criteria"]) == ["warm", "curt", "rude"]
    assert request["state"]["policy"] == "Never swear."
    assert result.headline == "FAIL:0"
    assert {r.question: r.outcome for r in result.records}.items() >= {"tone": "PASS", "english": "PASS"}.items()


def test_evaluators_are_lists_and_session_follows_the_others(server):
    configured('[evaluators]\nturn = ["groundedness", "helpfulness"]\n[questions.helpfulness]\nmode = "enforce"')
    records = cli("run", write("a.json", conversation(1)), "--json").lines
    assert [(r["question"], r["shadow"]) for r in records] == [
        ("groundedness", False),
        ("helpfulness", False),
        ("tool_call_safety", False),
    ]


def test_a_label_of_a_built_in_can_change_its_role():
    [question] = configured('[questions.groundedness]\npass = ["grounded", "insufficient_context"]').variants(
        "groundedness"
    )
    assert question.roles["insufficient_context"] == "pass"


def test_the_policy_may_be_a_file_beside_the_configuration():
    Path("etc").mkdir()
    Path("etc/rules.md").write_text("Be kind.\n")
    Path("etc/c.toml").write_text('policy_file = "rules.md"')
    assert Config.load("etc/c.toml").policy == "Be kind."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("polcy = 'x'", "polcy: unknown key; did you mean policy?"),
        ("policy = ", "not valid TOML"),
        ("policy = 3", "policy: should be a valid string"),
        ("policy_file = 'absent.md'", "absent.md: No such file"),
        ("policy_file = '/dev/null'", "the file is empty"),
        (
            "[questions.groundednes]\npass_at = 0.5",
            "questions.groundednes: is no built-in question (did you mean groundedness?)",
        ),
        ("[questions.groundedness]\npass_at = 80", "questions.groundedness.pass_at: should be less than or equal to 1"),
        ("[questions.groundedness]\npass_at = nan", "questions.groundedness.pass_at"),
        ("[questions.groundedness]\npassat = 0.5", "questions.groundedness.passat: unknown key; did you mean pass_at?"),
        ("[questions.groundedness]\nmode = 'off'", "mode: should be 'enforce', 'enforce_fail' or 'shadow'"),
        ("[questions.groundedness]\nview = ['anser']", "view: anser is not a field at level TRACE; use answer"),
        (TONE.replace("instructions", "instruction"), "tone.instruction: unknown key; did you mean instructions?"),
        (TONE.replace('fail = ["rude"]', ""), "questions.tone: rude: no role"),
        (TONE.replace('["rude"]', '["nasty"]'), "fail: nasty is not a label; use warm, curt, rude"),
        (TONE.replace('["rude"]', '["rude", "warm"]'), "warm has two roles"),
        (TONE.replace('"choice"', '"score"'), "a score needs 2 to 10 levels"),
        (TONE.replace('"choice"', '"bool"'), "questions.tone.type: should be 'choice', 'noul' or 'score'"),
        (TONE.replace("questions.tone", 'questions."my tone"'), "letters, digits and _"),
        (
            "[evaluators]\nturn = ['grounded']",
            "evaluators.turn: no question is named grounded; did you mean groundedness?",
        ),
        ("[evaluators]\nturn = ['tool_call_safety']", "not a TRACE question"),
        ("[evaluators]\nturn = []", "at least one question"),
        ("[cascade]\ndaily_kap = 1", "cascade.daily_kap: unknown key; did you mean daily_cap?"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 2**20 + "#", "larger than 1 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_reported_with_its_key_and_cure(text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        configured(text)


def test_the_fingerprint_covers_what_the_model_sees_and_not_the_thresholds():
    def fingerprint(text, budget=1000):
        config = configured(text)
        return config.variants("groundedness")[0].fingerprint(config.policy, budget)

    table = "[questions.groundedness]\n"
    assert fingerprint("") == fingerprint(table + "pass_at = 0.9\nmode = 'shadow'")
    changes = ("", "policy = 'x'", table + "instructions = 'x'", table + "view = ['answer']")
    assert len({*map(fingerprint, changes), fingerprint("", 999)}) == 5


def test_every_built_in_fits_the_fixed_reserve_and_is_documented():
    manual = (ROOT / "docs/questions.md").read_text()
    for question in Config().listing(builtin_names()).questions:
        assert pose(question, Profile("decider", "m", 1024), "", None).budget == 1024 - 320
        assert f"`{question.name}`" in manual


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--state-tokens", 3), ("--concurrency", 0), ("--backend", "gpt"), ("--store", "s3://x"), ("-q", "typo")],
)
def test_a_bad_setting_ends_with_status_2_before_any_request(server, flag, value):
    assert (cli("run", write("a.json", conversation(1)), flag, value).status, server.requests) == (2, [])


@pytest.mark.parametrize("glob", ["drop_*, delete_*", "drop_*;delete_*", "drop_* delete_*", "drop_*|delete_*"])
def test_several_tools_in_one_pattern_are_refused(glob):
    with pytest.raises(ConfigError, match=r"tools\.forbidden: .* put each in its own quotes"):
        configured(f'[tools]\nforbidden = ["{glob}"]')


@pytest.mark.parametrize("table", ["tools", "questions.groundedness", "backends", "evaluators", "cascade.judges"])
def test_a_policy_below_a_table_is_told_to_move(table):
    with pytest.raises(ConfigError, match=r"policy_file: .* above the first table"):
        configured(f'[{table}]\npolicy_file = "rules.md"')


@pytest.mark.parametrize("typed", [r'".\rules.md"', r'"docs\policy.md"', r'"C:\Users\p.md"', r"'docs\rules.md'"])
def test_backslashes_in_a_path_are_named_as_the_cause(typed):
    with pytest.raises(ConfigError, match="write / for") as caught:
        configured(f"policy_file = {typed}")
    assert str(caught.value).isprintable()
