"""Finding what is pydantic's in a type hint, without importing pydantic."""

import dataclasses
import sys
from collections.abc import Iterable, Iterator
from enum import Enum
from pathlib import PurePath
from typing import Any, get_origin

import msgspec

from ...wire.codec import drop_none
from .generics import parts_of, split_notes

LIBRARIES = ("pydantic", "pydantic_core", "annotated_types")
# The classes of annotated_types whose one field is named as the argument of `Meta` is.
LIKE_META = ("Gt", "Ge", "Lt", "Le", "MinLen", "MaxLen", "MultipleOf")


class PydanticHint(msgspec.Struct):
    """A hint that is pydantic's to load and dump because of its notes, such as a validator."""

    hint: Any


def package_of(cls: Any) -> str:
    """Return the name of the top-level package that defines a class or a function."""
    return (getattr(cls, "__module__", None) or "").partition(".")[0]


def is_field(value: Any) -> bool:
    """Whether `value` is what pydantic's `Field(...)` returns."""
    module = sys.modules.get("pydantic.fields")
    return module is not None and isinstance(value, module.FieldInfo)


def is_their_note(note: Any) -> bool:
    """Whether a note in `Annotated` is one of pydantic's or annotated_types'."""
    in_library = any(package_of(cls) in LIBRARIES for cls in type(note).__mro__)
    return in_library or hasattr(note, "__get_pydantic_core_schema__")


def _is_their_class(hint: Any) -> bool:
    cls = get_origin(hint) or hint
    if not isinstance(cls, type) or issubclass(cls, Enum | msgspec.Struct):
        return False
    if dataclasses.is_dataclass(cls):
        has_fields = any(is_field(field.default) for field in dataclasses.fields(cls))
        return has_fields or hasattr(cls, "__pydantic_validator__")
    return hasattr(cls, "__get_pydantic_core_schema__")


def _holds_their_class(hint: Any) -> bool:
    return _is_their_class(hint) or any(map(_holds_their_class, parts_of(hint)))


def _is_all_theirs(hint: Any) -> bool:
    """Whether pydantic can take all of `hint`: it has no record, marker or other schema of ours."""
    inner, notes = split_notes(hint)
    if notes:
        return all(map(is_their_note, notes)) and _is_all_theirs(inner)
    if _is_their_class(hint):
        return True
    cls = get_origin(hint) or hint
    if isinstance(cls, type) and package_of(cls) not in sys.stdlib_module_names:
        return issubclass(cls, Enum | PurePath)
    return all(map(_is_all_theirs, parts_of(hint)))


def is_pydantic(declared: Any) -> bool:
    """Whether a declaration is wholly pydantic's, as a model or a list of models is."""
    if "pydantic" not in sys.modules:
        return False
    return isinstance(declared, PydanticHint) or (
        _holds_their_class(declared) and _is_all_theirs(declared)
    )


def flatten_notes(notes: Iterable[Any]) -> Iterator[Any]:
    """Yield `notes`, with the single rules of a `Field` or a group, and a `Meta` for its texts."""
    for note in notes:
        if getattr(note, "__is_annotated_types_grouped_metadata__", False):
            yield from flatten_notes(note)
        elif is_field(note):
            yield from flatten_notes(note.metadata)
            make_field, extra = sys.modules["pydantic.fields"].Field, note.json_schema_extra
            if note.discriminator is not None:
                yield make_field(discriminator=note.discriminator)
            if callable(extra):
                yield make_field(json_schema_extra=extra)
            keywords = {
                "title": note.title,
                "description": note.description,
                "examples": note.examples,
                "writeOnly": True if note.exclude else None,
                "deprecated": True if note.deprecated else None,
                **(extra if isinstance(extra, dict) else {}),
            }
            yield msgspec.Meta(extra_json_schema=drop_none(keywords))
        else:
            yield note


def as_meta(rule: Any) -> msgspec.Meta:
    """Return a constraint of annotated_types as a `Meta`, or raise TypeError."""
    if type(rule).__name__ not in LIKE_META:
        raise TypeError("Meta has no such constraint")
    return msgspec.Meta(**dataclasses.asdict(rule))
