"""pydantic's models, fields and types as arguments."""

import subprocess
import sys
from dataclasses import dataclass
from datetime import date, datetime, timezone
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Generic, Literal, NamedTuple, TypedDict, TypeVar

import annotated_types as at
import marshmallow as ma
import msgspec
import pydantic as p
import pytest
from flask_babel import LazyString
from pydantic import BaseModel, ConfigDict, Field
from werkzeug.datastructures import FileStorage

from mcpflask import Complete, Form, Header, ask
from mcpflask.schemas.json_schema.walk import subschemas

T = TypeVar("T")


class Size(str, Enum):
    SMALL = "small"
    LARGE = "large"


class Order(BaseModel):
    """An order.

    Attributes:
        note: For the kitchen.
    """

    item: str = Field(min_length=2, alias="itemName", description="What to order.")
    count: int = Field(1, ge=1, le=10)
    size: Size = Size.SMALL
    note: str | None = None

    @p.field_validator("item")
    @classmethod
    def sold(cls, item):
        if item == "coffee":
            raise ValueError("we sell no coffee")
        return item.title()


class Text(BaseModel):
    type: Literal["text"] = "text"
    text: str
    size: int = Field(1, ge=1)


class Rule(BaseModel):
    type: Literal["rule"] = "rule"
    width: int = 1


Part = Annotated[Text | Rule, Field(discriminator="type")]


class Node(BaseModel):
    value: int = Field(ge=0)
    children: list["Node"] = []


class Page(BaseModel, Generic[T]):
    items: list[T]


@dataclass
class Basket:
    order: Order
    parts: list[Part]
    limit: Annotated[int, Field(le=10)] = 5
    inner: "Basket | None" = None


@dataclass
class Box(Generic[T]):
    content: T
    count: p.PositiveInt


class Keyed(TypedDict):
    count: p.PositiveInt


class Pair(NamedTuple):
    count: p.PositiveInt


class Packed(msgspec.Struct, tag=True):
    count: p.PositiveInt


@p.dataclasses.dataclass
class Checked:
    count: p.PositiveInt


@dataclass
class Defaulted:
    count: int = Field(5, gt=0)


class User(ma.Schema):
    name = ma.fields.String(required=True)


TEA = {"itemName": "tea"}


def test_model_is_a_parameter_and_its_validators_run(mcp, host):
    @mcp.tool
    def place(order: Order) -> str:
        return f"{order.count} {order.item}"

    result = host.call("place", {"order": {**TEA, "count": "2"}})
    assert result["content"][0]["text"] == "2 Tea"


def test_model_is_the_whole_input(mcp, host):
    @mcp.tool(input=Order)
    def place(order):
        return order.model_dump(exclude_unset=True)

    assert host.call("place", {**TEA, "note": None})["structuredContent"] == {"item": "Tea"}


def test_model_is_a_form(mcp):
    @mcp.tool
    def place() -> str:
        return repr(ask(Form("What?", Order)).item)

    assert mcp.test_client().call("place", answers=[TEA]).text == "'Tea'"


