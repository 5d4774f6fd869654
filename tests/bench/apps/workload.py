"""What every contender serves. It imports no framework, so it costs each of them the same."""

import os
from dataclasses import dataclass

TOOLS = int(os.environ.get("BENCH_TOOLS", 200))
ROWS = 1000
EVENTS = 100
LOOKUP = "Search one collection of records, and return the best matches as text."


@dataclass
class Row:
    id: int
    name: str
    email: str
    score: float
    active: bool


@dataclass
class Page:
    rows: list[Row]


def make_page(size):
    return Page(
        [Row(n, f"User {n}", f"user{n}@example.org", n / 8, n % 2 == 0) for n in range(size)]
    )


# Built once, so that the load measures the framework and not the tool.
PAGE = make_page(ROWS)


def lookup_names(tools=TOOLS):
    """With add, rows and count, these make up the number of tools."""
    return [f"lookup_{n}" for n in range(tools - 3)]
