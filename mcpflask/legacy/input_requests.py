"""Questions for a 2025 client. The adapter asks them, and retries as a modern client would."""

import secrets
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from msgspec.structs import replace

from ..bus.interface import MARK_SECONDS, BusDown
from ..methods.dispatch import dispatch
from ..runtime.call import RELEASE, Call, CallContext, Cancelled, Event
from ..runtime.listening import Subscription, subscribed, wait_for_messages
from ..runtime.request_context import run_in_request
from ..wire.codec import Json, short_repr
from ..wire.errors import HTTPProtocolError
from ..wire.messages import encode_message
from .downgrade import InputUnavailable, downgrade_input_request
from .session import LegacyConnection

# Rounds in a row that get no further. A client that answers by itself would else go on for ever.
MAX_REPEATS = 10
MAX_QUOTED = 200

# The key and the request id of each question before the client, by its answer's topic.
Unanswered = dict[str, tuple[str, str]]


def run_later_rounds(
    call: Call, connection: LegacyConnection, result: Json
) -> Generator[Event, None, tuple[Call, Json]]:
    """Ask and retry until the call completes. Return the last round's call and result."""
    furthest = repeats = 0
    with ExitStack() as abandon, ExitStack() as slot:
        while "inputRequests" in result and (state := call.request_state):
            if call.on_abandon:
                abandon.callback(call.on_abandon)
            if not repeats:
                # Held from here on, or another stream might take it before the second question.
                with _unavailable_if_refused():
                    slot.enter_context(call.transport.stream_slot())
            # Not told from the question itself, whose text may differ each time.
            reached = len(state.answers) + state.seen.total()
            furthest, repeats = (reached, 1) if reached > furthest else (furthest, repeats + 1)
            if repeats > MAX_REPEATS:
                message = f"A question was asked {MAX_REPEATS} times with no usable answer."
                raise InputUnavailable(message)
            answers = yield from _ask(call, connection, result["inputRequests"])
            call = _retry(call, {"requestState": result["requestState"], "inputResponses": answers})
            with closing(call.context):
                result = yield from run_in_request(call.context, dispatch(call))
        # The call has completed, so there is nothing to abandon.
        abandon.pop_all()
    return call, result


@contextmanager
def _unavailable_if_refused() -> Iterator[None]:
    try:
        yield
    except HTTPProtocolError as error:
        raise InputUnavailable(f"The question cannot be asked. {error.message}") from None


def _retry(call: Call, fields: Json) -> Call:
    """Return the next round of `call`, as yet unauthenticated, with `fields` in its params."""
    params = {**call.params, **fields}
    if "arguments" in params:
        params["arguments"] = call.request.sent_arguments()
    request = replace(call.request, params=params)
    return Call(CallContext(call.app_state, call.transport, request), request, call.client)


def _ask(call: Call, connection: LegacyConnection, questions: Json) -> Generator[Event, None, Json]:
    """Return one round's answers by key. Without them, the host is told to take its forms down."""
    unanswered: Unanswered = {}
    try:
        with _unavailable_if_refused():
            return (yield from _send_and_wait(call, connection, questions, unanswered))
    except (InputUnavailable, Cancelled) as error:
        failure = error
    finally:
        # A pipe sends nothing more for a call that its client cancelled, so this goes past it.
        if subscriptions := connection.subscriptions:
            for withdrawal in _withdrawals(unanswered):
                subscriptions.send(withdrawal)
    if not subscriptions:
        yield from _withdrawals(unanswered)
    raise failure


def _send_and_wait(
    call: Call, connection: LegacyConnection, questions: Json, unanswered: Unanswered
) -> Generator[Event, None, Json]:
    """Send each question as a request of its own. It is in `unanswered` until its answer comes."""
    asked, requests = {}, []
    for key, question in questions.items():
        id = f"{key}:{secrets.token_urlsafe(12)}"
        asked[connection.key("answer", id)] = (key, id)
        requests.append(
            encode_message(question["method"], downgrade_input_request(call, question, id), id)
        )
    cancel, subscription = connection.key("cancel", call.request.id), Subscription()
    patience = call.app_state.settings.state_ttl
    answers: Json = {}
    with subscribed(call, connection.pubsub, subscription, [*asked, cancel]):
        # A cancellation from before we listened has left only its mark.
        if call.transport.poll_cancelled():
            raise Cancelled
        connection.expect(asked)
        yield RELEASE
        unanswered.update(asked)
        yield from requests
        expected = time.monotonic()
        for messages in wait_for_messages(call, subscription, time.time() + patience):
            if cancel in messages or call.transport.poll_cancelled():
                raise Cancelled
            for topic in messages.keys() & unanswered.keys():
                key, _ = unanswered.pop(topic)
                answers[key] = _answer_in(messages[topic])
            if not unanswered:
                return answers
            # The wait may be set to outlast a mark.
            if time.monotonic() - expected > MARK_SECONDS / 2:
                expected = time.monotonic()
                connection.expect(unanswered)
            if not messages:
                yield None
        if subscription.lost:
            raise BusDown
    cause = "the server is stopping" if call.transport.closing else f"none came in {patience:g} s"
    raise InputUnavailable(f"The question has no answer: {cause}. Make the call again.")


def _withdrawals(unanswered: Unanswered) -> Iterator[bytes]:
    for _, id in unanswered.values():
        yield encode_message("notifications/cancelled", {"requestId": id})


def _answer_in(response: Json) -> Any:
    # Some JSON-RPC libraries write both members, and the one that does not apply as null.
    error = response.get("error")
    if error is None:
        return response.get("result")
    said = error.get("message") if isinstance(error, dict) else None
    cause = said[:MAX_QUOTED] if isinstance(said, str) else short_repr(error)
    raise InputUnavailable(f"The client could not ask: {cause}")
