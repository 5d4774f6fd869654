"""One POST, checked step by step. A refusal at one step runs no later one."""

from io import BytesIO
from typing import Any

from flask import Response, request
from werkzeug.exceptions import RequestEntityTooLarge

from ..app_state import AppState
from ..flask_compat import get_request, is_body_untouched
from ..legacy.adapter import is_legacy, serve_legacy
from ..legacy.session import LegacyConnection, read_session_id, session_id
from ..methods.dispatch import serve_modern
from ..runtime.call import CONTEXT_KEY
from ..wire.errors import PARSE_ERROR, HTTPProtocolError
from ..wire.messages import JSONRPCMessage, JSONRPCRequest, MalformedMessage, parse
from .headers import check_standard_headers
from .responses import make_accepted_response, make_response
from .transport import HTTPContext

BROKEN_BODY = "The body was cut short, or its chunks are broken. Send it again, whole."
COMPRESSED = "The body is compressed. Send it with no Content-Encoding."
NO_LENGTH = "This server cannot read a chunked body. Send it with a Content-Length."


def serve_post(**prefix_variables: Any) -> Response:
    """The endpoint's view. The app's hooks and authentication have let the request through."""
    context: HTTPContext = get_request().environ[CONTEXT_KEY]
    app_state, transport = context.app_state, context.transport
    environ = transport.environ
    # No HTML form can send this type, so another site cannot post without a preflight.
    if environ.get("CONTENT_TYPE") != "application/json" and request.mimetype != "application/json":
        raise HTTPProtocolError(415, "The body must be JSON. Send Content-Type: application/json.")
    body = _read_body(app_state, environ)
    transport.body_read = True
    try:
        message = context.message = parse(body)
    except MalformedMessage as error:
        transport.request_id = error.id
        if error.code == PARSE_ERROR and request.content_encoding not in (None, "identity"):
            raise HTTPProtocolError(415, COMPRESSED) from None
        raise
    transport.request_id = message.id
    version = environ.get("HTTP_MCP_PROTOCOL_VERSION")
    version = version and version.strip(" \t")
    transport.legacy = is_legacy(message, version, app_state.settings.protocol_versions)
    name_field = (
        app_state.catalog.find_method(message.method).name_field if message.method else None
    )
    required = not transport.legacy and message.id is not None
    check_standard_headers(environ, message, name_field, required)
    if transport.legacy:
        return _serve_legacy(context, message, version or None)
    if message.method is None:
        raise HTTPProtocolError(
            400, "A response is not expected. Answer by retrying with inputResponses."
        )
    if not isinstance(message, JSONRPCRequest):
        return make_accepted_response(context)
    return make_response(context, serve_modern(context, message))


def _read_body(app_state: AppState, environ: dict[str, Any]) -> bytes:
    announced = environ.get("CONTENT_LENGTH") or ""
    try:
        body = _read_stream(environ, announced)
    except RequestEntityTooLarge:
        raise
    # Each server has classes of its own for a broken chunk.
    except Exception:
        raise HTTPProtocolError(400, BROKEN_BODY) from None
    if len(body) > app_state.settings.max_message_bytes:
        raise RequestEntityTooLarge
    # Under gunicorn a body that ends early just ends.
    if announced != str(len(body)) and len(body) < (request.content_length or 0):
        raise HTTPProtocolError(400, BROKEN_BODY)
    if not body and _is_withheld(environ):
        raise HTTPProtocolError(411, NO_LENGTH)
    return body


def _is_withheld(environ: dict[str, Any]) -> bool:
    """Whether the request has a body of unstated length, which the server does not hand over."""
    if request.content_length is not None or "wsgi.input_terminated" in environ:
        return False
    # From HTTP/2 on, such a body has no header that announces it.
    return "HTTP_TRANSFER_ENCODING" in environ or environ.get("SERVER_PROTOCOL", "") >= "HTTP/2"


def _read_stream(environ: dict[str, Any], announced: str) -> bytes:
    """Return the request's body. A short, plain one that no hook has touched takes one read.

    werkzeug's way makes a small call 4% slower under Granian and 3% slower under uWSGI.
    """
    own = get_request()
    encoded = "HTTP_TRANSFER_ENCODING" in environ or "HTTP_CONTENT_ENCODING" in environ
    short = len(announced) <= 4 and announced.isdecimal()
    if encoded or not short or not is_body_untouched(own):
        return own.get_data()
    body: bytes = environ["wsgi.input"].read(int(announced))
    # For the hooks and handlers that read it after us.
    own.stream = BytesIO(body)
    return body


def _serve_legacy(context: HTTPContext, message: JSONRPCMessage, version: str | None) -> Response:
    transport = context.transport
    session = read_session_id(transport.environ.get("HTTP_MCP_SESSION_ID"))
    connection = LegacyConnection(context.app_state.pubsub.get(), session, context.subject)
    if not isinstance(message, JSONRPCRequest):
        connection.receive(message)
        return make_accepted_response(context)
    if session:
        transport.find_cancellation = connection.cancellation_finder(message.id)
    response = make_response(context, serve_legacy(context, message, connection, version))
    if connection.session is not None and connection.session is not session:
        response.headers["Mcp-Session-Id"] = session_id(connection.session)
    return response
