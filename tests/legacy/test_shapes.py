"""What each revision is sent. The harness also holds every message to that revision's schema."""

import json
from dataclasses import dataclass

import pytest
from jsonschema.validators import validator_for
from protocol import LEGACY, MODERN, call, request, text_of

from mcpflask import Audio, Embedded, Identity, Image, Link, Progress, ProtocolError, Result, Text

JUNE, MARCH, FIRST = "2025-06-18", "2025-03-26", "2024-11-05"
LABELS = {"title": "Fine", "icons": [{"src": "https://example.org/i.png"}], "meta": {"a/b": 1}}
# The revision that brought each of LABELS.
BROUGHT = {"title": JUNE, "_meta": JUNE, "icons": LEGACY}


@pytest.fixture(params=[LEGACY, JUNE, MARCH, FIRST])
def revision(request):
    return request.param


@pytest.fixture
def client(make_host, transport, revision):
    return make_host(transport, revision)


@dataclass
class Tree:
    branches: "list[Tree]"


def only_tool(client):
    (tool,) = client.result("tools/list")["tools"]
    return tool


def test_results_have_no_modern_fields(app, mcp, client):
    app.config["MCP_LIST_TTL"] = 60
    mcp.tool(name="sell")(lambda: "Sold.")
    mcp.prompt(name="greet")(lambda: "Hello.")
    mcp.resource("shop://hours", name="hours", ttl=60)(lambda: "9 to 5")
    completion = {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "who"}}
    for method, params, field in [
        ("tools/list", {}, "tools"),
        ("prompts/list", {}, "prompts"),
        ("resources/list", {}, "resources"),
        ("resources/templates/list", {}, "resourceTemplates"),
        ("tools/call", {"name": "sell"}, "content"),
        ("prompts/get", {"name": "greet"}, "messages"),
        ("resources/read", {"uri": "shop://hours"}, "contents"),
        ("completion/complete", completion, "completion"),
    ]:
        assert set(client.result(method, params)) == {field}


def test_lists_have_the_labels_of_their_revision(mcp, client, revision):
    titled = {"type": "object", "properties": {"who": {"type": "string", "title": "Who"}}}
    mcp.tool(name="sell", **LABELS)(lambda: None)
    mcp.prompt(name="greet", input=titled, **LABELS)(lambda **who: "Hello.")
    mcp.resource("shop://hours", name="hours", **LABELS)(lambda: "")
    mcp.resource("shop://{item}", name="item", **LABELS)(lambda item: "")
    expected = {label for label, since in BROUGHT.items() if revision >= since}
    for method in ("tools/list", "resources/list", "resources/templates/list", "prompts/list"):
        ((entry,),) = client.result(method).values()
        assert entry.keys() & BROUGHT == expected
    assert ("title" in entry["arguments"][0]) is ("title" in expected)


def test_tool_hints_and_title_go_where_the_revision_has_them(mcp, client, revision):
    mcp.tool(name="look", title="Look", read_only=True)(lambda: None)
    expected = {FIRST: None, MARCH: {"title": "Look", "readOnlyHint": True}}
    assert only_tool(client).get("annotations") == expected.get(revision, {"readOnlyHint": True})


def test_pages_follow_one_another(app, mcp, client):
    app.config["MCP_PAGE_SIZE"] = 1
    for name in "ab":
        mcp.tool(name=name)(lambda: None)
    second = client.result("tools/list", {"cursor": client.result("tools/list")["nextCursor"]})
    assert ([tool["name"] for tool in second["tools"]], list(second)) == (["b"], ["tools"])


NESTED = {"type": "array", "items": {"anyOf": [{"type": "integer"}, {"$ref": "#"}]}}
DRAFT_7 = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "array",
    "items": {"$ref": "#/definitions/size"},
    "definitions": {"size": {"type": "integer"}},
}
# What a tool declares, a value of that shape, and one that is not.
NO_OBJECTS = {
    "list": (list[int], [1, 2], ["x"]),
    "number": (int, 0, "x"),
    "boolean": (bool, False, 1),
    "null": (Tree | None, None, 1),
    "object that might be null": (Tree | None, {"branches": []}, {"branches": 1}),
    "definitions": (list[Tree], [{"branches": [{"branches": []}]}], [{"branches": [1]}]),
    "reference to the root": (NESTED, [1, [2, [3]]], [{"result": []}]),
    "draft 7": (DRAFT_7, [1], ["x"]),
}


@pytest.mark.parametrize("revision", [LEGACY, JUNE])
@pytest.mark.parametrize(("output", "value", "wrong"), NO_OBJECTS.values(), ids=NO_OBJECTS)
def test_data_that_is_no_object_is_wrapped_with_its_schema(mcp, client, output, value, wrong):
    mcp.tool(name="get", output=output)(lambda: value)
    schema = only_tool(client)["outputSchema"]
    result = client.call("get")
    assert (schema["type"], result["structuredContent"]) == ("object", {"result": value})
    assert json.loads(text_of(result)) == value
    fits = validator_for(schema)(schema).is_valid
    assert (fits({"result": value}), fits({"result": wrong}), fits({})) == (True, False, False)


def test_schema_that_says_nothing_is_wrapped_too(mcp, old):
    mcp.tool(name="get", output={})(lambda: {"a": 1})
    assert only_tool(old)["outputSchema"]["properties"] == {"result": {}}
    assert old.call("get")["structuredContent"] == {"result": {"a": 1}}


