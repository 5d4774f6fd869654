"""Asking a client that knows nothing of retries, within one process."""

import itertools
import time
from copy import copy
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from flask import g
from processes import eventually
from protocol import ALL_QUESTIONS, LEGACY, call, initialize, notification, request, text_of

from mcpflask import (
    Audio,
    Form,
    Identity,
    Progress,
    ProtocolError,
    Visit,
    ask,
    ask_all,
    can_ask,
    confirm,
    current_call,
    remember,
)
from mcpflask.bus.interface import MemoryBus
from mcpflask.deprecated import Roots, Sample
from mcpflask.runtime.call import get_context

JUNE = "2025-06-18"
YES = {"action": "accept", "content": {"confirm": True}}
SAMPLED = {"role": "assistant", "content": {"type": "text", "text": "Paris"}, "model": "m"}
URL = "https://example.org/pay"
CLOSE = call("close_shop", version=None)
THREADED = {"environ_overrides": {"mcpflask.threads": 100}}


@dataclass
class Order:
    count: int


@pytest.fixture(autouse=True)
def closed(mcp):
    closed = []

    @mcp.tool
    def close_shop():
        if not confirm("Close the shop?"):
            return "Open."
        closed.append(True)
        return "Closed."

    @mcp.tool
    def survey():
        order, sampled, roots = ask_all(Form("How many?", Order), Sample("Capital?"), Roots())
        return f"{order.count} {sampled.text} {roots[0].uri}"

    return closed


def accept(**content):
    return {"action": "accept", "content": content}


def response(question, **members):
    return {"jsonrpc": "2.0", "id": question["id"], **members}


def withdrawal(question):
    return notification("notifications/cancelled", {"requestId": question["id"]})


@pytest.fixture
def connect(transport, post, pipe, request):
    """A session whose messages the test writes itself. `start` gives a call's messages."""

    def over_http():
        headers = {"MCP-Protocol-Version": LEGACY}
        headers["Mcp-Session-Id"] = post(initialize()).headers["Mcp-Session-Id"]

        def start(message):
            messages = post(message, headers, **THREADED).messages()
            request.addfinalizer(messages.close)
            return messages

        return SimpleNamespace(start=start, send=lambda message: post(message, headers))

    def on_a_pipe():
        opened = pipe()
        client = opened.__enter__()
        request.addfinalizer(lambda: opened.__exit__(None, None, None))
        client.ask(initialize())

        def start(message):
            client.send(message)
            return iter(client.next, None)

        return SimpleNamespace(start=start, send=client.send)

    return over_http if transport == "http" else on_a_pipe


def failure_in(message):
    assert message["result"]["isError"] is True
    return text_of(message["result"])


@pytest.mark.parametrize("revision", [LEGACY, JUNE])
@pytest.mark.parametrize(
    ("answer", "text"),
    [(YES, "Closed."), ({"action": "decline"}, "Open."), ({"action": "cancel"}, "Open.")],
)
def test_handler_gets_the_answer(make_host, transport, revision, answer, text):
    host = make_host(transport, revision)
    host.answer = lambda question: answer
    assert host.text("close_shop") == text
    (question,) = host.asked
    assert (question["method"], question["params"]["message"]) == (
        "elicitation/create",
        "Close the shop?",
    )
    assert (question["params"].get("mode"), host.heard) == ("form" if revision > JUNE else None, [])


def test_prompts_and_resources_ask_too(mcp, old):
    mcp.prompt(name="order")(lambda: f"Order {ask(Form('How many?', Order)).count}.")
    mcp.resource("shop://order", name="order")(lambda: str(ask(Form("How many?", Order)).count))
    old.answer = lambda question: accept(count=3)
    assert old.result("prompts/get", {"name": "order"})["messages"][0]["content"]["text"] == (
        "Order 3."
    )
    assert old.result("resources/read", {"uri": "shop://order"})["contents"][0]["text"] == "3"


def test_questions_of_one_round_come_together_and_take_answers_in_any_order(connect):
    client = connect()
    messages = client.start(call("survey", version=None))
    form, sample, roots = itertools.islice(messages, 3)
    client.send(response(roots, result={"roots": [{"uri": "file:///home"}]}))
    client.send(response(sample, result=SAMPLED, error=None))
    client.send(response(form, result=accept(count=2)))
    assert text_of(next(messages)["result"]) == "2 Paris file:///home"


