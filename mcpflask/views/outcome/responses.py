"""Reading a Flask response: a handler's, an exposed view's, or that of a hook that answered."""

import mimetypes
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote, urlsplit

from flask import current_app, has_request_context, request
from markupsafe import Markup
from werkzeug.datastructures import Headers
from werkzeug.exceptions import HTTPException
from werkzeug.http import parse_options_header
from werkzeug.wrappers import Response

from ...flask_compat import STATUS_PHRASES
from ...wire.codec import encode, encode_data
from ...wire.errors import HTTPProtocolError, ResultLimit, ResultTooLarge, ToolError
from ...wire.files import TEXTUAL, as_text, may_be_text, text_encoding
from ...wire.values import translated

MAX_MESSAGE = 2000
# An error whose streamed body is longer is told by its status alone.
ERROR_LIMIT = ResultLimit(1_000_000, "")
# What tells HTML from text such as "a < b" or "<User 7>".
TAG = re.compile(rb"</\w+>|<(!doctype|br|hr|p|img|input|meta)\b", re.IGNORECASE)
# What a client can act on in a refusal.
KEPT_HEADERS = ("Allow", "Retry-After", "WWW-Authenticate")
HTTPS_REDIRECT = (
    "The app redirects this request to HTTPS, as Flask-Talisman does. On stdio and the command "
    'line, set PREFERRED_URL_SCHEME = "https". Over HTTP, use the https:// address, and have any '
    "proxy send X-Forwarded-Proto."
)


class StatusError(ToolError):
    """The error for a response or an `abort` whose status is not a success."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def unpack_view_tuple(value: Any) -> Any:
    """Return a view's `(body, status)` as its body, or as a response if the rest matters.

    The body is not made into JSON here, because it has yet to pass its declared shape.
    """
    if type(value) is not tuple or len(value) not in (2, 3):
        return value
    value = (translated(value[0]), *value[1:])
    body, status, *headers = value
    if isinstance(body, Response):
        return current_app.make_response(value)
    # The types alone decide, so that `(rows, total)` is not data for one total and not the next.
    is_status = isinstance(status, int) and not isinstance(status, bool)
    are_headers = all(isinstance(one, Mapping | Headers | list) for one in headers)
    if not (is_status and are_headers) or isinstance(body, int | float):
        return value
    if not (400 <= status < 600 or (status >= 200 and status in STATUS_PHRASES)):
        raise TypeError(
            f"A returned tuple is (body, status), and {status} is no status. To send it as data, "
            "annotate the tuple, or return a list or a dict."
        )
    if status < 300 and not isinstance(body, bytes):
        return body
    if not isinstance(body, str | bytes):
        return Response(
            b"" if body is None else encode_data(body), status, mimetype="application/json"
        )
    return current_app.make_response(value)


def buffer_body(response: Response, limit: ResultLimit) -> None:
    """Read a streamed body into its response. Raise ResultTooLarge as soon as it is too long."""
    response.direct_passthrough = False
    if response.is_sequence:
        return
    stream = response.response
    try:
        limit.check(response.content_length or 0)
        response.response = [bytes(limit.read(response.iter_encoded()))]
    except BaseException:
        response.close()
        raise
    if hasattr(stream, "close"):
        response.call_on_close(stream.close)


def text_or_bytes(response: Response) -> str | bytes:
    """Return the body of a buffered response, and close it."""
    with closing(response):
        data = response.get_data()
    mime_type = response.mimetype or ""
    if response.content_encoding:
        return data
    # NDJSON goes by several names.
    if TEXTUAL.match(mime_type) or "json" in mime_type:
        charset = response.mimetype_params.get("charset", "utf-8")
        # Flask calls any text file UTF-8. One that is not stays bytes, so that nothing is lost.
        with suppress(UnicodeError):
            return data.decode(text_encoding(data, charset))
        return data
    name = download_name(response)
    # `send_file` takes the type from the machine's table, unless the author gives one.
    is_guess = name and mime_type == (mimetypes.guess_type(name)[0] or "application/octet-stream")
    return (is_guess and may_be_text(PurePath(name or ""), None) and as_text(data)) or data


def status_line(status: int) -> str:
    """Return a status with its phrase, such as "404 Not Found"."""
    return f"{status} {STATUS_PHRASES.get(status, 'Error')}"


def is_page(response: Response) -> bool:
    """Whether the body is HTML. Flask gives that type to any string, such as "saved"."""
    return response.mimetype == "text/html" and bool(TAG.search(response.get_data()))


def plain_text(message: Any) -> str:
    """Return a message that was written for a page as one line, without its markup."""
    text = str(message)
    if hasattr(type(message), "striptags") or TAG.search(text.encode(errors="replace")):
        return Markup(text).striptags()
    return " ".join(text.split())


def download_name(response: Response) -> str | None:
    """Return the name that a response gives its file, without any folder."""
    options = parse_options_header(response.headers.get("Content-Disposition"))[1]
    return options.get("filename", "").replace("\\", "/").rpartition("/")[2] or None


def is_https_redirect(response: Response | HTTPException) -> bool:
    """Whether `response` only sends the current request to its own path over HTTPS."""
    if isinstance(response, HTTPException) or not 300 <= response.status_code < 400:
        return False
    if not has_request_context() or request.is_secure:
        return False
    target = urlsplit(response.location or "")
    is_same = unquote(target.path) == request.root_path + request.path
    return (
        target.scheme == "https" and is_same and target.hostname == urlsplit(request.url).hostname
    )


def to_status_error(source: Response | HTTPException) -> StatusError:
    """Return the error that tells a model of a failed response or an `abort`."""
    detail: Any = None
    if isinstance(source, HTTPException) and isinstance(source.response, Response):
        source = source.response
    if isinstance(source, HTTPException):
        # flask-smorest, Flask-RESTful and webargs put their messages in `data`.
        status, detail = source.code or 500, getattr(source, "data", None) or source.description
        # Beside them webargs puts its schema, which is no message.
        if isinstance(detail, dict) and "schema" in detail and "messages" in detail:
            detail = detail["messages"]
    else:
        status = source.status_code
        with suppress(ResultTooLarge):
            buffer_body(source, ERROR_LIMIT)
            # An HTML page was written for a browser.
            if not is_page(source):
                detail = text_or_bytes(source)
    detail = translated(detail)
    title = status_line(status)
    if 300 <= status < 400 and status != 304:
        return StatusError(status, f"{title}: the app redirected, as it may do to ask for a login.")
    if not detail or isinstance(detail, bytes):
        return StatusError(status, title)
    try:
        text = detail.strip() if isinstance(detail, str) else encode(detail).decode()
    except TypeError:
        text = str(detail)
    return StatusError(status, f"{title}: {text[:MAX_MESSAGE]}")


def to_http_protocol_error(source: Response | HTTPException) -> HTTPProtocolError:
    """Return the error for a request that one of the app's hooks answered in our place.

    Whatever the hook said, the request was not served.
    """
    if is_https_redirect(source):
        return HTTPProtocolError(403, HTTPS_REDIRECT)
    error = to_status_error(source)
    if error.status < 300:
        return HTTPProtocolError(
            403, "The app answered this request before MCP could. See its hooks."
        )
    if error.status < 400:
        return HTTPProtocolError(
            401, "Authentication is required: the app redirected this request."
        )
    headers = (source.get_response() if isinstance(source, HTTPException) else source).headers
    kept = {name: headers[name] for name in KEPT_HEADERS if name in headers}
    return HTTPProtocolError(error.status, error.message, headers=kept)
