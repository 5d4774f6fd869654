"""Threads that do background work inside a serving process, and their part in how it ends."""

import concurrent.futures.thread  # noqa: F401 (its exit hook must be added before ours)
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from flask import Flask, request_started

from ..app_state import AppState
from ..flask_compat import get_request
from ..http.servers.adapters import detect_server
from ..http.servers.default import WSGIServer
from ..process import PerProcess
from ..runtime.call import CONTEXT_KEY
from ..wire.errors import RETRY_SECONDS
from .leases import RENEWALS_PER_LEASE, Lease, logging_errors

# How many runs that do not stop when told to may be replaced, for each thread of a pool.
MAX_STUCK = 8

_pools: "weakref.WeakSet[ThreadPool]" = weakref.WeakSet()
_restart_lock = threading.Lock()

S = TypeVar("S")


def find_service(key: str, make: Callable[[AppState], S], app_state: AppState) -> S:
    """Return what runs a feature for a server in this process, kept in `app.extensions[key]`."""
    services: dict[str, PerProcess[S]] = app_state.app.extensions.setdefault(key, {})
    if app_state.blueprint not in services:
        services.setdefault(app_state.blueprint, PerProcess(lambda: make(app_state)))
    return services[app_state.blueprint].get()


def on_first_request(app: Flask, start: Callable[[WSGIServer], object]) -> None:
    """Call `start` in each process that serves, which only a request shows. Threads may race."""
    started: set[int] = set()

    def receive(app: Flask, **extra: object) -> None:
        environ = get_request().environ
        # A request that we make ourselves has a copy of its transport's environ.
        is_ours = CONTEXT_KEY in environ and environ[CONTEXT_KEY].transport.environ is not environ
        if not is_ours and os.getpid() not in started:
            start(detect_server(environ))
            started.add(os.getpid())

    # The signal holds it weakly, so that the app can be collected.
    app.extensions.setdefault(__name__, []).append(receive)
    request_started.connect(receive, app)


class ThreadPool:
    """Up to `size` threads, which exist only while there is work, and one that polls for it.

    `work` claims and runs whatever is due while `may_claim`. `poll` looks after the table, calls
    `wake` if work is due, and returns the seconds to its next call. The threads are daemons, so
    that the process can end without one that is stuck. It waits for the others.
    """

    def __init__(
        self,
        name: str,
        size: int,
        work: Callable[[], None],
        poll: Callable[[], float],
        logger: logging.Logger,
    ) -> None:
        self._name = name
        self._size = size
        self._work = work
        self._poll = poll
        self._logger = logger
        self._lock = threading.RLock()
        # The lease of each thread's run.
        self._threads: dict[threading.Thread, Lease | None] = {}
        self._stuck: set[threading.Thread] = set()
        self._wakes = 0
        self.polling = self.stopped = False
        # The real one, once a request has shown which it is.
        self.server = WSGIServer({})
        with _restart_lock:
            _pools.add(self)

    def start_polling(self, server: WSGIServer | None = None) -> None:
        """Call `poll` from now on, until the process or its `server` stops."""
        with self._lock:
            self.server = server or self.server
            if not self.polling:
                threading.Thread(target=_poll, args=[weakref.ref(self)], daemon=True).start()
                self.polling = True

    def is_stopping(self) -> bool:
        """Whether this process is on its way out."""
        return self.stopped or not threading.main_thread().is_alive() or self.server.is_stopping()

    def may_claim(self) -> bool:
        """Whether the current thread is one of the pool that may begin another run."""
        return threading.current_thread() in self._threads and not self.is_stopping()

    def claim_delay(self) -> float:
        """Return for how long new work is left to other processes, so that this one can restart."""
        return RETRY_SECONDS if self.server.is_restart_due() else 0

    def note_run(self, lease: Lease) -> None:
        """Note what the current thread runs. If that is lost and goes on, it leaves the pool."""
        with self._lock:
            if threading.current_thread() in self._threads:
                self._threads[threading.current_thread()] = lease

    def wake(self, count: int = 1) -> None:
        """Have `work` called `count` times, each on a new thread as soon as there is room."""
        with self._lock:
            self._wakes = min(self._wakes + count, self._size)
            excess = max(len(self._stuck) - MAX_STUCK * self._size, 0)
            room = 0 if self.is_stopping() else self._size - excess - len(self._threads)
            for _ in range(min(self._wakes, room)):
                thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                self._threads[thread] = None
                self._wakes -= 1
                self._hold_restart()
                thread.start()

    def _run(self) -> None:
        try:
            with logging_errors(self._logger, self._name):
                self._work()
        finally:
            with self._lock:
                self._stuck.discard(threading.current_thread())
                self._replace(threading.current_thread())

    def _replace(self, thread: threading.Thread) -> None:
        self._threads.pop(thread, None)
        self.wake(0)
        self._hold_restart()

    def _hold_restart(self) -> None:
        """Keep the server from replacing this worker while it has runs.

        It would stop serving while it waits for them, and be killed before they end.
        """
        with _restart_lock:
            self.server.postpone_restart(any(pool._threads for pool in _pools))

    def _drop_stuck(self) -> None:
        with self._lock:
            for thread, lease in list(self._threads.items()):
                if lease is None or lease.lost_at is None:
                    continue
                if time.monotonic() - lease.lost_at > lease.seconds / RENEWALS_PER_LEASE:
                    self._stuck.add(thread)
                    self._replace(thread)
                    message = "%s %s does not stop when told to. It leaves the pool, as %d have."
                    self._logger.error(message, self._name, lease.id, len(self._stuck))

    def stop(self) -> None:
        """Claim nothing new, and wait for the runs that are not stuck."""
        with self._lock:
            self.stopped = True
        if running := sum(map(bool, list(self._threads.values()))):
            self._logger.warning("Waiting for %d running of %s.", running, self._name)
        while self._threads:
            time.sleep(0.01)
            self._drop_stuck()


def _poll(reference: "weakref.ref[ThreadPool]") -> None:
    """Poll until the process stops. Between polls it holds no app, so that one can be collected."""
    while (pool := reference()) and not pool.is_stopping():
        pool._drop_stuck()
        pause = 1.0
        with logging_errors(pool._logger, pool._name):
            pause = pool._poll()
        del pool
        time.sleep(pause)


def _stop_all() -> None:
    """Wait for the runs before Python's exit closes every thread pool, or until another signal.

    A job would fail at its next `asyncio.to_thread` or use of a pool. Pools are closed by this
    same hook, which calls the last one added first.
    """
    pools = list(_pools)
    for pool in pools:
        pool.stopped = True
    with suppress(SystemExit, KeyboardInterrupt):
        for pool in pools:
            pool.stop()


threading._register_atexit(_stop_all)  # type: ignore[attr-defined]
if hasattr(os, "register_at_fork"):
    # A process that a job has forked would wait for itself.
    os.register_at_fork(after_in_child=_pools.clear)
