"""Writing values as a request carries them: a query string, a form, or a multipart body."""

import mimetypes
import os
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote, unquote_to_bytes, urlencode

from werkzeug.datastructures import FileMultiDict, FileStorage, Headers, MultiDict

from ..schemas.files import file_storage_input
from ..schemas.interface import Fault, InputRules, ValidationError
from ..wire.codec import encode, short_repr, to_text
from .declaration import Delimiters, Parameter

# What would end a quoted name in a part's header. Browsers write the last two so.
QUOTED = str.maketrans({"\\": "\\\\", '"': '\\"', "\r": "%0D", "\n": "%0A"})
JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
# Flask-AppBuilder unquotes a JSON parameter twice. These escapes mean the same to any parser.
URL_SAFE = str.maketrans({"&": "\\u0026", "+": "\\u002b", "%": "\\u0025"})
DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?((?:;[^,;]*)*),(.*)", re.DOTALL)


def spell(parameter: Parameter, value: Any, argument: str) -> list[tuple[str, Any]]:
    """Return the names and values that stand for an argument in a query, a form or a header."""
    name, style = parameter.name, parameter.style
    if style == "json":
        return [(name, _json_text(value))]
    if isinstance(value, dict) and style == "deepObject":
        return list(_bracketed(name, value))
    if isinstance(value, dict) and style == "form":
        if not isinstance(parameter.delimiter, str):
            return list(_pairs(value))
        value = [part for pair in _pairs(value) for part in pair]
    pairs = _pairs({name: join_lists(value, parameter.delimiter, (argument,))})
    return [(name, _json_text(one) if isinstance(one, dict) else one) for _, one in pairs]


def _json_text(value: Any) -> str:
    return JSON_STRING.sub(lambda match: match[0].translate(URL_SAFE), encode(value).decode())


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _bracketed(f"{name}[{key}]", member)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _bracketed(f"{name}[{index}]" if isinstance(item, dict) else name, item)
    elif value is not None:
        yield name, value


def join_lists(value: Any, delimiter: Delimiters, path: tuple[str | int, ...]) -> Any:
    """Return `value` with each delimited list in it as its one string."""
    if isinstance(value, dict) and isinstance(delimiter, dict):
        return {k: join_lists(one, delimiter.get(k), (*path, k)) for k, one in value.items()}
    if not (delimiter and isinstance(value, list)):
        return value
    if not isinstance(delimiter, str) or any(isinstance(item, list) for item in value):
        return [join_lists(item, delimiter, (*path, index)) for index, item in enumerate(value)]
    texts = [to_text(item) for item in value]
    for index, text in enumerate(texts):
        if delimiter in text:
            problem = f"cannot hold {delimiter!r}, at which the view would split {short_repr(text)}"
            raise ValidationError([Fault(problem, (*path, index))])
    return delimiter.join(texts)


def read_data_urls(value: Any) -> Any:
    """Return a file argument, or a list of them, with each `data:` URL as a file object."""
    if isinstance(value, list):
        return [read_data_urls(item) for item in value]
    file = value if isinstance(value, dict) else {"base64": value}
    if not (match := DATA_URL.fullmatch(str(file.get("base64")))):
        return value
    mime_type, options, content = match[1] or "text/plain", match[2], unquote_to_bytes(match[3])
    named = re.search(";name=([^;]+)", options)
    name = unquote(named[1]) if named else f"upload{mimetypes.guess_extension(mime_type) or ''}"
    encoded = content if ";base64" in options else b64encode(content)
    return {"filename": name, "mime_type": mime_type, **file, "base64": encoded.decode("latin-1")}


def load_file(value: Any, path: tuple[str | int, ...], rules: InputRules) -> Any:
    """Return a file object as a `FileStorage`, or raise ValidationError for the one at `path`."""
    try:
        return file_storage_input(FileStorage, rules).load(value)
    except ValidationError as error:
        raise ValidationError([Fault(f.text, (*path, *f.path)) for f in error.faults]) from None


def _pairs(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each name with each of its values. A list repeats the name, and None is absent."""
    for name, value in fields.lists() if isinstance(fields, MultiDict) else fields.items():
        values = value if isinstance(value, list) else [value]
        yield from ((name, one) for one in values if one is not None)


def encode_query(fields: Mapping[str, Any]) -> str:
    """Return a query string, which is also the body of a form without files."""
    return urlencode([(name, to_text(value)) for name, value in _pairs(fields)])


def encode_form(form: Mapping[str, Any], files: Mapping[str, Any]) -> tuple[str, bytes]:
    """Return the content type and the body of a form."""
    uploads = FileMultiDict()
    for name, file in _pairs(files):
        uploads.add_file(name, *(file if isinstance(file, tuple) else [file]))
    if not uploads:
        return "application/x-www-form-urlencoded", encode_query(form).encode()
    # werkzeug's own encoder is only for tests: it lets a file's name add to its header.
    boundary = os.urandom(16).hex()
    delimiter = f"--{boundary}".encode()
    parts = (_part(name, value) for name, value in [*_pairs(form), *_pairs(uploads)])
    body = b"".join(b"%b\r\n%b\r\n" % (delimiter, part) for part in parts)
    return f"multipart/form-data; boundary={boundary}", body + delimiter + b"--\r\n"


def _part(name: str, value: Any) -> bytes:
    disposition = f'form-data; name="{name.translate(QUOTED)}"'
    headers = Headers()
    if isinstance(value, FileStorage):
        disposition += f'; filename="{(value.filename or "").translate(QUOTED)}"'
        headers["Content-Type"] = value.content_type or "application/octet-stream"
        data: bytes = value.stream.read()
    else:
        data = to_text(value).encode()
    headers["Content-Disposition"] = disposition
    return str(headers).encode() + data


def environ_key(header: str) -> str:
    """Return the key under which WSGI has a header."""
    key = header.upper().replace("-", "_")
    return key if key == "CONTENT_TYPE" else f"HTTP_{key}"
