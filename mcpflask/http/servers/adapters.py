"""The adapter for each WSGI server that we know."""

import ctypes
import os
import re
import signal
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from socket import SHUT_RDWR
from traceback import walk_stack
from typing import Any

from .default import UNBOUNDED_THREADS, WSGIServer, has_hung_up

WAITRESS_KEY = "waitress.client_disconnected"
# The limits that a worker checks for itself after each request.
UWSGI_RESTART_OPTIONS = ("max-requests", "reload-on-rss", "reload-on-as")


def detect_server(environ: dict[str, Any]) -> WSGIServer:
    """Return the adapter for this request's server, or the default one for an unknown server.

    Call it on the request's thread, and only when an answer is needed: a small call needs none.
    """
    if WAITRESS_KEY in environ:
        return Waitress(environ)
    if "werkzeug.socket" in environ:
        return DevelopmentServer(environ, environ["werkzeug.socket"])
    if environ.get("SERVER_SOFTWARE") == "Granian":
        return Granian(environ)
    if "uwsgi.version" in environ and "uwsgi" in sys.modules:
        return UWSGI(environ)
    if "mod_wsgi.version" in environ:
        return ModWSGI(environ)
    if type(threading.current_thread()).__module__ == "cheroot.workers.threadpool":
        return Cheroot(environ)
    if _is_asgiref_thread():
        return WsgiToAsgi(environ)
    # Behind middleware that builds a new environ, the worker still shows a stop.
    if "gunicorn.socket" in environ or _gunicorn_worker():
        return Gunicorn(environ, environ.get("gunicorn.socket"))
    return WSGIServer(environ)


class Gunicorn(WSGIServer):
    """gunicorn, which puts the socket in the environ and the worker in a signal handler."""

    threads_advice = "Give the server more threads (gunicorn --threads 8, or -k gevent)"

    def thread_count(self) -> int | None:
        worker = _gunicorn_worker()
        if worker is None or self.connection is None:
            return None
        cooperative = any(kind.__name__ == "AsyncWorker" for kind in type(worker).__mro__)
        connections: int = worker.cfg.worker_connections
        return connections if cooperative else min(connections, int(worker.cfg.threads))

    def is_stopping(self) -> bool:
        worker = _gunicorn_worker()
        return worker is not None and (not worker.alive or worker.ppid != os.getppid())

    def postpone_restart(self, postponed: bool) -> None:
        if worker := _gunicorn_worker():
            limit = _request_limit(worker)
            worker.max_requests = sys.maxsize if postponed else limit

    def is_restart_due(self) -> bool:
        worker = _gunicorn_worker()
        return worker is not None and worker.nr >= _request_limit(worker)

    def announce_close(self, start_response: Any) -> bool:
        response = getattr(start_response, "__self__", None)
        if force_close := getattr(response, "force_close", None):
            force_close()
        return force_close is not None

    def close_connection(self) -> None:
        # gunicorn would wait seconds for the client to do it.
        with suppress(OSError), self._duplicate() as peer:
            peer.shutdown(SHUT_RDWR)


def _request_limit(worker: Any) -> int:
    """Return the worker's own `--max-requests`, with its jitter."""
    limit: int = vars(worker).setdefault("mcpflask_max_requests", worker.max_requests)
    return limit


def _gunicorn_worker() -> Any:
    """Return the gunicorn worker that this process runs, or None."""
    # It handles SIGTERM too, but apps and their libraries often take that one over.
    worker = getattr(signal.getsignal(signal.SIGABRT), "__self__", None)
    return worker if hasattr(worker, "cfg") and hasattr(worker, "alive") else None


class Granian(WSGIServer):
    """Granian, which keeps the socket in Rust, and its settings in the worker's own function."""

    threads_advice = "Give Granian more threads (--blocking-threads 8)"
    # It drops the response as soon as the client has left, so the very next write fails.
    probe_by_writing = True
    # It sets `wsgi.multithread` even when it has one thread.
    fallback_stream_limit = 0

    def __init__(self, environ: dict[str, Any]) -> None:
        super().__init__(environ)
        _watch_granian_stop()

    def thread_count(self) -> int | None:
        return _granian_thread_count()

    def is_stopping(self) -> bool:
        return _GranianStop.was_set


@cache
def _granian_thread_count() -> int | None:
    """Return the count in the arguments of the function that runs the worker, if that is found.

    It runs on the main thread, or in a free-threaded build on a thread for each worker.
    """
    for innermost in sys._current_frames().values():
        for frame, _ in walk_stack(innermost):
            if frame.f_code.co_name == "_spawn_wsgi_worker":
                threads: int | None = frame.f_locals.get("blocking_threads")
                # Backpressure is how many connections the worker accepts at once.
                return threads and min(threads, frame.f_locals.get("backpressure", threads))
    return None


class _GranianStop:
    """A stand-in for the event that Granian's signal handler sets, which cannot be read."""

    was_set = False

    def __init__(self, event: Any) -> None:
        self._event = event

    def set(self) -> None:
        _GranianStop.was_set = True
        self._event.set()


@cache
def _watch_granian_stop() -> None:
    """Put a `_GranianStop` in the closure of Granian's signal handler, unless one is there.

    The handler itself cannot be wrapped. Granian installs it after it has imported the app, and
    from then on none of our code runs on the main thread.
    """
    handler = signal.getsignal(signal.SIGTERM)
    for cell in getattr(handler, "__closure__", None) or ():
        if type(event := cell.cell_contents).__name__ == "WorkerSignal":
            cell.cell_contents = _GranianStop(event)


