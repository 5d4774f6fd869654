"""Why a null, or a word for nothing, in an optional argument is passed on, dropped or refused.

Models send null for whatever they leave out. So by default null is passed on only where that
cannot be a loss, and dropped only where nobody can have meant anything else by it:

    The argument                       Listed as nullable   null
    does not allow None                no                   dropped
    allows None, its default           no                   dropped, which gives None
    allows None, has another default   yes                  passed on
    allows None, has no default        no                   refused, or dropped by a read

`nulls="keep"` lists and passes null wherever None is allowed. `nulls="accept"` lists every
optional argument as nullable and always drops null. A JSON Schema is listed as its author wrote it,
and null is passed on where it allows null.

`optional` decides at registration what is listed, and `read_blank` reads each call's value.
"""

from typing import Any

import msgspec

from ...wire.codec import Json
from ..interface import Fault, InputRules
from .building import HEADER, NOTES, NULL, OURS, any_of, with_default, without_null
from .coercion import describe_kinds, note_respelling
from .validator import ABSENT, Node
from .walk import kinds_of, rewrite, subschemas

# What stands in an optional property for no value at all.
BLANKS = frozenset({"", "null", "Null", "NULL", "none", "None", "NONE"})
# Marks a property that does not list null, though None would differ from absent.
CLEARABLE = OURS + "clearable"
# In place of a default: there is none, or there is one that cannot be shown, such as a factory's.
NO_DEFAULT, UNSHOWN = msgspec.UNSET, object()
AMBIGUOUS = (
    "cannot be null, which might mean either to clear it or to leave it as it is. Leave it out: "
    'this tool could clear it only with nulls="keep"'
)


def optional(schema: Json, default: Any, rules: InputRules) -> Json:
    """Return the listed schema of an argument that may be left out, and is then `default`."""
    plain = without_null(schema)
    if plain is None:
        return with_default(schema, default)
    plain = with_default(plain, default)
    passes = rules.nulls == "omit" and default is not None and default is not NO_DEFAULT
    if (passes or rules.nulls == "keep") and (nullable := or_null(plain)) is not plain:
        return nullable
    return plain if default is None else {**plain, CLEARABLE: True}


def handlers_default(name: str, rules: InputRules) -> Any:
    """Return what the handler takes for a field of `input=` that has no default of its own."""
    default = rules.defaults.get(name, NO_DEFAULT)
    return default if default is None or default is NO_DEFAULT else UNSHOWN


def read_blank(item: str | None, node: Node, rules: InputRules, faults: list[Fault]) -> Any:
    """Read null, or one of `BLANKS` that an optional property cannot hold.

    Return `ABSENT`, None or the item itself. One that is refused adds to `faults`.
    """
    takes_text = "string" in node.kinds
    # A prompt, a URI and a form have no writes of their own, and a person's empty box is no value.
    may_drop = rules.read_only or rules.source != "model"
    null = None if "null" in node.kinds and rules.nulls != "accept" else ABSENT
    # A host that sends every value as text spells null so.
    if item is None or (item == "null" and not takes_text):
        if CLEARABLE in node.schema and rules.nulls == "omit" and not may_drop:
            faults.append(Fault(AMBIGUOUS))
            return item
        return null
    if may_drop and (takes_spellings(node, rules) or (item == "None" and not takes_text)):
        note_respelling()
        # An empty box is one that was left alone, so it never clears a field.
        return null if item else ABSENT
    # Dropped, a filter such as status="none" would widen what the tool changes.
    if not takes_text:
        faults.append(Fault(f'must be {describe_kinds(node.kinds)}, not "{item}"'))
    return item


def takes_spellings(node: Node, rules: InputRules) -> bool:
    """Whether a value may be respelled. Guards and gateways match a URI or a header as it is."""
    return rules.source != "uri" and HEADER not in node.schema


def with_null_optionals(root: Json) -> Json:
    """Return a copy of `root` in which every optional property, at any level, allows null.

    In OpenAI's strict mode a model must send every property, and null is how it leaves one out.
    """

    def change(schema: Json) -> Json:
        for key, member in schema.get("properties", {}).items():
            if key not in schema.get("required", ()) and "null" not in kinds_of(member, root):
                schema["properties"][key] = or_null(member)
        return schema

    published: Json = rewrite(root, change)
    return published


def or_null(member: Json) -> Json:
    """Return the schema of `member` or null, unless it holds a Header.

    Clients drop a tool that has a Header inside a union.
    """
    if any(HEADER in inner for inner, _ in subschemas(member)):
        return member
    bare = {keyword: value for keyword, value in member.items() if keyword not in NOTES}
    return {**any_of([bare, NULL]), **{key: member[key] for key in NOTES if key in member}}
