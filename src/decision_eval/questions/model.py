"""A question: what is asked, about which fields, and what each label means."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from decision_eval.state.build import FORMAT
from decision_eval.state.fields import DEFAULT_VIEWS, FIELDS
from decision_eval.state.targets import Level

Role = Literal["pass", "review", "fail", "not_applicable"]
ITEM = "{item}"


def _spelled(value: Any) -> Any:
    """TOML lets people write the options of a noul or score as `true` or `2`."""
    return str(value).lower() if isinstance(value, bool | int) else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Label = Annotated[str, BeforeValidator(_spelled), Field(min_length=1, max_length=64)]
Labels = Annotated[tuple[Label, ...], BeforeValidator(_listed)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Probability = Annotated[float, Field(ge=0, le=1)]
Threshold = Annotated[float, Field(gt=0, le=1)]


class Table(BaseModel):
    """A table of the configuration file."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Entailment(Table):
    """How the `local` backend, an entailment model, puts an ask. `{field}` in a hypothesis is that field's text."""

    premise: Names
    hypotheses: dict[str, str]


class Ask(Table):
    """One question on the wire."""

    type: Annotated[Literal["choice", "noul", "score"], BeforeValidator(_lower)]
    instructions: Annotated[str, Field(min_length=1)]
    criteria: dict[str, str] | tuple[str, ...] | None = None
    labels: dict[str, Label] = Field(default_factory=dict)  # renames options, such as true = "refused"
    local: Entailment | None = None

    @model_validator(mode="after")
    def _portable(self) -> Self:
        criteria = self.criteria
        if self.type == "choice" and not (isinstance(criteria, dict) and 2 <= len(criteria) <= 255):
            raise ValueError('criteria: a choice needs 2 to 255 options, as in { polite = "...", rude = "..." }')
        if self.type == "score" and not (isinstance(criteria, tuple) and 2 <= len(criteria) <= 10):
            raise ValueError('criteria: a score needs 2 to 10 levels, lowest first, as in ["poor", "good"]')
        if self.type == "noul" and criteria and not set(criteria) <= {"true", "false"}:
            raise ValueError('criteria: a noul takes { true = "...", false = "..." }, or none')
        if unknown := self.labels.keys() - set(self.options):
            raise ValueError(f"labels: {min(unknown)} is not an option; use {', '.join(self.options)}")
        return self

    @cached_property
    def options(self) -> tuple[str, ...]:
        if self.type == "noul":
            return ("true", "false")
        return tuple(self.criteria if isinstance(self.criteria, dict) else map(str, range(len(self.criteria or ()))))

    @property
    def meanings(self) -> dict[str, str]:
        """The criteria by option."""
        if isinstance(self.criteria, dict):
            return self.criteria
        return dict(zip(self.options, self.criteria or (), strict=False))

    @cached_property
    def wire(self) -> dict[str, object]:
        """Criteria keep their order, to which models are sensitive."""
        criteria = {"criteria": self.criteria} if self.criteria else {}
        return {"type": self.type, "instructions": self.instructions, **criteria}

    def about(self, item: str) -> "Ask":
        """The ask for one item. It names the item's field; the item's text stays in the state."""
        local = self.local and Entailment.model_construct(
            premise=tuple(name.replace(ITEM, item) for name in self.local.premise),
            hypotheses={option: text.replace(ITEM, f"{{{item}}}") for option, text in self.local.hypotheses.items()},
        )
        instructions = self.instructions.replace(ITEM, item)
        return Ask.model_construct(
            type=self.type, instructions=instructions, criteria=self.criteria, labels=self.labels, local=local
        )


class Rule(Table):
    """The first rule whose `when` matches the asks' options gives the label."""

    when: dict[str, Label] = Field(default_factory=dict)
    label: Label


class Baseline(Table):
    """Stored records, one per session, at the time of calibration: what `drift` compares with."""

    until: str
    values: tuple[int, ...]  # counts of P(pass side) in ten equal bins
    flagged: int
    truncated: int
    agent_versions: tuple[str, ...] = ()


class Calibration(Table):
    """Written by `calibrate --write`. A threshold that is absent could not be supported, and is never reached."""

    model: str
    fingerprint: str
    pass_at: Threshold | None = None
    fail_at: Threshold | None = None
    trust_cut_states: bool = False
    max_false_pass: Probability = 0.05
    max_false_fail: Probability = 0.05
    good: tuple[int, int, int] = (0, 0, 0)  # labelled items that PASS, are UNCERTAIN and FAIL
    bad: tuple[int, int, int] = (0, 0, 0)
    baseline: Baseline | None = None


