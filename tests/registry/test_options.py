import inspect
from dataclasses import dataclass

import pytest
from flask import Flask, request

from mcpflask import MCP, Module, ProtocolError
from mcpflask.registry.options import FolderOptions, Options


def parameters(method):
    return set(inspect.signature(method).parameters) - {"self", "endpoint"}


def test_the_decorators_parameters_are_the_fields_that_are_packed():
    decorators = (MCP.tool, MCP.expose, MCP.prompt, MCP.resource, MCP.event)
    assert set().union(*map(parameters, decorators)) == set(Options.__struct_fields__)


def test_folder_is_typed_with_every_option_of_resource():
    assert set(FolderOptions.__annotations__) == parameters(MCP.resource) - {"uri"}


def test_tool_keeps_its_options_frozen():
    mcp = MCP()
    mcp.tool(name="count", read_only=True)(lambda: 1)
    options = mcp._catalog.tools["count"].options
    assert (options.name, options.read_only) == ("count", True)
    with pytest.raises(AttributeError, match="immutable"):
        options.read_only = False


def test_misspelt_option_is_refused_by_name():
    with pytest.raises(TypeError, match=r"tool\(\) got an unexpected keyword argument 'readonly'"):
        MCP().tool(readonly=True)(lambda: 1)


@dataclass
class Search:
    text: str


def test_servers_default_reaches_a_modules_tools_on_that_server_alone():
    app = Flask("shop")
    app.add_url_rule("/search", "search", lambda: request.args["text"])
    lenient, strict = MCP(app), MCP(app, path="/strict")
    lenient._tool_defaults["unknown"] = "exclude"
    module = Module("shop", prefix="shop_")
    module.tool(name="early")(lambda text: text)
    module.tool(name="own", unknown="raise")(lambda text: text)
    module.expose("search", input=Search)
    lenient.register(module)
    strict.register(module)
    module.tool(name="late")(lambda text: text)

    def refusing(mcp):
        client = mcp.test_client()
        names = ("early", "own", "search", "late")
        return [one for one in names if client.call(f"shop_{one}", {"text": "a", "b": 1}).is_error]

    assert refusing(lenient) == ["own"]
    assert refusing(strict) == ["early", "own", "search", "late"]


def test_servers_default_for_unknown_keys_covers_prompts():
    mcp = MCP(Flask("shop"), unknown="exclude")
    module = Module("shop")
    module.prompt(name="lenient")(lambda text: text)
    mcp.register(module)
    mcp.prompt(name="strict", unknown="raise")(lambda text: text)
    client, sent = mcp.test_client(), {"text": "a", "b": "1"}
    result = client.request("prompts/get", {"name": "lenient", "arguments": sent})
    assert result["messages"][0]["content"]["text"] == "a"
    with pytest.raises(ProtocolError, match="'b' is unknown"):
        client.request("prompts/get", {"name": "strict", "arguments": sent})
