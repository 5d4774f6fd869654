"""Reading a route's variables and the shapes of `query=`, `json=`, `form=` and `input=`."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from msgspec import Struct, structs
from werkzeug import routing

from ..flask_compat import rule_converters
from ..registry.options import Options
from ..schemas.backends import input_of
from ..schemas.files import file_schema
from ..schemas.hints.pydantic_hints import is_pydantic
from ..schemas.interface import Input, InputRules
from ..schemas.json_schema.building import SchemaBuilder
from ..schemas.json_schema.walk import declared_keys, rewrite
from ..wire.codec import Json, drop_none
from .declaration import Declaration, Delimiters, OpenPlace, Parameter

# Where `input=` goes. Views disagree on where a DELETE has its arguments, so it gets both.
INPUT_PLACES: dict[str, tuple[OpenPlace, ...]] = {"GET": ("query",), "DELETE": ("query", "json")}
BODY = {"json", "form", "file", "body"}
# marshmallow fields that take an upload, by their package and class.
FILE_FIELDS = {("flask_smorest", "Upload"), ("flask_marshmallow", "File"), ("apiflask", "File")}
FILE_PROPERTIES = file_schema()["properties"]


class Shape(Struct, frozen=True):
    """One of the author's shapes, compiled."""

    declared: Any
    # It lists null wherever a field allows None.
    schema: Json
    delimiters: dict[str, Delimiters] = {}
    files: Sequence[str] = ()
    # The shape's own validation, if that can run ahead of the view's guards.
    input: Input | None = None


def read_shapes(options: Options, rules: InputRules) -> dict[str, Shape]:
    """Compile the shapes by their options' names, and raise TypeError if they do not combine."""
    shapes: dict[str, Shape] = {}
    owners: dict[str, str] = {}
    for option in ("query", "json", "form", "input"):
        if (declared := getattr(options, option)) is None:
            continue
        shape = shapes[option] = _read_shape(option, declared, replace(rules, nulls="keep"))
        if shape.files and option in ("query", "json"):
            raise TypeError(f"{shape.files[0]!r} is a file. Declare it in form=.")
        for key in declared_keys(shape.schema, shape.schema):
            if owners.setdefault(key, option) != option:
                raise TypeError(
                    f"{owners[key]}= and {option}= both have the field {key!r}, and a tool's "
                    "arguments are flat. Leave it out of one, or write a tool with call_view."
                )
    if "json" in shapes and "form" in shapes:
        raise TypeError("a request has one body. Pass json= or form=, and not both.")
    return shapes


def _read_shape(option: str, declared: Any, rules: InputRules) -> Shape:
    if "wtforms" in sys.modules:
        from .forms.form_class import is_form_class, object_schema, read_fields

        if is_form_class(declared):
            if option != "form":
                raise TypeError("a WTForms class is posted as a form. Pass it as form=.")
            return Shape(declared, object_schema(read_fields(declared), rules, False))
    input = input_of(declared, rules)
    # A plain copy has no NoneIfAbsent, which would send null for what the model left alone.
    schema = rewrite(input.schema, dict)
    for key, field in request_fields(declared).items():
        notes = drop_none({"description": field.metadata.get("description")})
        if _is_file_field(field):
            schema["properties"][key] = {**file_schema(rules), **notes}
        elif _is_file_field(getattr(field, "inner", None)):
            schema["properties"][key] = {"type": "array", "items": file_schema(rules), **notes}
    files = [key for key, member in schema.get("properties", {}).items() if takes_file(member)]
    delimiters = find_delimiters([declared])
    # A schema that makes an object may change the database by it. Files and delimited lists are
    # loaded only from a request.
    is_safe = (input.names is not None or is_pydantic(declared)) and not (files or delimiters)
    return Shape(declared, schema, delimiters, files, input if is_safe else None)


def declare_shapes(shapes: dict[str, Shape], method: str, own: Declaration) -> Declaration:
    """Return what a view declares itself, with each of the author's shapes in its place."""
    given = []
    for option, shape in shapes.items():
        places: Any = [option]
        if option == "input":
            places = ["form"] if shape.files else INPUT_PLACES.get(method, ["json"])
        given.append(_declare_shape(shape, places))
        # A shape for either kind of body replaces the view's own body.
        replaced = {"query"}.intersection(places) | (set() if places[-1] == "query" else BODY)
        kept = tuple(one for one in own.parameters if one.place not in replaced)
        own = structs.replace(own, parameters=kept)
        if replaced >= BODY:
            keywords = {key: one for key, one in own.keywords.items() if key == "$defs"}
            own = structs.replace(own, media_type=None, others=None, keywords=keywords)
    return reduce(_combine, given, own)


