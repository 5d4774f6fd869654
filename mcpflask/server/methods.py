"""The methods of protocol extensions, which live outside this package."""

import inspect
from collections.abc import Mapping
from typing import Any

from ..schemas.interface import Input
from ..wire.codec import Json, as_json, show
from ..wire.errors import METHOD_NOT_FOUND, ProtocolError
from .call import Call, Work
from .entries import Entry, Handler, Terms
from .guards import admit
from .invoke import invoke


def make_method(function: Handler, listing: Json, terms: Terms) -> Entry:
    try:
        inspect.signature(function).bind({})
    except TypeError:
        raise TypeError("it must take one argument, the request's params.") from None
    return Entry(
        lambda params: function(params), Input({}, lambda sent: {"params": sent}), listing, terms
    )


def call_method(call: Call) -> Work:
    entry = call.server.catalog.methods[call.method or ""]
    if not admit(call, entry):
        raise ProtocolError(METHOD_NOT_FOUND, f"Method {show(call.method)} is not found.")
    call.arguments = {key: value for key, value in call.params.items() if key != "_meta"}
    return invoke(call, entry, _result)


def _result(call: Call, value: Any) -> Json:
    result = {} if value is None else as_json(value)
    if not isinstance(result, dict) or not isinstance(result.get("_meta", {}), Mapping):
        raise TypeError(f"A method's result is a dict, not a {type(value).__name__}.")
    return result
