"""People's labels, from sheets or rows, joined to the stored records that they are about."""

from decision_eval.analysis.labels.joining import Labelled, join, labelled_by_question
from decision_eval.analysis.labels.votes import votes_in

__all__ = ["Labelled", "join", "labelled_by_question", "votes_in"]