def test_first_answer_stands(connect):
    client = connect()
    messages = client.start(call("survey", version=None))
    form, sample, roots = itertools.islice(messages, 3)
    client.send(response(form, result=accept(count=2)))
    client.send(response(form, result=accept(count=200)))
    client.send(response(form, error={"code": -1, "message": "Too late."}))
    client.send(response(sample, result=SAMPLED))
    client.send(response(roots, result={"roots": [{"uri": "file:///home"}]}))
    assert text_of(next(messages)["result"]) == "2 Paris file:///home"


def test_answer_to_an_earlier_call_does_not_answer_the_next(connect, closed):
    client = connect()
    messages = client.start(CLOSE)
    yes = response(next(messages), result=YES)
    client.send(yes)
    assert text_of(next(messages)["result"]) == "Closed."
    messages = client.start(CLOSE)
    question = next(messages)
    client.send(yes)
    client.send(response(question, result={"action": "decline"}))
    assert (text_of(next(messages)["result"]), closed) == ("Open.", [True])


def test_rounds_replay_the_handler_with_its_arguments_and_progress_only_rises(mcp, old):
    tickets = itertools.count(1)

    @mcp.tool
    def pack(items: list[str]):
        ticket = remember("ticket", lambda: next(tickets))
        for step in range(15):
            yield Progress(step)
            items.append(str(ask(Form(f"How many in box {step}?", Order)).count))
        return f"{ticket}: {' '.join(items)}"

    counts = itertools.count()
    old.answer = lambda question: accept(count=next(counts))
    result = old.call("pack", {"items": ["box"]}, {"progressToken": 1})
    assert text_of(result) == "1: box " + " ".join(map(str, range(15)))
    assert [message["params"]["progress"] for message in old.heard] == list(range(15))


def test_wait_holds_no_context_and_each_round_is_a_request_of_its_own(app, mcp, old):
    events = []
    app.before_request(lambda: events.append("before"))
    app.teardown_request(lambda error: events.append(type(error).__name__))

    @mcp.authenticate
    def caller(token):
        events.append("authenticate")
        return Identity("ann")

    @mcp.tool
    def count():
        g.rounds = g.get("rounds", 0) + 1
        confirm("Sure?")
        return str(g.rounds)

    old.answer = lambda question: events.append("answering") or YES
    old.result("ping")
    events.clear()
    assert old.text("count") == "1"
    assert events[:4] == ["before", "authenticate", "InputRequired", "answering"]
    assert events[-3:] == ["before", "authenticate", "NoneType"]


def test_caller_who_lost_access_during_the_wait_gets_no_further(mcp, old, closed):
    checks = []

    @mcp.authenticate
    def caller(token):
        checks.append(token)
        # Over HTTP the answer is a request too, and it is let in.
        allowed = not old.asked or (old.transport == "http" and len(checks) == 1)
        return Identity("ann") if allowed else None

    old.answer = lambda question: checks.clear() or YES
    assert (old.error("tools/call", {"name": "close_shop"})["code"], closed) == (-31401, [])


def test_rounds_count_as_one_call_against_a_rate_limit(mcp, old):
    mcp.tool(name="twice", rate_limit="1/hour")(lambda: str(confirm("One?") and confirm("Two?")))
    old.answer = lambda question: YES
    assert old.text("twice") == "True"
    assert old.error("tools/call", {"name": "twice"})["code"] == -31429


def test_answer_that_does_not_fit_is_asked_for_again_with_the_reason(mcp, old):
    mcp.tool(name="order")(lambda: str(ask(Form("How many?", Order)).count))
    answers = iter([accept(count="many"), accept(count=4)])
    old.answer = lambda question: next(answers)
    assert old.text("order") == "4"
    assert "'count' must be an integer" in old.asked[1]["params"]["message"]


@pytest.mark.parametrize("fault", ["empty answers", "new mistakes", "new questions"])
def test_client_that_never_gets_further_is_asked_ten_times(mcp, old, fault):
    serial = itertools.count()

    @mcp.tool
    def order():
        return ask(Form(f"How many? {next(serial) if fault == 'new questions' else ''}", Order))

    old.answer = lambda question: {
        "empty answers": {},
        "new mistakes": accept(count=f"about {len(old.asked)}"),
        "new questions": accept(count=1),
    }[fault]
    assert old.failure("order") == "A question was asked 10 times with no usable answer."
    assert len(old.asked) == 10


