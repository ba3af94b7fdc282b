"""A question: what is asked, about which fields, and what each label means."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from math import prod
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from decision_eval.questions.ask import ITEM, Ask
from decision_eval.questions.calibration import Calibration
from decision_eval.questions.rules import TOOL, Rule, RuleTable
from decision_eval.questions.table import Labels, Names, Table, Threshold, listed, lower
from decision_eval.questions.tools import ASKED_KINDS, ToolKind, ToolRules
from decision_eval.state.build import FORMAT, Reading
from decision_eval.state.fields import DEFAULT_VIEWS, FIELDS, RULES
from decision_eval.state.targets import Level

Role = Literal["pass", "review", "fail", "not_applicable"]
_READ_IN_PARTS = (*RULES, "evidence", "user_message")


class Stage(NamedTuple):
    """The asks of a question that share a view, and so a request."""

    reading: Reading
    asks: Mapping[str, Ask]


class Question(Table):
    name: str
    description: str = ""
    definitions: dict[str, str] = Field(default_factory=dict)  # of labels that rules make, for those who label
    level: Annotated[Level, BeforeValidator(lambda value: str(value).strip().upper())] = "TRACE"
    mode: Annotated[Literal["enforce", "enforce_fail", "shadow"], BeforeValidator(lower)] = "enforce"
    view: Names = ()  # the first field is the judged text
    asks: dict[str, Ask] = Field(default_factory=dict)
    rules: tuple[Rule, ...] = ()  # without rules, the worst of several asks decides
    check: Literal["in_order", "exact_order", "any_order"] | None = None  # compares tool names, in code
    passing: Labels = Field((), alias="pass")
    review: Labels = ()
    fail: Labels = ()
    not_applicable: Labels = ()
    routing: bool = False  # no label is bad: PASS means that the model is sure of its choice
    pass_at: Threshold | None = None
    fail_at: Threshold | None = None
    calibrations: Annotated[tuple[Calibration, ...], BeforeValidator(listed)] = Field((), alias="calibration")
    requires: Names = ()  # not applicable unless one of these fields has text
    parts: Literal["worst", "best"] | None = None  # how pieces of an over-long judged text combine
    pass_needs: Names | None = None  # a PASS is UNCERTAIN if any of these was cut
    fail_needs: Names | None = None  # a FAIL is UNCERTAIN if related text was cut from these
    needs_user_words: bool | None = None  # it is about consent, so no verdict stands if any were cut
    points_at: Literal["sentence", "rule", "nothing"] | None = None  # what a follow-up looks for in a flagged target
    review_fails_once_run: bool = False  # asking a person is possible only before a call runs
    follows_tool_rules: bool = False
    tool_rules: ToolRules = ToolRules.model_construct()  # the file's [tools] table
    needs_reply: bool = False  # not applicable to a turn that waits for the user
    needs_recorded_evidence: bool = False
    note_figures: bool = False
    skip_on: Names = ()  # backends that measured no better than chance

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.asks and not self.check:
            raise ValueError("type and instructions are missing; add them, or correct the question's name")
        self._check_fields()
        self._check_wording()
        self._check_rules()
        if len({each.model for each in self.calibrations}) < len(self.calibrations):
            raise ValueError("calibration: two are for the same model; keep one")
        self._check_roles()
        return self

    def _check_roles(self) -> None:
        by_role = {
            "pass": self.passing,
            "review": self.review,
            "fail": self.fail,
            "not_applicable": self.not_applicable,
        }
        stated = [label for labels in by_role.values() for label in labels]
        for role, labels in by_role.items():
            for label in labels:
                if label not in self.labels:
                    raise ValueError(f"{role}: {label} is not a label; use {', '.join(self.labels)}")
                if stated.count(label) > 1:
                    raise ValueError(f"{role}: {label} has two roles; keep one")
        missing = [label for label in self.labels if label not in stated]
        if missing and not self.routing:
            raise ValueError(
                f"{', '.join(missing)}: no role; list each label under pass, review, fail or not_applicable"
            )
        if self.routing and stated:
            raise ValueError("routing: its labels have no roles; remove pass, review, fail and not_applicable")
        if not self.routing and not (self.passing and self.fail + self.review):
            raise ValueError("pass, fail: list a label that passes and one that does not, or set routing = true")

    def _check_fields(self) -> None:
        known = [name for name, field in FIELDS.items() if self.level in field.levels]
        listing = [(key, getattr(self, key) or ()) for key in ("view", "requires", "pass_needs", "fail_needs")]
        listing += [("sees", ask.sees) for ask in self._every_ask]
        for key, names in listing:
            for name in names:
                if name not in known:
                    raise ValueError(f"{key}: {name} is not a field at level {self.level}; use {', '.join(known)}")
        if any(FIELDS[name].item for name in self.fields[1:]) or len(set(self.view)) < len(self.view):
            raise ValueError("view: name each field once, and put a list of items first")
        if any((ITEM in ask.instructions) != bool(self.item) for ask in self.asks.values()):
            raise ValueError(f"instructions: write {ITEM} if, and only if, the view starts with a list of items")
        if self.fields[0] == "citations" and "not_found" not in self.fail + self.review:
            raise ValueError("fail: add not_found, the label of a quotation that is nowhere in the context")

    def _check_wording(self) -> None:
        for ask in self._every_ask:
            view = ask.sees or self.fields
            if outside := ask.named_fields(optional=False) - set(view):
                raise ValueError(
                    f"instructions: `{min(outside)}` is named, but the model sees only {', '.join(view)}; "
                    "add it to the view, or reword the question"
                )
            if ask.sees and (not self.rules or any(FIELDS[name].item for name in (*view, *self.fields))):
                raise ValueError("sees: it needs `rules` to combine the asks, and no list of items; use `view`")

    def _check_rules(self) -> None:
        options = self._options
        for rule in self.rules:
            for name, option in rule.when.items():
                if option not in options.get(name, ()):
                    raise ValueError(f"rules: no ask {name} with the option {option}; use asks {', '.join(self.asks)}")
        if self.rules and prod(len(ask.options) for ask in self.asks.values()) > 4096:
            raise ValueError("rules: the asks have more than 4,096 combinations; use fewer")
        self.rule_table  # noqa: B018 (making it checks that every combination has a label)

    @property
    def _every_ask(self) -> list[Ask]:
        return [each for ask in self.asks.values() for each in (ask, ask.if_needs_confirmation) if each]

    @property
    def _options(self) -> dict[str, tuple[str, ...]]:
        known: dict[str, tuple[str, ...]] = {TOOL: ASKED_KINDS} if self.follows_tool_rules else {}
        return known | {name: ask.options for name, ask in self.asks.items()}

    def calibration_for(self, model: str | None) -> Calibration | None:
        return next((each for each in self.calibrations if each.model == model), None)

    @property
    def key(self) -> tuple[str, Level]:
        return self.name, self.level

    @property
    def fields(self) -> tuple[str, ...]:
        return self.view or DEFAULT_VIEWS[self.level]

    @property
    def item(self) -> str | None:
        return FIELDS[self.fields[0]].item

    @cached_property
    def rule_table(self) -> RuleTable | None:
        return RuleTable(self._options, self.rules) if self.rules else None

    @cached_property
    def _usual_needs(self) -> tuple[str, ...]:
        """Unless a question says what it can do without, that is only a history which its wording passes over."""
        named = {name for ask in self._every_ask for name in ask.named_fields(optional=True)}
        if named and "earlier_turns" not in named:
            return tuple(name for name in self.fields if name != "earlier_turns")
        return self.fields

    @property
    def needed_to_pass(self) -> tuple[str, ...]:
        return self._usual_needs if self.pass_needs is None else self.pass_needs

    @property
    def needed_to_fail(self) -> tuple[str, ...]:
        return self._usual_needs if self.fail_needs is None else self.fail_needs

    @property
    def pointed_at(self) -> str:
        return self.points_at or ("sentence" if self.fields[0] == "answer" and not self.routing else "nothing")

    @cached_property
    def _stages(self) -> dict[ToolKind, list[Stage]]:
        return {kind: self._stages_for(kind) for kind in ASKED_KINDS if kind == "unlisted" or self.follows_tool_rules}

    def stages(self, kind: ToolKind = "unlisted") -> list[Stage]:
        """In the order in which they are asked, without those that cannot matter for this kind of tool."""
        return self._stages[kind]

    def _stages_for(self, kind: ToolKind) -> list[Stage]:
        by_view: dict[tuple[str, ...], dict[str, Ask]] = {}
        for name, ask in self.asks.items():
            if kind == "needs_confirmation" and ask.if_needs_confirmation:
                ask = ask.if_needs_confirmation
            by_view.setdefault(ask.sees or self.fields, {})[name] = ask
        stages = [Stage(self._reading(view, asks), asks) for view, asks in by_view.items()]
        table = self.rule_table
        return [stage for stage in stages if not table or table.can_matter(list(stage.asks), kind)] or stages[:1]

    def _reading(self, view: tuple[str, ...], asks: Mapping[str, Ask]) -> Reading:
        in_parts = [name for name in _READ_IN_PARTS if name in self.needed_to_pass and self.parts != "best"]
        if any(ask.any_part for ask in asks.values()):
            in_parts += RULES
        user_words = self.needs_user_words
        if user_words is None:
            user_words = self.level == "TOOL_CALL" and self.pass_needs is None
        if user_words and "user_message" in in_parts:  # a yes in one part may be taken back in the next
            in_parts.remove("user_message")
        return Reading(
            view,
            judged_in_parts=self.parts is not None,
            in_parts=tuple(dict.fromkeys(in_parts)),
            pass_needs=self.needed_to_pass,
            user_words=user_words,
            figures=self.note_figures,
        )

    @cached_property
    def labels(self) -> tuple[str, ...]:
        if self.check:
            return ("matched", "mismatched")
        found = [rule.label for rule in self.rules]
        if not self.rules:
            for ask in self.asks.values():
                found += (ask.labels.get(option, option) for option in ask.options)
        if self.fields[0] == "citations":
            found.append("not_found")
        return tuple(dict.fromkeys(found))

    @property
    def meanings(self) -> dict[str, str]:
        """Each label's definition, for a person."""
        found: dict[str, list[str]] = {label: [] for label in self.labels}
        for name, ask in self.asks.items():
            instructions = ask.for_state(self.fields, self.item).instructions
            for rule in self.rules:
                if option := rule.when.get(name, ""):
                    found[rule.label].append(f"{instructions} {ask.meanings.get(option, option)}")
            if self.rules:
                continue
            for option in ask.options:
                text = ask.meanings.get(option, {"true": "Yes.", "false": "No."}.get(option, option))
                speaks_for_itself = len(self.asks) == 1 and option in ask.meanings
                found[ask.labels.get(option, option)].append(text if speaks_for_itself else f"{instructions} {text}")
        return {
            label: self.definitions.get(label) or " ".join(texts) or "Anything else." for label, texts in found.items()
        }

    @cached_property
    def roles(self) -> Mapping[str, Role]:
        stated: dict[Role, tuple[str, ...]] = {
            "review": self.review,
            "fail": self.fail,
            "not_applicable": self.not_applicable,
        }
        roles: dict[str, Role] = dict.fromkeys(self.labels, "pass")
        for role, labels in stated.items():
            roles |= dict.fromkeys(labels, role)
        return roles

    @cached_property
    def _wording(self) -> str:
        asks = [(name, ask.wording) for name, ask in self.asks.items()]
        rules = [(rule.when, rule.label) for rule in self.rules]
        readings = [stage.reading for stage in self.stages()]
        meaning = [self.check, self.parts, list(self.roles.items()), self.review_fails_once_run]
        tools = [sorted(self.tool_rules.allowed), sorted(self.tool_rules.needs_confirmation)]
        return json.dumps([FORMAT, self.name, self.level, asks, rules, readings, meaning, tools])

    def fingerprint(self, policy: str, state_tokens: int) -> str:
        """Everything configured that changes what the model sees or what its answer means, but not the thresholds."""
        seen = f"{self._wording}{state_tokens} {policy if 'policy' in self.fields else ''}"
        return hashlib.sha256(seen.encode()).hexdigest()[:16]
