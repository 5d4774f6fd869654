"""One message a line: reading within a size limit, and writing to a client that may stall."""

import queue
import re
import threading
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

import msgspec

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
# How many replies of the reading thread a client may leave unread, and for how long.
MAX_QUEUED = 10_000
PATIENCE_SECONDS = 10
END = b""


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

    def __init__(self, writer: BinaryIO) -> None:
        self._writer = writer
        self._writing = threading.Lock()
        self._queue: queue.Queue[bytes] = queue.Queue(MAX_QUEUED)
        self._thread = threading.Thread(target=self._write_queued, daemon=True)
        self._thread.start()
        # Once this is set, nothing more is written.
        self.closed = False

    def write(self, message: bytes, wanted: Callable[[], bool] = lambda: True) -> None:
        """Write `message` after what is queued, if it is still `wanted` when its turn comes."""
        if self._queue.unfinished_tasks and not self.closed:
            self._queue.join()
        self._write(message, wanted)

    def enqueue(self, message: bytes, wanted: Callable[[], bool] = lambda: True) -> None:
        """Have `message` written. A client that reads none of a full queue is taken to be gone."""
        try:
            if wanted() and not self.closed:
                self._queue.put(message, timeout=PATIENCE_SECONDS)
        except queue.Full:
            self.closed = True

    def close(self, timeout: float) -> None:
        """Give what is queued `timeout` seconds to leave, and write nothing after that."""
        with suppress(queue.Full):
            self._queue.put(END, timeout=timeout)
            self._thread.join(timeout)
        self.closed = True

    def _write_queued(self) -> None:
        while (message := self._queue.get()) != END:
            self._write(message, lambda: True)
            self._queue.task_done()
        self.closed = True
        self._queue.task_done()

    def _write(self, message: bytes, wanted: Callable[[], bool]) -> None:
        with self._writing:
            try:
                if wanted() and not self.closed:
                    write_line(self._writer, message)
            except (OSError, ValueError):
                self.closed = True
