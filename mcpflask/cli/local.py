"""The command line's client, which calls the server in this process as stdio would."""

import json
import secrets
import sys
from contextlib import redirect_stdout

import click

from ..server.binding import Server
from ..server.call import Call, Work
from ..server.context import in_request, local_environ
from ..server.dispatch import dispatch, exchange
from ..server.peer import Peer
from ..stdio.runner import local_token
from ..wire.codec import Json
from ..wire.messages import outgoing, parse
from ..wire.revisions import LIST_FIELD, MODERN
from .terminal import answer, show_event


class LocalClient:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._peer = Peer(local_environ(server, local_token()), local_token())
        self._peer.spare_key = secrets.token_bytes(32)

    def list(self, method: str, cursor: str | None = None) -> list[Json]:
        page = self.request(method, {"cursor": cursor})
        rest = self.list(method, page["nextCursor"]) if "nextCursor" in page else []
        return [*page[LIST_FIELD[method]], *rest]

    def request(self, method: str, params: Json) -> Json:
        result = self._round(method, params)
        while "inputRequests" in result:
            answers = {key: answer(question) for key, question in result["inputRequests"].items()}
            retry = {"requestState": result["requestState"], "inputResponses": answers}
            result = self._round(method, {**params, **retry})
        return result

    def _round(self, method: str, params: Json) -> Json:
        body = outgoing(method, params, 1)
        call = Call(self._server, self._peer)
        call.begin(parse(body), body)
        events = exchange(call, in_request(call, _as_terminal))
        try:
            with redirect_stdout(sys.stderr):
                while True:
                    if isinstance(event := next(events), bytes):
                        show_event(json.loads(event)["params"])
        except StopIteration as stop:
            if stop.value.error:
                raise click.ClickException(stop.value.error.message) from None
            result: Json = json.loads(stop.value.body)["result"]
            return result


def _as_terminal(call: Call) -> Work:
    call.protocol_version = MODERN
    call.client = {"name": "mcpflask", "version": "1"}
    call.capabilities = {"elicitation": {"form": {}, "url": {}}}
    call.meta = {"progressToken": 1}
    call.log_level = "info"
    return dispatch(call)
