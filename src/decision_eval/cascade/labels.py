"""Whether an LLM judge's verdict is a pass. It is worked out on reading, so stating labels later costs nothing."""

import re
from collections.abc import Iterable, Iterator

from decision_eval.agentcore.builtin_judges import BEST_VALUE, BUILTIN
from decision_eval.questions.cascade import Cascade, JudgeLabels
from decision_eval.records.review import Dimension, Review, Scales

_ZERO_TO_ONE = re.compile(r"0|0\.\d+|1")


def judge_passed(review: Review, cascade: Cascade) -> bool | None:
    """None if the verdict decides nothing. Of several dimensions, one that fails is enough, and all must pass."""
    if any(label_mistakes(review.judge, review.scales, cascade)):
        return None
    # The service may spell a built-in's labels otherwise than we do. Where it did not, the stated one is at fault.
    if _is_builtin_label(review.judge, review.label) and _strays_of_builtin(review.judge, cascade):
        return None
    verdicts = [_passed(review.judge, result, cascade) for result in review.dimensions or (review,)]
    if False in verdicts:
        return False
    return None if None in verdicts else True


def _passed(judge: str, result: Review | Dimension, cascade: Cascade) -> bool | None:
    """By the labels that the user stated, or else by what is known of a built-in judge."""
    said = _spellings([result.label] if result.label else [])
    if result.value is not None:
        said.add(f"{result.value:g}")
    if result.error_code or not said:
        return None
    dimension = result.name if isinstance(result, Dimension) else None
    if stated := cascade.labels_for(judge, dimension):
        if said & _spellings(stated.passing):
            return True
        if stated.failing is None or said & _spellings(stated.failing):
            return False
        return None
    if builtin := BUILTIN.get(judge):
        if said & _spellings(builtin.passing):
            return True
        if said & _spellings(builtin.failing):
            return False
    if judge in BEST_VALUE and result.value is not None and result.value != 0.5:
        return abs(result.value - BEST_VALUE[judge]) < 0.5
    return None


def _spellings(labels: Iterable[str]) -> set[str]:
    return {" ".join(label.replace("_", " ").casefold().split()) for label in labels}


def label_mistakes(judge: str, scales: Scales, cascade: Cascade) -> Iterator[str]:
    """Stated labels that do not fit the LLM judge's scale. Verdicts that were read by them would be wrong."""
    points_by_table: dict[str, list[str]] = {}  # one table may serve dimensions with different scales
    for dimension, points in scales.items():
        name = _name(judge, dimension)
        points_by_table.setdefault(name if name in cascade.labels else judge, []).extend(points)
        stated = cascade.labels_for(judge, dimension)
        if stated and not _spellings(stated.passing) & _spellings(points):
            cure = f"in [cascade.labels], choose from {_listed(points)}"
            yield f"{name} can never pass: `pass` has only {_listed(stated.passing)}; {cure}"
            return
    has_dimensions = any(scales)
    for table, stated in cascade.labels.items():
        if known := points_by_table.get(table):
            if strays := _strays(stated, known):
                cure = f'in [cascade.labels."{table}"], choose from {_listed(known)}'
                yield f"{judge} never gives {_listed(strays)}; {cure}"
        elif has_dimensions and table.startswith(f"{judge}/"):
            yield f'[cascade.labels."{table}"] names no dimension of {judge}; choose from {_listed(scales)}'


def label_doubts(judge: str, scales: Scales, cascade: Cascade) -> Iterator[str]:
    """What may leave an LLM judge's verdicts undecided until the labels are stated, which can be done afterwards."""
    for dimension, points in scales.items() or [("", ())]:
        if cascade.labels_for(judge, dimension) is None and judge not in BEST_VALUE:
            name = _name(judge, dimension)
            choices = f" (it has {_listed(points)})" if points else ""
            yield f'{name} counts as neither pass nor fail; state its labels in [cascade.labels."{name}"]{choices}'
    if strays := _strays_of_builtin(judge, cascade):
        cure = f'in [cascade.labels."{judge}"], choose from {_listed(BUILTIN[judge].labels)}'
        yield f"{judge} is not known to give {_listed(strays)}; {cure}"


def _is_builtin_label(judge: str, label: str | None) -> bool:
    return judge in BUILTIN and _spellings([label or ""]) <= _spellings(BUILTIN[judge].labels)


def _strays_of_builtin(judge: str, cascade: Cascade) -> list[str]:
    builtin, stated = BUILTIN.get(judge), cascade.labels.get(judge)
    if not (builtin and builtin.labels and stated):
        return []
    return [label for label in _strays(stated, builtin.labels) if not _ZERO_TO_ONE.fullmatch(label)]


def _strays(stated: JudgeLabels, points: Iterable[str]) -> list[str]:
    known = _spellings(points)
    return [label for label in (*stated.passing, *(stated.failing or ())) if not _spellings([label]) <= known]


def _name(judge: str, dimension: str) -> str:
    return f"{judge}/{dimension}" if dimension else judge


def _listed(labels: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(labels))
