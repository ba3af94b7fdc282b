"""The batch state machine, and `doctor` on a stack."""

import io
import json
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from moto.core.config import default_user_config
from moto.stepfunctions.parser.asl.component.state.exec.state_task import lambda_eval_utils

from decision_eval.handler import lambda_handler
from decision_eval.lambdas import batch as worker
from decision_eval.lambdas import telemetry
from tests.support import template
from tests.support.command import cli
from tests.support.fake_aws import GROUP, refusal
from tests.support.spans import ROOT, context, conversation, event
from tests.support.stand_in import Raw


def stack_with(cloud, parameters=None, **outputs):
    body = {
        "Parameters": {name: {"Type": "String"} for name in parameters or ()},
        "Resources": {"Topic": {"Type": "AWS::SNS::Topic", "Properties": {}}},
        "Outputs": {key: {"Value": value} for key, value in outputs.items()},
    }
    given = [{"ParameterKey": name, "ParameterValue": value} for name, value in (parameters or {}).items()]
    cloud.client("cloudformation").create_stack(
        StackName="decision-eval", TemplateBody=json.dumps(body), Parameters=given
    )


@pytest.fixture
def bucket(cloud):
    s3 = cloud.client("s3")
    for name in ("traces", "results"):
        s3.create_bucket(Bucket=name)
    for n in range(1, 31):
        s3.put_object(Bucket="traces", Key=f"day/{n}.json", Body=json.dumps(conversation(1, f"s{n}", n)))
    return s3


def test_a_batch_that_meets_an_outage_is_tried_again_and_its_role_suffices(server, cloud, bucket):
    job = {
        "BatchInput": {"bucket": "traces"},
        "Items": [{"Key": key} for key in ("day/1.json", "day/absent.json", "day/")],
    }
    server.fault = lambda request: Raw(402)
    with pytest.raises(worker.BatchIncomplete, match="no credit"):
        worker.lambda_handler(job, context())
    server.fault = lambda request: None
    assert worker.lambda_handler(job, context()) == {"sessions": 1, "PASS": 5, "NOT_APPLICABLE": 1, "unreadable": 1}
    assert set(cloud.calls) <= template.actions(template.resources(Backend="jev", BatchBucket="traces"), "BatchRole")


def test_the_summary_adds_up_what_the_result_writer_wrote(cloud, bucket):
    files = {
        "m": {"ResultFiles": {"SUCCEEDED": [{"Key": "s"}], "FAILED": [{"Key": "f"}], "PENDING": []}},
        "s": [{"Output": json.dumps({"sessions": 25, "FAIL": n})} for n in (1, 2)],
        "f": [{"Error": "BatchIncomplete"}],
    }
    for key, content in files.items():
        bucket.put_object(Bucket="results", Key=key, Body=json.dumps(content))
    summary = worker.lambda_handler({"ResultWriterDetails": {"Bucket": "results", "Key": "m"}}, context())
    assert summary["counts"] == {"sessions": 50, "FAIL": 3, "failed_batches": 1}


@pytest.mark.slow
def test_moto_runs_the_state_machine(server, cloud, bucket, monkeypatch, moto_url):
    """moto knows no ItemBatcher, so each object is made a batch of one here, as the template would batch it."""

    def invoke(Payload, **rest):
        given = json.loads(Payload)
        batch = (
            given
            if "Key" not in given
            else {"BatchInput": {"bucket": "traces", "questions": ["groundedness"]}, "Items": [given]}
        )
        return {"Payload": io.BytesIO(json.dumps(worker.lambda_handler(batch, context())).encode()), "StatusCode": 200}

    monkeypatch.setitem(default_user_config, "stepfunctions", {"execute_state_machine": True})
    monkeypatch.setenv("MOTO_PORT", moto_url.rpartition(":")[2])
    monkeypatch.setattr(lambda_eval_utils, "boto_client_for", lambda **any: SimpleNamespace(invoke=invoke))
    text = template.resources(Backend="jev", BatchBucket="traces")["BatchStateMachine"]["Properties"][
        "DefinitionString"
    ]
    function = "arn:aws:lambda:us-east-1:123456789012:function:f"
    states = json.loads(text.replace("BatchFunction.Arn", function).replace("BatchResults", "results"))
    assert states["States"]["JudgeAll"].pop("ItemBatcher")["BatchInput"].keys() == {"bucket.$", "questions.$"}
    assert states["States"]["JudgeAll"].pop("ToleratedFailurePercentage") == 5  # moto ignores it
    del states["States"]["JudgeAll"]["ItemProcessor"]["States"]["Judge"]["Retry"]
    del states["States"]["Summarise"]["Retry"]
    definition = json.dumps(states)
    role = "arn:aws:iam::123456789012:role/r"
    machine = cloud.client("stepfunctions").create_state_machine(name="batch", definition=definition, roleArn=role)
    stack_with(cloud, BatchStateMachineArn=machine["stateMachineArn"])
    ran = cli("batch", "s3://traces/day/", "-q", "groundedness", "--json")
    assert len(cli("export").lines) == 30
    # moto's ResultWriter lists no result files, and a summary of no sessions must not count as success.
    assert (ran.status, ran.json["counts"]) == (2, {"sessions": 0, "failed_batches": 0})


