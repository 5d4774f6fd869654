"""Prompts: what is listed for one, and getting it."""

from typing import Any

import msgspec

from ..schemas.declared import handler_input
from ..schemas.docstrings import read_function_docstring
from ..schemas.interface import Unknown
from ..wire.codec import Json, encode, present, show
from ..wire.content import turns
from ..wire.errors import INVALID_PARAMS, ProtocolError
from .call import Call, Work
from .entries import Handler, Prompt, Terms
from .guards import admit
from .invoke import invoke, read_arguments


def make_prompt(
    function: Handler, listing: Json, terms: Terms, input: Any, unknown: Unknown | None
) -> Prompt:
    description, described = read_function_docstring(function)
    shape = handler_input(function, input, unknown, described)
    required = shape.schema.get("required", ())
    arguments = [
        present(
            {
                "name": name,
                "title": member.get("title"),
                "description": member.get("description"),
                "required": name in required,
            }
        )
        for name, schema in shape.schema.get("properties", {}).items()
        for member in [schema if isinstance(schema, dict) else {}]
    ]
    description = listing.get("description", description)
    listing = present({**listing, "description": description, "arguments": arguments})
    return Prompt(function, shape, listing, terms)


def find_prompt(call: Call, name: str) -> Prompt:
    prompt = call.server.catalog.prompts.get(name)
    if prompt is None or not admit(call, prompt):
        raise ProtocolError(INVALID_PARAMS, f"Unknown prompt {show(name)}. See prompts/list.")
    return prompt


def get_prompt(call: Call) -> Work:
    prompt = find_prompt(call, call.name or "")
    required = prompt.input.schema.get("required", ())
    # A host sends every box of its form, and one that was left empty as "".
    call.arguments = {
        name: value
        for name, value in read_arguments(call).items()
        if value != "" or name in required
    }
    return invoke(call, prompt, _result)


def _result(call: Call, value: Any) -> Json:
    description = call.entry.listing.get("description") if call.entry else None
    return present({"description": description, "messages": msgspec.Raw(encode(turns(value)))})
