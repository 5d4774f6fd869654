"""Ending the waiting streams whose client has left or whose server is stopping."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...process import LazyThread, PerProcess, unpatched
from ...runtime.transport import StreamSlots, Transport
from .adapters import detect_server
from .default import HANG_UP_EVENT, WSGIServer

POLL_SECONDS = 0.25
POLLS_PER_PROBE = 4


class DisconnectMonitor:
    """One thread a process, which checks on every waiting stream.

    A stream that checked for itself would cost a wake-up each, which thousands cannot afford.
    """

    def __init__(self) -> None:
        # Shared by every MCP in the process, as its threads are.
        self.stream_slots = StreamSlots()
        self._lock = threading.Lock()
        self._thread = LazyThread()
        # With `epoll` a check costs the same for any number of sockets. gevent takes it away.
        self._epoll = unpatched("select", "epoll")() if HANG_UP_EVENT else None
        self._by_fd: dict[int, Transport] = {}
        # The streams with no socket to watch, whose server is asked instead.
        self._others: dict[Transport, WSGIServer] = {}

    @contextmanager
    def watching(self, transport: Transport, limit: int) -> Iterator[None]:
        """Hold one of `limit` stream slots, and tell `transport` of a disconnect or a stop."""
        server = detect_server(transport.environ)
        fd = server.socket_fd()
        with self.stream_slots.acquire(transport, limit):
            with self._lock:
                self._thread.ensure_running(self._run, server)
                if self._epoll and fd >= 0:
                    self._epoll.register(fd, HANG_UP_EVENT)
                    self._by_fd[fd] = transport
                else:
                    self._others[transport] = server
            try:
                yield
            finally:
                # The server may have closed the socket already, and even reused its number.
                with self._lock, suppress(OSError):
                    self._others.pop(transport, None)
                    if self._epoll and self._by_fd.get(fd) is transport:
                        del self._by_fd[fd]
                        self._epoll.unregister(fd)

    def _run(self, server: WSGIServer) -> None:
        """Check on the streams until none is left. The process stops, so one `server` tells."""
        for polls in itertools.count(1):
            time.sleep(POLL_SECONDS)
            with self._lock:
                if not (self._by_fd or self._others):
                    self._thread.retire()
                    return
                for fd, _ in self._epoll.poll(0, len(self._by_fd) + 1) if self._epoll else ():
                    if transport := self._by_fd.get(fd):
                        transport.leave()
                for transport, its_server in self._others.items():
                    is_probed = its_server.probe_by_writing and polls % POLLS_PER_PROBE == 0
                    if its_server.poll_disconnect():
                        transport.leave()
                    elif is_probed and (wake := transport.wake):
                        wake()
            if server.is_stopping():
                self.stream_slots.close()


disconnect_monitor = PerProcess(DisconnectMonitor)
