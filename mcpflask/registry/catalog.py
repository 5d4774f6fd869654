"""Everything that was registered on one MCP, whichever apps it serves."""

from collections.abc import Callable, Iterable
from typing import Any

from flask import Flask

from ..wire.codec import Json
from .entries import (
    Entry,
    EventType,
    ExposedRoutes,
    ExposedView,
    Handler,
    Hooks,
    Method,
    Prompt,
    Resource,
    Tool,
)


class Catalog:
    """The entries, the hooks and the table of methods of one MCP.

    Entries may be added while requests are served, so a request iterates over a copy.
    """

    def __init__(self, methods: Iterable[Method]) -> None:
        self.tools: dict[str, Tool | ExposedView] = {}
        self.prompts: dict[str, Prompt] = {}
        # The first by normalized URI, and the second, which have variables, by their shape.
        self.resources: dict[Any, Resource] = {}
        self.templates: dict[Any, Resource] = {}
        self.events: dict[str, EventType] = {}
        # The handlers of `@mcp.method`, each of which also has a row in the table of methods.
        self.methods: dict[str, Entry] = {}
        self._method_table = {method.name: method for method in methods}
        self.hooks = Hooks()
        # The calls of `expose_all`, in order.
        self.routes: tuple[ExposedRoutes, ...] = ()
        # The settings of each protocol extension that a feature advertises, by its id.
        self.extensions: dict[str, Any] = {}
        # The `extensions` and `instructions` that were given to `MCP`.
        self.own_extensions: Json = {}
        self.instructions: str | None = None
        # Gives the tools as one app serves them, where that depends on the app's templates.
        self.finish_tools: Callable[[Flask, dict[str, Tool]], dict[str, Tool]] | None = None
        self.authenticate: Handler | None = None
        self.credentials: Handler | None = None
        self.openapi: Any = None

    def find_method(self, name: str) -> Method:
        """Return the row for `name`. That of an unknown method has no `serve`."""
        return self._method_table.get(name) or Method(name)

    def add_method(self, method: Method) -> None:
        """Add the row of an extension's method."""
        self._method_table[method.name] = method

    def add(self, entry: Entry | ExposedView) -> None:
        """Add an entry, or raise ValueError if its name or its URI is taken."""
        if isinstance(entry, ExposedRoutes):
            self.routes += (entry,)
            return
        table: Any
        key: object = entry.name
        what, fix = "that name", "Pass another name="
        if isinstance(entry, Resource):
            table = self.templates if entry.template.variables else self.resources
            key = entry.template.shape
            what, fix = f"the URI {entry.template.text!r}", "Give it another URI"
        elif entry.kind == "Method":
            table, what, fix = self.methods, "that method", "Serve it with one function"
        else:
            tables: Json = {"Tool": self.tools, "Prompt": self.prompts, "Event": self.events}
            table = tables[entry.kind]
        if key in table:
            raise ValueError(f"{what} is taken by {_origin(table[key])}. {fix}.")
        table[key] = entry


def _origin(entry: Entry | ExposedView) -> str:
    if isinstance(entry, ExposedView):
        return f"the view {entry.endpoint!r}"
    return f"{entry.function.__module__}.{getattr(entry.function, '__qualname__', entry.name)}"
