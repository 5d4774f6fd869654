"""An app for real workers. It writes what becomes of each call into `journal` in its folder."""

import os
import time
from pathlib import Path

from flask import Flask, g

from mcpflask import MCP, Identity, Progress, confirm, current_call

HERE = Path(__file__).parent

app = Flask(__name__, instance_path=str(HERE / "instance"))
app.secret_key = os.environ["SECRET_KEY"]
app.config.from_prefixed_env()
mcp = MCP(app)
mcp.authenticate(lambda token: token and Identity(token))


def note(event):
    with open(HERE / "journal", "a") as journal:
        journal.write(f"{g.tag} {event}\n")


@app.teardown_request
def note_ending(error):
    if "tag" in g:
        note(f"ended {type(error).__name__}")


def held(tag):
    return not (HERE / f"{tag}.go").exists()


@mcp.tool
def approve(tag: str, hesitate: bool = False) -> str:
    g.tag = tag
    if hesitate:
        note("began")
        while held(tag):
            time.sleep(0.02)
    return "Approved." if confirm("Approve?") else "Refused."


@mcp.tool
def stream(tag: str):
    g.tag = tag
    note("began")
    yield Progress(0)
    while held(tag):
        time.sleep(0.02)
        yield
    # Long enough that the last step has to look for a cancellation.
    time.sleep(0.15)
    yield
    return "Finished."


@mcp.tool
def poll(tag: str) -> str:
    g.tag = tag
    note("began")
    while not current_call.cancelled:
        time.sleep(0.02)
    return "Unwanted."
