"""What users deploy and install: the output of `sam build`, a wheel, and a git URL."""

import json
import os
import shutil
import site
import subprocess
import sys
import tomllib
from pathlib import Path

import openpyxl
import pytest
from bedrock_agentcore.evaluation.custom_code_based_evaluators import EvaluatorOutput

from tests.conftest import tool_path
from tests.support import template
from tests.support.command import cli
from tests.support.example import files_in, flag_guesses
from tests.support.fake_aws import GROUP
from tests.support.lambda_runtime import Function
from tests.support.spans import ROOT
from tests.support.stand_in import leaning

pytestmark = pytest.mark.artefact
EVENTS = {name: json.loads((ROOT / f"events/{name}.json").read_text()) for name in ("turn", "tool_call", "session")}


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    python = tool_path("python3.13")
    if subprocess.run([python, "-c", "import awslambdaric"]).returncode:
        tool_path("awslambdaric for Python 3.13")
    folder = tmp_path_factory.mktemp("build")
    subprocess.run([tool_path("sam"), "build", "--build-dir", folder], cwd=ROOT, check=True, capture_output=True)
    return folder


@pytest.fixture
def start(build):
    started = []

    def function(name, build=build, **environment):
        properties = template.template()["Resources"][name]["Properties"]
        started.append(Function(tool_path("python3.13"), build, name, properties, **environment))
        return started[-1]

    yield function
    for each in started:
        each.close()


def test_the_layer_is_for_arm64_and_ships_bytecode(build):
    assert list(build.glob("DependenciesLayer/python/pydantic_core/*cpython-313-aarch64*.so"))
    for source in build.glob("**/*.py"):
        assert (source.parent / f"__pycache__/{source.stem}.cpython-313.pyc").exists()


@pytest.mark.model
def test_each_level_runs_against_the_real_decider_server_and_dynamodb(start, real_decider, cloud):
    function = start("EvaluatorFunction", DECISION_EVAL_BACKEND="decider", DECISION_EVAL_BASE_URL=real_decider)
    for alias, event in EVENTS.items():
        reply = function.invoke(event, alias)
        assert EvaluatorOutput.model_validate(reply).errorCode is None, reply
        assert function.invoke(event, alias) == reply
    records = cli("export").lines
    assert (len(records), {record["model"] for record in records}) == (10, {"tiny"})


def test_from_event_to_stored_explanation(start, server, cloud):
    server.answer = lambda key, q, state: (
        key == "groundedness" and "voucher" in state["answer"] and leaning(q, "not_grounded")
    )
    secret = cloud.client("secretsmanager").create_secret(Name="jev", SecretString="the-key")["ARN"]
    sqs = cloud.client("sqs")
    queue = sqs.create_queue(QueueName="flagged")["QueueUrl"]
    cloud.log_groups[GROUP] = json.loads((ROOT / "src/decision_eval/operations/example_session.json").read_text())

    evaluator = start("EvaluatorFunction", DECISION_EVAL_SECRET_ARN=secret, DECISION_EVAL_QUEUE_URL=queue)
    assert evaluator.invoke(EVENTS["session"], "session")["label"] == "FAIL:not_grounded"
    assert set(cloud.calls) <= template.actions(template.resources(Backend="jev", Cascade="true"), "EvaluatorRole")
    [message] = sqs.receive_message(QueueUrl=queue)["Messages"]
    delivery = {"Records": [{"messageId": "1", "body": message["Body"], "eventSourceARN": "arn:aws:sqs:::q"}]}
    assert start("WorkerFunction", DECISION_EVAL_LOG_GROUPS=GROUP).invoke(delivery) == {"batchItemFailures": []}
    [flagged] = [record for record in cli("export").lines if record["outcome"] == "FAIL"]
    assert [review["explanation"] for review in flagged["reviews"]] == [f"about {flagged['trace_id']}"]

    cloud.client("s3").create_bucket(Bucket="traces")
    cloud.client("s3").put_object(Bucket="traces", Key="a.json", Body=json.dumps(EVENTS["session"]))
    job = {"BatchInput": {"bucket": "traces", "questions": ["groundedness"]}, "Items": [{"Key": "a.json"}]}
    paid = len(server.requests)
    assert start("BatchFunction", DECISION_EVAL_SECRET_ARN=secret).invoke(job) == {"sessions": 1, "PASS": 1, "FAIL": 1}
    assert len(server.requests) == paid


