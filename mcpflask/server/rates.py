"""Rate limits, counted per caller by the `limits` package."""

import math
import time
from typing import Any

from ..extras import require
from ..wire.errors import retry_later
from .call import Call
from .peer import RETRY_SECONDS

STORAGE_TIMEOUT_SECONDS = 2


def read_limits(text: str | None) -> tuple[Any, ...]:
    if text is None:
        return ()
    require("limits", "A rate limit")
    from limits import parse_many

    try:
        return tuple(parse_many(text))
    except ValueError:
        raise ValueError(f"{text!r} is no rate limit. Write it as '10/minute'.") from None


def read_storage(url: str) -> str:
    require("limits", "A rate limit")
    from limits.storage import SCHEMES  # type: ignore[attr-defined]

    scheme = url.partition("://")[0]
    if scheme not in SCHEMES or scheme.startswith("async"):
        raise ValueError("write memory:// or a URL such as redis://localhost:6379")
    if scheme.startswith("redis"):
        require("redis", "Counting in Redis")
    return url


class Counter:
    def __init__(self, url: str, namespace: str) -> None:
        from limits.storage import storage_from_string
        from limits.strategies import MovingWindowRateLimiter

        timeouts = ("socket_timeout", "socket_connect_timeout") if url.startswith("redis") else ()
        self._storage: Any = storage_from_string(
            url, **dict.fromkeys(timeouts, STORAGE_TIMEOUT_SECONDS)
        )
        self._limiter = MovingWindowRateLimiter(self._storage)
        self._namespace = namespace

    def spend(self, caller: str, limits: list[tuple[Any, str]]) -> tuple[int, Any] | None:
        """Count one use against each limit and its scope, or give the longest wait and whose."""
        limiter = self._limiter
        keys = [(limit, self._namespace, scope, caller) for limit, scope in limits]
        # A call that one limit refuses must not use up another.
        reached = [key for key in keys if not limiter.test(*key)] if keys[1:] else []
        reached = reached or [key for key in keys if not limiter.hit(*key)]
        if not reached:
            return None
        reset, limit = max(
            ((limiter.get_window_stats(*key).reset_time, key[0]) for key in reached),
            key=lambda found: found[0],
        )
        return max(1, math.ceil(reset - time.time())), limit

    def is_new(self, key: str, seconds: float) -> bool:
        return bool(self._storage.incr(f"{self._namespace}/{key}", math.ceil(seconds)) == 1)


def count(call: Call) -> None:
    """Count the call against the server's limits, and against those of its entry."""
    server = call.server
    limits = [(limit, "") for limit in server.settings.rate_limit]
    if entry := call.entry:
        # Two resources may have one name.
        name = entry.listing.get("uri") or entry.listing.get("uriTemplate") or entry.name
        limits += [(limit, f"{entry.kind} {name}") for limit in entry.terms.limits]
    caller = f"as {call.subject}" if call.identity else f"at {call.peer.environ.get('REMOTE_ADDR')}"
    try:
        counter = server.counter.get()
        reached = None if _is_first_retry(call, counter) else counter.spend(caller, limits)
    except Exception as error:
        server.app.logger.error("The MCP rate limit storage is down: %r", error)
        raise retry_later(
            503, "Calls cannot be counted just now. Retry shortly.", RETRY_SECONDS
        ) from None
    if reached:
        wait, limit = reached
        raise retry_later(429, f"Rate limit of {limit} reached. Retry in {wait} seconds.", wait)


def _is_first_retry(call: Call, counter: Counter) -> bool:
    """Answering a question goes on with a call that was counted. Replaying the answer does not."""
    state = call.state
    if state is None or not state.pending:
        return False
    key = f"retry/{state.chain}/{len(state.answers)}"
    # A requestState's age is counted in whole seconds, so it may live one longer.
    return counter.is_new(key, call.server.settings.state_ttl + 1)
