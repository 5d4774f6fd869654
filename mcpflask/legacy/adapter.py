"""Serving a 2025 request: as its modern twin, or here if that era alone has the method."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ..methods.dispatch import dispatch, server_capabilities
from ..methods.lists import list_page
from ..methods.resources import find_resource
from ..runtime.call import Call, CallContext, ResultStream
from ..runtime.error_handling import resource_not_found
from ..runtime.request_context import send_call_started
from ..runtime.transport import Transport
from ..wire.codec import Json, as_json, drop_none, short_repr
from ..wire.errors import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    MISSING_CAPABILITY,
    ProtocolError,
    unsupported_version,
)
from ..wire.messages import ClientMeta, JSONRPCMessage, JSONRPCRequest, get_meta
from ..wire.revisions import CAPABILITIES, LEGACY, LIST_FIELD, LOG_LEVELS, MODERN, VERSION
from .downgrade import (
    InputUnavailable,
    downgrade_capabilities,
    downgrade_error,
    downgrade_listing,
    downgrade_result,
    drop_newer_fields,
)
from .input_requests import run_later_rounds
from .session import LegacyConnection, open_session

# A request without a version header is of the last revision that had none.
UNSTATED = "2025-03-26"
# Only the adapter may answer for a 2025 client.
RETRY_FIELDS = ("requestState", "inputResponses")
NOT_QUESTIONS = {"extensions", "experimental"}


def is_legacy(message: JSONRPCMessage, header: str | None, supported: Sequence[str]) -> bool:
    """Whether `message` is served as a 2025 one.

    It is modern if its header or its `_meta` says so, whatever the other says.
    """
    if header == MODERN:
        return False
    meta = get_meta(message.params)
    if VERSION in meta or CAPABILITIES in meta:
        return meta.get(VERSION) in LEGACY and meta[VERSION] in supported
    if any(revision in LEGACY for revision in supported):
        return True
    # A strict server serves none of these, but the adapter tells them which versions it speaks.
    is_request = message.id is not None and message.method is not None
    return is_request and (message.method == "initialize" or bool(header))


def serve_legacy(
    context: CallContext[Transport],
    request: JSONRPCRequest,
    connection: LegacyConnection,
    header: str | None,
) -> ResultStream:
    """Serve a 2025 request. `header` is its MCP-Protocol-Version, if it has one."""
    revision = _revision(request, connection, header, context.app_state.settings.protocol_versions)
    session = connection.session
    usable = declared = downgrade_capabilities(session.capabilities, revision) if session else {}
    if declared and not context.transport.stream_limit():
        usable = {key: declared[key] for key in declared.keys() & NOT_QUESTIONS}
    info = session.client if session else None
    client = ClientMeta(revision, usable, info, get_meta(request.params), connection.log_level)
    params = {key: value for key, value in request.params.items() if key not in RETRY_FIELDS}
    call = Call(context, replace(request, params=params), client)
    try:
        if serve := LEGACY_METHODS.get(request.method):
            send_call_started(context)
            return serve(call, connection)
        if not call.method.legacy:
            raise ProtocolError(METHOD_NOT_FOUND, f"Method {request.method} is not in {revision}.")
        result = yield from dispatch(call, _list_page if request.method in LIST_FIELD else None)
        if call.method.may_ask and "inputRequests" in result:
            call, result = yield from run_later_rounds(call, connection, result)
        return downgrade_result(call, result)
    except InputUnavailable as error:
        return _input_unavailable(call, str(error))
    except ProtocolError as error:
        # An extension is no question that the client could have been asked.
        needed = error.data.get("requiredCapabilities", ()) if isinstance(error.data, dict) else ()
        if error.code != MISSING_CAPABILITY or "extensions" in needed:
            raise downgrade_error(error) from None
        context.record_failure(error)
        cause = "The client did not declare it in initialize, or its revision has no such question."
        if session is None:
            cause = "The request has no session from initialize to say that the client has it."
        elif declared != usable:
            cause = f"The server cannot wait for the answer. {call.transport.waiting_advice()}"
        return _input_unavailable(call, f"{error.message} {cause}")


def _list_page(call: Call) -> Json:
    return list_page(call, downgrade_listing)


def _input_unavailable(call: Call, message: str) -> Json:
    if call.method.name != "tools/call":
        raise ProtocolError(INVALID_PARAMS, message)
    return {"content": [{"type": "text", "text": message}], "isError": True}


def _revision(
    request: JSONRPCRequest,
    connection: LegacyConnection,
    header: str | None,
    supported: Sequence[str],
) -> str:
    offered = [revision for revision in supported if revision in LEGACY]
    if request.method == "initialize":
        wanted = request.params.get("protocolVersion")
        if not offered:
            raise unsupported_version(str(wanted or header or UNSTATED), supported)
        return wanted if wanted in offered else offered[0]
    stated = header or get_meta(request.params).get(VERSION)
    if stated is not None and stated not in offered:
        raise unsupported_version(stated, supported)
    remembered = connection.session.revision if connection.session else None
    return next(one for one in (stated, remembered, UNSTATED, offered[-1]) if one in offered)


def _initialize(call: Call, connection: LegacyConnection) -> Json:
    app_state = call.app_state
    revision = call.client.protocol_version
    connection.session = open_session(revision, call.params)
    # Over HTTP there is no stream that a change could be sent on.
    subscriptions = connection.subscriptions if app_state.settings.subscriptions else None
    if subscriptions:
        subscriptions.update(call)
    offered = server_capabilities(call, subscriptions is not None)
    offered["extensions"] = drop_newer_fields(offered.get("extensions", {}), revision) or None
    return drop_none(
        {
            "protocolVersion": revision,
            "capabilities": drop_newer_fields(drop_none(offered), revision),
            "serverInfo": drop_newer_fields(as_json(app_state.info), revision),
            "instructions": as_json(app_state.catalog.instructions),
        }
    )


def _set_level(call: Call, connection: LegacyConnection) -> Json:
    level = call.params.get("level")
    if level not in LOG_LEVELS:
        levels = ", ".join(LOG_LEVELS)
        raise ProtocolError(
            INVALID_PARAMS, f"{short_repr(level)} is no log level. Use one of {levels}."
        )
    connection.log_level = level
    return {}


def _subscription(call: Call, connection: LegacyConnection) -> Json:
    uri = call.params.get("uri")
    if not isinstance(uri, str):
        raise ProtocolError(INVALID_PARAMS, "Invalid params: 'uri' must be a string.")
    adding = call.method.name == "resources/subscribe"
    if adding and not find_resource(call, uri):
        raise resource_not_found(uri)
    if connection.subscriptions and call.app_state.settings.subscriptions:
        connection.subscriptions.update(call, **{"add" if adding else "remove": uri})
    return {}


# On a pipe these are served in the order that they came, since later requests depend on them.
LEGACY_METHODS: dict[str, Callable[[Call, LegacyConnection], Json]] = {
    "initialize": _initialize,
    "ping": lambda call, connection: {},
    "logging/setLevel": _set_level,
    "resources/subscribe": _subscription,
    "resources/unsubscribe": _subscription,
}
