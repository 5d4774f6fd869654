"""Finding the app that a command is about, and the MCP server on it."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click
from flask import Flask, current_app
from flask.cli import NoAppException, ScriptInfo

from ..app_state import AppState, get_app_states
from ..flask_compat import get_app, load_dotenv

server_option = click.option(
    "--server", metavar="NAME", help="Which MCP, if the app has several: its name or its path."
)


def script_info() -> ScriptInfo:
    """Return Flask's record of the app that the command names."""
    return click.get_current_context().ensure_object(ScriptInfo)


def load_env_files() -> None:
    """Load .env and .flaskenv as `flask` does, or end the command if one is not UTF-8."""
    try:
        load_dotenv()
    except ValueError:
        from dotenv import find_dotenv

        for name in (".env", ".flaskenv"):
            path = find_dotenv(name, usecwd=True)
            # UTF-16 without its mark decodes, to text that is half NULs.
            if path and {"\0", "\ufffd"} & set(Path(path).read_text("utf-8", "replace")):
                raise click.ClickException(f"{path} is not UTF-8. Save it as UTF-8.") from None
        raise


def load_app() -> tuple[Flask, dict[str, AppState]]:
    """Return the app and its servers, or end the command with the cause."""
    try:
        # What the app prints as it is imported must not get into a command's JSON.
        with redirect_stdout(sys.stderr):
            app = get_app() if current_app else script_info().load_app()
    except NoAppException as error:
        advice = "Name the app as for flask: mcpflask --app app.py COMMAND"
        raise click.ClickException(f"{error.message}\n{advice}") from None
    servers = get_app_states(app)
    if not servers:
        raise click.ClickException(f"The app {app.name!r} has no MCP. Add one with MCP(app).")
    try:
        # The app may have set a wrong value after it made its MCP.
        for server in servers.values():
            _ = server.settings
    except (ImportError, RuntimeError, ValueError) as error:
        raise click.ClickException(str(error)) from None
    return app, servers


def load_server(name: str | None) -> AppState:
    """Return the server that `--server` names, or else the app's only one."""
    _, servers = load_app()
    found = [one for one in servers.values() if name in (None, one.name, one.blueprint, one.path)]
    if len(found) != 1:
        known = ", ".join(f"{server.name} ({server.path})" for server in servers.values())
        raise click.ClickException(f"Choose one server with --server. The app has {known}.")
    return found[0]
