"""From the value that a tool returned to its result.

Every value first becomes a `Result` whose data is JSON bytes already. That is then cut to any
budget, encoded, and held to the size limit.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
from werkzeug.wrappers import Response

from ..registry.entries import Tool
from ..runtime.call import Call
from ..schemas.interface import Output, ValidationError
from ..views.outcome.responses import buffer_body, unpack_view_tuple
from ..views.outcome.result import Outcome, read_outcome
from ..views.outcome.visit import reporting_write
from ..wire.codec import Json, as_json, encode, encode_data
from ..wire.content import Block, Embedded, Result, to_blocks
from ..wire.errors import ResultLimit
from ..wire.values import is_text, translated


def tool_result(call: Call, tool: Tool, value: Any) -> Json:
    """Return the result of `tools/call` for a handler's value.

    Everything in it is encoded here, where a value that cannot be sent fails the handler.
    """
    limit = call.app_state.settings.result_limit
    value = unpack(value, tool.output, limit)
    if isinstance(value, Response):
        if value.status_code < 300:
            buffer_body(value, call.read_limit)
        value = read_outcome(value, output=tool.output, tool=tool.name)
    if not isinstance(value, Outcome):
        return _finish(call, tool, _from_value(tool, value), limit)
    with reporting_write(value.receipt):
        return _finish(call, tool, _from_outcome(value), limit)


def unpack(value: Any, output: Output | None, limit: ResultLimit) -> Any:
    """Return a handler's value with its status applied, its rows fetched or its text translated."""
    if type(value) is tuple and not (output and output.is_tuple):
        value = unpack_view_tuple(value)
    if output and isinstance(value, Iterator):
        # It may have no end, and each row takes at least two bytes.
        value = list(islice(value, limit.size // 2 + 1))
        limit.check(2 * len(value))
    return translated(value)


def dump(value: Any, output: Output | None) -> bytes:
    """Return a handler's data as JSON, with no more in it than `output` declares."""
    try:
        return output.dump(value) if output else encode_data(value)
    except ValidationError as invalid:
        raise ValueError(f"The result breaks its declared shape: {invalid}.") from None


def holds_blocks(value: Any) -> bool:
    """Whether `value` is a block, or a list with one in it."""
    # Any block further on is no data, so it is reported when the list is encoded.
    parts = value[:100] if isinstance(value, list | tuple) else (value,)
    return any(isinstance(part, Block) for part in parts)


def _from_value(tool: Tool, value: Any) -> Result:
    output = tool.output
    if isinstance(value, Result):
        has_data = value.structured is not msgspec.UNSET
        if output and output.schema and not (has_data or value.is_error):
            raise ValueError("This tool has an output schema, so its Result needs structured=.")
        data = dump(value.structured, output) if has_data else msgspec.UNSET
        return Result(value.content, data, value.is_error, value.meta)
    if output and (output.schema or not holds_blocks(value)):
        return Result(value if type(value) is str else None, dump(value, output))
    if isinstance(value, bytes | bytearray | memoryview):
        return Result(Embedded(f"tool://{tool.name}/result", bytes(value)))
    if value is None or isinstance(value, str | Block):
        return Result(value)
    if holds_blocks(value):
        return Result(_with_data_as_text(value, output))
    return Result(None, encode_data(value))


def _with_data_as_text(parts: Sequence[Any], output: Output | None) -> list[Any]:
    """Return blocks and strings as they are, and data beside them, such as a chart's, as JSON."""
    # Bytes and bare numbers are neither, and `to_blocks` reports them.
    is_content = [
        isinstance(part, Block | bytes | int | float | None) or is_text(part) for part in parts
    ]
    if all(is_content):
        return list(parts)
    data = ["" if kept else part for kept, part in zip(is_content, parts, strict=True)]
    texts = msgspec.json.decode(dump(data, output), type=list[msgspec.Raw])
    rows = zip(is_content, parts, texts, strict=True)
    return [part if kept else bytes(text).decode() for kept, part, text in rows]


def _from_outcome(outcome: Outcome) -> Result:
    if outcome.error:
        raise outcome.error
    if outcome.data is None:
        return Result(outcome.content)
    content = [outcome.data.decode(), *outcome.content] if outcome.content else None
    return Result(content, outcome.data)


def _finish(call: Call, tool: Tool, result: Result, limit: ResultLimit) -> Json:
    """Encode a result whose data is JSON bytes, and refuse it if it is over the limit."""
    if tool.fit:
        result = tool.fit(call, tool, result)
    data = b"" if result.structured is msgspec.UNSET else result.structured
    # It is about to be copied twice.
    limit.check(len(data))
    if result.content is not None:
        content = encode(to_blocks(result.content))
    else:
        content = encode([{"type": "text", "text": data.decode()}]) if data else b"[]"
    encoded: Json = {"content": msgspec.Raw(content)}
    if data:
        encoded["structuredContent"] = msgspec.Raw(data)
    if result.is_error:
        encoded["isError"] = True
    if result.meta:
        encoded["_meta"] = as_json(dict(result.meta))
    limit.check_json(content, data, encode(encoded["_meta"]) if result.meta else b"")
    return tool.extend_result(tool, encoded) if tool.extend_result else encoded
