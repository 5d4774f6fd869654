"""An existing view as a tool: its method, hints, arguments and question, and what a call does."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from string import Formatter
from typing import Any
from weakref import WeakKeyDictionary

from flask import Flask
from msgspec import structs
from werkzeug.routing import Rule

from ..flask_compat import endpoint_rules, get_app
from ..registry.catalog import Catalog
from ..registry.compile import assemble_tool, tool_rules
from ..registry.entries import ExposedView, Tool
from ..schemas.backends import output_of
from ..schemas.interface import Input, InputRules, Output
from ..schemas.json_schema.building import record
from ..schemas.json_schema.walk import defaults_of
from ..wire.codec import Json, to_text
from ..wire.errors import ToolError
from .arguments import Parts, ViewArguments
from .caller import note_answer
from .declaration import Declaration, Parameter
from .inference import declare, infer_view
from .inference.libraries import view_function
from .outcome.result import Outcome, read_outcome, with_room_for_notes
from .request import check_runnable, choose_method, find_rules, methods_of, run_view
from .shapes import Shape, declare_shapes, read_shapes, route_parameters
from .source import erasable_fields, refuse_misspelt_filter

# What HTTP promises of a method. The author's own hints come before these.
METHOD_HINTS = {
    "GET": {"readOnlyHint": True},
    "PUT": {"idempotentHint": True},
    "DELETE": {"destructiveHint": True, "idempotentHint": True},
}
BROWSER = {"Accept": "text/html, */*;q=0.8"}
# A longer value would push the rest of a question out of a host's dialog.
MAX_VALUE = 200
# What could start a line of its own in a question, or reorder the text around it.
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# What is made of a view's options with no app: its shapes and its output.
Compiled = tuple[dict[str, Shape], Output | None]
_compiled: "WeakKeyDictionary[ExposedView, Compiled]" = WeakKeyDictionary()


def check_view(view: ExposedView, apps: Iterable[Flask], catalog: Catalog) -> None:
    """Raise now for a mistake that need not wait until the apps have all their routes."""
    options, shapes = view.options, _compile(view)[0]
    # Only these can be wrong in a way that the whole tool must be made to show.
    is_doubtful = options.infer or options.confirm or shapes.keys() & {"form", "input"}
    for app in apps:
        check_runnable(app, view.endpoint)
        if view.endpoint in app.view_functions:
            _resolve(app, view, catalog) if is_doubtful else find_route(app, view)


def resolve_tools(app: Flask, catalog: Catalog) -> dict[str, Tool]:
    """Return the tools that `app` serves. Raise for an exposed view that it cannot."""
    tools = {}
    for name, entry in catalog.tools.copy().items():
        try:
            tools[name] = entry if isinstance(entry, Tool) else _resolve(app, entry, catalog)
        except (LookupError, TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            failure = kind(f"Tool {name!r}: {error}")
            # It holds nothing of the app's data, and whoever set the server up may have no log.
            note_answer(failure, f"The server is set up wrongly. {failure}")
            raise failure from error
    return tools


def _compile(view: ExposedView) -> Compiled:
    if view not in _compiled:
        options, names = view.options, view.options.response_headers
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            raise TypeError('response_headers= takes a list of names, such as ["ETag"].')
        _placeholders(options.confirm)
        output = None if options.output is None else output_of(options.output)
        _compiled[view] = read_shapes(options, tool_rules(options)), output
    return _compiled[view]


def find_route(app: Flask, view: ExposedView) -> tuple[str, list[Rule]]:
    """Return the method that a view is called with, and its rules that take it."""
    rules = find_rules(app, view.endpoint)
    has_body = view.options.form is not None or view.options.json is not None
    method = choose_method(rules, view.options.method, has_body)
    return method, [rule for rule in rules if method in (rule.methods or [method])]


def _resolve(app: Flask, view: ExposedView, catalog: Catalog) -> Tool:
    method, rules = find_route(app, view)
    input_rules, declared = _input_rules(view, method), None
    if view.options.infer or (view.options.infer is None and not _compile(view)[0]):
        declared = infer_view(app, rules, method, input_rules, catalog.openapi)
    if declared is None and view.options.infer:
        raise ValueError(
            f"infer=True, but no API library or OpenAPI document describes {view.endpoint!r}. "
            "Give its arguments with query=, json= or form=."
        )
    fullest = max(rules, key=lambda rule: len(rule.arguments))
    declared = declared or declare(app, fullest, method, input_rules)
    return make_view_tool(app, view, method, rules, declared)


def _hints(view: ExposedView, method: str) -> Json:
    implied, own = METHOD_HINTS.get(method, {}), view.listing.get("annotations", {})
    # Read-only and destructive exclude each other, so the author's one rules out the other.
    if own.get("destructiveHint" if method == "GET" else "readOnlyHint"):
        implied = {}
    return {**implied, **own}


def _input_rules(view: ExposedView, method: str) -> InputRules:
    read_only = bool(_hints(view, method).get("readOnlyHint"))
    return replace(tool_rules(view.options), read_only=read_only)


def _declare(
    view: ExposedView, method: str, rules: Sequence[Rule], own: Declaration, has_page: bool
) -> tuple[Declaration, Any]:
    """Return all that a view takes, from the author's shapes and its `own`, and any form."""
    shapes = _compile(view)[0]
    declared = declare_shapes(shapes, method, own)
    places = {one.place for one in declared.parameters} | {declared.others, *declared.free}
    form, shape = None, shapes.get("form") or shapes.get("input")
    if places & {"form", "file"} or "form" in shapes:
        if method == "GET":
            raise TypeError("form= is posted, and this is a GET. Give query= a plain shape.")
        if (places - {*declared.free}) & {"json", "body"}:
            raise TypeError("a request has one body, and this has JSON and a form. Declare one.")
        from .forms.form import Form

        fields = {one.name: one for one in declared.parameters if one.place in ("form", "file")}
        required = [name for name, one in fields.items() if one.required]
        schema = record({name: one.schema for name, one in fields.items()}, required, None)
        is_free = not fields and "form" in declared.free
        given, input_rules = shape and shape.declared, tool_rules(view.options)
        # A form has a say in its arguments: it may take a button, or have no page to fill it.
        form = Form(None if is_free else schema, given, method, has_page, input_rules)
        parameters = [one for one in declared.parameters if one.place not in ("form", "file")]
        for name, member in form.properties.items():
            field = fields.get(name) or Parameter(name, "form", member)
            parameters.append(structs.replace(field, schema=member, required=name in form.required))
        declared = structs.replace(declared, parameters=tuple(parameters))
    others = (one for one in declared.parameters if one.place != "path")
    return structs.replace(declared, parameters=(*route_parameters(rules, own), *others)), form


