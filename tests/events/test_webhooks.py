"""Subscriptions and their deliveries, with no threads and no network."""

import socket
import ssl
import threading
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest
from events.receiver import SECRET, subscription
from flask import request
from protocol import LEGACY, MODERN

from mcpflask import Identity, call_started, current_call, public_fetch
from mcpflask.background.leases import Lease
from mcpflask.events import delivery, messages, methods
from mcpflask.testing import RequestFailed

pytestmark = pytest.mark.usefixtures("shop")


def life(result):
    end = datetime.fromisoformat(result["refreshBefore"].replace("Z", "+00:00"))
    return end.timestamp() - time.time()


def refusal(function, *args, **params):
    with pytest.raises(RequestFailed) as refused:
        function(*args, **params)
    return refused.value


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_a_host_subscribes_receives_and_unsubscribes(
    app, database_url, make_host, revision, receiver, emit, deliver
):
    app.config["MCP_DATABASE_URL"] = database_url
    host, params = make_host("http", revision), subscription(receiver.url, arguments={"above": 1})
    host.token = "ann"
    emit(9)
    result = host.result("events/subscribe", params)
    (verification,) = receiver.verifications
    assert verification["headers"]["X-MCP-Subscription-Id"] == result["id"]
    emit(1, 2), deliver()
    (event,) = receiver.events
    assert (event["name"], event["data"]) == ("order_placed", {"id": 2, "seen_by": "ann"})
    assert event["headers"]["webhook-id"] == event["eventId"]
    assert event["headers"]["X-MCP-Subscription-Id"] == result["id"]
    assert host.result("events/subscribe", params)["cursor"] == event["cursor"]
    del params["delivery"]["secret"]
    host.result("events/unsubscribe", params), host.result("events/unsubscribe", params)
    emit(3), deliver()
    assert receiver.ids() == [2]


def test_a_subscription_is_its_caller_url_name_and_arguments(
    shop, subscribe, receiver, emit, deliver
):
    url = receiver.url
    first = subscribe(url=url, arguments={"above": 0, "below": 5})["id"]
    assert subscribe(url=url, arguments={"below": 5, "above": 0})["id"] == first
    assert subscribe(url=url)["id"] != first
    assert len(receiver.verifications) == 1
    subscribe("bob", url=url)
    assert len(receiver.verifications) == 2
    shop.test_client(token="bob").request("events/unsubscribe", subscription(url))
    emit(1), deliver()
    assert [one["data"]["seen_by"] for one in receiver.events] == ["ann", "ann"]


def test_a_delivery_runs_the_apps_hooks_and_is_not_rate_limited(
    app, subscribe, receiver, emit, deliver
):
    app.config["MCP_RATE_LIMIT"], seen = "1/hour", []
    app.before_request(lambda: seen.append(request.headers["Authorization"]))
    subscribe(), emit(1, 2), seen.clear()
    with call_started.connected_to(lambda app: seen.append(current_call.method), app):
        deliver()
    assert (receiver.ids(), seen) == ([1, 2], ["Bearer ann", "events/subscribe"] * 2)


@pytest.mark.parametrize("change", [{"ann": ""}, {}], ids=["demoted", "gone"])
def test_who_has_lost_access_gets_nothing_more(subscribe, receiver, emit, deliver, users, change):
    subscribe("ann"), subscribe("bob"), emit(1)
    del users["ann"]
    users.update(change)
    deliver()
    users["ann"] = "orders"
    emit(2), deliver()
    assert (receiver.ids("ann"), receiver.ids("bob")) == ([], [1, 2])


def test_a_guard_that_raises_pauses_and_one_that_refuses_ends(
    shop, subscribe, receiver, deliver, later, service
):
    answers = {"ann": True}
    shop.event(name="guarded", when=lambda: answers["ann"])(lambda id, /: {"id": id})
    subscribe(name="guarded"), answers.clear(), shop.emit("guarded", 1), deliver()
    answers["ann"] = True
    later(1), deliver()
    answers["ann"] = False
    shop.emit("guarded", 2), deliver()
    assert (receiver.ids(), service().store.find()) == ([1], [])


