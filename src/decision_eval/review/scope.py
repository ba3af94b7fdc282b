"""What the user asked to see."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from decision_eval.questions.config import Config
from decision_eval.records.record import Query, Record
from decision_eval.store.protocol import Store


@dataclass(frozen=True, kw_only=True)
class Scope:
    config: Config
    store: Store
    query: Query = field(default_factory=Query)
    questions: Sequence[str] = ()

    @property
    def limits(self) -> list[str]:
        """In words, since a page must say that it does not cover everything."""
        found = []
        if self.questions:
            found.append(f"only {', '.join(self.questions)}")
        if self.query.sessions:
            found.append("only the sessions chosen")
        for word, time in (("from", self.query.since), ("before", self.query.until)):
            if time:
                found.append(f"only {word} {time[:10]} {time[11:16]} UTC")
        return found

    def holds(self, record: Record) -> bool:
        if self.questions:
            names = (record.question, self.config.title(record.question, record.level))
            if not any(name in self.questions for name in names):
                return False
        return self.query.covers(record.time)
