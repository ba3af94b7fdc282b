"""Whether an LLM judge's verdict is a pass. It is worked out on reading, so stating labels later costs nothing."""

from collections.abc import Iterable, Iterator, Mapping

from decision_eval.agentcore.builtin_judges import BEST_VALUE, BUILTIN
from decision_eval.questions.cascade import Cascade
from decision_eval.records.review import Dimension, Review


def judge_passed(review: Review, cascade: Cascade) -> bool | None:
    """None if the verdict decides nothing. Of several dimensions, one that fails is enough, and all must pass."""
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


def label_problems(judge: str, scales: Mapping[str | None, tuple[str, ...]], cascade: Cascade) -> Iterator[str]:
    """What keeps an LLM judge's verdicts from being read as passes and failures. `scales` is as in `LlmJudge`."""
    for dimension, points in scales.items() or [(None, ())]:
        name = f"{judge}/{dimension}" if dimension else judge
        stated = cascade.labels_for(judge, dimension)
        choices = f" (it has {', '.join(points)})" if points else ""
        if stated is None and judge not in BEST_VALUE:
            yield f'{name} counts as neither pass nor fail; state its labels in [cascade.labels."{name}"]{choices}'
        elif stated and points and not _spellings(stated.passing) & _spellings(points):
            yield f"{name} can never pass: it has none of the labels in `pass`{choices}"
