"""Server-sent events, and keeping the request's context for as long as they last."""

from collections.abc import Iterable, Iterator
from typing import Any

from flask import Response
from flask.globals import request_ctx
from werkzeug.wsgi import ClosingIterator

from ..server.call import RELEASE, Call, Event
from ..server.dispatch import Exchange
from ..wire.codec import one_line
from .peer import EVENT_STREAM, HttpPeer

HEADERS = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}
COMMENT = b":\n\n"


def stream_response(call: Call, peer: HttpPeer, first: Event, exchange: Exchange) -> Response:
    peer.stream = exchange
    events = _events(peer, first, exchange)
    peer.response = call.server.app.response_class(events, 200, HEADERS, content_type=EVENT_STREAM)
    return peer.response


def _frame(message: bytes) -> bytes:
    return b"event: message\ndata: " + one_line(message) + b"\n\n"


def _events(peer: HttpPeer, event: Event, exchange: Exchange) -> Iterator[bytes]:
    while True:
        if event is not RELEASE:
            yield COMMENT if event is None else _frame(event)
        elif peer.release:
            peer.release()
        try:
            event = next(exchange)
        except StopIteration as stop:
            if stop.value is not None:
                yield _frame(stop.value.body)
            return


def hold_context(call: Call, peer: HttpPeer, response: Response) -> None:
    """Take teardown over from Flask, to run it once, at the end, with the call's failure.

    `stream_with_context` tears down before the stream as well as after it. A push in the view
    leaks if a hook then raises. So the push comes as the final response hands over its body.
    """
    context = request_ctx._get_current_object()  # type: ignore[attr-defined]
    get_app_iter = response.get_app_iter
    held = False

    def release() -> None:
        nonlocal held
        if held:
            held = False
            context.pop(call.failure)

    def finish() -> None:
        try:
            if peer.stream:
                peer.stream.close()
        finally:
            release()

    def body(chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            if peer.stream is None:
                release()
            yield from chunks
        finally:
            finish()

    def hand_over(environ: dict[str, Any]) -> Iterable[bytes]:
        nonlocal held
        chunks = get_app_iter(environ)
        # The test client and the debugger would push it yet again, and pop it out of order.
        environ.pop("werkzeug.debug.preserve_context", None)
        context.push()
        held, peer.release = True, release
        return ClosingIterator(body(chunks), finish)

    response.get_app_iter = hand_over  # type: ignore[method-assign]
