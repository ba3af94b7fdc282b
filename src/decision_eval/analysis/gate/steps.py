"""The steps of `gate`: judge the release and its baseline, check each question, compare, and save."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from decision_eval.analysis.baseline import recorded_rows
from decision_eval.analysis.comparison import compare
from decision_eval.analysis.gate.blame import note_blame
from decision_eval.analysis.gate.decision import Decision, Rules
from decision_eval.analysis.gate.limits import NO_CALIBRATION, check_questions
from decision_eval.analysis.progress import Advance, Progress
from decision_eval.analysis.rows import Row, Rows, current_rows
from decision_eval.base.errors import ConfigError, ErrorCode
from decision_eval.judging.judged import Judged
from decision_eval.judging.saved import SavedJudging
from decision_eval.records.reason import Reason
from decision_eval.records.record import Record
from decision_eval.sources.notes import reading_notes
from decision_eval.sources.saved import SavedSessions

_WAYS_FORWARD = (
    "the gate has nothing to hold this release against. Give --baseline with the last release's sessions, which needs "
    "no labels; or label some turns and do `calibrate --write` (docs/gate.md)"
)


class _Gathering:
    """Judges one run, and notes what the gate needs besides its rows."""

    def __init__(self, judging: SavedJudging, *, copy: TextIO | None = None) -> None:
        """Its records are also written to `copy`."""
        self.problems: list[str] = []
        self.errors: dict[str | None, str] = {}  # the first message for each code
        self.forbidden: list[str] = []
        self.reasons: dict[str, Reason] = {}
        self.openings: dict[str, str] = {}
        self._judging = judging
        self._copy = copy

    def rows(self, advance: Advance) -> dict[str, list[Row]]:
        rows = current_rows(self._records(advance), self._judging.pipeline.config)
        self.problems += self._judging.problems
        strays = self._judging.saved.ignored[:20]
        self.problems += (f"{name}: holds no spans and no rows; repair or remove it" for name in strays)
        return rows

    def _records(self, advance: Advance) -> Iterator[Record]:
        for judged in self._judging.judge(advance, purpose="gate"):
            self._note(judged)
            if self._copy:
                self._copy.writelines(record.model_dump_json() + "\n" for record in judged.records)
            yield from judged.records

    def _note(self, judged: Judged) -> None:
        session, tools = judged.work.session, self._judging.pipeline.config.file.tools
        if session.maybe_incomplete:
            self.problems.append(f"session {session.session_id} may have lost turns to the 6 MB limit")
        self.openings[session.session_id] = (session.turns[0].user or "")[:200]
        self.reasons.update((reason.record_id, reason) for reason in judged.reasons())
        for record in judged.records:
            if record.outcome == "ERROR":
                self.errors.setdefault(record.error_code, f"{record.error_code}: {record.reason}")
        for number, turn in enumerate(session.turns, 1):
            for call in turn.tools:
                if tools.kind(call.name) == "forbidden" and not call.resumed:
                    self.forbidden.append(f"session {session.session_id}, turn {number} calls {call.name}")


def decide(
    judging: SavedJudging, *, rules: Rules, baseline: str | None, save: Path | None, progress: Progress
) -> Decision:
    config, decision = judging.pipeline.config, Decision(rules=rules)
    before, outages = _read_baseline(baseline, judging, decision, progress) if baseline else (None, [])

    with tempfile.TemporaryFile("w+", encoding="utf-8") as copy:
        release = _Gathering(judging, copy=copy if save else None)
        with progress("judging the release") as advance:
            rows = release.rows(advance)
        decision.forbidden = release.forbidden
        decision.reasons = release.reasons
        decision.openings |= release.openings
        if _is_misconfigured(rows, release):
            decision.problems += [*release.problems, release.errors[ErrorCode.INVALID_CONFIG]]
            return decision

        decision.lines, problems = check_questions(rows, config, rules, has_baseline=before is not None)
        if before and (unanswered := _unanswered(before, questions=rows, rules=rules)):
            decision.problems += (f"the baseline: {problem}" for problem in (*unanswered, *outages))
        decision.problems += release.problems + problems
        if before is not None and not decision.problems:
            decision.comparison = compare(before, rows, config, rules.uncertain)
            decision.problems += decision.comparison.problems
        note_blame(decision, rows)
        _explain(decision, release)

        if save and decision.status != "error" and not decision.problems:
            _replace(save, copy)
    return decision


def _read_baseline(
    location: str, judging: SavedJudging, decision: Decision, progress: Progress
) -> tuple[Rows, list[str]]:
    """Its rows, and the backend's errors. Sessions are judged first, and what that shows is noted in the decision."""
    config, store = judging.pipeline.config, judging.pipeline.settings.store
    if Path(location).expanduser().resolve() == Path(store).expanduser().resolve():
        raise ConfigError("this run would write to its own --baseline, so a retry would pass; give another file")
    if (recorded := recorded_rows(location, config)) is not None:
        return recorded, []

    sessions = SavedSessions(config.file.keep_attributes).read([location])
    decision.reading_notes += reading_notes(sessions)
    baseline = _Gathering(judging.of(sessions))
    with progress("judging the baseline") as advance:
        rows = baseline.rows(advance)
    decision.problems += (f"the baseline: {problem}" for problem in baseline.problems)
    if baseline.problems and Path(location).is_fifo():
        decision.problems.append("a baseline from a pipe is read as sessions; if it holds records, save it to a file")
    decision.reasons_before = baseline.reasons
    decision.openings = baseline.openings
    return rows, [message for code, message in baseline.errors.items() if _is_backend_fault(code)]


def _is_misconfigured(rows: Rows, release: _Gathering) -> bool:
    """As when an extra is not installed. Any finding on a question would then only hide the cure."""
    was_answered = any(row.by_model for own in rows.values() for row in own)
    return ErrorCode.INVALID_CONFIG in release.errors and not was_answered


def _is_backend_fault(error_code: str | None) -> bool:
    return (error_code or "").startswith("BACKEND_")


def _unanswered(baseline: Rows, *, questions: Iterable[str], rules: Rules) -> list[str]:
    """A check that the backend did not answer counts as flawless, so an unchanged release would look worse."""
    problems = []
    for title in questions:
        checks = baseline.get(title, ())
        lost = sum(_is_backend_fault(row.setup.error_code) for row in checks)
        if lost == 0 or (lost < len(checks) and lost / len(checks) <= rules.max_unjudged):
            continue
        finding = f"the backend did not answer {lost} of its {len(checks)} checks of {title}"
        cure = "judge it again, or see --max-unjudged" if lost < len(checks) else "judge it again"
        problems.append(f"{finding}; {cure}")
    return problems


def _explain(decision: Decision, release: _Gathering) -> None:
    """Adds causes and cures to the problems."""
    if decision.problems or any(line.status == "error" for line in decision.lines):
        decision.problems += release.errors.values()
    reasons = (reason for line in decision.lines for reason in line.reasons)
    if any(reason.startswith(NO_CALIBRATION) for reason in reasons):
        decision.problems.append(_WAYS_FORWARD)


def _replace(path: Path, copy: TextIO) -> None:
    """All at once, so that a baseline is never half written."""
    real = path.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    draft = real.with_name(f".{real.name}.new")
    copy.seek(0)
    with draft.open("w", encoding="utf-8") as out:
        shutil.copyfileobj(copy, out)
    draft.replace(real)
