"""Serving a 2025 request: as its modern twin, or here if that era alone has the method."""

from collections.abc import Callable

from ..server.call import Call, Work
from ..server.dispatch import capabilities, dispatch
from ..server.failures import not_found
from ..server.resources import find_resource
from ..wire.codec import Json, present, show
from ..wire.errors import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    MISSING_CAPABILITY,
    ProtocolError,
    unsupported_version,
)
from ..wire.messages import meta_of
from ..wire.revisions import LOG_LEVELS, NAME_FIELD, VERSION
from .conversation import Conversation
from .eras import handshake_revisions
from .rounds import further_rounds
from .session import open_session
from .shapes import Unanswered, known, older_capabilities, older_error, older_result

# A request without a version header is of the last revision that had none.
UNSTATED = "2025-03-26"
MODERN_ONLY = ("server/discover", "subscriptions/listen")
# Only the adapter may answer for a 2025 client.
RETRY_FIELDS = ("requestState", "inputResponses")
NOT_QUESTIONS = {"extensions", "experimental"}


def serve_legacy(call: Call, conversation: Conversation, header: str | None) -> Work:
    call.protocol_version = revision = _revision(call, conversation, header)
    call.meta = meta_of(call.params)
    call.log_level = conversation.log_level
    call.params = {key: value for key, value in call.params.items() if key not in RETRY_FIELDS}
    declared: Json = {}
    if session := conversation.session:
        call.client = session.client
        declared = older_capabilities(session.capabilities, revision)
        call.capabilities = declared
        if declared and not call.peer.can_wait():
            call.capabilities = {key: declared[key] for key in declared.keys() & NOT_QUESTIONS}
    try:
        if own := OWN_METHODS.get(call.method or ""):
            return own(call, conversation)
        if call.method in MODERN_ONLY:
            raise ProtocolError(METHOD_NOT_FOUND, f"Method {call.method} is not in {revision}.")
        result = yield from dispatch(call)
        if call.method in NAME_FIELD and "inputRequests" in result:
            call, result = yield from further_rounds(call, conversation, result)
        return older_result(call, result)
    except Unanswered as error:
        return _unasked(call, str(error))
    except ProtocolError as error:
        if error.code != MISSING_CAPABILITY:
            raise older_error(error) from None
        call.failure = error
        cause = "The client did not declare it in initialize, or its revision has no such question."
        if session is None:
            cause = "The request has no session from initialize to say that the client has it."
        elif declared != call.capabilities:
            cause = f"The server cannot wait for the answer. {call.peer.waiting_advice()}"
        return _unasked(call, f"{error.message} {cause}")


def _unasked(call: Call, message: str) -> Json:
    if call.method != "tools/call":
        raise ProtocolError(INVALID_PARAMS, message)
    return {"content": [{"type": "text", "text": message}], "isError": True}


def _revision(call: Call, conversation: Conversation, header: str | None) -> str:
    supported = call.server.settings.protocol_versions
    offered = handshake_revisions(supported)
    if call.method == "initialize":
        wanted = call.params.get("protocolVersion")
        if not offered:
            raise unsupported_version(str(wanted or header or UNSTATED), supported)
        return wanted if wanted in offered else offered[0]
    stated = header or meta_of(call.params).get(VERSION)
    if stated is not None and stated not in offered:
        raise unsupported_version(stated, supported)
    remembered = conversation.session.revision if conversation.session else None
    return next(one for one in (stated, remembered, UNSTATED, offered[-1]) if one in offered)


def _initialize(call: Call, conversation: Conversation) -> Json:
    server = call.server
    revision = call.protocol_version or UNSTATED
    conversation.session = open_session(revision, call.params)
    # Over HTTP there is no stream that a change could be sent on.
    watch = conversation.watch if server.settings.subscriptions else None
    if watch:
        watch.update(call)
    return present(
        {
            "protocolVersion": revision,
            "capabilities": known(capabilities(call, watch is not None), revision),
            "serverInfo": known(server.info, revision),
            "instructions": server.about.instructions,
        }
    )


def _set_level(call: Call, conversation: Conversation) -> Json:
    level = call.params.get("level")
    if level not in LOG_LEVELS:
        levels = ", ".join(LOG_LEVELS)
        raise ProtocolError(INVALID_PARAMS, f"{show(level)} is no log level. Use one of {levels}.")
    conversation.log_level = level
    return {}


def _subscription(call: Call, conversation: Conversation) -> Json:
    uri = call.params.get("uri")
    if not isinstance(uri, str):
        raise ProtocolError(INVALID_PARAMS, "Invalid params: 'uri' must be a string.")
    adding = call.method == "resources/subscribe"
    if adding and not find_resource(call, uri):
        raise not_found(uri)
    if conversation.watch and call.server.settings.subscriptions:
        conversation.watch.update(call, **{"add" if adding else "remove": uri})
    return {}


# On a pipe these are served in the order that they came, since later requests depend on them.
OWN_METHODS: dict[str, Callable[[Call, Conversation], Json]] = {
    "initialize": _initialize,
    "ping": lambda call, conversation: {},
    "logging/setLevel": _set_level,
    "resources/subscribe": _subscription,
    "resources/unsubscribe": _subscription,
}
