"""The user's side of a command: arguments, tables, progress, questions and results."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from ..wire.codec import Json, drop_none, to_text
from ..wire.messages import replace_surrogates

# A tool's text must not be able to drive the terminal.
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
TYPES = {"integer": click.INT, "number": click.FLOAT, "boolean": click.BOOL}


def plain(text: str) -> str:
    """Return `text` with its control characters escaped."""
    return CONTROL.sub(lambda found: repr(found[0])[1:-1], text.replace("\r\n", "\n"))


def show(text: str, err: bool = False) -> None:
    """Print the server's text, to stdout or to stderr."""
    # A pipe on Windows, for one, cannot take every character.
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(plain(text).encode(encoding, "backslashreplace").decode(encoding), err=err)


def show_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows in columns. The first is the heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        show("  ".join(map(str.ljust, row, widths)).rstrip())


def read_pairs(pairs: Iterable[str]) -> Json:
    """Return KEY=VALUE pairs as arguments. The values stay strings, for the server to decode."""
    arguments: Json = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if replace_surrogates(pair) != pair:
            raise click.UsageError(f"{pair!r} is not valid text. Send it in UTF-8.")
        if not key or not equals:
            raise click.UsageError(f"{pair!r} is no argument. Write it as KEY=VALUE.")
        if key in arguments:
            raise click.UsageError(f"{key!r} is given twice. Write a list as '{key}=[1, 2]'.")
        arguments[key] = value
    return arguments


def show_result(result: Json) -> None:
    """Print the content of a tool's result. An error goes to stderr."""
    for block in result["content"]:
        body = block.get("resource", block)
        text = body.get("text", f"[{block['type']}: {body.get('uri') or body.get('mimeType')}]")
        show(text, err=bool(result.get("isError")))


class Terminal:
    """The user of one request, who is told and asked on stderr."""

    _dismissed = False

    def notify(self, params: Json) -> None:
        """Print a report of progress, or a log message."""
        if "progress" in params:
            done = "/".join(f"{params[key]:.12g}" for key in ("progress", "total") if key in params)
            show(f"[{done}] {params.get('message', '')}".rstrip(), err=True)
        else:
            show(f"{params['level']}: {to_text(params['data'])}", err=True)

    def answer(self, requests: Json) -> Json:
        """Ask one round's questions, and return the answers."""
        responses = {key: _ask(request["params"]) for key, request in requests.items()}
        dismissed = {"action": "cancel"} in responses.values()
        # A tool that insists would otherwise leave no way out, not even Ctrl-C.
        if dismissed and self._dismissed:
            raise click.Abort
        self._dismissed = dismissed
        return responses


def _ask(params: Json) -> Json:
    """Return the user's answer to a question. End of input or Ctrl-C dismisses it."""
    show(params["message"], err=True)
    try:
        if params["mode"] == "url":
            show(f"Open {params['url']}", err=True)
            return {"action": "accept" if click.confirm("Done?", err=True) else "decline"}
        schema = params["requestedSchema"]
        content = {
            name: _prompt(name, field, name in schema.get("required", ()))
            for name, field in schema["properties"].items()
        }
    except click.Abort:
        click.echo(err=True)
        return {"action": "cancel"}
    return {"action": "accept", "content": drop_none(content)}


def _prompt(name: str, field: Json, required: bool) -> Any:
    label = plain(field.get("title", name))
    if "description" in field:
        label += f" ({plain(field['description'])})"
    if field["type"] == "boolean":
        return click.confirm(label, default=field.get("default", False), err=True)
    source = field.get("items", field)
    titled = source.get("oneOf", source.get("anyOf", ()))
    choices = source.get("enum") or [choice["const"] for choice in titled]
    kind: Any = click.Choice(choices) if choices else TYPES.get(field["type"], click.STRING)
    several = field["type"] == "array"

    def read(text: Any) -> Any:
        if text == "":
            return None
        if several and isinstance(text, str):
            return [kind(part.strip()) for part in text.split(",")]
        return text if several else kind(text)

    if choices:
        label += f" [{'any of ' * several}{plain(', '.join(choices))}]"
    default = field.get("default", None if required else "")
    return click.prompt(label, default, value_proc=read, show_default=default != "", err=True)
