"""Walking a JSON Schema: its subschemas, references, keys and kinds."""

from collections.abc import Callable, Iterator
from typing import Any

from ...wire.codec import Json
from .building import HOOKED, KINDS, NOTES, OURS, any_of

ALL_KINDS = frozenset(KINDS.values())

# Keywords whose value is a map of schemas, and those whose value is one schema or a list.
MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
SCHEMAS = (
    *("items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)


def subschemas(
    schema: Any, path: tuple[str, ...] | None = ()
) -> Iterator[tuple[Json, tuple[str, ...] | None]]:
    """Yield every schema in `schema`, with its property path if only `properties` lead to it."""
    if not isinstance(schema, dict):
        return
    yield schema, path
    for keyword, value in schema.items():
        if keyword in MAPS:
            for name, child in value.items():
                direct = keyword == "properties" and path is not None
                yield from subschemas(child, (*(path or ()), name) if direct else None)
        elif keyword in SCHEMAS:
            for child in value if isinstance(value, list) else [value]:
                yield from subschemas(child, None)


def rewrite(schema: Any, change: Callable[[Json], Json]) -> Any:
    """Return a copy of `schema` in which `change` has replaced each schema, innermost first."""
    if isinstance(schema, list):
        return [rewrite(member, change) for member in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in MAPS:
            copy[keyword] = {name: rewrite(child, change) for name, child in value.items()}
        elif keyword in SCHEMAS:
            copy[keyword] = rewrite(value, change)
    return change(copy)


def published(root: Json) -> Json:
    """Return a copy of `root` as clients see it, without our own keywords."""

    def change(schema: Json) -> Json:
        # A hook may return any shape.
        kept = NOTES if HOOKED in schema else schema
        schema = {key: one for key, one in schema.items() if key in kept and OURS not in key}
        if schema.get("additionalProperties") == {}:
            schema["additionalProperties"] = True
        # `list[int] | set[int]` has only one member for a client.
        return {**any_of(schema.pop("anyOf")), **schema} if "anyOf" in schema else schema

    copy: Json = rewrite(root, change)
    definitions = copy.pop("$defs", None)
    is_used = definitions and any("$ref" in one for one, _ in subschemas(copy))
    return {**copy, "$defs": definitions} if is_used else copy


def follow(root: Json, reference: str) -> Any:
    """Return the target of a pointer within `root`. Any other reference gives an empty schema."""
    if reference != "#" and not reference.startswith("#/"):
        return {}
    target: Any = root
    for step in reference.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        target = target.get(key, {}) if isinstance(target, dict) else {}
    return target


def combined_schemas(
    schema: Any, root: Json, seen: tuple[str, ...] = (), *, conditional: bool = False
) -> Iterator[Json]:
    """Yield `schema`, and each that it refers to or combines, or else applies on a condition."""
    if not isinstance(schema, dict):
        return
    yield schema
    parts = [part for keyword in ("allOf", "anyOf", "oneOf") for part in schema.get(keyword, ())]
    if "$ref" in schema and schema["$ref"] not in seen:
        parts, seen = [follow(root, schema["$ref"]), *parts], (*seen, schema["$ref"])
    if conditional:
        parts += [*map(schema.get, ("then", "else")), *schema.get("dependentSchemas", {}).values()]
    for part in parts:
        yield from combined_schemas(part, root, seen, conditional=conditional)


def defaults_of(properties: Json) -> Json:
    """Return the default of each property that has one."""
    return {
        key: member["default"]
        for key, member in properties.items()
        if isinstance(member, dict) and "default" in member
    }


def declared_keys(schema: Any, root: Json) -> Iterator[str]:
    """Yield the properties of an object, including those that it takes from other schemas."""
    for one in combined_schemas(schema, root, conditional=True):
        yield from one.get("properties", ())


def choices_by_case(schema: Json, root: Json) -> dict[str, set[str]]:
    """Return the strings that `schema` offers, by their case-folded form."""
    found: dict[str, set[str]] = {}
    for part in combined_schemas(schema, root):
        for choice in (*part.get("enum", ()), part.get("const")):
            if isinstance(choice, str):
                found.setdefault(choice.casefold(), set()).add(choice)
    return found


def tags_of(schema: Json) -> Json:
    """Return the value of each required property of an object that can have only one."""
    return {
        key: member["enum"][0] if "enum" in member else member["const"]
        for key, member in schema.get("properties", {}).items()
        if key in schema.get("required", ()) and isinstance(member, dict)
        if len(member.get("enum", ())) == 1 or "const" in member
    }


def kinds_of(schema: Any, root: Json, seen: tuple[str, ...] = ()) -> frozenset[str]:
    """Return the kinds of JSON value that `schema` might admit."""
    if not isinstance(schema, dict):
        return ALL_KINDS
    kinds = ALL_KINDS
    if "type" in schema:
        named = {schema["type"]} if isinstance(schema["type"], str) else set(schema["type"])
        kinds &= named | ({"integer"} if "number" in named else set())
    elif "enum" in schema or "const" in schema:
        kinds &= {KINDS.get(type(value)) for value in schema.get("enum", [schema.get("const")])}
    if "$ref" in schema and schema["$ref"] not in seen:
        kinds &= kinds_of(follow(root, schema["$ref"]), root, (*seen, schema["$ref"]))
    for member in schema.get("allOf", ()):
        kinds &= kinds_of(member, root, seen)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        kinds &= {kind for member in members for kind in kinds_of(member, root, seen)}
    return kinds
