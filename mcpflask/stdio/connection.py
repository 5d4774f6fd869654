"""One client on a pair of byte streams: where each of its messages goes, and how it ends."""

import secrets
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

from ..app_state import AppState
from ..bus.pubsub import PubSub
from ..legacy.adapter import LEGACY_METHODS, is_legacy
from ..legacy.session import LegacyConnection
from ..legacy.subscriptions import LegacySubscriptions
from ..runtime.request_context import local_environ
from ..runtime.transport import StreamSlots
from ..wire.errors import HTTPProtocolError, ProtocolError, retry_later, too_large
from ..wire.messages import JSONRPCRequest, MalformedMessage, error_response, parse
from ..wire.revisions import LIST_FIELD
from .calls import Backlog, Peer, Send, StdioTransport
from .lines import Output, Oversized, read_lines, with_line_advice
from .pool import Pool

POOL_SIZE = 16
LIST_POOL_SIZE = 4
LIST_METHODS = {"server/discover", *LIST_FIELD}
# After the input ends, the calls that are left are given up when none has ended for this long.
GRACE_SECONDS = 10
# For a cancelled call to run its `finally` and its teardown.
UNWIND_SECONDS = 1
# On Windows, Ctrl-C is seen only between two waits.
TICK_SECONDS = 0.25


class StdioConnection:
    """One client's requests, read in order and run in a pool of threads."""

    def __init__(self, app_state: AppState, writer: BinaryIO, token: str | None) -> None:
        self._app_state = app_state
        environ = local_environ(app_state, token)
        self._peer = Peer(app_state, environ, token, secrets.token_bytes(32), StreamSlots())
        self._output = Output(writer, app_state.app.logger)
        self._backlog = Backlog()
        self._pool = Pool(POOL_SIZE)
        # Apart, so that a host can still see what the server offers while every handler hangs.
        self._list_pool = Pool(LIST_POOL_SIZE)
        # Answers come in on this same pipe, so they need no bus beyond this process.
        pubsub = PubSub("memory://", "", "", app_state.app.logger)
        self._subscriptions = LegacySubscriptions(self._output.write)
        self._legacy = LegacyConnection(pubsub, subscriptions=self._subscriptions)
        self._input_ended = threading.Event()

    def serve(self, reader: BinaryIO) -> None:
        """Serve the requests from `reader`, and return when they have ended."""
        try:
            # On a thread, so that a broken pipe or a signal ends this even while a read blocks.
            threading.Thread(target=self._read, args=[reader], daemon=True).start()
            while not (self._input_ended.wait(TICK_SECONDS) or self._output.closed):
                self._pool.grow()
                self._list_pool.grow()
                for call in self._backlog.all():
                    call.log_if_hung()
            self._peer.stream_slots.close()
            if self._backlog.drain(GRACE_SECONDS, lambda: not self._output.closed):
                self._output.drain(GRACE_SECONDS)
        finally:
            self._stop()

    def _stop(self) -> None:
        deadline = time.monotonic() + UNWIND_SECONDS
        self._subscriptions.close()
        error = HTTPProtocolError(503, "The server stopped before this call ended. Make it again.")
        for call in self._backlog.all():
            if self._input_ended.is_set() and call.settle():
                self._refuse(call.id, error)
            call.leave()
        if self._input_ended.is_set():
            self._output.drain(UNWIND_SECONDS)
        self._backlog.drain(UNWIND_SECONDS, lambda: time.monotonic() < deadline)
        self._output.closed = True
        self._pool.close()
        self._list_pool.close()

    def _refuse(self, id: str | int | None, error: ProtocolError) -> None:
        self._output.enqueue(error_response(id, error).body)

    def _read(self, reader: BinaryIO) -> None:
        settings = self._app_state.settings
        over = too_large(settings.max_message_bytes, settings.key("max_message_bytes"))
        try:
            for line in read_lines(reader, settings.max_message_bytes):
                if self._output.closed:
                    break
                if isinstance(line, Oversized):
                    self._refuse(line.id, over)
                else:
                    self._receive(line)
        except (OSError, ValueError) as error:
            self._app_state.app.logger.info("MCP input ended: %r", error)
        finally:
            self._input_ended.set()

    def _receive(self, line: bytes) -> None:
        try:
            message = parse(line)
        except MalformedMessage as bad:
            return self._refuse(bad.id, with_line_advice(bad, line) if bad.id is None else bad)
        if message.method is None:
            self._legacy.receive(message)
        elif isinstance(message, JSONRPCRequest):
            self._start(message)
        elif message.method == "notifications/cancelled":
            for call in self._backlog.with_id(message.params.get("requestId")):
                call.settle()
                call.leave()

    def _start(self, request: JSONRPCRequest) -> None:
        legacy = is_legacy(request, None, self._app_state.settings.protocol_versions)
        in_order = legacy and request.method in LEGACY_METHODS
        if not in_order and not self._backlog.has_room():
            full = retry_later(503, "Too many requests are unanswered. Wait for their replies.")
            return self._refuse(request.id, full)
        call = StdioTransport(self._peer, request, self._legacy if legacy else None)
        self._backlog.add(call)
        if in_order:
            return self._run(call, self._output.enqueue, lambda: None)
        pool = self._list_pool if request.method in LIST_METHODS else self._pool
        if pool.is_full:
            call.request = None
        pool.submit(partial(self._run, call, self._output.write))

    def _run(self, call: StdioTransport, send: Send, leave_pool: Callable[[], None]) -> None:
        try:
            call.run(send, leave_pool)
        finally:
            self._backlog.remove(call)
