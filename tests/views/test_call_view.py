import io

import pytest
from flask import Response, abort, flash, jsonify, redirect, request, send_file, session
from flask_httpauth import HTTPTokenAuth
from flask_talisman import Talisman
from protocol import MODERN, call
from werkzeug.datastructures import FileStorage

from mcpflask import Identity, call_view, confirm

JSON = "application/json"


def texts(result):
    return [block["text"] for block in result["content"]]


def test_a_tool_combines_views_and_asks_under_the_views_own_permissions(app, mcp, make_host):
    auth, posts = HTTPTokenAuth(), {7: "Old"}
    auth.verify_token(lambda token: token)
    mcp.authenticate(lambda token: Identity(token))

    @app.route("/posts/<int:id>", methods=["GET", "PUT"])
    @auth.login_required
    def post(id):
        assert request.view_args == {"id": id}
        if request.method == "PUT":
            if auth.current_user() != "alice":
                abort(403, "Not yours.")
            if request.headers["If-Match"] != posts[id]:
                abort(412)
            posts[id] = request.json["title"]
        return {"title": posts[id]}, {"ETag": posts[id]}

    @mcp.tool
    def rename(id: int, title: str):
        old = call_view("post", {"id": id})
        if confirm(f"Rename {old.json['title']}?"):
            headers = {"If-Match": old.headers["ETag"]}
            return call_view("post", {"id": id}, json={"title": title}, headers=headers)

    for transport in ("http", "stdio"):
        alice, bob = make_host(transport, MODERN), make_host(transport, MODERN)
        alice.token, bob.token = "alice", "bob"
        alice.answer = bob.answer = lambda _: {"action": "accept", "content": {"confirm": True}}
        assert alice.text("rename", {"id": 7, "title": "New"}) == '{"title":"New"}'
        assert bob.failure("rename", {"id": 7, "title": "Mine"}) == "403 Forbidden: Not yours."
    assert posts == {7: "New"}


def test_an_abort_is_a_response_and_returning_it_gives_what_expose_does(app, mcp, host):
    app.add_url_rule("/gone", "gone", lambda: abort(404, "No such post."))
    mcp.expose("gone")
    mcp.tool(name="relay")(lambda: call_view("gone"))
    mcp.tool(name="status")(lambda: str(call_view("gone").status_code))
    assert host.text("status") == "404"
    assert host.failure("relay") == host.failure("gone") == "404 Not Found: No such post."
    mcp.errorhandler(404)(lambda error: "Try search.")
    assert host.failure("relay") == host.failure("gone") == "Try search."


@pytest.mark.parametrize("name", ["a.txt", "Zoë 報告.txt", 'a"; name="admin', "a\\", "a;b=c"])
def test_query_form_and_files_arrive_as_given(app, mcp, modern, name):
    @app.post("/upload")
    def upload():
        files = [
            # werkzeug 2.2 leaves a quote escaped, also when a browser sends it.
            [key, one.filename.replace("%22", '"'), one.read().decode()]
            for key, one in request.files.items(True)
        ]
        return jsonify(request.args.to_dict(False), request.form.to_dict(False), files)

    @mcp.tool
    def send():
        files = {"file": [FileStorage(io.BytesIO(b"\r\n--"), name), (io.BytesIO(b"2"), "b.txt")]}
        form = {"note": "é\r\n", "none": None}
        return call_view("upload", {"page": 2}, query={"tag": ["a&", "b"]}, form=form, files=files)

    assert modern.call("send")["structuredContent"] == [
        {"tag": ["a&", "b"], "page": ["2"]},
        {"note": ["é\r\n"]},
        [["file", name, "\r\n--"], ["file", "b.txt", "2"]],
    ]


@pytest.mark.parametrize("name", ['a"; filename="b', "a\r\nContent-Type: text/html\r\n\r\nb"])
def test_a_name_in_a_multipart_body_stays_a_name(app, mcp, modern, name):
    @app.post("/upload")
    def upload():
        files = [[one.mimetype, one.read().decode()] for one in request.files.values()]
        return jsonify(list(request.form.values()), files)

    form, files = {name: "1"}, {name: (io.BytesIO(b"2"), name, "text/plain")}
    mcp.tool(name="send")(lambda: call_view("upload", form=form, files=files))
    assert modern.call("send")["structuredContent"] == [["1"], [["text/plain", "2"]]]


@pytest.mark.parametrize("size", [0, 16_384, 600_000])
def test_an_upload_of_any_size_arrives_whole_beside_empty_fields(app, mcp, modern, size):
    @app.post("/upload")
    def upload():
        return jsonify(request.form, [one.read() == b"\n" * size for one in request.files.values()])

    files = {name: (io.BytesIO(b"\n" * size), "a.txt") for name in "ab"}
    mcp.tool(name="send")(lambda: call_view("upload", form={"c": "", "d": "1"}, files=files))
    assert modern.call("send")["structuredContent"] == [{"c": "", "d": "1"}, [True, True]]


