"""Waking the streams that wait for a task to change."""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from ..database.engine import DatabaseDown
from ..process import LazyThread
from ..runtime.listening import Subscription
from .store import TaskStore

WATCH_SECONDS = 0.1
OUTAGE_SECONDS = 1


class TaskWatcher:
    """One thread that reads all the watched rows. A subscription gets a task's id as the topic.

    The bus would not do, since a queue's worker may have none.
    """

    def __init__(self, store: TaskStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._thread = LazyThread()
        self._watched: dict[Subscription, set[str]] = {}

    @contextmanager
    def watching(self, subscription: Subscription, task_ids: Collection[str]) -> Iterator[None]:
        """Tell `subscription` of each task at once, and then whenever it may have changed."""
        with self._lock:
            self._thread.ensure_running(self._run)
            self._watched[subscription] = set(task_ids)
        try:
            for task_id in task_ids:
                subscription.receive(task_id, None)
            yield
        finally:
            with self._lock:
                del self._watched[subscription]

    def notify(self, changed: set[str]) -> None:
        """Wake the streams that watch any of these tasks."""
        for subscription, task_ids in self._watched.copy().items():
            for task_id in task_ids & changed:
                subscription.receive(task_id, None)

    def _run(self) -> None:
        seen: set[tuple[str, int, float]] = set()
        while True:
            time.sleep(WATCH_SECONDS)
            with self._lock:
                if not self._watched:
                    return self._thread.retire()
                task_ids = set().union(*self._watched.values())
            try:
                before, seen = seen, self._store.versions(list(task_ids))
                self.notify({task_id for task_id, _, _ in before ^ seen})
            except DatabaseDown:
                # A stream may have failed to read a change, so all are told when it is back.
                seen = set()
                time.sleep(OUTAGE_SECONDS)
