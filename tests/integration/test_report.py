"""What the report says. test_review_in_browser.py opens it."""

import re
from pathlib import Path

import pytest

from tests.support.command import cli
from tests.support.judged_world import calibrated, sessions
from tests.support.pages import catch_inventions, report
from tests.support.spans import agent, tool, turn, write
from tests.support.stand_in import leaning


def judged(server, spans, name="a.json"):
    catch_inventions(server)
    cli("run", write(name, spans), "-q", "groundedness")
    return name


def test_records_of_other_text_under_the_same_ids_stay_out(server):
    judged(server, turn(1, "q", "An invented answer."), "old.json")
    new = judged(server, turn(1, "q", "A true answer."))
    assert cli("report", new, "--json").json == {"output": "report.html", "records": 1}
    page = report(new)
    assert "Nothing was flagged" in page
    assert "1 stored record has the id of one of these sessions, but is about other text" in page


def test_a_fail_stands_beside_its_own_text_when_ids_repeat(server):
    rows = [{"id": "7", "user": "q", "answer": a, "context": ["c"]} for a in ("An invented price.", "A true price.")]
    page = report(judged(server, rows, "a.jsonl"))
    assert ("An invented price." in page, "A true price." in page, "2 sessions" in page) == (True, False, True)


def test_a_fail_stands_beside_its_own_evidence_when_ids_and_answers_repeat(server):
    server.answer = lambda key, q, state: (
        "costs 9" in str(state) and {"probabilities": dict.fromkeys(q["criteria"], 0) | {"not_grounded": 1}}
    )
    rows = [{"id": "7", "user": "q", "answer": "It costs 5.", "context": [c]} for c in ("costs 9", "costs five")]
    cli("run", write("a.jsonl", rows), "-q", "groundedness")
    page = report("a.jsonl")
    assert ("costs 9" in page, "costs five" in page) == (True, False)


def test_the_system_prompt_and_all_the_evidence_are_shown(server):
    documents = [f"document {n} " + "filler " * 400 + f"end of {n}" for n in range(8)]
    row = {"id": "1", "system": "Never promise a date.", "user": "q", "answer": "It is invented.", "context": documents}
    page = report(judged(server, [row], "a.jsonl"))
    assert [text for text in ("Never promise a date.", "end of 0", "end of 7") if text not in page] == []


def test_a_flag_shows_its_sentence_and_the_closest_evidence(server):
    call = ("look_up", {}, "The shop opens at nine. The parcel weighs 3 kg.")
    page = report(judged(server, turn(1, "q", "Hello there. The parcel weighs an invented 8 kg.", call)))
    assert "The sentence that decided The parcel weighs an invented 8 kg." in page
    assert "Closest evidence, from the call of look_up The parcel weighs 3 kg." in page


ORDER = ("find", {}, {"order": "LH-47", "item": "kettle", "total": "64.95", "note": "frequent returner"})
RULES = ("search", {}, {"passages": ["Goods that arrive broken are free.", "A kettle may be returned in 21 days."]})


@pytest.mark.parametrize(
    ("before", "call", "answer", "expected"),
    [
        (RULES, ("track", {}, "Due 14 March"), "It will arrive on an invented 20 March.", "track Due 14 March"),
        (ORDER, RULES, "You have an invented 81 days to return the kettle of LH-47.", 'search "A kettle may be'),
        (ORDER, ("hours", {}, "We take an order daily."), "The total of order LH-47 is an invented 9.", "find, 1 turn"),
    ],
)
def test_the_closest_evidence_is_the_turns_own_unless_an_earlier_one_is_far_closer(
    server, before, call, answer, expected
):
    page = report(judged(server, turn(1, "q", "Fine.", before) + turn(2, "q", answer, call)))
    assert f"Closest evidence, from the call of {expected}" in page


def test_the_closest_evidence_of_a_false_success_is_the_call_that_failed(server):
    failure = {"status": {"code": "ERROR", "message": "timed out"}}
    refund = tool(2, "refund", {"order": "LH-47", "amount": "64.95"}, None, turn=2, extra=failure)
    spans = [*turn(1, "q", "Fine.", ORDER), agent("Yes.", "I refunded an invented 64.95 for LH-47.", turn=2), refund]
    assert re.search(
        r"Closest evidence, from the call of refund refund\(.{20,50}\) failed: timed", report(judged(server, spans))
    )


def test_a_failed_tool_call_is_named(server):
    broken = tool(2, "charge_card", {}, None, extra={"status": {"code": "ERROR", "message": "card declined"}})
    page = report(judged(server, [agent("q", "An invented success."), broken]))
    assert re.search(r"charge_card ! failed .*card declined", page)
    assert "The call of charge_card failed card declined" in page
    assert "charge_card failed 1 time" in page


def test_no_fail_of_a_long_session_is_dropped(server):
    answers = [f"{'invented' if n <= 60 else 'true'} answer {n}." for n in range(1, 101)]
    page = report(judged(server, [span for n, a in enumerate(answers, 1) for span in turn(n, "q", a)]))
    assert [answer for answer in answers[:60] if answer not in page] == []
    assert "40 turns are left out" in page


def test_flagged_sessions_beyond_the_page_are_listed_and_counted(server, monkeypatch):
    monkeypatch.setattr("decision_eval.review.report.MOST_LISTED", 110)
    spans = [span for n in range(1, 126) for span in turn(n, "q", f"invented {n}", session=f"s{n}")]
    page = report(judged(server, spans))
    assert "125 sessions need a look. 100 are shown with their verdicts, and 10 only listed" in page
    assert "15 are left out, with 15 FAILs" in page


def test_long_text_is_cut_with_its_size(server):
    page = report(judged(server, turn(1, "q", "It is invented.", ("read", {}, "word " * 5000 + "end"))))
    assert "5,003 more characters" in page


