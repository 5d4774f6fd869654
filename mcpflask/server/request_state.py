"""`requestState`: what earlier rounds of a call have settled, signed so that any worker trusts it.

A token is `v1.` and then an itsdangerous timed token of the JSON of `State`.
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
from ..wire.errors import INTERNAL_ERROR, INVALID_PARAMS, ProtocolError
from ..wire.messages import parse
from .call import Call

TAG = "v1."
# itsdangerous skips characters that are not base64, which would let an altered token pass.
TOKEN = re.compile(r"v1\.[A-Za-z0-9_.-]+")


class State(msgspec.Struct, dict=True):
    # The same in every round of one call.
    chain: str = msgspec.field(default_factory=lambda: secrets.token_urlsafe(9))
    # The client's answer to each question, by the question's fingerprint.
    answers: Json = {}
    # The fingerprint of the question that was last asked under each key.
    pending: dict[str, str] = {}
    remembered: Json = {}

    def __post_init__(self) -> None:
        # How often this round has come to each question. It is no field, so it does not travel.
        self.seen: Counter[str] = Counter()
        self.remembering = False


def fingerprint(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]


def _serializer(call: Call) -> URLSafeTimedSerializer | None:
    app = call.server.app
    key: Any = app.secret_key or call.peer.spare_key
    if not key:
        return None
    # From the message itself, because the handler may have changed the arguments that it was given.
    arguments = parse(call.body).params.get("arguments") or {}
    client_id = call.identity.client_id if call.identity else None
    bound = [call.server.namespace, call.subject, client_id, call.method, call.name, arguments]
    bound += [call.peer.address] if call.peer.address else []
    return URLSafeTimedSerializer(
        [*(app.config["SECRET_KEY_FALLBACKS"] or ()), key],
        salt=f"mcpflask.state.{TAG}{fingerprint(bound)}",
        # 48 bytes fill their base64 exactly, so that no character of the signature is slack.
        signer_kwargs={"digest_method": hashlib.sha384, "key_derivation": "hmac"},
    )


def seal(call: Call, state: State) -> str:
    serializer = _serializer(call)
    if serializer is None:
        message = "Asking a question over HTTP needs SECRET_KEY. Set it in the app's config."
        call.server.app.logger.error(message)
        raise ProtocolError(INTERNAL_ERROR, message)
    return TAG + serializer.dumps(msgspec.to_builtins(state))


def unseal(call: Call, token: Any) -> State:
    serializer = _serializer(call)
    cause = "was altered, or belongs to another call"
    if serializer and isinstance(token, str) and TOKEN.fullmatch(token):
        with suppress(BadData):
            # `max_age` would also refuse a token from a host whose clock is ahead of ours.
            data, signed = serializer.loads(token.removeprefix(TAG), return_timestamp=True)
            if int(time.time()) - signed.timestamp() <= call.server.settings.state_ttl:
                return msgspec.convert(data, State)
            cause = "has expired"
    raise ProtocolError(
        INVALID_PARAMS, f"The requestState {cause}. Make the call again without it."
    )
