"""`requestState`: what earlier rounds of a call have settled, and the token that carries it.

A token is its version and then an itsdangerous timed token, which any worker can check:

- `v1.` holds the JSON of `RequestState`. The client can read it, and gave its answers itself.
- `v2.` holds a Fernet token of that JSON, and is for a state with remembered values.
"""

import hashlib
import re
import secrets
import time
from collections import Counter
from contextlib import suppress
from typing import Any

import msgspec
from itsdangerous import BadData, URLSafeTimedSerializer

from ..wire.codec import Json
from ..wire.errors import INVALID_PARAMS, ProtocolError
from .encryption import TAG, SecretKeys, decrypt, encrypt

# itsdangerous skips characters that are not base64, which would let an altered token pass.
TOKEN = re.compile(r"(v[12]\.)([A-Za-z0-9_.-]+)")


class RequestState(msgspec.Struct, dict=True):
    """The answers and remembered values of one call. Its fields are a stored format."""

    # The same in every round of one call.
    chain: str = msgspec.field(default_factory=lambda: secrets.token_urlsafe(9))
    # The client's answer to each question, by the question's fingerprint.
    answers: Json = {}
    # The fingerprint of the question that was last asked under each key.
    pending: dict[str, str] = {}
    remembered: Json = {}
    # The task that a retry rejoins, if it was one that asked.
    task: str | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        # How often this round has come to each question. It is no field, so it does not travel.
        self.seen: Counter[str] = Counter()
        self.remembering = False


def fingerprint(value: Any) -> str:
    """Return a short hash of JSON data, whatever the order of its keys."""
    # The hook is for a client's `LongNumber`, which stored hashes have as a float.
    encoded = msgspec.json.encode(value, order="sorted", enc_hook=float)
    return hashlib.sha256(encoded).hexdigest()[:32]


class StateSerializer:
    """Makes and opens the tokens of one call.

    :param keys: The secret keys, of which the first makes tokens. All open them.
    :param bound: JSON data that names the call and its caller. A token opens for no other.
    """

    def __init__(self, keys: SecretKeys, bound: Any) -> None:
        self._keys = keys
        self._bound = fingerprint(bound)
        self._label = f"state.cipher.{self._bound}"

    def dumps(self, state: RequestState) -> str:
        """Return the token for `state`."""
        if not state.remembered:
            return "v1." + self._signer("v1.").dumps(msgspec.to_builtins(state, enc_hook=float))
        sealed = encrypt(self._keys, self._label, state).removeprefix(TAG)
        return "v2." + self._signer("v2.").dumps(sealed.decode())

    def loads(self, token: Any, max_age: float) -> RequestState:
        """Return the state in `token`, or raise ProtocolError."""
        cause = "was altered, or belongs to another call"
        if self._keys and isinstance(token, str) and (parts := TOKEN.fullmatch(token)):
            with suppress(BadData):
                # Its own `max_age` would also refuse a token from a host whose clock is ahead.
                data, signed = self._signer(parts[1]).loads(parts[2], return_timestamp=True)
                if int(time.time()) - signed.timestamp() <= max_age:
                    if parts[1] == "v2.":
                        data = decrypt(self._keys, self._label, data.encode(), dict)
                    return msgspec.convert(data, RequestState)
                cause = "has expired"
        raise ProtocolError(
            INVALID_PARAMS, f"The requestState {cause}. Make the call again without it."
        )

    def _signer(self, version: str) -> URLSafeTimedSerializer:
        return URLSafeTimedSerializer(
            self._keys[::-1],
            salt=f"mcpflask.state.{version}{self._bound}",
            # 48 bytes fill their base64 exactly, so that no character of the signature is slack.
            signer_kwargs={"digest_method": hashlib.sha384, "key_derivation": "hmac"},
        )
