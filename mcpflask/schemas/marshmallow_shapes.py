"""Arguments and results declared by the app's own marshmallow schemas."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from marshmallow import Schema, ValidationError

from ..wire.codec import Json
from .conform import Conformer, dumper
from .field_schema import FieldSchemas, hooks
from .interface import MAX_FAULTS, Fault, Input, Misfit, Output, Unknown


def marshmallow_input(schema: Schema, unknown: Unknown | None) -> Input:
    if schema.many:
        raise TypeError("arguments are an object, not a list. Nest the many=True schema in a field.")
    schemas = FieldSchemas(loading=True, unknown=unknown)
    root = schemas.finish(schemas.of(schema, many=False))
    # Constraints are marshmallow's to check: after its hooks, and in the author's words.
    conform = Conformer(root, loading=True, thorough=False, prune=unknown == "exclude")

    def load(arguments: Json) -> Any:
        data, faults = conform(arguments)
        if faults:
            raise Misfit(faults + _other_faults(schema, data, faults))
        try:
            return schema.load(data)
        except ValidationError as error:
            raise Misfit(list(faults_of(error.messages))) from None

    loaded = schema.load_fields.items()
    names = frozenset((field.attribute or name).partition(".")[0] for name, field in loaded)
    completers = {
        field.data_key or name: field.metadata["complete"]
        for name, field in loaded
        if "complete" in field.metadata
    }
    return Input(root, load, None if hooks(schema, "post_load") else names, completers)


def _other_faults(schema: Schema, data: Any, known: list[Fault]) -> list[Fault]:
    """What marshmallow has to add, so that one message holds every fault."""
    if len(known) <= MAX_FAULTS:
        # The author's hooks were not written for values of the wrong kind, and may raise.
        with suppress(Exception):
            return [
                fault
                for fault in faults_of(schema.validate(data))
                if not any(fault.path[: len(other.path)] == other.path for other in known)
            ]
    return []


def faults_of(messages: Any, path: tuple[str | int, ...] = ()) -> Iterator[Fault]:
    if isinstance(messages, dict):
        for key, inner in messages.items():
            step = key if isinstance(key, int) else str(key)
            yield from faults_of(inner, path if key == "_schema" else (*path, step))
    elif isinstance(messages, list | tuple):
        for inner in messages:
            yield from faults_of(inner, path)
    elif messages == "Missing data for required field.":
        yield Fault("is required", path)
    else:
        yield Fault(f"is not valid: {messages}", path)


def marshmallow_output(schema: Schema) -> Output:
    schemas = FieldSchemas(loading=False)
    root = schemas.finish(schemas.of(schema, schema.many))
    redump = dumper(Conformer(root, loading=False))

    def dump(value: Any) -> bytes:
        # marshmallow finds none of its fields on these, and would dump an empty object.
        if isinstance(value, str | int | float | None) or (type(value) is list and not schema.many):
            cause = f"is a {type(value).__name__}, which {type(schema).__name__} cannot dump"
            raise Misfit([Fault(cause + (" without many=True" if type(value) is list else ""))])
        return redump(schema.dump(value))

    return Output(root or None, dump, redump)
