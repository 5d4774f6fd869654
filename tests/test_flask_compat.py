"""What must hold on every Flask from 2.1 to 3.2, and every werkzeug from 2.2."""

import gc
import io
import re
import weakref

import pytest
from flask import Flask, g, request
from processes import eventually
from protocol import ROOT, body_of, call, headers_for
from werkzeug.test import EnvironBuilder, run_wsgi_app

from mcpflask.flask_compat import separate_request_context

# `_get_current_object` is not among them: both projects document it for their users.
INNER_NAMES = re.compile(
    r"request_ctx|app_ctx|\._converters|\._trace\b|_async_wrapper|_funcs\["
    r"|error_handler_spec|url_value_preprocessors|werkzeug\.(request|debug)|HTTP_STATUS_CODES"
    r"|app\.(preprocess|dispatch|finalize)_request|app\.handle_user_exception"
)


def test_only_one_file_knows_the_inner_names():
    sources = (ROOT / "mcpflask").rglob("*.py")
    knowing = [path.name for path in sources if INNER_NAMES.search(path.read_text("utf-8"))]
    assert knowing == ["flask_compat.py"]


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_request_is_freed_without_the_collector(app, mcp, make_host, transport):
    requests = []

    @app.before_request
    def note():
        requests.append(weakref.ref(request._get_current_object()))

    @app.get("/hello")
    def hello():
        return "Hello."

    mcp.expose("hello")
    host = make_host(transport, "2026-07-28")
    gc.disable()
    try:
        host.text("hello")
        # On stdio the reply is written before the call's thread has let go of everything.
        eventually(lambda: [one() for one in requests] == [None, None])
    finally:
        gc.enable()


@pytest.mark.parametrize("hook", [False, True], ids=["endpoint", "hook"])
@pytest.mark.parametrize("chunked", [False, True], ids=["announced", "chunked"])
def test_a_body_over_the_limit_is_refused_and_not_read_whole(app, mcp, hook, chunked):
    app.config["MCP_MAX_MESSAGE_BYTES"] = 2000
    if hook:
        app.before_request(lambda: request.get_data() and None)
    message = call("echo", {"text": "x" * 1_000_000})
    body = io.BytesIO(body_of(message))
    environ = EnvironBuilder(
        "/mcp", method="POST", input_stream=body, headers=headers_for(message)
    ).get_environ()
    environ["REMOTE_ADDR"] = "127.0.0.1"
    if chunked:
        del environ["CONTENT_LENGTH"]
        environ.update({"HTTP_TRANSFER_ENCODING": "chunked", "wsgi.input_terminated": True})
    reply, status, _ = run_wsgi_app(app, environ, buffered=True)
    assert (status[:3], b"MCP_MAX_MESSAGE_BYTES" in b"".join(reply)) == ("413", True)
    assert body.tell() <= 2002


def test_the_apps_own_limit_is_for_its_own_routes(app, mcp, post):
    app.config["MAX_CONTENT_LENGTH"] = 100
    mcp.tool(name="size")(lambda text: len(text))
    reply = post(call("size", {"text": "x" * 50_000})).last()
    assert reply["result"]["structuredContent"] == 50_000


def test_trusted_hosts_guards_the_endpoint_and_the_apps_pages(app, mcp, post):
    app.config["TRUSTED_HOSTS"] = ["localhost"]
    app.get("/")(lambda: "Home.")
    mcp.tool(name="tea")(lambda: "tea")
    for host, status in [("localhost:5000", 200), ("127.0.0.1", 400)]:
        assert post(call("tea"), {"Host": host}).status == status
        assert app.test_client().get("/", headers={"Host": host}).status_code == status


def test_a_separate_context_has_its_own_g_and_both_teardowns(app):
    events = []
    app.teardown_request(lambda error: events.append(("request", error)))
    app.teardown_appcontext(lambda error: events.append(("app", error)))
    failure = KeyError()
    with app.test_request_context("/outer"):
        g.user = "ada"
        context = separate_request_context(app, EnvironBuilder("/inner").get_environ())
        context.push()
        assert (request.path, "user" in g) == ("/inner", False)
        context.pop(failure)
        assert (request.path, g.user) == ("/outer", "ada")
        assert events == [("request", failure), ("app", failure)]


@pytest.mark.skipif(not hasattr(Flask, "before_first_request"), reason="Flask 2.3 removed it")
@pytest.mark.filterwarnings("ignore:'before_first_request' is deprecated")
def test_before_first_request_runs_once_whichever_way_the_first_comes(app, mcp, host):
    events = []
    app.before_first_request(lambda: events.append("first"))
    mcp.tool(name="tea")(lambda: events.append("tea"))
    host.call("tea")
    host.call("tea")
    assert events == ["first", "tea", "tea"]
