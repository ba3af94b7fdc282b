"""Whether two runs were judged alike. If they were not, a difference between them says nothing about the agent."""

from collections.abc import Sequence

from decision_eval.analysis.comparison.measures import SIGNS
from decision_eval.analysis.rows import Row, Rows

_CURE = "give the baseline's saved sessions as --baseline, or make its records again"


def mismatches(before: Rows, after: Rows) -> list[str]:
    """For the questions that decide, and those that a sign of trouble is read from."""
    deciding = [title for title, own in after.items() if own[0].setup.enforced]
    if not any(_has_verdict(before.get(title, ())) for title in deciding):
        return [f"the baseline holds no verdict on these questions; {_CURE}"]
    for_signs = {sign.question for sign in SIGNS.values()}
    had_calls = any(_has_calls(own) for own in before.values())
    problems = []
    for title, own in after.items():
        then, now = _judges(before.get(title, ())), _judges(own)
        if not now or (title not in deciding and title not in for_signs):
            continue
        had_nothing_to_judge = own[0].setup.level == "TOOL_CALL" and not had_calls
        if title not in before and not had_nothing_to_judge:
            problems.append(f"the baseline lacks {title}; {_CURE}")
        elif then and then != now:
            problems.append(f"the baseline asked {title} of another model or in other words; {_CURE}")
    return problems


def comparable_signs(before: Rows, after: Rows) -> list[str]:
    """The signs of trouble that need no question, or whose question a model answered in both runs."""

    def is_answered(question: str) -> bool:
        return bool(_judges(before.get(question, ())) and _judges(after.get(question, ())))

    return [name for name, sign in SIGNS.items() if sign.question is None or is_answered(sign.question)]


def _judges(rows: Sequence[Row]) -> set[tuple[str | None, str]]:
    return {(row.setup.model, row.setup.fingerprint) for row in rows if row.by_model}


def _has_verdict(rows: Sequence[Row]) -> bool:
    return any(row.scored for row in rows)


def _has_calls(rows: Sequence[Row]) -> bool:
    return any(row.place.calls for row in rows)
