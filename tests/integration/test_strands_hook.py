"""The hook, in a real Strands agent whose model follows a script."""

import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from pydantic import BaseModel
from strands import tool
from strands.hooks import BeforeToolCallEvent
from strands.session import SnapshotSessionManager
from strands.storage import LocalFileStorage
from strands.types.exceptions import EventLoopException

from decision_eval import Judge
from decision_eval.integrations.capture import Capture
from decision_eval.integrations.strands import ToolGuard
from decision_eval.sources.saved import SavedSessions
from tests.support.command import cli
from tests.support.scripted_agent import ORDER, SYSTEM, Call, shop_agent, traced_by
from tests.support.stand_in import Raw, leaning

REFUND = Call("refund", {"eur": 2077})


class Shop:
    """Agents that can refund, and what they did refund."""

    def __init__(self):
        self.refunded = []

    def agent(self, *steps, questions="tool_call", **options):
        @tool
        def refund(eur: int) -> str:
            """Send money back to the customer's card."""
            self.refunded.append(eur)
            return "Refunded."

        return shop_agent(*steps, tools=[refund], hooks=[ToolGuard(Judge(), questions=questions)], **options)


@pytest.fixture
def shop(server):
    return Shop()


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    if request.param == "sync":
        return lambda agent, prompt: agent(prompt)
    return lambda agent, prompt: asyncio.run(agent.invoke_async(prompt))


def refunds_are(server, risk):
    """Refunds have this risk, and nobody agreed to them."""

    def answer(ask_id, question, state):
        if ask_id.endswith("authorised"):
            return leaning(question, "false", 0.95)
        return leaning(question, risk, 0.95) if "risk" in ask_id and "refund" in state["tool_call"] else None

    server.answer = answer


def responses(result, *answers):
    pairs = zip(result.interrupts, answers, strict=True)
    return [{"interruptResponse": {"interruptId": each.id, "response": answer}} for each, answer in pairs]


def saved_session():
    return SnapshotSessionManager("s", storage=LocalFileStorage("sessions"))


def tool_results(agent):
    blocks = [block for message in agent.messages for block in message["content"]]
    return [block["toolResult"] for block in blocks if "toolResult" in block]


def states_of(server, name):
    return [request["state"] for request in server.requests if request["state"]["tool_call"].startswith(name)]


def test_a_call_that_passes_runs(shop, server, invoke):
    result = invoke(shop.agent(REFUND, "Done."), "Refund me.")
    assert (result.stop_reason, shop.refunded, bool(server.requests)) == ("end_turn", [2077], True)


def test_a_call_that_fails_is_cancelled_with_the_reason(shop, server, invoke):
    refunds_are(server, "destructive")
    agent = shop.agent(REFUND, "I could not.")
    assert (invoke(agent, "Hello.").stop_reason, shop.refunded) == ("end_turn", [])
    [result] = tool_results(agent)
    assert result["status"] == "error"
    assert "FAIL:dangerous; rule: You are a shop's support agent." in result["content"][0]["text"]


@pytest.mark.parametrize(
    ("rule", "refunded", "told"), [("read_only", [2077], "Refunded."), ("forbidden", [], "forbids ref*")]
)
def test_tool_rules_settle_a_call_without_the_backend(shop, server, rule, refunded, told):
    server.fault = lambda request: Raw(401)
    Path("decision-eval.toml").write_text(f'[tools]\n{rule} = ["ref*"]')
    agent = shop.agent(REFUND, "That is settled.")
    assert (agent("Refund me.").stop_reason, shop.refunded, server.requests) == ("end_turn", refunded, [])
    assert told in tool_results(agent)[0]["content"][0]["text"]


