import json

import pytest

from mcpflask.wire.errors import ProtocolError, retry_later
from mcpflask.wire.messages import (
    JSONRPCMessage,
    JSONRPCRequest,
    MalformedMessage,
    encode_message,
    error_response,
    parse,
    read_params,
    result_response,
)


def body(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}).encode()


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (body(id=0, method="m", params={"a": 1}), (JSONRPCRequest, 0, "m", {"a": 1})),
        (body(id="", method="m", params=None), (JSONRPCRequest, "", "m", {})),
        (b"\xef\xbb\xbf" + body(method="m"), (JSONRPCMessage, None, "m", {})),
        (
            body(id=1, result={}),
            (JSONRPCMessage, 1, None, {"jsonrpc": "2.0", "id": 1, "result": {}}),
        ),
    ],
)
def test_requests_notifications_and_responses_are_told_apart(data, expected):
    message = parse(data)
    assert (type(message), message.id, message.method, message.params) == expected


@pytest.mark.parametrize(
    ("data", "code", "request_id", "cause"),
    [
        (b"", -32700, None, "Parse error"),
        (b'{"id": 7', -32700, None, "Parse error"),
        (b"[" * 100_000, -32700, None, "nested more than 64"),
        (body(id=7, method="m", params={"a": float("nan")}), -32700, 7, "NaN is no JSON number"),
        (body(id=7, method="m", params={"a": "\ud83d"}), -32700, 7, "half of a surrogate pair"),
        (body(id="\ud83d", method="m"), -32700, None, "half of a surrogate pair"),
        (b'{"id": 7, "method": "\xff"}', -32700, 7, "valid JSON in UTF-8"),
        (b"[" + body(id=7, method="m") + b"]", -32600, None, "batches are not supported"),
        (body(id="a", method="m", jsonrpc="1.0"), -32600, "a", "'jsonrpc' must be"),
        *[(body(id=bad, method="m"), -32600, None, "'id' must") for bad in (None, True, 1.5, [])],
        (body(id=[], result={}), -32600, None, "'id' is not valid"),
        (body(id=7), -32600, 7, "'method' must be a string"),
        (body(id=7, method="m", params=[]), -32600, 7, "'params' must be an object"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_malformed_message_names_the_cause_and_keeps_a_usable_id(data, code, request_id, cause):
    with pytest.raises(MalformedMessage, match=cause) as caught:
        parse(data)
    assert (caught.value.code, caught.value.id) == (code, request_id)


def test_params_of_the_wrong_shape_are_invalid_params():
    with pytest.raises(ProtocolError, match="Expected `str`, got `int`") as caught:
        read_params({"name": 1}, dict[str, str])
    assert caught.value.code == -32602


def test_id_of_zero_is_written_and_an_absent_one_is_left_out():
    assert json.loads(result_response(0, {}).body) == {"jsonrpc": "2.0", "id": 0, "result": {}}
    assert json.loads(encode_message("m", {}, 0))["id"] == 0
    assert json.loads(encode_message("m", None)) == {"jsonrpc": "2.0", "method": "m"}


def test_error_is_sent_even_when_its_text_is_not_valid_unicode():
    assert json.loads(error_response(None, ProtocolError(1, "No file \udcff")).body) == {
        "jsonrpc": "2.0",
        "error": {"code": 1, "message": "No file ?"},
    }


def test_refusal_has_a_code_outside_the_reserved_range():
    error = json.loads(error_response(1, retry_later(429, "Wait.", 3)).body)["error"]
    assert error == {"code": -31429, "message": "Wait.", "data": {"retryAfter": 3}}
