"""`when` hides an entry, `scopes` challenges for it, and a rate limit counts its calls."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from werkzeug.exceptions import HTTPException

from ..app_state import AppState
from ..registry.entries import Entry
from ..wire.errors import HTTPProtocolError, retry_later
from .call import Call
from .error_handling import log_exception
from .request_state import RequestState

E = TypeVar("E", bound=Entry)


def _guard_passes(call: Call, guard: Callable[[], object]) -> bool:
    try:
        answer = call.app_state.app.ensure_sync(guard)()
        # These are all true, and none was meant as a yes.
        if callable(answer) or isinstance(answer, Iterator) or hasattr(answer, "__await__"):
            raise TypeError(f"A when= guard must return a truth value, not a {type(answer)}.")
        return bool(answer)
    except HTTPException:
        return False
    except Exception as error:
        log_exception(call.context, error)
        call.guard_raised = True
        return False


def visible_entries(call: Call, entries: Iterable[E]) -> list[E]:
    """Return the entries whose `when` guards pass for this caller."""
    # A Module's guard is asked once, not once for each of its handlers.
    answers: dict[int, bool] = {}

    def holds(guard: Callable[[], object]) -> bool:
        if id(guard) not in answers:
            answers[id(guard)] = _guard_passes(call, guard)
        return answers[id(guard)]

    return [e for e in list(entries) if not e.policy.when or all(map(holds, e.policy.when))]


def has_scopes(call: Call, entry: Entry) -> bool:
    """Whether the caller has every scope that `entry` needs."""
    identity = call.context.identity
    return entry.policy.scopes <= (identity.scopes if identity else frozenset())


def check_access(call: Call, entry: Entry) -> bool:
    """Return whether `entry` exists for this caller. Raise a 403 if they lack its scopes."""
    policy = entry.policy
    if policy.when and not all(_guard_passes(call, guard) for guard in policy.when):
        return False
    if policy.scopes and not has_scopes(call, entry):
        scopes = sorted(policy.scopes)
        raise HTTPProtocolError(
            403,
            f"Insufficient scope: {entry.name!r} needs {' '.join(scopes)}. Get a token with that.",
            {"error": "insufficient_scope", "requiredScopes": scopes},
        )
    return True


def enforce_rate_limit(call: Call) -> None:
    """Count the call against the server's limits, and against those of its entry."""
    app_state, identity = call.app_state, call.context.identity
    limits = [(limit, "") for limit in app_state.settings.rate_limit]
    if entry := call.entry:
        # Two resources may have one name.
        name = entry.listing.get("uri") or entry.listing.get("uriTemplate") or entry.name
        limits += [(limit, f"{entry.kind} {name}") for limit in entry.policy.limits]
    address = call.transport.environ.get("REMOTE_ADDR")
    caller = f"as {identity.subject}" if identity else f"at {address}"
    count_call(app_state, caller, limits, call.request_state)


def count_call(
    app_state: AppState,
    caller: str,
    limits: list[tuple[Any, str]],
    state: RequestState | None = None,
) -> None:
    """Count one use against each limit and its scope, or raise HTTPProtocolError.

    The first retry with an answer in `state` goes on with a call that was counted. Replaying the
    same answer is counted anew.
    """
    try:
        limiter = app_state.rate_limiter.get()
        if state and state.pending:
            key = f"retry/{state.chain}/{len(state.answers)}"
            # A requestState's age is counted in whole seconds, so it may live one longer.
            if limiter.is_new(key, app_state.settings.state_ttl + 1):
                return
        reached = limiter.hit(caller, limits)
    except Exception as error:
        app_state.app.logger.error("The MCP rate limit storage is down: %r", error)
        raise retry_later(503, "Calls cannot be counted just now. Retry shortly.") from None
    if reached:
        wait, limit = reached
        raise retry_later(429, f"Rate limit of {limit} reached. Retry in {wait} seconds.", wait)
