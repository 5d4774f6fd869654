"""Arguments and results declared by the app's own marshmallow schemas."""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from itertools import islice
from typing import Any

import marshmallow
from marshmallow import EXCLUDE, INCLUDE, Schema, fields, missing, validate

from ..wire.codec import Json, drop_none
from .interface import (
    MAX_FAULTS,
    Fault,
    Input,
    InputRules,
    Output,
    ValidationError,
    faults_in_messages,
    with_other_faults,
)
from .json_schema import formats
from .json_schema.arguments import ArgumentCoercer, Screen
from .json_schema.building import (
    HEADER,
    HOOKED,
    NULL,
    SchemaBuilder,
    any_of,
    choices,
    fixed_array,
    record,
    sorted_if_set,
)
from .json_schema.nulls import NO_DEFAULT, UNSHOWN, handlers_default, optional
from .json_schema.patterns import anchored
from .json_schema.results import ResultValidator, refuse_repeated
from .json_schema.walk import kinds_of, published, subschemas

# The first row that a field is an instance of. Any other field may hold anything.
SIMPLE: list[tuple[Any, Json]] = [
    (fields.UUID, formats.UUID_TEXT),
    (fields.String | fields.IP | fields.IPInterface, {"type": "string"}),
    (fields.Boolean, {"type": "boolean"}),
    (fields.Decimal, formats.DECIMAL),
    (fields.Integer, {"type": "integer"}),
    (fields.Number, {"type": "number"}),
]
LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}
BOUNDS = {
    "minimum": "At least",
    "maximum": "At most",
    "exclusiveMinimum": "More than",
    "exclusiveMaximum": "Less than",
}
SCALAR = {"type": ["string", "number", "boolean", "null"]}
METADATA = ("title", "description", "examples", "deprecated", HEADER)


def has_hook(schema: Schema, tag: str) -> bool:
    """Whether `schema` has a hook of the kind `tag`, such as "post_dump"."""
    # Before 3.22, a hook is filed under its tag and whether it takes a whole list.
    hooks: Any = schema._hooks
    return any(map(hooks.get, (tag, (tag, False), (tag, True))))


def is_overridden(method: Any) -> bool:
    """Whether a field's method is the author's own, and not marshmallow's."""
    return not method.__module__.startswith("marshmallow")


