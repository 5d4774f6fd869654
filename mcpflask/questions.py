"""The questions that a handler can put to the client, and how each one's answer is read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar, overload
from urllib.parse import urlsplit

import msgspec

from .schemas.elicitation import form_input
from .wire.codec import Json, as_json, as_lazy_json, drop_none
from .wire.content import Content, Message, to_messages
from .wire.errors import ToolError
from .wire.values import is_lazy

T = TypeVar("T")


class Declined(ToolError):
    """Raised by `ask` when the user declines or dismisses a question.

    Uncaught, it ends the call with an error that says so.

    Args:
        action: `"decline"` or `"cancel"`.
    """

    action: str
    """`"decline"` if the user said no, and `"cancel"` if they dismissed the question."""

    def __init__(self, action: str = "decline") -> None:
        verb = "dismissed" if action == "cancel" else "declined"
        super().__init__(f"The user {verb} the question, so the call went no further.")
        self.action = action


class Question(ABC, Generic[T]):
    """A request to the client in the middle of a call, for which `ask` returns a `T`."""

    _method: ClassVar[str]
    # The client's capability that it needs, and the feature within that.
    _needs: ClassVar[tuple[str, ...]]

    def __init__(self, params: Json, key: str | None, stateless: bool) -> None:
        self._lazy_params: Json = as_lazy_json(drop_none(params))
        self._key = None if key is None else str(key)
        self._stateless = stateless

    @property
    def _params(self) -> Json:
        """The request's params, in the language of the call that asks."""
        params: Json = as_json(self._lazy_params)
        return params

    def _is_settled(self) -> bool:
        """Whether there is no need to ask."""
        return False

    @abstractmethod
    def _read(self, answer: Any) -> T:
        """Return the value of the client's answer.

        Raises Declined. For an answer that must be asked for again, it raises ValueError or
        msgspec's ValidationError.
        """


class ElicitResult(msgspec.Struct):
    """The client's answer to `elicitation/create`."""

    action: Literal["accept", "decline", "cancel"]
    content: Json | None = None


def _text(message: object) -> object:
    return message if is_lazy(message) else str(message)


def _accepted_content(answer: Any) -> Json:
    elicited = msgspec.convert(answer, ElicitResult)
    if elicited.action != "accept":
        raise Declined(elicited.action)
    return elicited.content or {}


class Form(Question[T]):
    """A form for the user to fill in: `ask(Form("Where to?", Address))` returns an `Address`.

    An answer that does not fit is asked for again. For a password or a payment, use `Visit`.

    Args:
        message: What the user is asked.
        schema: A dataclass, Struct, TypedDict, pydantic model, marshmallow schema or JSON
            Schema. It must be flat: strings, numbers, booleans, choices, and lists of choices.
        key: The question's name in the protocol. By default one is made for it.
        stateless: With `key`, also take an answer that comes without the state of the round that
            asked. Use it only where the answer is as good as an argument.
    """

    _method = "elicitation/create"
    _needs = ("elicitation", "form")

    @overload
    def __init__(
        self, message: str, schema: type[T], *, key: str | None = None, stateless: bool = False
    ) -> None: ...
    @overload
    def __init__(
        self: "Form[Any]",
        message: str,
        schema: Any,
        *,
        key: str | None = None,
        stateless: bool = False,
    ) -> None: ...
    def __init__(
        self, message: str, schema: Any, *, key: str | None = None, stateless: bool = False
    ) -> None:
        self._input = form_input(schema)
        params = {"mode": "form", "message": _text(message), "requestedSchema": self._input.schema}
        super().__init__(params, key, stateless)

    def _read(self, answer: Any) -> T:
        value: T = self._input.load(_accepted_content(answer))
        return value


class Visit(Question[None]):
    """A page for the user to open, for what must not pass through the client, such as a password.

    Args:
        message: Why the user should open it.
        url: The page's whole URL, as from `url_for(..., _external=True)`.
        done: A function with no arguments. The question is asked until it returns true. Pass it,
            because the user's consent says nothing of what they did on the page.
        key: The question's name in the protocol. By default one is made for it.
        stateless: With `key`, also take an answer that comes without the state of the round that
            asked. Use it only where the answer is as good as an argument.
    """

    _method = "elicitation/create"
    _needs = ("elicitation", "url")

    def __init__(
        self,
        message: str,
        url: str,
        *,
        done: Callable[[], object] | None = None,
        key: str | None = None,
        stateless: bool = False,
    ) -> None:
        if not urlsplit(url).scheme:
            raise ValueError(f"Visit needs a whole URL, not {url!r}. Use url_for(_external=True).")
        super().__init__({"mode": "url", "message": _text(message), "url": url}, key, stateless)
        self._done = done

    def _is_settled(self) -> bool:
        return self._done is not None and bool(self._done())

    def _read(self, answer: Any) -> None:
        _accepted_content(answer)
        if self._done is not None:
            raise ValueError("the visit is not done")


