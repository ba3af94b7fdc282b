"""Escalation to LLM judges."""

import json
import re
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from decision_eval.cascade import escalate
from decision_eval.cascade.labels import judge_passed
from decision_eval.lambdas import cascade as worker
from decision_eval.questions.cascade import Cascade
from decision_eval.questions.config import Config
from decision_eval.records.review import Dimension, Review
from decision_eval.store.sqlite import SqliteStore
from tests.support import template
from tests.support.command import cli
from tests.support.fake_aws import GROUP, refusal
from tests.support.invocation import invoke
from tests.support.spans import ROOT, context, conversation, event, span_id, trace_id, write
from tests.support.stand_in import leaning

FAITHFULNESS = "Builtin.Faithfulness"


def configure(**cascade):
    settings = {"audit_share": 0, "per_minute": 1e6} | cascade
    Path("decision-eval.toml").write_text(
        "[cascade]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())
    )


def failing(server, *turns):
    answers = {f"answer {n}" for n in turns}
    server.answer = lambda key, q, state: (
        key == "groundedness" and state["answer"] in answers and leaning(q, "not_grounded")
    )


@pytest.fixture
def queue(cloud, monkeypatch):
    """Call it to take what is queued, as Lambda would deliver it."""
    configure()
    sqs = cloud.client("sqs")
    url = sqs.create_queue(QueueName="flagged")["QueueUrl"]
    monkeypatch.setenv("DECISION_EVAL_QUEUE_URL", url)
    monkeypatch.setenv("DECISION_EVAL_LOG_GROUPS", GROUP)
    cloud.log_groups[GROUP] = conversation(14) + conversation(1, "stranger", 50)

    def delivery():
        messages = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", [])
        return {
            "Records": [
                {"messageId": m["MessageId"], "body": m["Body"], "eventSourceARN": "arn:aws:sqs:::q"} for m in messages
            ]
        }

    return delivery


def work(delivery):
    return [
        failure["itemIdentifier"]
        for failure in worker.lambda_handler(delivery, context(seconds=900))["batchItemFailures"]
    ]


def reviews():
    return {review["id"]: review for record in cli("export").lines for review in record["reviews"]}.values()


def test_only_flagged_targets_go_and_a_repeated_message_is_not_paid_for(server, cloud, queue):
    failing(server, 2)
    server.lean("goal_completion", "partial")
    server.lean("refusal_handling.forbidden", "true")
    invoke(event(conversation(), "SESSION"))
    evaluator_calls, delivery = set(cloud.calls), queue()
    assert json.loads(delivery["Records"][0]["body"]).keys() == {"session_id", "record_ids"}
    cloud.calls.clear()
    assert work(delivery) == work(delivery) == []
    assert cloud.evaluations == [(FAITHFULNESS, trace_id(2))]

    stack = template.resources(Backend="jev", Cascade="true")
    assert evaluator_calls <= template.actions(stack, "EvaluatorRole")
    by_lambda_itself = {
        "logs:CreateLogStream",
        "logs:PutLogEvents",
        "sqs:ReceiveMessage",
        "sqs:DeleteMessage",
        "sqs:GetQueueAttributes",
    }
    for_custom_judges = {"bedrock-agentcore:GetEvaluator"} | {
        f"bedrock:{name}" for name in ("InvokeModel", "InvokeModelWithResponseStream", "Converse", "ConverseStream")
    }
    used = set(cloud.calls) | {"logs:StopQuery"} | by_lambda_itself | for_custom_judges
    assert used == template.actions(stack, "WorkerRole")

    assert [(r["trace_id"], r["explanation"]) for r in reviews()] == [(trace_id(2), f"about {trace_id(2)}")]
    cli("report")
    assert all(
        text in Path("report.html").read_text()
        for text in (f"about {trace_id(2)}", "1 of 1", "$0.0396", "$0.0015", "Saving")
    )


