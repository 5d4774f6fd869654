"""pydantic's models as results."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Literal

import msgspec
import pydantic as p
import pytest
from pydantic import BaseModel, Field

from mcpflask.schemas.backends import output_of
from mcpflask.schemas.json_schema.results import checked_type


class User(BaseModel):
    name: str = Field(serialization_alias="userName")
    token: p.SecretStr = Field(p.SecretStr("a very long secret"), min_length=12)
    notes: str = Field("private", exclude=True)

    @p.computed_field
    @property
    def initial(self) -> str:
        return self.name[0]


class StoredUser(User):
    password: str = "hunter2"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Tree(BaseModel):
    children: list["Tree"] = []


@dataclass
class Team:
    lead: User
    size: p.PositiveInt


@dataclass
class Club:
    lead: User
    size: p.PositiveInt
    name: str = "chess"


ADA = {"userName": "Ada", "token": "**********", "initial": "A"}
Pets = list[Annotated[Cat | Dog, Field(discriminator="kind")]]


def holding(hint, *default):
    return p.create_model("Holder", value=(hint, *default) if default else hint)


def test_tool_publishes_the_serialisation_schema_and_sends_by_it(mcp, host):
    @mcp.tool
    def me() -> User:
        return StoredUser(name="Ada")

    assert host.call("me", {})["structuredContent"] == ADA
    assert list(output_of(User).schema["properties"]) == list(ADA)


def test_model_from_an_untyped_tool_is_data(mcp, host):
    @mcp.tool
    def me():
        return {"users": [User(name="Ada")], "home": p.AnyUrl("https://example.org/")}

    expected = {"users": [ADA], "home": "https://example.org/"}
    assert host.call("me", {})["structuredContent"] == expected


@pytest.mark.parametrize(
    "value",
    [StoredUser(name="Ada"), {"name": "Ada", "password": "a"}, SimpleNamespace(name="Ada", id=1)],
)
def test_undeclared_fields_stay_behind_wherever_the_model_stands(sent, value):
    assert sent(User, value) == ADA
    assert sent(User | None, value) == ADA
    assert sent(list[User | int], iter([value])) == [ADA]
    assert sent(Annotated[dict[str, User], "Users."], {"a": value}) == {"a": ADA}
    assert sent(Team, Team(value, 1)) == {"lead": ADA, "size": 1}
    assert sent(holding(list[User]), {"value": [value]}) == {"value": [ADA]}


@pytest.mark.parametrize(
    ("hint", "value", "data"),
    [
        (datetime, datetime(2026, 3, 1, 9, 30), "2026-03-01T09:30:00"),
        (p.NaiveDatetime, datetime(2026, 3, 1, 9, 30), "2026-03-01T09:30:00"),
        (Decimal, Decimal("1.50"), "1.50"),
        (float | None, float("nan"), None),
        (Path, Path("a"), "a"),
        (p.AnyUrl, "https://example.org/", "https://example.org/"),
        (tuple[int, str], (1, "a"), [1, "a"]),
        (dict[int, set[str]], {1: {"a"}}, {"1": ["a"]}),
        (Pets, [Cat(), Dog()], [{"kind": "cat"}, {"kind": "dog"}]),
        (Tree, Tree(children=[Tree()]), {"children": [{"children": []}]}),
        (Annotated[datetime, p.PlainSerializer(lambda one: one.year)], datetime(2026, 1, 1), 2026),
    ],
)
def test_what_is_sent_fits_the_published_schema(sent, hint, value, data):
    model = holding(hint)
    assert sent(model, model(value=value)) == {"value": data}


def test_duration_has_no_years(sent):
    assert sent(holding(timedelta), {"value": timedelta(days=400)}) == {"value": "P400D"}


def test_default_of_none_that_the_hint_forbids_is_left_out(sent):
    model = holding(str, None)
    assert sent(model, model()) == {}


def test_result_that_breaks_its_model_is_refused_by_path(refusal):
    model = holding(float)
    dump = output_of(list[model]).dump
    assert refusal(dump, [{}]) == "'[0].value' is required"
    assert refusal(dump, [model.model_construct()]) == "'[0].value' is required"
    assert "'[0].value' must be a number" in refusal(dump, [model.model_construct(value="a")])
    assert "NaN" in refusal(dump, [model(value=float("nan"))])
    assert "'size' must be more than 0" in refusal(output_of(Team).dump, Team(User(name="a"), 0))


def test_union_of_dataclasses_that_hold_models_keeps_the_class_of_the_value(sent):
    user = User(name="Ada")
    assert sent(Team | Club, Team(user, 1)) == {"lead": ADA, "size": 1}
    assert sent(Team | Club, Club(user, 1)) == {"lead": ADA, "size": 1, "name": "chess"}


def test_tagged_struct_with_a_constraint_of_pydantics_keeps_its_tag(sent):
    class Added(msgspec.Struct, tag=True):
        count: p.PositiveInt

    class Removed(msgspec.Struct, tag=True):
        count: p.PositiveInt
        by: User | None = None

    assert sent(Added | Removed, Added(1)) == {"type": "Added", "count": 1}
    assert sent(Added | Removed, Removed(1)) == {"type": "Removed", "count": 1, "by": None}


def test_response_of_a_view_is_filtered_by_the_model():
    assert json.loads(output_of(User).redump({**ADA, "password": "a"})) == ADA


@pytest.mark.parametrize(
    ("hint", "value"),
    [(list[User], [User(name="Ada")]), (Pets, [Dog()]), (holding(datetime), {"value": 0})],
)
def test_usual_results_pass_the_quick_check(hint, value):
    output = output_of(hint)
    checked = checked_type(output.schema)
    assert checked and msgspec.json.decode(output.dump(value), type=checked)
