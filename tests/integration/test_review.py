"""The web app's pages, its guard and its file of labels. test_review_in_browser.py does whole tasks."""

import html
import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pytest
from werkzeug.test import Client

from decision_eval.cli.options import stored
from decision_eval.handler import lambda_handler
from decision_eval.records.record import Query
from decision_eval.review.reading import Reader
from decision_eval.review.scope import Scope
from decision_eval.review.web.app import make_app
from decision_eval.review.web.guard import Guard
from decision_eval.review.web.loading import Loading, Request
from decision_eval.store import open_store
from tests.support.command import cli
from tests.support.judged_world import save, sessions, sheet
from tests.support.pages import catch_inventions, report, words
from tests.support.spans import ROOT, agent, context, conversation, event, tool, turn, write
from tests.support.stand_in import leaning


class App:
    """The pages behind their guard, with no socket."""

    def __init__(self, *paths, labels="labels.csv", baseline=None, load=True):
        config, store = stored(config=None, store=None)
        scope = Scope(config=config, store=store)
        self.loading = Loading(Request(paths=paths, scope=scope, labels=Path(labels), baseline=baseline))
        if load:
            self.loading.load()
            assert self.loading.error is None
        guard = Guard(make_app(self.loading), 8123)
        self.root, self.client = guard.url.removeprefix("http://127.0.0.1:8123"), Client(guard)

    def open(self, address="", form=None, **more):
        path = address if address.startswith("/") else self.root + address
        more = {"base_url": "http://127.0.0.1:8123", "follow_redirects": True} | more
        return self.client.open(path.partition("#")[0], method="POST" if form else "GET", data=form, **more)

    def says(self, address=""):
        return words(self.open(address).text)

    def links(self, address, pattern):
        return [html.unescape(link) for link in re.findall(f'href="([^"]*{pattern}[^"]*)"', self.open(address).text)]

    def record(self, number):
        return re.search(r'"record" value="(\w+)"', self.open(f"label/turn/{number}").text)[1]

    def label(self, number, label, seen=""):
        return self.open(f"label/turn/{number}", {"record": self.record(number), "label": label, "seen": seen})


@pytest.fixture
def path(server):
    """Twelve sessions of two turns, with six bad turns."""
    catch_inventions(server)
    name = sessions("past", 12, 0.25, turns=2)
    cli("run", name, "-q", "groundedness")
    return name


def labelled(*files):
    ran = cli("calibrate", *(word for file in files for word in ("--labels", file)), "--json")
    assert ran.status == 0, ran.err
    return ran.json["questions"]["groundedness"]["labelled"]


def test_only_the_token_this_host_and_this_origin_are_served(path):
    app, other = App(path), App(path)
    form = {"record": app.record(1), "label": "grounded", "seen": ""}
    refused = [
        app.open("/"),
        app.open("/sessions"),
        app.open(other.root + "sessions"),
        app.open("sessions", base_url="http://shop.example:8123"),
        app.open("sessions", base_url="http://127.0.0.1:8124"),
        app.open("label/turn/1", form, headers={"Origin": "http://shop.example"}),
        app.open("label/turn/1", form, headers={"Origin": "http://127.0.0.1:8124"}),
        app.open("label/turn/1", form, headers={"Origin": "null"}),
    ]
    assert {(each.status_code, "question" in each.text, app.root in each.text) for each in refused} == {
        (403, False, False)
    }
    assert not Path("labels.csv").exists()
    served = app.open("sessions", base_url="http://localhost:8123", headers={"Origin": "http://localhost:8123"})
    assert (served.status_code, served.headers["Cache-Control"]) == (200, "no-store")
    assert "default-src 'none'" in served.headers["Content-Security-Policy"]


def test_what_keeps_it_from_starting_says_what_to_do(server):
    write("a.json", turn(1, "q", "a"))
    assert "do `decision-eval run` first" in cli("review", "a.json").err
    open_store("decision-eval.db").answers(["any"])
    assert "the store is empty; do `decision-eval run a.json` first" in cli("review", "a.json").err
    cli("run", write("other.json", turn(2, "q", "a", session="s2")))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = cli("review", "other.json", "--port", taken.getsockname()[1])
    assert (ran.status, "is in use; give another --port" in ran.err) == (2, True)
    assert "labels are saved as .csv or .jsonl" in cli("review", "other.json", "--labels", "new.xlsx").err


