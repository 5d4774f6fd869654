"""Taking type hints apart and putting them together: unions, aliases and type variables."""

import inspect
import types
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")


def cached_by_hint(function: Callable[..., T]) -> Callable[..., T]:
    """Remember what `function` makes of its first argument, since an app's hints are few."""
    remembered = lru_cache(maxsize=512)(lambda spelling, *arguments: function(*arguments))

    @wraps(function)
    def cached(hint: Any, *others: Any) -> T:
        try:
            hash(hint)
        except TypeError:
            return function(hint, *others)
        # Unions and Literals are equal in any order, and are listed in their own.
        return remembered(repr(hint), hint, *others)

    return cached


def is_subclass(hint: Any, classes: type | tuple[type, ...]) -> bool:
    """Whether `hint` is a plain class, and a subclass of `classes`."""
    return get_origin(hint) is None and isinstance(hint, type) and issubclass(hint, classes)


def members_of(hint: Any) -> tuple[Any, ...]:
    """Return the members of a union, or any other hint as the only member."""
    return get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)


def union_of(members: list[Any]) -> Any:
    """Return the union of `members`."""
    # `Union` caches by equality, and so may give back a Literal in another's order.
    return members[0] if len(members) == 1 else Union[tuple(members)]  # noqa: UP007


def split_notes(hint: Any) -> tuple[Any, list[Any]]:
    """Return a hint without its `Annotated`, and the notes that were on it."""
    inner, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    return inner, notes


def with_notes(hint: Any, notes: list[Any]) -> Any:
    """Return `hint` annotated with `notes`, if there are any."""
    return Annotated[(hint, *notes)] if notes else hint


def parts_of(hint: Any) -> tuple[Any, ...]:
    """Return the hints directly inside `hint`, without a Literal's values or any notes."""
    origin = get_origin(hint)
    if origin in (Literal, Callable):
        return ()
    return get_args(hint)[:1] if origin is Annotated else get_args(hint)


def map_parts(hint: Any, change: Callable[[Any], Any]) -> Any:
    """Return `hint` with `change` applied to each of its parts, or itself if none changes."""
    old = parts_of(hint)
    new = [change(part) for part in old]
    if all(one is other for one, other in zip(old, new, strict=True)):
        return hint
    if get_origin(hint) is Annotated:
        return with_notes(new[0], split_notes(hint)[1])
    return union_of(new) if len(members_of(hint)) > 1 else get_origin(hint)[tuple(new)]


def without_aliases(hint: Any, expanding: tuple[Any, ...] = ()) -> Any:
    """Return `hint` with each `type` alias written out. Where one contains itself, that is Any."""
    if type(hint) is type:
        return hint
    # Python 3.10 never evaluates the string in `list["Tree"]`.
    if isinstance(hint, str) and any(hint == alias.__name__ for alias in expanding):
        return Any
    alias = get_origin(hint) or hint
    # By its name, since `typing_extensions` has a class of its own.
    if type(alias).__name__ != "TypeAliasType":
        return map_parts(hint, lambda part: without_aliases(part, expanding))
    if alias in expanding:
        return Any
    # Expanded apart, so that `Pair[Pair[int]]` is not taken for an alias that contains itself.
    arguments = [without_aliases(argument, expanding) for argument in get_args(hint)]
    value = evaluate(alias.__value__, alias, {alias.__name__: alias})
    value = without_aliases(value, (*expanding, alias))
    return bind(value, dict(zip(alias.__type_params__, arguments, strict=False)))


def evaluate(annotation: Any, owner: Any, local_names: dict[str, Any]) -> Any:
    """Return `annotation` with any quoted name looked up where its `owner` was written."""
    module = inspect.getmodule(owner) if not hasattr(owner, "__globals__") else None
    names = getattr(owner, "__globals__", vars(module) if module else {})
    holder = types.SimpleNamespace(__annotations__={"hint": annotation})
    try:
        return get_type_hints(holder, names, local_names, include_extras=True)["hint"]
    except NameError as error:
        raise TypeError(f"{error}. Import it at run time, above the handler") from None
    except (AttributeError, SyntaxError) as error:
        raise TypeError(f"{annotation!r} cannot be evaluated: {error}") from None


def field_hints(hint: Any) -> dict[str, Any]:
    """Return the hint of each field of a record, such as `Page[X]`, with its variables bound."""
    hints = get_type_hints(get_origin(hint) or hint, include_extras=True)
    return {name: bind(one, _field_arguments(hint, name)) for name, one in hints.items()}


def qualifier_of(hint: Any) -> str | None:
    """Return the name of the `Required[]` or the like around a field's hint, if it has one."""
    name = getattr(get_origin(split_notes(hint)[0]), "_name", None)
    return name if name in ("Required", "NotRequired", "ReadOnly", "Final") else None


def unwrapped(hint: Any) -> Any:
    """Return the hint that a NewType, a type variable or a qualified hint stands for."""
    if type(hint) is type or get_origin(hint) is Annotated:
        return hint
    if isinstance(hint, TypeVar):
        return unwrapped(bind(hint, {}))
    inner = get_args(hint)[0] if qualifier_of(hint) else getattr(hint, "__supertype__", hint)
    return hint if inner is hint else unwrapped(without_aliases(inner))


def _field_arguments(hint: Any, name: str) -> dict[Any, Any]:
    """Return the type arguments of the class that declares the field, which may be a base."""
    cls = get_origin(hint) or hint
    arguments = dict(zip(getattr(cls, "__parameters__", ()), get_args(hint), strict=False))
    # A TypedDict lists its bases' fields as its own.
    if name not in inspect.get_annotations(cls) or issubclass(cls, dict):
        for base in vars(cls).get("__orig_bases__", cls.__bases__):
            parent = get_origin(base) or base
            if isinstance(parent, type) and name in get_type_hints(parent):
                return _field_arguments(bind(base, arguments), name)
    return arguments


def bind(hint: Any, arguments: dict[Any, Any]) -> Any:
    """Return `hint` with `arguments` in place of its type variables."""
    if isinstance(hint, TypeVar):
        return arguments.get(hint, hint.__bound__ or Any)
    variables = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
    return hint[tuple(bind(one, arguments) for one in variables)] if variables else hint