def test_a_batch_job_reads_tables_and_workbooks(start, server, cloud):
    workbook = openpyxl.Workbook()
    workbook.active.append(["user", "answer", "context"])
    workbook.active.append(["When?", "At six.", "Open at six."])
    workbook.save("a.xlsx")
    objects = {
        "a.xlsx": Path("a.xlsx").read_bytes(),
        "b.txt": "user\tanswer\tcontext\r\nWhere?\tIn Köln.\tThe shop is in Köln.\r\n".encode("utf-16"),
    }
    cloud.client("s3").create_bucket(Bucket="traces")
    for key, body in objects.items():
        cloud.client("s3").put_object(Bucket="traces", Key=key, Body=body)
    job = {"BatchInput": {"bucket": "traces", "questions": ["groundedness"]}, "Items": [{"Key": k} for k in objects]}
    assert start("BatchFunction", TYPESAFE_API_KEY="key").invoke(job) == {"sessions": 2, "PASS": 2}


@pytest.fixture
def installed(request, tmp_path):
    """Runs the command of a copy that was installed from a wheel or a git URL, and whose source is gone."""
    leave_out = shutil.ignore_patterns(".venv", ".tools", ".git", ".aws-sam", "build", "*_cache")
    shutil.copytree(ROOT, "copy", ignore=leave_out)
    if request.param == "git":
        for command in ("init -q", "add .", "-c user.name=t -c user.email=t@example.invalid commit -qm t"):
            subprocess.run(["git", *command.split()], cwd="copy", check=True)
        package = f"git+{(tmp_path / 'copy').as_uri()}"
    else:
        subprocess.run([sys.executable, "-m", "build", "--outdir", "dist", "copy"], check=True, capture_output=True)
        [package] = Path("dist").glob("*.whl")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", "site", package], check=True)
    shutil.rmtree("copy")

    def run(*arguments, status=0, cwd=tmp_path):
        # Without `site`, the editable install is out of reach, and only the dependencies are shared.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), *site.getsitepackages()])}
        command = [sys.executable, "-S", tmp_path / "site/bin/decision-eval", *arguments]
        ran = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)
        assert ran.returncode == status, ran.stdout + ran.stderr
        return ran.stdout

    return run


@pytest.mark.parametrize("installed", ["wheel", "git"], indirect=True)
def test_an_installed_copy_runs_the_main_job_outside_the_checkout(server, installed):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert installed("--version") == f"decision-eval {version}\n"
    for command in (["run", ROOT / "events/session.json", "--state-tokens", "100"], ["report"], ["doctor"]):
        installed(*command)
    assert len(cli("export").lines) == 10

    installed("init", "project")
    cli("init", "from-checkout")
    assert files_in("project") == files_in("from-checkout")
    flag_guesses(server)
    gate = ["gate", "sessions/worse.jsonl", "--baseline", "sessions/released.jsonl"]
    assert "Got worse: 6" in installed(*gate, status=1, cwd="project")


def test_the_project_that_init_writes_builds_and_runs_with_its_own_configuration(build, start, server, cloud):
    """An installed copy writes the same bytes, so one build speaks for the wheel and the git URL too."""
    cli("init", ".")
    config = Path("decision-eval.toml")
    config.write_text('policy_file = "rules/shop.md"\n' + config.read_text())
    Path("rules").mkdir()
    Path("rules/shop.md").write_text("Never offer a voucher.")
    subprocess.run([tool_path("sam"), "build"], check=True, capture_output=True)
    built = Path(".aws-sam/build").resolve()
    assert set(files_in(built / "ConfigLayer")) == {"decision-eval.toml", "rules/shop.md"}
    assert set(files_in(built / "EvaluatorFunction")) == set(files_in(build / "EvaluatorFunction"))

    secret = cloud.client("secretsmanager").create_secret(Name="jev", SecretString="the-key")["ARN"]
    deployed = built / "ConfigLayer/decision-eval.toml"
    function = start("EvaluatorFunction", build=built, DECISION_EVAL_SECRET_ARN=secret, DECISION_EVAL_CONFIG=deployed)
    assert function.invoke(EVENTS["turn"], "turn")["label"].startswith("PASS")
    assert "Never offer a voucher." in server.sent()
