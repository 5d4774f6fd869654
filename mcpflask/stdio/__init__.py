"""The stdio transport: one message a line, over a pair of byte streams."""
