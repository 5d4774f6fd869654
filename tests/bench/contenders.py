"""Who is compared, and the command that starts each."""

from dataclasses import dataclass

OURS, LIMIT = "mcpflask", "bare"
THREADS = 4


def gunicorn(app, *options):
    options = options or ("--threads", THREADS)
    # Its C parser, from gunicorn[fast], is to it what httptools is to uvicorn.
    shared = ["--bind", "127.0.0.1:{port}", "--http-parser", "fast", "--no-control-socket"]
    return ["-m", "gunicorn", app, *shared, *options]


def uvicorn(factory):
    fast = ["--loop", "uvloop", "--http", "httptools", "--no-access-log", "--log-level", "warning"]
    return ["-m", "uvicorn", "--factory", factory, "--port", "{port}", *fast]


@dataclass(frozen=True)
class Contender:
    title: str
    # Python's arguments for each kind of server that it can be.
    commands: dict[str, list]


CONTENDERS = {
    OURS: Contender(
        "mcpflask",
        {
            "json": gunicorn("with_mcpflask:app"),
            "stream": gunicorn("with_mcpflask:app"),
            "marshmallow": gunicorn("with_marshmallow:app"),
            "stdio": ["-m", "mcpflask", "--app", "with_mcpflask", "stdio"],
        },
    ),
    "sdk": Contender(
        "Official SDK",
        {
            "json": uvicorn("with_sdk:replying"),
            "stream": uvicorn("with_sdk:streaming"),
            "stdio": ["-m", "with_sdk"],
        },
    ),
    "fastmcp": Contender(
        "FastMCP",
        {
            "json": uvicorn("with_fastmcp:replying"),
            "stream": uvicorn("with_fastmcp:streaming"),
            "stdio": ["-m", "with_fastmcp"],
        },
    ),
    "django-mcpz": Contender("django-mcpz", {"json": gunicorn("with_django_mcpz:app")}),
    LIMIT: Contender(
        "Bare Flask view",
        {
            "json": gunicorn("bare_flask:app"),
            "stream": gunicorn("bare_flask:app"),
            "marshmallow": gunicorn("with_marshmallow:bare"),
        },
    ),
}


def commands_for(kind, names):
    able = [name for name in names if kind in CONTENDERS[name].commands]
    return {name: CONTENDERS[name].commands[kind] for name in able}


def peers_for(kind):
    return [name for name in commands_for(kind, CONTENDERS) if name not in (OURS, LIMIT)]


def interleaved(names, rounds):
    """Each round starts with the next contender, so that none always follows the same one."""
    names = list(names)
    for number in range(rounds if names else 0):
        first = number % len(names)
        yield from names[first:] + names[:first]
