"""Finding sessions, worst first."""

from collections.abc import Iterable
from typing import NamedTuple

from decision_eval.review.entries import WORST_FIRST, Check, Entry, Kind, folded
from decision_eval.review.run import Run


class Filters(NamedTuple):
    """Beside a question or a label, the outcome is that of a check. Otherwise it is the session's."""

    outcome: str = ""
    question: str = ""
    label: str = ""
    tool: str = ""
    version: str = ""
    text: str = ""
    failed: str = ""  # set to find only sessions in which a call failed

    @property
    def is_about_checks(self) -> bool:
        return bool(self.question or self.label)

    def admits(self, kind: Kind) -> bool:
        wanted = ((self.question, kind.title), (self.label, kind.label), (self.outcome, kind.outcome))
        return all(value in ("", actual) for value, actual in wanted)

    def checks_of(self, entry: Entry) -> list[Check]:
        """The checks for which a session is listed, worst first."""
        if not self.is_about_checks:
            return entry.flags()
        found = (check for check in entry.checks if self.admits(check.kind))
        return sorted(found, key=lambda check: WORST_FIRST.index(check.kind.outcome))


class Search:
    def __init__(self, run: Run) -> None:
        self._entries = run.entries
        self._kinds: set[Kind] = set()
        outcomes: set[str] = set()
        tools: set[str] = set()
        versions: set[str] = set()
        for entry in run.entries:
            self._kinds.update(entry.kinds)
            outcomes.add(entry.outcome)
            tools.update(entry.tools)
            versions.update(entry.versions)
        outcomes.update(kind.outcome for kind in self._kinds)
        self.choices = {
            "outcome": sorted(outcomes, key=WORST_FIRST.index),
            "question": list(run.rows),
            "label": sorted({kind.label for kind in self._kinds if kind.label}),
            "tool": sorted(tools),
            "version": sorted(versions),
        }

    def find(self, filters: Filters) -> list[Entry]:
        found: Iterable[Entry] = self._entries
        if filters.failed:
            found = (entry for entry in found if entry.failed_tools)
        if filters.tool and filters.failed:
            found = (entry for entry in found if filters.tool in entry.failed_tools)
        elif filters.tool:
            found = (entry for entry in found if filters.tool in entry.tools)
        if filters.version:
            found = (entry for entry in found if filters.version in entry.versions)
        if words := folded(filters.text.strip()):
            found = (entry for entry in found if words in entry.text)
        if filters.is_about_checks:
            return self._by_their_checks(found, filters)
        return [entry for entry in found if filters.outcome in ("", entry.outcome)]

    def _by_their_checks(self, entries: Iterable[Entry], filters: Filters) -> list[Entry]:
        """Those with a check that the filters admit, in the order of the worst such check."""
        ranks = {kind: WORST_FIRST.index(kind.outcome) for kind in self._kinds if filters.admits(kind)}
        worst: dict[Entry, int] = {}
        for entry in entries:
            if admitted := [ranks[kind] for kind in entry.kinds if kind in ranks]:
                worst[entry] = min(admitted)
        return sorted(worst, key=worst.__getitem__)
