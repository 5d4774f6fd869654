"""From a type hint to a JSON Schema that also says what each value is in Python.

This is the only walk over a hint. `input.py` and `output.py` go by the schema that it makes, and
`walk.published` takes our own keywords out of it for clients.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, get_args, get_origin

import msgspec
import msgspec.inspect as mi

from ...wire.codec import Json, drop_none
from ...wire.values import is_text
from ..docstrings import read_class_docstring
from ..interface import Backend, FindBackend, InputRules
from ..json_schema import formats
from ..json_schema.building import (
    BUILD,
    DELEGATE,
    KINDS,
    NULL,
    Builds,
    BuildsRecord,
    SchemaBuilder,
    any_of,
    choices,
    fixed_array,
    record,
    without_null,
)
from ..json_schema.nulls import NO_DEFAULT, handlers_default, optional
from ..json_schema.walk import combined_schemas
from ..markers import is_constraint, meta_keywords
from .annotations import EMPTY, Parameter, fields_of, is_record, unsupported_annotation
from .generics import cached_by_hint, members_of, parts_of, split_notes, unwrapped, with_notes
from .pydantic_hints import PydanticHint, as_meta, flatten_notes, is_their_note

# What JSON has itself, and what travels as a string.
PLAIN: dict[type, Json] = {
    mi.AnyType: {},
    mi.NoneType: NULL,
    mi.BoolType: {"type": "boolean"},
    mi.IntType: {"type": "integer"},
    mi.FloatType: {"type": "number"},
    mi.StrType: {"type": "string"},
}
PARSED: dict[type, Json] = {
    mi.BytesType: formats.BASE64,
    mi.ByteArrayType: formats.BASE64,
    mi.DateType: formats.DATE,
    mi.TimeDeltaType: formats.DURATION,
    mi.UUIDType: formats.UUID_TEXT,
    mi.DecimalType: formats.DECIMAL,
}
# By whether `Meta(tz=)` demands a zone, forbids one, or says nothing.
TIMES = {None: formats.TIME, True: formats.ZONED_TIME, False: formats.LOCAL_TIME}
DATE_TIMES = {None: formats.ANY_DATE_TIME, True: formats.DATE_TIME, False: formats.LOCAL_DATE_TIME}
COLLECTIONS: dict[type, type] = {
    mi.SetType: set,
    mi.FrozenSetType: frozenset,
    mi.VarTupleType: tuple,
}
# msgspec's view of one class. It refuses a constraint that the class cannot have.
_type_info = cached_by_hint(mi.type_info)


def _constraint_keywords(info: mi.Type, schema: Json) -> Json:
    """Return the keywords for the `Meta` constraints on a type. Those on bytes count no text."""
    kind = None if "contentEncoding" in schema else schema["type"]
    applying = [key for key in formats.META if kind in formats.RULES[key][0]]
    return drop_none({key: getattr(info, formats.META[key], None) for key in applying})


def _read_notes(notes: Sequence[Any]) -> tuple[Json, list[Any], list[Any]]:
    """Return the keywords that `notes` add, their constraints, and their rules of pydantic's."""
    keywords: Json = {}
    flat = list(flatten_notes(notes))
    for note in flat:
        keywords.update({"description": note} if is_text(note) else meta_keywords(note))
    return keywords, list(filter(is_constraint, flat)), list(filter(is_their_note, flat))


def _holds_constraint(hint: Any) -> bool:
    is_here = any(map(is_constraint, split_notes(hint)[1]))
    return is_here or any(map(_holds_constraint, parts_of(hint)))


def _is_described(hint: Any) -> bool:
    """Whether a note describes `hint`, or the X of `X | None`."""
    inner, notes = split_notes(hint)
    first, *others = [one for one in members_of(inner) if one is not type(None)] or [inner]
    return "description" in _read_notes(notes if others else [*split_notes(first)[1], *notes])[0]


