"""One message a line: reading within a size limit, and writing to a client that may stall."""

import logging
import re
import threading
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Iterator
from typing import BinaryIO

import msgspec

from ..process import LazyThread
from ..wire.codec import decode, one_line, short_repr
from ..wire.errors import ProtocolError
from ..wire.messages import RequestId

# Room for a byte order mark and CRLF, which are no part of the message.
SLACK = len(BOM_UTF8) + 2
CHUNK = 64 * 1024
EDGE = 512
_ID = rb'"id"\s*:\s*(-?[1-9][0-9]{0,17}|0|"[ !#-\[\]-~]*")\s*'
# Clients write the id either before the params or after them.
ID_FIRST = rb"^[^{]*\{[^{\[]*?(?<!\\)" + _ID + rb","
ID_LAST = rb"[,{]\s*" + _ID + rb"(,[^{}\[\]]*)?\}\s*$"
# How much of the reading thread's replies a client may leave unread, and for how long.
MAX_UNREAD_BYTES = 4 * 1024 * 1024
PATIENCE_SECONDS = 10


class Oversized(msgspec.Struct, frozen=True):
    """A line that was dropped, with its id if that could be seen, so its sender stops waiting."""

    id: RequestId | None


def read_lines(reader: BinaryIO, limit: int) -> Iterator[bytes | Oversized]:
    """Yield each message, without holding more than `limit` bytes of any."""
    while line := reader.readline(limit + SLACK + 1):
        message = line.removeprefix(BOM_UTF8).rstrip(b"\r\n")
        if len(message) <= limit and len(line) <= limit + SLACK:
            if message.strip():
                yield message
            continue
        head, tail = line[:EDGE], line[-EDGE:]
        while not tail.endswith(b"\n") and (line := reader.readline(CHUNK)):
            tail = (tail + line)[-EDGE:]
        found = re.search(ID_FIRST, head) or re.search(ID_LAST, tail)
        yield Oversized(decode(found[1]) if found else None)


def with_line_advice(error: ProtocolError, line: bytes) -> ProtocolError:
    """Return `error` with the start of its line, for a line that has no id to tell it by."""
    start = short_repr(line[:EDGE].decode(errors="replace"))
    advice = f"Write each message whole on one line, ended by LF. This line was {start}."
    return ProtocolError(error.code, f"{error.message} {advice}")


def write_line(writer: BinaryIO, message: bytes) -> None:
    line = one_line(message) + b"\n"
    # An unbuffered stream may take only a part.
    while line:
        line = line[writer.write(line) or len(line) :]
    writer.flush()


class Output:
    """The stream to the client. Messages leave whole, and in the order that they were given.

    A call's own thread writes, so that a client which has stalled holds the call back. The thread
    that reads only queues what it has to say, or it would never see the end of the input.
    """

    def __init__(self, writer: BinaryIO, logger: logging.Logger) -> None:
        self._writer, self._logger = writer, logger
        self._writing = threading.Lock()
        self._changed = threading.Condition()
        self._thread = LazyThread()
        # The first stays here until it has been written.
        self._queue: deque[bytes] = deque()
        self._queued_bytes = 0
        # Once this is set, nothing more is written or waited for.
        self.closed = False

    def write(self, message: bytes, wanted: Callable[[], bool] = lambda: True) -> None:
        """Write `message` after what is queued, if it is still `wanted` when its turn comes."""
        with self._writing:
            if self._queue:
                self._write_queued()
            if wanted():
                self._write(message)

    def enqueue(self, message: bytes, wanted: Callable[[], bool] = lambda: True) -> None:
        """Have `message` written. A client that reads none of a full queue is taken to be gone."""
        with self._changed:
            if not self.drain(PATIENCE_SECONDS, down_to=MAX_UNREAD_BYTES):
                self._logger.error("The MCP client has stopped reading its output.")
                self.closed = True
            elif wanted() and not self.closed:
                self._thread.ensure_running(self._run)
                self._queue.append(message)
                self._queued_bytes += len(message)

    def drain(self, patience: float, down_to: int = 0) -> bool:
        """Wait until at most `down_to` bytes are queued. False if none left for `patience`."""
        with self._changed:
            while self._queued_bytes > down_to and not self.closed:
                if not self._changed.wait(patience):
                    return False
        return True

    def _run(self) -> None:
        while True:
            with self._changed:
                if not self._queue:
                    return self._thread.retire()
            with self._writing:
                self._write_queued()

    def _write_queued(self) -> None:
        while self._queue:
            self._write(self._queue[0])
            with self._changed:
                self._queued_bytes -= len(self._queue.popleft())
                self._changed.notify_all()

    def _write(self, message: bytes) -> None:
        if not self.closed:
            try:
                write_line(self._writer, message)
            except (OSError, ValueError):
                self.closed = True
