"""Arguments and results declared with pydantic. We coerce them, and pydantic validates them."""

from contextlib import nullcontext, suppress
from itertools import zip_longest
from typing import Any

import msgspec
import pydantic
from pydantic_core import PydanticSerializationError

from ...wire.codec import Json, as_json, encode, short_repr
from ..interface import (
    MAX_FAULTS,
    Fault,
    Input,
    InputRules,
    Output,
    ValidationError,
    unknown_key_message,
    with_other_faults,
)
from ..json_schema.arguments import ArgumentCoercer, Screen
from ..json_schema.results import ResultValidator, checked_type, refuse_repeated
from ..json_schema.validator import Node
from ..json_schema.walk import published, rewrite, subschemas
from .core import (
    COUNTED,
    OverBudgetError,
    adapter_for,
    as_type_error,
    budget,
    make_serializer,
    make_validator,
    reads_more,
)
from .schema import ALIASES, ANY_KIND, field_keys, marked_schema, with_aliases

# pydantic keeps every error, at about a kilobyte each. Past this many bytes of input, each list
# reports only its first wrong item.
LARGE = 10_000
UNKNOWN = unknown_key_message(()).partition("(")[0]
# By the type of pydantic's error, where its own message does not say as much.
TEXTS = {
    "missing": "is required",
    "greater_than": "must be more than {gt}, not {value}",
    "greater_than_equal": "must be at least {ge}, not {value}",
    "less_than": "must be less than {lt}, not {value}",
    "less_than_equal": "must be at most {le}, not {value}",
    "value_error": "is not valid: {error}",
}
# An author's message may repeat a huge value.
MAX_MESSAGE = 500


class _Coercer(ArgumentCoercer):
    """A coercer that leaves to the author's own validators what they may be there to read."""

    def read(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        if ANY_KIND not in node.schema:
            return super().read(value, node, faults)
        found: list[Fault] = []
        value = super().read(value, node, found)
        faults.extend(fault for fault in found if fault.text.startswith(UNKNOWN))
        return value

    def enforced(self, schema: Json) -> Json:
        # pydantic would read "20260301" as seconds since 1970.
        return {"format": schema["format"]} if schema.get("format") in ("date", "date-time") else {}


@as_type_error()
def make_input(declared: Any, rules: InputRules) -> Input:
    """Build the Input for a model, or for a hint that is pydantic's to load."""
    adapter = adapter_for(declared)
    marked = marked_schema(adapter, rules)
    coercer = _Coercer(rewrite(marked, with_aliases), rules)
    has_hooks = any(one.keys() & {ANY_KIND, ALIASES} for one, _ in subschemas(marked))
    coerce = coercer if has_hooks or reads_more(adapter) else Screen(coercer)
    recursive = "$defs" in marked
    thorough = make_validator(adapter, fail_fast=False, counted=recursive)
    bounded = make_validator(adapter, fail_fast=True, counted=recursive)

    def validate(data: Any) -> tuple[Any, list[Fault]]:
        # As JSON, because a strict model takes a date or a tuple in no other form.
        text = encode(data)
        validator = bounded if len(text) > LARGE else thorough
        try:
            with budget(len(text)) if recursive else nullcontext():
                return validator.validate_json(text, by_name=True), []
        except OverBudgetError:
            return None, [Fault("is nested too deeply to be checked")]
        except pydantic.ValidationError as error:
            return None, coercer.without_secrets(faults_of(error, data))

    def load(value: Any) -> Any:
        data, faults = coerce(value)
        if faults:
            raise with_other_faults(faults, lambda: validate(data)[1])
        loaded, faults = validate(data)
        if faults:
            raise ValidationError(faults)
        return loaded

    fields = getattr(declared, "__pydantic_fields__", {})
    keys = {name: field_keys(name, field, loading=True)[0] for name, field in fields.items()}
    completers = {
        keys[name]: note.extra["complete"]
        for name, field in fields.items()
        for note in field.metadata
        if "complete" in (getattr(note, "extra", None) or ())
    }
    renamed = {key: name for name, key in keys.items()}
    return Input(published(marked), load, None, completers, renamed)


@as_type_error()
def make_output(declared: Any) -> Output:
    """Build the Output for a model, or for a hint that is pydantic's to dump.

    pydantic trusts an instance, and some of what it writes breaks its own schema: null for NaN, or
    for a `str = None`. So msgspec checks the JSON against a type made from that schema, at C speed.
    What fails there goes through the Validator, which mends it or names the fault.
    """
    adapter = adapter_for(declared)
    marked = marked_schema(adapter, None)
    schema = published(marked)
    validator, serializer = make_validator(adapter, fail_fast=True), make_serializer(adapter)
    checked = checked_type(schema)
    check = None if checked is None else msgspec.json.Decoder(checked).decode
    redump = ResultValidator(marked).dump
    names = {key for one, _ in subschemas(schema) for key in one.get("properties", ())}

    def dump(value: Any) -> bytes:
        refuse_repeated(value[0] if type(value) is list and value else value, names)
        try:
            # An instance passes as it is. A dict or a row becomes one.
            valid = validator.validate_python(value, from_attributes=True, by_name=True)
        except pydantic.ValidationError as error:
            raise ValidationError(faults_of(error, value)) from None
        if check:
            with suppress(PydanticSerializationError, msgspec.DecodeError):
                data = serializer.to_json(valid, by_alias=True, warnings="error", fallback=as_json)
                check(data)
                return data
        try:
            data = serializer.to_json(valid, by_alias=True, warnings=False, fallback=as_json)
            plain = msgspec.json.decode(data)
        except (PydanticSerializationError, msgspec.DecodeError) as error:
            raise ValidationError([Fault(f"has no JSON form: {error}")]) from None
        return redump(plain)

    return Output(schema or None, dump, redump, marked)


def faults_of(error: pydantic.ValidationError, data: Any) -> list[Fault]:
    """Return the faults that pydantic found in `data`, up to one more than a message shows."""
    faults: list[Fault] = []
    for detail in error.errors(include_url=False):
        if detail["type"] == COUNTED:
            continue
        path = _path(detail["loc"], data, detail["type"] == "missing")
        # Each member of a union may find the same.
        if (fault := Fault(_text(detail), path)) not in faults:
            faults.append(fault)
        if len(faults) > MAX_FAULTS:
            break
    return faults


def _text(detail: Any) -> str:
    text = f"is not valid: {detail['msg']}"
    # An author's own error may have one of these types without the context, or any input.
    with suppress(KeyError, TypeError):
        template = TEXTS[detail["type"]]
        value = short_repr(detail["input"]) if "{value}" in template else None
        text = template.format_map({**detail.get("ctx", {}), "value": value})
    return text if len(text) <= MAX_MESSAGE else f"{text[:MAX_MESSAGE]}..."


def _path(location: tuple[str | int, ...], data: Any, missing: bool) -> tuple[str | int, ...]:
    """Return the steps of `location` that lead into `data`. The others name members of unions."""
    path: list[str | int] = []
    for step, following in zip_longest(location, location[1:]):
        if isinstance(data, dict) and step in data:
            # In {"type": "text", "text": ...}, the tag is also a key.
            is_leaf = not isinstance(data[step], dict | list)
            found = not (following and step in data.values() and (following in data or is_leaf))
        else:
            found = isinstance(data, list) and isinstance(step, int) and step < len(data)
        if found:
            data = data[step]
        if found or (missing and following is None):
            path.append(step)
    return tuple(path)
