"""Reading and working out figures in the background, so that no page waits for them.

Ten thousand sessions take longer to read than anyone should wait. Those read so far are shown as such.
"""

import gc
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from decision_eval.base.errors import DecisionEvalError, unexpected
from decision_eval.review.figures.calibration import CalibrationFigures, calibration_figures
from decision_eval.review.figures.changes import Changes, changes_from
from decision_eval.review.figures.judges import Judges, judges_in
from decision_eval.review.figures.overview import Overview, overview_of
from decision_eval.review.figures.questions import QuestionFigures, question_figures
from decision_eval.review.label_file import LabelFile
from decision_eval.review.labelling import Labelling, Labels
from decision_eval.review.queue import Queue
from decision_eval.review.reading import Reader
from decision_eval.review.recorded import read_baseline
from decision_eval.review.rendering import compile_templates
from decision_eval.review.run import Run
from decision_eval.review.scope import Scope
from decision_eval.review.search import Search

_NEVER = 2**30
_FIRST_SHOWN = 100  # sessions
_GROWTH = 4  # between one showing and the next, so that all of them cost little more than the last


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the command was given."""

    paths: Sequence[str]
    scope: Scope
    labels: Path
    baseline: str | None = None
    seed: int = 0
    flags: Sequence[str] = ()  # that `calibrate` needs too, such as --store


class Shown(NamedTuple):
    run: Run
    overview: Overview
    search: Search
    judges: Judges


class Loading:
    """Each part is None until it is ready."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.progress = (0, 0)  # sessions read, and of how many
        self.shown: Shown | None = None
        self.queue: Queue | None = None
        self.labelling: Labelling | None = None
        self.changes: Changes | None = None
        self.questions: dict[str, QuestionFigures] | None = None
        self.error: DecisionEvalError | None = None
        self.done = threading.Event()
        self.tell: Callable[[str], None] = lambda message: None
        self._file = LabelFile(request.labels)
        self._worker = ThreadPoolExecutor(1)
        self._calibration_of = lru_cache(maxsize=1)(self._begin_calibration)

    def start(self) -> None:
        threading.Thread(target=self._load_beside_pages, daemon=True).start()

    def _load_beside_pages(self) -> None:
        """A full collection of garbage would walk every row, and hold up a page for as long."""
        young, middle, full = gc.get_threshold()
        gc.set_threshold(young, middle, _NEVER)
        self.load()
        gc.freeze()
        gc.set_threshold(young, middle, full)

    def load(self) -> None:
        try:
            self._load()
        except Exception as error:  # a thread has no caller; the pages and the terminal show it
            self.error = unexpected(error)
            self.tell(f"error: {self.error}")
        finally:
            self.done.set()

    def calibration(self, labels: Labels) -> Future[list[CalibrationFigures]]:
        """Begun once for each state of the labels."""
        return self._calibration_of(labels)

    def _begin_calibration(self, labels: Labels) -> Future[list[CalibrationFigures]]:
        return self._worker.submit(calibration_figures, labels.by_question)

    def _load(self) -> None:
        request = self.request
        compile_templates()
        run = self._read_sessions()
        self.queue = Queue(run, named=bool(request.scope.questions), seed=request.seed)
        labelling = Labelling(self._file, run)
        try:
            labelled = labelling.labels().by_question
        except DecisionEvalError:  # the labelling pages say why, and the others do without
            labelled = {}
        self.labelling = labelling
        if request.baseline:
            self.changes = changes_from(read_baseline(request.baseline, request.scope), run)
        self.questions = question_figures(run, labelled)

    def _read_sessions(self) -> Run:
        reader = Reader(self.request.paths, self.request.scope, searchable=True)
        due = _FIRST_SHOWN
        for done, total in reader.steps():
            self.progress = (done, total)
            if done >= due and done < total / 2:  # past halfway, the whole run is soon there
                self._show(reader.so_far())
                due *= _GROWTH
        run = reader.finished()
        self._show(run)
        return run

    def _show(self, run: Run) -> None:
        self.shown = Shown(run, overview_of(run), Search(run), judges_in(run))