def test_an_outage_is_retried_with_backoff_and_one_id(
    app, database_url, subscribe, receiver, emit, deliver, later
):
    app.config["MCP_DATABASE_URL"] = database_url
    start = subscribe()["cursor"]
    receiver.status = lambda message: 503
    emit(1, 2)
    tries = []
    for _ in range(9):
        deliver(), tries.append(len(receiver.attempts)), later(1)
    assert tries[:3] == [1, 2, 2] and tries[-1] == 4
    receiver.status = lambda message: 200
    refreshed = subscribe()
    assert (refreshed["cursor"], refreshed["deliveryStatus"]["lastError"]) == (start, "http_5xx")
    deliver()
    assert receiver.ids() == [1, 2]
    assert len({one["eventId"] for one in receiver.attempts[:5]}) == 1
    assert len({one["headers"]["webhook-signature"] for one in receiver.attempts[:5]}) == 5
    assert subscribe()["deliveryStatus"]["lastError"] is None


@pytest.mark.parametrize("fails", ["function", "receiver"])
def test_an_event_that_fails_holds_up_no_other_and_no_cursor_passes_it(
    app, database_url, shop, subscribe, receiver, emit, deliver, later, faults, fails
):
    app.config["MCP_DATABASE_URL"] = database_url
    subscribe("ann"), subscribe("bob")
    if fails == "function":
        faults["ann", 2] = RuntimeError()
    else:
        receiver.status = lambda one: 500 if one["data"] == {"id": 2, "seen_by": "ann"} else 200
    emit(1, 2, 3), deliver()
    assert (receiver.ids("ann"), receiver.ids("bob")) == ([1, 3], [1, 2, 3])
    cursors = {one["cursor"] for one in receiver.events if one["path"].endswith("ann")}
    (cursor,) = cursors | {subscribe()["cursor"]}
    faults.clear()
    receiver.status = lambda message: 200
    page = shop.test_client(token="ann").request(
        "events/poll", {"name": "order_placed", "cursor": cursor}
    )
    assert [one["data"]["id"] for one in page["events"]] == [2, 3]
    later(1), deliver()
    assert (receiver.ids("ann"), receiver.events[-1]["cursor"]) == ([1, 3, 2], page["cursor"])


def test_with_too_many_set_aside_newer_events_wait(
    subscribe, receiver, emit, deliver, later, monkeypatch
):
    monkeypatch.setattr(delivery, "MAX_RETRIES", 2)
    subscribe()
    receiver.status = lambda message: 500
    emit(1, 2, 3, 4), deliver()
    assert len(receiver.attempts) == 2
    receiver.status = lambda message: 200
    later(2), deliver()
    assert receiver.ids() == [1, 2, 3, 4]


@pytest.mark.parametrize("status", [410, 413])
def test_an_event_that_is_refused_for_good_is_not_retried(
    subscribe, receiver, emit, deliver, later, status
):
    subscribe()
    receiver.status = lambda message: status if message["data"]["id"] == 1 else 200
    emit(1, 2), deliver(), later(1000), deliver()
    assert (len(receiver.attempts), receiver.ids()) == (2, [2])


def test_a_payload_over_the_limit_is_logged_and_the_next_goes_on(
    shop, subscribe, receiver, deliver, caplog
):
    shop.event(name="long")(lambda size, /: {"id": size, "text": "x" * size})
    subscribe(name="long"), shop.emit("long", 262_144), shop.emit("long", 260_000), deliver()
    assert receiver.ids() == [260_000]
    assert "its payload is over 261120 bytes" in caplog.text


def test_a_turn_that_was_killed_is_repeated_and_cannot_store_later(
    app, database_url, subscribe, receiver, emit, deliver, later, service
):
    app.config["MCP_DATABASE_URL"] = database_url
    lease = Lease(subscribe()["id"], 10)
    emit(1)
    assert service().store.claim(lease) and not service().store.claim(Lease(lease.id, 10))
    subscribe(), deliver()
    assert receiver.ids() == []
    later(11), deliver(), service().store.release(lease, {"position": 0}), deliver()
    assert receiver.ids() == [1]


