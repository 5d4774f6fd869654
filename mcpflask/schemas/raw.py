"""Arguments and results declared by a raw JSON Schema, which is listed as it is."""

import inspect
import re
import reprlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from copy import deepcopy
from functools import cache, partial
from heapq import nsmallest
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from jsonschema import ValidationError as LibraryError
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from ..wire.codec import Json, as_json, encode
from .interface import (
    MAX_FAULTS,
    Fault,
    Input,
    InputRules,
    Output,
    ValidationError,
    unknown_key_message,
)
from .json_schema.arguments import ArgumentCoercer
from .json_schema.formats import SIZE_BOUNDS, is_multiple
from .json_schema.results import ResultValidator, json_form
from .json_schema.walk import declared_keys, defaults_of, rewrite, subschemas

Errors = Iterable[LibraryError]
Keyword = Callable[[Any, Any, Any, Json], Errors]

# The keywords that read all of a value, and so are skipped for one that is past its bound.
COSTLY = (
    *("pattern", "format", "uniqueItems", "items", "additionalItems", "contains"),
    *("patternProperties", "additionalProperties", "propertyNames"),
    *("unevaluatedItems", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "not", "if"),
)
# What each of these keywords applies to, and the function beside it that finds what is evaluated.
FIND_EVALUATED = {
    "unevaluatedItems": ("array", "find_evaluated_item_indexes_by_schema"),
    "unevaluatedProperties": ("object", "find_evaluated_property_keys_by_schema"),
}
# The library's expression for a URI takes over 100 bytes for each character, so it gets only
# this many. The rest is a path, a query or a fragment.
URI_HEAD = 2000
NOT_IN_URI_TAIL = re.compile(r"[^A-Za-z0-9._~!$&'()*+,;=:@/?#%-]|%(?![0-9A-Fa-f]{2})")

# For one value being validated: the first error, or None, of each reference at each part of it.
verdicts: ContextVar[dict[Hashable, Any] | None] = ContextVar("verdicts")


class RawValidator:
    """Validates values against an author's JSON Schema, which it checks when it is made."""

    def __init__(self, schema: Json) -> None:
        default: Any = None if "$schema" in schema else Draft202012Validator
        dialect = validator_for(schema, default=default)
        if dialect is None:
            raise ValueError(f"the dialect {schema['$schema']!r} is not supported. Use 2020-12.")
        try:
            dialect.check_schema(schema)
        except SchemaError as error:
            raise ValueError(
                f"the schema is not valid at {error.json_path}: {error.message}"
            ) from None
        # An empty registry has no way to retrieve, so no reference is ever fetched.
        registry: Registry[Any] = Registry()
        specification = specification_with(schema.get("$schema", ""), default=DRAFT202012)
        resource = specification.create_resource(schema)
        _check_references(resource, registry.resolver_with_root(resource))
        bounded = bounded_dialect(dialect)
        # At a schema that names its dialect, the library goes back to its own class for it.
        unnamed = rewrite(schema, partial(_without_dialect, schema.get("$schema")))
        self._validator = bounded(unnamed, registry=registry, format_checker=bounded.FORMAT_CHECKER)
        # A dynamic reference that has several resources to choose from depends on the way to it.
        inner = {keyword for one, path in subschemas(schema) for keyword in one if path != ()}
        self._remembers = not ("$id" in inner and inner & {"$dynamicRef", "$recursiveRef"})

    def faults(self, value: Any) -> list[Fault]:
        """Return the faults of `value`, up to one more than a message shows."""
        token = verdicts.set({} if self._remembers else None)
        try:
            return list(islice(self._faults(value), MAX_FAULTS + 1))
        finally:
            verdicts.reset(token)

    def _faults(self, value: Any) -> Iterator[Fault]:
        for error in self._validator.iter_errors(value):
            message = shorten(error.message)
            if any(one.get("writeOnly") for one, _ in subschemas(error.schema)) and error.path:
                # The library's message quotes the value, which is a secret.
                message = f"it breaks the schema's {error.validator!r}"
            if error.validator == "additionalProperties" and isinstance(error.schema, dict):
                message += f" (valid: {', '.join(error.schema.get('properties', ())) or 'none'})"
            yield Fault(f"is not valid: {message}", tuple(error.absolute_path))


def _without_dialect(dialect: str | None, schema: Json) -> Json:
    return {key: value for key, value in schema.items() if (key, value) != ("$schema", dialect)}


