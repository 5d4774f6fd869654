"""Many calls on one pair of streams: the pool, cancellation and the backlog."""

import gc
import io
import json
import os
import socket
import threading
import time

import pytest
from flask import g
from processes import PATIENCE, Lines, eventually, streamed
from protocol import LEGACY, MODERN, body_of, call, initialize, notification, request, text_of

from mcpflask import Identity, Progress, confirm, current_call
from mcpflask.stdio import calls, connection, lines
from mcpflask.stdio.connection import POOL_SIZE

LISTEN = {"notifications": {"toolsListChanged": True}}
BOTH_ERAS = pytest.mark.parametrize("version", [MODERN, None], ids=["modern", "2025"])


class Gate:
    """Holds each call of the tool `hold`, until it is opened or the call is cancelled."""

    def __init__(self):
        self.opened = threading.Event()
        self.entered = []
        self.cancelled = []

    def hold(self, n: int) -> int:
        self.entered.append(n)
        g.n = n
        eventually(lambda: self.opened.is_set() or current_call.cancelled)
        if current_call.cancelled:
            self.cancelled.append(n)
        return g.n

    def fill(self, client, count):
        for n in range(count):
            client.send(call("hold", {"n": n}, id=n))
        eventually(lambda: len(self.entered) >= min(count, POOL_SIZE))


@pytest.fixture
def gate(mcp):
    gate = Gate()
    mcp.tool(gate.hold)
    return gate


def cancel(id):
    return notification("notifications/cancelled", {"requestId": id})


def rest(client):
    """Every message up to the end of the output."""
    client.writer.close()
    return list(iter(client.next, None))


def all_is_read(client):
    """A bad line is answered by the thread that reads, so what came before it has been read."""
    assert client.ask(b"?")["error"]["code"] == -32700


def test_calls_run_side_by_side_in_a_bounded_pool_and_none_gets_anothers_reply(mcp, gate):
    with streamed(mcp) as client:
        gate.fill(client, 3 * POOL_SIZE)
        all_is_read(client)
        assert sorted(gate.entered) == list(range(POOL_SIZE))
        gate.opened.set()
        answers = sorted((one["id"], one["result"]["structuredContent"]) for one in rest(client))
    assert answers == [(n, n) for n in range(3 * POOL_SIZE)]


def test_a_cancellation_is_read_when_the_pool_is_full_and_no_reply_follows(mcp, gate):
    waiting, dropped = POOL_SIZE, POOL_SIZE + 1
    with streamed(mcp) as client:
        gate.fill(client, POOL_SIZE + 2)
        client.send(cancel(dropped))
        client.send(cancel(3))
        eventually(lambda: waiting in gate.entered)
        gate.opened.set()
        answered = {one["id"] for one in rest(client)}
    assert answered == set(range(POOL_SIZE + 2)) - {3, dropped}
    assert gate.cancelled == [3]
    assert dropped not in gate.entered


@BOTH_ERAS
def test_cancelling_a_stream_runs_its_finally_and_its_teardown(app, mcp, version):
    happened, go_on = [], threading.Event()
    app.teardown_request(lambda error: happened.append(type(error).__name__))

    @mcp.tool
    def count():
        try:
            yield Progress(1)
            go_on.wait(PATIENCE)
            yield Progress(2)
            happened.append("went on")
        finally:
            happened.append("finally")

    with streamed(mcp) as client:
        client.ask(call("count", id="c", meta={"progressToken": 1}, version=version))
        client.send(cancel("c"))
        all_is_read(client)
        go_on.set()
        assert rest(client) == []
    assert happened == ["finally", "Cancelled"]


@pytest.mark.parametrize("other", ["1", True, 1.0, 2])
def test_a_cancellation_stops_only_the_very_id_that_it_names(mcp, gate, other):
    with streamed(mcp) as client:
        client.send(call("hold", {"n": 1}, id=1))
        client.send(cancel(other))
        all_is_read(client)
        gate.opened.set()
        assert [one["id"] for one in rest(client)] == [1]