class MarshmallowSchemaBuilder(SchemaBuilder):
    """Builds the JSON Schema of what a marshmallow schema loads, or dumps if `rules` is None."""

    def __init__(self, rules: InputRules | None) -> None:
        super().__init__(rules)
        # Whether loading may take what the JSON Schema does not, as a `pre_load` hook can.
        self.loads_more = False

    def build(self, schema: Schema, many: bool, unknown: str | None = None) -> Json:
        """Return the JSON Schema of `schema`. `unknown` is a Nested field's own policy."""
        key = (type(schema), tuple(schema.fields))
        one = self.inline(key, type(schema).__name__, lambda: self._record_schema(schema, unknown))
        found = {"type": "array", "items": one} if many else one
        return {**found, HOOKED: one[HOOKED]} if HOOKED in one else found

    def _record_schema(self, schema: Schema, unknown: str | None) -> Json:
        properties: Json = {}
        required = []
        self.loads_more |= has_hook(schema, "pre_load")
        for name, field in (schema.load_fields if self.loading else schema.dump_fields).items():
            key = field.data_key or name
            needed = field.required and not self._is_partial(schema, name)
            member = self._field_schema(field)
            # `partial=` reaches into nested schemas, which are published as they are declared.
            self.loads_more |= bool(schema.partial) and any(
                "required" in inner for inner, _ in subschemas(member)
            )
            if self.loading and not needed:
                member = optional(member, self._default(schema, name, field), self.rules)
            properties[key] = member
            required += [key] * needed
        if not self.loading and has_hook(schema, "post_dump"):
            # The hook may have left a field out, or written it in another way.
            loose = {key: SCALAR if _is_scalar(one) else one for key, one in properties.items()}
            return {**record(loose, [], None), HOOKED: type(schema).__name__}
        policy = self.rules.unknown or unknown or schema.unknown
        others = {EXCLUDE: None, INCLUDE: True}.get(policy, False) if self.loading else None
        return record(properties, required, others)

    def _default(self, schema: Schema, name: str, field: Any) -> Any:
        """Return what a field that was left out becomes."""
        default = field.load_default
        if default is missing or self._is_partial(schema, name):
            parameter = field.attribute or name
            return handlers_default(parameter, self.rules) if self.at_root else NO_DEFAULT
        return UNSHOWN if callable(default) else _serialised(field, sorted_if_set(default))

    def _is_partial(self, schema: Schema, name: str) -> bool:
        """Whether `partial=` lets the field be left out."""
        return self.loading and (schema.partial is True or name in (schema.partial or ()))

    def _field_schema(self, field: Any) -> Json:
        schema = dict(self._type_schema(field))
        self.loads_more |= any(getattr(field, hook, None) for hook in ("pre_load", "post_load"))
        self.loads_more |= bool(schema) and is_overridden(field._deserialize)
        # Validators do not run on dump, so a result's schema must not promise what they say.
        for validator in _flatten(field.validators) if self.loading else ():
            schema = _merge(schema, _validator_keywords(validator, field, schema))
        if field.allow_none:
            schema = any_of([schema, NULL])
        notes = {key.replace("_", "-"): value for key, value in field.metadata.items()}
        return _merge(schema, {key: notes[key] for key in METADATA if key in notes})

    def _type_schema(self, field: Any) -> Json:
        if not self.loading and is_overridden(field._serialize):
            # The author's own field may write anything, whichever field it extends.
            return {}
        if isinstance(field, fields.Pluck):
            one = self._field_schema(field.schema.fields[field.field_name])
            return {"type": "array", "items": one} if field.many else one
        if isinstance(field, fields.Nested):
            return self.build(field.schema, field.many or field.schema.many, field.unknown)
        if isinstance(field, fields.List):
            return {"type": "array", "items": self._field_schema(field.inner)}
        if isinstance(field, fields.Tuple):
            members = [self._field_schema(member) for member in field.tuple_fields]
            return fixed_array(members, len(members))
        if isinstance(field, fields.Mapping):
            return self._dict_schema(field)
        if isinstance(field, fields.Enum):
            return choices(_serialised(field, member) for member in field.enum)
        if isinstance(field, fields.DateTime | fields.Date | fields.Time):
            return self._temporal_schema(field)
        if isinstance(field, fields.TimeDelta):
            # marshmallow 3 reads whole units, unless it is told otherwise.
            kind = "integer" if getattr(field, "serialization_type", None) is int else "number"
            return {"type": kind, "description": f"In {field.precision}."}
        if getattr(field, "as_string", False) and not (
            self.loading or isinstance(field, fields.Decimal)
        ):
            return {"type": "string"}
        return next((schema for kind, schema in SIMPLE if isinstance(field, kind)), {})

    def _dict_schema(self, field: Any) -> Json:
        schema = record({}, [], self._field_schema(field.value_field) if field.value_field else {})
        keys = self._field_schema(field.key_field) if field.key_field and self.loading else {}
        if keys.get("type") == "integer":
            keys = {"type": "string", "pattern": "^-?[0-9]{1,18}$"}
        if keys.get("type") == "string" and len(keys) > 1:
            schema["propertyNames"] = keys
        return schema

    def _temporal_schema(self, field: Any) -> Json:
        style = field.format or "iso"
        if style.startswith("timestamp"):
            return {"type": "number", "minimum": 0, "description": f"A Unix {style}."}
        if not style.startswith("iso"):
            return {"type": "string", "description": f"In the format {style}."}
        if isinstance(field, fields.Date):
            return formats.DATE
        if isinstance(field, fields.Time):
            # marshmallow 3 drops the zone of a time that it loads.
            return formats.LOCAL_TIME if self.loading else formats.TIME
        local = isinstance(field, fields.NaiveDateTime) and field.timezone is None
        if not self.loading:
            return formats.ANY_DATE_TIME
        return formats.LOCAL_DATE_TIME if local else formats.DATE_TIME


def _merge(schema: Json, more: Json) -> Json:
    """Merge two schemas, and join their descriptions.

    A description may hold a rule that no keyword can, so a second one adds to it.
    """
    merged = {**schema, **more}
    if "description" in schema and "description" in more:
        merged["description"] = f"{more['description']} {schema['description']}"
    return merged


def _is_scalar(schema: Json) -> bool:
    return "$ref" not in schema and kinds_of(schema, {}).isdisjoint({"array", "object"})


def _serialised(field: Any, value: Any) -> Any:
    """Return a default or a choice as clients write it.

    Authors give either that or the loaded form.
    """
    if isinstance(value, Enum) and not isinstance(field, fields.Enum):
        value = value.value
    try:
        return field._serialize(value, None, None)
    except Exception:
        return value


def _choices(field: Any, values: Any) -> Json:
    return choices(_serialised(field, one) for one in sorted_if_set(values) if one is not None)


def _flatten(validators: Any) -> Iterator[Any]:
    """Yield each validator, with those inside an `And` in its place."""
    for validator in validators:
        if isinstance(validator, validate.And):
            yield from _flatten(validator.validators)
        else:
            yield validator


