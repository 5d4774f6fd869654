"""Whatever a 2025 client says of itself fits a header and comes back. Any other id is ignored."""

import json
import re
from base64 import urlsafe_b64encode

from mcpflask.legacy.session import (
    KNOWN_CAPABILITIES,
    MAX_ID_LENGTH,
    open_session,
    read_session_id,
    session_id,
)

from .values import JSON_WORDS, value_in

REVISION = "2025-11-25"
FIELDS = b'"revision": "nonce": "capabilities": "client": "elicitation": "roots": "name": v1. ='
WORDS = [*JSON_WORDS, *FIELDS.split()]
LARGEST = json.dumps({name: {"a": "x" * 292} for name in KNOWN_CAPABILITIES}).encode()
SEEDS = [
    (
        b'{"revision":"2025-11-25","nonce":"0123456789abcdef","capabilities":{"roots":{}}}',
        b'{"elicitation":{"form":{},"url":{}},"sampling":{}}',
        b'{"name":"host","version":"1"}',
    ),
    (b"v1.e30", b'{"experimental":{"a":"' + b"x" * 400 + b'"}}', b'{"name":["\\u0000"]}'),
    (b"v1.\xe9", b'{"roots":' + b'{"a":' * 40 + b"1" + b"}" * 41, b"7"),
    (b"", LARGEST, json.dumps(dict.fromkeys(("name", "version"), "\0" * 1000)).encode()),
]


def check(sent, capabilities, client):
    # The id is not signed, so a client can put any JSON in one.
    for header in (sent.decode("latin-1"), "v1." + urlsafe_b64encode(sent).decode()):
        if session := read_session_id(header):
            assert isinstance(session.revision, str)
            assert isinstance(session.capabilities, dict)
            assert len(session.nonce) >= 16

    declared = value_in(capabilities)
    session = open_session(REVISION, {"capabilities": declared, "clientInfo": value_in(client)})
    header = session_id(session)
    assert re.fullmatch(r"[!-~]+", header)
    assert len(header) <= MAX_ID_LENGTH
    assert read_session_id(header) == session
    for name in ("elicitation", "sampling", "roots"):
        has = isinstance(declared, dict) and isinstance(declared.get(name), dict)
        assert (name in session.capabilities) == has
