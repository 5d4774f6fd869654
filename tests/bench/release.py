"""This tree against an earlier release, for a server that uses nothing added since."""

from contextlib import ExitStack
from statistics import median

from contenders import CONTENDERS, OURS, SERVERS, interleaved
from loads import LOADS
from protocol import ROOT
from report import spread
from servers import serving
from stdio import TOOLS, run_session
from wrk import run_round

ALLOWANCE = 0.03
# So small a difference takes more rounds to show than the other sections need.
HTTP_ROUNDS, STDIO_ROUNDS = 3, 8


def measure(options, report):
    trees = [options.release.resolve(), ROOT]
    costs = {
        f"{load.title}, {SERVERS[server]}": ("µs", _calls(load, server, trees, options))
        for name, load in LOADS.items()
        # Granian adds the least time of its own, and so hides the least of ours.
        for server in (("gunicorn", "granian") if name == "call" else ("granian",))
        if server in options.servers
    }
    sessions = _sessions(trees, options)
    for key, title, unit in [("launch", "launch to first reply", "ms"), ("trip", "a call", "µs")]:
        costs[f"stdio: {title}"] = unit, [[getattr(one, key) for one in own] for own in sessions]

    rows = []
    for title, (unit, (before, now)) in costs.items():
        ratios = [ours / theirs for theirs, ours in zip(before, now, strict=True)]
        ratio = median(ratios)
        figures = [f"{median(one):,.0f} {unit}" for one in (before, now)]
        rows.append([title, *figures, f"{ratio:.3f}x", spread(ratios), len(ratios)])
        wanted = f"within {ALLOWANCE:.0%} of the earlier release"
        report.target(title, wanted, f"{ratio - 1:+.1%}", ratio <= 1 + ALLOWANCE)
    report.heading("Against an earlier release")
    report.text(
        "The same app, with the same libraries. Each round runs both trees, one after the other, "
        "and the ratio is the median of the rounds' own. Over HTTP the time is one over the rate. "
        f"The stdio server has {TOOLS} tools."
    )
    report.table(["Time of", "Earlier release", "This tree", "Ratio", "Spread", "Rounds"], rows)


def _calls(load, server, trees, options):
    """The microseconds for each request, in each tree's rounds."""
    command = CONTENDERS[OURS].command(load.kind, server)
    micros = [[], []]
    with ExitStack() as stack:
        running = [stack.enter_context(serving(command, tree)) for tree in trees]
        for one in running:
            run_round(one, load, 1)
        for index in interleaved((0, 1), options.rounds * HTTP_ROUNDS):
            micros[index].append(1e6 / run_round(running[index], load, options.seconds).rate)
    return micros


def _sessions(trees, options):
    command = CONTENDERS[OURS].stdio
    for tree in trees:
        run_session(command, 0, tree)
    sessions = [[], []]
    for index in interleaved((0, 1), options.rounds * STDIO_ROUNDS):
        sessions[index].append(run_session(command, 0.05, trees[index]))
    return sessions