def make_view_tool(
    app: Flask, view: ExposedView, method: str, rules: Sequence[Rule], declaration: Declaration
) -> Tool:
    """Make the tool that sends `method` to one of `rules`, which are routes of one view.

    Args:
        declaration: What the view says of itself. The author's shapes come before it.
    """
    check_runnable(app, view.endpoint)
    options, (shapes, output) = view.options, _compile(view)
    # werkzeug redirects `/page/1` to a route whose default that is.
    own, every = {id(rule) for rule in rules}, endpoint_rules(app, view.endpoint)
    plain = [rule for rule in rules if not rule.defaults]
    targets = [r for r in every if id(r) in own or any(map(r.provides_defaults_for, plain))]
    # A form's page may have a route of its own, beside the one that takes the post.
    pages = [rule for rule in every if any(rule.rule == one.rule for one in targets)]
    has_page = method == "POST" and "GET" in methods_of(pages)
    declared, form = _declare(view, method, rules, declaration, has_page)
    clearable = form.clearable if form else ()
    arguments = ViewArguments(declared, method, _input_rules(view, method), clearable)
    # A redirect has no structured content, so none can be promised. JSON is still filtered.
    may_redirect = options.form is not None if options.redirects is None else options.redirects
    if output and output.schema:
        output = replace(
            output, schema=None if may_redirect else with_room_for_notes(output.schema)
        )
    headers = (*options.response_headers, *declared.response_headers)
    call = _ViewCall(
        view, method, targets, pages if has_page else [], shapes, form, arguments, output, headers
    )
    listing = {**view.listing, "annotations": _hints(view, method) or None}
    input = Input(arguments.schema, call.load)
    tool = assemble_tool(
        call.run, options, view.policy, listing, declared.description, input, output
    )
    if options.confirm is None:
        return tool
    properties = arguments.schema["properties"]
    for name in (shown := _placeholders(options.confirm)):
        if name not in properties:
            valid = ", ".join(properties) or "none"
            raise ValueError(f"confirm= has {{{name}}}, which is no argument (valid: {valid}).")
    # The view must get what the user has agreed to, whatever its own default is.
    defaults = defaults_of({name: properties[name] for name in shown})
    arguments.defaults = {name: one for name, one in defaults.items() if one not in (None, [])}
    return replace(tool, confirmation=partial(_question, options.confirm))


