"""State that belongs to one process."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value made on first use in each process.

    Under `gunicorn --preload` the app is imported before the fork and before gevent patches
    the standard library: threads from then are dead, and locks from then block the whole worker.
    Two threads may both run `make`, so it must not start anything.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def get(self) -> T:
        pid = os.getpid()
        if pid not in self._values:
            self._values.setdefault(pid, self._make())
        return self._values[pid]
