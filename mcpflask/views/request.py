"""Running one of the app's views in a request of its own, from the first hook to teardown."""

import io
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any
from urllib.parse import unquote

import msgspec
from flask import Flask, Response
from werkzeug.datastructures import Headers, MultiDict
from werkzeug.exceptions import HTTPException, InternalServerError
from werkzeug.routing import BaseConverter, FloatConverter, Rule

from .. import flask_compat
from ..app_request import AppRequest
from ..flask_compat import endpoint_rules, fill_rule, get_app, get_request, rule_converters
from ..wire.codec import Json, drop_none, encode
from ..wire.errors import ToolError
from ..wire.uri_templates import is_unsafe_path
from .caller import Caller, note_answer
from .database import SessionsSetAside
from .encoding import encode_form, encode_query, environ_key
from .outcome.responses import StatusError, buffer_body, to_status_error
from .outcome.visit import Visit, called_views, reporting_write
from .reading import FalseWasTested, Flags, Reading

# These describe the MCP request's own address, body and reply, which are not the view's.
DROPPED = (
    *("HTTP_ACCEPT_ENCODING", "HTTP_CONTENT_", "HTTP_IF_", "HTTP_MCP_", "HTTP_RANGE"),
    *("HTTP_TRANSFER_ENCODING", "RAW_URI", "REQUEST_URI"),
)


class ViewRequest(msgspec.Struct):
    """What is sent to a view. `call_view` documents the parts."""

    # The routes of one endpoint. It goes to the first that fits `values`.
    rules: Sequence[Rule]
    method: str
    values: Json = {}
    query: Json = {}
    json: Any = None
    form: Any = None
    files: Mapping[str, Any] | None = None
    data: bytes | None = None
    content_type: str | None = None
    headers: Mapping[str, str | None] = {}
    # The headers that a client has given as arguments, which replace no other.
    asked_headers: dict[str, str] = {}
    # By each argument's name, the places that carry it. The view must read one of them.
    carried: dict[str, list[str]] = {}
    # Each false that the view might read as true.
    flags: Flags = {}
    # Whether it is known to change nothing.
    is_read: bool = False
    # What an earlier request has put in the session, as a browser would send it back.
    session: Json = {}
    # The arguments of the tool that it was made of, as they were coerced.
    arguments: Json = {}


