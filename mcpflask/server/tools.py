"""Tools: what is listed for one, and calling it."""

from typing import Any

from ..schemas.declared import handler_input, output_of
from ..schemas.docstrings import read_function_docstring
from ..schemas.interface import Input, Output, Unknown
from ..schemas.markers import mirrored
from ..wire.codec import Json, present, show
from ..wire.errors import INVALID_PARAMS, ProtocolError
from .call import Call, Work
from .entries import Handler, Terms, Tool
from .guards import admit
from .invoke import invoke, read_arguments
from .results import annotated_output, tool_result

HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


def hints(*values: bool | None) -> Json | None:
    return present(dict(zip(HINTS, values, strict=True))) or None


def make_tool(
    function: Handler,
    listing: Json,
    terms: Terms,
    input: Any,
    output: Any,
    unknown: Unknown | None,
) -> Tool:
    description, described = read_function_docstring(function)
    arguments = handler_input(function, input, unknown, described)
    result = annotated_output(function) if output is None else output_of(output)
    return assemble_tool(function, listing, terms, description, arguments, result)


def assemble_tool(
    function: Handler,
    listing: Json,
    terms: Terms,
    description: str | None,
    input: Input,
    output: Output | None,
) -> Tool:
    listing = {
        **listing,
        "description": listing.get("description", description),
        "inputSchema": input.schema,
        "outputSchema": output.schema if output else None,
    }
    return Tool(function, input, present(listing), terms, output, mirrored(input.schema))


def call_tool(call: Call) -> Work:
    tool = call.server.tools.get(call.name or "")
    if tool is None or not admit(call, tool):
        raise ProtocolError(INVALID_PARAMS, f"Unknown tool {show(call.name)}. See tools/list.")
    call.arguments = read_arguments(call)
    if tool.mirrors:
        call.peer.check_mirrors(tool.mirrors, call.arguments)
    return invoke(call, tool, tool_result)
