"""Waiting for the bus, with signs of life for the client meanwhile."""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..bus.hub import Hub
from ..bus.interface import BusDown
from ..wire.errors import Refusal, retry_later
from .call import Call, Cancelled
from .peer import RETRY_SECONDS


class Inbox:
    """Holds one message a topic, so the backlog of a slow reader is bounded."""

    def __init__(self, wanted: Callable[[Any], bool] = lambda data: True) -> None:
        self._wanted = wanted
        self._messages: dict[str, Any] = {}
        # Held until there is news. Under gevent, an Event costs each wait a second switch.
        self._quiet = threading.Lock()
        self._quiet.acquire()
        self.lost = False

    def wake(self) -> None:
        with suppress(RuntimeError):
            self._quiet.release()

    def receive(self, topic: str, data: Any) -> None:
        if self._wanted(data):
            self._messages.setdefault(topic, data)
            self.wake()

    def lose(self) -> None:
        self.lost = True
        self.wake()

    def take(self, timeout: float | None) -> dict[str, Any]:
        self._quiet.acquire(timeout=-1 if timeout is None else timeout)
        return {topic: self._messages.pop(topic) for topic in list(self._messages)}


def inbox_for(call: Call) -> Inbox:
    """For changes, each of which names the one subject that it is for, or none."""
    own = call.subject
    return Inbox(lambda subject: subject is None or subject == own)


def bus_down() -> Refusal:
    return retry_later(503, "The server's message bus is down. Retry shortly.", RETRY_SECONDS)


@contextmanager
def listening(call: Call, hub: Hub, inbox: Inbox, topics: Collection[str]) -> Iterator[None]:
    call.peer.wake = inbox.wake
    try:
        with hub.subscribed(inbox, topics), call.server.beats.get().calling(inbox.wake):
            yield
    except BusDown:
        raise bus_down() from None


def arrivals(call: Call, inbox: Inbox, deadline: float | None) -> Iterator[dict[str, Any]]:
    """What has come, or nothing when a keep-alive is due, until the wait has to end."""
    peer, keepalive = call.peer, call.server.settings.keepalive
    while not (peer.gone or peer.closing or inbox.lost):
        left = math.inf if deadline is None else deadline - time.time()
        if left <= 0:
            return
        # A later deadline needs no timer yet, since a beat comes first.
        messages = inbox.take(left if left < keepalive else None)
        if not peer.gone:
            yield messages
    if peer.gone:
        raise Cancelled
