"""Checking a result against its schema, and cutting it down to what that declares.

`checked_type` lets msgspec pass a result that needs no mending, at C speed. Any other goes through
the `ResultValidator`.
"""

import sys
from collections.abc import Collection
from datetime import date, datetime
from enum import Flag
from functools import partial
from typing import Annotated, Any, Literal, Union
from uuid import UUID

import msgspec
import msgspec.inspect

from ...wire.codec import Json, encode, encode_data
from ...wire.values import repeated_columns
from ..interface import Fault, ValidationError
from . import formats
from .building import BUILD, DELEGATE, HOOKED, KINDS, MASK, NULL, BuildsRecord
from .coercion import describe_kinds
from .validator import ABSENT, Node, Step, Validator, run
from .walk import combined_schemas

NOT_FINITE = frozenset({"NaN", "-NaN", "sNaN", "-sNaN", "Infinity", "-Infinity"})
TYPES = {kind: cls for cls, kind in KINDS.items()}
FORMAT_TYPES = {
    "date-time": Annotated[datetime, msgspec.Meta(tz=True)],
    "date": date,
    "uuid": UUID,
    "email": Annotated[str, msgspec.Meta(pattern=rf"^{formats.EMAIL}\Z")],
    "uri": Annotated[str, msgspec.Meta(pattern=rf"^{formats.URI}\Z")],
}


def refuse_repeated(row: Any, wanted: Collection[Any]) -> None:
    """Raise ValidationError if a row or a table has several columns of one `wanted` name."""
    for name in repeated_columns(row):
        if name in wanted:
            raise ValidationError([Fault(f"has several columns named {name!r}. Give each a label")])


def json_form(value: Any) -> Any:
    """Return a handler's value as plain JSON data, or raise ValidationError."""
    try:
        return msgspec.json.decode(encode_data(value))
    except (TypeError, ValueError) as error:
        raise ValidationError([Fault(f"has no JSON form: {error}")]) from None
    except RecursionError:
        raise ValidationError([Fault("contains itself")]) from None


