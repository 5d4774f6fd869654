"""The client at the other end of one HTTP request."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from inspect import GEN_SUSPENDED, getgeneratorstate
from typing import TYPE_CHECKING, Any

from ..config import Settings
from ..flask_compat import parse_accept
from ..methods.dispatch import ResponseStream
from ..runtime.call import CallContext, Event
from ..runtime.transport import Transport
from ..wire.codec import Json
from ..wire.errors import HTTPProtocolError
from ..wire.messages import RequestId
from .headers import check_param_headers

if TYPE_CHECKING:
    from .servers.default import WSGIServer

EVENT_STREAM = "text/event-stream"
# The least time between two looks at a client's socket. Each is a system call that also hands the
# interpreter to another thread, and a fast generator would make one for every event.
POLL_SECONDS = 0.01


class HTTPTransport(Transport):
    """The client's end of one POST, and what has been done about its response."""

    name = "http"
    token_advice = "Send a valid one as Authorization: Bearer TOKEN."
    # Whether the client is of a 2025 revision.
    legacy = False
    # For an error response. It is found even in a message that is malformed or never served.
    request_id: RequestId | None = None
    # Whether the endpoint has read the request's body to its end.
    body_read = False
    # Whether it has had a slot among the streams that only wait.
    waits = False
    # If the response is a stream: its first event, and the rest.
    stream: tuple[Event, ResponseStream] | None = None
    # Looks for a 2025 client's cancellation, which comes in a request of its own.
    find_cancellation: Callable[[], bool] | None = None
    _next_poll = 0.0

    def __init__(self, environ: dict[str, Any], settings: Settings) -> None:
        self.environ, self._settings = environ, settings
        scheme, _, token = environ.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
        self.token = (token.strip() or None) if scheme.lower() == "bearer" else None

    @cached_property
    def wsgi_server(self) -> "WSGIServer":
        """The adapter for the WSGI server, found on first use: a small call needs none."""
        from .servers.adapters import detect_server

        return detect_server(self.environ)

    def poll_disconnect(self) -> bool:
        if (now := time.perf_counter()) >= self._next_poll:
            self._next_poll = now + POLL_SECONDS
            if self.wsgi_server.poll_disconnect():
                return True
        return bool(self.find_cancellation and self.find_cancellation())

    def end_stream(self) -> None:
        """Cancel the call, unless it has ended."""
        if self.stream and getgeneratorstate(self.stream[1]) == GEN_SUSPENDED:
            self.disconnected = True
            self.stream[1].close()
        self.stream = None

    def check_mirrors(self, mirrors: Mapping[str, tuple[str, ...]], arguments: Json) -> None:
        check_param_headers(self.environ, mirrors, arguments, required=not self.legacy)

    def accepts_sse(self) -> bool:
        """Whether the Accept header admits an event stream."""
        accept = self.environ.get("HTTP_ACCEPT", "").strip()
        if accept in ("", "application/json, text/event-stream"):
            return True
        # werkzeug's own matching would take `text/event-stream; charset=utf-8` for another type.
        qualities = {kind.partition(";")[0]: q for kind, q in parse_accept(accept.lower())}
        ranges = (EVENT_STREAM, "text/*", "*/*", "*")
        return next((qualities[kind] > 0 for kind in ranges if kind in qualities), False)

    def stream_limit(self) -> int:
        limits = self._settings.max_streams, self._settings.server_threads
        return self.wsgi_server.stream_limit(*limits) if self.accepts_sse() else 0

    def waiting_advice(self) -> str:
        if not self.accepts_sse():
            return f"The reply is a stream. Send Accept: application/json, {EVENT_STREAM}."
        server, settings = self.wsgi_server, self._settings
        advice = server.threads_advice
        if settings.server_threads or server.thread_count() is None:
            advice += f" and set {settings.key('server_threads')} to their number"
        return f"{advice}, or raise {settings.key('max_streams')}."

    @contextmanager
    def waiting(self) -> Iterator[None]:
        from .servers.disconnects import disconnect_monitor

        if not self.accepts_sse():
            raise HTTPProtocolError(406, self.waiting_advice())
        with disconnect_monitor.get().watching(self, self.stream_limit()):
            self.waits = True
            yield


HTTPContext = CallContext[HTTPTransport]
