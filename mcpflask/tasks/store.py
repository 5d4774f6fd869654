"""Every read and change of a task's row.

Each change names the state or the run that it expects, so of two that race only one takes effect.
"""

import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Text, and_, bindparam, case, func, null, select, union_all
from sqlalchemy.engine import Connection

from ..app_state import AppState
from ..background.leases import Lease
from ..database.engine import Database
from ..wire.codec import Json, encode
from ..wire.errors import INTERNAL_ERROR
from .tables import (
    CANCELLED,
    COMPLETED,
    ENDED,
    FAILED,
    INPUT_REQUIRED,
    PROCESS_LANE,
    QUEUED,
    RUNNING,
    SCHEMA,
    Questions,
    Rounds,
    Task,
    reports,
    tasks,
)

c = tasks.c
BATCH = 500
SMALL_RESULT_BYTES = 2**16


def _reported(column: Any, otherwise: Any) -> Any:
    return func.coalesce(select(column).where(reports.c.run == c.run).scalar_subquery(), otherwise)


READ_AS = {
    "progress": _reported(reports.c.progress, c.progress),
    "updated_at": _reported(reports.c.reported_at, c.updated_at),
    "result": case((func.length(c.result) <= SMALL_RESULT_BYTES, c.result)),
}
TASK_COLUMNS = [READ_AS.get(name, c[name]) for name in Task.__struct_fields__]
OURS = c.server == bindparam("ours")
THE_TASK = and_(c.id == bindparam("task"), OURS)
SHARED = ~c.lane.startswith(PROCESS_LANE)
GET = select(*TASK_COLUMNS).where(THE_TASK)
COUNT = select(func.count()).where(OURS, c.caller == bindparam("whose"))
INSERT = tasks.insert()
# The columns to set are the parameters that it is executed with.
UPDATE = tasks.update().where(THE_TASK)
CHANGE = UPDATE.values(revision=c.revision + 1)
CANCEL = tasks.update().where(OURS, c.caller > "").values(revision=c.revision + 1)
CHANGE_HELD = CHANGE.where(c.run == bindparam("holder"))
OVERDUE = union_all(
    select(c.id, c.state, c.lease_until).where(OURS, c.lease_until < bindparam("now")),
    select(c.id, c.state, null()).where(OURS, c.expires_at < bindparam("now"), c.state != RUNNING),
).limit(BATCH)

IN_TIME = and_(OURS, c.state == QUEUED, c.expires_at >= bindparam("now"))
ON_OFFER = and_(c.offer_at <= bindparam("due"), bindparam("lanes", type_=Text).contains(c.lane))
CLAIMABLE = select(c.caller, c.call, c.rounds, *TASK_COLUMNS).with_for_update()


def _by_turn(*conditions: Any) -> Any:
    """Return the id of the oldest task of the caller who comes after the last one served."""
    first = select(c.id).where(IN_TIME, *conditions).order_by(c.caller, c.offer_at).limit(1)
    first = first.with_for_update(skip_locked=True).correlate(None)
    later, any_caller = first.where(c.caller > bindparam("after")), first.where(c.caller > "")
    return func.coalesce(later.scalar_subquery(), any_caller.scalar_subquery())


CLAIM = CLAIMABLE.where(IN_TIME, c.id == bindparam("task"))
CLAIM_OFFERED = CLAIMABLE.where(c.id == _by_turn(ON_OFFER))
# A broker has a message for each new task, so any of them can stand for any other.
RETURNED = select(c.id).where(IN_TIME, THE_TASK, c.revision > 1).with_for_update().correlate(None)
CLAIM_IN_EXCHANGE = CLAIMABLE.where(
    c.id == func.coalesce(RETURNED.scalar_subquery(), _by_turn(c.revision == 1, SHARED))
)


class Run(Lease):
    """The lease on a task, with what its run needs of the row and has reported since."""

    def __init__(self, task: Task, call: bytes, rounds: bytes, seconds: float) -> None:
        super().__init__(task.id, seconds)
        self.task, self.call, self.rounds = task, call, rounds
        # Replaced and never changed, since the keeper's thread reads it.
        self.reports = self.written = task.reports()


def failure(message: str, code: int = INTERNAL_ERROR) -> Json:
    """Return the ending of a task that fails for a cause outside its handler."""
    result = {"content": [{"type": "text", "text": message}], "isError": True}
    error = {"code": code, "message": message}
    return {"state": FAILED, "error": encode(error), "result": encode(result)}


