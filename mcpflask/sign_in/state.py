"""Sign-in on one app: its set-up, and the identity of each token and grant."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit

from ..app_state import AppState, get_app_states
from ..database.engine import Database, DatabaseDown
from ..identity import Identity, has_expired
from ..rate_limiter import read_limits
from ..runtime.guards import count_call
from ..wire.codec import Json, drop_none
from ..wire.errors import HTTPProtocolError, retry_later
from .clients import AUTH_METHODS, GRANT_TYPES
from .logins import Logins
from .protocol import AuthorizationServer
from .store import Grant, Store
from .tables import ACCESS_TOKEN, PREFIX, SCHEMA
from .urls import is_redirect_uri

# Hosted assistants register all their users from a few addresses.
NEW_CLIENT_LIMIT = "120/minute"
# How far a grant's time of last use may lag, so that few calls write.
USE_SECONDS = 60


class SignIn:
    """The authorization server of one MCP on one app. `function` is the app's `@mcp.sign_in`."""

    def __init__(self, app_state: AppState, function: Callable[[], Any]) -> None:
        self.app_state = app_state
        self.function = function

    @property
    def resource(self) -> str:
        """The endpoint's public URL. It is the issuer too, which leaves the root to the app."""
        return self.app_state.settings.oauth_resource or ""

    @cached_property
    def fault(self) -> str | None:
        """What is wrong with the set-up, for which every HTTP request is refused."""
        app_state, settings = self.app_state, self.app_state.settings
        resource, key = settings.oauth_resource, settings.key("oauth_resource")
        if settings.oauth_issuer:
            issuer = settings.key("oauth_issuer")
            return f"@mcp.sign_in and {issuer} both issue tokens. Remove one."
        if not resource:
            return f"@mcp.sign_in needs the endpoint's public URL. Set {key}."
        if not is_redirect_uri(resource) or "?" in resource:
            return f"@mcp.sign_in needs {key} to be HTTPS or loopback, with no query or userinfo."
        if not app_state.app.secret_key:
            return "@mcp.sign_in signs its forms with the app's secret key. Set SECRET_KEY."
        for other in get_app_states(app_state.app).values():
            if other is not app_state and other.settings.oauth_resource == resource:
                return f"Two servers on this app have one {key}. Give each its own config_prefix."
        return None

    def check(self) -> list[tuple[str, str]]:
        """Return what else `check` reports, each finding as its level and its text."""
        found, path, key = [], self.app_state.path, self.app_state.settings.key
        public = unquote(urlsplit(self.resource).path)
        if not public.rstrip("/").endswith(path.rstrip("/")):
            text = f"{key('oauth_resource')} must lead to the endpoint, but does not end in {path}."
            found.append(("warning", text))
        logins = getattr(self.app_state.app, "login_manager", None)
        if logins and not logins.user_callback:
            text = "A signed-in call has no current_user. Give Flask-Login a user_loader."
            found.append(("warning", text))
        try:
            self.store.find_client("")
        except DatabaseDown:
            text = f"Sign-in cannot use its database. Check {key('database_url')}."
            found.append(("error", text))
        return found

    def metadata(self) -> Json:
        """Return the metadata of RFC 8414."""
        base = f"{self.resource.rstrip('/')}/oauth"
        document = {
            "issuer": self.resource,
            "authorization_endpoint": f"{base}/authorize",
            "token_endpoint": f"{base}/token",
            "registration_endpoint": f"{base}/register",
            "revocation_endpoint": f"{base}/revoke",
            "scopes_supported": sorted(self.app_state.settings.oauth_scopes) or None,
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": GRANT_TYPES,
            "token_endpoint_auth_methods_supported": AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
            "client_id_metadata_document_supported": True,
        }
        return drop_none(document)

    @cached_property
    def store(self) -> Store:
        """The rows of this server. Its URL is part of their key, which binds tokens to it."""
        app, settings = self.app_state.app, self.app_state.settings
        database = Database(settings.database_url, app.instance_path, SCHEMA, app.logger)
        return Store(database, f"{self.app_state.blueprint} {self.resource}")

    @cached_property
    def logins(self) -> Logins:
        """What finds a grant's user."""
        url = f"{self.resource.rstrip('/')}/oauth/authorize"
        return Logins(self.app_state.app, self.function, self.store, url)

    @cached_property
    def oauth(self) -> AuthorizationServer:
        """What checks OAuth's requests."""
        return AuthorizationServer(self.store)

    def count_new_client(self, caller: str) -> None:
        """Count a registration or a fetch, or raise HTTPProtocolError."""
        limits = [(limit, "new client") for limit in read_limits(NEW_CLIENT_LIMIT)]
        count_call(self.app_state, caller, limits)

    def revoke(self, subject: str, client_id: str | None) -> None:
        """End a user's grants, or those to one client."""
        # With another URL it would find no grants, and say nothing.
        if not self.resource:
            raise RuntimeError(self.fault)
        client = {} if client_id is None else {"client_id": client_id}
        self.end_grants(subject=subject, **client)

    def end_grants(self, **columns: str) -> None:
        """End the grants that have these values, and tell `on_grants_ended`."""
        if not (grant_ids := [grant.id for grant in self.store.find_grants(**columns)]):
            return
        self.store.delete_grants(grant_ids)
        for callback in self.app_state.on_grants_ended:
            try:
                callback(grant_ids)
            except Exception:
                self.app_state.app.logger.exception("What follows the end of an MCP grant failed.")

    def is_issuer_of(self, token: str) -> bool:
        """Whether `token` has our prefix, so that nothing else may vouch for it."""
        return token.startswith(PREFIX)

    def verify(self, token: str) -> Identity:
        """Return the identity of an access token, or raise HTTPProtocolError as `identify` does."""
        grant = self.store.find_token(token) if token.startswith(ACCESS_TOKEN) else None
        if grant is None:
            raise HTTPProtocolError(401, "The token is unknown or was revoked. Sign in again.")
        if grant.expires_at <= (now := time.time()):
            raise HTTPProtocolError(401, "The token has expired. Get a new one.")
        identity = self.identity_of(grant)
        if now - (grant.used_at or 0) > USE_SECONDS:
            with suppress(DatabaseDown):
                self.store.update_grant(grant.id, used_at=now)
        return identity

    def identify(self, grant_id: str, scopes: Iterable[str]) -> Identity:
        """Return what a grant's caller is now, with no more than `scopes`. It needs no context.

        Raise HTTPProtocolError: 401 if the grant has ended, and 503 in an outage.
        """
        for grant in self.store.find_grants(id=grant_id):
            return self.identity_of(grant, frozenset(scopes))
        raise HTTPProtocolError(401, "The sign-in has expired or was revoked. Sign in again.")

    def identity_of(self, grant: Grant, most: frozenset[str] | None = None) -> Identity:
        """Return the caller of a grant that has been found, or raise as `identify` does."""
        logger, with_implied = self.app_state.app.logger, self.app_state.settings.with_implied
        saved = self.logins.open(grant)
        try:
            user = self.logins.identify(grant, saved)
        except Exception:
            logger.exception("The user of an MCP sign-in, %r, cannot be checked.", grant.subject)
            raise retry_later(503, "The server cannot check the user. Retry shortly.") from None
        if user is None or user.subject != grant.subject or has_expired(user):
            self.end_grants(id=grant.id)
            message = "An MCP sign-in of %r was ended: @mcp.sign_in no longer gives that user."
            logger.warning(message, grant.subject)
            raise HTTPProtocolError(401, "The token's user is gone or inactive. Sign in again.")
        granted = frozenset(grant.scope.split())
        scopes = with_implied(granted) & with_implied(user.scopes)
        scopes = scopes if most is None else scopes & most
        identity = Identity(
            grant.subject,
            scopes=scopes,
            client_id=grant.client_id,
            expires_at=grant.expires_at,
            claims={**user.claims, "scope": " ".join(sorted(scopes & granted))},
        )
        vars(identity).update(grant_id=grant.id, login_id=grant.login_id)
        # Without Flask-Login, the app's hooks find their user in the session.
        if saved and grant.login_id is None:
            vars(identity)["_read_session"] = saved.read_session
        return identity
