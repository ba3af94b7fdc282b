"""The gate's decision, printed."""

from collections.abc import Sequence

from decision_eval.analysis.gate.decision import Decision, Line
from decision_eval.analysis.gate.files import as_json
from decision_eval.analysis.gate.summary import change_footnotes, change_table, headline, listings, notes
from decision_eval.cli.output import print_json, say, table, warn


def print_decision(decision: Decision, *, shadow: bool, json: bool) -> None:
    for note in decision.reading_notes:
        warn(f"note on the baseline: {note}")
    if json:
        print_json(as_json(decision, shadow=shadow))
    else:
        _print_details(decision)
    for problem in decision.problems + decision.doubts:
        warn(f"error: {problem}")
    show = warn if json else say
    for note in notes(decision):
        show(note[0].upper() + note[1:] + ".")
    show(headline(decision, shadow=shadow))


def _print_details(decision: Decision) -> None:
    comparison = decision.comparison
    if comparison and comparison.changes:
        say(comparison.method)
        table(["", *change_table(comparison), *change_footnotes(comparison), ""])
    for listing in listings(decision):
        say(listing.title)
        for entry in listing.entries:
            say(f"  {entry.heading}")
            for text in entry.lines:
                say(f"      {text}")
        if listing.left_out:
            say(f"  and {listing.left_out} more; --json lists all")
        say()
    if decision.lines:
        _print_questions(decision.lines)


def _print_questions(lines: Sequence[Line]) -> None:
    limited = [line for line in lines if line.limited and line.judged and line.status != "shadow"]
    header = ["Question", "result", "judged", "FAIL", "UNCERTAIN"]
    if limited:
        header += ["allowed", "limit"]
    rows: list[Sequence[object] | str] = [header]
    for line in lines:
        cells = [line.question, line.status, line.judged, line.counts.get("FAIL", 0), line.counts.get("UNCERTAIN", 0)]
        if line in limited:
            cells += [line.allowed, f"{line.limit:.1%}"]
        elif limited:
            cells += ["-", "-"]
        rows.append(cells)
        rows += (f"    {reason}" for reason in line.reasons)
        if line.status == "shadow" and line.counts.get("SKIPPED"):
            rows.append("    skipped: this backend is no better than chance at it")
    if any(line.status == "pass" and line.failing and not line.limited for line in lines):
        rows.append("Against a baseline, a question passes with flags unless they rose beyond chance.")
    if any(line.status == "shadow" for line in lines):
        rows.append("A question in shadow mode does not block by its own verdicts.")
    table([*rows, ""])
