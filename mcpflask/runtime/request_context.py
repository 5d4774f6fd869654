"""The life cycle of a call's request, which is the same on every transport.

1. `begin` runs the app's `before_request` hooks, and authenticates.
2. The call is served. If it streams, `run` passes its events on.
3. `respond` runs the `after_request` hooks once the call has ended, or from then on only waits.
4. `end` sends `call_finished`, and tears the request down with the call's failure.

Over HTTP, Flask pushes the request. Anywhere else, `run_in_request` does.
"""

import contextvars
import io
import sys
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, TypeVar, cast

from blinker import NamedSignal, Namespace
from flask import Flask, Response
from werkzeug.test import EnvironBuilder

from ..app_request import AppRequest
from ..app_state import AppState
from ..flask_compat import get_request, limit_body, preprocess_request
from ..views.outcome.responses import to_http_protocol_error
from ..wire.errors import HTTPProtocolError
from ..wire.messages import JSONRPCRequest
from .authentication import authenticate
from .call import CONTEXT_KEY, RELEASE, Call, CallContext, Event, run_to_end
from .error_handling import handle_hook_exception, status_of_failure
from .transport import Transport

T = TypeVar("T")

_signals = Namespace()

call_started = _signals.signal("mcpflask-call-started")
"""Sent by the app when it begins to serve an MCP request of any method, with `current_call` set.

A request that is refused earlier, as for a bad token, sends it just before `call_finished`.

::

    @call_started.connect_via(app)
    def count(app, **extra):
        requests.labels(current_call.method).inc()
"""

call_finished = _signals.signal("mcpflask-call-finished")
"""Sent by the app once for each `call_started`, with `current_call` set, before teardown.

Its `exception` is None if all went well, an `Exception` if the request failed or was refused, and
another `BaseException` if it was cancelled or asked a question. A listener sends it once it only
waits.

::

    @call_finished.connect_via(app)
    def count_failures(app, exception, **extra):
        if isinstance(exception, Exception):
            failures.labels(current_call.method).inc()
"""

# Not public. The server has begun to read a stream, and middleware may have returned since the
# call began.
stream_resumed = _signals.signal("mcpflask-stream-resumed")


def send_call_started(context: CallContext[Transport]) -> None:
    """Send `call_started`, unless this request has sent it or is to send no signals."""
    if not (context.started or context.finished):
        context.started = True
        send_signal(call_started, context.app_state.app)


def send_call_finished(context: CallContext[Transport]) -> None:
    """Send `call_finished`, unless this request has sent it."""
    if not context.finished and (call_started.receivers or call_finished.receivers):
        send_call_started(context)
        context.finished = True
        send_signal(call_finished, context.app_state.app, exception=context.failure)


def send_signal(signal: NamedSignal, app: Flask, **extra: Any) -> None:
    """Call each receiver. One that fails is logged, and affects neither the call nor the rest."""
    for receiver in signal.receivers_for(app) if not signal.is_muted else ():
        try:
            app.ensure_sync(receiver)(app, **extra)
        except Exception:
            app.logger.exception("A receiver of %s failed", signal.name)


