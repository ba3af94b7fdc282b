"""How a long job tells whoever started it how far it has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager

Advance = Callable[[int, int], None]  # is told how many are done, and of how many
Progress = Callable[[str], AbstractContextManager[Advance]]  # begins the step with this name
