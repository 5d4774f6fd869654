"""The endpoint's routes, and the first and the last word on each of its requests."""

import re
from collections.abc import Callable
from typing import Any

from flask import Blueprint, Flask, Response, current_app, request
from flask.blueprints import BlueprintSetupState
from werkzeug.exceptions import (
    HTTPException,
    MethodNotAllowed,
    RequestEntityTooLarge,
    SecurityError,
    default_exceptions,
)

from ..server.binding import EXTENSION, Server, servers_of
from ..server.call import CALL, Call, limit_body
from ..server.failures import turned_away
from ..server.responses import refusal_of
from ..wire.errors import Refusal
from .endpoint import is_over_limit, over_limit, serve_post
from .metadata import serve_metadata
from .origin import allow_origin, check_origin, preflight
from .peer import HttpPeer
from .replies import refuse
from .teardown import hold_context

# All of them, or an app's catch-all route would answer the ones left out.
METHODS = ("POST", "GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS")


def make_blueprint(path: str, bind: Callable[[Flask, str], Server]) -> Blueprint:
    """`bind` makes the Server for an app, given the name that the blueprint has there."""
    if not re.fullmatch(r"/[^<>?#]*", path):
        raise ValueError(f"path must start with a slash and have no variables, unlike {path!r}.")
    blueprint = Blueprint(re.sub(r"\W+", "_", path).strip("_") or "mcp", __name__)
    for rule in dict.fromkeys([path.rstrip("/") or "/", path.rstrip("/") + "/"]):
        blueprint.add_url_rule(rule, "endpoint", _view, methods=METHODS)
    # An app's handler for a status outranks a blueprint's for a class, so each status is named.
    errors: list[Any] = [*default_exceptions, Exception]
    for error in errors:
        blueprint.register_error_handler(error, _refuse_exception)
    blueprint.teardown_request(_close_stream)

    @blueprint.record
    def install(state: BlueprintSetupState) -> None:
        app: Any = state.app
        name = f"{state.name_prefix}.{state.name}".lstrip(".")
        if not servers_of(app):
            # Flask runs these hooks in order, and the other two kinds in reverse.
            app.url_value_preprocessors[None].insert(0, _first_word)
            app.after_request_funcs[None].insert(0, _last_word)
            app.teardown_request_funcs[None].insert(0, _forget)
            serve_metadata(app)
        app.extensions.setdefault(EXTENSION, {})[name] = bind(app, name)

    return blueprint


def _view(**prefix_variables: Any) -> Response:
    return serve_post(request.environ[CALL])


def _own_call(environ: dict[str, Any]) -> tuple[Call, HttpPeer] | None:
    """Not for a request that we made up, which has a copy of the real one's environ or none."""
    call = environ.get(CALL)
    return (call, call.peer) if call and call.peer.environ is environ else None


def _first_word(endpoint: str | None, values: Any) -> None:
    """Method and Origin, ahead of the app's hooks, which may ask for a login or a CSRF token."""
    app: Flask = current_app._get_current_object()  # type: ignore[attr-defined]
    server = _addressed(app, endpoint)
    if server is None:
        return
    environ = request.environ
    if csrf := app.extensions.get("csrf"):
        csrf.exempt(app.blueprints[server.blueprint])
    if CALL in environ:
        return
    peer = HttpPeer(environ, server)
    call = environ[CALL] = Call(server, peer)
    if values:
        by_host = app.subdomain_matching or app.url_map.host_matching
        peer.address = (request.host if by_host else "") + request.path.rstrip("/")
    limit_body(call)
    try:
        if "HTTP_ORIGIN" in environ:
            check_origin(peer, server.settings)
        if endpoint and environ["REQUEST_METHOD"] == "POST":
            return
        peer.response = _other_than_a_post(environ)
    except Refusal as refusal:
        refuse(call, refusal)
    raise HTTPException(response=peer.response)


def _other_than_a_post(environ: dict[str, Any]) -> Response:
    if isinstance(request.routing_exception, SecurityError):
        raise Refusal(400, f"{request.routing_exception.description} Add it to TRUSTED_HOSTS.")
    if environ["REQUEST_METHOD"] == "OPTIONS":
        return preflight(environ)
    message = "The MCP endpoint takes POST only. It has no GET stream and no session to DELETE."
    raise Refusal(405, message, headers={"Allow": "POST, OPTIONS"})


def _addressed(app: Flask, endpoint: str | None) -> Server | None:
    servers = servers_of(app)
    if endpoint and endpoint.endswith(".endpoint"):
        return servers.get(endpoint.removesuffix(".endpoint"))
    # Flask does not route a request whose Host it distrusts, or whose method no rule has.
    if endpoint is None and isinstance(request.routing_exception, SecurityError | MethodNotAllowed):
        for server in servers.values():
            if any(rule.rule == request.path for rule in app.url_map.iter_rules(server.endpoint)):
                return server
    return None


def _last_word(response: Response) -> Response:
    """Whatever the app's hooks and error pages made of the request, the client gets JSON-RPC."""
    found = _own_call(request.environ)
    if found is None:
        return response
    call, peer = found
    # A hook may wrap our reply in a new response, to compress it for one.
    if response is not peer.response and not _same_kind(response, peer.response):
        response = _final(peer) or refuse(call, refusal_of(response), response.headers)
    if "HTTP_ORIGIN" in peer.environ:
        allow_origin(peer, response)
    if peer.stream or call.failure:
        hold_context(call, peer, response)
    return response


def _same_kind(response: Response, ours: Response | None) -> bool:
    return bool(ours and (ours.status, ours.mimetype) == (response.status, response.mimetype))


def _final(peer: HttpPeer) -> Response | None:
    """A refusal or a preflight's answer stands, whatever the app's hooks then do.

    One of them may well raise, because the hook before the request that it relies on never ran.
    """
    ours = peer.response
    return ours if ours and (ours.status_code >= 400 or ours.status_code == 204) else None


def _refuse_exception(error: Exception) -> Any:
    found = _own_call(request.environ)
    if found is None:
        raise error
    call, peer = found
    call.failure = call.failure or getattr(error, "original_exception", None) or error
    # From whoever read the body first, which may be one of the app's hooks.
    if isinstance(error, RequestEntityTooLarge) and is_over_limit(call):
        error = over_limit(call)
    response = _final(peer) or refuse(call, turned_away(call, error))
    # A hook that raised once will raise again, ahead of our last word.
    if "HTTP_ORIGIN" in peer.environ:
        allow_origin(peer, response)
    return response


def _close_stream(error: BaseException | None) -> None:
    """A stream that never reached the server, because something after the view raised."""
    found = _own_call(request.environ)
    if found and not found[1].release:
        found[1].end_stream()


def _forget(error: BaseException | None) -> None:
    """The call and its environ refer to each other, which would keep a large body in memory."""
    environ = request.environ
    if _own_call(environ):
        del environ[CALL]
