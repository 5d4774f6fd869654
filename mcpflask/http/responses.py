"""From the core's JSON-RPC response to Flask's: JSON, unless it streams as server-sent events."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

from flask import Response, request

from ..methods.dispatch import to_response_stream
from ..runtime.call import RELEASE, ResultStream
from ..runtime.error_handling import to_protocol_error
from ..runtime.request_context import CallRequest, send_signal, stream_resumed
from ..wire import errors
from ..wire.codec import one_line
from ..wire.errors import HTTPProtocolError, ProtocolError
from ..wire.messages import JSONRPCResponse, error_response, find_request_id, parse
from .oauth import challenge_headers
from .transport import EVENT_STREAM, HTTPContext

# The errors that have a status of their own. Any other is an answer like a result, so 200.
STATUSES = {
    errors.PARSE_ERROR: 400,
    errors.INVALID_REQUEST: 400,
    errors.HEADER_MISMATCH: 400,
    errors.UNSUPPORTED_VERSION: 400,
    errors.INVALID_PARAMS: 400,
    errors.MISSING_CAPABILITY: 400,
    errors.METHOD_NOT_FOUND: 404,
}
# A 2025 client reads no body after any other status, and takes 404 for a lost session.
LEGACY_CODES = (errors.HEADER_MISMATCH, errors.UNSUPPORTED_VERSION)
LEGACY_STATUSES = (401, 403)
PEEK_BYTES = 64 * 1024
STREAM_HEADERS = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}
# The official Python client refuses a larger event. It counts every byte but the three newlines.
CLIENT_EVENT_BYTES = 1024 * 1024


class Body(list[bytes]):
    """A body that servers send in one write, since it is a list."""

    close: Callable[[], None]


class JsonResponse(Response):
    """A response that is handed to the server as it stands.

    werkzeug would copy its headers and wrap its body, which makes a small call 7% slower under
    Granian and 12% slower under uWSGI.
    """

    _needs_closing = False

    def call_on_close(self, func: Callable[[], Any]) -> Callable[[], Any]:
        # Granian never closes a body that is a list, even one that has a `close`.
        self._needs_closing = True
        return super().call_on_close(func)

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        parts: Any = self.response
        # One of the app's hooks may have changed it into something that needs werkzeug's care.
        plain = type(parts) is list and [*map(type, parts)] == [bytes]
        if self._needs_closing or self.status_code != 200 or not plain:
            return super().__call__(environ, start_response)
        start_response(self.status, self.headers.to_wsgi_list())
        body = Body(parts)
        body.close = self.close
        return body


def make_response(context: HTTPContext, served: ResultStream) -> Response:
    """Run a call to its first event. Return the head of a stream or, if it has ended, JSON."""
    transport = context.transport
    stream = to_response_stream(context, transport.request_id, served)
    try:
        first = next(stream)
        if transport.accepts_sse():
            transport.stream = first, stream
            return Response(iter(()), 200, STREAM_HEADERS, content_type=EVENT_STREAM)
        while True:
            next(stream)
    except StopIteration as stop:
        rpc: JSONRPCResponse | None = stop.value
    if rpc is None:
        return make_accepted_response(context)
    return _json_response(context, rpc, in_band=transport.legacy)


def make_accepted_response(context: HTTPContext) -> Response:
    """Return the empty 202 for a message that gets no JSON-RPC response."""
    response = context.app_state.app.response_class(status=202)
    del response.headers["Content-Type"]
    return response


def make_error_response(context: HTTPContext, error: ProtocolError) -> Response:
    """Return the response that refuses a request with `error`."""
    transport = context.transport
    context.record_failure(error)
    # Some clients show an error's message only if it has their id, which may not be read yet.
    if context.message is None:
        with suppress(Exception):
            _peek_at_body(context)
    return _json_response(context, error_response(transport.request_id, error), in_band=False)


def _peek_at_body(context: HTTPContext) -> None:
    """Find the id at the start of a body that is too large. Read a short one, for the signals."""
    transport, length = context.transport, request.content_length or 0
    if length > context.app_state.settings.max_message_bytes:
        envelope = transport.wsgi_server.read_upload_start().partition(b'"params"')[0]
        transport.request_id = find_request_id(envelope + b'"params":{}}')
    elif 0 < length <= PEEK_BYTES and not transport.body_read:
        transport.request_id = find_request_id(request.get_data())
        context.message = parse(request.get_data())


def _json_response(context: HTTPContext, rpc: JSONRPCResponse, in_band: bool) -> Response:
    own = context.app_state.app.response_class
    response = (JsonResponse if own is Response else own)(rpc.body, content_type="application/json")
    if error := rpc.error:
        status = getattr(error, "status", None) or STATUSES.get(error.code, 200)
        if not in_band or error.code in LEGACY_CODES or status in LEGACY_STATUSES:
            response.status_code = status
        if isinstance(error, HTTPProtocolError):
            response.headers.update({**challenge_headers(context, error), **error.headers})
    return response


class DeferredResponse(Response):
    """A stream or a failure, whose request is ended by us and not by Flask.

    Flask would tear it down before the stream, and with no exception. The context is kept only
    once the server has taken the headers, or an error there would leak it to the next request.
    It is its own WSGI body.
    """

    def __init__(self, own: CallRequest, context: HTTPContext, response: Response) -> None:
        super().__init__(response.response, response.status, response.headers)
        self._own, self._context, self._inner = own, context, response

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        transport = self._context.transport
        limit = min(PEEK_BYTES, self._context.app_state.settings.max_message_bytes)
        self._is_still_sending = not transport.body_read and (
            (request.content_length or 0) > limit or "Transfer-Encoding" in request.headers
        )
        closes = transport.waits or self._is_still_sending
        # Whether the client is told that its connection ends with this response.
        self._is_last = closes and transport.wsgi_server.announce_close(start_response)
        self._body = self._inner(environ, start_response)
        self._own.keep()
        self._chunks = self._events() if transport.stream else self._failure()
        return self

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    def _failure(self) -> Generator[bytes, None, None]:
        self._own.end()
        yield from self._body

    def _events(self) -> Generator[bytes, None, None]:
        context = self._context
        assert context.transport.stream
        first, stream = context.transport.stream
        if context.started:
            send_signal(stream_resumed, context.app_state.app)
        with closing(self._own.run(stream, first)) as events:
            try:
                while True:
                    if (event := next(events)) is not RELEASE:
                        yield b":\n\n" if event is None else _frame(context, event)
            except StopIteration as stop:
                rpc = stop.value
            except Exception as error:
                # From the app's hooks or its teardown, which may have failed to commit.
                id = context.transport.request_id
                rpc = error_response(id, to_protocol_error(context, error))
        if rpc is not None:
            yield _frame(context, rpc.body)

    def close(self) -> None:
        """Cancel a call that has not ended, and then see to the connection."""
        transport = self._context.transport
        with ExitStack() as afterwards:
            if self._is_last or transport.closing:
                afterwards.callback(transport.wsgi_server.close_connection)
            if self._is_still_sending:
                afterwards.callback(transport.wsgi_server.discard_upload)
            afterwards.callback(self._inner.close)
            afterwards.callback(self._own.end)
            afterwards.callback(self._chunks.close)
            transport.end_stream()


def _frame(context: HTTPContext, message: bytes) -> bytes:
    frame = b"event: message\ndata: %b\n\n" % one_line(message)
    if len(frame) > CLIENT_EVENT_BYTES + 3 and (sent := context.message):
        context.app_state.app.logger.warning(
            "MCP %s %.200r streamed an event of %d bytes, and the official Python client refuses "
            "one over %d. Send less, return it from a handler that does not yield, or raise that "
            "client's max_sse_event_size.",
            sent.method,
            sent.params.get("name") or sent.params.get("uri") or "",
            len(frame),
            CLIENT_EVENT_BYTES,
        )
    return frame
