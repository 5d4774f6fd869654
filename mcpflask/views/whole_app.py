"""`expose_all`: a tool for each route that it matches, and why each other route has none."""

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from hashlib import sha256
from itertools import count
from typing import Any

import msgspec
from flask import Flask
from werkzeug.routing import Rule

from ..registry.catalog import Catalog
from ..registry.compile import make_tool_listing, tool_rules
from ..registry.entries import AccessPolicy, ExposedRoutes, ExposedView, Hooks, Tool, check_name
from ..schemas.interface import Fault, Input, ValidationError
from ..wire.codec import Json
from .declaration import Declaration
from .expose import find_route, make_view_tool
from .inference.documents import VARIABLE, Operation
from .inference.libraries import find_operation, given_document, view_function
from .inference.operations import declare
from .request import ViewRequest
from .source import refuse_misspelt_filter

# What the reason begins with where a route was meant to have a tool.
UNSERVED = "It cannot be served: "
# Hosts put the server's name before a tool's, and allow 64 characters for both.
MAX_NAME = 50
WORD = re.compile("[A-Za-z0-9-]+")
API_PREFIX = re.compile(r"(/(api|rest|v\d+)(?=/))*")
UNSAFE = {"POST", "PUT", "PATCH", "DELETE"}
OWN_ROUTE = "It is the MCP server's own."
STATIC_RULE = re.compile(r"/static/(.*/)?<(path:|file)|/(favicon\.ico|robots\.txt)$")
# These are searched for in a name's words, joined by spaces. A read such as `login_history` is
# about its last word. A write such as `token_refresh` may be about any.
ACCESS = r"\b(log ?in|sign ?in|logon|reauth|authenticate|tokens?|api ?keys?|jwt)"
ACCESS_READ = re.compile(rf"{ACCESS}$")
ACCESS_WRITE = re.compile(rf"{ACCESS}\b|\bauth$")
ALWAYS_ACCESS = re.compile(
    r"\b(log ?out|sign ?out|logoff|oauth\d?|impersonate|2fa|mfa|totp|two factor|recovery codes)\b"
    r"|passw(or)?d"
)
# What Flask-Login, Flask-JWT-Extended, Authlib and a login of the app's own call, under any route.
ACCESS_CALLS = re.compile(
    r"log(in|out)_user|create_(access|refresh)_token|unset_jwt_cookies|create_token_response"
    r"|authorize_(redirect|access_token)|(check|verify)_password(_hash)?|checkpw"
)
PASSWORD = re.compile(r"(.*[\[.]|user)?(new|old)?[-_]?passw(or)?d(\d|_?hash)?]?", re.IGNORECASE)
EDIT = re.compile(r"\b(edit|update|settings|profile|account|me)\b")
CHANGE = re.compile(
    r"\b(delete|destroy|remove)\b|^(purge|clear|reset|toggle|enable|disable|(de)?activate|approve"
    r"|reject|cancel|revoke|unfollow|unsubscribe|shutdown|restart)\b"
)
# The names by which a view's code reads each place.
READS = {
    "query": re.compile(r"^args$"),
    "json": re.compile(r"^(json|get_json|payload)$"),
    "form": re.compile(r"(^|_)form(_|$)|Form$|^validate_on_submit$|^files$"),
}


class Row(msgspec.Struct):
    """A line of the report: a route, with the name of its tool or the reason that it has none."""

    method: str
    rule: str
    endpoint: str
    tool: str | None = None
    reason: str | None = None


