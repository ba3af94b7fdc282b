"""Where to send states and keep records: flags, arguments and `DECISION_EVAL_*` variables, checked once."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from decision_eval.base.errors import ConfigError

DEFAULT_CONFIG = "decision-eval.toml"
DEFAULT_STORE = "decision-eval.db"
# How each number is read, and its range.
_NUMBERS: dict[str, tuple[Callable[[Any], float], float, float]] = {
    "state_tokens": (int, 64, 10**7),
    "window": (int, 256, 10**7),
    "timeout": (float, 0.01, 86_400),
    "concurrency": (int, 1, 1024),
    "rate": (float, 0, math.inf),
}


class Given(TypedDict, total=False):
    """The settings that a flag or an argument can give. `None` leaves one to its variable."""

    backend: str | None
    base_url: str | None
    model: str | None
    config: str | os.PathLike[str] | None
    store: str | os.PathLike[str] | None
    state_tokens: int | None
    window: int | None
    timeout: float | None
    concurrency: int | None
    rate: float | None
    api_key: str | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`None` leaves the choice to the backend."""

    backend: str | None = None
    base_url: str | None = None
    model: str | None = None
    config: str | None = None
    store: str = DEFAULT_STORE
    state_tokens: int | None = None
    window: int | None = None
    timeout: float | None = None  # seconds for one request, retries included
    concurrency: int | None = None
    rate: float | None = None  # requests a minute; 0 for no limit
    host: str | None = None  # how Decider is hosted, where its URL does not show it
    secret_arn: str | None = None
    api_key: str | None = field(default=None, repr=False)

    @classmethod
    def read(cls, **given: Unpack[Given]) -> Self:
        """What is `given` outranks the environment."""
        if unknown := given.keys() - cls.__dataclass_fields__.keys():
            raise TypeError(f"no setting is named {min(unknown)}")
        values: dict[str, Any] = {}
        for name in cls.__dataclass_fields__:
            variable = "TYPESAFE_API_KEY" if name == "api_key" else f"DECISION_EVAL_{name.upper()}"
            value = given.get(name)
            text = (os.environ.get(variable, "") if value is None else str(value)).strip()
            if text:
                values[name] = _number(variable, text, *_NUMBERS[name]) if name in _NUMBERS else text
        if "config" not in values and Path(DEFAULT_CONFIG).is_file():
            values["config"] = DEFAULT_CONFIG
        return cls(**values)


def _number(variable: str, text: str, kind: Callable[[Any], float], low: float, high: float) -> float:
    try:
        value = kind(text)
    except ValueError:
        value = math.nan
    if low <= value <= high:
        return value
    flag = "--" + variable.removeprefix("DECISION_EVAL_").lower().replace("_", "-")
    wanted = "a whole number" if kind is int else "a number"
    raise ConfigError(f"{variable} or {flag}: give {wanted} from {low:g} to {high:g}")
