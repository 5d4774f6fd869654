"""The `routes` command, and what `check` takes from it."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click
import msgspec

from .loading import load_server, server_option

if TYPE_CHECKING:
    from ..app_state import AppState
from ..wire.codec import encode

BYTES_PER_TOKEN = 4


@click.command()
@server_option
@click.option("--json", "as_json", is_flag=True, help="Print the routes as a JSON list.")
def routes(server: str | None, as_json: bool) -> None:
    """Show each of the app's routes with its tool, or why it has none.

    The last line has the size of the listing for a caller who may use every tool.
    """
    from ..views.whole_app import expose_routes
    from ..views.whole_app.routes import OWN_ROUTE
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


def check_routes(app_state: "AppState") -> Iterator[tuple[str, str]]:
    """Yield each pattern that matches nothing, and each route that was meant to have a tool."""
    from ..views.whole_app import UNSERVED, expose_routes
    from ..views.whole_app.routes import matches

    app, catalog = app_state.app, app_state.catalog
    rules = list(app.url_map.iter_rules())
    for call in catalog.routes:
        for pattern in (*call.patterns, *call.exclude, *call.writes):
            if not any(matches([pattern], rule) for rule in rules):
                yield "error", f"expose_all: {pattern!r} matches no route. See `flask routes`."
    for one in expose_routes(app, catalog)[1] if catalog.routes else ():
        if one.reason and one.reason.startswith(UNSERVED):
            yield "warning", f"{one.method} {one.rule} has no tool. {one.reason}"