class Route:
    """One method of one rule, as its address, its endpoint and the names in its code show it."""

    def __init__(self, app: Flask, rule: Rule, method: str) -> None:
        self.rule, self.method, self.domain = rule, method, rule.subdomain or rule.host or ""
        self._view = app.view_functions.get(rule.endpoint)
        function: Any = self._view and view_function(app, rule, method)
        self._is_shared = function is self._view and bool(UNSAFE & {*(rule.methods or ())})
        if hasattr(function, "view_class"):
            function = function.view_class.dispatch_request
        self._code = _code_names(getattr(inspect.unwrap(function), "__code__", None))
        # The words of each fixed segment of the rule, and then of the view's name.
        parts = [*VARIABLE.sub("", rule.rule).split("/"), rule.endpoint.rpartition(".")[2]]
        words = (re.findall(r"[A-Z]?[a-z\d]+|[A-Z]+(?![a-z])", part) for part in parts)
        self._names = [" ".join(one).lower() for one in words if one]

    def reserved_reason(self) -> str | None:
        """Return why `expose_all` never takes the route, or None if it may."""
        rule, names, is_get = self.rule, self._names, self.method == "GET"
        if self._view is None or rule.build_only or rule.redirect_to or rule.websocket:
            return "It is a redirect, a WebSocket or a rule with no view."
        package = str(getattr(self._view, "__module__", None)).partition(".")[0]
        if package == "mcpflask":
            return OWN_ROUTE
        if package == "flask_debugtoolbar":
            return "It is a debugger's."
        is_static = rule.endpoint.rpartition(".")[2] == "static" or "send_static_file" in self._code
        if is_get and (is_static or STATIC_RULE.search(rule.rule)):
            return "It serves static files."
        # `/auth/profile` is no login, but a POST to `/auth` is.
        subjects = [name for name in names[:-2] if name != "auth"] + names[-2:]
        if (
            any(map(ALWAYS_ACCESS.search, names))
            or any(map((ACCESS_READ if is_get else ACCESS_WRITE).search, subjects))
            or any(map(ACCESS_CALLS.fullmatch, self._code))
        ):
            return "It logs in or out, issues tokens or changes a password."
        return None

    @cached_property
    def is_write(self) -> bool:
        """Whether it changes anything. A link such as `/posts/<id>/delete` does so by GET."""
        if self.method != "GET" or any(map(CHANGE.search, self._names[-2:])):
            return True
        # A function may commit for another of its methods, and a page to count its visits.
        return "commit" in self._code and not (self._is_shared or "render_template" in self._code)

    def password_in(self, sent: Any) -> str | None:
        """Return a key, at any depth, by which a write would set an existing user's password."""
        if not (self.is_write and isinstance(sent, dict | list)):
            return None
        for key in sent if isinstance(sent, dict) else ():
            if found := PASSWORD.fullmatch(key):
                is_edit = self.method in ("PUT", "PATCH") or any(map(EDIT.search, self._names))
                # A POST to `/users` makes a user, and one to `/users/<id>` changes one.
                if is_edit or found[2] or self.rule.rule.rstrip("/").endswith(">"):
                    return str(key)
        members = sent.values() if isinstance(sent, dict) else sent
        return next(filter(None, map(self.password_in, members)), None)

    def free_places(self, declaration: Declaration, operation: Operation | None) -> list[str]:
        """Return the places in which the view may read arguments that it does not declare."""
        method, declared = self.method, declaration.places
        read = [place for place, names in READS.items() if any(map(names.search, self._code))]
        # A library that parses the request leaves out only what the view reads by itself.
        is_parsed = operation is not None and operation.complete and bool(declared - {"path"})
        # What a document most often leaves out is a read's query and a write's body. A view with a
        # JSON parameter has its filters in there, and would ignore one beside it.
        is_packed = any(one.style == "json" for one in declaration.parameters)
        has_query = operation is None or (method == "GET" and not is_parsed and not is_packed)
        query = ["query"] if has_query or "query" in read else []
        bodies: list[str] = [one for one in ("json", "form") if one in declared]
        if method == "GET" or "body" in declared or declaration.others or (is_parsed and bodies):
            return query
        bodies = bodies or [place for place in read if place != "query"]
        if operation is None and "values" in self._code and "form" not in bodies:
            # It may be `request.values`, or a dict's.
            bodies = ["json", "form"]
        elif operation is None and not bodies:
            # Browsers send forms by POST alone.
            bodies = ["json", "form"] if method == "POST" else ["json"]
        elif not (bodies or is_parsed or method == "DELETE"):
            bodies = ["json"]
        return query + bodies

    def tool_names(self, prefix: str, patterns: Sequence[str]) -> Iterator[str]:
        """Yield the tool's name, and then others for when that is taken.

        `GET /users/<int:id>` is `get_users_by_id`, and `POST /users/<id>/posts` is
        `post_users_id_posts`. None has a start such as `/api/v1` that all `patterns` spell out.
        """
        path = self.rule.rule if self.rule.rule.isascii() else f"/{self.rule.endpoint}"
        bases = {found[0] for one in patterns if (found := API_PREFIX.match(one))}
        if len(bases) == 1 and path.startswith(f"{min(bases)}/"):
            path = path.removeprefix(min(bases))
        segments = [self.domain.partition(".")[0], *path.strip("/").split("/")]
        fixed = VARIABLE.sub("", "/".join(segments))
        if VARIABLE.fullmatch(segments[-1]):
            segments.insert(-1, "by")
        name, short = (
            "_".join([prefix + self.method.lower(), *(WORD.findall(text) or ["index"])])
            for text in (VARIABLE.sub(r"\1", "/".join(segments)), fixed)
        )
        if len(name) <= MAX_NAME:
            yield name
        # The end of a long path says more than its middle.
        short = short if len(short) <= MAX_NAME - 5 else f"{short[:22]}_{short[-22:]}"
        for attempt in count():
            route = f"{self.method} {self.domain}{self.rule.rule} {attempt}"
            yield f"{short}_{sha256(route.encode()).hexdigest()[:4]}"


def _code_names(code: Any) -> set[str]:
    """Return the outer names and the attributes in a function's code, and in what it nests."""
    if not inspect.iscode(code):
        return set()
    return {*code.co_names, *code.co_freevars}.union(*map(_code_names, code.co_consts))


def matches(patterns: Sequence[str], rule: Rule) -> bool:
    """Whether any of the globs matches: one that begins with "/" the rule, another the endpoint."""
    return any(
        fnmatchcase(rule.rule if one.startswith("/") else rule.endpoint, one) for one in patterns
    )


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
    routes = [
        Route(app, rule, method)
        for rule in app.url_map.iter_rules()
        # Flask answers these by itself.
        for method in sorted((rule.methods or {"GET"}) - {"HEAD", "OPTIONS"})
    ]
    for route in routes:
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
    declared = declare(app, [rule], method, tool_rules(options), operation)
    declared.free = route.free_places(declared, operation)
    declared.description = declared.description or f"{method} {rule.rule}"
    view = ExposedView(rule.endpoint, options, call.policy, make_tool_listing(options))
    tool = make_view_tool(app, view, method, [rule], declared)

    def load(sent: Json) -> ViewRequest:
        request: ViewRequest = tool.input.load(sent)
        # The free objects could carry what no declaration shows.
        parts = [request.arguments, request.query, request.form, request.json]
        if field := route.password_in(parts):
            raise ValidationError([Fault("is a password, which no tool may change", (field,))])
        if "query" in declared.free and (keys := request.arguments.get("query")):
            refuse_misspelt_filter(app, view_function(app, rule, method), keys)
        return request

    return replace(tool, input=Input(tool.input.schema, load)) if route.is_write else tool
