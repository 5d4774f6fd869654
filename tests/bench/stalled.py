"""A client that stops reading a stream whose generator would never stop."""

import json
import time
from contextlib import contextmanager

from client import connect, expect, send
from contenders import gunicorn
from loads import tool_call
from protocol import body_of
from servers import launched, serving

FLOOD = tool_call("endless", {"padding": 1000}, meta={"progressToken": 1})
# The longest that the buffers on the way may take to fill. After that nothing may happen.
FILL_SECONDS = 15
STALL_SECONDS = 2
FLAT_MEGABYTES = 1


@contextmanager
def _over_http(command):
    with serving(command) as server, connect(server.port) as connection:
        lines = send(connection, FLOOD)
        yield server, (line[5:] for line in lines if line.startswith(b"data:"))


@contextmanager
def _over_pipes(command):
    with launched(command) as server:
        server.process.stdin.write(body_of(FLOOD) + b"\n")
        server.process.stdin.flush()
        yield server, server.process.stdout


SERVERS = {
    "gunicorn, threads": (_over_http, gunicorn("varied:app")),
    "gunicorn, gevent": (_over_http, gunicorn("varied:app", "-k", "gevent")),
    "waitress": (_over_http, ["-m", "waitress", "--listen=127.0.0.1:{port}", "varied:app"]),
    "stdio": (_over_pipes, ["-m", "mcpflask", "--app", "varied", "stdio"]),
}


def measure(options, report):
    rows = []
    for name, (opened, command) in SERVERS.items():
        with opened(command) as (server, messages):
            held, late, filled, grown = _stall(server, messages)
        rows.append([name, f"{held / 1e6:.1f} MB", f"{filled:+.1f} MB", late, f"{grown:+.1f} MB"])
        report.target(
            f"A stalled reader: {name}",
            "the generator waits, memory is flat",
            f"{late} events, {grown:+.1f} MB",
            late == 0 and grown <= FLAT_MEGABYTES,
        )
    report.heading("A stalled reader")
    report.text(
        "The client reads one event of 1 kB and stops, until the server has gone idle and for "
        f"{STALL_SECONDS} s more. "
        "When it reads on, every event must come, in order. What is in flight sits in the "
        "kernel's buffers, and under waitress also in its own, up to `outbuf_high_watermark`."
    )
    later = f"in the last {STALL_SECONDS} s"
    report.table(["Server", "In flight", "Memory", f"Events {later}", f"Memory {later}"], rows)


def _stall(server, messages):
    next(messages)
    first = server.megabytes()
    for _ in range(FILL_SECONDS):
        before = server.cpu_seconds()
        time.sleep(1)
        if server.cpu_seconds() - before < 0.03:
            break
    stalled, filled = time.monotonic(), server.megabytes()
    time.sleep(STALL_SECONDS)
    resumed, last = time.monotonic(), server.megabytes()
    held = late = 0
    for number, message in enumerate(messages, 2):
        params = json.loads(message)["params"]
        expect(params["progress"], number, "the next event")
        if (made := float(params["message"])) > resumed:
            return held, late, filled - first, last - filled
        held += len(message)
        late += made > stalled
    raise RuntimeError("The stream ended while its reader had stalled.")
