"""From the core's reply to a response: JSON, unless it streams."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from flask import Response, request
from werkzeug.datastructures import Headers

from ..server.call import Call
from ..server.dispatch import Exchange
from ..wire import errors
from ..wire.errors import ProtocolError, Refusal
from ..wire.messages import Reply, failure, id_in
from .bearer import challenge
from .peer import HttpPeer
from .streams import stream_response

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
# What describes the body that we replace. The app's other headers, such as HSTS, are kept.
BODY_HEADERS = ("content-type", "content-length", "content-encoding", "etag", "location")
PEEK_BYTES = 64 * 1024


class Body(list[bytes]):
    close: Callable[[], None]


class JsonResponse(Response):
    """Handed to the server as it stands. werkzeug would copy its headers and wrap its body."""

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        parts: Any = self.response
        # One of the app's hooks may have changed it into something that needs werkzeug's care.
        if self.status_code != 200 or type(parts) is not list or [*map(type, parts)] != [bytes]:
            return super().__call__(environ, start_response)
        start_response(self.status, self.headers.to_wsgi_list())
        body = Body(parts)
        body.close = self.close
        return body


def respond(call: Call, peer: HttpPeer, exchange: Exchange) -> Response:
    """The work runs to its first event before the status is chosen."""
    try:
        first = next(exchange)
        if peer.takes_streams():
            return stream_response(call, peer, first, exchange)
        while True:
            next(exchange)
    except StopIteration as stop:
        reply: Reply | None = stop.value
    return accepted(call) if reply is None else _json(call, peer, reply, in_band=peer.legacy)


def accepted(call: Call) -> Response:
    assert isinstance(call.peer, HttpPeer)
    call.peer.response = call.server.app.response_class(status=202)
    del call.peer.response.headers["Content-Type"]
    return call.peer.response


def refuse(call: Call, error: ProtocolError, others: Headers | None = None) -> Response:
    peer = call.peer
    assert isinstance(peer, HttpPeer)
    call.failure = call.failure or error
    peer.end_stream()
    # Some clients show an error's message only if it has their id, which may not be read yet.
    if call.id is None and 0 < (request.content_length or 0) <= PEEK_BYTES:
        with suppress(Exception):
            call.id = id_in(request.get_data())
    response = _json(call, peer, failure(call.id, error), in_band=False)
    own = {*BODY_HEADERS, *response.headers.keys(lower=True)}
    response.headers.extend(
        (name, value) for name, value in others or () if name.lower() not in own
    )
    return response


def _json(call: Call, peer: HttpPeer, reply: Reply, in_band: bool) -> Response:
    own = call.server.app.response_class
    kind = JsonResponse if own is Response else own
    response = kind(reply.body, content_type="application/json")
    peer.response = response
    if error := reply.error:
        status = error.status if isinstance(error, Refusal) else STATUSES.get(error.code, 200)
        if not in_band or error.code in LEGACY_CODES or status in LEGACY_STATUSES:
            response.status_code = status
        if isinstance(error, Refusal):
            response.headers.update({**challenge(call, error), **error.headers})
    return response
