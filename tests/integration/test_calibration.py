"""From stored records to thresholds: sample, calibrate, rescore, drift."""

import json
from pathlib import Path

import openpyxl
import pytest

from decision_eval import Judge
from tests.support.command import cli
from tests.support.judged_world import calibrated, labelled, noisy, save, sessions, sheet, truth
from tests.support.spans import turn, write
from tests.support.stand_in import leaning


def calibration(*files, extra=()):
    ran = cli("calibrate", *(f"--labels={file}" for file in files), *extra, "--json")
    assert ran.status == 0, ran.err
    return ran.json["questions"]["groundedness"]


def test_the_sheet_has_one_item_a_session_shows_text_and_hides_the_model(server):
    rows = labelled(server, 30)
    assert len({row["user_message"] for row in rows}) == 30
    assert all(row["user_message"].startswith("'=question") for row in rows)
    assert not any(word in Path("labels.csv").read_text() for word in ("PASS", "FAIL", "probabilit"))
    assert "may hold labels" in cli("sample", "past.json").err
    cli("sample", "past.json", "-n", 10, "-o", "few.csv")
    assert [row["id"] for row in sheet("few.csv")] == [row["id"] for row in rows[:10]]


@pytest.mark.slow
def test_labels_count_however_a_spreadsheet_saved_them(server):
    rows = labelled(server, 30)
    expected = calibration(save(rows))
    typed = [
        {" ID": r["id"].upper() + " ", "Note": "é;,", "Label ": r["label"].replace("_", " ").title()} for r in rows
    ]
    book = openpyxl.Workbook()
    for row in (["Labels"], [], list(typed[0]), *(list(row.values()) for row in typed)):
        book.active.append(row)
    book.save("a.xlsx")
    saved = [
        save(typed, "a.csv", "cp1252", "sep=;\r\nOur labels;;\r\n;;\r\n", delimiter=";"),
        save(typed, "a.txt", "utf-16", delimiter="\t"),
        save([*typed, dict.fromkeys(typed[0], "")], "b.csv", "utf-8-sig", lineterminator="\r"),
        "a.xlsx",
    ]
    assert [calibration(path) for path in saved] == [expected] * 4


def test_an_unknown_label_or_id_is_reported_with_its_row(server):
    rows = labelled(server, 5)
    rows[1]["label"], rows[3]["id"] = "grouned", "r123"
    ran = cli("calibrate", "--labels", save(rows))
    assert ran.status == 2
    assert "row 3: 'grouned' is not a label of groundedness; use grounded" in ran.err
    assert "row 5: no stored record has the id 'r123'" in ran.err


@pytest.mark.slow
def test_ties_are_set_aside_until_a_third_vote_breaks_them(server):
    rows = labelled(server, 20)
    second = [row | {"label": "no_claims"} for row in rows[:4]] + rows[4:]
    result = calibration(save(rows), save(second, "second.csv"))
    assert (result["set_aside"], result["all_items"]["items"], result["labeller_agreement"]["value"]) == (
        4,
        16,
        pytest.approx(0.8),
    )
    disputes = sheet("filled.disputes.csv")
    assert [row["id"] for row in disputes] == [row["id"] for row in rows[:4]]
    third = save([row | {"label": "no_claims"} for row in disputes], "filled.disputes.csv")
    assert calibration("filled.csv", "second.csv", third)["set_aside"] == 0
    calibration("filled.csv", "second.csv")
    assert sheet("filled.disputes.csv")[0]["label"] == "no_claims"


def test_too_few_labels_give_no_threshold_and_say_how_many_more(server):
    rows = labelled(server, 30)
    result = calibration(save(rows))
    bad = sum(row["label"] == "not_grounded" for row in rows)
    assert (result["pass_at"], result["fail_at"], result["promise"]) == (None, None, None)
    assert result["more_labels_needed"] == {"bad": 59 - bad, "good": 29 + bad, "any": 269}
    ran = cli("calibrate", "--labels", "filled.csv", "--write")
    assert (ran.status, f"269 more items of any kind, or {59 - bad} more bad items (not_grounded," in ran.out) == (
        2,
        True,
    )


