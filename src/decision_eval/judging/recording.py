"""A check and what came of it -> a record."""

import hashlib
import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json

from decision_eval.backends import Profile
from decision_eval.base.errors import DecisionEvalError
from decision_eval.judging.posing import Posed
from decision_eval.judging.queries import Answered
from decision_eval.judging.scoring import Asked
from decision_eval.questions.model import Question
from decision_eval.records.record import Item, Pointer, Record, timestamp
from decision_eval.records.verdict import (
    Finding,
    Outcome,
    Thresholds,
    by_item,
    cause_of,
    decide,
    finding,
    thresholds_for,
    worst,
)
from decision_eval.state.fields import read_field
from decision_eval.state.figures import unsupported_figures
from decision_eval.state.items import NOT_FOUND
from decision_eval.state.select import Source
from decision_eval.state.targets import Target
from decision_eval.traces.model import ToolCall

_AN_ERROR = re.compile(
    r"""\s*(?:error:|\{\s*["']error["']\s*:\s*+(?!null|none|false|0|""|''|\[\]|\{\}))""", re.IGNORECASE
)


class Recorder(NamedTuple):
    target: Target
    posed: Posed
    profile: Profile | None  # None if the backend could not even be described
    named: bool = False
    candidate: bool = False

    def failed(self, error: DecisionEvalError) -> Record:
        return self._record("ERROR", {"outcome": "ERROR", "error_code": error.code, "reason": str(error)})

    def unscored(self, outcome: Outcome, reason: str) -> Record:
        return self._record(outcome, {"outcome": outcome, "reason": reason})

    def decided(self, outcome: Outcome, label: str, reason: str) -> Record:
        """A verdict of code, which is certain and needs no calibration."""
        p_pass, p_fail = float(outcome == "PASS"), float(outcome == "FAIL")
        verdict = {"outcome": outcome, "label": label, "cause": label, "reason": reason, "probabilities": {label: 1.0}}
        scores = {"value": p_pass, "p_pass": p_pass, "p_fail": p_fail, "in_code": True, "calibrated": True}
        return self._record(label, verdict | scores)

    def scored(self, findings: Sequence[Finding], asked: Sequence[Asked], policy: str) -> tuple[Record, Finding]:
        """The record, and the finding that decided it."""
        question, profile = self.posed.question, self.profile
        assert profile
        model = asked[0].answer.model if asked else profile.model
        at = thresholds_for(question, model, self.posed.fingerprint, Thresholds(profile.pass_at, profile.fail_at))
        fields: dict[str, Any] = {"model": model, "shipped_at": (profile.pass_at, profile.fail_at)}
        if question.item or question.parts == "best":
            findings = by_item(question, findings, at)
        if question.item:
            sources = read_field(question.fields[0], self.target, policy)
            findings = [*findings, *_not_found(question, sources)]
            items = [Item(number=found.item or 0, probabilities=dict(found.probabilities)) for found in findings]
            items.sort(key=lambda item: item.number)
            fields |= {"items": items, "item_name": question.item, "item_count": len(sources)}
        found = worst(findings, at)
        fields |= self._verdict(found, at) | _usage(asked)
        if question.note_figures:
            fields["unsupported_figures"] = unsupported_figures(self.target)
        # The id covers the answers, so that no later run can overwrite probabilities with others.
        content = [model, [(each.state.digest, each.answer.probabilities) for each in asked]]
        return self._record(content, fields), found

    def _verdict(self, found: Finding, at: Thresholds) -> dict[str, Any]:
        question = self.posed.question
        outcome = decide(found.p_pass, found.p_fail, found.nothing_to_judge, found.weakened, at)
        held_fail = at.fail_at is not None and found.p_fail >= at.fail_at  # only a cut keeps it from being a FAIL
        lacks_needed_text = "PASS" in found.weakened  # which is no doubt of the model's
        unproven = question.mode == "enforce_fail" and not at.calibrated
        return {
            "outcome": outcome,
            "label": found.label,
            "cause": cause_of(question, found, outcome, at),
            "advisory": unproven and outcome == "UNCERTAIN" and not (held_fail or lacks_needed_text),
            "value": None if outcome == "NOT_APPLICABLE" else found.p_pass,
            "probabilities": found.probabilities,
            "p_pass": found.p_pass,
            "p_fail": found.p_fail,
            "nothing_to_judge": found.nothing_to_judge,
            "weakened": found.weakened,
            "item": found.item,
            "pass_at": at.pass_at,
            "fail_at": at.fail_at,
            "calibrated": at.calibrated,
        }

    def _record(self, content: object, fields: dict[str, Any]) -> Record:
        """`content` is what the record says, as far as its id must tell it from another about the same check."""
        target, question, profile = self.target, self.posed.question, self.profile
        session_id, trace_id, span_id, position = ids = target.ids
        whose = [ids, target.content, target.variant, target.evidence, target.turn.agent_version, self.candidate]
        identity = hashlib.sha256(to_json([whose, question.level, self.posed.fingerprint, content])).hexdigest()
        judged_at = fields.get("judged_at") or timestamp(time.time())
        skipped = question.mode == "enforce_fail" and profile is not None and profile.name in question.skip_on
        return Record.model_validate(
            {
                # The letter keeps spreadsheets from reading an id as a number.
                "id": "r" + identity[:23],
                "session_id": session_id,
                "trace_id": trace_id,
                "span_id": span_id,
                "position": position,
                "content": target.content,
                "variant": target.variant,
                "evidence": target.evidence,
                "level": question.level,
                "question": question.name,
                "shadow": question.mode == "shadow" or skipped,
                "named": self.named,
                "candidate": self.candidate,
                "time": judged_at,
                "judged_at": judged_at,
                "backend": profile and profile.name,
                "pinned": bool(profile and profile.pinned),
                "fingerprint": self.posed.fingerprint,
                "state_tokens": self.posed.budget,
                **_surroundings(target),
                **fields,
            }
        )