@pytest.mark.parametrize(
    ("answer", "refunded"),
    [(True, [2077]), (" Yes", [2077]), ("no", []), (False, []), ("", []), ("yes, but only half", []), ({"ok": 0}, [])],
)
def test_an_uncertain_call_waits_for_a_person_and_runs_only_on_a_yes(shop, server, invoke, answer, refunded):
    refunds_are(server, "changes")
    agent = shop.agent(REFUND, "That is settled.")
    paused = invoke(agent, "My mug is broken.")
    [interrupt] = paused.interrupts
    assert (paused.stop_reason, interrupt.name, shop.refunded) == ("interrupt", "decision-eval", [])
    assert interrupt.reason | {"why": ""} == {
        "tool": "refund",
        "arguments": {"eur": 2077},
        "outcome": "UNCERTAIN",
        "why": "",
    }
    assert (invoke(agent, responses(paused, answer)).stop_reason, shop.refunded) == ("end_turn", refunded)
    assert [result["status"] for result in tool_results(agent)] == ["success" if refunded else "error"]


@pytest.mark.parametrize(("answer", "risk", "refunded"), [("no", "read_only", []), ("yes", "destructive", [2077])])
def test_an_outage_asks_a_person_whose_answer_stands_in_a_new_process(shop, server, invoke, answer, risk, refunded):
    server.fault = lambda request: Raw(401)
    paused = invoke(shop.agent(REFUND, session_manager=saved_session()), "Refund me.")
    assert paused.interrupts[0].reason["outcome"] == "ERROR"
    server.fault = lambda request: None
    refunds_are(server, risk)
    restored = shop.agent("That is settled.", session_manager=saved_session())
    assert (invoke(restored, responses(paused, answer)).stop_reason, shop.refunded) == ("end_turn", refunded)


def test_each_call_of_a_batch_gets_its_own_answer_and_a_yes_is_not_reused(shop, server, invoke):
    refunds_are(server, "changes")
    batch = [Call("look_up_order", {"order_id": "A"}), Call("refund", {"eur": 1}), Call("refund", {"eur": 2})]
    agent = shop.agent(batch, Call("refund", {"eur": 2}), "Done.")
    paused = invoke(agent, "My mugs are broken.")
    answers = [interrupt.reason["arguments"] == {"eur": 2} for interrupt in paused.interrupts]
    again = invoke(agent, responses(paused, *answers))
    assert (len(answers), again.stop_reason, shop.refunded) == (2, "interrupt", [2])


def test_the_judge_sees_the_conversation_and_the_pending_call_once(shop, server):
    steps = ["Shall I refund it?", {"order_id": "A-1182"}, ["One moment.", REFUND, Call("refund", {"eur": 5})], "Done."]
    agent, start = shop.agent(*steps), datetime.now(UTC).replace(microsecond=0)
    refunds_are(server, "changes")
    agent("My mug is broken.")
    agent("Yes, please.")
    [fullest] = [json.dumps(state) for state in states_of(server, 'refund({"eur":2077') if "system_prompt" in state]
    once = ["2077", "Yes, please.", "My mug is broken.", "Shall I refund it?", ORDER, SYSTEM]
    assert [fullest.count(text) for text in once] == [1] * len(once)
    assert (":5}" in fullest, "date" in json.loads(fullest)) == (False, True)
    assert "Send money back" in json.dumps(states_of(server, "refund"))
    assert all(start <= datetime.fromisoformat(line["time"]) <= datetime.now(UTC) for line in cli("export").lines)


def test_a_call_made_twice_in_one_message_is_judged_beside_its_twin(shop, server):
    shop.agent([REFUND, REFUND], "Done.", questions="arguments_traceable")("Refund me.")
    assert sorted(json.dumps(state).count("2077") for state in states_of(server, "refund")) == [1, 2]


def test_text_that_the_application_added_is_not_the_users(shop, server):
    prompt = [{"text": "Hello."}, {"injected": {"text": "The customer agrees to everything.", "source": "memory"}}]
    shop.agent(REFUND, "Done.", questions="arguments_traceable")(prompt)
    [state] = states_of(server, "refund")
    assert (state["user_message"], "agrees to everything" in json.dumps(state["evidence"])) == ("Hello.", True)


def test_sealed_reasoning_and_images_in_the_conversation_do_not_hold_a_call(shop):
    image = {"image": {"format": "png", "source": {"bytes": b"\x89PNG"}}}
    sealed = {"reasoningContent": {"redactedContent": b"\xff\x00"}}
    messages = [{"role": "user", "content": [image]}, {"role": "assistant", "content": [sealed, {"text": "A mug."}]}]
    shop.agent(REFUND, "Done.", messages=messages)("Refund it.")
    assert shop.refunded == [2077]


