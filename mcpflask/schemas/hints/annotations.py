"""A handler's parameters and a record's fields: the hint, the default and the name of each.

A handler is read through partials, decorators and methods.
"""

import dataclasses
import inspect
import sys
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy, deepcopy
from functools import partial
from typing import Any, get_origin

import msgspec

from ..json_schema.nulls import NO_DEFAULT, UNSHOWN
from .generics import (
    evaluate,
    field_hints,
    members_of,
    parts_of,
    qualifier_of,
    split_notes,
    with_notes,
    without_aliases,
)
from .pydantic_hints import is_field, package_of

EMPTY = inspect.Parameter.empty
# The other frameworks' context and content classes. Most are pydantic models, and pass for data.
FOREIGN = {
    *("Context", "Image", "Audio", "File", "ToolResult", "CallToolResult", "ResourceLink"),
    *("TextContent", "ImageContent", "AudioContent", "EmbeddedResource"),
}


class Parameter(msgspec.Struct, frozen=True):
    """A handler's parameter, or a record's field."""

    name: str
    hint: Any
    default: Any = EMPTY
    description: str | None = None
    # True for `**kwargs`, whose hint covers every undeclared key.
    rest: bool = False
    # Makes the default for each call, where the function's own must not be used.
    make_default: Callable[[], Any] | None = None
    # The name that clients see, if it is not `name`.
    alias: str | None = None


def _unwrap(function: Any) -> Any:
    """Look through decorators, but not past what binds arguments or states its own signature."""
    return inspect.unwrap(
        function,
        stop=lambda one: (
            isinstance(one, partial) or inspect.ismethod(one) or hasattr(one, "__signature__")
        ),
    )


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return a handler's signature, without the parameters that a partial has bound.

    `inspect.signature` follows the `__wrapped__` that `update_wrapper` gives a partial, and from
    Python 3.14 it evaluates every annotation, even one that is never used.
    """
    target = _unwrap(function)
    if isinstance(target, partial):
        signature = signature_of(target.func)
        bound = signature.bind_partial(*target.args, **target.keywords).arguments
        left = [
            one
            for name, one in signature.parameters.items()
            if name not in bound or one.kind in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
        ]
        return signature.replace(parameters=left)
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(target, annotation_format=Format.FORWARDREF)
    return inspect.signature(target)


def bound_names(function: Callable[..., Any]) -> frozenset[str]:
    """Return the names that a partial has bound, which are not the client's to replace."""
    target = _unwrap(function)
    if not isinstance(target, partial):
        return frozenset()
    hidden = signature_of(target.func).parameters.keys() - signature_of(target).parameters.keys()
    return bound_names(target.func) | hidden | target.keywords.keys()


def _defining_function(function: Any) -> Any:
    """Return the function on which a handler's annotations were written."""
    target = inspect.unwrap(function)
    if isinstance(target, partial):
        return _defining_function(target.func)
    if inspect.isclass(target):
        return target
    call = type(target).__call__
    return _defining_function(call) if inspect.isfunction(call) else target


def check_callable(function: Callable[..., Any], signature: inspect.Signature) -> None:
    """Raise TypeError for a handler that could never be called with keyword arguments."""
    first = next(iter(signature.parameters.values()), None)
    owner = getattr(_unwrap(function), "__qualname__", "").rpartition(".")[0]
    in_class = owner and not owner.endswith("<locals>") and not inspect.ismethod(_unwrap(function))
    if first and first.name in ("self", "cls") and in_class:
        raise TypeError(
            f"it is a method, and nothing would be its {first.name!r}. "
            "Register it from an instance, as in mcp.tool(service.search)."
        )
    if hasattr(function, "dispatch") and hasattr(function, "registry"):
        raise TypeError(
            "a singledispatch function takes no argument by name. Call it from a plain function."
        )


def resolve(function: Callable[..., Any], annotation: Any) -> Any:
    """Evaluate one annotation, so that a broken one can be named and an unused one ignored.

    Its `type` aliases are written out.
    """
    if annotation is EMPTY:
        return Any
    if not all(type(member) is type for member in members_of(annotation)):
        target = _defining_function(function)
        annotation = without_aliases(evaluate(annotation, target, _defining_locals(target)))
    _refuse_foreign(annotation)
    return annotation


def _refuse_foreign(hint: Any) -> None:
    """Raise TypeError for a class of the official SDK or FastMCP, which might pass for data."""
    for cls in getattr(get_origin(hint) or hint, "__mro__", ()):
        if cls.__name__ in FOREIGN and package_of(cls) in ("mcp", "mcp_types", "fastmcp"):
            raise TypeError(
                f"{cls.__name__} is {package_of(cls)}'s. Use current_call for a context, and str "
                "or mcpflask's Image, Audio, Embedded, Link or Result for content"
            )
    for part in parts_of(hint):
        _refuse_foreign(part)


def _defining_locals(function: Any) -> dict[str, Any]:
    """Return the local variables of the running function that defined `function`.

    A postponed annotation inside an app factory may name one of the factory's own classes.
    """
    code = getattr(function, "__code__", None)
    frame = inspect.currentframe() if "<locals>" in getattr(function, "__qualname__", "") else None
    while frame is not None:
        if any(constant is code for constant in frame.f_code.co_consts):
            return dict(frame.f_locals)
        frame = frame.f_back
    return {}


