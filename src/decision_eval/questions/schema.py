"""The top level of the configuration file, and its mistakes put into words."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from decision_eval.base.errors import ConfigError
from decision_eval.questions.ask import Ask
from decision_eval.questions.calibration import Calibration
from decision_eval.questions.cascade import Cascade, JudgeLabels, Prices
from decision_eval.questions.model import Question
from decision_eval.questions.table import Names, Table
from decision_eval.questions.tools import ToolRules

NOT_KEYS = {"name", "tool_rules"}  # fields of a question that its own table does not give
_ABOVE_THE_TABLES = ("policy", "policy_file", "keep_attributes", "retention_days")
MOVE_TO_THE_TOP = "TOML puts a key in the [table] above it; move it to the top of the file, above the first table"
T = TypeVar("T", bound=Table)


def question_names(value: Any) -> Any:
    return value["questions"] if isinstance(value, dict) and value.keys() == {"questions"} else value


class ConfigFile(Table):
    policy: str = ""
    policy_file: str | None = None
    keep_attributes: Names = ()
    retention_days: Annotated[int, Field(ge=1)] | None = None
    backends: dict[str, str] = Field(default_factory=dict)
    evaluators: dict[str, Annotated[Names, BeforeValidator(question_names)]] = Field(default_factory=dict)
    questions: dict[str, dict[str, Any]] = Field(default_factory=dict)
    tools: ToolRules = ToolRules.model_construct()
    cascade: Cascade = Cascade.model_construct(judges={})
    prices: Prices = Prices.model_construct()


def suggestion(name: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    names = sorted(known)
    close = get_close_matches(name.lower(), names, 1)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(names)}"


def validated(kind: type[T], data: Any, source: str, place: tuple[str, ...] = ()) -> T:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        # A misspelt key also makes others look missing, so it is the one to name.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    steps = [str(step) for step in fault["loc"] if "[" not in str(step)]
    if steps[:2] == ["asks", ""]:  # the question's only ask, written in the question's own table
        steps = steps[2:]
    cure = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
    is_in_a_table = len(place) + len(steps) > 1
    if is_in_a_table and fault["type"] == "extra_forbidden" and steps[-1] in _ABOVE_THE_TABLES:
        cure = MOVE_TO_THE_TOP
    elif fault["type"] == "extra_forbidden":
        cure = f"unknown key; {suggestion(steps[-1], _keys_beside(kind, steps))}"
    elif fault["type"] == "missing":
        cure = "is missing; add it (docs/configuration.md)"
    raise ConfigError(f"{source}: {'.'.join((*place, *steps))}: {cure}")


def _keys_beside(kind: type[Table], steps: list[str]) -> set[str]:
    """The keys that may stand where an unknown one does."""
    inner: dict[str, tuple[type[Table], ...]] = {
        "cascade": (Cascade, JudgeLabels),
        "prices": (Prices,),
        "tools": (ToolRules,),
        "calibration": (Calibration,),
    }
    tables: tuple[type[Table], ...] = (Question, Ask) if kind is Question else (kind,)
    if len(steps) > 1:
        tables = inner.get(steps[0], tables)
    keys: set[str] = set()
    for table in tables:
        keys.update(field.alias or name for name, field in table.model_fields.items())
    return keys - NOT_KEYS
