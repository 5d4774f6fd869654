"""The adapter for an unknown WSGI server, which the others extend."""

import select
import selectors
import socket
import sys
import time
from contextlib import suppress
from typing import Any

from ...process import unpatched

# The environ key for how many requests the server runs at once, where the caller knows better.
THREADS_KEY = "mcpflask.threads"
# The count that stands for a server with no limit on its threads.
UNBOUNDED_THREADS = 200
# Only Linux reports a hang-up without a read. Elsewhere the keep-alives find it.
HANG_UP_EVENT: int = select.POLLRDHUP if sys.platform == "linux" else 0
# What one refused upload may cost. Whichever is reached first ends the connection.
MAX_BYTES = 256 * 1024 * 1024
MAX_SECONDS = 10.0
MAX_IDLE_SECONDS = 2.0
BUFFER_BYTES = 64 * 1024
# How much of a body is searched for the request's id, and how long the refusal waits for that.
START_BYTES = 1024
START_SECONDS = 0.25


class WSGIServer:
    """The WSGI server that runs one request.

    An adapter is made on the request's own thread, so `__init__` may read thread-local state.
    `is_stopping` and `poll_disconnect` are also called on the disconnect monitor's thread.
    """

    # How to make room for more waiting streams. An error message goes on from it.
    threads_advice = "Give the server more threads"
    # Whether waiting streams send a comment every second, to find the clients that have left.
    probe_by_writing = False
    # How many streams may wait on a threaded server, if no count is known and no limit is set.
    fallback_stream_limit = 1
    # Whether it has the whole body before it calls the app.
    buffers_uploads = False

    def __init__(self, environ: dict[str, Any], connection: socket.socket | None = None) -> None:
        self.environ = environ
        self.connection = connection

    def thread_count(self) -> int | None:
        """Return how many requests this process runs at once, or None if that is unknown."""
        return None

    def stream_limit(self, configured: int | None, server_threads: int | None = None) -> int:
        """Return how many streams may wait at once: `configured`, or half of the threads.

        However many are configured, one thread is left for the rest of the app. Where both the
        server and the setting `server_threads` give a count, the lower one holds.
        """
        stated = self.environ.get(THREADS_KEY)
        found = self.thread_count() if stated is None else int(stated)
        threads = min((one for one in (found, server_threads) if one is not None), default=None)
        if threads is None:
            fallback = self.fallback_stream_limit if self.environ.get("wsgi.multithread") else 0
            return fallback if configured is None else configured
        return threads // 2 if configured is None else min(configured, threads - 1)

    def socket_fd(self) -> int:
        """Return the file descriptor of the client's socket, or -1 if it is unknown or closed."""
        return -1 if self.connection is None else self.connection.fileno()

    def poll_disconnect(self) -> bool:
        """Return whether the client is known to have left, without blocking."""
        return has_hung_up(self.socket_fd())

    def is_stopping(self) -> bool:
        """Return whether this process is shutting down, so that waiting streams must end."""
        return False

    def postpone_restart(self, postponed: bool) -> None:
        """Keep the server from replacing this worker for its count of requests, or let it again."""

    def is_restart_due(self) -> bool:
        """Return whether this worker has served as many requests as it should."""
        return False

    def announce_close(self, start_response: Any) -> bool:
        """Have the server send `Connection: close`, and return whether it will.

        WSGI forbids an app to send that header itself.
        """
        return False

    def close_connection(self) -> None:
        """Close the client's connection after the last byte, if the server would linger."""

    def read_upload_start(self) -> bytes:
        """Return the start of a body that will not be read, or nothing if that would stall."""
        if not (self.buffers_uploads or self._has_start_arrived()):
            return b""
        size = min(START_BYTES, int(self.environ["CONTENT_LENGTH"]))
        return bytes(self.environ["wsgi.input"].read(size))

    def _has_start_arrived(self) -> bool:
        with suppress(OSError), self._duplicate() as peer, selectors.DefaultSelector() as selector:
            selector.register(peer, selectors.EVENT_READ)
            if selector.select(START_SECONDS):
                return len(peer.recv(START_BYTES, socket.MSG_PEEK)) == START_BYTES
        return False

    def discard_upload(self) -> None:
        """Drop what a refused client is still sending, so that it gets to read the response.

        A socket that is closed with unread data is reset. A client that writes its whole body
        before it reads, as the official Python one does, would see only a broken connection.
        """
        left, deadline = MAX_BYTES, time.monotonic() + MAX_SECONDS
        with suppress(OSError), self._duplicate() as peer:
            peer.shutdown(socket.SHUT_WR)
            while left > 0 and (seconds := deadline - time.monotonic()) > 0:
                peer.settimeout(min(seconds, MAX_IDLE_SECONDS))
                if not (received := peer.recv(BUFFER_BYTES)):
                    return
                left -= len(received)

    def _duplicate(self) -> socket.socket:
        """Return the client's socket as a plain one, which parses no TLS or HTTP."""
        # An HTTP/2 connection carries other requests too.
        if self.socket_fd() < 0 or not self.environ["SERVER_PROTOCOL"].startswith("HTTP/1."):
            raise OSError("The request has no socket of its own.")
        return socket.fromfd(self.socket_fd(), socket.AF_INET, socket.SOCK_STREAM)


def has_hung_up(fd: int) -> bool:
    """Return whether the other end of a socket or pipe is known to have closed."""
    if fd < 0 or not HANG_UP_EVENT:
        return False
    # gevent's own `poll` never reports a hang-up.
    poll = unpatched("select", "poll")()
    poll.register(fd, HANG_UP_EVENT)
    return bool(poll.poll(0))
