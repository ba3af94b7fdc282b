"""Which scenario each span belongs to, when scenarios run one after another or at once."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from decision_eval.integrations.sdk_json import log_json, span_json
from decision_eval.integrations.span_file import SpanFile
from decision_eval.sources.saved import SavedSessions
from decision_eval.traces.spans import RawSpan

# In OpenTelemetry's context, which follows tasks, and follows threads too where they are instrumented.
_CURRENT = context.create_key("decision-eval-scenario")
_VERSION_KEYS = ("gen_ai.agent.version", "agent.version", "service.version")


@dataclass(kw_only=True, eq=False)
class Scenario:
    name: str
    session_id: str
    version: str | None
    file: SpanFile
    has_spans: bool = False
    missed_agent_spans: bool = False
    open_spans: dict[int, Span] = field(default_factory=dict)  # by span id
    added: dict[str, dict[str, str]] = field(default_factory=dict)  # attributes for the saved copy, by span id

    def save(self, raw: RawSpan) -> None:
        """Only the saved copy is marked, so the application's own exporters get what they always got."""
        raw["attributes"] |= {"session.id": self.session_id, "scenario": self.name}
        raw["attributes"] |= self.added.get(raw["spanId"], {})
        if self.version is not None:
            resource = raw["resource"]["attributes"]
            resource["service.version"] = self.version
            for stated in (resource, raw["attributes"]):
                stated.update({key: self.version for key in _VERSION_KEYS if key in stated})
        self.file.write(raw)

    def problem(self) -> str | None:
        """Why the file does not hold this scenario whole."""
        if self.file.failure:
            return self.file.failure
        if self.missed_agent_spans:
            cure = "enter the scenario in the thread or task that calls the agent, or run one scenario at a time"
            return f"an agent ran during the scenario {self.name} that may be another's, and was not saved; {cure}"
        if not self.has_spans:
            cure = "instrument the framework, and pass its tracer_provider if that is not the global one"
            return f"the scenario {self.name} made no span; {cure} (docs/capture.md)"
        return None


class Router(SpanProcessor):
    """A provider cannot be rid of a processor, so this one serves every capture, and is idle between scenarios."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector may end a span at any point
        self._running: list[Scenario] = []
        self._owners: dict[int, Scenario] = {}  # by trace id
        self._suspects: dict[int, list[Scenario]] = {}  # for a trace with no clear owner, who was running

    @contextmanager
    def running(self, scenario: Scenario) -> Iterator[None]:
        # A trace is a turn. Under a span around the whole test or suite, all turns would be one.
        unparented = trace.set_span_in_context(trace.INVALID_SPAN)
        token = context.attach(context.set_value(_CURRENT, scenario, unparented))
        with self._lock:
            self._running.append(scenario)
        failure = None
        try:
            yield
        except BaseException as error:
            failure = type(error).__name__
            raise
        finally:
            self._finish(scenario, failure)
            context.detach(token)

    def add_attribute(self, span: trace.Span, name: str, value: str) -> None:
        """To the saved copy of an open span, if it is a scenario's."""
        ids = span.get_span_context()
        if scenario := self._owners.get(ids.trace_id):
            scenario.added.setdefault(trace.format_span_id(ids.span_id), {})[name] = value

    def on_start(self, span: Span, parent_context: context.Context | None = None) -> None:
        ids = span.get_span_context()
        with self._lock:
            if scenario := self._owners.get(ids.trace_id) or self._adopt(ids.trace_id):
                scenario.has_spans = True
                scenario.open_spans[ids.span_id] = span

    def on_end(self, span: ReadableSpan) -> None:
        assert span.context
        with self._lock:
            if scenario := self._owners.get(span.context.trace_id):
                scenario.open_spans.pop(span.context.span_id, None)
                scenario.save(span_json(span))
                return
            suspects = self._suspects.get(span.context.trace_id)
        if suspects and _is_an_agents(span):
            for suspect in suspects:
                suspect.missed_agent_spans = True

    def on_emit(self, emitted: Any) -> None:
        """This makes it a processor of log records too."""
        scenario = self._owners.get(emitted.log_record.trace_id)
        if scenario and (raw := log_json(emitted)):
            scenario.save(raw)

    def enabled(self, **details: object) -> bool:
        return bool(self._owners)

    def shutdown(self, *arguments: object, **keywords: object) -> None:
        """Nothing is buffered. The providers of spans and of log records call this with different arguments."""

    def _adopt(self, trace_id: int) -> Scenario | None:
        """Find the owner of a new trace."""
        named = context.get_value(_CURRENT)
        if isinstance(named, Scenario) and (named in self._running or not self._running):
            owner = named
        elif named is None and len(self._running) == 1:  # a plain thread, which inherits no context
            owner = self._running[0]
        else:
            if self._running:
                self._suspects.setdefault(trace_id, list(self._running))
            return None
        self._owners[trace_id] = owner
        return owner

    def _finish(self, scenario: Scenario, failure: str | None) -> None:
        with self._lock:
            self._running.remove(scenario)
            # A framework may never end these. One that does end later is saved again, and readers merge the copies.
            unfinished = [span_json(span) for span in list(scenario.open_spans.values())]
            scenario.open_spans.clear()
            for raw in unfinished:
                if failure:
                    raw["status"] = {"code": "ERROR", "message": failure}
                scenario.save(raw)
            if scenario.missed_agent_spans or not scenario.has_spans:
                replace(scenario, session_id=f"{scenario.session_id}-missing").save(_placeholder(failure))


def _is_an_agents(span: ReadableSpan) -> bool:
    """Background work, such as a health check, is no loss."""
    saved = SavedSessions()
    saved.add(span_json(span), "span")
    return any(saved)


def _placeholder(failure: str | None) -> RawSpan:
    """A session with no turn, which `gate` reports. Without it, a scenario that never ran would not be missed."""
    now = time.time_ns()
    return {
        "traceId": uuid.uuid4().hex,
        "spanId": uuid.uuid4().hex[:16],
        "name": "scenario",
        "startTimeUnixNano": now,
        "endTimeUnixNano": now,
        "status": {"code": "ERROR", "message": failure or "spans are missing"},
        "attributes": {},
        "resource": {"attributes": {}},
    }


ROUTER = Router()
