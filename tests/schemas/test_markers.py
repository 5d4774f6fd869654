from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from marshmallow import Schema, fields

from mcpflask.schemas.markers import Header, mirrored

Region = Annotated[Literal["eu", "us"], Header("Region")]


@dataclass
class Place:
    region: Annotated[str | None, Header("Region")] = None


@dataclass
class Chain:
    region: Region
    next: "Chain | None" = None


@pytest.mark.parametrize(
    "hint",
    [
        Region,
        Region | None,
        Annotated[int | None, Header("Region")],
        Annotated[Literal["eu", None], Header("Region")],
        Annotated[bool, Header("Region"), "Where."],
    ],
)
@pytest.mark.parametrize("default", [(), (None,)])
def test_header_sits_on_the_property_itself_even_when_optional(taking, hint, default):
    schema = taking(hint, *default).schema
    assert schema["properties"]["x"]["x-mcp-header"] == "Region"
    assert mirrored(schema) == {"Mcp-Param-Region": ("x",)}


@pytest.mark.parametrize("hint", [Place, Place | None])
def test_header_on_a_nested_field_is_found_by_its_path(taking, hint):
    assert mirrored(taking(hint).schema) == {"Mcp-Param-Region": ("x", "region")}


def test_header_in_marshmallow_metadata_is_found_by_its_data_key(shape):
    field = fields.String(data_key="r", load_default=None, metadata={"x-mcp-header": "Region"})
    outer = Schema.from_dict({"x": fields.Nested(Schema.from_dict({"region": field}))})
    assert mirrored(shape(lambda x: 0, outer).schema) == {"Mcp-Param-Region": ("x", "r")}


@pytest.mark.parametrize(
    ("hint", "cause"),
    [
        (Annotated[float, Header("A")], "parameter 'x' is a float and cannot be a Header"),
        (Annotated[list[str], Header("A")], "not of one simple type"),
        (Annotated[int | str, Header("A")], "not of one simple type"),
        (list[Place], "inside a list, union, map or recursive type"),
        (dict[str, Region], "inside a list, union, map or recursive type"),
        (Chain, "inside a list, union, map or recursive type"),
        *[(Annotated[str, Header(n)], "cannot name a Header") for n in ("", "a_b", "a b", "é")],
    ],
)
def test_header_that_would_make_clients_drop_the_tool_is_refused(taking, hint, cause):
    schema = taking(hint).schema
    with pytest.raises((TypeError, ValueError), match=cause):
        mirrored(schema)


def test_header_names_are_unique_whatever_their_case(shape):
    def handler(a: Region, b: Annotated[str, Header("REGION")]): ...

    with pytest.raises(ValueError, match=r"parameter 'b': Header\('REGION'\) is taken"):
        mirrored(shape(handler).schema)
