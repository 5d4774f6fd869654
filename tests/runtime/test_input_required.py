from dataclasses import dataclass
from datetime import date
from typing import Annotated, TypedDict

import marshmallow as ma
import msgspec
import pytest
from protocol import MODERN, body_of, call, headers_for, text_of

from mcpflask import Declined, Form, Progress, Visit, ask, ask_all, can_ask, confirm, remember
from mcpflask.deprecated import Roots, Sample


def accept(**content):
    return {"action": "accept", "content": content}


def in_turn(*answers):
    remaining = iter(answers)
    return lambda question: next(remaining)


def messages(host):
    return [question["params"]["message"] for question in host.asked]


@dataclass
class Table:
    seats: Annotated[int, msgspec.Meta(ge=1)]


class TableStruct(msgspec.Struct):
    seats: Annotated[int, msgspec.Meta(ge=1)]


class TableDict(TypedDict):
    seats: Annotated[int, msgspec.Meta(ge=1)]


class TableSchema(ma.Schema):
    seats = ma.fields.Integer(required=True, validate=ma.validate.Range(min=1))


TABLE = {
    "type": "object",
    "properties": {"seats": {"type": "integer", "minimum": 1}},
    "required": ["seats"],
}


@pytest.fixture
def booked(mcp):
    tables = []

    @mcp.tool
    def book() -> str:
        tables.append(ask(Form("How many?", Table)).seats)
        return "Booked."

    return tables


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (Table, Table(2)),
        (TableStruct, TableStruct(2)),
        *((schema, {"seats": 2}) for schema in (TableDict, TableSchema, TABLE)),
    ],
)
def test_form_returns_a_validated_value(mcp, host, schema, value):
    mcp.tool(name="book")(lambda: repr(ask(Form("How many?", schema))))
    host.answer = in_turn(accept(seats="2", extra=True))
    assert host.text("book") == repr(value)
    assert host.asked[0]["params"]["requestedSchema"] == TABLE


def test_generators_resources_and_prompts_can_ask(mcp, host):
    def seats():
        return str(ask(Form("How many?", Table)).seats)

    @mcp.tool
    def book():
        yield Progress(1)
        return seats()

    mcp.prompt(seats)
    mcp.resource("shop://seats")(seats)
    host.answer = lambda question: accept(seats=4)
    assert text_of(host.call("book", meta={"progressToken": 1})) == "4"
    assert host.result("prompts/get", {"name": "seats"})["messages"][0]["content"]["text"] == "4"
    assert host.result("resources/read", {"uri": "shop://seats"})["contents"][0]["text"] == "4"


def test_resource_that_depends_on_an_answer_is_not_cached(mcp, modern):
    mcp.resource("shop://a", ttl=60, cache_scope="public")(lambda: str(confirm("Sure?")))
    modern.answer = in_turn(accept(confirm=True))
    result = modern.result("resources/read", {"uri": "shop://a"})
    assert (result["ttlMs"], result["cacheScope"]) == (0, "private")


def test_earlier_answers_hold_through_later_rounds(mcp, host):
    mcp.tool(name="book")(lambda: str([ask(Form("How many?", Table)).seats for _ in range(3)]))
    host.answer = in_turn(accept(seats=1), accept(seats=2), accept(seats=3))
    assert host.text("book") == "[1, 2, 3]"


def test_ask_all_puts_its_questions_in_one_round(mcp, post):
    mcp.tool(name="plan")(lambda: ask_all(Form("How many?", Table), Sample("Where?"), Roots()))
    questions = post(call("plan")).last()["result"]["inputRequests"].values()
    methods = ["elicitation/create", "sampling/createMessage", "roots/list"]
    assert [question["method"] for question in questions] == methods


def test_sample_and_roots_give_typed_answers(mcp, host):
    @mcp.tool
    def plan():
        sampled, roots = ask_all(Sample("Where?", max_tokens=9, system_prompt="Brief."), Roots())
        return f"{sampled.text} by {sampled.model} in {roots[0].uri}"

    host.answer = in_turn(
        {"role": "assistant", "content": {"type": "text", "text": "Oslo"}, "model": "small"},
        {"roots": [{"uri": "file:///trips"}]},
    )
    assert host.text("plan") == "Oslo by small in file:///trips"
    assert host.asked[0]["params"] == {
        "messages": [{"role": "user", "content": {"type": "text", "text": "Where?"}}],
        "maxTokens": 9,
        "systemPrompt": "Brief.",
    }


