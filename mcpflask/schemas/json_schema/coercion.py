"""Decoding a value of the wrong kind, and choosing among the members of a union.

A union takes the first member that a value fits as it stands, so `[1]` stays integers in
`list[str] | list[int]`. Failing that, all that fit by respelling it must agree.
"""

import re
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from copy import copy
from typing import Any

import msgspec

from ...wire.codec import decode
from ..interface import Fault

# Python's spellings, which models and people both use.
WORDS = {"true": True, "false": False, "null": None, "none": None}
INTEGER = re.compile(r"[+-]?[0-9]{1,100}")
# From here on a float may have lost digits of the integer that was sent.
EXACT_BELOW = 2**53
NAMES = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}


def coerce(value: Any, kinds: frozenset[str]) -> Any:
    """Decode a value that is none of `kinds`. The caller checks whether the result is one."""
    if isinstance(value, str):
        value = once(_decode_text, value) if "[" in value or "{" in value else _decode_text(value)
    if isinstance(value, float) and "number" not in kinds and value.is_integer():
        # A long number is no integer, though its float may be.
        return int(value) if abs(value) < EXACT_BELOW and type(value) is float else value
    return float(value) if isinstance(value, float) else value


def _decode_text(text: str) -> Any:
    """Return the JSON value that `text` spells, or the text if it spells none."""
    text = text.strip()
    if INTEGER.fullmatch(text):
        return int(text)
    if len(text) <= 5 and text.lower() in WORDS:
        return WORDS[text.lower()]
    with suppress(ValueError):
        return decode(text.encode())
    return text


def describe_kinds(kinds: frozenset[str]) -> str:
    """Name `kinds` for a message, as in "a string or a list"."""
    shown = kinds - {"integer"} if "number" in kinds else kinds
    return " or ".join(name for kind, name in NAMES.items() if kind in shown) or "left out"


class _Attempt(msgspec.Struct):
    """The reading of a value as one member of a union."""

    # What has been found inside the outermost union. Each member of a recursive union reads the
    # same children, so without it the time would double with each level. An entry holds its
    # value, so that no other can take its id.
    known: dict[Hashable, tuple[Any, Any]]
    result: Any = None
    faults: list[Fault] = []
    respelled: bool = False


# A context variable, because it must also reach the Validator of another back end's class.
_attempt: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


def note_respelling() -> None:
    """Tell the union that is being read, if any, that a value did not fit as it stands."""
    if attempt := _attempt.get():
        attempt.respelled = True


def once(function: Callable[[Any], Any], value: Any) -> Any:
    """Return `function(value)`, as the same object for every member of a union."""
    attempt = _attempt.get()
    known = attempt.known if attempt else {}
    if id(value) not in known:
        known[id(value)] = value, function(value)
    return known[id(value)][1]


def read_union(
    value: Any, members: Iterable[Any], read: Callable[..., Any], faults: list[Fault], key: Any
) -> Any:
    """Return `read(value, member, faults)` for the member that fits best.

    `key` stands for the union if it may recur, so that it reads each value only once.
    """
    outer = _attempt.get()
    known = outer.known if outer else {}
    _, best = known.get((key, id(value)), (None, None))
    if best is None:
        best = _best_attempt(value, members, read, known)
        if key is not None:
            known[key, id(value)] = value, best
    if best.respelled:
        note_respelling()
    faults.extend(map(copy, best.faults))
    return value if best.faults else best.result


def _best_attempt(
    value: Any, members: Iterable[Any], read: Callable[..., Any], known: dict[Hashable, Any]
) -> _Attempt:
    """Return the one reading of `value` or, if it has none, the attempt with the fewest faults."""
    attempts = []
    for member in members:
        attempt = _Attempt(known)
        token = _attempt.set(attempt)
        try:
            attempt.result = read(value, member, attempt.faults)
        finally:
            _attempt.reset(token)
        if not attempt.faults and not attempt.respelled:
            return attempt
        attempts.append(attempt)
    best = min(attempts, key=lambda one: len(one.faults))
    if any(one is not best and not one.faults and one.result != best.result for one in attempts):
        best.faults.append(Fault("can be read in two ways. Spell it exactly as the schema does"))
    return best
