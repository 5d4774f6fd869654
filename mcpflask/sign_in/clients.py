"""A client, and reading one from a registration or from its metadata document."""

import hmac
import re
import secrets
import time
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc6749 import ClientMixin, InvalidClientError

from ..public_fetch import FetchError, fetch
from ..wire.codec import MAX_DEPTH, Json, drop_none, is_deeper_than
from .tables import CLIENT_SECRET, hash_secret, new_secret
from .urls import MAX_URL_LENGTH, is_loopback, is_redirect_uri, redirect_matches

AUTH_METHODS = ["client_secret_basic", "client_secret_post", "none"]
GRANT_TYPES = ["authorization_code", "refresh_token"]
MAX_METADATA_BYTES = 16 * 1024
MAX_REDIRECT_URIS = 20
MAX_NAME_LENGTH = 80
# Persian and the scripts of India spell with these, and they reorder nothing.
JOINERS = "\u200c\u200d"
# Letters and symbols that draw nothing.
FILLERS = "\u115f\u1160\u2800\u3164\uffa0"
FETCH_SECONDS = 5.0
DEFAULT_CACHE_SECONDS = 300
MAX_CACHE_SECONDS = 24 * 3600
REDIRECT_RULE = (
    f"A redirect URI must be HTTPS or loopback, in up to {MAX_URL_LENGTH} characters of ASCII, "
    "with no fragment or userinfo, and no query parameter named code, state, iss or error."
)


class DocumentWithheld(InvalidClientError):
    """The site of a metadata document is down or turns this server away, as a bot filter does."""


@dataclass(frozen=True)
class Client(ClientMixin):
    """A client as Authlib asks for it. Its `id` is a URL if it has a metadata document."""

    id: str
    name: str
    redirect_uris: Sequence[str]
    secret_hash: str | None = None
    fresh_until: float = 0

    def get_default_redirect_uri(self) -> str | None:
        return None if self.redirect_uris[1:] else self.redirect_uris[0]

    def get_allowed_scope(self, scope: str | None) -> str:
        # The user limits the scopes. What a client registered would stop it from stepping up.
        return scope or ""

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return any(redirect_matches(redirect_uri, one) for one in self.redirect_uris)

    def check_client_secret(self, client_secret: str) -> bool:
        return hmac.compare_digest(hash_secret(client_secret), self.secret_hash or "")

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        # Clients register one way to send their secret, and then use the other.
        return (method == "none") == (self.secret_hash is None)

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in GRANT_TYPES


class Metadata(msgspec.Struct):
    """The fields of RFC 7591 that we read."""

    redirect_uris: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_REDIRECT_URIS)]
    client_id: str | None = None
    client_name: str | None = None
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None


def read_registration(body: bytes) -> tuple[Client, Json]:
    """Return the client that a dynamic registration asks for, and the answer to it."""
    metadata = _read_metadata(body)
    method = metadata.token_endpoint_auth_method or "client_secret_basic"
    if method not in AUTH_METHODS:
        raise _invalid(f"token_endpoint_auth_method must be one of {', '.join(AUTH_METHODS)}.")
    secret = None if method == "none" else new_secret(CLIENT_SECRET)
    name = readable_name(metadata.client_name or "", metadata.redirect_uris[0])
    client = Client(
        secrets.token_hex(16), name, metadata.redirect_uris, secret and hash_secret(secret)
    )
    answer = {
        "client_id": client.id,
        "client_secret": secret,
        "client_secret_expires_at": 0 if secret else None,
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
    }
    return client, drop_none(answer)


def fetch_client(url: str) -> Client:
    """Return the client that the Client ID Metadata Document at `url` describes."""
    headers = {"Accept": "application/json"}
    try:
        fetched = fetch(url, headers=headers, timeout=FETCH_SECONDS, max_bytes=MAX_METADATA_BYTES)
    except FetchError as error:
        cause = f"The client's metadata document cannot be fetched. {error}"
        raise InvalidClientError(cause) from error.__cause__
    if (status := fetched.status) != 200:
        withheld = status in (401, 403, 429) or status >= 500
        raise (DocumentWithheld if withheld else InvalidClientError)(
            f"The client's metadata document answers with status {status}. "
            "It must answer with 200, and no redirect is followed."
        )
    if fetched.is_cut:
        raise _invalid(f"The client's metadata is over the limit of {MAX_METADATA_BYTES} bytes.")
    metadata = _read_metadata(fetched.body)
    if metadata.client_id != url:
        raise _invalid("The client_id in the client's metadata must be the document's own URL.")
    if metadata.client_name is None:
        raise _invalid("The client's metadata must have a client_name.")
    method = metadata.token_endpoint_auth_method or "none"
    methods = [method, *(metadata.token_endpoint_auth_methods_supported or ())]
    if metadata.client_secret or method.startswith("client_secret") or "none" not in methods:
        raise _invalid(
            "A metadata document must have no secret, and the token_endpoint_auth_method 'none'."
        )
    fresh_until = time.time() + _fresh_seconds(fetched.headers.get("Cache-Control", "").lower())
    name = readable_name(metadata.client_name, url)
    return Client(url, name, metadata.redirect_uris, None, fresh_until)


def unchecked_client(url: str, redirect_uri: str) -> Client | None:
    """Return a client whose document is withheld, if the code goes to its site or this device."""
    host = urlsplit(url).hostname or ""
    if is_redirect_uri(redirect_uri) and (
        is_loopback(redirect_uri) or urlsplit(redirect_uri).netloc == urlsplit(url).netloc
    ):
        return Client(url, host, [redirect_uri])
    return None


def _fresh_seconds(cache_control: str) -> int:
    if "no-store" in cache_control or "no-cache" in cache_control:
        return 0
    max_age = re.search(r"max-age=(\d{0,9})", cache_control)
    return min(int(max_age[1] or 0), MAX_CACHE_SECONDS) if max_age else DEFAULT_CACHE_SECONDS


def _read_metadata(body: bytes) -> Metadata:
    if is_deeper_than(body, MAX_DEPTH):
        raise _invalid(f"The client's metadata is nested more than {MAX_DEPTH} levels deep.")
    try:
        metadata = msgspec.json.decode(body, type=Metadata)
    # The message names only our own fields, so it is in OAuth's alphabet.
    except msgspec.ValidationError as error:
        raise _invalid(f"The client's metadata is not valid: {error}.") from None
    except (msgspec.DecodeError, UnicodeError):
        raise _invalid("The client's metadata must be a JSON object in UTF-8.") from None
    # A client lists the addresses for every server, and only others may allow some of them.
    metadata.redirect_uris = list(filter(is_redirect_uri, metadata.redirect_uris))
    if not metadata.redirect_uris:
        raise OAuth2Error(REDIRECT_RULE, error="invalid_redirect_uri")
    return metadata


def readable_name(name: str, url: str) -> str:
    """Return `name` as one short line that cannot reorder a page, or if blank the host of `url`."""
    kept = "".join(
        char
        for char in " ".join(name.split())
        if char in JOINERS
        or (unicodedata.category(char) not in ("Cc", "Cf") and char not in FILLERS)
    ).strip()
    if not any(unicodedata.category(char)[0] in "LNPS" for char in kept[:MAX_NAME_LENGTH]):
        kept = urlsplit(url).hostname or ""
    return kept if len(kept) <= MAX_NAME_LENGTH else f"{kept[: MAX_NAME_LENGTH - 1]}…"


def _invalid(description: str) -> OAuth2Error:
    return OAuth2Error(description, error="invalid_client_metadata")
