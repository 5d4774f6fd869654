"""Values and threads that belong to one process."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# Streams that wake together cost less, but all of them at once would hold up the worker.
TIMER_GROUPS = 16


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
        """Return this process's value, making it if there is none."""
        pid = os.getpid()
        if pid not in self._values:
            self._values.setdefault(pid, self._make())
        return self._values[pid]


class LazyThread:
    """A daemon thread that starts when there is work, and ends when there is none.

    Its owner calls both methods under the lock that guards the work. Otherwise work could arrive
    between the thread's last look and its end, and never be done.
    """

    _running = False

    def ensure_running(self, target: Callable[..., None], *args: object) -> None:
        """Run `target(*args)` on a new thread, unless one is running."""
        if not self._running:
            threading.Thread(target=target, args=args, daemon=True).start()
            self._running = True

    def retire(self) -> None:
        """Record that the running thread takes no more work, so that new work starts another."""
        self._running = False


class KeepAliveTimer:
    """Wakes each waiting stream every `period` seconds, from one thread.

    Under gevent, a timer for each stream would double what idle listeners cost.
    """

    def __init__(self, period: float) -> None:
        self._group_interval = period / TIMER_GROUPS
        # The first group is due next, and the last a whole period from now.
        self._groups: deque[set[Callable[[], None]]] = deque(set() for _ in range(TIMER_GROUPS))
        self._lock = threading.Lock()
        self._thread = LazyThread()

    @contextmanager
    def calling(self, wake: Callable[[], None]) -> Iterator[None]:
        """Call `wake` once a period while this block runs. It must not block."""
        with self._lock:
            self._thread.ensure_running(self._run)
            group = self._groups[-1]
            group.add(wake)
        try:
            yield
        finally:
            with self._lock:
                group.remove(wake)

    def _run(self) -> None:
        """Wake one group after another, until all are empty."""
        due = time.monotonic()
        while True:
            now = time.monotonic()
            due = max(due + self._group_interval, now)
            time.sleep(due - now)
            with self._lock:
                if not any(self._groups):
                    self._thread.retire()
                    return
                for wake in self._groups[0]:
                    wake()
                self._groups.rotate(-1)


def unpatched(module: str, name: str) -> Any:
    """Return a function of the standard library as it was before gevent patched it."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original(module, name) if monkey else getattr(import_module(module), name)