class UWSGI(WSGIServer):
    """uWSGI, which gives the app a module of that name."""

    threads_advice = "Give uWSGI more threads (--threads 8)"

    def __init__(self, environ: dict[str, Any]) -> None:
        super().__init__(environ)
        self._uwsgi = sys.modules["uwsgi"]
        self._fd = -1
        # It raises on a thread that the handler started itself.
        with suppress(SystemError):
            self._fd = self._uwsgi.connection_fd()

    def thread_count(self) -> int:
        # With --async alone there are many cores too, but one that waits blocks them all.
        concurrent = self.environ.get("wsgi.multithread") or "gevent" in self._uwsgi.opt
        return int(self._uwsgi.cores) if concurrent else 1

    def socket_fd(self) -> int:
        return self._fd

    def is_stopping(self) -> bool:
        return has_hung_up(_find_stop_pipe(tuple(self._uwsgi.sockets)))

    def postpone_restart(self, postponed: bool) -> None:
        for name in self._uwsgi.opt.keys() & UWSGI_RESTART_OPTIONS:
            value = b"0" if postponed else self._option(name)
            # Its Python module cannot set an option. Its program, or the library of pyuwsgi, sets
            # one for this process alone.
            program = ctypes.PyDLL(getattr(sys.modules.get("pyuwsgi"), "__file__", None))
            program.uwsgi_manage_opt(name.encode(), value)

    def is_restart_due(self) -> bool:
        limit = int(self._option("max-requests"))
        index = self._uwsgi.worker_id() - 1
        later = index * int(self._option("max-requests-delta"))
        return limit > 0 and self._uwsgi.workers()[index]["delta_requests"] >= limit + later

    def _option(self, name: str) -> bytes:
        value: bytes | list[bytes] = self._uwsgi.opt.get(name, b"0")
        # Of one that is given twice, the last holds.
        return value[-1] if isinstance(value, list) else value


@cache
def _find_stop_pipe(listening: tuple[int, ...]) -> int:
    """Return the pipe that a threaded worker closes when it stops, or -1 where it is not found.

    uWSGI handles its signals in C and tells Python nothing. But each of its threads waits on an
    epoll set of the `listening` sockets and this one pipe, and Linux lists those sets in /proc.
    """
    for description in Path("/proc/self/fdinfo").glob("*"):
        # Another thread may have closed the descriptor since it was listed.
        with suppress(OSError):
            watched = {int(fd) for fd in re.findall(r"^tfd: +(\d+)", description.read_text(), re.M)}
            if not watched.isdisjoint(listening):
                return next((fd for fd in watched if Path(f"/proc/self/fd/{fd}").is_fifo()), -1)
    return -1


class Waitress(WSGIServer):
    """waitress, which puts a method of the client's channel in the environ."""

    threads_advice = "Give the server more threads (--threads 8)"
    buffers_uploads = True

    def thread_count(self) -> int | None:
        channel = getattr(self.environ[WAITRESS_KEY], "__self__", None)
        settings = getattr(channel, "adj", None)
        return None if settings is None else int(min(settings.threads, settings.connection_limit))

    def poll_disconnect(self) -> bool:
        return bool(self.environ[WAITRESS_KEY]())


class DevelopmentServer(WSGIServer):
    """werkzeug's server, which starts a thread for each request unless threads are off."""

    threads_advice = "Run the development server with threads (flask run --with-threads)"

    def thread_count(self) -> int:
        return UNBOUNDED_THREADS if self.environ.get("wsgi.multithread") else 1


class ModWSGI(WSGIServer):
    """mod_wsgi, which gives the app a module of that name."""

    threads_advice = "Give mod_wsgi more threads (threads=8 in WSGIDaemonProcess)"

    def thread_count(self) -> int | None:
        return getattr(sys.modules.get("mod_wsgi"), "threads_per_process", None)


class Cheroot(WSGIServer):
    """cheroot, whose worker thread holds the server and the client's connection."""

    threads_advice = "Give cheroot more threads (--threads 8, or numthreads=8)"

    def __init__(self, environ: dict[str, Any]) -> None:
        worker: Any = threading.current_thread()
        super().__init__(environ, worker.conn.socket)
        self._server = worker.server

    def thread_count(self) -> int:
        # The pool has a `max` too, but never grows by itself.
        return int(self._server.requests.min)

    def is_stopping(self) -> bool:
        return not self._server.ready

    def announce_close(self, start_response: Any) -> bool:
        # To keep the connection, it would read all of a refused body into memory before it answers.
        request = getattr(getattr(start_response, "__self__", None), "req", None)
        if request is not None:
            request.close_connection = True
        return request is not None


class WsgiToAsgi(WSGIServer):
    """`WsgiToAsgi`, which sets `wsgi.multithread` but runs every request on one shared thread."""

    threads_advice = "WsgiToAsgi has one thread. Use a WSGI server (gunicorn --threads 8)"
    buffers_uploads = True

    def thread_count(self) -> int:
        return 1


def _is_asgiref_thread() -> bool:
    runner = getattr(sys.modules.get("asgiref.sync"), "SyncToAsync", None)
    shared = getattr(runner, "single_thread_executor", None)
    return threading.current_thread() in getattr(shared, "_threads", ())
