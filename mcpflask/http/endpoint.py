"""One POST, checked step by step. A refusal at one step runs no later one."""

from io import BytesIO
from typing import Any

from flask import Response, request
from werkzeug.exceptions import RequestEntityTooLarge

from ..legacy.adapter import serve_legacy
from ..legacy.conversation import Conversation
from ..legacy.eras import is_legacy
from ..legacy.session import read_session_id, session_id
from ..server.call import Call
from ..server.dispatch import exchange, serve_modern
from ..server.identity import authenticate
from ..wire.errors import PARSE_ERROR, Refusal, too_large
from ..wire.messages import Incoming, Malformed, parse
from .mirrors import check_standard
from .peer import HttpPeer
from .replies import accepted, respond

BROKEN_BODY = "The body was cut short, or its chunks are broken. Send it again, whole."


def is_over_limit(call: Call) -> bool:
    return (request.content_length or 0) > call.server.settings.max_message_bytes


def over_limit(call: Call) -> Refusal:
    settings = call.server.settings
    return too_large(settings.max_message_bytes, settings.key("max_message_bytes"))


def serve_post(call: Call) -> Response:
    peer = call.peer
    assert isinstance(peer, HttpPeer)
    environ = peer.environ
    # No HTML form can send this type, so another site cannot post without a preflight.
    if environ.get("CONTENT_TYPE") != "application/json" and request.mimetype != "application/json":
        raise Refusal(415, "The body must be JSON. Send Content-Type: application/json.")
    authenticate(call)
    body = _read_body(call)
    try:
        message = parse(body)
    except Malformed as error:
        call.id = error.id
        if error.code == PARSE_ERROR and request.content_encoding not in (None, "identity"):
            raise Refusal(
                415, "The body is compressed. Send it with no Content-Encoding."
            ) from None
        raise
    call.begin(message, body)
    version = environ.get("HTTP_MCP_PROTOCOL_VERSION")
    version = version and version.strip(" \t")
    peer.legacy = is_legacy(message, version, call.server.settings.protocol_versions)
    check_standard(environ, message, required=not peer.legacy and message.id is not None)
    if peer.legacy:
        return _serve_legacy(call, peer, message, version)
    if message.method is None:
        raise Refusal(400, "A response is not expected. Answer by retrying with inputResponses.")
    if message.id is None:
        return accepted(call)
    return respond(call, peer, exchange(call, serve_modern(call)))


def _read_body(call: Call) -> bytes:
    environ = call.peer.environ
    announced = environ.get("CONTENT_LENGTH") or ""
    try:
        body = _take(environ, announced)
    except RequestEntityTooLarge:
        raise over_limit(call) from None
    # Each server has classes of its own for a broken chunk.
    except Exception:
        raise Refusal(400, BROKEN_BODY) from None
    if len(body) > call.server.settings.max_message_bytes:
        raise over_limit(call)
    # Under gunicorn a body that ends early just ends.
    if announced != str(len(body)) and len(body) < (request.content_length or 0):
        raise Refusal(400, BROKEN_BODY)
    return body


def _take(environ: dict[str, Any], announced: str) -> bytes:
    """A short, plain body that no hook has touched takes one read. werkzeug's way is slower."""
    own = request._get_current_object()  # type: ignore[attr-defined]
    encoded = "HTTP_TRANSFER_ENCODING" in environ or "HTTP_CONTENT_ENCODING" in environ
    if encoded or "stream" in vars(own) or not (len(announced) <= 4 and announced.isdecimal()):
        return own.get_data()  # type: ignore[no-any-return]
    body: bytes = environ["wsgi.input"].read(int(announced))
    # For the hooks and handlers that read it after us.
    own.stream = BytesIO(body)
    return body


def _serve_legacy(call: Call, peer: HttpPeer, message: Incoming, version: str | None) -> Response:
    known = read_session_id(peer.environ.get("HTTP_MCP_SESSION_ID"))
    conversation = Conversation(call.server.hub.get(), known, call.subject)
    if message.id is None or message.method is None:
        conversation.receive(message)
        return accepted(call)
    if known:
        call.withdrawn = conversation.cancellation_of(call)
    response = respond(
        call, peer, exchange(call, serve_legacy(call, conversation, version or None))
    )
    if conversation.session is not None and conversation.session is not known:
        response.headers["Mcp-Session-Id"] = session_id(conversation.session)
    return response