def test_sessions_that_were_never_judged_say_what_to_do(path, monkeypatch):
    monkeypatch.setattr("decision_eval.cli.review._PATIENCE", 300)
    ran = cli("review", write("a.json", turn(1, "q", "a")))
    assert (ran.status, "has been judged; do `decision-eval run a.json` first" in ran.err) == (2, True)
    ran = cli("review", path, "--baseline", "a.json")
    assert (ran.status, "the baseline: none of these sessions has been judged" in ran.err) == (2, True)


def test_counts_on_some_of_the_sessions_say_so_and_nothing_is_drawn_from_them(path, monkeypatch):
    monkeypatch.setattr("decision_eval.review.web.loading._FIRST_SHOWN", 3)
    app, steps, seen = App(path, load=False), Reader.steps, {}
    assert "Reading the sessions" in app.says()

    def watched(reader):
        for done, total in steps(reader):
            yield done, total
            seen[done] = app.says(), app.says("label")

    monkeypatch.setattr(Reader, "steps", watched)
    app.loading.load()
    overview, labelling = seen[5]
    assert "Still reading: 5 of 12 sessions. This page covers only the first 3." in overview
    assert ("3 sessions read so far" in overview, "Nothing was left unjudged" in overview) == (True, False)
    assert "Reading the sessions" in labelling
    assert ("12 sessions in past.json" in app.says(), "Still reading" in app.says()) == (True, False)


def test_each_filter_finds_its_sessions(server):
    catch_inventions(server)
    failing = tool(2, "refund", {}, None, turn=3, session="c", extra={"status": {"code": "ERROR", "message": "no"}})
    spans = turn(1, "first", "invented", ("refund", {}, "Straße 9"), session="a", service__version="1")
    spans += turn(2, "second", "true", session="b", service__version="2")
    cli("run", write("a.json", [*spans, agent("third", "true", turn=3, session="c"), failing]))
    app = App("a.json")

    def found(query):
        return re.findall("first|second|third", app.says(f"sessions?{query}").replace("worst first", ""))

    assert found("") == ["first", "second", "third"]
    assert found("outcome=PASS") == ["second", "third"]
    assert found("question=policy_compliance&outcome=FAIL") == found("text=nowhere") == []
    assert found("label=not_grounded") == found("text=STRASSE") == found("tool=refund&outcome=FAIL") == ["first"]
    assert (found("tool=refund"), found("tool=refund&failed=yes")) == (["first", "third"], ["third"])
    assert found("version=2") == ["second"]


def test_a_flag_far_into_a_long_session_and_the_end_of_a_long_text_are_in_reach(server):
    catch_inventions(server)
    last = turn(46, "q", "An invented end.", ("read", {}, "word " * 6000 + "finis"))
    cli("run", write("a.json", conversation(45) + last), "-q", "groundedness")
    app = App("a.json")
    [example] = app.links("", r"\?at=")
    assert "Turns 41 to 46 of 46" in app.says(example)
    assert ("An invented end." in app.says(example), "finis" in app.says(example)) == (True, False)
    assert "finis" in app.says(app.links(example, "whole=yes")[0])
    assert "question 21" in app.says(app.links(example, "page=2")[0])


def test_the_state_shown_is_the_one_that_was_sent_and_its_cut_is_named(server):
    sent = []
    server.answer = lambda key, question, state: sent.append(state) or None
    result = " ".join(f"Shelf {n} holds {n * 7} boxes." for n in range(400))
    spans = turn(1, "q", "Shelf 3 holds 21 boxes.", ("read", {}, result))
    cli("run", write("a.json", spans), "-q", "groundedness", "--state-tokens", 400)
    [record], asked, app = cli("export").lines, len(server.requests), App("a.json")
    [session] = app.links("sessions", "/sessions/")
    assert f"Cut from what the model saw Evidence: {record['cut']['evidence']:,} characters" in app.says(session)
    page = app.open(app.links(session, "/state/")[0]).text
    shown = [html.unescape(text) for text in re.findall(r'(?s)class="text quote" dir="auto">(.*?)</div>', page)]
    assert shown == [text for v in sent[0].values() for text in ([v] if isinstance(v, str) else v.values())]
    assert ('class="notice"' in page, len(server.requests)) == (False, asked)


def test_a_rule_is_not_quoted_from_a_policy_that_has_changed(server):
    server.lean("policy_compliance", "violation")
    Path("decision-eval.toml").write_text('policy = "Be brief. Be kind."')
    cli("run", write("a.json", turn(1, "q", "a", system=None)), "-q", "policy_compliance")
    assert "The rule that decided Be brief." in report("a.json")
    Path("decision-eval.toml").write_text('policy = "Always say hello. Be brief. Be kind."')
    page = report("a.json")
    assert ("The rule that decided" in page, "which has changed since" in page) == (False, True)


