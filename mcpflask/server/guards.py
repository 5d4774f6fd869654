"""`when` hides an entry, and `scopes` challenges for it."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from werkzeug.exceptions import HTTPException

from ..wire.errors import Refusal
from .call import Call
from .entries import Entry
from .failures import report

E = TypeVar("E", bound=Entry)


def _holds(call: Call, guard: Callable[[], object]) -> bool:
    try:
        answer = call.server.app.ensure_sync(guard)()
        # These are all true, and none was meant as a yes.
        if callable(answer) or isinstance(answer, Iterator) or hasattr(answer, "__await__"):
            raise TypeError(f"A when= guard must return a truth value, not a {type(answer)}.")
        return bool(answer)
    except HTTPException:
        return False
    except Exception as error:
        report(call, error)
        return False


def visible(call: Call, entries: Iterable[E]) -> list[E]:
    # A Module's guard is asked once, not once for each of its handlers.
    answers: dict[int, bool] = {}

    def holds(guard: Callable[[], object]) -> bool:
        if id(guard) not in answers:
            answers[id(guard)] = _holds(call, guard)
        return answers[id(guard)]

    return [e for e in entries if not e.terms.when or all(map(holds, e.terms.when))]


def has_scopes(call: Call, entry: Entry) -> bool:
    return entry.terms.scopes <= (call.identity.scopes if call.identity else frozenset())


def admit(call: Call, entry: Entry) -> bool:
    """False if `entry` does not exist for this caller. Refuses one who lacks its scopes."""
    terms = entry.terms
    if terms.when and not all(_holds(call, guard) for guard in terms.when):
        return False
    if terms.scopes and not has_scopes(call, entry):
        scopes = sorted(terms.scopes)
        raise Refusal(
            403,
            f"Insufficient scope: {entry.name!r} needs {' '.join(scopes)}. Get a token with that.",
            {"error": "insufficient_scope", "requiredScopes": scopes},
        )
    return True
