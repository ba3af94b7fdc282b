"""A Strands hook that judges each tool call before it runs."""

from datetime import UTC, datetime
from typing import Any, cast

from decision_eval.api.chat import read_history
from decision_eval.api.judge import Judge, Questions
from decision_eval.base.errors import InputError
from decision_eval.records.result import Result
from decision_eval.traces.conventions.strands import GUARD_INTERRUPT as INTERRUPT

try:
    from strands.hooks import BeforeToolCallEvent, HookOrder, HookProvider, HookRegistry
    from strands.types.tools import AgentTool
except ImportError as error:
    raise ImportError('the hook needs Strands; pip install "decision-eval[strands]"') from error

# Blocks that Strands puts in the user's messages, but that the user did not write. They must not give consent.
_ADDED_BLOCKS = ("injected", "summary")


class ToolGuard(HookProvider):
    """PASS runs the call, FAIL cancels it with the reason, and anything else asks a person through an interrupt.

    It keeps nothing between calls, so agents may share one, and another process may resume the interrupt.
    """

    def __init__(self, judge: Judge, *, questions: Questions = "tool_call") -> None:
        self._judge = judge
        self._questions = questions
        self._requested: dict[int, AgentTool | None] = {}  # by the event's identity, while its hooks run

    def register_hooks(self, registry: HookRegistry, **kwargs: Any) -> None:
        registry.add_callback(BeforeToolCallEvent, self._note_requested, order=HookOrder.SDK_FIRST)
        # Last, so that it judges the call as other hooks leave it.
        registry.add_callback(BeforeToolCallEvent, self._guard, order=HookOrder.SDK_LAST)

    def _note_requested(self, event: BeforeToolCallEvent) -> None:
        self._requested[id(event)] = event.selected_tool

    async def _guard(self, event: BeforeToolCallEvent) -> None:
        tool = _tool_to_run(event, requested=self._requested.pop(id(event)))
        if event.cancel_tool or (tool and tool.tool_type == "structured_output"):  # that one only delivers the answer
            return
        request = None
        if not _was_asked(event):
            name = tool.tool_name if tool else event.tool_use["name"]
            result = await self._judged(event, name, tool)
            if result.passed:
                return
            if result.outcome == "FAIL":
                event.cancel_tool = f"The call was blocked and did not run. {_why(result)}"
                return
            request = {
                "tool": name,
                "arguments": event.tool_use["input"],
                "outcome": result.outcome,
                "why": _why(result),
            }
        if not _is_yes(event.interrupt(INTERRUPT, reason=request)):
            event.cancel_tool = "The call did not run: a person was asked, and did not approve it."

    async def _judged(self, event: BeforeToolCallEvent, name: str, tool: AgentTool | None) -> Result:
        messages, added = _conversation(event, name)
        try:
            turns = read_history(messages).turns
            return await self._judge.tool_call_async(
                name,
                event.tool_use["input"],
                user=turns[-1].user if turns else None,
                description=tool.tool_spec.get("description") if tool else None,
                context=added,
                system=event.agent.system_prompt,
                history=messages,
                time=datetime.now(UTC),
                questions=self._questions,
            )
        except InputError as error:
            return Result(outcome="ERROR", error_code=error.code, explanation=str(error))


def _was_asked(event: BeforeToolCallEvent) -> bool:
    """Strands calls the hook again on resuming. A second verdict, as after an outage, must not overrule the person.

    There is no public way to look for an interrupt without raising one.
    """
    return event._interrupt_id(INTERRUPT) in event.agent._interrupt_state.interrupts


def _is_yes(response: object) -> bool:
    return response is True or (isinstance(response, str) and response.strip().lower() in ("y", "yes"))


def _why(result: Result) -> str:
    """The rule or call that decided. An error has no such reason, and its explanation gives the cause."""
    return "\n".join(map(str, result.reasons)) or result.explanation


def _tool_to_run(event: BeforeToolCallEvent, *, requested: AgentTool | None) -> AgentTool | None:
    """An earlier hook may have chosen another tool, or renamed the call, which Strands then looks up again."""
    if event.selected_tool is not requested:
        return event.selected_tool
    tools, name = event.agent.tool_registry, event.tool_use["name"]
    return tools.dynamic_tools.get(name) or tools.registry.get(name)


def _is_pending(block: Any, event: BeforeToolCallEvent) -> bool:
    return "toolUse" in block and block["toolUse"]["toolUseId"] == event.tool_use["toolUseId"]


def _conversation(event: BeforeToolCallEvent, name: str) -> tuple[list[dict[str, Any]], list[str]]:
    """The messages up to and including the pending call, and apart from them what the application added."""
    messages: list[dict[str, Any]] = []
    added: list[str] = []
    for message in event.agent.messages:
        own = []
        for block in cast(list[dict[str, Any]], message["content"]):
            kinds = [kind for kind in _ADDED_BLOCKS if kind in block]
            if kinds:
                added.append(block[kinds[0]].get("text", ""))
            else:
                own.append(block)
        if own:
            messages.append({"role": message["role"], "content": own})
    blocks = messages[-1]["content"] if messages else []
    for place, block in enumerate(blocks):
        if _is_pending(block, event):
            blocks[place:] = [{"toolUse": {**event.tool_use, "name": name}}]
            break
    return messages, added
