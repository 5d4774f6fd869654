"""Checking clients and the requests of the code flow: Authlib's classes, on our store.

They issue nothing. A code or a token is stored in the transaction that uses its predecessor up,
which Authlib does in separate steps.
"""

from dataclasses import dataclass
from typing import Any

from authlib.oauth2 import OAuth2Error, rfc6749, rfc7636
from authlib.oauth2.rfc6749 import InvalidRequestError
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from flask import request
from werkzeug.datastructures import MultiDict

from ..config import OFFLINE_ACCESS
from ..identity import SCOPE
from .clients import AUTH_METHODS, Client
from .store import Grant, Store
from .tables import hash_secret
from .urls import names_resource

# Authlib 1.9 fails on a value that it cannot put in an error's description.
QUOTED_IN_ERRORS = ("grant_type", "redirect_uri", "response_type")


class Request(rfc6749.OAuth2Request):
    """The parameters of one request, from its query or from its form but never from both."""

    def __init__(self, parameters: MultiDict[str, str], resource: str) -> None:
        # Authlib only checks this URL for HTTPS. The request's may be plain, behind a proxy.
        super().__init__(request.method, "https://localhost/", headers=request.headers)
        if not all(names_resource(one, resource) for one in parameters.getlist("resource") if one):
            raise OAuth2Error(f"The resource must be {resource}.", error="invalid_target")
        if any(values[1:] for name, values in parameters.lists() if name != "resource"):
            raise InvalidRequestError("A parameter is repeated. Send each one once.")
        # RFC 6749 has an empty parameter count as absent.
        self._parameters = {name: value for name, value in parameters.items() if value}
        if not all(value.isprintable() for value in self._parameters.values()):
            raise InvalidRequestError("A parameter has a control character. Leave it out.")
        for name in QUOTED_IN_ERRORS:
            if not SCOPE.fullmatch(self._parameters.get(name, "-")):
                raise InvalidRequestError(f"The {name} must be ASCII, without spaces or quotes.")
        scopes = set(self._parameters.pop("scope", "").split()) - {OFFLINE_ACCESS}
        if scopes:
            self._parameters["scope"] = " ".join(sorted(scopes))
        self.payload = BasicOAuth2Payload(self._parameters)

    @property
    def form(self) -> dict[str, str]:
        return self._parameters


@dataclass(frozen=True)
class Code(rfc6749.AuthorizationCodeMixin):
    """A grant's code, as Authlib asks for it."""

    row: Grant
    code_challenge_method = "S256"

    @property
    def code_challenge(self) -> str:
        return str(self.row.code_challenge)

    def get_redirect_uri(self) -> str:
        return str(self.row.redirect_uri)


class AuthorizationServer(rfc6749.AuthorizationServer):
    """Authlib's server, without its Flask class, whose config and signals are the app's own."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self.store = store
        self.register_grant(CodeGrant, [S256Only()])

    def query_client(self, client_id: str) -> Client | None:
        return self.store.find_client(client_id) if client_id.isprintable() else None

    def create_oauth2_request(self, request: Request) -> Request:
        return request

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        """Send none."""


class S256Only(rfc7636.CodeChallenge):
    """PKCE for every client, with a secret or without."""

    def validate_code_challenge(self, grant: Any, redirect_uri: str) -> None:
        if grant.request.payload.data.get("code_challenge_method") != "S256":
            raise InvalidRequestError("Send a code_challenge, with code_challenge_method=S256.")
        super().validate_code_challenge(grant, redirect_uri)


class CodeGrant(rfc6749.AuthorizationCodeGrant):
    """The code grant, whose code the consent page has stored together with its answer."""

    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    server: AuthorizationServer
    request: Any

    def query_authorization_code(self, code: str, client: Client) -> Code | None:
        # A used code is found too, so that only whoever has its verifier can end the grant.
        found = self.server.store.find_grants(code_hash=hash_secret(code), client_id=client.id)
        if not found:
            return None
        # OAuth 2.1 lets a client leave it out, since PKCE binds the code.
        self.request.form.setdefault("redirect_uri", found[0].redirect_uri)
        return Code(found[0])
