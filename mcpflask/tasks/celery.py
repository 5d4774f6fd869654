"""The app's own Celery as the queue. Its message holds only the server's name and a task's id.

Celery's results, retries and late acknowledgements are not used. They would lose a killed job or
run a long one twice, so the row and its lease decide, as they do for threads.
"""

from typing import Any
from weakref import WeakSet

from celery import shared_task
from celery.concurrency import prefork
from celery.signals import worker_process_init, worker_ready

from ..app_state import AppState
from .queues import CELERY_TASK
from .service import get_service

# The servers whose tasks this process may run, if it turns out to be a Celery worker.
servers: WeakSet[AppState] = WeakSet()


def _run_task(celery_task: Any, server: str, task_id: str) -> None:
    for app_state in list(servers):
        celery = app_state.app.extensions.get("celery")
        if app_state.namespace == server and celery is celery_task.app:
            get_service(app_state).threads.start_polling()
            get_service(app_state).run(task_id, by_turn=not celery_task.request.is_eager)
            return
    raise LookupError(
        f"This worker has no MCP server {server!r} with tasks. Start it from a module that creates "
        "the Flask app and imports its tools, with its Celery in app.extensions['celery']."
    )


def _start_polling(sender: Any = None, **extra: object) -> None:
    """Reap, prune and deliver again from here too, so that none of it waits for a request."""
    # The main process of this pool goes on forking, so its children poll.
    if isinstance(getattr(sender, "pool", None), prefork.TaskPool):
        return
    for app_state in list(servers):
        if "celery" in app_state.app.extensions and app_state.settings.task_queue == "celery":
            get_service(app_state).threads.start_polling()


# A shared task reaches every Celery app, whether that is made before or after the MCP.
shared_task(name=CELERY_TASK, bind=True, ignore_result=True, acks_late=False)(_run_task)
worker_process_init.connect(_start_polling)
worker_ready.connect(_start_polling)
