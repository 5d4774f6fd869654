"""Reading a Flask response: a handler's, an exposed view's, or that of a hook that answered."""

from contextlib import closing
from typing import Any

from flask import current_app
from werkzeug.exceptions import HTTPException
from werkzeug.http import HTTP_STATUS_CODES
from werkzeug.wrappers import Response

from ..wire.codec import encode
from ..wire.content import TEXTUAL
from ..wire.errors import Refusal, ToolError

MAX_MESSAGE = 2000
# What a client can act on in a refusal.
KEPT_HEADERS = ("Allow", "Retry-After", "WWW-Authenticate")


class StatusError(ToolError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def as_response(value: Any, tuples: bool) -> Response | None:
    """`value` as a response, if a view would mean one by it.

    `({"error": ...}, 404)` could be data too, so it counts only if `tuples` says so.
    """
    if type(value) is tuple and len(value) in (2, 3):
        with_status = isinstance(value[1], int) and value[1] in HTTP_STATUS_CODES
        if isinstance(value[0], Response) or (tuples and with_status):
            return current_app.make_response(value)
    return value if isinstance(value, Response) else None


def _body(response: Response) -> str | bytes:
    response.direct_passthrough = False
    with closing(response):
        data = response.get_data()
    if TEXTUAL.match(response.mimetype or "") and not response.content_encoding:
        return data.decode(response.mimetype_params.get("charset", "utf-8"), "replace")
    return data


def body_of(response: Response) -> str | bytes:
    """The text or bytes of a response that went well. Any other is raised."""
    if response.status_code >= 300:
        raise error_of(response)
    return _body(response)


def error_of(source: Response | HTTPException) -> StatusError:
    detail: Any = None
    if isinstance(source, HTTPException) and isinstance(source.response, Response):
        source = source.response
    if isinstance(source, HTTPException):
        # flask-smorest, Flask-RESTful and webargs put their messages in `data`.
        status, detail = source.code or 500, getattr(source, "data", None) or source.description
    else:
        status = source.status_code
        # An HTML page was written for a browser.
        if source.mimetype != "text/html" or b"<" not in b"".join(source.iter_encoded()):
            detail = _body(source)
    title = f"{status} {HTTP_STATUS_CODES.get(status, 'Error')}"
    if 300 <= status < 400:
        return StatusError(status, f"{title}: the app redirected, as it may do to ask for a login.")
    if not detail or isinstance(detail, bytes):
        return StatusError(status, title)
    text = detail.strip() if isinstance(detail, str) else _as_text(detail)
    return StatusError(status, f"{title}: {text[:MAX_MESSAGE]}")


def _as_text(detail: Any) -> str:
    try:
        return encode(detail).decode()
    except TypeError:
        return str(detail)


def refusal_of(source: Response | HTTPException) -> Refusal:
    """The app answered in our place. Whatever it said, the request was not served."""
    error = error_of(source)
    if error.status < 300:
        return Refusal(403, "The app answered this request before MCP could. See its hooks.")
    if error.status < 400:
        return Refusal(401, "Authentication is required: the app redirected this request.")
    headers = (source.get_response() if isinstance(source, HTTPException) else source).headers
    kept = {name: headers[name] for name in KEPT_HEADERS if name in headers}
    return Refusal(error.status, error.message, headers=kept)