def call_view(
    endpoint: str,
    values: Mapping[str, Any] | None = None,
    /,
    *,
    method: str | None = None,
    query: Mapping[str, Any] | None = None,
    json: Any = None,
    form: Mapping[str, Any] | None = None,
    files: Mapping[str, Any] | None = None,
    data: bytes | str | None = None,
    content_type: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Run one of the app's views from a handler, as the caller, and return its response.

    The view gets a request of its own, with the caller's headers and session, and its own `g` and
    database session. The app's hooks and the view's decorators run for it. A refusal such as 403
    is returned like any response, and an exception that the app does not handle is raised. A tool
    that returns the response gives what `expose` would.

    ::

        @mcp.tool
        def rename_post(id: int, title: str):
            return call_view("api.update_post", {"id": id}, json={"title": title})

    Args:
        endpoint: The view's endpoint, as `url_for` takes it.
        values: The route's variables. As with `url_for`, any others go in the query.
        method: The HTTP method. By default the route's only one. Of several, it is GET without a
            body, and the only other one with a body.
        query: What the view finds in `request.args`. A list repeats its name.
        json: What the view finds in `request.json`.
        form: What the view finds in `request.form`.
        files: What the view finds in `request.files`: for each name a `FileStorage`, a tuple
            `(file, filename)`, or a list of them.
        data: What the view finds in `request.data`. Text is sent as UTF-8.
        content_type: The media type of `data` or `json`.
        headers: Headers to add to the caller's, such as `If-Match`.

    Raises:
        ToolError: A value does not fit the route, or would lead to another one.
        RuntimeError: The handler has written to the database, and has not committed.
    """
    rules = find_rules(get_app(), endpoint)
    bodies = [json is not None, form is not None or files is not None, data is not None]
    if sum(bodies) > 1:
        raise TypeError("A request has one body. Pass json=, or data=, or form= and files=.")
    if method is None and not any(bodies) and "GET" in methods_of(rules):
        method = "GET"
    method = choose_method(rules, method, any(bodies))
    values = drop_none(dict(values or {}))
    variables = {name for rule in rules for name in rule.arguments}
    query = MultiDict(query)
    query.update({name: values.pop(name) for name in list(values) if name not in variables})
    needs = [sorted(rule.arguments - {*values, *(rule.defaults or ())}) for rule in rules]
    if all(needs):
        raise TypeError(f"{endpoint!r} needs a value for {', '.join(map(repr, min(needs)))}.")
    data = data.encode() if isinstance(data, str) else data
    parts = {"query": query, "json": json, "form": form or files, "data": data}
    carried = {place: [place] for place, part in parts.items() if part}
    sent = ViewRequest(rules, method, values, query, json, form, files, data, content_type)
    sent.headers, sent.carried = headers or {}, carried
    response, visit = run_view(sent, may_commit=False)
    # An exception's frames may hold the response, which would then never be released.
    visit.raised = visit.raised and visit.raised.with_traceback(None)
    called_views[response] = visit
    return response


def find_rules(app: Flask, endpoint: str) -> list[Rule]:
    """Return the routes of `endpoint`. Raise if the app has none, or cannot run its view."""
    check_runnable(app, endpoint)
    if endpoint not in app.view_functions or not (rules := endpoint_rules(app, endpoint)):
        from difflib import get_close_matches

        close = get_close_matches(endpoint, app.view_functions, 1)
        fix = f"Did you mean {close[0]!r}?" if close else "See `flask routes`."
        raise LookupError(f"the app has no endpoint {endpoint!r}. {fix}")
    return rules


def check_runnable(app: Flask, endpoint: str) -> None:
    """Raise TypeError for a view that Flask alone cannot run."""
    # Connexion 3 adds its routes at the first request, to a blueprint that is named by a path.
    is_to_come = endpoint.startswith("/") and "connexion.middleware" in sys.modules
    if is_to_come or type(app.view_functions.get(endpoint)).__module__.startswith("connexion."):
        raise TypeError(
            f"{endpoint!r} is a view of Connexion 3, whose routing, security and validation run "
            "in ASGI middleware outside Flask. Write a tool that calls the operation's function."
        )


def methods_of(rules: Iterable[Rule]) -> set[str]:
    """Return every method that any of `rules` takes."""
    return {method for rule in rules for method in rule.methods or ()}


def choose_method(rules: Sequence[Rule], chosen: str | None, has_body: bool) -> str:
    """Return the method that was chosen, or else the only one that the author can mean."""
    methods = sorted(methods_of(rules) - {"HEAD", "OPTIONS"})
    if chosen is None:
        likely = [one for one in methods if one != "GET" or not has_body] or methods
        if len(likely) == 1:
            return likely[0]
    elif chosen.upper() in methods_of(rules):
        return chosen.upper()
    raise ValueError(f"{rules[0].endpoint!r} takes {', '.join(methods)}. Choose one with method=.")


def run_view(sent: ViewRequest, may_commit: bool = True) -> tuple[Response, Visit]:
    """Run a view. Return its response with the body read, and what was seen of its request.

    `may_commit` is that of `SessionsSetAside`.
    """
    app, caller = get_app(), Caller()
    rule = next((one for one in sent.rules if one.suitable_for(sent.values, sent.method)), None)
    if rule is None:
        raise _route_mismatch(sent.values)
    texts = _url_texts(rule, sent.values)
    inner = AppRequest(app, _environ(app, rule, texts, sent, caller))
    failure: BaseException | None = None
    is_routed = False
    sessions = SessionsSetAside(app, may_commit)
    try:
        inner.push(caller.copy_session(app, inner.environ))
        _check_route(rule, texts, sent.values)
        is_routed = True
        with Visit() as visit:
            caller.enter(app, sent.session)
            response = _dispatch(inner, sent, partial(caller.run_hooks, app, sessions.adopt), visit)
            # A streamed body may need this request, so it is read now.
            with reporting_write(visit.receipt(response.status_code)):
                buffer_body(response, caller.result_limit)
        caller.conceal(response, visit.raised)
        # An app that commits in a teardown function must keep nothing of a refused call.
        if visit.raised or response.status_code >= 400:
            failure = visit.raised or StatusError(response.status_code, response.status)
        return response, visit
    except BaseException as error:
        failure = error
        if isinstance(error, FalseWasTested):
            raise ToolError(str(error)) from None
        if isinstance(error, Exception) and is_routed and not inner.finalized:
            # The exception is reported, so a second one from the app's handler need not be.
            with suppress(Exception):
                _finish_crash(inner, error)
        raise
    finally:
        try:
            caller.take_back_loans()
            inner.pop(failure)
        finally:
            sessions.restore()


def _dispatch(
    inner: AppRequest, sent: ViewRequest, run_hooks: Callable[[], Any], visit: Visit
) -> Response:
    """Run the hooks, the view and the error handlers, as `Flask.full_dispatch_request` does."""
    app, reading = inner.app, Reading(sent.carried, sent.flags, sent.is_read)
    try:
        if (value := run_hooks()) is None:
            visit.from_view = reading.in_view = True
            value = flask_compat.dispatch_request(app)
    except Exception as error:
        # `abort(response)` is only an early return.
        if not (isinstance(error, HTTPException) and error.code is None and error.response):
            visit.from_view, visit.raised = False, error
        value = flask_compat.handle_user_exception(app, error)
    finally:
        reading.in_view = False
    response = app.make_response(value)
    # The hooks after the view may read anything, to log it. A stream may yet read its request.
    if visit.from_view and sent.carried and not response.is_streamed:
        visit.unread = reading.finish()
    visit.note_response(response)
    return inner.finalize(response)


def _finish_crash(inner: AppRequest, error: Exception) -> None:
    """Run the app's handler for 500 and the hooks after a view, as `handle_exception` does."""
    failure = InternalServerError(original_exception=error)
    handler = flask_compat.find_error_handler(inner.app, failure)
    response = inner.finalize(inner.app.ensure_sync(handler)(failure) if handler else failure)
    if response.is_json:
        note_answer(error, to_status_error(response).message)


def _route_mismatch(values: Json) -> ToolError:
    names = ", ".join(map(repr, values))
    return ToolError(f"No such item: the route does not take that value for {names}.")


def _is_built_in(converter: BaseConverter) -> bool:
    """Whether it is werkzeug's. The app's own takes objects, so a client gives the URL's text."""
    return type(converter).__module__ == BaseConverter.__module__


def _url_texts(rule: Rule, values: Json) -> dict[str, str]:
    """Return the unquoted text in the URL of each of the route's variables."""
    texts = {}
    for name, converter in rule_converters(rule).items():
        value = values[name] if name in values else (rule.defaults or {})[name]
        try:
            if isinstance(converter, FloatConverter):
                # werkzeug rounds a float or writes an exponent, and its route then does not match.
                whole, _, fraction = format(Decimal(repr(float(value))), "f").partition(".")
                texts[name] = f"{whole}.{fraction or 0}"
            elif isinstance(value, str) and not _is_built_in(converter):
                texts[name] = value
            else:
                texts[name] = unquote(converter.to_url(value))
        except ValueError:
            raise _route_mismatch(values) from None
        if isinstance(value, str) and is_unsafe_path(value):
            raise _route_mismatch(values)
    return texts


def _check_route(rule: Rule, texts: dict[str, str], values: Json) -> None:
    """Refuse a value such as "new" or "7/delete", whose URL has another route or other values."""
    request = get_request()
    if request.url_rule is None or request.url_rule.endpoint != rule.endpoint:
        raise _route_mismatch(values)
    for name, value in values.items():
        converter, matched = rule_converters(rule).get(name), (request.view_args or {}).get(name)
        is_same = matched == value or str(matched) in (value, texts.get(name))
        if not is_same and (converter is None or _is_built_in(converter)):
            raise _route_mismatch(values)


def _environ(
    app: Flask, rule: Rule, texts: dict[str, str], sent: ViewRequest, caller: Caller
) -> dict[str, Any]:
    content_type, body = sent.content_type or "", sent.data or b""
    if sent.form is not None or sent.files is not None:
        content_type, body = encode_form(sent.form or {}, sent.files or {})
    elif sent.json is not None:
        content_type, body = content_type or "application/json", encode(sent.json)
    domain, path = fill_rule(rule, texts)
    environ = {k: one for k, one in caller.request.environ.items() if not k.startswith(DROPPED)}
    if app.subdomain_matching or app.url_map.host_matching:
        environ["HTTP_HOST"] = flask_compat.get_url_adapter().get_host(domain)
    environ["REQUEST_METHOD"] = sent.method
    environ["PATH_INFO"] = path.encode().decode("latin-1")
    environ["QUERY_STRING"] = encode_query(sent.query) if sent.query else ""
    environ["HTTP_ACCEPT"] = "application/json, */*;q=0.5"
    environ["CONTENT_TYPE"], environ["CONTENT_LENGTH"] = content_type, str(len(body))
    environ["wsgi.input"] = io.BytesIO(body)
    flask_compat.forgo_preserved_context(environ)
    for name, value in (*caller.credentials.items(), *sent.headers.items()):
        if value is None:
            environ.pop(environ_key(name), None)
        else:
            # Headers refuses a value with a line break, and does not repeat it.
            environ[environ_key(name)] = Headers({name: value})[name].encode().decode("latin-1")
    for name, value in sent.asked_headers.items():
        text = value.encode().decode("latin-1")
        # A gateway may have set it, to say who the caller is.
        if environ.setdefault(environ_key(name), text) != text:
            raise ToolError(f"The header {name} is set already for this caller. Leave it out.")
    return environ
