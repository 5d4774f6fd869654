"""`events/poll`, and the log that every cursor is a position in."""

import threading
from pathlib import Path

import protocol
import pytest
from flask import abort, request
from sqlalchemy import func, select

from mcpflask import call_view
from mcpflask.events.store import events
from mcpflask.testing import RequestFailed

pytestmark = pytest.mark.usefixtures("threadless")


@pytest.fixture
def poll(shop):
    def poll(cursor=None, user="ann", **params):
        params = {"name": "order_placed", "cursor": cursor, **params}
        page = shop.test_client(token=user).request("events/poll", params)
        return {**page, "ids": [one["data"]["id"] for one in page["events"]]}

    return poll


def test_polling_needs_no_authentication_or_key_on_any_transport_in_any_era(app, mcp, host):
    app.secret_key = None
    mcp.event(name="made")(lambda id, /, least=0: {"id": id} if id >= least else None)
    assert host.result("events/list")["events"][0]["delivery"] == ["poll"]
    params = {"name": "made", "arguments": {"least": 2}}
    mcp.emit("made", 9)
    first = host.result("events/poll", {**params, "cursor": None})
    assert (first["events"], first["truncated"], first["hasMore"]) == ([], False, False)
    mcp.emit("made", 1), mcp.emit("made", 2)
    second = host.result("events/poll", {**params, "cursor": first["cursor"]})
    (event,) = second["events"]
    assert (event["name"], event["data"], event["timestamp"][-1]) == ("made", {"id": 2}, "Z")
    assert host.result("events/poll", {**params, "cursor": first["cursor"]}) == second
    assert host.result("events/poll", {**params, "cursor": second["cursor"]})["events"] == []
    assert host.error("events/subscribe", params)["code"] == -32012


def test_a_backlog_comes_in_pages(app, database_url, poll, emit, monkeypatch):
    app.config["MCP_DATABASE_URL"] = database_url
    monkeypatch.setattr("mcpflask.events.methods.POLL_EVENTS", 4)
    page, pages = poll(), []
    emit(1, 2, 3, 4, 5, 6, 7)
    for most in (2, None, None):
        page = poll(page["cursor"], maxEvents=most)
        pages.append((page["ids"], page["hasMore"]))
    assert pages == [([1, 2], True), ([3, 4, 5, 6], True), ([7], False)]


def test_a_page_stays_under_the_limit_on_a_result(app, mcp):
    app.config["MCP_MAX_RESULT_BYTES"] = 2500
    mcp.event(name="made")(lambda id, /: {"text": "x" * 1000})
    client, params = mcp.test_client(), {"name": "made"}
    params["cursor"] = client.request("events/poll", params)["cursor"]
    made = client.subscribe("made")
    [mcp.emit("made", id) for id in range(5)]
    assert len(client.request("events/poll", params)["events"]) == 2
    assert len(made.read()) == 5


def test_an_event_whose_function_raises_stays_in_the_cursor_and_later_ones_go_on(
    shop, poll, emit, faults
):
    start, orders = poll()["cursor"], shop.test_client(token="ann").subscribe("order_placed")
    faults["ann", 2] = RuntimeError("the password is 1234")
    emit(1, 2, 3)
    page = poll(start)
    assert (page["ids"], page["hasMore"], poll(start, "bob")["ids"]) == ([1, 3], False, [1, 2, 3])
    assert "password" not in str(page)
    with pytest.raises(RequestFailed, match="The server's log has"):
        orders.read()
    emit(4)
    assert (page := poll(page["cursor"]))["ids"] == [4]
    faults.clear()
    emit(5)
    assert (page := poll(page["cursor"], maxEvents=1))["ids"] == [2]
    assert (page := poll(page["cursor"]))["ids"] == [5]
    assert (poll(page["cursor"])["ids"], page["truncated"]) == ([], False)


def test_a_poll_loses_nothing_in_an_outage_and_a_webhook_can_go_on_from_it(
    poll, emit, faults, subscribe, receiver, deliver, later, monkeypatch
):
    monkeypatch.setattr("mcpflask.events.methods.MAX_OWED", 2)
    start = poll()["cursor"]
    faults.update({("ann", id): OSError() for id in (1, 2, 3)})
    emit(1, 2, 3, 4)
    owing = poll(start)["cursor"]
    with pytest.raises(RequestFailed, match="The server's log has"):
        poll(owing)
    faults.clear()
    assert poll(owing)["ids"] == [1, 2, 3, 4]
    subscribe(cursor=owing), deliver()
    assert receiver.ids() == [1, 2, 3, 4]
    later(60)
    assert poll(owing, maxAgeMs=1000)["truncated"]


