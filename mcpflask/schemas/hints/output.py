"""Results declared by a type hint.

msgspec trusts an instance of the declared class, whatever its fields hold. So a result is
converted to a generated Struct with the same fields instead. That checks each field at C speed,
reads dicts and ORM rows as well, and leaves undeclared attributes behind. What the Struct cannot
take goes through `_Dumper`, which knows more of what databases return, and names each fault.
"""

import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from enum import Flag
from itertools import islice
from math import isfinite
from types import BuiltinMethodType, MethodType
from typing import Any

import msgspec
from msgspec import UNSET

from ...wire.codec import Json, encode, encode_data
from ...wire.values import SCALARS, pandas_class, plain_array, repeated_columns, translated
from ..interface import Fault, FindBackend, Output, ValidationError
from ..json_schema.building import BUILD, DELEGATE, NULL, BuildsRecord
from ..json_schema.coercion import once
from ..json_schema.formats import DECIMAL
from ..json_schema.results import ResultValidator, checked_type, json_form, refuse_repeated
from ..json_schema.validator import Node
from ..json_schema.walk import published, subschemas
from .schema import HintSchemaBuilder

BYTES = (bytes, bytearray, memoryview)
METHODS = frozenset({BuiltinMethodType, MethodType})


def hint_output(hint: Any, find_backend: FindBackend) -> Output:
    """Build the Output for a type hint."""
    builder = HintSchemaBuilder(find_backend, None)
    root = builder.finish(builder.build(hint))
    checked, dumper = checked_type(root), _Dumper(root)
    parts = [one for one, _ in subschemas(root)]
    has_decimal = any(one.get("pattern") == DECIMAL["pattern"] for one in parts)
    write = encode_data if any(map(_is_free, parts)) else encode

    def dump(value: Any) -> bytes:
        with suppress(Exception):
            if checked is not None and not _would_be_misread(value):
                data = write(msgspec.convert(value, checked, from_attributes=True))
                if not has_decimal or not (b"NaN" in data or b"Infinity" in data):
                    return data
        return encode(dumper.load(value))

    return Output(published(root) or None, dump, ResultValidator(root).dump, root)


def _is_free(schema: Json) -> bool:
    """Whether `schema` may hold any data, such as a dataclass with excluded fields."""
    return schema.keys().isdisjoint({"type", "anyOf"}) or schema.get("additionalProperties") is True


def _would_be_misread(value: Any) -> bool:
    """Whether `value` holds what msgspec reads wrongly, going by the first item of each list.

    It takes a Series' own `name` or `size` for a field, and one of two columns of one name.
    """
    if "pandas" not in sys.modules and "sqlalchemy" not in sys.modules:
        return False
    for _ in range(4):
        if type(value) is dict:
            return any(map(_would_be_misread, islice(value.values(), 20)))
        if type(value) not in (list, tuple) or not value:
            break
        value = value[0]
    if type(value) in SCALARS or hasattr(value, "__dataclass_fields__"):
        return False
    return pandas_class(value) in ("Series", "DataFrame") or bool(repeated_columns(value))


