"""The subcommands that `mcpflask` and `flask mcp` share.

Every app imports this file, so each command imports what only it needs when it runs.
"""

import json
import sys

import click
import msgspec

from ..wire.codec import Json, encode
from .host_config import config
from .loading import load_server, server_option

# By the field that holds each list: its method, its kind, and the field that names its members.
LISTS = {
    "tools": ("tools/list", "tool", "name"),
    "resources": ("resources/list", "resource", "uri"),
    "resourceTemplates": ("resources/templates/list", "template", "uriTemplate"),
    "prompts": ("prompts/list", "prompt", "name"),
    "events": ("events/list", "event", "name"),
}
BYTES_PER_TOKEN = 4

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.command("list")
@server_option
@json_option
def list_command(server: str | None, as_json: bool) -> None:
    """Show the tools, resources, prompts and events.

    They are those that the caller with MCP_TOKEN sees. [Brackets] mark an optional argument.
    """
    from .client import LocalClient
    from .terminal import show_table

    app_state = load_server(server)
    client, lists = LocalClient(app_state), {}
    rows = [("Kind", "Name", "Arguments", "Description")]
    for field, (method, kind, key) in LISTS.items():
        if field != "events" or app_state.catalog.events:
            lists[field] = client.entries(method, field)
            rows += [(kind, entry[key], *_describe(entry)) for entry in lists[field]]
    if as_json:
        return click.echo(json.dumps(lists, indent=2))
    show_table(rows)


def _describe(entry: Json) -> tuple[str, str]:
    """Return a listed entry's arguments, and the first line of its description."""
    schema = entry.get("inputSchema", {})
    needed = {name: name in schema.get("required", ()) for name in schema.get("properties", ())}
    needed.update({one["name"]: one.get("required") for one in entry.get("arguments", ())})
    names = [name if required else f"[{name}]" for name, required in needed.items()]
    return ", ".join(names), entry.get("description", "").partition("\n")[0]


@click.command()
@server_option
@json_option
def routes(server: str | None, as_json: bool) -> None:
    """Show each of the app's routes with its tool, or why it has none.

    The last line has the size of the listing for a caller who may use every tool.
    """
    from ..views.whole_app import OWN_ROUTE, expose_routes
    from .terminal import show_table

    app_state = load_server(server)
    try:
        tools = app_state.listed_tools.values()
        found = expose_routes(app_state.app, app_state.catalog)[1]
    except (TypeError, ValueError) as error:
        raise click.ClickException(str(error)) from None
    found.sort(key=lambda one: one.rule)
    if as_json:
        return click.echo(json.dumps(msgspec.to_builtins(found), indent=2))
    found = [one for one in found if one.reason != OWN_ROUTE]
    rows = [(one.method, one.rule, one.tool or f"- {one.reason}") for one in found]
    show_table([("Method", "Rule", "Tool"), *rows])
    served = sum(one.tool is not None for one in found)
    tokens = sum(len(encode(tool.listing)) + 1 for tool in tools) // BYTES_PER_TOKEN
    click.echo(
        f"\nRoutes with a tool: {served} of {len(found)}. "
        f"Tools: {len(tools)}. Listing: about {tokens:,} tokens."
    )


@click.command()
@click.argument("name")
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@server_option
@json_option
def call(name: str, pairs: tuple[str, ...], server: str | None, as_json: bool) -> None:
    """Call the tool NAME, as the caller with MCP_TOKEN.

    A value is read as the tool's schema says: top_k=5, exact=true, 'tags=["a", "b"]'.
    Progress and questions go to stderr. An error result exits with 1.
    """
    from .client import LocalClient
    from .terminal import read_pairs, show_result

    params = {"name": name, "arguments": read_pairs(pairs)}
    result = LocalClient(load_server(server)).complete("tools/call", params)
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        show_result(result)
    if result.get("isError"):
        sys.exit(1)


@click.command()
@server_option
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
def check(server: str | None, strict: bool) -> None:
    """Report what will hurt in production.

    It looks at the settings, and at each name, description and schema. An error exits with 1.
    """
    from .checks import findings
    from .terminal import show

    found = list(findings(load_server(server)))
    for level, text in found:
        show(f"{level}: {text}")
    errors = sum(level == "error" for level, _ in found)
    click.echo(f"Errors: {errors}. Warnings: {len(found) - errors}.")
    if errors or (strict and found):
        sys.exit(1)


COMMANDS = [list_command, routes, call, config, check]

flask_group = click.Group("mcp", COMMANDS, help="Inspect and call the app's MCP server.")