def _not_found(question: Question, sources: Sequence[Source]) -> list[Finding]:
    """For the citations whose source code could not find."""
    if "not_found" not in question.labels:
        return []
    lost = finding(question, {"not_found": 1.0})
    return [lost._replace(item=number) for number, source in enumerate(sources, 1) if source.text == NOT_FOUND]


def _surroundings(target: Target) -> dict[str, Any]:
    """What all the records of a turn say alike. A turn may have thousands of calls, so it is worked out once."""
    known = target.memo.surroundings
    place = None if target.level == "SESSION" else target.turn_index
    if place not in known:
        turn = target.turn
        known[place] = {
            "scenario": target.session.scenario,
            "group": target.session.group,
            "agent": turn.agent,
            "agent_version": turn.agent_version,
            "attributes": turn.attributes,
        }
        if turn.time:
            known[place]["time"] = timestamp(turn.time / 1e9)
        if target.level != "SESSION":
            known[place] |= _of_the_turn(target)
    return known[place]


def _of_the_turn(target: Target) -> dict[str, Any]:
    """What the gate needs to compare two runs when it has only their records."""
    turn = target.turn
    return {
        "turn": target.turn_index + 1,
        "continues": turn.continues,
        "request": target.request,
        "calls": len(turn.tools),
        "failed_calls": sum(map(_has_failed, turn.tools)),
        "unanswered": turn.awaiting and not turn.pauses and not any(call.resumed for call in turn.tools),
        "has_system_prompt": bool(turn.system) or turn.system_withheld,
    }


def _has_failed(call: ToolCall) -> bool:
    """Many tools return their error, and many formats have no way to mark one."""
    return call.error is not None or _AN_ERROR.match(call.result or "") is not None


def _usage(asked: Sequence[Asked]) -> dict[str, Any]:
    cut: dict[str, int] = {}
    for each in asked:
        for name, lost in each.state.cuts.items():
            cut[name] = max(cut.get(name, 0), lost.characters)
    answers = {each.state_key: each.answer for each in asked}
    usage: dict[str, Any] = {
        "evidence_truncated": bool(cut),
        "cut": cut,
        "answers": answers,
        "input_tokens": sum(answer.input_tokens for answer in answers.values()),
        "latency_ms": sum(answer.latency_ms for answer in answers.values()),
    }
    if asked:
        usage["judged_at"] = asked[-1].answer.at
    return usage


def with_follow_up(record: Record, pointer: Pointer | None, answered: Sequence[Answered]) -> Record:
    tokens = record.input_tokens + sum(answer.input_tokens for _, answer in answered)
    return record.model_copy(
        update={"pointer": pointer, "answers": record.answers | dict(answered), "input_tokens": tokens}
    )