def test_visit_has_an_id_and_is_shown_until_it_is_done(mcp, old):
    mcp.tool(name="pay")(lambda: ask(Visit("Pay.", URL, done=lambda: old.asked[1:])) or "Paid.")
    old.answer = lambda question: {"action": "accept"}
    assert old.text("pay") == "Paid."
    first, second = (question["params"] for question in old.asked)
    assert (first["mode"], first["url"]) == ("url", URL)
    assert first["elicitationId"] != second["elicitationId"]


def test_titled_choices_reach_a_june_client_as_enum_names(mcp, make_host, transport):
    choices = [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}]
    form = Form("Size?", {"properties": {"size": {"type": "string", "oneOf": choices}}})
    mcp.tool(name="size")(lambda: ask(form)["size"])
    june, november = make_host(transport, JUNE), make_host(transport, LEGACY)
    fields = []
    for host in (june, november):
        host.answer = lambda question: accept(size="l")
        assert host.text("size") == "l"
        fields.append(host.asked[0]["params"]["requestedSchema"]["properties"]["size"])
    assert fields == [
        {"type": "string", "enum": ["s", "l"], "enumNames": ["Small", "Large"]},
        {"type": "string", "oneOf": choices},
    ]


def test_list_of_choices_cannot_be_put_to_a_june_client(mcp, make_host, transport):
    field = {"type": "array", "items": {"type": "string", "enum": ["s", "l"]}}
    mcp.tool(name="sizes")(lambda: ask(Form("Sizes?", {"properties": {"sizes": field}})))
    failure = make_host(transport, JUNE).failure("sizes")
    assert failure == "A 2025-06-18 client cannot show the form's list 'sizes'."


def test_oldest_clients_model_is_given_text_for_a_sound(mcp, make_host, transport):
    mcp.tool(name="hear")(lambda: ask(Sample(Audio(b"OggS"))).text)
    host = make_host(transport, "2024-11-05")
    host.answer = lambda question: SAMPLED
    assert host.text("hear") == "Paris"
    assert host.asked[0]["params"]["messages"][0]["content"]["type"] == "text"


@pytest.mark.parametrize(
    ("revision", "declared", "askable"),
    [
        (LEGACY, ALL_QUESTIONS, "Form Visit Sample Roots"),
        (LEGACY, {"elicitation": {}}, "Form"),
        (LEGACY, {"elicitation": {"url": {}}}, "Visit"),
        (LEGACY, {}, ""),
        (JUNE, ALL_QUESTIONS, "Form Sample Roots"),
        ("2025-03-26", ALL_QUESTIONS, "Sample Roots"),
        ("2024-11-05", ALL_QUESTIONS, "Sample Roots"),
    ],
)
def test_can_ask_what_was_declared_and_the_revision_has(
    mcp, make_host, transport, revision, declared, askable
):
    kinds = (Form, Visit, Sample, Roots)
    mcp.tool(name="kinds")(lambda: " ".join(kind.__name__ for kind in kinds if can_ask(kind)))
    host = make_host(transport, revision)
    host.capabilities = declared
    assert host.text("kinds") == askable


@pytest.mark.parametrize("tool", ["close_shop", "up_front"])
def test_client_without_the_capability_gets_an_error_result_at_once(mcp, old, tool):
    mcp.tool(name="up_front", requires=[Form])(lambda: "Ran.")
    old.capabilities = {"sampling": {}}
    failure = old.failure(tool)
    assert "needs the capability elicitation.form" in failure
    assert "did not declare it in initialize" in failure


def test_prompt_that_cannot_ask_gives_an_error_of_the_old_era(mcp, old):
    mcp.prompt(name="order")(lambda: ask(Form("How many?", Order)))
    old.capabilities = {}
    error = old.error("prompts/get", {"name": "order"})
    assert error["code"] == -32602
    assert "needs the capability elicitation.form" in error["message"]


def test_request_without_a_session_cannot_be_asked(once):
    assert "no session from initialize" in failure_in(once(CLOSE))


