"""An exchange that stops at a call and goes on in a later trace, as when a person must approve the call.

The call stays in the waiting turn as `proposed` and `resumed`. It is listed as run in the turn in which it ran, and
there a note after the user's words tells what the person replied.
"""

from collections.abc import Iterable
from dataclasses import replace

from decision_eval.traces import reentry
from decision_eval.traces.blocks import call_key
from decision_eval.traces.conventions import adk
from decision_eval.traces.model import Pause, ToolCall, Turn
from decision_eval.traces.values import as_text

MAX_PAUSES = 20  # how many traces apart a call and its result are still joined
_APPROVED = "The user approved it."
_REFUSED = "The call was refused, and did not run."
_UNKNOWN = "The trace does not hold their reply."


class _Calls:
    """Finds the same call in another turn."""

    def __init__(self, calls: Iterable[ToolCall]) -> None:
        self._by_id: dict[tuple[str | None, str], ToolCall] = {}
        self._by_content: dict[tuple[str, str], ToolCall] = {}
        for call in calls:
            self._by_id.setdefault((call.call_id, call.name), call)
            self._by_content.setdefault(call_key(call), call)

    def find(self, call: ToolCall) -> ToolCall | None:
        """An id settles it, since a person may edit a call before it runs."""
        same_id = self._by_id.get((call.call_id, call.name)) if call.call_id else None
        return same_id or self._by_content.get(call_key(call))


def linked(turns: list[Turn]) -> list[Turn]:
    """The turns of a session, with each one that carries on an exchange joined to those before it."""
    if not turns:
        return []
    turns = [reentry.with_marked_calls(turn) for turn in turns]
    turns[0] = _with_decision(turns[0])
    begun = 0  # where the current exchange began
    requests: set[str | None] = set()
    for index in range(1, len(turns)):
        previous = turns[index - 1]
        requests.add(previous.user)
        turn = _without_requests(turns[index], requests)
        oldest = max(0, index - MAX_PAUSES)
        asked = reentry.asked_in(turn, turns[oldest:index])
        if asked is not None:
            asked += oldest
            turns[asked] = reentry.with_waiting_calls(turns[asked], turn)
        if asked is not None and (asked < begun or previous.answer):  # the agent has answered since it asked
            begun = index
            turns[index] = replace(_resumed(turn, _Exchange([turns[asked]])), continues=asked == index - 1)
            turns[asked] = _with_decided(turns[asked], turn.tools)
        elif _continues(turn, previous):
            begun = max(begun, index - MAX_PAUSES)
            turns[index] = _resumed(turn, _Exchange(turns[begun:index]))
            for place in range(begun, index):
                waiting = _with_decided(turns[place], turn.tools)
                turns[place] = replace(waiting, awaiting=not waiting.agent_failed)
        else:
            begun = index
            turns[index] = _with_decision(turn)
            if previous.awaiting:
                turns[index - 1] = _with_decided(previous, turn.tools)
    return turns


def _without_requests(turn: Turn, requests: set[str | None]) -> Turn:
    """A prompt may list earlier requests without their replies. They are not text that the application added."""
    if requests.isdisjoint(turn.prompt_context):
        return turn
    return replace(turn, prompt_context=tuple(text for text in turn.prompt_context if text not in requests))


def _with_decision(turn: Turn) -> Turn:
    """For a resumed run whose pause is not among the spans."""
    replies = [reply for _, reply in turn.replies] if turn.decision is None else [turn.decision]
    if not replies:
        return turn
    note = "\n".join(("[The run paused to ask the user.]", *replies))
    return replace(turn, user=f"{turn.user or ''}\n\n{note}".strip())


def _continues(turn: Turn, previous: Turn) -> bool:
    if previous.answer or previous.unreadable or turn.unreadable:
        return False
    carried = [call for call in turn.tools if call.carried]
    if previous.pauses and (turn.decision is not None or turn.replies or turn.user is None or carried):
        return True
    earlier = _Calls(previous.tools)
    return any(earlier.find(call) for call in carried)


def _with_decided(waiting: Turn, later: tuple[ToolCall, ...]) -> Turn:
    decided = _Calls(later)
    calls = [replace(call, resumed=True) if call.proposed and decided.find(call) else call for call in waiting.tools]
    return replace(waiting, tools=tuple(calls))


