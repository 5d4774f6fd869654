"""The endpoint's routes, and one request to it from start to finish.

The endpoint is a view, so that the app's hooks run for it. But those were written for browsers:
they redirect to a login page, render HTML errors, and commit as soon as the view returns. So for
this one view, `_serve` takes the place of `Flask.full_dispatch_request`. It runs the hooks as every
transport does, and answers in JSON-RPC whatever they do.
"""

import re
from collections.abc import Callable
from typing import Any, cast

from flask import Blueprint, Flask, Request, Response
from flask.blueprints import BlueprintSetupState
from werkzeug.exceptions import MethodNotAllowed, SecurityError

from ..app_state import EXTENSION_KEY, AppState, get_app_states
from ..flask_compat import (
    add_outermost_hooks,
    dispatch_request,
    forget_request,
    get_request,
    get_session,
)
from ..process import PerProcess
from ..runtime.call import CONTEXT_KEY, RELEASE, CallContext
from ..runtime.error_handling import handle_hook_exception
from ..runtime.request_context import CallRequest, send_call_finished
from ..views.outcome.responses import to_http_protocol_error
from ..wire.errors import ProtocolError
from ..wire.messages import JSONRPCMessage
from .access import allow_origin, check_access, respond_to_other_method
from .endpoint import serve_post
from .oauth import make_issuer, serve_metadata
from .responses import DeferredResponse, make_error_response
from .transport import HTTPTransport

# All of them, or an app's catch-all route would answer the ones left out.
METHODS = ("POST", "GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS")
# What describes a body that is not sent. The app's other headers, such as HSTS, are kept.
BODY_HEADERS = ("content-type", "content-length", "content-encoding", "etag", "location")


def make_blueprint(path: str, bind: Callable[[Flask, str], AppState]) -> Blueprint:
    """Return the blueprint of an endpoint at `path`.

    `bind` makes the AppState for an app, given the name that the blueprint has there.
    """
    if not re.fullmatch(r"/[^<>?#]*", path):
        raise ValueError(f"path must start with a slash and have no variables, unlike {path!r}.")
    blueprint = Blueprint(re.sub(r"\W+", "_", path).strip("_") or "mcp", __name__)
    for rule in dict.fromkeys([path.rstrip("/") or "/", path.rstrip("/") + "/"]):
        blueprint.add_url_rule(rule, "endpoint", serve_post, methods=METHODS)

    @blueprint.record
    def install(state: BlueprintSetupState) -> None:
        app = cast(Flask, state.app)
        name = f"{state.name_prefix}.{state.name}".lstrip(".")
        if not get_app_states(app):
            _take_over_dispatch(app)
            add_outermost_hooks(app, None, _restore_session, _release_request)
            serve_metadata(app)
        app_state = app.extensions.setdefault(EXTENSION_KEY, {})[name] = bind(app, name)
        app_state.outside_issuer = PerProcess(lambda: make_issuer(app_state))

    return blueprint


def _take_over_dispatch(app: Flask) -> None:
    def full_dispatch_request(*arguments: Any) -> Response:
        current = get_request()
        rule = current.url_rule
        if rule and rule.endpoint.endswith(".endpoint"):
            app_state = app_states.get(rule.endpoint.removesuffix(".endpoint"))
        else:
            app_state = None if rule else _find_unrouted(app, current)
        return _serve(app_state, current) if app_state else dispatch_as_ever(*arguments)

    app_states = app.extensions.setdefault(EXTENSION_KEY, {})
    dispatch_as_ever = app.full_dispatch_request
    vars(app)["full_dispatch_request"] = full_dispatch_request


def _find_unrouted(app: Flask, current: Request) -> AppState | None:
    """Flask does not route a request whose Host it distrusts, or whose method no rule has."""
    if isinstance(current.routing_exception, SecurityError | MethodNotAllowed):
        for app_state in get_app_states(app).values():
            if current.path.rstrip("/") == app_state.path.rstrip("/"):
                return app_state
    return None


def _serve(app_state: AppState, current: Request) -> Response:
    """Take a request to the endpoint through its life cycle, and return its response."""
    app, environ = app_state.app, current.environ
    transport = HTTPTransport(environ, app_state.settings)
    context = CallContext(app_state, transport)
    own = CallRequest(context, environ)
    if current.view_args:
        by_host = app.subdomain_matching or app.url_map.host_matching
        transport.address = (current.host if by_host else "") + current.path.rstrip("/")
    try:
        check_access(app_state, environ)
        if current.url_rule is None or environ["REQUEST_METHOD"] != "POST":
            response = respond_to_other_method(current)
        else:
            own.begin()
            value = dispatch_request(app)
            response = value if isinstance(value, Response) else app.make_response(value)
            if not transport.body_read:
                # The app has put a decorator such as `login_required` on every view.
                raise to_http_protocol_error(response)
    except Exception as error:
        transport.end_stream()
        response = make_error_response(context, handle_hook_exception(context, error))
    # A generator's hooks wait for its end, or they would commit what it has half done.
    if transport.stream is None or transport.stream[0] is RELEASE:
        try:
            is_result = transport.stream is None and context.failure is None
            response = own.respond(response) if is_result else _add_headers(own, response)
        except ProtocolError as error:
            transport.end_stream()
            response = make_error_response(context, error)
    if transport.stream is None:
        # It is not left to teardown: middleware that traces a request is done with it by then.
        # A notification or a client's response is no call.
        if current.method == "POST" and type(context.message) is not JSONRPCMessage:
            send_call_finished(context)
        context.finished = True
    if context.sent_session is not None:
        # A token must not be traded for a login to the whole site.
        del response.headers["Set-Cookie"]
    if "HTTP_ORIGIN" in environ:
        allow_origin(app_state.settings, environ, response)
    if transport.stream or context.failure:
        return DeferredResponse(own, context, response)
    return response


def _add_headers(own: CallRequest, response: Response) -> Response:
    """Run the app's hooks on a copy of a failure or a stream, and take only their headers."""
    body = b"" if response.is_streamed else response.get_data()
    shown = own.app.response_class(body, response.status, response.headers.copy())
    answer = own.respond(shown)
    ours = {*BODY_HEADERS, *response.headers.keys(lower=True)}
    response.headers.extend([one for one in answer.headers if one[0].lower() not in ours])
    response.call_on_close(answer.close)
    return response


def _restore_session(response: Response) -> Response:
    """Put back the session that a token came with, since a store on the server saves it too."""
    current = get_request()
    context = current.environ.get(CONTEXT_KEY)
    if context is None or context.sent_session is None:
        return response
    session = get_session()
    if session != context.sent_session and current.endpoint == context.app_state.endpoint:
        session.clear()
        session.update(context.sent_session)
        session.modified = False
    return response


def _release_request(error: BaseException | None) -> None:
    """Break the cycles through the environ, which would keep a large body in memory."""
    environ = get_request().environ
    # A request that we made ourselves has a copy of the transport's environ.
    if (context := environ.get(CONTEXT_KEY)) and context.transport.environ is environ:
        del environ[CONTEXT_KEY]
        forget_request(environ)
        context.close()
