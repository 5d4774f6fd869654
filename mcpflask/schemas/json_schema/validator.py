"""One pass over a value beside its published schema, which lists every fault.

msgspec stops at the first fault, marshmallow reads 7.9 as 7, and neither decodes a list that was
sent as a string. Every back end therefore goes through this pass. This file has the walk, and
`arguments.py` and `results.py` say how each direction reads a value on the way.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import chain, repeat
from typing import Any

from ...wire.codec import Json, LongNumber, short_repr
from ..interface import MAX_FAULTS, Fault, ValidationError, unknown_key_message
from .building import KINDS, MASK, NOTES
from .coercion import coerce, describe_kinds, read_union
from .formats import DECIMAL, SIZE_BOUNDS, constraints, format_of, violation
from .walk import choices_by_case, follow, kinds_of, subschemas, tags_of

# What an optional property is read as when its value stands for leaving it out.
ABSENT = object()
# Takes a value, its Node and the faults so far, which it adds to. Returns the value to go on with.
Step = Callable[[Any, "Node", list[Fault]], Any]


class Node:
    """What a Validator needs to know of one schema, worked out once for all values."""

    def __init__(self, schema: Json, validator: "Validator") -> None:
        root, enforced = validator.root, validator.enforced(schema)
        self.schema = schema
        self.kinds = kinds_of(schema, root)
        self.types = {cls for cls, kind in KINDS.items() if kind in self.kinds}
        # The schemas that all apply beside this one, and those of which one must.
        self.parts = [follow(root, schema["$ref"])] if "$ref" in schema else []
        self.parts += schema.get("allOf", ())
        self.members = schema.get("anyOf") or schema.get("oneOf") or []
        options = [one for one in (schema, *self.members) if isinstance(one, dict)]
        self.is_decimal = any(one.get("pattern") == DECIMAL["pattern"] for one in options)
        self.is_masked = any(MASK in one for one in options)
        self.choices = choices_by_case(schema, root)
        self.format = format_of(enforced)
        self.bounds = {cls: key for cls, key in SIZE_BOUNDS.items() if key in enforced}
        self.properties = schema.get("properties", {})
        self.required = enforced.get("required", ())
        self.optional = {key for key in self.properties if key not in schema.get("required", ())}
        self.tags = tags_of(schema)
        self.keys = enforced.get("propertyNames")
        # The schema of an undeclared key's value. It is None where nothing is said of them.
        self.others = "patternProperties" in schema or schema.get("additionalProperties")
        # The type with which a property, or every item of a list, needs no reading.
        self.plain = {key: validator.plain_type(one) for key, one in self.properties.items()}
        self.plain_item = "prefixItems" not in schema and validator.plain_type(schema.get("items"))
        self.steps = {cls: validator.steps(self, cls) for cls in self.types}


class Validator:
    """Checks values against a JSON Schema. A call returns the value as read, and its faults.

    Declared lists and objects are copied, so a handler may write to what it is given.
    """

    # Whether the values are results, whose strings must be exactly in their formats.
    writes = False
    plain_types: tuple[type, ...] = (str, int, float, bool)

    def __init__(self, root: Json, *, prune: bool = True) -> None:
        self.root = root
        # Drop undeclared keys from objects that say nothing about them.
        self._prune = prune
        self._nodes: dict[int, Node] = {}

    def __call__(self, value: Any) -> tuple[Any, list[Fault]]:
        faults: list[Fault] = []
        try:
            return self.read(value, self.node(self.root), faults), faults
        except RecursionError:
            # JSON inside strings inside JSON can go deeper than any one message may.
            return value, [Fault("is nested too deeply, or contains itself")]

    def load(self, value: Any) -> Any:
        """Return `value` as read, or raise ValidationError."""
        result, faults = self(value)
        if faults:
            raise ValidationError(faults)
        return result

    def node(self, schema: Any) -> Node:
        """Return the Node of the root, or of a schema inside it."""
        if id(schema) not in self._nodes:
            node = Node(schema if isinstance(schema, dict) else {}, self)
            is_reference = node.schema.keys() - NOTES == {"$ref"}
            self._nodes[id(schema)] = self.node(node.parts[0]) if is_reference else node
        return self._nodes[id(schema)]

    def enforced(self, schema: Json) -> Json:
        """Return the keywords of `schema` that are checked, beside its kinds and its keys."""
        return schema

    def plain_type(self, schema: Any) -> type | None:
        """Return the scalar type that `schema` takes with no further check, if there is one."""
        is_bare = isinstance(schema, dict) and schema.keys() - NOTES == {"type"}
        return next((t for t in self.plain_types if is_bare and KINDS[t] == schema["type"]), None)

    def steps(self, node: Node, cls: type) -> list[Step]:
        """Return what is done to a value of `cls`, in order."""
        keywords = node.schema.keys()
        steps: list[Step] = []
        if cls is dict and keywords & {"properties", "additionalProperties"}:
            steps.append(self._read_object)
        if cls is list and keywords & {"items", "prefixItems"}:
            steps.append(self._read_array)
        if node.parts:
            steps.append(self._read_parts)
        if node.members:
            steps.append(partial(self._read_union, self._check))
        if cls is str and node.format:
            steps.append(self._read_format)
        limits = constraints(self.enforced(node.schema), KINDS[cls])
        return steps + [partial(_check_constraint, keyword) for keyword in limits]

    def holds(self, schema: Any, value: Any) -> bool:
        """Whether `value` fits a schema inside the root."""
        faults: list[Fault] = []
        self.read(value, self.node(schema), faults)
        return not faults

    def read(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        """Make `value` one of the node's kinds, and check it."""
        if type(value) not in node.types and node.schema:
            if node.is_decimal and type(value) in (int, float, LongNumber):
                coerced = getattr(value, "text", None) or str(value)
            else:
                coerced = self._coerce(value, node)
            if type(coerced) not in node.types:
                return self._refuse(value, node, faults)
            value = coerced
        elif node.choices and type(value) is str:
            value = self._read_choice(value, node, faults)
        return self._check(value, node, faults)

    def _coerce(self, value: Any, node: Node) -> Any:
        """Return what a value that is of none of the node's kinds may be read as."""
        return coerce(value, node.kinds) if isinstance(value, float) else value

    def _read_choice(self, text: str, node: Node, faults: list[Fault]) -> str:
        """Return the choice that `text` stands for, or else the text."""
        return text

    def _refuse(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        """Report a value that is of none of the node's kinds."""
        faults.append(Fault(f"must be {describe_kinds(node.kinds)}, not {short_repr(value)}"))
        return value

    def _check(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        """Check a value whose kind is settled."""
        # Nothing else may read a value that is too long: a pattern can take hours.
        if (bound := node.bounds.get(type(value))) and len(value) > node.schema[bound]:
            _check_constraint(bound, value, node, faults)
            faults[-1].decisive = len(value) > 2 * node.schema[bound] + 100
            return value
        for step in node.steps.get(type(value), ()):
            value = step(value, node, faults)
        return value

    def _read_parts(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        for part in node.parts:
            value = self._check(value, self.node(part), faults)
        return value

    def _read_format(self, text: str, node: Node, faults: list[Fault]) -> str:
        assert node.format is not None
        try:
            return node.format.write(text) if self.writes else node.format.read(text)
        except ValueError:
            faults.append(Fault(f"must be {node.format.expected}, not {short_repr(text)}"))
            return text

    def _read_array(self, value: list[Any], node: Node, faults: list[Fault]) -> list[Any]:
        if not value or (node.plain_item and set(map(type, value)) == {node.plain_item}):
            return value.copy()
        first = map(self.node, node.schema.get("prefixItems", ()))
        nodes = chain(first, repeat(self.node(node.schema.get("items"))))
        items = []
        known = len(faults)
        for item, item_node in zip(value, nodes, strict=False):
            items.append(self.read(item, item_node, faults))
            if len(faults) > known:
                known = _prefix_paths(faults, known, len(items) - 1)
                if known > MAX_FAULTS:
                    return value
        return items

    def _read_object(self, value: Json, node: Node, faults: list[Fault]) -> Json:
        result = {}
        known = len(faults)
        for key, item in value.items():
            if node.plain.get(key) is type(item):
                result[key] = item
                continue
            if key in node.properties:
                read = self._read_optional if key in node.optional else self.read
                item = read(item, self.node(node.properties[key]), faults)
                if item is not ABSENT:
                    result[key] = item
            elif node.others is False:
                faults.append(Fault(unknown_key_message(node.properties)))
                result[key] = item
            elif node.others is not None or not self._prune:
                name = self._check(key, self.node(node.keys), faults) if node.keys else key
                result[name] = self.read(item, self.node(node.others), faults)
            if len(faults) > known:
                known = _prefix_paths(faults, known, key)
                if known > MAX_FAULTS:
                    return value
        for key in node.required:
            if key not in value:
                faults.append(Fault("is required", (key,)))
        return result

    def _read_optional(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        """Read the value of a property that may be left out, which may give `ABSENT`."""
        return self.read(value, node, faults)

    def _read_union(self, read: Step, value: Any, node: Node, faults: list[Fault]) -> Any:
        """Read `value` as one of the node's members, with `read`."""
        members = self._candidates(value, map(self.node, node.members))
        if not members:
            tags = (short_repr(self.node(one).tags) for one in node.members if self.node(one).tags)
            faults.append(Fault(f"must have one of {', '.join(tags)}"))
            return value
        if len(members) == 1:
            return read(value, members[0], faults)
        recurs = self._has_references and not isinstance(value, str | int | float)
        return read_union(value, members, read, faults, node if recurs else None)

    def _candidates(self, value: Any, union: Iterable[Node]) -> list[Node]:
        """Return the members that `value` could be, first the one that drops the fewest keys."""
        members = [one for one in union if type(value) in one.types]
        if type(value) is dict and len(members) > 1:
            members = [one for one in members if _has_tags(value, one.tags)]
        if type(value) is dict and len(members) > 1:
            members.sort(key=lambda one: 0 if one.others else len(value.keys() - one.properties))
        return members

    @cached_property
    def _has_references(self) -> bool:
        return any("$ref" in one for one, _ in subschemas(self.root))


def _check_constraint(keyword: str, value: Any, node: Node, faults: list[Fault]) -> Any:
    if text := violation(keyword, node.schema[keyword], value):
        faults.append(Fault(text))
    return value


def _has_tags(value: Json, tags: Json) -> bool:
    """Whether an object has each of `tags`, in any spelling."""
    for key, tag in tags.items():
        sent = value.get(key)
        if sent != tag and (type(sent) in (dict, list) or str(sent).lower() != str(tag).lower()):
            return False
    return True


def _prefix_paths(faults: list[Fault], start: int, step: str | int) -> int:
    """Put `step` before the path of each fault from `start` on, and return their total.

    Paths are built on the way out, so a value without faults pays nothing for them.
    """
    for fault in faults[start:]:
        fault.path = (step, *fault.path)
    return len(faults)
