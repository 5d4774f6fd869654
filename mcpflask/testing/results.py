"""What the test client gives back, made to read well in a failed assertion."""

import json
from base64 import b64decode
from dataclasses import dataclass, field
from typing import Any

from ..wire.codec import Json
from ..wire.errors import ProtocolError


class RequestFailed(ProtocolError):
    """Raised by the test client when the server responds with a JSON-RPC error.

    A tool's own failure does not raise this. It is a `CallResult` with `is_error`.
    """

    code: int
    """The JSON-RPC error code, such as -32602 for invalid params."""
    message: str
    """The error's message, as the server sent it."""
    data: Any
    """The error's `data`, or None if it has none."""
    status: int
    """The HTTP status of the response. It is 200 if a stream had begun before the error."""

    def __init__(self, request: str, status: int, error: Json) -> None:
        super().__init__(error["code"], error["message"], error.get("data"))
        self.status = status
        self.args = (f"{request} failed with {self.code} (HTTP {status}): {self.message}",)


@dataclass(repr=False)
class ClientResult:
    """A request's final result, and what the server sent on the way to it."""

    raw: Json = field(default_factory=dict)
    """The final result as the protocol has it, with `_meta` and camelCase keys."""
    progress: list[Json] = field(default_factory=list)
    """The params of each progress notification, such as `{"progress": 1, "total": 3}`."""
    logs: list[Json] = field(default_factory=list)
    """The params of each log notification, with its `level` and `data`."""
    questions: list[Json] = field(default_factory=list)
    """The params of each question that the server asked, in order."""

    def _parts(self) -> list[Json]:
        """Return a tool's blocks, a resource's contents, or the blocks of a prompt's messages."""
        messages = self.raw.get("messages", ())
        parts = self.raw.get("content") or self.raw.get("contents")
        return parts or [message["content"] for message in messages]

    @property
    def text(self) -> str:
        """The text of every part that has any, joined by newlines."""
        return "\n".join(part["text"] for part in self._parts() if "text" in part)

    def __repr__(self) -> str:
        state = " is_error" if self.raw.get("isError") else ""
        return f"<{type(self).__name__}{state} {self.text or self._parts()!r}>"


class CallResult(ClientResult):
    """The result of a tool call, from `Client.call`."""

    @property
    def content(self) -> list[Json]:
        """The content blocks, such as `{"type": "text", "text": "3"}`."""
        return list(self.raw["content"])

    @property
    def structured(self) -> Any:
        """The result's `structuredContent`, or None if it has none."""
        return self.raw.get("structuredContent")

    @property
    def is_error(self) -> bool:
        """Whether the tool failed. If so, `text` has the message for the model."""
        return bool(self.raw.get("isError"))


class ReadResult(ClientResult):
    """The contents of a resource, from `Client.read`."""

    @property
    def contents(self) -> list[Json]:
        """The resource's parts, each with a `uri` and either `text` or a base64 `blob`."""
        return list(self.raw["contents"])

    @property
    def mime_type(self) -> str | None:
        """The MIME type of the first part, or None if it has none."""
        return self.contents[0].get("mimeType")

    @property
    def blob(self) -> bytes:
        """The bytes of every binary part, decoded and joined."""
        return b"".join(b64decode(part["blob"]) for part in self.contents if "blob" in part)

    @property
    def json(self) -> Any:
        """`text` parsed as JSON."""
        return json.loads(self.text)


class PromptResult(ClientResult):
    """The messages of a prompt, from `Client.prompt`."""

    @property
    def messages(self) -> list[Json]:
        """The messages, each with a `role` and one `content` block."""
        return list(self.raw["messages"])
