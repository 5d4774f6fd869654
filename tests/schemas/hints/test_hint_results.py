import enum
from dataclasses import dataclass, field, make_dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from math import inf, nan
from pathlib import PurePath
from types import SimpleNamespace as Object
from typing import Annotated, Any, Literal, NamedTuple, TypedDict
from uuid import UUID

import pydantic
import pytest
from marshmallow import Schema, fields
from msgspec import UNSET, Meta, Struct, UnsetType, defstruct
from werkzeug.local import LocalProxy

from mcpflask.schemas.backends import output_of

NOON = datetime(2026, 3, 1, 12)


class Colour(enum.Enum):
    RED = "red"


@dataclass
class User:
    id: int
    name: str = "nobody"


@dataclass
class Admin(User):
    password: str = "secret"


@dataclass
class Reading:
    value: float = 0.0
    price: Decimal = Decimal(0)


@dataclass
class Sloppy:
    id: int
    size: int = None


@dataclass
class Tree:
    name: str
    children: "list[Tree]" = field(default_factory=list)


class Renamed(Struct, rename="camel"):
    user_id: int
    note: str | UnsetType = UNSET


class Cat(Struct, tag=True):
    lives: int


class Dog(Struct, tag=True):
    tricks: int


class Pair(NamedTuple):
    name: str
    size: int


Headers = TypedDict("Headers", {"content-type": str, "from": str})


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (list[User], [], []),
        (User, User(1), {"id": 1, "name": "nobody"}),
        (User, {"id": 1, "other": 2}, {"id": 1}),
        (User, Admin(1), {"id": 1, "name": "nobody"}),
        (User | None, None, None),
        (User | Admin, Admin(1), {"id": 1, "name": "nobody", "password": "secret"}),
        (User | Tree, Object(id=1, password="secret"), {"id": 1}),
        (dict[int, User], {2**63: Object(id=1)}, {str(2**63): {"id": 1}}),
        (list[User], iter([Object(id=1)]), [{"id": 1}]),
        (tuple[User, int], (Object(id=1), 2), [{"id": 1}, 2]),
        (Sloppy, {"id": 1}, {"id": 1}),
        (Sloppy, Sloppy(1), {"id": 1}),
        (
            Tree,
            Object(name="a", children=[Object(name="b")]),
            {"name": "a", "children": [{"name": "b"}]},
        ),
        (Renamed, Renamed(1), {"userId": 1}),
        (Renamed, Object(user_id=1, note="a"), {"userId": 1, "note": "a"}),
        (
            list[Cat | Dog],
            [{"type": "Dog", "lives": 9, "tricks": 2}],
            [{"type": "Dog", "tricks": 2}],
        ),
        (list[User] | list[Tree], [Object(name="a")], [{"name": "a"}]),
        (Reading, {"price": Decimal(1)}, {"price": "1"}),
        (list[Cat | Dog], [Dog(2)], [{"type": "Dog", "tricks": 2}]),
        (Pair, Pair("a", 1), ["a", 1]),
        (Headers, {"content-type": "a", "from": "b"}, {"content-type": "a", "from": "b"}),
        (Colour, Colour.RED, "red"),
        (str, Colour.RED, "red"),
        (set[int], {1}, [1]),
        (bytes, b"hi", "aGk="),
        (UUID, UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (Decimal, Decimal("12.50"), "12.50"),
        (Decimal, 3, "3"),
        (int, Decimal("3"), 3),
        (int, 3.0, 3),
        (Annotated[float, Meta(ge=0)], Decimal("1.5"), 1.5),
        (date, NOON.date(), "2026-03-01"),
        (datetime, NOON, "2026-03-01T12:00:00"),
        (datetime, "2026-03-01 12:00:00", "2026-03-01T12:00:00"),
        (datetime, NOON.replace(tzinfo=timezone(timedelta(hours=2))), "2026-03-01T12:00:00+02:00"),
        (Annotated[datetime, Meta(tz=False)], NOON, "2026-03-01T12:00:00"),
        (time, time(9), "09:00:00"),
        (Annotated[time, Meta(tz=True)], time(9, tzinfo=timezone.utc), "09:00:00Z"),
        (timedelta, timedelta(days=-1), "-P1D"),
        (list[float | None], [nan, inf, 1.5], [None, None, 1.5]),
        (Decimal | None, Decimal("NaN"), None),
        (float | None, Decimal("sNaN"), None),
        (Reading, Reading(nan, Decimal("Infinity")), {}),
        (dict[str, Any], {"a": nan}, {"a": None}),
    ],
)
def test_result_goes_out_fitting_its_schema(sent, hint, value, expected):
    assert repr(sent(hint, value)) == repr(expected)


def loop():
    tree = Tree("a")
    tree.children.append(tree)
    return tree