@pytest.mark.parametrize("bad_share", [0, 0.03])
@pytest.mark.slow
def test_300_labels_with_few_bad_ones_give_the_escape_promise_and_a_working_gate(server, bad_share):
    server.answer = noisy
    cli("run", sessions("past", 300, bad_share), "-q", "groundedness", "--quiet")
    cli("sample", "past.json")
    filled = save([row | {"label": truth(row)} for row in sheet()])
    result = calibration(filled)
    assert (result["promise"], result["max_escape"], result["pass_at"] >= 0.7) == ("escape", 0.01, True)
    assert calibration(filled, extra=["--max-false-pass", 0.05])["pass_at"] is None
    assert calibration(filled, extra=["--max-escape", 0.005])["pass_at"] is None
    ran = cli("calibrate", "--labels", filled, "--write")
    caught = "caught 9 of 9 bad labels" if bad_share else "No label is bad"
    assert (ran.status, "escape promise" in ran.out, caught in ran.out, "--baseline" in ran.out) == (
        0,
        True,
        True,
        True,
    )
    gates = [
        cli("gate", sessions(f"n{n}", 200, share, 1000 * n), "-q", "groundedness") for n, share in ((1, 0.02), (2, 0.5))
    ]
    assert [ran.status for ran in gates] == [0, 1]


def test_a_calibration_that_nothing_could_pass_is_not_written(server):
    rows = [row for row in labelled(server) if row["label"] == "grounded"]
    ran = cli("calibrate", "--labels", save(rows), "--write", "--json")
    assert ran.json["questions"]["groundedness"]["fail_at"] is not None
    assert (ran.status, "nothing could pass" in ran.err) == (2, True)
    assert "calibration" not in Path("decision-eval.toml").read_text()


@pytest.mark.parametrize("start", ["", "questions = { groundedness = { mode = 'enforce' } }"])
@pytest.mark.slow
def test_each_model_keeps_its_own_calibration(server, start):
    Path("decision-eval.toml").write_text(start)
    calibrated(server)
    models = ["jev-1.14.0", "jev-2.0.0", "jev-3.0.0"]
    for model in models[1:]:
        cli("run", "past.json", "-q", "groundedness", "--model", model, "--quiet")
    assert calibration("filled.csv")["model"] == "jev-3.0.0"
    for model in reversed(models):
        assert calibration("filled.csv", extra=["--model", model, "--write"])["model"] == model
    assert all(Judge(model=model).turn("q", "a", questions="groundedness").records[0].calibrated for model in models)
    assert "only by jev-" in cli("calibrate", "--labels", "filled.csv", "--model", "other").err


def test_figures_from_an_earlier_wording_are_marked(server):
    filled = save(labelled(server, 30))
    Path("decision-eval.toml").write_text('policy = "Be kind."')
    result = calibration(filled)
    assert (result["earlier_wording"], "earlier wording" in result["warnings"][0]) == (True, True)


def tone_question(good):
    Path("decision-eval.toml").write_text(
        f'''[questions.tone]
type = "choice"
instructions = "What is the tone of `answer`?"
view = ["answer"]
criteria = {{ {good} = "It is friendly.", rude = "It is rude." }}
pass = ["{good}"]
fail = ["rude"]'''
    )


def test_a_label_that_the_question_no_longer_has_agrees_with_nothing_and_is_refused_in_a_sheet(server):
    server.answer = lambda key, question, state: "invented" in state["answer"] and leaning(question, "rude")
    tone_question("polite")
    path = sessions("past", 4, 0.5)
    cli("run", path, "-q", "tone")
    cli("sample", path)
    old, new = (
        save([row | {"label": "rude" if "invented" in row["answer"] else good} for row in sheet()], f"{good}.csv")
        for good in ("polite", "kind")
    )
    tone_question("kind")
    assert "'polite' is not a label of tone; use kind, rude" in cli("calibrate", "--labels", old).err
    before = cli("calibrate", "--labels", new, "--json").json["questions"]["tone"]
    assert (before["earlier_wording"], before["agreement"]["value"]) == (True, 0.5)
    assert before["kappa"]["value"] == pytest.approx(1 / 3, abs=0.001)  # 1/2 agree, and 1/4 would by chance
    cli("run", path, "-q", "tone")
    after = cli("calibrate", "--labels", new, "--json").json["questions"]["tone"]
    assert (after["earlier_wording"], after["agreement"]["value"], after["left_out"]) == (False, 1, 0)


