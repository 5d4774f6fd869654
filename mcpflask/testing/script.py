"""The user of a call, and the script that stands in for one in a test."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from ..wire.codec import Json, as_json
from .results import ClientResult

# A failure in pytest points at the user's test, not into this file.
__tracebackhide__ = True

# In the order of the questions, or by their keys, or a function of each one's params.
Answers = Sequence[Any] | Mapping[str, Any] | Callable[[Json], Any]

# A scripted function that keeps giving a wrong answer must fail the test, not hang it.
MAX_ROUNDS = 50


class User(Protocol):
    """Whom the server addresses before a request has its result."""

    def answer(self, requests: Json) -> Json:
        """Return the `inputResponses` to one round's `inputRequests`, or raise to give up."""

    def notify(self, params: Json) -> None:
        """Take a report of progress, or a log message."""


class Script:
    """A user who gives each of `answers` once, and records in `result` what the server says."""

    def __init__(self, answers: Answers, result: ClientResult) -> None:
        is_collection = isinstance(answers, Sequence | Mapping) and not isinstance(answers, str)
        if not (is_collection or callable(answers)):
            raise TypeError(f"answers takes one answer a question. Write answers=[{answers!r}].")
        self._answers: Any = answers if callable(answers) else as_json(answers)
        self._result = result
        self._rounds = 0

    def notify(self, params: Json) -> None:
        """Record a report of progress, or a log message."""
        params.pop("progressToken", None)
        reports = self._result.progress if "progress" in params else self._result.logs
        reports.append(params)

    def answer(self, requests: Json) -> Json:
        """Return the responses to one round's requests, or fail if one has no answer."""
        self._rounds += 1
        if self._rounds == MAX_ROUNDS and callable(self._answers):
            raise AssertionError(f"The server keeps asking: {self._result.questions[-1]}")
        return {key: self._respond(key, request) for key, request in requests.items()}

    def _respond(self, key: str, request: Json) -> Json:
        method, params, answers = request["method"], request.get("params", {}), self._answers
        self._result.questions.append(params)
        if callable(answers):
            return _expand(method, params, answers(params))
        place = key if isinstance(answers, dict) else 0
        try:
            answer = answers.pop(place)
        except LookupError:
            cause = f"The server asked {params.get('message', method)!r} (key {key!r})."
            raise AssertionError(f"{cause} Add to answers=.") from None
        return _expand(method, params, answer)


def _expand(method: str, params: Json, answer: Any) -> Json:
    """Expand a short answer, such as `True`, into the result that `method` has."""
    if method == "roots/list":
        return {"roots": [{"uri": root} if isinstance(root, str) else root for root in answer]}
    if method == "sampling/createMessage" and isinstance(answer, str):
        return {"role": "assistant", "content": {"type": "text", "text": answer}, "model": "test"}
    fields = params.get("requestedSchema", {}).get("properties", {})
    if isinstance(answer, bool):
        boxes = {name: True for name, field in fields.items() if field["type"] == "boolean"}
        return {"action": "accept", "content": boxes} if answer else {"action": "decline"}
    if answer is None or answer in ("decline", "cancel"):
        return {"action": answer or "cancel"}
    data: Json = as_json(answer)
    if not isinstance(data, dict):
        raise TypeError(f"{answer!r} answers no form. Give a dict of its fields, True or False.")
    is_result = "requestedSchema" not in params or ("action" in data and "action" not in fields)
    return data if is_result else {"action": "accept", "content": data}
