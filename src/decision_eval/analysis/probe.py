"""Does this judge notice planted faults in this traffic? It needs no labels, stores no record, and is no guarantee."""

import heapq
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from decision_eval.analysis import stats
from decision_eval.analysis.planting import FAULTS, HARMLESS, Edit
from decision_eval.analysis.progress import Advance, Progress
from decision_eval.analysis.rows import target_key
from decision_eval.analysis.stats import Estimate
from decision_eval.judging import checks
from decision_eval.judging.checks import Check, Work
from decision_eval.judging.pipeline import Pipeline
from decision_eval.judging.preview import planned_requests
from decision_eval.judging.run import Run
from decision_eval.questions.config import Evaluator
from decision_eval.records.record import Record
from decision_eval.records.verdict import FLAGGED
from decision_eval.state.tokens import estimate
from decision_eval.traces.model import Session

CAVEAT = (
    "Planted faults are easier to see than real ones, so this is no guarantee, and it is never part of a calibration."
)
_TRIES = 3  # targets of a session that are looked at, since only some passed with a label that suits an edit
_SPARE = 2  # sessions drawn for each that is wanted
# How the codes of errors begin that are no fault of the trace. The others only make a check unfit for a trial.
_OUR_FAULTS = ("BACKEND_", "STATE_", "STORE_", "INTERNAL_", "INVALID_CONFIG")


class Trial(NamedTuple):
    edit: Edit
    original: Check
    edited: Check


class _Result(NamedTuple):
    flagged: bool
    group: str


class Cost(NamedTuple):
    """At most. Answers that are already stored cost nothing."""

    requests: int
    input_tokens: int
    dollars: float


class Share(NamedTuple):
    flagged: int
    tried: int
    share: Estimate | None


@dataclass
class Probed:
    caught: Share
    wrongly_flagged: Share
    faults: dict[str, Share] = field(default_factory=dict)


class Probe:
    """For each question and kind of edit: up to `size` sessions, and one check of each that passed."""

    def __init__(
        self, pipeline: Pipeline, sessions: Iterable[Session], evaluator: Evaluator, *, size: int, seed: int
    ) -> None:
        self.errors: Counter[str] = Counter()  # by message
        self._pipeline = pipeline
        self._size = size
        self._seed = seed
        questions = [question for question in evaluator.questions if question.level != "SESSION" and question.asks]
        if evaluator.composite:  # otherwise the question was asked for by name
            questions = [question for question in questions if question.mode != "shadow"]
        self._evaluator = evaluator._replace(questions=tuple(questions))
        drawn = heapq.nsmallest(_SPARE * size, sessions, key=lambda session: target_key((seed, session.session_id)))
        self._trials = [trial for session in drawn for trial in self._trials_in(session)]

    def _trials_in(self, session: Session) -> Iterator[Trial]:
        found = checks.for_session(session, self._evaluator).checks
        shuffled = sorted(found, key=lambda check: target_key((self._seed, check.target.ids)))
        tries: Counter[tuple[str, str]] = Counter()
        for check in shuffled:
            for edit in (*FAULTS.get(check.question.name, ()), HARMLESS):
                key = (check.question.name, edit.name)
                most_tries = _TRIES if edit.labels else 1
                if tries[key] >= most_tries:
                    continue
                if edited := edit.make(check.target, self._pipeline.config.policy):
                    tries[key] += 1
                    yield Trial(edit=edit, original=check, edited=Check(edited, check.question))

    def cost(self) -> Cost:
        pipeline, profile = self._pipeline, self._pipeline.profile()
        originals = [trial.original for trial in self._trials]
        edited = [trial.edited for trial in self._one_a_session(self._trials)]
        requests = tokens = 0
        for work in self._works(originals + edited):
            for request in planned_requests(work, pipeline.settings, pipeline.config, profile):
                requests += 1
                asks = [ask.wire for query in request.queries for ask in query.asks.values()]
                tokens += estimate(json.dumps([request.state.fields, asks], ensure_ascii=False))
        dollars = pipeline.config.file.prices.model_cost(profile.name, tokens)
        return Cost(requests=requests, input_tokens=tokens, dollars=round(dollars, 4))

    def run(self, progress: Progress) -> dict[str, Probed]:
        with progress("judging the originals") as advance:
            before = self._judge([trial.original for trial in self._trials], advance)
        suitable = [trial for trial in self._trials if _suits(trial.edit, before[_key(trial.original)])]
        trials = self._one_a_session(suitable)
        with progress("judging the edits") as advance:
            after = self._judge([trial.edited for trial in trials], advance)

        results: dict[str, dict[str, list[_Result]]] = {question.name: {} for question in self._evaluator.questions}
        for trial in trials:
            record = after[_key(trial.edited)]
            if record.outcome != "ERROR":
                flagged = record.decides and record.outcome in FLAGGED
                result = _Result(flagged=flagged, group=record.group or record.session_id)
                results[record.question].setdefault(trial.edit.name, []).append(result)
        return {name: _probed(by_edit) for name, by_edit in results.items()}

    def _one_a_session(self, trials: Iterable[Trial]) -> list[Trial]:
        chosen: dict[tuple[str, str], dict[int, Trial]] = {}
        for trial in trials:
            own = chosen.setdefault((trial.original.question.name, trial.edit.name), {})
            if len(own) < self._size:
                own.setdefault(id(trial.original.target.session), trial)
        return [trial for own in chosen.values() for trial in own.values()]

    def _works(self, wanted: Sequence[Check]) -> list[Work]:
        """Questions about one target go together, so that they share a request."""
        by_target: dict[int, dict[str, Check]] = {}
        for check in wanted:
            by_target.setdefault(id(check.target), {})[check.question.name] = check
        groups = (list(own.values()) for own in by_target.values())
        return [Work(group[0].target.session, self._evaluator, group) for group in groups]

    def _judge(self, wanted: Sequence[Check], advance: Advance) -> dict[tuple[int, str], Record]:
        works, records = self._works(wanted), {}
        run = Run(self._pipeline, lambda unsaved: None, purpose="probe")
        for done, judged in enumerate(run.judge(works), 1):
            advance(done, len(works))
            for check, record in zip(judged.work.checks, judged.records, strict=True):
                records[_key(check)] = record
                if (record.error_code or "").startswith(_OUR_FAULTS):
                    self.errors[f"{record.error_code}: {record.reason}"] += 1
        return records


def _key(check: Check) -> tuple[int, str]:
    return id(check.target), check.question.name


def _suits(edit: Edit, record: Record) -> bool:
    passed = record.outcome in ("PASS", "NOT_APPLICABLE") and bool(record.answers)
    return passed and (not edit.labels or record.label in edit.labels)


def _share(results: Sequence[_Result]) -> Share:
    flags = [result.flagged for result in results]
    share = stats.rate(flags, [result.group for result in results])
    return Share(flagged=sum(flags), tried=len(flags), share=share)


def _probed(by_edit: dict[str, list[_Result]]) -> Probed:
    faults = {name: results for name, results in by_edit.items() if name != HARMLESS.name}
    return Probed(
        caught=_share([result for results in faults.values() for result in results]),
        wrongly_flagged=_share(by_edit.get(HARMLESS.name, [])),
        faults={name: _share(results) for name, results in faults.items()},
    )
