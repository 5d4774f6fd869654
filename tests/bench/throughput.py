"""Requests a second over HTTP, for each load and contender."""

from contextlib import ExitStack
from statistics import median

from contenders import CONTENDERS, LIMIT, OURS, THREADS, commands_for, interleaved, peers_for
from loads import LOADS
from machine import wrk_version
from report import spread
from servers import serving
from wrk import CONNECTIONS, run_round

# Beyond the targets, what we aim for against the fastest peer on every load.
STRETCH = 1.25
# Below this share of its core, the server waited for the load or for another program.
SATURATED = 0.9
COLUMNS = ["Server", "Requests/s", "Spread", "mcpflask is", "p99", "CPU/request", "Memory", "Reply"]


def measure(options, report):
    """Returns each load's median rates, by contender."""
    report.heading("HTTP")
    report.text(
        f"One process on one core, and {wrk_version()} on another with {CONNECTIONS} connections. "
        f"gunicorn has {THREADS} threads and its C parser; uvicorn has uvloop and httptools. "
        f"Medians of {options.rounds} interleaved rounds of "
        f"{options.seconds} s, after a warm-up; the spread is half the interquartile range. "
        "Every reply is compared with one that was checked in full. The bare view checks "
        "nothing, and sends its rows, list and events ready encoded. django-mcpz cannot stream, "
        "and does not check a result against its output schema."
    )
    return {name: _compare(LOADS[name], options, report) for name in options.loads}


def _compare(load, options, report):
    with ExitStack() as stack:
        commands = commands_for(load.kind, options.contenders)
        servers = {name: stack.enter_context(serving(one)) for name, one in commands.items()}
        for server in servers.values():
            run_round(server, load, 1)
        rounds = {name: [] for name in servers}
        for name in interleaved(servers, options.rounds):
            rounds[name].append(run_round(servers[name], load, options.seconds))
        memory = {name: server.megabytes() for name, server in servers.items()}

    rates = {name: median(one.rate for one in rounds[name]) for name in rounds}
    report.heading(load.title, 3)
    report.table(COLUMNS, [_row(name, rounds[name], rates, memory[name]) for name in rounds])
    for name in rounds:
        if (busy := median(one.busy for one in rounds[name])) < SATURATED:
            title = CONTENDERS[name].title
            report.text(f"Unreliable: {title} used only {busy:.0%} of its core.")
    if OURS in rates:
        _judge(load, rates, report)
    return rates


def _row(name, rounds, rates, megabytes):
    return [
        CONTENDERS[name].title,
        f"{rates[name]:,.0f}",
        spread([one.rate for one in rounds]),
        f"{rates[OURS] / rates[name]:.2f}x" if OURS in rates and name != OURS else "",
        f"{median(one.p99_ms for one in rounds):.1f} ms",
        f"{median(one.cpu_us for one in rounds):,.0f} µs",
        f"{megabytes:.0f} MB",
        f"{rounds[0].reply_bytes / 1000:.1f} kB",
    ]


def _judge(load, rates, report):
    def against(name, least, whom):
        ratio = rates[OURS] / rates[name]
        measured = f"{ratio:.2f}x {CONTENDERS[name].title}"
        report.target(load.title, f"{least:g}x {whom}", measured, ratio >= least)

    peers = peers_for(load.kind)
    if ran := [name for name in peers if name in rates]:
        fastest = max(ran, key=rates.get)
        whom = "the fastest peer" if ran == peers else "the fastest peer of those run"
        if load.over_peers:
            against(fastest, load.over_peers, whom)
        if load.over_peers != STRETCH:
            against(fastest, STRETCH, f"{whom} (stretch)")
    if load.over_limit and LIMIT in rates:
        against(LIMIT, load.over_limit, "the bare view")
