"""The decorators that `MCP` and `Module` share."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, overload

from ..extras import require
from ..schemas.interface import Unknown
from ..wire.codec import Json, as_json, present
from ..wire.content import Link
from .entries import Entry, Handler, Hooks, Terms, check_name
from .expose import Exposure
from .folder import Folder
from .identity import Scopes, read_scopes
from .prompts import make_prompt
from .questions import Question, question_types
from .rates import read_limits
from .resources import make_resource
from .tools import hints, make_tool

F = TypeVar("F", bound=Handler)
P = ParamSpec("P")
Guard = Callable[[], object]
Icons = Sequence[Mapping[str, Any]]
Requires = Iterable[type[Question[Any]]]


class Decorator(Protocol[P]):
    @overload
    def __call__(self, function: F, /) -> F: ...
    @overload
    def __call__(self, *args: P.args, **options: P.kwargs) -> Callable[[F], F]: ...


def bare_too(method: Callable[Concatenate[Any, P], Any]) -> Decorator[P]:
    @wraps(method)
    def decorator(self: Any, *args: Any, **options: Any) -> Any:
        if args[1:] or (args and not callable(args[0])):
            raise TypeError(f"Options go by keyword: @{method.__name__}(name={args[0]!r}).")
        register = method(self, **options)  # type: ignore[call-arg]
        return register(args[0]) if args else register

    return decorator  # type: ignore[return-value]


@contextmanager
def blaming(kind: str, name: str) -> Iterator[None]:
    """An author's mistake names the handler that has it."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kept = TypeError if isinstance(error, TypeError) else ValueError
        raise kept(f"{kind} {name!r}: {error}").with_traceback(error.__traceback__) from None


class Registry:
    def __init__(
        self, add: Callable[[Entry | Exposure], None], hooks: Hooks, prefix: str, terms: Terms
    ) -> None:
        self._add = add
        self._hooks = hooks
        self._prefix = prefix
        self._shared = terms

    def _terms(
        self,
        scopes: Scopes,
        when: Guard | None,
        requires: Requires = (),
        rate_limit: str | None = None,
    ) -> Terms:
        shared = self._shared
        return Terms(
            shared.when + guards(when),
            shared.scopes | read_scopes(scopes),
            question_types(requires),
            read_limits(rate_limit),
            shared.hooks,
        )

    def _registering(
        self, kind: str, name: str | None, label: Json, make: Callable[[Handler, Json], Entry]
    ) -> Callable[[F], F]:
        def register(function: F) -> F:
            own = getattr(function, "__name__", "") if name is None else name
            with blaming(kind, self._prefix + own):
                if kind in ("Tool", "Prompt"):
                    check_name(kind, own and self._prefix + own)
                _check_callable(function)
                self._add(make(function, as_json({"name": self._prefix + own, **present(label)})))
            return function

        return register

    @bare_too
    def tool(
        self,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        input: Any = None,
        output: Any = None,
        read_only: bool | None = None,
        destructive: bool | None = None,
        idempotent: bool | None = None,
        open_world: bool | None = None,
        icons: Icons | None = None,
        meta: Mapping[str, Any] | None = None,
        scopes: Scopes = (),
        when: Guard | None = None,
        requires: Requires = (),
        rate_limit: str | None = None,
        unknown: Unknown | None = None,
    ) -> Callable[[F], F]:
        """Offer a function to the model. Its hints and its docstring describe it.

        ::

            @mcp.tool(read_only=True)
            def lookup_incident(id: int) -> Incident: ...
        """
        label = _label(title, description, icons, meta)
        label["annotations"] = hints(read_only, destructive, idempotent, open_world)

        def make(function: Handler, listing: Json) -> Entry:
            terms = self._terms(scopes, when, requires, rate_limit)
            return make_tool(function, listing, terms, input, output, unknown)

        return self._registering("Tool", name, label, make)

    def expose(
        self,
        endpoint: str,
        *,
        method: str | None = None,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        input: Any = None,
        output: Any = None,
        read_only: bool | None = None,
        destructive: bool | None = None,
        idempotent: bool | None = None,
        open_world: bool | None = None,
        icons: Icons | None = None,
        meta: Mapping[str, Any] | None = None,
        scopes: Scopes = (),
        when: Guard | None = None,
        requires: Requires = (),
        rate_limit: str | None = None,
        unknown: Unknown | None = None,
    ) -> None:
        """Offer one of the app's views as a tool: `mcp.expose("incidents.show")`."""
        if not isinstance(endpoint, str):
            raise TypeError("expose takes an endpoint's name, as url_for does.")
        name = self._prefix + (endpoint.replace(".", "_") if name is None else name)
        label = {"name": name, **_label(title, description, icons, meta)}
        label["annotations"] = hints(read_only, destructive, idempotent, open_world)
        with blaming("Tool", name):
            check_name("Tool", name)
            terms = self._terms(scopes, when, requires, rate_limit)
            listing = as_json(present(label))
            self._add(Exposure.of(endpoint, method, listing, terms, input, output, unknown))

    def resource(
        self,
        uri: str,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        mime_type: str | None = None,
        ttl: float | timedelta = 0,
        cache_scope: Literal["private", "public"] = "private",
        items: Callable[[], Iterable[Link]] | None = None,
        icons: Icons | None = None,
        meta: Mapping[str, Any] | None = None,
        scopes: Scopes = (),
        when: Guard | None = None,
        requires: Requires = (),
        rate_limit: str | None = None,
    ) -> Callable[[F], F]:
        """Serve a URI, or with variables a family of them.

        ::

            @mcp.resource("incident://{id}")
            def incident(id: int) -> dict: ...
        """
        if not isinstance(uri, str):
            raise TypeError('A resource needs its URI: @resource("docs://guide").')
        label = {**_label(title, description, icons, meta), "mimeType": mime_type}

        def make(function: Handler, listing: Json) -> Entry:
            terms = self._terms(scopes, when, requires, rate_limit)
            return make_resource(function, listing, terms, uri, ttl, cache_scope, items)

        return self._registering("Resource", name, label, make)

    def folder(self, uri_prefix: str, directory: str | os.PathLike[str], **options: Any) -> None:
        """Serve the files under `directory`, which is relative to the app's root path.

        `options` are those of `resource`.
        """
        folder = Folder(uri_prefix, directory)
        options = {"name": folder.name, "items": folder.links, **options}
        self.resource(folder.prefix + "{+path}", **options)(folder.read)

    @bare_too
    def prompt(
        self,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        input: Any = None,
        icons: Icons | None = None,
        meta: Mapping[str, Any] | None = None,
        scopes: Scopes = (),
        when: Guard | None = None,
        requires: Requires = (),
        rate_limit: str | None = None,
        unknown: Unknown | None = None,
    ) -> Callable[[F], F]:
        """Offer a prompt to the user. It returns a string, a block, a `Message` or a list."""

        def make(function: Handler, listing: Json) -> Entry:
            terms = self._terms(scopes, when, requires, rate_limit)
            return make_prompt(function, listing, terms, input, unknown)

        return self._registering("Prompt", name, _label(title, description, icons, meta), make)

    def errorhandler(self, error: type[Exception] | int, /) -> Callable[[F], F]:
        """Decide what the client is told of an exception class, or of a status given to `abort`.

        ::

            @mcp.errorhandler(NoResultFound)
            def missing(error):
                return "There is no such record."
        """
        if not isinstance(error, int) and not (
            inspect.isclass(error) and issubclass(error, Exception)
        ):
            raise TypeError("errorhandler takes an exception class or an HTTP status.")

        def register(function: F) -> F:
            self._hooks.errors[error] = function
            return function

        return register

    @bare_too
    def around_call(self) -> Callable[[F], F]:
        """Wrap every call in a generator. Its one `yield` gives the result, or raises."""

        def register(function: F) -> F:
            if not inspect.isgeneratorfunction(inspect.unwrap(function)):
                raise TypeError("An around_call hook is a generator. Yield once, for the call.")
            self._hooks.around.append(function)
            return function

        return register


