"""The messages of a log -> its chats, each with the oldest message first. What could go either way is refused."""

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from decision_eval.base.errors import InputError

_CURE = "write every time as 2026-03-04 10:05:30, or sort the log with the oldest message first and remove its times"


class Entry(NamedTuple):
    """What places a message in its log."""

    number: int  # from 1, in the order of the file
    chat: str | None
    role: str | None
    time: float | None


Chats = dict[str | None, list[Entry]]


def in_order(entries: Sequence[Entry], *, has_times: bool) -> Chats:
    """`has_times` holds even if none of them could be read."""
    chats = _by_chat(_with_chat_ids(entries))
    if not has_times:
        return chats
    trend = sum(map(_trend, chats.values())) or _trend(entries)
    if trend < 0:
        return _from_newest_first(chats)
    if trend == 0 and _fit(own[::-1] for own in chats.values()) > _fit(chats.values()):
        raise InputError(f"the chat log may have its newest message first, but its times do not tell; {_CURE}")
    return {name: own if _never_falls(own) else _sorted(own) for name, own in chats.items()}


def _by_chat(entries: Iterable[Entry]) -> Chats:
    chats: Chats = {}
    for entry in entries:
        chats.setdefault(entry.chat, []).append(entry)
    return chats


def _with_chat_ids(entries: Sequence[Entry]) -> Sequence[Entry]:
    """Merged cells leave the id on the top row of a chat. Other logs have it on the user's messages alone."""
    if len({entry.chat is None for entry in entries}) == 1:
        return entries
    if any((entry.chat is None) == (entry.role == "user") for entry in entries):
        return _filled_down(entries)
    step = -1 if _trend(entries) < 0 and entries[-1].role != "assistant" else 1
    oldest_first = list(entries[::step])
    _refuse_crossed_replies(oldest_first)
    for index in reversed(range(len(oldest_first) - 1)):
        if oldest_first[index].role == "system":  # it opens the chat that follows
            oldest_first[index] = oldest_first[index]._replace(chat=oldest_first[index + 1].chat)
    return _filled_down(oldest_first)[::step]


def _filled_down(entries: Sequence[Entry]) -> list[Entry]:
    if entries[0].chat is None:
        raise _no_chat_id(entries[0])
    filled = [entries[0]]
    for entry in entries[1:]:
        filled.append(entry._replace(chat=entry.chat or filled[-1].chat))
    return filled


def _refuse_crossed_replies(entries: Sequence[Entry]) -> None:
    """Two chats wait, and then several replies come."""
    runs = [list(run) for _, run in groupby(_spoken(entries), lambda entry: entry.role)]
    for requests, replies in pairwise(runs):
        if len({entry.chat for entry in requests}) > 1 and len(replies) > 1:
            raise _no_chat_id(replies[0])


def _no_chat_id(entry: Entry) -> InputError:
    return InputError(f"message {entry.number} has no conversation id, so its chat is unclear; give every message one")


def _spoken(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.role in ("user", "assistant")]


def _steps(entries: Iterable[Entry]) -> list[float]:
    times = (entry.time for entry in entries if entry.time is not None)
    return [later - earlier for earlier, later in pairwise(times)]


def _trend(entries: Iterable[Entry]) -> int:
    """Below zero if the time falls more often than it rises."""
    steps = _steps(entries)
    return sum(step > 0 for step in steps) - sum(step < 0 for step in steps)


def _never_falls(entries: Iterable[Entry]) -> bool:
    return all(step >= 0 for step in _steps(entries))


def _sorted(entries: Sequence[Entry]) -> list[Entry]:
    """Messages that share a time keep their order. A system prompt needs no time."""
    for entry in entries:
        if entry.time is None and entry.role != "system" and len(entries) > 1:
            cause = f"the chat log is not oldest first, and the time of message {entry.number} is missing or unreadable"
            raise InputError(f"{cause}; {_CURE}")
    return sorted(entries, key=lambda entry: entry.time or 0)


def _from_newest_first(chats: Chats) -> Chats:
    """An export reverses the messages that share a time, and a spreadsheet's sort does not. The speakers tell which."""
    exported = {name: _sorted(own[::-1]) for name, own in chats.items()}
    resorted = {name: _sorted(own) for name, own in chats.items()}
    if _fit(resorted.values()) > _fit(exported.values()):
        return resorted
    if _fit(resorted.values()) == _fit(exported.values()) and any(map(_has_tied_speakers, exported.values())):
        raise InputError(f"the chat log is newest first, and the order of messages with one time is unclear; {_CURE}")
    return exported


def _has_tied_speakers(entries: Sequence[Entry]) -> bool:
    return any(one.time == other.time and one.role != other.role for one, other in pairwise(_spoken(entries)))


def _fit(chats: Iterable[Sequence[Entry]]) -> tuple[int, int]:
    """How much they read like conversations: how often the speaker changes, then how many requests get a reply."""
    pairs = [(one.role, other.role) for entries in chats for one, other in pairwise(_spoken(entries))]
    return sum(one != other for one, other in pairs), pairs.count(("user", "assistant"))
