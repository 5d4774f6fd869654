"""Serving one client over a pair of byte streams, until its input ends."""

import secrets
import threading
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
from ..server.failures import report
from ..server.peer import RETRY_SECONDS, Peer, Waiters
from ..wire.codec import one_line
from ..wire.errors import ProtocolError, Refusal, retry_later, too_large
from ..wire.messages import Incoming, Malformed, RequestId, failure, parse
from .framing import Oversized, read_lines
from .pool import Pool

POOL_SIZE = 16
MAX_STREAMS = 256
# Unanswered requests may take this much, beyond which one is refused and reading goes on.
MAX_BACKLOG_BYTES = 64 * 1024 * 1024
# After the input ends, the calls that are left are given up when none has ended for this long.
GRACE_SECONDS = 10
# For a cancelled call to run its `finally` and its teardown.
UNWIND_SECONDS = 1


class PipePeer(Peer):
    def __init__(self, pipe: "Pipe") -> None:
        super().__init__(pipe.environ, pipe.token)
        self.spare_key = pipe.spare_key
        self._waiters = pipe.waiters
        self._settings = pipe.server.settings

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
        self._calls: dict[RequestId | None, set[Call]] = {}
        self._backlog = 0
        self._ended = self._broken = False

    def serve(self, reader: BinaryIO) -> None:
        # On a thread, so that a broken pipe or a signal ends this even while a read blocks.
        threading.Thread(target=self._read, args=[reader], daemon=True).start()
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._ended or self._broken)
            self.waiters.close()
            self._drain(GRACE_SECONDS, lambda: self._broken)
        finally:
            self._stop()

    def _drain(self, seconds: float, hopeless: Callable[[], bool] = lambda: False) -> None:
        with self._changed:
            while self._calls and not hopeless() and self._changed.wait(seconds):
                pass

    def _stop(self) -> None:
        self._watch.close()
        with self._changed:
            calls = [call for same in self._calls.values() for call in same if not call.peer.gone]
        for call in calls:
            call.peer.leave()
        error = Refusal(503, "The server stopped before this call ended. Make it again.")
        for call in calls if self._ended else ():
            self._refuse(call.id, error)
        self._drain(UNWIND_SECONDS)
        self._broken = True
        self._pool.close()

    def _send(self, message: bytes) -> None:
        line = one_line(message) + b"\n"
        with self._writing:
            try:
                if not self._broken:
                    self._writer.write(line)
                    self._writer.flush()
            except (OSError, ValueError):
                with self._changed:
                    self._broken = True
                    self._changed.notify_all()

    def _refuse(self, id: RequestId | None, error: ProtocolError) -> None:
        self._send(failure(id, error).body)

    def _read(self, reader: BinaryIO) -> None:
        limit = self.server.settings.max_message_bytes
        try:
            for line in read_lines(reader, limit):
                if self._broken:
                    break
                if isinstance(line, Oversized):
                    setting = self.server.settings.key("max_message_bytes")
                    self._refuse(line.id, too_large(limit, setting))
                    continue
                try:
                    self._receive(parse(line), line)
                except Malformed as error:
                    self._refuse(error.id, error)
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
            calls = list(self._calls.get(id, ())) if type(id) in (str, int) else []
        for call in calls:
            call.peer.leave()

    def _start(self, message: Incoming, line: bytes) -> None:
        call = Call(self.server, PipePeer(self))
        call.begin(message, line)
        legacy = is_legacy(message, None, self.server.settings.protocol_versions)
        serve = partial(serve_legacy, conversation=self._conversation, header=None)
        in_order = legacy and message.method in OWN_METHODS
        if self._backlog > MAX_BACKLOG_BYTES and not in_order:
            full = "Too many requests are unanswered. Wait for their replies."
            return self._refuse(call.id, retry_later(503, full, RETRY_SECONDS))
        with self._changed:
            self._calls.setdefault(call.id, set()).add(call)
            self._backlog += len(line)
        job = partial(self._run, call, serve if legacy else serve_modern)
        return job(lambda: None) if in_order else self._pool.submit(job)

    def _run(
        self, call: Call, serve: Callable[[Call], Work], leave_pool: Callable[[], None]
    ) -> None:
        peer = call.peer
        try:
            with closing(exchange(call, in_request(call, serve))) as events:
                while not peer.gone:
                    event = next(events)
                    if event is RELEASE:
                        leave_pool()
                    elif event is not None and not peer.gone:
                        self._send(event)
        except StopIteration as stop:
            if stop.value is not None and not peer.gone:
                self._send(stop.value.body)
        except BaseException as error:
            # Nothing is above this thread to catch what a hook or a handler throws past us.
            report(call, error)
            self._refuse(call.id, Refusal(500, "Internal error. The server's log has the cause."))
        finally:
            with self._changed:
                self._backlog -= len(call.body)
                self._calls[call.id].remove(call)
                if not self._calls[call.id]:
                    del self._calls[call.id]
                if self._ended or peer.gone:
                    self._changed.notify_all()
