from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Literal

import msgspec
import pytest
from marshmallow import Schema, fields, validate
from msgspec import Meta

from mcpflask import Header
from mcpflask.schemas.elicitation import form_input

Format = Literal["json", "csv"]


class Colour(Enum):
    RED = "red"


class Cat(msgspec.Struct, tag="cat"):
    lives: int


class Dog(msgspec.Struct, tag="dog"):
    name: str


@dataclass
class Named:
    id: str


@dataclass
class Numbered:
    id: int


@dataclass
class Export:
    format: Format
    id: str
    since: date | None = None
    limit: int | None = None


class ExportSchema(Schema):
    format = fields.String(required=True, validate=validate.OneOf(["json", "csv"]))
    id = fields.String(required=True)
    since = fields.Date(allow_none=True)
    limit = fields.Integer(allow_none=True)


RAW = {
    "type": "object",
    "properties": {
        "format": {"$ref": "#/$defs/format"},
        "id": {"type": "string"},
        "since": {"type": "string", "format": "date"},
        "limit": {"type": "integer"},
    },
    "required": ["format", "id"],
    "$defs": {"format": {"enum": ["json", "csv"]}},
}
SLOPPY = {"format": "JSON", "id": 40213, "since": "null", "limit": ""}
CLEAN = {"format": "json", "id": "40213"}
each_shape = pytest.mark.parametrize("declared", [Export, ExportSchema, RAW])


@each_shape
@pytest.mark.parametrize("source", ["model", "prompt", "form"])
def test_sloppy_values_give_what_clean_ones_do(shape, declared, source):
    handler = (lambda export: 0) if declared is Export else (lambda **all: 0)
    load = shape(handler, declared, source=source, read_only=source == "model").load
    assert load(SLOPPY) == load(CLEAN)


@each_shape
@pytest.mark.parametrize("word", ["", "none", "None", "NULL"])
@pytest.mark.parametrize("key", ["since", "limit"])
def test_only_a_read_only_tool_drops_a_word_that_it_cannot_read(mcp, modern, declared, key, word):
    def run(first=None, since=None, limit=None, **all):
        return "Ran."

    mcp.tool(name="purge", input=declared)(run)
    mcp.tool(name="find", input=declared, read_only=True)(run)
    assert f"'{key}'" in modern.failure("purge", {**CLEAN, key: word})
    assert modern.text("find", {**CLEAN, key: word}) == "Ran."
    assert modern.text("purge", {**CLEAN, key: None}) == "Ran."


@pytest.mark.parametrize("word", ["", "none", "null"])
@pytest.mark.parametrize("default", [None, "json"])
def test_choice_that_is_no_choice_never_widens_a_purge(taking, refusal, word, default):
    message = refusal(taking(Format | None, default).load, {"x": word})
    assert message == f"""'x' must be one of "json", "csv", not "{word}\""""


def test_answer_to_a_form_is_read_the_same_way():
    assert form_input(Export).load(SLOPPY) == Export("json", "40213")


@pytest.mark.parametrize(
    ("hint", "sent", "read"),
    [
        (Colour, "Red", Colour.RED),
        (list[Format], ["CSV", "json"], ["csv", "json"]),
        (Format | int, "Csv", "csv"),
        (Literal["m", "M", "k"], "K", "k"),
        (Literal["1", "2"], 2, "2"),
        (str, 2**53 - 1, "9007199254740991"),
        (list[str], [1, "b"], ["1", "b"]),
        (Cat | Dog, {"type": "DOG", "name": 101}, Dog("101")),
        (list[str] | list[bool], [7], ["7"]),
        # What fits as it stands is never respelled.
        (Format | str, "JSON", "JSON"),
        (str | int, 7, 7),
        (list[str] | list[int], [7], [7]),
        (list[Format] | list[str], ["JSON"], ["JSON"]),
        (Named | Numbered, {"id": 7}, Numbered(7)),
    ],
)
def test_value_with_one_reading_is_read(taking, hint, sent, read):
    assert taking(hint).load({"x": sent}) == {"x": read}


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (Literal["mb", "Mb"], "MB"),
        (str, 2**53),
        (str, 1.10),
        (str, True),
        (str | bool, 1),
        (bytes, 1234),
        (date, 20260301),
        (list[Literal["mb"]] | list[Literal["Mb"]], ["MB"]),
        (int, ""),
        (bool, "yes"),
        (list[str], "tea, rum"),
    ],
)
def test_anything_else_is_refused_by_name(taking, refusal, hint, sent):
    assert refusal(taking(hint).load, {"x": sent}).startswith("'x")


