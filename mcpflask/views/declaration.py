"""What a view takes: its parameters, each with its place in a request and its spelling there.

A route's variables are read here, the author's shapes in `shapes.py`, and OpenAPI in `inference/`.
From a `Declaration`, `arguments.py` makes a tool's schema, and the request of each call.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct
from werkzeug import routing

from ..flask_compat import rule_converters
from ..schemas.interface import Input
from ..wire.codec import Json, drop_none

# What stands between a list's items, or for an object the Delimiters of its fields.
Delimiters = str | Mapping[str, "Delimiters"] | None


class Parameter(Struct):
    """One thing that a view reads from its request.

    A tool's argument has the same name, unless hosts would reject it or another has it.
    """

    # As the view reads it, such as "page[size]".
    name: str
    # "path", "query" or "header", or "json" or "form" for a field of the body. "body" is the whole
    # body: a JSON value if the media type is JSON, and else a file's bytes.
    place: str
    # It allows null if the view takes one. That of a file or a raw body is `file_schema()`.
    schema: Json
    required: bool = False
    # How a query, a form or a header spells a value. With "json" any value is JSON text. An object
    # is `name[key]=value` with "deepObject", `key=value` with "form", and JSON text with None.
    style: Literal["json", "deepObject", "form"] | None = None
    # Joins a list, or a "form" object's keys and values, in one string. Else a list repeats.
    delimiter: Delimiters = None
    # The text for false, where the view's library is known to read it so.
    false: str | None = None
    # Whether it is a field of `input=`.
    checked: bool = False


class Declaration(Struct):
    """All that one method of one view takes, and what it says of itself."""

    parameters: list[Parameter] = []
    # What the arguments' schema has beside its properties, such as `$defs` for the parameters'
    # references and `additionalProperties` for the arguments that go to `others`.
    keywords: Json = {}
    # The place of an argument that is no parameter. With None it is refused.
    others: str | None = None
    # Each is an argument of that name: an object whose members go to that place as they are.
    free: list[str] = []
    # The body's, where the places do not imply it, such as "application/merge-patch+json".
    media_type: str | None = None
    # The validation of `input=`, if that can run ahead of the view's guards.
    input: Input | None = None
    description: str | None = None
    response_headers: list[str] = []

    @property
    def places(self) -> set[str]:
        """The places that it has a parameter in."""
        return {one.place for one in self.parameters}


def route_parameters(rules: Sequence[routing.Rule], texts: Mapping[str, str]) -> list[Parameter]:
    """Return the variables of a view's routes, typed by their converters, with their `texts`."""
    converters = {name: one for rule in rules for name, one in rule_converters(rule).items()}
    parameters = []
    for name, converter in converters.items():
        schema = drop_none({**_converter_schema(converter), "description": texts.get(name)})
        required = all(name in rule_converters(rule) for rule in rules)
        parameters.append(Parameter(name, "path", schema, required))
    return parameters


def _converter_schema(converter: routing.BaseConverter) -> Json:
    if isinstance(converter, routing.IntegerConverter | routing.FloatConverter):
        least = 0 if converter.min is None and not converter.signed else converter.min
        kind = "integer" if isinstance(converter, routing.IntegerConverter) else "number"
        return {"type": kind, "minimum": least, "maximum": converter.max}
    if isinstance(converter, routing.AnyConverter):
        return {"type": "string", "enum": sorted(converter.items)}
    is_uuid = isinstance(converter, routing.UUIDConverter)
    return {"type": "string", "format": "uuid" if is_uuid else None}
