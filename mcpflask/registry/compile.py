"""Making entries of handlers: their schemas and listings, built once at registration."""

import inspect
import os
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import Any, get_args, get_origin

import msgspec
from werkzeug.wrappers import Response

from ..config import seconds
from ..schemas.backends import handler_input, output_of
from ..schemas.docstrings import read_function_docstring
from ..schemas.hints.annotations import resolve, signature_of
from ..schemas.hints.generics import (
    cached_by_hint,
    is_subclass,
    map_parts,
    members_of,
    parts_of,
    split_notes,
    union_of,
)
from ..schemas.interface import Input, InputRules, Output
from ..schemas.json_schema.nulls import with_null_optionals
from ..schemas.json_schema.patterns import without_rejected_patterns
from ..schemas.markers import mirrored
from ..wire.codec import Json, as_lazy_json, drop_none
from ..wire.content import Block, Log, Progress, Result
from ..wire.messages import check_listing
from ..wire.uri_templates import URITemplate
from .entries import (
    TOOL_NAME,
    AccessPolicy,
    Entry,
    EventType,
    ExposedView,
    Handler,
    Prompt,
    Resource,
    Tool,
)
from .options import Options, check_budget


def make_listing(options: Options, **extra: Any) -> Json:
    """Return the fields of a listing that come from the options, with `extra` after them."""
    fields = {
        "name": options.name,
        "title": options.title,
        "description": options.description,
        "icons": options.icons,
        "_meta": options.meta,
    }
    listing: Json = as_lazy_json(drop_none({**fields, **extra}))
    check_listing(listing)
    return listing


def make_resource(function: Handler, options: Options, policy: AccessPolicy) -> Resource:
    """Make a resource's entry, and check the function's parameters against the URI."""
    uri, cache_scope, items = options.uri, options.cache_scope, options.items
    listing = make_listing(options, mimeType=options.mime_type)
    template = URITemplate(uri)
    description, described = read_function_docstring(function)
    shape = handler_input(function, None, InputRules(source="uri"), described)
    takes_any = shape.schema.get("additionalProperties") is not False
    for name in template.variables:
        if name not in shape.schema["properties"] and not takes_any:
            raise TypeError(f"{uri!r} has the variable {name!r}. Add a parameter of that name.")
    for name in shape.schema.get("required", ()):
        if name not in template.variables or name in template.query:
            raise TypeError(f"parameter {name!r} is not always in {uri!r}. Give it a default.")
    if cache_scope not in ("private", "public"):
        raise ValueError(f"cache_scope is 'private' or 'public', not {cache_scope!r}.")
    if items is not None and not (callable(items) and template.variables):
        raise TypeError("items= takes a function, and is for a URI with variables.")
    listing = {
        "uriTemplate" if template.variables else "uri": uri,
        **listing,
        "description": listing.get("description", description),
    }
    # A shared cache would hand a guarded resource to anyone.
    scope = "private" if policy.when or policy.scopes else cache_scope
    ttl, output = seconds(options.ttl), annotated_output(function, FILES)
    return Resource(
        function, shape, drop_none(listing), policy, template, ttl, scope, items, output
    )


# Values that are content as they stand, so that there is no data to describe.
NOT_DATA = (str, bytes, type(None))
# What a resource sends as it is.
FILES = (str, bytes, os.PathLike, bytearray, memoryview)


def annotated_output(function: Handler, content: tuple[type, ...] = ()) -> Output | None:
    """Return the output shape of the return annotation, or None if it describes no data.

    `content` has the classes that this kind of handler does not send as data.
    """
    try:
        return _hint_output(resolve(function, signature_of(function).return_annotation), content)
    except TypeError as error:
        raise TypeError(f"the return annotation is not supported: {error}.") from None


