"""What ties a 2025 client's messages together: its session, and where its signals travel.

Over HTTP the session travels in `Mcp-Session-Id`, as `v1.` and the URL-safe base64 of its JSON, so
no worker stores it. It is not signed: it holds only what the client said of itself, and a nonce.
"""

import logging
import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from ..bus.interface import BusDown
from ..bus.pubsub import PubSub
from ..runtime.listening import bus_unavailable
from ..runtime.request_state import fingerprint
from ..wire.codec import Json, decode, encode
from ..wire.messages import JSONRPCMessage, RequestId
from .subscriptions import LegacySubscriptions

TAG = "v1."
KNOWN_CAPABILITIES = ("elicitation", "sampling", "roots", "extensions", "experimental")
# Together these keep the id within what servers and proxies take in one header.
MAX_CAPABILITY_BYTES = 300
MAX_ID_LENGTH = 4096
# How often a running call looks for its cancellation, and how seldom while the bus is down.
POLL_SECONDS = 0.1
BACK_OFF_SECONDS = 5


class Session(msgspec.Struct):
    """A 2025 client's revision and capabilities. Its fields are a stored format."""

    revision: str
    nonce: Annotated[str, msgspec.Meta(min_length=16)]
    capabilities: Json = {}
    client: Json | None = None


def open_session(revision: str, params: Json) -> Session:
    """Return a new session from the params of `initialize`."""
    declared, client = params.get("capabilities"), params.get("clientInfo")
    capabilities = {
        name: _bounded(declared[name])
        for name in KNOWN_CAPABILITIES
        if isinstance(declared, dict) and isinstance(declared.get(name), dict)
    }
    known = None
    if isinstance(client, dict):
        known = {key: str(client.get(key, ""))[:64] for key in ("name", "version")}
    return Session(revision, secrets.token_urlsafe(16), capabilities, known)


def _bounded(capability: Json) -> Json:
    """Return what fits the id: the whole, its features' names, or only that it exists."""
    forms: list[Json] = [capability, {feature: {} for feature in capability}]
    return next((form for form in forms if len(encode(form)) <= MAX_CAPABILITY_BYTES), {})


def session_id(session: Session) -> str:
    """Return the value of `Mcp-Session-Id` that carries `session`."""
    return TAG + urlsafe_b64encode(encode(session)).decode().rstrip("=")


def read_session_id(text: Any) -> Session | None:
    """Return the session in an `Mcp-Session-Id`, or None.

    An id that is not ours is ignored, because its client would not start afresh on a 404.
    """
    if not isinstance(text, str) or not text.startswith(TAG) or len(text) > MAX_ID_LENGTH:
        return None
    try:
        return msgspec.convert(decode(urlsafe_b64decode(text[len(TAG) :] + "==")), Session)
    except (ValueError, msgspec.ValidationError):
        return None


class LegacyConnection(msgspec.Struct):
    """One 2025 client's session, and the bus on which its answers and cancellations travel.

    Over HTTP it is rebuilt for each request. On stdio it lasts, and so has `subscriptions`.
    """

    pubsub: PubSub
    session: Session | None = None
    # Over HTTP, who the session's messages must come from.
    caller: str | None = None
    subscriptions: LegacySubscriptions | None = None
    # No worker could remember another level, so HTTP clients always get this one.
    log_level: str = "info"

    def key(self, kind: str, id: Any) -> str:
        """Return the bus's key for the request `id`, which no other caller or session can name."""
        nonce = self.session.nonce if self.session else None
        return f"{kind} {fingerprint([self.caller, nonce, id])}"

    def receive(self, message: JSONRPCMessage) -> None:
        """Pass an answer or a cancellation on, to whichever worker runs its call."""
        if self.session is None:
            return
        if message.method == "notifications/cancelled":
            self._cancel(message.params.get("requestId"))
        elif message.method is None:
            key = self.key("answer", message.id)
            try:
                with self.pubsub.reaching() as bus:
                    asked = bus.age(key) is not None
                if asked:
                    self.pubsub.publish(key, message.params)
            except BusDown:
                raise bus_unavailable() from None

    def _cancel(self, id: Any) -> None:
        """Leave a mark for a call that runs, and publish a message for one that waits.

        A server may ignore a cancellation, and some hosts send one after every call. So one that
        cannot be passed on is no error.
        """
        if type(id) in (str, int):
            key = self.key("cancel", id)
            with suppress(BusDown):
                with self.pubsub.reaching(logging.DEBUG) as bus:
                    bus.mark(key)
                self.pubsub.publish(key)

    def expect(self, keys: Iterable[str]) -> None:
        """Mark the answers that a call waits for. No other answer is put on the bus."""
        with self.pubsub.reaching() as bus:
            for key in keys:
                bus.mark(key)

    def cancellation_finder(self, id: RequestId) -> Callable[[], bool]:
        """Return a function that looks on the bus for a cancellation of the request `id`.

        A call looks only if it streams or polls, and runs for a while. Others pay nothing.
        """
        started = time.monotonic()
        due = started + POLL_SECONDS

        def find_cancellation() -> bool:
            nonlocal due
            # Read before the bus, or a slow reply would let an older mark pass for a new one.
            now = time.monotonic()
            if now < due:
                return False
            try:
                with self.pubsub.reaching() as bus:
                    age = bus.age(self.key("cancel", id))
            except BusDown:
                due = time.monotonic() + BACK_OFF_SECONDS
                return False
            due = time.monotonic() + POLL_SECONDS
            # An older mark is for an earlier request with the same id.
            return age is not None and age <= now - started

        return find_cancellation