def test_server_that_may_hold_no_stream_says_so_at_once(app, mcp, old):
    app.config["MCP_MAX_STREAMS"] = 0
    mcp.tool(name="can")(lambda: str(can_ask(Form)))
    failure = old.failure("close_shop")
    assert "The server cannot wait for the answer." in failure
    assert "MCP_MAX_STREAMS" in failure
    assert old.text("can") == "False"


def test_client_that_takes_no_stream_is_told_what_to_accept(post):
    headers = {"Mcp-Session-Id": post(initialize()).headers["Mcp-Session-Id"]}
    posted = post(CLOSE, {**headers, "Accept": "application/json"}, **THREADED)
    assert "Send Accept: application/json, text/event-stream" in failure_in(posted.last())


def test_wait_counts_against_the_stream_limit_until_it_ends(app, connect):
    app.config["MCP_MAX_STREAMS"] = 1
    client = connect()
    first = client.start(CLOSE)
    question = next(first)
    refused = failure_in(next(client.start({**CLOSE, "id": 2})))
    assert "All 1 waiting streams are open" in refused
    assert "MCP_MAX_STREAMS" in refused
    client.send(response(question, result=YES))
    assert text_of(next(first)["result"]) == "Closed."
    assert next(client.start({**CLOSE, "id": 3}))["method"] == "elicitation/create"


def test_unanswered_question_times_out_and_is_withdrawn(app, connect, closed):
    app.config["MCP_STATE_TTL"] = 0.05
    client = connect()
    question, withdrawn, result = itertools.islice(client.start(CLOSE), 3)
    assert withdrawn == withdrawal(question)
    assert "none came in 0.05 s" in failure_in(result)
    client.send(response(question, result=YES))
    assert next(client.start(request("ping", version=None)))["result"] == {}
    assert closed == []


@pytest.mark.parametrize(
    ("error", "cause"),
    [({"code": -1, "message": "User rejected it"}, "User rejected it"), ("no", '"no"')],
)
def test_clients_error_ends_the_call_and_withdraws_the_other_questions(connect, error, cause):
    client = connect()
    messages = client.start(call("survey", version=None))
    form, sample, roots = itertools.islice(messages, 3)
    client.send(response(sample, error=error))
    assert [next(messages), next(messages)] == [withdrawal(form), withdrawal(roots)]
    assert failure_in(next(messages)) == f"The client could not ask: {cause}"


def test_cancelled_call_withdraws_its_question_and_gives_no_result(connect, closed):
    client = connect()
    messages = client.start(CLOSE)
    question = next(messages)
    client.send(notification("notifications/cancelled", {"requestId": CLOSE["id"]}))
    assert next(messages) == withdrawal(question)
    client.send(response(question, result=YES))
    pong = next(client.start(request("ping", id=2, version=None)))
    assert (pong["id"], closed) == (2, [])


