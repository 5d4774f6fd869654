"""What is kept of a caller's request, and running as that caller later."""

import sys
from collections.abc import Callable
from contextlib import closing

import msgspec

from ..app_state import AppState
from ..identity import Identity
from ..runtime.call import Call, CallContext, Cancelled, ResultStream, run_to_end
from ..runtime.error_handling import is_interrupt, to_protocol_error
from ..runtime.request_context import run_in_request
from ..runtime.request_state import fingerprint
from ..runtime.transport import Transport
from ..wire.codec import Json
from ..wire.errors import HTTPProtocolError
from ..wire.messages import ClientMeta, parse_request

URL_KEYS = ("wsgi.url_scheme", "SERVER_NAME", "SERVER_PORT", "SCRIPT_NAME", "PATH_INFO")
KEPT = frozenset({*URL_KEYS, "QUERY_STRING", "SERVER_PROTOCOL", "REMOTE_ADDR", "REMOTE_USER"})
KEPT_PREFIXES = ("HTTP_", "SSL_CLIENT_")
# Headers that describe one message, so that a later request must not replace them.
MESSAGE_PREFIXES = ("HTTP_MCP_", "HTTP_CONTENT_", "HTTP_TRACEPARENT", "HTTP_TRACESTATE")


def owner_of(context: CallContext[Transport]) -> str:
    """Return the hash by which a row knows its caller: the subject, client and address."""
    identity = context.identity
    caller = (identity.subject, identity.client_id) if identity else (None, None)
    return fingerprint([*caller, context.transport.address])


def counted_as(call: Call) -> str:
    """Return the hash of whom a row counts against. As for a rate limit, it may be an address."""
    subject = call.context.subject
    return fingerprint([subject, None if subject else call.transport.environ.get("REMOTE_ADDR")])


class SavedCall(msgspec.Struct):
    """The request to replay. It never changes."""

    body: bytes
    client: ClientMeta
    # The name of the transport that it came by.
    transport: str
    address: str | None
    headers: dict[str, str]

    @classmethod
    def of(cls, call: Call) -> "SavedCall":
        """Return what is kept of `call`."""
        transport = call.transport
        headers = {k: v for k, v in transport.environ.items() if k.startswith(MESSAGE_PREFIXES)}
        return cls(call.request.body, call.client, transport.name, transport.address, headers)


class Credentials(msgspec.Struct):
    """What authenticated the owner's latest request."""

    environ: dict[str, str]
    token: str | None
    # Under sign-in these stand for the token, which may have expired by the time of a run.
    grant_id: str | None = None
    scopes: list[str] = []

    @classmethod
    def of(cls, call: Call) -> "Credentials":
        """Return those of `call`."""
        identity, transport = call.context.identity, call.transport
        grant_id = getattr(identity, "grant_id", None)
        scopes = sorted(identity.scopes) if identity and grant_id else []
        # The request's URL, its remote address, and the headers that say who sent it.
        environ = {
            key: value
            for key, value in transport.environ.items()
            if (key in KEPT or key.startswith(KEPT_PREFIXES))
            and not key.startswith(MESSAGE_PREFIXES)
            and isinstance(value, str)
        }
        return cls(environ, transport.token, grant_id, scopes)


class SavedCaller(Transport):
    """A caller who is not there, as the other end of a request that is replayed."""

    token_advice = ""
    rate_limited = False

    def __init__(self, app_state: AppState, saved: SavedCall, credentials: Credentials) -> None:
        environ = {
            **credentials.environ,
            **saved.headers,
            "REQUEST_METHOD": "POST",
            "CONTENT_TYPE": "application/json",
            "wsgi.version": (1, 0),
            "wsgi.errors": sys.stderr,
            "wsgi.multithread": True,
            "wsgi.multiprocess": True,
            "wsgi.run_once": False,
        }
        super().__init__(environ, credentials.token)
        self.name, self.address = saved.transport, saved.address
        self._app_state, self._saved, self._credentials = app_state, saved, credentials

    def identify(self) -> Identity | None:
        sign_in, grant_id = self._app_state.sign_in, self._credentials.grant_id
        return (
            sign_in.identify(grant_id, self._credentials.scopes) if sign_in and grant_id else None
        )

    def run(self, owner: str, serve: Callable[[Call], ResultStream]) -> Json:
        """Run `serve` in a request of its own, after the app's hooks and authentication.

        Raise Cancelled, or ProtocolError for any other failure. That has the status 401 if the
        credentials no longer pass, or stand for someone other than `owner`.
        """
        request = parse_request(self._saved.body)
        context = CallContext(self._app_state, self, request)
        call = Call(context, request, self._saved.client)

        def as_owner() -> ResultStream:
            if owner_of(context) != owner:
                raise HTTPProtocolError(401, "They now stand for someone else, or for nobody.")
            return (yield from serve(call))

        with closing(context):
            try:
                return run_to_end(run_in_request(context, as_owner()))
            except BaseException as error:
                if isinstance(error, Cancelled) or is_interrupt(error):
                    raise
                raise to_protocol_error(context, error) from None
