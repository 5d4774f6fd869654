"""One server's events in one process: emitting them, and posting them to callbacks.

A subscription is served in turns, each under a lease. A turn stores its progress as it ends, so
one that is killed is repeated. An outage pauses the subscription. An event that fails by itself is
set aside for later, and the next goes on.
"""

import threading
import time
from collections import Counter
from functools import partial

import msgspec

from ..app_state import AppState
from ..background.callers import SavedCaller
from ..background.leases import Lease, LeaseKeeper
from ..background.threads import ThreadPool, find_service
from ..runtime.call import Call, ResultStream
from ..runtime.encryption import decrypt, secret_keys
from ..runtime.request_context import send_call_started
from ..wire.codec import Json, encode
from ..wire.errors import INTERNAL_ERROR, ProtocolError
from . import messages
from .messages import FORBIDDEN, NOT_FOUND, CallbackError, Subscriber
from .store import EventStore, Row, open_database, read_retries, s, subscriptions, watermark

EXTENSION_KEY = "mcpflask.events"
MAX_VALUE_BYTES = 64 * 1024
POLL_SECONDS = 0.25
LEASE_SECONDS = 10
TURN_SECONDS = 1
TURN_EVENTS = 100
FIRST_PAUSE = 1
LONGEST_PAUSE = 600
# With this many events set aside, newer ones wait.
MAX_RETRIES = 1000
# Threads mostly wait for receivers, so there are many. No one caller or host gets them all.
THREADS = 128
THREADS_PER_CALLER = 4
THREADS_PER_HOST = 32
THREADS_PER_POLL = 16
# Only this many do anything else at once, so that the site keeps its CPU and its connections.
THREADS_AT_WORK = 4
# The statuses by which a receiver refuses an event for good, and those that may be of that event.
REFUSED = (410, 413)
FAILED = (400, 422, 500)


def backoff(failures: int) -> float:
    """Return the time of the next try, after this many that failed."""
    return time.time() + min(FIRST_PAUSE * 2.0 ** min(failures - 1, 30), LONGEST_PAUSE)