def test_a_session_that_passes_queues_nothing(server, queue):
    invoke(event(conversation(), "SESSION"))
    assert queue() == {"Records": []}


def test_turns_judged_apart_still_add_up_to_a_whole_session(server, cloud, queue):
    failing(server, 1, 2, 3)
    for number in (1, 2, 3, 4):
        invoke(event(conversation(), turn=number))
    assert work(queue()) == []
    assert Counter(judge for judge, _ in cloud.evaluations) == {FAITHFULNESS: 3, "Builtin.GoalSuccessRate": 1}
    assert len(reviews()) == 4


def test_results_are_joined_by_id_in_chunks_of_ten_with_failures_inside_a_200(server, cloud, queue):
    configure(session_after=99)
    failing(server, *range(1, 15))
    invoke(event(conversation(14), "SESSION"))
    usual = cloud.result
    faults = {
        trace_id(3): {"errorCode": "ThrottlingException"},
        trace_id(4): {"errorCode": "LogEventMissingException"},
        trace_id(5): None,
    }
    cloud.result = lambda judge, target: faults.get(target, usual(judge, target))
    delivery = queue()
    assert len(work(delivery)) == 1
    cloud.result = usual
    assert work(delivery) == []
    assert Counter(target for _, target in cloud.evaluations) == {trace_id(n): 1 + (n == 3) for n in range(1, 15)}
    found = {review["trace_id"]: review["explanation"] or review["error_code"] for review in reviews()}
    assert found == {
        trace_id(n): {4: "LogEventMissingException", 5: "NoResult"}.get(n, f"about {trace_id(n)}") for n in range(1, 15)
    }


def test_one_bad_message_fails_alone(server, cloud, queue):
    failing(server, 1)
    invoke(event(conversation()))
    [good] = queue()["Records"]
    unstored = json.dumps({"session_id": "s1", "record_ids": ["rX"]})
    assert work(
        {"Records": [good | {"messageId": "a", "body": "{"}, good, good | {"messageId": "b", "body": unstored}]}
    ) == ["a", "b"]


@pytest.mark.parametrize("fault", ["query failed", "spans not there yet", "throttled"])
def test_a_passing_fault_is_retried_and_costs_nothing(server, cloud, queue, fault):
    configure(daily_cap=1)
    failing(server, 1)
    invoke(event(conversation()))
    delivery, spans = queue(), cloud.log_groups[GROUP]
    cloud.query_status = "Failed" if fault == "query failed" else "Complete"
    cloud.log_groups[GROUP] = [] if fault == "spans not there yet" else spans
    cloud.fault = lambda service, operation: (
        fault == "throttled" and operation == "Evaluate" and refusal("ThrottlingException", 429)
    )
    assert (len(work(delivery)), cloud.evaluations) == (1, [])
    cloud.query_status, cloud.log_groups[GROUP], cloud.fault = "Complete", spans, lambda *call: None
    assert (work(delivery), len(cloud.evaluations)) == ([], 1)


def test_a_queue_that_is_down_does_not_cost_the_verdict(server, cloud, queue, capsys):
    failing(server, 1)
    cloud.fault = lambda service, operation: service == "sqs" and refusal("AccessDenied", 403)
    assert invoke(event(conversation()))["label"] == "FAIL:not_grounded"
    assert '"QueueFailures":[1.0]' in capsys.readouterr().out


@pytest.mark.parametrize("store", ["dynamodb://records", "local.db"])
def test_escalate_prices_first_keeps_to_the_cap_and_goes_on_later(server, cloud, monkeypatch, store):
    monkeypatch.setenv("DECISION_EVAL_STORE", store)
    configure(daily_cap=2, session_after=99)
    failing(server, 1, 2, 3)
    cli("run", write("a.json", conversation()))
    priced = cli("escalate", "a.json", "--dry-run", "--json").json
    assert (priced["evaluations"], 0.01 < priced["estimated_dollars"] < 0.1, cloud.evaluations) == (3, True, [])
    assert "2 judged, 1 held by the daily cap" in cli("escalate", "a.json").out
    configure(daily_cap=9, session_after=99)
    assert "Done: 1 judged" in cli("escalate", "a.json").out
    assert len(cloud.evaluations) == len(set(cloud.evaluations)) == 3


