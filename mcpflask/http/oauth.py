"""The endpoint as an OAuth resource: its challenge, and where it says to get a token."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from flask import Flask, Response

from ..app_state import AppState, Issuer, get_app_states
from ..config import OFFLINE_ACCESS
from ..identity import SCOPE, Identity
from ..wire.codec import Json, drop_none, encode
from ..wire.errors import HTTPProtocolError
from .transport import HTTPContext

WELL_KNOWN = "/.well-known/oauth-"
METADATA_METHODS = ("GET", "HEAD", "OPTIONS")
METADATA_HEADERS = {
    # It is public, and a browser-based client must read it before it has any standing.
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "*",
    "Cache-Control": "public, max-age=3600",
}


def make_issuer(app_state: AppState) -> Issuer:
    """Return what checks the tokens of the outside issuer that the config names."""
    from .issuer import OutsideIssuer

    return OutsideIssuer(app_state.settings, app_state.app.logger)


def challenge_headers(context: HTTPContext, error: HTTPProtocolError) -> dict[str, str]:
    """Return the WWW-Authenticate header for a missing token or scope, if that is the error."""
    settings = context.app_state.settings
    needed = error.data.get("requiredScopes") if error.data else None
    if error.status != 401 and not needed:
        return {}
    # Some clients ask for just these, and would lose the scopes that they have.
    scopes = {*needed, *_granted_scopes(context.identity)} if needed else settings.oauth_scopes
    fields = {
        "error": "insufficient_scope" if needed else context.transport.token and "invalid_token",
        "scope": " ".join(sorted({*scopes} - {OFFLINE_ACCESS})),
        "resource_metadata": settings.oauth_resource and metadata_url(settings.oauth_resource),
    }
    text = ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
    return {"WWW-Authenticate": "Bearer " + (text or 'realm="mcp"')}


def _granted_scopes(identity: Identity | None) -> list[str]:
    """Return the scopes that a client can ask for again: not roles, and not implied ones."""
    claim = identity and (identity.claims.get("scope") or identity.claims.get("scp"))
    granted = claim.split() if isinstance(claim, str) else claim or ()
    return [scope for scope in granted if isinstance(scope, str) and SCOPE.fullmatch(scope)]


def metadata_url(resource: str, kind: str = "protected-resource") -> str:
    """Return the URL of a resource's metadata, which RFC 9728 puts between its host and path."""
    url = urlsplit(resource)
    return url._replace(path=WELL_KNOWN + kind + ("" if url.path == "/" else url.path)).geturl()


def serve_metadata(app: Flask) -> None:
    """Wrap the app in middleware that serves the OAuth metadata of each of its servers.

    As a view it would meet hooks that ask for a login, or that fail where others never ran.
    """
    inner = app.wsgi_app

    def wsgi_app(environ: dict[str, Any], start_response: Any) -> Any:
        path = environ.get("PATH_INFO", "").rstrip("/")
        # Under a mount prefix, a proxy may or may not count that prefix in.
        whole = environ.get("SCRIPT_NAME", "") + path
        if WELL_KNOWN in whole and environ["REQUEST_METHOD"] in METADATA_METHODS:
            for url, document in _documents(app):
                if unquote(urlsplit(url).path, "latin-1").rstrip("/") in (path, whole):
                    response = Response(encode(document), 200, METADATA_HEADERS, "application/json")
                    return response(environ, start_response)
        return inner(environ, start_response)

    app.wsgi_app = wsgi_app  # type: ignore[method-assign]


def _documents(app: Flask) -> Iterator[tuple[str, Json]]:
    """Yield the metadata of each resource and of its sign-in, each after its URL."""
    for app_state in get_app_states(app).values():
        settings = app_state.settings
        if not (resource := settings.oauth_resource) or app_state.oauth_fault:
            continue
        document = {
            "resource": resource,
            "authorization_servers": [settings.oauth_issuer or resource],
            "scopes_supported": sorted(settings.oauth_scopes) or None,
            "bearer_methods_supported": ["header"],
            "resource_name": app_state.info.get("title") or app_state.name,
        }
        yield metadata_url(resource), drop_none(document)
        if app_state.sign_in:
            yield metadata_url(resource, "authorization-server"), app_state.sign_in.metadata()
