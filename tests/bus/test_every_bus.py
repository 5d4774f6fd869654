import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from mcpflask.bus.interface import check_url
from mcpflask.process import PerProcess

shared = pytest.mark.parametrize("url", ["sqlite", "redis"], indirect=True)

PUBLISHER = """
import logging, sys
from mcpflask.bus.pubsub import PubSub
PubSub(*sys.argv[1:], logging.getLogger()).publish("news", "from afar")
"""


def test_messages_reach_every_subscriber_in_order(pubsub, listen):
    subscribers = [listen(pubsub, "news"), listen(pubsub, "news", "sport")]
    sent = [None, {"uri": "file:///é"}, *range(20)]
    for data in sent:
        pubsub.publish("news", data)
    for subscriber in subscribers:
        assert [subscriber.next() for _ in sent] == [("news", data) for data in sent]


def test_subscriber_gets_only_its_topics_and_nothing_from_before(pubsub, listen):
    pubsub.publish("news", "early")
    subscriber = listen(pubsub, "news")
    pubsub.publish("sport", 1)
    pubsub.publish("", 2)
    pubsub.publish("news", 3)
    assert subscriber.next() == ("news", 3)


def test_subscriber_that_left_gets_nothing_more(pubsub, listen):
    subscriber, gone = listen(pubsub, "news"), Mock()
    with pubsub.subscribed(gone, ["news", "sport"]), pubsub.subscribed(gone, ["sport"]):
        pass
    pubsub.publish("news", 1)
    pubsub.publish("news", 2)
    assert (subscriber.next(), subscriber.next(), gone.mock_calls) == (("news", 1), ("news", 2), [])


def test_subscribers_share_one_thread_which_ends_with_the_last_of_them(pubsub, listen):
    before = set(threading.enumerate())
    with pubsub.subscribed(Mock(), ["news"]), pubsub.subscribed(Mock(), ["sport"]):
        (reader,) = set(threading.enumerate()) - before
    pubsub.publish("news")
    reader.join(20)
    assert not reader.is_alive()
    subscriber = listen(pubsub, "news")
    pubsub.publish("news", "again")
    assert subscriber.next() == ("news", "again")


def test_message_that_is_unreadable_or_of_a_later_format_is_skipped(pubsub, listen):
    subscriber = listen(pubsub, "news")
    for message in (b"", b"[]", b'{"v":1,"topic":"\xff"}', b'{"v":2,"topic":"news"}'):
        pubsub.bus.publish(message)
    pubsub.publish("news", 1)
    assert subscriber.next() == ("news", 1)


def test_threads_may_publish_together(pubsub, listen):
    subscriber = listen(pubsub, "news")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(pubsub.publish, ["news"] * 40, range(40)))
    assert sorted(subscriber.next()[1] for _ in range(40)) == list(range(40))


def test_mark_has_an_age_only_once_it_is_left(pubsub):
    assert pubsub.bus.age("a") is None
    pubsub.bus.mark("a")
    pubsub.bus.mark("a")
    assert pubsub.bus.age("a") == pytest.approx(0, abs=600)
    assert pubsub.bus.age("b") is None


def test_channels_share_neither_messages_nor_marks(pubsub, connect, url, listen):
    other, subscriber = connect(url, "another app"), listen(pubsub, "news")
    other.publish("news", "theirs")
    other.bus.mark("a")
    pubsub.publish("news", "ours")
    assert (subscriber.next(), pubsub.bus.age("a")) == (("news", "ours"), None)


@shared
def test_marks_are_seen_by_other_workers(pubsub, connect, url):
    pubsub.bus.mark("a")
    assert connect(url).bus.age("a") is not None


@pytest.mark.slow
@shared
def test_message_from_another_process_arrives(connect, url, folder, listen):
    subscriber = listen(connect(url, "app"), "news")
    subprocess.run([sys.executable, "-c", PUBLISHER, url, "app", folder], check=True)
    assert subscriber.next() == ("news", "from afar")


@shared
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_worker_forked_from_a_process_that_used_the_bus_listens_and_is_heard(connect, url, listen):
    hubs = PerProcess(lambda: connect(url))
    subscriber = listen(hubs.get(), "answer")
    hubs.get().publish("answer", "parent")
    assert subscriber.next() == ("answer", "parent")
    if (pid := os.fork()) == 0:
        try:
            own = listen(hubs.get(), "question")
            hubs.get().publish("question", "child")
            hubs.get().publish("answer", own.next()[1])
        finally:
            os._exit(0)
    assert subscriber.next() == ("answer", "child")
    os.waitpid(pid, 0)
    hubs.get().publish("answer", "after")
    assert subscriber.next() == ("answer", "after")


@pytest.mark.parametrize("text", ["memory://", "sqlite:////tmp/bus.db", "rediss://127.0.0.1/2"])
def test_url_of_a_known_bus_is_accepted(text):
    assert check_url(text) == text


@pytest.mark.parametrize("text", ["", "bus.db", "sqlite:///", "sqlite://x", "amqp://x", "redis"])
def test_any_other_url_is_refused_with_the_valid_forms(text):
    with pytest.raises(ValueError, match="must be sqlite:///PATH, redis://HOST or memory://"):
        check_url(text)