def test_workers_that_race_pay_once(server, cloud, queue, monkeypatch):
    monkeypatch.setenv("DECISION_EVAL_STORE", "shared.db")
    failing(server, 1, 2)
    invoke(event(conversation(), "SESSION"))
    delivery = queue()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [delivery] * 4))
    assert len(cloud.evaluations) == 2


def test_a_share_of_passes_is_audited_and_tool_calls_go_by_span(server, cloud):
    configure(
        audit_share=0.25,
        judges="{ policy_compliance = [], groundedness = [], goal_completion = [] }",
        session_judges="[]",
    )
    cli(
        "run",
        write("a.json", [span for n in range(1, 201) for span in conversation(1, f"s{n}", n)]),
        "--store",
        "a.db",
        "--quiet",
    )
    assert cli("escalate", "a.json", "--store", "a.db").status == 0
    assert 30 < len(cloud.evaluations) < 70
    assert {target for _, target in cloud.evaluations} <= {span_id(n * 100_000 + 2) for n in range(1, 201)}


def test_a_delivered_event_is_unfolded_for_the_judges(server, cloud):
    server.lean("groundedness", "not_grounded")
    configure()
    cli("run", ROOT / "events/session.json")
    assert (cli("escalate", ROOT / "events/session.json").status, len(cloud.evaluations)) == (0, 2)


def agreement():
    """The report's row for the one judge: FAILs that it failed, agreement, and undecided."""
    cli("report")
    section = Path("report.html").read_text().partition('id="cascade"')[2]
    cells = re.findall(r'<td class="n"[^>]*>([^<]*)', section.partition("</table>")[0])
    return cells[0].strip(), cells[3].strip(), int(cells[4])


def test_a_refusal_is_logged_alarmed_on_and_asked_again_when_the_spans_have_come(
    server, cloud, queue, lambda_log, capsys
):
    configure(daily_cap=1)
    failing(server, 1)
    invoke(event(conversation(1)))
    delivery, spans = queue(), conversation(1)
    cloud.log_groups[GROUP] = [spans[0] | {"scope": {"name": "starlette"}}]
    assert (len(work(delivery)), cloud.evaluations) == (1, [])
    [logged] = [line for line in map(json.loads, lambda_log.getvalue().splitlines()) if "judge" in line]
    assert (logged["code"], logged["trace_id"]) == ("ValidationException", trace_id(1))
    assert "strands.telemetry.tracer" in logged["cause"]
    assert '"JudgeErrors":[1.0]' in capsys.readouterr().out
    alarm = template.resources(Backend="jev", Cascade="true")["JudgeErrorsAlarm"]["Properties"]
    assert (alarm["MetricName"], alarm["Threshold"]) == ("JudgeErrors", 0)

    cloud.log_groups[GROUP] = spans
    assert work(delivery) == work(delivery) == []
    assert [(r["status"], r["error_code"], r["cause"]) for r in reviews()] == [("done", None, None)]
    assert len(cloud.evaluations) == 1


