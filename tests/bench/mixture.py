"""A mixture of calls to `apps/varied.py`. Each has a number, which its reply must give back."""

from client import expect, messages_in, send
from loads import count_to, tool_call
from protocol import LEGACY, call, initialize, request

YES = {"action": "accept", "content": {"confirm": True}}


def _plain(status, make):
    """`make` gives a number's message, and text that the reply must hold."""

    def exchange(connection, number):
        message, text = make(number)
        _exchange(connection, number, message, status, text)

    return exchange


def _exchange(connection, number, message, status, text, headers=None):
    response = send(connection, {**message, "id": number}, headers)
    body = response.read()
    reply = messages_in(body)[-1]
    expect((response.status, reply["id"], text.encode() in body), (status, number, True), body)
    return response, reply


def _question(connection, number):
    message = call("delete", {"name": f"n{number}"})
    _, reply = _exchange(connection, number, message, 200, f"Delete n{number}?")
    asked = reply["result"]
    message["params"]["requestState"] = asked["requestState"]
    message["params"]["inputResponses"] = dict.fromkeys(asked["inputRequests"], YES)
    _exchange(connection, number, message, 200, f"Deleted n{number}")


def _session(connection, number):
    response, _ = _exchange(connection, number, initialize(), 200, LEGACY)
    headers = {"Mcp-Session-Id": response.headers["Mcp-Session-Id"], "MCP-Protocol-Version": LEGACY}
    message = call("add", {"a": number, "b": 1}, version=None)
    _exchange(connection, number, message, 200, f'"{number + 1}"', headers)


def _mismatch(connection, number):
    _exchange(connection, number, tool_call("rows"), 400, "-32020", {"Mcp-Name": f"n{number}"})


# The names differ from call to call, so that a cache keyed by what clients send would show.
KINDS = [
    _plain(200, lambda n: (tool_call("add", {"a": n, "b": 1}), f'"{n + 1}"')),
    _plain(200, lambda n: (tool_call("add", {"a": 1, f"n{n}": 2}), f"'n{n}' is unknown")),
    _plain(200, lambda n: (tool_call("rows"), "user19@example.org")),
    _plain(200, lambda n: (tool_call("refuse", {"name": f"n{n}"}), f"No n{n}")),
    _plain(200, lambda n: (tool_call("touch", {"name": f"n{n}"}), f"Touched n{n}")),
    _plain(200, lambda n: (count_to(3), '"progress":3')),
    _plain(200, lambda n: (request("tools/list"), "lookup_16")),
    _plain(200, lambda n: (request("resources/read", {"uri": f"notes://n{n}"}), f"Note n{n}")),
    _plain(
        200,
        lambda n: (
            request("prompts/get", {"name": "greet", "arguments": {"name": f"n{n}"}}),
            f"Greet n{n}",
        ),
    ),
    _plain(400, lambda n: (tool_call(f"n{n}"), "Unknown tool")),
    _mismatch,
    _question,
    _session,
]


def make_calls(connection, numbers):
    for number in numbers:
        KINDS[number % len(KINDS)](connection, number)