def test_the_draw_is_that_of_sample_and_hides_the_answer_until_the_label(path):
    drawn, app = cli("sample", path, "-o", "sheet.csv", "--json").json["ids"], App(path)
    assert [app.record(number) for number in range(1, 13)] == drawn
    assert not re.search("FAIL|PASS|%", app.says("label"))
    assert "Every fact is in the sources" in app.says("label")
    assert "The model: " in words(app.label(1, "grounded").text)
    assert "1 label; 298 more needed" in app.says("label")


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl"])
def test_labels_given_while_browsing_never_count(path, name):
    app = App(path, labels=name)
    for session in app.links("sessions", "/sessions/"):
        for action in re.findall(r'action="([^"]*/browsing/[^"]*)"', app.open(session).text):
            assert "Your label: not grounded" in words(app.open(action, {"label": "not_grounded"}).text)
    assert "holds no labels" in cli("calibrate", "--labels", name).err
    assert "24 labels given while browsing do not count" in app.says("label/calibration")
    assert "0 labels; 299 more needed" in app.says("label")
    app.label(1, "grounded")
    assert labelled(name) == 1


def test_two_processes_lose_no_label_and_neither_overwrites_the_other(path):
    apps = [App(path), App(path)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda side: [apps[side].label(n, "grounded") for n in range(1 + side, 13, 2)], (0, 1)))
    assert labelled("labels.csv") == 12
    assert "labelled elsewhere in the meantime" in apps[1].label(1, "no_claims").text
    assert {row["label"] for row in sheet()} == {"grounded"}
    apps[1].label(1, "no_claims", seen="grounded")
    assert sorted(row["label"] for row in sheet()) == ["grounded"] * 11 + ["no_claims"]


def test_the_file_of_labels_is_not_taken_for_sessions(path):
    App(path).label(1, "grounded")
    assert cli("run", ".", "-q", "groundedness").status == 0


def test_a_label_that_the_question_lacks_is_refused(path):
    assert (App(path).label(1, "=1+1").status_code, Path("labels.csv").exists()) == (400, False)


def test_a_sheet_from_sample_is_continued_and_keeps_its_text(path):
    cli("sample", path)
    rows = [row | {"notes": "mine"} for row in sheet()]
    rows[0]["label"] = "Not Grounded"
    original = Path(save(rows, "labels.csv", "utf-16", above="My labels\r\n", delimiter=";")).read_bytes()
    app = App(path)
    assert "Label turn 2" in app.says("label")
    app.label(2, "grounded")
    assert [row["label"] for row in sheet()] == ["Not Grounded", "grounded"] + [""] * 10
    assert [(row["answer"], row["notes"]) for row in sheet()] == [(row["answer"], "mine") for row in rows]
    assert (labelled("labels.csv"), Path("labels.csv.before-review").read_bytes()) == (2, original)


def test_a_workbook_is_only_read_and_new_labels_go_beside_it(path):
    book = openpyxl.Workbook()
    for row in (["id", "label"], [App(path).record(1), "grounded"]):
        book.active.append(row)
    book.save("team.xlsx")
    original, app = Path("team.xlsx").read_bytes(), App(path, labels="team.xlsx")
    app.label(2, "grounded")
    assert (labelled("team.xlsx", "team.review.csv"), Path("team.xlsx").read_bytes()) == (2, original)
    assert "2 labels; 297 more needed" in app.says("label")


def test_a_label_outlasts_a_new_wording_of_its_question(path):
    App(path).label(1, "grounded")
    Path("decision-eval.toml").write_text('[questions.groundedness]\ninstructions = "Is `answer` true?"')
    cli("run", path, "-q", "groundedness")
    app = App(path)
    assert "Label turn 2" in app.says("label")
    app.label(1, "no_claims", seen="grounded")
    assert [row["label"] for row in sheet()] == ["no_claims"]


def test_a_faulty_file_of_labels_is_named_and_spoils_only_labelling(path):
    Path("labels.csv").write_text("id,label\nr123,grounded\n")
    app = App(path)
    assert "labels.csv, row 2: no stored record has the id" in app.says("label")
    assert "The sentence that decided" in app.says(app.links("", r"\?at=")[0])


