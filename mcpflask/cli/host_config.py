"""The `config` command, which prints the entry for a host's settings file."""

import json
import os
import re
import sys

import click

from ..app_state import AppState
from ..wire.codec import Json, drop_none
from .loading import load_server, script_info, server_option

# Never the real one: this output is pasted into files and chats.
TOKEN = "YOUR_TOKEN"

# Each host's settings file, its section for servers, and whether an entry there has a `type`.
HOSTS = {
    "claude-code": (".mcp.json", "mcpServers", True),
    "claude-desktop": ("claude_desktop_config.json", "mcpServers", False),
    "codex": ("~/.codex/config.toml", "mcp_servers", False),
    "cursor": (".cursor/mcp.json", "mcpServers", False),
    "gemini": (".gemini/settings.json", "mcpServers", True),
    "vscode": (".vscode/mcp.json", "servers", True),
}


@click.command()
@server_option
@click.option("--host", default="claude-code", type=click.Choice([*HOSTS]), help="Whose settings.")
@click.option("--url", metavar="URL", help="Print an entry for the server there, not for stdio.")
def config(server: str | None, host: str, url: str | None) -> None:
    """Print the entry for a host's settings file.

    Its paths are absolute, so the server starts as it would here, wherever the host runs.
    """
    if url is not None and not url.startswith(("http://", "https://")):
        raise click.BadParameter("write it whole, as https://example.org/mcp.", param_hint="--url")
    if url and host == "claude-desktop":
        cause = "Claude Desktop takes no URL from a file."
        raise click.ClickException(f"{cause} Add {url} under Settings, Connectors.")
    app_state = load_server(server)
    file, section, is_typed = HOSTS[host]
    entry: Json = {"url": url} if url else _stdio_entry(app_state, server)
    # With OAuth the host gets a token by itself.
    if url and app_state.catalog.authenticate and not app_state.settings.oauth_resource:
        key = "http_headers" if host == "codex" else "headers"
        entry[key] = {"Authorization": f"Bearer {TOKEN}"}
    if is_typed:
        entry = {"type": "http" if url else "stdio", **entry}
    if host == "codex":
        click.echo(_codex_table(section, app_state.name, entry))
    else:
        click.echo(json.dumps({section: {app_state.name: entry}}, indent=2))
    others = ", ".join(name for name in HOSTS if name != host)
    click.echo(f"For {host}, in {file}. Use --host for {others}.", err=True)


def _codex_table(section: str, name: str, entry: Json) -> str:
    """Return an entry as Codex takes it: in TOML, under a name of plain characters."""
    table = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    lines = [f"{key} = {_toml(value)}" for key, value in entry.items()]
    return "\n".join([f"[{section}.{table}]", *lines])


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(one)}" for key, one in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _stdio_entry(server: AppState, choice: str | None) -> Json:
    """Return the entry with which a host starts the server, from any folder and environment."""
    arguments = ["-m", "mcpflask", "--chdir", os.getcwd(), "--app", _absolute_app(), "stdio"]
    if choice:
        arguments += ["--server", choice]
    env = {"MCP_TOKEN": TOKEN} if server.catalog.authenticate else {}
    if folders := os.environ.get("PYTHONPATH"):
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders.split(os.pathsep)))
    return drop_none({"command": sys.executable, "args": arguments, "env": env or None})


def _absolute_app() -> str:
    """Return the value of `--app` as an absolute path. Flask reads a dotted name as one too."""
    named = script_info().app_import_path or ("wsgi" if os.path.exists("wsgi.py") else "app")
    target, *factory = re.split(r":(?![\\/])", named, maxsplit=1)
    if os.path.isfile(target + ".py") and not os.path.isdir(target):
        target += ".py"
    return ":".join([os.path.abspath(target), *factory])
