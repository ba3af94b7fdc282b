"""A flagged record and its target -> the text that it points at."""

from decision_eval.judging.why import text_of
from decision_eval.questions.model import Question
from decision_eval.records.reason import Kind, Reason
from decision_eval.records.record import Record
from decision_eval.records.verdict import LOW_CONFIDENCE, TEXT_CUT
from decision_eval.state.fields import FIELDS, read_field
from decision_eval.state.items import cited
from decision_eval.state.targets import Target
from decision_eval.traces.values import as_text

_ITEM_FIELDS = {field.item: name for name, field in FIELDS.items() if field.item}
_ITEM_KINDS: dict[str | None, Kind] = {"claim": "claim", "passage": "passage", "assertion": "assertion"}


def reason_for(target: Target, question: Question, record: Record, policy: str) -> Reason:
    kind, text = _deciding_text(target, record, policy, about_answer=question.fields[0] == "answer")
    return Reason(
        session_id=record.session_id,
        turn=None if target.level == "SESSION" else target.turn_index + 1,
        tool=target.call.name if target.call else None,
        question=record.question,
        outcome=record.outcome,
        label=record.cause or record.label or "",
        kind=kind,
        text=text,
        record_id=record.id,
    )


def _lacks_only_a_reply(target: Target, record: Record) -> bool:
    """Nothing was cut to fit the window, and a reply to a pause is missing from what the judge read."""
    turns = (*target.scope, *target.earlier()[0])
    return not any(record.cut.values()) and any(turn.lacks_reply for turn in turns)


def _deciding_text(target: Target, record: Record, policy: str, *, about_answer: bool) -> tuple[Kind, str]:
    """Where nothing narrower was found to blame, it is the call or the answer as a whole."""
    if record.in_code:
        return "note", record.reason or ""
    if record.cause == TEXT_CUT and _lacks_only_a_reply(target, record):
        return "note", "the trace does not hold the user's reply to a request for approval; record it (docs/traces.md)"
    if pointer := record.pointer:
        return pointer.kind, text_of(pointer.field, target, policy)[pointer.start : pointer.end]
    if record.cause == TEXT_CUT:
        fields = ", ".join(record.cut).replace("_", " ") or "session"
        return "note", f"text that could overturn the verdict was cut from: {fields}"
    if record.item and record.item_name == "citation":
        return "citation", cited(target.turn)[record.item - 1][0]
    if record.item and record.item_name:
        items = read_field(_ITEM_FIELDS[record.item_name], target, policy)
        return _ITEM_KINDS[record.item_name], items[record.item - 1].text
    if call := target.call:
        return "call", f"{call.name}({as_text(call.arguments)})"
    if record.cause == LOW_CONFIDENCE:
        return "note", f"the judge leans to {record.label}, but is not sure"
    if target.level == "TRACE" and about_answer:
        return "answer", target.turn.spoken
    return "note", "no one part of it was found to blame"
