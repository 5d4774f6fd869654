"""What registration makes of a handler, so that a call only looks it up and runs it."""

import inspect
import re
import warnings
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import msgspec

from ..questions import Question
from ..schemas.interface import Input, Output
from ..wire.codec import Json
from ..wire.uri_templates import URITemplate
from .options import Options

Handler = Callable[..., Any]

# The names that every host takes, and those that the specification allows a tool.
PORTABLE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


class Hooks(msgspec.Struct):
    """The `around_call` hooks and error handlers of one MCP or Module."""

    around: list[Callable[[], Generator[None, Any, Any]]] = []
    # By exception class or HTTP status.
    errors: dict[type[Exception] | int, Handler] = {}


class AccessPolicy(msgspec.Struct, frozen=True):
    """Who may use an entry, and on what conditions."""

    when: tuple[Callable[[], object], ...] = ()
    scopes: frozenset[str] = frozenset()
    requires: tuple[type[Question[Any]], ...] = ()
    limits: tuple[Any, ...] = ()
    # The hooks of the entry's Module.
    hooks: Hooks = msgspec.field(default_factory=Hooks)


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    """A registered handler, with its arguments, its listing and who may use it."""

    kind: ClassVar[str] = "Method"

    function: Handler
    input: Input
    listing: Json
    policy: AccessPolicy

    @property
    def name(self) -> str:
        """The name that clients know it by."""
        return str(self.listing["name"])


@dataclass(frozen=True, eq=False, repr=False)
class Prompt(Entry):
    """A handler for `prompts/get`."""

    kind = "Prompt"

    options: Options


@dataclass(frozen=True, eq=False, repr=False)
class Tool(Entry):
    """A handler for `tools/call`: a function, or an exposed view on one app."""

    kind = "Tool"

    output: Output | None
    # The path in the arguments of each value that a client repeats in a header.
    mirrors: dict[str, tuple[str, ...]]
    options: Options
    # From the loaded arguments to a question that the user must agree to before it runs.
    confirmation: Callable[[Any], str] | None = None
    # From the tool and a finished result to that result with what an extension adds.
    extend_result: Callable[[Any, Json], Json] | None = None
    # From the call, the tool and its `Result` to the part of that which is within the budget.
    fit: Callable[[Any, Any, Any], Any] | None = None
    # For an executor: from the call, itself and its arguments to the tool to run and its arguments.
    forward: Callable[[Any, Any, Json], tuple["Tool", Json]] | None = None
    # Whether `tools/list` has it, or only `search_tools`.
    is_listed: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class ExposedView:
    """A view that `expose` has named. `views/` makes a Tool of it for each app."""

    kind: ClassVar[str] = "Tool"

    endpoint: str
    options: Options
    policy: AccessPolicy
    listing: Json

    @property
    def name(self) -> str:
        """The name that clients know the tool by."""
        return self.options.name


@dataclass(frozen=True, eq=False, repr=False)
class ExposedRoutes(ExposedView):
    """One call of `expose_all`. It has no endpoint, and its name is what its tools' begin with."""

    patterns: tuple[str, ...]
    exclude: tuple[str, ...]
    writes: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Resource(Entry):
    """A handler for `resources/read`, of one URI or of a template."""

    kind = "Resource"

    template: URITemplate
    ttl: float
    cache_scope: str
    items: Handler | None
    output: Output | None = None


@dataclass(frozen=True, eq=False, repr=False)
class EventType(Entry):
    """A handler that makes an event's payload for one subscriber."""

    kind = "Event"

    output: Output | None
    # From an emitted value's JSON to the function's first argument.
    decode: Callable[[bytes], Any]


def check_name(kind: str, name: str) -> None:
    """Refuse a name that the specification forbids, and warn of one that some hosts reject."""
    if not name or (kind == "Tool" and not TOOL_NAME.fullmatch(name)):
        raise ValueError("that name is not allowed. Pass name= with letters, digits, _ and -.")
    if not PORTABLE_NAME.fullmatch(name):
        warn(
            f"{kind} {name!r}: some hosts reject this name. Use up to 64 letters, digits, _ and -."
        )


def warn(message: str) -> None:
    """Issue a warning that points at the line of the author's code that called us."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("mcpflask."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class Method(msgspec.Struct, frozen=True):
    """One JSON-RPC method. The core's rows are in `methods/dispatch.py`."""

    name: str
    # From the call to its result or to a stream that ends in one. None for an unknown method.
    serve: Callable[[Any], Any] | None = None
    # The field of `params` that names what is called, and that `Mcp-Name` mirrors.
    name_field: str | None = None
    # Whether its handler may ask the client a question, and so be retried with the answer.
    may_ask: bool = False
    # Who counts it against the rate limits. A handler does once it knows of any retry.
    counted_by: Literal["dispatch", "handler"] | None = "dispatch"
    # Whether the 2025 revisions have it too.
    legacy: bool = True
