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


class Counter:
    def __init__(self, url: str, namespace: str) -> None:
        from limits.storage import storage_from_string
        from limits.strategies import MovingWindowRateLimiter

        timeouts = ("socket_timeout", "socket_connect_timeout") if "redis" in url else ()
        storage: Any = storage_from_string(url, **dict.fromkeys(timeouts, STORAGE_TIMEOUT_SECONDS))
        self._limiter = MovingWindowRateLimiter(storage)
        self._namespace = namespace

    def wait(self, limit: Any, *keys: str) -> int:
        """Count one use. If that is one too many, give the seconds until the next is allowed."""
        if self._limiter.hit(limit, self._namespace, *keys):
            return 0
        reset = self._limiter.get_window_stats(limit, self._namespace, *keys).reset_time
        return max(1, math.ceil(reset - time.time()))


def count(call: Call, own: tuple[Any, ...] = (), entry: str = "") -> None:
    """Count the call against the server's limits, and against the `own` limits of its `entry`."""
    server = call.server
    limits = [
        *((limit, entry) for limit in own),
        *((one, "") for one in server.settings.rate_limit),
    ]
    caller = f"as {call.subject}" if call.identity else f"at {call.peer.environ.get('REMOTE_ADDR')}"
    try:
        counter = server.counter.get()
        if _is_first_retry(call, counter):
            return
        waits = ((counter.wait(limit, scope, caller), limit) for limit, scope in limits)
        wait, limit = next((found for found in waits if found[0]), (0, None))
    except Exception as error:
        server.app.logger.error("The MCP rate limit storage is down: %r", error)
        raise retry_later(
            503, "Calls cannot be counted just now. Retry shortly.", RETRY_SECONDS
        ) from None
    if wait:
        raise retry_later(429, f"Rate limit of {limit} reached. Retry in {wait} seconds.", wait)


def _is_first_retry(call: Call, counter: Counter) -> bool:
    """Answering a question goes on with a call that was counted. Replaying the answer does not."""
    from limits import RateLimitItemPerSecond

    state = call.state
    if state is None or not state.pending:
        return False
    once = RateLimitItemPerSecond(1, math.ceil(call.server.settings.state_ttl))
    return not counter.wait(once, "retry", state.chain, str(len(state.answers)))