def read_parameter(
    function: Callable[..., Any], parameter: inspect.Parameter, description: str | None
) -> Parameter:
    """Read one of a function's parameters."""
    name, default = parameter.name, parameter.default
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
        raise TypeError(
            f"parameter {name!r} cannot be passed by name. "
            "If it is a decorator's, give the decorator functools.wraps."
        )
    if isinstance(default, msgspec.Meta):
        raise TypeError(
            f"parameter {name!r} has a Meta as its default. "
            f"Put it in the hint, as in `{name}: Annotated[int, Meta(ge=1)] = 5`."
        )
    try:
        hint, notes = split_notes(resolve(function, parameter.annotation))
    except TypeError as error:
        raise unsupported_annotation(name, error) from None

    make_default, alias = default_maker(default), None
    if is_field(default):
        notes, default = [*notes, default], EMPTY
    written = default is not EMPTY
    for field in filter(is_field, notes):
        alias = field.validation_alias if isinstance(field.validation_alias, str) else alias
        if field.default_factory_takes_validated_data:
            raise TypeError(f"parameter {name!r} has a default_factory that takes data. Take none.")
        if not written and not field.is_required():
            default = UNSHOWN if field.default_factory else field.default
            make_default = default_maker(field)
    if parameter.annotation is EMPTY and type(default) in (int, str, bool, float):
        hint = type(default)
    rest = parameter.kind is parameter.VAR_KEYWORD
    return Parameter(name, with_notes(hint, notes), default, description, rest, make_default, alias)


def is_record(cls: Any) -> bool:
    """Whether `cls` is a dataclass, a Struct, a TypedDict, a named tuple or an attrs class."""
    marks = ("__dataclass_fields__", "__struct_fields__", "__total__", "_fields", "__attrs_attrs__")
    return isinstance(cls, type) and any(hasattr(cls, mark) for mark in marks)


def fields_of(hint: Any, described: Mapping[str, str], loading: bool) -> list[Parameter]:
    """Read the fields of a record, such as `Page[X]`. When `loading`, those that it is given."""
    cls = get_origin(hint) or hint
    try:
        hints = {name: without_aliases(one) for name, one in field_hints(hint).items()}
    except NameError as error:
        raise TypeError(
            f"{error}. Define it at module level. If it is an ORM model's own, "
            "declare a plain dataclass instead, and return the model's rows for that"
        ) from None
    if any(isinstance(one, dataclasses.InitVar) for one in hints.values()):
        raise TypeError(f"{cls.__name__} has an InitVar. Make it a field")
    if issubclass(cls, msgspec.Struct):
        defaults = {one.name: _default_of(one) for one in msgspec.structs.fields(cls)}
    elif dataclasses.is_dataclass(cls):
        taken = [one for one in dataclasses.fields(cls) if one.init or not loading]
        defaults = {one.name: _default_of(one) for one in taken}
    elif issubclass(cls, dict):
        # Under postponed annotations, `__required_keys__` knows nothing of the qualifiers.
        stated: dict[str | None, Any] = {"Required": EMPTY, "NotRequired": NO_DEFAULT}
        usual = dict.fromkeys(cls.__required_keys__, EMPTY)
        defaults = {
            name: stated.get(qualifier_of(one), usual.get(name, NO_DEFAULT))
            for name, one in hints.items()
        }
    else:
        # attrs has a marker of its own in place of a factory.
        defaults = {
            name: UNSHOWN if type(one.default).__name__ == "_Nothing" else one.default
            for name, one in inspect.signature(cls).parameters.items()
        }
    keys = dict(zip(defaults, getattr(cls, "__struct_encode_fields__", ()), strict=False))
    return [
        Parameter(name, hints.get(name, Any), default, described.get(name), alias=keys.get(name))
        for name, default in defaults.items()
    ]


def _default_of(field: Any) -> Any:
    """Return the default of a dataclass's or a Struct's field."""
    unset = dataclasses.MISSING if isinstance(field, dataclasses.Field) else msgspec.NODEFAULT
    if field.default_factory is not unset:
        return UNSHOWN
    return EMPTY if field.default is unset else field.default


def default_maker(default: Any) -> Callable[[], Any] | None:
    """Return what gives each call its own `default`, or None if the function's own will do.

    Only data is copied. A sentinel or a connection must stay the object that it is.
    """
    if is_field(default):
        make = partial(default.get_default, call_default_factory=True)
        return None if default.is_required() else make
    is_model = is_record(type(default)) or hasattr(type(default), "__pydantic_fields__")
    if not is_model and not isinstance(default, list | dict | set | bytearray | deque):
        return None
    # What can be hashed is frozen all the way down, or is compared by identity.
    with suppress(TypeError):
        hash(default)
        return None
    try:
        return partial(deepcopy, deepcopy(default))
    # It holds something like a lock or a connection.
    except TypeError:
        return partial(copy, default)


def unsupported_annotation(name: str, error: Exception) -> TypeError:
    """Return the error for a parameter whose hint cannot be used."""
    return TypeError(f"parameter {name!r} has an unsupported annotation: {error}.")
