"""What a calibration lacks, and what would bring it, in words."""

import math

from decision_eval.analysis.calibrate.result import Calibrated
from decision_eval.analysis.promises import Demand
from decision_eval.questions.model import Question


def warnings(result: Calibrated, question: Question, demand: Demand, *, by_chance: bool) -> list[str]:
    found = []
    if result.earlier_wording:
        found.append("These figures are for an earlier wording of the question; `run` the sessions again.")
    shortages = _shortages(result, question, demand)
    found += shortages
    if by_chance:
        found.append("The judge is no better than chance on these labels, so no threshold is usable.")
    elif result.pass_at is None and not shortages:
        found.append("No pass_at keeps the promise and lets a good item pass: the judge is sure of too many bad items.")
    if more := result.more_labels_needed["good"]:
        good_kinds = ", ".join(question.passing + question.not_applicable)
        found.append(f"Too few labels for fail_at: it needs {more} more good items ({good_kinds}).")
    elif result.fail_at is None and not by_chance and not question.routing:
        found.append("No fail_at keeps the promise: the judge is far off on too many good items.")
    uncertain = result.all_items.review
    if uncertain and uncertain.value > 0.5 and (result.pass_at or result.fail_at):
        found.append(f"These thresholds would leave most traffic UNCERTAIN ({uncertain.value:.0%}).")
    if result.left_out:
        found.append(f"{result.left_out} items have no probabilities from this model and wording; `run` them again.")
    return found


def _shortages(result: Calibrated, question: Question, demand: Demand) -> list[str]:
    """How many more labels `pass_at` needs."""
    needed, found = result.more_labels_needed, []
    bad_kinds = ", ".join(question.fail + question.review) or "misrouted"
    more_bad = f"{needed['bad']} more bad items ({bad_kinds})"
    if bad_so_far := sum(result.independent.bad):
        sessions = math.ceil(needed["bad"] * result.independent.items / bad_so_far)
        more_bad += f", which at this rate take about {sessions} more sessions"
    more_any = f"{needed['any']} more items of any kind"
    if result.max_escape is not None and needed["any"]:
        either = f"{more_any}, or {more_bad}" if demand.max_escape is None else more_any
        found.append(f"Too few labels for pass_at: it needs {either}. Each must be from a session of its own.")
    if result.max_false_pass is not None and needed["bad"]:
        found.append(f"Too few labels for pass_at: it needs {more_bad}. Each must be from a session of its own.")
    return found
