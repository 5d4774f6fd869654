"""An outside OAuth issuer: checking its access tokens against the keys that it publishes."""

import json
import logging
import math
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import jwt
from jwt.algorithms import OKPAlgorithm
from jwt.utils import base64url_decode

from ..config import Settings
from ..identity import Identity, split_scopes
from ..wire.codec import MAX_DEPTH, TOO_DEEP, Json, decode, is_deeper_than
from ..wire.errors import HTTPProtocolError, retry_later

# RFC 9864's name for EdDSA on that curve. A key may have either.
ALIASES = {"Ed25519": "EdDSA"}
# Public-key algorithms only: with a shared secret, a published key would sign tokens too.
ALGORITHMS = [
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    *("EdDSA", *ALIASES),
]
# For an issuer whose clock is ahead of ours. Expiry gets none: every identity's is checked later.
LEEWAY_SECONDS = 30
CLIENT_CLAIMS = ("client_id", "azp", "cid", "appid")
# The ways in which issuers say that a token is an access token, or say nothing of its use.
ACCESS_TYPE = re.compile(
    r"(application/)?(jw[st]|jose|bearer|access([ _-]?token)?|(\w+-)*at(\+jwt)?)", re.IGNORECASE
)
MALFORMED = (jwt.PyJWTError, IndexError, OverflowError, TypeError, ValueError)
# Keys are fetched again after the first time, and used until the second if that fails.
KEYS_SECONDS = 300
STALE_SECONDS = 3600
TIMEOUT_SECONDS = 3
MAX_DOCUMENT_BYTES = 1024 * 1024
# Any caller can make up a key id, so fetches are few within any one window.
FETCHES, WINDOW_SECONDS = 5, 10

with suppress(ValueError):
    jwt.register_algorithm("Ed25519", OKPAlgorithm())


class OutsideIssuer:
    """Checks the tokens of the issuer that `settings` names."""

    def __init__(self, settings: Settings, logger: logging.Logger) -> None:
        self._url = str(settings.oauth_issuer)
        self._audience = settings.oauth_audience or (str(settings.oauth_resource),)
        self._scope_claims = settings.oauth_scope_claims
        self._keys = KeySet(self._url, logger)

    def is_issuer_of(self, token: str) -> bool:
        """Whether `token` names our issuer. It may still be forged, or damaged elsewhere."""
        with suppress(*MALFORMED):
            return bool(_read_part(token, 1).get("iss") == self._url)
        return False

    def verify(self, token: str) -> Identity:
        """Return the identity in `token`, or raise HTTPProtocolError."""
        try:
            claims = self._decode(token)
            held = [split_scopes(claims.get(name) or ()) for name in self._scope_claims]
            return Identity(
                claims["sub"],
                scopes=frozenset().union(*held),
                client_id=next(filter(None, map(claims.get, CLIENT_CLAIMS)), None),
                expires_at=float(claims["exp"]),
                claims=claims,
            )
        except MALFORMED as error:
            cause = str(error) if isinstance(error, jwt.InvalidTokenError) else "it is malformed"
            message = f"The token is not valid: {cause[:300]}. Get a new one."
            raise HTTPProtocolError(401, message) from None

    def _decode(self, token: str) -> Json:
        """Return the claims of `token`. What needs no key is checked first, to spare a fetch."""
        header, claims = _read_part(token, 0), _read_part(token, 1)
        if header.get("alg") not in ALGORITHMS:
            raise jwt.InvalidAlgorithmError("its algorithm is not allowed")
        if claims.get("iss") != self._url:
            raise jwt.InvalidIssuerError(f"its issuer is {claims.get('iss')!r}, not {self._url!r}")
        for use in (header.get("typ"), claims.get("typ"), claims.get("token_use")):
            if use is not None and not ACCESS_TYPE.fullmatch(str(use)):
                raise jwt.InvalidTokenError(f"it is no access token, but of the type {use!r}")
        algorithm = ALIASES.get(header["alg"], str(header["alg"]))
        for key in self._keys.candidates(header.get("kid")):
            meant = str(key.get("alg", algorithm))
            if ALIASES.get(meant, meant) != algorithm:
                continue
            # A token that names no key is tried against each.
            with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
                return jwt.decode(
                    token,
                    jwt.PyJWK({**key, "alg": algorithm}, algorithm).key,
                    algorithms=ALGORITHMS,
                    audience=self._audience,
                    issuer=self._url,
                    leeway=LEEWAY_SECONDS,
                    options={"require": ["exp", "iss", "aud", "sub"]},
                )
        raise jwt.InvalidSignatureError("no key of the issuer signed it")


