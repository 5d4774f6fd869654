"""One pass over a value beside its published schema, which lists every fault.

msgspec stops at the first fault, marshmallow reads 7.9 as 7, and neither decodes a list that was
sent as a string. Every back end therefore goes through this pass. This file has the walk, and
`arguments.py` and `results.py` say how each direction reads a value on the way.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

from ...wire.codec import Json, LongNumber, short_repr
from ..interface import MAX_FAULTS, Fault, ValidationError, unknown_key_message
from .building import BUILD, KINDS, NOTES
from .coercion import coerce, describe_kinds, read_union
from .formats import DECIMAL, SIZE_BOUNDS, Format, check_constraint, constraints, format_of
from .walk import choices_by_case, combined_schemas, follow, kinds_of, subschemas, tags_of

# What an optional property is read as when its value stands for leaving it out.
ABSENT = object()
# Takes a value and the faults so far, which it adds to. Returns the value to go on with.
Step = Callable[[Any, list[Fault]], Any]
# The types of value that never stand for no value.
NEVER_BLANK = frozenset({list, dict, int, bool})
RECORD_KEYWORDS = {"type", "properties", "required", "additionalProperties", BUILD, *NOTES}
TEXT_KEYWORDS = frozenset({"enum", "const", "pattern", "format", "minLength", "maxLength"})


class Node:
    """What a Validator needs to know of one schema, worked out once for all values."""

    def __init__(self, schema: Json, validator: "Validator") -> None:
        root = validator.root
        self.schema, self._node = schema, validator.node
        self.kinds = kinds_of(schema, root)
        self.types = {cls for cls, kind in KINDS.items() if kind in self.kinds}
        self.members = list(map(validator.node, schema.get("anyOf") or schema.get("oneOf") or ()))
        options = [schema, *(one.schema for one in self.members)]
        self.is_decimal = any(one.get("pattern") == DECIMAL["pattern"] for one in options)
        self.choices = choices_by_case(schema, root)
        self.properties = schema.get("properties", {})
        self.required = set(schema.get("required", ()) if self.properties else ())
        # Whether it says nothing of an object but which fields it has.
        self.is_record = dict in self.types and self.properties and schema.keys() <= RECORD_KEYWORDS
        self.tags = tags_of(schema)
        # The schema of an undeclared key's value. False refuses such a key, and None drops it.
        others = schema.get("additionalProperties", None if validator.prune else True)
        self.others = "patternProperties" in schema or others
        self.steps = {cls: validator.steps(self, cls) for cls in self.types}
        self.plain = validator.plain_types(self)

    # These are worked out at their first use, since a schema may contain itself.

    @cached_property
    def fields(self) -> dict[str, "Node"]:
        """The Node of each property."""
        return {key: self._node(one) for key, one in self.properties.items()}

    @cached_property
    def item(self) -> "Node":
        """The Node of a list's items."""
        return self._node(self.schema.get("items"))

    @cached_property
    def other(self) -> "Node":
        """The Node of an undeclared key's value."""
        return self._node(self.others)


