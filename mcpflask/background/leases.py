"""Leases on the rows of a table that has the columns `id`, `run` and `lease_until`.

A run claims a row by writing its token to `run`. It holds the row until someone changes that.
"""

import logging
import secrets
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from sqlalchemy import Table, select

from ..database.engine import Database, DatabaseDown
from ..process import unpatched

# How soon a run sees that another process has taken its row away.
TICK_SECONDS = 0.25
RENEWALS_PER_LEASE = 3
# For how much of a lease a holder that is late must be seen not to renew.
DOUBT = 1 / 3


@contextmanager
def logging_errors(logger: logging.Logger, name: str) -> Iterator[None]:
    """Keep a thread's loop going after an error. An outage has been logged already."""
    try:
        yield
    except DatabaseDown:
        pass
    except Exception:
        logger.exception("Exception in %s", name)


class Lease:
    """One run's hold on the row `id`, which lasts `seconds` from each renewal."""

    # Whether the run is lost as soon as it could not renew, since its row may be run again.
    fenced = False

    def __init__(self, id: str, seconds: float) -> None:
        self.id = id
        self.token = secrets.token_hex(8)
        self.seconds = seconds
        # These go by the monotonic clock.
        self.claimed_at = self.renewed_at = time.monotonic()
        self.lost_at: float | None = None

    def revoke(self) -> None:
        """Tell the run to stop."""
        self.lost_at = self.lost_at or time.monotonic()

    def is_lost(self) -> bool:
        """Whether the run must stop."""
        if self.fenced and time.monotonic() > self.renewed_at + self.seconds:
            self.revoke()
        return self.lost_at is not None


L = TypeVar("L", bound=Lease)


class LeaseKeeper(Generic[L]):
    """Renews this process's leases, and calls `on_tick` with each that is still held.

    Under gevent, a job that computes would starve a greenlet, so this has a native thread. Give it
    a `Database` of its own, so that it shares no lock with greenlets and never waits for a pool.
    """

    def __init__(
        self, database: Database, table: Table, logger: logging.Logger, on_tick: Callable[[L], None]
    ) -> None:
        self._database = database
        self._table = table
        self._logger = logger
        self._on_tick = on_tick
        self._lock = unpatched("_thread", "allocate_lock")()
        self._leases: set[L] = set()
        self._running = False

    @contextmanager
    def keeping(self, lease: L) -> Iterator[None]:
        """Renew `lease` for the block."""
        with self._lock:
            if not self._running:
                unpatched("_thread", "start_new_thread")(self._run, (lease.seconds,))
                self._running = True
            self._leases.add(lease)
        try:
            yield
        finally:
            with self._lock:
                self._leases.remove(lease)

    def revoke(self, id: str) -> None:
        """Tell this process's run of a row to stop, without waiting for the next tick."""
        with self._lock:
            for lease in self._leases:
                if lease.id == id:
                    lease.revoke()

    def _run(self, seconds: float) -> None:
        sleep = unpatched("time", "sleep")
        while True:
            sleep(min(TICK_SECONDS, seconds / (2 * RENEWALS_PER_LEASE)))
            with self._lock:
                if not self._leases:
                    self._running = False
                    return
                leases = [one for one in self._leases if not one.is_lost()]
            with logging_errors(self._logger, "the renewal of MCP leases"):
                self._tick(leases, seconds)

    def _tick(self, leases: list[L], seconds: float) -> None:
        c, now = self._table.c, time.monotonic()
        ours = (c.id.in_([one.id for one in leases]), c.run.in_([one.token for one in leases]))
        with self._database.read() as connection:
            held = set(connection.scalars(select(c.run).where(*ours)))
        for lease in leases:
            if lease.token not in held:
                lease.revoke()
        leases = [one for one in leases if not one.is_lost()]
        if any(now - one.renewed_at > seconds / RENEWALS_PER_LEASE for one in leases):
            with self._database.write() as connection:
                # The write may have waited for its lock.
                now, until = time.monotonic(), time.time() + seconds
                connection.execute(self._table.update().where(*ours).values(lease_until=until))
            for lease in leases:
                lease.renewed_at = now
        for lease in leases:
            self._on_tick(lease)


class LateLeases:
    """Tells a holder that is dead from one that could not renew.

    Nobody can while the database is down, or while the app holds the lock of a SQLite file. So
    only the time counts in which this process has seen that it can write.
    """

    def __init__(self, database: Database, seconds: float) -> None:
        self._database = database
        self._doubt = seconds * DOUBT
        self._watched: dict[Any, float] = {}
        self._looked_at = 0.0

    def find_dead(self, late: Collection[Any]) -> list[Any]:
        """Return the dead among all `late` leases, each a row with its id and its end.

        Call it about once a second, from one thread.
        """
        if late:
            # It takes several looks, however long the pause between two.
            passed = min(time.monotonic() - self._looked_at, self._doubt / 4)
            with self._database.write():
                pass
        self._watched = {key: self._watched.get(key, -passed) + passed for key in late}
        self._looked_at = time.monotonic()
        return [key for key, seconds in self._watched.items() if seconds >= self._doubt]
