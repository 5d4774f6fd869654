"""The interface that every schema back end implements: Input, Output and their faults."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, Protocol

import msgspec

from ..wire.codec import Json

Unknown = Literal["raise", "exclude"]
Nulls = Literal["omit", "accept", "keep"]
# Who spells the values: a model calling a tool, a person typing a prompt's arguments, a host's
# form, or the variables of a resource's URI.
Source = Literal["model", "prompt", "form", "uri"]

# A model corrects a few faults at a time, and a huge input must not make a huge message.
MAX_FAULTS = 20


@dataclass(frozen=True)
class InputRules:
    """How a handler's arguments are read, whichever back end declares their shape.

    A back end hands these to its `ArgumentValidator`, and to `nulls.optional`.
    """

    # None leaves it to the shape.
    unknown: Unknown | None = None
    nulls: Nulls = "omit"
    # Only where nothing is written may a value that cannot be read be dropped.
    read_only: bool = False
    source: Source = "model"
    # Under `input=`: the names that the handler takes (None for any), and what each is if absent.
    accepted: frozenset[str] | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.unknown not in (None, "raise", "exclude"):
            raise ValueError(f"unknown must be 'raise' or 'exclude', not {self.unknown!r}.")
        if self.nulls not in ("omit", "accept", "keep"):
            raise ValueError(f"nulls must be 'omit', 'accept' or 'keep', not {self.nulls!r}.")


DEFAULT_RULES = InputRules()


class Fault(msgspec.Struct):
    """One thing that is wrong with a value.

    `text` continues a sentence that begins with the name at `path`: "must be an integer".
    """

    text: str
    path: tuple[str | int, ...] = ()
    # The value is so far past its greatest size that no other validator should read it.
    decisive: bool = False

    def __str__(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in self.path)
        name = "".join(steps).removeprefix(".")
        return f"{name!r} {self.text}" if name else f"the value {self.text}"


class ValidationError(ValueError):
    """A value does not fit its shape. `faults` says where and how."""

    def __init__(self, faults: list[Fault]) -> None:
        shown = [str(fault).rstrip(".") for fault in faults[:MAX_FAULTS]]
        super().__init__("; ".join(shown) + ("; and more" if len(faults) > MAX_FAULTS else ""))
        self.faults = faults


def with_other_faults(known: list[Fault], find: Callable[[], Iterable[Fault]]) -> ValidationError:
    """Return the error for `known`, and for what the author's library finds in the other values."""
    others: list[Fault] = []
    # The author's hooks were not written for values of the wrong kind, and may raise.
    with suppress(Exception):
        found = find() if len(known) <= MAX_FAULTS else ()
        apart = (f for f in found if not any(f.path[: len(k.path)] == k.path for k in known))
        others = list(islice(apart, MAX_FAULTS + 1))
    return ValidationError(known + others)


def faults_in_messages(messages: Any, path: tuple[str | int, ...] = ()) -> Iterator[Fault]:
    """Yield a fault for each of marshmallow's nested error messages, in any of its versions."""
    if isinstance(messages, dict):
        for key, inner in messages.items():
            step = key if isinstance(key, int) else str(key)
            yield from faults_in_messages(inner, path if key == "_schema" else (*path, step))
    elif isinstance(messages, list | tuple):
        for inner in messages:
            yield from faults_in_messages(inner, path)
    elif messages == "Missing data for required field.":
        yield Fault("is required", path)
    else:
        yield Fault(f"is not valid: {messages}", path)


def unknown_key_message(valid: Iterable[str]) -> str:
    """Return the text of the fault for an undeclared key, which lists the `valid` ones."""
    return f"is unknown (valid: {', '.join(valid) or 'none'})"


@dataclass(frozen=True, eq=False, repr=False)
class Input:
    """A handler's arguments: their published JSON Schema, and the function that loads them."""

    schema: Json
    # From the client's arguments to a dict of keyword arguments, or to one object.
    # Like an Output's functions, it raises ValidationError.
    load: Callable[[Json], Any]
    # The keys of the loaded dict, or None where the author's own code decides them.
    names: frozenset[str] | None = None
    # The `Complete` function of each property that has one.
    completers: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    # The name in Python of each property that clients know by another.
    renamed: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Output:
    """A tool's result: its published JSON Schema, if any, and the functions that dump it."""

    schema: Json | None
    # From a handler's value to JSON that fits `schema`.
    dump: Callable[[Any], bytes]
    # The same, from data that a view has serialised already.
    redump: Callable[[Any], bytes]
    # The schema that `redump` goes by, whose keywords of our own say what more to hide.
    marked: Json
    # Whether a tuple is declared, so that one is data and no view's `(body, status)`.
    is_tuple: bool = False


class Backend(Protocol):
    """One way of declaring a shape: a module that the table in `backends.py` names.

    Inside a type hint, its class is loaded and dumped by it. There the schema need not be an
    object's, and what it loads need not be an instance of the class.
    """

    def make_input(self, declared: Any, rules: InputRules) -> Input:
        """Build the Input of a declaration."""

    def make_output(self, declared: Any) -> Output:
        """Build the Output of a declaration."""


# Gives the back end that a class inside a type hint belongs to, if any.
FindBackend = Callable[[Any], Backend | None]
