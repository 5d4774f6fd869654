"""One process's end of the bus: a single reader, which hands each message to those who want it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import msgspec

from ..wire.codec import encode
from .interface import Bus, BusDown, MemoryBus

CONNECT_SECONDS = 5
RETRY_SECONDS = 1


class Envelope(msgspec.Struct):
    """A message as it travels on the bus. `v` is the version of this format."""

    v: int
    topic: str
    data: Any = None


class Subscriber(Protocol):
    """A receiver of messages. Its methods run on the reader's thread, and must not block."""

    def receive(self, topic: str, data: Any) -> None:
        """Handle a message that was published on a subscribed topic."""

    def lose(self) -> None:
        """Handle the loss of the bus: messages may have been missed, and no more will come."""


class Reader:
    """One connection to the bus, and everyone who depends on it."""

    def __init__(self) -> None:
        # Everyone is also under None, where a loss finds them.
        self.topics: dict[str | None, set[Subscriber]] = {}
        # Set once it has connected or failed.
        self.settled = threading.Event()

    def deliver(self, message: bytes) -> None:
        """Hand a message to its topic's subscribers. One in an unknown format is dropped."""
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            envelope = msgspec.json.decode(message, type=Envelope)
            if envelope.v == 1:
                for subscriber in list(self.topics.get(envelope.topic, ())):
                    subscriber.receive(envelope.topic, envelope.data)


class PubSub:
    """Publishes to topics on one channel of the bus at `url`, and subscribes to them.

    A relative SQLite path starts at `folder`. Nothing connects until it is needed.
    """

    def __init__(self, url: str, channel: str, folder: str, logger: logging.Logger) -> None:
        self._url = url
        self._channel = channel
        self._folder = folder
        self._logger = logger
        self._lock = threading.Lock()
        self._bus: Bus | None = MemoryBus() if url == "memory://" else None
        self._reader: Reader | None = None
        # What has been logged since the bus last worked.
        self._outages: deque[tuple[int, str]] = deque(maxlen=8)
        self._lost_at = 0.0
        # Held while a thread waits to report a loss again.
        self._retrying = threading.Lock()

    @property
    def bus(self) -> Bus:
        """The bus that the URL names, whose driver is imported at the first use."""
        if self._bus is None and self._url.startswith("sqlite:///"):
            from .sqlite import SQLiteBus

            path = Path(self._folder, self._url.removeprefix("sqlite:///"))
            self._bus = SQLiteBus(path, self._channel)
        elif self._bus is None:
            from .redis import RedisBus

            self._bus = RedisBus(self._url, self._channel)
        return self._bus

    @contextmanager
    def reaching(self, level: int = logging.WARNING) -> Iterator[Bus]:
        """Use the bus, with every kind of failure turned into BusDown.

        A failure is logged at `level`, once for as long as the outage has that cause.
        """
        try:
            yield self.bus
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            if (level, cause) not in self._outages:
                self._outages.append((level, cause))
                message = "The MCP bus is down (%s). Check the BUS_URL setting."
                self._logger.log(level, message, cause)
            raise BusDown from error

    def publish(self, topic: str, data: Any = None) -> None:
        """Send `data` to the topic's subscribers in every worker.

        If that fails twice, they are all told of the loss, and this raises `BusDown`.
        """
        message = encode(Envelope(1, topic, data))
        # A lock may be released, a stale connection is dropped, and a corrupt file is replaced.
        for _ in range(2):
            with suppress(BusDown), self.reaching() as bus:
                bus.publish(message)
                self._outages.clear()
                return
        # A full disk can still be read, so no reader would notice by itself.
        self._fail(self._reader)
        self._lost_at = time.monotonic()
        self._report_loss()
        raise BusDown

    def _report_loss(self) -> None:
        """Tell the other workers of the latest loss, now or as soon as the bus lets us."""
        try:
            self.bus.report_loss(time.monotonic() - self._lost_at)
        except Exception:
            if self._retrying.acquire(blocking=False):
                threading.Thread(target=self._report_loss_later, daemon=True).start()

    def _report_loss_later(self) -> None:
        time.sleep(RETRY_SECONDS)
        self._retrying.release()
        self._report_loss()

    @contextmanager
    def subscribed(self, subscriber: Subscriber, topics: Collection[str]) -> Iterator[None]:
        """Subscribe to `topics` while this block runs, or raise `BusDown`.

        Whatever is published inside the block reaches `subscriber`, or its `lose` is called.
        """
        with self._lock:
            reader = self._reader or Reader()
            if reader is not self._reader:
                threading.Thread(target=self._read, args=[reader], daemon=True).start()
                self._reader = reader
            for topic in (None, *topics):
                reader.topics.setdefault(topic, set()).add(subscriber)
        try:
            if not reader.settled.wait(CONNECT_SECONDS) or reader is not self._reader:
                raise BusDown
            yield
        finally:
            with self._lock:
                for topic in reader.topics.keys() & {None, *topics}:
                    reader.topics[topic].discard(subscriber)
                    if not reader.topics[topic]:
                        del reader.topics[topic]

    def _read(self, reader: Reader) -> None:
        """Deliver the bus's messages until nobody is subscribed or the bus fails."""
        with suppress(BusDown), self.reaching() as bus, closing(bus.listen()) as messages:
            for message in messages:
                if not reader.settled.is_set():
                    self._outages.clear()
                    reader.settled.set()
                with self._lock:
                    if self._reader is reader and not reader.topics:
                        self._reader = None
                    if self._reader is not reader:
                        return
                if message is not None:
                    reader.deliver(message)
        self._fail(reader)

    def _fail(self, reader: Reader | None) -> None:
        """Tell a reader's subscribers of the loss, once. The next to come connects afresh."""
        with self._lock:
            if reader is None or reader is not self._reader:
                return
            self._reader = None
        reader.settled.set()
        for subscriber in list(reader.topics.get(None, ())):
            subscriber.lose()