def test_visit_is_asked_again_until_it_is_done(mcp, host):
    @mcp.tool
    def pay():
        ask(Visit("Pay here.", "https://example.org/pay", done=lambda: len(host.asked) == 3))
        return "Paid."

    host.answer = lambda question: {"action": "accept"}
    assert host.text("pay") == "Paid."
    assert [question["params"]["url"] for question in host.asked] == ["https://example.org/pay"] * 3
    assert (host.text("pay"), len(host.asked)) == ("Paid.", 3)


@pytest.mark.parametrize(("action", "verb"), [("decline", "declined"), ("cancel", "dismissed")])
def test_declining_is_a_clean_error_result_unless_it_is_caught(
    mcp, host, booked, caplog, action, verb
):
    @mcp.tool
    def careful():
        try:
            ask(Form("How many?", Table))
        except Declined as declined:
            return declined.action

    host.answer = lambda question: {"action": action}
    assert host.failure("book").startswith(f"The user {verb} the question")
    assert host.text("careful") == action
    assert (booked, caplog.text) == ([], "")


@pytest.mark.parametrize(
    ("answer", "agreed"),
    [
        (accept(confirm=True), True),
        (accept(confirm=False), False),
        ({"action": "decline", "content": {"confirm": True}}, False),
        ({"action": "cancel"}, False),
    ],
)
def test_only_a_yes_confirms(mcp, host, answer, agreed):
    mcp.tool(name="wipe")(lambda: str(confirm("Sure?")))
    host.answer = in_turn(answer)
    assert host.text("wipe") == str(agreed)


def test_invalid_answer_is_asked_again_with_its_fault(host, booked):
    host.answer = in_turn(accept(seats=0), {"action": "maybe"}, accept(), accept(seats=2))
    assert (host.text("book"), booked) == ("Booked.", [2])
    assert "'seats' must be at least 1" in messages(host)[1]
    assert "'seats' is required" in messages(host)[3]


def retry(first, answers, name="book"):
    message = call(name)
    message["params"].update(requestState=first["requestState"], inputResponses=answers)
    return message


def test_missing_answer_is_asked_again_and_extra_ones_are_ignored(post, booked):
    first = post(call("book")).last()["result"]
    (key,) = first["inputRequests"]
    second = post(retry(first, {"other": accept(seats=9)})).last()["result"]
    assert second["inputRequests"] == first["inputRequests"]
    post(retry(second, {key: accept(seats=2), "other": accept(seats=9)})).last()
    assert booked == [2]


def test_answer_counts_only_for_the_very_question_asked(mcp, host):
    rows = [3]

    def answer(question):
        agreed, rows[0] = rows[0] == 3, 300
        return accept(confirm=agreed)

    mcp.tool(name="wipe")(lambda: str(confirm(f"Delete {rows[0]} rows?", key="sure")))
    host.answer = answer
    assert host.text("wipe") == "False"
    assert messages(host) == ["Delete 3 rows?", "Delete 300 rows?"]


@pytest.mark.parametrize(("stateless", "kind"), [(False, "input_required"), (True, "complete")])
def test_only_a_stateless_question_takes_an_answer_without_state(mcp, post, stateless, kind):
    mcp.tool(name="book")(lambda: ask(Form("How many?", Table, key="n", stateless=stateless)))
    message = call("book")
    message["params"]["inputResponses"] = {"n": accept(seats=2)}
    assert post(message).last()["result"]["resultType"] == kind


def test_question_passes_through_except_exception(mcp, host):
    @mcp.tool
    def wipe():
        try:
            return str(confirm("Sure?"))
        except Exception:
            return "Swallowed."

    host.answer = in_turn(accept(confirm=True))
    assert host.text("wipe") == "True"


def test_remembered_value_is_made_once_and_is_json_in_every_round(mcp, host):
    made, seen = [], []

    @mcp.tool
    def book():
        seen.append(remember("day", lambda: made.append(1) or (date(2026, 3, 1), 7)))
        return str(confirm("Sure?") and confirm("Really?"))

    host.answer = lambda question: accept(confirm=True)
    assert host.text("book") == "True"
    assert (made, seen) == ([1], [["2026-03-01", 7]] * 3)


