"""The config keys: their defaults, and how each is read."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import timedelta
from functools import cached_property, partial
from typing import Annotated, Any, get_args
from urllib.parse import urlsplit

import msgspec

from .bus.interface import check_url
from .extras import require
from .identity import read_scopes
from .rate_limiter import read_limits, read_storage
from .wire.errors import ResultLimit
from .wire.revisions import LEGACY, MODERN

# It asks an issuer for a refresh token, and is no scope of a resource.
OFFLINE_ACCESS = "offline_access"
LOOPBACK = ("127.0.0.1", "localhost", "::1")
ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:([0-9]+|\*))?")
DEFAULT_PORT = re.compile(r"(?<=^http://)(.*):80$|(?<=^https://)(.*):443$")


def seconds(value: Any) -> float:
    """Read a time that is given as a timedelta, a number or its text."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    with suppress(msgspec.ValidationError):
        if 0 <= (number := msgspec.convert(value, float, strict=False)) < math.inf:
            return number
    raise ValueError("a time must be a timedelta or a number of seconds, 0 or more")


def _positive(read: Callable[[Any], float]) -> Callable[[Any], float]:
    def check(value: Any) -> float:
        if not (number := read(value)):
            raise ValueError("must be more than 0")
        return number

    return check


def _count(value: Any) -> int:
    number = msgspec.convert(value, int, strict=False)
    if number < 0:
        raise ValueError("must not be negative")
    return number


def _words(value: str | Iterable[str]) -> tuple[str, ...]:
    """Read a list, or one string as an environment variable gives it."""
    words = value.replace(",", " ").split() if isinstance(value, str) else list(value)
    return msgspec.convert(words, tuple[str, ...])


def _origins(value: Any) -> frozenset[str]:
    # As a browser writes them.
    origins = [DEFAULT_PORT.sub(r"\1\2", word.lower().removesuffix("/")) for word in _words(value)]
    for origin in origins:
        if not ORIGIN.fullmatch(origin):
            raise ValueError(
                f"{origin!r} is no origin. Write https://app.example.org or http://localhost:*"
            )
    return frozenset(origins)


def _versions(value: Any) -> tuple[str, ...]:
    versions = set(_words(value))
    if not versions or versions - {MODERN, *LEGACY}:
        raise ValueError(f"choose from {', '.join([MODERN, *LEGACY])}")
    return tuple(sorted(versions, reverse=True))


def _url(value: str) -> str:
    parts = urlsplit(value)
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or re.search(r'[^!-~]|["#\\]', value)
    ):
        raise ValueError("must be a whole URL in ASCII, such as https://example.org/mcp")
    return value


def _database_url(value: str) -> str:
    require("sqlalchemy", "A database URL")
    from .database.engine import read_url

    read_url(value)
    return value


def _task_queue(value: Any) -> Any:
    if value == "celery":
        require("celery", "A Celery task queue")
    elif value != "threads" and not callable(value):
        raise ValueError("must be 'threads', 'celery', or a function that is given a task's id")
    return value


def _scopes(value: Any) -> dict[str, str | None]:
    """Read a list of scopes, or a mapping from each to the words that the consent page shows."""
    words = value if isinstance(value, Mapping) else {}
    return {scope: words.get(scope) for scope in read_scopes(_words(value)) - {OFFLINE_ACCESS}}


def _implied(value: Any) -> dict[str, frozenset[str]]:
    implied = {broad: read_scopes(narrow) for broad, narrow in dict(value).items()}
    for middle in implied:
        for broad, narrow in implied.items():
            if middle in narrow:
                implied[broad] = narrow | implied[middle]
    return implied


Count = Annotated[int, _positive(_count)]
Time = Annotated[float, _positive(seconds)]
Flag = Annotated[bool, partial(msgspec.convert, type=bool, strict=False)]
Words = Annotated[tuple[str, ...], _words]
Origins = Annotated[frozenset[str], _origins]


