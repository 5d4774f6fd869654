"""The endpoints that a client calls by itself: token, revocation and registration."""

import math
import time
from contextlib import suppress
from ipaddress import IPv6Address, IPv6Network

from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc6749 import InvalidGrantError, InvalidRequestError
from flask import Response, current_app, request
from werkzeug.exceptions import RequestEntityTooLarge

from ..wire.codec import Json, encode
from ..wire.errors import HTTPProtocolError
from .clients import AUTH_METHODS, MAX_METADATA_BYTES, read_registration
from .protocol import Request
from .state import SignIn
from .store import Grant
from .tables import ACCESS_TOKEN, REFRESH_TOKEN, new_secret

HEADERS = {
    # No cookie counts here, so a client that runs in any page may call.
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "Authorization, *",
    "Cache-Control": "no-store",
    "Pragma": "no-cache",
}


def token(sign_in: SignIn) -> Response:
    """Exchange a code or a refresh token for new tokens."""
    asked = _read_form(sign_in)
    if asked.payload.grant_type == "refresh_token":
        grant = _find_token(sign_in, asked, "refresh_token")
        refresh_token = asked.form["refresh_token"]
        if grant is None or not refresh_token.startswith(REFRESH_TOKEN):
            raise InvalidGrantError("The refresh token is unknown or was revoked. Sign in again.")
        wanted = asked.form.get("scope", "")
    else:
        sign_in.oauth.get_token_grant(asked).validate_token_request()
        grant, refresh_token, wanted = asked.authorization_code.row, None, ""
    tokens = _new_tokens(sign_in, grant, wanted)
    if sign_in.store.add_tokens(grant.id, tokens, refresh_token):
        return _json(200, tokens)
    # A thief may hold either the spent one or its successor.
    sign_in.end_grants(id=grant.id)
    kind = "refresh token" if refresh_token else "code"
    message = "An MCP sign-in of %r by client %r was ended: its %s was replayed or has expired."
    current_app.logger.warning(message, grant.subject, grant.client_id, kind)
    raise InvalidGrantError(f"The {kind} has expired or has been used. Sign in again.")


def _new_tokens(sign_in: SignIn, grant: Grant, wanted: str) -> Json:
    """Return the body of a token response, with no scope that the user has lost."""
    settings = sign_in.app_state.settings
    held, granted = sign_in.identity_of(grant).scopes, frozenset(grant.scope.split())
    # Hosts repeat the scopes that they first asked for, not those that they were given.
    granted = granted.intersection(wanted.split()) or granted
    kept = granted & held
    # A user who has lost a scope may still hold what it implies.
    kept |= (settings.with_implied(granted) & held) - settings.with_implied(kept)
    seconds = min(settings.sign_in_token_ttl, grant.expires_at - time.time())
    return {
        "token_type": "Bearer",
        "access_token": new_secret(ACCESS_TOKEN),
        "refresh_token": new_secret(REFRESH_TOKEN),
        "expires_in": max(1, math.floor(seconds)),
        "scope": " ".join(sorted(kept)),
    }


def revoke(sign_in: SignIn) -> Response:
    """End the grant of either kind of token (RFC 7009)."""
    if grant := _find_token(sign_in, _read_form(sign_in), "token"):
        sign_in.end_grants(id=grant.id)
    return _json(200, {})


def _find_token(sign_in: SignIn, asked: Request, name: str) -> Grant | None:
    """Authenticate the client, and return the grant of its token in the parameter `name`."""
    client = sign_in.oauth.authenticate_client(asked, AUTH_METHODS)
    if name not in asked.form:
        raise InvalidRequestError(f"Send the parameter {name}.")
    grant = sign_in.store.find_token(asked.form[name])
    if grant and grant.client_id != client.id:
        raise InvalidGrantError("The token is another client's.")
    return grant


def register(sign_in: SignIn) -> Response:
    """Register a client (RFC 7591)."""
    sign_in.count_new_client(f"at {_network(request.remote_addr)}")
    client, answer = read_registration(_read_body())
    sign_in.store.save_client(client)
    return _json(201, answer)


ENDPOINTS = {"token": token, "revoke": revoke, "register": register}


def serve_endpoint(sign_in: SignIn, name: str) -> Response:
    """Run one of ENDPOINTS, and answer its failures in OAuth's JSON."""
    try:
        if fault := sign_in.fault:
            raise OAuth2Error(fault, status_code=500, error="server_error")
        response = Response(status=204) if request.method == "OPTIONS" else ENDPOINTS[name](sign_in)
    except OAuth2Error as error:
        response = _json(error.status_code, dict(error.get_body()))
        response.headers.update(error.get_headers())
    except RequestEntityTooLarge:
        cause = f"The body is over the limit of {MAX_METADATA_BYTES} bytes."
        response = _json(413, {"error": "invalid_request", "error_description": cause})
    except HTTPProtocolError as error:
        status, code = error.status, "temporarily_unavailable"
        # It is the grant's user who was refused, and not the client.
        if status == 401:
            status, code = 400, "invalid_grant"
        response = _json(status, {"error": code, "error_description": error.message})
        response.headers.update(error.headers)
    response.headers.update(HEADERS)
    return response


def _network(address: str | None) -> str:
    """Return what counts as one address. With IPv6, one machine has a whole /64."""
    with suppress(ValueError):
        parsed = IPv6Address(address)
        return str(parsed.ipv4_mapped or IPv6Network((int(parsed), 64), strict=False))
    return str(address)


def _read_body() -> bytes:
    body = request.get_data()
    if len(body) > MAX_METADATA_BYTES:
        raise RequestEntityTooLarge
    return body


def _read_form(sign_in: SignIn) -> Request:
    if request.mimetype != "application/x-www-form-urlencoded":
        raise InvalidRequestError("Send the parameters as application/x-www-form-urlencoded.")
    _read_body()
    return Request(request.form, sign_in.resource)


def _json(status: int, body: Json) -> Response:
    return Response(encode(body), status, mimetype="application/json")