@pytest.mark.parametrize(
    "stray",
    [
        {"jsonrpc": "2.0", "id": "never asked", "result": YES},
        {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Parse error"}},
        *(
            notification("notifications/cancelled", params)
            for params in ({}, *({"requestId": id} for id in (2, "1", True, [1], {})))
        ),
        notification("notifications/roots/list_changed"),
    ],
)
def test_stray_message_leaves_a_waiting_call_alone(connect, stray):
    client = connect()
    messages = client.start(CLOSE)
    question = next(messages)
    client.send(stray)
    client.send(response(question, result=YES))
    assert text_of(next(messages)["result"]) == "Closed."


def test_end_of_input_ends_a_wait_on_a_pipe(pipe):
    with pipe() as client:
        client.ask(initialize())
        question = client.ask(CLOSE)
    assert client.next() == withdrawal(question)
    assert "the server is stopping" in failure_in(client.next())


def test_pipe_asks_without_a_secret_key_or_a_bus_file(app, make_host, tmp_path):
    app.config.update(SECRET_KEY=None, MCP_BUS_URL=None)
    host = make_host("stdio", LEGACY)
    host.answer = lambda question: YES
    assert (host.text("close_shop"), list(tmp_path.rglob("*.sqlite3"))) == ("Closed.", [])


@pytest.mark.parametrize("transport", ["http"])
class TestBus:
    def test_answer_that_nobody_expects_is_not_published(self, connect, monkeypatch):
        published = []
        monkeypatch.setattr(MemoryBus, "publish", lambda self, message: published.append(message))
        assert connect().send(response({"id": "never asked"}, result=YES)).status == 202
        assert published == []

    def test_answer_is_expected_for_longer_than_a_mark_lasts(
        self, app, post, transport, monkeypatch
    ):
        app.config["MCP_KEEPALIVE"] = 0.01
        monkeypatch.setattr("mcpflask.legacy.input_requests.MARK_SECONDS", 0)
        marks = []
        monkeypatch.setattr(MemoryBus, "mark", lambda self, key: marks.append(key))
        session = {"Mcp-Session-Id": post(initialize()).headers["Mcp-Session-Id"]}
        chunks = post(CLOSE, session, **THREADED).chunks()
        eventually(lambda: next(chunks) and marks[1:])
        chunks.close()
        assert len(set(marks)) == 1

    @pytest.mark.parametrize("broken", ["listen", "mark"])
    def test_question_fails_clearly_while_it_is_down(self, connect, monkeypatch, broken):
        monkeypatch.delattr(MemoryBus, broken)
        assert "message bus is down" in failure_in(next(connect().start(CLOSE)))

    def test_answer_is_refused_while_it_is_down_and_can_be_sent_again(self, connect, monkeypatch):
        client = connect()
        messages = client.start(CLOSE)
        yes = response(next(messages), result=YES)
        with monkeypatch.context() as outage:
            outage.delattr(MemoryBus, "age")
            refused = client.send(yes)
            assert (refused.status, refused.headers["Retry-After"]) == (503, "5")
            refused.last()
        assert client.send(yes).status == 202
        assert text_of(next(messages)["result"]) == "Closed."

    def test_wait_ends_when_it_goes_down(self, connect, monkeypatch):
        client = connect()
        messages = client.start(CLOSE)
        question = next(messages)
        monkeypatch.delattr(MemoryBus, "publish")
        client.send(response(question, result=YES)).last()
        assert next(messages) == withdrawal(question)
        assert "message bus is down" in failure_in(next(messages))

    def test_slow_look_does_not_take_an_older_cancellation_for_a_new_one(
        self, mcp, connect, monkeypatch
    ):
        age = MemoryBus.age
        monkeypatch.setattr(MemoryBus, "age", lambda *given: (age(*given), time.sleep(0.2))[0])
        monkeypatch.setattr("mcpflask.legacy.session.POLL_SECONDS", 0)
        mcp.tool(name="poll")(lambda: str(current_call.cancelled))
        client = connect()
        client.send(notification("notifications/cancelled", {"requestId": 1}))
        assert text_of(next(client.start(call("poll", version=None)))["result"]) == "False"

    def test_streaming_call_goes_on_while_it_is_down(self, mcp, connect, monkeypatch):
        monkeypatch.setattr("mcpflask.legacy.session.POLL_SECONDS", 0)
        monkeypatch.delattr(MemoryBus, "age")

        @mcp.tool
        def work():
            yield
            return "Done."

        assert text_of(next(connect().start(call("work", version=None)))["result"]) == "Done."


@pytest.mark.parametrize("transport", ["http"])
def test_cancelling_a_call_that_has_ended_is_no_error_on_an_unwritable_bus(
    app, connect, tmp_path, caplog
):
    app.config["MCP_BUS_URL"] = "sqlite:///bus.db"
    (tmp_path / "instance").write_text("A file where the folder should be.")
    cancel = notification("notifications/cancelled", {"requestId": 1})
    assert connect().send(cancel).status == 202
    # An earlier app of this name that had `debug` on leaves its logger at that level.
    assert [one for one in caplog.records if one.levelname != "DEBUG"] == []


def test_a_call_keeps_its_place_between_two_questions(app, mcp, old):
    app.config["MCP_MAX_STREAMS"] = 1
    taken = []

    @mcp.tool
    def twice():
        confirm("First?")
        if not taken:
            transport = get_context().transport
            with pytest.raises(ProtocolError, match="All 1 waiting") as refused:
                copy(transport).waiting().__enter__()
            taken.append(refused.value.status)
        return str(confirm("Second?"))

    old.answer = lambda question: YES
    assert (old.text("twice"), taken) == ("True", [503])