@pytest.fixture
def metrics(monkeypatch):
    emitted = []
    monkeypatch.setattr(telemetry, "emit", lambda *values: emitted.append(values))
    return emitted


@pytest.fixture
def doctor(server, cloud, metrics, monkeypatch):
    """A stack whose evaluator is the handler. Call it for `doctor`'s exit status, and each check's."""
    stack_with(cloud, SessionEvaluatorId="decision_eval_session-a1B2c3D4e5", Store="dynamodb://records")
    server.lean("groundedness", "not_grounded")
    queue = cloud.client("sqs").create_queue(QueueName="flagged")["QueueUrl"]
    monkeypatch.setenv("DECISION_EVAL_QUEUE_URL", queue)
    checked = cloud.evaluate

    def evaluate(judge, request):
        reply = lambda_handler(event(request["evaluationInput"]["sessionSpans"], "SESSION"), context("session"))
        cloud.result = lambda judge, target: reply
        return checked(judge, request)

    def run():
        ran = cli("doctor", "--stack", "decision-eval", "--json")
        return ran.status, {check["check"]: check["status"] for check in ran.json["checks"]}

    cloud.evaluate = evaluate
    return run


@pytest.mark.parametrize(("fault", "exit_status", "expected"), [(None, 0, "ok"), (Raw(401), 2, "failed")])
def test_doctor_sends_the_bundled_session_through_evaluate(
    server, cloud, doctor, metrics, fault, exit_status, expected
):
    server.fault = lambda request: fault
    status, found = doctor()
    assert (status, found["backend and key"], found["store"], found["stack"]) == (exit_status, expected, "ok", expected)
    # The example is not in CloudWatch, so the cascade could only fail on it.
    assert ("sqs:SendMessage" in cloud.calls, found["online config"], metrics) == (False, "warning", [])


def test_the_example_is_not_among_the_records_of_real_traffic(cloud, doctor, metrics):
    assert doctor()[1]["stack's store"] == "ok"
    lambda_handler(event(conversation(1, "real"), "SESSION"), context("session"))
    assert {record["session_id"] for record in cli("export").lines} == {"real"}
    assert sum(values[0].get("Evaluations", 0) for values in metrics) == 1
    items = cloud.client("dynamodb").scan(TableName="records")["Items"]
    assert {"expires" in item for item in items if "doctor" in item["pk"]["S"]} == {True}


def test_doctor_finds_a_function_that_cannot_write_its_records(cloud, doctor, metrics, lambda_log):
    cloud.fault = lambda service, operation: operation == "BatchWriteItem" and refusal("AccessDeniedException")
    status, found = doctor()
    assert (status, found["stack"], metrics) == (2, "failed", [])
    assert ("store failed" in lambda_log.getvalue(), "unsaved_record" in lambda_log.getvalue()) == (True, False)


ONLINE = "decision_eval_online-a1B2c3D4e5"


def recent(service="agent.DEFAULT", hours_ago=0.1, session="s1"):
    moment = int((time.time() - hours_ago * 3600) * 10**9)
    stored = {"resource": {"attributes": {"service.name": service}}}
    return [s | stored | {"startTimeUnixNano": moment, "endTimeUnixNano": moment} for s in conversation(1, session)]


@pytest.fixture
def online(cloud):
    """A stack whose online scoring works. Call it for what `doctor` then finds amiss with that."""
    parameters = {"AgentServiceName": "agent.DEFAULT", "AgentLogGroups": GROUP}
    stack_with(cloud, parameters, OnlineConfigId=ONLINE)
    cloud.log_groups = {GROUP: [], "aws/spans": recent()}
    cloud.online_configs[ONLINE] = {
        "status": "ACTIVE",
        "executionStatus": "ENABLED",
        "rule": {"samplingConfig": {"samplingPercentage": 10}},
        "dataSourceConfig": {"cloudWatchLogs": {"serviceNames": ["agent.DEFAULT"], "logGroupNames": [GROUP]}},
    }

    def amiss():
        found = cli("doctor", "--stack", "decision-eval", "--json").json["checks"]
        assert {"online config", "Transaction Search", "log groups"} <= {check["check"] for check in found}
        return [tuple(check.values()) for check in found if check["status"] != "ok" and check["check"] != "stack"]

    return amiss


