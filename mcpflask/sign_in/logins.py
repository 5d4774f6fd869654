"""Who a grant's user is now: the `sign_in` function, run again in a copy of the consent's request.

The copy has the session, cookies and headers that the browser had, and contexts of its own. Nothing
is saved from it, so it logs nobody in, and a logout in the browser does not reach it.
"""

import contextvars
import io
import json
import sqlite3
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import msgspec
from flask import Flask, Response, g, request, session
from flask.json.tag import TaggedJSONSerializer
from flask.sessions import SecureCookieSessionInterface
from werkzeug.exceptions import HTTPException
from werkzeug.test import create_environ

from ..flask_compat import (
    get_app,
    handle_user_exception,
    preprocess_request,
    set_session,
    unproxied,
)
from ..identity import Identity
from ..runtime.encryption import decrypt, encrypt, secret_keys
from ..views.outcome.errors import LOGIN
from ..wire.codec import Json
from ..wire.errors import HTTPProtocolError
from .store import Grant, Store

# Where users' classes keep a name that their owner would know.
NAME_ATTRIBUTES = ("email", "username", "name")
# What tells an account from a later one with its id: the first of each group that it has.
MARK_ATTRIBUTES = (("username", "email", "name"), ("created_at", "created_on", "created"))
SESSION_JSON = TaggedJSONSerializer()


class SavedLogin(msgspec.Struct):
    """What a grant keeps of the browser's request. It is stored encrypted."""

    environ: dict[str, str]
    # In the JSON of Flask's own sessions.
    session: str
    mark: str | None = None
    # Whether the app's `before_request` hooks must run ahead of the function.
    hooks: bool = True

    def read_session(self) -> Json:
        """Return a new copy of the session."""
        # Each of Flask's tags begins with a space. Most sessions have none, and read much faster.
        read: Any = SESSION_JSON.loads if '" ' in self.session else json.loads
        return dict(read(self.session))


class Watched(dict[str, Any]):
    """The values of a `g`, which notes a look for one that only a hook could have put there."""

    has_missed = False

    def __missing__(self, name: str) -> Any:
        # Extensions keep what they have worked out under a private name.
        self.has_missed |= not name.startswith("_")
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        with suppress(KeyError):
            return self[name]
        return default

    def __contains__(self, name: Any) -> bool:
        return self.get(name, self) is not self


class Logins:
    """Saves the browser's login at a consent, and asks `function` about it later."""

    def __init__(self, app: Flask, function: Callable[[], Any], store: Store, url: str) -> None:
        self._app = app
        self._function = app.ensure_sync(function)
        self._store = store
        self._url = urlsplit(url)
        self._decrypt = lru_cache(1024)(self._decrypt_and_renew)

    def save(self, grant_id: str, identity: Identity) -> Json:
        """Return the columns of a grant that hold the browser's login."""
        user = _flask_login_user()
        login_id = None if user is None else str(user.get_id())
        saved = SavedLogin(_browser_environ(), _browser_session(), _mark(identity))
        # A call's own hooks see Flask-Login's user. They run twice only if the function needs them.
        again = None if login_id is None else self._run_bare(saved, login_id)
        # Its `expires_at` may move with the clock.
        saved.hooks = again is None or any(
            getattr(again, name) != getattr(identity, name)
            for name in ("subject", "scopes", "claims")
        )
        return {"login_id": login_id, "login": self._encrypt(grant_id, saved)}

    def is_logged_in(self) -> bool:
        """Whether the browser's next request will have a user, given its session as it is now."""
        with suppress(Exception):
            saved = SavedLogin(_browser_environ(), _browser_session())
            return bool(self._replay(saved, None, self._ask))
        return False

    def open(self, grant: Grant) -> SavedLogin | None:
        """Return the login of `grant`, or raise HTTPProtocolError. One of version 1 has none."""
        return self._decrypt(grant.id, grant.login) if grant.login else None

    def _encrypt(self, grant_id: str, saved: SavedLogin) -> str:
        return encrypt(secret_keys(self._app), f"login.v1.{grant_id}", saved).decode()

    def _decrypt_and_renew(self, grant_id: str, stored: str) -> SavedLogin:
        """Open a login. One under an older key is stored anew, so that the key can be dropped."""
        keys, label = secret_keys(self._app), f"login.v1.{grant_id}"
        if saved := decrypt(keys[:1], label, stored.encode(), SavedLogin):
            return saved
        if saved := decrypt(keys[1:], label, stored.encode(), SavedLogin):
            self._store.update_grant(grant_id, login=self._encrypt(grant_id, saved))
            return saved
        # The grant is not ended, because only this worker may have the wrong key.
        raise HTTPProtocolError(401, "The server's secret key is new. Sign in again.")

    def identify(self, grant: Grant, saved: SavedLogin | None) -> Identity | None:
        """Return the user of `grant`, or None if they are gone. Any exception is an outage."""
        if saved:
            # The function may have come to need the hooks since the consent.
            bare = None if saved.hooks else self._run_bare(saved, grant.login_id)
            return bare or self._replay(saved, grant.login_id, self._ask)
        # A grant of version 1 knows only Flask-Login's user, if that.
        consented = Identity(grant.subject, scopes=grant.scope, claims=json.loads(grant.claims))
        if grant.login_id is None:
            return consented
        environ = create_environ(self._url.path, f"{self._url.scheme}://{self._url.netloc}")
        stand_in = SavedLogin(environ, json.dumps({"_user_id": grant.login_id, "_fresh": True}))
        return self._replay(stand_in, grant.login_id, lambda: self._ask(consented))

    def _run_bare(self, saved: SavedLogin, login_id: str | None) -> Identity | None:
        """Return the user, if the function finds them without the hooks and misses nothing."""

        def ask() -> Any:
            watched = Watched(vars(g))
            object.__setattr__(unproxied(g), "__dict__", watched)
            answer = self._function()
            return answer if isinstance(answer, Identity) and not watched.has_missed else None

        with suppress(Exception):
            return self._replay(saved, login_id, ask)
        return None

    def _ask(self, otherwise: Identity | None = None) -> Identity | None:
        """Run the hooks and the function. Return None if they refuse, and raise in an outage.

        `otherwise` is the result if the app redirects, or misses something in the request.
        """
        app, is_functions = self._app, False
        try:
            if (answer := preprocess_request(app)) is None:
                answer, is_functions = self._function(), True
        except HTTPException as error:
            answer = error.get_response()
        except Exception as error:
            if otherwise and isinstance(error, LookupError | AttributeError | TypeError):
                return otherwise
            answer = handle_user_exception(app, error)
        if answer is None or isinstance(answer, Identity):
            return answer
        response = app.make_response(answer)
        if otherwise and response.location:
            return otherwise
        if not _is_refusal(response, is_functions):
            raise RuntimeError(f"The app answers {response.status} in place of the user.")
        return None

    def _replay(
        self, saved: SavedLogin, login_id: str | None, ask: Callable[[], Identity | None]
    ) -> Identity | None:
        """Return the user that `ask` finds in a copy of the request, if it is still that one."""
        app: Any = self._app
        environ = {**saved.environ, "wsgi.input": io.BytesIO(), "wsgi.errors": sys.stderr}
        context, interface = app.request_context(environ), app.session_interface
        # Opening a cookie's session is half of a context's cost. Other kinds open their own.
        if is_cookie := isinstance(interface, SecureCookieSessionInterface):
            set_session(context, interface.session_class(saved.read_session()))

        def run() -> Identity | None:
            context.push()
            try:
                if not is_cookie:
                    session.update(saved.read_session())
                if login_id is not None:
                    # They may have logged in by a cookie that is not replayed.
                    g._login_user = user = app.login_manager.user_callback(login_id)
                    if user is None or not user.is_active:
                        return None
                found = ask()
                return None if found and saved.mark and saved.mark != _mark(found) else found
            finally:
                context.pop(sys.exc_info()[1])

        return contextvars.Context().run(run)


