"""What an LLM judge said of a target."""

from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from decision_eval.records.stored import Id, Stored, Time

REFUSED = "ValidationException"  # Evaluate did not take the spans, and billed nothing
TOO_MANY_RESULTS = "TooManyResults"  # Evaluate's reply was full, so results may have been left out
_SINCE_FORMAT_2 = ("dimensions", "scales", "cause", "scanned_bytes")

# The labels and values that a judge can give: by dimension, or under "" if it has none.
Scales = dict[str, tuple[str, ...]]


class Dimension(Stored):
    """One of the results of a judge that gives several."""

    name: str
    label: str | None = None
    value: float | None = None
    explanation: str | None = None
    error_code: str | None = None


class Review(Stored):
    """An LLM judge's verdict on a target. Its explanation may quote the trace."""

    format: Literal[1, 2] = 2
    id: Id  # the same for the same target and judge, so that none is paid for twice
    session_id: Id
    trace_id: str | None = None
    span_id: str | None = None
    judge: str
    reason: Literal["flagged", "session", "audit"]
    # held: put off by the daily cap or a passing fault; skipped: the judge had nothing to judge;
    # error: no verdict, or only a part of one
    status: Literal["claimed", "held", "done", "skipped", "error"]
    time: Time  # the target's
    judged_at: Time
    label: str | None = None  # of a judge with dimensions, this and `explanation` list theirs
    value: float | None = None
    explanation: str | None = None
    dimensions: tuple[Dimension, ...] = ()
    scales: Scales = Field(default_factory=dict)  # kept so that stated labels can be checked without AWS
    input_tokens: int = 0
    output_tokens: int = 0
    scanned_bytes: int = 0  # by Logs Insights, to fetch the session; counted in one of its reviews
    error_code: str | None = None
    cause: str | None = None  # of the error, with its cure

    @property
    def was_refused(self) -> bool:
        """Spans that had not yet arrived can cause this, so it is worth asking again."""
        return self.status == "error" and self.error_code == REFUSED and not self.dimensions

    @property
    def is_partial(self) -> bool:
        """Some dimensions were answered, and paid for."""
        return self.status == "error" and any(dimension.error_code is None for dimension in self.dimensions)

    @model_serializer(mode="wrap")
    def _in_its_own_format(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields: dict[str, Any] = dump(self)
        if self.format == 1:
            return {name: value for name, value in fields.items() if name not in _SINCE_FORMAT_2}
        return fields
