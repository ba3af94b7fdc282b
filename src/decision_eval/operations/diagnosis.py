"""The checks of `doctor`."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from decision_eval.agentcore.builtin_judges import BUILTIN
from decision_eval.agentcore.evaluators import look_up
from decision_eval.agentcore.judge_input import stored_form
from decision_eval.agentcore.judges import call_evaluate
from decision_eval.backends import Profile
from decision_eval.backends.decider import FIRST_RELEASE, Decider
from decision_eval.base import aws
from decision_eval.base.errors import BackendError, DecisionEvalError, ServiceError, StoreError
from decision_eval.base.settings import Settings
from decision_eval.cascade.labels import label_doubts, label_mistakes
from decision_eval.judging import checks
from decision_eval.judging.pipeline import Pipeline
from decision_eval.judging.run import Run
from decision_eval.operations.finding import Diagnosis, attempt
from decision_eval.operations.online import diagnose_stack, diagnose_telemetry
from decision_eval.operations.stack import Stack, read_stack
from decision_eval.questions.cascade import Cascade
from decision_eval.questions.config import Config
from decision_eval.records.record import EXAMPLE_SESSIONS, Query
from decision_eval.sources.rows import read_row
from decision_eval.store import open_store
from decision_eval.store.protocol import Offer

_EXAMPLE = Path(__file__).with_name("example_session.json")
_ROW = {"user": "Is the shop open?", "answer": "Yes, until six.", "context": ["The shop is open until six."]}


def diagnose(
    settings: Settings, stack: str | None, *, log_groups: Sequence[str] = (), service: str | None = None
) -> Iterator[Diagnosis]:
    """`log_groups` and `service` are an agent's, to check before there is a stack."""
    try:
        config = Config.load(settings.config)
    except DecisionEvalError as error:
        yield Diagnosis("configuration", "failed", str(error))
        return
    yield Diagnosis("configuration", "ok", str(config.path or "no file; the built-in questions"))
    # A stack has its own backend and store, which this machine may be unable to reach.
    if settings.backend or not (stack or log_groups):
        yield from attempt("backend and key", _backend(settings, config))
        yield from attempt("store", _store(settings))
    yield from _own_judges(config.file.cascade)
    if stack:
        yield from attempt("stack", _stack(stack))
    if log_groups:
        yield from diagnose_telemetry(log_groups, service)


def _backend(settings: Settings, config: Config) -> Iterator[Diagnosis]:
    pipeline = Pipeline(replace(settings, store=":memory:"))  # a stored answer would prove nothing
    work = checks.for_session(read_row(_ROW), config.evaluator("groundedness"))
    [judged] = Run(pipeline, unsaved=lambda records: None).judge([work])
    record = judged.records[0]
    if record.outcome == "ERROR":
        raise BackendError(record.reason or "")
    profile = pipeline.profile()
    answered = (
        f"{profile.name} answered as {record.model} in {record.latency_ms:.0f} ms; window {profile.window} tokens"
    )
    yield Diagnosis("backend and key", "ok", answered)
    if isinstance(pipeline.backend, Decider) and pipeline.backend.is_first_release:
        yield Diagnosis("server", "warning", f"{FIRST_RELEASE}. Until then it gets one at a time, and none from Lambda")
    if not profile.pinned:
        yield Diagnosis("model", "warning", f"the name {profile.model} can move, so answers are reused for a day only")
    yield from _calibrations(pipeline, profile, record.model)


def _calibrations(pipeline: Pipeline, profile: Profile, model: str | None) -> Iterator[Diagnosis]:
    """`model` is the one that answered."""
    for question in pipeline.config.evaluator("session").questions:
        check = f"calibration of {pipeline.config.title(*question.key)}"
        calibration = question.calibration_for(model)
        if calibration is None and question.calibrations:
            models = ", ".join(each.model for each in question.calibrations)
            yield Diagnosis(check, "failed", f"it is for {models}; pin that model, or calibrate again")
        elif calibration is None:
            if question.mode == "enforce" and not question.check:
                yield Diagnosis(check, "warning", "there is none, so `gate` needs a --baseline (docs/gate.md)")
        elif calibration.fingerprint != pipeline.pose(question, profile).fingerprint:
            yield Diagnosis(check, "failed", "the wording, policy or budget has changed; `run` and calibrate again")
        else:
            yield Diagnosis(check, "ok", f"valid for {model}")


def _store(settings: Settings) -> Iterator[Diagnosis]:
    store = open_store(settings.store)
    token = uuid.uuid4().hex
    key = "doctor-" + token
    store.settle([Offer(key, {"probe": token}, time.time() + 60)])
    if store.answers([key]) != {key: {"probe": token}}:
        raise StoreError(f"{settings.store} did not return what was just written")
    yield Diagnosis("store", "ok", f"{settings.store} can be written and read")


def _own_judges(cascade: Cascade) -> Iterator[Diagnosis]:
    named = set(cascade.session_judges).union(*cascade.judges.values())
    for judge_id in sorted((named - BUILTIN.keys()) | (cascade.labels.keys() & BUILTIN.keys())):
        try:
            judge = look_up(judge_id)
        except ServiceError as error:
            yield Diagnosis("LLM judge", "warning", str(error))
            continue
        mistakes = list(label_mistakes(judge.id, judge.scales, cascade))
        doubts = list(label_doubts(judge.id, judge.scales, cascade))
        yield from (Diagnosis("LLM judge", "failed", mistake) for mistake in mistakes)
        yield from (Diagnosis("LLM judge", "warning", doubt) for doubt in doubts)
        if not mistakes and not doubts:
            yield Diagnosis("LLM judge", "ok", f"{judge.id} works at level {judge.level}, and its labels are known")


def _stack(name: str) -> Iterator[Diagnosis]:
    stack = read_stack(name)
    yield from attempt("stack", _example(stack))
    yield from diagnose_stack(stack)


def _example(stack: Stack) -> Iterator[Diagnosis]:
    # Fresh ids and text, so that neither an old record nor a stored answer can stand in for a working backend.
    session_id = f"{EXAMPLE_SESSIONS}{uuid.uuid4().hex[:12]}"
    text = (
        _EXAMPLE.read_text("utf-8")
        .replace("demo-session", session_id)
        .replace("A-1182", f"A-{uuid.uuid4().int % 10**8}")
    )
    evaluator_id = stack.output("SessionEvaluatorId")
    with aws.translated(ServiceError, f"evaluator {evaluator_id}"):
        results = call_evaluate(evaluator_id, stored_form(json.loads(text), session_id), target={})
    result = results[0] if results else {"errorCode": "NoResult", "errorMessage": "Evaluate returned nothing"}
    if result.get("errorCode"):
        raise ServiceError(f"{result['errorCode']}: {result.get('errorMessage')}")
    yield Diagnosis(
        "stack", "ok", f"{evaluator_id} answered {result.get('label')}; the example has one invented answer"
    )
    table = stack.output("Store")
    records = list(open_store(table).records(Query(sessions=(session_id,))))
    if not records:
        raise StoreError(f"{table} has no record of the example; see the function's log")
    if faults := [record for record in records if record.outcome == "ERROR"]:
        raise BackendError(f"{faults[0].error_code}: {faults[0].reason}")
    yield Diagnosis("stack's store", "ok", f"{table} holds the example's {len(records)} records")
