"""Bearer tokens: reading one, having it checked, and challenging for one."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from ..server.binding import Server
from ..server.call import Call
from ..server.identity import Identity
from ..wire.errors import Refusal
from .metadata import metadata_url

_verifiers: WeakKeyDictionary[Server, Callable[[str], Identity]] = WeakKeyDictionary()


def bearer_token(environ: dict[str, Any]) -> str | None:
    scheme, _, token = environ.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    return (token.strip() or None) if scheme.lower() == "bearer" else None


def verifier(server: Server) -> Callable[[str], Identity]:
    """Made on the first request, so that its lock is of the worker's own kind."""
    if server not in _verifiers:
        from .oauth import Issuer

        issuer, resource = server.settings.oauth_issuer, server.settings.oauth_resource
        _verifiers.setdefault(
            server, Issuer(issuer or "", resource or "", server.app.logger).verify
        )
    return _verifiers[server]


def challenge(call: Call, refusal: Refusal) -> dict[str, str]:
    settings = call.server.settings
    needed = refusal.data.get("requiredScopes") if refusal.data else None
    if refusal.status != 401 and not needed:
        return {}
    fields = {
        "error": "insufficient_scope" if needed else call.peer.token and "invalid_token",
        "scope": " ".join(needed or sorted(settings.oauth_scopes)),
        "resource_metadata": settings.oauth_resource and metadata_url(settings.oauth_resource),
    }
    text = ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
    return {"WWW-Authenticate": "Bearer " + (text or 'realm="mcp"')}
