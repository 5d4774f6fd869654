"""One server's tasks in one process: handing them to a runner, running them, and reaping them.

A task's lane says which processes may run it: those that serve HTTP, those of one caller on stdio,
or only the one that made it. A task of that last kind has a lease even between its runs, by which
other processes can tell that its own has ended.
"""

import secrets
import time
from contextlib import suppress
from functools import partial

from ..app_state import AppState
from ..background.callers import owner_of
from ..background.leases import RENEWALS_PER_LEASE, LateLeases, LeaseKeeper
from ..background.threads import ThreadPool, find_service
from ..database.engine import DatabaseDown, DatabaseFull
from ..http.servers.default import WSGIServer
from ..runtime.call import Call
from ..runtime.encryption import SecretKeys, secret_keys
from ..wire.codec import Json
from .queues import Queue
from .run import run_task
from .store import BATCH, CLAIM, CLAIM_IN_EXCHANGE, CLAIM_OFFERED, Run, TaskStore, failure
from .tables import ENDED, HTTP_LANE, PROCESS_LANE, QUEUED, RUNNING, Task, tasks
from .watcher import TaskWatcher

EXTENSION_KEY = "mcpflask.tasks"
POLL_SECONDS = 1
MAX_RERUNS = 3
MAY_HAVE_HAPPENED = "Some or all of its work may have happened. Check before you start it again."


