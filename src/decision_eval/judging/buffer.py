"""Records can wait to be written together: their answers are already stored, so a killed run remakes them for free."""

import time
from collections.abc import Callable, Sequence

from decision_eval.records.record import Record

MOST_RECORDS = 100
MOST_SECONDS = 1.0


class RecordBuffer:
    def __init__(self, write: Callable[[Sequence[Record]], None], clock: Callable[[], float] = time.monotonic) -> None:
        self._write = write
        self._clock = clock
        self._records: list[Record] = []
        self._written_at = clock()

    def add(self, record: Record) -> None:
        self._records.append(record)

    def flush_if_due(self) -> None:
        if len(self._records) >= MOST_RECORDS or self._clock() > self._written_at + MOST_SECONDS:
            self.flush()

    def flush(self) -> None:
        records, self._records = self._records, []
        self._written_at = self._clock()
        self._write(records)
