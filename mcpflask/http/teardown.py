"""Taking teardown over from Flask, to run it once, at the end, with the call's failure.

`stream_with_context` tears down before the stream as well as after it. A push in the view leaks
if a hook then raises, and the thread's next request would share its `g`. So the context is pushed
at the last moment, when the server has accepted the response's headers.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from flask import Response
from flask.globals import request_ctx
from werkzeug.wsgi import ClosingIterator

from ..server.call import Call
from . import workers
from .peer import HttpPeer


def hold_context(call: Call, peer: HttpPeer, response: Response) -> None:
    response.__class__ = _holding(type(response))  # type: ignore[arg-type]
    vars(response)["_hold"] = Hold(call, peer)


@cache
def _holding(kind: Any) -> Any:
    """A subclass, because the app may have a response class of its own."""

    def call(self: Any, environ: dict[str, Any], start_response: Any) -> Any:
        hold: Hold = vars(self).pop("_hold")
        if hold.peer.waits:
            workers.announce_close(start_response)
        return hold.begin(kind.__call__(self, environ, start_response))

    return type(kind.__name__, (kind,), {"__call__": call})


class Hold:
    def __init__(self, call: Call, peer: HttpPeer) -> None:
        self.call = call
        self.peer = peer
        self._context: Any = None

    def begin(self, chunks: Iterable[bytes]) -> Iterable[bytes]:
        # The test client and the debugger would push it yet again, and pop it out of order.
        self.peer.environ.pop("werkzeug.debug.preserve_context", None)
        self._context = request_ctx._get_current_object()  # type: ignore[attr-defined]
        self._context.push()
        self.peer.release = self._release
        # A generator that was never started has no `finally` to run.
        return ClosingIterator(self._body(chunks), [self._finish, self._closed])

    def _body(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            if self.peer.stream is None:
                self._release()
            yield from chunks
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                self.call.failure = self.call.failure or error
            raise
        finally:
            self._finish()

    def _release(self) -> None:
        context, self._context = self._context, None
        if context is not None:
            context.pop(self.call.failure)

    def _finish(self) -> None:
        try:
            self.peer.end_stream()
        finally:
            self._release()

    def _closed(self) -> None:
        if self.peer.closing:
            workers.hang_up(self.peer.environ)
