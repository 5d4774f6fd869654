"""A schema of an OpenAPI document, of version 2, 3.0 or 3.1, as a JSON Schema that hosts accept."""

import math
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from ...schemas.interface import InputRules
from ...schemas.json_schema.building import (
    KINDS,
    NULL,
    any_of,
    choices,
    fixed_array,
    record,
    with_default,
)
from ...schemas.json_schema.walk import follow
from ...wire.codec import Json, as_json, encode

# The keywords that mean the same in JSON Schema, by the kind of value that they speak of.
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
CONSTRAINTS = {
    "string": ("minLength", "maxLength", "pattern"),
    "integer": BOUNDS,
    "number": BOUNDS,
    "array": ("minItems", "maxItems", "uniqueItems"),
    "object": ("minProperties", "maxProperties"),
}
# The formats that are published. OpenAPI's own, such as "password", are left out.
FORMATS = {"date", "date-time", "time", "duration", "email", "ipv4", "ipv6", "uri", "uuid"}
# OpenAPI 3.0 has no null type, so apispec puts this beside a nested model that may be None.
NULL_IN_3_0 = {"type": "object", "nullable": True}
# A model that a tool uses again is written once, in `$defs`, if it has more bytes than this.
LARGE_MODEL = 300
# Choices of more bytes, such as all time zones, are left to the view. Three are shown.
LARGE_ENUM = 4000
# Models nested deeper take any value. In a large document every model leads to every other.
MAX_DEPTH = 8
UNIONS = ("oneOf", "anyOf", "discriminator")
# A document is written by hand. A keyword whose value has another type is passed over.
LISTS = ("allOf", "anyOf", "oneOf", "prefixItems", "examples", "parameters", "servers", "consumes")
MAPS = ("properties", "content", "encoding", "responses", "headers", "variables", "mapping")
TYPES: dict[str, Any] = {
    **dict.fromkeys(LISTS, list | tuple),
    **dict.fromkeys(MAPS, Mapping),
    **dict.fromkeys(("$ref", "in", "style", "collectionFormat", "format", "pattern"), str),
    "type": str | list,
    "name": str | int,
    "enum": list | tuple | range | Set,
}


def tidy(node: Any) -> Json:
    """Return a copy of an object of the document, with only its well-typed keywords."""
    pairs = node.items() if isinstance(node, Mapping) else ()
    return {key: value for key, value in pairs if isinstance(value, TYPES.get(key, object))}


def resolve(document: Json, node: Any, seen: tuple[str, ...] = ()) -> Json:
    """Return `node`, with what its `$ref` and its `allOf` stand for written into it.

    A reference that dangles, leaves the document or leads back to itself stands for nothing.
    """
    own = node = tidy(node)
    if "$ref" not in node and "allOf" not in node:
        return own
    bases = [resolve(document, one, seen) for one in node.get("allOf", ())]
    if len(bases) > 1 or "properties" in node:
        # A subtype does not take over its siblings from its base.
        for base in (one for one in bases if "discriminator" in one):
            for key in UNIONS:
                base.pop(key, None)
    if (reference := node.get("$ref")) and reference not in seen:
        target = resolve(document, follow(document, unquote(reference)), (*seen, reference))
        bases.insert(0, {**target, "x-reference": reference})
    own = {key: value for key, value in node.items() if key not in ("$ref", "allOf")}
    merged: Json = {}
    for part in [*bases, own]:
        for key, value in part.items():
            if key == "properties":
                value = {**merged.get(key, {}), **value}
            elif key == "required" and isinstance(value, list):
                value = [*required_keys(merged), *value]
            merged[key] = value
    return merged


def with_subtypes(document: Json, node: Json) -> Json:
    """Return a resolved object that has the fields of all its subtypes, if it has any.

    A field is required only if every subtype requires it. The view checks the combination.
    """
    subtypes = [resolve(document, one) for one in _subtypes(document, node)]
    if not any(one.get("properties") for one in [node, *subtypes]) or not subtypes:
        return node
    if any(one.get("type", "object") != "object" for one in subtypes):
        return node
    variants: dict[str, list[Any]] = {}
    for one in [node, *subtypes]:
        for key, member in one.get("properties", {}).items():
            if member not in variants.setdefault(key, []):
                variants[key].append(member)
    always = set.intersection(*(set(required_keys(one)) for one in subtypes))
    return {
        **{key: value for key, value in node.items() if key not in UNIONS},
        "properties": {k: v[0] if len(v) == 1 else {"anyOf": v} for k, v in variants.items()},
        "required": [*required_keys(node), *always],
    }


def _subtypes(document: Json, node: Json) -> list[Any]:
    listed = node.get("oneOf") or node.get("anyOf")
    if listed or not node.get("discriminator"):
        return list(listed or ())
    home = "#/definitions" if "swagger" in document else "#/components/schemas"
    if mapped := [str(one) for one in tidy(node["discriminator"]).get("mapping", {}).values()]:
        return [{"$ref": one if "/" in one else f"{home}/{one}"} for one in mapped]
    base = {"$ref": node.get("x-reference")}
    return [one for one in follow(document, home).values() if base in tidy(one).get("allOf", ())]


def required_keys(node: Json) -> list[str]:
    """Return the required properties. A parameter of OpenAPI 2 has a boolean under that key."""
    required = node.get("required")
    return [str(key) for key in required] if isinstance(required, list) else []


