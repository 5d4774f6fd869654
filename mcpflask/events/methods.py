"""`events/list`, `events/poll`, `events/subscribe` and `events/unsubscribe`."""

import math
import re
import time
from base64 import b64decode
from contextlib import ExitStack, suppress
from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from ..background.callers import Credentials, SavedCall, counted_as, owner_of
from ..methods import lists
from ..public_fetch import is_listed
from ..registry.entries import EventType
from ..runtime.call import Call, ResultStream
from ..runtime.encryption import encrypt, secret_keys
from ..runtime.guards import visible_entries
from ..runtime.invoke import read_arguments
from ..runtime.request_state import fingerprint
from ..schemas.interface import ValidationError
from ..wire.codec import Json, as_json, drop_none, encode, iso_time, short_repr
from ..wire.errors import INVALID_PARAMS, ProtocolError
from ..wire.messages import read_params
from ..wire.revisions import EVENT_ERROR
from . import messages
from .delivery import get_service
from .messages import FORBIDDEN, RESOURCE_EXHAUSTED, UNSUPPORTED, Subscriber, write_cursor
from .store import read_retries, s, watermark

MAX_SUBSCRIPTIONS = 100
MAX_REQUEST_BYTES = 16 * 1024
SHORTEST_LIFE = 60
LONGEST_LIFE = 24 * 60 * 60
POLL_EVENTS = 100
NEXT_POLL_MS = 5000
# With this many events in a cursor whose function has raised, newer ones wait.
MAX_OWED = 100
CURSOR = re.compile(rf":([0-9]{{1,18}}(?:-[0-9]{{1,18}}){{0,{MAX_OWED}}})$")


class Delivery(msgspec.Struct):
    """Where a subscription's events go."""

    mode: str = "webhook"
    url: str = ""
    secret: str = ""


class Params(msgspec.Struct, rename="camel"):
    """The params of any method that names an event type, but for `arguments`."""

    name: str
    delivery: Delivery = msgspec.field(default_factory=Delivery)
    cursor: str | None = None
    max_age_ms: Annotated[float, msgspec.Meta(ge=0)] | None = None
    max_events: Annotated[int, msgspec.Meta(ge=1)] | None = None
    ttl_ms: float | None = None

    def read_cursor(self) -> tuple[int | None, list[int]]:
        """Return the cursor's position, or None for the present, and those that it is owed."""
        if not self.cursor:
            return None, []
        if found := CURSOR.search(self.cursor):
            position, *distances = map(int, found[1].split("-"))
            owed = [position - distance for distance in distances]
            if self.cursor == write_cursor(self.name, position, owed):
                return position, owed
        message = f"Invalid cursor {short_repr(self.cursor)}. Send this event's last, or null."
        raise ProtocolError(INVALID_PARAMS, message)

    @property
    def max_age(self) -> float:
        """The age in seconds of the oldest event to replay."""
        return math.inf if self.max_age_ms is None else self.max_age_ms / 1000


def _no_webhooks(call: Call) -> ProtocolError | None:
    """Return why this caller can only poll, if that is so."""
    if call.context.identity is None:
        return ProtocolError(FORBIDDEN, "A webhook needs an authenticated caller. Use events/poll.")
    if call.transport.name != "http" or not call.app_state.app.secret_key:
        message = "A webhook needs HTTP, and a server with a SECRET_KEY. Use events/poll."
        return ProtocolError(UNSUPPORTED, message, {"feature": "deliveryMode", "value": "webhook"})
    return None


def _read_params(call: Call) -> Params:
    # As plain JSON, because msgspec takes no `LongNumber` for a float.
    return read_params(as_json(call.params), Params)


def _read_request(call: Call) -> tuple[Params, EventType, Json]:
    """Return the params, the event type once its guards have passed, and its valid arguments."""
    params, arguments = _read_params(call), read_arguments(call)
    entry = messages.find_event_type(call, params.name)
    try:
        entry.input.load(as_json(arguments))
    except ValidationError as invalid:
        message = f"Invalid arguments for {entry.name}: {invalid}."
        raise ProtocolError(INVALID_PARAMS, message) from None
    return params, entry, arguments


