"""Queues outside this process. One is given a task's id, and its worker calls `mcp.run_task`.

It may deliver an id late, twice or never: the lease lets one run through, and an id whose task
stays queued is given to it again.
"""

import threading
import time
from concurrent.futures import Future, wait
from contextlib import nullcontext
from contextvars import copy_context
from typing import Any

from flask import current_app, has_app_context

from ..app_state import AppState
from ..wire.errors import RETRY_SECONDS

# Messages in brokers and the routes of apps have this name.
CELERY_TASK = "mcpflask.run_task"
SEND_SECONDS = 3
# How many threads may be left waiting for a broker that does not answer.
MAX_UNANSWERED = 32


class Queue:
    """What `MCP_TASK_QUEUE` stands for, where that is not this process's own threads."""

    def __init__(self, app_state: AppState) -> None:
        self._app_state = app_state
        # The sends that were given up and still wait, with when another may be tried.
        self._unanswered: dict[Future[None], float] = {}

    def send(self, task_id: str) -> bool:
        """Give the queue an id, and return False if it is down or does not answer in time."""
        app, settings = self._app_state.app, self._app_state.settings
        celery: Any = app.extensions.get("celery")
        try:
            if settings.task_queue == "celery" and celery is None:
                raise LookupError("The app has no Celery. Put yours in app.extensions['celery'].")
            if settings.task_queue == "celery" and celery.conf.task_always_eager:
                celery.tasks[CELERY_TASK].apply((self._app_state.namespace, task_id))
            else:
                self._send_in_time(task_id)
        except Exception as error:
            setting = settings.key("task_queue")
            app.logger.error("The MCP task queue is down (%r). Check %s.", error, setting)
            return False
        return True

    def _send_in_time(self, task_id: str) -> None:
        """Send on another thread, since brokers' clients wait for ever for one that is frozen."""
        waiting = list(self._unanswered.values())
        if len(waiting) >= MAX_UNANSWERED or time.monotonic() < max(waiting, default=0):
            raise TimeoutError("It has yet to take an earlier task")
        sent: Future[None] = Future()
        arguments = (self._send, task_id, sent)
        threading.Thread(target=copy_context().run, args=arguments, daemon=True).start()
        if not wait([sent], SEND_SECONDS).done:
            self._unanswered[sent] = time.monotonic() + RETRY_SECONDS
            sent.add_done_callback(self._unanswered.pop)
            raise TimeoutError(f"It did not answer within {SEND_SECONDS} s")
        sent.result()

    def _send(self, task_id: str, sent: Future[None]) -> None:
        app, queue = self._app_state.app, self._app_state.settings.task_queue
        try:
            with nullcontext() if has_app_context() and current_app == app else app.app_context():
                (queue if callable(queue) else self._send_to_celery)(task_id)
        except Exception as error:
            sent.set_exception(error)
        else:
            sent.set_result(None)

    def _send_to_celery(self, task_id: str) -> None:
        celery = self._app_state.app.extensions["celery"]
        with celery.producer_or_acquire() as producer:
            # Each broker is tried once. Left to itself, Celery would wait for one to return.
            connection = producer.connection
            retries = max(len(connection.alt) - 1, 0)
            connection.ensure_connection(max_retries=retries, interval_start=0, interval_step=0)
            arguments = (self._app_state.namespace, task_id)
            celery.send_task(CELERY_TASK, arguments, producer=producer, ignore_result=True)
