"""Asking by replay: a question ends the round, and the retry runs the handler from the top."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from ..extras import require
from ..questions import Declined, Form, Question, question_types
from ..schemas.interface import ValidationError
from ..wire.codec import Json, as_json, encode
from ..wire.errors import INTERNAL_ERROR, INVALID_PARAMS, MISSING_CAPABILITY, ProtocolError
from ..wire.revisions import MODERN
from .call import Call, get_context
from .encryption import secret_keys
from .request_state import RequestState, StateSerializer, fingerprint

T = TypeVar("T")

CONFIRMATION = {
    "type": "object",
    "properties": {"confirm": {"type": "boolean", "title": "Confirm"}},
    "required": ["confirm"],
}


class InputRequired(BaseException):
    """Ends the round. It is no Exception, so that a handler's `except Exception` lets it pass."""

    def __init__(self) -> None:
        super().__init__("The call is waiting for the client's answer.")
        self.requests: Json = {}
        self.pending: dict[str, str] = {}


def ask(question: Question[T]) -> T:
    """Ask the client a question, and return its answer.

    Until there is an answer, this ends the round. The client then retries, and the handler runs
    again from the top, so ask before you act.

    ::

        details = ask(Form("Where should it go?", Address))

    :param question: A `Form` or a `Visit`.
    :raises Declined: The user declined or dismissed the question.
    """
    answer: T = ask_all(question)[0]
    return answer


def ask_all(*questions: Question[Any]) -> tuple[Any, ...]:
    """Ask several questions in one round, and return the answers in the same order.

    :param questions: Each as for `ask`.
    :raises Declined: The user declined or dismissed any of them.
    """
    call = _asking_call()
    state = _request_state(call)
    # A later round would skip it, and its answer would pass for that of the next question.
    if state.remembering:
        raise RuntimeError("A function given to remember cannot ask. Ask before you call remember.")
    signal = InputRequired()
    answers = [_answer(call, state, question, signal) for question in questions]
    for answer in answers:
        if isinstance(answer, Declined):
            raise answer
    if signal.requests:
        raise signal
    return tuple(answers)


def confirm(message: str, *, key: str | None = None) -> bool:
    """Ask the user a yes-or-no question, and return whether they agree.

    A client can say yes by itself, so this is not authorization. As with `ask`, the handler runs
    again from the top with the answer.

    :param message: The question, such as "Delete 12 records?".
    :param key: The question's name in the protocol. By default, questions are numbered.
    """
    try:
        return ask(Form(message, CONFIRMATION, key=key))["confirm"] is True
    except Declined:
        return False


def can_ask(kind: type[Question[Any]], /) -> bool:
    """Return whether this client takes such questions, so that a handler can do without.

    :param kind: The class of the question, as in `can_ask(Form)`.
    """
    call = get_context().call
    return bool(call and call.method.may_ask and _supports(call, *question_types([kind])))


def remember(key: str, function: Callable[[], Any]) -> Any:
    """Run `function` once for all rounds of this call, and return its value as JSON data.

    The value travels through the client, encrypted, so keep it small. This needs the `remember`
    extra.

    :param key: Tells this value from the call's other remembered values.
    :param function: Takes no arguments, and must not ask.
    """
    # Whatever the client, so that a missing library shows before the function has acted.
    require("cryptography", "remember")
    state, key = _request_state(_asking_call()), str(key)
    if key not in state.remembered:
        outer, state.remembering = state.remembering, True
        try:
            state.remembered[key] = as_json(function())
        finally:
            state.remembering = outer
    return as_json(state.remembered[key])


def _asking_call() -> Call:
    call = get_context().call
    if call is None or call.entry is None or not call.method.may_ask:
        raise RuntimeError("Only a tool, a resource or a prompt can ask or remember.")
    return call


def _request_state(call: Call) -> RequestState:
    call.request_state = call.request_state or RequestState()
    return call.request_state


