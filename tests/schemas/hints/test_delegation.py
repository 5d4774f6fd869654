"""Another back end's class inside a type hint, shown with marshmallow schemas."""

import json
from dataclasses import dataclass
from datetime import date
from types import SimpleNamespace
from typing import Annotated, Generic, NamedTuple, TypedDict, TypeVar

import marshmallow as ma
import msgspec
import pytest
from jsonschema import Draft202012Validator

from mcpflask.schemas.backends import input_of, output_of, validation_faults
from mcpflask.schemas.interface import Fault

T = TypeVar("T")


class User(ma.Schema):
    name = ma.fields.String(required=True, data_key="userName", validate=ma.validate.Length(min=2))
    born = ma.fields.Date()
    password = ma.fields.String(load_only=True)


class Point(ma.Schema):
    x = ma.fields.Integer(required=True)

    @ma.post_load
    def make(self, data, **kwargs):
        return SimpleNamespace(**data)


@dataclass
class Team:
    lead: User
    since: date
    parent: "Team | None" = None


@dataclass
class Page(Generic[T]):
    items: list[T]


@dataclass
class UserPage(Page[User]):
    pass


class Keyed(TypedDict):
    user: User


class Pair(NamedTuple):
    user: User
    rank: int


class Renamed(msgspec.Struct, rename="camel", tag=True):
    team_lead: User


SENT = {"userName": "Ada", "born": "1815-12-10"}
ADA = {"name": "Ada", "born": date(1815, 12, 10)}
DAY = date(2026, 3, 1)
TEAM = {"lead": SENT, "since": "2026-03-01"}
CASES = [
    (User, SENT, ADA),
    (Annotated[User, "Who."], SENT, ADA),
    (list[User], [SENT], [ADA]),
    (User | None, SENT, ADA),
    (User | None, None, None),
    (list[User | None], [None, SENT], [None, ADA]),
    (dict[str, User], {"a": SENT}, {"a": ADA}),
    (tuple[User, date], [SENT, "2026-03-01"], (ADA, DAY)),
    (tuple[User, ...], [SENT], (ADA,)),
    (User | date, "2026-03-01", DAY),
    (User | list[User], [SENT], [ADA]),
    (Point | User, SENT, ADA),
    (User | Point, {"x": 1}, SimpleNamespace(x=1)),
    (User | Team, TEAM | {"parent": None}, Team(ADA, DAY)),
    (Team, TEAM | {"parent": TEAM | {"parent": None}}, Team(ADA, DAY, Team(ADA, DAY))),
    (Page[User], {"items": [SENT]}, Page([ADA])),
    (UserPage, {"items": [SENT]}, UserPage([ADA])),
    (dict[str, User] | str, {"a": SENT}, {"a": ADA}),
    (list[Point] | list[User], [SENT], [ADA]),
    (list[User | int], [SENT, 1], [ADA, 1]),
    (list[Team | int], [1, TEAM | {"parent": None}], [1, Team(ADA, DAY)]),
    (Keyed, {"user": SENT}, {"user": ADA}),
    (Pair, [SENT, 1], Pair(ADA, 1)),
    (Renamed, {"type": "Renamed", "teamLead": SENT}, Renamed(ADA)),
]


@pytest.mark.parametrize(("hint", "data", "value"), CASES)
def test_schema_in_a_hint_loads_its_part_of_the_arguments(taking, hint, data, value):
    assert taking(hint).load({"x": data}) == {"x": value}


@pytest.mark.parametrize(("hint", "data", "value"), CASES)
def test_schema_in_a_hint_dumps_its_part_of_the_result(sent, hint, data, value):
    assert sent(hint, value) == data


def test_schema_in_a_hint_is_published_as_it_is_alone(taking):
    assert taking(list[User]).schema["properties"]["x"]["items"] == input_of(User).schema
    assert output_of(list[User]).schema["items"] == output_of(User).schema


def test_class_given_as_input_may_have_a_schema_for_a_field():
    assert input_of(Team).load(TEAM) == Team(ADA, DAY)


def test_faults_of_both_back_ends_are_listed_together_by_path(taking, refusal):
    teams = [TEAM, {"lead": {"userName": "A"}, "since": 5}, TEAM | {"lead": {}}]
    assert refusal(taking(list[Team]).load, {"x": teams}).split("; ") == [
        "'x[1].lead.userName' is not valid: Shorter than minimum length 2",
        "'x[1].since' must be a string, not 5",
        "'x[2].lead.userName' is required",
    ]


def test_values_for_a_schema_in_a_hint_are_coerced(taking):
    assert taking(list[Point]).load({"x": ['{"x": "7"}']}) == {"x": [SimpleNamespace(x=7)]}


def test_unknown_reaches_a_schema_in_a_hint(taking, refusal):
    arguments = {"x": SENT | {"age": 3}}
    assert "'x.age' is unknown" in refusal(taking(User).load, arguments)
    assert taking(User, unknown="exclude").load(arguments) == {"x": ADA}


@pytest.mark.parametrize("make", [dict, SimpleNamespace])
def test_load_only_field_stays_out_of_a_result(sent, make):
    assert sent(list[User], [make(**ADA, password="secret")]) == [SENT]


@pytest.mark.parametrize("make", [tuple, iter])
def test_any_iterable_is_dumped_as_the_list_in_a_union(sent, make):
    assert sent(User | list[User], make([ADA])) == [SENT]


def test_result_that_a_schema_cannot_dump_is_named_by_path(refusal):
    message = refusal(output_of(Page[User]).dump, Page([ADA, 5]))
    assert message == "'items[1]' is a int, which User cannot dump"


def test_recursive_schemas_of_one_name_keep_their_own_definitions(taking):
    def tree(field):
        class Node(ma.Schema):
            value = field
            child = ma.fields.Nested(lambda: Node())

        return Node

    schema = taking(tuple[tree(ma.fields.Integer()), tree(ma.fields.String())]).schema
    fits = Draft202012Validator(schema).is_valid
    number, text = ({"child": {"child": {"value": value}}} for value in (1, "a"))
    assert fits({"x": [number, text]})
    assert not fits({"x": [number, number]})
    assert not fits({"x": [text, text]})


def test_tool_takes_and_returns_schemas_in_hints(mcp, host):
    @mcp.tool
    def promote(users: list[User]) -> Team:
        return Team(users[0], users[0]["born"])

    text = host.text("promote", {"users": [SENT | {"password": "secret"}]})
    assert json.loads(text) == {"lead": SENT, "since": "1815-12-10", "parent": None}


def test_only_a_back_ends_own_error_has_faults():
    error = ma.ValidationError("Taken.", "name")
    assert validation_faults(error) == [Fault("is not valid: Taken.", ("name",))]
    assert validation_faults(ValueError("Taken.")) is None
