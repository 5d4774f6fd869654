import inspect
import json

import pytest
from flask import Blueprint, Flask, request
from flask_restx import Api, Resource, fields, inputs
from werkzeug.datastructures import FileStorage

needs_error_handling = pytest.mark.skipif(
    "ctx" in inspect.signature(Flask.handle_user_exception).parameters,
    reason="Flask-RESTX's own error handler cannot be called by this Flask.",
)


@pytest.fixture
def api(app):
    blueprint = Blueprint("api", __name__, url_prefix="/api")
    api = Api(blueprint, doc=False, add_specs=False, validate=True)
    app.register_blueprint(blueprint)
    return api


def expose_parser(api, mcp, parser):
    """Make the tool "parse", which gives back what `parser` has read."""

    @api.route("/parse", endpoint="parse")
    class Parse(Resource):
        @api.expect(parser)
        def post(self):
            found = {key: one for key, one in parser.parse_args().items() if one is not None}
            return json.loads(json.dumps(found, default=lambda file: file.read().decode()))

    mcp.expose("api.parse", name="parse")


@pytest.fixture
def todos(api, mcp):
    todos = api.namespace("todos")
    person = todos.model("A person", {"age": fields.Integer(min=0, exclusiveMin=True)})
    base = todos.model("Base", {"id": fields.Integer(readonly=True)})
    todo = todos.inherit(
        "Todo",
        base,
        {
            "task": fields.String(required=True, min_length=2, description="What to do."),
            "people": fields.List(fields.Nested(person)),
        },
    )

    @todos.route("/<int:list_id>", endpoint="todos")
    @todos.param("list_id", "The list.")
    class Todos(Resource):
        @todos.expect(todo)
        @todos.marshal_with(todo, skip_none=True)
        @todos.doc(description="It goes last.")
        def post(self, list_id):
            """Add a task, as in v1.2."""
            return {**api.payload, "id": list_id}

        @todos.expect([person])
        def put(self, list_id):
            return api.payload

    mcp.expose("api.todos", name="add", method="POST")
    mcp.expose("api.todos", name="assign", method="PUT")


def listed(host):
    return {tool["name"]: tool for tool in host.result("tools/list")["tools"]}


def sent(host, name, arguments):
    return json.loads(host.text(name, arguments))


def test_inherited_and_nested_models_are_inlined(todos, modern):
    tool = listed(modern)["add"]
    assert tool["description"] == "Add a task, as in v1.2.\n\nIt goes last."
    assert tool["inputSchema"]["required"] == ["list_id", "task"]
    assert tool["inputSchema"]["properties"] == {
        "list_id": {"type": "integer", "minimum": 0, "description": "The list."},
        "task": {"type": "string", "minLength": 2, "description": "What to do."},
        "people": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {"age": {"type": "integer", "exclusiveMinimum": 0}},
                "additionalProperties": False,
            },
        },
    }


def test_payload_is_coerced_for_the_view(todos, host):
    assert sent(host, "add", {"list_id": 7, "task": "Shop"}) == {"id": 7, "task": "Shop"}
    assert sent(host, "assign", {"list_id": 7, "body": [{"age": "30"}]}) == [{"age": 30}]


def test_models_constraints_are_enforced(todos, host):
    assert "'task' must have at least 2" in host.failure("add", {"list_id": 7, "task": "S"})


def test_parser_arguments_reach_the_query_and_the_body(api, mcp, host):
    parser = api.parser()
    parser.add_argument("ids", type=int, action="split", location="args")
    parser.add_argument("tags", action="append", choices=("a", "b"))
    parser.add_argument("exact", type=inputs.boolean)
    parser.add_argument("size", type=int, required=True, help="How big.", location=["json"])
    parser.add_argument("extra", type=dict, location="json")
    parser.add_argument("X-Trace", location="headers")
    expose_parser(api, mcp, parser)
    schema = listed(host)["parse"]["inputSchema"]
    assert schema["required"] == ["size"]
    assert schema["properties"] == {
        "ids": {"type": "array", "items": {"type": "integer"}},
        "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
        "exact": {"type": "boolean"},
        "size": {"type": "integer", "description": "How big."},
        "extra": {"type": "object", "properties": {}, "additionalProperties": True},
    }
    arguments = {"ids": [1, 2], "tags": ["a", "b"], "exact": False, "size": 3, "extra": {"a": 1}}
    assert sent(host, "parse", arguments) == arguments


@needs_error_handling
def test_parsers_refusal_names_the_argument(api, mcp, host):
    expose_parser(api, mcp, api.parser().add_argument("size", type=inputs.int_range(1, 5).__call__))
    text = host.failure("parse", {"size": "9"})
    assert "400" in text and "size" in text and "within the range" in text


