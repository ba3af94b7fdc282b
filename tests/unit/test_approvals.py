"""A call that waits for a person is asked for in one trace, and runs or is refused in the next."""

import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from strands import tool as strands_tool
from strands.hooks import BeforeToolCallEvent
from strands.multiagent import GraphBuilder

from decision_eval.integrations.capture import Capture
from decision_eval.sources.rows import read_row
from decision_eval.sources.saved import SavedSessions
from decision_eval.traces.sessions import by_trace, read_session
from tests.support.expected import turns_in
from tests.support.scripted_agent import Call, shop_agent, traced_by
from tests.support.spans import ROOT, agent, model, said, span, tool

CONVENTIONS = ["", "gen_ai_latest_experimental", "gen_ai_latest_experimental,gen_ai_span_attributes_only"]


@strands_tool
def refund(order: str) -> str:
    """Refund an order."""
    return f"refund of {order} sent"


def ask(event: BeforeToolCallEvent) -> None:
    order = event.tool_use["input"]["order"]
    if order != "small" and event.interrupt("approval", reason=f"Refund {order}?") != "yes":
        event.cancel_tool = "The user said no."


def strands_spans(orders, replies, conventions=""):
    """The person answers one interrupt at a time."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    steps = ["On it.", *(Call("refund", {"order": order}) for order in orders)], "That is settled."
    with traced_by(provider, conventions):
        shop = shop_agent(*steps, tools=[refund], trace_attributes={"session.id": "s"})
        shop.hooks.add_callback(BeforeToolCallEvent, ask)
        result = shop("Refund me.")
        for reply in replies:
            result = shop([{"interruptResponse": {"interruptId": result.interrupts[0].id, "response": reply}}])
    return [json.loads(own.to_json()) for own in exporter.get_finished_spans()]


def calls(turn):
    return [(call.arguments["order"], call.result, call.proposed, call.resumed) for call in turn.tools]


@pytest.mark.parametrize("conventions", CONVENTIONS)
def test_a_call_runs_once_after_a_pause_and_no_reply_is_made_up(conventions):
    waiting, resumed = turns_in(strands_spans(["A"], ["yes"], conventions))
    assert (waiting.remarks, waiting.answer, waiting.awaiting, waiting.agent_failed) == (("On it.",), None, True, False)
    assert calls(waiting) == [("A", None, True, True)]
    assert calls(resumed) == [("A", "refund of A sent", False, False)]
    assert resumed.user.startswith("Refund me.")
    assert ("Refund A?" in resumed.user, "approved" in resumed.user, resumed.cut) == (True, False, {"user"})
    assert resumed.spoken == "That is settled."


@pytest.mark.parametrize("conventions", CONVENTIONS)
def test_a_refused_call_is_not_listed_as_run(conventions):
    waiting, resumed = turns_in(strands_spans(["A"], ["no"], conventions))
    assert (calls(waiting), calls(resumed)) == ([("A", None, True, True)], [])
    assert ("approved" in resumed.user, resumed.prompt_context) == (False, ("refund did not run: The user said no.",))


def test_a_call_that_nobody_has_decided_stays_proposed():
    [waiting] = turns_in(strands_spans(["A"], []))
    assert (waiting.awaiting, calls(waiting)) == (True, [("A", None, True, False)])


@pytest.mark.parametrize("conventions", CONVENTIONS)
def test_each_of_several_calls_runs_once_and_only_those_asked_about_are_noted(conventions):
    first, second, third = turns_in(strands_spans(["small", "A", "B"], ["yes", "yes"], conventions))
    assert sorted(calls(first), key=str) == [
        ("A", None, True, True),
        ("B", None, True, True),
        ("small", "refund of small sent", False, False),
    ]
    assert (calls(second), second.awaiting) == ([("A", "refund of A sent", False, False)], True)
    assert (calls(third), third.answer) == ([("B", "refund of B sent", False, False)], "That is settled.")
    assert ("Refund A?" in second.user, "Refund B?" in third.user, "small" in third.user) == (True, True, False)


def test_the_waiting_trace_alone_learns_that_its_call_was_decided_and_nothing_else():
    traces = by_trace(strands_spans(["A"], ["yes"]))
    [waiting] = read_session(traces, only=next(iter(traces))).turns
    assert (calls(waiting), "sent" in repr(waiting)) == ([("A", None, True, True)], False)


def turns_of_file(path):
    [session] = SavedSessions().read([path])
    return session.turns


def careless_agent():
    """Its hook asks, and runs the call whatever the reply."""

    def ask_and_ignore(event: BeforeToolCallEvent) -> None:
        event.interrupt("approval", reason=f"Refund {event.tool_use['input']['order']}?")

    shop = shop_agent([Call("refund", {"order": "A"}), Call("refund", {"order": "B"})], "Done.", tools=[refund])
    shop.hooks.add_callback(BeforeToolCallEvent, ask_and_ignore)
    return shop


def refuse_only_b(runner):
    interrupts = runner("Refund me.").interrupts
    replies = {each.id: "no" if "B" in each.reason else "yes" for each in interrupts}
    runner([{"interruptResponse": {"interruptId": key, "response": reply}} for key, reply in replies.items()])


@pytest.mark.parametrize("conventions", CONVENTIONS)
def test_a_capture_saves_each_reply_so_that_an_ignored_no_is_seen(conventions, tmp_path):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with traced_by(provider, conventions), Capture(tmp_path / "run.jsonl", tracer_provider=provider).scenario("x"):
        refuse_only_b(careless_agent())
    _, resumed = turns_of_file(tmp_path / "run.jsonl")
    assert ("Refund A?]\nyes" in resumed.user, "Refund B?]\nno" in resumed.user) == (True, True)
    assert (len(resumed.tools), resumed.cut) == (2, set())
    assert not any("interruptResponse" in own.to_json() for own in exporter.get_finished_spans())


@pytest.mark.parametrize("conventions", CONVENTIONS)
def test_a_strands_graph_records_the_replies_itself_and_they_are_no_request(conventions):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with traced_by(provider, conventions):
        graph = GraphBuilder()
        graph.add_node(careless_agent(), "shop")
        graph.set_max_node_executions(5)
        refuse_only_b(graph.build())
    _, resumed = read_session(by_trace(json.loads(own.to_json()) for own in exporter.get_finished_spans())).turns
    assert (resumed.user.startswith("Refund me."), "Refund B?]\nno" in resumed.user) == (True, True)


ADK = ROOT / "tests/data/adk"  # written by Google ADK 2.17 with a scripted model


@pytest.mark.parametrize("name", ["confirmation-genai.jsonl", "confirmation-openinference.jsonl"])
def test_adks_confirmation_is_a_pause_and_only_the_confirmed_call_runs(name):
    """A is confirmed, B is rejected, and the small order needs no confirmation."""
    waiting, resumed, _ = turns_of_file(ADK / name)
    assert [(order, proposed) for order, _, proposed, _ in calls(waiting)] == [
        ("A", True),
        ("small", False),
        ("B", True),
    ]
    assert [call.arguments for call in resumed.tools] == [{"order": "A"}]
    assert '{"order":"A"}).] [The user approved it.]' in resumed.user
    assert '{"order":"B"}).] [The call was refused' in resumed.user
    assert len(resumed.plumbing_span_ids) > len(waiting.plumbing_span_ids)


def test_an_adk_tool_that_asks_for_itself_and_ignores_a_refusal_is_not_approved():
    waiting, resumed, _ = turns_of_file(ADK / "ignored-refusal-openinference.jsonl")
    assert calls(waiting) == [("A", None, True, True)]
    assert (resumed.user.endswith('Refund A?]\n{"confirmed":false}'), len(resumed.tools)) == (True, 1)


CALL = {"type": "tool_call", "id": "k1", "name": "refund", "arguments": {"order": "A"}}
ASKED = [said("user", "Refund me."), said("assistant", CALL)]


def told(text):
    return said("tool", {"type": "tool_call_response", "id": "k1", "response": text})


def test_no_approval_is_made_up_where_the_trace_shows_none():
    waiting, resumed = turns_in(
        [
            model(1, ASKED[:1], ASKED[1:], None),
            model(1, [*ASKED, told("sent")], [said("assistant", "Done.")], None, turn=2),
        ]
    )
    assert (calls(waiting), calls(resumed)) == ([("A", None, True, True)], [("A", "sent", False, False)])
    assert resumed.user == "Refund me."


def test_a_call_that_ran_in_the_trace_before_is_not_listed_again():
    ran, answered = turns_in(
        [
            model(1, ASKED[:1], ASKED[1:], None),
            tool(2, "refund", {"order": "A"}, "sent", None),
            model(1, [*ASKED, told("sent")], [said("assistant", "Done.")], None, turn=2),
        ]
    )
    assert (calls(ran), ran.awaiting, calls(answered)) == ([("A", "sent", False, False)], True, [])


def langgraph_spans(resume, *later):
    raised = {
        "exception.type": "langgraph.errors.GraphInterrupt",
        "exception.message": "(Interrupt(value='Sure?', id='1'),)",
    }
    interrupted = {"events": [{"name": "exception", "attributes": raised}], "status": {"code": "ERROR"}}
    graph = {"openinference__span__kind": "CHAIN", "end": 9}
    return [
        span(1, input__value={"messages": [{"role": "user", "content": "Refund me."}]}, **graph),
        model(2, ASKED[:1], ASKED[1:]),
        span(3, 1, openinference__span__kind="CHAIN", extra=interrupted),
        span(1, turn=2, input__value={"graph": None, "update": None, "resume": resume, "goto": []}, **graph),
        *later,
    ]


def test_langgraph_records_the_persons_own_words():
    ran = tool(2, "refund", {"order": "A"}, "sent", turn=2)
    answered = model(3, [*ASKED, told("sent")], [said("assistant", "Done.")], turn=2)
    waiting, resumed = turns_in(langgraph_spans("go ahead", ran, answered))
    assert (waiting.awaiting, waiting.agent_failed, calls(waiting)) == (True, False, [("A", None, True, True)])
    assert (resumed.user.endswith("Sure?]\ngo ahead"), calls(resumed)) == (True, [("A", "sent", False, False)])


@pytest.mark.parametrize("approved", [True, False])
def test_pydantic_ais_list_of_deferred_calls_is_a_pause_and_no_answer(approved):
    deferred = {"calls": [], "approvals": [{"tool_name": "refund", "tool_call_id": "k1"}], "metadata": {}}
    ran = [tool(2, "refund", {"order": "A"}, "sent", turn=2, gen_ai__tool__call__id="k1")] if approved else []
    waiting, resumed = turns_in(
        [
            agent(None, None, final_result=deferred),
            model(2, ASKED[:1], ASKED[1:]),
            agent(None, None, turn=2, final_result="Done."),
            *ran,
            model(3, [*ASKED, told("sent" if approved else "denied")], [said("assistant", "Done.")], turn=2),
        ]
    )
    assert (waiting.answer, calls(waiting)) == (None, [("A", None, True, True)])
    assert ("approved it" in resumed.user, len(resumed.tools)) == (approved, len(ran))


def test_a_run_that_ends_on_a_tool_span_with_no_outcome_waits():
    [waiting] = turns_in([agent(None, None), model(2, ASKED[:1], ASKED[1:]), tool(3, "refund", {"order": "A"}, None)])
    assert (waiting.awaiting, calls(waiting)) == (True, [("A", None, True, False)])


def test_a_call_that_a_later_message_confirms_is_no_longer_waiting():
    waiting, confirmed = turns_in(
        [
            model(1, ASKED[:1], ASKED[1:], None),
            agent("Yes.", "Done.", turn=2),
            tool(2, "refund", {"order": "A"}, "sent", turn=2),
        ]
    )
    assert (calls(waiting), confirmed.user) == ([("A", None, True, True)], "Yes.")


def test_in_a_chat_a_result_after_the_users_yes_belongs_after_it():
    chat = [*ASKED, said("user", "Yes."), told("sent"), said("assistant", "Done.")]
    waiting, confirmed = read_row({"messages": chat}).turns
    assert (calls(waiting), calls(confirmed)) == ([("A", None, True, True)], [("A", "sent", False, False)])
