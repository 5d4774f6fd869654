"""A `requestState` opens only unaltered, and only for the call that it was made for."""

from flask import Flask

from mcpflask import MCP
from mcpflask.app_state import get_app_states
from mcpflask.runtime.call import Call, CallContext
from mcpflask.runtime.input_required import _serializer
from mcpflask.runtime.request_state import RequestState
from mcpflask.runtime.transport import Transport
from mcpflask.wire.codec import encode
from mcpflask.wire.errors import INVALID_PARAMS, ProtocolError
from mcpflask.wire.messages import ClientMeta, MalformedMessage, parse
from mcpflask.wire.revisions import MODERN

from .values import JSON_WORDS, canonical, check_refusal, text_in, value_in

WORDS = [*JSON_WORDS, *b"v1. v2. . = A - _ e30".split(), b"\n", b" "]
SEEDS = [
    (b'{"id":7,"all":false}', b'{"all":false,"id":7}', b"\x00\x03A", b"v1.e30.AAAA.AAAA"),
    (b"1", b"true", b"\xff\x00=", b"v1..."),
    (b"3", b"300", b"\xff\x00\n", b"null"),
    (b"a" * 200, b"", b"\x80\x01", b'["v1."]'),
]

app = Flask(__name__)
app.config["SECRET_KEY"] = "for the fuzzer alone"
MCP(app)
(server,) = get_app_states(app).values()


def call_with(argument):
    params = {"name": "delete", "arguments": {"x": argument}}
    body = encode({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    context = CallContext(server, Transport({}, None))
    return Call(context, parse(body), ClientMeta(MODERN, {}, None, {}, None))


def opened(call, token):
    try:
        return _serializer(call).loads(token, 600)
    except ProtocolError as error:
        check_refusal(error, INVALID_PARAMS)
        return None


def edited(token, edit):
    """The first byte says where, the second how much to drop, and the rest what to put there."""
    place, dropped = edit.ljust(2, b"\0")[:2]
    start = place * len(token) // 255
    return token[:start] + text_in(edit[2:]) + token[start + dropped % 8 :]


def check(argument, other, edit, forged):
    argument, other = value_in(argument), value_in(other)
    try:
        call, other_call = call_with(argument), call_with(other)
    except MalformedMessage:
        return
    state = RequestState(chain="chain", remembered={"value": other})
    token = _serializer(call).dumps(state)
    assert canonical(opened(call, token).remembered) == canonical(state.remembered)
    assert (opened(other_call, token) is not None) == (canonical(argument) == canonical(other))
    for wrong in (edited(token, edit), value_in(forged)):
        assert wrong == token or opened(call, wrong) is None
