"""A server that does all that a stdio server should not. Tests steer it through a folder."""

import atexit
import ctypes
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from flask import Flask

from mcpflask import MCP, Identity, Progress, confirm, current_call

FOLDER = Path(os.environ["FOLDER"])

print("printed on import", flush=True)
os.write(1, b"written on import\n")
atexit.register((FOLDER / "atexit").touch)

app = Flask(__name__)
app.config["MCP_BUS_URL"] = "memory://"
app.config.from_prefixed_env()
mcp = MCP(app)


@mcp.authenticate
def caller(token):
    return Identity(token or "nobody")


@mcp.tool
def whoami() -> str:
    return current_call.identity.subject


@mcp.tool
def echo(text: str) -> str:
    print(text)
    return text


@mcp.tool
def shout() -> str:
    print("from print")
    sys.__stdout__.write("from the first stdout\n")
    ctypes.CDLL(None).puts(b"from C")
    ctypes.CDLL(None).fflush(None)
    subprocess.run(["echo", "from a child"], check=True)
    return "done"


@mcp.tool
def read_stdin() -> str:
    child = subprocess.run(["cat"], stdout=subprocess.PIPE, text=True, check=True)
    return child.stdout + sys.stdin.read()


def wait_for(name):
    while not (FOLDER / name).exists():
        time.sleep(0.01)


@mcp.tool
def leave_child(how: str) -> str:
    """The child lasts until the test is over."""
    if how == "fork":
        if os.fork() == 0:
            wait_for("over")
            os._exit(0)
    else:
        script = f"until [ -e '{FOLDER}/over' ]; do sleep 0.05; done"
        subprocess.Popen(["sh", "-c", script], close_fds=False)
    return "left"


@mcp.tool
def leave_thread(daemon: bool) -> str:
    def chatter():
        while True:
            print(end=" ", flush=True)
            print(end=" ", flush=True, file=sys.stderr)

    threading.Thread(target=chatter if daemon else threading.Event().wait, daemon=daemon).start()
    return "left"


@mcp.tool
def hold(until: str):
    try:
        yield Progress(1)
        while not (FOLDER / until).exists():
            time.sleep(0.01)
            yield
        return until
    finally:
        (FOLDER / "unwound").touch()


@mcp.tool
def hang():
    yield Progress(1)
    threading.Event().wait()


@mcp.tool
def fail(how: str, streamed: bool):
    if streamed:
        yield Progress(1)
    if how == "exit":
        sys.exit("the secret cause")
    raise {"raise": RuntimeError, "interrupt": KeyboardInterrupt}[how]("the secret cause")


@mcp.tool
def ask_first() -> bool:
    return confirm("Sure?")


if __name__ == "__main__":
    mcp.run_stdio()
