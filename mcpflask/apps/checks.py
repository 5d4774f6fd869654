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
from .pages import FUNCTIONS, UnreadableFileError, get_environment, make_page, read_origins

# Stands for a value that is known only in a call.
UNKNOWN = "\ufffd"
# A comment matches too, with no URL, so that nothing inside it does.
CSS_URL = re.compile(r"""(?si)/\*.*?\*/|(?:url\(|@import(?=\s*["']))\s*(".*?"|'.*?'|[^)\s]*)""")


class ViewMarkup(HTMLParser):
    """The parts of a document that decide whether it works in a host's frame."""

    def __init__(self, html: str) -> None:
        super().__init__()
        # Each URL that is fetched, after the tag of its element.
        self.loads: list[tuple[str, str]] = []
        # Each place that holds code, as a message names it.
        self.code: list[str] = []
        self.tools: list[str] = []
        self._in_style = False
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: (value or "").strip() for name, value in attrs}
        self._in_style = tag == "style"
        self._load(tag, [values.get("href" if values.get("rel") == "stylesheet" else "src", "")])
        self._load("style", CSS_URL.findall(values.get("style", "")))
        if tag == "script":
            self.code.append("a script")
        self.code += [f"the attribute {name}" for name in values if name.startswith("on")]
        if values.get("href", "").startswith("javascript:"):
            self.code.append("a javascript: link")
        if values.get("data-tool"):
            self.tools.append(values["data-tool"])

    def handle_endtag(self, tag: str) -> None:
        self._in_style = False

    def handle_data(self, data: str) -> None:
        if self._in_style:
            self._load("style", CSS_URL.findall(data))

    def _load(self, tag: str, urls: list[str]) -> None:
        for url in (one.strip("\"'") for one in urls):
            if url and not url.startswith(("#", "data:", UNKNOWN)):
                self.loads.append((tag, url.partition(UNKNOWN)[0]))


def find_faults(app: Flask, tool: Tool, tools: Mapping[str, Tool]) -> Iterator[str]:
    """Yield what is wrong with a tool's view, if it has one."""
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
            fix = f"Add {origin!r} to {option}." if parts.netloc else "Use inline_static()."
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
    parts = tree.find_all((nodes.TemplateData, nodes.Call, nodes.Name))
    markup = ViewMarkup("".join(map(_stand_in, parts)))
    for code in markup.code:
        yield f"{name!r} has {code}, which will never run. Use data-tool, or a UIPage."
    for tag, url in markup.loads:
        if tag != "script":
            yield f"the host will block {url[:100]!r} in {name!r}. Use inline_static() or a UIPage."
    for called in markup.tools:
        label = f"data-tool={called!r} in {name!r}"
        if called not in tools and UNKNOWN not in called:
            yield f"{label} names no tool. See `mcpflask list`."
        elif called in tools and tools[called].options.visibility == "model":
            yield f"{label} names a tool that no view may call. Remove its visibility."
    for node in tree.find_all((nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)):
        used = getattr(node, "template", None)
        if isinstance(used, nodes.Const) and not getattr(node, "ignore_missing", False):
            yield from _template_faults(environment, used.value, tools, seen)


def _stand_in(node: nodes.Node) -> str:
    """Return the HTML that a part of a template is known to give, or else `UNKNOWN`."""
    if isinstance(node, nodes.TemplateData):
        return node.data
    if isinstance(node, nodes.Call) and isinstance(node.node, nodes.Name):
        if node.node.name == "url_for":
            return "url_for(...)"
        # Where the arguments are written out, the call raises its file's fault.
        with suppress(nodes.Impossible):
            arguments = [argument.as_const() for argument in node.args]
            options = {keyword.key: keyword.value.as_const() for keyword in node.kwargs}
            function = FUNCTIONS.get(node.node.name)
            if function and function(*arguments, **options).startswith("<script"):
                return "<script></script>"
    return UNKNOWN
