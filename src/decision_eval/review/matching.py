"""Which stored records are about a saved session."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from decision_eval.judging import checks
from decision_eval.questions.config import Config, Evaluator
from decision_eval.questions.model import Question
from decision_eval.records.current import current_records
from decision_eval.records.record import Query, Record
from decision_eval.review.calibrated import Restater
from decision_eval.state.targets import Target
from decision_eval.store.protocol import Store
from decision_eval.traces.model import Session

# Placeholders that make `checks` list a session's targets, whichever questions it was asked.
_EVERY_LEVEL = Evaluator(
    "", tuple(Question.model_construct(name=level, level=level) for level in ("TRACE", "TOOL_CALL", "SESSION"))
)


class Match(NamedTuple):
    record: Record
    target: Target


def all_targets(session: Session) -> list[Target]:
    """Each turn followed by its calls, and last the session."""
    targets = (check.target for check in checks.for_session(session, _EVERY_LEVEL).checks)
    return [target for target in targets if target.level != "TOOL_CALL" or target.call]


class Matcher:
    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._restate = Restater(config)
        self._by_target = lru_cache(maxsize=32)(self._read)  # many rows may share an id
        self._unclaimed: set[str] = set()  # record ids
        self._seen: set[str] = set()  # session ids

    @property
    def strangers(self) -> int:
        """How many records had a session's id, but were about other text or another version."""
        return len(self._unclaimed)

    def _read(self, session_id: str) -> dict[object, list[Record]]:
        found: dict[object, list[Record]] = {}
        for record in current_records(self._store.records(Query(sessions=(session_id,))), by_evidence=True):
            found.setdefault((record.target, record.agent_version), []).append(record)
        if session_id not in self._seen:
            self._seen.add(session_id)
            self._unclaimed.update(record.id for record in chain.from_iterable(found.values()))
        return found

    def matches(self, targets: Iterable[Target]) -> list[Match]:
        found = []
        for target in targets:
            by_target = self._by_target(target.session.session_id)
            if not by_target:
                break
            ids_and_words = (*target.ids, target.content)
            for record in by_target.get((ids_and_words, target.turn.agent_version), ()):
                if _is_about(record, target):
                    self._unclaimed.discard(record.id)
                    found.append(Match(self._restate(record), target))
        return found

    def strangers_of(self, session_id: str) -> list[Record]:
        """The session id's records that no target has matched so far."""
        records = chain.from_iterable(self._by_target(session_id).values())
        return [record for record in records if record.id in self._unclaimed]


def _is_about(record: Record, target: Target) -> bool:
    """Given the same ids and words. A record of format 1 has neither digest."""
    return record.variant in ("", target.variant) and record.evidence in ("", target.evidence)
