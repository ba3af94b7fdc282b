"""Judging saved sessions, as `run` and `gate` both do."""

from collections.abc import Callable, Iterator

from decision_eval.base.errors import ErrorCode
from decision_eval.judging import checks
from decision_eval.judging.judged import Judged
from decision_eval.judging.pipeline import Pipeline
from decision_eval.judging.run import Purpose, Run, Unsaved
from decision_eval.questions.config import Evaluator
from decision_eval.sources.saved import SavedSessions
from decision_eval.store.protocol import Offer

_REFUSED_SESSIONS = 12  # in a row, before the rest is given up
_LASTING = (ErrorCode.BACKEND_AUTH, ErrorCode.BACKEND_BILLING, ErrorCode.BACKEND_NOT_FOUND, ErrorCode.INVALID_CONFIG)
_PASSING = (
    ErrorCode.BACKEND_UNAVAILABLE,
    ErrorCode.BACKEND_TIMEOUT,
    ErrorCode.BACKEND_REJECTED,
    ErrorCode.BACKEND_MALFORMED,
)


class SavedJudging:
    """After `judge`, `problems` holds whatever kept the job from being whole."""

    def __init__(self, pipeline: Pipeline, saved: SavedSessions, evaluator: Evaluator | None, unsaved: Unsaved) -> None:
        self.pipeline = pipeline
        self.saved = saved
        self.problems: list[str] = []
        self._evaluator = evaluator
        self._unsaved = unsaved
        self._refused_in_a_row = 0
        self._ever_answered = False

    def of(self, saved: SavedSessions) -> "SavedJudging":
        """The same questions, put to other sessions."""
        return SavedJudging(self.pipeline, saved, self._evaluator, self._unsaved)

    def judge(self, advance: Callable[[int, int], None], *, purpose: Purpose = "traffic") -> Iterator[Judged]:
        """`advance` is told how many sessions are done, and of how many."""
        self._check_store()
        run = Run(self.pipeline, self._unsaved, purpose=purpose)
        works = checks.for_saved(self.saved, self.pipeline.config, self._evaluator)
        total = len(self.saved)
        done = 0
        for judged in run.judge(works):
            done += 1
            advance(done, total)
            yield judged
            if self._is_hopeless(judged):
                self.problems.append(f"stopped after {done} of {total} sessions, since the backend answers none")
                break
        self.problems += map(str, self.saved.problems)
        if not done and not self.problems:
            self.problems.append("the input holds no agent turn; `inspect` shows what is read (docs/traces.md)")
        if run.store_failure:
            problem = str(run.store_failure)
            if run.unsaved_count:
                problem += f"; {run.unsaved_count} records are on standard error instead, for `import`"
            self.problems.append(problem)

    def _check_store(self) -> None:
        """Raises StoreError before anything is paid for that could not be kept."""
        self.pipeline.store.settle([Offer("writable", {"checked": ""}, None)])

    def _is_hopeless(self, judged: Judged) -> bool:
        """An outage may end, so it is sat out once the backend has shown that it can answer."""
        codes = _LASTING if self._ever_answered else _LASTING + _PASSING
        if any(record.answers for record in judged.records):
            self._ever_answered = True
            self._refused_in_a_row = 0
        elif any(record.error_code in codes for record in judged.records):
            self._refused_in_a_row += 1
        return self._refused_in_a_row >= _REFUSED_SESSIONS
