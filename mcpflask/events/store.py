"""The log of each event type, and the subscriptions. This is a stored format, of version 1.

Positions in a log are consecutive. An append holds the lock on its head until it commits, so no
event can appear behind one that a reader has seen, and a missing position was pruned.
"""

import math
import secrets
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Float,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    bindparam,
    case,
    func,
    select,
)
from sqlalchemy.engine import Connection

from ..app_state import AppState
from ..background.leases import Lease
from ..database.engine import Database, read_url
from ..database.schema import Schema
from ..wire.codec import Json

PRUNE_SECONDS = 60

metadata = MetaData()
heads = Table(
    "mcpflask_event_heads",
    metadata,
    Column("server", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
)
events = Table(
    "mcpflask_events",
    metadata,
    Column("server", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),
    Column("emitted_at", Float(53), nullable=False, index=True),
    Column("value", LargeBinary, nullable=False),
)
subscriptions = Table(
    "mcpflask_subscriptions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("server", Text, nullable=False),
    Column("name", Text, nullable=False),
    # Hashes: who it runs as, whose quota it counts against, its URL, and that URL's host.
    Column("owner", Text, nullable=False),
    Column("caller", Text, nullable=False, index=True),
    Column("url", Text, nullable=False),
    Column("host", Text, nullable=False),
    Column("grant_id", Text, index=True),
    # A `Subscriber`, encrypted.
    Column("subscriber", LargeBinary, nullable=False),
    Column("expires_at", Float(53), nullable=False),
    # Every event up to here is done with, but for those in `retries`.
    Column("position", BigInteger, nullable=False),
    # `Retries` as JSON, and when the first of them is due.
    Column("retries", LargeBinary, nullable=False, default=b"{}"),
    Column("retry_at", Float(53)),
    # How many turns in a row an outage has ended.
    Column("failures", Integer, nullable=False, default=0),
    Column("last_error", Text),
    # Whether events were pruned before they were delivered, since the last refresh.
    Column("truncated", Boolean, nullable=False, default=False),
    Column("run", Text),
    # With no run, this is when the next turn may begin.
    Column("lease_until", Float(53), nullable=False, default=0),
)
SCHEMA = Schema("events", metadata)

# By the position of each event that failed: how often it has, and when it is tried again.
Retries = dict[int, tuple[int, float]]
Row = Any

h, e, s = heads.c, events.c, subscriptions.c
SERVER: Any = bindparam("of_server")
NAME: Any = bindparam("of_name")
NOW: Any = bindparam("now")
HEAD = select(h.position).where(h.server == SERVER, h.name == NAME)
ADVANCE = heads.update().where(h.server == SERVER, h.name == NAME).values(position=h.position + 1)
APPEND = events.insert()
KEPT = (
    select(e.position, e.id, e.emitted_at, e.value)
    .where(e.server == SERVER, e.name == NAME, e.emitted_at >= bindparam("since"))
    .order_by(e.position)
)
BETWEEN = KEPT.where(e.position > bindparam("after"), e.position <= bindparam("head"))
ITS_HEAD = select(h.position).where(h.server == s.server, h.name == s.name).scalar_subquery()
IS_DUE = (s.expires_at > NOW, s.lease_until <= NOW, (s.position < ITS_HEAD) | (s.retry_at <= NOW))
# Whoever has waited longest since their last turn comes first.
DUE = (
    select(s.id, s.caller, s.host)
    .where(s.server == SERVER, s.name.in_(bindparam("names", expanding=True)), *IS_DUE)
    .order_by(s.lease_until)
)
BY_ID = select(subscriptions).where(s.id == bindparam("of_id"))
CLAIM = subscriptions.update().where(s.id == bindparam("of_id"), *IS_DUE)
RELEASE = subscriptions.update().where(s.id == bindparam("of_id"), s.run == bindparam("of_run"))


def open_database(app_state: AppState) -> Database:
    """Return the database of a server's events.

    On SQLite it is a file of its own. The configured one may be the app's too, and an `emit` inside
    the app's transaction would wait for the lock that its own thread holds.
    """
    app, text = app_state.app, app_state.settings.database_url
    if (url := read_url(text)).get_backend_name() == "sqlite":
        path = Path(url.database or "")
        text = str(url.set(database=str(path.with_stem(f"{path.stem}-events"))))
    return Database(text, app.instance_path, SCHEMA, app.logger)


def read_retries(row: Row) -> Retries:
    """Return the events of a subscription that are to be tried again."""
    return msgspec.json.decode(row.retries, type=Retries)


def watermark(position: int, unsent: Collection[int]) -> int:
    """Return the last position from which a client can go on without a loss."""
    return min(unsent) - 1 if unsent else position


class EventStore:
    """The rows of one server. Every method may raise DatabaseDown."""

    def __init__(self, app_state: AppState) -> None:
        self.database = open_database(app_state)
        self._server = app_state.namespace
        self._ttl = app_state.settings.event_ttl
        self._pruned_at = -math.inf

    def _log(self, name: str, max_age: float = math.inf) -> Json:
        """Return the parameters that stand for what is kept of a log."""
        since = time.time() - min(self._ttl, max_age)
        return {"of_server": self._server, "of_name": name, "since": since}

    def _begin_log(self, name: str) -> Any:
        """Return the statement that begins a log, unless it has begun."""
        # It begins at the time, so that a cursor from a database that was lost lies before it.
        row = {"server": self._server, "name": name, "position": time.time_ns() // 1000}
        return self.database.upsert(heads, row, changes={"name": name})

    def append(self, name: str, value: bytes) -> None:
        """Add an event to its log, and return once it is on the disk."""
        log, execute = {"of_server": self._server, "of_name": name}, self.database.execute
        row = {"server": self._server, "name": name, "id": f"evt_{secrets.token_hex(12)}"}

        def append(connection: Connection) -> None:
            while not execute(connection, ADVANCE, log).rowcount:
                connection.execute(self._begin_log(name))
            ((position,),) = execute(connection, HEAD, log)
            placed = {"position": position, "emitted_at": time.time(), "value": value}
            execute(connection, APPEND, {**row, **placed})

        self.prune()
        self.database.commit(append)

    def read(
        self, name: str, after: int | None, limit: int, max_age: float = math.inf
    ) -> tuple[int, Sequence[Row]]:
        """Return the position that reading goes on from, and up to `limit` events after it.

        That is `after`, unless the events there are too old. None stands for the present.
        """
        log = self._log(name, max_age)
        with self.database.read() as connection:
            head = connection.scalar(HEAD, log)
            span = {"after": head if after is None else after, "head": head}
            rows = connection.execute(BETWEEN.limit(limit), {**log, **span}).all()
        if head is None:
            self.database.change(self._begin_log(name))
            return self.read(name, after, limit, max_age)
        return rows[0].position - 1 if rows else head, rows

    def pick(self, name: str, positions: list[int], max_age: float = math.inf) -> Sequence[Row]:
        """Return those of the events at `positions` that are still kept."""
        query = KEPT.where(e.position.in_(positions))
        return self.database.rows(query, self._log(name, max_age)) if positions else []

    def prune(self) -> None:
        """Delete the events and the subscriptions whose time is up, unless that was just done."""
        if (now := time.time()) - self._pruned_at > PRUNE_SECONDS:
            self._pruned_at = now
            old = events.delete().where(e.server == self._server, e.emitted_at < now - self._ttl)
            self.database.change(old)
            self.end(s.expires_at < now)

    def find(self, *conditions: Any) -> Sequence[Row]:
        """Return the live subscriptions that meet `conditions`."""
        live = (s.server == self._server, s.expires_at > time.time())
        return self.database.rows(select(subscriptions).where(*live, *conditions), {})

    def save(self, row: Json, position: int, limit: int) -> bool:
        """Refresh a subscription or begin it at `position`, unless its caller has `limit` more."""
        # A refresh ends the pause after an outage, but not a turn.
        until = case((s.run.is_(None), 0), else_=s.lease_until)
        resumed = {**row, "lease_until": until, "failures": 0}
        new = {**row, "server": self._server, "position": position}
        own = (s.server == self._server, s.caller == row["caller"])
        others = select(func.count()).where(*own, s.id != row["id"])

        def save(connection: Connection) -> bool:
            self.database.lock_caller(connection, row["caller"])
            # One that has lapsed may not be pruned yet.
            connection.execute(subscriptions.delete().where(*own, s.expires_at <= time.time()))
            if connection.execute(others).scalar_one() >= limit:
                return False
            connection.execute(self.database.upsert(subscriptions, new, changes=resumed))
            return True

        return self.database.commit(save)

    def end(self, *conditions: Any) -> None:
        """Delete the subscriptions that meet `conditions`."""
        if self.database.may_exist():
            delete = subscriptions.delete().where(s.server == self._server, *conditions)
            self.database.change(delete)

    def due(self, names: list[str]) -> Sequence[Row]:
        """Return the subscriptions to `names` that have something to deliver, and are free to."""
        values = {"of_server": self._server, "names": names, "now": time.time()}
        return self.database.rows(DUE, values)

    def claim(self, lease: Lease) -> Row | None:
        """Return the subscription of `lease`, unless it is no longer due."""

        def claim(connection: Connection) -> Row | None:
            now, this = time.time(), {"of_id": lease.id}
            held = {**this, "now": now, "run": lease.token, "lease_until": now + lease.seconds}
            is_ours = connection.execute(CLAIM, held).rowcount
            return connection.execute(BY_ID, this).first() if is_ours else None

        return self.database.commit(claim)

    def release(self, lease: Lease, changes: Json) -> None:
        """End a turn, and store `changes` unless another run has taken the subscription."""
        values = {**changes, "of_id": lease.id, "of_run": lease.token, "run": None}
        self.database.change(RELEASE, values)