class Module(Registry):
    """A group of handlers, as a blueprint is of views. Add it with `mcp.register(module)`.

    `prefix` goes before each name, and `scopes` and `when` hold for each handler. Its error
    handlers and `around_call` hooks cover its own handlers alone.
    """

    def __init__(
        self, name: str, *, prefix: str = "", scopes: Scopes = (), when: Guard | None = None
    ) -> None:
        with blaming("Module", name):
            terms = Terms(guards(when), read_scopes(scopes))
        super().__init__(self._keep, terms.hooks, prefix, terms)
        self.name = name
        self._entries: list[Entry | Exposure] = []
        self._owners: list[Registry] = []

    def _keep(self, entry: Entry | Exposure) -> None:
        for owner in self._owners:
            owner._add(entry)
        self._entries.append(entry)

    def _join(self, owner: Registry) -> None:
        if owner in self._owners:
            raise ValueError(f"Module {self.name!r} is registered already. Register it once.")
        for entry in self._entries:
            with blaming(entry.kind, entry.name):
                owner._add(entry)
        self._owners.append(owner)


def guards(when: Guard | None) -> tuple[Guard, ...]:
    if when is None:
        return ()
    if not callable(when):
        raise TypeError("when= takes a function, such as lambda: current_user.is_admin.")
    _check_callable(when)
    return (when,)


def _label(title: Any, description: Any, icons: Any, meta: Any) -> Json:
    return {"title": title, "description": description, "icons": icons, "_meta": meta}


def _check_callable(function: Handler) -> None:
    if inspect.isasyncgenfunction(inspect.unwrap(function)):
        raise TypeError("an async generator cannot stream here. Use a plain generator.")
    if inspect.iscoroutinefunction(inspect.unwrap(function)):
        require("asgiref", "An async function")
