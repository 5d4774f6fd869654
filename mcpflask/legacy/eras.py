"""Telling a 2025 request from a modern one."""

from collections.abc import Sequence

from ..wire.messages import Incoming
from ..wire.revisions import CAPABILITIES, LEGACY, MODERN, VERSION


def is_legacy(message: Incoming, header: str | None, supported: Sequence[str]) -> bool:
    """A request is modern if its header or its `_meta` says so, whatever the other says."""
    if header == MODERN:
        return False
    meta = message.params.get("_meta")
    if type(meta) is dict and (VERSION in meta or CAPABILITIES in meta):
        return meta.get(VERSION) in LEGACY and meta[VERSION] in supported
    # A strict server has no handshake, but tells whoever tries one what it speaks.
    return bool(handshake_revisions(supported)) or message.method == "initialize"


def handshake_revisions(supported: Sequence[str]) -> list[str]:
    return [revision for revision in supported if revision in LEGACY]