def test_schema_is_written_in_place_as_for_any_other_shape(shape):
    assert shape(lambda order: None, Order).schema == {
        "type": "object",
        "description": "An order.",
        "properties": {
            "itemName": {"type": "string", "minLength": 2, "description": "What to order."},
            "count": {"type": "integer", "minimum": 1, "maximum": 10, "default": 1},
            "size": {"type": "string", "enum": ["small", "large"], "default": "small"},
            "note": {"type": "string", "description": "For the kitchen."},
        },
        "required": ["itemName"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize("hint", [Order, list[Part], Page[Order], dict[str, Order], Basket])
def test_schema_has_nothing_that_hosts_reject(taking, hint):
    for member, _ in subschemas(taking(hint).schema):
        assert not member.keys() & {"oneOf", "const", "discriminator", "title", "allOf"}
        assert not any(keyword.startswith("x-") for keyword in member)
        assert member.get("$ref", "#/$defs/Basket") == "#/$defs/Basket"


def test_our_faults_and_pydantics_make_one_list(taking, refusal):
    order = {"itemName": "coffee", "count": 11, "note": [], "sise": "large"}
    assert refusal(taking(list[Order]).load, {"x": [TEA, order, {}], "y": 1}).split("; ") == [
        "'x[1].note' must be a string, not []",
        "'x[1].sise' is unknown (valid: itemName, count, size, note)",
        "'x[1].itemName' is not valid: we sell no coffee",
        "'x[1].count' must be at most 10, not 11",
        "'x[2].itemName' is required",
        "'y' is unknown (valid: x)",
    ]


@pytest.mark.parametrize(
    ("hint", "sent", "loaded"),
    [
        (Order, '{"itemName": "tea", "size": "LARGE"}', Order(**TEA, size="large")),
        (Order, {**TEA, "count": "null"}, Order(**TEA)),
        (Order | None, None, None),
        (Order | int, 3, 3),
        (Order | Keyed, {"count": 1}, {"count": 1}),
        (tuple[Order, int], [TEA, "1"], (Order(**TEA), 1)),
        (tuple[Order, User], [TEA, {"name": "a"}], (Order(**TEA), {"name": "a"})),
        (list[Part], [{"type": "rule"}, {"type": "text", "text": "a"}], [Rule(), Text(text="a")]),
        (list[Text | Rule], [{"width": "2"}], [Rule(width=2)]),
        (Page[int], {"items": "[1]"}, Page[int](items=[1])),
        (Node, {"value": 1, "children": [{"value": "2"}]}, Node(value=1, children=[Node(value=2)])),
        (p.RootModel[list[int]], ["1"], p.RootModel[list[int]]([1])),
        (Basket, {"order": TEA, "parts": [{"type": "rule"}]}, Basket(Order(**TEA), [Rule()])),
        (Box[Order], {"content": TEA, "count": 1}, Box(Order(**TEA), 1)),
        (Pair, [1], Pair(1)),
        (Packed, {"type": "Packed", "count": 1}, Packed(1)),
        (Checked, {"count": 1}, Checked(1)),
        (Defaulted, {}, Defaulted(5)),
        (p.HttpUrl, "https://example.org", p.HttpUrl("https://example.org/")),
        (p.EmailStr, "a@EXAMPLE.org", "a@example.org"),
        (p.SecretStr, "hush", p.SecretStr("hush")),
        (list[Path], ["a/b"], [Path("a/b")]),
        (Annotated[Path, Field(description="A file.")] | None, "a", Path("a")),
        (p.AwareDatetime, "2026-03-01T09:30Z", datetime(2026, 3, 1, 9, 30, tzinfo=timezone.utc)),
        (Annotated[date, p.Strict()], "2026-03-01", date(2026, 3, 1)),
        (Annotated[Decimal, Field(gt=0)], 1.1, Decimal("1.1")),
        (Annotated[float, Field(multiple_of=0.1)], 0.3, 0.3),
        (Annotated[str, Field(pattern=r"^\p{L}+$")], "é", "é"),
        (Annotated[str | None, p.AfterValidator(str.upper)], "a", "A"),
        (Annotated[str | None, p.AfterValidator(str.upper)], None, None),
        (Annotated[list[int], p.BeforeValidator(lambda text: text.split("+"))], "1+2", [1, 2]),
        (p.Json[list[int]], "[1]", [1]),
        (p.JsonValue, {"a": [1]}, {"a": [1]}),
    ],
)
def test_value_is_loaded_wherever_pydantic_stands(taking, hint, sent, loaded):
    found = taking(hint).load({"x": sent})["x"]
    assert (found, type(found)) == (loaded, type(loaded))


@pytest.mark.parametrize(
    ("hint", "sent", "message"),
    [
        (Order, {**TEA, "count": True}, "'x.count' must be an integer, not true"),
        (Order, 3, "'x' must be an object, not 3"),
        (list[Part], [{"type": "text", "text": "", "size": 0}], "'x[0].size' must be at least 1"),
        (list[Part], [{"type": "text"}], "'x[0].text' is required"),
        (list[Part], [{"text": "a"}], "'x[0]' must have "),
        (Node, {"value": 1, "children": [{"value": -1}]}, "'x.children[0].value' must be at least"),
        (Basket, {"order": TEA, "parts": [], "limit": 11}, "'x.limit' must be at most 10, not 11"),
        *[(one, {"count": 0}, "'x.count' must be more than 0") for one in (Keyed, Checked)],
        (Defaulted, {"count": 0}, "'x.count' must be more than 0"),
        (Pair, [0], "'x[0]' must be more than 0"),
        (list[Annotated[int | None, at.Interval(ge=1, lt=5)]], [5], "'x[0]' must be less than 5"),
        (Annotated[list[Keyed], Field(min_length=1)], [], "'x' must have at least 1 items"),
        (Annotated[list[Order], Field(min_length=1)], [], "'x' must have at least 1 items"),
        (Annotated[list[FileStorage], at.MinLen(1)], [], "'x' must have at least 1 items"),
        (Annotated[str, at.Predicate(str.islower)], "A", "'x' is not valid: Predicate"),
        (Annotated[str, Field(pattern=r"^\p{L}+$")], "1", "'x' is not valid: String should match"),
        (Annotated[Decimal, Field(gt=0)], "0", "'x' must be more than 0"),
        (p.AnyUrl, "nothing", "'x' is not valid: Input should be a valid URL"),
        (p.EmailStr, "nobody", "'x' is not valid: value is not a valid email address"),
        (p.AwareDatetime, "20260301", "'x' must be a date and time"),
        (Path, "", "'x' must be a path"),
        (Path, "a\0", "'x' must be a path"),
    ],
)
def test_wrong_value_is_refused_by_its_path(taking, refusal, hint, sent, message):
    assert refusal(taking(hint).load, {"x": sent}).startswith(message)


def test_field_as_a_default_is_enforced_and_gives_its_default(shape, refusal):
    def search(
        query: str = Field(description="What to find."),
        limit: int = Field(5, le=10),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        start: str | None = Field(None, alias="from"),
        page=Field(1, ge=1),  # noqa: B008
        *,
        depth: Annotated[int, Field(default=2)],
    ):
        """Search.

        Args:
            query: Overridden.
        """

    found = shape(search)
    assert found.schema["required"] == ["query"]
    assert found.schema["properties"] == {
        "query": {"type": "string", "description": "What to find."},
        "limit": {"type": "integer", "maximum": 10, "default": 5},
        "tags": {"type": "array", "items": {"type": "string"}},
        "from": {"type": "string"},
        "page": {"type": "integer", "minimum": 1, "default": 1},
        "depth": {"type": "integer", "default": 2},
    }
    found.load({"query": "a"})["tags"].append("shared")
    loaded = found.load({"query": "a", "from": "b"})
    assert loaded == {"query": "a", "limit": 5, "tags": [], "start": "b", "page": 1, "depth": 2}
    assert refusal(found.load, {"query": "a", "limit": 99}) == "'limit' must be at most 10, not 99"


def test_every_alias_that_the_model_takes_is_taken(taking, refusal):
    class Person(BaseModel):
        model_config = ConfigDict(populate_by_name=True)
        first_name: str = Field(validation_alias=p.AliasChoices("firstName", "given"))

    found = taking(Person)
    assert list(found.schema["properties"]["x"]["properties"]) == ["firstName"]
    for key in ("firstName", "given", "first_name"):
        assert found.load({"x": {key: "Ada"}})["x"].first_name == "Ada"
    assert "'x.item' is unknown" in refusal(taking(Order).load, {"x": {"item": "tea"}})


@pytest.mark.parametrize(
    ("extra", "unknown", "kept"),
    [("ignore", None, {}), ("allow", None, {"b": 2}), ("forbid", "exclude", {})],
)
def test_unknown_keys_follow_the_model_unless_the_tool_says_otherwise(taking, extra, unknown, kept):
    model = p.create_model("Open", a=int, __config__=ConfigDict(extra=extra))
    loaded = taking(model, unknown=unknown).load({"x": {"a": 1, "b": 2}})["x"]
    assert loaded.model_dump() == {"a": 1, **kept}


@pytest.mark.parametrize(
    ("nulls", "kept"), [("omit", {}), ("accept", {}), ("keep", {"note": None})]
)
def test_null_clears_a_field_only_if_it_is_kept(taking, nulls, kept):
    order = taking(Order, nulls=nulls).load({"x": {**TEA, "note": None, "count": None}})["x"]
    assert order.model_dump(exclude_unset=True) == {"item": "Tea", **kept}


def test_before_validator_reads_another_kind_but_a_typo_is_still_refused(taking, refusal):
    class Post(BaseModel):
        tags: list[str] | None = None

        @p.field_validator("tags", mode="before")
        @classmethod
        def split(cls, tags):
            return tags.split() if isinstance(tags, str) else tags

        @p.model_validator(mode="before")
        @classmethod
        def from_text(cls, value):
            return {"tags": value} if isinstance(value, str) else value

    load = taking(Post).load
    for sent in ("a b", {"tags": "a b"}, {"tags": '["a", "b"]'}):
        assert load({"x": sent})["x"].tags == ["a", "b"]
    assert refusal(load, {"x": {"tag": "a"}}) == "'x.tag' is unknown (valid: tags)"
    assert refusal(load, {"x": {"tags": 3}}).startswith("'x.tags' is not valid")


def test_secret_is_in_no_message_and_no_schema(taking, refusal):
    class Login(BaseModel):
        password: p.SecretStr = Field(p.SecretStr("a long default"), min_length=12)

    found = taking(Login)
    assert "default" not in found.schema["properties"]["x"]["properties"]["password"]
    assert "hunter2" not in refusal(found.load, {"x": {"password": "hunter2"}})


def test_validator_sees_few_items_of_a_huge_wrong_list(taking, refusal):
    seen = []

    def refuse(value):
        seen.append(value)
        raise ValueError("no")

    load = taking(list[Annotated[int, p.AfterValidator(refuse)]]).load
    assert refusal(load, {"x": [1] * 20_000}).startswith("'x[0]' is not valid: no")
    assert len(seen) <= 21


def test_validator_sees_few_items_of_a_huge_wrong_list_in_a_model(taking, refusal):
    seen = []

    def refuse(value):
        seen.append(value)
        raise ValueError("no")

    load = taking(Page[Page[Annotated[int, p.AfterValidator(refuse)]]]).load
    assert refusal(load, {"x": {"items": [{"items": [1] * 200}] * 100}})
    assert len(seen) == 1


class Left(BaseModel):
    next: "Left | Right | None" = None
    value: int = Field(0, ge=0)


class Right(Left):
    pass


@pytest.mark.slow
def test_recursive_union_without_a_tag_is_refused_before_it_takes_hours(taking, refusal):
    load = taking(Left).load
    assert load({"x": {"next": {"next": {"value": 1}}}})["x"].next.next.value == 1
    chain = {"next": {"value": -1}}
    assert refusal(load, {"x": chain}) == "'x.next.value' must be at least 0, not -1"
    for _ in range(40):
        chain = {"next": chain}
    assert refusal(load, {"x": chain}) == "'x' is nested too deeply to be checked"


def test_lazy_description_is_translated_for_each_listing(mcp):
    words = ["tea"]

    class Drink(BaseModel):
        name: str = Field(description=LazyString(lambda: words[0]))

    @mcp.tool
    def order(drink: Drink, size: int = Field(1, description=LazyString(lambda: words[0]))): ...

    words[0] = "thé"
    properties = mcp.test_client().tools()[0]["inputSchema"]["properties"]
    assert properties["size"]["description"] == "thé"
    assert properties["drink"]["properties"]["name"]["description"] == "thé"


def test_markers_work_beside_a_field_and_inside_a_model(shape, taking):
    class Report(BaseModel):
        region: Annotated[str, Header("Region"), Complete(sorted)]

    found = shape(lambda report: None, Report)
    assert found.schema["properties"]["region"]["x-mcp-header"] == "Region"
    assert found.completers == {"region": sorted}
    found = taking(Annotated[str, Field(pattern="^a"), Header("Region"), Complete(sorted)])
    assert found.schema["properties"]["x"]["x-mcp-header"] == "Region"
    assert found.completers == {"x": sorted}


@pytest.mark.parametrize(
    ("hint", "clean", "sloppy"), [(str, "5", 5), (Literal["eu", "us"], "eu", "EU")]
)
def test_header_with_a_validator_is_taken_only_as_spelt(taking, refusal, hint, clean, sloppy):
    load = taking(Annotated[hint, p.AfterValidator(str.strip), Header("Region")]).load
    assert load({"x": clean}) == {"x": clean}
    assert refusal(load, {"x": sloppy}).startswith("'x' must be")


def test_what_would_not_be_enforced_fails_at_registration(taking, shape):
    class Limited(BaseModel):
        count: Annotated[int, msgspec.Meta(ge=1)]

    class Opaque(BaseModel, arbitrary_types_allowed=True):
        value: ma.Schema

    class Unfinished(BaseModel):
        value: "Missing"  # noqa: F821

    with pytest.raises(TypeError, match=r"parameter 'x'.*Meta of Limited.count. Use Field"):
        taking(Limited)
    with pytest.raises(TypeError, match="would not enforce Meta"):
        taking(Annotated[int, p.AfterValidator(abs), msgspec.Meta(ge=1)])
    with pytest.raises(TypeError, match=r"parameter 'x'.*pydantic cannot describe"):
        taking(Opaque)
    with pytest.raises(TypeError, match=r"parameter 'x'.*'Missing' is not defined"):
        taking(Unfinished)
    with pytest.raises(TypeError, match="has no named fields"):
        shape(lambda orders: None, list[Order])


def test_error_of_a_model_built_inside_a_tool_is_masked(mcp):
    @mcp.tool
    def broken():
        Order(itemName="coffee")

    assert "coffee" not in mcp.test_client().call("broken").text


@pytest.mark.slow
def test_app_without_models_never_imports_pydantic():
    code = """
import sys, pathlib, typing, annotated_types, flask, mcpflask
mcp = mcpflask.MCP(flask.Flask("a"), name="a")
@mcp.tool
def f(path: pathlib.Path, n: typing.Annotated[int, annotated_types.Le(1)]) -> pathlib.Path:
    return path
assert mcp.test_client().call("f", {"path": "a", "n": 1}).text == '"a"'
assert mcp.test_client().call("f", {"path": "a", "n": 2}).is_error
assert "pydantic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("most", "row"), [(5, {"id": 1, "n": 1}), (None, {"n": 1})])
def test_list_that_is_far_too_long_or_all_wrong_never_reaches_pydantic(taking, refusal, most, row):
    seen = []
    model = p.create_model("Row", id=int, n=Annotated[int, p.AfterValidator(seen.append)])
    batch = p.create_model("Batch", rows=(list[model], Field(max_length=most)))
    assert refusal(taking(batch).load, {"x": {"rows": [row] * 1000}}).startswith("'x.rows")
    assert seen == []


def test_long_text_that_pydantic_trims_is_left_to_it(taking):
    name = Annotated[str, p.StringConstraints(strip_whitespace=True, max_length=3)]
    assert taking(name).load({"x": "Ada" + " " * 500}) == {"x": "Ada"}


def test_tag_is_required_only_in_its_discriminated_union(taking, refusal):
    text, rule = (p.create_model(tag, type=(Literal[tag], tag)) for tag in ("text", "rule"))
    part = Annotated[text | rule, Field(discriminator="type")]
    found = taking(p.create_model("Page", title=text, part=part))
    properties = found.schema["properties"]["x"]["properties"]
    assert "required" not in properties["title"]
    assert [one["required"] for one in properties["part"]["anyOf"]] == [["type"], ["type"]]
