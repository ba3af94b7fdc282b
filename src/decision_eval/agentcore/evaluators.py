"""What an LLM judge is, from AgentCore's GetEvaluator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from decision_eval.agentcore.builtin_judges import BUILTIN
from decision_eval.base import aws
from decision_eval.base.errors import ServiceError
from decision_eval.records.review import TOO_MANY_RESULTS, Review, Scales
from decision_eval.state.targets import Level

MAX_RESULTS = 10  # Evaluate returns no more than this, without saying so


class LlmJudge(NamedTuple):
    id: str
    level: Level
    scales: Scales  # empty unless AgentCore says
    dimensions: tuple[str, ...] | None  # empty if it gives one result for a target; None until that is known
    needs_a_skill: bool  # it gives no result for a call that loaded none

    @property
    def results_a_target(self) -> int:
        return len(self.dimensions) if self.dimensions else 1

    @property
    def targets_a_call(self) -> int:
        if self.dimensions is None:
            return 1
        return max(1, MAX_RESULTS // self.results_a_target)

    def having_given(self, reviews: Sequence[Review]) -> "LlmJudge":
        """The same judge, with what its answers show of its dimensions."""
        if any(review.error_code == TOO_MANY_RESULTS for review in reviews):
            return self._replace(dimensions=None)
        whole = [review for review in reviews if review.status == "done"]
        if not whole:
            return self
        names = {dimension.name for review in whole for dimension in review.dimensions}
        return self._replace(dimensions=tuple(sorted(names)))


def look_up(judge_id: str) -> LlmJudge:
    if builtin := BUILTIN.get(judge_id):
        needs_a_skill = judge_id.startswith("Builtin.Skill")
        return LlmJudge(judge_id, builtin.level, scales={}, dimensions=(), needs_a_skill=needs_a_skill)
    with aws.translated(ServiceError, f"LLM judge {judge_id}"):
        evaluator = aws.client("bedrock-agentcore-control").get_evaluator(evaluatorId=judge_id)
    config = evaluator.get("evaluatorConfig", {})
    base = config.get("derived", {}).get("baseEvaluatorId", judge_id)
    scale = config.get("llmAsAJudge", {}).get("ratingScale", {})
    scales = {
        each["dimensionName"]: _points(each["dimensionRatingScale"]) for each in scale.get("multiDimensional", ())
    }
    dimensions = tuple(scales) or None
    if points := _points(scale):
        scales[""] = points
    needs_a_skill = base.startswith("Builtin.Skill")
    return LlmJudge(judge_id, evaluator["level"], scales=scales, dimensions=dimensions, needs_a_skill=needs_a_skill)


def _points(scale: dict[str, Any]) -> tuple[str, ...]:
    numerical = scale.get("numerical", ())
    labels = [point["label"] for point in (*numerical, *scale.get("categorical", ()))]
    return (*labels, *(f"{point['value']:g}" for point in numerical))
