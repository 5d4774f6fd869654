"""One pass over a value beside its published schema, which mends it and lists every fault.

msgspec stops at the first fault, marshmallow reads 7.9 as 7, and neither decodes a list that was
sent as a string. All three kinds of shape therefore go through this pass, compiled at registration.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any

from ..wire.codec import MAX_DEPTH, Json, as_json, encode, show
from .constraints import Constraint, constraints
from .formats import Format, format_of, is_decimal
from .generated import KINDS, NoneIfAbsent
from .interface import MAX_FAULTS, Fault, Misfit
from .mend import describe, mend
from .walk import follow, kinds_of

# Gives the mended value. A value with a fault comes back as it was.
Check = Callable[[Any, list[Fault]], Any]

NOT_FINITE = ("NaN", "-NaN", "sNaN", "Infinity", "-Infinity")


@dataclass
class Conformer:
    root: Json
    # Arguments are mended as models send them, results as databases give them.
    loading: bool
    # False leaves all but kinds and unknown keys to the author's own validator.
    thorough: bool = True
    # Drop undeclared keys from objects that say nothing about them.
    prune: bool = False
    _references: dict[str, Check] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._check = self._compile(self.root)

    def __call__(self, value: Any) -> tuple[Any, list[Fault]]:
        faults: list[Fault] = []
        try:
            return self._check(value, faults), faults
        except RecursionError:
            # JSON inside strings inside JSON can go deeper than any one message may.
            return {}, [Fault(f"is nested more than {MAX_DEPTH} levels deep")]

    def _compile(self, schema: Any) -> Check:
        if not isinstance(schema, dict) or not schema:
            return _unchanged
        kinds = kinds_of(schema, self.root)
        steps = {kind: self._steps(schema, kind) for kind in kinds}
        by_type = {python: steps[kind] for python, kind in KINDS.items() if kind in steps}
        decimal = any(map(is_decimal, [schema, *schema.get("anyOf", ())]))
        may_blank = decimal and "null" in kinds and not self.loading

        def check(value: Any, faults: list[Fault]) -> Any:
            if type(value) not in by_type:
                if decimal and type(value) in (int, float):
                    mended = str(value)
                else:
                    mended = mend(value, kinds) if self.loading or type(value) is float else value
                if type(mended) not in by_type:
                    faults.append(Fault(f"must be {describe(kinds)}, not {show(value)}"))
                    return value
                value = mended
            elif may_blank and value in NOT_FINITE:
                return None
            for step in by_type[type(value)]:
                value = step(value, faults)
            return value

        return check

    def _steps(self, schema: Json, kind: str) -> list[Check]:
        steps: list[Check] = []
        if kind == "object" and ("properties" in schema or "additionalProperties" in schema):
            steps.append(self._object(schema))
        if kind == "array" and ("items" in schema or "prefixItems" in schema):
            steps.append(self._array(schema))
        if "$ref" in schema:
            steps.append(self._reference(schema["$ref"]))
        steps.extend(self._narrowed(member, kind) for member in schema.get("allOf", ()))
        if members := schema.get("anyOf") or schema.get("oneOf"):
            steps.append(self._union(members, kind))
        form = format_of(schema) if kind == "string" else None
        if form and (self.thorough or not self.loading):
            steps.append(_formatted(form, form.read if self.loading else form.write))
        if self.thorough:
            steps.extend(map(_constrained, constraints(schema, kind)))
        return steps

    def _narrowed(self, schema: Any, kind: str) -> Check:
        """The check of `schema` for a value whose kind is settled."""
        steps = self._steps(schema, kind) if isinstance(schema, dict) else []

        def check(value: Any, faults: list[Fault]) -> Any:
            for step in steps:
                value = step(value, faults)
            return value

        return check

    def _reference(self, reference: str) -> Check:
        if reference not in self._references:
            self._references[reference] = _unchanged
            self._references[reference] = self._compile(follow(self.root, reference))
        return lambda value, faults: self._references[reference](value, faults)

    def _union(self, members: list[Any], kind: str) -> Check:
        fitting = [member for member in members if kind in kinds_of(member, self.root)]
        options = [(self._tags(member), self._narrowed(member, kind)) for member in fitting]
        if len(options) == 1:
            return options[0][1]
        tagged = kind == "object" and all(tags for tags, _ in options)

        def check(value: Any, faults: list[Fault]) -> Any:
            attempts = []
            for tags, option in options:
                # Trying every member of a recursive union would take exponential time.
                if tagged and any(value.get(key, tag) != tag for key, tag in tags.items()):
                    continue
                found: list[Fault] = []
                mended = option(value, found)
                if not found:
                    return mended
                attempts.append(found)
                if tagged:
                    break
            if attempts:
                faults.extend(min(attempts, key=len))
            else:
                faults.append(Fault(f"must have one of {', '.join(show(tags) for tags, _ in options)}"))
            return value

        return check

    def _tags(self, schema: Any) -> Json:
        """The required properties of `schema` that can have only one value."""
        if isinstance(schema, dict) and "$ref" in schema:
            schema = follow(self.root, schema["$ref"])
        if not isinstance(schema, dict):
            return {}
        return {
            key: member["enum"][0] if "enum" in member else member["const"]
            for key, member in schema.get("properties", {}).items()
            if key in schema.get("required", ()) and isinstance(member, dict)
            if len(member.get("enum", ())) == 1 or "const" in member
        }

    def _array(self, schema: Json) -> Check:
        first = [self._compile(member) for member in schema.get("prefixItems", ())]
        rest = self._compile(schema.get("items"))

        def check(value: list[Any], faults: list[Fault]) -> list[Any]:
            items = []
            known = len(faults)
            for item, check_item in zip(value, chain(first, repeat(rest)), strict=False):
                items.append(check_item(item, faults))
                if len(faults) > known:
                    known = _locate(faults, known, len(items) - 1)
                    if known > MAX_FAULTS:
                        return value
            return items

        return check

    def _object(self, schema: Json) -> Check:
        properties = schema.get("properties", {})
        checks = {key: self._compile(member) for key, member in properties.items()}
        required = schema.get("required", ())
        demanded = required if self.thorough else ()
        nones = [key for key, member in properties.items() if isinstance(member, NoneIfAbsent)]
        # Where null is no value of an optional property, it stands for leaving it out.
        blanks = {
            key: kinds
            for key, member in properties.items()
            if key not in required
            for kinds in [kinds_of(member, self.root)]
            if "null" not in kinds
            or (self.loading and isinstance(member, dict) and "default" in member)
        }
        others = True if "patternProperties" in schema else schema.get("additionalProperties")
        check_other = self._compile(others) if others is not False else _unknown(properties)
        check_key = self._compile(schema.get("propertyNames") if self.thorough else None)
        prune = self.prune and others is None

        def check(value: Json, faults: list[Fault]) -> Json:
            result = dict.fromkeys(nones)
            known = len(faults)
            for key, item in value.items():
                if key in blanks and (item is None or self._says_null(item, blanks[key])):
                    continue
                if key in checks:
                    result[key] = checks[key](item, faults)
                elif not prune:
                    result[check_key(key, faults)] = check_other(item, faults)
                if len(faults) > known:
                    known = _locate(faults, known, key)
                    if known > MAX_FAULTS:
                        return value
            for key in demanded:
                if key not in value:
                    faults.append(Fault("is required", (key,)))
            return result

        return check

    def _says_null(self, item: Any, kinds: frozenset[str]) -> bool:
        return self.loading and "string" not in kinds and item in ("null", "None")


def dumper(conform: Conformer) -> Callable[[Any], bytes]:
    def dump(value: Any) -> bytes:
        data, faults = conform(as_json(value))
        if faults:
            raise Misfit(faults)
        return encode(data)

    return dump


def _unchanged(value: Any, faults: list[Fault]) -> Any:
    return value


def _locate(faults: list[Fault], start: int, step: str | int) -> int:
    """Paths are built on the way out, so a value without faults pays nothing for them."""
    for fault in faults[start:]:
        fault.path = (step, *fault.path)
    return len(faults)


def _unknown(properties: Json) -> Check:
    text = f"is unknown (valid: {', '.join(properties) or 'none'})"
    return _constrained(lambda value: text)


def _constrained(constraint: Constraint) -> Check:
    def check(value: Any, faults: list[Fault]) -> Any:
        if text := constraint(value):
            faults.append(Fault(text))
        return value

    return check


def _formatted(form: Format, convert: Callable[[str], str]) -> Check:
    def check(value: str, faults: list[Fault]) -> str:
        try:
            return convert(value)
        except ValueError:
            faults.append(Fault(f"must be {form.expected}, not {show(value)}"))
            return value

    return check
