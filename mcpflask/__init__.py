"""Make any Flask app a Model Context Protocol server."""

from .extension import MCP
from .schemas.markers import Complete, Header
from .server.asking import ask, ask_all, can_ask, confirm, remember
from .server.call import current_call
from .server.identity import Identity
from .server.questions import Declined, Form, Visit
from .server.registry import Module
from .wire.content import Audio, Embedded, Image, Link, Message, Result, Text
from .wire.errors import ProtocolError, ToolError
from .wire.events import Progress, Streaming

__all__ = [
    "MCP",
    "Audio",
    "Complete",
    "Declined",
    "Embedded",
    "Form",
    "Header",
    "Identity",
    "Image",
    "Link",
    "Message",
    "Module",
    "Progress",
    "ProtocolError",
    "Result",
    "Streaming",
    "Text",
    "ToolError",
    "Visit",
    "ask",
    "ask_all",
    "can_ask",
    "confirm",
    "current_call",
    "remember",
]
