"""Values that would take minutes, or gigabytes, if their cost grew faster than their size."""

import json
import random
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated

import pytest
from jsonschema import Draft7Validator, Draft202012Validator
from marshmallow import Schema, fields, pre_load, validate
from msgspec import Meta

from mcpflask.schemas.backends import input_of, output_of
from mcpflask.schemas.raw import RawValidator

# Each character doubles the time in which it fails.
EXPONENTIAL = "^(a+)+$"


def raw(member, **more):
    return input_of({"type": "object", "properties": {"x": member}, **more}).load


def branch(name, filter):
    properties = {"of": {"type": "array", "items": filter}, name: {"type": "boolean"}}
    return {"type": "object", "properties": properties, "required": [name]}


def nested(leaf, depth=30):
    for _ in range(depth):
        leaf = {"of": [leaf], "or": True}
    return leaf


@pytest.mark.parametrize("keyword", ["oneOf", "anyOf"])
@pytest.mark.parametrize("dialect", [Draft202012Validator, Draft7Validator])
def test_recursive_union_is_checked_at_depth(refusal, keyword, dialect):
    filter = {"$ref": "#/definitions/filter"}
    members = [branch("and", filter), branch("or", filter), {"type": "integer"}]
    more = {"definitions": {"filter": {keyword: members}}, "$schema": dialect.META_SCHEMA["$id"]}
    load = raw(filter, **more)
    assert load({"x": nested("7")}) == {"x": nested(7)}
    assert "is not valid under any" in refusal(load, {"x": nested("seven")})


def test_union_that_recurs_through_the_root_is_checked_at_depth():
    members = [branch("and", {"$ref": "#"}), branch("or", {"$ref": "#"})]
    schema = {"$schema": Draft202012Validator.META_SCHEMA["$id"], "oneOf": members}
    assert RawValidator(schema).faults(nested({"and": True})) == []


def test_recursive_union_is_checked_through_json_in_strings(refusal):
    filter = {"$ref": "#/$defs/filter"}
    load = raw(filter, **{"$defs": {"filter": {"anyOf": [branch(k, filter) for k in "abcd"]}}})
    value = {"a": "maybe"}
    for _ in range(14):
        value = json.dumps({"of": [value]})
    assert refusal(load, {"x": value}).startswith("'x' is not valid")


def test_rows_that_lack_a_field_are_refused_before_marshmallow_reads_them(refusal):
    seen = []

    class Row(Schema):
        id = fields.Integer(required=True)
        n = fields.Integer(validate=seen.append)

    load = input_of(Schema.from_dict({"rows": fields.Nested(Row, many=True)})).load
    message = refusal(load, {"rows": [{"n": 1}] * 1000})
    assert message.startswith("'rows[0].id' is required") and message.endswith("and more")
    assert seen == []


def test_hook_may_still_mend_what_the_schema_refuses():
    class Row(Schema):
        id = fields.String(required=True, validate=validate.Length(max=2))

        @pre_load
        def fill(self, data, **_):
            data["id"] = data.get("id", "0")[:2]
            return data

    load = input_of(Schema.from_dict({"rows": fields.Nested(Row, many=True)})).load
    sent = {"rows": [{"id": "a" * 999}, *({} for _ in range(30))]}
    before = deepcopy(sent)
    assert load(sent) == {"rows": [{"id": "aa"}, *[{"id": "0"}] * 30]}
    assert sent == before


def test_partial_still_reaches_nested_rows():
    row = Schema.from_dict({"id": fields.Integer(required=True)})
    schema = Schema.from_dict({"rows": fields.Nested(row, many=True)})(partial=True)
    assert input_of(schema).load({"rows": [{}] * 30}) == {"rows": [{}] * 30}


def test_string_past_its_bound_never_meets_its_pattern(taking, refusal):
    field = fields.String(validate=[validate.Regexp(EXPONENTIAL), validate.Length(max=9)])
    for load, words in [
        (taking(Annotated[str, Meta(pattern=EXPONENTIAL, max_length=9)]).load, "at most 9"),
        (input_of(Schema.from_dict({"x": field})).load, "at most 9"),
        (raw({"pattern": EXPONENTIAL, "maxLength": 9}), "too long"),
        (raw({"allOf": [{"pattern": EXPONENTIAL}, {"maxLength": 9}]}), "too long"),
    ]:
        assert words in refusal(load, {"x": "a" * 200 + "!"})


