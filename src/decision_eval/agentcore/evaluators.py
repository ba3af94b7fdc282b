"""What an LLM judge is, from AgentCore's GetEvaluator."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from decision_eval.agentcore.builtin_judges import BUILTIN
from decision_eval.base import aws
from decision_eval.base.errors import ServiceError
from decision_eval.state.targets import Level

_MAX_RESULTS = 10  # Evaluate returns no more than this, without saying so


class LlmJudge(NamedTuple):
    id: str
    level: Level
    # The labels and values that it can give, where AgentCore says: by dimension, or under None if it has none.
    scales: Mapping[str | None, tuple[str, ...]] = {}
    needs_a_skill: bool = False  # it gives no result for a call that loaded none

    @property
    def dimensions(self) -> list[str]:
        return [name for name in self.scales if name]

    @property
    def targets_a_call(self) -> int:
        return max(1, _MAX_RESULTS // max(1, len(self.dimensions)))


def look_up(judge_id: str) -> LlmJudge:
    if builtin := BUILTIN.get(judge_id):
        return LlmJudge(judge_id, builtin.level, needs_a_skill=judge_id.startswith("Builtin.Skill"))
    with aws.translated(ServiceError, f"LLM judge {judge_id}"):
        evaluator = aws.client("bedrock-agentcore-control").get_evaluator(evaluatorId=judge_id)
    config = evaluator.get("evaluatorConfig", {})
    base = config.get("derived", {}).get("baseEvaluatorId", judge_id)
    scale = config.get("llmAsAJudge", {}).get("ratingScale", {})
    scales = {
        each["dimensionName"]: _points(each["dimensionRatingScale"]) for each in scale.get("multiDimensional", ())
    }
    if points := _points(scale):
        scales[None] = points
    return LlmJudge(judge_id, evaluator["level"], scales, needs_a_skill=base.startswith("Builtin.Skill"))


def _points(scale: dict[str, Any]) -> tuple[str, ...]:
    numerical = scale.get("numerical", ())
    labels = [point["label"] for point in (*numerical, *scale.get("categorical", ()))]
    return (*labels, *(f"{point['value']:g}" for point in numerical))
