"""The gate's decision for CI systems: JSON, JUnit XML and Markdown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from decision_eval.analysis.comparison import Movement
from decision_eval.analysis.gate.decision import Decision, Line, Status
from decision_eval.analysis.gate.summary import (
    Listing,
    change_footnotes,
    change_table,
    describe_check,
    headline,
    listings,
    notes,
)
from decision_eval.records.reason import Reason

_CONTROL = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class _TestCase(NamedTuple):
    name: str
    status: Status
    reasons: Sequence[str]


def as_json(decision: Decision, *, shadow: bool) -> dict[str, object]:
    found: dict[str, object] = {
        "status": decision.status,
        "shadow": shadow,
        "uncertain": decision.rules.uncertain,
        "questions": {line.question: line for line in decision.lines},
        "problems": decision.problems + decision.doubts,
        "forbidden": decision.forbidden,
        "reasons": list(decision.reasons.values()),
        "baseline": None,
    }
    if comparison := decision.comparison:
        found["baseline"] = {
            "paired": comparison.paired,
            "method": comparison.method,
            "gaps": comparison.gaps,
            "changes": comparison.changes,
            "worse": [_movement_json(movement, decision.reasons) for movement in comparison.worse],
            "better": [_movement_json(movement, decision.reasons_before) for movement in comparison.better],
        }
    return found


def _movement_json(movement: Movement, reasons: Mapping[str, Reason]) -> dict[str, object]:
    checks = [
        {"turn": row.place.turn, "question": title, "record_id": row.id, "reason": describe_check(title, row, reasons)}
        for title, row in movement.checks
    ]
    scenario = movement.scenario
    return {
        "scenario": scenario.name,
        "session_id": scenario.after[0].session,
        "checks": checks,
        "signs": movement.signs,
    }


def junit(decision: Decision, *, shadow: bool) -> str:
    tags = {"block": "skipped" if shadow else "failure", "error": "error", "shadow": "skipped"}
    cases = list(_test_cases(decision))
    details = "\n".join(_CONTROL.sub(" ", line) for line in _details(decision))
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="decision-eval", tests=str(len(cases)))
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname="decision-eval.gate", name=case.name)
        if case.status in tags:
            message = _CONTROL.sub(" ", "; ".join(case.reasons)) or "shadow mode"
            outcome = ElementTree.SubElement(element, tags[case.status], message=message)
            if case.name == "baseline":
                outcome.text = details  # CI systems show this, but rarely system-out
    ElementTree.SubElement(suite, "system-out").text = details
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _test_cases(decision: Decision) -> Iterator[_TestCase]:
    yield _TestCase("input and backend", "error" if decision.problems else "pass", decision.problems)
    if decision.forbidden:
        yield _TestCase("forbidden tools", "block", decision.forbidden)
    if comparison := decision.comparison:
        yield _TestCase("coverage", "error" if decision.doubts else "pass", decision.doubts)
        yield _TestCase("baseline", "block" if comparison.regressions else "pass", notes(decision))
    for line in decision.lines:
        yield _TestCase(line.question, line.status, line.reasons)


def _details(decision: Decision) -> Iterator[str]:
    if decision.comparison and decision.comparison.changes:
        yield decision.comparison.method
        _header, *rows = change_table(decision.comparison)
        for name, before, after, verdict in rows:
            yield f"{name}: {before} before, {after} after; {verdict}"
        yield from change_footnotes(decision.comparison)
    for listing in listings(decision):
        yield listing.title
        for entry in listing.entries:
            yield f"  {entry.heading}"
            yield from (f"    {line}" for line in entry.lines)
        if listing.left_out:
            yield f"  and {listing.left_out} more"


def markdown(decision: Decision, *, shadow: bool) -> str:
    blocks = [f"### {headline(decision, shadow=shadow)}"]
    if remarks := [*decision.problems, *decision.doubts, *notes(decision)]:
        blocks.append("\n".join(f"- {_literal(remark)}" for remark in remarks))
    if decision.comparison and decision.comparison.changes:
        changes = [list(map(_literal, row)) for row in change_table(decision.comparison)]
        blocks += [decision.comparison.method, _table(changes), *change_footnotes(decision.comparison)]
    if decision.lines:
        header = ["Question", "Result", "Judged", "FAIL", "UNCERTAIN", "Allowed", "Why"]
        blocks.append(_table([header, *map(_question_row, decision.lines)]))
    for listing in listings(decision):
        blocks += [f"#### {listing.title}", "\n".join(_bullets(listing))]
    return "\n\n".join(blocks) + "\n"


def _question_row(line: Line) -> list[str]:
    counts = (line.judged, line.counts.get("FAIL", 0), line.counts.get("UNCERTAIN", 0))
    allowed = str(line.allowed) if line.limited else "-"
    return [f"`{line.question}`", line.status, *map(str, counts), allowed, _literal("; ".join(line.reasons))]


def _bullets(listing: Listing) -> Iterator[str]:
    for entry in listing.entries:
        yield f"- {_literal(entry.heading)}"
        yield from (f"  - {_literal(line)}" for line in entry.lines)
    if listing.left_out:
        yield f"- and {listing.left_out} more"


def _table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join((header, "|---" * len(rows[0]) + "|", *body))


def _literal(text: str) -> str:
    """Trace text must not become markup, a mention or a link."""
    escaped = re.sub(r"[\\`*_\[\]<>|&!#~@$]", r"\\\g<0>", _CONTROL.sub(" ", text))
    return re.sub(r":(?=//)|(?<=www)\.", r"\\\g<0>", escaped)
