import json
from dataclasses import dataclass, field
from typing import TypedDict

import pytest
from flask import abort, request
from flask_smorest import Api, Blueprint
from flask_smorest.fields import Upload
from flask_wtf import CSRFProtect
from marshmallow import Schema, ValidationError, fields, validate
from msgspec import Struct
from pydantic import BaseModel
from webargs.fields import DelimitedList
from webargs.flaskparser import use_args
from werkzeug.datastructures import FileStorage

METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]


@dataclass
class Flags:
    dry_run: bool = False
    notify: bool = True


class Title(Schema):
    title = fields.String(required=True, validate=validate.Length(min=3))


@pytest.fixture(autouse=True)
def echo(app):
    @app.route("/posts/<int:id>", methods=METHODS)
    def echo(id):
        files = {
            key: [[one.filename, one.mimetype, one.read().hex()] for one in many]
            for key, many in request.files.lists()
        }
        found = {
            "query": request.args.to_dict(),
            "form": request.form.to_dict(),
            "files": files,
            "json": request.get_json(silent=True),
        }
        return {place: data for place, data in found.items() if data}


def seen(host, **arguments):
    return json.loads(host.text("echo", {"id": 7, **arguments}))


def listing(host):
    [tool] = host.result("tools/list")["tools"]
    return tool


def smorest(app):
    app.config.update(API_TITLE="Blog", API_VERSION="1", OPENAPI_VERSION="3.0.3")
    return Api(app), Blueprint("api", __name__)


@pytest.mark.parametrize("body", ["json", "form"])
def test_shapes_combine_and_each_field_goes_to_its_place(app, mcp, host, body):
    CSRFProtect(app)
    mcp.expose("echo", method="POST", query=Flags, **{body: Title})
    schema = listing(host)["inputSchema"]
    assert list(schema["properties"])[:4] == ["id", "dry_run", "notify", "title"]
    assert schema["required"] == ["id", "title"]
    assert seen(host, dry_run="true", title="a&b=é") == {
        "query": {"dry_run": "true"},
        body: {"title": "a&b=é"},
    }
    assert "'tilte' is unknown" in host.failure("echo", {"id": 7, "tilte": "x"})
    assert "'id' is required" in host.failure("echo", {"title": "x"})


@dataclass
class AsDataclass:
    bio: str | None
    age: int = 0


class AsTypedDict(TypedDict, total=False):
    bio: str | None
    age: int


class AsStruct(Struct):
    bio: str | None = None
    age: int = 0


class AsModel(BaseModel):
    bio: str | None = None
    age: int = 0


class AsSchema(Schema):
    bio = fields.String(allow_none=True)
    age = fields.Integer()


AS_RAW = {
    "type": "object",
    "properties": {"bio": {"type": ["string", "null"]}, "age": {"type": "integer"}},
}
SHAPES = [AsDataclass, AsTypedDict, AsStruct, AsModel, AsSchema, AS_RAW]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("place, age", [("query", "3"), ("form", "3"), ("json", 3)])
def test_every_kind_of_shape_is_coerced_and_sends_only_what_was_given(
    mcp, modern, shape, place, age
):
    mcp.expose("echo", method="PATCH", **{place: shape})
    # A form that nothing fills must be given whole.
    given = {"bio": "b"} if place == "form" else {}
    assert seen(modern, age="3", **given) == {place: {"age": age, **given}}
    assert "'age' must be an integer" in modern.failure("echo", {"id": 7, "age": "old"})


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("option", ["json", "input"])
def test_a_kept_null_clears_only_a_field_that_allows_it(mcp, modern, shape, option):
    mcp.expose("echo", method="PATCH", nulls="keep", **{option: shape})
    assert "null" in json.dumps(listing(modern)["inputSchema"]["properties"]["bio"])
    assert seen(modern, bio=None, age=None) == {"json": {"bio": None}}
    assert seen(modern, age=3) == {"json": {"age": 3}}


