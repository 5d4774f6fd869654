"""Reading arguments as models and people spell them, where the schema leaves only one reading.

`nulls.py` has the rules for no value.
"""

import csv
import re
from functools import cached_property
from typing import Any

from ...wire.codec import Json, short_repr
from ..interface import MAX_FAULTS, Fault, InputRules, ValidationError
from .building import DELEGATE, HEADER
from .coercion import EXACT_BELOW, coerce, note_respelling
from .formats import format_of
from .nulls import BLANKS, read_blank, takes_spellings
from .validator import Node, Validator
from .walk import combined_schemas, kinds_of

ANSWERS = {"yes": True, "y": True, "on": True, "no": False, "n": False, "off": False}
# One number with its thousands marked, or with a decimal comma, and also a list of numbers.
_GROUPED = r"[+-]?[0-9]{1,3}(,[0-9]{3})+(\.[0-9]+)?"
_DECIMAL_COMMA = r"[+-]?[0-9]+,[0-9]+"


class ArgumentValidator(Validator):
    """Coerces arguments, and checks all that their schema says."""

    def __init__(self, root: Json, rules: InputRules, *, prune: bool = True) -> None:
        super().__init__(root, prune=prune)
        self.rules = rules

    @cached_property
    def _exact(self) -> Validator:
        """The Validator that tells whether a value fits as it stands."""
        return Validator(self.root)

    def _read_choice(self, text: str, node: Node, faults: list[Fault]) -> str:
        meant = node.choices.get(text.casefold(), ())
        if len(meant) != 1 or text in meant or self._exact.holds(node.schema, text):
            return text
        (choice,) = meant
        if takes_spellings(node, self.rules):
            note_respelling()
            return choice
        # The other back end does not know of the header, and would respell it.
        if HEADER in node.schema and DELEGATE in node.schema:
            faults.append(Fault(f"must be {short_repr(choice)}, not {short_repr(text)}"))
        return text

    def _coerce(self, value: Any, node: Node) -> Any:
        coerced = coerce(value, node.kinds)
        if type(coerced) in node.types or not takes_spellings(node, self.rules):
            return coerced
        note_respelling()
        if type(value) is int and abs(value) < EXACT_BELOW:
            return self._digits(value, node)
        is_typed = isinstance(value, str) and self.rules.source == "prompt"
        return self._typed_text(value.strip(), node) if is_typed else value

    def _digits(self, number: int, node: Node) -> str | int:
        """Return an integer as a string, if the node can hold that and has no other reading."""
        # 1 may also mean true, and digits that happen to be base64 are no bytes.
        if "boolean" in node.kinds and number in (0, 1):
            return number
        if any("contentEncoding" in one for one in combined_schemas(node.schema, self.root)):
            return number
        return str(number) if self._exact.holds(node.schema, str(number)) else number

    def _typed_text(self, text: str, node: Node) -> Any:
        """Return the one answer or list that a person means by `text`, or else the text."""
        readings: list[Any] = []
        if "boolean" in node.kinds and text.lower() in ANSWERS:
            readings.append(ANSWERS[text.lower()])
        if "array" in node.kinds:
            parts = combined_schemas(node.schema, self.root)
            items = {"anyOf": [one["items"] for one in parts if "items" in one]}
            readings += filter(None, [_typed_list(text, kinds_of(items, self.root))])
        return readings[0] if len(readings) == 1 else text

    def _read_optional(self, value: Any, node: Node, faults: list[Fault]) -> Any:
        if value is None or (type(value) is str and value in BLANKS and self._lacks(node, value)):
            return read_blank(value, node, self.rules, faults)
        return value

    def _lacks(self, node: Node, word: str) -> bool:
        """Whether `word` is no value of the node, in any case."""
        return word.casefold() not in node.choices and not self._exact.holds(node.schema, word)


class ArgumentCoercer(ArgumentValidator):
    """Coerces arguments, and leaves all but kinds and unknown keys to the author's own library."""

    def enforced(self, schema: Json) -> Json:
        """Return no keyword."""
        return {}


class Screen(ArgumentValidator):
    """Wraps `coercer`, for a library that has no hooks and so refuses all that the schema does.

    Such a library lists every fault and runs every check. A value with too many faults, or far
    past a bound, is therefore not left to it: a call raises ValidationError.
    """

    def __init__(self, coercer: ArgumentCoercer) -> None:
        super().__init__(coercer.root, coercer.rules, prune=coercer.prune)
        self._coercer = coercer

    def __call__(self, value: Any) -> tuple[Any, list[Fault]]:
        result, faults = super().__call__(value)
        if len(faults) > MAX_FAULTS or any(fault.decisive for fault in faults):
            raise ValidationError(faults)
        return self._coercer(value) if faults else (result, faults)

    def enforced(self, schema: Json) -> Json:
        """Return the constraints that every library reads alike, and those of the coercer."""
        # Each library has its own patterns and rounding, and reads a date before comparing it.
        own = {"pattern", "format", "multipleOf", "propertyNames"}
        own |= {"enum"} if format_of(schema) else set()
        shared = {keyword: limit for keyword, limit in schema.items() if keyword not in own}
        return {**shared, **self._coercer.enforced(schema)}


def _typed_list(text: str, item_kinds: frozenset[str]) -> list[str]:
    """Return the items that a person has separated by commas, or none if that is not clear."""
    # Text that begins as JSON does is JSON with a mistake in it.
    if text.startswith(("[", "{")) or item_kinds <= {"array", "object", "null"}:
        return []
    if "string" not in item_kinds and (
        re.fullmatch(_GROUPED, text[:400])
        or ("number" in item_kinds and re.fullmatch(_DECIMAL_COMMA, text))
    ):
        return []
    try:
        (row,) = csv.reader([text], skipinitialspace=True, strict=True)
    except csv.Error:
        return []
    return [item.strip() for item in row if item.strip()]
