"""Mixing the eras gets a request past no check, and a strict server has only one era."""

from typing import Annotated

import pytest
from protocol import LEGACY, MODERN, PREFIX, call, initialize, notification, request, text_of

from mcpflask import Form, Header, ask, confirm

VERSION = "MCP-Protocol-Version"
EU = {"region": "eu"}
OLD, NEW = call("wipe", EU, version=None), call("wipe", EU)
MIRRORS = {"Mcp-Method": "tools/call", "Mcp-Name": "wipe", "Mcp-Param-Region": "eu"}
NO_MIRRORS = dict.fromkeys(MIRRORS)


@pytest.fixture(autouse=True)
def wiped(mcp):
    wiped = []

    @mcp.tool
    def wipe(region: Annotated[str, Header("Region")]):
        wiped.append(region)

    return wiped


@pytest.fixture
def session(post):
    return {"Mcp-Session-Id": post(initialize()).headers["Mcp-Session-Id"]}


def refusal(posted):
    return posted.status, posted.last()["error"]["code"]


@pytest.mark.parametrize("headers", [{}, MIRRORS])
def test_old_client_may_send_true_mirrors_or_none(post, wiped, headers):
    assert post(OLD, {VERSION: LEGACY, **headers}).status == 200
    assert wiped == ["eu"]


@pytest.mark.parametrize("version", [LEGACY, "2025-03-26", None])
@pytest.mark.parametrize(
    "lie",
    [
        {"Mcp-Method": "tools/list"},
        {"Mcp-Name": "look"},
        {"Mcp-Name": ""},
        {"Mcp-Param-Region": "us"},
        {"Mcp-Param-Region": "=?base64?dXM=?="},
    ],
    ids=str,
)
def test_mirror_that_lies_is_refused_in_the_old_era_too(post, session, wiped, version, lie):
    assert refusal(post(OLD, {**session, VERSION: version, **lie})) == (400, -32020)
    assert wiped == []


def with_meta(**meta):
    return call("wipe", EU, version=None, meta={PREFIX + key: meta[key] for key in meta})


MIXES = {
    "modern body, old header": (NEW, {**MIRRORS, VERSION: LEGACY}, -32020),
    "modern body, no header": (NEW, {**MIRRORS, VERSION: None}, -32020),
    "modern body, no mirrors": (NEW, NO_MIRRORS, -32020),
    "modern body, no parameter mirror": (NEW, {}, -32020),
    "modern header, old body": (OLD, {**MIRRORS, VERSION: MODERN}, -32602),
    "padded modern header, old body": (OLD, {**MIRRORS, VERSION: f" {MODERN}\t"}, -32602),
    "modern header, old body, no mirrors": (OLD, {VERSION: MODERN}, -32020),
    "modern header, old _meta": (call("wipe", EU, version=LEGACY), {VERSION: MODERN}, -32020),
    "two old versions": (call("wipe", EU, version=LEGACY), {VERSION: "2025-06-18"}, -32020),
    "both headers": (OLD, {VERSION: f"{MODERN},{LEGACY}"}, -32022),
    "both headers, old first": (OLD, {VERSION: f"{LEGACY},{MODERN}"}, -32022),
    "half an envelope": (with_meta(clientCapabilities={}), {VERSION: LEGACY}, -32020),
    "null version": (with_meta(protocolVersion=None), {VERSION: LEGACY}, -32020),
}


@pytest.mark.parametrize(("message", "headers", "code"), MIXES.values(), ids=MIXES)
def test_mixed_request_never_reaches_the_tool(post, session, wiped, message, headers, code):
    assert refusal(post(message, {**session, **headers})) == (400, code)
    assert wiped == []


@pytest.mark.parametrize(
    "message",
    [
        notification("notifications/cancelled", {"requestId": 1}),
        {"jsonrpc": "2.0", "id": "question", "result": {}},
        initialize(),
    ],
)
def test_other_messages_cannot_pass_for_a_harmless_method(post, session, message):
    assert refusal(post(message, {**session, "Mcp-Method": "tools/list"})) == (400, -32020)


def test_session_lends_a_modern_request_no_capability(mcp, post, session):
    mcp.tool(name="sure")(lambda: confirm("Sure?"))
    assert refusal(post(call("sure", capabilities={}), session)) == (400, -32021)


def test_old_request_cannot_bring_its_own_answers(mcp, post):
    form = Form("Sure?", {"properties": {}}, key="sure", stateless=True)
    mcp.tool(name="sure")(lambda: ask(form) or "Done.")
    state = post(call("sure")).last()["result"]["requestState"]
    answers = {"sure": {"action": "accept", "content": {}}}
    params = {"name": "sure", "requestState": state, "inputResponses": answers}
    assert text_of(post(request("tools/call", params)).last()["result"]) == "Done."
    result = post(request("tools/call", params, version=None)).last()["result"]
    assert result["isError"]
    assert "asks a question" in text_of(result)


def test_server_of_the_old_era_alone_tells_a_modern_client_what_it_speaks(app, once):
    app.config["MCP_PROTOCOL_VERSIONS"] = [LEGACY]
    error = once(request("server/discover"))["error"]
    assert (error["code"], error["data"]["supported"]) == (-32022, [LEGACY])


class TestStrictServer:
    @pytest.fixture(autouse=True)
    def strict(self, app):
        app.config["MCP_PROTOCOL_VERSIONS"] = [MODERN]

    @pytest.mark.parametrize("revision", [LEGACY, "2024-11-05", MODERN])
    def test_tells_a_handshake_what_it_speaks(self, once, revision):
        error = once(initialize(revision))["error"]
        assert error["code"] == -32022
        assert error["data"] == {"supported": [MODERN], "requested": revision}
        assert f"This server speaks {MODERN}." in error["message"]

    def test_mints_no_session_id(self, post):
        posted = post(initialize())
        assert (posted.status, posted.headers.get("Mcp-Session-Id")) == (400, None)

    def test_tells_a_client_in_mid_session_what_it_speaks(self, post, wiped):
        posted = post(OLD, {VERSION: LEGACY})
        assert (posted.status, posted.last()["error"]["data"]["supported"]) == (400, [MODERN])
        assert wiped == []

    @pytest.mark.parametrize("message", [OLD, call("wipe", EU, version=LEGACY)])
    @pytest.mark.parametrize("headers", [NO_MIRRORS, MIRRORS, {**MIRRORS, VERSION: LEGACY}])
    def test_serves_no_old_call_over_http(self, post, wiped, message, headers):
        assert (post(message, headers).status, wiped) == (400, [])

    @pytest.mark.parametrize("message", [OLD, request("ping", version=None)])
    def test_serves_no_old_call_on_a_pipe(self, pipe, wiped, message):
        with pipe() as client:
            client.ask(initialize())
            assert (client.ask(message)["error"]["code"], wiped) == (-32602, [])

    def test_takes_no_answers(self, post):
        answer = {"jsonrpc": "2.0", "id": "question", "result": {}}
        assert post(answer, {VERSION: LEGACY}).status == 400

    def test_serves_a_modern_client(self, post, wiped):
        assert (post(NEW, MIRRORS).status, wiped) == (200, ["eu"])
        assert post(request("server/discover")).last()["result"]["supportedVersions"] == [MODERN]
