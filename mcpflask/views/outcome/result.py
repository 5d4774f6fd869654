"""What the model is given of a view's answer: data, text or a file."""

import json
from contextlib import suppress
from urllib.parse import quote

import msgspec
from werkzeug.wrappers import Response

from ...schemas.interface import Output, ValidationError
from ...wire.codec import Json, encode
from ...wire.content import IMAGE_TYPES, Audio, Block, Embedded, Image
from .errors import describe, find_error, flashed_text
from .responses import download_name, is_page, status_line, text_or_bytes
from .visit import Visit, called_views, reporting_write

# What says that there is more, or when to ask again.
PASSED_HEADERS = (
    *("Link", "X-Total-Count", "X-Pagination", "X-Total", "X-Total-Pages", "X-Next-Page"),
    *("X-Next-Cursor", "Content-Range", "Retry-After"),
)
CHECK_JSON = msgspec.json.Decoder(msgspec.Raw).decode
NOTES = {"response_headers": {"type": "object"}, "flashed_messages": {"type": "string"}}
DRAWN_AGAIN = "\nThe view drew a form, as it does after a refusal too. It may not have saved."


class Outcome(msgspec.Struct, frozen=True):
    """What a view's answer comes to: an error, or else data, blocks or both."""

    error: Exception | None = None
    # The structured content, as compact JSON.
    data: bytes | None = None
    # What follows the data's own text.
    content: list[str | Block] = []
    # For a write that was answered well, what to say if the result cannot be sent.
    receipt: str = ""


def read_outcome(
    response: Response,
    visit: Visit | None = None,
    output: Output | None = None,
    redirects: bool | None = None,
    headers: tuple[str, ...] = (),
    tool: str = "view",
) -> Outcome:
    """Return the outcome of a response. The body of a success must be buffered.

    :param visit: The request that it answers. A response that a handler made has none.
    :param output: The shape that its JSON is cut down to.
    :param redirects: Whether a redirect is a result. By default, that of a write is.
    :param headers: The names of headers to pass on, besides `PASSED_HEADERS`.
    :param tool: The tool's name, which is in the URI of a file.
    """
    visit = visit or called_views.get(response)
    if error := find_error(response, visit, redirects, output):
        return Outcome(error)
    seen = visit or Visit()
    status = response.status_code
    # The usual answer is JSON, with nothing to cut from it.
    if status in (200, 201) and not output and (data := _plain_json(response)):
        passed = _passed_headers(response, headers, False)
        return Outcome(None, _with_notes(data, passed, seen), [], seen.receipt(status))
    said = describe(f"The view redirected to {response.location}" if status >= 300 else "", seen)
    receipt = said if status >= 300 else seen.receipt(status)
    schema = output and output.schema
    with reporting_write(receipt):
        data, body = (None, "") if status >= 300 or status == 204 else _read(response, output)
        passed = _passed_headers(response, headers, status < 300 and not (data or body))
        if visit and isinstance(body, str) and body and is_page(response):
            from .markdown import page_text

            body = page_text(body)
            is_unclear = any(category in ("message", "warning") for category, _ in visit.flashes)
            if visit.is_write and is_unclear and "[form POST" in body:
                said += DRAWN_AGAIN
        elif visit and status < 300 and not (data or body):
            body = f"{status_line(status)}: the request succeeded, and the view sent no content."
        if schema and data is None:
            # Clients refuse a success that lacks the structured content which its tool promised.
            if schema.get("type") != "object" or schema.get("required") or status >= 300:
                raise ValueError("This tool has an output schema, but its response has no data.")
            data = b"{}"
        if data and (not schema or _has_room(schema)):
            data, passed, said = _with_notes(data, passed, seen), {}, ""
        lines = "\n".join(f"{name}: {value}" for name, value in passed.items())
        content = [said, _block(response, body, tool), lines]
        return Outcome(None, data, [part for part in content if part], receipt)