def _is_refusal(response: Response, is_functions: bool) -> bool:
    """Whether `response` turns the user away. A hook's or an error page may be about an outage."""
    if is_functions:
        return response.status_code < 500 and response.status_code != 429
    steps = urlsplit(response.location or "").path.split("/")
    return response.status_code in (401, 403, 404) or any(map(LOGIN.search, steps))


def display_name(identity: Identity) -> str:
    """Return what the pages call the browser's user."""
    names = [identity.claims.get("name"), *(_field(_user(), one) for one in NAME_ATTRIBUTES)]
    return next((name for name in names if name and isinstance(name, str)), identity.subject)


def _browser_environ() -> dict[str, str]:
    """Return the request as a GET, without the cookies that are the login itself."""
    config = get_app().config
    logins = (config["SESSION_COOKIE_NAME"], config.get("REMEMBER_COOKIE_NAME", "remember_token"))
    environ = {
        key: value
        for key, value in request.environ.items()
        if isinstance(value, str) and not key.startswith(("CONTENT_", "HTTP_TRANSFER_"))
    }
    cookies = environ.pop("HTTP_COOKIE", "").split(";")
    if kept := ";".join(one for one in cookies if one.partition("=")[0].strip() not in logins):
        environ["HTTP_COOKIE"] = kept
    return {**environ, "REQUEST_METHOD": "GET"}


def _browser_session() -> str:
    kept = {}
    for key in session.keys() - {"_flashes"}:
        # A session on the server may hold objects of any kind.
        with suppress(TypeError, ValueError):
            SESSION_JSON.dumps(session[key])
            kept[key] = session[key]
    return SESSION_JSON.dumps(kept)


def _mark(identity: Identity) -> str | None:
    """Return what tells the request's user from a later one who is given their id."""
    sources = (identity.claims,) if (user := _user()) is None else (user, identity.claims)
    marks = [
        next(filter(None, (_field(source, name) for source in sources for name in names)), None)
        for names in MARK_ATTRIBUTES
    ]
    return " ".join(str(mark) for mark in marks if mark and not callable(mark)) or None


def _field(user: Any, name: str) -> Any:
    if isinstance(user, Mapping | sqlite3.Row):
        return dict(user).get(name)
    return getattr(user, name, None)


def _user() -> Any:
    """Return the request's user, where Flask-Login or Flask's tutorial keeps one."""
    return _flask_login_user() or g.get("user")


def _flask_login_user() -> Any:
    manager = getattr(get_app(), "login_manager", None)
    if not (manager and manager.user_callback):
        return None
    from flask_login import current_user  # type: ignore[import-untyped]

    return unproxied(current_user) if current_user.is_authenticated else None
