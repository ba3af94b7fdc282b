"""Saving a real agent's spans from a test run."""

import asyncio
import contextvars
import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from opentelemetry import context, trace
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from strands import tool

from decision_eval import ConfigError
from decision_eval.integrations.capture import Capture
from decision_eval.sources.saved import SavedSessions
from tests.support.command import cli
from tests.support.scripted_agent import ORDER, Call, shop_agent, traced_by
from tests.support.spans import ROOT

SCRIPT, CONFTEST = re.findall(r"```python\n(.*?)```", (ROOT / "docs/capture.md").read_text(), re.DOTALL)
AGENT = "from tests.support.scripted_agent import shop_agent\n"


@pytest.fixture
def provider():
    """The application's own, with its exporter."""
    own = TracerProvider(resource=Resource({"service.name": "shop", "service.version": "dev"}))
    own.exporter = InMemorySpanExporter()
    own.add_span_processor(SimpleSpanProcessor(own.exporter))
    with traced_by(own):
        yield own


@pytest.fixture
def run(provider):
    return Capture("runs/new.jsonl", version="2.0")


def lines(path="runs/new.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def conversations(path="runs/new.jsonl"):
    """What each scenario's session holds."""
    saved = SavedSessions().read([path])
    found = [(session.scenario, [(turn.user, turn.answer) for turn in session.turns]) for session in saved]
    assert (saved.problems, len(found)) == ([], len(dict(found)))
    return dict(found)


def by_hand(provider, user):
    attributes = {"openinference.span.kind": "AGENT", "input.value": user, "output.value": "Hi."}
    return provider.get_tracer("by hand").start_span("agent", attributes=attributes)


def on_a_plain_thread(work):
    """Strands makes threads inherit the context; most frameworks do not."""
    thread = threading.Thread(target=contextvars.Context().run, args=(work,))
    thread.start()
    thread.join()


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "src")))}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def test_each_scenario_is_a_session_that_the_commands_read(run, server):
    with run.scenario("delivery") as session_id:
        agent = shop_agent({"order_id": "A"}, "On Thursday.", "Bye.", trace_attributes={"session.id": "constant"})
        agent("When?")
        agent("Thanks.")
    with run.scenario("greeting"):
        shop_agent("Grüß dich.", trace_attributes={"session.id": "constant", "gen_ai.agent.version": "0"})("Hallo.")
    assert conversations() == {
        "delivery": [("When?", "On Thursday."), ("Thanks.", "Bye.")],
        "greeting": [("Hallo.", "Grüß dich.")],
    }
    first = cli("inspect", "runs", "--json").lines[0]
    assert (first["session_id"], first["turns"][0]["tools"][0]["result"]) == (session_id, ORDER)
    assert (cli("run", "runs").status, cli("gate", "runs", "--allow-uncalibrated").status) == (0, 0)
    assert {record["agent_version"] for record in cli("export").lines} == {"2.0"}
    server.lean("groundedness", "not_grounded")
    assert cli("gate", "runs", "--allow-uncalibrated", "--store", "other.db").status == 1


def test_the_applications_exporter_gets_every_span_unchanged(run, provider):
    shop_agent("Before.")("q")
    with run.scenario("one"):
        shop_agent("During.")("q")
    shop_agent("After.")("q")
    exported = provider.exporter.get_finished_spans()
    assert len(exported) == 3 * len(lines())
    assert {(span.resource.attributes["service.version"], "scenario" in span.attributes) for span in exported} == {
        ("dev", False)
    }
    assert conversations() == {"one": [("q", "During.")]}


def test_a_provider_that_would_drop_its_exporter_for_a_new_one_keeps_it():
    class Replacing(TracerProvider):
        def add_span_processor(self, processor):
            self._active_span_processor._span_processors = (processor,)

    own, exporter = Replacing(), InMemorySpanExporter()
    own.add_span_processor(SimpleSpanProcessor(exporter))
    with Capture("runs/new.jsonl", tracer_provider=own).scenario("one"):
        by_hand(own, "q").end()
    assert (len(exporter.get_finished_spans()), conversations()) == (1, {"one": [("q", "Hi.")]})


def test_without_a_version_the_spans_keep_their_own(provider):
    with Capture("a.jsonl").scenario("one"):
        by_hand(provider, "q").end()
    assert [session.turns[0].agent_version for session in SavedSessions().read(["a.jsonl"])] == ["dev"]


def test_no_span_is_lost_when_the_agent_raises(run, provider, server):
    with pytest.raises(Exception, match="the model is down"), run.scenario("crash"):
        agent = shop_agent("Hello.", {"order_id": "A"}, RuntimeError("the model is down"))
        agent("Hi.")
        agent("When?")
    exported = {f"{span.context.span_id:016x}" for span in provider.exporter.get_finished_spans()}
    assert {line["spanId"] for line in lines()} == exported
    [session] = SavedSessions().read(["runs"])
    assert [(turn.user, turn.agent_failed) for turn in session.turns] == [("Hi.", False), ("When?", True)]
    assert cli("gate", "runs", "--allow-uncalibrated").status == 1