def _read(response: Response, output: Output | None) -> tuple[bytes | None, str | bytes]:
    """Return the JSON of a successful response, or else None and its body."""
    body = text_or_bytes(response)
    if response.is_json and isinstance(body, str) and body:
        # An API library writes a view's None as JSON.
        if body in ("null", "null\n") and not (output and output.schema):
            return None, ""
        try:
            # Flask writes NaN as it is, which only Python's own parser reads.
            return (output.redump if output else encode)(json.loads(body)), ""
        except ValidationError as invalid:
            raise ValueError(f"The result breaks its declared shape: {invalid}.") from None
        except json.JSONDecodeError:
            pass
    if output and body:
        raise ValueError(
            f"This tool has an output schema, but its response is {response.mimetype}."
        )
    return None, body


def _plain_json(response: Response) -> bytes | None:
    """Return the usual body, a JSON object or list, checked and compact. None for any other."""
    data = response.get_data()
    is_json = response.content_type == "application/json" or response.is_json
    if is_json and data[:1] in (b"{", b"["):
        with suppress(ValueError, msgspec.DecodeError):
            # Only escapes, which cost a model tokens, are a reason to decode it.
            if (b"\\" in data and b"\\u" in data) or not data.isascii():
                data = encode(msgspec.json.decode(data))
            elif b"\n" in (data := data.rstrip()) or b'": ' in data[:200]:
                data = msgspec.json.format(data, indent=-1)
            else:
                CHECK_JSON(data)
            response.close()
            return data
    return None


def _block(response: Response, body: str | bytes, tool: str) -> str | Block:
    if isinstance(body, str) or not body:
        return str(body or "")
    mime_type = response.mimetype or ""
    if mime_type in IMAGE_TYPES:
        return Image(body, mime_type)
    if mime_type.startswith("audio/"):
        return Audio(body, mime_type)
    name = quote(download_name(response) or "result", safe="")
    return Embedded(f"tool://{tool}/{name}", body, mime_type)


def _passed_headers(response: Response, names: tuple[str, ...], is_empty: bool) -> dict[str, str]:
    """Return the headers that the model is told, and what else the body alone would not tell."""
    sent = {name.lower() for name, _ in response.headers}
    wanted = (*["Location"] * is_empty, *PASSED_HEADERS, *names)
    spelled = {name.lower(): name for name in wanted if name.lower() in sent}
    passed = {name: ", ".join(response.headers.getlist(name)) for name in spelled.values()}
    disposition = response.headers["Content-Disposition"] if "content-disposition" in sent else ""
    if disposition.lower().startswith("attachment") and (filename := download_name(response)):
        passed["File name"] = " ".join(filename.splitlines())
    return passed


def _with_notes(data: bytes, headers: dict[str, str], visit: Visit) -> bytes:
    """Return `data` with any headers and flashed messages in it.

    Given structured content, some hosts show the model nothing else.
    """
    if not (headers or visit.flashes):
        return data
    notes = {"response_headers": headers, "flashed_messages": flashed_text(visit)}
    members = data[1:-1] if data.startswith(b"{") else b'"result":' + data
    added = encode({key: note for key, note in notes.items() if note})[1:-1]
    return b"{%b}" % b",".join(filter(None, [members, added]))


def _has_room(schema: Json) -> bool:
    is_open = schema.get("type") == "object" and "additionalProperties" not in schema
    return is_open or "response_headers" in schema.get("properties", ())


def with_room_for_notes(schema: Json) -> Json:
    """Return an output schema that its data also fits with headers and flashed messages."""
    if schema.get("type") == "array":
        result = {"type": "array", "description": "The list, where anything comes with it."}
        return {**schema, "type": ["array", "object"], "properties": {"result": result, **NOTES}}
    if schema.get("type") == "object" and not _has_room(schema):
        return {**schema, "properties": {**NOTES, **schema.get("properties", {})}}
    return schema
