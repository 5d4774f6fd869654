"""The HTTP loads: what is asked, what must come back, and how fast we mean to be."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

from client import expect
from protocol import call, request, text_of
from workload import EVENTS, PAGE, TOOLS, lookup_names, make_page


def result_in(messages):
    expect(messages[-1].get("error"), None, "the error")
    expect(messages[-1]["result"].get("isError", False), False, messages[-1])
    return messages[-1]["result"]


def check_text(wanted, messages):
    expect(text_of(result_in(messages)), wanted, "the text")


def check_page(page, messages):
    result, wanted = result_in(messages), asdict(page)
    expect(result.get("structuredContent"), wanted, "the structured content")
    expect(json.loads(text_of(result)), wanted, "the text")


def check_list(tools, messages):
    listed = [tool for message in messages for tool in result_in([message])["tools"]]
    schemas = {tool["name"]: tool["inputSchema"] for tool in listed}
    expect(sorted(schemas), sorted(["add", "rows", "count", *lookup_names(tools)]), "the tools")
    expect(set(schemas["lookup_0"]["properties"]), {"query", "limit"}, "the parameters")


def check_stream(events, messages):
    done = [message["params"]["progress"] for message in messages[:-1]]
    expect(done, list(range(1, events + 1)), "the progress")
    check_text(str(events), messages)


def tool_call(name, arguments=None, **options):
    return call(name, arguments, capabilities={}, **options)


def count_to(events, **options):
    return tool_call("count", {"events": events}, meta={"progressToken": 1}, **options)


@dataclass(frozen=True)
class Load:
    title: str
    # Which of a contender's commands serves it.
    kind: str
    message: dict
    check: Callable[[list], None]
    # Our least rate, as a multiple of the fastest peer's and of the bare view's.
    over_peers: float | None = None
    over_limit: float | None = None


LOADS = {
    "call": Load(
        f"tools/call, two integers, {TOOLS} tools",
        "json",
        tool_call("add", {"a": 19, "b": 23}),
        partial(check_text, "42"),
        over_peers=1,
        over_limit=0.9,
    ),
    "rows": Load(
        f"A result of {len(PAGE.rows):,} dataclass rows",
        "json",
        tool_call("rows"),
        partial(check_page, PAGE),
        over_peers=1.1,
    ),
    "list": Load(
        f"tools/list of {TOOLS} tools",
        "json",
        request("tools/list", capabilities={}),
        partial(check_list, TOOLS),
        over_peers=1.25,
    ),
    "marshmallow": Load(
        "A marshmallow tool, 3 fields in, 10 rows out",
        "marshmallow",
        tool_call("search", {"query": "user", "since": "2026-01-01", "limit": 10}),
        partial(check_page, make_page(10)),
    ),
    "stream": Load(
        f"A stream of {EVENTS} progress events",
        "stream",
        count_to(EVENTS),
        partial(check_stream, EVENTS),
    ),
}
