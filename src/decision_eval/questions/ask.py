"""One question on the wire, and its wording for a given state."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from decision_eval.questions.table import Label, Names, Table, lower
from decision_eval.state.fields import FIELDS

ITEM = "{item}"
_FIELD = f"`(?:{'|'.join(FIELDS)})`"
# Braces around the names of fields mark words that are left out if the state has none of those fields.
_OPTIONAL = re.compile(rf"\{{([^{{}}`]*)({_FIELD}(?:, {_FIELD})*)([^{{}}`]*)\}}")
_NAMED = re.compile(rf"{_FIELD}|\b(?:{'|'.join(name for name in FIELDS if '_' in name)})\b")


def fields_named_in(text: str) -> set[str]:
    return {name.strip("`") for name in _NAMED.findall(text)}


class Entailment(Table):
    """How the `local` backend, an entailment model, puts an ask. `{field}` in a hypothesis is that field's text."""

    premise: Names
    hypotheses: dict[str, str]


class Ask(Table):
    """One question on the wire."""

    type: Annotated[Literal["choice", "noul", "score"], BeforeValidator(lower)]
    instructions: Annotated[str, Field(min_length=1)]
    criteria: dict[str, str] | tuple[str, ...] | None = None
    labels: dict[str, Label] = Field(default_factory=dict)  # renames options, such as true = "refused"
    local: Entailment | None = None
    sees: Names = ()  # a view of its own; such an ask is a request of its own, made only if its answer can matter
    any_part: bool = False  # over-long rules are read in parts, and it is true if it is true of any
    only_in_parts: bool = False  # it is false, unasked, if the rules fit in one state
    if_needs_confirmation: "Ask | None" = None  # takes its place for a tool that [tools] lists so

    @model_validator(mode="after")
    def _portable(self) -> Self:
        criteria = self.criteria
        if self.type == "choice" and not (isinstance(criteria, dict) and 2 <= len(criteria) <= 255):
            raise ValueError('criteria: a choice needs 2 to 255 options, as in { polite = "...", rude = "..." }')
        if self.type == "score" and not (isinstance(criteria, tuple) and 2 <= len(criteria) <= 10):
            raise ValueError('criteria: a score needs 2 to 10 levels, lowest first, as in ["poor", "good"]')
        if self.type == "noul" and criteria and not set(criteria) <= {"true", "false"}:
            raise ValueError('criteria: a noul takes { true = "...", false = "..." }, or none')
        if (self.any_part or self.only_in_parts) and self.type != "noul":
            raise ValueError("any_part, only_in_parts: these are for a noul; remove them")
        if self.if_needs_confirmation and self.if_needs_confirmation.options != self.options:
            raise ValueError("if_needs_confirmation: give it the same type and options as the ask that it replaces")
        if unknown := self.labels.keys() - set(self.options):
            raise ValueError(f"labels: {min(unknown)} is not an option; use {', '.join(self.options)}")
        return self

    @cached_property
    def options(self) -> tuple[str, ...]:
        if self.type == "noul":
            return ("true", "false")
        if isinstance(self.criteria, dict):
            return tuple(self.criteria)
        return tuple(str(level) for level in range(len(self.criteria or ())))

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

    def named_fields(self, *, optional: bool) -> set[str]:
        """The fields that its wording names, with or without those that it can leave out."""
        instructions = self.instructions if optional else _OPTIONAL.sub("", self.instructions)
        return fields_named_in("\n".join((instructions, *self.meanings.values())))

    @cached_property
    def _by_wording(self) -> dict[tuple[object, ...], "Ask"]:
        return {}

    def for_state(self, fields: Collection[str], item: str | None = None) -> "Ask":
        """It names only fields that the state has, and the item's field. Trace text stays in the state."""
        present = tuple(name for name in fields if name in FIELDS)
        if (present, item) not in self._by_wording:
            self._by_wording[present, item] = self._worded(present, item)
        return self._by_wording[present, item]

    def _worded(self, present: Collection[str], item: str | None) -> "Ask":
        def optional_words(match: re.Match[str]) -> str:
            names = [name for name in match[2].split(", ") if name.strip("`") in present]
            if not names:
                return ""
            listing = f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
            return match[1] + listing + match[3]

        instructions = _OPTIONAL.sub(optional_words, self.instructions)
        local = self.local
        if item:
            instructions = instructions.replace(ITEM, item)
            local = local and Entailment.model_construct(
                premise=tuple(name.replace(ITEM, item) for name in local.premise),
                hypotheses={option: text.replace(ITEM, f"{{{item}}}") for option, text in local.hypotheses.items()},
            )
        return Ask.model_construct(
            type=self.type, instructions=instructions, criteria=self.criteria, labels=self.labels, local=local
        )

    @property
    def wording(self) -> list[object]:
        """All of it that goes into a fingerprint."""
        other = self.if_needs_confirmation and self.if_needs_confirmation.wording
        local = self.local and dict(self.local)
        return [self.wire, self.labels, local, self.sees, self.any_part, self.only_in_parts, other]
