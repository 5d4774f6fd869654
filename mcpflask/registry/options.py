"""The decorators' options, packed into frozen values.

To add an option, give it a field here and a parameter of the same name in `decorators.py`.
Registration reads it from `options`, and serving code from `tool.options`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Any, Literal, TypedDict

import msgspec

from ..identity import Scopes
from ..questions import Question
from ..schemas.interface import Nulls, Unknown
from ..wire.content import Link

CacheScope = Literal["private", "public"]
Guard = Callable[[], object]
Icons = Sequence[Mapping[str, Any]]
Items = Callable[[], Iterable[Link]]
Requires = Iterable[type[Question[Any]]]
Visibility = Literal["model", "app"]
TaskMode = bool | Literal["required", "deferred"]

# Below the 40,000 characters from which hosts cut a result. The note on a cut needs some room.
DEFAULT_BUDGET, MIN_BUDGET = 30_000, 1000


@dataclass(eq=False)
class UIPage:
    """A whole HTML document with its own scripts, as a tool's view: `ui=UIPage("map.html")`.

    It is rendered once, outside any request, because hosts cache it. Its script gets each result
    from the host, through `{{ mcp_script() }}` or the official package.

    Args:
        template: The name of one of the app's templates.
        connect_domains: The origins that its scripts may connect to, such as
            `["https://api.example.com"]`. By default none.
        resource_domains: The origins that it may load scripts, styles, images and fonts from.
        frame_domains: The origins that it may show in frames.
        permissions: Any of `"camera"`, `"microphone"`, `"geolocation"` and `"clipboard_write"`.
            The host may refuse them.
        border: Whether the host should draw a border and a background. By default it chooses.
        domain: An origin of its own for the frame, in the form that the host documents.
    """

    template: str
    """The name of its template."""
    _: KW_ONLY
    connect_domains: Sequence[str] = ()
    """The origins that its scripts may connect to."""
    resource_domains: Sequence[str] = ()
    """The origins that it may load files from."""
    frame_domains: Sequence[str] = ()
    """The origins that it may show in frames."""
    permissions: Sequence[str] = ()
    """The browser's permissions that it asks for."""
    border: bool | None = None
    """Whether the host should draw a border, or None for the host's choice."""
    domain: str | None = None
    """The origin that it asks for its frame, if any."""


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """What the author wrote for an entry. `Scaffold` documents each field, and who takes it."""

    # The name that clients see, with its Module's prefix.
    name: str
    title: str | None = None
    description: str | None = None
    icons: Icons | None = None
    meta: Mapping[str, Any] | None = None
    scopes: Scopes = ()
    when: Guard | None = None
    requires: Requires = ()
    rate_limit: str | None = None

    # Of a tool. A prompt and an event have a few of these.
    input: Any = None
    output: Any = None
    read_only: bool | None = None
    destructive: bool | None = None
    idempotent: bool | None = None
    open_world: bool | None = None
    unknown: Unknown | None = None
    nulls: Nulls | None = None
    task: TaskMode = False
    ui: str | UIPage | None = None
    visibility: Visibility | None = None
    budget: int | None = None

    # Of an exposed view.
    method: str | None = None
    query: Any = None
    json: Any = None
    form: Any = None
    infer: bool | None = None
    confirm: str | None = None
    redirects: bool | None = None
    response_headers: Sequence[str] = ()

    # Of a resource.
    uri: str = ""
    mime_type: str | None = None
    ttl: float | timedelta = 0
    cache_scope: CacheScope = "private"
    items: Items | None = None

    @classmethod
    def pack(cls, name: str, arguments: Mapping[str, Any]) -> "Options":
        """Take the fields but `name` from `arguments`, which is a decorator's `locals()`."""
        values = {key: arguments[key] for key in cls.__struct_fields__ if key in arguments}
        return cls(**{**values, "name": name})

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Options":
        """Return a copy with `defaults` for the options that are None, or `self` if none is."""
        unset = {key: value for key, value in defaults.items() if getattr(self, key) is None}
        return self.replace(**unset) if unset else self

    def replace(self, **changes: Any) -> "Options":
        """Return a copy with `changes`."""
        return msgspec.structs.replace(self, **changes)


def check_budget(budget: Any) -> None:
    """Raise ValueError unless `budget` is a value for `budget=`."""
    if budget not in (None, False) and not (type(budget) is int and budget >= MIN_BUDGET):
        raise ValueError(
            f"budget is a number of characters from {MIN_BUDGET}, or False, not {budget!r}."
        )


class FolderOptions(TypedDict, total=False):
    """The keyword arguments that `folder` passes on to `resource`."""

    name: str | None
    title: str | None
    description: str | None
    mime_type: str | None
    ttl: float | timedelta
    cache_scope: CacheScope
    items: Items | None
    icons: Icons | None
    meta: Mapping[str, Any] | None
    scopes: Scopes
    when: Guard | None
    requires: Requires
    rate_limit: str | None
