"""A question's rows as arrays.

A million rows lie scattered in memory, so each pass over them is slow. They are read once, and figures use the arrays.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from decision_eval.analysis.rows import Row, Setup

Mask = NDArray[np.bool_]


class Columns(NamedTuple):
    """Each array has a value for each row."""

    setups: list[Setup]  # each once
    setup: NDArray[np.intp]  # an index into `setups`
    time: NDArray[np.float64]
    p_pass: NDArray[np.float64]  # negative if there is no score
    group: NDArray[np.object_]

    @property
    def size(self) -> int:
        return len(self.setup)

    def where(self, test: Callable[[Setup], bool]) -> Mask:
        return np.array([test(setup) for setup in self.setups], dtype=bool)[self.setup]

    def only(self, mask: Mask) -> "Columns":
        return Columns(self.setups, self.setup[mask], self.time[mask], self.p_pass[mask], self.group[mask])

    def scored(self) -> "Columns":
        return self.only(self.p_pass >= 0)

    def by_model(self) -> "Columns":
        return self.only((self.p_pass >= 0) & self.where(lambda setup: not setup.in_code))

    def counts(self) -> Counter[Setup]:
        """How many of the rows have each setup."""
        found: Counter[Setup] = Counter()
        for index, count in enumerate(np.bincount(self.setup).tolist()):
            if count:
                found[self.setups[index]] += count
        return found


def columns_of(rows: Sequence[Row]) -> Columns:
    setups: list[Setup] = []
    indices: dict[int, int] = {}  # by identity: rows share their setups, which are slow to hash
    setup, time, p_pass, group = [], [], [], []
    for row in rows:
        identity = id(row.setup)
        if identity not in indices:
            indices[identity] = len(setups)
            setups.append(row.setup)
        setup.append(indices[identity])
        time.append(row.time)
        p_pass.append(row.p_pass)
        group.append(row.group)
    return Columns(setups, np.array(setup), np.array(time), np.array(p_pass), np.array(group, dtype=object))
