"""One side of a comparison: a run, measured scenario by scenario."""

from collections.abc import Mapping, Sequence

import numpy as np

from decision_eval.analysis.comparison.measures import OVERALL, Reading, Yardstick, readings
from decision_eval.analysis.comparison.runs import Case
from decision_eval.analysis.stats import Estimate, Floats, rate


class Side:
    """Each array has a row for each scenario, which is the mean of that scenario's sessions."""

    def __init__(
        self, scenarios: Sequence[Sequence[Case]], yardsticks: Mapping[str, Yardstick], signs: Sequence[str]
    ) -> None:
        self._readings: list[list[dict[str, Reading]]] = []  # by scenario, session and measure
        scores, flagged, faults = [], [], []
        for cases in scenarios:
            sessions = [readings(case, yardsticks, signs) for case in cases]
            self._readings.append(sessions)
            scores.append(np.mean([_scores(session) for session in sessions], axis=0))
            flagged.append(np.mean([any(session[OVERALL].hits) for session in sessions]))
            faults.append(np.mean([sum(session[OVERALL].hits) for session in sessions]))
        self.scores: Floats = np.array(scores).round(9)  # a column for each measure, with OVERALL first
        self.flagged: Floats = np.array(flagged)  # whether any turn is flagged
        self.faults: Floats = np.array(faults)  # how many are

    def rate(self, measure: str) -> Estimate | None:
        hits: list[bool] = []
        scenario_of_each: list[str] = []
        for number, sessions in enumerate(self._readings):
            for session in sessions:
                hits += session[measure].hits
                scenario_of_each += [str(number)] * len(session[measure].hits)
        return rate(hits, scenario_of_each)


def _scores(by_measure: Mapping[str, Reading]) -> list[float]:
    return [reading.score for reading in by_measure.values()]
