"""What a view takes: its parameters, each with its place in a request and its spelling there.

A route's variables and the author's shapes are read here, and OpenAPI in `inference/`. From a
`Declaration`, `arguments.py` makes a tool's schema, and the request of each call.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from msgspec import Struct, structs
from werkzeug import routing

from ..flask_compat import rule_converters
from ..registry.options import Options
from ..schemas.backends import input_of
from ..schemas.files import file_schema
from ..schemas.hints.pydantic_hints import is_pydantic
from ..schemas.interface import Input, InputRules
from ..schemas.json_schema.walk import declared_keys
from ..wire.codec import Json, drop_none

# Where `input=` goes. Views disagree on where a DELETE has its arguments, so it gets both.
INPUT_PLACES = {"GET": ["query"], "DELETE": ["query", "json"]}
# marshmallow fields that take an upload, by their package and class.
FILE_FIELDS = {("flask_smorest", "Upload"), ("flask_marshmallow", "File"), ("apiflask", "File")}
FILE_PROPERTIES = file_schema()["properties"]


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
    delimiter: str | None = None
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


def read_shapes(options: Options, rules: InputRules) -> dict[str, Declaration]:
    """Compile the shapes by their options' names, and raise TypeError if they do not combine."""
    shapes: dict[str, Declaration] = {}
    owners: dict[str, str] = {}
    for option in ("query", "json", "form", "input"):
        if (declared := getattr(options, option)) is None:
            continue
        shape = shapes[option] = _read_shape(option, declared, replace(rules, nulls="keep"))
        for key in [*(one.name for one in shape.parameters), *shape.keywords.get("$defs", ())]:
            if owners.setdefault(key, option) != option:
                raise TypeError(
                    f"{owners[key]}= and {option}= both have the field {key!r}, and a tool's "
                    "arguments are flat. Leave it out of one, or write a tool with call_view."
                )
    if "json" in shapes and "form" in shapes:
        raise TypeError("a request has one body. Pass json= or form=, and not both.")
    unlisted = [key for one in shapes.values() for key in declared_keys(one.keywords, one.keywords)]
    if unlisted and len(shapes) > 1:
        raise TypeError("a JSON Schema that is combined must list its fields in `properties`.")
    return shapes


def _read_shape(option: str, declared: Any, rules: InputRules) -> Declaration:
    if is_form_class(declared):
        if option != "form":
            raise TypeError("a WTForms class is posted as a form. Pass it as form=.")
        # Its arguments depend on whether its route has a page, so `Form` adds them.
        return Declaration()
    input = input_of(declared, rules)
    keywords = dict(input.schema)
    properties, required = keywords.pop("properties", {}), keywords.pop("required", ())
    # Under `partial`, a field that is left out does not take its default.
    false = "false" if getattr(declared, "partial", None) else None
    shape, fields = Declaration(keywords=keywords), request_fields(declared)
    for key in dict.fromkeys([*properties, *required]):
        field = fields.get(key)
        schema = _upload_schema(field, rules) or properties.get(key, {})
        if takes_file(schema) and option in ("query", "json"):
            raise TypeError(f"{key!r} is a file. Declare it in form=.")
        delimiter = getattr(field, "delimiter", None)
        parameter = Parameter(key, option, schema, key in required, None, delimiter, false)
        parameter.checked = option == "input"
        shape.parameters.append(parameter)
    if keywords.get("additionalProperties") is False and "patternProperties" not in keywords:
        del keywords["additionalProperties"]
    else:
        shape.others = option
    # A schema that makes an object may change the database by it. Files and delimited lists are
    # loaded only from a request.
    needs_request = any(one.delimiter or takes_file(one.schema) for one in shape.parameters)
    if (input.names is not None or is_pydantic(declared)) and not needs_request:
        shape.input = input
    return shape


def add_shapes(declared: Declaration, shapes: dict[str, Declaration], method: str) -> None:
    """Put each of the author's shapes in its place, instead of what the view declares there."""
    places = {option: [option] for option in shapes}
    if shape := shapes.get("input"):
        has_file = any(takes_file(one.schema) for one in shape.parameters)
        places["input"] = ["form"] if has_file else INPUT_PLACES.get(method, ["json"])
        declared.input = shape.input
    replaced = set().union(*places.values())
    if replaced - {"query"}:
        replaced |= {"json", "form", "body"}
        declared.media_type = declared.others = None
        declared.keywords.pop("additionalProperties", None)
    declared.parameters = [one for one in declared.parameters if one.place not in replaced]
    for option, shape in shapes.items():
        for one in shape.parameters:
            declared.parameters += [structs.replace(one, place=place) for place in places[option]]
        declared.others = declared.others or (shape.others and places[option][-1])
        definitions = declared.keywords.get("$defs", {}) | shape.keywords.get("$defs", {})
        declared.keywords = shape.keywords | declared.keywords
        if definitions:
            declared.keywords["$defs"] = definitions


def takes_file(schema: Any) -> bool:
    """Whether `schema` is that of a file object, or of a list of them."""
    if not isinstance(schema, dict):
        return False
    members = [schema.get("items"), *schema.get("anyOf", ())]
    return schema.get("properties") == FILE_PROPERTIES or any(map(takes_file, members))


def _upload_schema(field: Any, rules: InputRules) -> Json | None:
    """Return the schema of a marshmallow field that takes a file, or a list of them."""
    item = getattr(field, "inner", field)
    names = ((cls.__module__.partition(".")[0], cls.__name__) for cls in type(item).__mro__)
    if FILE_FIELDS.isdisjoint(names):
        return None
    schema = file_schema(rules) if item is field else {"type": "array", "items": file_schema(rules)}
    return drop_none({**schema, "description": field.metadata.get("description")})


def request_fields(schema: Any) -> Json:
    """Return the fields of a marshmallow schema by their keys in a request, or none for another."""
    if (marshmallow := sys.modules.get("marshmallow")) is None:
        return {}
    if isinstance(schema, marshmallow.schema.SchemaMeta):
        schema = schema()
    # webargs also takes a dict of fields.
    found = schema if isinstance(schema, dict) else getattr(schema, "load_fields", {})
    return {
        field.data_key or name: field
        for name, field in found.items()
        if isinstance(field, marshmallow.fields.Field)
    }


def is_form_class(declared: Any) -> bool:
    """Whether `declared` is a WTForms form's class."""
    base = getattr(sys.modules.get("wtforms.form"), "BaseForm", ())
    # `isinstance` would load what a proxy such as `current_user` stands for.
    return issubclass(type(declared), type) and issubclass(declared, base)
