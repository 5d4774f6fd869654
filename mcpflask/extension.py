"""`MCP`, the Flask extension."""

import io
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NoReturn, cast, overload
from weakref import WeakKeyDictionary

from flask import Blueprint, Flask, current_app

from .app_state import AppState, get_app_states
from .cli.commands import flask_group
from .config import Settings
from .extras import require
from .flask_compat import backport_config, get_app
from .http.blueprint import make_blueprint
from .identity import Identity, Scopes
from .legacy.adapter import LEGACY_METHODS
from .methods.dispatch import CORE_METHODS, call_method
from .methods.subscriptions import changed_topic, publish_change, updated_topic
from .registry.catalog import Catalog
from .registry.compile import apply_defaults, make_method
from .registry.decorators import Module, Scaffold
from .registry.entries import (
    AccessPolicy,
    Entry,
    EventType,
    ExposedRoutes,
    ExposedView,
    Method,
    Prompt,
    Tool,
)
from .registry.options import DEFAULT_BUDGET, Guard, Icons, check_budget
from .registry.signatures import (
    AuthenticateHook,
    Decorated,
    MethodHandler,
    optional_parentheses,
)
from .schemas.interface import Unknown
from .stdio.connection import StdioConnection
from .stdio.runner import run_stdio
from .wire.codec import as_json, as_lazy_json, drop_none
from .wire.messages import check_listing
from .wire.revisions import MODERN, TASKS

if TYPE_CHECKING:
    from .testing import Client


