"""Running one handler: its conditions, hooks, arguments and stream, and how it ended."""

import math
from collections.abc import Callable, Generator
from contextlib import closing
from types import CoroutineType, GeneratorType
from typing import Any

from ..registry.entries import Entry, Tool
from ..schemas.interface import ValidationError
from ..schemas.json_schema.coercion import coerce
from ..wire.codec import Json, drop_none, short_repr
from ..wire.content import Log, Progress
from ..wire.errors import INVALID_PARAMS, ProtocolError, ToolError
from ..wire.messages import encode_message
from ..wire.revisions import LOG_LEVELS
from .call import Call, Cancelled, Event, ResultStream
from .error_handling import BadArguments, handle_user_exception, is_interrupt
from .guards import enforce_rate_limit
from .input_required import InputRequired, check_capability, confirm, load_retry
from .transport import Transport

Hook = Generator[None, Any, Any]


def read_arguments(call: Call) -> Json:
    """Return the request's `arguments` as an object."""
    sent = call.params.get("arguments")
    if type(sent) is not dict and sent is not None:
        # Hosts pass on the string in which a model wrote its arguments.
        sent = None if sent in ("", []) else coerce(sent, frozenset({"object"}))
        if not isinstance(sent, dict | None):
            raise ProtocolError(
                INVALID_PARAMS,
                f"Invalid params: 'arguments' must be an object, not {short_repr(sent)}.",
            )
    return sent or {}


def invoke(
    call: Call, entry: Entry, arguments: Json, make_result: Callable[[Any], Json]
) -> ResultStream:
    """Run the handler of `entry`, and return what `make_result` makes of its value.

    A question is raised as InputRequired, for `dispatch` to put to the client.
    """
    call.bind(entry, arguments)
    policy, method = entry.policy, call.method
    if method.may_ask and ("requestState" in call.params or "inputResponses" in call.params):
        load_retry(call)
    limited = policy.limits or call.app_state.settings.rate_limit
    if limited and method.counted_by == "handler" and call.transport.rate_limited:
        enforce_rate_limit(call)
    for question in policy.requires:
        check_capability(call, question)

    hooks: list[Hook] = []
    value = None
    error: BaseException | None = None
    try:
        for around in call.app_state.catalog.hooks.around + policy.hooks.around:
            hooks.append(_enter_hook(around))
        value = _call_handler(call, entry)
        if isinstance(value, GeneratorType):
            value = yield from _relay_events(call, value)
        if call.transport.disconnected:
            raise Cancelled
        result = make_result(value)
    except GeneratorExit:
        error = Cancelled()
    except BaseException as raised:
        error = raised
    for hook in reversed(hooks):
        error = _exit_hook(hook, value, error)
    if error is not None:
        call.context.record_failure(error)
        if isinstance(error, InputRequired | Cancelled) or is_interrupt(error):
            raise error
        return handle_user_exception(call, entry, error, make_result)
    if "isError" in result and isinstance(entry, Tool):
        call.context.record_failure(ToolError("The tool returned an error result."))
    return result


def _call_handler(call: Call, entry: Entry) -> Any:
    try:
        loaded = entry.input.load(call.arguments)
    except ValidationError as invalid:
        raise BadArguments(f"Invalid arguments for {entry.name}: {invalid}.") from None
    if isinstance(entry, Tool) and entry.confirmation and not confirm(entry.confirmation(loaded)):
        raise ToolError("The user did not confirm, so nothing was run.")
    if call.before_handler:
        call.before_handler()
    value = entry.function(**loaded) if isinstance(loaded, dict) else entry.function(loaded)
    # Told from the value, because a decorator hides that a function is async.
    if isinstance(value, CoroutineType):
        return call.app_state.app.ensure_sync(_awaited)(value)
    return value


async def _awaited(coroutine: Any) -> Any:
    return await coroutine


def _enter_hook(around: Callable[[], Hook]) -> Hook:
    hook = around()
    for _ in hook:
        return hook
    raise RuntimeError(f"The around_call hook {around.__name__} returned before its yield.")


def _exit_hook(hook: Hook, value: Any, error: BaseException | None) -> Any:
    """Resume a hook with the value or the error, and return the call's error after it.

    A hook may fail a call that went well, but cannot hide that one failed.
    """
    try:
        hook.send(value) if error is None else hook.throw(error)
        hook.close()
    except StopIteration:
        return error
    except BaseException as raised:
        return raised
    return RuntimeError("An around_call hook yielded twice. Yield once.")


def _relay_events(call: Call, handler: Generator[Any, None, Any]) -> Generator[Event, None, Any]:
    """Run a generator handler, yield its notifications, and return its value.

    An event that is not sent still goes out as a keep-alive, which finds a closed stream.
    """
    transport, token = call.transport, progress_token(call)
    with closing(handler):
        while True:
            try:
                event = next(handler)
            except StopIteration as stop:
                return stop.value
            if transport.poll_cancelled():
                raise Cancelled
            if isinstance(event, Progress):
                yield report_progress(transport, token, event)
            elif isinstance(event, Log | None):
                yield _log(call, event) if event else None
            else:
                raise TypeError(
                    f"A handler yielded a {type(event).__name__}. "
                    "Yield Progress, Log or nothing, and return the result."
                )
            if transport.disconnected:
                raise Cancelled


def progress_token(call: Call) -> str | int | None:
    """Return the token with which the client asked for progress, if it did."""
    token = call.client.meta.get("progressToken")
    return token if type(token) in (str, int) else None


def report_progress(transport: Transport, token: str | int | None, event: Progress) -> bytes | None:
    """Pass on a step forward. Return its notification, or None if the client is to get none."""
    progress = event.progress if type(event.progress) is int else _finite(event.progress)
    if progress is None or progress <= transport.last_progress:
        return None
    transport.last_progress = progress
    total = event.total if event.total is None or type(event.total) is int else _finite(event.total)
    message = None if event.message is None else str(event.message)
    return transport.send_progress(token, progress, total, message)


def _finite(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def _log(call: Call, event: Log) -> bytes | None:
    least = call.client.log_level
    if least is None or LOG_LEVELS.index(event.level) < LOG_LEVELS.index(least):
        return None
    params = {**drop_none({"level": event.level, "logger": event.logger}), "data": event.data}
    return encode_message("notifications/message", params)