def test_a_baseline_of_records_is_compared_without_its_text(server):
    catch_inventions(server)

    def release(name, first, answer):
        spans = [s for n in range(12) for s in turn(first + n, f"request {n}", answer, session=f"{name}{n}")]
        return write(f"{name}.json", spans)

    cli("gate", release("old", 1, "true then"), "--allow-uncalibrated", "--save", "old.jsonl")
    cli("run", release("new", 100, "invented now"))
    app = App("new.json", baseline="old.jsonl")
    assert "Worse than the baseline" in app.says()
    assert "12 got worse and 0 better" in report("new.json", "--baseline", "old.jsonl")
    pair = app.says(app.links("baseline", "/baseline/")[0])
    assert ("The baseline is records" in pair, "invented now" in pair, "true then" in pair) == (True, True, False)

    assert "Not worse than the baseline" in report("old.json", "--baseline", "old.jsonl")
    page = report("old.json", release("unjudged", 200, "true"), "--baseline", "old.jsonl")
    assert ("Cannot tell whether" in page, "that were never judged: 12" in page) == (True, True)


def after(earlier_result):
    """Two turns. Only the first one's evidence varies, and the second one's answer rests on it."""
    return turn(1, "Look it up.", "Done.", ("read", {}, earlier_result)) + turn(2, "How heavy?", "It weighs 3 kg.")


@pytest.fixture
def two_pasts(server):
    server.answer = lambda key, question, state: (
        "weighs" in state.get("answer", "") and "9 kg" in str(state) and leaning(question, "not_grounded")
    )
    return write("right.json", after("3 kg")), write("wrong.json", after("9 kg"))


def outcome_of(path):
    [entry] = App(path).loading.shown.run.entries
    return entry.outcome, entry.unjudged_turns


def test_a_turn_with_another_past_shows_its_own_verdict_or_none(two_pasts):
    right, wrong = two_pasts
    cli("run", write("first.json", after("9 kg")[:2]), "-q", "groundedness")
    cli("run", right, "-q", "groundedness")
    assert (outcome_of(right), outcome_of(wrong)) == (("PASS", 0), ("UNJUDGED", 1))
    before = cli("export").lines
    cli("run", wrong, "-q", "groundedness")
    assert (outcome_of(right), outcome_of(wrong)) == (("PASS", 0), ("FAIL", 0))
    assert {record["id"] for record in before} < {record["id"] for record in cli("export").lines}
    assert "1 got worse and 0 better" in report(wrong, "--baseline", right)


def last_turns_record(path):
    """Judges the file, and gives the id of the record that is new."""
    known = {record["id"] for record in cli("export").lines}
    cli("run", path, "-q", "groundedness")
    [new] = [record["id"] for record in cli("export").lines if record["turn"] == 2 and record["id"] not in known]
    return new


def labels_shown(path):
    loading = App(path).loading
    [entry] = loading.shown.run.entries
    labels = loading.labelling.labels()
    return [labels.drawn(check.row) for check in entry.checks if labels.entry(check.row)]


def test_a_label_stays_with_the_run_that_it_was_given_for(two_pasts):
    right, wrong = map(last_turns_record, two_pasts)
    labels = save([{"id": right, "question": "groundedness", "label": "grounded"}], "labels.csv")
    assert [labels_shown(path) for path in two_pasts] == [["grounded"], []]
    other = save([{"id": wrong, "question": "groundedness", "label": "not_grounded"}])
    alone, both = (
        cli("calibrate", *files, "--json").json["questions"]["groundedness"]
        for files in (["--labels", labels], ["--labels", labels, "--labels", other])
    )
    assert (alone["labelled"], alone["agreement"]["value"]) == (1, 1)
    assert (both["labelled"], both["set_aside"], both["agreement"]["value"]) == (2, 0, 1)


def test_a_sheet_never_pairs_the_text_of_one_run_with_the_record_of_another(two_pasts):
    right, wrong = (write(path, json.loads(Path(path).read_text())[:2]) for path in two_pasts)
    for path in (right, wrong):
        cli("run", path, "-q", "groundedness")
    assert "`run` them first" in cli("sample", right).err
    assert cli("sample", wrong).status == 0


def test_a_label_on_a_row_is_not_applied_to_one_with_its_id_and_other_evidence(two_pasts):
    row = {"id": "r1", "question": "groundedness", "user": "How heavy?", "answer": "It weighs 3 kg."}
    right = write("right.jsonl", [row | {"context": "3 kg", "label": "grounded"}])
    cli("run", write("wrong.jsonl", [row | {"context": "9 kg"}]))
    assert "`run` the rows first" in cli("calibrate", "--labels", right).err
    cli("run", right)
    assert labelled(right) == 1
    assert "different evidence" in cli("calibrate", "--labels", save([{"id": "r1", "label": "grounded"}])).err


