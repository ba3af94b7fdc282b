"""What makes a cold start short must change nothing else."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import botocore
import botocore.session
import pytest
from botocore.loaders import Loader

from tests.support.spans import ROOT

TRIMMING = runpy.run_path(str(ROOT / "layers/dependencies/trim_botocore.py"))
FIRST_VERDICT = """
import gc, json, sys
from decision_eval.handler import lambda_handler
assert "label" in lambda_handler(json.load(open(sys.argv[1])), None)
print(json.dumps([gc.isenabled(), gc.get_stats()[2]["collections"], list(sys.modules)]))
"""


def test_a_first_verdict_loads_only_what_it_needs_and_leaves_the_collector_on(server, cloud):
    command = [sys.executable, "-c", FIRST_VERDICT, ROOT / "events/turn.json"]
    collecting, full_collections, loaded = json.loads(subprocess.check_output(command).splitlines()[-1])
    unneeded = {"boto3", "sqlite3", "numpy", "google.protobuf", "decision_eval.cascade", "decision_eval.sources.saved"}
    assert (collecting, full_collections, unneeded & set(loaded)) == (True, 0, set())


def test_the_layer_keeps_every_service_that_a_function_calls():
    shipped = [path for path in (ROOT / "src/decision_eval").rglob("*.py") if path.parent.name != "operations"]
    called = {name for path in shipped for name in re.findall(r'aws\.client\("([\w-]+)"', path.read_text())}
    assert {"dynamodb", "bedrock-agentcore-control"} <= called <= TRIMMING["SERVICES"]


def test_the_layer_keeps_every_operation_that_a_function_may_call_on_the_table():
    allowed = set(re.findall(r"dynamodb:([A-Z]\w+)", (ROOT / "template.yaml").read_text()))
    assert "BatchGetItem" in allowed
    assert [name for name in allowed if not TRIMMING["is_kept"]("dynamodb", name)] == []


@pytest.mark.slow
def test_trimmed_clients_reach_the_same_endpoints_with_the_same_operations(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")  # the clients are only made; nothing is sent
    data = shutil.copytree(Path(botocore.__file__).with_name("data"), Path("data"))
    TRIMMING["trim"](data)
    whole, trimmed = botocore.session.get_session(), botocore.session.get_session()
    trimmed.register_component("data_loader", Loader([str(data)], include_default_search_paths=False))

    def facts(session, service, region):
        meta = session.create_client(service, region).meta
        model = meta.service_model
        operations = [name for name in model.operation_names if TRIMMING["is_kept"](service, name)]
        used = trimmed.get_service_model(service).shape_names
        shapes = {name: list(getattr(model.shape_for(name), "members", ())) for name in used}
        parameters = [parameter.name for parameter in model.client_context_parameters]
        return (
            parameters,
            meta.endpoint_url,
            meta.partition,
            meta.config.signature_version,
            operations,
            shapes,
        )

    for service in TRIMMING["SERVICES"]:
        for region in ("us-east-1", "cn-north-1", "us-gov-west-1"):
            assert facts(trimmed, service, region) == facts(whole, service, region)