def _answer(call: Call, state: RequestState, question: Question[Any], signal: InputRequired) -> Any:
    """Return the value or the Declined for `question`. With neither, add it to `signal`."""
    if not isinstance(question, Question):
        raise TypeError(f"Ask a question such as Form(message, schema), not {question!r}.")
    request: Json = {"method": question._method, "params": question._params}
    # An answer counts only for the very question asked, and for that one time of asking it.
    mark = fingerprint(request)
    state.seen[mark] += 1
    mark = f"{mark}.{state.seen[mark]}"
    key = question._key or f"question_{state.seen.total()}"
    if question._is_settled():
        return None
    answer = state.answers.pop(mark, None)
    if answer is None and state.pending.get(key, question._stateless and mark) == mark:
        answer = (call.params.get("inputResponses") or {}).get(key)
        # It is spent, whatever else is asked under this key.
        state.pending[key] = ""
    try:
        if answer is not None:
            try:
                value = question._read(as_json(answer))
            except Declined as declined:
                value = declined
            state.answers[mark] = answer
            return value
    except ValidationError as invalid:
        message = f"{question._params['message']}\n\nThat answer was not accepted: {invalid}."
        request["params"] = {**question._params, "message": message}
    except (ValueError, msgspec.ValidationError):
        pass
    check_capability(call, type(question))
    if key in signal.requests:
        raise ValueError(f"Two questions have the key {key!r}. Give each its own.")
    signal.requests[key], signal.pending[key] = request, mark
    return None


def _supports(call: Call, kind: type[Question[Any]]) -> bool:
    name, *feature = kind._needs
    declared = call.client.capabilities.get(name)
    if not isinstance(declared, dict):
        return False
    # Forms came first, so a client that names no mode means forms.
    return not feature or feature[0] in declared or (feature == ["form"] and "url" not in declared)


def check_capability(call: Call, kind: type[Question[Any]]) -> None:
    """Raise the protocol's error if the client does not take such questions."""
    if not _supports(call, kind):
        name, *feature = kind._needs
        raise ProtocolError(
            MISSING_CAPABILITY,
            f"This call asks a question. That needs the capability {'.'.join(kind._needs)}.",
            {"requiredCapabilities": {name: {mode: {} for mode in feature}}},
        )


def _serializer(call: Call) -> StateSerializer:
    """Return the serializer whose tokens open only for this caller and this very call."""
    arguments = call.request.sent_arguments() or {}
    identity = call.context.identity
    caller = (identity.subject, identity.client_id) if identity else (None, None)
    bound = [call.app_state.namespace, *caller, call.method.name, call.name, arguments]
    bound += [call.transport.address] if call.transport.address else []
    key = call.transport.fallback_secret_key
    return StateSerializer(secret_keys(call.app_state.app) or ([key] if key else []), bound)


def load_retry(call: Call) -> None:
    """Load the state that a retry brings. A bad token stops it before the handler runs."""
    if not isinstance(call.params.get("inputResponses"), dict | None):
        raise ProtocolError(INVALID_PARAMS, "Invalid params: 'inputResponses' must be an object.")
    if (token := call.params.get("requestState")) is not None:
        call.request_state = _serializer(call).loads(token, call.app_state.settings.state_ttl)


def input_required_result(call: Call, signal: InputRequired) -> Json:
    """Return the result that puts the round's questions to the client."""
    state = _request_state(call)
    state.pending = signal.pending
    app, settings = call.app_state.app, call.app_state.settings
    if not (app.secret_key or call.transport.fallback_secret_key):
        raise _fault(call, "Asking a question over HTTP needs SECRET_KEY. Set it in app.config.")
    token = _serializer(call).dumps(state)
    # It goes out as a result, and comes back beside the answer. A 2025 call's stays on the server.
    room = min(settings.max_result_bytes, settings.max_message_bytes - len(encode(call.arguments)))
    if len(token) > room and call.client.protocol_version == MODERN:
        advice = "Give remember an id and not the data."
        raise _fault(call, f"This call's state is {len(token)} bytes, but {room} fit. {advice}")
    return {"resultType": "input_required", "inputRequests": signal.requests, "requestState": token}


def _fault(call: Call, message: str) -> ProtocolError:
    call.app_state.app.logger.error(message)
    return ProtocolError(INTERNAL_ERROR, message)