def test_a_cancelled_id_can_be_used_again(mcp, gate):
    with streamed(mcp) as client:
        gate.fill(client, 1)
        client.send(cancel(0))
        assert "tools" in client.ask(request("tools/list", id=0))["result"]
        assert rest(client) == []


def test_a_2025_ping_is_answered_when_the_pool_is_full(mcp, gate):
    with streamed(mcp) as client:
        gate.fill(client, POOL_SIZE + 1)
        client.revision = LEGACY
        assert client.ask(request("ping", id="ping", version=None))["id"] == "ping"
        gate.opened.set()


def test_listeners_take_no_place_in_the_pool(app, mcp):
    app.config["MCP_SUBSCRIPTIONS"] = True
    ids = set(range(POOL_SIZE + 2))
    with streamed(mcp) as client:
        for id in ids:
            assert (
                "acknowledged"
                in client.ask(request("subscriptions/listen", LISTEN, id=id))["method"]
            )
        assert "result" in client.ask(request("tools/list", id="list"))
        client.send(cancel(0))
        assert {one["id"] for one in rest(client)} == ids - {0}


def test_a_listener_too_many_is_told_the_setting(app, mcp):
    app.config.update(MCP_SUBSCRIPTIONS=True, MCP_MAX_STREAMS=1)
    with streamed(mcp) as client:
        client.ask(request("subscriptions/listen", LISTEN, id=1))
        error = client.ask(request("subscriptions/listen", LISTEN, id=2))["error"]
    assert error["code"] == -31503 and "MCP_MAX_STREAMS" in error["message"]


@pytest.fixture
def asking(mcp):
    """A 2025 client with questions open, more of them than the pool has places."""

    @mcp.tool
    def sure() -> str:
        return "yes" if confirm("Sure?") else "no"

    with streamed(mcp) as client:
        client.ask(initialize(id="hello"))
        asked = [client.ask(call("sure", id=id, version=None)) for id in range(POOL_SIZE + 1)]
        yield client, [question["id"] for question in asked]


def test_open_questions_take_no_place_in_the_pool_and_each_answer_finds_its_call(asking):
    client, questions = asking
    yes = {"action": "accept", "content": {"confirm": True}}
    for id in reversed(range(len(questions))):
        answer = yes if id % 2 else {"action": "decline"}
        reply = client.ask({"jsonrpc": "2.0", "id": questions[id], "result": answer})
        assert (reply["id"], text_of(reply["result"])) == (id, "yes" if id % 2 else "no")


def test_open_questions_end_with_the_input(asking):
    client, questions = asking
    results = [one["result"] for one in rest(client) if "id" in one]
    assert [result["isError"] for result in results] == [True] * len(questions)


def test_a_file_larger_than_the_backlog_is_served_whole(mcp, gate, monkeypatch):
    monkeypatch.setattr(calls, "MAX_BACKLOG_BYTES", 3 * calls.CALL_BYTES)
    monkeypatch.setattr(calls, "STALL_SECONDS", PATIENCE)
    gate.opened.set()
    lines = [body_of(call("hold", {"n": n}, id=n)) for n in range(300)]
    output = io.BytesIO()
    mcp.serve_stream(io.BytesIO(b"\n".join(lines)), output)
    replies = map(json.loads, output.getvalue().splitlines())
    assert sorted(one["result"]["structuredContent"] for one in replies) == list(range(300))


def test_a_backlog_that_does_not_move_refuses_more_and_still_reads_cancellations(
    mcp, gate, monkeypatch
):
    monkeypatch.setattr(calls, "MAX_BACKLOG_BYTES", 2 * calls.CALL_BYTES)
    monkeypatch.setattr(calls, "STALL_SECONDS", 0.05)
    with streamed(mcp) as client:
        gate.fill(client, 2)
        error = client.ask(request("tools/list", id="list"))["error"]
        assert (error["code"], error["data"]) == (-31503, {"retryAfter": 5})
        client.send(cancel(0))
        eventually(lambda: "result" in client.ask(request("tools/list", id="list")))
        gate.opened.set()
    assert gate.cancelled == [0]


