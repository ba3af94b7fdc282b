"""What is stored. It holds ids and numbers, and no trace text."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from decision_eval.records.review import Review
from decision_eval.records.stored import Id, Stored, Time
from decision_eval.records.verdict import Outcome
from decision_eval.state.targets import Level

Share = Annotated[float, Field(ge=0, le=1)]
REUSE_SECONDS = 86_400  # under a model name that can move
EXAMPLE_SESSIONS = "decision-eval-doctor-"  # starts the id of each session that `doctor` sends through a stack


def timestamp(seconds: float) -> str:
    """UTC in a fixed width, so that times sort as text."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


class Answer(Stored):
    """What a model said to one question about one state. The first one stored is the answer for good."""

    model: str
    at: Time
    probabilities: dict[str, dict[str, Share]]  # by ask and option, as received
    input_tokens: float = 0  # this question's share of the request
    latency_ms: float = 0


class Item(Stored):
    number: int  # from 1, in the order of the claims, passages, citations or assertions
    probabilities: dict[str, Share]


class Pointer(Stored):
    """The place of the sentence or rule that decided a flagged verdict."""

    kind: Literal["sentence", "rule"]
    field: Literal["answer", "policy", "system_prompt"]
    number: int  # from 1, among the sentences of that field
    count: int
    start: int  # offsets into its text
    end: int


class Record(Stored):
    """One question about one target. docs/records.md describes each field."""

    format: Literal[1, 2] = 2
    id: Id
    session_id: Id
    trace_id: str | None = None
    span_id: str | None = None
    position: int = 0
    content: str = ""
    variant: str = ""
    evidence: str = ""  # for spans, a digest of the turn's rules, calls and documents
    turn: int | None = None  # from 1
    scenario: str | None = None
    request: str = ""  # a digest of the user's message
    calls: int = 0
    failed_calls: int = 0
    continues: bool = False  # the turn carries on the request of the one before, after a pause
    has_system_prompt: bool = False
    unanswered: bool = False  # the turn has no reply, and does not wait for an approval
    level: Level
    question: str
    outcome: Outcome
    label: str | None = None  # the most likely one
    cause: str | None = None  # the reason for the outcome, in a word
    pointer: Pointer | None = None
    value: Share | None = None  # P(pass side), for PASS, UNCERTAIN and FAIL
    probabilities: dict[str, Annotated[float, Field(ge=0, le=1.3)]] | None = None
    model: str | None = None  # the one that answered
    evidence_truncated: bool = False
    in_code: bool = False  # no model was needed, so no threshold applies
    shadow: bool = False
    named: bool = False  # its question was asked for by name
    advisory: bool = False  # an UNCERTAIN of a question that is trusted only when it fails
    candidate: bool = False  # judged by the gate, so not known to be real traffic
    time: Time  # the trace's own, or `judged_at` if it has none
    judged_at: Time
    remade_at: Time | None = None  # in the store: when it was last made again from stored answers
    group: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    attributes: dict[str, str] = Field(default_factory=dict)
    backend: str | None = None
    pinned: bool = False
    fingerprint: str
    state_tokens: int = 0  # the budget
    p_pass: Share | None = None
    p_fail: Share | None = None
    nothing_to_judge: bool = False
    pass_at: Share | None = None
    fail_at: Share | None = None
    calibrated: bool = False
    shipped_at: tuple[Share, Share] | None = None  # the backend's own pass_at and fail_at
    cut: dict[str, int] = Field(default_factory=dict)  # characters left out, by field
    weakened: tuple[str, ...] = ()
    item: int | None = None  # the one that decided
    item_name: str | None = None
    item_count: int = 0
    items: tuple[Item, ...] = ()
    unsupported_figures: tuple[tuple[int, int], ...] = ()  # offsets into the answer
    answers: dict[str, Answer] = Field(default_factory=dict)  # by the key of each state that was sent
    input_tokens: float = 0
    latency_ms: float = 0
    error_code: str | None = None
    reason: str | None = None  # why there is no score, or why code decided as it did
    reviews: tuple[Review, ...] = ()  # joined on export; stored apart

    @property
    def target(self) -> tuple[str, str | None, str | None, int, str]:
        return self.session_id, self.trace_id, self.span_id, self.position, self.content

    @property
    def is_example(self) -> bool:
        """It is about `doctor`'s example, which must not count as traffic."""
        return self.session_id.startswith(EXAMPLE_SESSIONS)

    @property
    def made_at(self) -> str:
        return self.remade_at or self.judged_at

    @property
    def decides(self) -> bool:
        """Whether its outcome counts towards a result."""
        return self.named or not (self.shadow or self.advisory)


class Query(NamedTuple):
    """Which records to read. Times are the traces' own; `until` is exclusive."""

    since: str | None = None
    until: str | None = None
    sessions: tuple[str, ...] = ()

    def covers(self, time: str) -> bool:
        return (self.since is None or time >= self.since) and (self.until is None or time < self.until)
