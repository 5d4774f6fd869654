"""Clients that open with `initialize`, translated to and from the modern core."""
