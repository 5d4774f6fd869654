"""The documents that hosts read and cache. Each is rendered once, and holds no caller's data."""

import contextvars
import re
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from flask import Flask

from ..registry.options import UIPage
from ..wire.codec import Json, drop_none, encode
from .templating import make_environment, mcp_script, own_element

PERMISSIONS = {
    "camera": "camera",
    "microphone": "microphone",
    "geolocation": "geolocation",
    "clipboard_write": "clipboardWrite",
}
# The host writes these into a Content-Security-Policy, where a space or a semicolon adds a rule.
ORIGIN = re.compile(r"(https?|wss?)://(\*\.)?[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:([0-9]{1,5}|\*))?")

VIEWER = """<!doctype html>
<html>
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Result</title>
{style}
</head>
<body>
<main tabindex="-1"></main>
{bridge}
{viewer}
</body>
</html>
"""


class Page(NamedTuple):
    """A document, with the `_meta` of its resource."""

    html: str
    meta: Json | None
    # A digest of both, since hosts cache them by the URI.
    version: str


def get_page(app: Flask, ui: str | UIPage | None) -> Page | None:
    """Return the page for a tool's `ui`, or None if it has none or its page cannot be rendered."""
    if ui is None:
        return None
    pages: dict[object, Page | None] = app.extensions.setdefault("mcpflask.view_pages", {})
    # Every template shares one page.
    key = ui if isinstance(ui, UIPage) else "viewer"
    if key not in pages:
        try:
            pages.setdefault(key, make_page(app, ui))
        except Exception:
            app.logger.exception("MCP page %r failed, so its tools have no view", ui)
            pages.setdefault(key, None)
    return pages[key]


def make_page(app: Flask, ui: str | UIPage) -> Page:
    """Render a `UIPage` anew, or for a template the page that displays its HTML."""
    if isinstance(ui, UIPage):
        html, meta = contextvars.Context().run(_render_page, app, ui), page_meta(ui)
    else:
        style, viewer = own_element("viewer.css"), own_element("viewer.js")
        html = VIEWER.format(style=style, bridge=mcp_script(), viewer=viewer)
        meta = {"ui": {"prefersBorder": True}}
    return Page(html, meta, sha256(encode([html, meta])).hexdigest()[:16])


def _render_page(app: Flask, page: UIPage) -> str:
    """Render a page's template with no request, a fresh `g` and no context processors."""
    # Jinja keeps the variables of an imported file, so a call's environment could leak them.
    with app.app_context():
        return make_environment(app).get_template(page.template).render()


def page_meta(page: UIPage) -> Json | None:
    """Return the `_meta` of the page's listing and contents. Raise if an option is wrong."""
    csp = {
        "connectDomains": read_origins(page, "connect_domains"),
        "resourceDomains": read_origins(page, "resource_domains"),
        "frameDomains": read_origins(page, "frame_domains"),
    }
    if not isinstance(page.border, bool | None):
        raise TypeError(f"border is True or False, not {page.border!r}.")
    if not isinstance(page.domain, str | None):
        raise TypeError(f"domain is one host name, not {page.domain!r}.")
    permissions = _as_list(page.permissions)
    for name in permissions:
        if name not in PERMISSIONS:
            raise ValueError(f"{name!r} is no permission. Use any of {', '.join(PERMISSIONS)}.")
    ui = drop_none(
        {
            "csp": {key: origins for key, origins in csp.items() if origins} or None,
            "permissions": {PERMISSIONS[name]: {} for name in permissions} or None,
            "domain": page.domain,
            "prefersBorder": page.border,
        }
    )
    return {"ui": ui} if ui else None


def read_origins(page: UIPage, option: str) -> list[str]:
    """Return an option's origins, in lower case and with no final slash."""
    origins = [str(one).lower().removesuffix("/") for one in _as_list(getattr(page, option))]
    for origin in origins:
        if not ORIGIN.fullmatch(origin):
            raise ValueError(
                f"{option} takes origins with no path, such as 'https://cdn.example.com' or "
                f"'https://*.example.com', not {origin!r}."
            )
    return origins


def _as_list(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
