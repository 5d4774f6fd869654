"""The Streamable HTTP transport, as one blueprint."""