def test_recursive_shapes_of_one_name_keep_their_own_definitions(mcp, modern):
    def tree(key, kind):
        node = {"type": "object", "properties": {"n": kind, "next": {"$ref": "#/$defs/Node"}}}
        properties = {key: {"$ref": "#/$defs/Node"}}
        return {"type": "object", "properties": properties, "$defs": {"Node": node}}

    shapes = {"query": tree("a", {"type": "boolean"}), "json": tree("b", {"type": "integer"})}
    mcp.expose("echo", method="PUT", **shapes)
    assert seen(modern, a={"next": {"n": "true"}}, b={"next": {"n": "1"}}) == {
        "query": {"a": '{"next":{"n":true}}'},
        "json": {"b": {"next": {"n": 1}}},
    }


@dataclass
class Attachments:
    cover: FileStorage
    pages: list[FileStorage] = field(default_factory=list)
    note: str = ""


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"query": Title, "json": Title}, "query= and json= both have the field 'title'"),
        ({"query": Title, "input": Title}, "query= and input= both have the field 'title'"),
        ({"json": Title, "form": Flags}, "one body"),
        ({"input": Title, "form": Flags}, "one body"),
        ({"json": Attachments}, "'cover' is a file. Declare it in form="),
    ],
)
def test_shapes_that_do_not_go_together_fail_at_registration(mcp, options, cause):
    with pytest.raises(TypeError, match=cause):
        mcp.expose("echo", method="POST", **options)


def test_input_of_a_delete_reaches_the_query_and_the_body(mcp, host):
    mcp.expose("echo", method="DELETE", input=Flags)
    assert seen(host, dry_run=True) == {"query": {"dry_run": "true"}, "json": {"dry_run": True}}


def test_input_is_still_checked_beside_another_shape(mcp, modern):
    mcp.expose("echo", method="POST", input=Title, query=Flags)
    assert "'title'" in modern.failure("echo", {"id": 7, "title": "x"})
    assert seen(modern, title="xyz", notify=False)["query"] == {"notify": "false"}


@pytest.mark.parametrize(
    "method, query",
    [("DELETE", {"notify": "false"}), ("GET", {"dry_run": "false", "notify": "false"})],
)
def test_a_false_that_is_the_default_is_left_out_of_a_writes_query(mcp, host, method, query):
    mcp.expose("echo", method=method, query=Flags)
    assert seen(host, dry_run=False, notify=False) == {"query": query}


def is_even(value):
    if value % 2:
        raise ValidationError("Must be even.")


def test_the_view_checks_the_rest_after_its_own_guard_and_names_each_field(app, mcp, host):
    api, posts = smorest(app)
    allowed = []

    class Post(Title):
        words = fields.Integer(required=True, validate=is_even)

    posts.before_request(lambda: None if allowed else abort(403))

    @posts.post("/smorest")
    @posts.arguments(Post)
    def new(data):
        return data

    api.register_blueprint(posts)
    mcp.expose("api.new", json=Post)
    assert host.failure("api_new", {"title": "xyz", "words": 1}).startswith("403")
    allowed.append(True)
    status, _, detail = host.failure("api_new", {"title": "xyz", "words": 1}).partition(": ")
    assert status == "422 Unprocessable Entity"
    assert json.loads(detail)["errors"]["json"] == {"words": ["Must be even."]}


def test_webargs_messages_come_without_an_error_handler(app, mcp, host):
    shape = Schema.from_dict({"words": fields.Integer(validate=is_even)})
    app.add_url_rule("/new", "new", use_args(shape)(lambda data: data), methods=["POST"])
    mcp.expose("new", json=shape)
    assert host.failure("new", {"words": 1}) == (
        '422 Unprocessable Entity: {"json":{"words":["Must be even."]}}'
    )


@pytest.mark.parametrize("option", ["query", "input"])
def test_a_delimited_list_takes_a_list(app, mcp, host, option):
    class Filter(Schema):
        ids = DelimitedList(fields.Integer())
        tags = DelimitedList(fields.String(), delimiter="|", data_key="tag")

    app.add_url_rule("/find", "find", use_args(Filter, location="query")(lambda data: data))
    mcp.expose("find", **{option: Filter})
    found = host.text("find", {"ids": [1, "2"], "tag": ["a,b", "c"]})
    assert json.loads(found) == {"ids": [1, 2], "tags": ["a,b", "c"]}
    assert "'tag[0]' cannot hold '|'" in host.failure("find", {"tag": ["a|b"]})


