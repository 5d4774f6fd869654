"""django-mcpz in the leanest Django there is: no middleware, apps, database or authentication."""

import msgspec
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import path
from django_mcpz.server import MCPServer, public
from workload import LOOKUP, PAGE, Page, lookup_names

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"], SECRET_KEY="bench")
server = MCPServer(name="bench", version="0.0.0", auth=public)


class Terms(msgspec.Struct):
    a: int
    b: int


class Events(msgspec.Struct):
    events: int


class Search(msgspec.Struct):
    query: str
    limit: int = 10


@server.tool(description="Add two integers.")
def add(request, params: Terms) -> int:
    return params.a + params.b


@server.tool(description="Return a page of rows.", output_schema=Page)
def rows(request) -> Page:
    return PAGE


# It cannot stream, so this one is only listed.
@server.tool(description="Report progress so many times.")
def count(request, params: Events) -> int:
    return params.events


for name in lookup_names():

    @server.tool(name=name, description=LOOKUP)
    def lookup(request, params: Search) -> str:
        return params.query[: params.limit]


urlpatterns = [path("mcp", server)]
app = get_wsgi_application()
