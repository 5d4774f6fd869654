"""The `mcpflask` command, with the subcommands that serve."""

import os
import signal
from typing import Any

import click
from flask import Flask
from flask.cli import ScriptInfo

from ..config import LOOPBACK
from ..stdio.runner import claim_stdio, run_stdio
from .commands import COMMANDS
from .loading import load_app, load_env_files, load_server, server_option

# waitress would otherwise take 16 MiB from a generator whose reader has stalled.
OUTPUT_BUFFER_BYTES = 256 * 1024


@click.group(commands=COMMANDS)
@click.option(
    "--app",
    "-A",
    metavar="APP",
    help="The Flask app or factory, as for `flask --app`: app.py, package.module:create_app.",
)
@click.option(
    "--chdir",
    type=click.Path(exists=True, file_okay=False),
    help="Change to this folder first, for the app's .env and its relative paths.",
)
@click.version_option(package_name="mcpflask")
@click.pass_context
def main(context: click.Context, app: str | None, chdir: str | None) -> None:
    """Serve and inspect the MCP side of a Flask app.

    Without --app, the app is that of FLASK_APP, wsgi.py or app.py.
    """
    if chdir:
        os.chdir(chdir)
    # With this set, an unguarded `app.run()` does nothing as the app is imported.
    os.environ["FLASK_RUN_FROM_CLI"] = "true"
    context.obj = info = ScriptInfo(set_debug_flag=False)
    load_env_files()
    info.app_import_path = app or os.environ.get("FLASK_APP")


@main.command()
@server_option
def stdio(server: str | None) -> None:
    """Serve a host on stdin and stdout.

    MCP_TOKEN stands in for the bearer token. What the app prints goes to stderr.
    The `config` command prints the entry with which a host starts this.
    """
    # Hosts read stdout as protocol, so the app must be imported only after it is redirected.
    claim_stdio()
    run_stdio(load_server(server))


@main.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", default=8000, type=click.IntRange(0, 65535), show_default=True, help="0 takes any."
)
@click.option(
    "--threads",
    default=16,
    type=click.IntRange(1),
    show_default=True,
    help="Requests served at once. Half may be streams that only wait.",
)
def serve(host: str, port: int, threads: int) -> None:
    """Serve the whole app over HTTP, with waitress.

    On loopback only loopback names are trusted as the Host, unless the app sets TRUSTED_HOSTS.
    """
    from ..http.servers.disconnects import disconnect_monitor

    app, servers = load_app()
    if host in LOOPBACK and app.config["TRUSTED_HOSTS"] is None:
        app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]
    wsgi_server, port = _listen(
        app,
        host,
        port,
        threads=threads,
        connection_limit=max(100, 4 * threads),
        # Without a look ahead, waitress does not see a client leave.
        channel_request_lookahead=1,
        outbuf_high_watermark=OUTPUT_BUFFER_BYTES,
        asyncore_use_poll=True,
        # Whether to believe a proxy is for the app's ProxyFix to say, as under gunicorn.
        clear_untrusted_proxy_headers=False,
    )

    def handle_stop_signal(*details: object) -> None:
        """End the waiting streams with their closing result, and exit."""
        disconnect_monitor.get().stream_slots.close()
        raise SystemExit

    signal.signal(signal.SIGTERM, handle_stop_signal)
    signal.signal(signal.SIGINT, handle_stop_signal)
    # Werkzeug cannot trust an IPv6 address as a Host, so that loopback goes by its name.
    name = "localhost" if host == "::1" else f"[{host}]" if ":" in host else host
    for server in servers.values():
        click.echo(f"Serving {server.name} at http://{name}:{port}{server.path}", err=True)
    wsgi_server.run()


@main.command()
@click.argument("name")
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@server_option
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="By default, any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def preview(
    name: str, pairs: tuple[str, ...], server: str | None, port: int, no_browser: bool
) -> None:
    """Show the tool NAME's view in a browser.

    The tool is called as by `call`, and the view's buttons call real tools. A reload reads the
    templates again, and calls the tool again only if it is read-only.
    """
    from .preview import Preview
    from .terminal import read_pairs, show_result

    shown = Preview(load_server(server), name, read_pairs(pairs))
    if shown.result.get("isError"):
        show_result(shown.result)
        raise SystemExit(1)
    # One thread, since calls share the terminal for their questions.
    wsgi_server, port = _listen(shown.app, "127.0.0.1", port, threads=1)
    url = f"http://127.0.0.1:{port}{shown.path}"
    click.echo(f"Previewing {name} at {url}")
    if not no_browser:
        click.launch(url)
    wsgi_server.run()


def _listen(app: Flask, host: str, port: int, **options: Any) -> tuple[Any, int]:
    """Return a waitress server that is ready to run, and its port."""
    from waitress.server import create_server

    try:
        server: Any = create_server(app, host=host, port=port, **options)
    except (OSError, ValueError) as error:
        choices = "--host or --port" if "host" in click.get_current_context().params else "--port"
        raise click.ClickException(
            f"Cannot listen on {host}:{port}: {error}. Choose another {choices}."
        ) from None
    if hasattr(server, "effective_port"):
        return server, server.effective_port
    return server, server.effective_listen[0][1]