def _check_references(resource: Any, resolver: Any) -> None:
    """Raise ValueError if a reference points outside the schema."""
    contents = resource.contents if isinstance(resource.contents, dict) else {}
    for reference in filter(None, map(contents.get, ("$ref", "$dynamicRef"))):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ValueError(
                f"$ref {reference!r} is not in the schema, and is never fetched. Put it in $defs."
            ) from None
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))


def make_input(declared: Any, rules: InputRules) -> Input:
    """Build the Input for a raw JSON Schema."""
    schema, accepted = as_json(declared), rules.accepted
    raw_validator = RawValidator(schema)
    if schema.get("type") != "object":
        raise ValueError('arguments are an object. Give the schema "type": "object".')
    validate = ArgumentCoercer(schema, rules, prune=False)
    defaults = defaults_of(schema.get("properties", {}))
    declared = dict.fromkeys(declared_keys(schema, schema))
    by_pattern = "patternProperties" in schema
    forbids_others = schema.get("additionalProperties") is False and not by_pattern
    valid = declared if forbids_others else declared | dict.fromkeys(sorted(accepted or ()))
    # A handler with `**kwargs` takes what the schema does, unless `unknown=` says otherwise.
    closed = accepted is not None or forbids_others or (rules.unknown and not by_pattern)

    def load(arguments: Json) -> Json:
        unknown_keys = arguments.keys() - valid if closed else set()
        data, _ = validate({key: one for key, one in arguments.items() if key not in unknown_keys})
        faults = raw_validator.faults(data)
        if rules.unknown != "exclude":
            text = unknown_key_message(valid)
            faults += [Fault(text, (key,)) for key in nsmallest(MAX_FAULTS + 1, unknown_keys)]
        if faults:
            raise ValidationError(faults)
        return {**deepcopy(defaults), **data}

    return Input(schema, load, frozenset(declared) or None)


class _Mender(ResultValidator):
    """Mends a result, and leaves the verdict to jsonschema."""

    def enforced(self, schema: Json) -> Json:
        return {"format": schema["format"]} if "format" in schema else {}


def make_output(declared: Any) -> Output:
    """Build the Output for a raw JSON Schema."""
    schema = as_json(declared)
    mend, raw_validator = _Mender(schema, prune=False), RawValidator(schema)

    def dump(value: Any) -> bytes:
        data, _ = mend(json_form(value))
        if faults := raw_validator.faults(data):
            raise ValidationError(faults)
        return encode(data)

    return Output(schema, dump, dump, schema)


@cache
def bounded_dialect(dialect: Any) -> Any:
    """Return a validator class that gives the verdicts of `dialect`, in linear time.

    As it comes, jsonschema lists every error of every member of a union, which doubles the time
    with each level of a recursive one. It compares objects in pairs for `uniqueItems`, searches a
    list for each unevaluated item, and runs a pattern on a string that is past its `maxLength`. Its
    `multipleOf` is in binary, where 19.99 is no multiple of 0.01.
    """
    own: dict[str, Keyword] = {
        "allOf": _all_of,
        "anyOf": partial(_union, wanted=1),
        "oneOf": partial(_union, wanted=2),
        "uniqueItems": _unique_items,
        "multipleOf": _multiple_of,
    }
    keywords = {name: own.get(name, stock) for name, stock in dialect.VALIDATORS.items()}
    for name in keywords.keys() & {"$ref", "$dynamicRef", "$recursiveRef"}:
        keywords[name] = partial(_reference, keywords[name])
    for name in keywords.keys() & FIND_EVALUATED:
        find = getattr(inspect.getmodule(keywords[name]), FIND_EVALUATED[name][1])
        keywords[name] = partial(_unevaluated, FIND_EVALUATED[name][0], find)
    # Before 2019, a bound beside a `$ref` is ignored, so it must not stand in for the reference.
    costly = (*COSTLY, "$ref") if "dependentSchemas" in keywords else COSTLY
    for name in keywords.keys() & costly:
        keywords[name] = partial(_within_bound, keywords[name])
    formats = FormatChecker(())
    for name, (test, raises) in dialect.FORMAT_CHECKER.checkers.items():
        is_uri = name in ("uri", "uri-reference")
        formats.checks(name, raises)(partial(_is_uri, test) if is_uri else test)
    return extend(dialect, keywords, format_checker=formats)  # type: ignore[no-untyped-call]


