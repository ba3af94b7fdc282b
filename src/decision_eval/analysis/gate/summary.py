"""The gate's decision in words and tables. The terminal, Markdown and JUnit all show these."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from decision_eval.analysis.comparison import Change, Comparison, Movement
from decision_eval.analysis.comparison.measures import NO_REPLY_SIGNS, OVERALL
from decision_eval.analysis.gate.decision import Decision
from decision_eval.analysis.rows import Row
from decision_eval.analysis.stats import Estimate
from decision_eval.records.reason import Reason

MOST_LISTED = 50  # scenarios or sessions in one list; --json has them all
_LONGEST_TEXT = 300
_HEADLINES = {"pass": "passed", "block": "blocked the release", "error": "could not decide"}
_WOULD = {"pass": "would have passed", "block": "would have blocked the release", "error": "could not decide"}


class Entry(NamedTuple):
    heading: str
    lines: list[str]


class Listing(NamedTuple):
    title: str
    entries: list[Entry]
    left_out: int


def headline(decision: Decision, *, shadow: bool) -> str:
    counted = "counts as failing" if decision.rules.uncertain == "fail" else "counts as passing"
    wording = _WOULD if shadow else _HEADLINES
    return f"The gate {wording[decision.status]}. UNCERTAIN {counted}."


def notes(decision: Decision) -> list[str]:
    """Why the release was blocked, and what was accepted, apart from single questions."""
    found = [f"forbidden tool: {place}" for place in decision.forbidden[:MOST_LISTED]]
    if comparison := decision.comparison:
        if comparison.regressions:
            found.append(f"worse than the baseline: {', '.join(change.name for change in comparison.regressions)}")
        if comparison.contributors:
            found.append(f"adding to the rise in {OVERALL}: {', '.join(map(_rise, comparison.contributors))}")
        if decision.rules.accept_suite_change:
            found += (f"accepted: {gap}" for gap in comparison.gaps)
    return found


def _rise(change: Change) -> str:
    before, after = (share.value if share else 0 for share in (change.before, change.after))
    return f"{change.name} ({before:.1%} to {after:.1%})"


def _share(estimate: Estimate | None) -> str:
    return estimate.text(".1%") if estimate else "-"


def change_table(comparison: Comparison) -> list[list[str]]:
    rows = [["Flagged (95% interval)", "before", "after", "change"]]
    for change in comparison.shown_changes:
        if change.worse:
            verdict = f"worse (p={change.p_value:.2g})"
        elif change in comparison.contributors:
            verdict = f"adds to the rise in {OVERALL}"
        else:
            verdict = "not worse beyond chance"
        rows.append([change.name, _share(change.before), _share(change.after), verdict])
    return rows


def change_footnotes(comparison: Comparison) -> list[str]:
    if any(change.name in NO_REPLY_SIGNS for change in comparison.shown_changes):
        return ["Each question's share leaves out crashes and empty replies, which have rows of their own."]
    return []


def listings(decision: Decision) -> list[Listing]:
    """With pairs, what got worse and better. Flags that have no pair to be compared with are listed by session."""
    comparison, found = decision.comparison, []
    paired_sessions: set[str] = set()
    if comparison and comparison.paired:
        for scenario in comparison.scenarios:
            if scenario.paired:
                paired_sessions.update(case.session for case in scenario.after)
        worse = [_entry(movement, decision.reasons, decision.openings) for movement in comparison.worse]
        better = [
            _entry(movement, decision.reasons_before, decision.openings, prefix="was ")
            for movement in comparison.better
        ]
        found += [_listing("Got worse", worse), _listing("Got better", better)]
    unpaired = (reason for reason in decision.reasons.values() if reason.session_id not in paired_sessions)
    found.append(_listing("Flagged, in new scenarios" if paired_sessions else "Flagged", _by_session(unpaired)))
    return [listing for listing in found if listing.entries]


def _listing(title: str, entries: list[Entry]) -> Listing:
    shown = entries[:MOST_LISTED]
    return Listing(title=f"{title}: {len(entries)}", entries=shown, left_out=len(entries) - len(shown))


def _entry(
    movement: Movement, reasons: Mapping[str, Reason], openings: Mapping[str, str], *, prefix: str = ""
) -> Entry:
    case = movement.scenario.after[0]
    heading = f"session {case.session}"
    if case.name and case.name != case.session:
        heading = f"{case.name} ({heading})"
    if opening := openings.get(case.session):
        heading += f": {_short(opening, 80)}"
    checks = [prefix + describe_check(title, row, reasons) for title, row in movement.checks]
    return Entry(heading, [*checks, *movement.signs])


def describe_check(title: str, row: Row, reasons: Mapping[str, Reason]) -> str:
    """Records hold no text, so a baseline of records gives only the turn and the label."""
    if row.id in reasons:
        return _short(str(reasons[row.id]))
    place = f"turn {row.place.turn}" if row.place.turn else "whole session"
    return f"{place}: {title} {row.setup.outcome}:{row.setup.cause or row.setup.label}"


def _by_session(reasons: Iterable[Reason]) -> list[Entry]:
    by_session: dict[str, list[Reason]] = {}
    for reason in reasons:
        by_session.setdefault(reason.session_id, []).append(reason)
    worst_first = sorted(by_session, key=lambda session: by_session[session][0].outcome != "FAIL")
    return [
        Entry(f"session {session}", [_short(str(reason)) for reason in by_session[session]]) for session in worst_first
    ]


def _short(text: str, length: int = _LONGEST_TEXT) -> str:
    line = " ".join(text[: 2 * length].split())
    return line if len(line) <= length else line[: length - 1] + "…"
