"""Memory, threads and descriptors over many mixed calls, and over streams that clients abandon."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import pairwise

from client import connect, expect, open_stream, result_of
from contenders import THREADS, gunicorn
from listeners import listen
from loads import tool_call
from mixture import KINDS, make_calls
from processes import eventually
from servers import serving

PARTS = 5
# The allocator takes about this many requests to settle in every thread.
WARM_UP = 1000
# Its drift after that.
FLAT_MEGABYTES = 2
# Streams of each kind that are open at once.
BATCH = 10
# Longer than any thread of ours outlives the streams that it served.
SETTLE_SECONDS = 2


def measure(options, report):
    report.heading("Endurance")
    report.text(
        f"One gunicorn worker, measured at rest after a warm-up of {WARM_UP:,}. "
        f"The calls are of {len(KINDS)} kinds, errors and questions among them. "
        "Half of the streams are generators and half are listeners."
    )
    _watch(report, "mixed calls", options.calls, len(KINDS), THREADS, _call)
    _watch(report, "abandoned streams", options.streams, 2, 3 * BATCH, _abandon)


def _watch(report, what, total, kinds, threads, work):
    part = max(1, total // PARTS)
    with serving(gunicorn("varied:app", "--threads", threads)) as server:
        # gunicorn starts its threads as they are needed, which would look like a leak.
        with ExitStack() as stack:
            for _ in range(threads):
                stack.enter_context(_generator(server.port))
        samples = []
        for start, end in pairwise([0, *range(WARM_UP, WARM_UP + part * PARTS + 1, part)]):
            work(server, range(start, end))
            time.sleep(SETTLE_SECONDS)
            used = server.megabytes(), server.threads(), server.descriptors()
            samples.append((*used, _ask(server, "blocks")))
    report.table(
        [what.capitalize(), "Memory", "Threads", "Descriptors", "Python's live blocks"],
        [[f"{n * part:,}", f"{mb:.1f} MB", *rest] for n, (mb, *rest) in enumerate(samples)],
    )
    mb, threads, descriptors, blocks = (b - a for a, b in zip(samples[0], samples[-1], strict=True))
    # What one object kept by each request of just one kind would add up to.
    leak = total // kinds
    report.target(
        f"{part * PARTS:,} {what}",
        f"flat: within {FLAT_MEGABYTES} MB and {leak:,} blocks",
        f"{mb:+.1f} MB, {threads:+} threads, {descriptors:+} descriptors, {blocks:+} blocks",
        mb <= FLAT_MEGABYTES and threads <= 0 and descriptors <= 0 and blocks < leak,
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


def _ask(server, tool):
    return result_of(server.port, tool_call(tool))["structuredContent"]


def _serves_nobody(server):
    """A stream's socket stays open until its thread is free again."""
    (worker,) = server.workers()
    return all(socket.status == "LISTEN" for socket in worker.net_connections("tcp"))


def _abandon(server, numbers):
    for first in numbers[:: 2 * BATCH]:
        eventually(lambda: _ask(server, "generators") == 0)
        with ExitStack() as stack:
            for number in range(first, first + BATCH):
                stack.enter_context(_generator(server.port))
                stack.enter_context(listen(server.port, number))
            expect(_ask(server, "generators"), BATCH, "running generators")
        time.sleep(0.3)
        eventually(partial(_serves_nobody, server))
