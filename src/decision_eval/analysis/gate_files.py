"""The gate's decision for CI systems: JUnit XML and Markdown."""

import re
from xml.etree import ElementTree

from decision_eval.analysis.gate import Decision

_HEADLINES = {"pass": "passed", "block": "blocked the release", "error": "could not decide"}
_WOULD = {"pass": "would have passed", "block": "would have blocked the release", "error": "could not decide"}
_CONTROL = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def headline(decision: Decision, shadow: bool) -> str:
    counted = "counts as failing" if decision.uncertain == "fail" else "counts as passing"
    return f"The gate {(_WOULD if shadow else _HEADLINES)[decision.status]}. UNCERTAIN {counted}."


def junit(decision: Decision, shadow: bool) -> str:
    cases = [("input and backend", "error" if decision.problems else "pass", decision.problems)]
    cases += [(line.question, line.status, line.reasons) for line in decision.lines]
    tags = {"block": "skipped" if shadow else "failure", "error": "error", "shadow": "skipped"}
    suite = ElementTree.Element("testsuite", name="decision-eval", tests=str(len(cases)))
    for name, status, reasons in cases:
        case = ElementTree.SubElement(suite, "testcase", classname="decision-eval.gate", name=name)
        if status in tags:
            ElementTree.SubElement(case, tags[status], message=_CONTROL.sub(" ", "; ".join(reasons)) or "shadow mode")
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def markdown(decision: Decision, shadow: bool) -> str:
    lines = [f"### {headline(decision, shadow)}", ""]
    lines += [f"- {_literal(problem)}" for problem in decision.problems] + [""] * bool(decision.problems)
    lines += ["| Question | Result | Judged | FAIL | UNCERTAIN | Allowed | Why |", "|---|---|--:|--:|--:|--:|---|"]
    for line in decision.lines:
        counts = (line.judged, line.counts.get("FAIL", 0), line.counts.get("UNCERTAIN", 0), line.allowed)
        cells = (f"`{line.question}`", line.status, *map(str, counts), _literal("; ".join(line.reasons)))
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&!#~@$]", r"\\\g<0>", _CONTROL.sub(" ", text))
