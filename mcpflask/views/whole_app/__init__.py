"""`expose_all`: a tool for each route that it matches, and why each other route has none."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
from flask import Flask

from ...registry.catalog import Catalog
from ...registry.compile import make_tool_listing, tool_rules
from ...registry.entries import AccessPolicy, ExposedRoutes, ExposedView, Hooks, Tool, check_name
from ...schemas.interface import Fault, Input, ValidationError
from ...wire.codec import Json
from ..expose import find_route, make_view_tool
from ..inference import declare, find_operation
from ..inference.libraries import given_document
from .routes import Route, list_routes, matches


class Row(msgspec.Struct):
    """A line of the report: a route, with the name of its tool or the reason that it has none."""

    method: str
    rule: str
    endpoint: str
    tool: str | None = None
    reason: str | None = None


# What the reason begins with where a route was meant to have a tool.
UNSERVED = "It cannot be served: "


def expose_routes(app: Flask, catalog: Catalog) -> tuple[dict[str, Tool], list[Row]]:
    """Return the tools that the calls of `expose_all` make on `app`, and each of its routes."""
    # A document that is not there is no fault of one route.
    given_document(app, catalog.openapi)
    named = {
        (view.endpoint, find_route(app, view)[0]): name
        for name, view in catalog.tools.copy().items()
        if isinstance(view, ExposedView) and view.endpoint in app.view_functions
    }
    tools: dict[str, Tool] = {}
    rows = []
    # By each address, the first endpoint that has it. By each view's page, its tool.
    owners: dict[object, str] = {}
    pages: dict[object, str] = {}
    for route in list_routes(app):
        rule, method = route.rule, route.method
        rows.append(row := Row(method, rule.rule, rule.endpoint))
        address = method, route.domain, re.sub(r"\w+>", ">", rule.rule), rule.build_only
        owner = owners.setdefault(address, rule.endpoint)
        # To the model, `/users`, `/users/` and `/users/index` of one view are one route.
        page = rule.endpoint, method, route.domain, re.sub("/(index)?$", "", rule.rule)
        if name := named.get((rule.endpoint, method)):
            row.tool = name
        elif owner != rule.endpoint:
            row.reason = f"{owner} has the same rule, and gets its requests."
        elif isinstance(call := route.reserved_reason() or _select(catalog.routes, route), str):
            row.reason = call
        elif page in pages:
            row.tool = pages[page]
        else:
            # Only a Module's own first call shortens its names, so no other can change them.
            first = next(one for one in catalog.routes if one.name == call.name)
            names = route.tool_names(call.name, first.patterns)
            name = next(one for one in names if one not in tools and one not in catalog.tools)
            try:
                tool = _make_tool(app, call, name, route, catalog.openapi)
            # Whatever is wrong with one route, the others are served.
            except Exception as error:
                row.reason = f"{UNSERVED}{error}"
                app.logger.warning("%s %s has no MCP tool: %s", method, rule.rule, error)
                continue
            if route.password_in(dict.fromkeys(tool.input.schema["properties"])):
                row.reason = "It can change a password."
            else:
                tools[name] = tool
                row.tool = pages[page] = name
    return tools, rows


def _select(calls: Sequence[ExposedRoutes], route: Route) -> ExposedRoutes | str:
    """Return the calls of `expose_all` that match a route as one, or the reason for no tool."""
    rule, firsts, taking = route.rule, dict[object, ExposedRoutes](), []
    for call in calls:
        if not matches(call.patterns, rule):
            continue
        first = firsts.setdefault(frozenset(call.patterns), call)
        # A call that repeats another's patterns to add writes speaks only of those writes.
        if call.writes and call.writes != first.writes:
            is_added = route.is_write and matches(call.writes, rule)
            if not is_added or matches(first.exclude, rule):
                continue
        if not matches(call.exclude, rule):
            taking.append(call)
    if not taking:
        return "exclude= matches it." if firsts else "No pattern of expose_all matches it."
    if route.is_write:
        taking.sort(key=lambda call: not matches(call.writes, rule))
        if not matches(taking[0].writes, rule):
            return "It is a write, and writes= does not match it."
    return _combine(*taking)


def _combine(first: ExposedRoutes, *others: ExposedRoutes) -> ExposedRoutes:
    """Return `first` with the others' guards, and their options where it has set none."""
    for other in others:
        own, added = first.policy, other.policy
        hooks = own.hooks
        if added.hooks is not hooks:
            hooks = Hooks(hooks.around + added.hooks.around, added.hooks.errors | hooks.errors)
        policy = AccessPolicy(
            when=own.when + added.when,
            scopes=own.scopes | added.scopes,
            requires=own.requires + added.requires,
            limits=tuple(dict.fromkeys(own.limits + added.limits)),
            hooks=hooks,
        )
        options = first.options.with_defaults(msgspec.structs.asdict(other.options)).replace(
            budget=min(filter(None, (first.options.budget, other.options.budget)), default=False),
            task=first.options.task or other.options.task,
            response_headers=(*first.options.response_headers, *other.options.response_headers),
        )
        first = replace(first, policy=policy, options=options)
    return first


def _make_tool(app: Flask, call: ExposedRoutes, name: str, route: Route, openapi: Any) -> Tool:
    check_name("Tool", name)
    rule, method = route.rule, route.method
    options = call.options.replace(name=name, method=method)
    if method == "GET" and route.is_write:
        options = options.replace(destructive=True)
    operation = None if options.infer is False else find_operation(app, rule, method, openapi)
    declaration = declare(app, rule, method, tool_rules(options), operation)
    declaration = msgspec.structs.replace(
        declaration,
        free=route.free_places(declaration, operation),
        description=declaration.description or f"{method} {rule.rule}",
    )
    view = ExposedView(rule.endpoint, options, call.policy, make_tool_listing(options))
    tool = make_view_tool(app, view, method, [rule], declaration)

    def load(sent: Json) -> Any:
        parts = tool.input.load(sent)
        # The free objects could carry what no declaration shows.
        if field := route.password_in([parts.fields, parts.json]):
            raise ValidationError([Fault("is a password, which no tool may change", (field,))])
        return parts

    return replace(tool, input=Input(tool.input.schema, load)) if route.is_write else tool
