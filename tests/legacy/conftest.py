import pytest
from processes import streamed
from protocol import LEGACY, revision_of


@pytest.fixture(params=["http", "stdio"])
def transport(request):
    return request.param


@pytest.fixture
def old(make_host, transport):
    """A client of the newest revision that has a handshake, on each transport."""
    return make_host(transport, LEGACY)


@pytest.fixture
def pipe(app, mcp):
    """Opens a pipe. Call it once the app is configured."""
    return lambda token=None: streamed(mcp, app, token)


@pytest.fixture
def once(transport, post, pipe):
    """The response to the first message that a client sends, on each transport."""

    def once(message):
        if transport == "http":
            return post(message).last()
        with pipe() as client:
            client.revision = revision_of(message)
            return client.ask(message)

    return once
