"""How the decorators and the functions that they take look to editors and type checkers."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, cast

from ..identity import Identity
from .entries import Handler

F = TypeVar("F", bound=Handler)

# `token and USERS.get(token)` may give "", and any false value refuses the caller.
Caller = Identity | Literal[False, ""] | None
AuthenticateHook = TypeVar(
    "AuthenticateHook", bound=Callable[[str | None], Caller | Awaitable[Caller]]
)
# A generator may be annotated as either.
AroundCallHook = TypeVar("AroundCallHook", bound=Callable[[], Iterator[object] | Iterable[None]])
# A bound cannot depend on the exception's class. A plain Callable could, but it would narrow the
# function's type, and so refuse one function under two `errorhandler`s.
ErrorHandler = TypeVar("ErrorHandler", bound=Callable[[Any], object])
# Any, because the params may be annotated as a TypedDict, which a dict does not satisfy.
MethodHandler = TypeVar("MethodHandler", bound=Callable[[Any], object])


class Decorator(Protocol):
    """A decorator that returns its function unchanged."""

    def __call__(self, function: F, /) -> F: ...


# What `tool` and `prompt` return: the function that they were given, or else a decorator.
# Overloads could say so too, but each would repeat every option. The parameter defaults to
# None, because Pyright would solve the variable from any other default.
if TYPE_CHECKING:
    import typing_extensions

    Decorated = typing_extensions.TypeVar("Decorated", bound=Handler, default=Decorator)
else:
    Decorated = TypeVar("Decorated", bound=Handler)


def optional_parentheses(method: F) -> F:
    """Let `method(self, function, /, **options)` be used as `@method` and as `@method(...)`.

    The method keeps its own type, because editors complete no options through a ParamSpec.
    """

    @wraps(method)
    def decorator(self: Any, *args: Any, **options: Any) -> Any:
        if args[1:] or (args and not callable(args[0])):
            raise TypeError(f"Options go by keyword: @{method.__name__}(name={args[0]!r}).")
        register = partial(method, self, **options)
        return register(args[0]) if args else register

    # `help()` shows what goes between the parentheses.
    signature = inspect.signature(method)
    shown = [one for one in signature.parameters.values() if one.name != "function"]
    vars(decorator)["__signature__"] = signature.replace(parameters=shown)
    return cast(F, decorator)
