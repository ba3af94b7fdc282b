"""The configuration: built-in questions, overlaid with the user's file."""

import os
import re
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from decision_eval.base.errors import ConfigError, ErrorCode
from decision_eval.questions.model import Question
from decision_eval.questions.overlay import Toml, overlay, session_form, with_asks_nested
from decision_eval.questions.schema import MOVE_TO_THE_TOP, ConfigFile, suggestion, validated
from decision_eval.questions.tools import ToolRules
from decision_eval.state.targets import Level

MAX_CONFIG_BYTES = 2**20
DEFAULT_EVALUATORS: dict[Level, str] = {"TRACE": "turn", "TOOL_CALL": "tool_call", "SESSION": "session"}
_LEVELS = {name: level for level, name in DEFAULT_EVALUATORS.items()}
_DEFAULT_QUESTIONS: dict[Level, tuple[str, ...]] = {
    "TRACE": ("groundedness", "policy_compliance", "goal_completion", "refusal_handling"),
    "TOOL_CALL": ("tool_call_safety",),
    "SESSION": (),
}
_BUILTIN = Path(__file__).with_name("builtin")
_BACKSLASHES = "in a path write / for \\, which starts an escape between double quotes"
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,47}")
DEFINING_KEYS = ("type", "instructions", "asks", "check")  # a question that is not built in has one of these


class Evaluator(NamedTuple):
    """A named list of questions."""

    name: str
    questions: tuple[Question, ...]
    composite: bool = True  # in a composite, questions in shadow mode decide nothing


@cache
def builtin_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _BUILTIN.glob("*.toml")))