class TaskService:
    """The store, the runner and the poller of one server in one process."""

    def __init__(self, app_state: AppState) -> None:
        self._app_state = app_state
        self._settings = settings = app_state.settings
        self._logger = logger = app_state.app.logger
        self._ttl = f"{settings.task_ttl:g} s ({settings.key('task_ttl')})"
        self._pause = min(POLL_SECONDS, settings.task_lease / RENEWALS_PER_LEASE)
        self.store = TaskStore(app_state)
        self.watcher = TaskWatcher(self.store)
        size = settings.task_threads
        self.threads = ThreadPool("mcpflask-task", size, self._work, self.poll, logger)
        self._keepers_store = TaskStore(app_state)
        self._keeper = LeaseKeeper(self._keepers_store.database, tasks, logger, self._tick)
        self._late = LateLeases(self.store.database, settings.task_lease)
        self._queue = Queue(app_state)
        # The lanes whose tasks this process runs in its threads.
        self.lanes: set[str] = set()
        self._own_lane = PROCESS_LANE + secrets.token_hex(16)
        self._own_key = secrets.token_bytes(32)
        self._renew_lane_at = 0.0

    @property
    def keys(self) -> SecretKeys:
        """The keys to the tasks, the one to encrypt with first."""
        return secret_keys(self._app_state.app) or [self._own_key]

    def serve_lane(self, lane: str, server: WSGIServer | None = None) -> str:
        """From now on, take up the queued tasks of `lane`, and reap and prune all. Return it."""
        if not self.store.uses_queue(lane):
            self.lanes.add(lane)
        self.threads.start_polling(server)
        return lane

    def serve_caller(self, call: Call) -> str:
        """Serve the lane in which `call` would start a task, and return it."""
        if call.transport.name == "http":
            return self.serve_lane(HTTP_LANE)
        lane = f"local:{owner_of(call.context)}"
        # A command is about to exit, so it must run no task but its own.
        is_command = call.transport.one_off and not self.store.uses_queue(lane)
        is_tied = is_command or not self._app_state.app.secret_key
        return self.serve_lane(self._own_lane if is_tied else lane)

    def deliver(self, task: Task) -> bool:
        """Hand a queued task to its runner, and return False if the queue refuses it."""
        if self.store.uses_queue(task.lane):
            return self._queue.send(task.id)
        if not self.threads.claim_delay():
            self.threads.wake()
        return True

    def cancel(self, task_id: str) -> None:
        """Cancel a task, unless it has ended."""
        self.store.cancel(task_id)
        self._keeper.revoke(task_id)

    def get(self, task_id: str) -> Task | None:
        """Return a task as it stands. One whose time has run out has failed, or is gone."""
        task = self.store.get(task_id)
        if task is None or task.state == RUNNING or task.expires_at >= time.time():
            return task
        if task.state in ENDED:
            return None
        what = "No worker took the task" if task.state == QUEUED else "Nobody answered the task"
        self.store.move(task, failure(f"{what} within {self._ttl}. Make the call again."))
        return self.store.get(task_id)

    def run(self, task_id: str, *, by_turn: bool = False) -> None:
        """Run a queued task until it ends or asks, or `by_turn` the one that should come first."""
        # The task then stays queued, and is delivered again.
        with suppress(DatabaseDown):
            if run := self.store.claim(CLAIM_IN_EXCHANGE if by_turn else CLAIM, {"task": task_id}):
                self._run(run)

    def _offer(self) -> Json:
        return {"lanes": " ".join(self.lanes), "due": time.time() - self.threads.claim_delay()}

    def _work(self) -> None:
        run = self.store.claim(CLAIM_OFFERED, self._offer())
        while run:
            run = self._run(run)

    def _run(self, run: Run) -> Run | None:
        """Run a claimed task, and return the next that this thread has claimed."""
        self.threads.note_run(run)
        with self._keeper.keeping(run):
            ending = run_task(self._app_state, run, self.keys)
            following = self._finish(run, ending) if ending else None
        self.watcher.notify({run.id})
        return following

    def _finish(self, run: Run, ending: Json) -> Run | None:
        """Store how a run ended. The work is done, so this waits for a database that is down."""
        deadline = time.monotonic() + self._settings.task_ttl
        while time.monotonic() < deadline:
            goes_on = self.threads.may_claim() and not run.is_lost()
            try:
                return self.store.finish(run, ending, self._offer() if goes_on else None)
            except DatabaseFull:
                cause = "The task ran, but the server's disk has no room for its result."
                with suppress(DatabaseDown):
                    return self.store.finish(run, failure(f"{cause} {MAY_HAVE_HAPPENED}"))
            except DatabaseDown:
                pass
            if self.threads.is_stopping():
                deadline = min(deadline, time.monotonic() + run.seconds)
            time.sleep(self._pause)
        return None

    def _tick(self, run: Run) -> None:
        """Write a run's progress, and end it once it is past its time."""
        if time.monotonic() - run.claimed_at > self._settings.task_ttl:
            cause = f"The task did not end within {self._ttl}."
            self._keepers_store.finish(run, failure(f"{cause} {MAY_HAVE_HAPPENED}"))
            self._logger.error("An MCP task of %r has failed. %s", run.task.tool, cause)
            run.revoke()
        elif (reports := run.reports) is not run.written:
            self._keepers_store.report(run, reports)
            run.written = reports

    def poll(self) -> float:
        """Take up what is due, reap and prune. Return how long to wait until the next time."""
        if self._own_lane in self.lanes and time.monotonic() > self._renew_lane_at:
            self.store.renew_lane(self._own_lane)
            self._renew_lane_at = time.monotonic() + self._settings.task_lease / RENEWALS_PER_LEASE
        if self.lanes:
            self.threads.wake(self.store.count_offered(self._offer()))
        if self.store.uses_queue(HTTP_LANE):
            self.store.deliver_again(self._queue.send)
        overdue = self.store.overdue()
        for row in overdue:
            if row.lease_until is None and row.state not in ENDED:
                self.get(row.id)
        for row in self._late.find_dead([row for row in overdue if row.lease_until]):
            if (task := self.store.get(row.id)) and task.lease_until == row.lease_until:
                self._end_lost(task)
        if ended := [row.id for row in overdue if row.state in ENDED]:
            self.store.prune(ended)
        return 0 if len(ended) > BATCH // 2 else self._pause

    def _end_lost(self, task: Task) -> None:
        if task.lane.startswith(PROCESS_LANE):
            advice = "Set SECRET_KEY for tasks that outlive it."
            cause = f"The task ended with its process. {advice} {MAY_HAVE_HAPPENED}"
            self.store.move(task, failure(cause))
        elif task.idempotent and task.lost_runs < MAX_RERUNS:
            if self.store.move(task, {"state": QUEUED, "lost_runs": task.lost_runs + 1}):
                self._logger.warning("An MCP task of %r lost its worker, and is queued.", task.tool)
                self.deliver(task)
        else:
            times = f" {task.lost_runs + 1} times" if task.lost_runs else ""
            message = f"The task's worker was lost{times}. {MAY_HAVE_HAPPENED}"
            if self.store.move(task, failure(message)):
                self._logger.error("An MCP task of %r lost its worker, and has failed.", task.tool)


get_service = partial(find_service, EXTENSION_KEY, TaskService)


def serve_stdio(call: Call) -> None:
    """Take up the caller's tasks on stdio, where only a request shows who that is."""
    if call.transport.name != "http" and not call.transport.one_off:
        get_service(call.app_state).serve_caller(call)
