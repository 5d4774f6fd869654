"""Results declared by a type hint.

msgspec trusts an instance of the declared class, whatever its fields hold. So a result is
converted to a generated Struct with the same fields instead. That checks each field at C speed,
reads dicts and ORM rows as well, and leaves undeclared attributes behind. What the Struct cannot
take goes through `_Dumper`, which knows more of what databases return, and names each fault.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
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

    # A float may be NaN.
    plain_types = (str, int, bool)

    def read(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        schema, builds = node.schema, node.schema.get(BUILD)
        if DELEGATE not in schema and not node.members:
            # The usual cases, in which nothing needs mending.
            if type(value) in (str, int, list) and type(value) in node.types:
                return self._check(value, node, faults)
            if builds and builds.hint is type(value) and node.properties:
                return self._check({**builds.tag, **_get_fields(value, schema)}, node, faults)
        if "null" in node.kinds and self._is_missing(value, node):
            return None
        if DELEGATE not in schema and node.members:
            return self._read_union(self.read, value, node, faults)
        if isinstance(value, Iterator):
            value = once(list, value)
        try:
            if DELEGATE in schema and value is not None:
                return msgspec.Raw(schema[DELEGATE](value))
            value = _plain(value, schema)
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

    def _candidates(self, value: Any, union: Iterable[Node]) -> list[Node]:
        """Return the value's own classes, or else every member, first the one that keeps most."""
        members = [one for one in union if one.schema != NULL]
        # As a dict, an instance of a subclass would give away its other fields.
        records = [one for one in members if one.properties and BUILD in one.schema]
        own = [one for one in records if one.schema[BUILD].hint in type(value).__mro__]
        members = own or members
        if len(members) == 1:
            return members
        return sorted(members, key=lambda one: _fit(value, one), reverse=True)


def _fit(value: Any, member: Node) -> tuple[bool, int, bool]:
    """Rank a union's member by its class, the number of fields that it finds, and its kind."""
    builds = member.schema.get(BUILD)
    is_class = builds is not None and builds.hint is type(value)
    is_kind = type(value) in member.types and DELEGATE not in member.schema
    if member.others and isinstance(value, Mapping):
        return is_class, len(value), is_kind
    return is_class, len(_get_fields(value, member.schema)), is_kind


def _plain(value: Any, schema: Json) -> Any:
    """Return `value` as the kind of JSON that `schema` declares, if it can be that.

    What a list or an object holds is left for its own schema.
    """
    kind, value = schema.get("type"), translated(value)
    if kind not in ("array", "object") or isinstance(value, (str, *BYTES)):
        return _plain_scalar(value, schema)
    value = _read_table(value, kind)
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
    keys = schema.get("properties", names)
    is_mapping, found = isinstance(value, Mapping), {}
    for key in keys:
        name = names.get(key, key)
        item = value.get(key, value.get(name, UNSET)) if is_mapping else getattr(value, name, UNSET)
        # Every sequence has a `count` and an `index`.
        if item is not UNSET and not callable(item):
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


def _read_table(value: Any, wanted: str) -> Any:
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