@pytest.mark.parametrize(
    ("value", "sent"),
    [({"result": 1}, {"result": 1}), ([{}], {"result": [{}]}), (2, {"result": 2})],
)
def test_data_with_no_schema_is_wrapped_unless_it_is_an_object(mcp, old, value, sent):
    mcp.tool(name="get")(lambda: value)
    assert old.call("get")["structuredContent"] == sent


def test_object_is_sent_as_it_is_where_the_revision_has_data(mcp, client, revision):
    mcp.tool(name="get", output=Tree)(lambda: Tree([Tree([])]))
    data = {"branches": [{"branches": []}]}
    tool, result = only_tool(client), client.call("get")
    assert json.loads(text_of(result)) == data
    if revision >= JUNE:
        assert list(tool["outputSchema"]["properties"]) == ["branches"]
        assert result["structuredContent"] == data
    else:
        assert ("outputSchema" in tool, list(result)) == (False, ["content"])


def test_wrapping_leaves_a_modern_clients_schema_alone(mcp, make_host):
    mcp.tool(name="get", output=NESTED)(lambda: [1])
    old, modern = make_host("http", LEGACY), make_host("http", MODERN)
    assert only_tool(old) == only_tool(old)
    assert only_tool(modern)["outputSchema"] == NESTED
    assert modern.call("get")["structuredContent"] == [1]


def test_property_that_is_true_or_false_becomes_an_object(mcp, old):
    schema = {"type": "object", "properties": {"anything": True, "never": False}}
    mcp.tool(name="get", input=schema, output=schema)(lambda **values: {})
    tool = only_tool(old)
    for key in ("inputSchema", "outputSchema"):
        assert tool[key]["properties"] == {"anything": {}, "never": {"not": {}}}


def test_error_result_keeps_its_flag_and_its_meta(mcp, client):
    mcp.tool(name="fail")(lambda: Result("No.", is_error=True, meta={"a/b": 1}))
    content = [{"type": "text", "text": "No."}]
    assert client.call("fail") == {"content": content, "isError": True, "_meta": {"a/b": 1}}


def test_text_stands_in_for_blocks_that_the_revision_lacks(mcp, client, revision):
    blocks = [
        Text("Here.", annotations={"priority": 1}, meta={"a/b": 1}),
        Image(b"GIF8"),
        Embedded("shop://hours", "9 to 5"),
        Audio(b"OggS"),
        Link("shop://map", "map"),
    ]
    mcp.tool(name="show")(lambda: blocks)
    mcp.prompt(name="show")(lambda: blocks)
    content = client.call("show")["content"]
    messages = client.result("prompts/get", {"name": "show"})["messages"]
    assert [message["content"] for message in messages] == content

    text, image, embedded, sound, link = content
    assert (text["annotations"], "_meta" in text) == ({"priority": 1}, revision >= JUNE)
    assert (image["type"], embedded["type"]) == ("image", "resource")
    if revision >= MARCH:
        assert sound["type"] == "audio"
    else:
        assert sound["text"] == "A sound (audio/ogg) that this client cannot take."
    if revision >= JUNE:
        assert link == {"type": "resource_link", "uri": "shop://map", "name": "map"}
    else:
        assert link == {"type": "text", "text": "Resource map: shop://map"}


def test_progress_arrives_under_the_clients_token(mcp, client):
    @mcp.tool
    def work():
        yield Progress(1, total=2)

    client.call("work", meta={"progressToken": "t"})
    heard = [message["params"] for message in client.heard]
    assert heard == [{"progressToken": "t", "progress": 1, "total": 2}]


def test_extensions_result_is_not_reshaped(mcp, client):
    result = {"title": "x", "mode": "y", "icons": [], "ttlMs": 5}
    mcp.method("example/state")(lambda params: result)
    assert client.result("example/state") == result


@pytest.mark.parametrize("uri", ["shop://nowhere", "item://7"])
def test_missing_resource_has_the_old_code(mcp, client, uri):
    mcp.resource("item://{id}", name="item")(lambda id: None)
    error = client.error("resources/read", {"uri": uri})
    assert (error["code"], error["data"]) == (-32002, {"uri": uri})


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (call("missing", version=None), -32602),
        (call("refuse", version=None), 42),
        (request("no/such", version=None), -32601),
        (request("resources/read", {"uri": "shop://nowhere"}, version=None), -32002),
    ],
)
def test_errors_come_with_200_because_404_would_end_the_session(mcp, post, message, code):
    @mcp.tool
    def refuse():
        raise ProtocolError(42, "No.")

    posted = post(message, {"MCP-Protocol-Version": LEGACY})
    assert (posted.status, posted.last()["error"]["code"]) == (200, code)


@pytest.mark.parametrize(("token", "status"), [(None, 401), ("Bearer ann", 403)])
def test_challenges_keep_their_status(mcp, post, token, status):
    mcp.authenticate(lambda token: token and Identity(token))
    mcp.tool(name="audit", scopes="books")(lambda: None)
    posted = post(call("audit", version=None), {"Authorization": token})
    assert posted.status == status
    assert posted.headers["WWW-Authenticate"].startswith("Bearer")
