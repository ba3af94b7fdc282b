"""What judging needs, made once: the configuration, the backend and the store."""

import math
from functools import partial

from decision_eval.backends import Backend, Profile, open_backend
from decision_eval.base.deadline import Deadline, within
from decision_eval.base.errors import BackendTimeout
from decision_eval.base.settings import Settings
from decision_eval.judging.posing import Posed, pose
from decision_eval.questions.config import Config
from decision_eval.questions.model import Question
from decision_eval.store import open_store
from decision_eval.store.protocol import Store

_DESCRIBE_SECONDS = 45  # a Decider on Lambda can take 30 to start
_GRACE = 0.05  # a backend that keeps to its deadline gives the better message


class Pipeline:
    """It holds the connection pools. Each batch of work is a `Run` on it."""

    def __init__(self, settings: Settings, backend: Backend | None = None) -> None:
        self.settings = settings
        self.config = Config.load(settings.config)
        self.backend = backend or open_backend(settings, self.config)
        self.store: Store = open_store(settings.store, self.config.file.retention_days)
        self._posed: dict[tuple[str, str, Profile], Posed] = {}

    def profile(self, limit: float = math.inf) -> Profile:
        deadline = Deadline(self.settings.timeout or _DESCRIBE_SECONDS, limit)
        try:
            return within(deadline.remaining() + _GRACE, partial(self.backend.describe, deadline))
        except TimeoutError:
            raise BackendTimeout from None

    def pose(self, question: Question, profile: Profile) -> Posed:
        key = (*question.key, profile)
        if key not in self._posed:
            self._posed[key] = pose(question, profile, self.config.policy, self.settings.state_tokens)
        return self._posed[key]
