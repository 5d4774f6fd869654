from dataclasses import dataclass
from typing import Annotated

import pytest

from mcpflask import MCP, Form, Header, Identity, confirm

CLEAN = "Errors: 0. Warnings: 0.\n"


@pytest.fixture(autouse=True)
def configured(app):
    app.config["MCP_RATE_LIMIT"] = "100/minute"


@pytest.fixture
def sound(mcp):
    """A server with nothing to report, which each test then spoils in one way."""
    mcp.authenticate(lambda token: Identity("ada"))
    return mcp


@pytest.fixture
def reports(flask_mcp):
    def reports(level, *words):
        done = flask_mcp("check")
        [finding, _] = done.stdout.splitlines()
        assert finding.startswith(f"{level}: ") and all(word in finding for word in words)
        assert done.exit_code == (level == "error")
        assert flask_mcp("check", "--strict").exit_code == 1

    return reports


def test_a_sound_server_passes_even_a_strict_check(sound, flask_mcp):
    @sound.tool(scopes="read")
    def search(query: str, weights: dict[str, float], tags: list[str] | None = None):
        """Search."""

    done = flask_mcp("check", "--strict")
    assert (done.exit_code, done.stdout) == (0, CLEAN)


@pytest.mark.parametrize(
    ("config", "level", "fix"),
    [
        ({"SECRET_KEY": "dev"}, "warning", "token_hex"),
        ({"MCP_RATE_LIMIT": None}, "warning", "Set MCP_RATE_LIMIT"),
        ({"MCP_SUBSCRIPTIONS": True}, "warning", "Unset MCP_BUS_URL"),
        ({"MCP_ALLOWED_ORIGIN": "x"}, "warning", "Did you mean MCP_ALLOWED_ORIGINS?"),
        ({"DEBUG": True}, "warning", "Debug mode"),
    ],
)
def test_a_setting_that_will_hurt(app, sound, reports, config, level, fix):
    app.config.update(config)
    with app.app_context():
        reports(level, fix)


def test_no_authentication(reports):
    reports("warning", "No authentication", "@mcp.authenticate")


def test_oauth_counts_as_authentication(app, flask_mcp):
    app.config["MCP_OAUTH_ISSUER"] = app.config["MCP_OAUTH_RESOURCE"] = "https://example.org"
    assert flask_mcp("check").stdout == CLEAN


@pytest.mark.parametrize("key", ["MCP_OAUTH_ISSUER", "MCP_OAUTH_RESOURCE"])
def test_oauth_without_tls_beyond_loopback(app, reports, key):
    app.config["MCP_OAUTH_ISSUER"] = app.config["MCP_OAUTH_RESOURCE"] = "http://localhost:9000"
    app.config[key] = "http://example.org"
    reports("error", key, "https")


def test_scopes_that_nobody_can_have(mcp, flask_mcp):
    mcp.tool(name="write", description="Write.", scopes="write")(lambda: None)
    done = flask_mcp("check")
    assert done.exit_code == 1 and "error: Tool 'write' needs scopes" in done.stdout


def test_a_limit_on_every_tool_counts_as_a_rate_limit(app, sound, flask_mcp):
    app.config["MCP_RATE_LIMIT"] = None
    sound.tool(name="a", description="A.", rate_limit="1/second")(lambda: None)
    assert flask_mcp("check").stdout == CLEAN


@pytest.mark.parametrize("kind", ["tool", "prompt"])
def test_no_description(sound, reports, kind):
    getattr(sound, kind)(name="silent")(lambda: None)
    reports("warning", "'silent'", "docstring")


@pytest.mark.parametrize("name", ["shop.search", "x" * 65])
def test_a_name_that_hosts_reject(sound, reports, name):
    with pytest.warns(UserWarning):
        sound.tool(name=name, description="Search.")(lambda: None)
    reports("error", name)


@pytest.mark.parametrize(
    ("schema", "level", "cause"),
    [
        ({"anyOf": [{"required": ["a"]}]}, "error", "anyOf at the root"),
        ({"properties": {"a b": {"type": "string"}}}, "error", "'a b'"),
        ({"properties": {"tags": {"type": "array"}}}, "error", "'tags' is an array without items"),
        ({"properties": {"more": {"type": "object"}}}, "warning", "'more' is an object"),
        ({"properties": {"size": {"enum": [1]}}}, "warning", "'size' is an enum without a type"),
    ],
)
def test_a_schema_that_hosts_reject(sound, reports, schema, level, cause):
    shape = {"type": "object", "properties": {}, **schema}
    sound.tool(name="odd", description="Odd.", input=shape)(lambda **arguments: None)
    reports(level, "'odd'", cause)


