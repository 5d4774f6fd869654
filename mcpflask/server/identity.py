"""Who is calling."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from ..wire.errors import Refusal
from .call import Call

# RFC 6749's alphabet, which also keeps a scope safe inside a quoted header value.
SCOPE = re.compile(r"[!#-\[\]-~]+")

Scopes = str | Iterable[str]


def _split(scopes: Scopes) -> frozenset[str]:
    return frozenset(scopes.split() if isinstance(scopes, str) else scopes)


def read_scopes(scopes: Scopes) -> frozenset[str]:
    found = _split(scopes)
    for scope in found:
        if not isinstance(scope, str) or not SCOPE.fullmatch(scope):
            raise ValueError(f"{scope!r} is no scope. Use ASCII without spaces or quotes.")
    return found


@dataclass(frozen=True, init=False)
class Identity:
    """A caller: `Identity(user.id, scopes=["incidents:read"])`.

    `subject` is kept as a string, and `expires_at` as seconds since the epoch.
    """

    subject: str
    scopes: frozenset[str]
    client_id: str | None
    expires_at: float | None
    claims: Mapping[str, Any] = field(repr=False, hash=False)

    def __init__(
        self,
        subject: object,
        *,
        scopes: Scopes = (),
        client_id: str | None = None,
        expires_at: float | datetime | None = None,
        claims: Mapping[str, Any] | None = None,
    ) -> None:
        if subject is None or subject == "":
            raise ValueError("An Identity needs a subject. For an unknown caller, return None.")
        if isinstance(expires_at, datetime):
            expires_at = expires_at.replace(tzinfo=expires_at.tzinfo or timezone.utc).timestamp()
        vars(self).update(
            subject=str(subject),
            scopes=_split(scopes),
            client_id=client_id,
            expires_at=expires_at,
            claims=claims or {},
        )


def authenticate(call: Call) -> None:
    """Set `call.identity`, or refuse. A server with no way to authenticate has no identities."""
    server, peer = call.server, call.peer
    own = server.catalog.authenticate
    if own is None and peer.oauth is None:
        return
    identity = None
    # A JWT that the issuer does not vouch for gets no second chance.
    if peer.oauth and peer.token and (own is None or peer.token.count(".") == 2):
        identity = peer.oauth(peer.token)
    elif own:
        identity = server.app.ensure_sync(own)(peer.token)
    if identity is None:
        cause = "The token is not valid." if peer.token else "Authentication is required."
        raise Refusal(401, f"{cause} {peer.token_advice}")
    if not isinstance(identity, Identity):
        raise TypeError(f"@authenticate must return an Identity or None, not a {type(identity)}.")
    if identity.expires_at is not None and identity.expires_at <= time.time():
        raise Refusal(401, "The token has expired. Get a new one.")
    if implied := server.settings.implied_scopes:
        scopes = identity.scopes.union(*(implied.get(scope, ()) for scope in identity.scopes))
        identity = Identity(**{**vars(identity), "scopes": scopes})
    call.identity = identity