def test_a_span_that_is_left_open_is_saved_as_failed(run, provider):
    with pytest.raises(KeyboardInterrupt), run.scenario("stuck"):
        attributes = {"openinference.span.kind": "AGENT", "input.value": "q"}
        provider.get_tracer("by hand").start_span("agent", attributes=attributes)
        raise KeyboardInterrupt
    [session] = SavedSessions().read(["runs"])
    assert [(turn.user, turn.agent_failed) for turn in session.turns] == [("q", True)]


def test_a_span_that_ends_late_stays_with_its_scenario(run, provider):
    with run.scenario("first"):
        late = provider.get_tracer("by hand").start_span("agent", attributes={"openinference.span.kind": "AGENT"})
    with run.scenario("second"):
        late.set_attributes({"input.value": "early", "output.value": "late"})
        late.end()
        by_hand(provider, "q").end()
    assert conversations() == {"first": [("early", "late")], "second": [("q", "Hi.")]}


def test_a_span_around_the_suite_does_not_merge_its_turns(run, provider):
    with provider.get_tracer("tests").start_as_current_span("suite") as suite:
        for name in ("a", "b"):
            with run.scenario(name):
                shop_agent("One.")(name)
                shop_agent("Two.")(name)
        assert trace.get_current_span() is suite
    assert conversations() == {name: [(name, "One."), (name, "Two.")] for name in "ab"}


@pytest.mark.parametrize("how", ["threads", "tasks"])
def test_scenarios_that_run_at_once_are_kept_apart(run, how):
    names = [f"case {number}" for number in range(4)]
    together = threading.Barrier(len(names))

    @tool
    def wait() -> str:
        """Wait until every scenario is in the middle of a turn."""
        together.wait(120)
        return "ready"

    def agent_for(name):
        return shop_agent(Call("wait", {}), f"First, {name}.", f"Second, {name}.", tools=[wait])

    def play(name):
        with run.scenario(name):
            agent = agent_for(name)
            agent(name)
            agent("And?")

    async def play_async(name):
        with run.scenario(name):
            agent = agent_for(name)
            await agent.invoke_async(name)
            await agent.invoke_async("And?")

    async def play_all():
        await asyncio.gather(*map(play_async, names))

    if how == "tasks":
        asyncio.run(play_all())
    else:
        with ThreadPoolExecutor(len(names)) as threads:
            list(threads.map(play, names))
    assert conversations() == {name: [(name, f"First, {name}."), ("And?", f"Second, {name}.")] for name in names}


def test_a_plain_thread_belongs_to_the_only_scenario(run, provider):
    with run.scenario("one"):
        on_a_plain_thread(lambda: by_hand(provider, "q").end())
    assert conversations() == {"one": [("q", "Hi.")]}


def test_an_agent_that_could_be_either_scenarios_is_reported_and_stops_the_gate(run, provider, server):
    with pytest.raises(ConfigError, match="may be another's"), run.scenario("a"):
        by_hand(provider, "a").end()
        with run.scenario("b"):
            by_hand(provider, "b").end()
            on_a_plain_thread(lambda: by_hand(provider, "whose?").end())
    assert "whose?" not in Path("runs/new.jsonl").read_text()
    assert cli("gate", "runs", "--allow-uncalibrated").status == 2


def test_work_left_over_from_one_scenario_is_not_given_to_the_next(run, provider):
    with run.scenario("a"):
        by_hand(provider, "a").end()
        left_over = contextvars.copy_context()
    with pytest.raises(ConfigError, match="may be another's"), run.scenario("b"):
        by_hand(provider, "b").end()
        left_over.run(lambda: by_hand(provider, "whose?").end())
    assert "whose?" not in Path("runs/new.jsonl").read_text()


def test_background_spans_of_no_agent_disturb_nothing(run, provider):
    with run.scenario("a"):
        by_hand(provider, "a").end()
        with run.scenario("b"):
            by_hand(provider, "b").end()
            on_a_plain_thread(lambda: provider.get_tracer("http").start_span("GET /health").end())
    assert conversations() == {"a": [("a", "Hi.")], "b": [("b", "Hi.")]}