class MCP(Scaffold):
    """The Flask extension that makes an app an MCP server.

    ::

        mcp = MCP(app, name="incidents")

        @mcp.tool
        def add(a: int, b: int) -> int:
            return a + b

    Args:
        app: The Flask app. With an app factory, leave it out and call `init_app`.
        name: The server's name, as clients are told it. By default the app's.
        version: The server's own version, as clients are told it.
        title: A name for people, which hosts show in place of `name`.
        instructions: Advice to the model on how to use this server.
        icons: Icons for hosts to show, each a dict such as `{"src": URL}`.
        extensions: The protocol extensions to advertise: each one's settings, by its id.
        path: The endpoint's URL path. Each server on one app needs its own.
        config_prefix: What its keys in `app.config` begin with, as in `MCP_PAGE_SIZE`.
        anonymous: Serve other machines though there is no authentication. By default such a
            server answers only its own machine over HTTP.
        openapi: The app's OpenAPI document, from which exposed views take their arguments: a dict,
            the path of a JSON or YAML file, or a function that returns a dict.
        unknown: The default of each tool's and prompt's `unknown`: `"raise"` or `"exclude"`.
        nulls: The default of each tool's `nulls`. OpenAI's strict mode needs `"accept"`.
        budget: The default of each tool's `budget`, the most characters of a result.
        search: List `search_tools` and two tools that run what it finds, in place of every tool.
    """

    blueprint: Blueprint
    """The endpoint's blueprint. Register it in place of `init_app` to give it a `url_prefix`."""

    def __init__(
        self,
        app: Flask | None = None,
        *,
        name: str | None = None,
        version: str = "0.0.0",
        title: str | None = None,
        instructions: str | None = None,
        icons: Icons | None = None,
        extensions: Mapping[str, Mapping[str, Any]] | None = None,
        path: str = "/mcp",
        config_prefix: str = "MCP",
        anonymous: bool = False,
        openapi: Mapping[str, Any] | str | os.PathLike[str] | Callable[[], Any] | None = None,
        unknown: Unknown | None = None,
        nulls: Literal["omit", "accept"] | None = None,
        budget: int | None = None,
        search: bool = False,
    ) -> None:
        if app is not None and not isinstance(app, Flask):
            raise TypeError(f"MCP takes the Flask app first. For a name, write MCP(name={app!r}).")
        if not isinstance(extensions, Mapping | None):
            raise TypeError("extensions maps each id to its settings: {'com.example/x': {}}.")
        if unknown not in (None, "raise", "exclude"):
            raise ValueError(f"unknown must be 'raise' or 'exclude', not {unknown!r}.")
        if nulls not in (None, "omit", "accept"):
            raise ValueError(
                f"A server's nulls must be 'omit' or 'accept', not {nulls!r}. Set 'keep' on single "
                "tools: a model in strict mode sends null for every field that it leaves alone."
            )
        check_budget(budget)
        self._catalog = Catalog(CORE_METHODS)
        if openapi is not None:
            from .views.inference.documents import load_document

            self._catalog.openapi = openapi if callable(openapi) else load_document(openapi)
        super().__init__(self._catalog.hooks, "", AccessPolicy())
        described = {"title": title, "instructions": instructions, "icons": icons}
        described = as_lazy_json(drop_none(described))
        check_listing(described)
        self._catalog.instructions = described.pop("instructions", None)
        self._catalog.own_extensions = as_json(extensions) or {}
        self._info = {"name": name, "version": str(version), **described}
        # The server's value for each option that a tool leaves as None, its Modules' tools too.
        self._tool_defaults = drop_none({"unknown": unknown, "nulls": nulls, "budget": budget})
        self._config_prefix = config_prefix.removesuffix("_")
        self._anonymous = anonymous
        # The name that our blueprint has on each app.
        self._apps: WeakKeyDictionary[Flask, str] = WeakKeyDictionary()
        self._set_ups: list[Callable[[AppState], None]] = []
        self._has_sign_in = self._is_large = False
        if search:
            self._enable_large_app(search=True)
        # `MCP(create_app())` is that app's only reference.
        self._first_app = app
        self.blueprint = make_blueprint(path, self._make_app_state)
        if app is not None:
            self.init_app(app)

    def init_app(self, app: Flask) -> None:
        """Add the endpoint to an app. To choose a `url_prefix`, register `blueprint` instead.

        Args:
            app: The Flask app. One MCP can serve several, each with its own config.
        """
        if app in self._apps:
            return
        if self.blueprint.name in app.blueprints:
            raise ValueError(
                f"The app has a blueprint named {self.blueprint.name!r} already. "
                "Give this MCP another path=."
            )
        app.register_blueprint(self.blueprint)

    def _make_app_state(self, app: Flask, blueprint: str) -> AppState:
        if app in self._apps:
            raise ValueError("This MCP is on that app already. For another path, make another MCP.")
        backport_config(app)
        app_state = AppState(
            app, self._catalog, self._info, blueprint, self._config_prefix, self._anonymous
        )
        app_state.on_configured.append(_start_telemetry)
        self._apps[app] = blueprint
        app.cli.add_command(flask_group)
        for set_up in self._set_ups:
            set_up(app_state)
        return app_state

    def _add_entry(self, entry: Entry | ExposedView) -> None:
        if isinstance(entry, Tool | ExposedView) and entry.options.ui and entry.options.budget:
            raise ValueError("a view is drawn from the whole result. Drop budget= or ui=.")
        if isinstance(entry, Tool | ExposedView | Prompt):
            entry = apply_defaults(entry, self._tool_defaults)
        if isinstance(entry, ExposedRoutes):
            entry = apply_defaults(entry, {"budget": DEFAULT_BUDGET})
        if isinstance(entry, Tool | ExposedView) and entry.options.budget and not self._is_large:
            self._enable_large_app(search=False)
        if isinstance(entry, ExposedView):
            from .views.expose import check_view

            check_view(entry, self._apps, self._catalog)
        if isinstance(entry, Tool | ExposedView) and (
            entry.options.ui is not None or entry.options.visibility is not None
        ):
            from .apps.registration import add_tool

            add_tool(self._catalog, entry)
        elif isinstance(entry, EventType):
            for module in ("sqlalchemy", "cryptography", "standardwebhooks"):
                require(module, "An event")
            from .events import add_event_type

            add_event_type(self._catalog, entry, self._for_each_app)
        else:
            self._catalog.add(entry)
        if isinstance(entry, Tool | ExposedView) and entry.options.task:
            for module in ("sqlalchemy", "cryptography"):
                require(module, "A task")
            from .tasks import enable_tasks

            enable_tasks(self, self._catalog, self._for_each_app)

    def _enable_large_app(self, search: bool) -> None:
        from .large_apps.tools import LargeApp

        def set_up(app_state: AppState) -> None:
            app_state.large_app = LargeApp(app_state, search, self._tool_defaults)

        self._is_large = True
        self._for_each_app(set_up)

    def _for_each_app(self, set_up: Callable[[AppState], None]) -> None:
        """Set a feature up on the apps that this server is on, and on any that come later."""
        for app, blueprint in self._apps.items():
            set_up(get_app_states(app)[blueprint])
        self._set_ups.append(set_up)

    def _app_states(self, app: Flask | None = None) -> list[AppState]:
        """Return this server's state on `app`, or else on the current app, or else on every app."""
        if app is None and current_app and get_app() in self._apps:
            app = get_app()
        if not self._apps:
            raise RuntimeError("This MCP is on no app yet. Call the app factory or init_app first.")
        if app is not None and app not in self._apps:
            raise RuntimeError("This MCP is not on that app. Call mcp.init_app(app) first.")
        return [get_app_states(one)[name] for one, name in self._apps.items() if app in (None, one)]

    def _app_state(self, app: Flask | None) -> AppState:
        app_state, *others = self._app_states(app)
        if others:
            raise RuntimeError("This MCP is on several apps. Pass the one that you mean.")
        return app_state

    def register(self, module: Module) -> None:
        """Add a module's handlers, and any that it gets later.

        Args:
            module: The `Module`. It can be registered once on each MCP.
        """
        module._register_on(self)

    @overload
    def authenticate(self, function: AuthenticateHook, /) -> AuthenticateHook: ...
    @overload
    def authenticate(self, /) -> Callable[[AuthenticateHook], AuthenticateHook]: ...
    @optional_parentheses
    def authenticate(self, function: Any = None, /) -> Any:
        """Register the function that says who is calling. Every request then needs an identity.

        ::

            @mcp.authenticate
            def caller(token: str | None) -> Identity | None:
                user = find_user(token)
                return Identity(user.id) if user else None

        Args:
            function: Takes the bearer token, or None if the client sent none. Returns an
                `Identity`, or None to refuse with 401. It may be async.
        """
        self._catalog.authenticate = function
        return function

    @optional_parentheses
    def credentials(self, function: Decorated | None = None, /) -> Decorated:
        """Register the function that gives what the app's own views want from this caller.

        ::

            @mcp.credentials
            def api_token():
                token = create_access_token(current_call.identity.subject)
                return {"Authorization": f"Bearer {token}"}

        Args:
            function: Runs ahead of each request to a view, and returns headers for that request
                alone. Each replaces the caller's own, and None removes it. It may be async.
        """
        self._catalog.credentials = function
        return cast(Decorated, function)

    @optional_parentheses
    def sign_in(self, function: Decorated | None = None, /) -> Decorated:
        """Let assistants sign in through the app's own login, with the app as their OAuth server.

        ::

            app.config["MCP_OAUTH_RESOURCE"] = "https://blog.example.org/mcp"

            @mcp.sign_in
            @login_required
            def site_user():
                return Identity(current_user.get_id(), scopes=current_user.permissions)

        Every HTTP request then needs an identity. It needs the `signin` extra.

        Args:
            function: Runs in the browser's request, ahead of the consent page, and again for each
                call in a copy of that request. Returns the user's `Identity`, whose scopes are the
                most that a token may have, or any Flask response, such as the redirect to the
                login page. It may be async.
        """
        if self._has_sign_in:
            raise ValueError("This MCP has a sign_in function already. It can have only one.")
        for module in ("authlib", "sqlalchemy", "limits"):
            require(module, "@mcp.sign_in")
        from .sign_in.routes import add_sign_in

        self._for_each_app(lambda app_state: add_sign_in(app_state, cast(Any, function)))
        self._has_sign_in = True
        return cast(Decorated, function)

    def revoke(self, subject: object, *, client_id: str | None = None) -> None:
        """Disconnect a user's assistants, at once and on every worker.

        Call it when a password changes. A change of role needs no call: tokens follow it.

        Args:
            subject: The subject of the `Identity` that the `sign_in` function gave the user.
            client_id: Disconnect only this client. By default, all.
        """
        for app_state in self._app_states():
            if app_state.sign_in is None:
                raise RuntimeError("This MCP has issued no tokens to revoke. Add @mcp.sign_in.")
            app_state.sign_in.revoke(Identity(subject).subject, client_id)

    def method(
        self, name: str, /, *, scopes: Scopes = (), when: Guard | None = None
    ) -> Callable[[MethodHandler], MethodHandler]:
        """Register a function that serves a method of a protocol extension.

        ::

            @mcp.method("stock/count")
            def count(params: dict) -> dict: ...

        The function takes the request's params, unchecked, and returns the result.

        Args:
            name: The JSON-RPC method. It cannot be one of the protocol's own.
            scopes: The scopes without which a caller gets 403, as a list or a spaced string.
            when: A function with no arguments. While it returns false, the method does not exist
                for the caller.
        """
        is_free = isinstance(name, str) and name not in LEGACY_METHODS
        if not is_free or self._catalog.find_method(name).serve not in (None, call_method):
            raise ValueError(
                f"{name!r} is no extension's method that is free to serve. Remove that @mcp.method."
            )

        def register(function: MethodHandler) -> MethodHandler:
            arguments = {"name": name, "scopes": scopes, "when": when}
            self._add_handler("Method", make_method, function, arguments)
            self._catalog.add_method(Method(name, call_method))
            return function

        return register

    def notify_updated(self, uri: str, *, subject: object = None) -> None:
        """Tell a resource's listeners, on every worker, that its content has changed.

        Call it after the commit, because a client that hears of a change reads at once. It raises
        RuntimeError unless `MCP_SUBSCRIPTIONS` is set.

        Args:
            uri: The resource's URI, with a template's variables filled in.
            subject: Tell only the listeners whose `Identity` has this subject. By default, all.
        """
        for app_state in self._app_states():
            publish_change(app_state, updated_topic(uri), subject)

    def notify_changed(
        self, kind: Literal["tools", "prompts", "resources"], *, subject: object = None
    ) -> None:
        """Tell a list's listeners, on every worker, that the list has changed.

        Args:
            kind: The list: `"tools"`, `"prompts"` or `"resources"`.
            subject: Tell only the listeners whose `Identity` has this subject. By default, all.
        """
        for app_state in self._app_states():
            publish_change(app_state, changed_topic(kind), subject)

    def emit(self, name: str, value: object, *, app: Flask | None = None) -> None:
        """Announce an event: `mcp.emit("contact_added", contact.id)`.

        Call it after the commit, because the event's function may run at once. It only writes to
        the database, and raises if that is down. Once it returns, the event survives a crash.

        Args:
            name: The name of a function that `event` has registered.
            value: Its first argument: a small value that can be stored as JSON, such as an id.
            app: The app of the event. By default the current app, or this MCP's only one.
        """
        if not self._catalog.events:
            raise ValueError(f"There is no event {name!r}. Import the code with its @mcp.event.")
        from .events.delivery import get_service

        get_service(self._app_state(app)).emit(name, value)

    def run_task(self, task_id: str, app: Flask | None = None) -> None:
        """Run a queued task in this thread, until it ends or asks a question.

        Call it from the worker of the queue in `MCP_TASK_QUEUE`. It does nothing for a task that
        is running or has ended, so a queue may deliver an id twice.

        Args:
            task_id: The id that the queue was given.
            app: The app of the task. By default the current app, or this MCP's only one.
        """
        if TASKS not in self._catalog.extensions:
            raise RuntimeError("This MCP has no task tool. Import its tools in the worker too.")
        if not isinstance(task_id, str):
            raise TypeError(f"run_task takes a task's id as a str, not {task_id!r}.")
        from .tasks.service import get_service

        get_service(self._app_state(app)).run(task_id)

    def run_stdio(self, app: Flask | None = None) -> NoReturn:
        """Serve one client on this process's stdin and stdout, and exit when the input ends.

        Args:
            app: The app to serve. By default the current app, or this MCP's only one.
        """
        run_stdio(self._app_state(app))

    def serve_stream(
        self,
        reader: BinaryIO,
        writer: BinaryIO,
        app: Flask | None = None,
        *,
        token: str | None = None,
    ) -> None:
        """Serve one client on a pair of byte streams, and return when its input ends.

        Args:
            reader: The stream of the client's messages, one on each line.
            writer: The stream for the server's messages.
            app: The app to serve. By default the current app, or this MCP's only one.
            token: The bearer token that the `authenticate` function is given.
        """
        if isinstance(reader, io.TextIOBase) or isinstance(writer, io.TextIOBase):
            raise TypeError("serve_stream takes byte streams. Open them as 'rb' and 'wb'.")
        StdioConnection(self._app_state(app), writer, token).serve(reader)

    def test_client(
        self,
        app: Flask | None = None,
        *,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        protocol_version: str = MODERN,
        path: str | None = None,
    ) -> "Client":
        """Return a synchronous client that calls the real endpoint, in this process.

        Args:
            app: The app to call. By default the current app, or this MCP's only one.
            token: A bearer token to send with each request.
            headers: Further HTTP headers to send with each request.
            protocol_version: The revision of the protocol that the client speaks.
            path: The path to call, where the endpoint's has variables: "/7/mcp" for
                "/<int:tenant>/mcp".
        """
        from .testing import Client

        return Client(self._app_state(app), token, headers or {}, protocol_version, path)


def _start_telemetry(app_state: AppState, settings: Settings) -> None:
    if settings.telemetry:
        from .telemetry import instrument

        instrument(app_state.app)
