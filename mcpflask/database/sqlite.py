"""Setting up a SQLite file that several processes may be opening at once."""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from ..process import PerProcess, unpatched

_creating = PerProcess(unpatched("_thread", "allocate_lock"))


def create_private(path: Path) -> None:
    """Create the file for its owner alone, unless it exists. SQLite gives its log the same mode."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Closing a file drops this process's locks on it, so no other thread may have connected.
    with _creating.get(), suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))


def run_setup(connection: sqlite3.Connection, script: str, timeout: float) -> None:
    """Run `script`, which must be safe to repeat, for up to `timeout` seconds of a locked file.

    Processes that open a new file together get "locked" at once, despite the busy timeout.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            connection.executescript(script)
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
