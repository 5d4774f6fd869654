"""The subcommands that `mcpflask` and `flask mcp` share."""

import json
import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from ..wire.codec import Json
from ..wire.revisions import LIST_FIELD
from .checks import findings
from .loading import load_server, script_info, server_option
from .local import LocalClient
from .terminal import read_pairs, show_result

# The kind that `list` shows for each list, and the field that identifies its members.
ROWS = {
    "tools": ("tool", "name"),
    "resources": ("resource", "uri"),
    "resourceTemplates": ("template", "uriTemplate"),
    "prompts": ("prompt", "name"),
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print the protocol's JSON.")


def _echo_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


@click.command("list")
@server_option
@json_option
def list_command(server: str | None, as_json: bool) -> None:
    """Show the tools, resources and prompts that the caller with MCP_TOKEN sees."""
    client = LocalClient(load_server(server))
    lists = {field: client.list(method) for method, field in LIST_FIELD.items()}
    if as_json:
        return _echo_json(lists)
    rows = [("Kind", "Name", "Arguments", "Description")] + [
        (kind, entry[key], _arguments(entry), entry.get("description", "").partition("\n")[0])
        for field, (kind, key) in ROWS.items()
        for entry in lists[field]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _arguments(entry: Json) -> str:
    schema = entry.get("inputSchema", {})
    needed = {name: name in schema.get("required", ()) for name in schema.get("properties", ())}
    needed.update({one["name"]: one["required"] for one in entry.get("arguments", ())})
    return ", ".join(name if required else f"[{name}]" for name, required in needed.items())


@click.command()
@click.argument("name")
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@server_option
@json_option
def call(name: str, pairs: tuple[str, ...], server: str | None, as_json: bool) -> None:
    """Call a tool, as the caller with MCP_TOKEN.

    A value is read as the tool's schema says: top_k=5, exact=true, 'tags=["a", "b"]'.
    Progress and questions go to stderr. An error result exits with 1.
    """
    client = LocalClient(load_server(server))
    result = client.request("tools/call", {"name": name, "arguments": read_pairs(pairs)})
    _echo_json(result) if as_json else show_result(result)
    if result.get("isError"):
        sys.exit(1)


@click.command()
@server_option
@click.option("--url", help="Print an entry for the server at this URL, instead of for stdio.")
def config(server: str | None, url: str | None) -> None:
    """Print the entry for a host's settings file, with absolute paths."""
    found = load_server(server)
    entry: Json = {"type": "http", "url": url}
    if url is None:
        arguments = ["-m", "mcpflask", "--app", _absolute_app(found.app.import_name), "stdio"]
        entry = {"command": sys.executable, "args": arguments + ["--server", server] * bool(server)}
        if found.catalog.authenticate:
            entry["env"] = {"MCP_TOKEN": "YOUR_TOKEN"}
    _echo_json({"mcpServers": {found.name: entry}})


def _absolute_app(import_name: str) -> str:
    """A host starts the server in a folder of its own choosing."""
    default = next((name for name in ("wsgi", "app") if name in sys.modules), import_name)
    target, *factory = re.split(r":(?![\\/])", script_info().app_import_path or default, maxsplit=1)
    if not os.path.exists(target):
        spec = None if os.path.exists(target + ".py") else find_spec(target)
        target = spec.origin if spec and spec.origin else target + ".py"
    return ":".join([str(Path(target).absolute()).removesuffix(os.sep + "__init__.py"), *factory])


@click.command()
@server_option
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
def check(server: str | None, strict: bool) -> None:
    """Report what will hurt in production. An error exits with 1."""
    found = list(findings(load_server(server)))
    for level, text in found:
        click.echo(f"{level}: {text}")
    errors = sum(level == "error" for level, _ in found)
    click.echo(f"Errors: {errors}. Warnings: {len(found) - errors}.")
    if errors or (strict and found):
        sys.exit(1)


COMMANDS = [list_command, call, config, check]

flask_group = click.Group("mcp", COMMANDS, help="Inspect and call the app's MCP server.")