class _Exchange:
    """What the earlier turns of an exchange hold."""

    def __init__(self, turns: list[Turn]) -> None:
        calls = [call for turn in turns for call in turn.tools]
        self.last = turns[-1]
        self.calls = _Calls(calls)
        self.waiting = _Calls(call for call in calls if call.proposed and not call.resumed)
        self.evidence = {call.result or call.error for call in calls if not call.proposed}
        self.remarks: set[str] = set()
        self.replies: dict[str, str] = {}
        self._pauses: dict[str | None, dict[str | None, Pause]] = {}  # by call id, then by their own
        for turn in turns:
            self.evidence.update(turn.prompt_context)
            self.remarks.update(turn.remarks)
            self.replies.update(turn.replies)
            for pause in turn.pauses:
                self._pauses.setdefault(pause.call_id, {})[pause.id] = pause

    def pauses_for(self, waiting: ToolCall) -> list[Pause]:
        """A pause that names no call is about all that wait."""
        pauses = self._pauses.get(waiting.call_id) or self._pauses.get(None, {})
        return list(pauses.values())


class _Notes:
    """What the person was asked, and what they replied, to be read after the user's words."""

    def __init__(self, turn: Turn, exchange: _Exchange) -> None:
        self.texts: list[str] = []
        self.lacks_a_reply = False
        self._turn = turn
        self._replies = exchange.replies | dict(turn.replies)
        self._noted: set[Pause] = set()

    def reply_to(self, pause: Pause) -> str | None:
        """A reply is known by the id of its pause, or else of its call."""
        by_call = self._replies.get(pause.call_id or "", self._turn.decision)
        return self._replies.get(pause.id or "", by_call)

    def add(self, call: ToolCall, pause: Pause, *, ran: bool) -> None:
        """That a call ran proves consent only if a "no" would have stopped it."""
        self._noted.add(pause)
        asked = f"[The run paused to ask the user to approve {call.name}({as_text(call.arguments or {})})"
        asked += f": {pause.question}]" if pause.question else ".]"
        reply = self.reply_to(pause)
        if ran and pause.enforced:
            self.texts.append(f"{asked} [{_APPROVED}]")
        elif reply is not None and not pause.enforced:
            self.texts.append(f"{asked}\n{reply}")
        elif ran:
            self.texts.append(f"{asked} [{_UNKNOWN}]")
            self.lacks_a_reply = True
        else:
            self.texts.append(f"{asked} [{_REFUSED}]")

    def add_other_replies(self, pauses: tuple[Pause, ...]) -> None:
        """Replies to pauses that no call has settled, such as the agent's own question."""
        if self._turn.decision is not None and not self.texts:
            self._add_reply(" ".join(pause.question for pause in pauses), self._turn.decision)
        replies = dict(self._turn.replies)
        for pause in pauses:
            if pause.id in replies and pause not in self._noted:
                self._add_reply(pause.question, replies[pause.id])

    def _add_reply(self, question: str, reply: str) -> None:
        self.texts.append(f"[The run paused to ask the user: {question}]\n{reply}")


def _resumed(turn: Turn, exchange: _Exchange) -> Turn:
    """The turn without what earlier traces already hold, and with what the person decided."""
    notes = _Notes(turn, exchange)
    calls = []
    context = list(turn.prompt_context)
    plumbing = list(turn.plumbing_span_ids)
    for call in turn.tools:
        outcome = call.result or call.error
        waiting = exchange.waiting.find(call)
        pauses = exchange.pauses_for(waiting) if waiting and not call.proposed else []
        is_replayed = call.carried and call.span_id is None and not waiting and exchange.calls.find(call)
        is_refused = any(_was_refused(call, pause) for pause in pauses)
        for pause in pauses:
            notes.add(call, pause, ran=not is_refused)
        if is_refused:
            if outcome:
                context.append(f"{call.name} did not run: {outcome}")
            if call.span_id:
                plumbing += (call.span_id, *call.twin_span_ids)
        elif not is_replayed:
            calls.append(reentry.given_reply(call, notes.reply_to(pauses[-1])) if pauses else call)
        elif outcome and outcome not in exchange.evidence:
            context.append(outcome)
    previous = exchange.last
    notes.add_other_replies(previous.pauses)
    is_same_request = previous.user and (turn.user is None or turn.user in previous.user)
    user = previous.user if is_same_request else turn.user
    # A reply that is missing may have been a "no", so the user's words are not all there.
    lacks_words = notes.lacks_a_reply or (is_same_request and "user" in previous.cut)
    return replace(
        turn,
        continues=True,
        lacks_reply=notes.lacks_a_reply,
        user="\n\n".join(filter(None, (user, *notes.texts))) or None,
        cut=turn.cut | {"user"} if lacks_words else turn.cut,
        remarks=tuple(text for text in turn.remarks if text not in exchange.remarks),
        system=turn.system or previous.system,
        tools=tuple(calls),
        prompt_context=tuple(context),
        plumbing_span_ids=tuple(plumbing),
    )


def _was_refused(call: ToolCall, pause: Pause) -> bool:
    """A refused call gets no span, except in ADK. Strands, which names the waiting call, may not mark it an error."""
    if call.span_id is None:
        return pause.call_id is not None or call.error is not None
    return (pause.enforced or call.reentrant) and adk.REJECTED in (call.error or call.result or "")