class SchemaConverter:
    """Converts the schemas of one document, for the arguments of one tool."""

    def __init__(self, document: Json, rules: InputRules) -> None:
        self._document = document
        self._rules = rules
        # Each model by its reference, or None while it is being converted.
        self._models: dict[str, Json | None] = {}
        # The name in `$defs` of each model that is referred to there.
        self._names: dict[str, str] = {}

    def finish(self, root: Json) -> Json:
        """Return `root` with the `$defs` of its recursive and its repeated models."""
        definitions = {name: self._models[key] for key, name in self._names.items()}
        return {**root, "$defs": definitions} if definitions else root

    def writable(self, node: Json) -> Json:
        """Return the properties of a resolved object that a request may have."""
        return {
            str(name): member
            for name, member in node.get("properties", {}).items()
            if not resolve(self._document, member).get("readOnly")
        }

    def convert(self, node: Any) -> Json:
        """Return `node` with its references inlined, and only JSON Schema's keywords."""
        node = tidy(node)
        # Before 3.1 a `$ref` can have no other keyword beside it, so it is put in an `allOf`.
        inner = tidy(node["allOf"][0]) if len(node.get("allOf", ())) == 1 else node
        if "$ref" in inner and "properties" not in node:
            schema = self._convert_model(inner["$ref"])
        else:
            node = resolve(self._document, node)
            schema = self._convert_kinds(node)
        if node.get("nullable") or node.get("x-nullable"):
            schema = any_of([schema, NULL])
        if node.get("description"):
            schema["description"] = str(node["description"])
        examples = [node["example"]] if "example" in node else node.get("examples")
        if examples:
            with suppress(TypeError, ValueError):
                schema["examples"] = as_json(examples)
        return with_default(schema, node.get("default"))

    def _convert_model(self, reference: str) -> Json:
        if reference not in self._models:
            node = resolve(self._document, {"$ref": reference})
            if list(self._models.values()).count(None) >= MAX_DEPTH:
                return {}
            self._models[reference] = None
            model = self._models[reference] = self.convert(node)
            if reference not in self._names:
                return dict(model)
        elif (known := self._models[reference]) is not None and len(encode(known)) <= LARGE_MODEL:
            return dict(known)
        name = "".join(filter(str.isalnum, unquote(reference).rpartition("/")[2]))
        if name in self._names.values():
            name += str(len(self._names))
        return {"$ref": f"#/$defs/{self._names.setdefault(reference, name)}"}

    def _convert_kinds(self, node: Json) -> Json:
        if "properties" in node:
            node = with_subtypes(self._document, node)
        if members := node.get("anyOf") or node.get("oneOf"):
            return any_of(NULL if one == NULL_IN_3_0 else self.convert(one) for one in members)
        implied = "object" if "properties" in node else "array" if "items" in node else ()
        named = node.get("type", implied)
        kinds = [named] if isinstance(named, str) else list(named)
        allowed = [node["const"]] if "const" in node else node.get("enum", ())
        # YAML reads `[on, off]` and `[1, 2]` as other values than the strings that were meant.
        is_misread = kinds == ["string"] and any(isinstance(one, int | float) for one in allowed)
        if allowed and not is_misread:
            # Choices with no JSON form are left to the view.
            with suppress(TypeError, ValueError):
                listed = choices(allowed)
                if "enum" in listed and len(encode(listed)) > LARGE_ENUM:
                    listed = {"type": listed["type"], "examples": listed["enum"][:3]}
                return any_of([listed, *([NULL] if "null" in kinds else [])])
        return any_of(self._convert_kind(node, kind) for kind in kinds if kind in KINDS.values())

    def _convert_kind(self, node: Json, kind: str) -> Json:
        schema: Json = {"type": kind}
        if kind == "object":
            properties = {name: self.convert(one) for name, one in self.writable(node).items()}
            required = [key for key in properties if key in required_keys(node)]
            schema = record(properties, required, self.others(node))
        elif kind == "array" and (members := node.get("prefixItems")):
            schema = fixed_array([self.convert(member) for member in members], len(members))
        elif kind == "array":
            schema["items"] = self.convert(node.get("items"))
        elif kind == "string" and node.get("format") in FORMATS:
            schema["format"] = node["format"]
        return {**schema, **_constraints(node, kind)}

    def others(self, node: Json) -> Json | bool | None:
        """Return the `additionalProperties` to publish for a resolved object."""
        others = node.get("additionalProperties", not node.get("properties"))
        if isinstance(others, Mapping):
            return self.convert(others) or True
        return True if others else None if self._rules.unknown == "exclude" else False


def _constraints(node: Json, kind: str) -> Json:
    """Return the constraints on `kind`, less those that are malformed, which hosts would refuse."""
    found = {key: node[key] for key in CONSTRAINTS.get(kind, ()) if key in node}
    # Before 3.1 the exclusive keywords are flags on the inclusive ones.
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if found.get(flag) is True:
            found[flag] = found.pop(bound, None)
    # A Decimal field has bounds of that type, which JSON would write as strings.
    found = {key: float(one) if isinstance(one, Decimal) else one for key, one in found.items()}
    return {key: one for key, one in found.items() if _is_constraint(key, one)}


def _is_constraint(key: str, value: Any) -> bool:
    if key == "pattern":
        with suppress(re.error):
            return bool(re.compile(value))
        return False
    if key == "uniqueItems" or isinstance(value, bool):
        return key == "uniqueItems" and value is True
    if key in BOUNDS:
        is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        return is_number and (key != "multipleOf" or value > 0)
    return isinstance(value, int) and value >= (1 if key.startswith("min") else 0)
