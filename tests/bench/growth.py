"""Time and memory at the usual size and at ten times that.

The app is called in this process, where CPU time and allocations can be counted exactly. In a
server, a fixed cost for each request would flatter the ratio.
"""

import gc
import io
import json
import resource
import time
import tracemalloc
from dataclasses import dataclass
from functools import partial

from client import messages_in
from loads import check_list, check_page, check_stream, check_text, count_to, tool_call
from protocol import body_of, headers_for, request
from werkzeug.test import EnvironBuilder
from with_mcpflask import build
from workload import Row, make_page

FACTOR = 10
# Ten times the data no longer fits the processor's caches. Quadratic work would show as 100x.
ALLOWANCE = 1.25
SAMPLE_SECONDS = 0.1


def poster(app, message):
    """A function that posts `message`, and hands each piece of the reply to its argument."""
    body = body_of(message)
    environ = EnvironBuilder("/mcp", method="POST", headers=headers_for(message)).get_environ()
    environ.update(CONTENT_TYPE="application/json", CONTENT_LENGTH=str(len(body)))

    def post(write=len):
        reply = app({**environ, "wsgi.input": io.BytesIO(body)}, lambda *head: None)
        for piece in reply:
            write(piece)
        reply.close()

    return post


def replies(post):
    pieces = []
    post(pieces.append)
    return messages_in(b"".join(pieces))


def checked(app, message, check):
    post = poster(app, message)
    check(replies(post))
    return post


def registering(tools):
    return partial(build, tools)


def listing(tools):
    app, _ = build(tools)
    posts, pages, params = [], [], {}
    while not pages or params["cursor"]:
        posts.append(poster(app, request("tools/list", params)))
        pages += replies(posts[-1])
        params = {"cursor": pages[-1]["result"].get("nextCursor")}
    check_list(tools, pages)
    return lambda: [post() for post in posts]


def calling(tools):
    return checked(build(tools)[0], tool_call("add", {"a": 1, "b": 2}), partial(check_text, "3"))


def sending_text(megabytes):
    message = tool_call("lookup_0", {"query": "x" * megabytes * 10**6, "limit": 3})
    return checked(build(4)[0], message, partial(check_text, "xxx"))


def sending_rows(megabytes):
    app, mcp = build(4)

    @mcp.tool
    def store(rows: list[Row]) -> int:
        return len(rows)

    row = vars(make_page(1).rows[0])
    rows = [row] * (megabytes * 10**6 // len(json.dumps(row) + ", "))
    return checked(app, tool_call("store", {"rows": rows}), partial(check_text, str(len(rows))))


def returning(rows):
    page = make_page(rows)
    return checked(build(4, page)[0], tool_call("rows"), partial(check_page, page))


def streaming(events):
    return checked(build(4)[0], count_to(events), partial(check_stream, events))


@dataclass(frozen=True)
class Case:
    title: str
    # From a size to a function that does the work once.
    prepare: object
    size: int
    # How much more work the larger size is.
    work: int = FACTOR


CASES = [
    Case("Registering {} tools", registering, 200),
    Case("Listing {} tools", listing, 200),
    Case("One call among {} tools", calling, 200, work=1),
    Case("An argument of {} MB, a string", sending_text, 1),
    Case("An argument of {} MB, dataclass rows", sending_rows, 1),
    Case("A result of {} rows", returning, 1000),
    Case("A stream of {} events", streaming, 1000),
]


def measure(options, report):
    rows = []
    for case in CASES:
        title = case.title.format(f"{case.size:,} → {case.size * FACTOR:,}")
        works = [case.prepare(case.size), case.prepare(case.size * FACTOR)]
        times = _best_times(works, options.rounds)
        gc.disable()
        uncollected = _best_times(works, options.rounds)
        gc.enable()
        peaks = [_peak_kilobytes(work) for work in works]
        slower, larger = times[1] / times[0], peaks[1] / peaks[0]
        rows.append(
            [
                title,
                "{:,.2f} → {:,.2f} ms".format(*times),
                f"{slower:.1f}x",
                f"{uncollected[1] / uncollected[0]:.1f}x",
                "{:,} → {:,}".format(*map(_page_faults, works)),
                "{:,.0f} → {:,.0f} kB".format(*peaks),
                f"{larger:.1f}x",
            ]
        )
        report.target(
            title,
            f"{case.work}x time and memory, within {ALLOWANCE - 1:.0%}",
            f"{slower:.1f}x and {larger:.1f}x",
            max(slower, larger) <= case.work * ALLOWANCE,
        )
    report.heading("Growth")
    report.text(
        f"The WSGI app alone, with no server. CPU time is the best of {options.rounds} rounds, "
        "and memory is the peak of Python's allocations during the work. Two costs can start "
        "between the sizes: full passes of the garbage collector, and page faults, "
        "as malloc returns large blocks to the system."
    )
    report.table(
        ["Work", "CPU time", "Growth", "With gc off", "Page faults", "Memory", "Growth"], rows
    )


def _best_times(works, rounds):
    samples = [[cpu_ms(work) for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*samples, strict=True)]


def _page_faults(work):
    work()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    work()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before


def cpu_ms(work):
    gc.collect()
    start, times = time.process_time(), 0
    while (spent := time.process_time() - start) < SAMPLE_SECONDS:
        work()
        times += 1
    return spent / times * 1000


def _peak_kilobytes(work):
    gc.collect()
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1000
