"""Which of the model's requests each tool span carried out."""

import re
from collections import deque

from decision_eval.traces.tool_spans import Draft, bare_name
from decision_eval.traces.transcript import Request
from decision_eval.traces.values import as_dict, as_text, decoded_or_text

_WORD = r"[^\W_]+"
_ANY_NAME = ""


def words_of(text: str) -> set[str]:
    """In lower case, and the same however JSON escaped them."""
    return set(re.findall(_WORD, as_text(decoded_or_text(text)).replace("\\n", " ").lower()))


def match(drafts: list[Draft], requests: list[Request]) -> dict[int, Draft]:
    """Complete each tool span from the model's request for it. Return the spans by the place of their requests."""
    matched: dict[int, Draft] = {}
    by_id: dict[object, deque[int]] = {}
    for place, request in enumerate(requests):
        by_id.setdefault(request.call.id, deque()).append(place)

    def take(draft: Draft, places: deque[int] | None) -> bool:
        while places and places[0] in matched:
            places.popleft()
        if not places:
            return False
        matched[places[0]] = draft
        _complete(draft, requests[places[0]])
        return True

    # The surest evidence first, for all spans, so that a vaguer match never takes another span's request.
    unmatched = [draft for draft in drafts if not (draft.id and take(draft, by_id.get(draft.id)))]
    if unmatched and len(matched) < len(requests):
        by_content = _by_content(requests)
        for key_of in (_name_and_arguments, _name, _arguments_if_unnamed):
            unmatched = [draft for draft in unmatched if not take(draft, by_content.get(key_of(draft)))]
    return matched


def _by_content(requests: list[Request]) -> dict[object, deque[int]]:
    """The places of the requests, under each key that a span may have."""
    found: dict[object, deque[int]] = {}
    for place, request in enumerate(requests):
        name, arguments = _plain_name(request.call.name), request.call.arguments
        spelled = as_text(arguments)
        keys = {(name, spelled), (name,), (_ANY_NAME, spelled), (_ANY_NAME,)}
        if len(as_dict(arguments)) == 1:  # a span may record just the value
            [only] = arguments.values()
            keys.add((name, as_text(only)))
        for key in keys:
            found.setdefault(key, deque()).append(place)
    return found


def _plain_name(name: str | None) -> str:
    return "".join(re.findall(_WORD, bare_name(name).rpartition("__")[2].lower()))


def _name_and_arguments(draft: Draft) -> object:
    return _plain_name(draft.name or draft.node.span.name), as_text(draft.arguments)


def _name(draft: Draft) -> object:
    return (_plain_name(draft.best_name),)


def _arguments_if_unnamed(draft: Draft) -> object:
    """A span that names no tool is taken for the next request, if their arguments do not differ."""
    if draft.name:
        return None
    return (_ANY_NAME,) if draft.arguments is None else (_ANY_NAME, as_text(draft.arguments))


def _complete(draft: Draft, request: Request) -> None:
    call = request.call
    draft.id = draft.id or call.id
    draft.name = draft.name or call.name
    draft.asked_as = call.id
    draft.made = request.made
    if draft.arguments is None or _is_fuller(requested=call.arguments, recorded=draft.arguments):
        draft.arguments = call.arguments


def _is_fuller(*, requested: object, recorded: object) -> bool:
    """Whether the request is the fuller form of what a span recorded as a bare value, or cut."""
    if isinstance(recorded, dict) or not isinstance(requested, dict) or not requested:
        return False
    text = as_text(recorded)
    words = re.findall(_WORD, text.replace("\\n", " ").lower())
    if text.startswith("{"):  # JSON that was cut, perhaps inside its last word
        words = words[:-1]
    return set(words) <= words_of(as_text(requested))
