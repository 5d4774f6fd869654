"""The requests of one connection that have not ended: running each, and keeping count of all."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import msgspec

from ..app_state import AppState
from ..legacy.adapter import serve_legacy
from ..legacy.session import LegacyConnection
from ..methods.dispatch import serve_modern, to_response_stream
from ..runtime.call import RELEASE, CallContext
from ..runtime.error_handling import MASKED_MESSAGE, log_exception
from ..runtime.request_context import run_in_request
from ..runtime.transport import StreamSlots, Transport
from ..wire.errors import HTTPProtocolError
from ..wire.messages import JSONRPCRequest, error_response, parse_request

MAX_STREAMS = 256
# What unanswered requests may take. Each counts as its line and the objects that stand for it.
MAX_BACKLOG_BYTES = 64 * 1024 * 1024
CALL_BYTES = 4096
# How long a full backlog may hold up reading, and with it a cancellation, while no call ends.
STALL_SECONDS = 1
# A call that has neither ended nor yielded for this long is logged.
HUNG_SECONDS = 60

# Sends a message, if the function still says so when its turn comes.
Send = Callable[[bytes, Callable[[], bool]], None]


class Peer(msgspec.Struct, frozen=True):
    """What the calls of one connection share."""

    app_state: AppState
    environ: dict[str, Any]
    token: str | None
    secret_key: bytes
    stream_slots: StreamSlots


class StdioTransport(Transport):
    """One request on a connection, from its line to its response.

    `legacy` is given for a 2025 one.
    """

    # Whether the request has had its response or is cancelled, so that nothing more is sent for it.
    _settled = False
    # When it last did anything, while it has a place in a pool.
    _active_at: float | None = None

    def __init__(
        self, peer: Peer, request: JSONRPCRequest, legacy: LegacyConnection | None
    ) -> None:
        super().__init__(peer.environ, peer.token)
        self.fallback_secret_key = peer.secret_key
        self.id, self.line = request.id, request.body
        # It is dropped while the call queues. Parsed, a line can take 25 times its size.
        self.request: JSONRPCRequest | None = request
        self._peer, self._legacy = peer, legacy

    def run(self, send: Send, leave_pool: Callable[[], None]) -> None:
        """Serve the request, and send its events and its response."""
        request = self.request = self.request or parse_request(self.line)
        context: CallContext[Transport] = CallContext(self._peer.app_state, self, request)
        if self._legacy:
            stream = serve_legacy(context, request, self._legacy, None)
        else:
            stream = serve_modern(context, request)
        events = to_response_stream(context, self.id, run_in_request(context, stream))
        self._active_at = time.monotonic()
        try:
            while not self.disconnected:
                event = next(events)
                self._active_at = self._active_at and time.monotonic()
                if event is RELEASE:
                    self._active_at = None
                    leave_pool()
                elif event is not None:
                    send(event, lambda: not self._settled)
            events.close()
        except StopIteration as stop:
            if stop.value is not None:
                send(stop.value.body, self.settle)
        except BaseException as error:
            # Nothing is above this thread to catch what a hook or a handler throws past us.
            send(error_response(self.id, HTTPProtocolError(500, MASKED_MESSAGE)).body, self.settle)
            log_exception(context, error)
        finally:
            context.close()

    def settle(self) -> bool:
        """Send nothing more after this. Return whether the request was open until now."""
        was_open, self._settled = not self._settled, True
        return was_open

    def log_if_hung(self) -> None:
        """Log, once, a handler that has been silent for long."""
        request, active_at = self.request, self._active_at
        if request and active_at and time.monotonic() - active_at > HUNG_SECONDS:
            self._active_at = None
            self._peer.app_state.app.logger.warning(
                "MCP request %.100r for %.200r has been silent for %g s, and holds one of the "
                "pool's threads. Give its I/O a timeout, or have it yield.",
                request.method,
                request.params.get("name") or request.params.get("uri"),
                HUNG_SECONDS,
            )

    def stream_limit(self) -> int:
        configured = self._peer.app_state.settings.max_streams
        return MAX_STREAMS if configured is None else configured

    def waiting(self) -> AbstractContextManager[None]:
        return self._peer.stream_slots.acquire(self, self.stream_limit())

    def waiting_advice(self) -> str:
        return f"Cancel one, or raise {self._peer.app_state.settings.key('max_streams')}."


class Backlog:
    """The open calls of one connection, and the memory that they take."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # A client may give one id to several calls.
        self._calls: dict[object, set[StdioTransport]] = {}
        self._bytes = 0
        self._changed_at = 0.0

    def add(self, call: StdioTransport) -> None:
        with self._lock:
            self._calls.setdefault(call.id, set()).add(call)
            self._bytes += len(call.line) + CALL_BYTES
            self._changed_at = time.monotonic()

    def remove(self, call: StdioTransport) -> None:
        with self._lock:
            self._calls[call.id].remove(call)
            if not self._calls[call.id]:
                del self._calls[call.id]
            self._bytes -= len(call.line) + CALL_BYTES
            self._changed_at = time.monotonic()

    def with_id(self, id: object) -> list[StdioTransport]:
        with self._lock:
            # To Python, true and 1.0 both equal 1.
            return list(self._calls.get(id, ())) if type(id) in (str, int) else []

    def all(self) -> list[StdioTransport]:
        with self._lock:
            return [call for same in self._calls.values() for call in same]

    def has_room(self) -> bool:
        """Wait for room, so that a file is read as fast as it is served. False if no call ends."""
        while self._bytes > MAX_BACKLOG_BYTES:
            if time.monotonic() - self._changed_at > STALL_SECONDS:
                return False
            time.sleep(0.01)
        return True

    def drain(self, patience: float, wanted: Callable[[], bool]) -> bool:
        """While that is `wanted`, wait for every call to end. False if none ends for `patience`."""
        self._changed_at = time.monotonic()
        while self._calls and wanted():
            if time.monotonic() - self._changed_at > patience:
                return False
            time.sleep(0.01)
        return True