def test_a_view_decides_what_each_caller_sees(app, shop):
    @app.get("/orders/<int:id>")
    def show(id):
        return {"id": id} if id % 2 or "ann" in request.headers["Authorization"] else abort(403)

    shop.event(name="viewed")(lambda id, /: call_view("show", {"id": id}))
    shop.event(name="gone")(lambda id, /: abort(404))
    ann, bob = (shop.test_client(token=user).subscribe("viewed") for user in ("ann", "bob"))
    gone = shop.test_client(token="ann").subscribe("gone")
    shop.emit("viewed", 2), shop.emit("viewed", 3), shop.emit("gone", 1)
    assert (ann.read(), bob.read(), gone.read()) == ([{"id": 2}, {"id": 3}], [{"id": 3}], [])


def test_an_event_that_is_not_for_the_caller_leaves_the_poll_a_success(mcp, post):
    mcp.event(name="gone")(lambda id, /: abort(404))
    params = {"name": "gone"}
    params["cursor"] = mcp.test_client().request("events/poll", params)["cursor"]
    mcp.emit("gone", 1)
    posted = post(protocol.request("events/poll", params))
    page = posted.last()["result"]
    assert (posted.status, page["events"], page["cursor"] > params["cursor"]) == (200, [], True)


def test_max_age_may_have_more_digits_than_a_float(app, mcp):
    mcp.event(name="made")(lambda id, /: {"id": id})
    message = protocol.request("events/poll", {"name": "made", "maxAgeMs": "LONG"})
    body = protocol.body_of(message).replace(b'"LONG"', b"1000.00000000000000000001")
    options = {"headers": protocol.headers_for(message), "content_type": "application/json"}
    assert app.test_client().post("/mcp", data=body, **options).json["result"]["events"] == []


def test_old_events_are_pruned_and_a_cursor_before_them_is_told(app, poll, emit, later, service):
    app.config["MCP_EVENT_TTL"] = 100
    start = poll()["cursor"]
    emit(1)
    caught_up = poll(start)["cursor"]
    later(101)
    assert (poll(start)["truncated"], poll(caught_up)["truncated"]) == (True, False)
    emit(2)
    assert (poll(start)["ids"], poll(start)["truncated"]) == ([2], True)
    with service().store.database.read() as connection:
        assert connection.scalar(select(func.count()).select_from(events)) == 1


def test_max_age_bounds_a_replay(poll, emit, later):
    start = poll()["cursor"]
    emit(1)
    later(60)
    emit(2)
    page = poll(start, maxAgeMs=30_000)
    assert (page["ids"], page["truncated"]) == ([2], True)


def test_a_cursor_from_a_database_that_was_lost_skips_nothing(app, poll, emit):
    emit(1, 2, 3)
    old = poll()["cursor"]
    del app.extensions["mcpflask.events"]
    for file in Path(app.instance_path).glob("*-events.*"):
        file.unlink(missing_ok=True)
    emit(4)
    assert (poll(old)["ids"], poll(old)["truncated"]) == ([4], True)


@pytest.mark.parametrize(
    "params, code, cause",
    [
        ({"name": "nothing"}, -32011, 'Unknown event "nothing"'),
        ({"name": 7}, -32602, "name"),
        ({"arguments": {"above": "many"}}, -32602, "'above' must be an integer"),
        ({"arguments": {"id": 1}}, -32602, "'id' is unknown"),
        ({"cursor": "v1:other:5"}, -32602, "Invalid cursor"),
        ({"cursor": "v1:order_placed:" + "9" * 30}, -32602, "Invalid cursor"),
        ({"maxEvents": 0}, -32602, "maxEvents"),
        ({"user": "eve"}, -32012, "needs orders"),
    ],
)
def test_a_bad_poll_gets_the_drafts_error(poll, users, params, code, cause):
    users["eve"] = ""
    with pytest.raises(RequestFailed, match=cause) as refused:
        poll(**params)
    assert refused.value.code == code


@pytest.mark.slow
def test_a_reader_misses_none_of_the_events_that_threads_emit(app, database_url, shop, emit):
    app.config["MCP_DATABASE_URL"] = database_url
    orders, seen = shop.test_client(token="ann").subscribe("order_placed"), []
    threads = [threading.Thread(target=emit, args=range(n, 241, 8)) for n in range(1, 9)]
    [thread.start() for thread in threads]
    while any(thread.is_alive() for thread in threads):
        seen += orders.read()
    assert sorted(one["id"] for one in seen + orders.read()) == list(range(1, 241))