class _Dumper(ResultValidator):
    """Reads Python's objects, rows and tables, and takes of each only what is declared."""

    def plain_types(self, node: Node) -> set[type]:
        """Add the declared class of a value such as a date, and leave out what may be NaN."""
        if DELEGATE in node.schema:
            return set()
        if node.members:
            return set().union(*(one.plain for one in node.members))
        plain, builds = super().plain_types(node), node.schema.get(BUILD)
        is_scalar = node.kinds.isdisjoint({"object", "array"})
        if builds and is_scalar and isinstance(builds.hint, type):
            plain |= set() if issubclass(builds.hint, Flag) else {builds.hint}
        return plain - {float, Decimal}

    def read(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        """Take the usual values, which need no mending, to their steps at once."""
        cls, builds = type(value), node.schema.get(BUILD)
        if cls in node.plain:
            return value
        if node.members or DELEGATE in node.schema:
            return self._read_any(value, node, faults)
        if builds and builds.hint is cls and node.properties:
            value = _get_fields(value, node.schema)
            value = builds.tag | value if builds.tag else value
        elif cls is Decimal and node.is_decimal and value.is_finite():
            return value
        elif not ("items" in node.schema if cls is list else _is_json_scalar(value, node)):
            return self._read_any(value, node, faults)
        for step in node.steps[type(value)]:
            value = step(value, faults)
        return value

    def _read_table(self, rows: list[Any], node: Node) -> Iterable[Any] | None:
        # A row may have a renamed field under its name in Python.
        is_renamed = getattr(node.schema.get(BUILD), "is_renamed", False)
        return None if is_renamed else super()._read_table(rows, node)

    def _read_any(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        """Read a value of any class, as a union's member, by another back end, or as plain data."""
        # A proxy, such as `current_user`, passes for an iterator and for much else.
        if hasattr(type(value), "_get_current_object"):
            return self.read(value._get_current_object(), node, faults)
        if "null" in node.kinds and self._is_missing(value, node):
            return None
        if hasattr(type(value), "__next__"):
            value = once(list, value)
        if DELEGATE not in node.schema and node.members:
            dumps: dict[Node, bytes] = {}
            members = _candidates(value, node, dumps)
            # A second dump would find any generator in the value spent.
            if members and members[0] in dumps:
                return msgspec.Raw(dumps[members[0]])
            return self._read_union(value, node, members, self.read, faults)
        try:
            if DELEGATE in node.schema and value is not None:
                return msgspec.Raw(node.schema[DELEGATE](value))
            value = _plain(value, node.schema)
        except ValidationError as error:
            faults += error.faults
            return value
        return super().read(value, node, faults)

    def _is_missing(self, value: Any, node: Node) -> bool:
        if isinstance(value, Decimal):
            return not value.is_finite()
        is_numpy = hasattr(type(value), "ndim") and value.ndim == 0
        if isinstance(value, float) or is_numpy or pandas_class(value) in ("NAType", "NaTType"):
            return encode(value) == b"null"
        return super()._is_missing(value, node)


def _is_json_scalar(value: Any, node: Node) -> bool:
    """Whether `value` is a scalar that JSON has, and is of one of the node's kinds."""
    is_json = isfinite(value) if type(value) is float else type(value) in SCALARS
    return is_json and type(value) in node.types


def _candidates(value: Any, union: Node, dumps: dict[Node, bytes]) -> list[Node]:
    """Return the members of a union that a result may be read as, the best first.

    What another back end has made of the value on the way is put in `dumps`.
    """
    members = [one for one in union.members if one.schema != NULL]
    # As a dict, an instance of a subclass would give away its other fields.
    members = [one for one in members if _is_instance(value, one)] or members
    if len(members) == 1:
        return members
    members = [one for one in members if _is_instance(value, one) or _has_tag(value, one)]
    # So would any other object that was meant for a record, and has a wrong field.
    if not isinstance(value, Mapping) and any(_has_required(value, one) for one in members):
        members = [one for one in members if one.properties or not one.others]
    # A list of plain dicts would always rank first, and undo the filter of a member before it.
    has_dict_rows = type(value) is list and value and isinstance(value[0], Mapping)
    if has_dict_rows and any(one.item.others and not one.item.properties for one in members):
        return members
    return sorted(members, key=lambda one: _fit(value, one, dumps), reverse=True)


def _is_instance(value: Any, member: Node) -> bool:
    builds = member.schema.get(BUILD)
    return bool(member.properties) and builds is not None and builds.hint in type(value).__mro__


def _has_tag(value: Any, member: Node) -> bool:
    """Whether `value` has the tag of a Struct that is sent as an object. None is ever guessed."""
    tag = getattr(member.schema.get(BUILD), "tag", {}) if member.properties else {}
    return not tag or tag.items() <= _get_fields(value, member.schema).items()


def _has_required(value: Any, member: Node) -> bool:
    found = _get_fields(value, member.schema)
    return bool(found) and found.keys() >= member.required


def _fit(value: Any, member: Node, dumps: dict[Node, bytes]) -> tuple[int, int, bool]:
    """Rank a union's member by its class, the number of fields that it finds, and its kind."""
    schema = member.schema
    if DELEGATE in schema:
        # Only the other back end knows which attributes its keys stand for.
        with suppress(Exception):
            dumps[member] = schema[DELEGATE](value)
            return _kinship(value, member), _count_keys(msgspec.json.decode(dumps[member])), False
        return -1, 0, False
    if member.members:
        return max(_fit(value, one, dumps) for one in member.members)
    if "items" in schema and type(value) is list and value:
        return _fit(value[0], member.item, dumps)
    found = value if member.others and isinstance(value, Mapping) else _get_fields(value, schema)
    return _kinship(value, member), len(found), type(value) in member.types


def _kinship(value: Any, member: Node) -> int:
    """Return 2 for the member's own class, 1 for a subclass of it or of its scalar, or else 0."""
    hint = getattr(member.schema.get(BUILD), "hint", None)
    if hint is None:
        return 2 if type(value) in member.plain else isinstance(value, tuple(member.plain))
    return 2 if hint is type(value) else hint in type(value).__mro__


def _count_keys(data: Any) -> int:
    """Return the number of keys of an object, or of the first one in a list."""
    if type(data) is list and data:
        return _count_keys(data[0])
    return len(data) if type(data) is dict else 0


def _plain(value: Any, schema: Json) -> Any:
    """Return `value` as the kind of JSON that `schema` declares, if it can be that.

    What a list or an object holds is left for its own schema.
    """
    kind, value = schema.get("type"), translated(value)
    if kind not in ("array", "object") or isinstance(value, (str, *BYTES)):
        return _plain_scalar(value, schema)
    value = _plain_table(value, kind)
    if kind == "array" and isinstance(value, Iterable) and not isinstance(value, Mapping):
        return list(value)
    if isinstance(builds := schema.get(BUILD), BuildsRecord):
        refuse_repeated(value, builds.names.values())
        found = _get_fields(value, schema)
        if kind == "object" and (found or isinstance(value, Mapping)):
            return {**builds.tag, **found}
        if kind == "array" and found.keys() == builds.names.keys():
            return [*builds.tag.values(), *found.values()]
    elif kind == "object" and isinstance(value, Mapping):
        refuse_repeated(value, value)
        return {_plain_key(key): item for key, item in value.items()}
    return json_form(value)


def _get_fields(value: Any, schema: Json) -> Json:
    """Return those of a record's fields that a mapping or an object has, by their keys."""
    names = getattr(schema.get(BUILD), "names", {})
    is_mapping, found = hasattr(value, "keys") and isinstance(value, Mapping), {}
    for key in schema.get("properties", names):
        name = names.get(key, key)
        item = value.get(key, value.get(name, UNSET)) if is_mapping else getattr(value, name, UNSET)
        # Every sequence has a `count` and an `index`.
        if item is not UNSET and type(item) not in METHODS:
            found[key] = item
    return found


def _plain_key(key: Any) -> Any:
    return key if type(key) is str else next(iter(json_form({key: None})))


def _plain_scalar(value: Any, schema: Json) -> Any:
    """Return a database's value as the declared kind."""
    kind = schema.get("type")
    # SQLite and MySQL have no booleans but these.
    if kind == "boolean" and type(value) is int and value in (0, 1):
        return bool(value)
    # SQL's SUM and AVG give a Decimal, whatever the column holds.
    if kind in ("integer", "number") and isinstance(value, Decimal) and value.is_finite():
        return int(value) if kind == "integer" and value == int(value) else json_form(float(value))
    # Encoded, they would pass for a string: their base64.
    if kind == "string" and "contentEncoding" not in schema and isinstance(value, BYTES):
        raise ValidationError([Fault("has bytes where a string is declared. Decode them")])
    if schema.get("format") == "date":
        # pandas has no other way to hold a date than as its midnight.
        moment = plain_array(value) if hasattr(type(value), "tolist") else value
        is_moment = isinstance(moment, datetime) and pandas_class(moment) != "NaTType"
        value = moment.date() if is_moment and moment.time() == time() else value
    return json_form(value)


def _plain_table(value: Any, wanted: str) -> Any:
    """Return a Series as its labelled values, and a DataFrame as its rows, if that is `wanted`."""
    kind = pandas_class(value)
    if kind == "DataFrame" and wanted == "array":
        # Row numbers say nothing, but any other labels are data, as those of `describe()` are.
        index = value.index
        numbered = index.dtype.kind in "iu" and index.name is None
        if not numbered and not all(name in value for name in index.names):
            value = value.reset_index()
        refuse_repeated(value, value.columns)
        return value.to_dict("records")
    if kind not in ("Series", "DataFrame") or wanted != "object":
        return value
    # With a label that repeats, a dict would lose values.
    return dict(value.items()) if value.keys().is_unique else list(value.items())