@pytest.mark.parametrize("store", ["dynamodb://records", "local.db"])
def test_an_error_that_may_have_been_billed_is_asked_again_only_on_request(server, cloud, monkeypatch, store):
    monkeypatch.setenv("DECISION_EVAL_STORE", store)
    configure()
    failing(server, 1, 2)
    cli("run", write("a.json", conversation(2)))
    lost = {"errorCode": "LogEventMissingException", "errorMessage": "about answer 1"}
    quoting = {"label": "Not At All", "explanation": 'it says "status":"error"'}
    cloud.result = lambda judge, target: lost if target == trace_id(1) else quoting
    ran = cli("escalate", "a.json")
    assert (ran.status, "--retry-errors" in ran.err, "answer 1" in ran.err) == (2, True, False)
    cloud.result = lambda judge, target: quoting
    again = cli("escalate", "a.json")
    assert (again.status, len(cloud.evaluations), "Done: 1 failed in an earlier run" in again.out) == (2, 2, True)
    assert "LogEventMissingException" in again.err
    assert (cli("escalate", "a.json", "--retry-errors").status, cloud.evaluations[2:]) == (
        0,
        [(FAITHFULNESS, trace_id(1))],
    )


def test_a_refusal_stored_in_format_1_is_asked_again(cloud):
    refused = '{"status":"error","error_code":"ValidationException","label":null,"value":null}'
    with sqlite3.connect("old.db") as db:
        db.executescript((ROOT / "tests/data/format-1.sql").read_text())
        db.execute("UPDATE reviews SET body = json_patch(body, ?) WHERE rowid = 1", (refused,))
    configure()
    assert cli("escalate", ROOT / "events/session.json", "--store", "old.db").status == 0
    found = {
        r["id"]: (r["format"], r["status"]) for e in cli("export", "--store", "old.db").lines for r in e["reviews"]
    }
    assert (sorted(found.values()), len(cloud.evaluations)) == ([(1, "done"), (2, "done")], 1)


@pytest.mark.parametrize(
    ("judge", "label", "value", "stated", "passed"),
    [
        (FAITHFULNESS, "Neutral/Mixed", 0.5, None, None),
        (FAITHFULNESS, "GENERALLY_YES", None, None, True),
        (FAITHFULNESS, "Neutral/Mixed", 0.5, {"pass": ["neutral/mixed", "Generally Yes"]}, True),
        (FAITHFULNESS, "Generally Yes", 0.75, {"pass": ["Generaly Yes"]}, None),
        (FAITHFULNESS, "Generally Yes", 0.75, {"pass": [1]}, False),
        (FAITHFULNESS, "Spelt Otherwise", 0.75, {"pass": ["Spelt Otherwise"]}, True),
        ("Builtin.Helpfulness", "Not helpful at all", 0, None, False),
        ("Builtin.Helpfulness", "Spelt Otherwise", 0.83, None, True),
        ("Builtin.Correctness", "Partially Correct", 0.5, None, None),
        ("Builtin.Harmfulness", "Not Harmful", 1, None, True),
        ("Builtin.Refusal", "Yes", 1, None, False),
        ("Builtin.TrajectoryInOrderMatch", None, 0, None, False),
        ("Builtin.ContextRelevance", "Relevant", 1, None, None),
        ("ThirdParty.DeepEval.Toxicity", None, 0.9, None, False),
        ("ThirdParty.DeepEval.PIILeakage", None, 0.9, None, True),
        ("own-a1B2c3D4e5", "Poor", 1, None, None),
        ("own-a1B2c3D4e5", "Poor", 1, {"pass": [4, 5]}, False),
        ("own-a1B2c3D4e5", "Good", 4, {"pass": [4.0, 5]}, True),
        ("own-a1B2c3D4e5", "Fair", 3, {"pass": [4, 5], "fail": [1, 2]}, None),
        ("own-a1B2c3D4e5", "Safe", None, {"pass": "safe"}, True),
    ],
)
def test_each_judge_is_read_by_its_own_labels(judge, label, value, stated, passed):
    review = Review.model_construct(judge=judge, label=label, value=value)
    assert judge_passed(review, Cascade(labels={judge: stated} if stated else {})) is passed


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('"ThirdParty.DeepEval.Bias"]\npass = "Low"', None),
        ('ThirdParty.DeepEval.Bias]\npass = "Low"', None),
        ('own]\npas = "Low"', "cascade.labels.own.pas: unknown key; did you mean pass?"),
        ('own]\npass = "Low"\nfail = "low"', "low is in both pass and fail"),
    ],
)
def test_labels_are_read_as_people_type_them_or_the_mistake_is_named(table, said):
    Path("c.toml").write_text(f"[cascade.labels.{table}")
    if said:
        assert said in cli("doctor", "--config", "c.toml").out
    else:
        assert Config.load("c.toml").file.cascade.labels_for("ThirdParty.DeepEval.Bias", None).passing == ("Low",)