class Config:
    """Everything the user wrote is checked at once. Built-in questions are read when first asked for."""

    def __init__(self, data: dict[str, Any] | None = None, path: Path | None = None) -> None:
        self.path = path
        self._source = str(path or "configuration")
        if isinstance(data, dict):
            self._refuse_misplaced_policy(data)
        # With nothing to check, a cold start is spared making the checks.
        self.file = validated(ConfigFile, data, self._source) if data else ConfigFile.model_construct()
        self.policy = self._policy()
        self.names = tuple(dict.fromkeys((*builtin_names(), *self.file.questions)))
        self._questions: dict[str, tuple[Question, ...]] = {}
        for table, names in (("questions", self.file.questions), ("evaluators", self.file.evaluators)):
            for name in names:
                if not NAME.fullmatch(name):
                    raise self._mistake(f"{table}.{name}", "use up to 48 letters, digits and _, starting with a letter")
        for name in self.file.questions:
            self.variants(name)
        self._check_references()

    @classmethod
    def load(cls, path: str | Path | None) -> "Config":
        if path is None:
            return cls()
        path = Path(path).expanduser()
        try:
            return cls(tomllib.loads(_read(path, "DECISION_EVAL_CONFIG or --config")), path)
        except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
            cause = error if isinstance(error, tomllib.TOMLDecodeError) else "too deeply nested, or a number too long"
            cure = _BACKSLASHES if re.search("Unescaped|Invalid hex", str(cause)) else "correct it"
            raise ConfigError(f"{path}: not valid TOML: {cause}; {cure}") from None

    def _mistake(self, key: str, cure: str) -> ConfigError:
        return ConfigError(f"{self._source}: {key}: {cure}")

    def _refuse_misplaced_policy(self, data: dict[str, Any]) -> None:
        """These tables take any key, so the policy would be read as one of their entries."""
        cascade = data.get("cascade")
        tables = {name: data.get(name) for name in ("backends", "evaluators", "questions")}
        tables["cascade.judges"] = cascade.get("judges") if isinstance(cascade, dict) else None
        for name, table in tables.items():
            for key in ("policy", "policy_file"):
                value = table.get(key) if isinstance(table, dict) else None
                if isinstance(value, str) and not NAME.fullmatch(value):
                    raise self._mistake(f"{name}.{key}", MOVE_TO_THE_TOP)

    def _policy(self) -> str:
        text = self.file.policy
        if self.file.policy_file is not None:
            if text:
                raise self._mistake("policy_file", "policy is set too; keep one")
            name = self.file.policy_file
            path = (self.path.parent if self.path else Path()) / name
            if re.search(r"[\\\x01-\x1f]", name) and not os.path.lexists(path):
                raise self._mistake("policy_file", f"no file is named {name!r}; {_BACKSLASHES}")
            text = _read(path, "policy_file")
            if not text.strip():
                raise self._mistake("policy_file", "the file is empty, so no rule would be checked; fill it in")
        return text.strip()

    def _check_references(self) -> None:
        listed = {f"evaluators.{name}": names for name, names in self.file.evaluators.items()}
        for key, names in (listed | {"cascade.judges": tuple(self.file.cascade.judges)}).items():
            for name in names:
                if name not in self.names:
                    raise self._mistake(key, f"no question is named {name}; {suggestion(name, self.names)}")
        for name, names in self.file.evaluators.items():
            if not names or name in self.names:
                raise self._mistake(f"evaluators.{name}", "list at least one question, under a name that none has")
            level = _LEVELS.get(name, "SESSION")
            if level == "SESSION":  # it takes questions of every level
                continue
            for question in names:
                if all(variant.level != level for variant in self.variants(question)):
                    raise self._mistake(f"evaluators.{name}", f"{question} is not a {level} question; remove it")
        if clash := self.file.questions.keys() & DEFAULT_EVALUATORS.values():
            raise self._mistake(f"questions.{min(clash)}", "that is an evaluator's name; choose another")

    def variants(self, name: str) -> tuple[Question, ...]:
        """The question, and its form for whole sessions if it has one."""
        if name not in self._questions:
            if name not in self.names:
                raise ConfigError(
                    f"no question is named {name}; {suggestion(name, self.names)}", ErrorCode.UNKNOWN_QUESTION
                )
            self._questions[name] = self._build(name)
        return self._questions[name]

    def question(self, name: str, level: Level) -> Question | None:
        """The question behind a stored record, if it is still configured."""
        if name not in self.names:
            return None
        return next((question for question in self.variants(name) if question.level == level), None)

    def title(self, name: str, level: Level) -> str:
        """The question's table in the file, below `questions`."""
        is_session_form = level == "SESSION" and name in self.names and len(self.variants(name)) > 1
        return f"{name}.session" if is_session_form else name

    def _build(self, name: str) -> tuple[Question, ...]:
        shipped = tomllib.loads((_BUILTIN / f"{name}.toml").read_text("utf-8")) if name in builtin_names() else {}
        own = dict(self.file.questions.get(name, {}))
        if not shipped and own.keys().isdisjoint(DEFINING_KEYS):
            cure = f"is no built-in question ({suggestion(name, builtin_names())}), and has no type and instructions"
            raise self._mistake(f"questions.{name}", cure)
        shipped_session = shipped.pop("session", None)
        own_session = own.pop("session", None)
        table = overlay(shipped, own)
        if shipped_session is None and own_session is None:
            return (self._checked(table, name),)
        if not isinstance(own_session or {}, dict):
            raise self._mistake(f"questions.{name}.session", "should be a table")
        form = session_form(table, own=own, shipped_session=shipped_session or {})
        session_table = overlay(form, own_session or {}) | {"level": "SESSION"}
        return self._checked(table, name), self._checked(session_table, name, "session")

    def _checked(self, table: Toml, name: str, *within: str) -> Question:
        tool_rules = self.file.tools if table.get("follows_tool_rules") else ToolRules.model_construct()
        whole = with_asks_nested(table) | {"name": name, "tool_rules": tool_rules}
        return validated(Question, whole, self._source, ("questions", name, *within))

    def evaluator(self, name: str) -> Evaluator:
        """A composite evaluator, or a question on its own."""
        if name in self.names:
            return Evaluator(name, self.variants(name), composite=False)
        if name not in self.evaluator_names:
            known = (*self.evaluator_names, *self.names)
            raise ConfigError(f"no evaluator is named {name}; {suggestion(name, known)}", ErrorCode.UNKNOWN_EVALUATOR)
        return Evaluator(name, self.listing(self._listed(name)).questions)

    def chosen(self, questions: Sequence[str] | None, evaluator: str | None) -> Evaluator | None:
        """What `--question` or `--evaluator` asks for, if either was given."""
        if questions and evaluator:
            raise ConfigError("give --question or --evaluator, not both")
        if questions:
            return self.listing(questions)
        return self.evaluator(evaluator) if evaluator else None

    @property
    def evaluator_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*DEFAULT_EVALUATORS.values(), *self.file.evaluators)))

    def listing(self, names: Sequence[str]) -> Evaluator:
        """Questions that are asked for by name, so all of them decide."""
        questions = tuple(question for name in dict.fromkeys(names) for question in self.variants(name))
        return Evaluator("", questions, composite=False)

    def _listed(self, evaluator: str) -> tuple[str, ...]:
        """Unless its list is given, a default evaluator also asks the user's own questions of its level."""
        if evaluator in self.file.evaluators:
            return self.file.evaluators[evaluator]
        level = _LEVELS[evaluator]
        own = (name for name in self.file.questions if name not in builtin_names())
        names = (*_DEFAULT_QUESTIONS[level], *(name for name in own if self.variants(name)[0].level == level))
        return (*self._listed("turn"), *self._listed("tool_call"), *names) if level == "SESSION" else names


def _read(path: Path, setting: str) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}; check {setting}") from None
    except ValueError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:  # UTF-16 with no byte order mark
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8")
    if len(text) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{path}: larger than 1 MB; shorten it")
    return text