def _validator_keywords(validator: Any, field: Any, schema: Json) -> Json:
    """Return the JSON Schema keywords that say what a marshmallow validator checks."""
    kind = schema.get("type")
    if isinstance(validator, validate.ContainsOnly):
        return {"items": choices(validator.choices)} if kind == "array" else {}
    if isinstance(validator, validate.ContainsNoneOf):
        barred = {"not": choices(validator.iterable)}
        return {"items": {**schema["items"], **barred}} if kind == "array" else {}
    if isinstance(validator, validate.OneOf):
        return _choices(field, validator.choices)
    if isinstance(validator, validate.Equal):
        return choices([_serialised(field, validator.comparable)])
    if isinstance(validator, validate.Range):
        return _range_keywords(validator, kind)
    if isinstance(validator, validate.Length) and kind in LENGTHS:
        exact = validator.equal
        low, high = (validator.min, validator.max) if exact is None else (exact, exact)
        return drop_none({f"min{LENGTHS[kind]}": low, f"max{LENGTHS[kind]}": high})
    if isinstance(validator, validate.Regexp) and kind == "string":
        # A schema's pattern has no flags.
        has_flags = validator.regex.flags != re.UNICODE
        return {} if has_flags else {"pattern": anchored(str(validator.regex.pattern))}
    if isinstance(validator, validate.NoneOf) and kind:
        return {"not": _choices(field, validator.iterable)}
    if isinstance(validator, validate.Email):
        return {"format": "email"}
    if isinstance(validator, validate.URL) and not validator.relative:
        return {"format": "uri"}
    return {}


def _range_keywords(validator: validate.Range, kind: str | None) -> Json:
    bounds = drop_none(
        {
            "minimum" if validator.min_inclusive else "exclusiveMinimum": validator.min,
            "maximum" if validator.max_inclusive else "exclusiveMaximum": validator.max,
        }
    )
    numbers = all(isinstance(bound, int | float | Decimal) for bound in bounds.values())
    if kind in ("integer", "number") and numbers:
        return {key: n if isinstance(n, int) else float(n) for key, n in bounds.items()}
    # No keyword bounds a date or a decimal string, but the model can still be told.
    return {"description": " ".join(f"{BOUNDS[key]} {bound}." for key, bound in bounds.items())}


def make_input(declared: Any, rules: InputRules) -> Input:
    """Build the Input for a marshmallow schema, or for its class."""
    schema = declared() if isinstance(declared, type) else declared
    if schema.many:
        raise TypeError(
            "arguments are an object, not a list. Nest the many=True schema in a field."
        )
    builder = MarshmallowSchemaBuilder(rules)
    root = builder.finish(builder.build(schema, many=False))
    # Constraints are marshmallow's to check: after its hooks, and in the author's words.
    coercer = ArgumentCoercer(root, rules, prune=rules.unknown == "exclude")
    coerce = coercer if builder.loads_more else Screen(coercer)

    def load(arguments: Json) -> Any:
        data, faults = coerce(arguments)
        if faults:
            raise with_other_faults(faults, lambda: faults_in_messages(schema.validate(data)))
        try:
            return schema.load(data)
        except marshmallow.ValidationError as error:
            found = islice(faults_in_messages(error.messages), MAX_FAULTS + 1)
            raise ValidationError(list(found)) from None

    loaded = schema.load_fields.items()
    names = frozenset((field.attribute or name).partition(".")[0] for name, field in loaded)
    completers = {
        field.data_key or name: field.metadata["complete"]
        for name, field in loaded
        if "complete" in field.metadata
    }
    renamed = {field.data_key or name: field.attribute or name for name, field in loaded}
    known = None if has_hook(schema, "post_load") else names
    return Input(published(root), load, known, completers, renamed)


def make_output(declared: Any) -> Output:
    """Build the Output for a marshmallow schema, or for its class."""
    schema = declared() if isinstance(declared, type) else declared
    builder = MarshmallowSchemaBuilder(None)
    marked = builder.finish(builder.build(schema, schema.many))
    listed = published(marked)
    encode = ResultValidator(listed).dump
    # A hook may be there to unwrap anything at all.
    checks_value = not has_hook(schema, "pre_dump")

    def dump(value: Any) -> bytes:
        return encode(schema.dump(_dumpable(schema, value) if checks_value else value))

    return Output(listed or None, dump, ResultValidator(marked).dump, marked)


def _dumpable(schema: Schema, value: Any) -> Any:
    """Return `value`, or raise ValidationError if marshmallow would make empty objects of it."""
    name = type(schema).__name__
    is_rows = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    if schema.many and not is_rows:
        raise ValidationError([Fault(f"is a {type(value).__name__}, but {name} has many=True")])
    if isinstance(value, list) and not schema.many:
        raise ValidationError([Fault(f"is a list, which {name} cannot dump without many=True")])
    rows = list(value) if schema.many else [value]
    for row in rows:
        if not _has_fields(schema, row):
            raise ValidationError([Fault(f"is a {type(row).__name__}, which {name} cannot dump")])
    if rows:
        refuse_repeated(rows[0], [one.attribute or key for key, one in schema.dump_fields.items()])
    return rows if schema.many else value


def _has_fields(schema: Schema, row: Any) -> bool:
    """Whether `row` is a mapping, or an object with any of the schema's fields."""
    if isinstance(row, Mapping):
        return True
    return not isinstance(row, str | bytes | int | float | None) and any(
        isinstance(field, fields.Method | fields.Function | fields.Constant)
        or field.get_value(row, name, accessor=schema.get_attribute) is not missing
        for name, field in schema.dump_fields.items()
    )
