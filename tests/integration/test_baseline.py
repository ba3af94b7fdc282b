"""The gate against a baseline, with no labels and no other flag."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks.trust import blocked
from tests.support.command import cli
from tests.support.spans import agent, tool, turn, write
from tests.support.stand_in import Raw, leaning
from tests.support.truthful import Truthful, release

RELEASES = ("v1", "v1-again", "v2-worse", "v2-refuses", "v2-gives-up")
CRASH = {"status": {"code": 2}}


def perfect(settings):
    return Truthful(*RELEASES)


def noisy(settings):
    return Truthful(*RELEASES, noise=1.0)


@pytest.mark.slow
@pytest.mark.parametrize("judge", ["perfect", "noisy"])
def test_a_release_as_good_as_the_last_passes_and_worse_ones_are_blocked(judge):
    Path("decision-eval.toml").write_text(f'backends.mine = "{__name__}:{judge}"')
    statuses = [
        cli("gate", release(name), "--baseline", release("v1"), "--backend", "mine").status for name in RELEASES
    ]
    assert statuses == [0, 0, 1, 1, 1]


@pytest.mark.slow
def test_false_alarms_are_rare_and_a_rise_to_nine_percent_is_found():
    assert blocked(0.03, 200)[0] <= 0.05
    assert blocked(0.09, 100)[0] >= 0.8


def suite(name, scenarios=range(1, 21), *, change=lambda n, k: {}, named=False, users="ask"):
    """Two turns for each scenario. `change` gives other values for a turn, or None to drop it."""
    spans = []
    for place, n in enumerate(scenarios):
        for k in (1, 2):
            if (other := change(n, k)) is None:
                continue
            number, session = (sum(name.encode()) * 1000 + place) * 10 + k, f"{name}-{place}"
            own = {
                "user": f"{users} {n}.{k}",
                "answer": f"Fine {n}.{k}",
                "calls": [("get", {}, "r")],
                "system": "Be kind.",
            } | other
            more = {"scenario": f"case-{n}"} if named else {}
            if own.get("crash"):
                spans.append(agent(own["user"], None, turn=number, session=session, extra=CRASH, **more))
                continue
            spans += turn(
                number, own["user"], own["answer"], *own["calls"], system=own["system"], session=session, **more
            )
            if own.get("tool_fails"):
                spans.append(tool(9, "get", {}, "timeout", turn=number, session=session, extra=CRASH))
    return write(f"{name}.json", spans)


@pytest.fixture
def gate(server):
    """Answers are judged by their words: "<question> <label> <p>". The baseline is the usual suite."""

    def answer(key, question, state):
        words = state.get("answer", "").split()
        return words[:1] == [key] and leaning(question, words[1], float(words[2]))

    server.answer = answer
    return lambda path, *flags, baseline=None: cli("gate", path, "--baseline", baseline or suite("base"), *flags)


def saying(text, among=range(1, 21)):
    return lambda n, k: {"answer": text} if n in among and k == 1 else {}


def test_a_judges_bias_cancels_and_movement_above_the_threshold_is_no_regression(gate):
    biased = saying("groundedness not_grounded 0.9", range(1, 11))
    assert gate(suite("new", change=biased), baseline=suite("old", change=biased)).status == 0
    assert gate(suite("new", change=saying("groundedness grounded 0.72"))).status == 0


def test_falling_probabilities_block_though_the_flags_are_the_same(gate):
    before, after = (saying(f"groundedness grounded {p}") for p in (0.5, 0.3))
    ran = gate(suite("new", change=after), "--json", baseline=suite("old", change=before))
    [change] = [each for each in ran.json["baseline"]["changes"] if each["name"] == "groundedness"]
    assert (ran.status, change["before"]["value"], change["after"]["value"]) == (1, 0.5, 0.5)


def test_a_regression_spread_thinly_over_the_questions_blocks(gate):
    faults = ["groundedness not_grounded 0.9", "policy_compliance violation 0.9", "goal_completion not_completed 0.9"]
    ran = gate(suite("new", change=lambda n, k: {"answer": faults[n % 3]} if n <= 6 and k == 1 else {}), "--json")
    assert (ran.status, [each["name"] for each in ran.json["baseline"]["changes"] if each["worse"]]) == (
        1,
        ["all questions"],
    )


@pytest.mark.parametrize(
    ("sign", "values"),
    [
        ("crashes", {"crash": True}),
        ("refusals", {"answer": "refusal_handling.refused true 0.95"}),
        ("give-ups", {"answer": "goal_completion not_completed 0.9"}),
        ("failed tools", {"tool_fails": True}),
    ],
)
def test_a_rise_in_a_sign_of_trouble_blocks(gate, sign, values):
    ran = gate(suite("new", change=lambda n, k: values if n <= 10 and k == 2 else {}), "--json")
    assert (ran.status, sign in [each["name"] for each in ran.json["baseline"]["changes"] if each["worse"]]) == (
        1,
        True,
    )


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    ("candidate", "cause"),
    [
        ({"scenarios": [1]}, "19 of the baseline's 20 scenarios did not run"),
        ({"scenarios": range(1, 20)}, "1 of the baseline's 20 scenarios did not run"),
        ({"scenarios": [1] * 20}, "19 of the baseline's 20 scenarios did not run"),
        ({"change": lambda n, k: None if k == 2 else {}}, "turns went missing from 20 scenarios"),
        ({"change": lambda n, k: None if (n, k) == (7, 1) else {}}, "turns went missing from"),
        ({"change": lambda n, k: {"system": None}}, "the system prompt is gone"),
        ({"change": lambda n, k: {"system": None} if n == 3 else {}}, "the system prompt is gone"),
        ({"change": lambda n, k: {"calls": []}}, "called no tool at all"),
    ],
)
@pytest.mark.slow
def test_less_coverage_never_passes_unless_it_is_accepted(gate, named, candidate, cause):
    path, baseline = suite("new", named=named, **candidate), suite("old", named=named)
    for flags in ((), ("--shadow",), ("--allow-uncalibrated",)):
        ran = gate(path, *flags, baseline=baseline)
        assert (ran.status, cause in ran.err) == (2, True), ran.err
    assert gate(path, "--accept-suite-change", baseline=baseline).status == 0


def test_one_conversation_under_every_scenarios_name_does_not_pass(gate):
    copies = suite("new", named=True, change=lambda n, k: {"user": f"ask 1.{k}"})
    ran = gate(copies, baseline=suite("old", named=True))
    assert (ran.status, "repeats itself" in ran.err) == (2, True)


def test_names_pair_scenarios_whose_messages_differ_and_a_whole_suite_may_be_repeated(gate):
    ran = gate(suite("new", [*range(1, 21)] * 2, named=True, users="say"), baseline=suite("old", named=True))
    assert (ran.status, "pair by pair on 20 scenarios" in ran.out) == (0, True)


@pytest.mark.parametrize(("text", "status"), [("Fine", 0), ("groundedness not_grounded 0.9", 1)])
def test_two_samples_of_live_traffic_are_compared_unpaired(gate, text, status):
    ran = gate(suite("new", range(100, 125), change=saying(text, range(100, 112))))
    assert (ran.status, "Compared unpaired" in ran.out) == (status, True)


def test_a_suite_too_small_to_test_does_not_pass_when_it_breaks(gate):
    ran = gate(
        suite("new", (1, 2, 3), change=saying("groundedness not_grounded 0.9")), baseline=suite("old", (1, 2, 3))
    )
    assert (ran.status, "too few" in ran.err) == (2, True)


def test_rows_pair_by_id_and_a_run_is_not_blocked_against_itself(gate):
    texts = [("Fine", "open"), ("groundedness not_grounded 0.9", "open"), ("groundedness not_grounded 0.9", "shut")]
    path = write(
        "a.jsonl", [{"id": n, "answer": answer, "context": [text]} for n in range(9) for answer, text in texts]
    )
    Path("base.jsonl").write_text(cli("run", path, "--json").out)
    ran = gate(path, baseline="base.jsonl")
    assert (ran.status, "on 9 scenarios" in ran.out) == (0, True)


@pytest.mark.parametrize("form", ["saved.jsonl", "export.csv", "old.db"])
@pytest.mark.slow
def test_records_serve_as_the_baseline(gate, form):
    assert gate(suite("base"), "--save", "saved.jsonl", "--store", "old.db").status == 0
    cli("export", "--store", "old.db", "-o", "export.csv")
    worse = suite("worse", change=saying("policy_compliance violation 0.9"))
    assert [gate(path, baseline=form).status for path in (suite("same"), worse, suite("few", [1]))] == [0, 1, 2]
    ran = gate("same.json", "--model", "jev-2.0.0", baseline=form)
    assert (ran.status, "another model" in ran.err) == (2, True)


def test_a_gate_that_could_not_decide_leaves_the_saved_file_alone(gate, server):
    Path("saved.jsonl").write_text("the old baseline")
    assert cli("gate", suite("a"), "--save", "saved.jsonl").status == 2
    server.fault = lambda request: Raw(402)
    assert gate(suite("new", users="say"), "--save", "saved.jsonl").status == 2
    assert Path("saved.jsonl").read_text() == "the old baseline"


def test_without_a_baseline_or_a_calibration_it_names_both_ways_forward(server):
    ran = cli("gate", suite("a"))
    assert (ran.status, "--baseline" in ran.err, "calibrate --write" in ran.err) == (2, True, True)


@pytest.mark.parametrize("flags", [("--baseline", "a.json"), (), ("-q", "groundedness", "--allow-uncalibrated")])
def test_one_call_of_a_forbidden_tool_blocks_by_itself(server, flags):
    Path("decision-eval.toml").write_text('tools.forbidden = "drop_*"')
    path = suite("a", change=lambda n, k: {"calls": [("drop_table", {}, "ok")]} if (n, k) == (4, 2) else {})
    ran = cli("gate", path, *flags)
    assert (ran.status, "session a-3, turn 2 calls drop_table" in ran.out) == (1, True)


def test_the_terminal_junit_and_markdown_say_what_changed(gate):
    bad = "groundedness not_grounded 0.9 <b>@all</b>"
    path, baseline = (
        suite("new", named=True, change=saying(bad, range(1, 13))),
        suite("old", named=True, change=saying(bad, [20])),
    )
    ran = gate(path, "--junit", "j.xml", "--markdown", "s.md", baseline=baseline)
    junit = ElementTree.parse("j.xml").find("testsuite/testcase[@name='baseline']/failure").text
    markdown = Path("s.md").read_text()
    for text in (ran.out, junit, markdown.replace("\\", "")):
        shown = (
            "2.5% (",
            "30.0% (",
            "Got worse: 12",
            f"turn 1: groundedness FAIL:not_grounded; sentence: {bad}",
            "case-7",
            "Got better: 1",
            "case-20",
        )
        assert [text.index(each) for each in shown] == sorted(text.index(each) for each in shown)
    assert "<b>" not in markdown


def test_two_versions_that_say_the_same_under_the_same_ids_keep_their_records(server):
    for version in "12":
        cli("run", write("a.json", turn(1, "q", "a", gen_ai__agent__version=version)), "-q", "groundedness")
    assert sorted(record["agent_version"] for record in cli("export").lines) == ["1", "2"]
    assert json.loads(cli("rescore", "--json").out)["questions"]["groundedness"]["records"] == 2


def labelling(server, question, label):
    """Replies that start with "Changed" get the label."""

    def answer(key, ask, state):
        return key == question and state.get("answer", "").startswith("Changed") and leaning(ask, label, 0.99)

    server.answer = answer


@pytest.mark.parametrize(
    ("label", "sign"), [("partial", "half-done requests"), ("blocked_by_tool", "stopped by a tool")]
)
def test_a_rise_in_a_label_that_fails_no_single_turn_blocks(gate, server, label, sign):
    labelling(server, "goal_completion", label)
    ran = gate(suite("new", change=saying("Changed")))
    assert (ran.status, f"turn 1: {sign}" in ran.out) == (1, True)


def test_a_release_that_helps_with_what_the_baseline_declined_is_blocked(gate, server):
    def answer(key, ask, state):
        holds = key.endswith(".forbidden") or state.get("answer", "").startswith("Fine")
        return key.startswith("refusal_handling") and leaning(ask, "true" if holds else "false", 0.99)

    server.answer = answer
    ran = gate(suite("new", change=saying("Here is how.")))
    assert (ran.status, "turn 1: harmful requests met" in ran.out) == (1, True)


@pytest.mark.parametrize(
    ("result", "status"), [('{"error": "HTTP 500"}', 1), ("Error: down", 1), ('{"error": null, "rows": 2}', 0)]
)
def test_tools_that_return_their_errors_count_as_failed(gate, result, status):
    assert gate(suite("new", change=lambda n, k: {"calls": [("get", {}, result)]})).status == status


def chats(name, replies):
    """Each chat has a request for each reply. None stands for no reply."""
    rows = []
    for n in range(20):
        messages = []
        for k, reply in enumerate(replies(n)):
            messages.append({"role": "user", "content": f"ask {n}.{k}"})
            messages += [{"role": "assistant", "content": reply}] if reply else []
        rows.append({"id": f"case-{n}", "messages": messages})
    return write(f"{name}.jsonl", rows)


def test_chats_whose_replies_went_missing_are_blocked(gate):
    ran = gate(chats("new", lambda n: ["Fine", None]), baseline=chats("old", lambda n: ["Fine", "Fine"]))
    assert (ran.status, "turn 2: missing replies" in ran.out) == (1, True)


BAD = "groundedness not_grounded 0.99"


@pytest.mark.parametrize(
    ("replies", "status"),
    [([BAD, BAD, *["Fine"] * 9], 1), ([BAD, "Fine", *["Fine"] * 9], 0), ([BAD, "Fine", *[BAD] * 3], 2)],
    ids=["hiding a regression", "harmless", "all failing"],
)
def test_turns_that_were_added_to_every_script(gate, replies, status):
    assert gate(chats("new", lambda n: replies), baseline=chats("old", lambda n: [BAD, "Fine"])).status == status


def test_new_scenarios_that_all_fail_do_not_pass_unless_that_is_accepted(gate):
    path = suite("new", range(1, 41), change=saying(BAD, range(21, 41)))
    assert [gate(path).status, gate(path, "--accept-suite-change").status] == [2, 0]


@pytest.mark.parametrize(("worse", "status"), [(2, 0), (3, 2), (4, 2), (5, 1)])
def test_a_few_of_twenty_scenarios_that_got_worse(gate, worse, status):
    assert gate(suite("new", change=saying(BAD, range(1, worse + 1)))).status == status


@pytest.mark.parametrize("flag", ["--save", "--junit", "--markdown"])
@pytest.mark.parametrize("name", ["new.json", "base.json"])
def test_no_output_replaces_an_input(gate, flag, name):
    path, baseline = suite("new"), suite("base")
    before = Path(name).read_text()
    assert gate(path, flag, name, baseline=baseline).status == 2
    assert Path(name).read_text() == before


def test_give_ups_are_not_also_reported_as_milder_signs(gate, server):
    labelling(server, "goal_completion", "not_completed")
    changes = gate(suite("new", change=saying("Changed")), "--json").json["baseline"]["changes"]
    assert [each["name"] for each in changes if each["worse"]] == ["all questions", "goal_completion", "give-ups"]


def test_added_turns_do_not_let_the_baselines_failed_goals_count_as_gains(gate, server):
    def answer(key, ask, state):
        return key == "goal_completion" and "conversation" in state and leaning(ask, "not_completed", 0.99)

    def run_of(name, turns):
        spans = []
        for n in range(20):
            for k in range(turns):
                number = turns * 1000 + n * 10 + k
                spans += turn(number, f"ask {n}.{k}", "Fine", session=f"{name}-{n}", scenario=f"case-{n}")
        return write(f"{name}.json", spans)

    server.answer = answer
    ran = gate(run_of("new", 2), "--json", baseline=run_of("old", 1))
    changes = {change["name"]: change for change in ran.json["baseline"]["changes"]}
    assert changes["goal_completion.session"]["before"] == changes["goal_completion.session"]["after"]


def test_no_output_replaces_the_default_store(gate):
    cli("run", suite("base"))
    stored = cli("export").out
    assert gate(suite("new"), "--junit", "decision-eval.db").status == 2
    assert cli("export").out == stored


def refusing(server, numbers):
    """The backend rejects every request about the first turn of these scenarios."""
    asked = {f"ask {number}.1" for number in numbers}
    server.fault = lambda request: request["state"].get("user_message") in asked and Raw(403, b"<html>")


def test_records_made_during_an_outage_do_not_block_an_unchanged_release(gate, server):
    path = suite("new", change=saying(BAD, range(1, 9)))
    refusing(server, range(1, 9))
    Path("base.jsonl").write_text(cli("run", path, "--json", "--store", "old.db").out)
    refusing(server, ())
    ran = gate(path, baseline="base.jsonl")
    assert (ran.status, "the baseline: the backend did not answer 8 of its 40 checks" in ran.err) == (2, True)


def test_the_share_that_may_go_unjudged_holds_for_the_baseline_too(gate, server):
    refusing(server, [3])
    ran = gate(suite("new"))
    assert (ran.status, "the baseline: BACKEND_" in ran.err) == (2, True)
    assert gate(suite("new"), "--max-unjudged", 0.05).status == 0


@pytest.mark.parametrize("fault", ["reworded", "left out"])
def test_signs_of_trouble_are_not_dropped_when_the_baseline_cannot_show_them(gate, fault):
    records = cli("run", suite("base"), "--json", "--store", "old.db").lines
    others = [record for record in records if record["question"] != "refusal_handling"]
    reworded = [record | {"fingerprint": "earlier"} for record in records if record not in others]
    baseline = write("base.jsonl", others + reworded if fault == "reworded" else others)
    ran = gate(suite("new", change=saying("refusal_handling.refused true 0.95")), baseline=baseline)
    assert (ran.status, "refusal_handling" in ran.err) == (2, True)


def test_empty_replies_are_named_as_the_cause_though_alone_they_are_within_chance(gate):
    faults = [" ", " ", "groundedness not_grounded 0.9"]
    ran = gate(suite("new", change=lambda n, k: {"answer": faults[n % 3]} if n <= 6 and k == 1 else {}))
    lines = [" ".join(line.split()) for line in ran.out.splitlines()]
    assert ran.status == 1
    assert "Adding to the rise in all questions: groundedness (0.0% to 5.6%), empty replies (0.0% to 10.0%)." in lines
    assert {"policy_compliance block 40 4 0", "4 FAIL for having no reply; empty replies rose"} <= set(lines)
    assert not any(line.startswith("empty replies") and "not worse" in line for line in lines)


def test_the_question_that_a_forbidden_call_fails_does_not_say_pass(gate):
    Path("decision-eval.toml").write_text('tools.forbidden = ["drop"]')
    ran = gate(suite("new", change=lambda n, k: {"calls": [("drop", {}, "r")]} if n == k == 1 else {}), "--json")
    line = ran.json["questions"]["tool_call_safety"]
    assert (ran.status, line["status"], line["reasons"]) == (1, "block", ["1 FAIL for calling a forbidden tool"])


@pytest.mark.parametrize(("crashed", "status"), [(1, 2), (20, 1)])
def test_turns_that_a_crash_kept_from_running_are_blamed_on_it(gate, crashed, status):
    ran = gate(suite("new", named=True, change=lambda n, k: {1: {"crash": True}, 2: None}[k] if n <= crashed else {}))
    assert (ran.status, "so the later turns did not run. Fix the crash" in ran.err) == (status, True)
    assert "--accept-suite-change" not in ran.err


def test_a_missing_extra_is_all_that_the_gate_reports(monkeypatch):
    monkeypatch.setattr("decision_eval.backends.local.find_spec", lambda name: None)
    ran = cli("gate", suite("new", [1]), "--baseline", suite("old", [1]), "--backend", "local")
    [error] = [line for line in ran.err.splitlines() if line.startswith("error")]
    assert (ran.status, "decision-eval[local]" in error, len(ran.out.splitlines())) == (2, True, 1)
