"""What a view adds to a server: its page's resource, and the tool's link to it."""

from dataclasses import replace

from flask import Flask

from ..registry.catalog import Catalog
from ..registry.compile import make_resource
from ..registry.entries import AccessPolicy, ExposedView, Resource, Tool
from ..registry.options import Options, UIPage
from ..runtime.call import get_context
from ..wire.codec import Json
from ..wire.content import Embedded, Link
from .pages import Page, get_page, page_meta
from .results import extend_result

EXTENSION = "io.modelcontextprotocol/ui"
MIME_TYPE = "text/html;profile=mcp-app"


def add_tool(catalog: Catalog, tool: Tool | ExposedView) -> None:
    """Add a tool that has `ui` or `visibility`, with the resource of its page."""
    ui, visibility = tool.options.ui, tool.options.visibility
    if visibility not in (None, "model", "app"):
        raise ValueError(
            f"visibility is 'model' or 'app', not {visibility!r}. Leave it out for both."
        )
    template = ui.template if isinstance(ui, UIPage) else ui
    if ui is not None and not (isinstance(template, str) and template and "<" not in template):
        raise TypeError("ui= takes the name of a template, such as 'orders.html', or a UIPage.")
    if isinstance(ui, UIPage):
        page_meta(ui)
    catalog.add(tool)
    catalog.finish_tools = _finish_tools
    if ui is not None:
        catalog.add(_make_page_resource(tool))
        catalog.extensions[EXTENSION] = {"mimeTypes": [MIME_TYPE]}


def _uri(tool_name: str, version: str) -> str:
    return f"ui://views/{tool_name}/{version}.html"


def _make_page_resource(tool: Tool | ExposedView) -> Resource:
    """Make the resource of a tool's page. It is a template, since the version depends on the app.

    Any version gives today's page, because a host may have listed the tools before a deploy.
    """
    name = tool.name

    def read(version: str) -> Embedded | None:
        page = _find_page(name)
        return Embedded(_uri(name, version), page.html, MIME_TYPE, meta=page.meta) if page else None

    def items() -> list[Link]:
        page = _find_page(name)
        return [Link(_uri(name, page.version), name, meta=page.meta)] if page else []

    options = Options(
        name=name,
        description=f"The page that shows the results of the tool {name}.",
        uri=_uri(name, "{version}"),
        mime_type=MIME_TYPE,
        ttl=0,
        cache_scope="private",
        items=items,
    )
    # Reading the page asks nothing, and must not use up the tool's rate limit.
    return make_resource(read, options, AccessPolicy(tool.policy.when, tool.policy.scopes))


def _find_page(tool_name: str) -> Page | None:
    app_state = get_context().app_state
    tool = app_state.tools.get(tool_name)
    return get_page(app_state.app, tool.options.ui) if tool else None


def _finish_tools(app: Flask, tools: dict[str, Tool]) -> dict[str, Tool]:
    # A page may call any tool, so those with no view get the hook too.
    return {
        name: replace(tool, listing=_listing(app, tool), extend_result=extend_result)
        for name, tool in tools.items()
    }


def _listing(app: Flask, tool: Tool) -> Json:
    """Return a tool's listing, with its page's URI and its visibility in the `_meta`."""
    meta, ui = dict(tool.listing.get("_meta", {})), dict[str, object]()
    if page := get_page(app, tool.options.ui):
        # The flat key is for hosts from before the extension was final.
        ui["resourceUri"] = meta["ui/resourceUri"] = _uri(tool.name, page.version)
    if tool.options.visibility:
        ui["visibility"] = [tool.options.visibility]
    if not ui:
        return tool.listing
    own = meta.get("ui")
    meta["ui"] = {**own, **ui} if isinstance(own, dict) else ui
    return {**tool.listing, "_meta": meta}