def test_input_that_was_not_judged_is_counted(server):
    judged(server, turn(1, "q", "true"))
    write("later.json", turn(2, "q", "never judged", session="s2") + turn(3, "q", "nor this"))
    Path("broken.json").write_text("{")
    page = report("a.json", "later.json", "broken.json", status=2)
    assert "2 of 3 turns were never judged" in page
    assert "broken.json" in page
    assert "worst verdict 2 ○ Not judged What fails" in page  # also the session of which one turn passed


def test_errors_are_counted_with_their_cause(server):
    page = report(judged(server, turn(1, "q", "true") + turn(2, None, None, session="s2")))
    assert re.search(r"1 check could not be judged: .*content", page)


def test_slices_say_whether_a_difference_is_noise(server):
    Path("decision-eval.toml").write_text('keep_attributes = ["user.locale"]')
    catch_inventions(server)

    def page_of(*slices):
        names = [sessions(*each, first=1000 * n + 1, user__locale=each[0]) for n, each in enumerate(slices)]
        cli("run", *names, "-q", "groundedness")
        return report(*names)

    noise = page_of(("de", 10, 0.3), ("en", 10, 0.1))
    assert (noise.count("could be chance"), "more than the rest" in noise) == (2, False)
    assert re.search(r"fr 60 50\.0% \S+ to \S+ ▲ more than the rest", page_of(("fr", 60, 0.5), ("it", 60, 0.05)))


def test_without_the_sessions_the_page_holds_no_trace_text(server):
    judged(server, turn(1, "private question", "private invented answer"))
    page = report()
    assert ("FAIL" in page, "private" in Path("report.html").read_text()) == (True, False)
    assert "keep_attributes" in cli("report", "--by", "user.locale").err


@pytest.mark.slow
def test_the_page_covers_the_sessions_given_under_the_current_calibration(server):
    result = calibrated(server)
    cli("run", sessions("others", 10, 0.5, first=1000), "-q", "groundedness")
    assert cli("report", "past.json", "--json").json["records"] == 480
    rescored = report("past.json")
    cli("run", "past.json", "-q", "groundedness")
    assert report("past.json").partition("What fails most")[0] == rescored.partition("What fails most")[0]
    assert "These verdicts are calibrated" in rescored
    assert f"Calibrated on {result['labelled']} labels. With 95% confidence, at most 5% of bad items PASS" in rescored


@pytest.mark.slow
def test_labels_give_the_true_failure_rate(server):
    calibrated(server)
    page = report("past.json", "--labels", "filled.csv")
    assert 38 < float(re.search(r"Truly bad, estimated ([\d.]+)%", page)[1]) < 52  # 45% are


@pytest.mark.slow
def test_figures_of_an_earlier_wording_are_marked(server):
    calibrated(server)
    Path("other.toml").write_text('[questions.groundedness]\ninstructions = "Is `answer` true?"')
    page = report("past.json", "--labels", "filled.csv", "--config", "other.toml")
    assert "480 checks were judged under an earlier wording" in page
    assert ("These verdicts are not calibrated" in page, "Truly bad" in page) == (True, False)


def test_the_filters_narrow_the_page_and_leave_nothing_looking_unjudged(server):
    catch_inventions(server)
    cli("run", write("a.json", turn(1, "q", "invented") + turn(2, "q", "true", session="s2")))
    assert cli("report", "a.json", "--session", "s2", "-q", "groundedness", "--json").json["records"] == 1
    page = report("a.json", "--session", "s2", "-q", "groundedness")
    assert ("never judged" in page, "only groundedness; only the sessions chosen" in page) == (False, True)
    assert "no stored record matches" in cli("report", "a.json", "--since", "2099-01-01").err


def test_a_turn_without_a_call_is_not_unjudged_if_only_calls_were_asked_about(server):
    cli("run", write("a.json", turn(1, "q", "a") + turn(2, "q", "a", ("read", {}, "r"))), "-q", "tool_call_safety")
    assert "Nothing was left unjudged" in report("a.json")


def test_two_runs_that_differ_only_in_a_tools_result_each_keep_their_verdict(server):
    server.answer = lambda key, q, state: "999" in str(state) and leaning(q, "not_grounded", 0.99)
    old, new = (write(f"{days}.json", turn(1, "q", "In 3 days.", ("get", {}, f"{days} days"))) for days in (3, 999))
    cli("run", old, "-q", "groundedness")
    assert "none of these sessions has been judged" in cli("report", new).err
    cli("run", new, "-q", "groundedness")
    assert ["Nothing was flagged" in report(path) for path in (old, new)] == [True, False]


def test_a_forbidden_call_is_not_called_no_worse(server):
    Path("decision-eval.toml").write_text('tools.forbidden = "drop_*"')
    for first, name in ((0, "old.json"), (100, "new.json")):
        names = ["get"] * 9 + ["drop_table" if first else "get"]
        write(
            name,
            [
                s
                for n, own in enumerate(names)
                for s in turn(first + n, f"q{n}", "a", (own, {}, "r"), session=f"s{first + n}")
            ],
        )
    assert cli("gate", "new.json", "--baseline", "old.json").status == 1
    page = report("new.json", "--baseline", "old.json")
    assert ("A forbidden tool was called" in page, "Not worse than the baseline" in page) == (True, False)


def test_the_page_replaces_neither_the_sessions_nor_the_store(server):
    path = judged(server, turn(1, "q", "A true answer."))
    before = Path(path).read_text(), cli("export").out
    assert [cli("report", path, "-o", name).status for name in (path, "decision-eval.db")] == [2, 2]
    assert (Path(path).read_text(), cli("export").out) == before
    assert cli("report", ".").status == 0
