"""An existing view as a tool: its method, hints, arguments and question, and what a call does."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from string import Formatter
from typing import Any
from weakref import WeakKeyDictionary

from flask import Flask
from werkzeug.routing import Rule

from ..flask_compat import endpoint_rules
from ..registry.catalog import Catalog
from ..registry.compile import assemble_tool, tool_rules
from ..registry.entries import ExposedView, Tool
from ..schemas.backends import output_of
from ..schemas.interface import Input, Output
from ..schemas.json_schema.walk import defaults_of
from ..wire.codec import Json, to_text
from ..wire.errors import ToolError
from .arguments import ViewArguments
from .caller import note_answer
from .declaration import Declaration
from .inference.libraries import find_operation, view_function
from .inference.operations import declare
from .outcome.result import Outcome, read_outcome, with_room_for_notes
from .request import ViewRequest, check_runnable, choose_method, find_rules, methods_of, run_view
from .shapes import add_shapes, is_form_class, read_shapes

# What HTTP promises of a method. The author's own hints come before these.
METHOD_HINTS = {
    "GET": {"readOnlyHint": True},
    "PUT": {"idempotentHint": True},
    "DELETE": {"destructiveHint": True, "idempotentHint": True},
}
# A longer value would push the rest of a question out of a host's dialog.
MAX_VALUE = 200
# What could start a line of its own in a question, or reorder the text around it.
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# What is made of a view's options with no app: its shapes and its output.
Compiled = tuple[dict[str, Declaration], Output | None]
_compiled: "WeakKeyDictionary[ExposedView, Compiled]" = WeakKeyDictionary()


def check_view(view: ExposedView, apps: Iterable[Flask], catalog: Catalog) -> None:
    """Raise now for a mistake that need not wait until the apps have all their routes."""
    options, shapes = view.options, _compile(view)[0]
    if is_form_class(options.form):
        from .forms.form_class import read_fields

        read_fields(options.form)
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
            failure = ValueError(f"Tool {name!r}: {error}")
            # It holds nothing of the app's data, and whoever set the server up may have no log.
            note_answer(failure, f"The server is set up wrongly. {failure}")
            raise failure from error
    return tools


def _compile(view: ExposedView) -> Compiled:
    if view not in _compiled:
        options = view.options
        if isinstance(options.response_headers, str):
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
    operation, shapes = None, _compile(view)[0]
    if view.options.infer or (view.options.infer is None and not shapes):
        for rule in sorted(rules, key=lambda rule: -len(rule.arguments)):
            operation = operation or find_operation(app, rule, method, catalog.openapi)
    if operation is None and view.options.infer:
        raise ValueError(
            f"infer=True, but no API library or OpenAPI document describes {view.endpoint!r}. "
            "Give its arguments with query=, json= or form=."
        )
    declared = declare(app, rules, method, tool_rules(view.options), operation)
    if shapes:
        add_shapes(declared, shapes, method)
    return make_view_tool(app, view, method, rules, declared)


def make_view_tool(
    app: Flask, view: ExposedView, method: str, rules: Sequence[Rule], declared: Declaration
) -> Tool:
    """Make the tool that sends `method` to one of `rules`, which are routes of one view."""
    check_runnable(app, view.endpoint)
    options, output, hints = view.options, _compile(view)[1], _hints(view, method)
    is_read = bool(hints.get("readOnlyHint"))
    # werkzeug redirects `/page/1` to a route whose default that is.
    own, every = {id(rule) for rule in rules}, endpoint_rules(app, view.endpoint)
    plain = [rule for rule in rules if not rule.defaults]
    targets = [r for r in every if id(r) in own or any(map(r.provides_defaults_for, plain))]
    form, has_whole_body = None, "body" in declared.places
    if options.form is not None or "form" in {*declared.places, declared.others, *declared.free}:
        from .forms.form import Form

        # A form's page may have a route of its own, beside the one that takes the post.
        pages = [rule for rule in every if any(rule.rule == one.rule for one in targets)]
        pages = pages if method == "POST" and "GET" in methods_of(pages) else []
        form = Form(declared, options, method, pages, view_function(app, rules[0], method))
    arguments = ViewArguments(declared, method, replace(tool_rules(options), read_only=is_read))
    # A redirect has no structured content, so none can be promised. JSON is still filtered.
    may_redirect = options.form is not None if options.redirects is None else options.redirects
    if output and output.schema:
        schema = None if may_redirect else with_room_for_notes(output.schema)
        output = replace(output, schema=schema)
    headers = (*options.response_headers, *declared.response_headers)

    def load(sent: Json) -> ViewRequest:
        request = ViewRequest(targets, method, content_type=declared.media_type, is_read=is_read)
        arguments.fill(request, sent)
        return request

    def run(request: ViewRequest) -> Outcome:
        is_form = request.form is not None or "json" not in declared.free
        if form and is_form and request.json is None:
            form.fill(request)
        elif request.form is not None:
            raise ToolError("A request has one body. Send json or form, and not both.")
        # A view that calls `request.get_json()` refuses a write that has no JSON at all.
        elif request.json is None and method != "GET" and not has_whole_body:
            request.json = {}
        response, visit = run_view(request)
        return read_outcome(response, visit, output, options.redirects, headers, view.name)

    listing, input = {**view.listing, "annotations": hints or None}, Input(arguments.schema, load)
    tool = assemble_tool(run, options, view.policy, listing, declared.description, input, output)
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


def _hints(view: ExposedView, method: str) -> Json:
    implied, own = METHOD_HINTS.get(method, {}), view.listing.get("annotations", {})
    # Read-only and destructive exclude each other, so the author's one rules out the other.
    if own.get("destructiveHint" if method == "GET" else "readOnlyHint"):
        implied = {}
    return {**implied, **own}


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


def _question(template: Any, request: ViewRequest) -> str:
    values = request.arguments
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