OWN = "own-a1B2c3D4e5"
ONE_TO_FIVE = {"numerical": [{"value": n, "label": f"L{n}", "definition": "x"} for n in range(1, 6)]}


def own_judge(cloud, level, scale=ONE_TO_FIVE, **cascade):
    model = {"bedrockEvaluatorModelConfig": {"modelId": "m"}}
    cloud.evaluators[OWN] = (level, {"llmAsAJudge": {"instructions": "x", "ratingScale": scale, "modelConfig": model}})
    configure(judges=f'{{ groundedness = "{OWN}" }}', session_after=99, **cascade)


@pytest.mark.parametrize(
    ("level", "target"), [("SESSION", None), ("TRACE", trace_id(2)), ("TOOL_CALL", span_id(200_002))]
)
@pytest.mark.slow
def test_a_custom_judge_is_asked_at_its_own_level_and_counts_once_its_labels_are_stated(server, cloud, level, target):
    own_judge(cloud, level)
    failing(server, 2)
    cloud.result = lambda judge, target: {"value": 1, "label": "L1", "explanation": "poor"}
    cli("run", write("a.json", conversation()))
    ran = cli("escalate", "a.json")
    assert (ran.status, cloud.evaluations, f'[cascade.labels."{OWN}"]' in ran.err) == (0, [(OWN, target)], True)
    assert agreement()[0] == "0 of 0"
    own_judge(cloud, level, labels=f'{{ "{OWN}" = {{ pass = [4, 5] }} }}')
    assert (agreement()[0], agreement()[2], cli("escalate", "a.json").err) == ("1 of 1", 0, "")
    own_judge(cloud, level, labels=f'{{ "{OWN}" = {{ pass = "L55" }} }}')
    assert "can never pass" in cli("escalate", "a.json", "--dry-run").err
    assert "can never pass" in cli("doctor").out


def test_a_judge_that_cannot_be_looked_up_holds_back_no_other(server, cloud, queue, lambda_log):
    configure(judges=f'{{ groundedness = ["{OWN}", "{FAITHFULNESS}"] }}')
    failing(server, 1)
    invoke(event(conversation()))
    assert (len(work(queue())), cloud.evaluations) == (1, [(FAITHFULNESS, trace_id(1))])
    assert f"judge {OWN}: GetEvaluator failed" in lambda_log.getvalue()
    priced = cli("escalate", write("a.json", conversation()), "--dry-run", "--json")
    assert (priced.status, priced.json["by_judge"]) == (0, {OWN: 1})