class EventService:
    """The store, and the threads that deliver from it."""

    def __init__(self, app_state: AppState) -> None:
        self.app_state = app_state
        self.store = EventStore(app_state)
        logger = app_state.app.logger
        self.threads = ThreadPool("mcpflask-event", THREADS, self._work, self._poll, logger)
        self.keeper: LeaseKeeper[Lease] = LeaseKeeper(
            open_database(app_state), subscriptions, logger, lambda lease: None
        )
        self.at_work = threading.Semaphore(THREADS_AT_WORK)
        # Held by the one verification that needs no stream slot.
        self.verifying = threading.Lock()
        self._lock = threading.Lock()
        # What was due at the last look. It is kept by host, to pass over a slow one at once.
        self._due: dict[str, list[Row]] = {}
        self._is_stale = False
        # The turns that are running, by caller and by host.
        self._turns: Counter[str] = Counter()

    def emit(self, name: str, value: object) -> None:
        """Store an event, and have it delivered."""
        if (entry := self.app_state.catalog.events.get(name)) is None:
            known = ", ".join(self.app_state.catalog.events)
            raise ValueError(f"There is no event {name!r} (valid: {known}).")
        try:
            entry.decode(data := encode(value))
        except (TypeError, msgspec.ValidationError) as error:
            raise TypeError(
                f"Event {name!r} cannot take this value: {error}. Emit an id."
            ) from None
        if len(data) > MAX_VALUE_BYTES:
            raise ValueError(
                f"Event {name!r}: the value is over {MAX_VALUE_BYTES} bytes. Emit an id."
            )
        self.store.append(name, data)
        self.wake()

    def wake(self) -> None:
        """Look for what is due without waiting for the next poll."""
        # A command or a job only stores its events.
        if self.threads.polling and not self._is_stale:
            self._is_stale = True
            self.threads.wake()

    def open(self, row: Row) -> Subscriber | None:
        """Return what a subscription keeps encrypted, or None if it was under another key."""
        keys = secret_keys(self.app_state.app)
        return decrypt(keys, f"subscription.v1.{row.id}", row.subscriber, Subscriber)

    def _poll(self) -> float:
        if self.store.database.may_exist():
            self.threads.wake(min(self._look(), THREADS_PER_POLL))
            self.store.prune()
        return POLL_SECONDS

    def _look(self) -> int:
        """Queue the subscriptions that are due, and return how many they are."""
        self._is_stale = False
        # During a deploy, an event that is new is left to the workers that know it.
        found = self.store.due(list(self.app_state.catalog.events))
        due: dict[str, list[Row]] = {}
        for one in found:
            due.setdefault(one.host, []).append(one)
        self._due = due
        return len(found)

    def _take(self) -> Row | None:
        """Return the first subscription that is due, and whose host and caller have room."""
        with self._lock:
            due, turns = self._due, self._turns
            for host, waiting in due.items():
                if turns[host] >= THREADS_PER_HOST:
                    continue
                for index, one in enumerate(waiting):
                    if turns[one.caller] < THREADS_PER_CALLER:
                        turns.update([one.caller, host])
                        if len(waiting) == 1:
                            del due[host]
                        return waiting.pop(index)
        return None

    def _work(self) -> None:
        while self.threads.may_claim():
            with self.at_work:
                if due := self._take():
                    try:
                        self._run(Lease(due.id, LEASE_SECONDS))
                    finally:
                        with self._lock:
                            self._turns -= Counter([due.caller, due.host])
                # To look again while many wait would cost the square of their number.
                elif self._is_stale and not self._due:
                    self.threads.wake(min(self._look(), THREADS_AT_WORK) // 2)
                else:
                    return

    def _run(self, lease: Lease) -> None:
        if row := self.store.claim(lease):
            self.threads.note_run(lease)
            with self.keeper.keeping(lease):
                changes = Turn(self, row, lease).run()
            # A turn that was told to stop may have passed over an event.
            self.store.release(lease, {} if lease.is_lost() else changes)
            self._is_stale = True


class Turn:
    """One run of deliveries to one subscription."""

    def __init__(self, service: EventService, row: Row, lease: Lease) -> None:
        self._service, self._row, self._lease = service, row, lease
        self._app_state = service.app_state
        self._position: int = row.position
        self._retries = read_retries(row)
        self._changes: Json = {"failures": 0}

    def run(self) -> Json:
        """Deliver what is due, and return the columns to store."""
        row, resume_at = self._row, None
        try:
            self._deliver_due()
        except ProtocolError as error:
            if error.code in (NOT_FOUND, FORBIDDEN) or getattr(error, "status", 0) in (401, 403):
                self._warn("has ended", error)
                # A refresh may have brought credentials that pass.
                self._service.store.end(s.id == row.id, s.subscriber == row.subscriber)
            else:
                self._warn("is paused", error)
                self._changes["failures"] = row.failures + 1
                resume_at = backoff(row.failures + 1)
        retry_at = min((at for _, at in self._retries.values()), default=None)
        if len(self._retries) >= MAX_RETRIES:
            resume_at = resume_at or retry_at
        progress = {"position": self._position, "retries": encode(self._retries)}
        times = {"retry_at": retry_at, "lease_until": resume_at or time.time()}
        return {**self._changes, **progress, **times}

    def _warn(self, outcome: str, error: ProtocolError) -> None:
        message = "MCP subscription %s to %r %s: %s"
        cause = f"{error.message} ({error.__cause__!r})" if error.__cause__ else error.message
        self._app_state.app.logger.warning(message, self._row.id, self._row.name, outcome, cause)

    def _deliver_due(self) -> None:
        service, row, now = self._service, self._row, time.time()
        if (subscriber := service.open(row)) is None:
            cause = "It was stored under another SECRET_KEY. Add that to SECRET_KEY_FALLBACKS."
            raise ProtocolError(INTERNAL_ERROR, cause)
        due = [position for position, (_, at) in self._retries.items() if at <= now]
        again = service.store.pick(row.name, due)
        pruned = set(due) - {event.position for event in again}
        self._retries = {key: one for key, one in self._retries.items() if key not in pruned}
        room = min(TURN_EVENTS, MAX_RETRIES - len(self._retries))
        self._position, new = service.store.read(row.name, row.position, max(room, 1))
        if pruned or self._position != row.position:
            self._changes["truncated"] = True
        for event in [*again, *new[:room]]:
            self._deliver(subscriber, event)
            self._position = max(self._position, event.position)
            if time.time() > min(now + TURN_SECONDS, row.expires_at) or self._lease.is_lost():
                return

    def _deliver(self, subscriber: Subscriber, event: Row) -> None:
        """Deliver an event, drop it or set it aside. Raise ProtocolError if no other would pass."""
        row, others = self._row, self._retries.keys() - {event.position}
        caller = SavedCaller(self._app_state, subscriber.call, subscriber.credentials)
        message = caller.run(row.owner, partial(self._make_event, subscriber, event))
        failure = message.get("error")
        if message and not failure and not self._lease.is_lost():
            safe = watermark(max(self._position, event.position), others)
            message["cursor"] = messages.write_cursor(row.name, safe)
            self._changes["last_error"] = None
            try:
                self._post(subscriber, message)
            except CallbackError as error:
                self._changes["last_error"] = error.reason
                if error.callback_status in REFUSED:
                    self._warn(f"has refused {event.id} for good", error)
                elif error.callback_status in FAILED:
                    failure = error
                else:
                    raise
        failures, _ = self._retries.pop(event.position, (0, 0))
        if failure:
            self._warn(f"will get {event.id} later", failure)
            self._retries[event.position] = (failures + 1, backoff(failures + 1))

    def _post(self, subscriber: Subscriber, message: Json) -> None:
        """Post a message, and let another thread work meanwhile."""
        origins, at_work = self._app_state.settings.callback_origins, self._service.at_work
        at_work.release()
        try:
            messages.post(self._row.id, subscriber, message, origins, messages.POST_SECONDS)
        finally:
            at_work.acquire()

    def _make_event(self, subscriber: Subscriber, event: Row, call: Call) -> ResultStream:
        send_call_started(call.context)
        entry = messages.find_event_type(call, self._row.name)
        try:
            return (yield from messages.make_event(call, entry, subscriber.arguments, event))
        except ProtocolError as error:
            return {"error": error}


get_service = partial(find_service, EXTENSION_KEY, EventService)
