"""JSON-RPC messages: reading the client's, and checking and writing ours."""

import json
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any, Literal, TypeVar, cast

import msgspec

from .codec import PARSER_DEPTH, Json, decode, drop_none, encode, is_deeper_than
from .errors import INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR, ProtocolError
from .values import is_lazy

T = TypeVar("T")
RequestId = str | int
# In characters. The limit on a result does not cover an error, which must always arrive.
MAX_ERROR_LENGTH = 100_000


class JSONRPCMessage(msgspec.Struct, frozen=True):
    """A request, a notification (no id), or a 2025 client's response to us (no method)."""

    id: RequestId | None
    method: str | None
    params: Json


class JSONRPCRequest(JSONRPCMessage, frozen=True):
    """A message that expects a response, with the bytes that it came as."""

    id: RequestId
    method: str
    body: bytes

    def sent_arguments(self) -> Any:
        """Return `arguments` as the client sent them. A handler may change those in `params`."""
        return parse(self.body).params.get("arguments")


class ClientMeta(msgspec.Struct, frozen=True):
    """What a client says of itself: in a request's `_meta`, or in 2025 in `initialize`."""

    protocol_version: str
    capabilities: Json
    # Its name and version.
    info: Json | None
    # The request's whole `_meta`.
    meta: Json
    # The least severe level of log message that it wants, or None for no messages.
    log_level: str | None


class ProgressParams(msgspec.Struct, omit_defaults=True, rename="camel", gc=False):
    """The params of `notifications/progress`."""

    progress_token: str | int | None
    progress: float
    total: float | None = None
    message: str | None = None


class MalformedMessage(ProtocolError):
    """A message that could not be read. It keeps the id, so that the client stops waiting."""

    def __init__(self, code: int, message: str, document: Any) -> None:
        super().__init__(code, message)
        found = document.get("id") if isinstance(document, dict) else None
        usable = type(found) is int or (isinstance(found, str) and found.isprintable())
        self.id: RequestId | None = found if usable else None


class JSONRPCResponse(msgspec.Struct):
    """The encoded response to a request, and its error if it is one."""

    body: bytes
    error: ProtocolError | None = None


class Icon(msgspec.Struct, rename="camel"):
    """An icon as the specification has it."""

    src: str
    mime_type: str = ""
    sizes: list[str] = []
    theme: Literal["dark", "light"] = "light"


TEXT = (str, "a string")
FLAG = (bool, "True or False")
# The type of each field that an author fills in, and the words for it.
LISTED_FIELDS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("title", "description", "mimeType", "instructions"), TEXT),
    **dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), FLAG),
    "icons": (list[Icon], 'a list such as [{"src": URL}]'),
    "annotations": (Json, "a dict"),
    "_meta": (Json, "a dict"),
    "size": (int, "an integer"),
}


def parse(body: bytes) -> JSONRPCMessage:
    """Decode one message, as a JSONRPCRequest if it is one. Raise MalformedMessage."""
    body = body.removeprefix(BOM_UTF8)
    try:
        document = decode(body)
    except ValueError as error:
        raise _parse_error(body, str(error)) from None
    fault = _find_fault(document)
    if fault:
        raise MalformedMessage(INVALID_REQUEST, f"Invalid request: {fault}.", document)
    if "method" not in document:
        return JSONRPCMessage(document.get("id"), None, document)
    method, params = document["method"], document.get("params") or {}
    if "id" not in document:
        return JSONRPCMessage(None, method, params)
    return JSONRPCRequest(document["id"], method, params, body)


def parse_request(body: bytes) -> JSONRPCRequest:
    """Decode a message that is known to be a request, such as one that was served before."""
    return cast(JSONRPCRequest, parse(body))


