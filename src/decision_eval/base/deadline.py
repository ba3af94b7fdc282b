"""Deadlines, and threads that can be left behind when one passes.

Socket timeouts apply to each read, so a server that drips bytes outlasts them. Only a second thread can keep a promise
about the time in all.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")


class Deadline:
    """When one request must end. It can be moved, but never past `limit`, the end of the whole invocation."""

    __slots__ = ("at", "limit")

    def __init__(self, seconds: float = math.inf, limit: float = math.inf) -> None:
        self.limit = limit
        self.restart(seconds)

    def restart(self, seconds: float) -> None:
        self.at = min(self.limit, time.monotonic() + seconds)

    def postpone(self, seconds: float) -> None:
        self.at = min(self.limit, self.at + seconds)

    def suspend(self) -> None:
        """For work that keeps its own time, until the next restart."""
        self.at = math.inf

    def remaining(self) -> float:
        return self.at - time.monotonic()


class _Threads:
    """Daemon threads, reused when idle. One that hangs delays neither later work nor the process's exit."""

    def __init__(self) -> None:
        self._work: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle: list[None] = []

    def start(self, work: Callable[[], None]) -> None:
        self._work.put(work)
        try:
            self._idle.pop()
        except IndexError:
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._work.get()()
            self._idle.append(None)


_threads = _Threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.__init__)  # type: ignore[misc]


def in_background(work: Callable[[], None]) -> None:
    """`work` must not raise."""
    _threads.start(work)


def within(seconds: float, work: Callable[[], T]) -> T:
    """The result of `work`, or TimeoutError."""
    try:
        return _result(_begun(work).get(timeout=min(max(seconds, 0), 86_400)))
    except Empty:
        raise TimeoutError from None


def together(works: Sequence[Callable[[], T]]) -> list[T]:
    """The results of some works, done side by side. The first is done on this thread."""
    others = [_begun(work) for work in works[1:]]
    return [works[0](), *(_result(outcome.get()) for outcome in others)]


def report_to(outcomes: "SimpleQueue[tuple[T] | Exception]", work: Callable[[], T]) -> None:
    """Start `work`, which puts its result or its exception on the queue."""

    def run() -> None:
        try:
            outcomes.put((work(),))
        except Exception as error:  # raised again in the caller's thread
            outcomes.put(error)

    in_background(run)


def _begun(work: Callable[[], T]) -> "SimpleQueue[tuple[T] | Exception]":
    outcome: SimpleQueue[tuple[T] | Exception] = SimpleQueue()
    report_to(outcome, work)
    return outcome


def _result(outcome: tuple[T] | Exception) -> T:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome[0]
