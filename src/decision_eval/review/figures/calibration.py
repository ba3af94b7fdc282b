"""What `calibrate` makes of the labels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from decision_eval.analysis.calibrate import Calibrated, calibrate, items_of
from decision_eval.analysis.labels import Labelled
from decision_eval.analysis.promises import Demand
from decision_eval.review.figures.questions import label_charts


class CalibrationFigures(NamedTuple):
    title: str
    result: Calibrated
    charts: dict[str, str]


def calibration_figures(labelled: Mapping[str, Sequence[Labelled]]) -> list[CalibrationFigures]:
    found = []
    for title, own in labelled.items():
        if items := items_of(own):
            found.append(CalibrationFigures(title, calibrate(own, items, Demand()), label_charts(items)))
    return found