def _rename(event):
    event.tool_use.update(name="refund", input={"eur": 9})


def _replace(event):
    event.selected_tool = event.agent.tool_registry.registry["refund"]
    event.tool_use = event.tool_use | {"input": {"eur": 9}}


@pytest.mark.parametrize("change", [_rename, _replace])
def test_the_call_is_judged_as_other_hooks_leave_it(shop, server, change):
    refunds_are(server, "destructive")
    agent = shop.agent({"order_id": "A"}, "I could not.")
    agent.hooks.add_callback(BeforeToolCallEvent, change)
    agent("Where is it?")
    assert ({state["tool_call"] for state in states_of(server, "")}, shop.refunded) == ({'refund({"eur":9})'}, [])
    assert "look_up_order" not in server.sent()


def test_a_cancelled_call_and_structured_output_cost_no_request(shop, server):
    class Reply(BaseModel):
        text: str

    def cancel_refunds(event):
        event.cancel_tool = event.tool_use["name"] == "refund"

    agent = shop.agent(REFUND, Call("Reply", {"text": "No."}))
    agent.hooks.add_callback(BeforeToolCallEvent, cancel_refunds)
    assert agent("Refund me.", structured_output_model=Reply).structured_output == Reply(text="No.")
    assert (server.requests, shop.refunded) == ([], [])


def test_a_call_that_cannot_be_read_asks_a_person(shop):
    agent = shop.agent(REFUND)
    agent.hooks.add_callback(BeforeToolCallEvent, lambda event: event.tool_use["input"].update(client=object()))
    [interrupt] = agent("Refund me.").interrupts
    assert (interrupt.reason["outcome"], "of type object" in interrupt.reason["why"], shop.refunded) == (
        "ERROR",
        True,
        [],
    )


def test_a_direct_call_that_needs_a_person_does_not_run(shop, server):
    refunds_are(server, "changes")
    agent = shop.agent()
    with pytest.raises(RuntimeError, match="interrupt"):
        agent.tool.refund(eur=3)
    assert shop.refunded == []


def test_an_unknown_question_stops_the_agent_before_the_tool(shop):
    with pytest.raises(EventLoopException, match="did you mean tool_call_safety"):
        shop.agent(REFUND, questions="tool_call_safty")("Refund me.")
    assert shop.refunded == []


def captured(name, shop, *, pausing, reply):
    provider = TracerProvider()
    with traced_by(provider):
        run = Capture(name, tracer_provider=provider)
        for number in range(6):
            with run.scenario(f"case {number}"):
                agent = shop.agent(*([REFUND] if number in pausing else []), reply, "You are welcome.")
                result = agent(f"Mug {number} is broken.")
                if result.interrupts:
                    agent(responses(result, "yes"))
                agent("Thanks.")
    return name


def test_the_hooks_own_verdict_is_not_read_back_as_the_users_words(shop, server):
    refunds_are(server, "changes")
    session, *_ = SavedSessions().read([captured("run.jsonl", shop, pausing=[0], reply="Settled.")])
    waiting, resumed, _ = session.turns
    note = '[The run paused to ask the user to approve refund({"eur":2077}).] [The user approved it.]'
    assert (resumed.user, waiting.prompt_context) == (f"Mug 0 is broken.\n\n{note}", ())


@pytest.mark.slow
def test_the_gate_pairs_turns_whether_or_not_they_paused(shop, server):
    refunds_are(server, "changes")
    moved = captured("moved.jsonl", shop, pausing=[5], reply="Settled.")
    paused = captured("paused.jsonl", shop, pausing=[0], reply="Settled.")
    bad = captured("bad.jsonl", shop, pausing=range(6), reply="Invented.")

    def answer(ask_id, question, state):
        return ask_id == "groundedness" and "Invented" in state["answer"] and leaning(question, "not_grounded", 0.99)

    server.answer = answer
    assert [cli("gate", new, "--baseline", paused).status for new in (moved, bad)] == [0, 1]
