import socket
from copy import deepcopy
from datetime import datetime, timezone
from decimal import Decimal
from math import nan

import pytest

from mcpflask.schemas.backends import output_of

SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "Search",
    "type": "object",
    "properties": {
        "size": {"$ref": "#/$defs/size"},
        "tags": {"type": "array", "uniqueItems": True, "default": []},
        "day": {"type": "string", "format": "date"},
    },
    "required": ["size"],
    "$defs": {"size": {"type": "integer", "minimum": 1}},
}


def search(size, tags, day):
    """Search.

    Args:
        size: How many.
    """


def test_raw_schema_is_listed_untouched(shape):
    assert shape(search, deepcopy(SCHEMA)).schema == SCHEMA


def test_arguments_are_decoded_and_each_call_gets_its_own_defaults(shape):
    load = shape(search, SCHEMA).load
    load({"size": 1})["tags"].append("mine")
    assert load({"size": "2", "tags": None}) == {"size": 2, "tags": [], "day": None}


def test_every_keyword_is_enforced_in_one_message(shape, refusal):
    message = refusal(shape(search, SCHEMA).load, {"size": 0, "tags": [1, 1], "day": "x", "z": 1})
    assert message == (
        "'size' is not valid: 0 is less than the minimum of 1; "
        "'tags' is not valid: [1, 1] has non-unique elements; "
        "'day' is not valid: 'x' is not a 'date'; 'z' is unknown (valid: size, tags, day)"
    )


@pytest.mark.parametrize("size", [7.9, True, "7.9"])
def test_nothing_is_rounded_into_an_integer(shape, refusal, size):
    assert "is not of type 'integer'" in refusal(shape(search, SCHEMA).load, {"size": size})


def test_open_schema_passes_other_keys_only_to_a_handler_that_takes_them(shape):
    given = {"size": 1, "z": 1}
    assert shape(lambda **all: 0, SCHEMA).load(given) == {**given, "tags": []}
    assert "z" not in shape(search, SCHEMA, "exclude").load(given)


def test_properties_may_come_from_other_schemas(shape):
    schema = {
        "type": "object",
        "properties": {"a": {"type": "integer"}},
        "allOf": [{"$ref": "#/$defs/more"}],
        "$defs": {"more": {"properties": {"b": {"type": "boolean"}}}},
    }
    given = {"a": "1", "b": "true", "c": 1}
    for handler in (lambda a, b: 0, lambda **all: 0):
        assert shape(handler, schema, "exclude").load(given) == {"a": 1, "b": True}


def test_recursive_schema_is_enforced_at_depth(shape, refusal):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}, "next": {"$ref": "#"}}}
    load = shape(lambda **all: 0, schema).load
    assert load({"next": '{"n": "1"}'}) == {"next": {"n": 1}}
    assert refusal(load, {"next": {"next": {"n": "x"}}}).startswith("'next.next.n' is not valid")


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_outside_reference_fails_at_registration_and_is_never_fetched(shape, keyword):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        schema = {"type": "object", "properties": {"x": {keyword: address}}}
        with pytest.raises(ValueError, match="is never fetched"):
            shape(lambda x: 0, schema)
        with pytest.raises(ValueError, match="is never fetched"):
            output_of(schema)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "array"}, "arguments are an object"),
        ({"type": "object", "required": "x"}, r"not valid at \$\.required"),
        ({"type": "object", "$schema": "urn:mine"}, "dialect 'urn:mine' is not supported"),
        ({"type": "object", "$ref": "#/$defs/gone"}, "is not in the schema"),
    ],
)
def test_broken_schema_fails_at_registration(shape, schema, cause):
    with pytest.raises(ValueError, match=cause):
        shape(lambda **all: 0, schema)


def test_result_is_held_to_a_raw_schema(sent, refusal):
    properties = {
        "at": {"type": "string", "format": "date-time"},
        "price": {"type": "string"},
        "mean": {"type": "number"},
    }
    schema = {"type": "object", "properties": properties, "required": ["at"]}
    value = {"at": datetime(2026, 3, 1, tzinfo=timezone.utc), "price": Decimal("1.50"), "mean": nan}
    assert sent(schema, value) == {"at": "2026-03-01T00:00:00Z", "price": "1.50"}
    assert "is not a 'date-time'" in refusal(output_of(schema).dump, {"at": "noon"})
    assert "is not data" in refusal(output_of(schema).dump, object())


def test_value_past_its_size_does_not_hide_the_other_faults(shape, refusal):
    schema = {"type": "object", "properties": {"a": {"maxLength": 1}}, "required": ["b"]}
    message = refusal(shape(lambda **all: 0, schema).load, {"a": "long"})
    assert "is too long" in message and "'b' is a required property" in message


def test_one_value_is_checked_anew_in_each_dynamic_scope(shape, refusal):
    def holding(name, item):
        return {"$id": name, "$ref": "list", "$defs": {"item": {"$dynamicAnchor": "item", **item}}}

    any_list = {**holding("list", {}), "items": {"$dynamicRef": "#item"}}
    del any_list["$ref"]
    schema = {
        "$id": "https://example.org/root",
        "type": "object",
        "properties": {"x": {"allOf": [{"$ref": "lists"}, {"$ref": "objects"}]}},
        "$defs": {
            "list": any_list,
            "lists": holding("lists", {"type": "array"}),
            "objects": holding("objects", {"type": "object"}),
        },
    }
    assert "not of type 'object'" in refusal(shape(lambda x: 0, schema).load, {"x": [[[1]]]})
