"""The inner names of Flask and werkzeug that we rely on, and where their versions differ.

No other file uses a name that either project keeps to itself, or asks which version it has.

- Flask 2.1 keeps its contexts on stacks.
- Before 2.3, an app may have `before_first_request` functions.
- Before 3.1, there is no `TRUSTED_HOSTS`, no `SECRET_KEY_FALLBACKS`, and no limit on the size of
  one request. werkzeug 2.2 applies no limit at all to a body that is not a form.
- Flask 3.2 merged the request context into the app context, and its dispatch methods take that
  context first.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from http import HTTPStatus
from typing import IO, Any, Protocol

import flask
import werkzeug.http
from flask import Flask, Request, Response
from flask.sessions import SessionMixin
from werkzeug.datastructures import Accept
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.local import LocalProxy
from werkzeug.routing import BaseConverter, MapAdapter, Rule
from werkzeug.wsgi import get_host, get_input_stream

_MERGED_CONTEXTS = hasattr(flask.ctx.AppContext, "from_environ")
_BEFORE_3_1 = "TRUSTED_HOSTS" not in Flask.default_config
_globals = vars(flask.globals)
_context: Any = (
    _globals["app_ctx" if _MERGED_CONTEXTS else "request_ctx"]
    if "app_ctx" in _globals
    else LocalProxy(_globals["_request_ctx_stack"])
)
_current_app: Any = flask.current_app
_request: Any = flask.request


class RequestContext(Protocol):
    """What we use of the context of a request, in either version."""

    def push(self) -> None: ...

    def pop(self, exc: BaseException | None, /) -> None: ...


# The objects behind Flask's proxies. Each raises RuntimeError outside its context.
get_app: Callable[[], Flask] = _current_app._get_current_object
get_request: Callable[[], Request] = _request._get_current_object
get_request_context: Callable[[], RequestContext] = _context._get_current_object


def unproxied(proxy: Any) -> Any:
    """Return the object behind an extension's proxy, such as Flask-Login's `current_user`."""
    return proxy._get_current_object()


def backport_config(app: Flask) -> None:
    """Give an older app the two config keys of Flask 3.1, and hold it to `TRUSTED_HOSTS`."""
    if not _BEFORE_3_1 or "create_url_adapter" in vars(app):
        return
    app.config.setdefault("SECRET_KEY_FALLBACKS", None)
    app.config.setdefault("TRUSTED_HOSTS", None)
    create = app.create_url_adapter

    def create_url_adapter(request: Request | None) -> MapAdapter | None:
        # What this raises becomes the request's routing exception.
        if request is not None and (trusted := app.config["TRUSTED_HOSTS"]):
            get_host(request.environ, trusted)
        return create(request)

    vars(app)["create_url_adapter"] = create_url_adapter


def limit_body(request: Request, limit: int) -> None:
    """Hold this request's body to `limit` bytes, whatever the app's own limit is.

    Reading one that is announced as longer is a 413. A chunked one is cut short at the limit.
    """
    if _BEFORE_3_1:
        stream = vars(request).get("stream") or get_input_stream(request.environ)
        vars(request)["stream"] = _LimitedBody(stream, request.content_length or 0, limit)
    else:
        request.max_content_length = limit


class _LimitedBody(io.RawIOBase):
    """A body that is read no further than a limit."""

    def __init__(self, stream: IO[bytes], announced: int, limit: int) -> None:
        self._stream = stream
        self._room = limit if announced <= limit else -1

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._room < 0:
            raise RequestEntityTooLarge
        data = self._stream.read(min(len(buffer), self._room)) if self._room else b""
        self._room -= len(data)
        buffer[: len(data)] = data
        return len(data)


def load_dotenv() -> None:
    """Load `.env` and `.flaskenv` as the `flask` command does."""
    if flask.helpers.get_load_dotenv():
        flask.cli.load_dotenv()


def _call_with_context(method: Any, *arguments: Any) -> Any:
    return method(get_request_context(), *arguments) if _MERGED_CONTEXTS else method(*arguments)


def preprocess_request(app: Flask, hooks: Any = None) -> Any:
    """Send `request_started` and run the hooks before a view. Return a hook's answer, if any.

    `hooks` stands in for the app's `before_request_funcs`, in this request alone.
    """
    if getattr(app, "before_first_request_funcs", None):
        _run_before_first_request(app)
    if flask.request_started.receivers:
        flask.request_started.send(app, _async_wrapper=app.ensure_sync)
    if hooks is not None:
        app = copy(app)
        app.before_request_funcs = hooks
    return _call_with_context(app.preprocess_request)


@contextmanager
def request_swapped(request: Request) -> Iterator[None]:
    """Make `flask.request` another request, beside the current `g` and session."""
    fields, name = vars(get_request_context()), "_request" if _MERGED_CONTEXTS else "request"
    own, fields[name] = fields[name], request
    try:
        yield
    finally:
        fields[name] = own


def _run_before_first_request(app: Any) -> None:
    with app._before_request_lock:
        if not app._got_first_request:
            for function in app.before_first_request_funcs:
                app.ensure_sync(function)()
            app._got_first_request = True


def dispatch_request(app: Flask) -> Any:
    """Run the current request's view, and return its value."""
    return _call_with_context(app.dispatch_request)


