"""Building blocks of the schemas we generate, in the forms that hosts accept most widely."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import msgspec

from ...wire.codec import Json, as_json
from ..interface import DEFAULT_RULES, InputRules

KINDS: dict[type, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}
NULL = {"type": "null"}
# What begins each keyword of our own. They are never published.
OURS = "x-mcpflask-"
# In the schema of a type hint: what the value is in Python, the function by which another back end
# loads or dumps it, and that of its `Complete`.
BUILD, DELEGATE, COMPLETE = OURS + "build", OURS + "delegate", OURS + "complete"
# A secret in a result, which is sent as a row of stars.
MASK = OURS + "mask"
# The name of a marshmallow schema whose `post_dump` hook may have changed its shape.
HOOKED = OURS + "hooked"
# The specification's keyword for a parameter that clients copy into an HTTP header.
HEADER = "x-mcp-header"
# The keywords that only describe. They stay outside a union, where clients look for them.
NOTES = ("title", "description", "default", "examples", "deprecated")


class Builds(msgspec.Struct):
    """The class that a value of a schema has in Python, with any of its constraints."""

    hint: Any
    # For a key that is text only in JSON: the schema of what the text spells.
    decoded: Json | None = None


class BuildsRecord(Builds, kw_only=True):
    """A class with named fields."""

    # The name in Python of each key, in order.
    names: dict[str, str]
    is_renamed: bool = False
    # A Struct's tag under its key, if it has one.
    tag: Json
    # By its name in Python, what makes the value of a field that was left out.
    defaults: dict[str, Callable[[], Any]] = {}


class SchemaBuilder:
    """Writes each named type in place. Only one that contains itself also goes in `$defs`."""

    def __init__(self, rules: InputRules | None = None) -> None:
        self.loading = rules is not None
        self.rules = rules or DEFAULT_RULES
        self._open: set[Hashable] = set()
        self._names: dict[Hashable, str] = {}
        self._definitions: Json = {}

    def inline(self, key: Hashable, name: str, build: Callable[[], Json]) -> Json:
        """Return the schema that `build` makes, or a `$ref` if `key` is already being built."""
        if key in self._open:
            return {"$ref": f"#/$defs/{self._name(key, name)}"}
        self._open.add(key)
        try:
            schema = build()
        finally:
            self._open.remove(key)
        if key in self._names:
            self._definitions[self._names[key]] = schema
        return dict(schema)

    @property
    def at_root(self) -> bool:
        """Whether the type that is being built is the outermost."""
        return len(self._open) == 1

    def embed(self, key: Hashable, schema: Json) -> Json:
        """Return a finished schema for use inside this one, whose root takes over its `$defs`."""
        definitions = schema.get("$defs", {})
        names = {name: self._name((key, name), name) for name in definitions}
        moved = {f"#/$defs/{old}": f"#/$defs/{new}" for old, new in names.items()}
        for old, new in names.items():
            self._definitions[new] = _with_references(definitions[old], moved)
        return {k: v for k, v in _with_references(schema, moved).items() if k != "$defs"}

    def _name(self, key: Hashable, name: str) -> str:
        if key not in self._names:
            taken = name in self._names.values()
            self._names[key] = f"{name}{len(self._names)}" if taken else name
        return self._names[key]

    def finish(self, root: Json) -> Json:
        """Return `root` with the `$defs` that its references need."""
        return {**root, "$defs": self._definitions} if self._definitions else root


def _with_references(node: Any, moved: dict[str, str]) -> Any:
    """Return a copy of `node` in which each `$ref` that is a key of `moved` has its value."""
    if isinstance(node, list):
        return [_with_references(item, moved) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _with_references(item, moved) for key, item in node.items()}
    if isinstance(reference := copy.get("$ref"), str):
        copy["$ref"] = moved.get(reference, reference)
    return copy


def record(properties: Json, required: list[str], others: Json | bool | None) -> Json:
    """Return an object's schema. `others` is its `additionalProperties`, or None for none."""
    schema: Json = {"type": "object", "properties": properties}
    if required:
        schema["required"] = required
    if others is not None:
        schema["additionalProperties"] = True if others == {} else others
    return schema


def fixed_array(members: list[Json], least: int) -> Json:
    """Return the schema of a tuple, of which `least` members are required.

    Hosts that know no `prefixItems` still insist on `items`.
    """
    schema = {"type": "array", "items": any_of(members), "minItems": least}
    if any(member != members[0] for member in members):
        schema["prefixItems"] = members
    return {**schema, "maxItems": len(members)}


def sorted_if_set(values: Any) -> Any:
    """Return a set as a sorted list, and anything else as it is.

    A set's order differs from process to process, and a schema must not.
    """
    return sorted(values, key=str) if isinstance(values, set | frozenset) else values


def choices(values: Iterable[Any]) -> Json:
    """Return the schema that allows only `values`, with one typed `enum` for each kind."""
    by_kind: dict[str, list[Any]] = {}
    for value in as_json(list(sorted_if_set(values))):
        by_kind.setdefault(KINDS[type(value)], []).append(value)
    return any_of(
        NULL if kind == "null" else {"type": kind, "enum": members}
        for kind, members in by_kind.items()
    )


def any_of(schemas: Iterable[Json]) -> Json:
    """Return the union of `schemas`, flattened and without repeats."""
    members: list[Json] = []
    for schema in schemas:
        for member in schema["anyOf"] if list(schema) == ["anyOf"] else [schema]:
            if member not in members:
                members.append(member)
    if not members or {} in members:
        return {}
    return dict(members[0]) if len(members) == 1 else {"anyOf": members}


def without_null(schema: Json) -> Json | None:
    """Return the schema of `X | None` as plain X, or None if it is not such a union.

    Its notes go on top, where clients look.
    """
    if NULL not in schema.get("anyOf", ()):
        return None
    plain = any_of(member for member in schema["anyOf"] if member != NULL)
    return {**plain, **{key: value for key, value in schema.items() if key != "anyOf"}}


def with_default(schema: Json, default: Any) -> Json:
    """Return `schema` with its default, unless that is None or has no JSON form."""
    try:
        shown = as_json(sorted_if_set(default))
    except (TypeError, ValueError):
        return schema
    return schema if shown is None else {**schema, "default": shown}
