"""The Jinja environments of views, and the functions that their templates get."""

import re
from base64 import b64encode
from collections import ChainMap
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from flask import Flask, current_app
from jinja2 import Environment, FunctionLoader
from markupsafe import Markup
from werkzeug.security import safe_join

from ..wire.files import guess_mime_type

# The element that holds each kind of file.
ELEMENTS = {
    ".js": "<script>{}</script>",
    ".mjs": '<script type="module">{}</script>',
    ".css": "<style>{}</style>",
}


class UnreadableFileError(Exception):
    """A view names a file that is missing or is not UTF-8."""


def get_environment(app: Flask) -> Environment:
    """Return the environment of the templates that are rendered for each call."""
    if "mcpflask.view_templates" not in app.extensions:
        app.extensions["mcpflask.view_templates"] = make_environment(app)
    environment: Environment = app.extensions["mcpflask.view_templates"]
    return environment


def make_environment(app: Flask) -> Environment:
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
def own_element(filename: str) -> Markup:
    """Return a script or a stylesheet of this package, as the element that holds it."""
    return _as_element(filename, (files(__package__) / "static" / filename).read_text("utf-8"))


def mcp_script() -> Markup:
    """Return the script element that defines `mcp`, the page's bridge to the host."""
    return own_element("bridge.js")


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
