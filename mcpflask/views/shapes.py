"""The author's shapes, `query=`, `json=`, `form=` and `input=`, as a view's parameters."""

import sys
from dataclasses import replace
from typing import Any

from msgspec import structs

from ..registry.options import Options
from ..schemas.backends import input_of
from ..schemas.files import file_schema
from ..schemas.hints.pydantic_hints import is_pydantic
from ..schemas.interface import InputRules
from ..schemas.json_schema.building import SchemaBuilder
from ..schemas.json_schema.walk import declared_keys
from ..wire.codec import Json, drop_none
from .declaration import Declaration, Parameter

# Where `input=` goes. Views disagree on where a DELETE has its arguments, so it gets both.
INPUT_PLACES = {"GET": ["query"], "DELETE": ["query", "json"]}
# marshmallow fields that take an upload, by their package and class.
FILE_FIELDS = {("flask_smorest", "Upload"), ("flask_marshmallow", "File"), ("apiflask", "File")}
FILE_PROPERTIES = file_schema()["properties"]


def read_shapes(options: Options, rules: InputRules) -> dict[str, Declaration]:
    """Compile the shapes by their options' names, and raise TypeError if they do not combine."""
    shapes: dict[str, Declaration] = {}
    owners: dict[str, str] = {}
    for option in ("query", "json", "form", "input"):
        if (declared := getattr(options, option)) is None:
            continue
        shape = shapes[option] = _read_shape(option, declared, replace(rules, nulls="keep"))
        for key in (one.name for one in shape.parameters):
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
    delimiters = find_delimiters(fields)
    for key in dict.fromkeys([*properties, *required]):
        schema = _upload_schema(fields.get(key), rules) or properties.get(key, {})
        if takes_file(schema) and option in ("query", "json"):
            raise TypeError(f"{key!r} is a file. Declare it in form=.")
        parameter = Parameter(key, option, schema, key in required, false=false)
        parameter.delimiter, parameter.checked = delimiters.get(key), option == "input"
        shape.parameters.append(parameter)
    if keywords.get("additionalProperties") is False and "patternProperties" not in keywords:
        del keywords["additionalProperties"]
    else:
        shape.others = option
    # A schema that makes an object may change the database by it. Files and delimited lists are
    # loaded only from a request.
    needs_request = delimiters or any(takes_file(one.schema) for one in shape.parameters)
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
    # Two of them may have `$defs` of one name, which the builder keeps apart.
    builder = SchemaBuilder()
    declared.parameters, declared.keywords = _embed(builder, "", declared)
    for option, shape in shapes.items():
        parameters, keywords = _embed(builder, option, shape)
        for one in parameters:
            declared.parameters += [structs.replace(one, place=place) for place in places[option]]
        declared.others = declared.others or (shape.others and places[option][-1])
        declared.keywords = keywords | declared.keywords
    declared.keywords = builder.finish(declared.keywords)


def _embed(builder: SchemaBuilder, key: str, declared: Declaration) -> tuple[list[Parameter], Json]:
    """Return the parameters and keywords of `declared`, whose `$defs` the builder takes over."""
    schemas = [one.schema for one in declared.parameters]
    keywords = builder.embed(key, {**declared.keywords, "parameters": schemas})
    pairs = zip(declared.parameters, keywords.pop("parameters"), strict=True)
    return [structs.replace(one, schema=schema) for one, schema in pairs], keywords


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


def find_delimiters(fields: Json) -> Json:
    """Return the `Delimiters` of marshmallow fields by key, or none if they have no DelimitedList.

    If a schema contains itself, so does its dict.
    """
    tables: dict[object, Json] = {}

    def read(fields: Json) -> Json:
        identity = tuple((key, type(field.parent)) for key, field in fields.items())
        if identity not in tables:
            table = tables[identity] = {}
            for key, field in fields.items():
                while hasattr(field, "inner") and not hasattr(field, "delimiter"):
                    field = field.inner
                if hasattr(field, "delimiter"):
                    table[key] = field.delimiter
                elif hasattr(field, "nested"):
                    table[key] = read(request_fields(field.schema))
        return tables[identity]

    found = read(fields) if "webargs" in sys.modules else {}
    has_any = any(isinstance(one, str) for table in tables.values() for one in table.values())
    return found if has_any else {}


def is_form_class(declared: Any) -> bool:
    """Whether `declared` is a WTForms form's class."""
    base = getattr(sys.modules.get("wtforms.form"), "BaseForm", ())
    # `isinstance` would load what a proxy such as `current_user` stands for.
    return issubclass(type(declared), type) and issubclass(declared, base)