@pytest.mark.parametrize(
    "run, cause",
    [
        (lambda: call_view("psot"), "no endpoint 'psot'"),
        (lambda: call_view("post"), "needs a value for 'id'"),
        (lambda: call_view("post", {"id": 1}, json={}), "Choose one with method="),
        (lambda: call_view("post", {"id": 1}, json={}, form={}), "one body"),
        (lambda: call_view("post", {"id": 1}, json={}, data=b""), "one body"),
        (lambda: call_view("post", {"id": 1}, headers={"A": "b\r\nC: d"}), "newline"),
        (lambda: call_view("post", {"id": "seven"}), "does not take that value for 'id'"),
    ],
)
def test_a_wrong_call_names_its_cause(app, mcp, modern, run, cause):
    app.debug = True
    app.add_url_rule("/<int:id>", "post", lambda id: "", methods=["GET", "PUT", "PATCH"])
    mcp.tool(name="run")(run)
    assert cause in modern.failure("run")


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        ({"data": b"\x00\xff", "content_type": "image/png"}, ["image/png", "00ff"]),
        ({"data": "é", "content_type": "text/csv"}, ["text/csv", "c3a9"]),
        ({"json": [], "content_type": "application/x+json"}, ["application/x+json", "5b5d"]),
    ],
)
def test_a_raw_body_arrives_with_its_type(app, mcp, modern, body, sent):
    view = lambda: jsonify(request.content_type, request.get_data().hex())  # noqa: E731
    app.add_url_rule("/raw", "raw", view, methods=["GET", "PUT"])
    mcp.tool(name="send")(lambda: call_view("raw", **body).json)
    assert modern.call("send")["structuredContent"] == sent


def test_flashes_do_not_pile_up_in_the_session(app, mcp, modern):
    saved = []
    app.add_url_rule("/save", "save", lambda: flash("Saved.") or "", methods=["POST"])
    app.teardown_request(lambda error: saved.append(dict(session)))
    mcp.tool(name="save")(lambda: call_view("save"))
    modern.call("save")
    assert "_flashes" not in saved[0]


def test_named_headers_come_with_the_data_and_no_other_header_leaks(app, mcp, host):
    headers = [("ETag", '"v1"'), ("Link", "<a>"), ("Link", "<b>"), ("X-Secret", "s")]
    app.add_url_rule("/post", "post", lambda: Response('{"id":7}', 200, headers, JSON))
    mcp.expose("post", response_headers=["ETag", "link", "X-Absent"])
    result = host.call("post")
    passed = {"ETag": '"v1"', "link": "<a>, <b>"}
    assert result["structuredContent"] == {"id": 7, "response_headers": passed}
    assert "X-Secret" not in str(result)
    with pytest.raises(TypeError, match="list of names"):
        mcp.expose("post", name="other", response_headers="ETag")


def test_an_empty_response_gives_its_location(app, mcp, host):
    app.add_url_rule("/new", "new", lambda: ("", 201, {"Location": "/posts/7"}), methods=["POST"])
    mcp.expose("new")
    mcp.tool(name="relay")(lambda: call_view("new"))
    assert host.text("new") == host.text("relay")
    assert host.text("new").endswith("Location: /posts/7")


def test_a_download_keeps_its_file_name(app, mcp, host):
    @app.get("/export/<name>")
    def export(name):
        return send_file(io.BytesIO(b"a,b"), download_name=name, as_attachment=True)

    mcp.expose("export")
    assert texts(host.call("export", {"name": "Zoë.csv"})) == ["a,b", "File name: Zoë.csv"]
    file, note = host.call("export", {"name": "May 1.pdf"})["content"]
    assert file["resource"]["uri"] == "tool://export/May%201.pdf"
    assert note["text"] == "File name: May 1.pdf"


def test_talismans_redirect_names_its_cause_and_the_fix_works(app, mcp, post, make_host):
    Talisman(app)
    mcp.authenticate(lambda token: Identity("ada"))
    app.add_url_rule("/page", "page", lambda: "Read.")
    mcp.expose("page")
    stdio = make_host("stdio", MODERN)
    for error in (stdio.error("tools/call", {"name": "page"}), post(call("page")).last()["error"]):
        assert "HTTPS" in error["message"]
        assert "PREFERRED_URL_SCHEME" in error["message"]
    app.config["PREFERRED_URL_SCHEME"] = "https"
    assert make_host("stdio", MODERN).text("page") == "Read."
    assert texts(post(call("page"), {"X-Forwarded-Proto": "https"}).last()["result"]) == ["Read."]


def test_a_redirect_to_a_login_over_https_still_asks_for_authentication(app, mcp, post):
    app.before_request(lambda: redirect("https://localhost/login"))
    assert "Authentication is required" in post(call("page")).last()["error"]["message"]


def test_a_returned_answer_to_a_form_is_read_as_expose_reads_it(app, mcp, host):
    statuses = []

    @app.post("/posts")
    def new():
        category = "message" if request.form["text"] else "error"
        flash("Saved." if request.form["text"] else "Write something.", category)
        return redirect("/posts/1", 302) if request.form["text"] else "<html><form></form></html>"

    @mcp.tool
    def post(text: str):
        response = call_view("new", form={"text": text})
        statuses.append(response.status_code)
        return response

    assert host.text("post", {"text": "hi"}) == "The view redirected to /posts/1\nMessage: Saved."
    refusal = host.failure("post", {"text": ""})
    assert refusal.endswith("Message (error): Write something.") and "<" not in refusal
    assert statuses == [302, 200]