class CallRequest(AppRequest):
    """The Flask request in which one round of a call runs."""

    def __init__(self, context: CallContext[Transport], environ: dict[str, Any]) -> None:
        self.app, self.environ, self.context = context.app_state.app, environ, context
        environ[CONTEXT_KEY] = context

    def begin(self) -> None:
        """Run the hooks before a view and find the caller, or raise ProtocolError."""
        app_state = self.context.app_state
        # Whoever touches the body first fixes its limit. A chunked one is cut short there without
        # a word, so one byte more is let in.
        limit_body(get_request(), app_state.settings.max_message_bytes + 1)
        # The checks of the Origin and the content type stand in for a token.
        if csrf := self.app.extensions.get("csrf"):
            csrf.exempt(self.app.blueprints[app_state.blueprint])
        try:
            authenticate(self.context, self._run_hooks)
        except Exception as error:
            raise handle_hook_exception(self.context, error) from None

    def _run_hooks(self) -> None:
        if (answer := preprocess_request(self.app)) is not None:
            raise to_http_protocol_error(self.app.make_response(answer))

    def run(self, stream: Generator[Event, None, T], *taken: Event) -> Generator[Event, None, T]:
        """Yield an event that was `taken` from `stream`, and the rest. Then end the request."""
        pending = list(taken)
        try:
            try:
                while True:
                    event = pending.pop() if pending else next(stream)
                    if event is RELEASE:
                        self.end()
                    yield event
            finally:
                stream.close()
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        except BaseException as error:
            self.context.record_failure(error)
            raise
        finally:
            self.end()

    def respond(self, response: Response) -> Response:
        """Run the hooks after a view, and return their response. Raise if they refuse the call.

        Apps commit there if the status is good. So a call that did not succeed shows them an
        error's status, whatever its client gets, and nothing that they do changes its failure.
        """
        failure = self.context.failure
        if failure and response.status_code < 400:
            response.status_code = status_of_failure(failure)
        try:
            answer = self.finalize(response)
            # A hook may wrap the response in a new one, to compress it for one.
            is_other = answer is not response and answer.mimetype != response.mimetype
            if not failure and (is_other or answer.status_code >= 300):
                raise to_http_protocol_error(answer)
            return answer
        except Exception as raised:
            error = handle_hook_exception(self.context, raised)
        # A preflight stands too: a hook may have counted on one before the view, which never ran.
        if not failure and response.status_code != 204:
            raise error
        return response

    def end(self) -> None:
        """Take the steps that are left. Where there is no response yet, hooks get a stand-in."""
        try:
            if not self.finalized:
                self.respond(self.app.response_class(content_type="application/json")).close()
        finally:
            send_call_finished(self.context)
            self.pop(self.context.failure)


def local_url(app_state: AppState) -> str:
    """Return the URL of the app's root, under a host that it trusts."""
    config = app_state.app.config
    trusted = config["TRUSTED_HOSTS"] or "localhost"
    first = trusted if isinstance(trusted, str) else next(iter(trusted))
    host = config["SERVER_NAME"] or first.lstrip(".")
    if app_state.app.subdomain_matching and (subdomain := app_state.rule.subdomain):
        host = f"{subdomain}.{host}"
    return f"{config['PREFERRED_URL_SCHEME']}://{host}{config['APPLICATION_ROOT']}"


def local_environ(app_state: AppState, token: str | None) -> dict[str, Any]:
    """Return a POST to the endpoint, so that the app's hooks see what they would over HTTP."""
    return EnvironBuilder(
        app_state.path,
        local_url(app_state),
        method="POST",
        content_type="application/json",
        headers=[("Authorization", f"Bearer {token}")] if token else None,
        errors_stream=sys.stderr,
        multithread=True,
        environ_base={"REMOTE_ADDR": "127.0.0.1"},
    ).get_environ()


def run_in_request(
    context: CallContext[Transport], stream: Generator[Event, None, T]
) -> Generator[Event, None, T]:
    """Run `stream` in a request that carries the call, apart from any context of its caller's."""
    body = cast(JSONRPCRequest, context.message).body
    environ = {
        **context.transport.environ,
        "wsgi.input": io.BytesIO(body),
        "CONTENT_LENGTH": str(len(body)),
        "HTTP_TRANSFER_ENCODING": "",
    }
    own = CallRequest(context, environ)
    run, events = contextvars.Context().run, own.run(_push_and_serve(own, stream))
    try:
        while True:
            yield run(next, events)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        run(events.close)


def _push_and_serve(
    own: CallRequest, stream: Generator[Event, None, T]
) -> Generator[Event, None, T]:
    own.push()
    request, app_state = get_request(), own.context.app_state
    if request.endpoint != app_state.endpoint:
        # No path of ours fits a prefix like /<int:tenant>, but its blueprint's hooks must run.
        request.url_rule, request.view_args = app_state.rule, {}
        request.routing_exception = None
    own.begin()
    return (yield from stream)


def recheck(call: Call, function: Callable[[Call], T]) -> T:
    """Authenticate the caller of a waiting stream again, and run `function` in that request.

    Raise ProtocolError if they would be refused now. `function` gets the call with its new
    identity, to apply guards to.
    """
    context = CallContext(call.app_state, call.transport, call.request)
    # It is no new request of the protocol, so it sends no signals.
    context.finished = True

    def check() -> Generator[Event, None, T]:
        if context.subject != call.context.subject:
            raise HTTPProtocolError(401, "The token now stands for someone else.")
        # As a stream, it does not start before its request has been authenticated.
        yield None
        return function(Call(context, call.request, call.client))

    with closing(context):
        return run_to_end(run_in_request(context, check()))
