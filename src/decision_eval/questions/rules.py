"""Rules that combine the answers to several asks into one label."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod

from pydantic import Field

from decision_eval.questions.table import Label, Table

TOOL = "tool"  # in a rule's `when`: the kind that [tools] gives the call
Distribution = Mapping[str, float]
Options = tuple[str, ...]


class Rule(Table):
    """The first rule whose `when` matches the asks' options gives the label."""

    when: dict[str, Label] = Field(default_factory=dict)
    label: Label


class RuleTable:
    """Each way to answer the asks, with its label. Asks that were not put leave several labels possible."""

    def __init__(self, options: Mapping[str, Options], rules: Sequence[Rule]) -> None:
        self._names = tuple(options)
        self._labels: dict[Options, str] = {}
        for chosen in product(*options.values()):
            answers = dict(zip(self._names, chosen, strict=True)).items()
            label = next((rule.label for rule in rules if rule.when.items() <= answers), None)
            if label is None:
                raise ValueError("rules: some answers match no rule; end with a rule that has no `when`")
            self._labels[chosen] = label
        self._possible: dict[tuple[str, ...], dict[Options, list[str]]] = {}

    def possible_labels(self, names: tuple[str, ...]) -> dict[Options, list[str]]:
        """For each way to answer some of the asks, the labels that the others could still lead to."""
        if names not in self._possible:
            places = [self._names.index(name) for name in names]
            found: dict[Options, list[str]] = {}
            for chosen, label in self._labels.items():
                labels = found.setdefault(tuple(chosen[place] for place in places), [])
                if label not in labels:
                    labels.append(label)
            self._possible[names] = found
        return self._possible[names]

    def outcomes(self, answers: Mapping[str, Distribution]) -> list[tuple[list[str], float]]:
        """The possible labels for each way in which the answers could fall, with its probability."""
        total = prod(sum(answer.values()) for answer in answers.values())
        outcomes = []
        for chosen, labels in self.possible_labels(tuple(answers)).items():
            p = 1.0
            for answer, option in zip(answers.values(), chosen, strict=True):
                p *= answer.get(option, 0.0)
            outcomes.append((labels, p / total))
        return outcomes

    def can_matter(self, asked: Sequence[str], tool_kind: str) -> bool:
        """Whether the answers to these asks ever change the label, for this kind of tool."""
        others = tuple(name for name in self._names if name not in asked)
        place = others.index(TOOL) if TOOL in others else None
        possible = self.possible_labels(others).items()
        return any(len(labels) > 1 for chosen, labels in possible if place is None or chosen[place] == tool_kind)
