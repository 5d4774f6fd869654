"""Serving one client over a pair of byte streams, until its input ends."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import Any, BinaryIO

from ..bus.hub import Hub
from ..legacy.adapter import OWN_METHODS, serve_legacy
from ..legacy.conversation import Conversation
from ..legacy.eras import is_legacy
from ..legacy.watch import Watch
from ..server.binding import Server
from ..server.call import RELEASE, Call, Work
from ..server.context import in_request, local_environ
from ..server.dispatch import exchange, serve_modern
from ..server.failures import MASKED, report
from ..server.peer import RETRY_SECONDS, Peer, Waiters
from ..wire.errors import ProtocolError, Refusal, retry_later, too_large
from ..wire.messages import Incoming, Malformed, RequestId, failure, parse
from .framing import Oversized, located, read_lines, write_line
from .pool import Pool

POOL_SIZE = 16
MAX_STREAMS = 256
# What unanswered requests may take. Each counts as its line and the objects that stand for it.
MAX_BACKLOG_BYTES = 64 * 1024 * 1024
CALL_BYTES = 4096
# How long a full backlog may hold up reading, and with it a cancellation, while no call ends.
STALL_SECONDS = 1
# After the input ends, the calls that are left are given up when none has ended for this long.
GRACE_SECONDS = 10
# For a cancelled call to run its `finally` and its teardown.
UNWIND_SECONDS = 1


class PipePeer(Peer):
    # Whether the request has had its reply or is cancelled, so that nothing more is sent for it.
    settled = False

    def __init__(self, pipe: "Pipe") -> None:
        super().__init__(pipe.environ, pipe.token)
        self.spare_key = pipe.spare_key
        self._waiters = pipe.waiters
        self._settings = pipe.settings

    def _limit(self) -> int:
        return MAX_STREAMS if self._settings.max_streams is None else self._settings.max_streams

    def can_wait(self) -> bool:
        return self._limit() > 0

    def waiting(self) -> AbstractContextManager[None]:
        return self._waiters.seat(self, self._limit())

    def waiting_advice(self) -> str:
        return f"Cancel one, or raise {self._settings.key('max_streams')}."


class Pipe:
    def __init__(self, server: Server, writer: BinaryIO, token: str | None) -> None:
        self.server = server
        self.settings = server.settings
        self.token = token
        self.environ = local_environ(server, token)
        self.spare_key = secrets.token_bytes(32)
        self.waiters = Waiters()
        self._writer = writer
        self._writing = threading.Lock()
        self._pool = Pool(POOL_SIZE)
        # Answers come in on this same pipe, so they need no bus beyond this process.
        hub = Hub("memory://", "", "", server.app.logger)
        self._watch = Watch(self._send)
        self._conversation = Conversation(hub, watch=self._watch)
        self._changed = threading.Condition()
        self._calls: dict[RequestId | None, set[PipePeer]] = {}
        self._backlog = 0
        self._ended = self._broken = self._stalled = False

    def serve(self, reader: BinaryIO) -> None:
        # On a thread, so that a broken pipe or a signal ends this even while a read blocks.
        threading.Thread(target=self._read, args=[reader], daemon=True).start()
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._ended or self._broken)
            self.waiters.close()
            with self._changed:
                while self._calls and not self._broken and self._changed.wait(GRACE_SECONDS):
                    pass
        finally:
            self._stop()

    def _stop(self) -> None:
        deadline = time.monotonic() + UNWIND_SECONDS
        self._watch.close()
        with self._changed:
            left = [(id, peer) for id, same in self._calls.items() for peer in same]
        for _, peer in left:
            peer.leave()

        def apologise() -> None:
            error = Refusal(503, "The server stopped before this call ended. Make it again.")
            for id, peer in left:
                self._refuse(id, error, peer)

        if left and self._ended:
            # On a thread, because a client that has stopped reading blocks a write for ever.
            apology = threading.Thread(target=apologise, daemon=True)
            apology.start()
            apology.join(UNWIND_SECONDS)
        with self._changed:
            self._changed.wait_for(lambda: not self._calls, deadline - time.monotonic())
        self._broken = True
        self._pool.close()

    def _send(self, message: bytes, peer: PipePeer | None = None, last: bool = False) -> None:
        with self._writing:
            if self._broken or (peer and peer.settled):
                return
            if peer and last:
                peer.settled = True
            try:
                write_line(self._writer, message)
            except (OSError, ValueError):
                with self._changed:
                    self._broken = True
                    self._changed.notify_all()

    def _refuse(
        self, id: RequestId | None, error: ProtocolError, peer: PipePeer | None = None
    ) -> None:
        self._send(failure(id, error).body, peer, last=True)

    def _read(self, reader: BinaryIO) -> None:
        limit = self.settings.max_message_bytes
        try:
            for line in read_lines(reader, limit):
                if self._broken:
                    break
                if isinstance(line, Oversized):
                    setting = self.settings.key("max_message_bytes")
                    self._refuse(line.id, too_large(limit, setting))
                    continue
                try:
                    self._receive(parse(line), line)
                except Malformed as error:
                    self._refuse(error.id, error if error.id is not None else located(error, line))
        except (OSError, ValueError) as error:
            self.server.app.logger.info("MCP input ended: %r", error)
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _receive(self, message: Incoming, line: bytes) -> None:
        if message.method is None:
            self._conversation.receive(message)
        elif message.id is not None:
            self._start(message, line)
        elif message.method == "notifications/cancelled":
            self._cancel(message.params.get("requestId"))

    def _cancel(self, id: Any) -> None:
        with self._changed:
            peers = list(self._calls.get(id, ())) if type(id) in (str, int) else []
        for peer in peers:
            peer.settled = True
            peer.leave()

    def _has_room(self) -> bool:
        """A file of requests is read as fast as it is served. Only a stalled pool refuses."""
        with self._changed:
            while self._backlog > MAX_BACKLOG_BYTES and not self._stalled:
                self._stalled = not self._changed.wait(STALL_SECONDS)
            return self._backlog <= MAX_BACKLOG_BYTES

    def _start(self, message: Incoming, line: bytes) -> None:
        legacy = is_legacy(message, None, self.settings.protocol_versions)
        in_order = legacy and message.method in OWN_METHODS
        if self._backlog > MAX_BACKLOG_BYTES and not in_order and not self._has_room():
            full = "Too many requests are unanswered. Wait for their replies."
            return self._refuse(message.id, retry_later(503, full, RETRY_SECONDS))
        peer = PipePeer(self)
        call = Call(self.server, peer)
        call.begin(message, line)
        with self._changed:
            self._calls.setdefault(call.id, set()).add(peer)
            self._backlog += len(line) + CALL_BYTES
        job = partial(self._run, call, peer, self._serve_legacy if legacy else serve_modern)
        return job(lambda: None) if in_order else self._pool.submit(job)

    def _serve_legacy(self, call: Call) -> Work:
        return serve_legacy(call, self._conversation, None)

    def _run(
        self,
        call: Call,
        peer: PipePeer,
        serve: Callable[[Call], Work],
        leave_pool: Callable[[], None],
    ) -> None:
        try:
            with closing(exchange(call, in_request(call, serve))) as events:
                while not peer.gone:
                    event = next(events)
                    if event is RELEASE:
                        leave_pool()
                    elif event is not None:
                        self._send(event, peer)
        except StopIteration as stop:
            if stop.value is not None:
                self._send(stop.value.body, peer, last=True)
        except BaseException as error:
            # Nothing is above this thread to catch what a hook or a handler throws past us.
            self._refuse(call.id, Refusal(500, MASKED), peer)
            report(call, error)
        finally:
            with self._changed:
                if self._ended or peer.gone or self._backlog > MAX_BACKLOG_BYTES:
                    self._stalled = False
                    self._changed.notify_all()
                self._backlog -= len(call.body) + CALL_BYTES
                self._calls[call.id].remove(peer)
                if not self._calls[call.id]:
                    del self._calls[call.id]