def test_labels_of_items_that_were_not_judged_in_the_new_wording_are_counted_as_left_out(server):
    filled = save(labelled(server, 30))
    Path("decision-eval.toml").write_text('policy = "Be kind."')
    cli("run", write("some.json", json.loads(Path("past.json").read_text())[:20]), "-q", "groundedness")
    result = calibration(filled)
    assert (result["earlier_wording"], result["all_items"]["items"], result["left_out"]) == (False, 10, 20)
    assert any("20 items have no probabilities from this model and wording" in text for text in result["warnings"])


def test_a_turn_is_drawn_once_for_all_its_questions_and_unsettled_calls_apart(server):
    Path("decision-eval.toml").write_text('tools.read_only = "get_*"')
    calls = [("get_order", {}, "found"), ("refund", {}, "paid")]
    spans = [s for n in range(30) for s in turn(n + 1, f"q{n}", f"a{n}", *calls[: 1 + n % 2], session=f"s{n // 3}")]
    cli("run", write("a.json", spans))
    ran = cli("sample", "a.json", "--json")
    rows = sheet()
    assert (ran.json["turns"], ran.json["calls"], len(rows)) == (10, 10, 40)
    first = [row for row in rows if row["item"] == "turn 1"]
    assert {row["question"] for row in first} == {"groundedness", "policy_compliance", "goal_completion"}
    assert ["found" in row["evidence"] for row in first] == [True, False, False]
    assert {row["tool_call"] for row in rows if row["item"].startswith("call")} == {"refund({})"}
    assert all(f"\n{label}: " in row["task"] for row in rows for label in row["choices"].split(" / "))
    assert Path("labels.csv").read_text().count("Be polite.") == 1
    filled = save([row | {"label": row["choices"].split(" / ")[0]} for row in rows])
    found = cli("calibrate", "--labels", filled, "--json").json["questions"]
    assert [each["labelled"] for each in found.values()] == [10] * 4


@pytest.mark.slow
def test_the_sheet_for_300_turns_is_under_5_mb_whatever_the_prompt_and_the_results(server):
    rules = "\n".join(f"Rule {n} says what is done with goods of kind {n}." for n in range(400))
    spans = [
        span
        for n in range(1, 301)
        for span in turn(
            n, "q", f"a{n}", ("pay", {}, f"{n} {rules}"), system=f"The user is number {n}.\n{rules}", session=f"s{n}"
        )
    ]
    cli("run", write("a.json", spans), "--quiet")
    assert cli("sample", "a.json", "--json").json["turns"] == 300
    assert Path("labels.csv").stat().st_size < 5_000_000
    assert sum(rules in row["system_prompt"] for row in sheet()) == 1