def finalize_request(app: Flask, value: Any) -> Response:
    """Make a response of `value`, and run the hooks after a view on it."""
    response: Response = _call_with_context(app.finalize_request, value)
    return response


def handle_user_exception(app: Flask, error: Exception) -> Any:
    """Return what the app's error handler makes of `error`. Without a handler it is raised."""
    return _call_with_context(app.handle_user_exception, error)


def find_error_handler(app: Flask, error: Exception) -> Callable[..., Any] | None:
    """Return the app's handler for `error` in the current request, if it has one."""
    find: Any = app._find_error_handler
    # Before 3.0 it reads the request's blueprints itself.
    arguments = (error, get_request().blueprints)[: find.__code__.co_argcount - 1]
    handler: Callable[..., Any] | None = find(*arguments)
    return handler


def send_request_exception(app: Flask, error: BaseException) -> None:
    """Send `got_request_exception`, which error trackers listen to."""
    flask.got_request_exception.send(app, _async_wrapper=app.ensure_sync, exception=error)


def app_error_handlers(app: Flask) -> Mapping[type[Exception], Callable[..., Any]]:
    """Return the app-wide error handlers that were registered for a class and not a status."""
    return app.error_handler_spec[None][None]


def add_outermost_hooks(
    app: Flask,
    before: Callable[..., Any] | None,
    after: Callable[..., Any],
    teardown: Callable[..., Any] | None = None,
) -> None:
    """Register hooks that run ahead of all the app's own before a view, and behind them after."""
    # Flask runs the first kind in order, and the other two in reverse.
    if before:
        app.url_value_preprocessors[None].insert(0, before)
    app.after_request_funcs[None].insert(0, after)
    if teardown:
        app.teardown_request_funcs[None].insert(0, teardown)


def set_session(context: RequestContext, session: Any) -> None:
    """Give a context that is not yet pushed its session, so that it opens none."""
    vars(context)[_session_field(context)] = session


def separate_request_context(
    app: Flask, environ: dict[str, Any], session: SessionMixin | None = None
) -> RequestContext:
    """Return the context for a request with an app context of its own, and so a new `g`.

    Popping it runs the app's teardown functions of both kinds. Given a `session`, it opens none.
    """
    context = app.request_context(environ)
    if session is not None:
        set_session(context, session)
    # Flask makes an app context itself, unless there is one that it could share.
    if _MERGED_CONTEXTS or not flask.has_app_context():
        return context
    return _ContextPair(app.app_context(), context)


def get_session() -> SessionMixin:
    """Return the request's session, without the mark that adds `Vary: Cookie` to its response."""
    context = get_request_context()
    session: SessionMixin = vars(context)[_session_field(context)]
    return session


def _session_field(context: RequestContext) -> str:
    return "_session" if "_session" in vars(context) else "session"


class _ContextPair:
    """An app context and a request context, which Flask would put in the current app context."""

    def __init__(self, outer: RequestContext, inner: RequestContext) -> None:
        self._outer = outer
        self._inner = inner

    def push(self) -> None:
        self._outer.push()
        self._inner.push()

    def pop(self, exc: BaseException | None, /) -> None:
        try:
            self._inner.pop(exc)
        finally:
            self._outer.pop(exc)


def forget_request(environ: dict[str, Any]) -> None:
    """Drop the environ's reference to its request, which Flask 3.2 leaves to the collector."""
    environ["werkzeug.request"] = None


def is_body_untouched(request: Request) -> bool:
    """Whether nothing has asked `request` for its body's stream yet."""
    return "stream" not in vars(request)


def forgo_preserved_context(environ: dict[str, Any]) -> None:
    """Keep the test client and the debugger from pushing this request's context once more."""
    environ.pop("werkzeug.debug.preserve_context", None)
    environ.pop("flask._preserve_context", None)


def get_url_adapter() -> MapAdapter:
    """Return the app's URL map, bound to the current request."""
    adapter: MapAdapter = _context.url_adapter
    return adapter


def endpoint_rules(app: Flask, endpoint: str) -> list[Rule]:
    """Return the routes of `endpoint`. `iter_rules` would sort all routes after each new one."""
    return sorted(app.url_map._rules_by_endpoint.get(endpoint, ()), key=Rule.build_compare_key)


def rule_converters(rule: Rule) -> Mapping[str, BaseConverter]:
    """Return the converter of each variable in `rule`."""
    return rule._converters


def fill_rule(rule: Rule, texts: Mapping[str, str]) -> tuple[str, str]:
    """Return the domain part and the path of `rule`, with `texts` for its variables, unquoted."""
    parts = [texts[part] if variable else part for variable, part in rule._trace]
    bar = rule._trace.index((False, "|"))
    return "".join(parts[:bar]), "".join(parts[bar + 1 :])


def parse_accept(header: str) -> Iterable[tuple[str, float]]:
    """Return each media range of an Accept header with its quality."""
    parse: Any = getattr(Accept, "from_header", None) or werkzeug.http.parse_accept_header
    ranges: Iterable[tuple[str, float]] = parse(header)
    return ranges


# werkzeug 3.2 deprecates its own table. Python renames some of these from version to version.
STATUS_PHRASES = {status.value: status.phrase for status in HTTPStatus} | {
    413: "Request Entity Too Large",
    414: "Request URI Too Long",
    416: "Requested Range Not Satisfiable",
    418: "I'm a teapot",
    422: "Unprocessable Entity",
    449: "Retry With",
}