@pytest.mark.parametrize("option", ["form", "input"])
def test_files_reach_request_files(mcp, host, option):
    mcp.expose("echo", method="POST", **{option: Attachments})
    cover = {"filename": "C:\\art\\cover.png", "base64": "AP8="}
    pages = [{"filename": "1.txt", "text": "a"}, {"filename": "2.txt", "text": ""}]
    assert seen(host, cover=cover, pages=pages, note="hi") == {
        "form": {"note": "hi"},
        "files": {
            "cover": [["cover.png", "image/png", "00ff"]],
            "pages": [["1.txt", "text/plain", "61"], ["2.txt", "text/plain", ""]],
        },
    }
    wrong = {"id": 7, "cover": cover, "pages": [{"filename": "1.txt"}]}
    assert "'pages[0]' must have exactly one of" in host.failure("echo", wrong)


def test_smorests_upload_takes_a_file_object(app, mcp, host):
    api, posts = smorest(app)

    class Files(Schema):
        file = Upload(required=True)

    @posts.post("/upload")
    @posts.arguments(Files, location="files")
    def upload(files):
        return files["file"].read()

    api.register_blueprint(posts)
    mcp.expose("api.upload", form=Files)
    assert host.text("api_upload", {"file": {"filename": "a.txt", "text": "é"}}) == "é"


@pytest.mark.parametrize(
    "method, own, hints",
    [
        ("POST", {}, None),
        ("PUT", {}, {"idempotentHint": True}),
        ("DELETE", {}, {"destructiveHint": True, "idempotentHint": True}),
        ("DELETE", {"destructive": False}, {"destructiveHint": False, "idempotentHint": True}),
        ("PUT", {"idempotent": False}, {"idempotentHint": False}),
        ("GET", {"destructive": True}, {"destructiveHint": True}),
    ],
)
def test_the_method_gives_the_hints_unless_the_author_does(mcp, modern, method, own, hints):
    mcp.expose("echo", method=method, **own)
    assert listing(modern).get("annotations") == hints


@pytest.mark.parametrize("option", ["json", "input", "infer"])
def test_a_delimited_list_takes_a_list_at_any_depth(app, mcp, modern, option):
    class Rule(Schema):
        ids = DelimitedList(fields.Integer())
        rules = fields.List(fields.Nested(lambda: Rule))

    class Filter(Schema):
        rule = fields.Nested(Rule)

    api, filters = smorest(app)
    filters.post("/filters", endpoint="add")(filters.arguments(Filter)(lambda data: data))
    api.register_blueprint(filters)
    mcp.expose("api.add", **{option: option == "infer" or Filter})
    sent = {"rule": {"ids": [1, 2], "rules": [{"ids": [3], "rules": [{"ids": [4, 5]}]}]}}
    assert json.loads(modern.text("api_add", sent)) == sent


def test_a_delimited_list_takes_a_list_in_each_row_of_a_body(app, mcp, modern):
    rows = Schema.from_dict({"ids": DelimitedList(fields.Integer(), delimiter=";")})(many=True)
    api, filters = smorest(app)
    filters.post("/filters", endpoint="add")(filters.arguments(rows)(lambda data: {"body": data}))
    api.register_blueprint(filters)
    mcp.expose("api.add")
    sent = {"body": [{"ids": [1, 2]}, {"ids": [3]}]}
    assert json.loads(modern.text("api_add", sent)) == sent


@pytest.mark.parametrize("nulls", ["omit", "keep"])
def test_a_null_for_an_optional_file_sends_none(mcp, modern, nulls):
    @dataclass
    class Note:
        text: str
        file: FileStorage | None = None

    mcp.expose("echo", method="POST", form=Note, nulls=nulls)
    assert "clear" not in listing(modern)["inputSchema"]["properties"]
    assert seen(modern, text="a", file=None) == seen(modern, text="a")


def test_a_query_is_offered_no_null_since_it_cannot_carry_one(mcp, modern):
    shape = Schema.from_dict({"bio": fields.String(allow_none=True)})
    mcp.expose("echo", method="PATCH", query=shape, nulls="keep")
    assert listing(modern)["inputSchema"]["properties"]["bio"] == {"type": "string"}
