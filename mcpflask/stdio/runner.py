"""Serving the process's own stdin and stdout, as a host's subprocess."""

import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from ..server.binding import Server
from .descriptors import claim_stdio
from .pipe import Pipe

# For `atexit` functions, and for a thread that a handler left running.
EXIT_SECONDS = 2


def local_token() -> str | None:
    return os.environ.get("MCP_TOKEN", "").strip() or None


def run_stdio(server: Server) -> NoReturn:
    reader, writer = claim_stdio()
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        Pipe(server, writer, local_token()).serve(reader)
    watchdog = threading.Timer(EXIT_SECONDS, os._exit, [0])
    watchdog.daemon = True
    watchdog.start()
    sys.exit(0)
