"""Tool calls that outlive their request. Only a server with a task tool imports this.

The row in `store` is the truth, and a queue carries only its id. A call becomes a row in `calls`.
A `run` claims the row by a lease, and replays the call as its caller. Clients follow the row with
`methods`, or without the extension by waiting in `calls`. `service` joins the parts in a process.
"""

import sys
from collections.abc import Callable, Iterator

from ..app_state import AppState
from ..background.threads import on_first_request
from ..methods.lists import list_page
from ..registry.catalog import Catalog
from ..registry.decorators import Scaffold
from ..registry.entries import Method
from ..runtime.call import Call
from ..wire.codec import Json
from ..wire.revisions import TASKS
from . import calls, methods
from .service import get_service, serve_stdio
from .tables import HTTP_LANE

# Hosts give up on a call after about this long.
HOST_TIMEOUT_SECONDS = 60


def _list_tools(call: Call) -> Json:
    serve_stdio(call)
    return list_page(call)


METHODS = (
    # A client polls as often as we tell it to, so that is not counted against its rate limit.
    Method("tasks/get", methods.get_task, "taskId", counted_by=None, legacy=False),
    Method("tasks/update", methods.update_task, "taskId", legacy=False),
    Method("tasks/cancel", methods.cancel_task, "taskId", counted_by=None, legacy=False),
    Method("tools/call", calls.call_tool, "name", may_ask=True, counted_by="handler"),
    Method("tools/list", _list_tools),
    Method("subscriptions/listen", methods.listen, legacy=False),
)


def enable_tasks(
    server: Scaffold, catalog: Catalog, for_each_app: Callable[[Callable[[AppState], None]], None]
) -> None:
    """Add the extension, its methods and its two tools to a server, unless it has them."""
    if TASKS in catalog.extensions:
        return
    for name in catalog.methods.keys() & {method.name for method in METHODS}:
        raise ValueError(f"a server with tasks serves {name} itself. Remove that @mcp.method.")
    catalog.extensions[TASKS] = {}
    for method in METHODS:
        catalog.add_method(method)
    server.tool(calls.wait_for_task, read_only=True, open_world=False)
    server.tool(calls.cancel_task, idempotent=True, open_world=False)
    for_each_app(_init_app)


def _init_app(app_state: AppState) -> None:
    """Prepare one app of a server with tasks. This starts nothing, since a fork may follow."""
    on_first_request(
        app_state.app, lambda server: get_service(app_state).serve_lane(HTTP_LANE, server)
    )
    app_state.checks.append(_check)
    # Nobody else could cancel the tasks of an assistant that is disconnected.
    app_state.on_grants_ended.append(lambda ids: get_service(app_state).store.cancel_granted(ids))
    # A Celery worker must know its tasks before the config is final, and has imported Celery.
    queues = (value for key, value in app_state.app.config.items() if key.endswith("_TASK_QUEUE"))
    if "celery" in sys.modules or "celery" in queues:
        from .celery import servers

        servers.add(app_state)


def _check(app_state: AppState) -> Iterator[tuple[str, str]]:
    """Yield what will keep tasks from starting, or lose their results."""
    settings, key = app_state.settings, app_state.settings.key
    if not app_state.app.secret_key:
        yield "error", "No secret key, so no task can start over HTTP. Set SECRET_KEY."
    if settings.task_wait >= HOST_TIMEOUT_SECONDS:
        cause = "Hosts give up on a call after about a minute, and so would cancel its task."
        yield "warning", f"{cause} Lower {key('task_wait')}."
    if settings.task_queue == "celery" and "celery" not in app_state.app.extensions:
        yield "error", "No Celery, so no task can start. Put yours in app.extensions['celery']."
    if settings.task_queue != "threads" and settings.database_url.startswith("sqlite"):
        cause = "A queue's worker on another host cannot reach tasks in SQLite."
        yield "warning", f"{cause} Set {key('database_url')} to PostgreSQL."
    for tool in app_state.tools.values():
        if tool.options.task == "required":
            cause = "hosts without the Tasks extension cannot call it"
            yield "warning", f"Tool {tool.name!r}: {cause}. With task=True they can."
