"""Adding sign-in to an app: its routes, and its hooks around the app's own."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from flask import Blueprint, Response, request, session, url_for
from flask.typing import ResponseReturnValue

from ..app_state import AppState
from ..flask_compat import add_outermost_hooks, limit_body
from .clients import MAX_METADATA_BYTES
from .endpoints import ENDPOINTS, serve_endpoint
from .pages import PAGES, protect_page, serve_page
from .state import SignIn

# How long a user may take to log in, and still be led back to the consent page.
RETURN_SECONDS = 600
URL_SAFE = "%&+="
# In the environ of a request to one of ENDPOINTS that has reached its view.
SERVED_KEY = "mcpflask.sign_in.served"


def add_sign_in(app_state: AppState, function: Callable[[], Any]) -> None:
    """Make the app an authorization server for this endpoint."""
    app = app_state.app
    rule = next(app.url_map.iter_rules(app_state.endpoint))
    if rule.arguments:
        raise ValueError(
            f"@mcp.sign_in serves one public URL, but the endpoint {rule.rule} has variables. "
            "Give it a fixed path."
        )
    sign_in = SignIn(app_state, function)
    # Not the endpoint's blueprint, whose error handlers answer in JSON-RPC.
    blueprint = Blueprint(
        f"{app_state.blueprint.replace('.', '_')}_oauth",
        __name__,
        static_folder="static",
        static_url_path="/static",
        template_folder="templates",
        url_prefix=f"{app_state.path.rstrip('/')}/oauth",
        subdomain=rule.subdomain or None,
    )

    def page() -> ResponseReturnValue:
        return serve_page(sign_in, _view_name())

    def endpoint() -> Response:
        request.environ[SERVED_KEY] = True
        return serve_endpoint(sign_in, _view_name())

    for name in PAGES:
        blueprint.add_url_rule(f"/{name}", name, page, methods=["GET", "POST"])
    for name in ENDPOINTS:
        blueprint.add_url_rule(f"/{name}", name, endpoint, methods=["POST", "OPTIONS"])
    app.register_blueprint(blueprint)
    _add_hooks(sign_in, blueprint)
    app_state.sign_in = sign_in


def _view_name() -> str:
    return (request.endpoint or "").rpartition(".")[2]


def _add_hooks(sign_in: SignIn, blueprint: Blueprint) -> None:
    app = sign_in.app_state.app
    pages = {f"{blueprint.name}.{name}" for name in PAGES}
    endpoints = {f"{blueprint.name}.{name}" for name in ENDPOINTS}

    def before(endpoint: str | None, values: Any) -> None:
        if endpoint in pages or endpoint in endpoints:
            # A chunked body is cut short at the limit without a word, so one byte more is let in.
            limit_body(request, MAX_METADATA_BYTES + 1)
        # The endpoints take no cookie.
        if endpoint in endpoints and (csrf := app.extensions.get("csrf")):
            csrf.exempt(blueprint)
        # A page's form has a token of its own, and lacks any that the app's login wants in a POST.
        if endpoint in pages and request.method == "POST":
            request.method = "GET"

    def after(response: Response) -> Response:
        endpoint = request.endpoint
        if endpoint in pages:
            protect_page(response)
        elif endpoint in endpoints and SERVED_KEY not in request.environ and _is_gate(response):
            return serve_endpoint(sign_in, _view_name())
        if response.status_code in (301, 302, 303) or endpoint in pages:
            _return_after_login(sign_in, f"{blueprint.name}.authorize", response)
        return response

    add_outermost_hooks(app, before, after)


def _return_after_login(sign_in: SignIn, authorize: str, response: Response) -> None:
    """Lead a user back to the consent page from a login page that ignores its `next`.

    The request's query waits in a cookie named as the endpoint is: a login may clear the session.
    """
    query, target = request.cookies.get(authorize), response.location
    if request.endpoint != authorize:
        is_astray = query and target and session.modified and url_for(authorize) not in target
        if is_astray and sign_in.logins.is_logged_in():
            response.location = f"{url_for(authorize)}?{quote(query or '', URL_SAFE)}"
            response.delete_cookie(authorize)
    elif target and request.environ["REQUEST_METHOD"] == "GET":
        query = quote(request.query_string, URL_SAFE)
        response.set_cookie(
            authorize,
            query,
            RETURN_SECONDS,
            secure=request.is_secure,
            httponly=True,
            samesite="Lax",
        )
    elif query:
        response.delete_cookie(authorize)


def _is_gate(response: Response) -> bool:
    """Whether one of the app's hooks asks for a login, which a client cannot have yet.

    Its other refusals stand, such as a rate limit, a list of addresses or a maintenance page.
    """
    if 300 <= response.status_code < 400:
        # One to the same path asks for HTTPS or for another host.
        path = unquote(urlsplit(response.location or "").path)
        return not path.endswith(request.path)
    return response.status_code == 401