def list_events(call: Call) -> Json:
    """Serve `events/list`."""
    start = lists.read_cursor(call.method.name, call.params.get("cursor"))
    end = start + call.app_state.settings.page_size
    shown = visible_entries(call, call.app_state.catalog.events.values())
    delivery = ["poll"] if _no_webhooks(call) else ["webhook", "poll"]
    listed = [{**as_json(entry.listing), "delivery": delivery} for entry in shown[start:end]]
    following = lists.write_cursor(call.method.name, end) if shown[end:] else None
    return drop_none({"events": listed, "nextCursor": following})


def poll(call: Call) -> ResultStream:
    """Serve `events/poll`. An event whose function raises stays in the cursor, for the next."""
    params, entry, arguments = _read_request(call)
    (after, owed), store = params.read_cursor(), get_service(call.app_state).store
    start, new = store.read(entry.name, after, POLL_EVENTS, params.max_age)
    again = store.pick(entry.name, owed, params.max_age)
    position, room = start, call.app_state.settings.max_result_bytes
    found: list[Json] = []
    meta: Json = {}
    unsent, has_more = {event.position for event in again}, True
    for event in [*again, *new]:
        try:
            message = yield from messages.make_event(call, entry, arguments, event)
        except ProtocolError as error:
            if len(unsent | {event.position}) > MAX_OWED:
                if position == start:
                    raise
                break
            unsent.add(event.position)
            meta[EVENT_ERROR] = {"code": error.code, "message": error.message}
        else:
            room -= len(encode(message))
            if message and found and (room < 0 or len(found) == params.max_events):
                break
            found += [message] if message else []
            unsent.discard(event.position)
        position = max(position, event.position)
    else:
        has_more = len(new) == POLL_EVENTS
    return {
        "events": found,
        "cursor": write_cursor(entry.name, position, unsent),
        "truncated": after not in (None, start) or len(again) < len(owed),
        "hasMore": has_more,
        "nextPollMs": NEXT_POLL_MS,
        **({"_meta": meta} if meta else {}),
    }


def _subscription_id(call: Call, params: Params, arguments: Json) -> str:
    key = [call.app_state.namespace, owner_of(call.context), params.delivery.url, params.name]
    return f"sub_{fingerprint([*key, arguments])}"


def _check_delivery(call: Call, delivery: Delivery) -> None:
    """Refuse a mode, a URL or a secret that cannot be used."""
    if delivery.mode != "webhook":
        data = {"feature": "deliveryMode", "value": delivery.mode[:40]}
        raise ProtocolError(UNSUPPORTED, "'delivery.mode' must be 'webhook'.", data)
    settings, key, is_allowed = call.app_state.settings, b"", False
    with suppress(ValueError):
        url = urlsplit(delivery.url)
        is_allowed = is_listed(delivery.url, settings.callback_origins) or url.scheme == "https"
        is_allowed &= bool(url.hostname) and "@" not in url.netloc
    if not is_allowed or re.search(r"[^!-~]|#", delivery.url):
        raise ProtocolError(
            INVALID_PARAMS,
            "'delivery.url' must be an https URL in ASCII, with no user or fragment. The server "
            f"can allow other origins with {settings.key('callback_origins')}.",
        )
    with suppress(ValueError):
        if found := re.fullmatch(r"whsec_([A-Za-z0-9+/]+)={0,2}", delivery.secret):
            key = b64decode(found[1] + "==")
    if not 24 <= len(key) <= 64:
        message = "'delivery.secret' must be whsec_ and then the base64 of 24 to 64 bytes."
        raise ProtocolError(INVALID_PARAMS, message)


def _exhausted(limit: str, most: int, advice: str) -> ProtocolError:
    message = f"The limit of {most} {limit} is reached. {advice}"
    return ProtocolError(RESOURCE_EXHAUSTED, message, {"limit": limit, "max": most})


