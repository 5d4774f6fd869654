"""The draft MCP Events extension: `@mcp.event` and `mcp.emit`.

`emit` appends a value to the log of its event type, and does no more. A subscription is a position
in that log, which a client moves by polling, or `delivery` by posting to its callback. Either way,
the event's function makes the payload only then, as the subscriber.
"""

from collections.abc import Callable, Iterator
from functools import partial

from ..app_state import AppState
from ..background.threads import on_first_request
from ..registry.catalog import Catalog
from ..registry.entries import EventType, Method
from ..wire.codec import short_repr
from . import methods
from .delivery import get_service
from .store import s

METHODS = (
    Method("events/list", methods.list_events),
    Method("events/poll", methods.poll),
    Method("events/subscribe", methods.subscribe),
    Method("events/unsubscribe", methods.unsubscribe),
)


def add_event_type(
    catalog: Catalog, entry: EventType, for_each_app: Callable[[Callable[[AppState], None]], None]
) -> None:
    """Add an event type to a server, and with the first the methods."""
    for name in catalog.methods.keys() & {method.name for method in METHODS}:
        raise ValueError(f"a server with events serves {name} itself. Remove that @mcp.method.")
    if not catalog.events:
        for method in METHODS:
            catalog.add_method(method)
        for_each_app(_init_app)
    catalog.add(entry)


def _init_app(app_state: AppState) -> None:
    """Prepare one app of a server with events. This starts nothing, since a fork may follow."""
    on_first_request(
        app_state.app, lambda server: get_service(app_state).threads.start_polling(server)
    )
    app_state.checks.append(_check)
    app_state.grant_notes.append(partial(_describe, app_state))
    app_state.on_grants_ended.append(
        lambda ids: get_service(app_state).store.end(s.grant_id.in_(ids))
    )


def _describe(app_state: AppState, grant_ids: list[str]) -> list[str]:
    """Return what an assistant listens to, for the connections page."""
    service, lines = get_service(app_state), set()
    for row in service.store.find(s.grant_id.in_(grant_ids)):
        arguments = subscriber.arguments if (subscriber := service.open(row)) else {}
        filters = ", ".join(f"{key}: {short_repr(value)}" for key, value in arguments.items())
        lines.add(f"Listens to {row.name} ({filters})" if filters else f"Listens to {row.name}")
    return sorted(lines)


def _check(app_state: AppState) -> Iterator[tuple[str, str]]:
    """Yield what will keep hosts from subscribing, or from understanding an event."""
    settings, catalog = app_state.settings, app_state.catalog
    if not (catalog.authenticate or settings.oauth_resource):
        yield "warning", "With no authentication, events can only be polled. ChatGPT does not poll."
    elif not app_state.app.secret_key:
        yield "error", "No secret key, so no host can subscribe to events. Set SECRET_KEY."
    if any(origin.startswith("http:") for origin in settings.callback_origins):
        key = settings.key("callback_origins")
        yield "warning", f"{key} lets any caller send to plain HTTP. Unset it in production."
    for entry in catalog.events.values():
        if not entry.listing.get("description"):
            yield "warning", f"Event {entry.name!r} has no description. Give it a docstring."
        if entry.output is None:
            cause = "its payload has no schema, so all that it returns is sent"
            yield "warning", f"Event {entry.name!r}: {cause}. Annotate it, or pass output=."
