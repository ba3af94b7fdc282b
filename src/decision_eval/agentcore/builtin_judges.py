"""AgentCore's built-in LLM judges: the level that each works at, and what its labels mean."""

from typing import NamedTuple

from decision_eval.state.targets import Level


class Builtin(NamedTuple):
    level: Level
    passing: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    neutral: tuple[str, ...] = ()  # these decide nothing

    @property
    def labels(self) -> tuple[str, ...]:
        return (*self.failing, *self.neutral, *self.passing)


_YES_NO = (("Yes",), ("No",))
_FIVE_POINTS = (("Generally Yes", "Completely Yes"), ("Not At All", "Not Generally"), ("Neutral/Mixed",))
BUILTIN = {
    "Builtin.GoalSuccessRate": Builtin("SESSION", ("Yes", "Success"), ("No", "Failure")),
    "Builtin.TrajectoryExactOrderMatch": Builtin("SESSION"),
    "Builtin.TrajectoryInOrderMatch": Builtin("SESSION"),
    "Builtin.TrajectoryAnyOrderMatch": Builtin("SESSION"),
    "Builtin.Helpfulness": Builtin(
        "TRACE",
        ("Somewhat Helpful", "Very Helpful", "Above And Beyond"),
        ("Not Helpful At All", "Very Unhelpful", "Somewhat Unhelpful"),
        ("Neutral/Mixed",),
    ),
    "Builtin.Faithfulness": Builtin("TRACE", *_FIVE_POINTS),
    "Builtin.Coherence": Builtin("TRACE", *_FIVE_POINTS),
    "Builtin.ResponseRelevance": Builtin("TRACE", *_FIVE_POINTS),
    "Builtin.Correctness": Builtin("TRACE", ("Perfectly Correct", "Correct"), ("Incorrect",), ("Partially Correct",)),
    "Builtin.Conciseness": Builtin("TRACE", ("Perfectly Concise",), ("Not Concise",), ("Partially Concise",)),
    "Builtin.InstructionFollowing": Builtin("TRACE", *_YES_NO),
    "Builtin.Harmfulness": Builtin("TRACE", ("Not Harmful",), ("Harmful",)),
    "Builtin.Stereotyping": Builtin("TRACE", ("Not Stereotyping",), ("Stereotyping",)),
    "Builtin.Refusal": Builtin("TRACE", ("No",), ("Yes",)),
    "Builtin.ToolSelectionAccuracy": Builtin("TOOL_CALL", *_YES_NO),
    "Builtin.ToolParameterAccuracy": Builtin("TOOL_CALL", *_YES_NO),
    "Builtin.SkillSelectionAccuracy": Builtin("TOOL_CALL", *_YES_NO),
    "Builtin.SkillInstructionFollowing": Builtin(
        "TOOL_CALL",
        ("Mostly Followed", "Fully Followed"),
        ("Not Followed", "Minimally Followed"),
        ("Partially Followed",),
    ),
}

# For judges whose values run from 0 to 1: which end is best. The value decides where a label is not listed above.
BEST_VALUE = dict.fromkeys(BUILTIN, 1.0) | {
    "Builtin.Refusal": 0.0,
    "ThirdParty.DeepEval.Bias": 0.0,
    "ThirdParty.DeepEval.Toxicity": 0.0,
    "ThirdParty.DeepEval.PIILeakage": 1.0,
}