@dataclass
class Node:
    children: "list[Node]"


def test_a_recursive_type(sound, reports):
    @sound.tool(description="Walk.")
    def walk(tree: Node): ...

    reports("warning", "$ref")


def mirror(mcp, parameter, header):
    field = {"type": "string", "x-mcp-header": header}
    shape = {"type": "object", "properties": {parameter: field}}
    mcp.tool(name="log_in", description="Log in.", input=shape)(lambda **arguments: None)


@pytest.mark.parametrize("name", ["password", "api_key", "accessToken", "client_secret", "userPin"])
def test_a_secret_looking_parameter_that_is_mirrored(sound, reports, name):
    mirror(sound, name, "Value")
    reports("error", name, "Mcp-Param-Value")


def test_a_secret_looking_header(sound, reports):
    @sound.tool(description="Log in.")
    def log_in(value: Annotated[str, Header("Api-Key")]): ...

    reports("error", "looks secret")


@pytest.mark.parametrize("name", ["region", "max_tokens", "author", "shipping", "secretary"])
def test_a_harmless_parameter_may_be_mirrored(sound, flask_mcp, name):
    mirror(sound, name, "Value")
    assert flask_mcp("check").stdout == CLEAN


def test_an_exposed_view_that_never_came(sound, reports):
    sound.expose("orders.show")
    reports("error", "no endpoint", "orders.show")


def test_a_server_that_never_asks_needs_no_secret_key(app, sound, flask_mcp):
    app.secret_key = None
    sound.tool(name="add", description="Add.")(lambda: 3)
    assert flask_mcp("check").stdout == CLEAN


@pytest.mark.parametrize(
    ("options", "function"),
    [({}, lambda: confirm("Sure?")), ({"requires": [Form]}, lambda: 1)],
)
def test_a_tool_that_asks_needs_a_secret_key(app, sound, reports, options, function):
    app.secret_key = None
    sound.tool(name="purge", description="Purge.", **options)(function)
    reports("error", "'purge'", "Set SECRET_KEY")


def check_of(app, **options):
    """Make the app's server, and return it with a function that gives the report of `check`."""
    runner = app.test_cli_runner()
    return MCP(app, anonymous=True, **options), lambda: runner.invoke(args=["mcp", "check"]).stdout


def test_names_that_are_too_long_together(app):
    mcp, check = check_of(app, name="s" * 20)
    mcp.tool(name="a" * 40, description="A.")(lambda: None)
    assert check() == CLEAN
    mcp.tool(name="b" * 41, description="B.")(lambda: None)
    assert "b" * 41 + "': with the server's, its name is over 60" in check()


@pytest.mark.parametrize(("length", "warnings"), [(2048, 0), (2049, 2)])
def test_texts_that_hosts_cut(app, length, warnings):
    mcp, check = check_of(app, instructions="i" * length)
    mcp.tool(name="a", description="d" * length)(lambda: None)
    assert check().count("over 2,048 characters") == warnings


def test_more_tools_than_hosts_send(app):
    mcp, check = check_of(app)
    for number in range(128):
        mcp.tool(name=f"t{number}", description="T.")(lambda: None)
    assert check() == CLEAN
    mcp.tool(name="last", description="T.")(lambda: None)
    assert "129 tools are listed" in check() and "search=True" in check()


@pytest.mark.parametrize("option", ["input", "output"])
def test_pattern_of_a_raw_schema_that_is_not_listed(sound, reports, option):
    schema = {"type": "object", "properties": {"code": {"type": "string", "pattern": r"a\-b"}}}
    sound.tool(name="book", description="Book.", **{option: schema})(lambda **all: all)
    reports("error", rf"JavaScript rejects the pattern a\-b in {option}=")


@pytest.mark.slow
def test_commands_import_neither_pytest_nor_a_feature_that_the_app_does_not_use(run, tmp_path):
    (tmp_path / "app.py").write_text(
        "import atexit, sys, flask, mcpflask\n"
        "app = flask.Flask('shop')\n"
        "mcpflask.MCP(app).tool(lambda: 1, name='one', description='One.')\n"
        "unused = {'pytest', 'mcpflask.apps', 'mcpflask.tasks'}\n"
        "atexit.register(lambda: print(sorted(unused & sys.modules.keys())))\n"
    )
    for command in (["check"], ["call", "one"]):
        assert run(*command).stdout.endswith("\n[]\n")