def _declare_shape(shape: Shape, places: Sequence[OpenPlace]) -> Declaration:
    schema = shape.schema
    required, properties = schema.get("required", ()), schema.get("properties", {})
    # Under `partial`, a field that is left out does not take its default.
    false = "false" if getattr(shape.declared, "partial", None) else None
    parameters = tuple(
        Parameter(key, place, member, key in required, None, shape.delimiters.get(key), false)
        for key, member in (properties | {k: {} for k in required if k not in properties}).items()
        for place in places
    )
    keywords = {k: v for k, v in schema.items() if k not in ("type", "properties", "required")}
    is_open = schema.get("additionalProperties") is not False or "patternProperties" in schema
    if not is_open:
        del keywords["additionalProperties"]
    return Declaration(parameters, keywords=keywords, others=places[-1] if is_open else None)


def _combine(first: Declaration, second: Declaration) -> Declaration:
    """Return one Declaration with the parameters of both, and the first one's other fields."""
    parameters, keywords = first.parameters + second.parameters, second.keywords | first.keywords
    if "$defs" in first.keywords and "$defs" in second.keywords:
        builder, schemas = SchemaBuilder(), list[Json]()
        for index, one in enumerate((second, first)):
            embedded = builder.embed(
                index, {**one.keywords, "": [p.schema for p in one.parameters]}
            )
            schemas = [*embedded.pop(""), *schemas]
            keywords.update(embedded)
        keywords = builder.finish(keywords)
        pairs = zip(parameters, schemas, strict=True)
        parameters = tuple(structs.replace(one, schema=schema) for one, schema in pairs)
    is_joined = second.parameters and any(one.place != "path" for one in first.parameters)
    if is_joined and any(declared_keys(keywords, keywords)):
        raise TypeError("a JSON Schema that is combined must list its fields in `properties`.")
    others = first.others or second.others
    return structs.replace(first, parameters=parameters, keywords=keywords, others=others)


def route_parameters(rules: Sequence[routing.Rule], declared: Declaration) -> list[Parameter]:
    """Return the variables of a view's routes, typed by their converters."""
    described = {
        one.name: {"description": one.schema["description"]}
        for one in declared.parameters
        if one.place == "path" and one.schema.get("description")
    }
    converters = {name: one for rule in rules for name, one in rule_converters(rule).items()}
    return [
        Parameter(name, "path", _converter_schema(one) | described.get(name, {}), required)
        for name, one in converters.items()
        for required in [all(name in rule_converters(rule) for rule in rules)]
    ]


def _converter_schema(converter: routing.BaseConverter) -> Json:
    if isinstance(converter, routing.IntegerConverter | routing.FloatConverter):
        least = 0 if converter.min is None and not converter.signed else converter.min
        kind = "integer" if isinstance(converter, routing.IntegerConverter) else "number"
        return drop_none({"type": kind, "minimum": least, "maximum": converter.max})
    if isinstance(converter, routing.AnyConverter):
        return {"type": "string", "enum": sorted(converter.items)}
    is_uuid = isinstance(converter, routing.UUIDConverter)
    return {"type": "string", "format": "uuid"} if is_uuid else {"type": "string"}


def takes_file(schema: Any) -> bool:
    """Whether `schema` is that of a file object, or of a list of them."""
    if not isinstance(schema, dict):
        return False
    members = [schema.get("items"), *schema.get("anyOf", ())]
    return schema.get("properties") == FILE_PROPERTIES or any(map(takes_file, members))


def _is_file_field(field: Any) -> bool:
    names = ((cls.__module__.partition(".")[0], cls.__name__) for cls in type(field).__mro__)
    return not FILE_FIELDS.isdisjoint(names)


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


def find_delimiters(schemas: Iterable[Any]) -> dict[str, Delimiters]:
    """Return the delimiter of each of webargs' `DelimitedList` and `DelimitedTuple`, at any depth.

    An OpenAPI document calls every delimiter a comma, and has none for the field of a body.
    """
    if "webargs" not in sys.modules:
        return {}
    found = (item for schema in schemas for item in _delimiters(schema, {}).items())
    return {key: one for key, one in found if _has_delimiter(one, set())}


def _has_delimiter(node: Delimiters, seen: set[int]) -> bool:
    if isinstance(node, str):
        return True
    seen.add(id(node))
    inner = node.values()
    return any(isinstance(n, str) or (id(n) not in seen and _has_delimiter(n, seen)) for n in inner)


def _delimiters(schema: Any, known: dict[Any, Json]) -> Json:
    """Return a schema's Delimiters. If the schema contains itself, so does the dict."""
    fields = request_fields(schema)
    identity = type(schema), tuple(fields)
    if identity in known:
        return known[identity]
    found = known[identity] = {}
    for key, field in fields.items():
        while not hasattr(field, "delimiter") and hasattr(field, "inner"):
            field = field.inner
        if hasattr(field, "delimiter"):
            found[key] = field.delimiter
        elif hasattr(field, "nested"):
            found[key] = _delimiters(field.schema, known)
    return found