class HintSchemaBuilder(SchemaBuilder):
    """Builds the schemas of type hints. `rules` is None for a result's."""

    def __init__(self, find_backend: FindBackend, rules: InputRules | None) -> None:
        super().__init__(rules)
        self._find_backend = find_backend

    def build(self, hint: Any, limits: Sequence[Any] = ()) -> Json:
        """Return the schema of `hint`. `limits` are the `Meta` constraints from around it."""
        hint, notes = split_notes(unwrapped(hint))
        if not notes:
            return self._type_schema(hint, limits)
        keywords, own, rules = _read_notes(notes)
        limits = [*own, *limits]
        if not rules:
            return {**self.build(hint, limits), **keywords}
        # pydantic is needed only for what `Meta` cannot say, such as a Decimal's bounds.
        with suppress(TypeError, ValueError):
            return {**self.build(hint, [*limits, *map(as_meta, rules)]), **keywords}
        if limits or _holds_constraint(hint):
            name = type(rules[0]).__name__
            raise TypeError(f"{name} needs pydantic, which would not enforce Meta. Use Field(...)")
        return {**self._type_schema(PydanticHint(with_notes(hint, rules)), ()), **keywords}

    def _type_schema(self, hint: Any, limits: Sequence[Any]) -> Json:
        cls, arguments = get_origin(hint) or hint, get_args(hint)
        if not limits and hint not in (str, int, float, bool):
            if backend := self._find_backend(hint):
                return self._delegated_schema(hint, backend)
            if is_record(cls):
                return self.inline(hint, cls.__name__, lambda: self._record_schema(hint, cls))
            if cls is Literal and all(type(one) in KINDS for one in arguments):
                return choices(arguments)
        if len(members_of(hint)) > 1:
            return self._union_schema(arguments, limits)
        if isinstance(hint, str):
            # Python 3.10 never evaluates the string in `list["Node"]`.
            raise TypeError(f'{hint!r} is text. Quote the whole annotation, as in "list[Node]"')
        bare = with_notes(cls if isinstance(cls, type) else hint, list(limits))
        info = _type_info(bare)
        info = info.type if isinstance(info, mi.Metadata) else info
        if cls is tuple and arguments and arguments[-1] is not ...:
            members = list(map(self.build, arguments))
            return {**fixed_array(members, len(members)), BUILD: Builds(tuple)}
        if isinstance(info, mi.CollectionType):
            schema: Json = {"type": "array", "items": self.build((*arguments, Any)[0])}
            schema |= {BUILD: Builds(COLLECTIONS[type(info)])} if type(info) in COLLECTIONS else {}
        elif isinstance(info, mi.DictType):
            schema = self._dict_schema(*arguments or (Any, Any))
        elif type(info) in PLAIN:
            schema = PLAIN[type(info)]
        else:
            schema = {**self._parsed_schema(info, cls), BUILD: Builds(bare)}
        return {**schema, **_constraint_keywords(info, schema)} if limits else dict(schema)

    def _parsed_schema(self, info: mi.Type, cls: Any) -> Json:
        """Return the schema of a class that msgspec makes of one string or number."""
        if isinstance(info, mi.EnumType):
            return drop_none({**choices(cls), "description": read_class_docstring(cls)[0]})
        if isinstance(info, mi.DateTimeType):
            # A result is given no zone that it lacks, and the format `date-time` demands one.
            return DATE_TIMES[True if info.tz is None and self.loading else info.tz]
        if isinstance(info, mi.TimeType):
            return TIMES[info.tz]
        if type(info) not in PARSED:
            raise TypeError(
                f"{getattr(cls, '__name__', cls)} has no JSON form. "
                "Use a dataclass, a TypedDict or a marshmallow schema"
            )
        return PARSED[type(info)]

    def _union_schema(self, members: Sequence[Any], limits: Sequence[Any]) -> Json:
        literals = [one for one in members if get_origin(one) is Literal]
        if literals[1:]:
            merged: Any = Literal[sum(map(get_args, literals), ())]
            members = [merged, *(one for one in members if one not in literals)]
        # The first member that fits is taken, and a float would take an integer.
        members = sorted(members, key=lambda one: one is float) if int in members else members
        return any_of(
            self.build(one, () if one is type(None) else limits)
            for one in members
            if one is not msgspec.UnsetType
        )

    def _delegated_schema(self, hint: Any, backend: Backend) -> Json:
        """Return the schema that another back end gives to `hint`, with its function for it."""
        own: Json
        if self.loading:
            shape = backend.make_input(hint, replace(self.rules, accepted=None, defaults={}))
            schema, own = shape.schema, {DELEGATE: shape.load}
        else:
            output = backend.make_output(hint)
            schema, own = output.marked, {DELEGATE: output.dump, BUILD: Builds(hint)}
        schema = self.embed(repr(schema.get("$defs")), schema)
        # Whether None is allowed decides whether a parameter is required, so it must stay in sight.
        present = without_null(schema)
        return {**schema, **own} if present is None else any_of([{**present, **own}, NULL])

    def _dict_schema(self, key_hint: Any, value_hint: Any) -> Json:
        schema, keys = record({}, [], self.build(value_hint)), self.build(key_hint)
        if keys and keys.get("type") != "string":
            text: Json = {"type": "string"}
            if keys.get("type") == "integer" and "enum" in keys:
                text["enum"] = list(map(str, keys["enum"]))
            elif keys.get("type") == "integer":
                text["pattern"] = "^(0|-?[1-9][0-9]{0,17})$" if self.loading else "^-?[0-9]+$"
            keys = {**text, BUILD: Builds(key_hint, decoded=keys)}
        return {**schema, "propertyNames": keys} if len(keys) > 1 else schema

    def _record_schema(self, hint: Any, cls: Any) -> Json:
        description, described = read_class_docstring(cls)
        fields = fields_of(hint, described, self.loading)
        config = getattr(cls, "__struct_config__", None)
        tag = {config.tag_field: config.tag} if config and config.tag_field else {}
        if not issubclass(cls, tuple) and not (config and config.array_like):
            return drop_none({**self.fields_schema(cls, fields, tag), "description": description})
        members = [*(choices([one]) for one in tag.values()), *(self.build(f.hint) for f in fields)]
        least = len(tag) + sum(one.default is EMPTY for one in fields)
        names = {one.name: one.name for one in fields}
        return {**fixed_array(members, least), BUILD: BuildsRecord(cls, names=names, tag=tag)}

    def fields_schema(self, cls: type, fields: list[Parameter], tag: Json) -> Json:
        """Return the schema of an object from which `cls` is made with `fields` as keywords."""
        is_renamed = any(field.alias not in (None, field.name) for field in fields)
        builds = BuildsRecord(cls, names={}, is_renamed=is_renamed, tag=tag)
        properties, required = {key: choices([one]) for key, one in tag.items()}, list(tag)
        others: Any = False if self.loading and self.rules.unknown != "exclude" else None
        for field in fields:
            schema, key = self._field_schema(field), field.alias or field.name
            if field.rest:
                others = schema
                continue
            # pydantic's `Field(exclude=True)` is written so.
            if not self.loading and any(o.get("writeOnly") for o in combined_schemas(schema, {})):
                continue
            default, make_default = field.default, field.make_default
            if default is NO_DEFAULT and self.at_root:
                default = handlers_default(field.name, self.rules)
            elif default is EMPTY and self.loading and without_null(schema) is not None:
                default, make_default = None, lambda: None
            if default is EMPTY:
                required.append(key)
            elif self.loading:
                schema = optional(schema, default, self.rules)
            properties[key], builds.names[key] = schema, field.name
            if make_default:
                builds.defaults[field.name] = make_default
        return {**record(properties, required, others), BUILD: builds}

    def _field_schema(self, field: Parameter) -> Json:
        try:
            schema = self.build(field.hint)
        except TypeError as error:
            # A class's own field is named by the parameter that holds it.
            if self._open:
                raise
            raise unsupported_annotation(field.name, error) from None
        # A docstring's description beats that of the type's class, but not a note's.
        if field.description and not _is_described(field.hint):
            schema["description"] = field.description
        return schema
