"""Save the spans of a test run, a session for each scenario, as a file that `inspect`, `run` and `gate` read."""

import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

from decision_eval.base.errors import ConfigError

try:
    from decision_eval.integrations.providers import listen
    from decision_eval.integrations.scenarios import ROUTER, Scenario
    from decision_eval.integrations.strands_replies import save_replies
except ImportError as error:
    raise ImportError('capture needs the OpenTelemetry SDK; pip install "decision-eval[capture]"') from error
from decision_eval.integrations.span_file import SpanFile

MAX_NAME = 200  # readers cut ids and names at 256 characters, and a session's id adds to its scenario's name


class Capture:
    """One run of a suite, in one file. Make one for the run; it may be shared between threads and tasks.

    A file that exists is refused unless `replace` is set, so that two runs are never mixed and a baseline is not lost.
    The providers are the global ones unless they are given.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        version: str | None = None,
        replace: bool = False,
        tracer_provider: Any = None,
        logger_provider: Any = None,
    ) -> None:
        self._file = SpanFile(path, replace=replace)
        self._version = None if version is None else str(version)
        self._tracer_provider = tracer_provider
        self._logger_provider = logger_provider
        self._names: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def scenario(self, name: str) -> Iterator[str]:
        """Save what the agent does inside as one session, and give that session's id.

        `name` is the same in every run, and pairs this session with the baseline's.
        """
        # Not before now, so that a provider which the application sets while it is imported comes first.
        listen(self._tracer_provider, self._logger_provider)
        if "strands" in sys.modules:
            save_replies()
        self._claim(name)
        session_id = f"{name}-{uuid.uuid4().hex[:12]}"
        scenario = Scenario(name=name, session_id=session_id, version=self._version, file=self._file)
        try:
            with ROUTER.running(scenario):
                yield session_id
        except BaseException as error:
            if problem := scenario.problem():
                error.add_note(problem)
            raise
        if problem := scenario.problem():
            raise ConfigError(problem)

    def _claim(self, name: str) -> None:
        if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME:
            raise ConfigError(f"a scenario's name must be a string of 1 to {MAX_NAME} characters")
        with self._lock:
            if name in self._names:
                cure = "make a new Capture for a new run, or give each trial its own name"
                raise ConfigError(f"{self._file.path} already holds the scenario {name}; {cure}")
            self._names.add(name)