@pytest.mark.parametrize(
    "asked, granted",
    [
        ({}, 86_400),
        ({"ttlMs": None}, 86_400),
        ({"ttlMs": 10**12}, 86_400),
        ({"ttlMs": 1}, 60),
        ({"ttlMs": 120_000}, 120),
    ],
)
def test_a_life_is_granted_within_limits(subscribe, asked, granted):
    assert granted - 30 < life(subscribe(**asked)) <= granted


def test_a_subscription_lapses_and_its_cursor_brings_what_was_missed(
    subscribe, receiver, emit, deliver, later
):
    cursor = subscribe(ttlMs=60_000)["cursor"]
    later(61), emit(1), deliver()
    assert receiver.ids() == []
    assert subscribe(cursor=cursor)["truncated"] is False
    deliver(), subscribe(cursor=cursor), deliver()
    assert (receiver.ids(), len(receiver.verifications)) == ([1], 2)


def test_a_subscription_must_be_refreshed_before_its_token_expires(shop, subscribe):
    shop.authenticate(lambda token: Identity(token, scopes="orders", expires_at=time.time() + 300))
    assert 270 < life(subscribe()) <= 300


@pytest.mark.parametrize("status", [500, 503])
def test_a_refresh_tells_of_events_that_were_pruned_undelivered(
    app, subscribe, receiver, emit, deliver, later, status
):
    app.config["MCP_EVENT_TTL"] = 100
    cursor = subscribe()["cursor"]
    receiver.status = lambda message: status
    emit(1), deliver(), later(101), deliver()
    assert [subscribe()["truncated"], subscribe()["truncated"]] == [True, False]
    assert subscribe("bob", cursor=cursor)["truncated"] is True


def test_both_secrets_sign_for_a_while_after_a_rotation(subscribe, receiver, emit, deliver, later):
    new = "whsec_" + b64encode(b"n" * 64).decode()
    subscribe(), subscribe(secret=new), subscribe(secret=new), emit(1), deliver()
    receiver.secret = new
    emit(2), deliver(), later(301), emit(3), deliver()
    assert [one["headers"]["webhook-signature"].count("v1,") for one in receiver.events] == [
        2,
        2,
        1,
    ]


def test_the_secret_url_and_token_are_stored_encrypted(
    app, subscribe, receiver, emit, deliver, later
):
    subscribe()
    stored = b"".join(file.read_bytes() for file in Path(app.instance_path).iterdir())
    assert b"order_placed" in stored
    assert not any(text.encode() in stored for text in (SECRET[6:], "hooks.example", "Bearer ann"))
    old, app.secret_key = app.secret_key, "another key for the tests"
    emit(1), deliver()
    assert receiver.ids() == []
    app.config["SECRET_KEY_FALLBACKS"] = [old]
    later(1), deliver()
    assert receiver.ids() == [1]


@pytest.mark.parametrize(
    "params, code, cause",
    [
        ({"name": "nothing"}, -32011, "Unknown event"),
        ({"arguments": {"above": "many"}}, -32602, "'above' must be an integer"),
        ({"arguments": {"above": "1" * 20_000}}, -32013, "limit of 16384 bytes"),
        ({"cursor": "7"}, -32602, "Invalid cursor"),
        ({"ttlMs": "long"}, -32602, "ttlMs"),
        ({"delivery": {"mode": "push"}}, -32014, "must be 'webhook'"),
        *(
            ({"secret": secret}, -32602, "base64 of 24 to 64 bytes")
            for secret in [
                "",
                SECRET[6:],
                "whsec_" + "A" * 28,
                "whsec_" + "A" * 88,
                "whsec_" + "A" * 41,
                f"{SECRET}!",
            ]
        ),
        *(
            ({"url": url}, -32602, "MCP_CALLBACK_ORIGINS")
            for url in [
                "",
                "http://hooks.example/",
                "https:///in",
                "https://a:b@hooks.example/",
                "https://hooks.example:x/",
                "https://[/",
                "https://hooks.example/\r\nA: b",
            ]
        ),
    ],
)
def test_a_bad_subscription_gets_the_drafts_error(subscribe, receiver, params, code, cause):
    error = refusal(subscribe, **params)
    assert (error.code, cause in error.message, receiver.verifications) == (code, True, [])


