"""What a request does with a task, and the extension's methods and notifications."""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress

import msgspec

from ..background.callers import Credentials, SavedCall, counted_as, owner_of
from ..database.engine import DatabaseDown
from ..methods import subscriptions
from ..registry.entries import Tool
from ..runtime.call import Call, ResultStream
from ..runtime.encryption import decrypt, encrypt
from ..runtime.guards import check_access
from ..runtime.listening import Subscription
from ..runtime.request_state import RequestState
from ..runtime.task_start import require_tasks_extension
from ..wire.codec import Json, encode, iso_time, short_repr
from ..wire.errors import INTERNAL_ERROR, INVALID_PARAMS, ProtocolError, retry_later
from ..wire.messages import encode_message, read_params
from ..wire.revisions import TASK_PROGRESS
from .service import get_service
from .tables import ENDED, INPUT_REQUIRED, LABEL, PROCESS_LANE, RUNNING, Rounds, Task

TASK_ID = re.compile(r"[0-9a-f]{32}")
MIN_POLL_MS, MAX_POLL_MS = 50, 5000
MAX_WATCHED = 1000


class UpdateParams(msgspec.Struct):
    inputResponses: Json


class TaskFilter(msgspec.Struct):
    taskIds: list[str] | None = None


class ListenParams(msgspec.Struct):
    notifications: TaskFilter


class UnknownTask(ProtocolError):
    """There is no such task for this caller."""

    def __init__(self, task_id: str) -> None:
        cause = "Check the id. A task that has ended is kept only for a time."
        super().__init__(INVALID_PARAMS, f"Task {short_repr(task_id)} is not found. {cause}")


def create_task(call: Call, tool: Tool) -> Task:
    """Store `call` as a task, and hand it to its runner."""
    service, settings = get_service(call.app_state), call.app_state.settings
    lane = service.serve_caller(call)
    if call.transport.name == "http" and not call.app_state.app.secret_key:
        message = "Starting a task over HTTP needs SECRET_KEY. Set it in the app's config."
        call.app_state.app.logger.error(message)
        raise ProtocolError(INTERNAL_ERROR, message)
    state = call.request_state or RequestState()
    state.pending = {}
    task_id, credentials = secrets.token_hex(16), Credentials.of(call)
    fields = {
        "id": task_id,
        "tool": tool.name,
        "owner": owner_of(call.context),
        # What a process leaves behind must not fill the quota of the next.
        "caller": counted_as(call) + (lane if lane.startswith(PROCESS_LANE) else ""),
        "lane": lane,
        "idempotent": bool(tool.options.idempotent),
        "rounds": encode(Rounds(state)),
        "call": encrypt(service.keys, LABEL + task_id, SavedCall.of(call)),
        "credentials": encrypt(service.keys, LABEL + task_id, credentials),
        "grant_id": credentials.grant_id,
    }
    task = service.store.create(fields)
    if task is None:
        message = (
            f"You have {settings.max_tasks_per_caller} unfinished tasks, so this one was not "
            f"started. Wait for one to end, or cancel one. The server's limit is "
            f"{settings.key('max_tasks_per_caller')}."
        )
        raise retry_later(429, message)
    # A row that cannot be withdrawn will be run, so its caller must be given its id.
    with suppress(DatabaseDown):
        if not service.deliver(task) and service.store.withdraw(task.id):
            message = "The server's task queue is down, so nothing was started. Retry shortly."
            raise retry_later(503, message)
    return task


def find_task(call: Call, task_id: str) -> Task:
    """Return the caller's task, once its tool's guards have passed, or raise UnknownTask."""
    service = get_service(call.app_state)
    task = service.get(task_id) if TASK_ID.fullmatch(task_id) else None
    if task is None or task.owner != owner_of(call.context):
        raise UnknownTask(task_id)
    tool = call.app_state.tools.get(task.tool)
    if tool is not None and not check_access(call, tool):
        # An owner who is told that the task is gone would start the work again.
        if call.guard_raised:
            raise retry_later(503, "The server cannot check the caller just now. Retry shortly.")
        raise UnknownTask(task_id)
    # With no identity, anyone who has the id would make the task run with their own cookies.
    may_renew = service.serve_caller(call) == task.lane and call.context.identity is not None
    if may_renew and task.state not in ENDED and (task.state != RUNNING or task.idempotent):
        label, current = LABEL + task.id, Credentials.of(call)
        if decrypt(service.keys, label, task.credentials, Credentials) != current:
            stored = encrypt(service.keys, label, current)
            service.store.renew_credentials(task.id, stored, current.grant_id)
    return task


