"""What every kind of bus offers, the one within a process, and the URLs that name a bus."""

import queue
import time
from collections import OrderedDict
from collections.abc import Generator
from contextlib import suppress
from typing import Protocol

from ..extras import require

# How long a mark is kept.
MARK_SECONDS = 3600
MAX_MEMORY_MARKS = 10_000
REDIS_SCHEMES = ("redis://", "rediss://", "unix://")


class BusDown(Exception):
    """The bus cannot be reached just now."""


class Bus(Protocol):
    """One channel between workers. Any method may raise anything when the bus is down."""

    def publish(self, message: bytes) -> None:
        """Send `message` to every listener on the channel, in this process too."""

    def listen(self) -> Generator[bytes | None, None, None]:
        """Yield None once nothing later can be missed, then each message, and None when idle."""

    def report_loss(self, age: float) -> None:
        """End each `listen` that was running `age` seconds ago, when a message was lost."""

    def mark(self, key: str) -> None:
        """Record the time under `key`, for a worker that is not listening and may look later."""

    def age(self, key: str) -> float | None:
        """Return the seconds since `key` was marked, or None if it was not or the mark expired.

        An age needs no agreement between hosts' clocks.
        """


class MemoryBus:
    """A `Bus` within one process, with a queue for each listener."""

    def __init__(self) -> None:
        self._readers: list[queue.Queue[bytes]] = []
        self._marks: OrderedDict[str, float] = OrderedDict()

    def publish(self, message: bytes) -> None:
        for reader in list(self._readers):
            reader.put(message)

    def listen(self) -> Generator[bytes | None, None, None]:
        reader: queue.Queue[bytes] = queue.Queue()
        self._readers.append(reader)
        try:
            while True:
                yield None
                with suppress(queue.Empty):
                    yield reader.get(timeout=1)
        finally:
            self._readers.remove(reader)

    def report_loss(self, age: float) -> None:
        """Do nothing, since no other process listens."""

    def mark(self, key: str) -> None:
        # The oldest mark is dropped first, so a fresh one moves to the end.
        self._marks.pop(key, None)
        self._marks[key] = time.monotonic()
        if len(self._marks) > MAX_MEMORY_MARKS:
            self._marks.popitem(last=False)

    def age(self, key: str) -> float | None:
        age = time.monotonic() - self._marks.get(key, float("-inf"))
        return age if age < MARK_SECONDS else None


def check_url(url: str) -> str:
    """Return `url` if it names a bus whose driver is installed, and raise if not."""
    if url.startswith(REDIS_SCHEMES):
        require("redis", "A Redis bus")
    elif url != "memory://" and not (url.startswith("sqlite:///") and url != "sqlite:///"):
        raise ValueError("must be sqlite:///PATH, redis://HOST or memory://")
    return url
