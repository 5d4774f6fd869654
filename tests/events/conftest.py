import json
import time
from dataclasses import dataclass
from datetime import datetime, timezone

import pytest
from events.receiver import Receiver, subscription

from mcpflask import Identity, current_call
from mcpflask.background.leases import Lease
from mcpflask.background.threads import ThreadPool
from mcpflask.events import messages
from mcpflask.events.delivery import get_service
from mcpflask.public_fetch import Fetched


@dataclass
class Order:
    id: int
    seen_by: str | None


@pytest.fixture
def users():
    """The scopes of each user, whose token is their name."""
    return {"ann": "orders", "bob": "orders"}


@pytest.fixture
def faults():
    """What the event's function raises, by user and order."""
    return {}


@pytest.fixture
def shop(mcp, users, faults):
    mcp.authenticate(lambda token: token in users and Identity(token, scopes=users[token]))

    @mcp.event(scopes="orders")
    def order_placed(id: int, /, above: int = 0, below: int | None = None) -> Order | None:
        """An order was placed.

        Args:
            above: Only orders with a higher number.
        """
        subject = current_call.identity.subject
        if fault := faults.get((subject, id)):
            raise fault
        return Order(id, subject) if id > above else None

    return mcp


@pytest.fixture
def emit(mcp):
    return lambda *ids: [mcp.emit("order_placed", id) for id in ids]


@pytest.fixture
def service(app, mcp):
    return lambda: get_service(mcp._app_state(app))


@pytest.fixture
def threadless(monkeypatch):
    """Nothing is delivered but by `deliver`."""
    monkeypatch.setattr(ThreadPool, "start_polling", lambda self, server=None: None)
    monkeypatch.setattr(ThreadPool, "wake", lambda self, count=1: None)


@pytest.fixture
def deliver(service, threadless):
    def deliver():
        while service()._look():
            service()._run(Lease(service()._take().id, 10))
            service()._turns.clear()

    return deliver


@pytest.fixture
def receiver(monkeypatch, threadless):
    """A callback at any URL, with no network."""
    receiver = Receiver()

    def fetch(url, *, body, headers, **limits):
        status, reply = receiver.take(url, headers, body)
        return Fetched(status, {}, reply, False)

    monkeypatch.setattr(messages, "fetch", fetch)
    return receiver


@pytest.fixture
def subscribe(mcp, receiver):
    def subscribe(user="ann", **params):
        params = subscription(**{"url": f"{receiver.url}/{user}", **params})
        return mcp.test_client(token=user).request("events/subscribe", params)

    return subscribe


@pytest.fixture
def later(monkeypatch):
    """Move the clock on. The library that checks a signature has a clock of its own."""
    monkeypatch.setattr("events.receiver.Webhook.verify", _verify_at_any_time)

    def later(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return later


def _verify_at_any_time(webhook, body, headers):
    at = datetime.fromtimestamp(int(headers["webhook-timestamp"]), timezone.utc)
    signature = webhook.sign(headers["webhook-id"], at, body.decode())
    assert signature in headers["webhook-signature"].split()
    return json.loads(body)
