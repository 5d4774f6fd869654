"""Who is calling."""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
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
        scopes: Scopes | None = (),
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
            scopes=_split(scopes or ()),
            client_id=client_id,
            expires_at=None if expires_at is None else float(expires_at),
            claims=claims or {},
        )


def _is_for_oauth(call: Call) -> bool:
    """A JWT that the issuer does not vouch for gets no second chance."""
    token = call.peer.token
    has_own = call.server.catalog.authenticate is not None
    return bool(call.peer.oauth and token and (not has_own or token.count(".") == 2))


def identity_so_far(call: Call) -> Identity | None:
    """The app's hooks run ahead of authentication, and may load their user from an OAuth token."""
    if call.identity is None and _is_for_oauth(call):
        # The refusal comes in its turn, and not out of a hook or a teardown function.
        with suppress(Refusal):
            authenticate(call)
    return call.identity


def authenticate(call: Call) -> None:
    """Set `call.identity`, or refuse. A server with no way to authenticate has no identities."""
    server, peer = call.server, call.peer
    own = server.catalog.authenticate
    if call.identity or (own is None and peer.oauth is None):
        return
    identity = None
    if peer.oauth and peer.token and _is_for_oauth(call):
        identity = peer.oauth(peer.token)
    elif own:
        identity = server.app.ensure_sync(own)(peer.token)
    if not identity:
        cause = "The token is not valid." if peer.token else "Authentication is required."
        raise Refusal(401, f"{cause} {peer.token_advice}")
    if not isinstance(identity, Identity):
        raise TypeError(f"@authenticate must return an Identity or None, not a {type(identity)}.")
    if identity.expires_at is not None and not identity.expires_at > time.time():
        raise Refusal(401, "The token has expired. Get a new one.")
    if implied := server.settings.implied_scopes:
        scopes = identity.scopes.union(*(implied.get(scope, ()) for scope in identity.scopes))
        identity = copy(identity)
        vars(identity)["scopes"] = scopes
    call.identity = identity
