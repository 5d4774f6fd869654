"""Which adapter a request gets, and what it says of its server."""

import json
import socket
import sys
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from flask import Flask
from processes import eventually, serving
from protocol import headers_for, request

from mcpflask import MCP
from mcpflask.http.servers.adapters import detect_server
from mcpflask.http.servers.default import HANG_UP_EVENT

APP = """
from flask import Flask, jsonify, request
from mcpflask import MCP
from mcpflask.http.servers.adapters import detect_server

app = Flask(__name__)
MCP(app)


@app.get("/server")
def describe():
    server = detect_server(request.environ)
    facts = [server.thread_count(), server.poll_disconnect(), server.is_stopping()]
    return jsonify([type(server).__name__, *facts])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "adapter", "threads"),
    [
        ("sync", "Gunicorn", 1),
        ("gthread", "Gunicorn", 6),
        ("gevent", "Gunicorn", 1000),
        ("waitress", "Waitress", 6),
        ("flask", "DevelopmentServer", 200),
        ("granian", "Granian", 6),
        ("uwsgi", "UWSGI", 6),
        ("cheroot", "Cheroot", 6),
    ],
)
def test_real_server_gets_its_adapter_which_counts_its_threads(tmp_path, kind, adapter, threads):
    app = tmp_path / "described.py"
    app.write_text(APP)
    with (
        serving(kind, app, threads=6) as server,
        closing(HTTPConnection("127.0.0.1", server.port)) as connection,
    ):
        connection.request("GET", "/server")
        assert json.load(connection.getresponse()) == [adapter, threads, False, False]


@pytest.mark.parametrize(
    ("environ", "configured", "limit"),
    [
        ({}, None, 0),
        ({"wsgi.multithread": True}, None, 1),
        ({"wsgi.multithread": True}, 50, 50),
        ({"mcpflask.threads": 8}, None, 4),
        ({"mcpflask.threads": "8"}, 50, 7),
        ({"mcpflask.threads": 1}, 50, 0),
        ({"wsgi.multithread": True, "SERVER_SOFTWARE": "Granian"}, None, 0),
        ({"werkzeug.socket": None}, 50, 0),
        ({"werkzeug.socket": None, "mcpflask.threads": 8}, None, 4),
    ],
)
def test_streams_never_take_the_last_known_thread(environ, configured, limit):
    assert detect_server(environ).stream_limit(configured) == limit


@pytest.mark.parametrize(
    ("environ", "server_threads", "limit"),
    [
        ({}, 8, 4),
        ({"wsgi.multithread": True}, 1, 0),
        ({"SERVER_SOFTWARE": "Granian"}, 8, 4),
        ({"mcpflask.threads": 2}, 8, 1),
        ({"mcpflask.threads": 100}, 8, 4),
    ],
)
def test_setting_supplies_a_count_but_never_raises_one(environ, server_threads, limit):
    assert detect_server(environ).stream_limit(None, server_threads) == limit


def test_mod_wsgi_is_asked_for_its_threads(monkeypatch):
    monkeypatch.setitem(sys.modules, "mod_wsgi", SimpleNamespace(threads_per_process=15))
    assert detect_server({"mod_wsgi.version": (4, 9, 4)}).stream_limit(None) == 7


@pytest.mark.parametrize(("server_threads", "status"), [(None, 503), (1, 503), (2, 200)])
def test_server_with_no_count_is_told_of_the_setting_and_obeys_it(server_threads, status):
    app = Flask(__name__)
    app.config.update(MCP_SUBSCRIPTIONS=True, MCP_BUS_URL="memory://")
    app.config["MCP_SERVER_THREADS"] = server_threads
    MCP(app)
    message = request("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    with app.test_client().post("/mcp", json=message, headers=headers_for(message)) as response:
        assert response.status_code == status
        if status == 503:
            advice = response.json["error"]["message"]
            assert ("MCP_SERVER_THREADS" in advice, "gunicorn" in advice) == (True, False)


def test_unknown_server_reports_neither_a_disconnect_nor_a_stop():
    server = detect_server({})
    assert (server.poll_disconnect(), server.is_stopping()) == (False, False)
    assert not server.announce_close(print)


@pytest.mark.skipif(not HANG_UP_EVENT, reason="Only Linux reports a hang-up without a read")
@pytest.mark.parametrize("key", ["gunicorn.socket", "werkzeug.socket"])
def test_client_that_left_is_seen_without_reading_what_it_sent(key):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        server = detect_server({key: ours})
        theirs.sendall(b"next request")
        assert not server.poll_disconnect()
        theirs.close()
        eventually(server.poll_disconnect)
        assert ours.recv(100) == b"next request"
