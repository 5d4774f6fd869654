"""One request on its way through the server, and `current_call`, which a handler sees of it.

It has three phases. A `CallContext` exists from the moment that a request arrives, before its body
is read. Whoever parses the body makes a frozen `JSONRPCRequest` and `ClientMeta`, and of those a
`Call`. `invoke` then binds the call to the entry that it runs.
"""

from collections.abc import Callable, Generator, Mapping
from enum import Enum
from types import MappingProxyType
from typing import Any, Final, Generic, TypeVar, cast

from flask import g, has_request_context
from werkzeug.local import LocalProxy

from ..app_state import AppState
from ..flask_compat import get_request
from ..identity import Identity
from ..registry.entries import Entry
from ..wire.codec import Json
from ..wire.errors import ProtocolError, ResultLimit, ToolError
from ..wire.messages import ClientMeta, JSONRPCMessage, JSONRPCRequest
from .request_state import RequestState
from .transport import Transport

T = TypeVar("T")
TransportT = TypeVar("TransportT", bound=Transport, covariant=True)

# Where a request's CallContext is kept in its WSGI environ.
CONTEXT_KEY = "mcpflask.call"


class StreamControl(Enum):
    """An event that is for the transport, and not for the client."""

    RELEASE = "From here on the call only waits, and needs no Flask context."


RELEASE: Final = StreamControl.RELEASE

# An encoded message for the client, None for a keep-alive, or RELEASE.
Event = bytes | None | StreamControl
# Serving one request: events, and then the result or a ProtocolError.
ResultStream = Generator[Event, None, Json]


def run_to_end(stream: Generator[Any, None, T]) -> T:
    """Return the value of a stream whose events nobody is there to get."""
    try:
        while True:
            next(stream)
    except StopIteration as stop:
        return cast(T, stop.value)


class Cancelled(BaseException):
    """The client left or cancelled. Teardown functions and `around_call` hooks receive this."""


class CallContext(Generic[TransportT]):
    """What exists from a request's arrival to its teardown, whether or not it can be parsed."""

    # Set by `authenticate`.
    identity: Identity | None = None
    # What Flask-Login's `user_loader` finds the caller by, where that is known.
    login_id: str | None = None
    # The session as it came, if it must be left so because something else vouches for the caller.
    sent_session: Json | None = None
    # What the app's `authenticate` function put in `g`, which a view's own request gets too.
    established: Mapping[str, Any] = MappingProxyType({})
    # What `@mcp.credentials` has given that no log or result may repeat.
    secrets: tuple[str, ...] = ()
    # An exception that left a view, and what the app's handler for 500 tells its clients of it.
    answered: tuple[BaseException, str] | None = None
    # Set once the request has passed the checks of its transport and its version.
    call: "Call | None" = None
    # What teardown functions receive. Only `record_failure` sets it.
    failure: BaseException | None = None
    # The code of the JSON-RPC error that the client gets, where that is known.
    error_code: int | None = None
    # Whether `call_started` and `call_finished` have been sent.
    started = finished = False

    def __init__(
        self, app_state: AppState, transport: TransportT, message: JSONRPCMessage | None = None
    ) -> None:
        self.app_state: Final = app_state
        self.transport: Final = transport
        # Over HTTP, it is parsed only after the app's hooks and authentication.
        self.message = message

    @property
    def subject(self) -> str | None:
        """Who is calling, if that is known."""
        return self.identity.subject if self.identity else None

    def establish(self) -> None:
        """Have `authenticate` fill the current `g` too, with objects of its database session."""
        if own := self.app_state.catalog.authenticate:
            g.pop("_login_user", None)
            again = self.app_state.app.ensure_sync(own)(self.transport.token)
            if getattr(again, "subject", None) != self.subject:
                raise ToolError("The caller's credentials no longer pass, so nothing was run.")

    def record_failure(self, error: BaseException) -> None:
        """Keep the first failure. Later ones are its consequences."""
        if self.failure is None:
            self.failure = Cancelled() if isinstance(error, GeneratorExit) else error
        if isinstance(error, ProtocolError):
            self.error_code = error.code

    def close(self) -> None:
        """Break the cycle with the call, which would keep a large body until a collection."""
        self.call = None