def test_messages_in_log_records_are_saved_and_log_lines_are_not(provider):
    loggers = LoggerProvider()
    logger = loggers.get_logger("model")
    with Capture("runs/new.jsonl", logger_provider=loggers).scenario("one"):
        span = provider.get_tracer("model").start_span("chat", attributes={"gen_ai.operation.name": "chat"})
        within = trace.set_span_in_context(span, context.get_current())
        logger.emit(event_name="gen_ai.user.message", body={"content": "When?"}, context=within)
        logger.emit(body="the password is 4711", context=within)
        span.end()
        reply = {"index": 0, "message": {"role": "assistant", "content": "At six."}}
        logger.emit(event_name="gen_ai.choice", body=reply, context=within)
    assert loggers.force_flush()
    loggers.shutdown()
    assert conversations() == {"one": [("When?", "At six.")]}
    assert "password" not in Path("runs/new.jsonl").read_text()


def test_a_second_run_is_refused_or_replaces_the_first(run, provider):
    with run.scenario("one"):
        by_hand(provider, "first run").end()
    with pytest.raises(ConfigError, match="already holds the scenario one"), run.scenario("one"):
        pass
    with pytest.raises(ConfigError, match="replace=True"):
        Capture("runs/new.jsonl")
    assert conversations() == {"one": [("first run", "Hi.")]}

    with Capture("runs/new.jsonl", replace=True).scenario("one"):
        by_hand(provider, "the second run").end()
    with pytest.raises(ConfigError, match="something else changed"), run.scenario("two"):
        by_hand(provider, "first run").end()
    assert conversations() == {"one": [("the second run", "Hi.")]}


def test_a_scenario_with_no_span_is_an_error_and_stops_the_gate(run, provider, server):
    with run.scenario("fine"):
        by_hand(provider, "q").end()
    with pytest.raises(ConfigError, match="made no span"), run.scenario("silent"):
        pass
    with pytest.raises(KeyError, match="made no span"), run.scenario("crashed at once"):
        raise KeyError
    gate = cli("gate", "runs", "--allow-uncalibrated")
    assert (gate.status, "silent" in gate.out + gate.err, "crashed at once" in gate.out + gate.err) == (2, True, True)


def test_a_file_that_cannot_be_written_fails_the_scenario_but_not_the_agent(run):
    Path("runs/new.jsonl").unlink()
    Path("runs").rmdir()
    with pytest.raises(ConfigError, match="cannot be written"), run.scenario("one"):
        answer = shop_agent("Hello.")("Hi.")
    assert str(answer) == "Hello.\n"


@pytest.mark.parametrize(
    ("path", "name", "own", "cause"),
    [
        ("spans.csv", "one", None, "end the file's name with .jsonl"),
        (f"{__file__}/a.jsonl", "one", None, "cannot be created"),
        ("a.jsonl", " ", None, "name must be"),
        ("a.jsonl", "x" * 201, None, "name must be"),
        ("a.jsonl", "one", TracerProvider(sampler=ParentBasedTraceIdRatio(0.999)), "samples"),
        ("a.jsonl", "one", trace.NoOpTracerProvider(), "NoOpTracerProvider"),
    ],
    ids=range(6),
)
def test_a_wrong_set_up_is_refused_before_the_agent_runs(provider, path, name, own, cause):
    with pytest.raises(ConfigError, match=cause), Capture(path, tracer_provider=own).scenario(name):
        pytest.fail("the agent ran")


@pytest.mark.slow
def test_the_manuals_script_needs_no_provider_and_survives_being_killed():
    script = f"{AGENT}make_agent = lambda: shop_agent('On Thursday.', 'Yes.')\n{SCRIPT}\nimport os; os._exit(9)"
    assert python("-c", script).returncode == 9
    turns = [("Where is my order A-1182?", "On Thursday."), ("Can I still return it?", "Yes.")]
    other = [("How long is the warranty on order E-5908?", "On Thursday.")]
    assert conversations("runs/v2.jsonl") == {"late delivery": turns, "warranty": other}


@pytest.mark.slow
def test_the_manuals_fixture_captures_parallel_workers_and_refuses_a_second_run():
    Path("conftest.py").write_text(CONFTEST)
    tests = [f"def test_{name}(scenario):\n    shop_agent('Hi.')('{name}')\n" for name in "abc"]
    Path("test_agent.py").write_text(AGENT + "".join(tests))
    assert python("-m", "pytest", "-n", "2").returncode == 0
    assert "runs/new/gw0.jsonl exists" in python("-m", "pytest", "-n", "2").stdout
    assert conversations("runs/new") == {f"test_agent.py::test_{name}": [(name, "Hi.")] for name in "abc"}


@pytest.mark.slow
@pytest.mark.parametrize("extra", ["capture", "strands"])
def test_a_missing_extra_is_named_and_the_judge_needs_neither(extra):
    hidden = "import sys; sys.modules['strands'] = sys.modules['opentelemetry.sdk'] = None\n"
    script = f"{hidden}from decision_eval import Judge\nimport decision_eval.integrations.{extra}"
    assert f'pip install "decision-eval[{extra}]"' in python("-c", script).stderr