@dataclass(frozen=True, eq=False, repr=False)
class _ViewCall:
    """What a call of one exposed view does."""

    view: ExposedView
    method: str
    rules: Sequence[Rule]
    # The routes of the page that has its form, if there is one.
    pages: Sequence[Rule]
    shapes: dict[str, Shape]
    form: Any
    arguments: ViewArguments
    output: Output | None
    headers: tuple[str, ...]

    def load(self, sent: Json) -> Parts:
        parts = self.arguments.load(sent, self.rules)
        if (shape := self.shapes.get("input")) and shape.input:
            declared = {one.name for one in self.arguments.declared.parameters}
            others = declared - shape.schema.get("properties", {}).keys()
            shape.input.load({key: one for key, one in parts.fields.items() if key not in others})
        return parts

    def run(self, parts: Parts) -> Outcome:
        free = self.arguments.declared.free
        if "query" in free and not parts.is_read and (keys := parts.arguments.get("query")):
            refuse_misspelt_filter(get_app(), self._function(), keys)
        if self.form and parts.json is None and (parts.form is not None or "json" not in free):
            self._fill_form(parts)
        elif parts.form is not None:
            raise ToolError("A request has one body. Send json or form, and not both.")
        # A view that calls `request.get_json()` refuses a write that has no JSON at all.
        elif parts.json is None and self.method != "GET" and not self.arguments.has_whole_body:
            parts.json = {}
        return read_outcome(
            *run_view(parts),
            output=self.output,
            redirects=self.view.options.redirects,
            headers=self.headers,
            tool=self.view.name,
        )

    def _function(self) -> Any:
        return view_function(get_app(), self.rules[0], self.method)

    def _fill_form(self, parts: Parts) -> None:
        page = structs.replace(parts, rules=self.pages, method="GET", form=None, flags={})
        page.headers = BROWSER
        get_page = partial(run_view, page) if self.pages else None
        view = self._function()
        reads = erasable_fields(view) if self.form.is_free else []
        post = self.form.prepare(parts.form or {}, get_page, view, reads)
        parts.form, parts.files, parts.session = post.form, post.files, post.session
        parts.query = post.query | parts.query
        parts.flags |= {"form": post.flags} if post.flags else {}
        if self.pages or self.view.options.form is not None:
            parts.headers = BROWSER


def _placeholders(template: Any) -> list[str]:
    """Return the names in `confirm=`, or raise if it is anything but text with plain names."""
    if isinstance(template, bool) or callable(template) or not str(template).strip():
        raise TypeError('confirm= takes a question, such as "Delete post {id}?".')
    try:
        parts = list(Formatter().parse(str(template)))
    except ValueError as error:
        raise ValueError(f"confirm= is not valid: {error}. Write a brace twice.") from None
    if any(name == "" or spec or conversion for _, name, spec, conversion in parts):
        raise ValueError("a placeholder in confirm= is only an argument's name, such as {id}.")
    return [name for _, name, _, _ in parts if name]


def _question(template: Any, parts: Parts) -> str:
    values = parts.arguments
    # It is read for each call, so that a lazy string is in the caller's language.
    return "".join(
        text + ("" if not name else _show(values[name]) if name in values else "(not given)")
        for text, name, _, _ in Formatter().parse(str(template))
    )


def _show(value: Any) -> str:
    is_file = isinstance(value, dict) and "filename" in value and value.keys() & {"text", "base64"}
    text = to_text(value["filename"] if is_file else value)
    if len(text) > MAX_VALUE:
        text = f"{text[:MAX_VALUE]}... ({len(text) - MAX_VALUE} more characters)"
    return CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
