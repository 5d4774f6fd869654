"""Running one of the app's views, through its normal dispatch, as the caller of this call."""

import io
import sys
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

from flask import Flask, Response, current_app, request, request_started, session
from flask.globals import request_ctx
from werkzeug.exceptions import HTTPException
from werkzeug.routing import BuildError

from ..wire.codec import Json, encode
from ..wire.errors import ToolError
from .responses import error_of
from .templates import climbs

# These describe the MCP request's own body and reply, which the view must not take for its own.
DROPPED = ("HTTP_MCP_", "HTTP_IF_", "HTTP_RANGE", "HTTP_ACCEPT_ENCODING", "HTTP_TRANSFER_ENCODING")


def run_view(endpoint: str, method: str, values: Json, data: Json) -> Response:
    app: Flask = current_app._get_current_object()  # type: ignore[attr-defined]
    outer_session = dict(session)
    # It shares this call's app context, and so its `g`, its user and its database session.
    context = app.request_context(_environ(app, endpoint, method, values, data))
    failure: BaseException | None = None
    context.push()
    try:
        _check_route(endpoint, values)
        if outer_session:
            session.update(outer_session)
        if method != "GET":
            _pass_csrf(app)
        response = _dispatch(app)
        if response.status_code >= 300:
            raise error_of(response)
        # A streamed body may need this request, so it is read now.
        response.direct_passthrough = False
        response.make_sequence()
        return response
    except BaseException as error:
        failure = error
        raise
    finally:
        context.pop(failure)


def _astray(values: Json) -> ToolError:
    names = ", ".join(map(repr, values))
    return ToolError(f"No such item: the route does not take that value for {names}.")


def _environ(app: Flask, endpoint: str, method: str, values: Json, data: Json) -> dict[str, Any]:
    if any(isinstance(value, str) and climbs(value) for value in values.values()):
        raise _astray(values)
    given = dict(values)
    app.inject_url_defaults(endpoint, given)
    try:
        adapter: Any = request_ctx.url_adapter
        url = urlsplit(adapter.build(endpoint, given, method, append_unknown=False))
    except (BuildError, ValueError):
        raise _astray(values) from None
    body = b"" if method == "GET" else encode(data)
    return {
        **{key: value for key, value in request.environ.items() if not key.startswith(DROPPED)},
        "REQUEST_METHOD": method,
        "HTTP_HOST": url.netloc or request.host,
        "PATH_INFO": unquote(url.path, "latin-1").removeprefix(
            request.environ["SCRIPT_NAME"].rstrip("/")
        ),
        "QUERY_STRING": _query(data) if method == "GET" else "",
        "HTTP_ACCEPT": "application/json, */*;q=0.5",
        "CONTENT_TYPE": "application/json" if body else "",
        "CONTENT_LENGTH": str(len(body)),
        "wsgi.input": io.BytesIO(body),
    }


def _query(data: Json) -> str:
    return urlencode(
        [
            (key, one if isinstance(one, str) else encode(one).decode())
            for key, value in data.items()
            for one in (value if isinstance(value, list) else [value])
            if one is not None
        ]
    )


def _check_route(endpoint: str, values: Json) -> None:
    """A value such as "new" or "7/delete" builds the URL of another route, or of other values."""
    matched = request.view_args or {}
    # A converter of the app's own turns its text into an object, which cannot be compared.
    same = (
        matched.get(name) == value or type(matched.get(name)) not in (type(value), type(None))
        for name, value in values.items()
    )
    if request.endpoint != endpoint or not all(same):
        raise _astray(values)


def _pass_csrf(app: Flask) -> None:
    """The MCP request has passed the Origin and content type checks, which stand in for a token."""
    flask_wtf = sys.modules.get("flask_wtf.csrf")
    if flask_wtf and app.secret_key:
        for name in app.config.get("WTF_CSRF_HEADERS", ())[:1]:
            request.environ[f"HTTP_{name.upper().replace('-', '_')}"] = flask_wtf.generate_csrf()
            request.environ["HTTP_REFERER"] = request.host_url


def _dispatch(app: Flask) -> Response:
    """As `full_dispatch_request`, except that an `abort` keeps its message from an HTML page."""
    try:
        request_started.send(app, _async_wrapper=app.ensure_sync)
        value = app.preprocess_request()
        return app.finalize_request(app.dispatch_request() if value is None else value)
    except Exception as error:
        response = app.finalize_request(app.handle_user_exception(error))
        if response.status_code >= 500 or (
            isinstance(error, HTTPException) and response.mimetype == "text/html"
        ):
            raise
        return response