class Question(Table):
    name: str
    description: str = ""
    level: Annotated[Level, BeforeValidator(lambda value: str(value).strip().upper())] = "TRACE"
    mode: Annotated[Literal["enforce", "shadow"], BeforeValidator(_lower)] = "enforce"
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
    calibration: Calibration | None = None
    requires: Names = ()  # not applicable unless one of these fields has text
    parts: Literal["worst", "best"] | None = None  # how pieces of an over-long judged text combine
    pass_needs: Names = ()  # a PASS is UNCERTAIN if any of these was cut
    fail_needs: Names = ()  # a FAIL is UNCERTAIN if related text was cut from these
    needs_recorded_evidence: bool = False
    note_figures: bool = False
    skip_on: Names = ()  # backends that measured no better than chance

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.asks and not self.check:
            raise ValueError("type and instructions are missing; add them, or correct the question's name")
        self._check_fields()
        self._check_rules()
        stated = [*self.passing, *self.review, *self.fail, *self.not_applicable]
        for key in ("pass", "review", "fail", "not_applicable"):
            for label in getattr(self, "passing" if key == "pass" else key):
                if label not in self.labels:
                    raise ValueError(f"{key}: {label} is not a label; use {', '.join(self.labels)}")
                if stated.count(label) > 1:
                    raise ValueError(f"{key}: {label} has two roles; keep one")
        if (missing := [label for label in self.labels if label not in stated]) and not self.routing:
            raise ValueError(
                f"{', '.join(missing)}: no role; list each label under pass, review, fail or not_applicable"
            )
        if self.routing and stated:
            raise ValueError("routing: its labels have no roles; remove pass, review, fail and not_applicable")
        if not self.routing and not (self.passing and self.fail + self.review):
            raise ValueError("pass, fail: list a label that passes and one that does not, or set routing = true")
        return self

    def _check_fields(self) -> None:
        known = [name for name, field in FIELDS.items() if self.level in field.levels]
        for key in ("view", "requires", "pass_needs", "fail_needs"):
            for name in getattr(self, key):
                if name not in known:
                    raise ValueError(f"{key}: {name} is not a field at level {self.level}; use {', '.join(known)}")
        if any(FIELDS[name].item for name in self.fields[1:]) or len(set(self.view)) < len(self.view):
            raise ValueError("view: name each field once, and put a list of items first")
        if any((ITEM in ask.instructions) != bool(self.item) for ask in self.asks.values()):
            raise ValueError(f"instructions: write {ITEM} if, and only if, the view starts with a list of items")
        if self.fields[0] == "citations" and "not_found" not in self.fail + self.review:
            raise ValueError("fail: add not_found, the label of a quotation that is nowhere in the context")

    def _check_rules(self) -> None:
        for rule in self.rules:
            for name, option in rule.when.items():
                if name not in self.asks or option not in self.asks[name].options:
                    raise ValueError(f"rules: no ask {name} with the option {option}; use asks {', '.join(self.asks)}")
        if self.rules and prod(len(ask.options) for ask in self.asks.values()) > 4096:
            raise ValueError("rules: the asks have more than 4,096 combinations; use fewer")
        if any(label is None for _, label in self.combinations):
            raise ValueError("rules: some answers match no rule; end with a rule that has no `when`")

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
    def combinations(self) -> list[tuple[tuple[str, ...], str | None]]:
        """Each way to answer the asks, with its label."""
        found = []
        for options in product(*(ask.options for ask in self.asks.values())) if self.rules else ():
            answers = dict(zip(self.asks, options, strict=True)).items()
            found.append((options, next((rule.label for rule in self.rules if rule.when.items() <= answers), None)))
        return found

    @cached_property
    def labels(self) -> tuple[str, ...]:
        if self.check:
            return ("matched", "mismatched")
        found = [rule.label for rule in self.rules] or [
            ask.labels.get(option, option) for ask in self.asks.values() for option in ask.options
        ]
        return tuple(dict.fromkeys(found + ["not_found"] * (self.fields[0] == "citations")))

    @cached_property
    def roles(self) -> Mapping[str, Role]:
        stated: dict[Role, tuple[str, ...]] = {
            "review": self.review,
            "fail": self.fail,
            "not_applicable": self.not_applicable,
        }
        return {label: next((role for role in stated if label in stated[role]), "pass") for label in self.labels}

    @cached_property
    def _wording(self) -> str:
        asks = [(name, ask.wire, ask.labels, ask.local and dict(ask.local)) for name, ask in self.asks.items()]
        rules = [(rule.when, rule.label) for rule in self.rules]
        return json.dumps(
            [FORMAT, self.name, self.level, self.fields, asks, rules, self.check, self.parts, list(self.roles.items())]
        )

    def fingerprint(self, policy: str, state_tokens: int) -> str:
        """Everything configured that changes what the model sees or what its answer means, but not the thresholds."""
        seen = f"{self._wording}{state_tokens} {policy if 'policy' in self.fields else ''}"
        return hashlib.sha256(seen.encode()).hexdigest()[:16]
