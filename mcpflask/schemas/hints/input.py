"""Arguments declared by type hints: a function's parameters, or one class.

One pass checks them and makes their Python values. Where a hint holds another back end's class,
that back end is handed its part of the value.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from ...wire.codec import Json
from ..interface import Fault, FindBackend, Input, InputRules, ValidationError
from ..json_schema.arguments import ArgumentValidator
from ..json_schema.building import BUILD, COMPLETE, DELEGATE, HEADER, Builds, BuildsRecord
from ..json_schema.formats import parse
from ..json_schema.validator import Node, Step
from ..json_schema.walk import combined_schemas, published
from .annotations import Parameter
from .schema import HintSchemaBuilder

# As from a class's `__post_init__`, or from a set for a member that cannot be hashed.
UNMADE = (ValueError, TypeError, OverflowError)


class _Loader(ArgumentValidator):
    """Checks arguments, and makes of each part without faults what its hint declares."""

    def steps(self, node: Node, cls: type) -> list[Step]:
        if DELEGATE in node.schema:
            return [partial(_delegate, node)]
        steps, builds = super().steps(node, cls), node.schema.get(BUILD)
        if cls is int and node.schema.get("type") == "number":
            builds = Builds(float)
        make = builds and self._maker(builds, cls)
        return [_then_make(steps, make)] if make else steps

    def _maker(self, builds: Builds, cls: type) -> Callable[[Any], Any] | None:
        """Return the function from checked data of `cls` to its value in Python, if it differs."""
        hint: Callable[..., Any] = builds.hint
        if builds.decoded:
            return _Loader(builds.decoded, self.rules).load
        if not isinstance(builds, BuildsRecord):
            return (lambda text: parse(text, hint)) if cls is str else hint
        if cls is list or builds.tag or builds.is_renamed or builds.defaults:
            return lambda data: hint(**_keywords(data, builds))
        return None if hint is dict else lambda data: hint(**data)

    def _read_table(self, rows: list[Any], node: Node) -> Iterable[Any] | None:
        copies = super()._read_table(rows, node)
        make = copies and BUILD in node.schema and self._maker(node.schema[BUILD], dict)
        try:
            return list(map(make, copies)) if copies and make else copies
        # Row by row, each fault is named.
        except UNMADE:
            return None

    def _refuse(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        # Another back end may read any kind. But it would respell a header's value.
        if DELEGATE in node.schema and HEADER not in node.schema:
            return _delegate(node, value, faults)
        return super()._refuse(value, node, faults)


def _delegate(node: Node, value: Any, faults: list[Fault]) -> Any:
    try:
        return node.schema[DELEGATE](value)
    except ValidationError as error:
        faults += error.faults
        return value


def _then_make(steps: list[Step], make: Callable[[Any], Any]) -> Step:
    """Return the step that runs `steps`, and then `make` if they found no fault."""

    def run_and_make(value: Any, faults: list[Fault]) -> Any:
        known = len(faults)
        for step in steps:
            value = step(value, faults)
        try:
            return make(value) if len(faults) == known else value
        except UNMADE as error:
            faults.append(Fault(f"is not valid: {error}"))
            return value

    return run_and_make


def _keywords(data: Any, builds: BuildsRecord) -> Any:
    """Return a record's checked data as the keyword arguments of its class."""
    names = builds.names
    if type(data) is list:
        data = dict(zip([*builds.tag, *names], data, strict=False))
    for key in builds.tag:
        del data[key]
    if builds.is_renamed:
        # Under `**kwargs`, a key that is an aliased parameter's own name would skip its checks.
        barred = names.values() - names.keys()
        data = {names.get(key, key): item for key, item in data.items() if key not in barred}
    if builds.defaults:
        data |= {name: make() for name, make in builds.defaults.items() if name not in data}
    return data


def class_input(declared: Any, rules: InputRules, find_backend: FindBackend) -> Input:
    """Build the Input for one dataclass, Struct or TypedDict."""
    builder = HintSchemaBuilder(find_backend, rules)
    root = builder.finish(builder.build(declared))
    if not isinstance(root.get(BUILD), BuildsRecord) or root["type"] != "object":
        raise TypeError(f"{declared!r} has no named fields. Use a dataclass, Struct or TypedDict.")
    return _record_input(root, rules)


def parameters_input(
    parameters: list[Parameter], rules: InputRules, find_backend: FindBackend
) -> Input:
    """Build the Input that loads `parameters` as keyword arguments."""
    builder = HintSchemaBuilder(find_backend, rules)
    return _record_input(builder.finish(builder.fields_schema(dict, parameters, {})), rules)


def _record_input(root: Json, rules: InputRules) -> Input:
    completers = {
        key: one[COMPLETE]
        for key, member in root["properties"].items()
        for one in combined_schemas(member, {})
        if COMPLETE in one
    }
    builds = root[BUILD]
    names = frozenset(builds.names.values()) if issubclass(builds.hint, dict) else None
    return Input(published(root), _Loader(root, rules).load, names, completers)