class TaskStore:
    """One server's tasks. Any method may raise DatabaseDown.

    An `offer` is which tasks a thread may take: those in its `lanes` that were offered by `due`.
    An `ending` is the `state` that a task is left in, and other columns to write with that.
    """

    def __init__(self, app_state: AppState) -> None:
        app, self._settings = app_state.app, app_state.settings
        self.database = Database(self._settings.database_url, app.instance_path, SCHEMA, app.logger)
        self._server = app_state.namespace
        self._last_caller = ""

    def _read(self, query: Any, **parameters: Any) -> list[Any]:
        return self.database.rows(query, {**parameters, "ours": self._server})

    def _write(self, statement: Any, **parameters: Any) -> bool:
        return self.database.change(statement, {**parameters, "ours": self._server})

    def _execute(self, connection: Connection, statement: Any, **parameters: Any) -> Any:
        return self.database.execute(connection, statement, {**parameters, "ours": self._server})

    def uses_queue(self, lane: str) -> bool:
        """Whether the tasks of `lane` are run by a queue's workers, and not in threads."""
        return self._settings.task_queue != "threads" and not lane.startswith(PROCESS_LANE)

    def _at_rest(self, ending: Json, lane: str = "") -> Json:
        """Return all the columns to write for a task that no run holds."""
        now = time.time()
        columns: Json = dict.fromkeys(("run", "lease_until", "offer_at", "questions"))
        if ending["state"] in ENDED:
            columns |= dict.fromkeys(("caller", "grant_id", "credentials", "rounds", "call"))
        elif lane.startswith(PROCESS_LANE):
            columns["lease_until"] = now + self._settings.task_lease
        if ending["state"] == QUEUED:
            columns["offer_at"] = now + self._settings.task_lease if self.uses_queue(lane) else now
        return {**columns, "updated_at": now, "expires_at": now + self._settings.task_ttl, **ending}

    def get(self, task_id: str) -> Task | None:
        """Return the task, or None if there is none."""
        key = {"task": task_id, "ours": self._server}
        row = self.database.find(GET, key) if self.database.may_exist() else None
        return row and Task(*row)

    def with_result(self, task: Task) -> Task:
        """Return `task` with its result, however large. That is for a caller who may have it."""
        if task.state != COMPLETED or task.result:
            return task
        rows = self._read(select(c.result).where(THE_TASK), task=task.id)
        return replace(task, result=rows[0].result) if rows else task

    def create(self, fields: Json) -> Task | None:
        """Store a queued task, or return None if its caller has as many as are allowed."""
        row = self._at_rest({**fields, "state": QUEUED, "server": self._server}, fields["lane"])
        row |= {"revision": 1, "lost_runs": 0, "created_at": row["updated_at"]}

        def insert(connection: Connection) -> Task | None:
            self.database.lock_caller(connection, row["caller"])
            (count,) = self._execute(connection, COUNT, whose=row["caller"]).fetchone()
            if count >= self._settings.max_tasks_per_caller:
                return None
            self.database.execute(connection, INSERT, row)
            return msgspec.convert(row, Task)

        return self.database.commit(insert)

    def withdraw(self, task_id: str) -> bool:
        """Delete a task that no run has touched, and return whether it was one."""
        return self._write(tasks.delete().where(THE_TASK, c.revision == 1), task=task_id)

    def renew_credentials(self, task_id: str, credentials: bytes, grant_id: str | None) -> None:
        """Replace the credentials of a task that has not ended."""
        unfinished = UPDATE.where(c.state.not_in(ENDED))
        self._write(unfinished, task=task_id, credentials=credentials, grant_id=grant_id)

    def answer(self, task_id: str, responses: Json) -> bool:
        """Take the answers to open questions. Return whether that has queued the task."""
        key = {"task": task_id, "ours": self._server}
        asking = select(c.lane, c.questions, c.rounds).where(THE_TASK, c.state == INPUT_REQUIRED)
        with self.database.write() as connection:
            row = connection.execute(asking.with_for_update(), key).first()
            if row is None:
                return False
            questions = msgspec.json.decode(row.questions, type=Questions)
            rounds = msgspec.json.decode(row.rounds, type=Rounds)
            answered = [one for one in questions.requests if responses.get(one) is not None]
            if not answered:
                return False
            for one in answered:
                del questions.requests[one]
                rounds.responses[rounds.keys[one]] = responses[one]
            values = {"questions": encode(questions), "updated_at": time.time()}
            if not questions.requests:
                values = self._at_rest({"state": QUEUED}, row.lane)
            connection.execute(CHANGE, {**key, **values, "rounds": encode(rounds)})
        return not questions.requests

    def cancel(self, task_id: str) -> bool:
        """End a task as cancelled, and return False if it had ended already."""
        return self._write(CANCEL.where(c.id == task_id), **self._at_rest({"state": CANCELLED}))

    def cancel_granted(self, grant_ids: Collection[str]) -> None:
        """Cancel the tasks of grants that have ended. One that is running may finish its work."""
        waiting = CANCEL.where(c.state != RUNNING, c.grant_id.in_(grant_ids))
        self._write(waiting, **self._at_rest({"state": CANCELLED}))

    def move(self, task: Task, ending: Json) -> bool:
        """End or queue a task, and return False if it has changed since it was read."""
        # A renewal leaves the revision as it is, so the lease is compared too.
        unchanged = CHANGE.where(c.revision == task.revision, c.lease_until == task.lease_until)
        return self._write(unchanged, task=task.id, **self._at_rest(ending, task.lane))

    def claim(self, query: Any, values: Json) -> Run | None:
        """Take the lease of the task that one of the CLAIM queries finds, if it finds one."""
        return self.database.commit(partial(self._claim, query, values))

    def _claim(self, query: Any, values: Json, connection: Connection) -> Run | None:
        now, seconds = time.time(), self._settings.task_lease
        found = self._execute(connection, query, **values, now=now, after=self._last_caller)
        if (row := found.fetchone()) is None:
            return None
        self._last_caller, call, rounds, *columns = row
        run = Run(Task(*columns), call, rounds, seconds)
        # Only an idempotent task is ever run again, and no worker is cut off from a file alone.
        run.fenced = run.task.idempotent and not self.database.is_sqlite
        held = {"state": RUNNING, "run": run.token, "lease_until": now + seconds, "offer_at": None}
        self._execute(connection, CHANGE, **held, task=run.id, updated_at=now)
        return run

    def report(self, run: Run, progress: list[Json]) -> None:
        """Store a run's progress."""
        row = {"run": run.token, "progress": encode(progress), "reported_at": time.time()}
        self.database.change(self.database.upsert(reports, row, changes=row))

    def finish(self, run: Run, ending: Json, offer: Json | None = None) -> Run | None:
        """End a run, if it still holds the lease.

        Claim the next of `offer` in the same commit, which saves a busy thread half of its waits.
        """
        columns = self._at_rest(ending, run.task.lane)
        columns["progress"] = encode(run.reports) if run.reports else None

        def finish_and_claim(connection: Connection) -> Run | None:
            self._execute(connection, CHANGE_HELD, task=run.id, holder=run.token, **columns)
            return self._claim(CLAIM_OFFERED, offer, connection) if offer else None

        return self.database.commit(finish_and_claim)

    def renew_lane(self, lane: str) -> None:
        """Renew the leases of a process's own tasks that no run holds."""
        idle = (c.lane == lane, c.lease_until.is_not(None), c.state != RUNNING)
        if self.database.may_exist():
            until = time.time() + self._settings.task_lease
            self._write(tasks.update().where(OURS, *idle), lease_until=until)

    def overdue(self) -> list[Any]:
        """Return the id and state of some tasks whose time has run out, or else whose lease has."""
        return self._read(OVERDUE, now=time.time())

    def prune(self, task_ids: Collection[str]) -> None:
        """Delete ended tasks, and the progress of their runs."""
        self._write(tasks.delete().where(OURS, c.id.in_(task_ids)))
        old = reports.c.reported_at < time.time() - self._settings.task_ttl
        self._write(reports.delete().where(old))

    def count_offered(self, offer: Json) -> int:
        """Return how many tasks are on offer, up to as many as there are threads."""
        query = select(c.id).where(IN_TIME, ON_OFFER).limit(self._settings.task_threads)
        return len(self._read(query, now=time.time(), **offer))

    def deliver_again(self, send: Callable[[str], bool]) -> None:
        """Send a queue the ids of tasks that have stayed queued, until it refuses one."""
        now = time.time()
        stale = select(c.id).where(OURS, c.offer_at <= now, SHARED).order_by(c.offer_at)
        # The wait doubles, so that a long backlog does not fill the broker with copies.
        later = 2 * now + self._settings.task_lease - c.updated_at
        # Of the processes that poll, only one can put a task off.
        put_off = UPDATE.where(c.offer_at <= now).values(offer_at=later)
        for row in self._read(stale.limit(BATCH)):
            if self._write(put_off, task=row.id) and not send(row.id):
                self._write(UPDATE.where(c.state == QUEUED), task=row.id, offer_at=time.time())
                return

    def versions(self, task_ids: list[str]) -> set[Any]:
        """Return the id of each of these tasks, with its revision and the time of its update."""
        query = select(c.id, c.revision, READ_AS["updated_at"])
        batches = (task_ids[start : start + BATCH] for start in range(0, len(task_ids), BATCH))
        return {row for ids in batches for row in self._read(query.where(c.id.in_(ids)))}
