"""`tools/call` on a server with tasks, and the two tools for clients without the extension.

Their call waits for its task, and passes on its progress and its questions.
"""

import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial

import msgspec

from ..database.engine import DatabaseDown
from ..methods import tools
from ..runtime.call import RELEASE, Call, Cancelled, Event, ResultStream, get_context
from ..runtime.guards import enforce_rate_limit
from ..runtime.input_required import InputRequired, input_required_result, load_retry
from ..runtime.invoke import progress_token, report_progress
from ..runtime.listening import Subscription
from ..runtime.request_context import recheck
from ..runtime.request_state import RequestState
from ..runtime.task_start import TaskStart, has_tasks_extension, require_tasks_extension, start_task
from ..wire.codec import Json, as_json, encode
from ..wire.content import Progress, Result
from ..wire.errors import ProtocolError, ToolError
from .methods import UnknownTask, answer_task, create_task, describe, find_task
from .service import get_service, serve_stdio
from .tables import CANCELLED, INPUT_REQUIRED, WORKING, Task

# How often a waiting call looks for a 2025 client's cancellation, and sends a keep-alive.
BEAT_SECONDS = 1
# In `_meta`, so that a page can tell a task's id from a tool's own data.
PENDING_TASK = "mcpflask/pendingTask"


def call_tool(call: Call) -> ResultStream:
    """Serve `tools/call`. For a tool that is no task, that is as ever."""
    tool, arguments = tools.find_tool(call)
    serve_stdio(call)
    is_wait = tool.function is wait_for_task
    if not (tool.options.task or is_wait):
        return (yield from tools.run_tool(call, tool, arguments))
    if tool.options.task == "required":
        require_tasks_extension(call)
    if tool.options.task and tool.options.task != "deferred":
        call.before_handler = start_task
    call.bind(tool, arguments)
    load_retry(call)
    if task_id := _joined(call):
        task = _rejoin(call, task_id)
    else:
        try:
            result = yield from tools.run_tool(call, tool, arguments)
        except TaskStart:
            task = create_task(call, tool)
            if has_tasks_extension(call):
                return {"resultType": "task", **describe(task)}
        else:
            if "isError" in result or not (task_id := _joined(call)):
                return result
            task = find_task(call, task_id)
    return (yield from wait_for(call, task) if is_wait else _wait_as_starter(call, task))


def _joined(call: Call) -> str | None:
    return (call.request_state and call.request_state.task) or None


def _rejoin(call: Call, task_id: str) -> Task:
    """Pass a retry's answers on to the task that asked, and return it as it then stands."""
    if call.app_state.settings.rate_limit or (call.entry and call.entry.policy.limits):
        enforce_rate_limit(call)
    task = find_task(call, task_id)
    answer_task(call, task, call.params.get("inputResponses") or {})
    return get_service(call.app_state).get(task_id) or task


def _wait_as_starter(call: Call, task: Task) -> ResultStream:
    """Wait for a task whose id the client has yet to learn, and cancel it if the client leaves.

    Nobody could fetch its result, and the client's next try would do the work a second time.
    """
    call.on_abandon = abandon = partial(_abandon, call, task.id)
    try:
        return (yield from wait_for(call, task))
    except BaseException:
        abandon()
        raise


def _abandon(call: Call, task_id: str) -> None:
    with suppress(DatabaseDown):
        get_service(call.app_state).cancel(task_id)


def _find_for_model(task_id: str) -> tuple[Call, Task]:
    call = get_context().call
    assert call is not None
    try:
        return call, find_task(call, task_id.strip().strip("\"'`").lower())
    except UnknownTask as error:
        raise ToolError(error.message) from None


def wait_for_task(task_id: str) -> None:
    """Wait for a task that another tool started, and get that tool's result.

    If the task is still running when the wait ends, call this again.

    Args:
        task_id: The task_id that the tool gave.
    """
    call, task = _find_for_model(task_id)
    # `call_tool` does the waiting, since a handler cannot give up its request's context.
    call.request_state = RequestState(task=task.id)