def test_value_that_two_members_would_respell_differently_is_told_so(taking, refusal):
    load = taking(list[Literal["mb"]] | list[Literal["Mb"]]).load
    assert refusal(load, {"x": ["MB"]}).startswith("'x' can be read in two ways")


@pytest.mark.parametrize(
    ("hint", "sent", "read"),
    [
        (int, "NULL", None),
        (list[str], "", None),
        (Format, "", None),
        (Format, "none", None),
        (Annotated[str, Meta(min_length=1)], "", None),
        (Annotated[str, Meta(pattern="^[0-9]+$")], "null", None),
        (str, "", ""),
        (str, "null", "null"),
        (Literal["none", "gzip"], "None", "none"),
    ],
)
def test_blank_is_absent_only_where_the_type_cannot_hold_it(taking, hint, sent, read):
    assert taking(hint | None, None, read_only=True).load({"x": sent}).get("x") == read


@pytest.mark.parametrize(
    ("hint", "sent"), [(Format, "JSON"), (str, 7), (int, ""), (Format, "null")]
)
def test_header_and_uri_are_taken_only_as_spelt(taking, refusal, hint, sent):
    assert taking(hint, None, read_only=True).load({"x": sent}) != {"x": sent}
    assert "'x'" in refusal(
        taking(Annotated[hint, Header("X")], None, read_only=True).load, {"x": sent}
    )
    assert "'x'" in refusal(taking(hint, None, source="uri").load, {"x": sent})


def test_resource_is_not_reached_by_another_case(mcp, modern):
    @mcp.resource("report://{format}")
    def report(format: Format):
        return format

    assert modern.result("resources/read", {"uri": "report://csv"})["contents"][0]["text"] == "csv"
    assert modern.error("resources/read", {"uri": "report://CSV"})


def test_prompt_takes_what_a_person_types(mcp, host):
    @mcp.prompt
    def order(drinks: list[str], urgent: bool):
        return repr((drinks, urgent))

    params = {"name": "order", "arguments": {"drinks": "tea, rum", "urgent": "Yes"}}
    [message] = host.result("prompts/get", params)["messages"]
    assert message["content"]["text"] == "(['tea', 'rum'], True)"


@pytest.mark.parametrize(
    ("hint", "typed", "read"),
    [
        (bool, " no ", False),
        (list[str], "tea", ["tea"]),
        (list[str], "2026", ["2026"]),
        (list[str], '"Lovelace, Ada", tea,', ["Lovelace, Ada", "tea"]),
        (list[str], '["a, b"]', ["a, b"]),
        (list[int], "1,2", [1, 2]),
        (list[int], "100, 200", [100, 200]),
        (list[Format], "JSON, csv", ["json", "csv"]),
        (str | list[str], "tea, rum", "tea, rum"),
    ],
)
def test_typed_text_with_one_reading_is_read(taking, hint, typed, read):
    assert taking(hint, source="prompt").load({"x": typed}) == {"x": read}


@pytest.mark.parametrize(
    ("hint", "typed"),
    [
        (bool, "maybe"),
        (bool | list[str], "yes"),
        (list[int], "1,000"),
        (list[float], "1,5"),
        (list[str], "['tea', 'rum']"),
        (list[str], '"tea, rum'),
        (list[str], "tea\nrum"),
        (list[list[str]], "tea, rum"),
    ],
)
def test_other_typed_text_is_refused_by_name(taking, refusal, hint, typed):
    assert refusal(taking(hint, source="prompt").load, {"x": typed}).startswith("'x' must be")


def test_pydantic_model_takes_the_same_spellings(taking):
    pydantic = pytest.importorskip("pydantic")
    optional = {"since": (date | None, None), "limit": (int | None, None)}
    model = pydantic.create_model("Export", format=(Format, ...), id=(str, ...), **optional)
    assert taking(model, read_only=True).load({"x": SLOPPY}) == {"x": model(**CLEAN)}
