"""What limits one value: the formats of those that travel as strings, and the constraints."""

import operator
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from ...wire.codec import Json, short_repr
from ..interface import Fault

_DAY = "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?"
_ZONE = "(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])"
_N = "[0-9]{1,8}"
_SECONDS = _N + r"(\.[0-9]{1,6})?S"
_HMS = f"({_N}H({_N}M)?({_SECONDS})?|{_N}M({_SECONDS})?|{_SECONDS})"

DATE_TIME = {"type": "string", "format": "date-time"}
DATE = {"type": "string", "format": "date"}
UUID_TEXT = {"type": "string", "format": "uuid"}
# These have patterns because JSON Schema's formats say something else: `time` and `date-time`
# demand a zone, `duration` has months but no sign or fraction, and there is no `decimal`.
LOCAL_DATE_TIME = {"type": "string", "pattern": f"^{_DAY}T{_CLOCK}$"}
ANY_DATE_TIME = {"type": "string", "pattern": f"^{_DAY}T{_CLOCK}{_ZONE}?$"}
TIME = {"type": "string", "pattern": f"^{_CLOCK}{_ZONE}?$"}
LOCAL_TIME = {"type": "string", "pattern": f"^{_CLOCK}$"}
ZONED_TIME = {"type": "string", "pattern": f"^{_CLOCK}{_ZONE}$"}
DURATION = {"type": "string", "pattern": f"^-?P({_N}D|({_N}D)?T{_HMS})$"}
DECIMAL = {"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,4})?$"}
BASE64 = {
    "type": "string",
    "contentEncoding": "base64",
    "pattern": "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$",
}

EMAIL = r"[^@\s]+@[^@\s]+"
URI = r"[A-Za-z][A-Za-z0-9+.-]*:\S*"
_NO_SECONDS = re.compile(r"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d(?=$|[Z+-])")

NUMBERS = ("integer", "number")
SCALARS = (*NUMBERS, "string", "boolean")
# The keyword for the greatest size of each kind of value that has one.
SIZE_BOUNDS: dict[type, str] = {str: "maxLength", list: "maxItems", dict: "maxProperties"}


class Format(msgspec.Struct, frozen=True):
    """How one kind of string is checked, in arguments (`read`) and in results (`write`)."""

    expected: str
    # What msgspec parses it as.
    kind: type
    # What a result must match. Arguments are read more leniently.
    pattern: str = ".*"

    def read(self, text: str) -> str:
        """Return an argument as text that msgspec parses, or raise ValueError."""
        if self.kind in (str, Decimal):
            return self.write(text)
        if self.kind in (time, datetime) and (short := _NO_SECONDS.match(text)):
            text = f"{short[0]}:00{text[short.end() :]}"
        parse(text, self.kind)
        return text

    def write(self, text: str) -> str:
        """Return `text` spelt so that it matches the pattern, or raise ValueError."""
        if self.kind is Decimal and re.fullmatch(self.pattern, text):
            return text
        written: str = msgspec.to_builtins(parse(text, self.kind))
        # The pattern of base64 takes far more memory than the text, and adds nothing to parsing it.
        if self.kind is not bytes and not re.fullmatch(self.pattern, written):
            raise ValueError(text)
        return written


