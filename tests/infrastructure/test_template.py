"""The SAM template."""

import json
import re
import subprocess
from fnmatch import fnmatch
from itertools import product

import pytest
from samtranslator.translator.transform import transform

from tests.conftest import tool_path
from tests.support import template
from tests.support.spans import ROOT

KMS_KEY = "arn:aws:kms:us-east-1:123456789012:key/11111111-2222-3333-4444-555555555555"
FUNCTIONS = [f"arn:aws:lambda:us-east-1:123456789012:function:{name}" for name in ("a", "b:live")]
JUDGES = {"JudgeFunctionArns": ",".join(FUNCTIONS), "JudgeKmsKeyArns": KMS_KEY}
HOSTS = {
    "jev": ({"Backend": "jev", "JevApiKey": "key"}, {"secretsmanager:GetSecretValue"}),
    "own secret": (
        {"Backend": "jev", "JevSecretArn": "arn:aws:secretsmanager:us-east-1:123456789012:secret:jev"},
        {"secretsmanager:GetSecretValue"},
    ),
    "own key": (
        {"Backend": "jev", "JevApiKey": "key", "JevSecretKmsKeyArn": KMS_KEY},
        {"secretsmanager:GetSecretValue", "kms:Decrypt"},
    ),
    "http": (
        {
            "Backend": "decider",
            "BaseUrl": "http://decider.internal",
            "SubnetIds": "subnet-12345678",
            "SecurityGroupIds": "sg-12345678",
        },
        set(),
    ),
    "sagemaker": (
        {
            "Backend": "decider",
            "BaseUrl": "https://x",
            "DeciderHost": "sagemaker",
            "DeciderArn": "arn:aws:sagemaker:us-east-1:123456789012:endpoint/e",
        },
        {"sagemaker:InvokeEndpoint"},
    ),
    "lambda_url": (
        {
            "Backend": "decider",
            "BaseUrl": "https://x",
            "DeciderHost": "lambda_url",
            "DeciderArn": "arn:aws:lambda:us-east-1:123456789012:function:d",
        },
        {"lambda:InvokeFunctionUrl", "lambda:InvokeFunction"},
    ),
}
FEATURES = [
    {"AgentServiceName": "agent.DEFAULT", "AgentLogGroups": "/aws/a,/aws/b"},
    {"Cascade": "true", "AgentLogGroups": "/aws/a,/aws/b", **JUDGES},
    {"BatchBucket": "traces", "AlarmTopicArn": "arn:aws:sns:us-east-1:123456789012:alarms"},
]
JUDGING = {f"dynamodb:{name}" for name in ("BatchGetItem", "UpdateItem", "PutItem", "BatchWriteItem")} | {
    "logs:CreateLogStream",
    "logs:PutLogEvents",
}


@pytest.mark.artefact
def test_sam_validates_the_template_and_every_parameter_combination(tmp_path):
    sam = tool_path("sam")
    subprocess.run([sam, "validate", "--lint"], cwd=ROOT, check=True)
    for number, ((host, _), *chosen) in enumerate(product(HOSTS.values(), *(({}, feature) for feature in FEATURES))):
        source = template.template()
        for name, value in (item for values in (host, *chosen) for item in values.items()):
            source["Parameters"][name]["Default"] = value
        (tmp_path / f"{number}.json").write_text(json.dumps(source))
    # The linter behind `sam validate --lint`, called once so that it loads its schemas once.
    subprocess.run([tool_path("cfn-lint"), "--template", *tmp_path.glob("*.json")], check=True)


@pytest.mark.parametrize("host", HOSTS)
def test_each_host_gets_only_its_own_permissions(host):
    parameters, own = HOSTS[host]
    stack = template.resources(**parameters, BatchBucket="traces")
    assert template.actions(stack, "EvaluatorRole") == JUDGING | own
    assert template.actions(stack, "BatchRole") == JUDGING | own | {"s3:GetObject"}
    assert all(statement["Resource"] not in ("*", "") for statement in template.statements(stack, "BatchRole"))
    assert ("VpcConfig" in stack["EvaluatorFunction"]["Properties"]) == (host == "http")
    assert not {"Queue", "WorkerFunction", "OnlineConfig"} & stack.keys()


@pytest.mark.parametrize("chosen", template.template()["Parameters"]["OnlineEvaluators"]["AllowedValues"])
def test_online_scoring_uses_the_chosen_evaluators(chosen):
    online = template.resources(Backend="jev", OnlineEvaluators=chosen, **FEATURES[0])["OnlineConfig"]["Properties"]
    assert [e["EvaluatorId"] for e in online["Evaluators"]] == [
        f"{n.title().replace('_', '')}Evaluator.EvaluatorId" for n in chosen.split(",")
    ]
    assert online["ExecutionStatus"] == "ENABLED"


