"""Finding a resource by its URI, and reading it."""

import json
import os
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

import msgspec
from werkzeug.wrappers import Response

from ..registry.entries import Resource
from ..runtime.call import Call, ResultStream
from ..runtime.error_handling import resource_not_found
from ..runtime.guards import check_access
from ..runtime.invoke import invoke
from ..schemas.json_schema.coercion import coerce
from ..schemas.json_schema.validator import Validator
from ..schemas.json_schema.walk import kinds_of
from ..views.outcome.errors import find_error
from ..views.outcome.responses import StatusError, buffer_body, text_or_bytes
from ..views.outcome.visit import called_views
from ..wire.codec import Json, drop_none, encode, short_repr
from ..wire.content import Block, fields_of, resource_contents
from ..wire.errors import ResultLimit
from ..wire.uri_templates import (
    MAX_URI_LENGTH,
    is_unsafe_path,
    lower_scheme,
    normalize_uri,
    restore_delimiters,
)
from .tool_results import dump, unpack


def find_resource(call: Call, uri: str) -> tuple[Resource, Json] | None:
    """Return the resource that this caller has at `uri`, with its arguments."""
    if len(uri) > MAX_URI_LENGTH:
        raise resource_not_found(
            uri[:MAX_URI_LENGTH], f"A URI may have {MAX_URI_LENGTH} characters."
        )
    key = normalize_uri(uri)
    # A hidden match does not fall through to a wider template, which might serve the same thing.
    resource, values = match_uri(call, key)
    if resource is None:
        return None
    reading = call.method.name == "resources/read"
    if reading:
        # A guard may compare `current_call.name`.
        call.name = resource.template.with_own_scheme(uri)
    texts = {name: _texts(resource, name, several) for name, several in values.items()}
    unsafe = [text for several, _ in texts.values() for text in several if is_unsafe_path(text)]
    if (unsafe and not reading) or not check_access(call, resource):
        return None
    if unsafe:
        raise resource_not_found(
            uri,
            f"The value {short_repr(unsafe[0])} is refused as an unsafe path. Send one with no "
            "'..' segment, leading slash or drive, NUL, or bytes that are not UTF-8.",
        )
    # Nor may `a%2Fb`, `./a/b` or `a/b#c` reach through a template what is guarded as `a/b`, nor
    # `07` what is guarded as `7`.
    unmarked = key.partition("#")[0] if resource.template.query else key
    spellings = {resource.template.as_path(key), unmarked}
    as_read = {name: _as_read(resource, name, several[0]) for name, several in values.items()}
    if any(as_read[name] != several[0] for name, several in values.items()):
        usual = resource.template.with_values(as_read)
        spellings |= {usual, resource.template.as_path(usual)}
    for plain in spellings - {key}:
        plainer = match_uri(call, plain)[0]
        if plainer is not None and plainer is not resource and not check_access(call, plainer):
            return None
    return resource, {
        name: several if listed or several[1:] else several[0]
        for name, (several, listed) in texts.items()
        if several
    }


def match_uri(call: Call, key: str) -> tuple[Resource | None, dict[str, list[str]]]:
    """Return the resource that best matches a normalized URI, and its values, guards apart."""
    catalog = call.app_state.catalog
    if resource := catalog.resources.get(key):
        return resource, {}
    matches = (
        (resource, values)
        for resource in list(catalog.templates.values())
        if (values := resource.template.match(key)) is not None
    )
    return max(matches, key=lambda match: match[0].template.rank, default=(None, {}))


def scheme_spellings(call: Call, uri: str) -> set[str]:
    """Return `uri` with its scheme as it was sent, as it was registered, and in lower case.

    The bus's topic for a resource keeps the spelling that was given to `notify_updated`.
    """
    resource = match_uri(call, normalize_uri(uri))[0]
    return {uri, lower_scheme(uri), resource.template.with_own_scheme(uri) if resource else uri}


def _texts(resource: Resource, name: str, values: list[str]) -> tuple[list[str], bool]:
    """A variable's decoded values, and whether its parameter is a list, which commas divide."""
    schema = resource.input.schema
    kinds = kinds_of(schema["properties"].get(name), schema)
    listed = "array" in kinds and "string" not in kinds
    parts = ",".join(values).split(",") if listed else values
    if "" in parts and (listed or not Validator(schema).holds(schema["properties"].get(name), "")):
        parts = [part for part in parts if part]
    return [restore_delimiters(part) for part in parts], listed


def _as_read(resource: Resource, name: str, text: str) -> str:
    """Return the usual spelling of the number, boolean or UUID that a variable's text becomes."""
    schema = resource.input.schema
    member = schema["properties"].get(name)
    kinds = kinds_of(member, schema)
    if "string" not in kinds:
        value = coerce(restore_delimiters(text), kinds - {"number"})
        return encode(value).decode() if isinstance(value, int | float) else text
    if isinstance(member, dict) and member.get("format") == "uuid":
        with suppress(ValueError):
            return str(UUID(restore_delimiters(text)))
    return text


def read_resource(call: Call) -> ResultStream:
    """Serve `resources/read`."""
    uri = call.params["uri"]
    found = find_resource(call, uri)
    if found is None:
        raise resource_not_found(uri)
    resource, arguments = found
    return invoke(call, resource, arguments, partial(_result, call, resource, uri))


def _result(call: Call, resource: Resource, uri: str, value: Any) -> Json:
    limit = call.app_state.settings.result_limit
    contents = encode(_contents(resource, uri, unpack(value, resource.output, limit), limit))
    limit.check_json(contents)
    # What depends on an answer is good for this request alone.
    asked = call.request_state is not None
    return {
        "contents": msgspec.Raw(contents),
        "ttlMs": 0 if asked else round(resource.ttl * 1000),
        "cacheScope": "private" if asked else resource.cache_scope,
    }


def _contents(resource: Resource, uri: str, value: Any, limit: ResultLimit) -> list[Json]:
    mime_type, output = resource.listing.get("mimeType"), resource.output
    if value is None:
        raise StatusError(404, "")
    if isinstance(value, Response):
        mime_type, is_json = mime_type or value.mimetype, value.is_json
        if error := find_error(value, called_views.get(value), redirects=False, output=output):
            raise error
        buffer_body(value, limit)
        value = text_or_bytes(value)
        if output and is_json:
            value = output.redump(json.loads(value)).decode()
    if isinstance(value, str | bytes | bytearray | memoryview | os.PathLike):
        return [resource_contents(uri, value, mime_type, limit)]
    parts = value if isinstance(value, list | tuple) else [value]
    if parts and all(isinstance(part, Block) for part in parts):
        return [
            {**_block_contents(uri, block, mime_type), **drop_none({"_meta": block.get("_meta")})}
            for block in map(fields_of, parts)
        ]
    return [resource_contents(uri, dump(value, output).decode(), mime_type or "application/json")]


def _block_contents(uri: str, block: Json, mime_type: str | None) -> Json:
    if "resource" in block:
        return dict(block["resource"])
    if "data" in block:
        return {"uri": uri, "mimeType": block["mimeType"], "blob": block["data"]}
    if "text" in block:
        return resource_contents(uri, block["text"], mime_type)
    raise TypeError("A resource returns its content, not a Link to it.")
