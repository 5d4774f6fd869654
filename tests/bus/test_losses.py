"""A message that fails is sent again, and every worker hears of one that is lost."""

import os
import sqlite3
from contextlib import closing

import pytest
import redis

from mcpflask.bus import pubsub, sqlite
from mcpflask.bus.interface import BusDown

SQLITE = "sqlite:///bus.db"


@pytest.fixture
def lock(folder, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.01)

    def lock():
        connection = sqlite3.connect(folder / "bus.db", timeout=20)
        connection.execute("BEGIN IMMEDIATE")
        return closing(connection)

    return lock


def test_a_lock_that_is_released_after_the_first_try_loses_nothing(
    connect, listen, lock, monkeypatch
):
    subscriber, publisher = listen(connect(SQLITE), "a"), connect(SQLITE)
    with lock() as connection, monkeypatch.context() as patch:
        patch.setattr(publisher._logger, "log", lambda *logged: connection.rollback())
        publisher.publish("a", 1)
    assert subscriber.next() == ("a", 1)


def test_a_lock_that_stays_closes_the_listeners_of_other_workers(connect, listen, lock, folder):
    other, publisher = connect(SQLITE), connect(SQLITE)
    subscriber = listen(other, "a")
    with lock():
        with pytest.raises(BusDown):
            publisher.publish("a", 1)
        assert subscriber.next() == "lost"
    assert (folder / "bus.db-lost-v1").stat().st_mode & 0o777 == 0o600
    later = listen(other, "a")
    publisher.publish("a", 2)
    assert later.next() == ("a", 2)


def test_a_corrupt_file_is_set_aside_and_replaced(connect, listen, folder, caplog):
    folder.mkdir()
    (folder / "bus.db").write_bytes(b"no database" * 100)
    publisher = connect(SQLITE)
    publisher.publish("a", 1)
    assert (folder / "bus.db.corrupt").read_bytes() == b"no database" * 100
    assert "corrupt file was moved" in caplog.text
    subscriber = listen(connect(SQLITE), "a")
    publisher.publish("a", 2)
    assert subscriber.next() == ("a", 2)


def test_a_file_with_a_corrupt_table_is_replaced(connect, listen, folder):
    publisher = connect(SQLITE)
    publisher.publish("a", 1)
    with open(folder / "bus.db", "r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * (os.path.getsize(file.name) - 4096))
    publisher.publish("a", 2)
    subscriber = listen(connect(SQLITE), "a")
    publisher.publish("a", 3)
    assert subscriber.next() == ("a", 3)


def test_an_outage_is_logged_once_and_the_next_one_again(connect, folder, caplog):
    publisher = connect(SQLITE)
    for outages in (1, 2):
        folder.write_text("A file where the folder should be.")
        for _ in range(3):
            with pytest.raises(BusDown):
                publisher.publish("a")
        logged = [one.getMessage() for one in caplog.records if one.name == str(folder)]
        assert ["The MCP bus is down" in one for one in logged] == [True] * outages
        folder.unlink()
        publisher.publish("a")
        folder.rename(folder.with_name(f"old{outages}"))


def test_a_redis_connection_that_fails_once_loses_nothing(connect, listen, redis_url, monkeypatch):
    subscriber, publisher = listen(connect(redis_url), "a"), connect(redis_url)
    publisher.publish("a", 1)

    def reset(*sent):
        monkeypatch.undo()
        raise redis.ConnectionError("Connection reset by peer")

    monkeypatch.setattr(publisher.bus._client, "publish", reset)
    publisher.publish("a", 2)
    assert [subscriber.next(), subscriber.next()] == [("a", 1), ("a", 2)]


def test_redis_hears_of_a_loss_once_it_takes_messages_again(
    connect, listen, redis_url, monkeypatch
):
    monkeypatch.setattr(pubsub, "RETRY_SECONDS", 0.01)
    subscriber, publisher = listen(connect(redis_url), "a"), connect(redis_url)
    with closing(redis.Redis.from_url(redis_url)) as admin:
        admin.execute_command("ACL", "SETUSER", "default", "-publish")
        try:
            with pytest.raises(BusDown):
                publisher.publish("a", 1)
        finally:
            admin.execute_command("ACL", "SETUSER", "default", "+publish")
    assert subscriber.next() == "lost"


@pytest.mark.parametrize(
    ("stored", "heard"), [(b"lost 0.000", "lost"), (b"lost 900.000", ("a", 1))]
)
def test_a_v1_report_closes_only_listeners_from_before_the_loss(
    connect, listen, redis_url, stored, heard
):
    subscriber, publisher = listen(connect(redis_url), "a"), connect(redis_url)
    publisher.bus.publish(stored)
    publisher.publish("a", 1)
    assert subscriber.next() == heard
