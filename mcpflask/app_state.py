"""One MCP on one app: what `init_app` keeps in `app.extensions`."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Protocol

import msgspec
from flask import Flask
from werkzeug.routing import Rule

from .bus.pubsub import PubSub
from .config import Settings, read_settings
from .identity import Identity
from .process import KeepAliveTimer, PerProcess
from .rate_limiter import RateLimiter
from .registry.catalog import Catalog
from .registry.entries import Tool
from .wire.codec import Json, encode
from .wire.revisions import SERVER_INFO
from .wire.values import holds_lazy

EXTENSION_KEY = "mcpflask"


class Issuer(Protocol):
    """Checks the OAuth tokens of one authorization server."""

    def is_issuer_of(self, token: str) -> bool:
        """Whether `token` claims to come from it."""

    def verify(self, token: str) -> Identity:
        """Return the identity in `token`, or raise HTTPProtocolError."""


class SignInServer(Issuer, Protocol):
    """What the core knows of the authorization server behind `@mcp.sign_in`."""

    @property
    def fault(self) -> str | None:
        """What is wrong with its set-up, if anything."""

    def identify(self, grant_id: str, scopes: Iterable[str]) -> Identity:
        """Return what a grant's user has now of `scopes`, or raise HTTPProtocolError."""

    def metadata(self) -> Json:
        """Return the document that tells a client where its endpoints are."""

    def revoke(self, subject: str, client_id: str | None) -> None:
        """End a user's grants, or those to one client."""

    def check(self) -> list[tuple[str, str]]:
        """Return what else `check` reports of it, each finding as its level and its text."""


class LargeApp(Protocol):
    """What the core knows of `budget=` and `search=`."""

    def finish(self, tools: dict[str, Tool]) -> dict[str, Tool]:
        """Return the app's tools with their budgets, and with the executors."""

    def name_call(self, call: Any) -> None:
        """Give an executor's call the name of the tool that it runs."""


class AppState:
    """One MCP on one app: its catalog, its settings and its per-process services."""

    # Checks the tokens of `MCP_OAUTH_ISSUER`. The endpoint's blueprint provides it.
    outside_issuer: PerProcess[Issuer]

    def __init__(
        self,
        app: Flask,
        catalog: Catalog,
        info: Json,
        blueprint: str,
        config_prefix: str,
        anonymous: bool,
    ) -> None:
        self.app = app
        self.catalog = catalog
        self.anonymous = anonymous
        self.blueprint = blueprint
        self.endpoint = f"{blueprint}.endpoint"
        self._config_prefix = config_prefix
        # How the app was imported must not matter: `app`, `package.app` and a script are one.
        app_name = app.name.rpartition(".")[2]
        self.name: str = info["name"] or app_name
        self.namespace = f"{app_name}:{self.name}:{blueprint}"
        # The protocol's `serverInfo`: the name and version, and any title and icons.
        self.info = {**info, "name": self.name}
        # None if the title is a lazy string, which each request reads for itself.
        self.result_meta = (
            None if holds_lazy(self.info) else msgspec.Raw(encode({SERVER_INFO: self.info}))
        )
        self.pubsub = PerProcess(
            lambda: PubSub(self.settings.bus_url, self.namespace, app.instance_path, app.logger)
        )
        self.keepalive_timer = PerProcess(lambda: KeepAliveTimer(self.settings.keepalive))
        self.rate_limiter = PerProcess(
            lambda: RateLimiter(self.settings.rate_limit_storage, self.namespace)
        )
        # What `methods/lists.py` has encoded, for each list and revision.
        self.list_caches: dict[tuple[str, str], Any] = {}
        self._tools: tuple[object, dict[str, Tool]] = (None, {})
        # Called once the settings are fixed, and perhaps by two threads at once.
        self.on_configured: list[Callable[[AppState, Settings], None]] = []
        self.sign_in: SignInServer | None = None
        # Each is called with the ids of the sign-in grants that this process has ended.
        self.on_grants_ended: list[Callable[[list[str]], None]] = []
        # Each is given the ids of a client's grants, and returns lines for the connections page.
        self.grant_notes: list[Callable[[list[str]], Iterable[str]]] = []
        self.large_app: LargeApp | None = None
        # What features add to `mcpflask check`. Each yields findings, as their level and text.
        self.checks: list[Callable[[AppState], Iterable[tuple[str, str]]]] = []
        # A mistake shows now, but the app may go on configuring until its first call.
        read_settings(app.config, config_prefix)

    @cached_property
    def settings(self) -> Settings:
        """The app's config keys, read at the first call."""
        settings = read_settings(self.app.config, self._config_prefix)
        for callback in self.on_configured:
            callback(self, settings)
        return settings

    @property
    def oauth_fault(self) -> str | None:
        """What is wrong with the OAuth set-up, for which every HTTP request is refused.

        `init_app` cannot tell, because `@mcp.sign_in` may come after it.
        """
        if self.sign_in:
            return self.sign_in.fault
        settings = self.settings
        if settings.oauth_resource and not settings.oauth_issuer:
            return (
                f"{settings.key('oauth_resource')} is set, but nothing issues tokens. "
                f"Add @mcp.sign_in, or set {settings.key('oauth_issuer')}."
            )
        return None

    @property
    def rule(self) -> Rule:
        """The endpoint's route."""
        return min(self.app.url_map.iter_rules(self.endpoint), key=lambda rule: rule.rule)

    @property
    def path(self) -> str:
        """The endpoint's path, with any prefix."""
        return self.rule.rule

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The catalog's tools, with each exposed view as this app routes it."""
        catalog = self.catalog
        # Nothing is ever removed. `expose_all` takes the views that are added later too.
        counts = len(catalog.tools), len(catalog.routes), len(self.app.view_functions)
        if self._tools[0] != counts:
            declared = catalog.tools.copy()
            tools = {name: tool for name, tool in declared.items() if isinstance(tool, Tool)}
            if len(tools) < len(declared):
                from .views.expose import resolve_tools

                tools = resolve_tools(self.app, catalog)
            if catalog.routes:
                from .views.whole_app import expose_routes

                tools |= expose_routes(self.app, catalog)[0]
            if finish := catalog.finish_tools:
                tools = finish(self.app, tools)
            if self.large_app:
                tools = self.large_app.finish(tools)
            self._tools = counts, tools
        return self._tools[1]

    @property
    def listed_tools(self) -> Mapping[str, Tool]:
        """The tools that `tools/list` has: all of them, unless the server has search."""
        return {name: tool for name, tool in self.tools.items() if tool.is_listed}


def get_app_states(app: Flask) -> dict[str, AppState]:
    """Return the state of each MCP on `app`, by the name of its blueprint."""
    app_states: dict[str, AppState] = app.extensions.get(EXTENSION_KEY, {})
    return app_states