def _verify(call: Call, id: str, subscriber: Subscriber) -> None:
    """Verify a callback. Those that hang must not take all the threads of the site."""
    lock = get_service(call.app_state).verifying
    with ExitStack() as stack:
        if lock.acquire(blocking=False):
            stack.callback(lock.release)
        else:
            stack.enter_context(call.transport.waiting())
        messages.verify(id, subscriber, call.app_state.settings.callback_origins)


def _expiry(call: Call, params: Params, credentials: Credentials) -> float:
    """Return when a subscription ends. A token that is replayed must be renewed by then."""
    life = LONGEST_LIFE if params.ttl_ms is None else params.ttl_ms / 1000
    end, identity = time.time() + min(max(life, SHORTEST_LIFE), LONGEST_LIFE), call.context.identity
    if identity and identity.expires_at and not credentials.grant_id:
        return min(end, identity.expires_at)
    return end


def subscribe(call: Call) -> Json:
    """Serve `events/subscribe`, which also refreshes a subscription."""
    if refusal := _no_webhooks(call):
        raise refusal
    if len(call.request.body) > MAX_REQUEST_BYTES:
        raise _exhausted("bytes", MAX_REQUEST_BYTES, "Subscribe with shorter arguments.")
    params, entry, arguments = _read_request(call)
    delivery, service = params.delivery, get_service(call.app_state)
    position, owed = params.read_cursor()
    after = None if position is None else watermark(position, owed)
    _check_delivery(call, delivery)
    id, credentials = _subscription_id(call, params, arguments), Credentials.of(call)
    row: Json = {"id": id, "name": entry.name, "owner": owner_of(call.context)}
    row |= {"url": fingerprint(delivery.url), "host": fingerprint(urlsplit(delivery.url).netloc)}
    row |= {"caller": counted_as(call), "grant_id": credentials.grant_id}
    own = {one.id: one for one in service.store.find(s.caller == row["caller"])}
    subscriber = Subscriber(
        SavedCall.of(call), credentials, arguments, delivery.url, delivery.secret
    )
    too_many = _exhausted("subscriptions", MAX_SUBSCRIPTIONS, "Unsubscribe from one.")
    start, _ = service.store.read(entry.name, after, 1, params.max_age)
    if old := own.get(id):
        if before := service.open(old):
            retiring = (before.secret, time.time() + messages.ROTATION_SECONDS)
            subscriber.retiring = before.retiring if before.secret == delivery.secret else retiring
        start, truncated = watermark(old.position, read_retries(old)), old.truncated
        row |= {"truncated": False} if truncated else {}
    elif len(own) >= MAX_SUBSCRIPTIONS:
        raise too_many
    else:
        if not any((one.owner, one.url) == (row["owner"], row["url"]) for one in own.values()):
            _verify(call, id, subscriber)
        truncated = after not in (None, start)
    keys = secret_keys(call.app_state.app)
    row["subscriber"] = encrypt(keys, f"subscription.v1.{id}", subscriber)
    row["expires_at"] = _expiry(call, params, credentials)
    # The caller may have made others while the callback was verified.
    if not service.store.save(row, start, MAX_SUBSCRIPTIONS):
        raise too_many
    service.wake()
    return {
        "id": id,
        "refreshBefore": iso_time(row["expires_at"]),
        "cursor": write_cursor(entry.name, start),
        "truncated": truncated,
        "deliveryStatus": {"active": True, "lastError": old.last_error if old else None},
    }


def unsubscribe(call: Call) -> Json:
    """Serve `events/unsubscribe`. It needs no access to the event, and may be repeated."""
    if refusal := _no_webhooks(call):
        raise refusal
    params = _read_params(call)
    if not params.delivery.url:
        raise ProtocolError(INVALID_PARAMS, "'delivery.url' must be the subscription's URL.")
    id, service = _subscription_id(call, params, read_arguments(call)), get_service(call.app_state)
    service.store.end(s.id == id)
    service.keeper.revoke(id)
    return {}