class Call:
    """A parsed request of a known client, which is ready to be dispatched."""

    # Set by `bind`.
    entry: Entry | None = None
    # What earlier rounds have settled. Only a call that asks or remembers has one.
    request_state: RequestState | None = None
    # Runs last before the handler, once its arguments are valid and the user has confirmed.
    before_handler: Callable[[], None] | None = None
    # Ends what a round that asks has left waiting, if the call is given up before the next.
    on_abandon: Callable[[], None] | None = None
    # Whether a `when` guard has raised, which counts as a no that may not last.
    guard_raised = False

    def __init__(
        self, context: CallContext[Transport], request: JSONRPCRequest, client: ClientMeta
    ) -> None:
        self.context: Final = context
        self.app_state: Final = context.app_state
        self.transport: Final = context.transport
        self.request: Final = request
        self.params: Final = request.params
        self.client: Final = client
        self.method: Final = context.app_state.catalog.find_method(request.method)
        name = request.params.get(field) if (field := self.method.name_field) else None
        # What is called, for a method that names something.
        self.name = name if type(name) is str else None
        self.arguments: Json = {}
        context.call = self

    @property
    def read_limit(self) -> ResultLimit:
        """The most of a streamed response to read. A result that is then cut may be larger."""
        limit = self.app_state.settings.result_limit
        is_cut = getattr(self.entry, "fit", None)
        return ResultLimit(8 * limit.size, limit.setting) if is_cut else limit

    def bind(self, entry: Entry, arguments: Json) -> None:
        """Note the entry that this call runs, and the arguments that were sent for it."""
        self.entry = entry
        self.arguments = arguments


def find_context() -> CallContext[Transport] | None:
    """Return the context of the MCP request that is being served, if one is."""
    return get_request().environ.get(CONTEXT_KEY) if has_request_context() else None


def get_context() -> CallContext[Transport]:
    """Return the context of the MCP request that is being served, or raise RuntimeError."""
    if (context := find_context()) is None:
        raise RuntimeError(
            "Working outside of an MCP call. In a test, call the handler through mcp.test_client()."
        )
    return context


class CurrentCall:
    """The MCP request that is being served. Its attributes cannot be set.

    The app's `before_request` hooks and `@mcp.authenticate` run before the request is read. There,
    what is not known yet is None or empty.
    """

    __slots__ = ("_context",)

    def __init__(self, context: CallContext[Transport]) -> None:
        self._context = context

    @property
    def id(self) -> str | int | None:
        """The request's JSON-RPC id. The client chose it, so two clients may use the same one."""
        message = self._context.message
        return message.id if message else None

    @property
    def method(self) -> str:
        """The protocol's method, such as "tools/call"."""
        message = self._context.message
        return cast(str, message.method if message else None)

    @property
    def name(self) -> str | None:
        """The name of the tool or prompt, or the URI of the resource. None for other methods."""
        call = self._context.call
        return call.name if call else None

    @property
    def arguments(self) -> Json:
        """The arguments as the client sent them, before they were validated or converted."""
        call = self._context.call
        return call.arguments if call else {}

    @property
    def protocol_version(self) -> str:
        """The revision that the client speaks, such as "2026-07-28"."""
        call = self._context.call
        return cast(str, call.client.protocol_version if call else None)

    @property
    def client(self) -> Json | None:
        """The client's `name` and `version`, if it gave them. A client can claim any name."""
        call = self._context.call
        return call.client.info if call else None

    @property
    def capabilities(self) -> Json:
        """The capabilities that the client declared. For questions, `can_ask` reads them."""
        call = self._context.call
        return call.client.capabilities if call else {}

    @property
    def meta(self) -> Json:
        """The request's `_meta`, where a host puts a trace context or keys of its own."""
        call = self._context.call
        return call.client.meta if call else {}

    @property
    def cancelled(self) -> bool:
        """Whether the client has cancelled the call or left. Poll it in a long loop."""
        return self._context.transport.poll_cancelled()

    @property
    def task_id(self) -> str | None:
        """The id of the task that this call runs as, or None while it runs in its own request."""
        return getattr(self._context.transport, "task_id", None)

    @property
    def transport(self) -> str:
        """How the request came: "http", or "stdio", which includes the command line."""
        return self._context.transport.name

    @property
    def identity(self) -> Identity | None:
        """Who is calling, or None on a server without authentication."""
        return self._context.identity


current_call: CurrentCall = LocalProxy(lambda: CurrentCall(get_context()))  # type: ignore[assignment]
"""The MCP request that is being served, as Flask's `request` is the HTTP one.

Use it in handlers, guards and hooks. Anywhere else it raises RuntimeError.

::

    @mcp.tool
    def whoami() -> str:
        return current_call.identity.subject
"""
