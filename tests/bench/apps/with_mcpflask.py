"""mcpflask, with its default settings."""

from flask import Flask
from workload import LOOKUP, PAGE, TOOLS, Page, lookup_names

from mcpflask import MCP, Progress, Streaming


def build(tools=TOOLS, page=PAGE, **options):
    app = Flask(__name__, **options)
    mcp = MCP(app, name="bench")

    @mcp.tool
    def add(a: int, b: int) -> int:
        """Add two integers."""
        return a + b

    @mcp.tool
    def rows() -> Page:
        """Return a page of rows."""
        return page

    @mcp.tool
    def count(events: int) -> Streaming[int]:
        """Report progress so many times."""
        for done in range(1, events + 1):
            yield Progress(done, total=events)
        return events

    for name in lookup_names(tools):

        @mcp.tool(name=name, description=LOOKUP)
        def lookup(query: str, limit: int = 10) -> str:
            return query[:limit]

    return app, mcp


app, mcp = build()