def _read_part(token: str, index: int) -> Json:
    """Return a token's header or payload, unverified. PyJWT would parse it however deep it is."""
    data = base64url_decode(token.split(".")[index])
    if is_deeper_than(data, MAX_DEPTH):
        raise ValueError(TOO_DEEP)
    # Not `decode`, which refuses a name that the issuer has cut in the middle of an emoji.
    return dict(json.loads(data.decode()))


class KeySet:
    """The public keys of the issuer at `url`, which one thread at a time fetches.

    PyJWT's own client has callers wait for each refresh, and keeps no key through an outage.
    """

    def __init__(self, url: str, logger: logging.Logger) -> None:
        self._url = url
        self._logger = logger
        self._keys: list[Json] = []
        self._fetched_at = -math.inf
        self._has_failed = False
        self._lock = threading.Lock()
        self._fetcher = threading.Thread()
        self._fetches = deque([-math.inf] * FETCHES, maxlen=FETCHES)

    def candidates(self, key_id: Any) -> Iterator[Json]:
        """Yield the signing keys with this id, or all if it is None. Raise 503 if that fails.

        If the caller goes on past the known ones, they are fetched again: a new key may have
        an old id, or none.
        """
        tried = self._keys
        if KEYS_SECONDS <= time.monotonic() - self._fetched_at < STALE_SECONDS:
            self._start_refresh()
        yield from self._known(key_id)
        # Another caller's fetch may have ended meanwhile.
        if self._keys is tried:
            fetcher = self._start_refresh()
            # It asks for the metadata, and then for the keys.
            fetcher.join(2 * TIMEOUT_SECONDS)
            if self._has_failed or fetcher.is_alive():
                raise retry_later(503, "The token's issuer cannot be reached. Retry shortly.")
        yield from self._known(key_id)

    def _known(self, key_id: Any) -> list[Json]:
        usable = self._keys if time.monotonic() - self._fetched_at < STALE_SECONDS else ()
        return [key for key in usable if key_id in (None, key.get("kid"))]

    def _start_refresh(self) -> threading.Thread:
        """Start a fetch, unless one is running or there were too many. Return the latest one."""
        with self._lock:
            now = time.monotonic()
            if not self._fetcher.is_alive() and now - self._fetches[0] >= WINDOW_SECONDS:
                self._fetches.append(now)
                self._fetcher = threading.Thread(target=self._refresh, daemon=True)
                self._fetcher.start()
            return self._fetcher

    def _refresh(self) -> None:
        try:
            published = _fetch(self._find_keys_url())["keys"]
            keys = [key for key in published if key.get("use", "sig") == "sig"]
            # In this order, since a caller takes new keys for a sign that all is set.
            self._fetched_at, self._has_failed, self._keys = time.monotonic(), False, keys
        except Exception as error:
            self._logger.error("Cannot get the keys of the OAuth issuer %s: %r", self._url, error)
            self._has_failed = True

    def _find_keys_url(self) -> str:
        """Return `jwks_uri` from RFC 8414's metadata, or else from OpenID Connect's."""
        url = urlsplit(self._url)
        origin, path = f"{url.scheme}://{url.netloc}", url.path.rstrip("/")
        addresses = (
            f"{origin}/.well-known/oauth-authorization-server{path}",
            f"{origin}/.well-known/openid-configuration{path}",
            f"{origin}{path}/.well-known/openid-configuration",
        )
        faults = []
        for address in dict.fromkeys(addresses):
            try:
                metadata = _fetch(address)
                if (named := metadata.get("issuer")) != self._url:
                    raise ValueError(f"it names the issuer {named!r}, which must be set exactly")
                keys_url = str(metadata.get("jwks_uri"))
                if urlsplit(keys_url).scheme not in ("https", url.scheme):
                    raise ValueError("it has no https jwks_uri")
                return keys_url
            except (TypeError, ValueError) as error:
                faults.append(f"{address}: {error}")
        raise LookupError("; ".join(faults))


class NoRedirects(HTTPRedirectHandler):
    """Follows no redirect. One hop over plain HTTP would let anyone choose the keys."""

    def redirect_request(self, *details: Any, **more: Any) -> None:
        return None


def _fetch(url: str) -> Json:
    """Return a JSON object. Unlike a stranger's URL, this one may be private or need a proxy."""
    request = Request(url, headers={"Accept": "application/json", "User-Agent": "mcpflask"})
    try:
        with build_opener(NoRedirects).open(request, timeout=TIMEOUT_SECONDS) as response:
            return dict(decode(response.read(MAX_DOCUMENT_BYTES)))
    except HTTPError as error:
        error.close()
        raise ValueError(f"it answers with status {error.code}") from None
