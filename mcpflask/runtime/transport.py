"""What a transport tells the core about the other end of one request."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from ..identity import Identity
from ..wire.codec import Json
from ..wire.errors import retry_later
from ..wire.messages import encode_progress


class Transport:
    """The client's end of one request, through all its rounds.

    This base is a caller in the same process, which cannot wait. HTTP and stdio extend it.
    """

    name = "stdio"
    token_advice = "Set MCP_TOKEN in the server's environment."
    # Signs `requestState` if the app has no secret key, where one process serves every round.
    fallback_secret_key: bytes | None = None
    # Which of its addresses the endpoint was called at, if its URL has variables such as a tenant.
    address: str | None = None
    # Whether the client is known to have left or cancelled.
    disconnected = False
    # Whether the server is stopping, so that waiting must end.
    closing = False
    # Ends the call's current wait, so that it sees `disconnected` or `closing`.
    wake: Callable[[], None] | None = None
    # The progress that was last reported, which the next report must exceed.
    last_progress = -math.inf
    # Whether its process ends with the request, as a command's does.
    one_off = False
    # Whether its call counts against rate limits. A background run was counted when it was made.
    rate_limited = True
    _has_slot = False

    def __init__(self, environ: dict[str, Any], token: str | None) -> None:
        self.environ = environ
        self.token = token

    def identify(self) -> Identity | None:
        """Return the caller, if something other than a token says who that is now."""
        return None

    def poll_disconnect(self) -> bool:
        """Look whether the client has left or cancelled, where that takes looking."""
        return False

    def poll_cancelled(self) -> bool:
        """Whether the client has left or cancelled, after looking."""
        if not self.disconnected and self.poll_disconnect():
            self.disconnected = True
        return self.disconnected

    def send_progress(
        self, token: str | int | None, progress: float, total: float | None, message: str | None
    ) -> bytes | None:
        """Return the notification of a step forward, or None if the client is to get none."""
        return None if token is None else encode_progress(token, progress, total, message)

    def check_mirrors(self, mirrors: Mapping[str, tuple[str, ...]], arguments: Json) -> None:
        """Refuse the request if its `Mcp-Param-*` headers disagree with `arguments`."""

    def stream_limit(self) -> int:
        """Return how many streams may wait at once, or 0 if this request cannot be one."""
        return 0

    def waiting(self) -> AbstractContextManager[None]:
        """Hold a slot among the streams that only wait, or raise HTTPProtocolError."""
        return StreamSlots().acquire(self, 0)

    @contextmanager
    def stream_slot(self) -> Iterator[None]:
        """As `waiting`, but a later round of the call shares the slot that it holds already."""
        had_slot = self._has_slot
        with nullcontext() if had_slot else self.waiting():
            self._has_slot = True
            try:
                yield
            finally:
                self._has_slot = had_slot

    def waiting_advice(self) -> str:
        """Return advice on what would let this request wait, or more like it."""
        return "Use a transport that streams."

    def leave(self) -> None:
        """Note that the client has left or cancelled, and end any wait."""
        self.disconnected = True
        if self.wake:
            self.wake()

    def close(self) -> None:
        """Note that the server is stopping, and end any wait."""
        self.closing = True
        if self.wake:
            self.wake()


class StreamSlots:
    """The streams that only wait. Each holds a thread, so their number has a limit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._transports: set[Transport] = set()
        self._closed = False

    @contextmanager
    def acquire(self, transport: Transport, limit: int) -> Iterator[None]:
        """Hold one of `limit` slots for the block, or raise HTTPProtocolError."""
        with self._lock:
            if len(self._transports) >= limit:
                cause = f"All {limit} waiting streams are" if limit else "No waiting stream can be"
                raise retry_later(503, f"{cause} open here. {transport.waiting_advice()}")
            self._transports.add(transport)
            transport.closing = self._closed
        try:
            yield
        finally:
            with self._lock:
                self._transports.remove(transport)

    def close(self) -> None:
        """End the wait of every stream, and of any that comes later."""
        with self._lock:
            self._closed = True
            transports = list(self._transports)
        for transport in transports:
            transport.close()
