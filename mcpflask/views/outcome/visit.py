"""What is seen of one request to a view, besides its response.

A view that was written for a browser says much of what happened by other means than its status:
it flashes a message, draws a form again with errors, or lets Flask-Login turn the caller away.
"""

import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit
from weakref import WeakKeyDictionary

import flask
from flask import Flask, current_app, session
from werkzeug.exceptions import HTTPException
from werkzeug.routing import Rule
from werkzeug.urls import iri_to_uri
from werkzeug.wrappers import Response

from ...flask_compat import get_request, get_session
from ...wire.codec import Json
from ...wire.errors import ResultTooLarge, ToolError
from .drawn import DrawnForm, find_forms
from .responses import status_line

# The visit of each response that `call_view` gave, since a tool may return that.
called_views: "WeakKeyDictionary[Response, Visit]" = WeakKeyDictionary()
current_visit: ContextVar["Visit | None"] = ContextVar("mcpflask.visit", default=None)


@dataclass
class Visit:
    """One request to a view. Enter it inside that request, around the hooks and the view."""

    # Whether the view made the response, and not a hook or an error handler.
    from_view: bool = False
    # The exception that an error handler made the response of.
    raised: BaseException | None = None
    # The arguments that were sent in a place that the view never read.
    unread: list[str] = field(default_factory=list)

    # None where there was none, as for the page of a route that takes no GET.
    request: Any = None
    # Whether its method may change something.
    is_write: bool = False
    # They go to the model, so they are kept out of the session, where a later page would show them.
    flashes: list[tuple[str, Any]] = field(default_factory=list)
    # Whether one of them is known to be an error, though its category does not say so.
    flashed_error: bool = False
    # What Flask-Login wanted, such as "a login".
    wanted_login: str | None = None
    # The WTForms instances that a template was given, by their ids.
    forms: dict[int, DrawnForm] = field(default_factory=dict)
    # The view's session, which a browser would send back in its cookie.
    session: Mapping[str, Any] = field(default_factory=dict)
    # Where it redirected, before the `after_request` hooks saw the response.
    first_target: str | None = None
    is_answered: bool = False

    def __enter__(self) -> "Visit":
        _connect("flask_login" in sys.modules)
        self.request = request = get_request()
        self.session = get_session()
        self.is_write = request.method not in ("GET", "HEAD")
        if self.is_write:
            # A browser posts from the form's own page, and views redirect to `request.referrer`.
            request.environ["HTTP_REFERER"] = iri_to_uri(request.url)
        self._token = current_visit.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        current_visit.reset(self._token)

    def receipt(self, status: int) -> str:
        """Return what is known of a write that was answered with a success, or else ""."""
        return f"The view answered {status_line(status)}." if self.is_write and status < 300 else ""

    def path_of(self, address: str) -> str | None:
        """Return the path that `address` has when it is read from this request's page."""
        try:
            return unquote(urlsplit(urljoin(self.request.url, address)).path)
        except ValueError:
            return None

    def route_of(self, address: str) -> tuple[Rule | None, Json]:
        """Return the app's route for the page at `address`, if any, and its variables."""
        path = (self.path_of(address) or "").removeprefix(self.request.script_root)
        try:
            rule, values = current_app.url_map.bind(self.request.host).match(path, return_rule=True)
        except HTTPException:
            return None, {}
        return rule, dict(values)

    def is_this_url(self, address: str) -> bool:
        """Whether `address` has this request's path."""
        return self.path_of(address) == self.path_of("")

    def is_here(self, action: str) -> bool:
        """Whether a form's `action` is this view and item, perhaps by another of its routes."""
        ours, theirs = query_of(self.request.url), query_of(action)
        if not self.is_this_url(action):
            (rule, values), (other, others) = self.route_of(""), self.route_of(action)
            # `/posts/7-bees` is `/posts/7`, but `/posts/7` is not `/posts`.
            if not (rule and other and rule.endpoint == other.endpoint and values.keys() & others):
                return False
            ours, theirs = ours | values, theirs | others
        return all(ours.get(name, value) == value for name, value in theirs.items())

    def note_response(self, response: Response) -> None:
        """Note what the view answered, before the hooks after it can change that."""
        self.first_target = response.location if response.status_code >= 300 else None
        # Until now, the view might have read its own messages.
        self.is_answered = True
        self.withdraw_flashes()

    def withdraw_flashes(self) -> None:
        """Take its messages out of the session. Those that wait for the user's browser stay."""
        if self.is_answered and self.flashes and "_flashes" in session:
            ours = set(map(id, self.flashes))
            if others := [one for one in session.pop("_flashes") if id(one) not in ours]:
                session["_flashes"] = others


def query_of(address: str) -> Json:
    """Return the parameters in `address`, which need not be a valid URL."""
    return dict(parse_qsl(address.partition("#")[0].partition("?")[2]))


@contextmanager
def reporting_write(receipt: str) -> Iterator[None]:
    """Say that a write has run, if the block cannot make a result of its response.

    After a bare "Internal error" a model would write again. An empty `receipt` is no write.
    """
    try:
        yield
    except (ValueError, ResultTooLarge) as error:
        if not receipt:
            raise
        current_app.logger.exception("The response to a write could not be made a result.")
        is_large = isinstance(error, ResultTooLarge)
        fault = "is over the size limit" if is_large else "is not the data that was declared"
        raise ToolError(
            f"{receipt}\nThe view has run, so do not repeat the call. Its response {fault}, and "
            "the server's log has the details."
        ) from None


@cache
def _connect(has_flask_login: bool) -> None:
    """Listen to the app's signals. An app that exposes no view pays nothing for them."""
    flask.message_flashed.connect(_on_message_flashed)
    flask.template_rendered.connect(_on_template_rendered)
    if has_flask_login:
        signals = sys.modules["flask_login"]
        signals.user_unauthorized.connect(partial(_on_refusal, "a login"), weak=False)
        signals.user_needs_refresh.connect(partial(_on_refusal, "a fresh login"), weak=False)


def _on_message_flashed(app: Flask, **extra: Any) -> None:
    if visit := current_visit.get():
        # `flash` appends in place, to a list that the MCP request's session may share.
        category, message = session["_flashes"].pop()
        # Flask's tutorial refuses a form with `flash(error)`, and many apps have copied that.
        frames = (frame for frame, _ in islice(traceback.walk_stack(sys._getframe()), 5))
        if category == "message" and any(one.f_locals.get("error") is message for one in frames):
            visit.flashed_error = True
        visit.flashes.append((category, message))
        session["_flashes"] = [*session["_flashes"], visit.flashes[-1]]
        visit.withdraw_flashes()


def _on_template_rendered(app: Flask, context: Json, **extra: Any) -> None:
    if visit := current_visit.get():
        visit.forms |= {id(form): DrawnForm(form, visit.is_write) for form in find_forms(context)}


def _on_refusal(wanted: str, app: Flask, **extra: Any) -> None:
    if visit := current_visit.get():
        visit.wanted_login = wanted
