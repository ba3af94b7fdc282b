"""Measuring a question against labels, and choosing its thresholds. No model is called."""

from decision_eval.analysis.calibrate.fitting import calibrate
from decision_eval.analysis.calibrate.items import LabelledItem, items_of, rates
from decision_eval.analysis.calibrate.result import Calibrated

__all__ = ["Calibrated", "LabelledItem", "calibrate", "items_of", "rates"]
