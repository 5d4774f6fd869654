"""Memory, threads and descriptors over many mixed calls, and over streams that clients abandon."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from client import connect, expect, open_stream, result_of
from contenders import THREADS, gunicorn
from listeners import listen
from loads import tool_call
from mixture import KINDS, make_calls
from processes import eventually
from servers import serving

# The first part warms the server up, and is not counted.
PARTS = 5
# The allocator's own drift. Over 100,000 calls, one small object kept from each would exceed it.
FLAT_MEGABYTES = 2
# Streams of each kind that are open at once.
BATCH = 10
# Longer than any thread of ours outlives the streams that it served.
SETTLE_SECONDS = 1


def measure(options, report):
    report.heading("Endurance")
    report.text(
        f"One gunicorn worker, measured at rest after a warm-up of 1/{PARTS} as much again. "
        f"The calls are of {len(KINDS)} kinds, errors and questions among them. "
        "Half of the streams are generators and half are listeners."
    )
    _watch(report, "mixed calls", options.calls, THREADS, _call)
    _watch(report, "abandoned streams", options.streams, 3 * BATCH, _abandon)


def _watch(report, what, total, threads, work):
    part = total // PARTS
    with serving(gunicorn("varied:app", "--threads", threads)) as server:
        # gunicorn starts its threads as they are needed, which would look like a leak.
        with ExitStack() as stack:
            for _ in range(threads):
                stack.enter_context(_generator(server.port))
        samples = []
        for number in range(PARTS + 1):
            work(server, range(number * part, (number + 1) * part))
            time.sleep(SETTLE_SECONDS)
            samples.append((server.megabytes(), server.threads(), server.descriptors()))
    report.table(
        [what.capitalize(), "Memory", "Threads", "Descriptors"],
        [[f"{n * part:,}", f"{mb:.1f} MB", *rest] for n, (mb, *rest) in enumerate(samples)],
    )
    mb, threads, descriptors = (b - a for a, b in zip(samples[0], samples[-1], strict=True))
    report.target(
        f"{part * PARTS:,} {what}",
        f"flat (memory within {FLAT_MEGABYTES} MB)",
        f"{mb:+.1f} MB, {threads:+} threads, {descriptors:+} descriptors",
        mb <= FLAT_MEGABYTES and threads <= 0 and descriptors <= 0,
    )


def _call(server, numbers):
    def client(first):
        with connect(server.port) as connection:
            make_calls(connection, numbers[first::THREADS])

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(client, range(THREADS)))


def _generator(port):
    message = tool_call("endless", {"pause": 0.02}, meta={"progressToken": 1})
    return open_stream(port, message, until=b"notifications/progress")


def _generators(server):
    return result_of(server.port, tool_call("generators"))["structuredContent"]


def _serves_nobody(server):
    """A stream's socket stays open until its thread is free again."""
    (worker,) = server.workers()
    return all(socket.status == "LISTEN" for socket in worker.net_connections("tcp"))


def _abandon(server, numbers):
    for first in numbers[:: 2 * BATCH]:
        eventually(lambda: _generators(server) == 0)
        with ExitStack() as stack:
            for number in range(first, first + BATCH):
                stack.enter_context(_generator(server.port))
                stack.enter_context(listen(server.port, number))
            expect(_generators(server), BATCH, "running generators")
        time.sleep(0.3)
        eventually(partial(_serves_nobody, server))