def answer_task(call: Call, task: Task, responses: Json) -> None:
    """Give a task the answers to its open questions. The last one queues its next run."""
    service = get_service(call.app_state)
    if task.state == INPUT_REQUIRED and service.store.answer(task.id, responses):
        # If the queue is down, the answer is stored all the same, and it is offered again.
        service.deliver(task)


def describe(task: Task) -> Json:
    """Return a task as the protocol has it, with its questions, its result or its error."""
    # A short job is noticed at once, and a long one is polled seldom.
    interval = round((time.time() - task.created_at) * 500)
    kept_until = max(task.expires_at, task.lease_until or 0)
    fields: Json = {
        "taskId": task.id,
        "status": task.status,
        "createdAt": iso_time(task.created_at),
        "lastUpdatedAt": iso_time(task.updated_at),
        "ttlMs": round((kept_until - task.created_at) * 1000),
        "pollIntervalMs": min(max(interval, MIN_POLL_MS), MAX_POLL_MS),
    }
    if task.error:
        fields["error"] = msgspec.json.decode(task.error)
        fields["statusMessage"] = fields["error"]["message"]
    elif task.result:
        fields["result"] = msgspec.Raw(task.result)
    elif task.state == INPUT_REQUIRED:
        fields["inputRequests"] = task.open_questions().requests
    elif task.state not in ENDED and (message := task.status_message()):
        fields["statusMessage"] = message
    return fields


def _named_task(call: Call) -> Task:
    require_tasks_extension(call)
    return find_task(call, call.params["taskId"])


def get_task(call: Call) -> Json:
    """Serve `tasks/get`."""
    task = get_service(call.app_state).store.with_result(_named_task(call))
    result = describe(task)
    # The extension has only a message. Our own clients show the numbers too.
    if task.progress and "progressToken" in call.client.meta:
        result["_meta"] = {TASK_PROGRESS: task.reports()}
    return result


def update_task(call: Call) -> Json:
    """Serve `tasks/update`."""
    task = _named_task(call)
    answer_task(call, task, read_params(call.params, UpdateParams).inputResponses)
    return {}


def cancel_task(call: Call) -> Json:
    """Serve `tasks/cancel`."""
    task = _named_task(call)
    get_service(call.app_state).cancel(task.id)
    return {}


class TaskNotifications:
    """The tasks that one `subscriptions/listen` follows."""

    def __init__(self, call: Call, task_ids: list[str]) -> None:
        self._service = get_service(call.app_state)
        # When each had last changed, as it was last sent.
        self._sent = {one: (0, 0.0) for one in task_ids if _find_if_allowed(call, one)}
        self.honoured: Json = {"taskIds": list(self._sent)} if self._sent else {}

    def watching(self, subscription: Subscription) -> AbstractContextManager[None]:
        return self._service.watcher.watching(subscription, list(self._sent))

    def messages(self, call: Call, topic: str, tag: Json) -> Iterator[bytes]:
        # The watcher tells of every task again when the database is back.
        with suppress(DatabaseDown):
            task = _find_if_allowed(call, topic)
            if task and (task.revision, task.updated_at) != self._sent[topic]:
                fields = describe(self._service.store.with_result(task))
                self._sent[topic] = task.revision, task.updated_at
                yield encode_message("notifications/tasks", {**tag, **fields})


def _find_if_allowed(call: Call, task_id: str) -> Task | None:
    try:
        return find_task(call, task_id)
    except ProtocolError as error:
        if isinstance(error, UnknownTask) or getattr(error, "status", None) == 403:
            return None
        raise


def listen(call: Call) -> ResultStream:
    """Serve `subscriptions/listen`, with `taskIds` in its filter."""
    task_ids = read_params(call.params, ListenParams).notifications.taskIds
    if not (task_ids and call.app_state.settings.subscriptions):
        return subscriptions.listen(call)
    require_tasks_extension(call)
    if len(task_ids) > MAX_WATCHED:
        raise ProtocolError(INVALID_PARAMS, f"Too many tasks. Listen to {MAX_WATCHED} at most.")
    return subscriptions.listen(call, TaskNotifications(call, task_ids))