def _is_past_bound(validator: Any, instance: Any, schema: Any) -> bool:
    bound = SIZE_BOUNDS.get(type(instance))
    applies = isinstance(schema, dict) and bound in schema and bound in validator.VALIDATORS
    return applies and len(instance) > schema[bound]


def _within_bound(
    keyword: Keyword, validator: Any, value: Any, instance: Any, schema: Json
) -> Errors:
    if _is_past_bound(validator, instance, schema):
        return ()
    return keyword(validator, value, instance, schema)


def _all_of(validator: Any, members: list[Any], instance: Any, schema: Json) -> Errors:
    for member in members:
        past = _is_past_bound(validator, instance, member)
        if past and (error := next(validator.descend(instance, member), None)):
            yield error
            return
    for member in members:
        yield from validator.descend(instance, member)


def _union(validator: Any, members: list[Any], instance: Any, schema: Json, wanted: int) -> Errors:
    """Check `anyOf`, which looks for one member that fits, or `oneOf`, which looks for two."""
    fitting = 0
    for member in members:
        fitting += next(validator.descend(instance, member), None) is None
        if fitting == wanted:
            break
    if fitting != 1:
        which = "valid under more than one" if fitting else "not valid under any"
        yield LibraryError(f"{reprlib.repr(instance)} is {which} of the given schemas")


def _reference(stock: Keyword, validator: Any, value: Any, instance: Any, schema: Json) -> Errors:
    children = instance.values() if type(instance) is dict else instance
    # A value with nothing nested in it costs no more to check again than the schema is long.
    nested = type(instance) in (dict, list) and any(type(one) in (dict, list) for one in children)
    errors = stock(validator, value, instance, schema)
    known, key = verdicts.get(), (id(schema), value, id(instance))
    return _remembering(errors, known, key) if nested and known is not None else errors


def _remembering(errors: Errors, known: dict[Hashable, Any], key: Hashable) -> Errors:
    """Yield `errors` the first time, and afterwards only the first of them, at no cost."""
    if key in known:
        if known[key]:
            message, path = known[key]
            yield LibraryError(message, path=path)
        return
    for error in errors:
        # The reader may stop after one.
        known.setdefault(key, (shorten(error.message), tuple(error.path)))
        yield error
    known.setdefault(key, None)


def shorten(message: str) -> str:
    """Cut the middle out of a long message, which is one that quotes a long value."""
    return f"{message[:60]}...{message[-130:]}" if len(message) > 200 else message


def _unevaluated(
    kind: str, find: Any, validator: Any, rest: Any, instance: Any, schema: Json
) -> Errors:
    if validator.is_type(instance, kind):
        evaluated = set(find(validator, instance, schema))
        for key in instance if kind == "object" else range(len(instance)):
            if key not in evaluated and next(validator.descend(instance[key], rest), None):
                yield LibraryError("no part of the schema allows it", path=[key])


def _multiple_of(validator: Any, step: float, instance: Any, schema: Json) -> Errors:
    if validator.is_type(instance, "number") and not is_multiple(instance, step):
        yield LibraryError(f"{instance!r} is not a multiple of {step}")


def _unique_items(validator: Any, unique: bool, instance: Any, schema: Json) -> Errors:
    if unique and type(instance) is list and len(set(map(_canonical, instance))) < len(instance):
        yield LibraryError(f"{reprlib.repr(instance)} has non-unique elements")


def _canonical(value: Any) -> str:
    """Return text that is the same for values that JSON Schema calls equal, such as 1 and 1.0.

    Text, because a client can choose numbers whose hashes all collide.
    """
    if isinstance(value, dict):
        return "{" + ",".join(f"{key!r}:{_canonical(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_canonical, value)) + "]"
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_uri(test: Callable[[Any], Any], instance: Any) -> bool:
    if not isinstance(instance, str) or len(instance) <= URI_HEAD:
        return bool(test(instance))
    # The cut must not fall inside a percent escape.
    cut = escape if (escape := instance.find("%", URI_HEAD - 2, URI_HEAD)) >= 0 else URI_HEAD
    tail_fits = not NOT_IN_URI_TAIL.search(instance, cut) and instance.count("#") <= 1
    return tail_fits and bool(test(instance[:cut]))
