"""pydantic's validators and serializers, built from a core schema with a few changes of ours."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

import msgspec
import pydantic
from pydantic import TypeAdapter
from pydantic_core import (
    PydanticCustomError,
    SchemaError,
    SchemaSerializer,
    SchemaValidator,
    core_schema,
)

from ...wire.codec import MAX_DEPTH, Json, encode
from ...wire.values import with_loaded_columns
from ..hints.pydantic_hints import PydanticHint

# The keys of a core schema that hold other schemas, alone or in a list or a map.
CHILDREN = {
    *("schema", "items_schema", "keys_schema", "values_schema", "extras_schema", "steps"),
    *("lax_schema", "strict_schema", "json_schema", "python_schema", "return_schema"),
    *("definitions", "choices", "fields", "computed_fields"),
}
COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")
# The type of the counting member's error, which is no fault of the value.
COUNTED = "mcpflask_counted"
# In bytes read. Where one member fits each level, a byte is read at most once a level.
BASE_BUDGET = 1_000_000
COST_OF_AN_ATTEMPT = 100

_left: ContextVar[int] = ContextVar("mcpflask.pydantic_budget")


@contextmanager
def as_type_error() -> Iterator[None]:
    """Turn pydantic's refusal of a declaration into the TypeError of any other."""
    try:
        yield
    except pydantic.PydanticUndefinedAnnotation as error:
        raise TypeError(f"{error.message}. Define it at module level, above the handler") from None
    except (pydantic.PydanticUserError, SchemaError) as error:
        cause = str(error).partition("\n\n")[0].partition(". Set `arbitrary")[0]
        raise TypeError(f"pydantic cannot describe it: {cause.rstrip('.')}") from None


def adapter_for(declared: Any) -> TypeAdapter[Any]:
    """Return pydantic's adapter for a class or a hint."""
    if tuple(map(int, pydantic.VERSION.split(".")[:2])) < (2, 13):
        raise TypeError(f"pydantic {pydantic.VERSION} is too old. Install pydantic>=2.13")
    adapter = TypeAdapter(declared.hint if isinstance(declared, PydanticHint) else declared)
    adapter.rebuild(raise_errors=True)
    return adapter


def _rewrite(node: Any, change: Callable[[Json, Json], Json], config: Json) -> Any:
    """Return a copy of a core schema in which `change(schema, config)` has replaced each one."""
    if isinstance(node, list | tuple):
        return type(node)(_rewrite(item, change, config) for item in node)
    if not isinstance(node, dict):
        return node
    if not isinstance(node.get("type"), str):
        return {key: _rewrite(item, change, config) for key, item in node.items()}
    config = node.get("config", config)
    inner = {key: _rewrite(node[key], change, config) for key in CHILDREN & node.keys()}
    return change({**node, **inner}, config)


def reads_more(adapter: TypeAdapter[Any]) -> bool:
    """Whether pydantic may take what its JSON Schema refuses, as by trimming a string first."""
    found: list[Any] = []

    def look(schema: Json, config: Json) -> Json:
        found.append(
            schema["type"] == "function-plain"
            or schema.get("strip_whitespace", config.get("str_strip_whitespace"))
            or schema.get("on_error", "raise") != "raise"
            or schema.get("missing")
            or (schema.get("custom_init") and not _is_table(schema))
        )
        return schema

    _rewrite(adapter.core_schema, look, {})
    return any(found)


def make_validator(
    adapter: TypeAdapter[Any], *, fail_fast: bool, counted: bool = False
) -> SchemaValidator:
    """Build a validator. With `fail_fast`, a collection reports only its first wrong item.

    With `counted`, it must run inside a `budget`.
    """

    def change(schema: Json, config: Json) -> Json:
        if fail_fast and schema["type"] in COLLECTIONS:
            schema["fail_fast"] = True
        if counted and schema["type"] == "union":
            schema["choices"] = [COUNTING_MEMBER, *schema["choices"]]
        return _validating_table(schema) if _is_table(schema) else schema

    # What pydantic has built for a nested model would lack our changes.
    return SchemaValidator(_rewrite(adapter.core_schema, change, {}), _use_prebuilt=False)


def make_serializer(adapter: TypeAdapter[Any]) -> SchemaSerializer:
    """Build a serializer that writes durations as we do, and reads expired SQLModel rows."""

    def change(schema: Json, config: Json) -> Json:
        styles = {config.get(key, "iso8601") for key in ("ser_json_temporal", "ser_json_timedelta")}
        usual = styles == {"iso8601"}
        if "serialization" in schema:
            return schema
        if _is_table(schema):
            returns = {key: schema[key] for key in schema if key != "ref"}
            return _written_by(with_loaded_columns, schema, returns)
        if usual and schema["type"] == "timedelta":
            return _written_by(_duration, schema, core_schema.str_schema())
        return schema

    return SchemaSerializer(_rewrite(adapter.core_schema, change, {}), _use_prebuilt=False)


def _written_by(function: Callable[[Any], Any], schema: Json, returns: Any) -> Json:
    serializer = core_schema.plain_serializer_function_ser_schema(function, return_schema=returns)
    return {**schema, "serialization": serializer}


def _duration(value: Any) -> Any:
    """Write a duration in days and seconds. pydantic writes years, which have no one length."""
    return msgspec.to_builtins(value) if type(value) is timedelta else value


def _is_table(schema: Json) -> bool:
    return schema["type"] == "model" and bool(schema["cls"].model_config.get("table"))


class _Columns:
    """What pydantic fills in place of a table model."""

    __slots__ = (
        "__dict__",
        "__pydantic_extra__",
        "__pydantic_fields_set__",
        "__pydantic_private__",
    )
    __pydantic_fields_set__: set[str]


def _validating_table(schema: Json) -> Json:
    """Return a schema that validates a SQLModel table's fields, as its `__init__` does not."""
    cls = schema["cls"]

    def validate(value: Any, handler: Callable[[Any], _Columns]) -> Any:
        if isinstance(value, cls):
            return value
        columns = handler(value)
        row = cls(**vars(columns))
        object.__setattr__(row, "__pydantic_fields_set__", columns.__pydantic_fields_set__)
        return row

    inner = core_schema.model_schema(_Columns, schema["schema"], config=schema.get("config"))
    return dict(core_schema.no_info_wrap_validator_function(validate, inner, ref=schema.get("ref")))


class OverBudgetError(Exception):
    """pydantic was stopped. It is no ValueError, so that no union takes it for a mismatch."""


@contextmanager
def budget(size: int) -> Iterator[None]:
    """Limit the validation of `size` bytes inside the block.

    pydantic tries every member of a recursive union that has no discriminator at every level, so
    200 bytes can take hours. Each is given a first member that never matches, and only counts.
    """
    token = _left.set(BASE_BUDGET + MAX_DEPTH * size)
    try:
        yield
    finally:
        _left.reset(token)


def _count(value: Any) -> Any:
    if isinstance(value, dict | list):
        cost = COST_OF_AN_ATTEMPT
        # The author's own validator may have put objects in it that have no JSON form.
        with suppress(TypeError):
            cost += len(encode(value))
        _left.set(_left.get() - cost)
        if _left.get() < 0:
            raise OverBudgetError
    raise PydanticCustomError(COUNTED, "counted")


COUNTING_MEMBER = core_schema.no_info_plain_validator_function(_count)
