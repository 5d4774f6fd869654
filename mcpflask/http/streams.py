"""Server-sent events."""

from collections.abc import Iterator

from flask import Response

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
        else:
            raise RuntimeError(
                "An after_request hook is reading an MCP stream that waits for its client, and "
                "would never finish. Have the hook skip a response whose is_streamed is true."
            )
        try:
            event = next(exchange)
        except StopIteration as stop:
            if stop.value is not None:
                yield _frame(stop.value.body)
            return