def cancel_task(task_id: str) -> Result:
    """Stop a task that another tool started. Work that it has done is not undone.

    Args:
        task_id: The task_id that the tool gave.
    """
    call, task = _find_for_model(task_id)
    service = get_service(call.app_state)
    service.cancel(task.id)
    task = service.get(task.id) or task
    text = "The task is cancelled. Work that it had done is not undone."
    if task.state != CANCELLED:
        text = f"The task had already {task.state}. Call wait_for_task to get its result."
    return Result(text, structured={"task_id": task.id, "status": task.status, "message": text})


def wait_for(call: Call, task: Task) -> ResultStream:
    """Wait until a task ends or asks, for as long as is allowed, and return the call's result."""
    try:
        latest = task
        if task.state in WORKING and call.app_state.settings.task_wait:
            with call.transport.stream_slot():
                latest = yield from _follow(call, task)
            if latest.state not in WORKING and call.context.identity:
                recheck(call, partial(find_task, task_id=task.id))
        task = get_service(call.app_state).store.with_result(latest)
    except ProtocolError:
        # No stream is free, the token has expired or the database is down. The task goes on.
        return _handle(task)
    yield from _progress(call, task)
    if task.state in WORKING:
        return _handle(task)
    return _questions(call, task) if task.state == INPUT_REQUIRED else _final_result(task)


def _follow(call: Call, task: Task) -> Generator[Event, None, Task]:
    settings, transport = call.app_state.settings, call.transport
    service, subscription = get_service(call.app_state), Subscription()
    deadline = time.monotonic() + settings.task_wait
    transport.wake = subscription.wake
    with service.watcher.watching(subscription, [task.id]):
        yield RELEASE
        while task.state in WORKING and not transport.closing:
            left = deadline - time.monotonic()
            if left <= 0:
                break
            changed = subscription.take(min(left, BEAT_SECONDS, settings.keepalive))
            if transport.poll_cancelled():
                raise Cancelled
            if changed:
                task = service.get(task.id) or task
                yield from _progress(call, task)
            else:
                yield None
    return task


def _progress(call: Call, task: Task) -> Iterator[bytes]:
    for report in task.reports():
        event = Progress(
            report["progress"], total=report.get("total"), message=report.get("message")
        )
        if notification := report_progress(call.transport, progress_token(call), event):
            yield notification


def _status_result(task_id: str, status: str, text: str) -> Json:
    """Return a tool's result that gives the id of a task that has not ended."""
    # Some hosts show the model only the structured content.
    data = encode({"task_id": task_id, "status": status, "message": text})
    return {
        "content": [{"type": "text", "text": text}],
        "structuredContent": msgspec.Raw(data),
        "_meta": {PENDING_TASK: task_id},
    }


def _handle(task: Task) -> Json:
    message = task.status_message()
    text = (
        f'{task.tool} is still running as a task. Call wait_for_task with task_id "{task.id}" '
        f"to get its result. Do not call {task.tool} again: that would start the work twice."
    )
    return _status_result(task.id, task.status, f"{text}\nProgress: {message}" if message else text)


def _questions(call: Call, task: Task) -> Json:
    """Return the task's questions as the call's own, with a state that leads back to the task."""
    questions = task.open_questions()
    # Each kind of question is a method that begins with the name of its capability.
    needed = {request["method"].partition("/")[0] for request in questions.requests.values()}
    if missing := needed - call.client.capabilities.keys():
        text = (
            f"Task {task.id} waits for an answer, which needs a client with "
            f"{' and '.join(sorted(missing))}. Call cancel_task to stop it."
        )
        return _status_result(task.id, task.state, text)
    call.request_state = RequestState(task=task.id)
    # By this, the 2025 adapter tells a call that gets further from one that goes in circles.
    call.request_state.seen[task.id] = questions.answered + 1
    signal = InputRequired()
    signal.requests, signal.pending = questions.requests, dict.fromkeys(questions.requests, "")
    return input_required_result(call, signal)


def _final_result(task: Task) -> Json:
    if task.state == CANCELLED:
        return {"content": [{"type": "text", "text": "The task was cancelled."}], "isError": True}
    if task.result is None:
        error = msgspec.json.decode(task.error or b"")
        raise ProtocolError(error["code"], error["message"], error.get("data"))
    # The large parts stay encoded, as they are in a direct call's result.
    fields = msgspec.json.decode(task.result, type=dict[str, msgspec.Raw])
    large = ("content", "structuredContent")
    return {key: value if key in large else as_json(value) for key, value in fields.items()}
