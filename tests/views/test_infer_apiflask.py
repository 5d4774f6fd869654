import json
from unittest.mock import ANY

import pytest
from apiflask import APIBlueprint, APIFlask, Schema, fields, validators
from flask.views import MethodView
from pydantic import BaseModel, Field, create_model


class Owner(Schema):
    id = fields.Integer(dump_only=True)
    email = fields.Email(required=True)


class Pet(Schema):
    name = fields.String(required=True, validate=validators.Length(min=2))
    bio = fields.String(allow_none=True)
    owner = fields.Nested(Owner)


class Photo(Schema):
    image = fields.File(required=True)
    caption = fields.String()


class Address(BaseModel):
    floor: int = Field(gt=0)


class Order(BaseModel):
    address: Address = Field(description="Where it goes.")
    note: str | None = None


class Options(BaseModel):
    rush: bool = False


@pytest.fixture
def app(tmp_path):
    app = APIFlask("shop", spec_path=None, docs_path=None, instance_path=str(tmp_path))
    app.config.update(SECRET_KEY="for the tests alone", MCP_BUS_URL="memory://")
    return app


@pytest.fixture(autouse=True)
def views(app, mcp):
    pets = APIBlueprint("pets", __name__, url_prefix="/pets")
    ids = {"ids": fields.DelimitedList(fields.Integer(), delimiter=";")}

    class Pets(MethodView):
        decorators = (pets.input(ids, location="query"),)
        # In this order APIFlask marks the summary of `post` as generated, like that of `get`.
        methods = ("GET", "POST", "PATCH")

        @pets.input(Pet)
        @pets.doc(summary="Add a pet.")
        def post(self, json_data, query_data):
            return {**json_data, **query_data}

        @pets.input(Pet(partial=True))
        def patch(self, json_data, query_data):
            """Change a pet."""
            return json_data

        def get(self, query_data):
            return query_data

    pets.add_url_rule("/", view_func=Pets.as_view("all"))

    @pets.post("/photo")
    @pets.input(Photo, location="files")
    @pets.doc(hide=True)
    def photo(files_data):
        return {**files_data, "image": files_data["image"].read().decode()}

    @app.post("/orders")
    @app.input(Order)
    @app.input(Options, location="query")
    def order(json_data, query_data):
        return {**json_data.model_dump(), **query_data.model_dump()}

    app.register_blueprint(pets, url_prefix="/v1/pets")
    mcp.expose("pets.all", name="find", method="GET")
    mcp.expose("pets.all", name="add", method="POST")
    mcp.expose("pets.all", name="edit", method="PATCH", nulls="keep")
    mcp.expose("pets.photo", name="photo")
    mcp.expose("order")


def listed(host):
    return {tool["name"]: tool for tool in host.result("tools/list")["tools"]}


def sent(host, name, arguments):
    return json.loads(host.text(name, arguments))


@pytest.mark.parametrize("documented", [False, True])
def test_each_method_has_its_own_inputs_and_those_of_its_class(app, modern, documented):
    if documented:
        assert app.spec["paths"]
    tools = listed(modern)
    assert list(tools["find"]["inputSchema"]["properties"]) == ["ids"]
    assert list(tools["add"]["inputSchema"]["properties"]) == [
        "ids",
        "name",
        "bio",
        "owner",
        "clear",
    ]
    assert list(tools["add"]["inputSchema"]["properties"]["owner"]["properties"]) == ["email"]
    assert "required" not in tools["edit"]["inputSchema"]
    assert [tools[name]["description"] for name in ("add", "edit")] == [
        "Add a pet.",
        "Change a pet.",
    ]


def test_query_and_body_each_reach_the_view(host):
    arguments = {"name": "Rex", "owner": {"email": "a@b.co"}, "ids": [1, 2]}
    assert sent(host, "add", arguments) == arguments


def test_views_own_refusal_names_each_field(host):
    text = host.failure("add", {"name": "Rex", "owner": {"email": "a@nowhere"}})
    for part in ("422", "owner", "email", "Not a valid email"):
        assert part in text


def test_kept_null_clears_only_a_field_that_allows_none(host):
    assert sent(host, "edit", {"bio": None, "name": None}) == {"bio": None}


def test_hidden_view_takes_its_file_and_form(host):
    arguments = {"image": {"filename": "a.txt", "text": "A"}, "caption": "Rex"}
    assert sent(host, "photo", arguments) == {"image": "A", "caption": "Rex"}


def test_pydantic_models_are_inlined_and_enforced(host):
    assert listed(host)["order"]["inputSchema"]["properties"] == {
        "rush": {"type": "boolean", "default": False},
        "address": {
            "type": "object",
            "properties": {"floor": {"type": "integer", "exclusiveMinimum": 0}},
            "required": ["floor"],
            "additionalProperties": False,
            "description": "Where it goes.",
        },
        "note": {"type": "string"},
        "clear": ANY,
    }
    arguments = {"address": {"floor": 2}, "note": "Ring.", "rush": True}
    assert sent(host, "order", arguments) == arguments
    text = host.failure("order", {"address": {"floor": 0}})
    assert "address.floor" in text and "more than 0" in text


def test_pydantic_models_of_one_name_keep_their_own_fields(app, mcp, modern):
    other = create_model("Address", city=(str, ...))

    @app.post("/moves")
    @app.input(create_model("Origin", origin=(other | None, None)), location="query")
    @app.input(Order)
    def move(query_data, json_data): ...

    mcp.expose("move")
    properties = listed(modern)["move"]["inputSchema"]["properties"]
    assert list(properties["origin"]["properties"]) == ["city"]
    assert list(properties["address"]["properties"]) == ["floor"]


def test_inferring_leaves_the_apps_own_document_alone(app, modern):
    processed = []
    app.spec_processor(processed.append)
    assert len(listed(modern)) == 5
    assert processed == []


def test_view_with_no_input_may_be_inferred_too(app, mcp, modern):
    app.add_url_rule("/health", "health", lambda: {"is_up": True})
    mcp.expose("health", infer=True)
    assert sent(modern, "health", {}) == {"is_up": True}