@pytest.mark.parametrize(
    ("capabilities", "kinds"),
    [
        ({}, ""),
        ({"elicitation": {}}, "Form"),
        ({"elicitation": {"url": {}}, "roots": {}}, "Visit Roots"),
        ({"elicitation": {"form": {}, "url": {}}, "sampling": {}}, "Form Visit Sample"),
    ],
)
def test_can_ask_follows_the_clients_capabilities(mcp, host, capabilities, kinds):
    every = (Form, Visit, Sample, Roots)
    mcp.tool(name="probe")(lambda: " ".join(kind.__name__ for kind in every if can_ask(kind)))
    host.capabilities = capabilities
    assert host.text("probe") == kinds


def test_missing_capability_is_400_and_names_it(post, booked):
    posted = post(call("book", capabilities={"elicitation": {"url": {}}}))
    error = posted.last()["error"]
    assert (posted.status, error["code"]) == (400, -32021)
    assert error["data"] == {"requiredCapabilities": {"elicitation": {"form": {}}}}


def test_requires_refuses_before_a_handler_that_asks_late_has_begun(mcp, post):
    begun = []

    @mcp.tool(requires=[Form])
    def book():
        begun.append(True)
        yield Progress(1)
        return str(confirm("Sure?"))

    posted = post(call("book", capabilities={}))
    assert (posted.status, posted.last()["error"]["code"], begun) == (400, -32021, [])


def test_without_a_secret_key_http_names_it_and_stdio_uses_its_own(app, make_host, booked):
    app.secret_key = None
    error = make_host("http", MODERN).error("tools/call", {"name": "book"})
    assert "SECRET_KEY" in error["message"]
    local = make_host("stdio", MODERN)
    local.answer = in_turn(accept(seats=2))
    assert local.text("book") == "Booked."


def test_keys_need_not_be_strings(mcp, host):
    made = []
    mcp.tool(name="book")(lambda: [remember(5, lambda: made.append(1)), confirm("Sure?", key=7)])
    host.answer = in_turn(accept(confirm=True))
    assert (host.text("book"), made) == ("[null,true]", [1])


def test_question_inside_remember_is_refused_since_a_replay_would_skip_it(mcp, modern, caplog):
    mcp.tool(name="wipe")(lambda: remember("sure", lambda: confirm("Sure?")))
    modern.failure("wipe")
    assert ("Ask before you call remember" in caplog.text, modern.asked) == (True, [])


def test_form_made_of_a_set_is_the_same_in_every_process(mcp, modern):
    class Pick(ma.Schema):
        one = ma.fields.String(validate=ma.validate.OneOf(set("hgfedcba")))
        some = ma.fields.List(
            ma.fields.String(), validate=ma.validate.ContainsOnly(set("hgfedcba"))
        )

    mcp.tool(name="pick")(lambda: ask(Form("Which?", Pick)))
    modern.answer = in_turn(accept())
    modern.call("pick")
    shown = modern.asked[0]["params"]["requestedSchema"]["properties"]
    assert shown["one"]["enum"] == shown["some"]["items"]["enum"] == list("abcdefgh")


def test_numbers_with_more_digits_than_a_float_pass_through_every_round(app, mcp):
    @mcp.tool
    def weigh(tare: float) -> list[float]:
        schema = {"properties": {"gross": {"type": "number"}}}
        gross = ask(Form("How heavy?", schema, key="weight"))["gross"]
        return [tare, gross] if confirm("Sure?", key="sure") else []

    def send(**fields):
        message = call("weigh", {"tare": "LONG"})
        message["params"] |= fields
        body = body_of(message).replace(b'"LONG"', b"0.50000000000000000001")
        options = {"headers": headers_for(message), "content_type": "application/json"}
        return app.test_client().post("/mcp", data=body, **options).json["result"]

    result = send()
    for answer in ({"weight": accept(gross="LONG")}, {"sure": accept(confirm=True)}):
        result = send(requestState=result["requestState"], inputResponses=answer)
    assert result["structuredContent"] == [0.5, 0.5]