@cached_by_hint
def _hint_output(hint: Any, content: tuple[type, ...]) -> Output | None:
    if get_origin(hint) in (Generator, Iterator, Iterable):
        item, _, returned = (*get_args(hint), Any, Any, Any)[:3]
        # A generator handler yields only these, so an iterable of anything else is rows.
        is_stream = all(one in (Progress, Log, Any, None, type(None)) for one in members_of(item))
        hint = returned if is_stream or returned not in (Any, None, type(None)) else list[item]  # type: ignore[valid-type]
    # A Result or a response carries the data that the other members describe.
    members = [
        _blocks_as_text(one)
        for one in members_of(hint)
        if not is_subclass(get_origin(one) or one, (Result, Response, *content))
        if not _has_block(one) or _has_data(one)
    ]
    bare = [split_notes(one)[0] for one in members]
    if Any in bare or all(one in (None, *NOT_DATA) for one in bare):
        return None
    output = output_of(union_of(members))
    # A published schema would demand structured content, and an Image is none. Beside other
    # data a bare list stays, since that decides whether a 2025 client gets {"result": ...}.
    is_content = all(one in (None, *NOT_DATA) or _lists_anything(one) for one in bare)
    return replace(output, schema=None) if is_content or _has_block(hint) else output


def _lists_anything(hint: Any) -> bool:
    is_list = (get_origin(hint) or hint) in (list, tuple, Sequence, Collection)
    return is_list and get_args(hint) in ((), (Any,), (Any, ...))


def _has_block(hint: Any) -> bool:
    return is_subclass(hint, Block) or any(map(_has_block, get_args(hint)))


def _has_data(hint: Any) -> bool:
    if parts := parts_of(hint):
        return any(map(_has_data, parts))
    return hint not in (..., *NOT_DATA) and not is_subclass(hint, Block)


def _blocks_as_text(hint: Any) -> Any:
    """Return `hint` with `str` for each block, which is how the data beside blocks is dumped."""
    return str if is_subclass(hint, Block) else map_parts(hint, _blocks_as_text)


