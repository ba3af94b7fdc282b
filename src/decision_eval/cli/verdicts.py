"""Verdicts for people to read. Unlike the store, the terminal may show the text that a verdict points at."""

from collections import Counter
from collections.abc import Iterator, Mapping

from decision_eval.cli.output import OUTCOMES, brief, table
from decision_eval.judging.checks import Check
from decision_eval.judging.judged import Judged
from decision_eval.judging.nearest import closest_evidence
from decision_eval.judging.reasons import reason_for
from decision_eval.records.record import Record
from decision_eval.records.result import cut_notes, place_notes, standing
from decision_eval.records.verdict import FLAGGED
from decision_eval.state.items import cited
from decision_eval.state.targets import Target
from decision_eval.traces.values import as_text


def print_session(judged: Judged) -> None:
    session, result = judged.work.session, judged.result()
    lines: list[list[str] | str] = [f"{'Row' if session.is_row else 'Session'} {session.session_id}: {result.headline}"]
    shown: tuple[int, int] | None = None
    for check, record in zip(judged.work.checks, judged.records, strict=True):
        target = check.target
        if shown != (target.turn_index, target.call_index):
            lines += _heading(target, new_turn=shown is None or shown[0] != target.turn_index)
            shown = (target.turn_index, target.call_index)
        value = "" if record.value is None else f"P(pass) {record.value:.2f}"
        name = record.question + standing(record)
        lines.append([name, record.outcome, record.cause or record.error_code or "", value or record.reason or ""])
        lines += (f"        {line}" for line in _details(check, record, judged.policy))
    table([*lines, ""], indent="    ")


def result_json(judged: Judged) -> dict[str, object]:
    result = judged.result()
    return {
        "session_id": judged.work.session.session_id,
        "outcome": result.outcome,
        "label": result.label,
        "value": result.value,
        "explanation": result.explanation,
        "error_code": result.error_code,
        "reasons": result.reasons,
        "record_ids": [record.id for record in result.records],
    }


def _heading(target: Target, *, new_turn: bool) -> Iterator[str]:
    if target.level == "SESSION":
        yield "  Whole session"
        return
    if new_turn:
        yield f"  Turn {target.turn_index + 1}  user:  {brief(target.turn.user)}"
        for text in (*target.turn.remarks, target.turn.answer):
            if text or (text is None and not target.turn.awaiting and not target.turn.agent_failed):
                yield f"  {' ' * len(f'Turn {target.turn_index + 1}')}  agent: {brief(text)}"
    if call := target.call:
        yield f"   call {brief(f'{call.name}({as_text(call.arguments)})')}"


def _details(check: Check, record: Record, policy: str) -> Iterator[str]:
    target, question = check
    flagged = record.outcome in FLAGGED
    if flagged:
        yield from place_notes(record)
    yield from cut_notes(record)
    if flagged and (record.pointer or record.item or record.in_code):
        reason = reason_for(target, question, record, policy)
        yield brief(reason.detail, 400)
        if reason.kind == "citation" and record.item:
            source = cited(target.turn)[record.item - 1][1]
            yield f"source:   {brief(source, 200) if source else '(not found in the context)'}"
        elif reason.kind in ("claim", "sentence") and question.note_figures:
            nearest = closest_evidence(target, reason.text)
            yield f"closest evidence: {brief(nearest.text, 200) if nearest else '(none shares a word with it)'}"
    if record.unsupported_figures:
        figures = ", ".join(target.turn.spoken[start:end] for start, end in record.unsupported_figures)
        yield f"nowhere in the evidence: {brief(figures)}"


def summary_rows(counts: Mapping[str, Counter[str]]) -> list[list[object]]:
    columns = [outcome for outcome in OUTCOMES if outcome != "SKIPPED" or any(own[outcome] for own in counts.values())]
    header: list[object] = ["Question", *columns, "cut"]
    return [header, *([name, *(own[column] for column in columns), own["truncated"]] for name, own in counts.items())]
