"""Files and paths as hints: a `FileStorage` travels as an object, and a path as a string."""

import mimetypes
import os
import re
from base64 import b64decode
from collections.abc import Callable
from io import BytesIO
from pathlib import PurePath
from typing import Any

from ..wire.codec import Json, encode, short_repr
from .interface import DEFAULT_RULES, Fault, Input, InputRules, Output, ValidationError
from .json_schema.arguments import ArgumentValidator
from .json_schema.building import record

# Both the name and the type may be written into a header of a multipart body.
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
MIME_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[ -~]*)?", re.ASCII)


def file_schema(rules: InputRules = DEFAULT_RULES) -> Json:
    """Return the JSON Schema of a file object.

    That it has exactly one kind of content is said in words, because hosts reject `oneOf`.
    """
    described = {
        "filename": "The file's name, such as notes.txt.",
        "text": "The content of a text file. Give either this or base64.",
        "base64": "The content of any other file, in base64. Give either this or text.",
        "mime_type": "Such as image/png. By default from the file's name.",
    }
    properties = {key: {"type": "string", "description": text} for key, text in described.items()}
    return record(properties, ["filename"], None if rules.unknown == "exclude" else False)


def make_input(cls: type, rules: InputRules) -> Input:
    """Build the Input for a `FileStorage`, or for a path, which the handler must confine."""
    if not issubclass(cls, PurePath):
        return file_storage_input(cls, rules)
    # `Path("")` is the working directory, which nobody means by an empty string.
    validate = ArgumentValidator({"type": "string", "minLength": 1}, rules)

    def load(value: Any) -> Any:
        text, faults = validate(value)
        if faults or "\0" in text:
            raise ValidationError([Fault(f"must be a path, not {short_repr(value)}")])
        return cls(text)

    return Input(validate.root, load)


def make_output(cls: type) -> Output:
    """Build the Output for a path, which also takes a string."""
    if not issubclass(cls, PurePath):
        raise TypeError("a FileStorage is for arguments. Return Embedded(...) or send_file(...)")

    def dump(value: Any) -> bytes:
        if not isinstance(value, str | os.PathLike):
            raise ValidationError([Fault(f"is a {type(value).__name__}, not a path")])
        return encode(os.fspath(value))

    schema = {"type": "string"}
    return Output(schema, dump, dump, schema)


def file_storage_input(file_storage: Callable[..., Any], rules: InputRules) -> Input:
    """Build the Input that loads a file object as `file_storage`, which is werkzeug's class."""
    validate = ArgumentValidator(file_schema(rules), rules)

    def load(value: Any) -> Any:
        fields, faults = validate.load(value), list[Fault]()
        filename, data = _read_filename(fields["filename"], faults), _read_data(fields, faults)
        mime_type = fields.get("mime_type") or _default_mime_type(filename, fields)
        if not MIME_TYPE.fullmatch(mime_type):
            text = f'must be a type such as "image/png", not {short_repr(mime_type)}'
            faults.append(Fault(text, ("mime_type",)))
        if faults:
            raise ValidationError(faults)
        return file_storage(
            BytesIO(data), filename, content_type=mime_type, content_length=len(data)
        )

    return Input(validate.root, load)


def _read_filename(sent: str, faults: list[Fault]) -> str:
    """Return the last component of a name, so that it cannot lead out of a folder."""
    filename = sent.replace("\\", "/").rpartition("/")[2]
    if filename.strip() in ("", ".", "..") or CONTROL_CHARACTER.search(filename):
        text = f'must be a file\'s name such as "notes.txt", not {short_repr(sent)}'
        faults.append(Fault(text, ("filename",)))
    return filename


def _read_data(fields: Json, faults: list[Fault]) -> bytes:
    text, encoded = fields.get("text"), fields.get("base64")
    # A model that fills in every property gives "" for the one that it does not use.
    if (text and encoded) or (text is None and encoded is None):
        faults.append(Fault("must have exactly one of text and base64"))
        return b""
    if not encoded:
        return str(text or "").encode()
    # The `base64` command wraps its lines, and models leave the padding off.
    digits = "".join(encoded.split()).rstrip("=")
    try:
        return b64decode(digits + "=" * (-len(digits) % 4), altchars="-_", validate=True)
    except ValueError:
        problem = f"must be base64, not {short_repr(encoded)}. Send plain text as text"
        faults.append(Fault(problem, ("base64",)))
        return b""


def _default_mime_type(filename: str, fields: Json) -> str:
    # With a slash before it, a name such as "data:x" is not read as a URL.
    mime_type, compression = mimetypes.guess_type(f"/{filename}")
    if mime_type and not compression:
        return mime_type
    return "application/octet-stream" if fields.get("base64") else "text/plain"
