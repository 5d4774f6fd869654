"""Questions for a 2025 client. The adapter asks them, and retries as a modern client would."""

import secrets
import time
from collections import Counter
from collections.abc import Generator

from ..bus.interface import BusDown
from ..server.call import RELEASE, Call, Cancelled, Event
from ..server.context import in_request
from ..server.dispatch import dispatch
from ..server.inbox import Inbox, arrivals, listening
from ..server.request_state import fingerprint
from ..wire.codec import Json, show
from ..wire.errors import Refusal
from ..wire.messages import outgoing
from .conversation import Conversation
from .shapes import Unanswered, older_question

# A client that answers by itself, and wrongly, would otherwise be asked for ever.
MAX_REPEATS = 10


def further_rounds(
    call: Call, conversation: Conversation, result: Json
) -> Generator[Event, None, tuple[Call, Json]]:
    """The last round's call and result."""
    asked: Counter[str] = Counter()
    while "inputRequests" in result:
        questions = result["inputRequests"]
        asked.update(map(fingerprint, questions.items()))
        if max(asked.values()) > MAX_REPEATS:
            raise Unanswered(f"A question was asked {MAX_REPEATS} times with no usable answer.")
        try:
            answers = yield from _ask(call, conversation, questions)
        except BusDown:
            raise Unanswered("The question cannot be asked: the message bus is down.") from None
        except Refusal as refusal:
            raise Unanswered(f"The question cannot be asked. {refusal.message}") from None
        call = call.retry({"requestState": result["requestState"], "inputResponses": answers})
        result = yield from in_request(call, dispatch)
    return call, result


def _ask(call: Call, conversation: Conversation, questions: Json) -> Generator[Event, None, Json]:
    ids = {key: f"{key}:{secrets.token_urlsafe(12)}" for key in questions}
    requests = [
        outgoing(question["method"], older_question(call, question, ids[key]), ids[key])
        for key, question in questions.items()
    ]
    awaited = {conversation.key("answer", id): key for key, id in ids.items()}
    cancel = conversation.key("cancel", call.id)
    patience = call.server.settings.state_ttl
    answers: Json = {}
    inbox = Inbox()
    with call.peer.waiting(), listening(call, conversation.hub, inbox, [*awaited, cancel]):
        with conversation.hub.reaching() as bus:
            for topic in awaited:
                bus.mark(topic)
        yield RELEASE
        yield from requests
        for messages in arrivals(call, inbox, time.time() + patience):
            if cancel in messages or call.cancelled:
                yield from _withdraw(ids, answers)
                raise Cancelled
            for topic, message in messages.items():
                if "error" in message:
                    raise Unanswered(f"The client could not ask: {show(message['error'])}")
                answers.setdefault(awaited[topic], message.get("result"))
            if len(answers) == len(questions):
                return answers
            if not messages:
                yield None
    yield from _withdraw(ids, answers)
    if inbox.lost:
        raise BusDown
    cause = "the server is stopping" if call.peer.closing else f"none came in {patience:g} seconds"
    raise Unanswered(f"The question has no answer: {cause}. Make the call again.")


def _withdraw(ids: dict[str, str], answers: Json) -> list[bytes]:
    """So that the host takes down a form that nobody awaits."""
    unanswered = [id for key, id in ids.items() if key not in answers]
    return [outgoing("notifications/cancelled", {"requestId": id}) for id in unanswered]