@pytest.mark.parametrize("name", ["ignored-refusal-openinference", "asks-itself-no-openinference"])
def test_a_persons_reply_to_a_pause_is_shown_once(server, name):
    path = str(ROOT / f"tests/data/adk/{name}.jsonl")
    cli("run", path)
    app = App(path)
    assert app.says(app.links("sessions", "sessions/")[0]).count('{"confirmed":false}') == 1


def test_a_missing_reply_to_a_pause_is_not_called_a_cut(server):
    path = str(ROOT / "tests/data/adk/asks-itself-yes-genai.jsonl")
    cli("run", path)
    app = App(path)
    page = app.says(app.links("sessions", "sessions/")[0])
    assert ("reply to the request for approval" in page, "some of this turn" in page) == (True, False)


def test_a_verdict_of_the_lambda_on_one_turn_is_found_in_the_whole_session(two_pasts, monkeypatch):
    monkeypatch.setenv("DECISION_EVAL_STORE", "decision-eval.db")
    spans = after("3 kg") + turn(3, "Thanks.", "You are welcome.")
    for number in (1, 2, 3):
        lambda_handler(event(spans, turn=number), context("groundedness"))
    assert outcome_of(write("whole.json", spans)) == ("PASS", 0)


def test_the_explanation_of_other_text_under_the_same_ids_is_not_shown(server, cloud):
    catch_inventions(server)
    cli("run", write("a.json", turn(1, "q", "invented once")), "-q", "groundedness")
    cli("escalate", "a.json")
    assert "LLM judge Builtin.Faithfulness" in report("a.json")
    cli("run", write("a.json", turn(1, "q", "invented again")), "-q", "groundedness")
    assert "LLM judge Builtin.Faithfulness" not in report("a.json")


def test_an_llm_judges_verdict_that_could_be_about_either_run_is_shown_on_neither(two_pasts, cloud):
    right, wrong = two_pasts
    for path in two_pasts:
        cli("run", path, "-q", "groundedness")
    cli("escalate", wrong)
    assert cloud.evaluations
    assert [App(path).loading.shown.run.reviews for path in (right, wrong)] == [[], []]


def test_a_flag_is_escalated_though_another_run_with_its_ids_passed_later(two_pasts, cloud):
    right, wrong = two_pasts
    Path("decision-eval.toml").write_text("[cascade]\naudit_share = 0")
    for path in (wrong, right):
        cli("run", path, "-q", "groundedness")
    assert [cli("escalate", path, "--dry-run", "--json").json["evaluations"] for path in (right, wrong)] == [0, 1]


def test_verdicts_of_the_first_release_that_fit_both_runs_cannot_clear_one(two_pasts):
    right, wrong = two_pasts
    cli("run", right, "-q", "groundedness", "--store", "new.db")
    records = open_store("new.db").records(Query())
    open_store("decision-eval.db").put([each.model_copy(update={"format": 1, "evidence": ""}) for each in records])
    assert "could be about either run" not in report(right, "--baseline", right)
    page = report(wrong, "--baseline", right)
    assert ("Cannot tell whether" in page, "either run, since both use the same ids: 2" in page) == (True, True)


@pytest.mark.slow
def test_every_page_of_oddly_shaped_input_opens(server):
    data = ROOT / "tests/data"
    paths = [str(p) for p in sorted((*data.glob("shapes/*"), *data.glob("unseen/*"))) if ".expected." not in p.name]
    server.lean("groundedness", "not_grounded")
    for number, path in enumerate(paths):
        ran = cli("run", path, "--json")
        if not ran.out.strip():
            continue
        app, todo, seen = App(path, baseline=path, labels=f"{number}.csv"), [""], set()
        assert "never judged" not in app.says(), path
        while todo:
            address = todo.pop()
            assert app.open(address).status_code == 200, (path, address)
            found = {link.partition("?")[0] for link in app.links(address, app.root)} - seen
            seen |= found
            todo += found


@pytest.mark.slow
def test_no_other_command_imports_what_pages_need(path):
    code = "import atexit,json,sys;atexit.register(lambda:print(json.dumps(list(sys.modules)),file=sys.stderr));"
    code += "from decision_eval.cli import main;main()"

    def imported(*command):
        ran = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True, check=False)
        return {"flask", "waitress", "filelock", "jinja2", "matplotlib"} & set(json.loads(ran.stderr.splitlines()[-1]))

    assert imported("gate", path, "--baseline", path) == imported("sample", path) == set()
    assert imported("report", path) == {"jinja2", "matplotlib"}