def test_list_past_its_bound_has_that_one_fault(taking, refusal):
    field = fields.List(fields.Integer(), validate=validate.Length(max=3))
    for load in [
        taking(Annotated[list[int], Meta(max_length=3)]).load,
        input_of(Schema.from_dict({"x": field})).load,
        raw({"uniqueItems": True, "items": {"type": "integer"}, "maxItems": 3}),
    ]:
        message = refusal(load, {"x": [{}] * 200})
        assert message.startswith("'x' ") and ";" not in message


def test_unique_items_among_many_objects(refusal):
    load, rows = raw({"uniqueItems": True}), [{"id": n, "on": True} for n in range(20_000)]
    assert load({"x": rows}) == {"x": rows}
    assert "non-unique" in refusal(load, {"x": [*rows, {"on": True, "id": 7.0}]})


@pytest.mark.parametrize("at", [1997, 1998, 1999, 2000, 9000])
@pytest.mark.parametrize("part", ["%20", "#top", "?q", "%2x", " ", "##", "é", "["])
def test_long_uri_has_the_librarys_verdict(at, part):
    uri = "data:text/plain,".ljust(at, "a") + part + "z" * 9
    expected = Draft202012Validator.FORMAT_CHECKER.conforms(uri, "uri")
    assert (not RawValidator({"format": "uri"}).faults(uri)) == expected


@pytest.mark.slow
def test_verdicts_are_the_librarys():
    pick = random.Random(13).choice
    leaves = [{"$ref": "#/$defs/n"}, {"type": "integer"}, {"type": "array"}, {"const": True}, {}]

    def schema(depth):
        if not depth:
            return pick(leaves[1:])
        inner, part = schema(depth - 1), pick(leaves)
        combined = {pick(["anyOf", "oneOf", "allOf"]): [inner, {"items": part}, schema(depth - 1)]}
        other = pick([{"items": part}, {"uniqueItems": True}, {"maxItems": 1}, {"not": inner}])
        return {**pick([combined, {}]), **other}

    def value(depth):
        return pick(
            [1, 1.0, True, "1", [value(depth - 1) for _ in range(pick([1, 2]))] if depth else []]
        )

    for _ in range(60):
        root = {**schema(2), "$defs": {"n": schema(2)}}
        ours, theirs = RawValidator(root), Draft202012Validator(root)
        for sent in ([value(3), value(3)][: pick([1, 2])] for _ in range(10)):
            assert (not ours.faults(sent)) == theirs.is_valid(sent), (root, sent)


def test_handler_that_changes_its_arguments_leaves_the_request_as_it_was(taking):
    @dataclass
    class Row:
        tags: list[str]

    sent = {"x": [{"tags": ["a"]}]}
    taking(list[Row]).load(sent)["x"][0].tags.append("b")
    taking(list[dict]).load(sent)["x"][0]["more"] = 1
    raw({"items": {"properties": {"tags": {"items": {}}}}})(sent)["x"][0]["tags"].append("c")
    assert sent == {"x": [{"tags": ["a"]}]}


@pytest.mark.parametrize("dialect", ["2020-12", "2019-09"])
def test_unevaluated_keywords_take_no_search_for_each_item(dialect):
    class Counted(str):
        """A key that counts how often it is compared."""

        comparisons = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Counted.comparisons += 1
            return str.__eq__(self, other)

    named = {"$schema": f"https://json-schema.org/draft/{dialect}/schema"}
    rest = {"patternProperties": {"^a": {}}, "unevaluatedProperties": False}
    faults = RawValidator({**named, **rest}).faults(
        {Counted(f"a{n}"): n for n in range(500)} | {"b": 1}
    )
    assert ([fault.path for fault in faults], Counted.comparisons < 5000) == ([("b",)], True)
    items = RawValidator({**named, "unevaluatedItems": {"type": "integer"}})
    assert [fault.path for fault in items.faults([1, 2, "three"])] == [(2,)]


@dataclass
class Left:
    next: "Left | Right | None" = None
    value: int = 0


@dataclass
class Right(Left):
    more: int = 0


def test_recursive_union_of_untagged_classes_is_loaded_at_depth(taking, refusal):
    def chain(leaf):
        for _ in range(60):
            leaf = {"next": leaf}
        return {"x": leaf}

    load = taking(Left).load
    found = load(chain({"more": "1"}))["x"]
    while found.next:
        found = found.next
    assert found == Right(more=1)
    assert refusal(load, chain({"value": "x"})).endswith('must be an integer, not "x"')


def test_recursive_union_of_objects_with_a_fault_is_refused_at_depth(refusal):
    value = Right(value="x")
    for _ in range(40):
        value = Right(value)
    assert refusal(output_of(Left).dump, value).endswith('must be an integer, not "x"')