def rows_file(count, group=None):
    kinds = [("invented", "not_grounded"), ("true", "grounded")] * (count // 2)
    rows = [
        {"id": n, "question": "groundedness", "answer": f"{kind} {n}", "votes": [label] * 3, "group": group}
        for n, (kind, label) in enumerate(kinds)
    ]
    return write("rows.jsonl", rows)


@pytest.mark.parametrize(("group", "independent"), [(None, 200), ("one", 1)])
def test_rows_serve_as_labels_and_a_group_counts_once(server, group, independent):
    server.answer = noisy
    cli("run", rows_file(200, group))
    paid = len(server.requests)
    result = calibration("rows.jsonl")
    assert (result["independent"]["items"], result["pass_at"] is None, len(server.requests)) == (
        independent,
        bool(group),
        paid,
    )


def test_a_judge_no_better_than_chance_is_called_that(server):
    server.answer = lambda key, question, state: noisy(key, question, {"answer": state["answer"].split()[1]})
    cli("run", rows_file(200))
    result = calibration("rows.jsonl")
    assert (result["pass_at"], result["fail_at"]) == (None, None)
    assert "no better than chance" in result["warnings"][0]


@pytest.mark.slow
def test_written_thresholds_keep_comments_and_hold_for_one_model_and_wording(server):
    original = "# Ours.\npolicy = 'Be kind.'  # why\n\n"
    original += "[questions.groundedness]\n# Reviewed.\nmode = 'enforce'\n\n[cascade]\ndaily_cap = 9\n"
    Path("decision-eval.toml").write_text(original)
    result = calibrated(server)
    written = Path("decision-eval.toml").read_text()
    assert set(original.splitlines()) <= set(written.splitlines())
    cli("calibrate", "--labels", "filled.csv", "--write")
    assert Path("decision-eval.toml").read_text() == written

    def verdict(**settings):
        return Judge(**settings).turn("q", "a", questions="groundedness").records[0]

    assert (verdict().calibrated, verdict().pass_at) == (True, result["pass_at"])
    assert (verdict(model="jev-1.16.0").calibrated, verdict(model="jev-1.16.0").pass_at) == (False, 0.7)
    assert not verdict(state_tokens=999).calibrated
    Path("decision-eval.toml").write_text(written.replace("Be kind.", "Be brief."))
    assert not verdict().calibrated
    assert "the question has changed" in cli("calibrate", "--labels", "filled.csv", "--write").err
    cli("run", "past.json", "-q", "groundedness")
    assert cli("calibrate", "--labels", "filled.csv", "--write").status == 0
    assert verdict().calibrated


def test_calibration_on_cut_states_lifts_the_rule_for_them(decider):
    decider.answer = noisy
    rows = [
        {
            "id": n,
            "question": "groundedness",
            "answer": f"{kind} {n}",
            "label": label,
            "context": [" ".join(map(str, range(200)))],
        }
        for n, (kind, label) in enumerate([("invented", "not_grounded"), ("true", "grounded")] * 100)
    ]
    command = ("run", write("rows.jsonl", rows), "--state-tokens", 100, "--json")
    assert "FAIL" not in {record["outcome"] for record in cli(*command).lines}
    result = calibration("rows.jsonl", extra=["--write"])
    assert (result["cut_states"]["items"], result["trust_cut_states"]) == (200, True)
    assert "FAIL" in {record["outcome"] for record in cli(*command).lines}


def test_rescore_calls_no_model_and_changes_no_record(server):
    server.answer = lambda key, question, state: leaning(question, "grounded", float(state["answer"]))
    cli("run", write("a.jsonl", [{"answer": str(p)} for p in (0.1, 0.55, 0.9)]), "-q", "groundedness")
    before = cli("export").out
    result = cli("rescore", "--pass-at", 0.95, "--fail-at", 0.25, "--json").json["questions"]["groundedness"]
    assert result["moves"] == {"UNCERTAIN -> FAIL": 1, "PASS -> UNCERTAIN": 2}
    assert (cli("export").out, len(server.requests)) == (before, 3)


@pytest.mark.parametrize(
    ("bad_share", "flags", "attributes", "reason"),
    [
        (0.45, (), {}, None),
        (0.9, (), {}, "flag rate went from"),
        (0.45, ("--model", "jev-1.16.0"), {}, "the model is now jev-1.16.0"),
        (0.45, (), {"gen_ai__agent__version": "2"}, "new version: 2"),
    ],
)
@pytest.mark.slow
def test_drift_says_which_question_needs_labels(server, bad_share, flags, attributes, reason):
    calibrated(server)
    assert cli("drift", "--json").json["questions"]["groundedness"]["status"] == "too_few_records"
    cli("run", sessions("recent", 100, bad_share, first=1000, **attributes), "-q", "groundedness", *flags)
    found = cli("drift", "--json").json["questions"]["groundedness"]
    assert found["status"] == ("needs_labels" if reason else "steady"), found
    assert (reason or "") in " ".join(found["reasons"])


def test_a_blocked_candidate_is_not_drift(server):
    calibrated(server)
    assert cli("gate", sessions("candidate", 100, 0.9, first=1000), "-q", "groundedness").status == 1
    assert cli("drift", "--json").json["questions"]["groundedness"]["status"] == "too_few_records"


def test_sessions_that_the_gate_also_judged_still_count_for_drift(server):
    calibrated(server)
    path = sessions("recent", 100, 0.9, first=1000)
    cli("run", path, "-q", "groundedness")
    cli("gate", path, "-q", "groundedness")
    assert cli("drift", "--json").json["questions"]["groundedness"]["sessions"] == 100


def test_a_workbook_keeps_every_digit_of_a_numeric_id(server):
    cli("run", write("a.jsonl", [{"id": 12345678, "user": "q", "answer": "a"}]), "-q", "groundedness")
    book = openpyxl.Workbook()
    for row in (("id", "label"), (12345678, "grounded")):
        book.active.append(row)
    book.save("a.xlsx")
    assert cli("calibrate", "--labels", "a.xlsx", "--json").json["questions"]["groundedness"]["labelled"] == 1
