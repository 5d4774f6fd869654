"""From one request to its result. Transports only frame what comes out of here."""

from collections.abc import Callable, Generator
from typing import Any, Literal

import msgspec

from ..app_state import AppState
from ..registry.entries import Method
from ..runtime.call import Call, CallContext, Cancelled, Event, ResultStream
from ..runtime.error_handling import is_interrupt, to_protocol_error
from ..runtime.guards import check_access, enforce_rate_limit
from ..runtime.input_required import InputRequired, input_required_result
from ..runtime.invoke import invoke
from ..runtime.request_context import call_started, run_in_request, send_call_started
from ..runtime.transport import Transport
from ..wire.codec import Json, as_json, drop_none, encode, short_repr
from ..wire.errors import INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError, unsupported_version
from ..wire.messages import (
    ClientMeta,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
    error_response,
    get_meta,
    parse_request,
    read_params,
    result_response,
)
from ..wire.revisions import (
    CAPABILITIES,
    CLIENT_INFO,
    LIST_FIELD,
    LOG_LEVEL,
    LOG_LEVELS,
    MODERN,
    SERVER_INFO,
    VERSION,
)
from ..wire.values import holds_lazy, translated
from .completion import complete
from .lists import list_page
from .prompts import get_prompt
from .resources import read_resource
from .subscriptions import listen
from .tools import call_tool

# Events, and then the response. A cancelled request has none.
ResponseStream = Generator[Event, None, JSONRPCResponse | None]


class RequestMeta(msgspec.Struct):
    """What a modern request's `_meta` says."""

    capabilities: Json = msgspec.field(name=CAPABILITIES)
    client: Json | None = msgspec.field(name=CLIENT_INFO, default=None)
    log_level: Literal[LOG_LEVELS] | None = msgspec.field(name=LOG_LEVEL, default=None)  # type: ignore[valid-type]


def server_capabilities(call: Call, changes: bool) -> Json:
    """Return what the server offers. `changes` is whether it can notify this client."""
    changing = {"listChanged": True} if changes else {}
    catalog = call.app_state.catalog
    return drop_none(
        {
            "tools": changing,
            "prompts": changing,
            "resources": {**changing, "subscribe": True} if changes else {},
            "completions": {},
            "logging": {},
            "events": {} if catalog.events else None,
            "extensions": {**catalog.extensions, **catalog.own_extensions} or None,
        }
    )


def discover(call: Call) -> Json:
    """Serve `server/discover`."""
    settings, instructions = call.app_state.settings, call.app_state.catalog.instructions
    personal = call.context.identity or holds_lazy([call.app_state.info.get("title"), instructions])
    return drop_none(
        {
            "supportedVersions": settings.protocol_versions,
            "capabilities": server_capabilities(call, settings.subscriptions),
            "instructions": translated(instructions),
            "ttlMs": round(settings.list_ttl * 1000),
            "cacheScope": "private" if personal else "public",
        }
    )


def call_method(call: Call) -> ResultStream:
    """Serve an extension's method by the function that `@mcp.method` registered."""

    def make_result(value: Any) -> Json:
        result = {} if value is None else as_json(value)
        if not isinstance(result, dict) or not isinstance(result.get("_meta", {}), dict):
            raise TypeError(f"A method's result is a dict, not a {type(value).__name__}.")
        call.app_state.settings.result_limit.check_json(encode(result))
        return result

    entry = call.app_state.catalog.methods[call.method.name]
    if not check_access(call, entry):
        raise _not_found(call.method)
    params = {key: value for key, value in call.params.items() if key != "_meta"}
    return invoke(call, entry, params, make_result)


def _not_found(method: Method) -> ProtocolError:
    """Return the error for a method that is unknown, or hidden from this caller."""
    return ProtocolError(METHOD_NOT_FOUND, f"Method {short_repr(method.name)} is not found.")


CORE_METHODS = (
    Method("server/discover", discover, counted_by=None, legacy=False),
    Method("tools/call", call_tool, "name", may_ask=True, counted_by="handler"),
    Method("prompts/get", get_prompt, "name", may_ask=True, counted_by="handler"),
    Method("resources/read", read_resource, "uri", may_ask=True, counted_by="handler"),
    Method("completion/complete", complete),
    Method("subscriptions/listen", listen, legacy=False),
    *(Method(name, list_page) for name in LIST_FIELD),
)


def dispatch(
    call: Call, serve: Callable[[Call], Json | ResultStream] | None = None
) -> ResultStream:
    """Serve a call of either era by its method's row, or by `serve` in place of the row's own."""
    if call.app_state.large_app:
        call.app_state.large_app.name_call(call)
    if call_started.receivers:
        send_call_started(call.context)
    method = call.method
    if method.serve is None:
        raise _not_found(method)
    if method.name_field and call.name is None:
        message = f"Invalid params: {method.name_field!r} must be a string."
        raise ProtocolError(INVALID_PARAMS, message)
    if method.counted_by == "dispatch" and call.app_state.settings.rate_limit:
        enforce_rate_limit(call)
    try:
        served: Json | ResultStream = (serve or method.serve)(call)
        return served if isinstance(served, dict) else (yield from served)
    except InputRequired as signal:
        return input_required_result(call, signal)


def serve_modern(context: CallContext[Transport], request: JSONRPCRequest) -> ResultStream:
    """Serve a request of revision 2026-07-28, whose `_meta` describes its client."""
    app_state = context.app_state
    meta, supported = get_meta(request.params), app_state.settings.protocol_versions
    version = meta.get(VERSION)
    if type(version) is not str:
        raise ProtocolError(
            INVALID_PARAMS, f"Invalid params: '_meta' needs {VERSION!r} and {CAPABILITIES!r}."
        )
    if version != MODERN or version not in supported:
        raise unsupported_version(version, supported)
    fields = read_params(meta, RequestMeta)
    client = ClientMeta(version, fields.capabilities, fields.client, meta, fields.log_level)
    result = yield from dispatch(Call(context, request, client))
    result.setdefault("resultType", "complete")
    own = result.get("_meta")
    if own or app_state.result_meta is None:
        result["_meta"] = {**(own or {}), SERVER_INFO: as_json(app_state.info)}
    else:
        result["_meta"] = app_state.result_meta
    return result


def serve_locally(
    app_state: AppState, transport: Transport, body: bytes, client: ClientMeta
) -> ResponseStream:
    """Serve the encoded request of a client in this process, such as the command line."""
    request = parse_request(body)
    context = CallContext(app_state, transport, request)
    stream = run_in_request(context, dispatch(Call(context, request, client)))
    return to_response_stream(context, request.id, stream)


def to_response_stream(
    context: CallContext[Transport], id: RequestId | None, stream: ResultStream
) -> ResponseStream:
    """Run `stream`, and return its result or its exception as the response to the request `id`."""
    try:
        return result_response(id, (yield from stream))
    except BaseException as error:
        context.record_failure(error)
        if isinstance(error, Cancelled | GeneratorExit):
            return None
        if is_interrupt(error):
            raise
        return error_response(id, to_protocol_error(context, error))
