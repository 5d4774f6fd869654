"""The documents that hosts read and cache, and the Jinja environment that renders any view.

A page is rendered once, and holds no caller's data.
"""

import contextvars
import re
from base64 import b64encode
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from flask import Flask, current_app
from jinja2 import Environment, FunctionLoader
from markupsafe import Markup
from werkzeug.security import safe_join

from ..registry.options import UIPage
from ..wire.codec import Json, drop_none, encode
from ..wire.files import guess_mime_type

PERMISSIONS = {
    "camera": "camera",
    "microphone": "microphone",
    "geolocation": "geolocation",
    "clipboard_write": "clipboardWrite",
}
# The host writes these into a Content-Security-Policy, where a space or a semicolon adds a rule.
ORIGIN = re.compile(r"(https?|wss?)://(\*\.)?[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:([0-9]{1,5}|\*))?")
# The element that holds each kind of file.
ELEMENTS = {
    ".js": "<script>{}</script>",
    ".mjs": '<script type="module">{}</script>',
    ".css": "<style>{}</style>",
}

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


class UnreadableFileError(Exception):
    """A view names a file that is missing or is not UTF-8."""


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
        style, viewer = _own_element("viewer.css"), _own_element("viewer.js")
        html = VIEWER.format(style=style, bridge=mcp_script(), viewer=viewer)
        meta = {"ui": {"prefersBorder": True}}
    return Page(html, meta, sha256(encode([html, meta])).hexdigest()[:16])


def _render_page(app: Flask, page: UIPage) -> str:
    """Render a page's template with no request, a fresh `g` and no context processors."""
    # Jinja keeps the variables of an imported file, so a call's environment could leak them.
    with app.app_context():
        return _make_environment(app).get_template(page.template).render()


def page_meta(page: UIPage) -> Json | None:
    """Return the `_meta` of the page's listing and contents. Raise if an option is wrong."""
    csp = {
        "connectDomains": read_origins(page, "connect_domains"),
        "resourceDomains": read_origins(page, "resource_domains"),
        "frameDomains": read_origins(page, "frame_domains"),
    }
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


def get_environment(app: Flask) -> Environment:
    """Return the environment of the templates that are rendered for each call."""
    if "mcpflask.view_templates" not in app.extensions:
        app.extensions["mcpflask.view_templates"] = _make_environment(app)
    environment: Environment = app.extensions["mcpflask.view_templates"]
    return environment


def _make_environment(app: Flask) -> Environment:
    """Return the app's Jinja environment, with escaping on for every file and our functions."""
    loader: Any = app.jinja_env.loader

    def load(name: str) -> tuple[str, str | None, Callable[[], bool] | None]:
        try:
            source, filename, is_current = loader.get_source(app.jinja_env, name)
        except UnicodeDecodeError:
            raise _not_utf8("template", name) from None
        return source.removeprefix("\ufeff"), filename, is_current

    # Both of the app's caches may hold the same file, compiled without escaping.
    environment = app.jinja_env.overlay(
        autoescape=True, cache_size=400, bytecode_cache=None, loader=FunctionLoader(load)
    )
    environment.globals = ChainMap({}, FUNCTIONS, app.jinja_env.globals)  # type: ignore[assignment]
    return environment


def _not_utf8(kind: str, name: str) -> UnreadableFileError:
    return UnreadableFileError(f"the {kind} {name!r} is not UTF-8. Save it as UTF-8.")


@cache
def _own_element(filename: str) -> Markup:
    """Return a script or a stylesheet of this package, as the element that holds it."""
    return _as_element(filename, (files(__package__) / "static" / filename).read_text("utf-8"))


def mcp_script() -> Markup:
    """Return the script element that defines `mcp`, the page's bridge to the host."""
    return _own_element("bridge.js")


def inline_static(filename: str, blueprint: str | None = None) -> str:
    """Return a static file as a script element, a style element, or else a `data:` URL.

    Args:
        filename: The file's path in the static folder.
        blueprint: The name of the blueprint whose static folder has it. By default the app's does.
    """
    if blueprint is not None and blueprint not in current_app.blueprints:
        raise UnreadableFileError(f"inline_static found no blueprint {blueprint!r}.")
    folder = (current_app if blueprint is None else current_app.blueprints[blueprint]).static_folder
    path = folder and safe_join(folder, filename)
    if not path or not Path(path).is_file():
        raise UnreadableFileError(f"inline_static found no {filename!r} in the folder {folder}.")
    if Path(filename).suffix.lower() in ELEMENTS:
        try:
            return _as_element(filename, Path(path).read_text("utf-8-sig"))
        except UnicodeDecodeError:
            raise _not_utf8("static file", filename) from None
    mime_type = guess_mime_type(Path(filename)) or "application/octet-stream"
    # Nothing in it needs escaping, and inside a style element nothing would be unescaped.
    return Markup(f"data:{mime_type};base64,{b64encode(Path(path).read_bytes()).decode()}")


def _as_element(filename: str, source: str) -> Markup:
    # In a string or a comment of the file, these would end the element, or hide its end.
    source = re.sub(r"(?i)</(?=script|style)", r"<\\/", source)
    suffix = Path(filename).suffix.lower()
    if suffix != ".css":
        source = source.replace("<!--", r"<\x21--")
    return Markup(ELEMENTS[suffix].format(source))


# What a view's templates get, beside the app's own globals.
FUNCTIONS: dict[str, Any] = {"mcp_script": mcp_script, "inline_static": inline_static}
