"""Stretches of time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Window(NamedTuple):
    """Seconds since the epoch."""

    start: float
    end: float


def extent(windows: Iterable[Window]) -> Window:
    starts, ends = zip(*windows, strict=True)
    return Window(min(starts), max(ends))


def widened(window: Window, seconds: float) -> Window:
    return Window(window.start - seconds, window.end + seconds)


def merged(windows: Iterable[Window]) -> list[Window]:
    found: list[Window] = []
    for window in sorted(windows):
        if found and window.start <= found[-1].end:
            found[-1] = extent((found[-1], window))
        else:
            found.append(window)
    return found


def less(windows: Iterable[Window], searched: Sequence[Window]) -> list[Window]:
    """The parts of `windows` that lie outside all of `searched`."""
    left = merged(windows)
    for done in searched:
        before = [Window(each.start, min(each.end, done.start)) for each in left]
        after = [Window(max(each.start, done.end), each.end) for each in left]
        left = [each for each in (*before, *after) if each.start < each.end]
    return sorted(left)


def clipped(window: Window, bounds: Window) -> Window:
    return Window(max(window.start, bounds.start), min(window.end, bounds.end))
