"""Results, errors and questions, in the shape that an older revision gives them."""

import re
from typing import Any

import msgspec

from ..registry.entries import Tool
from ..runtime.call import Call
from ..schemas.json_schema.walk import subschemas
from ..wire.codec import PARSER_DEPTH, Json, as_json, encode, is_deeper_than, one_line
from ..wire.errors import INVALID_PARAMS, ProtocolError, ResultLimit
from ..wire.revisions import LIST_FIELD, MODERN, TASKS

RESOURCE_NOT_FOUND = -32002
DOWNGRADED = ("tools/call", "prompts/get", "resources/read", *LIST_FIELD)
MODERN_FIELDS = ("resultType", "ttlMs", "cacheScope")
# How encoded content begins if its first block is a text that could be JSON, but no object.
MAYBE_JSON = re.compile(rb'\[\{"type":"text","text":"([-0-9\[\\ ]|true|false|null)')

# The revision that brought each feature. Revisions are dates, so they compare.
SINCE = {
    "audio": "2025-03-26",
    "tool annotations": "2025-03-26",
    "completions": "2025-03-26",
    "resource_link": "2025-06-18",
    "structuredContent": "2025-06-18",
    "outputSchema": "2025-06-18",
    "title": "2025-06-18",
    "_meta": "2025-06-18",
    "elicitation": "2025-06-18",
    "icons": "2025-11-25",
    "mode": "2025-11-25",
    TASKS: MODERN,
}


class InputUnavailable(Exception):
    """The call ends without an answer that it needs. The message says why."""


def _has(revision: str, feature: str) -> bool:
    return revision >= SINCE.get(feature, "")


def downgrade_capabilities(declared: Json, revision: str) -> Json:
    """Return those of a client's capabilities that its revision has."""
    usable = drop_newer_fields(declared, revision)
    if "elicitation" in usable and not _has(revision, "mode"):
        usable["elicitation"] = {}
    return usable


def downgrade_error(error: ProtocolError) -> ProtocolError:
    """Return a modern error with the code that the 2025 revisions gave it."""
    if error.code == INVALID_PARAMS and isinstance(error.data, dict) and "uri" in error.data:
        return ProtocolError(RESOURCE_NOT_FOUND, error.message, error.data)
    return error


def downgrade_result(call: Call, result: Json) -> Json:
    """Return a modern result as the client's revision has it."""
    method, revision = call.method.name, call.client.protocol_version
    if method not in DOWNGRADED:
        # No revision changed a completion, and an extension's result is its own business.
        return result
    result = {key: value for key, value in result.items() if key not in MODERN_FIELDS}
    if isinstance(call.entry, Tool):
        if not _has(revision, "structuredContent"):
            result.pop("structuredContent", None)
        elif "structuredContent" in result and _wraps(call.entry, result["structuredContent"]):
            result["structuredContent"] = {"result": result["structuredContent"]}
        elif "structuredContent" not in result and "outputSchema" not in call.entry.listing:
            result.update(_wrapped_text(result["content"], call.app_state.settings.result_limit))
        if not _has(revision, "resource_link"):
            result["content"] = [_block(block, revision) for block in as_json(result["content"])]
    elif method == "prompts/get":
        result["messages"] = _messages(as_json(result["messages"]), revision)
    return result


def drop_newer_fields(fields: Json, revision: str) -> Json:
    """Return `fields` without those that came after `revision`."""
    return {key: value for key, value in fields.items() if _has(revision, key)}


def downgrade_listing(listing: Json, revision: str) -> Json:
    """Return a tool, prompt or resource as `revision` lists it. `listing` may be changed."""
    if "inputSchema" in listing:
        _downgrade_tool(listing, revision)
    elif "arguments" in listing:
        listing["arguments"] = [drop_newer_fields(one, revision) for one in listing["arguments"]]
    return drop_newer_fields(listing, revision)


def _is_object(schema: Json) -> bool:
    return schema.get("type") == "object"


def _wraps(tool: Tool, data: Any) -> bool:
    schema = tool.listing.get("outputSchema")
    return memoryview(data)[0] != ord("{") if schema is None else not _is_object(schema)


def _wrapped_text(content: Any, limit: ResultLimit) -> Json:
    """Return the structured content that a text such as "42" needs, or nothing.

    Where there is none, Gemini CLI parses the first text as it, and fails if that is no object.
    """
    if not MAYBE_JSON.match(content if isinstance(content, msgspec.Raw) else encode(content)):
        return {}
    # Wrapped, the text is sent twice.
    if 2 * len(one_line(encode(content))) > limit.size:
        return {}
    texts = [block["text"] for block in as_json(content) if block["type"] == "text"]
    if is_deeper_than(texts[0].encode(), PARSER_DEPTH):
        return {}
    try:
        is_object = memoryview(msgspec.json.decode(texts[0], type=msgspec.Raw))[0] == ord("{")
    except (msgspec.DecodeError, RecursionError):
        return {}
    return {} if is_object else {"structuredContent": {"result": "\n".join(texts)}}


def _downgrade_tool(tool: Json, revision: str) -> None:
    if "outputSchema" in tool and not _is_object(tool["outputSchema"]):
        tool["outputSchema"] = _wrapped(tool["outputSchema"])
    for schema in (tool["inputSchema"], tool.get("outputSchema", {})):
        # A client that meets `true` or `false` for a property here refuses the whole list.
        for name, member in schema.get("properties", {}).items():
            if isinstance(member, bool):
                schema["properties"][name] = {} if member else {"not": {}}
    if "title" in tool and not _has(revision, "title"):
        tool["annotations"] = {"title": tool["title"], **tool.get("annotations", {})}
    if not _has(revision, "tool annotations"):
        tool.pop("annotations", None)


def _wrapped(schema: Json) -> Json:
    # References start from the root, and that is about to become another schema.
    for member, _ in subschemas(schema):
        reference = member.get("$ref", "")
        if reference.partition("/")[0] == "#" and not reference.startswith("#/$defs/"):
            member["$ref"] = "#/properties/result" + reference[1:]
    kept: Json = {key: schema.pop(key) for key in ("$schema", "$id", "$defs") if key in schema}
    return {"type": "object", "properties": {"result": schema}, "required": ["result"], **kept}


def _block(block: Json, revision: str) -> Json:
    if _has(revision, block["type"]):
        return drop_newer_fields(block, revision)
    if block["type"] == "resource_link":
        return {"type": "text", "text": f"Resource {block['name']}: {block['uri']}"}
    return {"type": "text", "text": f"A sound ({block['mimeType']}) that this client cannot take."}


def _messages(messages: list[Json], revision: str) -> list[Json]:
    return [{**turn, "content": _block(turn["content"], revision)} for turn in messages]


def downgrade_input_request(call: Call, question: Json, id: str) -> Json:
    """Return the params with which a question is sent to a 2025 client as a request."""
    revision = call.client.protocol_version
    params: Json = as_json(question["params"])
    if "messages" in params:
        params["messages"] = _messages(params["messages"], revision)
    if params.get("mode") == "url":
        params["elicitationId"] = id
    elif "mode" in params and not _has(revision, "mode"):
        del params["mode"]
        for name, field in params["requestedSchema"]["properties"].items():
            if field["type"] == "array":
                raise InputUnavailable(f"A {revision} client cannot show the form's list {name!r}.")
            if choices := field.pop("oneOf", None):
                field["enum"] = [choice["const"] for choice in choices]
                field["enumNames"] = [choice.get("title", choice["const"]) for choice in choices]
    return params
