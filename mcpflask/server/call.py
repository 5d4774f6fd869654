"""One request on its way through the server, and what a handler sees of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from copy import copy
from enum import Enum
from typing import TYPE_CHECKING, Any, Final

from flask import has_request_context, request
from werkzeug.local import LocalProxy

from ..wire.codec import Json
from ..wire.messages import Incoming, RequestId, parse

if TYPE_CHECKING:
    from .binding import Server
    from .entries import Entry
    from .identity import Identity
    from .peer import Peer
    from .request_state import State

# Where a request's Call is kept in its WSGI environ.
CALL = "mcpflask.call"


class Signal(Enum):
    RELEASE = "From here on the work only waits, and needs no Flask context."


RELEASE: Final = Signal.RELEASE

# An encoded message for the client, None for a sign of life, or RELEASE.
Event = bytes | None | Signal
# Serving one request: events, and then the result or a ProtocolError.
Work = Generator[Event, None, Json]


class Cancelled(BaseException):
    """The client left or cancelled. Teardown functions and `around_call` hooks receive this."""


class Call:
    # A call exists before its message is read, and most calls never set most of these.
    id: RequestId | None = None
    method: str | None = None
    name: str | None = None
    body = b""
    protocol_version: str | None = None
    client: Json | None = None
    log_level: str | None = None
    progress = -math.inf
    identity: Identity | None = None
    entry: Entry | None = None
    state: State | None = None
    # What teardown functions receive.
    failure: BaseException | None = None
    # Looks for a cancellation that was sent some other way than by leaving.
    withdrawn: Callable[[], bool] | None = None

    def __init__(self, server: Server, peer: Peer) -> None:
        self.server = server
        self.peer = peer
        self.params: Json = {}
        self.arguments: Json = {}
        self.capabilities: Json = {}
        self.meta: Json = {}

    def begin(self, message: Incoming, body: bytes) -> None:
        self.id = message.id
        self.method = message.method
        self.params = message.params
        self.body = body

    def retry(self, params: Json) -> Call:
        """The next round of this call, as yet unauthenticated, with `params` added."""
        call = copy(self)
        call.identity = call.entry = call.state = call.failure = None
        call.params = {**self.params, **params}
        if "arguments" in self.params:
            # The handler may have changed the ones that it was given.
            call.params["arguments"] = parse(self.body).params["arguments"]
        return call

    @property
    def subject(self) -> str | None:
        return self.identity.subject if self.identity else None

    @property
    def cancelled(self) -> bool:
        peer = self.peer
        if not peer.gone and (peer.has_left() or (self.withdrawn and self.withdrawn())):
            peer.gone = True
        return peer.gone


def running_call() -> Call:
    call: Call | None = request.environ.get(CALL) if has_request_context() else None
    if call is None:
        raise RuntimeError(
            "Working outside of an MCP call. In a test, call the handler through mcp.test_client()."
        )
    return call


def limit_body(call: Call) -> None:
    """Before the app's hooks, since whoever touches the body first fixes its limit."""
    # A chunked body is cut short at the limit without a word, so one byte more is let in.
    request.max_content_length = call.server.settings.max_message_bytes + 1


class CurrentCall:
    """The public part of a Call, which cannot be changed."""

    method: str
    name: str | None
    arguments: Json
    protocol_version: str
    client: Json | None
    capabilities: Json
    meta: Json
    cancelled: bool

    __slots__ = ("_call",)

    def __init__(self, call: Call) -> None:
        self._call = call

    @property
    def transport(self) -> str:
        return self._call.peer.transport

    @property
    def identity(self) -> Identity | None:
        from .identity import identity_so_far

        return identity_so_far(self._call)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in CurrentCall.__annotations__:
                raise AttributeError(f"current_call has no attribute {name!r}")
            return getattr(self._call, name)


current_call: CurrentCall = LocalProxy(lambda: CurrentCall(running_call()))  # type: ignore[assignment]
