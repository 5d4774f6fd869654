"""Which revision a client gets, with a handshake and without."""

import pytest
from flask import Flask
from hosts import Posted
from protocol import LEGACY, MODERN, call, initialize, notification, request, text_of

from mcpflask import MCP, current_call

OLDER = [LEGACY, "2025-06-18", "2025-03-26", "2024-11-05"]
WHICH = call("which", version=None)


@pytest.fixture(autouse=True)
def tools(mcp):
    @mcp.tool
    def which() -> str:
        return current_call.protocol_version

    @mcp.tool
    def introduce():
        return [current_call.client, current_call.capabilities]


def session_of(post, revision):
    return {"Mcp-Session-Id": post(initialize(revision)).headers["Mcp-Session-Id"]}


@pytest.mark.parametrize("revision", OLDER)
def test_initialize_echoes_each_older_revision(once, revision):
    result = once(initialize(revision))["result"]
    assert result["protocolVersion"] == revision
    assert result["serverInfo"] == {"name": "shop", "version": "1.2.3"}


@pytest.mark.parametrize("wanted", [MODERN, "2024-10-07", "2099-01-01", "", None, 7, [], {}])
def test_any_other_wish_gets_the_newest_revision_with_a_handshake(once, wanted):
    assert once(initialize(wanted))["result"]["protocolVersion"] == LEGACY


def test_revision_that_is_configured_away_is_not_agreed_to(app, once):
    app.config["MCP_PROTOCOL_VERSIONS"] = [MODERN, "2025-06-18"]
    assert once(initialize(LEGACY))["result"]["protocolVersion"] == "2025-06-18"


@pytest.mark.parametrize("revision", OLDER)
def test_handler_sees_the_agreed_revision(make_host, transport, revision):
    assert make_host(transport, revision).text("which") == revision


def test_handler_sees_what_the_client_said_in_initialize(old):
    old.capabilities = {"sampling": {}, "extensions": {"org.example/ui": {"kinds": ["html"]}}}
    seen = old.call("introduce")["structuredContent"]["result"]
    assert seen == [{"name": "tests", "version": "1"}, old.capabilities]


@pytest.mark.parametrize(
    "params", [{}, {"capabilities": [], "clientInfo": "me"}, {"capabilities": {"roots": True}}]
)
def test_sloppy_initialize_is_served(once, params):
    assert once(request("initialize", params, version=None))["result"]["protocolVersion"] == LEGACY


@pytest.mark.parametrize(
    ("revision", "about", "completions"),
    [
        (LEGACY, {"name", "version", "title", "icons"}, True),
        ("2025-06-18", {"name", "version", "title"}, True),
        ("2025-03-26", {"name", "version"}, True),
        ("2024-11-05", {"name", "version"}, False),
    ],
)
def test_server_introduces_itself_in_the_revisions_terms(revision, about, completions):
    app = Flask("inn")
    MCP(app, title="Inn", instructions="Knock.", icons=[{"src": "https://example.org/inn.png"}])
    result = Posted(app, initialize(revision)).last()["result"]
    assert set(result) == {"protocolVersion", "capabilities", "serverInfo", "instructions"}
    assert (set(result["serverInfo"]), result["instructions"]) == (about, "Knock.")
    assert ("completions" in result["capabilities"]) is completions


def test_one_pipe_takes_discover_then_initialize_then_both_eras(pipe):
    with pipe() as client:
        assert client.ask(request("server/discover"))["result"]["supportedVersions"][0] == MODERN
        assert client.ask(initialize("2025-06-18"))["result"]["protocolVersion"] == "2025-06-18"
        client.send(notification("notifications/initialized"))
        assert text_of(client.ask(WHICH)["result"]) == "2025-06-18"
        assert text_of(client.ask(call("which"))["result"]) == MODERN


def test_call_written_before_the_handshake_is_answered_has_its_session(pipe):
    with pipe() as client:
        client.send(initialize("2025-06-18"))
        client.send(WHICH)
        assert client.next()["id"] == 0
        assert text_of(client.next()["result"]) == "2025-06-18"


def test_initialized_notification_is_accepted(post):
    posted = post(notification("notifications/initialized"), session_of(post, LEGACY))
    assert (posted.status, posted.response.data) == (202, b"")


def test_request_with_no_handshake_and_no_header_is_of_the_last_revision_without_one(once):
    assert text_of(once(WHICH)["result"]) == "2025-03-26"


def test_version_header_needs_no_session(post):
    assert text_of(post(WHICH, {"MCP-Protocol-Version": LEGACY}).last()["result"]) == LEGACY


def test_session_stands_in_for_a_missing_header_and_yields_to_one(post):
    session = session_of(post, "2025-06-18")
    assert text_of(post(WHICH, session).last()["result"]) == "2025-06-18"
    stated = {**session, "MCP-Protocol-Version": LEGACY}
    assert text_of(post(WHICH, stated).last()["result"]) == LEGACY


def test_session_of_a_revision_since_configured_away_does_not_bring_it_back(app, post):
    earlier = Flask("shop")
    MCP(earlier)
    session = {
        "Mcp-Session-Id": Posted(earlier, initialize("2024-11-05")).headers["Mcp-Session-Id"]
    }
    app.config["MCP_PROTOCOL_VERSIONS"] = [MODERN, LEGACY]
    assert text_of(post(WHICH, session).last()["result"]) == LEGACY


@pytest.mark.parametrize("header", ["2024-10-07", "2099-01-01", "latest"])
def test_unknown_version_header_gets_400_and_the_known_versions(post, header):
    posted = post(WHICH, {"MCP-Protocol-Version": header})
    error = posted.last()["error"]
    assert (posted.status, error["code"]) == (400, -32022)
    assert error["data"] == {"supported": [MODERN, *OLDER], "requested": header}


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_session_has_no_stream_to_get_and_cannot_be_deleted(post, method):
    session = session_of(post, LEGACY)
    assert post(b"", session, method=method).status == 405
    assert text_of(post(WHICH, session).last()["result"]) == LEGACY


def test_batch_is_refused_with_the_reason(once):
    error = once([WHICH, WHICH])["error"]
    assert error["code"] == -32600
    assert "batches are not supported" in error["message"]


def test_handshake_and_ordinary_calls_create_no_bus(app, post, tmp_path):
    del app.config["MCP_BUS_URL"]
    session = session_of(post, LEGACY)
    assert post(notification("notifications/initialized"), session).status == 202
    assert post(WHICH, session).status == 200
    assert list(tmp_path.rglob("*.sqlite3")) == []