def _find_fault(document: Any) -> str | None:
    if type(document) is not dict:
        return "send one JSON object a message; batches are not supported"
    if document.get("jsonrpc") != "2.0":
        return "'jsonrpc' must be \"2.0\""
    if "method" not in document and ("result" in document or "error" in document):
        return None if type(document.get("id")) in (str, int, type(None)) else "'id' is not valid"
    if type(document.get("id", 0)) not in (str, int):
        return "'id' must be a string or an integer"
    if type(document.get("method")) is not str:
        return "'method' must be a string"
    if type(document.get("params")) not in (dict, type(None)):
        return "'params' must be an object"
    return None


def _parse_error(body: bytes, cause: str) -> MalformedMessage:
    # Clients do send NaN and half an emoji. The lenient parser finds their request's id.
    constants: list[str] = []
    document = None
    if not is_deeper_than(body, PARSER_DEPTH):
        with suppress(ValueError, RecursionError):
            document = json.loads(body.decode(errors="replace"), parse_constant=constants.append)
    if document is not None and ("truncated" in cause or "surrogate" in cause):
        cause = "a string holds half of a surrogate pair"
    elif constants:
        cause = f"{constants[0]} is no JSON number"
    return MalformedMessage(
        PARSE_ERROR, f"Parse error: {cause}. Send valid JSON in UTF-8.", document
    )


def find_request_id(body: bytes) -> RequestId | None:
    """Return the id in an encoded message, even in one that is malformed."""
    try:
        return parse(body).id
    except MalformedMessage as error:
        return error.id


def get_meta(params: Json) -> Json:
    """Return the `_meta` of `params`, or an empty one if it is no object."""
    meta = params.get("_meta")
    return meta if type(meta) is dict else {}


def read_params(params: Any, shape: type[T]) -> T:
    """Convert `params` to `shape`, or raise the protocol's error for invalid params."""
    try:
        return msgspec.convert(params, shape)
    except msgspec.ValidationError as error:
        raise ProtocolError(INVALID_PARAMS, f"Invalid params: {error}.") from None


def result_response(request_id: RequestId | None, result: Json) -> JSONRPCResponse:
    """Encode the response that carries `result`."""
    return JSONRPCResponse(encode({"jsonrpc": "2.0", "id": request_id, "result": result}))


def error_response(request_id: RequestId | None, error: ProtocolError) -> JSONRPCResponse:
    """Encode the response that carries `error`."""
    fields = drop_none(
        {"code": error.code, "message": error_text(error.message), "data": error.data}
    )
    return JSONRPCResponse(
        encode(drop_none({"jsonrpc": "2.0", "id": request_id, "error": fields})), error
    )


def encode_message(method: str, params: Json | None, request_id: RequestId | None = None) -> bytes:
    """Encode a notification, or with an id a request."""
    return encode(
        drop_none({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
    )


def encode_progress(
    token: str | int | None, progress: float, total: float | None, message: str | None
) -> bytes:
    """Encode a notification of progress. A stream is made of these, so it builds no dicts."""
    params = encode(ProgressParams(token, progress, total, message))
    return b'{"jsonrpc":"2.0","method":"notifications/progress","params":%b}' % params


def replace_surrogates(text: object) -> str:
    """Return `text` so that it can be encoded. It may quote a file name that is not Unicode."""
    return str(text).encode(errors="replace").decode()


def error_text(message: object) -> str:
    """Return an error's message as it is sent. It may quote all that a failed command wrote."""
    text = replace_surrogates(message)
    if len(text) <= MAX_ERROR_LENGTH:
        return text
    return f"{text[:MAX_ERROR_LENGTH]}... ({len(text):,} characters in all)"


def check_listing(listing: Json) -> None:
    """Raise TypeError for a field of `listing` that breaks the protocol's schema.

    A client refuses a whole list for one wrong field.
    """
    for name, value in listing.items():
        if name not in LISTED_FIELDS:
            continue
        expected, words = LISTED_FIELDS[name]
        if type(value) is not expected and not (expected is str and is_lazy(value)):
            try:
                msgspec.convert(value, expected)
            except msgspec.ValidationError:
                raise TypeError(f"{name} must be {words}, not {value!r:.80}.") from None
        if name == "annotations":
            check_listing(value)