def test_doctor_passes_working_online_scoring_on_an_hours_scan(cloud, online):
    assert (online(), cloud.seconds_scanned() < 2 * 3610) == ([], True)
    cloud.log_groups = {GROUP: recent(hours_ago=20)}
    assert online() == []


@pytest.mark.parametrize(
    ("part", "change", "check", "status", "words"),
    [
        ("destination", {"Destination": "XRay"}, "Transaction Search", "failed", "turn it on"),
        ("destination", {"Status": "PENDING"}, "Transaction Search", "warning", "check again"),
        ("config", {"executionStatus": "DISABLED"}, "online config", "failed", "DISABLED"),
        ("config", {"status": "ERROR", "failureReason": "no role"}, "online config", "failed", "ERROR (no role)"),
        ("log_groups", {"aws/spans": recent(hours_ago=30)}, "recent spans", "failed", "invoke the agent"),
        ("log_groups", {"aws/spans": recent("agent.DEFAULT2")}, "recent spans", "failed", "named agent.DEFAULT2"),
        ("log_groups", {"aws/spans": recent(session="default_session")}, "recent spans", "failed", "no session.id"),
    ],
)
def test_doctor_names_what_keeps_online_scoring_from_scoring(cloud, online, part, change, check, status, words):
    (cloud.online_configs[ONLINE] if part == "config" else getattr(cloud, part)).update(change)
    [found] = online()
    assert (*found[:2], words in found[2]) == (check, status, True)


@pytest.mark.parametrize("group", [GROUP, "/another"])
def test_doctor_finds_whether_the_log_group_holds_the_content_of_the_spans(cloud, online, group):
    stored = json.loads((ROOT / "src/decision_eval/operations/example_session.json").read_text())
    shift = time.time_ns() - 600 * 10**9 - stored[0]["startTimeUnixNano"]
    for item in stored:
        item.update({key: value + shift for key, value in item.items() if key.endswith("UnixNano")})
        item["resource"]["attributes"]["service.name"] = "agent.DEFAULT"
    cloud.log_groups = {"aws/spans": [item for item in stored if "body" not in item], GROUP: []}
    cloud.log_groups[group] = [item for item in stored if "body" in item]
    found = [(check, status, f"check that {GROUP} is" in detail) for check, status, detail in online()]
    assert found == ([] if group == GROUP else [("message content", "failed", True)])


def test_a_query_of_doctor_that_fails_names_no_option_that_doctor_lacks(cloud, online):
    cloud.query_status = "Failed"
    assert online() == [("recent spans", "failed", "the query on aws/spans ended as Failed; try again later")]


def test_one_check_that_is_not_allowed_stops_no_other(cloud, online):
    cloud.fault = lambda service, operation: service == "xray" and refusal("AccessDeniedException", 403)
    cloud.online_configs.clear()
    cloud.log_groups = {f"{GROUP}-2": []}
    assert [check for check, *_ in online()] == ["online config", "Transaction Search", "log groups"]


def test_doctor_checks_an_agents_telemetry_before_there_is_a_stack(cloud):
    cloud.log_groups = {GROUP: recent()}
    command = ("doctor", "--log-group", GROUP, "--service-name")
    assert [cli(*command, name).status for name in ("agent.DEFAULT", "agent")] == [0, 2]
    assert "not checked" in cli("doctor", "--log-group", GROUP).out


def test_doctor_warns_of_the_first_decider(decider):
    assert "0.1.0" not in cli("doctor").out
    decider.health = {"status": "ok", "model": "m-v1", "max_length": 4096, "prefix_cache": True}
    assert "strands-decider 0.1.0" in cli("doctor").out


def test_doctor_names_a_broken_configuration_and_a_missing_table(server, cloud):
    assert "ResourceNotFoundException" in cli("doctor", "--store", "dynamodb://absent").out
    Path("decision-eval.toml").write_text("polcy = 1")
    assert "did you mean policy" in cli("doctor").out


def test_a_batch_counts_the_objects_that_it_passes_over(server, cloud, bucket):
    bucket.put_object(Bucket="traces", Key="day/notes.json", Body='{"note": 1}')
    job = {"BatchInput": {"bucket": "traces"}, "Items": [{"Key": "day/notes.json"}]}
    assert worker.lambda_handler(job, context()) == {"passed_over": 1}