@dataclass(frozen=True, eq=False, repr=False)
class Settings:
    """The value of each config key, named as the key is without its prefix, and its reader."""

    prefix: str
    allowed_origins: Origins = frozenset()
    protocol_versions: Annotated[tuple[str, ...], _versions] = (MODERN, *LEGACY)
    max_message_bytes: Count = 16 * 1024 * 1024
    # With its envelope a message stays under 8 MiB, at which Codex drops a stdio connection.
    max_result_bytes: Count = 8_000_000
    page_size: Count = 1000
    list_ttl: Annotated[float, seconds] = 0
    state_ttl: Time = 600
    subscriptions: Flag = False
    bus_url: Annotated[str, check_url] = "sqlite:///mcpflask-bus.sqlite3"
    max_streams: Annotated[int | None, _count] = None
    server_threads: Annotated[int | None, _positive(_count)] = None
    keepalive: Time = 15
    rate_limit: Annotated[tuple[Any, ...], read_limits] = ()
    rate_limit_storage: Annotated[str, read_storage] = "memory://"
    database_url: Annotated[str, _database_url] = "sqlite:///mcpflask.sqlite3"
    task_queue: Annotated[str | Callable[[str], object], _task_queue] = "threads"
    task_threads: Count = 4
    max_tasks_per_caller: Count = 100
    task_wait: Annotated[float, seconds] = 25
    task_ttl: Time = 24 * 60 * 60
    task_lease: Time = 30
    event_ttl: Time = 7 * 24 * 60 * 60
    callback_origins: Origins = frozenset()
    telemetry: Flag = False
    oauth_issuer: Annotated[str | None, _url] = None
    oauth_resource: Annotated[str | None, _url] = None
    oauth_audience: Words = ()
    oauth_scopes: Annotated[Mapping[str, str | None], _scopes] = field(default_factory=dict)
    oauth_scope_claims: Words = ("scope", "scp")
    sign_in_token_ttl: Time = 3600
    sign_in_grant_ttl: Time = 30 * 24 * 3600
    implied_scopes: Annotated[Mapping[str, frozenset[str]], _implied] = field(default_factory=dict)

    @cached_property
    def result_limit(self) -> ResultLimit:
        """The limit on a result's size, to pass to whatever reads or encodes a part of one."""
        return ResultLimit(self.max_result_bytes, self.key("max_result_bytes"))

    def key(self, name: str) -> str:
        """Return the config key of the setting `name`, for a message."""
        return f"{self.prefix}_{name.upper()}"

    def with_implied(self, scopes: frozenset[str]) -> frozenset[str]:
        """Return `scopes` and all that they imply."""
        implied = self.implied_scopes
        return scopes.union(*(implied.get(scope, ()) for scope in scopes)) if implied else scopes


READERS = {one.name: get_args(one.type)[1] for one in fields(Settings) if one.name != "prefix"}


def read_settings(config: Mapping[str, Any], prefix: str) -> Settings:
    """Read an app's config, or raise ValueError with the key that is wrong."""
    values = {}
    for name, read in READERS.items():
        key = f"{prefix}_{name.upper()}"
        if config.get(key) not in (None, ""):
            try:
                values[name] = read(config[key])
            except (AttributeError, TypeError, ValueError, msgspec.ValidationError) as error:
                # The value is left out, because a URL may hold a password.
                raise ValueError(f"{key} is not valid: {str(error).rstrip('.')}.") from None
    settings = Settings(prefix, **values)
    if settings.oauth_issuer:
        if not settings.oauth_resource:
            raise ValueError(
                f"OAuth needs both {settings.key('oauth_issuer')} and "
                f"{settings.key('oauth_resource')}, which is this server's public URL. Set both."
            )
        require("jwt", "OAuth")
        require("cryptography", "OAuth")
    if settings.telemetry:
        require("opentelemetry", settings.key("telemetry"))
    return settings
