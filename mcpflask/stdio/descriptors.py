"""Keeping the protocol's two pipes away from everything else in the process."""

import io
import os
import sys
from functools import cache
from typing import BinaryIO


@cache
def claim_stdio() -> tuple[BinaryIO, BinaryIO]:
    """Move stdin and stdout to descriptors that no child inherits, and give them as streams.

    Swapping `sys.stdout` would miss C code and child processes. Nothing is flushed first, so
    what was printed earlier and is still buffered goes to stderr too.
    """
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A print must not fail a call because of the host's locale.
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    return reader, writer
