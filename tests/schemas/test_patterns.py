from dataclasses import dataclass
from typing import Annotated

import pytest
from jsonschema import Draft202012Validator
from marshmallow import Schema, fields, validate
from msgspec import Meta

from mcpflask.schemas.json_schema.formats import PATTERNS
from mcpflask.schemas.json_schema.patterns import javascript_takes, without_rejected_patterns

PYTHON_ONLY = r"^[A-Z]{2}\-\d+$"
# The verdicts of `new RegExp(pattern, "u")` in Node 22.
TAKEN = [
    *(r"^[A-Z]{2}-\d+$", r"[a\-z]", r"[\w-]", r"[-\w.]", r"\/\.\{", r"(a)\1", r"(?<!a)b+?"),
    *(r"\x41\u0041", r"[\b]", r"^\p{L}+$", r"(?:a|b){1,}", "é😀", r"[[]", "", *PATTERNS),
]
REJECTED = [
    *(PYTHON_ONLY, r"\_", r"\ ", r"\#", r"\"", r"\Aa\Z", r"(?P<n>a)", r"(?i)a", r"(?i:a)"),
    *(r"a{,3}", r"a{", r"}", r"]", r"[]]", r"[^]]", r"a++", r"(?>a)", r"(?#b)", r"(?=a)*"),
    *(r"\a", r"\012", r"[\1]", r"[\w-.]", r"\U00000041", r"\pL", r"[[:alpha:]]"),
    *(r"(?=(a))*", r"(?!x(a|b))?", r"(?=\()+"),
]


@pytest.mark.parametrize("pattern", [*TAKEN, *REJECTED])
def test_verdict_is_javascripts(pattern):
    assert javascript_takes(pattern) == (pattern in TAKEN)


@dataclass
class Ticket:
    code: Annotated[str, Meta(pattern=PYTHON_ONLY)]
    seat: Annotated[str, Meta(pattern="^[0-9]$")]


class TicketSchema(Schema):
    code = fields.String(validate=validate.Regexp(PYTHON_ONLY))
    seat = fields.String(validate=validate.Regexp("^[0-9]$"))


SHOWN = {"code": {"type": "string"}, "seat": {"type": "string", "pattern": "^[0-9]$"}}
RAW = {
    "type": "object",
    "properties": {**SHOWN, "code": {"type": "string", "pattern": PYTHON_ONLY}},
}


@pytest.mark.parametrize("declared", [Ticket, TicketSchema, RAW])
def test_rejected_pattern_of_an_argument_is_enforced_but_not_listed(mcp, modern, declared):
    mcp.tool(name="book", input=declared)(lambda ticket=None, **all: "Booked.")
    assert modern.result("tools/list")["tools"][0]["inputSchema"]["properties"] == SHOWN
    assert modern.text("book", {"code": "AB-1", "seat": "1"}) == "Booked."
    assert "'code'" in modern.failure("book", {"code": "AB1", "seat": "1"})


@pytest.mark.parametrize("declared", [Ticket, RAW])
def test_rejected_pattern_of_a_result_is_enforced_but_not_listed(mcp, host, declared):
    mcp.tool(name="issue", output=declared)(lambda code: {"code": code, "seat": "1"})
    assert host.result("tools/list")["tools"][0]["outputSchema"]["properties"] == SHOWN
    assert host.call("issue", {"code": "AB-1"})["structuredContent"]["code"] == "AB-1"
    assert host.failure("issue", {"code": "AB1"})


CODE = {"pattern": PYTHON_ONLY}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"not": CODE}, "x"),
        ({"not": {"$ref": "#/$defs/code"}, "$defs": {"code": CODE}}, "x"),
        ({"oneOf": [CODE, {"const": "x"}]}, "x"),
        ({"oneOf": [CODE, {"const": "x"}], "anyOf": [{"type": "string"}]}, "x"),
        ({"if": CODE, "then": {"minLength": 4}}, "x"),
        ({"contains": CODE, "maxContains": 1}, ["AB-1", "x"]),
        ({"patternProperties": {PYTHON_ONLY: {}}, "additionalProperties": False}, {"AB-1": 1}),
    ],
)
def test_listed_schema_allows_all_that_the_declared_one_does(schema, value):
    listed = without_rejected_patterns(schema)
    assert "[A-Z]" not in str(listed) and "[A-Z]" in str(schema)
    assert Draft202012Validator(schema).is_valid(value)
    assert Draft202012Validator(listed).is_valid(value)