def test_a_caller_has_a_limit_on_subscriptions(subscribe, monkeypatch, later):
    monkeypatch.setattr(methods, "MAX_SUBSCRIPTIONS", 1)
    subscribe(ttlMs=60_000), subscribe(ttlMs=60_000), subscribe("bob")
    error = refusal(subscribe, arguments={"above": 1})
    assert (error.code, error.data) == (-32013, {"limit": "subscriptions", "max": 1})
    later(61), subscribe(arguments={"above": 1})


def test_the_limit_holds_for_one_made_during_a_verification(
    subscribe, receiver, service, monkeypatch
):
    monkeypatch.setattr(methods, "MAX_SUBSCRIPTIONS", 1)
    echo, made = receiver.echo, []

    def subscribe_meanwhile(challenge):
        receiver.echo = echo
        made.append(subscribe(arguments={"above": 1})["id"])
        return echo(challenge)

    receiver.echo = subscribe_meanwhile
    assert refusal(subscribe).code == -32013
    assert [row.id for row in service().store.find()] == made


def test_one_of_those_that_race_for_the_last_place_gets_it(
    app, database_url, subscribe, service, monkeypatch
):
    app.config["MCP_DATABASE_URL"] = database_url
    monkeypatch.setattr(methods, "MAX_SUBSCRIPTIONS", 2)
    subscribe()
    together = threading.Barrier(6)
    monkeypatch.setattr(methods, "_expiry", lambda *_: time.time() + 60 + together.wait(10))
    with ThreadPoolExecutor(6) as pool:
        tries = [pool.submit(subscribe, arguments={"above": number}) for number in range(1, 7)]
    assert [one.exception().code for one in tries if one.exception()] == [-32013] * 5
    assert len(service().store.find()) == 2


def test_webhooks_need_http_and_a_secret_key(app, make_host, subscribe, receiver):
    host = make_host("stdio", MODERN)
    host.token = "ann"
    assert host.error("events/subscribe", subscription(receiver.url))["code"] == -32014
    app.secret_key = None
    assert refusal(subscribe).data == {"feature": "deliveryMode", "value": "webhook"}


@pytest.mark.parametrize(
    "answer, reason",
    [
        ((200, b'{"challenge": "inside"}'), "challenge_failed"),
        ((200, '{"challenge": "é"}'.encode()), "challenge_failed"),
        ((200, b"[" * 4000), "challenge_failed"),
        ((200, b'["inside"]'), "challenge_failed"),
        ((204, b""), "challenge_failed"),
        ((404, b"inside"), "http_4xx"),
        ((502, b"inside"), "http_5xx"),
        (TimeoutError("inside"), "timeout"),
        (ssl.SSLError("inside"), "tls_error"),
        (ConnectionError("inside"), "connection_refused"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_callback_that_fails_verification_gets_no_events(
    subscribe, receiver, service, answer, reason
):
    def echo(challenge):
        if isinstance(answer, Exception):
            raise public_fetch.FetchError("No response.") from answer
        return answer

    receiver.echo = echo
    error = refusal(subscribe)
    assert (error.code, error.data, service().store.find()) == (-32015, {"reason": reason}, [])
    assert "inside" not in error.message


def test_a_private_address_is_never_connected_to_even_after_verification(
    subscribe, emit, deliver, monkeypatch
):
    subscribe()
    connections, found = [], [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("10.0.0.7", 443))]
    monkeypatch.setattr(messages, "fetch", public_fetch.fetch)
    monkeypatch.setattr(public_fetch, "getaddrinfo", lambda *_, **__: found)
    monkeypatch.setattr(socket, "create_connection", lambda *args: connections.append(args))
    emit(1), deliver()
    assert subscribe()["deliveryStatus"]["lastError"] == "connection_refused"
    assert "public address" in refusal(subscribe, "bob").message
    assert connections == []


def test_a_turn_that_is_told_to_stop_passes_over_no_event(
    mcp, subscribe, receiver, emit, deliver, service, later
):
    stops = [subscribe()["id"]]

    @mcp.around_call
    def stop():
        while stops:
            service().keeper.revoke(stops.pop())
        yield

    emit(1), deliver()
    assert not receiver.events
    later(11), deliver()
    assert [event["data"]["id"] for event in receiver.events] == [1]
