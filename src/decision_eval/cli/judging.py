"""Judging saved sessions, as `run` and `gate` both do."""

import sys
from collections.abc import Iterator, Sequence

from decision_eval import checks
from decision_eval.cli.output import progress, warn
from decision_eval.errors import ConfigError
from decision_eval.pipeline import Judged, Pipeline
from decision_eval.questions.config import Config, Evaluator
from decision_eval.settings import Settings
from decision_eval.store.record import Record
from decision_eval.traces.saved import SavedSessions


def chosen(config: Config, questions: Sequence[str] | None, evaluator: str | None) -> Evaluator | None:
    if questions and evaluator:
        raise ConfigError("give --question or --evaluator, not both")
    if questions:
        listed = config.listing(questions)
        return listed._replace(composite=len(set(questions)) > 1)
    return config.evaluator(evaluator) if evaluator else None


def read_saved(paths: Sequence[str], config: Config) -> SavedSessions:
    saved = SavedSessions(config.file.keep_attributes).read(paths)
    if saved.ignored:
        warn(f"note: passed over {len(saved.ignored)} files that hold no spans or rows, such as {saved.ignored[0]}")
    return saved


class Judging:
    """After `judge`, `problems` holds whatever kept the job from being whole."""

    def __init__(
        self, settings: Settings, paths: Sequence[str], questions: Sequence[str] | None, evaluator: str | None
    ) -> None:
        self.pipeline = Pipeline(settings)
        self.problems: list[str] = []
        self.ignored: list[str] = []
        self._chosen = chosen(self.pipeline.config, questions, evaluator)
        self._paths = paths

    def judge(self, *, candidate: bool = False) -> Iterator[Judged]:
        saved = read_saved(self._paths, self.pipeline.config)
        run, done = self.pipeline.run(_print_unsaved, candidate=candidate), 0
        with progress("judging", len(saved)) as advance:
            for done, judged in enumerate(run.judge(checks.for_saved(saved, self.pipeline.config, self._chosen)), 1):
                advance(done, None)
                yield judged
        self.ignored = saved.ignored
        self.problems += map(str, saved.problems)
        if not done and not self.problems:
            self.problems.append("the input holds no agent turn; `inspect` shows what is read (docs/traces.md)")
        if run.store_failure:
            rescue = f"; {run.unsaved_count} records are on standard error instead, for `import`" * bool(
                run.unsaved_count
            )
            self.problems.append(f"{run.store_failure}{rescue}")


def _print_unsaved(records: Sequence[Record]) -> None:
    for record in records:
        print(f'{{"unsaved_record":{record.model_dump_json()}}}', file=sys.stderr)