def deployed(code="1", dependencies="1", config="1", **parameters):
    """What CloudFormation gets after `sam package` and SAM's transform."""
    source = template.template()
    for name, resource in source["Resources"].items():
        for key in {"CodeUri", "ContentUri"} & resource["Properties"].keys():
            resource["Properties"][key] = "s3://b/" + {"DependenciesLayer": dependencies, "ConfigLayer": config}.get(
                name, code
            )
    return transform(source, {"Backend": "jev"} | parameters, None)["Resources"]


def parameters_of_the_function():
    source = template.template()
    properties = source["Resources"]["EvaluatorFunction"]["Properties"]
    return set(re.findall(r'"Ref": "(\w+)"', json.dumps([source["Globals"], properties]))) & source["Parameters"].keys()


@pytest.mark.parametrize("change", ["code", "dependencies", "config", "Cascade", *sorted(parameters_of_the_function())])
@pytest.mark.slow
def test_a_change_moves_every_alias_and_touches_no_evaluator(change):
    before, after = deployed(), deployed(**{change: "2"})

    def of_type(resources, kind):
        return [resource for resource in resources.values() if resource["Type"] == kind]

    def aliased(resources):
        """CloudFormation replaces a version whose logical id or description changes."""
        [name] = {a["Properties"]["FunctionVersion"]["Fn::GetAtt"][0] for a in of_type(resources, "AWS::Lambda::Alias")}
        return name, resources[name]["Properties"]["Description"]

    assert aliased(before) == aliased(deployed()) != aliased(after)
    evaluators = of_type(before, "AWS::BedrockAgentCore::Evaluator")
    assert (len(evaluators), evaluators) == (3, of_type(after, "AWS::BedrockAgentCore::Evaluator"))


def test_the_dashboard_and_alarms_use_only_metrics_that_the_code_emits():
    stack = template.resources(Backend="jev", Cascade="true")
    widgets = json.loads(stack["Dashboard"]["Properties"]["DashboardBody"])["widgets"]
    metrics = [metric for widget in widgets for metric in widget["properties"]["metrics"]]
    names = {m[1] if len(m) > 1 else re.search(r'MetricName="(\w+)"', m[0]["expression"])[1] for m in metrics}
    names |= set(re.findall(r'"DecisionEval", "MetricName": "(\w+)"', json.dumps(stack)))
    code = "".join(
        (ROOT / "src/decision_eval" / name).read_text()
        for name in ("lambdas/telemetry.py", "handler.py", "lambdas/cascade.py")
    )
    assert len(names) > 15
    assert [name for name in names if f'"{name}"' not in code] == []


def granted(stack, role, action):
    return [s["Resource"] for s in template.statements(stack, role) if action in (s["Action"], *s["Action"])]


def test_the_worker_may_run_custom_judges_and_only_the_functions_and_keys_that_are_named():
    plain, named = (template.resources(Backend="jev", Cascade="true", **more) for more in ({}, JUDGES))
    assert "arn:aws:bedrock:*::foundation-model/*" in granted(plain, "WorkerRole", "bedrock:InvokeModel")[0]
    for action, resources in (("lambda:InvokeFunction", FUNCTIONS), ("kms:Decrypt", [KMS_KEY])):
        assert (granted(plain, "WorkerRole", action), granted(named, "WorkerRole", action)) == ([], [resources])


def test_the_secrets_key_is_usable_only_through_secrets_manager():
    stack = template.resources(**HOSTS["own key"][0])
    [decrypt] = [s for s in template.statements(stack, "EvaluatorRole") if s["Action"] == "kms:Decrypt"]
    assert (decrypt["Resource"], stack["JevSecret"]["Properties"]["KmsKeyId"]) == (KMS_KEY, KMS_KEY)
    assert decrypt["Condition"] == {"StringEquals": {"kms:ViaService": "secretsmanager.us-east-1.amazonaws.com"}}


@pytest.mark.parametrize(("role", "action"), [("WorkerRole", "logs:StartQuery"), ("OnlineRole", "logs:PutIndexPolicy")])
def test_log_groups_are_reached_in_any_partition(role, action):
    assert "arn:aws:" not in (ROOT / "template.yaml").read_text()
    stack = template.resources(Backend="jev", Cascade="true", **FEATURES[0], **{"AWS::Partition": "aws-us-gov"})
    [patterns] = granted(stack, role, action)
    arn = "arn:aws-us-gov:logs:us-east-1:123456789012:log-group:{}:*"
    groups = ("/aws/a", "/aws/b", "aws/spans", "/aws/other")
    assert [any(fnmatch(arn.format(group), each) for each in patterns) for group in groups] == [True, True, True, False]


def test_the_table_outlives_the_stack_but_not_a_failed_first_deployment():
    table = template.template()["Resources"]["Table"]
    assert (table["DeletionPolicy"], table["UpdateReplacePolicy"]) == ("RetainExceptOnCreate", "Retain")
    assert table["Properties"]["PointInTimeRecoverySpecification"] == {"PointInTimeRecoveryEnabled": True}
