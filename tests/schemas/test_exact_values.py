"""A value arrives as it was sent or made, or is refused. A secret does not arrive at all."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any

import marshmallow as ma
import msgspec
import pandas as pd
import pydantic
import pytest
import sqlalchemy as sa
from msgspec import Meta

from mcpflask import Header, Image, Result
from mcpflask.schemas.backends import output_of
from mcpflask.wire.codec import decode, encode, encode_data

NOON = datetime(2026, 3, 1, 12)
OSLO = NOON.replace(tzinfo=timezone(timedelta(hours=1)))
Price = Annotated[float, Meta(multiple_of=0.01)]


@dataclass
class Visit:
    at: datetime


class VisitModel(pydantic.BaseModel):
    at: datetime


@pytest.mark.parametrize(
    "declared", [Visit, VisitModel, ma.Schema.from_dict({"at": ma.fields.DateTime()})]
)
@pytest.mark.parametrize("moment", [NOON, OSLO])
def test_datetime_keeps_the_zone_that_it_has_and_fits_its_schema(sent, declared, moment):
    assert sent(declared, {"at": moment}) == {"at": moment.isoformat()}


@pytest.mark.parametrize(
    "declared",
    [
        Annotated[datetime, Meta(tz=True)],
        pydantic.AwareDatetime,
        {"type": "string", "format": "date-time"},
    ],
)
def test_naive_datetime_is_refused_where_a_zone_is_promised(sent, refusal, declared):
    assert sent(declared, OSLO) == OSLO.isoformat()
    assert refusal(output_of(declared).dump, NOON)


@dataclass
class Item:
    price: Price


@pytest.mark.parametrize(
    ("hint", "wrap", "read"),
    [
        (Price, lambda n: n, 19.99),
        (Price | None, lambda n: n, 19.99),
        (list[Price], lambda n: [n], [19.99]),
        (Item, lambda n: {"price": n}, Item(19.99)),
        (dict[str, Item], lambda n: {"a": {"price": n}}, {"a": Item(19.99)}),
        (Annotated[float, pydantic.Field(multiple_of=0.01)], lambda n: n, 19.99),
    ],
)
def test_multiple_is_told_in_decimal(taking, refusal, hint, wrap, read):
    assert taking(hint).load({"x": wrap(19.99)}) == {"x": read}
    assert "must be a multiple of 0.01" in refusal(taking(hint).load, {"x": wrap(19.995)})


def test_multiple_is_told_in_decimal_by_a_raw_schema_and_in_a_result(shape, refusal):
    schema = {"type": "object", "properties": {"x": {"type": "number", "multipleOf": 0.01}}}
    load = shape(lambda x: x, schema).load
    assert load({"x": 19.99}) == {"x": 19.99}
    assert "not a multiple" in refusal(load, {"x": 19.995})
    assert output_of(Item).dump(Item(19.99)) == b'{"price":19.99}'


class Payment(pydantic.BaseModel):
    amount: Decimal


class PaymentSchema(ma.Schema):
    amount = ma.fields.Decimal()


LONG_NUMBERS = ["12345678901234567.89", "1.000000000000000001", "0.1", "12345678901234567891"]


@pytest.mark.parametrize("hint", [dict[str, Decimal], Payment, PaymentSchema])
@pytest.mark.parametrize("number", LONG_NUMBERS)
def test_decimal_has_every_digit_of_the_number_that_was_sent(taking, hint, number):
    arguments = decode(b'{"x":{"amount":%b}}' % number.encode())
    # A task stores its arguments, and a host may send an object as a string.
    for one in (arguments, decode(encode(arguments)), {"x": f'{{"amount":{number}}}'}):
        assert dict(taking(hint).load(one)["x"]) == {"amount": Decimal(number)}


def test_long_number_is_a_plain_float_for_a_float_and_no_integer(taking, refusal):
    arguments = decode(b'{"x":1.000000000000000001}')
    assert [type(taking(hint).load(arguments)["x"]) for hint in (float, float | str)] == [float] * 2
    assert "must be an integer" in refusal(taking(int).load, arguments)


def test_decimal_parameter_is_exact_through_a_request(app, mcp):
    @mcp.tool
    def pay(amount: Decimal) -> str:
        return f"Paid {amount}."

    params = b'{"name":"pay","arguments":{"amount":1.000000000000000001}}'
    body = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":%b}' % params
    headers = {
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": "2025-11-25",
    }
    response = app.test_client().post(
        "/mcp", data=body, content_type="application/json", headers=headers
    )
    assert "Paid 1.000000000000000001." in response.text


def test_table_keeps_its_labels_as_a_list_of_rows(sent):
    rows = sent(list[dict], pd.DataFrame({"price": [1.0, 3.0]}).describe())
    assert rows[:2] == [{"index": "count", "price": 2}, {"index": "mean", "price": 2}]
    assert sent(list[dict], pd.DataFrame({"price": [1, 3]}).tail(1)) == [{"price": 3}]


@dataclass
class Named:
    name: str


class NamedModel(pydantic.BaseModel):
    name: str


@dataclass
class Sized:
    size: int


def joined_rows(kind):
    query = "SELECT 'Ada' AS name, 'Tea' AS name, 7 AS size"
    if kind == "pandas":
        return pd.DataFrame([["Ada", "Tea", 7]], columns=["name", "name", "size"])
    if kind == "sqlite3":
        connection = sqlite3.connect(":memory:")
        connection.row_factory = sqlite3.Row
        rows = connection.execute(query).fetchall()
        connection.close()
        return rows
    with sa.create_engine("sqlite://", poolclass=sa.pool.NullPool).connect() as connection:
        result = connection.execute(sa.text(query))
        return (result.mappings() if kind == "mappings" else result).all()


@pytest.mark.parametrize("kind", ["rows", "mappings", "sqlite3", "pandas"])
@pytest.mark.parametrize("declared", [None, list[dict], list[Named]])
def test_columns_of_one_name_are_refused_and_never_merged(kind, declared):
    dump = output_of(declared).dump if declared else encode_data
    with pytest.raises((TypeError, ValueError), match=r"(?i)several columns .*named 'name'"):
        dump(joined_rows(kind))


@pytest.mark.parametrize(
    "declared", [list[NamedModel], ma.Schema.from_dict({"name": ma.fields.String()})(many=True)]
)
def test_columns_of_one_name_are_refused_by_each_library(refusal, declared):
    assert "several columns named 'name'" in refusal(output_of(declared).dump, joined_rows("rows"))


def test_columns_of_one_name_do_no_harm_where_they_are_not_declared(sent):
    assert sent(list[Sized], joined_rows("rows")) == [{"size": 7}]


@pydantic.dataclasses.dataclass
class Account:
    name: str
    password: str = pydantic.Field(exclude=True)


@dataclass
class Holder:
    held: Any


class StructHolder(msgspec.Struct, frozen=True):
    held: Any


@dataclass
class AnnotatedAccount:
    name: str
    password: Annotated[str, pydantic.Field(exclude=True)]


ADA = Account("Ada", "hunter2")


@pytest.mark.parametrize(
    ("value", "declared"),
    [
        (ADA, None),
        (ADA, Account),
        ({"all": [ADA]}, None),
        ({"all": (ADA,)}, dict[str, Any]),
        (Holder(ADA), None),
        (Holder(ADA), Holder),
        (StructHolder(ADA), None),
        ({1: ADA}.values(), None),
        (Result(structured=ADA), None),
        ([Image(b"GIF8"), ADA], None),
        (AnnotatedAccount("Ada", "hunter2"), AnnotatedAccount),
    ],
    ids=range(11),
)
def test_field_that_pydantic_excludes_is_never_sent(mcp, modern, value, declared):
    mcp.tool(name="account", output=declared)(lambda: value)
    sent = json.dumps(modern.call("account"))
    assert "Ada" in sent and "hunter2" not in sent


class Login(pydantic.BaseModel):
    user: str
    password: pydantic.SecretStr = pydantic.Field(max_length=20)
    pin: pydantic.Secret[int] | None = None


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (pydantic.SecretStr, ["hunter2"]),
        (pydantic.SecretStr | None, {"value": "hunter2"}),
        (pydantic.SecretBytes, ["hunter2"]),
        (list[pydantic.SecretStr], "hunter2"),
        (Login, "ada:hunter2"),
        (Login, {"user": "ada", "password": ["hunter2"]}),
        (Login, {"user": "ada", "password": "hunter2" * 99}),
        (Login, {"user": "ada", "password": "a", "pin": "hunter2"}),
        (list[Login | int], [{"user": "ada", "password": {"a": "hunter2"}}]),
    ],
)
def test_secret_is_never_quoted_in_an_error(taking, refusal, hint, value):
    message = refusal(taking(hint).load, {"x": value})
    assert message.startswith("'x") and "hunter2" not in message


@pytest.mark.parametrize("declared", [Login, list[Login], Holder | Login])
def test_secret_in_a_views_json_is_masked(declared):
    login = {"user": "ada", "password": "hunter2", "pin": 4242}
    sent = output_of(declared).redump([login] if declared == list[Login] else login)
    assert b'"password":"**********","pin":"**********"' in sent


def test_secret_cannot_be_mirrored_into_a_header(mcp):
    def sign(key: Annotated[pydantic.SecretStr, Header("Key")]): ...

    with pytest.raises(TypeError, match="'key' is a secret, and proxies log headers"):
        mcp.tool(sign)


@dataclass
class Member:
    name: str


@dataclass
class StoredMember(Member):
    password: str = "hunter2"


class MemberModel(pydantic.BaseModel):
    name: str


MEMBERS = [Member, MemberModel, ma.Schema.from_dict({"name": ma.fields.String()})]
ROWS = [StoredMember("Ada"), {"name": "Ada", "password": "hunter2"}]


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize("declared", MEMBERS)
def test_record_beside_blocks_is_filtered(mcp, declared, row):
    image = Image(b"\x89PNG")
    hints = [list[declared | Image], Sequence[declared | Image] | None, tuple[Image, declared]]
    for index, hint in enumerate(hints):

        def chart() -> hint:
            return (image, row)

        mcp.tool(chart, name=f"chart{index}")
        first, second = mcp.test_client().call(f"chart{index}").content
        assert (first["type"], second["text"]) == ("image", '{"name":"Ada"}')

    @mcp.tool
    def alone() -> list[declared | Image]:
        return [row]

    assert mcp.test_client().call("alone").structured == [{"name": "Ada"}]


@pytest.mark.parametrize("kind", [Iterable, Iterator])
@pytest.mark.parametrize("declared", MEMBERS)
def test_declared_iterable_of_records_is_filtered(mcp, declared, kind):
    @mcp.tool
    def members() -> kind[declared]:
        return iter(ROWS)

    assert mcp.test_client().call("members").structured == [{"name": "Ada"}] * 2


@pytest.mark.parametrize(
    ("hint", "wrap"),
    [
        (list[Member | dict], lambda one: [one]),
        (dict[str, Member | dict[str, str]], lambda one: {"a": one}),
        (list[Member] | dict, lambda one: [one]),
    ],
)
def test_subclass_never_passes_for_a_dict_in_a_union(sent, hint, wrap):
    assert sent(hint, wrap(StoredMember("Ada"))) == wrap({"name": "Ada"})


def test_floats_as_a_program_writes_them_are_plain_floats():
    floats = [1 / n for n in range(3, 200)] + [0.000012345678901234568]
    assert {type(one) for one in decode(encode(floats))} == {float}
    assert b"0.10000000000000001" in encode(decode(b"[0.3333333333333333,0.10000000000000001]"))


@pytest.mark.parametrize("limit", [Meta(min_length=3), Meta(max_length=1)])
def test_secrets_in_a_list_of_the_wrong_length_are_not_quoted(taking, refusal, limit):
    load = taking(Annotated[list[pydantic.SecretStr], limit]).load
    assert refusal(load, {"x": ["hunter2", "hunter3"]}).endswith(" items")