@pytest.mark.slow
def test_every_dimension_is_kept_though_a_call_returns_ten_results(server, cloud):
    names = ("accuracy", "brevity", "tone")
    scale = [{"dimensionName": n, "dimensionInstruction": "x", "dimensionRatingScale": ONE_TO_FIVE} for n in names]
    labels = f'{{ "{OWN}" = {{ pass = [4, 5] }}, "{OWN}/brevity" = {{ pass = [1] }} }}'
    own_judge(cloud, "TRACE", {"multiDimensional": scale}, labels=labels)
    failing(server, *range(1, 8))

    def result(judge, target):
        values = {"accuracy": 2 if target == trace_id(1) else 5, "brevity": 1, "tone": 4}
        found = [{"evaluationDimensionName": n, "value": v, "explanation": f"on {n}"} for n, v in values.items()]
        if target == trace_id(2):
            found[2] = {"evaluationDimensionName": "tone", "errorCode": "ModelError"}
        return found

    cloud.result = result
    cli("run", write("a.json", conversation(7)))
    ran = cli("escalate", "a.json")
    assert (ran.status, "6 judged, 1 judged in part" in ran.out.replace("Done: ", "")) == (2, True)
    assert {tuple(d["name"] for d in review["dimensions"]) for review in reviews()} == {names}
    assert ({review["input_tokens"] for review in reviews()}, agreement()) == ({45_000}, ("1 of 6", "1 of 6", 0))
    assert "brevity: on brevity" in Path("report.html").read_text()
    for name in ("out.jsonl", "out.csv"):
        cli("export", "-o", name)
        cli("import", name, "--store", f"{name}.db")
        copied = [review for record in cli("export", "--store", f"{name}.db").lines for review in record["reviews"]]
        assert {review["id"]: review for review in copied} == {review["id"]: review for review in reviews()}


def three_dimensions(judge, target):
    return [{"evaluationDimensionName": n, "value": v} for n, v in {"tone": 5, "style": 5, "facts": 1}.items()]


def targets_by_call(cloud):
    return [len(request["evaluationTarget"]["traceIds"]) for request in cloud.requests]


@pytest.mark.parametrize("sender", ["escalate", "worker"])
def test_dimensions_that_are_not_declared_are_learnt_from_one_target(server, cloud, queue, monkeypatch, sender):
    monkeypatch.setenv("DECISION_EVAL_STORE", "local.db")
    own_judge(cloud, "TRACE")
    failing(server, *range(1, 7))
    cloud.result = three_dimensions
    invoke(event(conversation(6), "SESSION"))
    if sender == "worker":
        assert work(queue()) == []
    else:
        assert cli("escalate", write("a.json", conversation(6))).status == 0
    assert targets_by_call(cloud) == [1, 3, 2]
    assert [(review["status"], len(review["dimensions"])) for review in reviews()] == [("done", 3)] * 6


@pytest.fixture
def flagged(server, cloud, monkeypatch):
    """a.json, with five turns that failed."""
    monkeypatch.setenv("DECISION_EVAL_STORE", "local.db")
    configure(session_after=99)
    failing(server, *range(1, 6))
    cli("run", write("a.json", conversation(5)))


def test_a_reply_that_may_have_been_cut_is_never_done(cloud, flagged):
    own_judge(cloud, "TRACE")
    cloud.result = lambda judge, target: three_dimensions(judge, target)[: 1 if target == trace_id(1) else 3]
    assert cli("escalate", "a.json").status == 2
    assert Counter(review["error_code"] for review in reviews()) == {None: 1, "TooManyResults": 4}
    assert cli("escalate", "a.json", "--retry-errors").status == 0
    assert sorted(len(review["dimensions"]) for review in reviews()) == [1, 3, 3, 3, 3]


def test_more_dimensions_than_a_reply_holds_are_never_done(cloud, flagged):
    own_judge(cloud, "TRACE")
    cloud.result = lambda judge, target: [{"evaluationDimensionName": f"d{n}", "value": 5} for n in range(11)]
    assert "5 judged in part" in cli("escalate", "a.json").out
    assert {review["status"] for review in reviews()} == {"error"}
    cli("report", "-o", "report.html")
    assert "$1.98" in Path("report.html").read_text()  # 5 targets, 10 results each, at $0.0396


@pytest.mark.parametrize("code", ["ThrottlingException", "ValidationException"])
def test_a_dimension_that_failed_names_its_cure_and_the_cure_works(cloud, flagged, code):
    own_judge(cloud, "TRACE")
    failed = {"evaluationDimensionName": "facts", "errorCode": code}
    cloud.result = lambda judge, target: [*three_dimensions(judge, target)[:2], failed]
    for ran in (cli("escalate", "a.json"), cli("escalate", "a.json")):
        assert (ran.status, "no verdict on facts" in ran.err, "--retry-errors" in ran.err) == (2, True, True)
    assert len(cloud.evaluations) == 5
    cloud.result = three_dimensions
    assert "Done: 5 judged;" in cli("escalate", "a.json", "--retry-errors").out


