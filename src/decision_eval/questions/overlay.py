"""A built-in question's table and the user's table for it -> one table, ready to be checked."""

from typing import Any

from decision_eval.questions.ask import Ask, fields_named_in
from decision_eval.state.fields import FIELDS

Toml = dict[str, Any]
_ROLES = ("pass", "review", "fail", "not_applicable")


def session_form(table: Toml, *, own: Toml, shipped_session: Toml) -> Toml:
    """A question's table for whole sessions. The user's own wording is kept, unless it is about one turn."""
    of_one_level = ("view", "pass_at", "fail_at", "calibration", "pass_needs", "fail_needs")
    form = {key: value for key, value in table.items() if key not in of_one_level} | shipped_session
    named = fields_named_in(str(own.get("instructions")))
    if "instructions" in own and all("SESSION" in FIELDS[name].levels for name in named):
        form["instructions"] = own["instructions"]
    return form


def overlay(shipped: Toml, own: Toml) -> Toml:
    """The user's keys win. What depended on the wording or labels that they replace is dropped with them."""
    stale = _stale_keys(shipped, own)
    kept = {key: value for key, value in shipped.items() if key not in stale}
    kept |= _remaining_roles(kept, own)
    if isinstance(own.get("asks"), dict) and "asks" in kept:
        asks = dict(kept["asks"])
        for name, ask in own["asks"].items():
            asks[name] = overlay(asks.get(name, {}), ask) if isinstance(ask, dict) else ask
        return kept | own | {"asks": asks}
    return kept | own


def _stale_keys(shipped: Toml, own: Toml) -> set[str]:
    stale: set[str] = set()
    if not own.keys().isdisjoint(("type", "instructions", "criteria")):
        stale |= {"local", "skip_on", "asks", "rules", "definitions"}
    if "asks" in own and "type" in shipped:
        stale |= set(Ask.model_fields)
    if own.get("type", shipped.get("type")) != shipped.get("type"):
        stale |= {"criteria", "labels", *_ROLES}
    return stale


def _remaining_roles(shipped: Toml, own: Toml) -> Toml:
    """The shipped roles, without the labels that the user gave another role, or left out of their criteria."""
    moved = [label for role in _ROLES for label in _as_list(own.get(role, []))]
    has_own_labels = isinstance(own.get("criteria"), dict) and "labels" not in shipped
    roles = {}
    for role in shipped.keys() & _ROLES:
        labels = [label for label in _as_list(shipped[role]) if label not in moved]
        roles[role] = [label for label in labels if label in list(own["criteria"])] if has_own_labels else labels
    return roles


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def with_asks_nested(table: Toml) -> Toml:
    """A question with one ask writes that ask's keys in its own table."""
    if "asks" in table:
        return table
    ask = {key: value for key, value in table.items() if key in Ask.model_fields}
    rest = {key: value for key, value in table.items() if key not in ask}
    return rest | {"asks": {"": ask} if ask else {}}
