"""Connections to the database, on an engine of our own that never joins the app's transaction."""

import logging
import os
import re
import sqlite3
import threading
from collections import namedtuple
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet, finalize

from sqlalchemy import Table, create_engine, event, exc, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import URL, Connection, Engine, make_url
from sqlalchemy.pool import QueuePool

from ..process import PerProcess
from ..wire.errors import HTTPProtocolError, retry_later
from .schema import Schema, is_current, upgrade
from .sqlite import create_private, run_setup

# For a connection, for a write's lock, and for a place in the pool.
TIMEOUT_SECONDS = 5
URL_ADVICE = "must be sqlite:///PATH or postgresql+DRIVER://HOST/NAME"
# How SQLite and PostgreSQL say that a write does not fit on the disk.
NO_ROOM = ("disk is full", "disk I/O error", "DiskFull")
# The first half of PostgreSQL's lock on one caller. Workers of every release must take the same.
CALLER_LOCK = 0x7461736B

T = TypeVar("T")
# A function that waits for its commit, and where its value goes.
Write = tuple[Callable[[Connection], Any], Future[Any]]

_engines: WeakSet[Engine] = WeakSet()
# The connection that `find` keeps out of each pool, since a checkout costs more than its query.
_spares: dict[Engine, Connection] = {}


class DatabaseDown(HTTPProtocolError):
    """The database cannot be used just now, for which a client gets 503. The cause is logged."""

    def __init__(self) -> None:
        refusal = retry_later(503, "The server's database is down. Retry shortly.")
        super().__init__(refusal.status, refusal.message, refusal.data, refusal.headers)


class DatabaseFull(DatabaseDown):
    """The disk has no room for a write. A smaller one may fit."""


def read_url(text: str) -> URL:
    """Parse a SQLAlchemy URL, or raise ValueError. The message leaves out any password."""
    try:
        # As hosting platforms write it.
        url = make_url(re.sub("^postgres:", "postgresql:", text))
    except (exc.ArgumentError, TypeError, ValueError):
        raise ValueError(URL_ADVICE) from None
    backend = url.get_backend_name()
    in_memory = backend == "sqlite" and url.database in (None, "", ":memory:")
    if in_memory or backend not in ("sqlite", "postgresql"):
        raise ValueError(URL_ADVICE)
    try:
        create_engine(url, future=True)
    except (ImportError, exc.NoSuchModuleError) as error:
        raise ValueError(f"its driver is missing ({error}). Install it, or name another") from None
    return url


