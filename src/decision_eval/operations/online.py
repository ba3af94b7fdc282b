"""What online scoring needs. When any of it is missing, AgentCore scores nothing and reports nothing."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from decision_eval.agentcore.cloudwatch import Logs, mentioning, one_of
from decision_eval.agentcore.content import cure_for_no_messages, lack_messages
from decision_eval.agentcore.session_search import IDLE_SECONDS
from decision_eval.agentcore.windows import Window, widened
from decision_eval.base import aws
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import ServiceError
from decision_eval.operations.finding import Diagnosis, attempt
from decision_eval.operations.stack import Stack
from decision_eval.traces.model import Turn
from decision_eval.traces.sessions import by_trace, read_session, real_session_id
from decision_eval.traces.spans import RawSpan, attributes_of, resource_of, start_of, trace_id_of
from decision_eval.traces.values import short_name

_SAMPLE = 200  # spans from each log group
_TRACES = 20  # that are fetched whole, if the sample holds no messages
_IS_SPAN = '(ispresent(startTimeUnixNano) or @message like "startTimeUnixNano")'
# From and to how many hours ago to search. Scans are billed, so the rest of the day waits for an empty last hour.
_RECENT = ((1, 0), (24, 1))


def diagnose_stack(stack: Stack) -> Iterator[Diagnosis]:
    service = stack.parameters.get("AgentServiceName")
    groups = [name.strip() for name in stack.parameters.get("AgentLogGroups", "").split(",") if name.strip()]
    if "OnlineConfigId" in stack.outputs:
        try:
            config = _read_config(stack.outputs["OnlineConfigId"])
        except ServiceError as error:
            yield Diagnosis("online config", "failed", str(error))
        else:
            yield _config(config)
            # What AgentCore itself holds, which an edit in the console may have changed.
            source = config["dataSourceConfig"]["cloudWatchLogs"]
            service = source["serviceNames"][0]
            groups = source.get("logGroupNames") or groups
    elif service:
        yield Diagnosis("online config", "warning", "the stack has no output OnlineConfigId; deploy it again")
    else:
        yield Diagnosis("online config", "warning", "there is none, so no traffic is scored; set AgentServiceName")
    if groups:  # the cascade reads them too
        yield from diagnose_telemetry(groups, service)


def diagnose_telemetry(groups: Sequence[str], service: str | None) -> Iterator[Diagnosis]:
    yield from attempt("Transaction Search", _transaction_search())
    findings = list(attempt("log groups", _log_groups(groups)))
    yield from findings
    if findings[0].status != "ok":
        return
    if service:
        yield from attempt("recent spans", _recent_spans(groups, service))
    else:
        cure = "give --log-group with --service-name"
        yield Diagnosis("recent spans", "warning", f"not checked, so the log groups may be another agent's; {cure}")


def _read_config(config_id: str) -> Any:
    with aws.translated(ServiceError, f"online config {config_id}"):
        return aws.client("bedrock-agentcore-control").get_online_evaluation_config(onlineEvaluationConfigId=config_id)


def _config(config: Any) -> Diagnosis:
    name, status = config["onlineEvaluationConfigId"], config["status"]
    if status in ("CREATING", "UPDATING"):
        return Diagnosis("online config", "warning", f"{name} is {status}; check again in a minute")
    if status != "ACTIVE":
        reason = config.get("failureReason", "no reason is given")
        return Diagnosis("online config", "failed", f"{name} is {status} ({reason}); fix that, and deploy again")
    if config["executionStatus"] != "ENABLED":
        return Diagnosis("online config", "failed", f"{name} is {config['executionStatus']}; enable it in the console")
    share = config["rule"]["samplingConfig"]["samplingPercentage"]
    return Diagnosis("online config", "ok", f"{name} is active, and scores {share:g}% of sessions")


def _transaction_search() -> Iterator[Diagnosis]:
    with aws.translated(ServiceError, "X-Ray"):
        found = aws.client("xray").get_trace_segment_destination()
    if found.get("Destination") != "CloudWatchLogs":
        raise ServiceError("it is off, so no span reaches CloudWatch Logs; turn it on (docs/deploy.md)")
    if found.get("Status") == "PENDING":
        yield Diagnosis("Transaction Search", "warning", "it is being turned on; check again in ten minutes")
    else:
        yield Diagnosis("Transaction Search", "ok", "spans go to CloudWatch Logs")


def _log_groups(groups: Sequence[str]) -> Iterator[Diagnosis]:
    missing = []
    for group in groups:
        with aws.translated(ServiceError, f"log group {group}"):
            # Names come in order, so a group precedes those that only start with its name.
            listed = aws.client("logs").describe_log_groups(logGroupNamePrefix=group)["logGroups"]
        if group not in [each["logGroupName"] for each in listed]:
            missing.append(group)
    if missing:
        cure = "check the name and the Region, and invoke the agent once"
        raise ServiceError(f"{', '.join(missing)} does not exist; {cure}")
    yield Diagnosis("log groups", "ok", ", ".join(groups))


def _recent_spans(groups: Sequence[str], service: str) -> Iterator[Diagnosis]:
    logs = Logs(groups, Deadline())
    # By the exact name. A search of the text could fill the sample with the spans of `agent.DEFAULT` for `agent`.
    found = _sample(logs, f"{_IS_SPAN} and {one_of('resource.attributes.service.name', [service])}")
    if not found:
        found = _sample(logs, _IS_SPAN)
    spans = [span for span in found if _service(span) == service]
    if not spans:
        others = sorted(set(filter(None, map(_service, found))))
        cure = "invoke the agent, and wait five minutes"
        if others:
            cure = f"spans there are named {', '.join(others[:10])}"
        raise ServiceError(f"no span of the last 24 hours has the service name {service}; {cure}")
    in_sessions = [span for span in spans if real_session_id(attributes_of(span).get("session.id"))]
    if not in_sessions:
        raise ServiceError(f"the spans of {service} have no session.id, so they form no session; set that attribute")
    yield Diagnosis("recent spans", "ok", f"{service} has sent spans with a session.id in the last 24 hours")
    yield from attempt("message content", _message_content(logs, groups, in_sessions))


def _message_content(logs: Logs, groups: Sequence[str], spans: list[RawSpan]) -> Iterator[Diagnosis]:
    turns = _turns(spans)
    if lack_messages(turns):
        turns = _turns(_whole_traces(logs, spans))
    if not turns:
        cure = "unless it is still at work, instrument it (docs/traces.md)"
        yield Diagnosis("message content", "warning", f"the agent's latest traces have no agent or model span; {cure}")
    elif lack_messages(turns):
        cure = cure_for_no_messages(groups, turns[0])
        raise ServiceError(f"the agent's latest turns have none, so scoring would give only errors; {cure}")
    else:
        yield Diagnosis("message content", "ok", "the agent's latest turns have their messages")


def _whole_traces(logs: Logs, spans: list[RawSpan]) -> list[RawSpan]:
    """The latest traces of these spans, with the log records that hold their content."""
    starts = {trace_id_of(span): start_of(span) / 1e9 for span in spans}
    latest = sorted(starts, key=lambda trace_id: starts[trace_id])[-_TRACES:]
    window = widened(Window(starts[latest[0]], starts[latest[-1]]), IDLE_SECONDS)
    batches = logs.search(window, mentioning("traceId", latest))
    return [raw for raw in chain.from_iterable(batches) if trace_id_of(raw) in latest]


def _turns(raws: list[RawSpan]) -> tuple[Turn, ...]:
    return read_session(by_trace(raws)).turns


def _sample(logs: Logs, condition: str) -> list[RawSpan]:
    now = time.time()
    for start, end in _RECENT:
        batches = logs.search(Window(now - start * 3600, now - end * 3600), condition, sample=_SAMPLE)
        if spans := [raw for raw in chain.from_iterable(batches) if "startTimeUnixNano" in raw]:
            return spans
    return []


def _service(span: RawSpan) -> str | None:
    return short_name(resource_of(span).get("service.name"))
