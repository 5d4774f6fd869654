"""One thread a process, which ends the waiting streams whose client or worker has gone.

A stream that looked for itself would cost a wake-up each, which thousands of them cannot afford.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..process import PerProcess
from ..server.peer import Peer, Waiters
from . import workers

LOOK_SECONDS = 0.25


class Watcher:
    def __init__(self) -> None:
        # Shared by every MCP in the process, as its threads are.
        self.waiters = Waiters()
        self._lock = threading.Lock()
        self._running = False
        self._hang_ups = workers.HangUps()
        self._by_socket: dict[int, Peer] = {}
        self._others: set[Peer] = set()

    @contextmanager
    def watching(self, peer: Peer, limit: int) -> Iterator[None]:
        socket = workers.socket_of(peer.environ)
        with self.waiters.seat(peer, limit):
            with self._lock:
                if not self._running:
                    threading.Thread(target=self._run, daemon=True).start()
                    self._running = True
                if socket is None:
                    self._others.add(peer)
                else:
                    self._hang_ups.watch(socket)
                    self._by_socket[socket] = peer
            try:
                yield
            finally:
                with self._lock:
                    self._others.discard(peer)
                    # The server may have closed the socket already, and reused its number.
                    if socket is not None and self._by_socket.get(socket) is peer:
                        del self._by_socket[socket]
                        self._hang_ups.forget(socket)

    def _run(self) -> None:
        while True:
            time.sleep(LOOK_SECONDS)
            with self._lock:
                if not self._by_socket and not self._others:
                    self._running = False
                    return
                sockets = self._hang_ups.found(len(self._by_socket))
                left = [self._by_socket[socket] for socket in sockets if socket in self._by_socket]
                left += [peer for peer in self._others if peer.has_left()]
            for peer in left:
                peer.leave()
            if workers.is_stopping():
                self.waiters.close()


watcher = PerProcess(Watcher)
