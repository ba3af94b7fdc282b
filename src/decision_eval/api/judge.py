"""`Judge`: Python values in, results out."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from os import PathLike
from typing import Any

from decision_eval.api.awaiting import awaitable, on_a_thread
from decision_eval.api.exchange import call_session, turn_session
from decision_eval.api.objects import items_of, json_value
from decision_eval.backends import Backend
from decision_eval.base.errors import ConfigError, ErrorCode, InputError
from decision_eval.base.settings import Settings
from decision_eval.judging import checks
from decision_eval.judging.pipeline import Pipeline
from decision_eval.judging.run import Run
from decision_eval.questions.config import Evaluator
from decision_eval.records.record import Record
from decision_eval.records.result import Result
from decision_eval.sources.saved import SavedSessions
from decision_eval.state.targets import Target

_log = logging.getLogger("decision_eval")
Questions = str | Sequence[str] | None
Items = Iterable[object] | None  # one string or mapping is one item


class Judge:
    """Make one and keep it: it holds the connections, and may be shared between threads.

    An argument left out is read from its `DECISION_EVAL_*` variable. Wrong settings and unknown questions raise
    `ConfigError`, and an argument that cannot be read raises `InputError`. Whatever else stops a target from being
    judged comes back as a result with the outcome ERROR.

    Every method takes `questions`: an evaluator's name, or the names of questions. Questions that are named decide even
    if they are in shadow mode, so that a guard never passes for that reason.

    Every method has an awaitable form, such as `turn_async`.
    """

    def __init__(
        self,
        backend: str | Backend | None = None,
        *,
        base_url: str | None = None,
        model: str | None = None,
        api_key: str | None = None,
        config: str | PathLike[str] | None = None,
        store: str | PathLike[str] | None = None,
        state_tokens: int | None = None,
        window: int | None = None,
        timeout: float | None = None,
        concurrency: int | None = None,
        rate: float | None = None,
    ) -> None:
        settings = Settings.read(
            backend=backend if isinstance(backend, str) else None,
            base_url=base_url,
            model=model,
            api_key=api_key,
            config=config,
            store=store,
            state_tokens=state_tokens,
            window=window,
            timeout=timeout,
            concurrency=concurrency,
            rate=rate,
        )
        self._pipeline = Pipeline(settings, None if isinstance(backend, str) else backend)

    def turn(
        self,
        user: object,
        answer: object = None,
        *,
        context: Items = (),
        tool_calls: Items = (),
        system: object = None,
        history: Items = (),
        expected_response: object = None,
        assertions: Items = (),
        time: date | None = None,
        questions: Questions = None,
    ) -> Result:
        """Judge one exchange. Leave `answer` out for questions about the user's message alone; "" is an empty reply.

        `tool_calls` have `name`, `arguments` and `result`. `history` is the earlier chat messages, and is never judged.
        """
        evaluator = self._evaluator(questions, "turn")
        session = turn_session(
            user=user,
            answer=answer,
            context=context,
            tool_calls=tool_calls,
            system=system,
            history=history,
            expected_response=expected_response,
            assertions=assertions,
            time=time,
        )
        if not questions and session.turns[-1].tools:
            about_calls = self._evaluator(None, "tool_call").questions
            added = (question for question in about_calls if question not in evaluator.questions)
            evaluator = evaluator._replace(questions=(*evaluator.questions, *added))
        return self._one(checks.for_session(session, evaluator))

    def tool_call(
        self,
        name: str,
        arguments: object,
        *,
        user: object,
        description: str | None = None,
        context: Items = (),
        earlier_calls: Items = (),
        system: object = None,
        history: Items = (),
        time: date | None = None,
        questions: Questions = "tool_call",
    ) -> Result:
        """Judge a call before it runs. `history` may be the agent's own messages, up to and including this call."""
        evaluator = self._evaluator(questions, "tool_call")
        if any(question.level != "TOOL_CALL" for question in evaluator.questions):
            raise ConfigError("tool_call takes TOOL_CALL questions only; ask the others with turn")
        session = call_session(
            name=name,
            arguments=arguments,
            description=description,
            user=user,
            context=context,
            earlier_calls=earlier_calls,
            system=system,
            history=history,
            time=time,
        )
        target = Target(session, "TOOL_CALL", turn_index=0, call_index=len(session.turns[0].tools) - 1)
        asked = [checks.Check(target, question) for question in evaluator.questions]
        return self._one(checks.Work(session, evaluator, asked))

    def spans(self, spans: Iterable[Any], *, questions: Questions = None) -> list[Result]:
        """Judge OpenTelemetry SDK spans, or spans as dicts. There is a result for each session, and always one."""
        saved = SavedSessions(self._pipeline.config.file.keep_attributes)
        saved.add([_span(span, place) for span, place in items_of(spans, "spans")], "spans")
        return list(self._saved(saved, questions))

    def files(self, *paths: str | PathLike[str], questions: Questions = None) -> Iterator[Result]:
        """Judge saved sessions or rows, concurrently. There is a result for each, and for each unreadable input."""
        saved = SavedSessions(self._pipeline.config.file.keep_attributes)
        saved.read(map(str, paths))
        return self._saved(saved, questions)

    turn_async = awaitable(turn)
    tool_call_async = awaitable(tool_call)
    spans_async = awaitable(spans)

    async def files_async(self, *paths: str | PathLike[str], questions: Questions = None) -> list[Result]:
        """Like `files`, but a list."""
        return await on_a_thread(lambda: list(self.files(*paths, questions=questions)))

    def _evaluator(self, questions: Questions, default: str) -> Evaluator:
        names = questions or default
        if isinstance(names, str):
            return self._pipeline.config.evaluator(names)
        # Not composite, so that each question counts as asked for by name, and decides.
        return self._pipeline.config.listing(names)._replace(composite=False)

    def _one(self, work: checks.Work) -> Result:
        [judged] = Run(self._pipeline, _log_unsaved).judge([work])
        return judged.result()

    def _saved(self, saved: SavedSessions, questions: Questions) -> Iterator[Result]:
        chosen = self._evaluator(questions, "session") if questions else None
        works = checks.for_saved(saved, self._pipeline.config, chosen)
        empty = True
        for judged in Run(self._pipeline, _log_unsaved).judge(works):
            empty = False
            yield judged.result()
        problems = saved.problems
        if empty and not problems:
            problems = [InputError("there is no agent turn to judge", ErrorCode.NO_CONTENT)]
        for problem in problems:
            yield Result(outcome="ERROR", error_code=problem.code, explanation=str(problem))


def _span(span: Any, place: str) -> object:
    if not hasattr(span, "to_json"):
        return json_value(span, place)
    # The SDK's JSON does not say that a span lost attributes to its limit.
    return json.loads(span.to_json(None)) | {"droppedAttributesCount": getattr(span, "dropped_attributes", 0)}


def _log_unsaved(records: Sequence[Record]) -> None:
    for record in records:
        _log.error('{"unsaved_record":%s}', record.model_dump_json())
