"""What a generator handler may yield."""

from collections.abc import Generator
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

from .revisions import LOG_LEVELS

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    """How far the call has come: `yield Progress(3, total=12, message="March")`."""

    progress: float
    _: KW_ONLY
    total: float | None = None
    message: str | None = None


@dataclass(frozen=True)
class Log:
    """A log message for the client, sent only at the level that it asked for."""

    level: str
    data: Any
    _: KW_ONLY
    logger: str | None = None

    def __post_init__(self) -> None:
        if self.level not in LOG_LEVELS:
            raise ValueError(f"{self.level!r} is no log level. Use one of {', '.join(LOG_LEVELS)}.")


# The return annotation of a generator handler whose result is a T.
Streaming = Generator[Progress | Log | None, None, T]
