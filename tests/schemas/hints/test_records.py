"""Each kind of class with named fields, and each kind of key, in both directions."""

import enum
from dataclasses import InitVar, dataclass, field
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NewType

import attr
import pytest
from annotated_types import Gt
from msgspec import Meta, Struct
from typing_extensions import NotRequired, Required, TypedDict

from mcpflask.schemas.backends import output_of

DAY = date(2026, 3, 1)


class Level(enum.IntFlag):
    READ = 1
    WRITE = 2


@attr.define
class Basket:
    count: int
    items: list[int] = attr.Factory(list)


@dataclass
class Even:
    n: int

    def __post_init__(self):
        if self.n % 2:
            raise ValueError("odd")


class Packed(Struct, array_like=True, tag=True):
    day: date


class Stay(NamedTuple):
    nights: int
    start: date = DAY


class Changes(TypedDict, total=False):
    id: "Required[int]"
    size: Annotated[NotRequired[float], Meta(ge=0)]


@dataclass
class Cat:
    lives: int


@dataclass
class Dog:
    tricks: int


@pytest.mark.parametrize(
    ("hint", "data", "value"),
    [
        (Basket, {"count": 1, "items": [2]}, Basket(1, [2])),
        (Packed, ["Packed", "2026-03-01"], Packed(DAY)),
        (Stay, [1, "2026-03-01"], Stay(1)),
        (Changes, {"id": 1, "size": 1.5}, {"id": 1, "size": 1.5}),
        (list[Cat | Dog], [{"tricks": 1}, {"lives": 9}], [Dog(1), Cat(9)]),
        (NewType("Day", date), "2026-03-01", DAY),
        (float | int, 2**60 + 1, 2**60 + 1),
        (dict[float, int], {"1.5": 1}, {1.5: 1}),
        (dict[Level, int], {"2": 1}, {Level.WRITE: 1}),
        (dict[Path, date], {"a": "2026-03-01"}, {Path("a"): DAY}),
    ],
)
def test_value_is_loaded_and_sent(taking, sent, hint, data, value):
    assert repr(taking(hint).load({"x": data})["x"]) == repr(value)
    assert sent(hint, value) == data


@pytest.mark.parametrize(
    ("hint", "data", "message"),
    [
        (Changes, {"size": -1}, "'x.size' must be at least 0, not -1; 'x.id' is required"),
        (dict[Annotated[int, Gt(0)], int], {"0": 1}, "must be more than 0"),
        (Literal["b", "a"] | Literal["c"], "d", 'must be one of "b", "a", "c"'),
    ],
)
def test_wrong_value_is_refused(taking, refusal, hint, data, message):
    assert message in refusal(taking(hint).load, {"x": data})


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Level, Level.READ | Level.WRITE),
        (Annotated[str, Meta(extra_json_schema={"format": "email"})], "nobody"),
        (Annotated[float, Meta(gt=0)], float("inf")),
    ],
)
def test_result_that_msgspec_would_take_is_still_held_to_the_schema(refusal, hint, value):
    assert refusal(output_of(hint).dump, value).startswith("the value must be")


def test_field_that_its_class_sets_itself_is_sent_but_never_taken(taking, refusal, sent):
    @dataclass
    class Order:
        item: str
        is_paid: bool = field(default=False, init=False)

    paid = {"item": "tea", "is_paid": True}
    assert "'x.is_paid' is unknown" in refusal(taking(Order).load, {"x": paid})
    assert sent(Order, Order("tea")) == {"item": "tea", "is_paid": False}


def test_init_var_is_refused_at_registration(taking):
    @dataclass
    class Login:
        password: InitVar[str]

    with pytest.raises(TypeError, match="Login has an InitVar"):
        taking(Login)


def test_each_record_that_its_class_refuses_is_named_in_the_one_error(taking, refusal):
    message = refusal(taking(list[Even]).load, {"x": [{"n": "a"}, {"n": 1}, {"n": 3}]})
    assert message.endswith("; 'x[1]' is not valid: odd; 'x[2]' is not valid: odd")


@pytest.mark.parametrize(
    "last",
    [{"n": 2}, {"n": "2"}, {"n": True}, {"n": None}, {"n": 1}, {"m": 2}, {"n": 2, "m": 2}, {}, "n"],
)
def test_row_of_a_long_list_is_read_as_it_is_alone(taking, last):
    def outcome(rows):
        try:
            return taking(list[Even]).load({"x": rows})["x"][-1]
        except ValueError as error:
            return str(error).replace("[20]", "[0]")

    assert outcome([*[{"n": 0}] * 20, last]) == outcome([last])