def test_a_reader_that_stalls_holds_back_the_generator(mcp):
    made, stalled, resumed = [], threading.Event(), threading.Event()

    class Stalling(io.BytesIO):
        def write(self, data):
            stalled.set()
            resumed.wait(PATIENCE)
            self.ahead = max(getattr(self, "ahead", 0), len(made) - self.getvalue().count(b"\n"))
            return super().write(data)

    @mcp.tool
    def count():
        for n in range(100):
            made.append(n)
            yield Progress(n)

    writer = Stalling()
    reader = io.BytesIO(body_of(call("count", meta={"progressToken": 1})))
    thread = threading.Thread(target=mcp.serve_stream, args=[reader, writer])
    thread.start()
    assert stalled.wait(PATIENCE)
    resumed.set()
    thread.join(PATIENCE)
    assert (writer.ahead, writer.getvalue().count(b"\n")) == (1, 101)


def test_long_replies_that_end_together_are_not_mixed(mcp):
    together = threading.Barrier(8)

    @mcp.tool
    def repeat(letter: str) -> str:
        together.wait(PATIENCE)
        return letter * 200_000

    with streamed(mcp) as client:
        for letter in "abcdefgh":
            client.send(call("repeat", {"letter": letter}, id=letter))
        texts = {one["id"]: text_of(one["result"]) for one in rest(client)}
    assert texts == {letter: letter * 200_000 for letter in "abcdefgh"}


def test_serve_stream_serves_a_socket_as_the_caller_with_its_token(mcp):
    mcp.authenticate(lambda token: Identity("ada") if token == "key" else None)

    @mcp.tool
    def whoami() -> str:
        return f"{current_call.identity.subject} on {current_call.transport}"

    ours, theirs = socket.socketpair()
    with ours, theirs, theirs.makefile("rwb") as stream, ours.makefile("wb") as writer:
        thread = threading.Thread(target=lambda: mcp.serve_stream(stream, stream, token="key"))
        thread.start()
        reply = Lines(writer, ours.makefile("rb")).ask(call("whoami"))
        ours.shutdown(socket.SHUT_WR)
        thread.join(PATIENCE)
    assert text_of(reply["result"]) == "ada on stdio"
    assert not thread.is_alive()


def test_mcp_token_does_not_speak_for_a_stream_that_was_given_none(mcp, monkeypatch):
    monkeypatch.setenv("MCP_TOKEN", "key")
    mcp.authenticate(lambda token: token and Identity("ada"))
    with streamed(mcp) as client:
        assert client.ask(request("tools/list"))["error"]["code"] == -31401


def test_serve_stream_returns_when_its_output_breaks_and_cancels_what_runs(mcp, gate):
    (server_in, client_out), (client_in, server_out) = os.pipe(), os.pipe()
    os.close(client_in)
    with (
        open(server_in, "rb") as reader,
        open(client_out, "wb", buffering=0) as client,
        open(server_out, "wb", buffering=0) as writer,
    ):
        thread = threading.Thread(target=mcp.serve_stream, args=[reader, writer])
        thread.start()
        client.write(body_of(call("hold", {"n": 1})) + b"\n")
        eventually(lambda: gate.entered)
        client.write(b"?\n")
        thread.join(PATIENCE)
        assert not thread.is_alive()
    assert eventually(lambda: gate.cancelled) == [1]


def test_serve_stream_leaves_no_thread_behind(mcp, gate):
    before = set(threading.enumerate())
    with streamed(mcp) as client:
        gate.fill(client, POOL_SIZE)
        gate.opened.set()
    eventually(lambda: set(threading.enumerate()) <= before)


def test_text_streams_are_refused_with_the_fix(mcp):
    with pytest.raises(TypeError, match="'rb' and 'wb'"):
        mcp.serve_stream(io.StringIO(), io.StringIO())


def test_hung_handlers_are_logged_once_and_block_neither_lists_nor_discovery(
    mcp, gate, monkeypatch, caplog
):
    monkeypatch.setattr(calls, "HUNG_SECONDS", 0)
    monkeypatch.setattr(connection, "TICK_SECONDS", 0.01)
    with streamed(mcp) as client:
        gate.fill(client, POOL_SIZE + 1)
        assert client.ask(request("tools/list", id="a"))["result"]["tools"][0]["name"] == "hold"
        assert "supportedVersions" in client.ask(request("server/discover", id="b"))["result"]
        eventually(lambda: caplog.text.count("'tools/call' for 'hold'") == POOL_SIZE)
        gate.opened.set()