class Database:
    """One feature's tables in the database at `url`. They are created at the first use.

    A relative SQLite path starts at `folder`. Each process has connections of its own.
    """

    def __init__(self, url: str, folder: str, schema: Schema, logger: logging.Logger) -> None:
        self._url = read_url(url)
        self.is_sqlite = self._url.get_backend_name() == "sqlite"
        self.path = Path(folder, self._url.database or "") if self.is_sqlite else None
        self._schema = schema
        self._logger = logger
        self._engine = PerProcess(self._make_engine)
        self._upgraded = False
        self._waiting: list[Write] = []
        self._committing = False
        self._committed = threading.Condition()

    def may_exist(self) -> bool:
        """False for a SQLite file that nothing has made yet, which a mere look should not make."""
        return self._upgraded or self.path is None or self.path.exists()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Give a connection with no transaction, so that each statement sees the latest rows."""
        with self._logging_outage():
            if self.path and not self._upgraded:
                create_private(self.path)
            with self._engine.get().connect() as connection:
                if not self._upgraded and not is_current(connection, self._schema):
                    with self._transaction(connection):
                        upgrade(connection, self._schema)
                self._upgraded = True
                yield connection

    def rows(self, query: Any, values: dict[str, Any]) -> list[Any]:
        """Return the rows of a query. It makes no file, since a missing one has none."""
        if not self.may_exist():
            return []
        with self.read() as connection:
            return list(connection.execute(query, values))

    def find(self, query: Any, values: dict[str, str]) -> Any:
        """Return the first row of a query that runs for each request, or None. See `execute`."""
        if not (self.is_sqlite and self._upgraded):
            with self.read() as connection:
                return connection.execute(query, values).first()
        with self._logging_outage():
            engine = self._engine.get()
            spare = _spares.pop(engine, None) or engine.connect()
            try:
                # Reading to the end ends the snapshot, so the next read sees every commit.
                rows = self.execute(spare, query, values).fetchall()
            finally:
                if _spares.setdefault(engine, spare) is not spare:
                    spare.close()
        return _row_type(query)._make(rows[0]) if rows else None

    def execute(self, connection: Connection, statement: Any, values: dict[str, Any]) -> Any:
        """Run a frequent statement, which is built once, and return its cursor.

        On SQLite this skips SQLAlchemy's execution, which costs more than the statement. So its
        values must need no conversion, as text, bytes and numbers do not.
        """
        if not self.is_sqlite:
            return connection.execute(statement, values)
        sql, constants = _compile_for_sqlite(statement, *values)
        return connection.connection.execute(sql, {**constants, **values})

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Give a connection in a transaction, which is committed unless the block raises."""
        with self.read() as connection, self._transaction(connection):
            yield connection

    def lock_caller(self, connection: Connection, caller: str) -> None:
        """Keep others from adding to a caller's rows during a write. On SQLite none can."""
        if not self.is_sqlite:
            lock = func.pg_advisory_xact_lock(CALLER_LOCK, func.hashtext(caller))
            connection.execute(select(lock))

    def upsert(self, table: Table, row: dict[str, Any], changes: dict[str, Any]) -> Any:
        """Return a statement that inserts `row`, or makes `changes` to the row with its key."""
        dialect: Any = sqlite if self.is_sqlite else postgresql
        insert = dialect.insert(table).values(row)
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)

    def change(self, statement: Any, values: dict[str, Any] | None = None) -> bool:
        """Commit one statement, and return whether it met any row."""
        return self.commit(lambda connection: connection.execute(statement, values).rowcount > 0)

    def commit(self, work: Callable[[Connection], T]) -> T:
        """Return the value of `work` once it is on the disk. It may be run twice, on any thread.

        SQLite has one writer, and each commit waits for the disk. So one thread commits for all
        that wait, which cuts the cost of a small task by a third. PostgreSQL does so by itself.
        """
        if not self.is_sqlite:
            with self.write() as connection:
                return work(connection)
        outcome: Future[T] = Future()
        with self._committed:
            self._waiting.append((work, outcome))
            self._committed.wait_for(lambda: outcome.done() or not self._committing)
            if outcome.done():
                return outcome.result()
            self._committing = True
        try:
            self._commit_group(self._waiting)
        finally:
            with self._committed:
                self._committing = False
                self._committed.notify_all()
        return outcome.result()

    def _commit_group(self, group: list[Write]) -> None:
        """Commit and remove the writes of `group`, with those that join it meanwhile."""
        try:
            with self.write() as connection:
                values = [work(connection) for work, _ in group]
        except Exception as error:
            failed = [group.pop(0) for _ in range(len(group))]
            for work, outcome in failed:
                if len(failed) == 1 or type(error) is DatabaseDown:
                    outcome.set_exception(error)
                else:
                    # One write's fault or size must not fail the others.
                    self._commit_group([(work, outcome)])
        else:
            for value in values:
                _, outcome = group.pop(0)
                outcome.set_result(value)

    @contextmanager
    def _transaction(self, connection: Connection) -> Iterator[None]:
        execute = connection.connection.execute if self.is_sqlite else connection.exec_driver_sql
        try:
            if self.is_sqlite:
                # It would not wait for its lock in a transaction that began by reading.
                execute("BEGIN IMMEDIATE")
            else:
                # Whoever has waited for a lock must see what its holder wrote.
                execute("BEGIN ISOLATION LEVEL READ COMMITTED")
                execute(f"SET LOCAL lock_timeout = '{TIMEOUT_SECONDS}s'")
            yield
            execute("COMMIT")
        except BaseException:
            # Closing the connection rolls back, whatever state it is in.
            connection.invalidate()
            raise

    @contextmanager
    def _logging_outage(self) -> Iterator[None]:
        try:
            yield
        except (exc.IntegrityError, exc.DataError):
            raise
        except (exc.DBAPIError, exc.TimeoutError, sqlite3.Error, OSError) as error:
            # The tables may be gone when it comes back.
            self._upgraded = False
            cause = repr(getattr(error, "orig", error))
            self._logger.error("The MCP database is down (%s). Check its DATABASE_URL.", cause)
            is_full = any(words in cause for words in NO_ROOM)
            raise (DatabaseFull if is_full else DatabaseDown) from error

    def _make_engine(self) -> Engine:
        url: URL = self._url.set(database=str(self.path)) if self.path else self._url
        timeout = "timeout" if self.is_sqlite else "connect_timeout"
        options = {} if timeout in url.query else {timeout: TIMEOUT_SECONDS}
        engine = create_engine(
            url,
            future=True,
            # `write` begins its own transactions, which spares a read two round trips.
            isolation_level="AUTOCOMMIT",
            connect_args={**options, "check_same_thread": False} if self.is_sqlite else options,
            poolclass=QueuePool,
            pool_pre_ping=not self.is_sqlite,
            pool_timeout=TIMEOUT_SECONDS,
            hide_parameters=True,
        )
        if self.is_sqlite:
            event.listen(engine, "connect", _configure_sqlite)
        _engines.add(engine)
        finalize(self, _dispose, engine, os.getpid())
        return engine


@cache
def _compile_for_sqlite(statement: Any, *keys: str) -> tuple[str, dict[str, Any]]:
    compiled = statement.compile(dialect=sqlite.dialect(paramstyle="named"), column_keys=keys)
    return str(compiled), compiled.params


@cache
def _row_type(query: Any) -> Any:
    return namedtuple("row", query.selected_columns.keys(), rename=True)


def _configure_sqlite(connection: sqlite3.Connection, record: Any) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA secure_delete = ON")
    # The log would keep the size of the largest write, even of one that filled the disk.
    connection.execute(f"PRAGMA journal_size_limit = {2**23}")
    run_setup(connection, "PRAGMA journal_mode = WAL", TIMEOUT_SECONDS)


def _dispose(engine: Engine, pid: int) -> None:
    if pid == os.getpid():
        if spare := _spares.pop(engine, None):
            spare.close()
        engine.dispose()


def _close_idle_connections() -> None:
    """Close them before a fork: a child would inherit SQLite's record of locks that it lacks."""
    for engine in list(_engines):
        _dispose(engine, os.getpid())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle_connections, after_in_child=_engines.clear)