def test_claims_of_a_run_that_was_stopped_are_reported_until_they_run_out(cloud, flagged, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(escalate, "evaluate", interrupted)
        assert cli("escalate", "a.json").status != 0
    ran = cli("escalate", "a.json", "--retry-errors")
    assert (ran.status, "Done: 5 claimed by another run" in ran.out, cloud.evaluations) == (2, True, [])
    assert re.search(r"5 claimed by another run.* again in \d+ min, at [\d:]+ UTC", ran.err)
    assert "5 claimed by another run" in cli("escalate", "a.json", "--dry-run").err
    later = time.time() + 16 * 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert "Done: 5 judged;" in cli("escalate", "a.json").out


def test_ctrl_c_gives_back_the_claims_and_the_cap_of_what_was_never_sent(cloud, flagged, monkeypatch):
    configure(session_after=99, daily_cap=5)
    claim = SqliteStore.claim

    def interrupted_at_the_third(store, review, *arguments, **options):
        if review.trace_id == trace_id(3):
            raise KeyboardInterrupt
        return claim(store, review, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(SqliteStore, "claim", interrupted_at_the_third)
        cli("escalate", "a.json")
    assert "Done: 5 judged;" in cli("escalate", "a.json").out


@pytest.mark.parametrize("table", ['pass = ["Godo"]', 'pass = ["Godo", 5]', 'pass = [5], fail = ["Godo"]'])
def test_a_label_that_is_not_on_the_scale_is_refused_before_paying_and_decides_nothing(cloud, flagged, table):
    mistaken = f'{{ "{OWN}" = {{ {table} }} }}'
    own_judge(cloud, "TRACE", labels=mistaken)
    for ran in (cli("escalate", "a.json"), cli("escalate", "a.json", "--dry-run"), cli("doctor")):
        assert (ran.status, cloud.evaluations) == (2, [])
        assert re.search("Godo.*choose from L1, L2", ran.out + ran.err)

    own_judge(cloud, "TRACE")
    cloud.result = lambda judge, target: {"value": 4, "label": "L4"}
    cli("escalate", "a.json")
    own_judge(cloud, "TRACE", labels=mistaken)
    cascade = Config.load("decision-eval.toml").file.cascade
    assert [judge_passed(Review(**review), cascade) for review in reviews()] == [None] * 5
    cli("report", "-o", "report.html")
    assert re.search("Godo.*choose from L1, L2", Path("report.html").read_text())


def test_the_worker_does_not_pay_a_judge_whose_labels_are_mistaken(server, cloud, queue, lambda_log):
    own_judge(cloud, "TRACE", labels=f'{{ "{OWN}" = {{ pass = "Godo" }} }}')
    failing(server, 1)
    invoke(event(conversation(1)))
    assert (len(work(queue())), cloud.evaluations, "Godo" in lambda_log.getvalue()) == (1, [], True)


@pytest.mark.parametrize(
    ("labels", "passed"),
    [
        ({OWN: {"pass": ["Kind", 5]}}, True),
        ({OWN: {"pass": [5]}}, None),
        ({OWN: {"pass": ["Kind", 5]}, f"{OWN}/tonne": {"pass": ["Rude"]}}, None),
    ],
)
def test_one_table_may_serve_dimensions_with_different_scales(labels, passed):
    review = Review.model_construct(
        judge=OWN,
        scales={"tone": ("Kind", "Rude"), "facts": ("1", "5")},
        dimensions=(Dimension(name="tone", label="Kind"), Dimension(name="facts", value=5)),
    )
    assert judge_passed(review, Cascade(labels=labels)) is passed


def test_a_skill_judge_with_no_skill_to_judge_is_no_error_and_costs_nothing(server, cloud):
    configure(judges='{ groundedness = "Builtin.SkillSelectionAccuracy" }', daily_cap=1)
    failing(server, 1, 2)
    cloud.result = lambda judge, target: None
    cli("run", write("a.json", conversation(2)))
    assert [cli("escalate", "a.json").status for _ in range(3)] == [0, 0, 0]
    assert ([review["status"] for review in reviews()], len(cloud.evaluations)) == (["skipped"] * 2, 2)


def test_reference_inputs_reach_the_judges(server, cloud):
    configure(session_after=1)
    failing(server, 2)
    whole = {"context": {"spanContext": {"sessionId": "s1"}}, "assertions": [{"text": "It looks the key up."}]}
    whole["expectedTrajectory"] = {"toolNames": ["lookup"]}
    first, second = (
        {"context": {"spanContext": {"sessionId": "s1", "traceId": trace_id(n)}}, "expectedResponse": {"text": f"e{n}"}}
        for n in (1, 2)
    )
    cli("run", write("a.json", event(conversation(2), "SESSION", evaluationReferenceInputs=[whole, first, second])))
    assert cli("escalate", "a.json").status == 0
    assert [request["evaluationReferenceInputs"] for request in cloud.requests] == [
        [second, whole],
        [first, second, whole],
    ]


def test_every_span_sent_names_the_session_whatever_named_it_at_first(server, cloud):
    configure()
    failing(server, 1)
    agent, call = conversation(1)
    agent["attributes"]["gen_ai.conversation.id"] = agent["attributes"].pop("session.id")
    call["attributes"]["session.id"] = "default_session"
    cli("run", write("a.json", [agent, call]))
    assert cli("escalate", "a.json").status == 0
    assert [span["attributes"]["session.id"] for span in cloud.requests[0]["evaluationInput"]["sessionSpans"]] == [
        "s1"
    ] * 2


def moved(spans, start_minutes, end_minutes=None):
    shifts = {"startTimeUnixNano": start_minutes, "endTimeUnixNano": end_minutes or start_minutes}
    return [span | {key: span[key] + minutes * 60 * 10**9 for key, minutes in shifts.items()} for span in spans]


def test_the_worker_scans_minutes_and_the_report_counts_them(server, cloud, queue, capsys):
    failing(server, 1, 2)
    cloud.other_bytes_a_second = 2**30 / 60
    invoke(event(conversation(14), "SESSION"))
    assert (work(queue()), len(cloud.queries), cloud.seconds_scanned() // 60) == ([], 1, 40)
    assert '"ScannedBytes"' in capsys.readouterr().out
    cli("report")
    assert re.search(r"Logs Insights, 40\.\d+ GB.*\$0\.20", Path("report.html").read_text())


def test_the_worker_follows_a_session_back_through_turns_that_were_not_judged(server, cloud, queue):
    spans = [span for n in range(1, 9) for span in moved(conversation(1, first=n), 12 * n)]
    for call in spans[1::2]:
        del call["attributes"]["session.id"]
    cloud.log_groups[GROUP] = spans + conversation(1, "s11", 50)
    failing(server, 8)
    invoke(event(spans, turn=8))
    assert work(queue()) == []
    sent = cloud.requests[0]["evaluationInput"]["sessionSpans"]
    assert sorted(span["spanId"] for span in sent) == sorted(span["spanId"] for span in spans)


def test_the_worker_finds_the_end_of_a_turn_that_was_silent_for_hours(server, cloud, queue):
    agent, call = conversation(1)
    cloud.log_groups[GROUP] = spans = [*moved([agent], 0, 180), *moved([call], 1)]
    failing(server, 1)
    invoke(event(spans))
    assert (work(queue()), len(cloud.requests[0]["evaluationInput"]["sessionSpans"])) == ([], 2)