class Validator:
    """Checks values against a JSON Schema. A call returns the value as read, and its faults.

    Declared lists and objects are copied, so a handler may write to what it is given.
    """

    # Whether the values are results, whose strings must be exactly in their formats.
    writes = False

    def __init__(self, root: Json, *, prune: bool = True) -> None:
        self.root = root
        # Drop undeclared keys from objects that say nothing about them.
        self.prune = prune
        self._nodes: dict[int, Node] = {}

    def __call__(self, value: Any) -> tuple[Any, list[Fault]]:
        faults: list[Fault] = []
        try:
            result = self.read(value, self._root_node, faults)
        except RecursionError:
            # JSON inside strings inside JSON can go deeper than any one message may.
            return value, [Fault("is nested too deeply, or contains itself")]
        return result, self.without_secrets(faults) if faults else faults

    def load(self, value: Any) -> Any:
        """Return `value` as read, or raise ValidationError."""
        result, faults = self(value)
        if faults:
            raise ValidationError(faults)
        return result

    def without_secrets(self, faults: list[Fault]) -> list[Fault]:
        """Return `faults`, which quote no value if any part of the schema is a secret."""
        for fault in faults if self._has_secret else ():
            fault.text = fault.text.partition(", not ")[0]
        return faults

    @cached_property
    def _root_node(self) -> Node:
        return self.node(self.root)

    @cached_property
    def _has_secret(self) -> bool:
        return any(one.get("writeOnly") for one, _ in subschemas(self.root))

    def node(self, schema: Any) -> Node:
        """Return the Node of the root, or of a schema inside it."""
        if id(schema) not in self._nodes:
            own = schema if isinstance(schema, dict) else {}
            is_reference = own.keys() - NOTES == {"$ref"}
            node = self.node(follow(self.root, own["$ref"])) if is_reference else Node(own, self)
            self._nodes[id(schema)] = node
        return self._nodes[id(schema)]

    def enforced(self, schema: Json) -> Json:
        """Return the keywords of `schema` that are checked, beside its kinds and its keys."""
        return schema

    def plain_types(self, node: Node) -> set[type]:
        """Return the types whose values fit the node as they are, and so need no reading."""
        plain: set[type] = {cls for cls in (str, int, float, bool) if node.steps.get(cls) == []}
        # Even where another library enforces them, these decide what a word such as "none" is.
        if any(one.keys() & TEXT_KEYWORDS for one in combined_schemas(node.schema, self.root)):
            plain.discard(str)
        return plain

    def steps(self, node: Node, cls: type) -> list[Step]:
        """Return what is done to a value of `cls`, in order."""
        schema, enforced = node.schema, self.enforced(node.schema)
        steps: list[Step] = []
        if cls is dict and schema.keys() & {"properties", "additionalProperties"}:
            steps.append(self._object_step(node))
        if cls is list and schema.keys() & {"items", "prefixItems"}:
            steps.append(self._array_step(node))
        referred = [follow(self.root, schema["$ref"])] if "$ref" in schema else []
        for part in (*referred, *schema.get("allOf", ())):
            steps += self.node(part).steps[cls]
        members = [one for one in node.members if cls in one.types]
        if len(members) == 1:
            steps += members[0].steps[cls]
        elif members:
            steps.append(partial(self._choose, node, members))
        if cls is str and (form := format_of(enforced)):
            steps.append(partial(_read_format, form.write if self.writes else form.read, form))
        for keyword in constraints(enforced, KINDS[cls]):
            steps.append(partial(check_constraint, keyword, schema[keyword]))
        if (bound := SIZE_BOUNDS.get(cls, "")) in enforced:
            return [partial(_run_within_bound, bound, schema[bound], steps)]
        return steps

    def holds(self, schema: Any, value: Any) -> bool:
        """Whether `value` fits a schema inside the root."""
        faults: list[Fault] = []
        self.read(value, self.node(schema), faults)
        return not faults

    def read(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        """Make `value` one of the node's kinds, and check it."""
        cls = type(value)
        if cls not in node.types:
            if not node.schema:
                return value
            if node.is_decimal and cls in (int, float, LongNumber):
                coerced = getattr(value, "text", None) or str(value)
            else:
                coerced = self._coerce(value, node)
            if type(coerced) not in node.types:
                return self._refuse(value, node, faults)
            value, cls = coerced, type(coerced)
        elif cls is str and node.choices:
            value = self._read_choice(value, node, faults)
        for step in node.steps[cls]:
            value = step(value, faults)
        return value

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

    def _array_step(self, node: Node) -> Step:
        first, read = node.schema.get("prefixItems", ()), self.read

        def step(value: list[Any], faults: list[Fault]) -> list[Any]:
            if not value or (not first and node.item.plain.issuperset(map(type, value))):
                return value.copy()
            if not first and len(value) > 10 and (rows := self._read_table(value, node.item)):
                return list(rows)
            items: list[Any] = []
            known, rest = len(faults), node.item
            for item in value:
                is_first = first and len(items) < len(first)
                items.append(read(item, self.node(first[len(items)]) if is_first else rest, faults))
                if len(faults) > known:
                    known = _prefix_paths(faults, known, len(items) - 1)
                    if known > MAX_FAULTS:
                        return value
            return items

        return step

    def _read_table(self, rows: list[Any], node: Node) -> Iterable[Any] | None:
        """Return copies of `rows` if all have the same keys and need no reading, column by column.

        They are made one at a time, so that a subclass which replaces each never holds them all.
        """
        head = rows[0]
        if type(head) is not dict or not node.is_record or not head.keys() >= node.required:
            return None
        kept = [key for key in head if key in node.fields or node.others is not None]
        for key in kept:
            if key not in node.fields or type(head[key]) not in node.fields[key].plain:
                return None
        if not all(type(row) is dict and row.keys() == head.keys() for row in rows):
            return None
        for key in kept:
            if not node.fields[key].plain.issuperset(map(type, map(itemgetter(key), rows))):
                return None
        if len(kept) == len(head):
            return map(dict, rows)
        return ({key: row[key] for key in kept} for row in rows)

    def _object_step(self, node: Node) -> Step:
        enforced, read = self.enforced(node.schema), self.read
        required, keys = enforced.get("required", ()), enforced.get("propertyNames")
        optional = node.properties.keys() - node.required

        def step(value: Json, faults: list[Fault]) -> Json:
            result, fields, known = {}, node.fields, len(faults)
            for key, item in value.items():
                if field := fields.get(key):
                    if type(item) in field.plain:
                        result[key] = item
                        continue
                    if key in optional and type(item) not in NEVER_BLANK:
                        item = self._read_optional(item, field, faults)
                    if len(faults) > known:
                        result[key] = item
                    elif item is not ABSENT:
                        result[key] = read(item, field, faults)
                elif node.others is False:
                    faults.append(Fault(unknown_key_message(fields)))
                    result[key] = item
                elif node.others is not None:
                    name = _run_node(key, self.node(keys), faults) if keys else key
                    result[name] = read(item, node.other, faults)
                if len(faults) > known:
                    known = _prefix_paths(faults, known, key)
                    if known > MAX_FAULTS:
                        return value
            for key in required:
                if key not in value:
                    faults.append(Fault("is required", (key,)))
            return result

        return step

    def _read_optional(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        """Return what the value of a property that may be left out stands for, such as `ABSENT`."""
        return value

    def _choose(self, node: Node, members: list[Node], value: Any, faults: list[Fault]) -> Any:
        """Read `value` as one of the `members` of a union that take its kind."""
        if type(value) is dict:
            members = _by_keys(value, members)
        return self._read_union(value, node, members, _run_node, faults)

    def _read_union(
        self, value: Any, node: Node, members: list[Node], read: Any, faults: list[Fault]
    ) -> Any:
        """Return `read(value, member, faults)` for the best of the node's `members` that remain."""
        if len(members) == 1:
            return read(value, members[0], faults)
        if not members:
            tags = (short_repr(one.tags) for one in node.members if one.tags)
            faults.append(Fault(f"must have one of {', '.join(tags)}"))
            return value
        recurs = self._has_references and not isinstance(value, str | int | float)
        return read_union(value, members, read, faults, node if recurs else None)

    @cached_property
    def _has_references(self) -> bool:
        return any("$ref" in one for one, _ in subschemas(self.root))


def run(steps: Iterable[Step], value: Any, faults: list[Fault]) -> Any:
    """Return `value` as `steps` leave it."""
    for step in steps:
        value = step(value, faults)
    return value


def _run_node(value: Any, node: Node, faults: list[Fault]) -> Any:
    """Check a value whose kind is settled."""
    return run(node.steps.get(type(value), ()), value, faults)


def _run_within_bound(
    bound: str, limit: int, steps: list[Step], value: Any, faults: list[Fault]
) -> Any:
    """Run `steps`, unless `value` is too long: a pattern can take hours."""
    if len(value) > limit:
        check_constraint(bound, limit, value, faults)
        faults[-1].decisive = len(value) > 2 * limit + 100
        return value
    return run(steps, value, faults)


def _read_format(read: Callable[[str], str], form: Format, text: str, faults: list[Fault]) -> str:
    try:
        return read(text)
    except ValueError:
        faults.append(Fault(f"must be {form.expected}, not {short_repr(text)}"))
        return text


def _by_keys(value: Json, members: list[Node]) -> list[Node]:
    """Return the members that an object could be, first the one that drops the fewest keys."""
    exact = [one for one in members if one.tags.items() <= value.items()]
    if len(exact) == 1 and exact[0].tags:
        return exact
    possible = [one for one in members if _has_tags(value, one.tags)]
    return sorted(possible, key=lambda one: _count_undeclared(value, one))


def _count_undeclared(value: Json, node: Node) -> int:
    return 0 if node.schema.get("additionalProperties") else len(value.keys() - node.properties)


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
