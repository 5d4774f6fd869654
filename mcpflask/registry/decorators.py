"""The decorators that `MCP` and `Module` share."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, cast, overload

from ..extras import require
from ..identity import Scopes, read_scopes
from ..questions import question_types
from ..rate_limiter import read_limits
from ..schemas.interface import Nulls, Unknown
from .compile import (
    check_cache_key,
    make_event_type,
    make_prompt,
    make_resource,
    make_tool,
    make_tool_listing,
)
from .entries import AccessPolicy, Entry, ExposedRoutes, ExposedView, Handler, Hooks, check_name
from .folder import Folder
from .options import (
    CacheScope,
    FolderOptions,
    Guard,
    Icons,
    Items,
    Options,
    Requires,
    TaskMode,
    UIPage,
    Visibility,
)
from .signatures import (
    AroundCallHook,
    Decorated,
    Decorator,
    ErrorHandler,
    F,
    optional_parentheses,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


@contextmanager
def prefix_errors(kind: str, name: str) -> Iterator[None]:
    """Put the handler's kind and name before the message of a TypeError or ValueError."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kept = TypeError if isinstance(error, TypeError) else ValueError
        raise kept(f"{kind} {name!r}: {error}").with_traceback(error.__traceback__) from None


class Scaffold:
    """The base of `MCP` and `Module`, whose decorators make entries for `_add_entry`."""

    def __init__(self, hooks: Hooks, prefix: str, policy: AccessPolicy) -> None:
        self._hooks = hooks
        self._prefix = prefix
        self._shared_policy = policy

    def _add_entry(self, entry: Entry | ExposedView) -> None:
        """Keep an entry: `MCP` and `Module` each say where."""
        raise NotImplementedError

    def _make_policy(self, options: Options) -> AccessPolicy:
        """Return an entry's own conditions, on top of those of its Module."""
        shared = self._shared_policy
        return AccessPolicy(
            shared.when + _read_guard(options.when),
            shared.scopes | read_scopes(options.scopes),
            question_types(options.requires),
            read_limits(options.rate_limit),
            shared.hooks,
        )

    def _add_handler(
        self,
        kind: str,
        make: Callable[[Handler, Options, AccessPolicy], Entry],
        function: Any,
        arguments: Mapping[str, Any],
    ) -> None:
        """Add the entry that `make` makes of `function`. `arguments` are its decorator's."""
        name = getattr(function, "__name__", "") if arguments["name"] is None else arguments["name"]
        options = Options.pack(self._prefix + name, arguments)
        with prefix_errors(kind, options.name):
            if kind in ("Tool", "Prompt"):
                # A prefix alone is no name.
                check_name(kind, name and options.name)
            _check_async(function)
            check_cache_key(function)
            self._add_entry(make(function, options, self._make_policy(options)))

    @optional_parentheses
    def tool(
        self,
        function: Decorated | None = None,
        /,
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
        nulls: Nulls | None = None,
        task: TaskMode = False,
        ui: str | UIPage | None = None,
        visibility: Visibility | None = None,
        budget: int | None = None,
    ) -> Decorated:
        """Register a function as a tool, which the model can call.

        ::

            @mcp.tool(read_only=True)
            def lookup_incident(id: int) -> Incident: ...

        Its type hints give the schemas, and its docstring the descriptions. With no options,
        write `@mcp.tool`.

        Args:
            function: The function to decorate, which is returned unchanged.
            name: The name that the model calls it by. By default the function's.
            description: What the model is told of the tool. By default from the docstring.
            input: A marshmallow schema, a class or a JSON Schema, in place of the type hints.
            output: A marshmallow schema, a type or a JSON Schema, in place of the return
                annotation.
            unknown: `"raise"` refuses an argument that is not declared, and `"exclude"` drops it.
                By default it is refused, unless the declared shape allows it.
            nulls: What null means for an optional argument. With `"omit"`, the default, it is None
                where the argument allows None and has another default, and otherwise absent.
                `"accept"` publishes each as nullable, and always takes null for absent. `"keep"`
                passes it on wherever None is allowed, so that it can clear a field.
            ui: The view that hosts draw in the conversation: the name of a template, which is
                rendered with `result` and `arguments` for each call, or a `UIPage`.
            visibility: Asks the host to let only the `"model"`, or only a view (`"app"`), call
                it. It is no guard.
            task: `True` runs each call in the background, so that it can outlast its request.
                `"required"` also refuses a client without the Tasks extension. With
                `"deferred"` a call begins in its request, and moves at `start_task()`.
            budget: The most characters of a result. A larger one is cut at whole rows or lines,
                and says how to get the rest. By default the server's, and `False` for none.
            read_only: Tells the host that the tool changes nothing. Such a tool also takes `""`
                or `"none"` for an optional argument that was left out.
            destructive: Tells the host that it may delete or overwrite, and not only add.
            idempotent: Tells the host that a repeated call has no further effect. A task that is
                lost with its worker is then run again.
            open_world: Tells the host that it reaches outside the app, as a web search does.
            title: A name for people, which hosts show in place of `name`.
            icons: Icons for hosts to show, each a dict such as `{"src": URL}`.
            meta: The `_meta` of the listing.
            scopes: The scopes without which a caller gets 403, as a list or a spaced string.
            when: A function with no arguments. While it returns false, this does not exist for
                the caller.
            requires: The classes of question that the client must take, such as `[Form]`.
            rate_limit: A limit for each caller, such as `"10/minute"`.
        """
        self._add_handler("Tool", make_tool, function, locals())
        return cast(Decorated, function)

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
        nulls: Nulls | None = None,
        task: TaskMode = False,
        ui: str | UIPage | None = None,
        visibility: Visibility | None = None,
        budget: int | None = None,
        query: Any = None,
        json: Any = None,
        form: Any = None,
        infer: bool | None = None,
        confirm: str | None = None,
        redirects: bool | None = None,
        response_headers: Sequence[str] = (),
    ) -> None:
        """Register one of the app's views as a tool: `mcp.expose("incidents.show")`.

        The route's variables become the tool's arguments. The view gets a request of its own,
        with the caller's headers, and the app's hooks and the view's decorators run for it.

        Args:
            endpoint: The view's endpoint, as `url_for` takes it. Its route may be added later.
            method: The HTTP method, where the route has several. A GET is marked read-only.
            name: The name that the model calls it by. By default the endpoint, with `_` for `.`.
            description: What the model is told of the tool. By default from the view's docstring.
            query: The shape of the arguments that the view reads from `request.args`.
            json: The shape of the view's JSON body.
            form: The shape of the view's form data, or its WTForms class.
            infer: Read the arguments that the view declares to flask-smorest, APIFlask or
                Flask-RESTX. By default it does where no shape is given.
            input: A shape that is checked before the view runs. It is the query of a GET, the
                query and the JSON body of a DELETE, and the JSON body of any other method.
            confirm: A question for the user before the view runs, such as `"Delete post {id}?"`.
            redirects: Whether a 301 to 303 from the view is a result and not an error. By default
                it is for a form view.
            response_headers: The names of response headers to give the model, such as `["ETag"]`.
            output: A marshmallow schema, a type or a JSON Schema for the view's JSON response.

        The other options are those of `tool`.
        """
        if not isinstance(endpoint, str):
            raise TypeError("expose takes an endpoint's name, as url_for does.")
        name = self._prefix + (endpoint.replace(".", "_") if name is None else name)
        options = Options.pack(name, locals())
        with prefix_errors("Tool", name):
            check_name("Tool", name)
            policy = self._make_policy(options)
            self._add_entry(ExposedView(endpoint, options, policy, make_tool_listing(options)))

    def expose_all(
        self,
        *patterns: str,
        exclude: str | Iterable[str] = (),
        writes: bool | str | Iterable[str] = False,
        confirm: str | None = None,
        scopes: Scopes = (),
        when: Guard | None = None,
        requires: Requires = (),
        rate_limit: str | None = None,
        task: TaskMode = False,
        budget: int | None = None,
        infer: bool | None = None,
        unknown: Unknown | None = None,
        nulls: Nulls | None = None,
        redirects: bool | None = None,
        response_headers: Sequence[str] = (),
        open_world: bool | None = None,
        icons: Icons | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        """Make a tool of each route and method that matches: `mcp.expose_all("/api/*")`.

        Routes that are added later count too. It never takes static files, or routes that log in,
        log out, issue tokens or change passwords. `flask mcp routes` shows what it took. The
        options from `confirm` on are those of `expose`, and apply to each tool.

        Args:
            patterns: Globs. One that begins with `/` is matched against the rule, and any other
                against the endpoint. With none, every route matches.
            exclude: Patterns for the routes to leave out.
            writes: Whether to take methods other than GET, or patterns for the routes of which to.
            confirm: A question for the user before each call.
            scopes: The scopes without which a caller gets 403.
            when: A function with no arguments. While it returns false, the tools do not exist.
            requires: The classes of question that the client must take.
            rate_limit: A limit for each caller and tool, such as `"10/minute"`.
            task: Whether calls run in the background.
            budget: The most characters of a result. By default the server's, or else 30,000.
            infer: `False` ignores what the views declare, and leaves only the free arguments.
            unknown: `"exclude"` drops an argument that is not declared, which is else refused.
            nulls: What null means for an optional argument.
            redirects: `False` makes a write's redirect an error.
            response_headers: The names of response headers to give the model.
            open_world: Tells the host that the tools reach outside the app.
            icons: Icons for hosts to show.
            meta: The `_meta` of each listing.
        """
        options = Options.pack(self._prefix, locals())
        with prefix_errors("expose_all", ", ".join(map(str, patterns)) or "*"):
            globs = _read_globs(patterns or True), _read_globs(exclude), _read_globs(writes)
            policy, listing = self._make_policy(options), make_tool_listing(options)
            self._add_entry(ExposedRoutes("", options, policy, listing, *globs))

    def resource(
        self,
        uri: str,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        mime_type: str | None = None,
        ttl: float | timedelta = 0,
        cache_scope: CacheScope = "private",
        items: Items | None = None,
        icons: Icons | None = None,
        meta: Mapping[str, Any] | None = None,
        scopes: Scopes = (),
        when: Guard | None = None,
        requires: Requires = (),
        rate_limit: str | None = None,
    ) -> Decorator:
        """Register a function as a resource, which clients read by its URI.

        ::

            @mcp.resource("incident://{id}")
            def incident(id: int) -> dict: ...

        It returns text, bytes, a `Path` or data, or None for "not found".

        Args:
            uri: A URI, or a template with `{x}`, `{+path}` or `{?a,b}`. Each variable is passed
                to the parameter of that name.
            name: The name in the listing. By default the function's.
            description: What the resource holds. By default from the docstring.
            mime_type: The content's type. By default it follows from the returned value.
            items: For a template, a function that yields a `Link` for each URI to list.
            ttl: How long a client may keep the content, in seconds or as a timedelta.
            cache_scope: `"public"` lets a cache share the content between users. With `when` or
                `scopes` it is always `"private"`.

        The other options are those of `tool`.
        """
        if not isinstance(uri, str):
            raise TypeError('A resource needs its URI: @resource("docs://guide").')
        arguments = locals()

        def register(function: F) -> F:
            self._add_handler("Resource", make_resource, function, arguments)
            return function

        return register

    def folder(
        self,
        uri_prefix: str,
        directory: str | os.PathLike[str],
        *,
        encoding: str | None = None,
        **options: "Unpack[FolderOptions]",
    ) -> None:
        """List and serve a directory's files as resources: `mcp.folder("manual://", "manuals")`.

        Names that begin with a dot are left out, as are links that lead to one or out of the
        directory.

        Args:
            uri_prefix: What goes before a file's path in its URI.
            directory: The directory, absolute or relative to the app's root path.
            encoding: The encoding of its text files, such as `"cp1252"`, if that is not Unicode.
            **options: The options of `resource`. By default `name` is the directory's, and
                `items` lists every file.
        """
        folder = Folder(uri_prefix, directory, encoding)
        options.setdefault("name", folder.name)
        options.setdefault("items", folder)
        self.resource(folder.prefix + "{+path}", **options)(folder.read)

    @optional_parentheses
    def prompt(
        self,
        function: Decorated | None = None,
        /,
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
    ) -> Decorated:
        """Register a function as a prompt, which the user can pick in the host.

        ::

            @mcp.prompt
            def review(day: date) -> str: ...

        It returns a string, a content block, a `Message` or a list of them.

        Args:
            function: The function to decorate, which is returned unchanged.
            name: The name that clients ask for it by. By default the function's.
            description: What the user is told of the prompt. By default from the docstring.

        The other options are those of `tool`.
        """
        self._add_handler("Prompt", make_prompt, function, locals())
        return cast(Decorated, function)

    @optional_parentheses
    def event(
        self,
        function: Decorated | None = None,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        output: Any = None,
        scopes: Scopes = (),
        when: Guard | None = None,
    ) -> Decorated:
        """Register an event, which hosts can subscribe to and `MCP.emit` announces.

        ::

            @mcp.event
            def contact_added(id, /, group: str | None = None) -> Contact | None: ...

        The function runs later, once as each subscriber. It is given the emitted value and the
        subscription's arguments, and returns the payload, or None for nothing. It needs the
        `events` extra.

        Args:
            function: The function to decorate, which is returned unchanged.
            name: The name that it is emitted and subscribed to by. By default the function's.
            description: What the model is told of the event. By default from the docstring.
            output: A marshmallow schema, a type or a JSON Schema for the payload, in place of the
                return annotation.
            scopes: The scopes that a caller needs to subscribe, and at each delivery.
            when: A function with no arguments. While it returns false, this does not exist for
                the caller.
        """
        self._add_handler("Event", make_event_type, function, locals())
        return cast(Decorated, function)

    def errorhandler(
        self, error: type[Exception] | int, /
    ) -> Callable[[ErrorHandler], ErrorHandler]:
        """Register a function that decides what the client is told of a handler's exception.

        ::

            @mcp.errorhandler(NoResultFound)
            def missing(error):
                return "There is no such record."

        The function takes the exception and returns the error's message. A `Result` is sent as
        it is, and None leaves the error as it would be with no handler.

        Args:
            error: An exception class, or an HTTP status given to `abort`. The nearest class wins.
        """
        if not isinstance(error, int) and not (
            inspect.isclass(error) and issubclass(error, Exception)
        ):
            raise TypeError("errorhandler takes an exception class or an HTTP status.")

        def register(function: ErrorHandler) -> ErrorHandler:
            self._hooks.errors[error] = function
            return function

        return register

    @overload
    def around_call(self, function: AroundCallHook, /) -> AroundCallHook: ...
    @overload
    def around_call(self, /) -> Callable[[AroundCallHook], AroundCallHook]: ...
    @optional_parentheses
    def around_call(self, function: Any = None, /) -> Any:
        """Register a generator that wraps each tool call, read, prompt and extension method.

        ::

            @mcp.around_call
            def audit():
                value = yield
                app.logger.info("%s gave %r", current_call.name, value)

        Its one `yield` gives the handler's value, or raises the handler's exception. It may
        raise to stop or fail a call, but cannot change a result or hide a failure.

        Args:
            function: A generator function with no arguments.
        """
        if not inspect.isgeneratorfunction(inspect.unwrap(function)):
            raise TypeError("An around_call hook is a generator. Yield once, for the call.")
        self._hooks.around.append(function)
        return function


class Module(Scaffold):
    """A group of handlers, as a blueprint is of views. Add it with `mcp.register(module)`.

    Its error handlers and `around_call` hooks cover its own handlers alone.

    Args:
        name: The module's name, for error messages.
        prefix: What goes before each handler's name. It does not go before a URI.
        scopes: The scopes that every handler needs, on top of its own.
        when: A function with no arguments. While it returns false, none of the handlers exists
            for the caller.
    """

    def __init__(
        self, name: str, *, prefix: str = "", scopes: Scopes = (), when: Guard | None = None
    ) -> None:
        with prefix_errors("Module", name):
            policy = AccessPolicy(_read_guard(when), read_scopes(scopes))
        super().__init__(policy.hooks, prefix, policy)
        self.name = name
        """The module's name, as error messages give it."""
        self._entries: list[Entry | ExposedView] = []
        self._owners: list[Scaffold] = []

    def _add_entry(self, entry: Entry | ExposedView) -> None:
        for owner in self._owners:
            owner._add_entry(entry)
        self._entries.append(entry)

    def _register_on(self, owner: Scaffold) -> None:
        if owner in self._owners:
            raise ValueError(f"Module {self.name!r} is registered already. Register it once.")
        for entry in self._entries:
            with prefix_errors(entry.kind, entry.name):
                owner._add_entry(entry)
        self._owners.append(owner)


def _read_globs(given: Any) -> tuple[str, ...]:
    if isinstance(given, bool):
        return ("*",) if given else ()
    globs = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(one, str) and one for one in globs):
        raise TypeError(f"a pattern is a string such as '/api/*' or 'posts.*'. Got {given!r}.")
    return globs


def _read_guard(when: Guard | None) -> tuple[Guard, ...]:
    if when is None:
        return ()
    if not callable(when):
        raise TypeError("when= takes a function, such as lambda: current_user.is_admin.")
    _check_async(when)
    return (when,)


def _check_async(function: Handler) -> None:
    """Refuse an async generator, and an async function that Flask has no means to run."""
    if inspect.isasyncgenfunction(inspect.unwrap(function)):
        raise TypeError("an async generator cannot stream here. Use a plain generator.")
    if inspect.iscoroutinefunction(inspect.unwrap(function)):
        require("asgiref", "An async function")