@pytest.mark.slow
def test_a_queued_call_keeps_only_its_line(mcp, gate):
    mcp.tool(name="count")(lambda rows: len(rows))
    rows = [[{"marker": "queued row"}]] * 3

    def is_row(one):
        return len(one) == 1 and type(one[0]) is dict and one[0].get("marker") == "queued row"

    def parsed():
        # A copy of each, since other threads go on changing theirs.
        return [one for one in gc.get_objects() if type(one) is list and is_row(one[:2])]

    # What an earlier run of this test has left.
    gc.collect()
    with streamed(mcp) as client:
        gate.fill(client, POOL_SIZE)
        client.send(call("count", {"rows": rows}, id="count"))
        all_is_read(client)
        assert len(parsed()) == 1
        gate.opened.set()
        (counted,) = [one for one in rest(client) if one["id"] == "count"]
    assert counted["result"]["structuredContent"] == 3


@pytest.mark.parametrize(
    "line", [b"?", body_of(request("ping", version=None)), body_of(request("tools/list"))]
)
@pytest.mark.parametrize("most", [10, 10**6])
def test_output_that_nobody_reads_does_not_hide_the_end_of_the_input(mcp, monkeypatch, line, most):
    monkeypatch.setattr(connection, "GRACE_SECONDS", 0.05)
    monkeypatch.setattr(connection, "UNWIND_SECONDS", 0.05)
    monkeypatch.setattr(lines, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(lines, "MAX_UNREAD_BYTES", most)
    released = threading.Event()

    class Unread(io.BytesIO):
        def write(self, data):
            released.wait()

    reader = io.BytesIO(b"\n".join([line] * 20))
    thread = threading.Thread(target=mcp.serve_stream, args=[reader, Unread()], daemon=True)
    thread.start()
    thread.join(PATIENCE)
    ended = not thread.is_alive()
    released.set()
    assert ended


def test_a_client_that_reads_nothing_is_given_up_by_the_size_of_its_replies(
    mcp, monkeypatch, caplog
):
    monkeypatch.setattr(connection, "UNWIND_SECONDS", 0.05)
    monkeypatch.setattr(lines, "PATIENCE_SECONDS", 0.05)
    released = threading.Event()

    class Unread(io.BytesIO):
        def write(self, data):
            released.wait()

    ping = body_of(request("ping", id="x" * 2**20, version=None))
    reader = io.BytesIO(b"\n".join([ping] * 20))
    try:
        mcp.serve_stream(reader, Unread())
    finally:
        released.set()
    assert reader.tell() < 10 * 2**20
    assert caplog.text.count("The MCP client has stopped reading its output.") == 1


def test_a_slow_reader_gets_every_reply_after_the_end_of_the_input(mcp, monkeypatch):
    monkeypatch.setattr(connection, "GRACE_SECONDS", 0.5)
    monkeypatch.setattr(connection, "UNWIND_SECONDS", 0.01)

    class Slow(io.BytesIO):
        def write(self, data):
            time.sleep(0.02)
            return super().write(data)

    writer = Slow()
    mcp.serve_stream(io.BytesIO(b"?\n" * 40), writer)
    assert writer.getvalue().count(b"\n") == 40


def test_calls_queue_while_the_system_refuses_a_thread(mcp, monkeypatch):
    monkeypatch.setattr(connection, "TICK_SECONDS", 0.01)
    mcp.tool(name="one")(lambda: 1)
    refusals, start = [RuntimeError("can't start new thread")] * 3, threading.Thread.start

    def start_or_refuse(thread):
        if refusals:
            raise refusals.pop()
        start(thread)

    with streamed(mcp) as client:
        client.ask(request("tools/list"))
        monkeypatch.setattr(threading.Thread, "start", start_or_refuse)
        assert text_of(client.ask(call("one"))["result"]) == "1"
    assert not refusals