@pytest.mark.parametrize(
    ("hint", "value", "cause"),
    [
        (int, "7", 'must be an integer, not "7"'),
        (int, True, "must be an integer, not true"),
        (int, 7.9, "must be an integer, not 7.9"),
        (int, Decimal("7.9"), "must be an integer"),
        (float, nan, "must be a number, not null, NaN or infinity"),
        (Decimal, Decimal("NaN"), "must be a decimal number"),
        (str, b"hi", "has bytes where a string is declared"),
        (str | None, b"hi", "has bytes where a string is declared"),
        (Literal["a"], "b", 'must be one of "a"'),
        (Annotated[int, Meta(le=1)], 2, "must be at most 1"),
        (Annotated[datetime, Meta(tz=False)], NOON.replace(tzinfo=timezone.utc), "must be a date"),
        (User, None, "must be an object, not null"),
        (list[User], [User(1), User("2")], "'[1].id' must be an integer"),
        (list[User], [Object(id=None)], "'[0].id' must be an integer, not null"),
        (list[User], [Object(name="a")], "'[0].id' is required"),
        (list[str], "abc", "must be a list"),
        (Reading, object(), "is not data"),
        (dict[str, Any], {"a": object()}, "is not data"),
        (Tree, loop(), "contains itself"),
    ],
)
def test_result_that_breaks_its_shape_is_an_error_with_the_cause(refusal, hint, value, cause):
    assert cause in refusal(output_of(hint).dump, value)


def test_result_of_any_type_publishes_no_schema():
    assert output_of(Any).schema is None


def test_data_that_a_view_has_serialised_is_held_to_the_schema(refusal):
    assert output_of(User).redump({"id": 1, "password": "secret"}) == b'{"id":1}'
    assert refusal(output_of(User).redump, {}) == "'id' is required"


def test_subclass_does_not_pass_for_the_dict_beside_its_class(sent):
    @dataclass
    class User:
        name: str

    @dataclass
    class Account(User):
        password: str

    assert sent(User | dict, Account("Ada", "hunter2")) == {"name": "Ada"}
    assert sent(User | dict, {"name": "Ada", "more": 1}) == {"name": "Ada", "more": 1}


@pydantic.dataclasses.dataclass
class Account:
    id: int
    password: str = pydantic.Field("secret", exclude=True)


@pytest.mark.parametrize("hint", [User | dict, dict[str, Any] | Tree])
def test_excluded_field_is_not_sent_from_a_list_of_anything(sent, refusal, hint):
    assert sent(hint, {"rows": [Account(1)]}) == {"rows": [{"id": 1}]}
    assert "is not data" in refusal(output_of(hint).dump, {"rows": [object()]})


def test_proxy_is_read_as_its_object(sent):
    user = LocalProxy(lambda: Admin(1))
    assert sent(User | Tree, user) == {"id": 1, "name": "nobody"}
    page = make_dataclass("Page", [("tree", Tree), ("by", User | None, None)])
    assert sent(page, {"tree": Tree("a"), "by": user})["by"] == {"id": 1, "name": "nobody"}


def test_object_with_a_wrong_field_is_not_sent_whole_as_the_dict_of_its_union(refusal):
    row = make_dataclass("Row", ["id", "password"])("one", "secret")
    assert refusal(output_of(User | dict).dump, row).startswith("'id' must be an integer")


def test_tag_is_never_guessed_in_a_union(sent, refusal):
    made, gone = (defstruct(name, [("id", int)], tag=True) for name in ("Made", "Gone"))
    assert sent(made | gone, Object(id=1, type="Gone")) == {"type": "Gone", "id": 1}
    assert "must have one of" in refusal(output_of(made | gone).dump, {"id": 1})


Problem = Schema.from_dict({"error": fields.String()})
Camel = Schema.from_dict({"user_id": fields.Integer(data_key="userId")})


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (list[dict] | list[User], [Admin(1)], [{"id": 1, "name": "nobody"}]),
        (list[User] | list[dict], [{"id": 1, "password": "secret"}], [{"id": 1}]),
        (list[User] | list[dict], [{"total": 2}], [{"total": 2}]),
        (list[dict] | list[User], [{"id": 1, "more": 2}], [{"id": 1, "more": 2}]),
        (list[Reading] | list[User], [{"id": 1}], [{"id": 1}]),
        (list[bool] | list[int], [1], [1]),
        (Problem | Camel, {"user_id": 1}, {"userId": 1}),
        (Tree | PurePath, PurePath("a"), "a"),
        (float | tuple[float, float], (1.5, 2.5), [1.5, 2.5]),
        (Annotated[int, Meta(ge=0)] | tuple[int, str] | None, 1, 1),
    ],
)
def test_result_is_read_as_the_member_that_it_is_most_like(sent, hint, value, expected):
    assert repr(sent(hint, value)) == repr(expected)


def test_generator_in_a_union_of_schemas_is_sent_whole(sent):
    ids = Schema.from_dict({"ids": fields.List(fields.Integer())})
    assert sent(Problem | ids, {"ids": iter([1, 2])}) == {"ids": [1, 2]}


def test_long_list_keeps_each_declared_field_and_no_other(sent):
    rows = [*[{"id": 1, "password": "a"}] * 20, {"id": 2, "name": "b"}]
    redump = output_of(list[User]).redump
    assert redump(rows).endswith(b'{"id":1},{"id":2,"name":"b"}]')
    assert b"password" not in redump(rows[:20])
    note = defstruct("Note", [("user_id", int, 0)], rename="camel")
    assert sent(list[note] | list[Tree], [{"user_id": 1}] * 20) == [{"userId": 1}] * 20


def test_deep_tree_is_sent():
    tree = Tree("leaf")
    for _ in range(170):
        tree = Tree("branch", [tree])
    assert output_of(Tree).dump(tree).count(b"branch") == 170
