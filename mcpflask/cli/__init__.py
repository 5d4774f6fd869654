"""The `mcpflask` command, and `flask mcp`."""