class ResultValidator(Validator):
    """Mends a result's JSON data where there is one way to, and checks it."""

    writes = True

    def dump(self, value: Any) -> bytes:
        """Return a result as JSON that fits the schema, or raise ValidationError."""
        return encode(self.load(json_form(value)))

    def plain_types(self, node: Node) -> set[type]:
        """Add None, which in a result stands for nothing else."""
        return super().plain_types(node) | (node.types & {type(None)})

    def steps(self, node: Node, cls: type) -> list[Step]:
        """Mask a secret, read a NaN as null where that is allowed, and look for an envelope."""
        steps = super().steps(node, cls)
        if _is_masked(node):
            return [_mask]
        if cls is str and node.is_decimal and "null" in node.kinds:
            return [partial(_run_if_finite, steps)]
        is_hooked = cls is dict and HOOKED in node.schema
        return [partial(_refuse_envelope, node), *steps] if is_hooked else steps

    def _is_missing(self, value: Any, node: Node) -> bool:
        """Whether `value` is None, NaN or infinity."""
        return value is None or (node.is_decimal and type(value) is str and value in NOT_FINITE)

    def _read_optional(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        return ABSENT if "null" not in node.kinds and self._is_missing(value, node) else value

    def _refuse(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        if _is_masked(node):
            return _mask(value, faults)
        if value is not None or "number" not in node.kinds:
            return super()._refuse(value, node, faults)
        # JSON has written NaN and infinity as null before a result gets here.
        faults.append(Fault(f"must be {describe_kinds(node.kinds)}, not null, NaN or infinity"))
        return value


def _is_masked(node: Node) -> bool:
    return any(MASK in one.schema for one in (node, *node.members))


def _mask(value: Any, faults: list[Fault]) -> str | None:
    return None if value is None else "**********"


def _run_if_finite(steps: list[Step], text: str, faults: list[Fault]) -> Any:
    return None if text in NOT_FINITE else run(steps, text, faults)


def _refuse_envelope(node: Node, value: Json, faults: list[Fault]) -> Json:
    if value and value.keys().isdisjoint(node.properties):
        text = f"has no field of {node.schema[HOOKED]}, whose post_dump hook may have wrapped it"
        faults.append(Fault(f"{text}. Give output= a schema that declares the envelope"))
    return value


def checked_type(schema: Json) -> Any:
    """Return the type by which msgspec takes only what fits `schema`, or None if there is none.

    A schema that was made from hints gives a type for Python's objects, and any other for JSON.
    """
    try:
        found = _type(schema)
        # This refuses a union whose members msgspec cannot tell apart, and a misplaced constraint.
        msgspec.inspect.type_info(found)
    except (TypeError, ValueError):
        return None
    return found


def _type(schema: Any, tag_key: str | None = None) -> Any:
    if not isinstance(schema, dict):
        return Any
    kind, builds = schema.get("type"), schema.get(BUILD)
    if schema.keys() & {"$ref", "allOf", "oneOf", "const", DELEGATE} or isinstance(kind, list):
        raise TypeError("msgspec has no such type")
    is_flag = builds and isinstance(builds.hint, type) and issubclass(builds.hint, Flag)
    if is_flag or (builds and builds.decoded not in (None, {"type": "integer"})):
        raise TypeError("msgspec would take more than the schema does")
    if builds and kind not in ("object", "array"):
        return builds.hint
    if schema.get("pattern") == formats.ANY_DATE_TIME["pattern"]:
        return datetime
    if "prefixItems" in schema and not isinstance(builds, BuildsRecord):
        return tuple[tuple(map(_type, schema["prefixItems"]))]  # type: ignore[misc]
    limits = {name: schema[key] for key, name in formats.META.items() if key in schema}
    if kind == "number":
        # JSON writes NaN and infinity as null, which a plain float's schema does not allow.
        limits.setdefault("gt" if "gt" in limits else "ge", -sys.float_info.max)
        limits.setdefault("lt" if "lt" in limits else "le", sys.float_info.max)
    found = _unconstrained(schema, tag_key)
    return Annotated[found, msgspec.Meta(**limits)] if limits else found


def _unconstrained(schema: Json, tag_key: str | None) -> Any:
    kind, builds = schema.get("type"), schema.get(BUILD)
    if schema.get("anyOf") == [{"type": "number"}, NULL]:
        return float | None
    if members := schema.get("anyOf"):
        has_tuple = any("prefixItems" in one for one in combined_schemas(schema, {}))
        if has_tuple and not (len(members) == 2 and NULL in members):
            raise TypeError("msgspec crashes the process on a tuple beside a number with bounds")
        tag_key = _tag_key([one for one in members if one.get("properties")])
        return Union[tuple(_type(one, tag_key) for one in members)]  # noqa: UP007
    if "enum" in schema:
        return Literal[tuple(schema["enum"])]
    if isinstance(builds, BuildsRecord) and (builds.tag or not schema.get("properties")):
        raise TypeError("msgspec would not find a tag or a tuple's fields as attributes")
    if kind == "array":
        return list[_type(schema.get("items"))]  # type: ignore[misc]
    if kind == "object" and schema.get("properties"):
        return _struct(schema, tag_key)
    if kind == "object":
        keys, values = schema.get("propertyNames"), schema.get("additionalProperties")
        return dict[_type(keys), _type(values)]  # type: ignore[misc]
    return FORMAT_TYPES.get(schema.get("format", "")) or TYPES.get(kind or "", Any)


def _struct(schema: Json, tag_key: str | None) -> Any:
    properties, builds = schema["properties"], schema.get(BUILD)
    # A Struct that requires nothing would take the attributes of any object at all.
    required = schema.get("required") or list(properties if builds else ())[:1]
    fields: list[tuple[str, Any, Any]] = []
    for key in [key for key in properties if key != tag_key]:
        name = builds.names[key] if builds else ""
        # A TypedDict's key may be any string.
        if not name.isidentifier() or name.startswith("__"):
            name = f"field_{len(fields)}_"
        # A default is never checked against its type, so an absent field stays absent.
        default = msgspec.NODEFAULT if key in required else msgspec.UNSET
        fields.append((name, _type(properties[key]), msgspec.field(name=key, default=default)))
    return msgspec.defstruct(
        "Checked",
        fields,
        kw_only=True,
        # It lives only until it is encoded, so the garbage collector need not track it.
        gc=False,
        # JSON is sent as it is, so an undeclared key is left to the Validator, which drops it.
        forbid_unknown_fields=not builds and not schema.get("additionalProperties"),
        tag_field=tag_key,
        tag=properties[tag_key]["enum"][0] if tag_key else None,
    )


def _tag_key(records: list[Json]) -> str | None:
    """Return the key of JSON that has one value in each of several records, if there is one."""
    for key in records[0]["properties"] if records[1:] and BUILD not in records[0] else ():
        if all(len(one["properties"].get(key, {}).get("enum", ())) == 1 for one in records):
            return str(key)
    return None
