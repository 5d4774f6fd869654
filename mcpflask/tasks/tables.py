"""The tables of tasks, and the JSON in their columns. All of it is a stored format."""

from typing import Any

import msgspec
from sqlalchemy import Boolean, Column, Float, Index, Integer, LargeBinary, MetaData, Table, Text
from sqlalchemy.engine import Connection

from ..database.schema import Schema
from ..runtime.request_state import RequestState
from ..wire.codec import Json

QUEUED, RUNNING, INPUT_REQUIRED = "queued", "running", "input_required"
COMPLETED, FAILED, CANCELLED = "completed", "failed", "cancelled"
WORKING = (QUEUED, RUNNING)
ENDED = (COMPLETED, FAILED, CANCELLED)

HTTP_LANE = "http"
# Begins the lane of a task that only the process that made it may run.
PROCESS_LANE = "process:"
# With a task's id, what its columns are encrypted for.
LABEL = "task.v1."

metadata = MetaData()
# Seconds since the epoch, in double precision.
Time: Any = Float(53)

# JSON is kept as bytes, since PostgreSQL's text refuses a NUL.
tasks = Table(
    "mcpflask_tasks",
    metadata,
    Column("id", Text, primary_key=True),
    Column("server", Text, nullable=False),
    Column("tool", Text, nullable=False),
    # A hash of the subject, the client id and the address.
    Column("owner", Text, nullable=False),
    # A hash of whom it counts against, until it ends.
    Column("caller", Text),
    # Which processes may run it in their threads.
    Column("lane", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("idempotent", Boolean, nullable=False),
    # Goes up with each change that a client could see, but for progress.
    Column("revision", Integer, nullable=False),
    Column("lost_runs", Integer, nullable=False),
    # The run that holds the lease.
    Column("run", Text),
    Column("created_at", Time, nullable=False),
    Column("updated_at", Time, nullable=False),
    # When it fails if it is still queued or unanswered, or is pruned if it has ended.
    Column("expires_at", Time, nullable=False),
    # When its run is taken for dead. In a process's lane, when that process is.
    Column("lease_until", Time),
    # While it is queued: when any worker may take it, or the queue is given its id again.
    Column("offer_at", Time),
    # As the last run left it.
    Column("progress", LargeBinary),
    Column("questions", LargeBinary),
    Column("error", LargeBinary),
    Column("result", LargeBinary),
    # These three are cleared when it ends. The first and the last are encrypted.
    Column("credentials", LargeBinary),
    Column("rounds", LargeBinary),
    Column("call", LargeBinary),
    # The sign-in grant behind its credentials.
    Column("grant_id", Text),
    *(
        Index(f"mcpflask_tasks_{column}", "server", column)
        for column in ("expires_at", "lease_until", "offer_at")
    ),
)
turns = Index("mcpflask_tasks_turns", tasks.c.server, tasks.c.caller, tasks.c.offer_at)

# The progress of each run. SQLite writes a row whole, and that of a task may be megabytes.
reports = Table(
    "mcpflask_task_reports",
    metadata,
    Column("run", Text, primary_key=True),
    Column("reported_at", Time, nullable=False, index=True),
    Column("progress", LargeBinary, nullable=False),
)


def _add_grants_and_turns(connection: Connection) -> None:
    connection.exec_driver_sql("ALTER TABLE mcpflask_tasks ADD grant_id TEXT")
    turns.create(connection)
    connection.exec_driver_sql("DROP INDEX IF EXISTS mcpflask_tasks_caller")


SCHEMA = Schema("tasks", metadata, [_add_grants_and_turns])


class Task(msgspec.Struct, frozen=True):
    """A row as it was read, without the columns that only a run needs."""

    id: str
    tool: str
    owner: str
    lane: str
    state: str
    idempotent: bool
    revision: int
    lost_runs: int
    created_at: float
    updated_at: float
    expires_at: float
    lease_until: float | None = None
    # A list of the latest reports, each with `progress` and perhaps `total` and `message`.
    progress: bytes | None = None
    # The `Questions`.
    questions: bytes | None = None
    error: bytes | None = None
    # Where we failed the task and its handler did not, this says so as a tool's error result.
    # A large one is left out until `TaskStore.with_result`.
    result: bytes | None = None
    credentials: bytes | None = None

    @property
    def status(self) -> str:
        """The status that the protocol has for its state."""
        return "working" if self.state in WORKING else self.state

    def status_message(self) -> str | None:
        """Return the message of its last report of progress, or else that report's numbers."""
        if self.progress is None:
            return None
        last = self.reports()[-1]
        numbers = (str(last[key]) for key in ("progress", "total") if key in last)
        return last.get("message") or "/".join(numbers)

    def reports(self) -> list[Json]:
        """Return the latest reports of progress, oldest first."""
        return msgspec.json.decode(self.progress or b"[]", type=list[Json])

    def open_questions(self) -> "Questions":
        """Return the questions that it waits on."""
        return msgspec.json.decode(self.questions or b"{}", type=Questions)


class Questions(msgspec.Struct):
    """What a task is asking its client."""

    # The unanswered input requests, by the keys that the client sees.
    requests: Json = {}
    # How many answers the handler had accepted when it asked.
    answered: int = 0


class Rounds(msgspec.Struct):
    """What a task's next run replays."""

    state: RequestState
    # The handler's own key for each key that a client has ever seen.
    keys: dict[str, str] = {}
    # The answers to the last round's questions, by the handler's keys.
    responses: dict[str, Any] = {}
    # How many runs in a row have failed before the handler.
    failed_starts: int = 0

    def rename(self, requests: Json) -> Json:
        """Return `requests` under keys that this task has never used, and note those."""
        renamed = {}
        for own, request in requests.items():
            key, count = own, 1
            while key in self.keys:
                count += 1
                key = f"{own}.{count}"
            self.keys[key], renamed[key] = own, request
        return renamed