@pytest.mark.parametrize(
    ("method", "other", "place"),
    [
        ("GET", None, "args"),
        ("POST", None, "json"),
        ("DELETE", None, "json"),
        ("POST", "form", "form"),
    ],
)
def test_default_location_is_the_body_of_a_write(api, mcp, method, other, place):
    parser = api.parser().add_argument("password").add_argument("ids", type=int, action="split")
    parser.add_argument("force", type=bool, default=True)
    if other:
        parser.add_argument("note", location=other, store_missing=False)

    @api.expect(parser)
    def view(self):
        places = {"args": request.args, "form": request.form, "json": request.get_json(silent=True)}
        return {"in": [name for name, one in places.items() if one], **parser.parse_args()}

    api.add_resource(type("One", (Resource,), {method.lower(): view}), "/one", endpoint="one")
    mcp.expose("api.one", name="one")
    arguments = {"password": "p", "ids": [1, 2], "force": False}
    assert mcp.test_client().call("one", arguments).structured == {"in": [place], **arguments}


def test_default_location_stays_out_of_a_models_body_unless_it_is_a_secret(api, mcp):
    parser = api.parser().add_argument("notify").add_argument("password")

    @api.route("/me", endpoint="me")
    class Me(Resource):
        @api.expect(api.model("Me", {"name": fields.String}), parser)
        def put(self):
            return {"args": dict(request.args), "json": api.payload}

    mcp.expose("api.me", name="edit")
    result = mcp.test_client().call("edit", {"name": "a", "notify": "b", "password": "c"})
    assert result.structured == {"args": {"notify": "b"}, "json": {"name": "a", "password": "c"}}


def test_false_stays_false_for_an_argument_of_type_bool(api, mcp, host):
    parser = api.parser()
    parser.add_argument("force", type=bool, default=True, location="args")
    expose_parser(api, mcp, parser)
    assert sent(host, "parse", {"force": False}) == {"force": False}
    assert sent(host, "parse", {"force": True}) == {"force": True}


def test_parser_takes_a_file_beside_a_form_field(api, mcp, host):
    parser = api.parser()
    parser.add_argument("file", type=FileStorage, location="files")
    parser.add_argument("copies", type=int, location="form")
    expose_parser(api, mcp, parser)
    arguments = {"file": {"filename": "a.txt", "text": "A"}, "copies": 2}
    assert sent(host, "parse", arguments) == {"file": "A", "copies": 2}


def test_kept_null_clears_only_a_field_that_allows_none(api, mcp, host):
    properties = {"bio": {"type": ["string", "null"]}, "name": {"type": "string"}}

    @api.route("/me", endpoint="me")
    class Me(Resource):
        @api.expect(api.schema_model("Me", {"type": "object", "properties": properties}))
        def patch(self):
            return api.payload

    mcp.expose("api.me", name="edit", nulls="keep")
    assert sent(host, "edit", {"bio": None, "name": None}) == {"bio": None}


def test_wildcard_field_takes_any_key(api, mcp, modern):
    @api.route("/counts", endpoint="counts")
    class Counts(Resource):
        @api.expect(api.model("Counts", {"*": fields.Wildcard(fields.Integer)}), validate=False)
        def put(self):
            return api.payload

    mcp.expose("api.counts", name="count")
    assert sent(modern, "count", {"cats": "2"}) == {"cats": 2}


def test_hidden_resource_declares_nothing(api, mcp):
    @api.route("/secret", endpoint="secret")
    @api.hide
    class Secret(Resource):
        def get(self):
            return {}

    with pytest.raises(ValueError, match="no API library or OpenAPI document describes"):
        mcp.expose("api.secret", infer=True)
    mcp.expose("api.secret")
    assert mcp.test_client().call("api_secret").structured == {}


def test_list_of_a_param_repeats_its_name(api, mcp, modern):
    @api.route("/pets", endpoint="pets")
    class Pets(Resource):
        @api.param("id", type=[int])
        def get(self):
            return {"ids": request.args.getlist("id")}

    mcp.expose("api.pets", name="find")
    assert sent(modern, "find", {"id": [1, 2]}) == {"ids": ["1", "2"]}


def test_each_route_of_a_resource_has_its_own_doc(api, mcp):
    @api.route("/pets", doc={"description": "All pets."})
    @api.route("/old/pets", doc={"description": "Retired.", "params": {"page": "Which page."}})
    class Pets(Resource):
        def get(self):
            return {}

    mcp.expose_all("/api/*")
    tools = {one["name"]: one for one in mcp.test_client().tools()}
    for name, description in [("get_pets", "All pets."), ("get_old_pets", "Retired.")]:
        assert tools[name]["description"] == description
        assert ("page" in tools[name]["inputSchema"]["properties"]) == ("old" in name)
