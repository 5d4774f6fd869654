"""The command line's client, which calls the server in this process as stdio would."""

import json
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, redirect_stdout
from typing import Any

import click

from ..app_state import AppState
from ..methods.dispatch import serve_locally
from ..runtime.request_context import local_environ
from ..runtime.transport import Transport
from ..stdio.runner import local_token
from ..testing.client import Client
from ..testing.script import User
from ..wire.codec import Json
from ..wire.errors import ProtocolError
from ..wire.messages import ClientMeta, encode_message
from ..wire.revisions import MODERN
from .terminal import Terminal, plain

IMPLEMENTATION = {"name": "mcpflask", "version": "1"}


class CommandTransport(Transport):
    """A command's end of one request."""

    one_off = True
    # One key for every round, since each opens the `requestState` of the one before.
    fallback_secret_key = secrets.token_bytes(32)


class LocalClient(Client):
    """The test client without HTTP. It calls as the bearer of MCP_TOKEN, and asks the terminal."""

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state, None, {}, MODERN, app_state.path)
        del self.capabilities["sampling"], self.capabilities["roots"]

    def entries(self, method: str, field: str) -> list[Json]:
        """Return the entries on every page of a list method."""
        with _at_terminal():
            return self._list(method, field)

    def complete(self, method: str, params: Json) -> Json:
        """Return a request's final result, after its questions."""
        with _at_terminal():
            return self._complete(method, params, Terminal())

    def _send(self, method: str, params: Mapping[str, Any], user: User) -> Json:
        token = local_token()
        transport = CommandTransport(local_environ(self._app_state, token), token)
        client = ClientMeta(MODERN, self.capabilities, IMPLEMENTATION, {"progressToken": 1}, "info")
        body = encode_message(method, dict(params), 1)
        try:
            with closing(serve_locally(self._app_state, transport, body, client)) as events:
                while True:
                    if isinstance(event := next(events), bytes):
                        user.notify(json.loads(event)["params"])
        except StopIteration as stop:
            if stop.value.error:
                raise stop.value.error from None
            return dict(json.loads(stop.value.body)["result"])


@contextmanager
def _at_terminal() -> Iterator[None]:
    """Keep prompts and what a handler prints off stdout, and end the command at a refusal."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except ProtocolError as error:
        raise click.ClickException(plain(error.message)) from None