def parse(text: str, kind: Any) -> Any:
    """Return the `kind` that msgspec makes of `text`, or raise ValueError."""
    try:
        return msgspec.convert(text, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


_INSTANT = 'a date and time such as "2026-03-01T09:30:00Z"'
# By a schema's `format`.
FORMATS = {
    # An argument may leave out the zone. A result that has none is given none, and so does not fit.
    "date-time": Format(_INSTANT, datetime, f"{_DAY}T{_CLOCK}{_ZONE}"),
    "date": Format('a date such as "2026-03-01"', date),
    "uuid": Format("a UUID", UUID),
    "email": Format("an email address", str, EMAIL),
    "uri": Format("a URI", str, URI),
}
# By a schema's `pattern`.
PATTERNS = {
    schema["pattern"]: Format(expected, kind, schema["pattern"])
    for schema, kind, expected in [
        (LOCAL_DATE_TIME, datetime, 'a date and time such as "2026-03-01T09:30:00"'),
        (ANY_DATE_TIME, datetime, _INSTANT),
        (TIME, time, 'a time such as "09:30:00"'),
        (LOCAL_TIME, time, 'a time without a zone, such as "09:30:00"'),
        (ZONED_TIME, time, 'a time such as "09:30:00Z"'),
        (DURATION, timedelta, 'a duration such as "P1DT2H30M"'),
        (DECIMAL, Decimal, 'a decimal number such as "12.50"'),
        (BASE64, bytes, "base64"),
    ]
}


def format_of(schema: Json) -> Format | None:
    """Return the Format that a string's schema names by `pattern` or `format`, if any."""
    return PATTERNS.get(schema.get("pattern", "")) or FORMATS.get(schema.get("format", ""))


def _at_least(value: Any, limit: int) -> bool:
    return len(value) >= limit


def _at_most(value: Any, limit: int) -> bool:
    return len(value) <= limit


def is_multiple(value: float, step: float) -> bool:
    """Whether `value` is a multiple of `step` as both are written, and not in binary."""
    from fractions import Fraction

    return Fraction(str(value)) % Fraction(str(step)) == 0


# keyword: (the kinds of value it applies to, the test, what the value must do)
RULES: dict[str, tuple[tuple[str, ...], Callable[[Any, Any], Any], str]] = {
    "enum": (SCALARS, lambda value, members: value in members, "be one of {}"),
    "const": (SCALARS, operator.eq, "be {}"),
    "minimum": (NUMBERS, operator.ge, "be at least {}"),
    "maximum": (NUMBERS, operator.le, "be at most {}"),
    "exclusiveMinimum": (NUMBERS, operator.gt, "be more than {}"),
    "exclusiveMaximum": (NUMBERS, operator.lt, "be less than {}"),
    "multipleOf": (NUMBERS, is_multiple, "be a multiple of {}"),
    "minLength": (("string",), _at_least, "have at least {} characters"),
    "maxLength": (("string",), _at_most, "have at most {} characters"),
    "pattern": (("string",), lambda value, pattern: re.search(pattern, value), "match {}"),
    "minItems": (("array",), _at_least, "have at least {} items"),
    "maxItems": (("array",), _at_most, "have at most {} items"),
    "minProperties": (("object",), _at_least, "have at least {} keys"),
    "maxProperties": (("object",), _at_most, "have at most {} keys"),
}
# The argument of `msgspec.Meta` for each keyword.
META = {
    "minimum": "ge",
    "exclusiveMinimum": "gt",
    "maximum": "le",
    "exclusiveMaximum": "lt",
    "multipleOf": "multiple_of",
    **dict.fromkeys(("minLength", "minItems", "minProperties"), "min_length"),
    **dict.fromkeys(("maxLength", "maxItems", "maxProperties"), "max_length"),
    "pattern": "pattern",
}


def constraints(schema: Json, kind: str) -> list[str]:
    """Return the keywords of `schema` that limit a value of `kind`."""
    found = [key for key, (kinds, _, _) in RULES.items() if key in schema and kind in kinds]
    # Our own patterns are checked as formats, which have clearer messages.
    return [key for key in found if key != "pattern" or schema[key] not in PATTERNS]


def check_constraint(keyword: str, limit: Any, value: Any, faults: list[Fault]) -> Any:
    """Return `value`, and add to `faults` if it breaks one constraint."""
    _, holds, requirement = RULES[keyword]
    if not holds(value, limit):
        shown = ", ".join(map(short_repr, limit)) if keyword == "enum" else limit
        # The items of a list or an object may be secrets, or no longer JSON.
        found = len(value) if isinstance(value, list | dict) else short_repr(value)
        faults.append(Fault(f"must {requirement.format(shown)}, not {found}"))
    return value
