"""`Mcp-Session-Id` holds the whole session, and outlives the worker and release that minted it."""

import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from pathlib import Path

import pytest
from protocol import LEGACY, call, initialize, request, text_of

from mcpflask import current_call

# Hosts hold on to an id across an upgrade of the server. Never regenerate this one.
V1 = Path(__file__).with_name("v1_session_id.txt").read_text().strip()
THREADED = {"mcpflask.threads": 8}


@pytest.fixture
def seen_with(mcp, post):
    @mcp.tool
    def introduce():
        return [current_call.protocol_version, current_call.client, current_call.capabilities]

    def seen_with(id):
        headers = {"Mcp-Session-Id": id}
        posted = post(call("introduce", version=None), headers, environ_overrides=THREADED)
        return json.loads(text_of(posted.last()["result"]))

    return seen_with


def contents(id):
    return json.loads(urlsafe_b64decode(id.removeprefix("v1.") + "=="))


def id_of(value):
    return "v1." + urlsafe_b64encode(json.dumps(value).encode()).decode()


def test_v1_id_still_opens(seen_with):
    assert seen_with(V1) == [
        "2025-06-18",
        {"name": "Zoë's host", "version": "4.2"},
        {"elicitation": {}, "roots": {"listChanged": True}},
    ]


def test_id_is_still_written_as_v1_for_the_workers_not_yet_upgraded(post):
    stored = contents(V1)
    hello = initialize(stored["revision"], stored["capabilities"])
    hello["params"]["clientInfo"] = stored["client"]
    minted = post(hello).headers["Mcp-Session-Id"]
    assert minted.startswith("v1.")
    assert {**contents(minted), "nonce": stored["nonce"]} == stored


def test_id_with_a_field_from_a_later_release_opens(seen_with):
    assert seen_with(id_of({**contents(V1), "later": 1})) == seen_with(V1)


def test_each_handshake_gets_an_id_of_its_own(post):
    first = post(initialize()).headers["Mcp-Session-Id"]
    second = post(initialize(), {"Mcp-Session-Id": first}).headers["Mcp-Session-Id"]
    assert contents(first)["nonce"] != contents(second)["nonce"]


@pytest.mark.parametrize(
    "message", [request("ping", version=None), request("tools/list"), request("server/discover")]
)
def test_only_initialize_mints_an_id(post, message):
    for headers in ({}, {"Mcp-Session-Id": V1}):
        posted = post(message, headers)
        assert (posted.status, posted.headers.get("Mcp-Session-Id")) == (200, None)


STALE = {
    "of another server": "1868a90c-4f2e-4c1b-9a53-0d6f1e2b7c44",
    "empty": "",
    "tag alone": "v1.",
    "later format": "v2." + V1[3:],
    "cut short": V1[:-9],
    "not base64": "v1.é!",
    "not text": "v1.__79_A",
    "not an object": id_of([1]),
    "short nonce": id_of({**contents(V1), "nonce": "1"}),
    "wrong type": id_of({**contents(V1), "capabilities": []}),
    "deep": "v1." + urlsafe_b64encode(b"[" * 1500 + b"]" * 1500).decode(),
    "too long": id_of({**contents(V1), "client": {"name": "x" * 4000}}),
}


@pytest.mark.parametrize("id", STALE.values(), ids=STALE)
def test_stale_id_is_served_as_none(seen_with, id):
    assert seen_with(id) == ["2025-03-26", None, {}]


def test_id_fits_a_header_whatever_the_client_says(post, seen_with):
    wordy = {"form": {"note": "x" * 9000}}
    nearly = {"x" * 285: {}}
    crowded = {f"feature{number}": {} for number in range(900)}
    capabilities = {"elicitation": wordy, "sampling": crowded, "unknown": wordy}
    capabilities.update(roots=nearly, extensions=nearly, experimental=nearly)
    hello = initialize(LEGACY, capabilities)
    hello["params"]["clientInfo"] = {"name": "\r\n\0" * 999, "version": "\x01😀" * 999}
    id = post(hello).headers["Mcp-Session-Id"]
    assert re.fullmatch(r"[!-~]{1,3400}", id)
    _, client, kept = seen_with(id)
    assert client["name"] == ("\r\n\0" * 22)[:64]
    assert (kept["elicitation"], kept["sampling"], kept["roots"]) == ({"form": {}}, {}, nearly)
