"""Finding the app, as a user names it and as a host later starts it."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from protocol import body_of, call, text_of

from mcpflask import MCP
from mcpflask.cli.main import main

APP = """
from pathlib import Path
from flask import Flask
from mcpflask import MCP
print("Loading.")

def create_app(greeting="Hello"):
    app = Flask(__name__)
    mcp = MCP(app, name="shop")
    mcp.tool(name="greet")(lambda: f"{greeting}, {Path('name.txt').read_text()}")
    return app
"""
TWO_SERVERS = APP + 'app = create_app()\nMCP(app, name="office", path="/office")\n'


def write(folder, files):
    for name, text in {"name.txt": "Ada", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


PROJECTS = {
    "app.py, unnamed": ({"app.py": APP}, [], {}),
    "wsgi.py, unnamed": ({"wsgi.py": APP, "app.py": ""}, [], {}),
    "FLASK_APP": ({"shop.py": APP}, [], {"FLASK_APP": "shop"}),
    "a file in a folder": ({"my src é/shop.py": APP}, ["--app", "my src é/shop.py"], {}),
    "a package": ({"shop/__init__.py": APP}, ["-A", "shop"], {}),
    "a dotted name and a factory": (
        {"shop/__init__.py": "", "shop/web.py": APP.replace('="Hello"', "")},
        ["--app", "shop.web:create_app('Hello')"],
        {},
    ),
    "PYTHONPATH": ({"src/shop.py": APP}, ["--app", "shop"], {"PYTHONPATH": "src"}),
    "an unguarded run": ({"app.py": APP + "app = create_app()\napp.run(port=0)"}, [], {}),
}


def start_as_a_host(entry):
    """In another folder, and with next to no environment."""
    done = subprocess.run(
        [entry["command"], *entry["args"]],
        cwd=Path.cwd().anchor,
        env={"PATH": os.defpath, **entry.get("env", {})},
        input=body_of(call("greet")),
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    return text_of(json.loads(done.stdout)["result"])


@pytest.mark.slow
@pytest.mark.parametrize(("files", "words", "env"), PROJECTS.values(), ids=PROJECTS)
def test_the_entry_that_config_prints_starts_the_server_from_anywhere(
    run, tmp_path, files, words, env
):
    write(tmp_path, files)
    entry = json.loads(run(*words, "config", env=env).stdout)["mcpServers"]["shop"]
    assert Path(entry["command"]).is_absolute()
    assert entry["args"][entry["args"].index("--app") + 1].startswith(str(tmp_path))
    assert start_as_a_host(entry) == "Hello, Ada"


@pytest.mark.slow
def test_flask_mcp_config_prints_an_entry_for_the_chosen_server(run, tmp_path):
    write(tmp_path, {"shop.py": TWO_SERVERS.replace('print("Loading.")', "")})
    done = run("mcp", "config", "--server", "shop", module="flask", env={"FLASK_APP": "shop"})
    assert start_as_a_host(json.loads(done.stdout)["mcpServers"]["shop"]) == "Hello, Ada"


def test_config_leaves_a_place_for_the_token_and_never_prints_it(mcp, flask_mcp):
    def entry(*words):
        done = flask_mcp("config", *words, env={"MCP_TOKEN": "real", "PYTHONPATH": ""})
        return json.loads(done.stdout)["mcpServers"]["shop"]

    url = "https://example.org/mcp"
    assert entry("--url", url) == {"type": "http", "url": url}
    assert "env" not in entry()
    mcp.authenticate(lambda token: None)
    assert entry("--url", url)["headers"] == {"Authorization": "Bearer YOUR_TOKEN"}
    assert entry()["env"] == {"MCP_TOKEN": "YOUR_TOKEN"}


def test_config_gives_no_token_header_where_the_host_signs_in(app, mcp, flask_mcp):
    url = app.config["MCP_OAUTH_RESOURCE"] = "https://example.org/mcp"
    mcp.authenticate(lambda token: None)
    mcp.sign_in(lambda: None)
    done = flask_mcp("config", "--url", url)
    assert json.loads(done.stdout)["mcpServers"]["shop"] == {"type": "http", "url": url}


@pytest.mark.parametrize("choice", ["office", "/back"])
def test_one_of_several_servers_is_chosen_by_name_or_path(app, flask_mcp, choice):
    MCP(app, name="office", path="/back").tool(name="file")(lambda: "Filed.")
    assert flask_mcp("call", "file", "--server", choice).stdout == "Filed.\n"


MISTAKES = {
    "no app": (None, ["list"], "--app app.py"),
    "no such module": (None, ["--app", "shpo", "list"], "Could not import 'shpo'"),
    "no such name": (APP, ["--app", "app:make", "list"], "'make'"),
    "no such folder": (APP, ["--chdir", "nowhere", "list"], "does not exist"),
    "no mcp": ("import flask\napp = flask.Flask('shop')", ["check"], "MCP(app)"),
    "a bad setting": (TWO_SERVERS + "app.config['MCP_PAGE_SIZE'] = 0", ["list"], "MCP_PAGE_SIZE"),
    "two servers": (TWO_SERVERS, ["stdio"], "--server. The app has shop (/mcp), office (/office)"),
    "no such server": (APP, ["list", "--server", "office"], "The app has shop (/mcp)"),
    "no such option": (APP, ["list", "--jsno"], "--json"),
    "half a url": (APP, ["config", "--url", "example.org"], "https://example.org/mcp"),
    "no such host": (APP, ["config", "--host", "emacs"], "'cursor', 'gemini', 'vscode'"),
    "no view": (APP, ["preview", "greet"], "Give one a ui="),
    "no threads": (APP, ["serve", "--threads", "0"], "--threads"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("source", "words", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_users_mistake_gets_a_message_and_no_traceback(run, tmp_path, source, words, message):
    write(tmp_path, {"app.py": source} if source else {})
    done = run(*words)
    assert (done.returncode > 0, done.stdout) == (True, "")
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "command", "cause"),
    [
        ("def (", "list", "SyntaxError"),
        ("import shpo", "config", "No module named 'shpo'"),
        ("{}['DATABASE_URL']", "stdio", "KeyError: 'DATABASE_URL'"),
    ],
)
def test_an_app_that_fails_to_load_shows_the_cause_and_its_line(
    run, tmp_path, source, command, cause
):
    write(tmp_path, {"app.py": source})
    done = run(command)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr and 'app.py", line 1' in done.stderr


@pytest.mark.parametrize("name", main.commands)
def test_help_needs_no_app_and_explains_every_option(run, name):
    done = run(name, "--help")
    command = main.commands[name]
    assert done.returncode == 0 and command.help.splitlines()[0] in done.stdout
    assert all(one.help for one in command.params if one.param_type_name == "option")


@pytest.mark.slow
def test_the_overview_shows_each_commands_whole_summary(run):
    shown = run("--help").stdout
    assert all(command.help.splitlines()[0] in shown for command in main.commands.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", [".env", ".flaskenv"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_an_env_file_that_is_not_utf8_is_named_in_one_line(run, tmp_path, name, encoding):
    write(tmp_path, {"app.py": APP})
    text = "TOWN=Oslo" if encoding == "utf-16-le" else "TOWN=Tromsø"
    (tmp_path / name).write_bytes(text.encode(encoding))
    done = run("list")
    assert done.returncode == 1
    assert done.stderr == f"Error: {tmp_path / name} is not UTF-8. Save it as UTF-8.\n"


@pytest.mark.slow
def test_an_env_file_may_begin_with_a_byte_order_mark(run, tmp_path):
    write(tmp_path, {"shop.py": APP})
    (tmp_path / ".env").write_bytes("FLASK_APP=shop\r\n".encode("utf-8-sig"))
    assert run("list").returncode == 0


@pytest.mark.parametrize(
    ("host", "section", "kind"),
    [
        ("claude-code", "mcpServers", {"type": "http"}),
        ("cursor", "mcpServers", {}),
        ("gemini", "mcpServers", {"type": "http"}),
        ("vscode", "servers", {"type": "http"}),
    ],
)
def test_config_prints_the_entry_that_the_host_reads(flask_mcp, host, section, kind):
    done = flask_mcp("config", "--host", host, "--url", "https://example.org/mcp")
    entry = {**kind, "url": "https://example.org/mcp"}
    assert json.loads(done.stdout) == {section: {"shop": entry}}


def test_config_prints_toml_for_codex(mcp, flask_mcp):
    tomllib = pytest.importorskip("tomllib")
    mcp.authenticate(lambda token: None)
    url = 'https://example.org/"茶🍵\\'
    remote = tomllib.loads(flask_mcp("config", "--host", "codex", "--url", url).stdout)
    headers = {"Authorization": "Bearer YOUR_TOKEN"}
    assert remote == {"mcp_servers": {"shop": {"url": url, "http_headers": headers}}}
    local = tomllib.loads(flask_mcp("config", "--host", "codex").stdout)["mcp_servers"]["shop"]
    assert (local["args"][-1], local["env"]["MCP_TOKEN"]) == ("stdio", "YOUR_TOKEN")


def test_config_says_where_claude_desktop_takes_a_url(flask_mcp):
    done = flask_mcp("config", "--host", "claude-desktop", "--url", "https://example.org/mcp")
    assert done.exit_code == 1 and "Connectors" in done.output
