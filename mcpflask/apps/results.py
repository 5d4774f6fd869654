"""What a tool's result carries for a page: its template's HTML, and how to read its forms."""

import re
from typing import Any

from flask import render_template, request

from ..registry.compile import tool_rules
from ..registry.entries import Tool
from ..runtime.call import Call, get_context
from ..runtime.error_handling import log_exception
from ..runtime.guards import visible_entries
from ..schemas.json_schema.arguments import ArgumentCoercer
from ..schemas.json_schema.walk import combined_schemas, defaults_of, kinds_of
from ..wire.codec import Json, as_json, encode
from .templating import get_environment

# Keys of a result's `_meta`, shared with `static/`. A host may hand a new result to a page that it
# cached long ago, so what they hold can only grow.
VIEW_KEY = "mcpflask/view"
DATA_KEY = "mcpflask/data"

# A string with one of these is a date, a choice or the like, which cannot be empty.
NEVER_EMPTY = ("format", "enum", "const", "minLength", "pattern")
DATA_TOOL = re.compile(r"""data-tool\s*=\s*["']?([\w.-]+)""", re.IGNORECASE)
# How the 2025 revisions wrap data that is no object, and the bridge unwraps it.
LOOKS_WRAPPED = re.compile(rb'\s*\{\s*"result"')


def extend_result(tool: Tool, result: Json) -> Json:
    """Return `result` with what a page needs in its `_meta`, which hosts keep from the model.

    Every client gets it, because some hosts draw views without declaring the extension.
    """
    call = get_context().call
    if call is None or "isError" in result:
        return result
    added: Json = {}
    data = result.get("structuredContent", b"")
    if LOOKS_WRAPPED.match(data) and len(decoded := as_json(data)) == 1:
        added[DATA_KEY] = decoded
    try:
        if isinstance(tool.options.ui, str):
            added[VIEW_KEY] = render_view(call, tool, call.arguments, result)
        if not added:
            return result
        meta = {**result.get("_meta", {}), **added}
        size = len(result["content"]) + len(data) + len(encode(meta))
        call.app_state.settings.result_limit.check(size)
        return {**result, "_meta": meta}
    except Exception as error:
        # The handler has acted, so its result must arrive.
        log_exception(call.context, error)
        return result


def render_view(call: Call, tool: Tool, arguments: Json, result: Json) -> Json:
    """Render the template of `tool` for one call, as the viewer page takes it."""
    template = get_environment(call.app_state.app).get_template(str(tool.options.ui))
    html = render_template(template, result=_data(result), arguments=_arguments(tool, arguments))
    tools = call.app_state.tools
    named = [tools[one] for one in sorted(set(DATA_TOOL.findall(html))) if one in tools]
    fields = {one.name: _describe_fields(one) for one in visible_entries(call, named)}
    return {"html": html, "base": request.url_root, "fields": fields}


def _arguments(tool: Tool, arguments: Json) -> Json:
    """Return the arguments as JSON values, with defaults, and with "false" read as false."""
    schema = as_json(tool.input.schema)
    read = ArgumentCoercer(schema, tool_rules(tool.options), prune=False)
    return {**defaults_of(schema.get("properties", {})), **read(arguments)[0]}


def _data(result: Json) -> Any:
    """Return the data as the client gets it, or else the text."""
    if "structuredContent" in result:
        return as_json(result["structuredContent"])
    texts = [block["text"] for block in as_json(result["content"]) if block["type"] == "text"]
    return "\n".join(texts) if texts else None


def _describe_fields(tool: Tool) -> Json:
    """Return each argument's kinds of JSON value, those of its items, and what a blank means."""
    root = tool.input.schema
    return {
        name: _describe(schema, root, keeps_null=tool.options.nulls == "keep")
        for part in combined_schemas(root, root)
        for name, schema in part.get("properties", {}).items()
    }


def _describe(schema: Any, root: Json, keeps_null: bool) -> Json:
    kinds, parts = kinds_of(schema, root), list(combined_schemas(schema, root))
    field: Json = {"kinds": sorted(kinds)}
    if items := [part["items"] for part in parts if "items" in part]:
        field["items"] = sorted(kinds_of({"anyOf": items}, root))
    if any(part.get("format") == "date-time" for part in parts):
        field["zoned"] = True
    if keeps_null and "null" in kinds:
        field["blank"] = None
    elif "string" in kinds and not any(part.get(key) for part in parts for key in NEVER_EMPTY):
        field["blank"] = ""
    return field
