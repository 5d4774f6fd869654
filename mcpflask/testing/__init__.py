"""The types of `mcp.test_client()`."""

from .client import Client
from .outcomes import CallResult, PromptResult, ReadResult, RequestFailed

__all__ = ["CallResult", "Client", "PromptResult", "ReadResult", "RequestFailed"]
