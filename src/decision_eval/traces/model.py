"""What an agent did, free of any telemetry convention."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# How far back a state looks. It keeps the work for a whole session linear in its length.
HISTORY_TURNS = 200
Recorded = Literal["user", "answer", "system", "documents"]  # "answer" stands for the remarks too


class Reference(NamedTuple):
    """Ground truth from AgentCore's reference inputs."""

    expected_response: str | None = None
    assertions: tuple[str, ...] = ()
    trajectory: tuple[str, ...] | None = None


NO_REFERENCE = Reference()


class Pause(NamedTuple):
    """A run stopped to ask a person."""

    question: str  # empty if the trace does not hold it
    call_id: str | None = None  # the call that waits, if the framework says
    id: str | None = None  # by which a later turn's `replies` name it
    enforced: bool = False  # the call cannot run unless the person says yes


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    """One use of a tool. `None` means that the trace did not record the value."""

    name: str
    arguments: object = None
    result: str | None = None
    error: str | None = None
    description: str | None = None
    span_id: str | None = None
    twin_span_ids: tuple[str, ...] = ()  # the same call, as other instrumentations recorded it
    nested: bool = False  # made by an agent that was itself called as a tool
    proposed: bool = False  # not run yet, so no result is missing
    arguments_cut: bool = False  # the telemetry visibly truncated or redacted them, in whole or in part
    result_cut: bool = False  # likewise the result or the error
    documents_before: int | None = None  # how many of the turn's documents came before the call; None for all
    after_answer: bool = False  # it began after the final reply, so its result is no evidence for that
    resumed: bool = False  # proposed here, and run or declined in a later turn of the session
    carried: bool = False  # the model asked for it before this trace began
    reentrant: bool = False  # if the tool asks for confirmation, its framework enters it again with the reply
    only_asked: bool = False  # the tool says on its span that it asked for confirmation, and did no more
    after_refusal: bool = False  # it was entered again with a "no", which it may or may not have heeded
    call_id: str | None = None  # as the model named it
    start: int = 0
    end: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """One request and what the agent did about it. `None` means that the trace does not hold the text."""

    trace_id: str = ""
    user: str | None = None
    remarks: tuple[str, ...] = ()  # what the assistant said to the user before its final reply, in order
    answer: str | None = None  # the final reply; "" if the agent is known to have replied with nothing
    awaiting: bool = False  # no reply is due yet: a call is only proposed or waits for approval, or the user spoke last
    pauses: tuple[Pause, ...] = ()  # the framework says that the run stopped here for a person
    continues: bool = False  # it carries on the request of the turn before, which stopped at a call
    decision: str | None = None  # what a person replied to the last turn's pause, if the trace holds it
    replies: tuple[tuple[str, str], ...] = ()  # likewise, where each pause has its own: the pause's id and the reply
    lacks_reply: bool = False  # a call ran after a pause, and the trace does not hold what the person replied
    system: str | None = None
    documents: tuple[str, ...] = ()  # retrieved before the answer, in order
    later_documents: tuple[str, ...] = ()  # retrieved after it, so no evidence for it
    cut: frozenset[Recorded] = frozenset()  # what the telemetry visibly truncated or redacted in part
    tools: tuple[ToolCall, ...] = ()
    prompt_context: tuple[str, ...] = ()  # what the application added to the model's prompt
    available_tools: tuple[tuple[str, str], ...] = ()  # name and description
    position: int = 0  # tells apart the turns of one trace
    time: int = 0  # nanoseconds since the epoch; 0 if unknown
    agent: str | None = None
    agent_version: str | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)
    reference: Reference = NO_REFERENCE
    plumbing_span_ids: tuple[str, ...] = ()  # marked as tool spans, but no tool ran
    system_withheld: bool = False  # there is a system prompt, and the trace hides it
    retrieval_unrecorded: bool = False
    retrieval_partial: bool = False  # the exporter dropped some of a retriever's attributes
    agent_failed: bool = False
    capture_hint: str = "supply it"  # the cure for missing content
    unreadable: str | None = None  # why extraction failed

    @property
    def spoken(self) -> str:
        """All that the assistant said to the user."""
        return "\n\n".join(filter(None, (*self.remarks, self.answer)))

    @property
    def evidence_unrecorded(self) -> bool:
        """The agent looked something up, and the trace does not say what it found."""
        return self.retrieval_unrecorded or any(
            call.result is None and call.error is None and not call.proposed and not call.nested for call in self.tools
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Session:
    """Turns in time order."""

    session_id: str
    turns: tuple[Turn, ...]
    history: tuple[Turn, ...] = ()  # earlier turns known only as replayed messages: evidence, never targets
    maybe_incomplete: bool = False  # the event was close to Lambda's size limit
    reference: Reference = NO_REFERENCE
    group: str | None = None  # rows that are not independent of each other share one
    scenario: str | None = None  # a span attribute or row field that names the same case in every run
    question: str | None = None  # the question that a plain row was written for
    is_row: bool = False
    whole: bool = False  # a row that is about its whole conversation, not its last turn
