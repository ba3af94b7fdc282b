"""Progress on standard error: a bar on a terminal, and elsewhere a line now and then, so that a CI log shows life."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

SECONDS_BETWEEN_LINES = 20.0
Advance = Callable[[int, int | None], None]  # is told how many are done, and of how many


def progress(what: str) -> AbstractContextManager[Advance]:
    return _bar(what) if sys.stderr.isatty() else _lines(what)


@contextmanager
def _bar(what: str) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def _lines(what: str) -> Iterator[Advance]:
    """A thread prints them, so that they also come while the backend is silent."""
    log = _Log(what)
    printer = threading.Thread(target=log.print_until_finished, daemon=True)
    printer.start()
    try:
        yield log.advance
    finally:
        log.finished.set()
        printer.join()


class _Log:
    def __init__(self, what: str) -> None:
        self.finished = threading.Event()
        self._what = what
        self._began = time.monotonic()
        self._counts: tuple[int, int | None] = (0, None)

    def advance(self, done: int, total: int | None) -> None:
        self._counts = (done, total)

    def print_until_finished(self) -> None:
        while not self.finished.wait(SECONDS_BETWEEN_LINES):
            self._print_line()

    def _print_line(self) -> None:
        """rich is imported here, so that a job which ends before its first line does not pay for that."""
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

        done, total = self._counts
        console = Console(stderr=True, color_system=None)
        line = Progress("{task.description}", MofNCompleteColumn(), "after", TimeElapsedColumn(), console=console)
        line.add_task(self._what, completed=done, total=total)
        line.tasks[0].start_time = self._began
        console.print(line)
