from contextlib import closing

import pytest
import redis
from redis_process import RedisProcess

from mcpflask.bus.interface import BusDown


@pytest.fixture
def server():
    with RedisProcess() as server:
        yield server


def test_outage_closes_listeners_and_the_bus_comes_back(server, connect, listen, caplog):
    hub = connect(server.url)
    inbox = listen(hub, "news")
    server.stop()
    assert inbox.next() == "lost"
    with pytest.raises(BusDown):
        hub.publish("news")
    with pytest.raises(BusDown):
        listen(hub, "news")
    assert "The MCP bus is down" in caplog.text
    server.start()
    inbox = listen(hub, "news")
    hub.publish("news", 1)
    assert inbox.next() == ("news", 1)


def test_first_message_after_a_restart_is_not_lost(server, connect, listen):
    hub = connect(server.url)
    hub.publish("news", 1)
    server.restart()
    inbox = listen(connect(server.url), "news")
    hub.publish("news", 2)
    assert inbox.next() == ("news", 2)


def test_dropped_subscription_is_reported_although_it_could_reconnect(redis_url, connect, listen):
    inbox = listen(connect(redis_url), "news")
    with redis.Redis.from_url(redis_url) as client:
        client.client_kill_filter(_type="pubsub")
    assert inbox.next() == "lost"


def test_idle_subscription_survives_its_pings(redis_url, connect, monkeypatch):
    monkeypatch.setattr("mcpflask.bus.redis.PING_SECONDS", 0)
    bus = connect(redis_url).bus
    with closing(bus.listen()) as messages:
        assert (next(messages), next(messages)) == (None, None)
        bus.publish(b"hello")
        assert next(filter(None, messages)) == b"hello"


def test_database_numbers_do_not_hear_each_other(redis_url, connect, listen):
    ours = connect(f"{redis_url}/1")
    inbox = listen(ours, "news")
    connect(f"{redis_url}/2").publish("news", "theirs")
    ours.publish("news", "ours")
    assert inbox.next() == ("news", "ours")


def test_marks_expire_by_themselves(redis_url, connect):
    connect(redis_url, "app").bus.mark("a")
    with redis.Redis.from_url(redis_url) as client:
        assert 0 < client.ttl("mcpflask:v1:0:app:a") <= 3600