class Sampled(msgspec.Struct, rename="camel"):
    """The answer to `Sample`: what the client's model wrote."""

    role: Literal["user", "assistant"]
    """Whose turn the message is, usually `"assistant"`."""
    content: Json | list[Json]
    """The message's content block, or a list of them, as the protocol's dicts."""
    model: str
    """The name of the model that wrote it."""
    stop_reason: str | None = None
    """Why the model stopped, such as `"endTurn"` or `"maxTokens"`, if the client says."""

    @property
    def text(self) -> str:
        """The text of all the content blocks, joined."""
        parts = self.content if isinstance(self.content, list) else [self.content]
        return "".join(str(part.get("text", "")) for part in parts)


class Sample(Question[Sampled]):
    """A request for the client's model to write a message.

    `ask` returns an object with `text`, `content`, `role`, `model` and `stop_reason`.

    Args:
        messages: A string, a block, a `Message` or a list of them. Bare content is the user's.
            It may be text, images and audio.
        max_tokens: The most tokens that the model may write.
        system_prompt: A system prompt, which the client may change or leave out.
        temperature: How random the model's choice of words is.
        stop_sequences: Strings at which the model stops writing.
        model_preferences: The protocol's hints for choosing a model, such as
            `{"speedPriority": 1}`.
        key: The question's name in the protocol. By default one is made for it.
        stateless: With `key`, also take an answer that comes without the state of the round that
            asked. Use it only where the answer is as good as an argument.
    """

    _method = "sampling/createMessage"
    _needs = ("sampling",)

    def __init__(
        self,
        messages: Content | Message | Sequence[Content | Message],
        *,
        max_tokens: int = 1024,
        system_prompt: str | None = None,
        temperature: float | None = None,
        stop_sequences: Sequence[str] | None = None,
        model_preferences: Mapping[str, Any] | None = None,
        key: str | None = None,
        stateless: bool = False,
    ) -> None:
        params = {
            "messages": to_messages(messages),
            "maxTokens": max_tokens,
            "systemPrompt": system_prompt,
            "temperature": temperature,
            "stopSequences": stop_sequences,
            "modelPreferences": model_preferences,
        }
        if any("resource" in turn["content"]["type"] for turn in to_messages(messages)):
            raise TypeError("A model is given text, images and audio, not resources or links.")
        super().__init__(params, key, stateless)

    def _read(self, answer: Any) -> Sampled:
        return msgspec.convert(answer, Sampled)


@dataclass(frozen=True)
class Root:
    """One folder in the answer to `Roots`."""

    uri: str
    """The folder's `file://` URI."""
    name: str | None = None
    """A name for people, if the client gives one."""


class ListRootsResult(msgspec.Struct):
    """The client's answer to `roots/list`."""

    roots: list[Root]


class Roots(Question[list[Root]]):
    """A request for the folders that the client works in.

    `ask` returns a list of objects with `uri` and `name`.

    Args:
        key: The question's name in the protocol. By default one is made for it.
        stateless: With `key`, also take an answer that comes without the state of the round that
            asked. Use it only where the answer is as good as an argument.
    """

    _method = "roots/list"
    _needs = ("roots",)

    def __init__(self, *, key: str | None = None, stateless: bool = False) -> None:
        super().__init__({}, key, stateless)

    def _read(self, answer: Any) -> list[Root]:
        return msgspec.convert(answer, ListRootsResult).roots


def question_types(kinds: Iterable[type[Question[Any]]]) -> tuple[type[Question[Any]], ...]:
    """Return `kinds` as a tuple, and refuse anything that is no class of question."""
    found = tuple(kinds) if isinstance(kinds, Iterable) else (kinds,)
    if not all(isinstance(kind, type) and issubclass(kind, Question) for kind in found):
        raise TypeError("name the classes of questions, such as Form or Visit.")
    return found
