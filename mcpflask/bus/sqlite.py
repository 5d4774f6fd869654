"""A bus for the processes of one host, in a SQLite file."""

import os
import sqlite3
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..database.sqlite import create_private, run_setup
from .interface import MARK_SECONDS, BusDown

POLL_SECONDS = 0.05
# Polling is most of what an idle worker costs, so it slows to this while nothing comes.
IDLE_POLL_SECONDS = 0.25
KEEP_SECONDS = 60
BUSY_SECONDS = 2

# AUTOINCREMENT never reuses an id, so a reader can tell that it missed a pruned message.
TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS messages_v1 (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at REAL NOT NULL,
    channel TEXT NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS messages_v1_at ON messages_v1 (at);
CREATE TABLE IF NOT EXISTS marks_v1 (key TEXT PRIMARY KEY, at REAL NOT NULL);
CREATE INDEX IF NOT EXISTS marks_v1_at ON marks_v1 (at);
"""

# Listeners' connections between two polls, each with the process that opened it.
_idle_connections: dict[sqlite3.Connection, int] = {}


class SQLiteBus:
    """A `Bus` whose messages are rows of a table, which each listener polls."""

    def __init__(self, path: Path, channel: str) -> None:
        self._path = path
        self._channel = channel
        # Its time of modification is that of the last lost message. Setting it takes no lock.
        self._loss_path = Path(f"{path}-lost-v1")

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """Open a connection for one use, because one kept open must not cross a fork."""
        _close_inherited_connections()
        create_private(self._path)
        inode = self._path.stat().st_ino
        connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, check_same_thread=False)
        try:
            with closing(connection):
                run_setup(connection, TABLES, BUSY_SECONDS)
                yield connection
        except sqlite3.DatabaseError as error:
            # Its subclasses are for locks, full disks and the like.
            if type(error) is not sqlite3.DatabaseError:
                raise
            # Another worker may have replaced it. It is kept, in case it was never ours.
            if self._path.stat().st_ino == inode:
                for suffix in ("-wal", "-shm"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                self._path.replace(f"{self._path}.corrupt")
            raise BusDown(f"the corrupt file was moved to {self._path}.corrupt") from error

    def report_loss(self, age: float) -> None:
        # With no file there is no listener.
        if self._path.is_file():
            lost_at = time.time() - age
            self._loss_path.touch(0o600)
            os.utime(self._loss_path, (lost_at, lost_at))

    def publish(self, message: bytes) -> None:
        now, insert = time.time(), "INSERT INTO messages_v1 (at, channel, body) VALUES (?, ?, ?)"
        with self._connect() as connection, connection:
            connection.execute("DELETE FROM messages_v1 WHERE at < ?", [now - KEEP_SECONDS])
            connection.execute(insert, [now, self._channel, message])

    def listen(self) -> Generator[bytes | None, None, None]:
        with self._connect() as connection:
            inode, started_at = self._path.stat().st_ino, time.time()
            (last,) = connection.execute("SELECT coalesce(max(id), 0) FROM messages_v1").fetchone()
            bodies: list[bytes] = []
            pause = POLL_SECONDS
            while True:
                _idle_connections[connection] = os.getpid()
                try:
                    yield from bodies
                    yield None
                    time.sleep(pause)
                finally:
                    _idle_connections.pop(connection, None)
                if self._path.stat().st_ino != inode:
                    raise BusDown("the file was replaced")
                lost_at = self._loss_path.stat().st_mtime if self._loss_path.exists() else 0
                if started_at <= lost_at <= time.time():
                    raise BusDown("another worker lost a message")
                query = "SELECT id, channel, body FROM messages_v1 WHERE id > ? ORDER BY id"
                rows = connection.execute(query, [last]).fetchall()
                if rows and rows[0][0] != last + 1:
                    raise BusDown("messages were pruned before this process read them")
                last = rows[-1][0] if rows else last
                pause = POLL_SECONDS if rows else min(pause * 1.05, IDLE_POLL_SECONDS)
                bodies = [body for _, channel, body in rows if channel == self._channel]

    def mark(self, key: str) -> None:
        now, name = time.time(), f"{self._channel}:{key}"
        with self._connect() as connection, connection:
            connection.execute("DELETE FROM marks_v1 WHERE at < ?", [now - MARK_SECONDS])
            connection.execute("REPLACE INTO marks_v1 VALUES (?, ?)", [name, now])

    def age(self, key: str) -> float | None:
        if not self._path.exists():
            return None
        with self._connect() as connection:
            query = "SELECT at FROM marks_v1 WHERE key = ?"
            row = connection.execute(query, [f"{self._channel}:{key}"]).fetchone()
        age = time.time() - row[0] if row else MARK_SECONDS
        return age if age < MARK_SECONDS else None


def _close_inherited_connections() -> None:
    """Close the listeners' connections that came from the parent process.

    A child inherits SQLite's record of its parent's locks, but not the locks themselves.
    Until the parent's connection is closed here, new ones would share that record, and go on using
    a log that other processes have deleted.
    """
    for connection, pid in _idle_connections.copy().items():
        if pid != os.getpid() and _idle_connections.pop(connection, None) is not None:
            connection.close()