def make_prompt(function: Handler, options: Options, policy: AccessPolicy) -> Prompt:
    """Make a prompt's entry, whose listing has a list of arguments in place of a schema."""
    listing = make_listing(options)
    description, described = read_function_docstring(function)
    rules = InputRules(options.unknown, source="prompt")
    shape = handler_input(function, options.input, rules, described)
    required = shape.schema.get("required", ())
    arguments = [
        drop_none(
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
    listing = drop_none({**listing, "description": description, "arguments": arguments})
    return Prompt(function, shape, listing, policy, options)


def make_method(function: Handler, options: Options, policy: AccessPolicy) -> Entry:
    """Make the entry of an extension's method, which takes the request's params unchecked."""
    listing = make_listing(options)
    try:
        signature_of(function).bind({})
    except TypeError:
        raise TypeError("it must take one argument, the request's params.") from None
    by_keyword = wraps(function)(lambda **params: function(params))
    return Entry(by_keyword, Input({}, lambda params: params), listing, policy)


def make_event_type(function: Handler, options: Options, policy: AccessPolicy) -> EventType:
    """Make an event's entry. The function's first parameter is no argument of a subscription."""
    if not TOOL_NAME.fullmatch(options.name):
        raise ValueError("that name is not allowed. Pass name= with letters, digits, _, . and -.")
    signature = signature_of(function)
    first = next(iter(signature.parameters.values()), None)
    if first is None or first.kind is not first.POSITIONAL_ONLY:
        raise TypeError("it must take the emitted value first, before a slash: `def f(id, /)`.")
    description, described = read_function_docstring(function)
    input = handler_input(partial(function, None), None, InputRules(), described)
    declared = options.output
    if declared is None:
        hint = resolve(function, signature.return_annotation)
        members = [one for one in members_of(hint) if not is_subclass(one, (type(None), Response))]
        declared = union_of(members) if members and Any not in members else None
    output = None if declared is None else output_of(declared)
    payload = (output and output.schema) or {"type": "object"}
    if payload.get("type", "object") != "object":
        raise TypeError("its payload must be an object. Return a dict, a dataclass or a model.")
    listing = make_listing(
        options,
        description=options.description or description,
        inputSchema=without_rejected_patterns(input.schema),
        payloadSchema=without_rejected_patterns(payload),
    )
    decoder = msgspec.json.Decoder(resolve(function, first.annotation), strict=False)
    return EventType(function, input, listing, policy, output, decoder.decode)


def make_tool_listing(options: Options) -> Json:
    """Return the fields of a tool's listing that come from its options."""
    if options.task not in (None, False, True, "required", "deferred"):
        raise ValueError(f"task is True, 'required' or 'deferred', not {options.task!r}.")
    check_budget(options.budget)
    annotations = {
        "readOnlyHint": options.read_only,
        "destructiveHint": options.destructive,
        "idempotentHint": options.idempotent,
        "openWorldHint": options.open_world,
    }
    return make_listing(options, annotations=drop_none(annotations) or None)


def tool_rules(options: Options) -> InputRules:
    """Return the rules by which a tool's arguments are read."""
    return InputRules(options.unknown, options.nulls or "omit", bool(options.read_only))


def make_tool(function: Handler, options: Options, policy: AccessPolicy) -> Tool:
    """Make a tool's entry. It keeps all three arguments, so it can be made again."""
    listing = make_tool_listing(options)
    description, described = read_function_docstring(function)
    input = handler_input(function, options.input, tool_rules(options), described)
    output = annotated_output(function) if options.output is None else output_of(options.output)
    return assemble_tool(function, options, policy, listing, description, input, output)


def apply_defaults(
    entry: Tool | ExposedView | Prompt, defaults: Mapping[str, Any]
) -> Tool | ExposedView | Prompt:
    """Return `entry`, made again if it leaves one of a server's default options unset.

    A Module makes its entries before it knows a server, and may be registered on several.
    """
    options: Any = entry.options.with_defaults(defaults)
    if options is entry.options:
        return entry
    if isinstance(entry, ExposedView):
        return replace(entry, options=options)
    make = make_prompt if isinstance(entry, Prompt) else make_tool
    return make(entry.function, options, entry.policy)


def assemble_tool(
    function: Handler,
    options: Options,
    policy: AccessPolicy,
    listing: Json,
    description: str | None,
    input: Input,
    output: Output | None,
) -> Tool:
    """Make a tool's entry from finished shapes. `description` is used if `listing` has none."""
    arguments = with_null_optionals(input.schema) if options.nulls == "accept" else input.schema
    # A client without the Tasks extension may get a task's id in place of the result.
    always_fits = not options.task or options.task == "required"
    result = output.schema if output and always_fits else None
    listing = {
        **listing,
        # Some hosts crash on a tool that has no description.
        "description": listing.get("description") or description or options.title or options.name,
        "inputSchema": without_rejected_patterns(arguments),
        "outputSchema": result and without_rejected_patterns(result),
    }
    return Tool(
        function, input, drop_none(listing), policy, output, mirrored(input.schema), options
    )


def check_cache_key(function: Any) -> None:
    """Refuse a handler under Flask-Caching's `cached`, with no key of the author's own."""
    # `functools.wraps` copies the attribute to every decorator above.
    while hasattr(function, "make_cache_key"):
        if getattr(function, "__globals__", {}).get("__name__") == "flask_caching":
            options = _closure(function.make_cache_key) | _closure(function)
            prefix = options.get("key_prefix")
            if isinstance(prefix, str) and "%s" in prefix and not options.get("make_cache_key"):
                raise TypeError(
                    "@cache.cached() keys on the request's path, which all MCP calls share, so "
                    "callers would get each other's results. Use @cache.memoize(), or pass "
                    "make_cache_key=."
                )
        function = getattr(function, "__wrapped__", None)


def _closure(function: Any) -> dict[str, Any]:
    """Return what a function and its helper close over, where alone the options are kept."""
    found = dict(inspect.getclosurevars(function).nonlocals) if inspect.isfunction(function) else {}
    return found | _closure(found["_make_cache_key"]) if "_make_cache_key" in found else found
