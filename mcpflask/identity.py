"""Who is calling."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

# RFC 6749's alphabet, which also keeps a scope safe inside a quoted header value.
SCOPE = re.compile(r"[!#-\[\]-~]+")

Scopes = str | Iterable[str]


def split_scopes(scopes: Scopes) -> frozenset[str]:
    """Return the scopes of a list or a spaced string, unchecked."""
    return frozenset(scopes.split() if isinstance(scopes, str) else scopes)


def read_scopes(scopes: Scopes) -> frozenset[str]:
    """Return the scopes of a list or a spaced string, and refuse any that OAuth forbids."""
    found = split_scopes(scopes)
    for scope in found:
        if not isinstance(scope, str) or not SCOPE.fullmatch(scope):
            raise ValueError(f"{scope!r} is no scope. Use ASCII without spaces or quotes.")
    return found


@dataclass(frozen=True, init=False)
class Identity:
    """A caller, as `@mcp.authenticate` returns it: `Identity(user.id, scopes=["notes:read"])`.

    Handlers find it in `current_call.identity`.

    Args:
        subject: Who is calling, such as a user's id. It is kept as a string. With Flask-Login,
            `current_user` is the user whose id it is. Give a numeric id as an int: digits in a
            string may be a name that someone chose, and are never looked up.
        scopes: What the caller may do, as a list or a spaced string.
        client_id: The program that calls for the subject.
        expires_at: When the identity stops being accepted, as seconds since the epoch or a
            datetime. One with no zone is taken as UTC.
        claims: Anything else that handlers should know of the caller.
    """

    subject: str
    """Who is calling, such as a user's id."""
    scopes: frozenset[str]
    """What the caller may do. A handler's `scopes=` must all be among them."""
    client_id: str | None
    """The program that calls for the subject, if it is known."""
    expires_at: float | None
    """When the identity stops being accepted, in seconds since the epoch, or None for never."""
    claims: Mapping[str, Any] = field(repr=False, hash=False)
    """Anything else that is known of the caller, such as an OAuth token's claims."""
    # Whether the subject was given as an int, which no name that a user chose can be.
    _is_number: bool = field(repr=False, compare=False)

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
            scopes=split_scopes(scopes or ()),
            client_id=client_id,
            expires_at=None if expires_at is None else float(expires_at),
            claims=claims or {},
            _is_number=type(subject) is int,
        )


def has_expired(identity: Identity) -> bool:
    """Whether `identity` is past its `expires_at`."""
    return identity.expires_at is not None and not identity.expires_at > time.time()
