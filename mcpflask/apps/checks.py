"""What `check` reports of views. In a host, most of these are a blank frame with no message."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from html.parser import HTMLParser
from urllib.parse import urlsplit

from flask import Flask
from jinja2 import Environment, TemplateNotFound, TemplateSyntaxError, nodes

from ..registry.entries import Tool
from ..registry.options import UIPage
from .pages import make_page, read_origins
from .templating import FUNCTIONS, UnreadableFileError, get_environment

# Stands for a value that is known only in a call.
UNKNOWN = "\ufffd"
# A URL may hold commas, so only one at its end, or after its size, starts the next.
SRCSET_URL = re.compile(r"([^\s,](?:\S*[^\s,])?)[^,]*")
CSS_COMMENT = re.compile(r"(?s)/\*.*?\*/")
CSS_FONT_FACE = re.compile(r"(?i)@font-face\s*\{[^}]*")
CSS_URL = re.compile(r"""(?si)(?:url\(|@import(?=\s*["']))\s*(".*?"|'.*?'|[^)\s]*)""")
# The host's policy allows a `data:` URL for an image, a sound or a video, and for none of these.
NO_DATA_URL = ("script", "link", "iframe", "font")
FONT_FIX = "Only a UIPage can load a font, from one of its resource_domains."


class ViewMarkup(HTMLParser):
    """The parts of a document that decide whether it works in a host's frame."""

    def __init__(self, html: str) -> None:
        super().__init__()
        # Each URL that is fetched, after the tag of its element or "font".
        self.loads: list[tuple[str, str]] = []
        # Each place that holds code, as a message names it.
        self.code: list[str] = []
        self.tools: list[str] = []
        self._in_style = False
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: (value or "").strip() for name, value in attrs}
        self._in_style = tag == "style"
        names = ["src", "poster"]
        if tag == "image" or "stylesheet" in values.get("rel", "").lower():
            names = ["href", "xlink:href"]
        self._load(tag, [values.get(name, "") for name in names])
        self._load(tag, SRCSET_URL.findall(values.get("srcset", "")))
        self._load_css(values.get("style", ""))
        if tag == "script":
            self.code.append("a script")
        self.code += [f"the attribute {name}" for name in values if name.startswith("on")]
        if values.get("href", "").lower().startswith("javascript:"):
            self.code.append("a javascript: link")
        if values.get("data-tool"):
            self.tools.append(values["data-tool"])

    def handle_endtag(self, tag: str) -> None:
        self._in_style = False

    def handle_data(self, data: str) -> None:
        if self._in_style:
            self._load_css(data)

    def _load_css(self, css: str) -> None:
        css = CSS_COMMENT.sub("", css)
        self._load("font", CSS_URL.findall(" ".join(CSS_FONT_FACE.findall(css))))
        self._load("style", CSS_URL.findall(CSS_FONT_FACE.sub("", css)))

    def _load(self, tag: str, urls: list[str]) -> None:
        for url in (one.strip("\"' ") for one in urls):
            is_allowed = url.lower().startswith("data:") and tag not in NO_DATA_URL
            is_unknown = url.startswith(UNKNOWN) and tag != "font"
            if url and not (is_allowed or is_unknown or url.startswith("#")):
                self.loads.append((tag, url.partition(UNKNOWN)[0]))


def find_faults(app: Flask, tool: Tool, tools: Mapping[str, Tool]) -> Iterator[str]:
    """Yield what is wrong with a tool's view."""
    try:
        if isinstance(tool.options.ui, UIPage):
            yield from _page_faults(app, tool.options.ui)
        elif tool.options.ui:
            with app.app_context():
                yield from _template_faults(get_environment(app), tool.options.ui, tools, set())
    except TemplateNotFound as error:
        yield f"the template {error.name!r} does not exist. Put it in the app's templates folder."
    except TemplateSyntaxError as error:
        yield f"the template {error.name!r} has an error on line {error.lineno}: {error.message}"
    except UnreadableFileError as error:
        yield str(error)
    except Exception as error:
        yield (
            "its view cannot be rendered. A UIPage has no request and no context processors, "
            f"and takes static files with inline_static(). {error!r:.200}"
        )


def _page_faults(app: Flask, page: UIPage) -> Iterator[str]:
    markup, name = ViewMarkup(make_page(app, page).html), page.template
    if "a script" not in markup.code:
        yield f"{name!r} has no script to get a result. Add {{{{ mcp_script() }}}}."
    for tag, url in markup.loads:
        option = "frame_domains" if tag == "iframe" else "resource_domains"
        parts = urlsplit(url.lower(), "https")
        origin = f"{parts.scheme}://{parts.netloc.removesuffix(':443')}"
        if not any(fnmatchcase(origin, one) for one in read_origins(page, option)):
            fix = FONT_FIX if tag == "font" else "Use inline_static()."
            if parts.netloc:
                fix = f"Add {origin!r} to {option}."
            yield f"the host will block {url[:100]!r} in {name!r}. {fix}"


def _template_faults(
    environment: Environment, name: str, tools: Mapping[str, Tool], seen: set[str]
) -> Iterator[str]:
    """Yield the faults in any branch of a template, and of every template that it uses."""
    if name in seen or environment.loader is None:
        return
    seen.add(name)
    # Compiling also finds a filter that does not exist.
    environment.get_template(name)
    tree = environment.parse(environment.loader.get_source(environment, name)[0])
    # This raises the fault of a static file, wherever the call that names it stands.
    for call in tree.find_all(nodes.Call):
        _stand_in(call)
    outputs = ["".join(map(_stand_in, one.nodes)) for one in tree.find_all(nodes.Output)]
    markup = ViewMarkup(" ".join(outputs))
    for code in markup.code:
        yield f"{name!r} has {code}, which will never run. Use data-tool, or a UIPage."
    for tag, url in markup.loads:
        if tag == "font":
            yield f"the host will block the font in {name!r}. {FONT_FIX}"
        elif tag != "script":
            yield f"the host will block {url[:100]!r} in {name!r}. Use inline_static() or a UIPage."
    for called in markup.tools:
        label = f"data-tool={called!r} in {name!r}"
        if called not in tools and UNKNOWN not in called and " " not in called:
            yield f"{label} names no tool. See `mcpflask list`."
        elif called in tools and tools[called].options.visibility == "model":
            yield f"{label} names a tool that no view may call. Remove its visibility."
    for node in tree.find_all((nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)):
        used = getattr(node, "template", None)
        ignored = [TemplateNotFound] if getattr(node, "ignore_missing", False) else []
        if isinstance(used, nodes.Const):
            with suppress(*ignored):
                yield from _template_faults(environment, used.value, tools, seen)


def _stand_in(node: nodes.Node) -> str:
    """Return the HTML that a part of a template is known to give, or else `UNKNOWN`."""
    if isinstance(node, nodes.TemplateData):
        return node.data
    if isinstance(node, nodes.Filter) and node.node:
        return _stand_in(node.node)
    if isinstance(node, nodes.Call) and isinstance(node.node, nodes.Name):
        if node.node.name == "url_for":
            return "url_for(...)"
        # The call can be made only if its arguments are written out.
        with suppress(nodes.Impossible):
            arguments = [argument.as_const() for argument in node.args]
            options = {keyword.key: keyword.value.as_const() for keyword in node.kwargs}
            function = FUNCTIONS.get(node.node.name)
            if function and function(*arguments, **options).startswith("<script"):
                return "<script></script>"
    return UNKNOWN
