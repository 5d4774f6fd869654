"""A bus for many hosts, through Redis or Valkey."""

import re
import time
import weakref
from collections.abc import Generator
from contextlib import closing
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .interface import MARK_SECONDS, BusDown

TIMEOUT_SECONDS = 2
PING_SECONDS = 5
# The report of a lost message, with its age in seconds.
LOSS = re.compile(rb"lost ([0-9]+\.[0-9]+)")


class RedisBus:
    """A `Bus` on a Redis channel. A mark is a key that expires."""

    def __init__(self, url: str, channel: str) -> None:
        # No retries: a subscription that reconnected by itself would hide the messages it missed.
        self._client: Any = redis.Redis.from_url(
            url,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )
        options = self._client.connection_pool.connection_kwargs
        # The URL may be the one that the app uses, and its query outranks the keywords above.
        options["decode_responses"] = False
        # An app has no moment at which to close its bus.
        weakref.finalize(self, self._client.connection_pool.disconnect, inuse_connections=False)
        # Publishing ignores the database number, so the channel has to carry it.
        self._channel = f"mcpflask:v1:{options.get('db', 0)}:{channel}"

    def publish(self, message: bytes) -> None:
        self._client.publish(self._channel, message)

    def listen(self) -> Generator[bytes | None, None, None]:
        with closing(self._client.pubsub()) as subscription:
            subscription.subscribe(self._channel)
            if subscription.get_message(timeout=TIMEOUT_SECONDS) is None:
                raise BusDown("Redis did not confirm the subscription")
            started_at = last_event_at = time.monotonic()
            yield None
            while True:
                event = subscription.get_message(timeout=1)
                if event is None and time.monotonic() - last_event_at > PING_SECONDS:
                    # A server that vanished sends no goodbye.
                    subscription.ping()
                    event = subscription.get_message(timeout=TIMEOUT_SECONDS)
                    if event is None:
                        raise BusDown("Redis stopped answering")
                if event is not None:
                    last_event_at = time.monotonic()
                message = event["data"] if event and event["type"] == "message" else None
                loss = LOSS.fullmatch(message or b"")
                if loss and float(loss[1]) <= last_event_at - started_at:
                    raise BusDown("another worker lost a message")
                yield message

    def report_loss(self, age: float) -> None:
        self.publish(b"lost %.3f" % age)

    def mark(self, key: str) -> None:
        self._client.set(f"{self._channel}:{key}", b"", ex=MARK_SECONDS)

    def age(self, key: str) -> float | None:
        ttl_ms = self._client.pttl(f"{self._channel}:{key}")
        return MARK_SECONDS - ttl_ms / 1000 if ttl_ms >= 0 else None
