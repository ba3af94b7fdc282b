"""Fetching sessions from CloudWatch."""

import json
import re
from pathlib import Path

import pytest

from decision_eval.agentcore import cloudwatch
from tests.support.command import cli
from tests.support.fake_aws import GROUP
from tests.support.spans import ROOT, conversation

FETCH = ("fetch", "--log-group", GROUP, "--since", "2026-01-01")


def test_fetch_joins_split_telemetry_through_paging_and_the_row_limit(cloud, monkeypatch):
    stored = json.loads((ROOT / "src/decision_eval/operations/example_session.json").read_text())
    cloud.log_groups = {
        "aws/spans": [i for i in stored if "body" not in i],
        GROUP: [i for i in stored if "body" in i] + conversation(20, "../x"),
    }
    cloud.page = 4
    monkeypatch.setattr(cloudwatch, "_ROWS", 12)
    assert [cli(*FETCH).status for _ in range(2)] == [0, 0]
    found = {
        s["session_id"]: sum(bool(t["answer"]) for t in s["turns"]) for s in cli("inspect", "sessions", "--json").lines
    }
    assert found == {"demo-session": 2, "../x": 20}
    assert sorted(len(path.read_text().splitlines()) for path in Path("sessions").iterdir()) == sorted(
        [40, len(stored)]
    )


@pytest.mark.parametrize(
    ("status", "arguments", "cause"),
    [
        ("Timeout", (), "ended as Timeout; narrow the time range with --since"),
        ("Complete", ("--log-group", "typo"), "ResourceNotFound"),
        ("Complete", ("--session", 'x"] | stats'), "may hold only"),
        ("Complete", ("--session", "absent"), "did not find absent"),
    ],
)
def test_a_failed_fetch_is_an_error_and_saves_nothing(cloud, status, arguments, cause):
    cloud.log_groups, cloud.query_status = {GROUP: conversation()}, status
    ran = cli(*FETCH, *arguments)
    assert (ran.status, cause in ran.err, list(Path().glob("sessions/*"))) == (2, True, [])


def example():
    return json.loads((ROOT / "src/decision_eval/operations/example_session.json").read_text())


@pytest.mark.parametrize(
    ("others", "flags", "status"),
    [([], (), 2), (conversation(1), ("--session", "demo-session"), 2), (conversation(1), (), 0)],
)
def test_a_session_whose_content_is_in_another_log_group_is_named(cloud, others, flags, status):
    cloud.log_groups = {"aws/spans": [item for item in example() if "body" not in item], GROUP: others}
    ran = cli(*FETCH, *flags)
    assert (ran.status, f"no message content (demo-session); check that {GROUP} is" in ran.err) == (status, True)


def fetched():
    return sorted(line for path in Path("sessions").iterdir() for line in path.read_text().splitlines())


@pytest.mark.parametrize("flags", [(), ("--service-name", "shop_agent.DEFAULT")])
def test_a_session_comes_with_the_records_that_do_not_name_it(cloud, flags):
    stored = example()
    for item in stored:
        if not item.get("name", "").startswith("invoke_agent"):
            item["attributes"].pop("session.id", None)
        if "body" in item:
            del item["resource"]
    cloud.log_groups = {
        "aws/spans": [item for item in stored if "body" not in item] + conversation(2, "demo-session-2"),
        GROUP: [item for item in stored if "body" in item],
    }
    assert cli(*FETCH, "--session", "demo-session", *flags).status == 0
    assert fetched() == sorted(map(json.dumps, stored))
    [session] = cli("inspect", "sessions", "--json").lines
    assert [turn["user"] for turn in session["turns"]] == ["Where is my order A-1182?", "Can I still return it?"]


@pytest.mark.parametrize("flags", [(), ("--session", "s1"), ("--service-name", "agent")])
def test_a_span_with_more_fields_than_insights_discovers_is_still_found(cloud, flags):
    padding = {f"llm.input_messages.{n}.message.role": "user" for n in range(250)}
    spans = [
        {"attributes": padding | span.pop("attributes"), "resource": {"attributes": {"service.name": "agent"}}, **span}
        for span in conversation(2)
    ]
    cloud.log_groups = {GROUP: spans}
    assert (cli(*FETCH, *flags).status, len(fetched())) == (0, 4)


def test_many_traces_are_fetched_by_id_from_the_minutes_around_them_and_the_scan_is_priced(cloud):
    spans = conversation(150)
    for call in spans[1::2]:
        del call["attributes"]["session.id"]
    cloud.log_groups, cloud.other_bytes_a_second = {GROUP: spans}, 2**30 / 86_400
    ran = cli("fetch", "--log-group", GROUP, "--session", "s1", "--since", "2026-09-20", "--until", "2026-09-30")
    assert (ran.status, len(fetched())) == (0, 300)
    assert cloud.seconds_scanned() < 10 * 86_400 + 2 * 3600
    assert re.search(r"scanned 10\.0\d GB: about \$0\.05", ran.out)


def test_a_full_window_is_scanned_once_more_and_not_once_for_each_halving(cloud, monkeypatch):
    monkeypatch.setattr(cloudwatch, "_ROWS", 20)
    cloud.log_groups = {GROUP: conversation(160)}
    ran = cli("fetch", "--log-group", GROUP, "--since", "2026-09-21T14:13:20", "--until", "2026-09-21T14:16:05")
    assert (ran.status, len(fetched()), cloud.seconds_scanned()) == (0, 320, 2 * 165)


def test_a_real_capture_is_fetched_whole_by_its_session(cloud, corpus):
    path = corpus / "traces/public/langgraph_traceloop_cloudwatch.json"
    stored = json.loads(path.read_text())
    cloud.log_groups = {GROUP: stored}
    [session] = cli("inspect", path, "--json").lines
    assert any("session.id" not in item.get("attributes", {}) for item in stored)
    assert cli(*FETCH[:-1], "2025-01-01", "--session", session["session_id"]).status == 0
    assert fetched() == sorted(set(map(json.dumps, stored)))
