"""An OpenAPI document as the source of a view's arguments."""

import json
from copy import deepcopy
from functools import reduce
from operator import getitem

import pytest
from flask import Flask, request
from jsonschema import Draft202012Validator

from mcpflask import MCP

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def model(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def body(schema, media="application/json"):
    return {"requestBody": {"content": {media: {"schema": schema}}}}


def query(name, schema=TEXT, **rest):
    return {"name": name, "in": "query", "schema": schema, **rest}


def document(paths, **rest):
    return {"openapi": "3.0.3", "paths": paths, **rest}


def echo(**variables):
    return {
        "args": request.args.to_dict(flat=False),
        "type": request.mimetype,
        "data": request.get_data(as_text=True),
        "form": request.form.to_dict(flat=False),
        "files": {name: one.read().decode() for name, one in request.files.items()},
        "headers": dict(request.headers),
    }


class Served:
    def __init__(self, mcp):
        self.client = mcp.test_client()
        [self.tool] = self.client.tools()
        self.schema = self.tool["inputSchema"]
        Draft202012Validator.check_schema(self.schema)
        self.properties = self.schema["properties"]

    def send(self, **arguments):
        result = self.client.call("view", arguments)
        assert not result.is_error, result.text
        return result.structured

    def json(self, **arguments):
        return json.loads(self.send(**arguments)["data"])

    def refusal(self, **arguments):
        result = self.client.call("view", arguments)
        assert result.is_error
        return result.text


@pytest.fixture
def serve(app):
    """Expose one method of a view that echoes its request, as a document describes it."""

    def serve(operation, method="POST", schemas=None, **rest):
        app.add_url_rule("/pets", "view", echo, methods=[method])
        paths = {"/pets": {method.lower(): operation}}
        rest.setdefault("components", {"schemas": schemas or {}})
        mcp = MCP(app, openapi=document(paths, **rest))
        mcp.expose("view")
        return Served(mcp)

    return serve


OBJECT, LIST = model(a=TEXT, b=NUMBER), {"type": "array", "items": NUMBER}


@pytest.mark.parametrize(
    ("parameter", "value", "args"),
    [
        (
            query("f", OBJECT, style="deepObject"),
            {"a": "x", "b": 2},
            {"f[a]": ["x"], "f[b]": ["2"]},
        ),
        (query("f", OBJECT), {"a": "x", "b": 2}, {"a": ["x"], "b": ["2"]}),
        (query("f", OBJECT, explode=False), {"a": "x", "b": 2}, {"f": ["a,x,b,2"]}),
        (query("f", LIST), [1, 2], {"f": ["1", "2"]}),
        (query("f", LIST, explode=False), [1, 2], {"f": ["1,2"]}),
        (query("f", LIST, style="pipeDelimited"), [1, 2], {"f": ["1|2"]}),
        (query("f", LIST, style="spaceDelimited"), [1, 2], {"f": ["1 2"]}),
        (query("f", LIST, style="pipeDelimited", explode=True), [1, 2], {"f": ["1", "2"]}),
    ],
)
def test_query_parameter_is_spelled_in_its_style(serve, parameter, value, args):
    assert serve({"parameters": [parameter]}, "GET").send(f=value)["args"] == args


@pytest.mark.parametrize(("schema", "value"), [(LIST, [1, 2]), (OBJECT, {"a": "x & y"})])
def test_parameter_with_json_content_is_one_json_text(serve, schema, value):
    parameter = {"name": "q", "in": "query", "content": {"application/json": {"schema": schema}}}
    [text] = serve({"parameters": [parameter]}, "DELETE").send(q=value)["args"]["q"]
    assert json.loads(text) == value


@pytest.mark.parametrize(
    ("named", "sent"), [(None, ["1,2"]), ("pipes", ["1|2"]), ("multi", ["1", "2"])]
)
def test_version_2_joins_a_list_by_commas_unless_it_says_otherwise(serve, named, sent):
    parameter = {"name": "ids", "in": "query", **LIST}
    parameter.update({"collectionFormat": named} if named else {})
    served = serve({"parameters": [parameter]}, "GET", swagger="2.0")
    assert served.send(ids=[1, 2])["args"] == {"ids": sent}


def test_version_2_body_is_sent_in_the_type_that_it_consumes(serve):
    parameter = {"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}}
    operation = {"parameters": [parameter], "consumes": ["application/vnd.api+json"]}
    served = serve(operation, swagger="2.0", definitions={"Pet": OBJECT})
    sent = served.send(b="2")
    assert (sent["type"], json.loads(sent["data"])) == ("application/vnd.api+json", {"b": 2})


def test_version_2_form_takes_a_file(serve):
    fields = [{"name": "photo", "type": "file"}, {"name": "caption", **TEXT}]
    served = serve({"parameters": [{**one, "in": "formData"} for one in fields]}, swagger="2.0")
    sent = served.send(photo={"filename": "a.txt", "text": "A"}, caption="Rex")
    assert (sent["files"], sent["form"]) == ({"photo": "A"}, {"caption": ["Rex"]})


def test_declared_json_media_type_is_sent(serve):
    served = serve(body(OBJECT, "application/merge-patch+json"), "PATCH")
    assert served.send(a="x")["type"] == "application/merge-patch+json"


def test_raw_body_is_a_file_argument(serve):
    served = serve(body({"type": "string", "format": "binary"}, "text/csv"), "PUT")
    sent = served.send(body={"filename": "a.csv", "text": "a,b\n1,2"})
    assert (sent["type"], sent["data"]) == ("text/csv", "a,b\n1,2")


@pytest.mark.parametrize("schema", [{"type": "object"}, {}, ref("Gone")])
def test_body_with_no_fields_is_one_argument(serve, schema):
    assert serve(body(schema)).json(body={"any": [1, None]}) == {"any": [1, None]}


@pytest.mark.parametrize(
    "schema", [model(), *({**OBJECT, "additionalProperties": one} for one in (True, {}))]
)
def test_open_body_takes_any_field(serve, schema):
    assert serve(body(schema)).json(a="x", other=[1]) == {"a": "x", "other": [1]}


BASE = model(["kind"], kind=TEXT)
CAT, DOG = model(["lives"], lives=NUMBER), model(breed=TEXT)
SUBTYPES = {"Cat": {"allOf": [ref("Pet"), CAT]}, "Dog": {"allOf": [ref("Pet"), DOG]}}
BOTH = [ref("Cat"), ref("Dog")]
MAPPING = {"propertyName": "kind", "mapping": {"cat": "Cat", "dog": "#/components/schemas/Dog"}}


@pytest.mark.parametrize(
    "schemas",
    [
        {"Pet": {**BASE, "discriminator": {"propertyName": "kind"}}, **SUBTYPES},
        {"Pet": {**BASE, "discriminator": MAPPING}, **SUBTYPES},
        {"Pet": {**BASE, "discriminator": MAPPING, "oneOf": BOTH}, **SUBTYPES},
        {"Pet": {**BASE, "discriminator": MAPPING}, "Cat": CAT, "Dog": DOG},
        {"Pet": {**BASE, "oneOf": [CAT, DOG]}},
        {"Pet": {"oneOf": [{"allOf": [BASE, CAT]}, {"allOf": [BASE, DOG]}]}},
    ],
)
@pytest.mark.parametrize("nested", [False, True])
def test_fields_of_subtypes_are_sent(serve, schemas, nested):
    served = serve(body(model(pet=ref("Pet")) if nested else ref("Pet")), schemas=schemas)
    for pet in ({"kind": "cat", "lives": 9}, {"kind": "dog", "breed": "pug"}):
        arguments = {"pet": pet} if nested else pet
        assert served.json(**arguments) == arguments
    assert nested or served.schema["required"] == ["kind"]


def test_subtype_does_not_take_its_siblings_fields(serve):
    schemas = {"Pet": {**BASE, "discriminator": MAPPING, "oneOf": BOTH}, **SUBTYPES}
    assert list(serve(body(ref("Cat")), schemas=schemas).properties) == ["kind", "lives"]


def test_tuple_has_the_type_of_each_member(serve):
    served = serve(body(model(at={"type": "array", "prefixItems": [TEXT, NUMBER]})))
    assert served.json(at=["a", "1"]) == {"at": ["a", 1]}


def test_required_headers_are_arguments_but_never_credentials(serve):
    names = ["If-Match", "Idempotency-Key", "Authorization", "X-API-Key", "Cookie", "X-User-Id"]
    parameters = [
        *({"name": name, "in": "header", "required": True, "schema": TEXT} for name in names),
        {"name": "Ticket", "in": "header", "required": True, "schema": TEXT},
        {"name": "X-Trace", "in": "header", "schema": TEXT},
        {"name": "sid", "in": "cookie", "required": True, "schema": TEXT},
        query("key"),
    ]
    schemes = {
        "a": {"type": "apiKey", "in": "header", "name": "ticket"},
        "b": {"type": "apiKey", "in": "query", "name": "key"},
    }
    served = serve({"parameters": parameters}, "PUT", components={"securitySchemes": schemes})
    assert list(served.properties) == served.schema["required"] == ["If-Match", "Idempotency-Key"]
    headers = served.send(**{"If-Match": '"v1"', "Idempotency-Key": "k"})["headers"]
    assert (headers["If-Match"], headers["Idempotency-Key"]) == ('"v1"', "k")


def test_declared_response_header_reaches_the_model(app, serve):
    app.after_request(lambda response: response.headers.update(ETag="v7", Token="no") or response)
    served = serve({"responses": {200: {"headers": {"ETag": {}, "Token": {}}}}}, "GET")
    assert served.send()["response_headers"] == {"ETag": "v7"}


def test_faults_of_real_documents_are_tolerated(serve):
    schemas = {
        "Loop": ref("Loop"),
        "Own": {"allOf": [ref("Own"), model(size=NUMBER)]},
        "Node": model(next=ref("Node"), size=NUMBER),
    }
    fields = model(
        ["id"],
        id={**NUMBER, "readOnly": True},
        gone=ref("Gone"),
        outside={"$ref": "pets.yaml#/Pet"},
        loop=ref("Loop"),
        own=ref("Own"),
        node=ref("Node"),
        odd={"type": "str", "required": True, "example": "a"},
        bounded={**NUMBER, "minimum": "one"},
        pattern={**TEXT, "pattern": "(unclosed"},
    )
    responses = {"200": {"content": {"application/json": {"schema": LIST}}}}
    operation = {**body(fields), "responses": responses, "parameters": [{"$ref": "#/gone"}]}
    served = serve(operation, schemas=schemas)
    assert "id" not in served.properties and "required" not in served.schema
    assert "outputSchema" not in served.tool
    arguments = {"gone": [1], "outside": "a", "loop": 1, "odd": 2, "bounded": 0, "pattern": "b"}
    sent = served.json(**arguments, own={"size": "1"}, node={"next": {"next": {"size": "2"}}})
    assert sent == {**arguments, "own": {"size": 1}, "node": {"next": {"next": {"size": 2}}}}


@pytest.mark.parametrize("nullable", [{**TEXT, "nullable": True}, {"type": ["string", "null"]}])
def test_nullable_field_can_be_cleared(serve, nullable):
    served = serve(body(model(name=TEXT, phone=nullable)), "PATCH")
    assert served.json(clear=["phone"]) == {"phone": None}
    assert "name" in served.refusal(clear=["name"])


def test_models_that_all_refer_to_each_other_make_a_small_schema(serve):
    names = [f"M{number}" for number in range(30)]
    schemas = {
        name: model(**{other: ref(other) for other in names[:6] + names[at : at + 3]})
        for at, name in enumerate(names)
    }
    served = serve(body(ref("M7")), schemas=schemas)
    assert len(json.dumps(served.schema)) < 30_000
    assert served.json(M8={"M0": {"M1": {}}}) == {"M8": {"M0": {"M1": {}}}}


@pytest.mark.parametrize(
    ("prefix", "rest"),
    [
        ("", {"servers": [{"url": "https://pets.example/api/v1"}]}),
        ("", {"servers": [{"url": "/api/{v}/", "variables": {"v": {"default": "v1"}}}]}),
        ("", {"swagger": "2.0", "basePath": "/api/v1"}),
        ("", {"servers": [{"url": "https://gateway.example/shop"}]}),
        ("", {}),
        ("", {"servers": ["/not/an/object"]}),
        ("/api/v1", {"servers": [{"url": "/behind/a/proxy"}]}),
        ("/mounted/api/v1", {}),
    ],
)
def test_operations_are_joined_under_any_prefix_and_any_name_of_a_variable(app, prefix, rest):
    app.add_url_rule("/api/v1/pets/", "all", echo)
    app.add_url_rule("/api/v1/pets/<int:id>", "one", echo)
    app.add_url_rule("/api/v1/owners", "owners", echo)
    app.add_url_rule("/admin/pets", "admin", echo)
    variable = {"name": "petId", "in": "path", "description": "Its tag."}
    paths = {
        f"{prefix}/pets": {"get": {"summary": "List pets."}},
        f"{prefix}/owners": {"get": {"summary": "List owners."}},
        f"{prefix}/pets/{{petId}}": {"parameters": [variable, query("a")], "get": {}},
    }
    mcp = MCP(app, openapi=document(paths, **rest))
    for endpoint in ("all", "one", "admin"):
        mcp.expose(endpoint)
    listed, one, admin = mcp.test_client().tools()
    assert (listed["description"], admin["description"]) == ("List pets.", "admin")
    assert list(one["inputSchema"]["properties"]) == ["id", "a"]
    assert one["inputSchema"]["properties"]["id"]["description"] == "Its tag."


YAML = """
openapi: 3.1.0
paths:
  /pets:
    get:
      parameters:
        - {name: on, in: query, required: true, schema: {enum: [no, 2024-01-31]}}
"""


@pytest.mark.parametrize("source", ["api.yaml", "api.json", "function"])
def test_document_is_a_file_or_a_function(app, tmp_path, source):
    parameter = query("on", {"enum": ["no", "2024-01-31"]}, required=True)
    described = document({"/pets": {"get": {"parameters": [parameter]}}})
    (tmp_path / "api.yaml").write_text(YAML)
    (tmp_path / "api.json").write_text(json.dumps(described))

    def function():
        return {**described, "servers": [{"url": request.url_root}]}

    app.add_url_rule("/pets", "view", echo)
    mcp = MCP(app, openapi=function if source == "function" else tmp_path / source)
    mcp.expose("view")
    served = Served(mcp)
    assert served.properties == {"on": {"type": "string", "enum": ["no", "2024-01-31"]}}
    assert served.schema["required"] == ["on"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", None),
        ("a.json", b"{"),
        ("a.yaml", b"a: ["),
        ("a.yaml", b"\xff"),
        ("a.yml", b"a"),
        ("a.yml", b"paths: &a {b: *a}"),
        ("a.json", "é".encode("cp1252")),
    ],
)
def test_document_that_cannot_be_read_fails_at_once_and_names_its_file(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"The OpenAPI file .*{name}"):
        MCP(openapi=str(tmp_path / name))


def test_docstring_is_cut_where_its_yaml_begins(app, mcp):
    @app.get("/pets")
    def view():
        """List the pets --- all of them.
        ---
        responses: {200: {description: Pets}}
        """

    mcp.expose("view")
    assert Served(mcp).tool["description"] == "List the pets --- all of them."


def test_page_at_a_documents_bare_path_is_not_taken_for_the_api(app):
    for rule in ("/pets", "/api/pets", "/api/owners"):
        app.add_url_rule(rule, rule, echo)
    paths = {path: {"get": {"summary": "The API."}} for path in ("/pets", "/owners")}
    mcp = MCP(app, openapi=document(paths))
    mcp.expose_all()
    descriptions = [tool["description"] for tool in mcp.test_client().tools()]
    assert descriptions[:3] == ["GET /pets", "The API.", "The API."]


@pytest.mark.parametrize(
    "servers, own, first",
    [
        ([{"url": "https://pets.example/v2"}], [], "GET /v1/pets"),
        ([{"url": "/{version}", "variables": {"version": {"default": "v2"}}}], [], "GET /v1/pets"),
        ([{"url": "/v1"}], [{"url": "/v2"}], "GET /v1/pets"),
        ([{"url": "/v1"}, {"url": "/v2"}], [], "The API."),
    ],
)
def test_documents_servers_say_which_versions_it_describes(app, servers, own, first):
    for rule in ("/v1/pets", "/v2/pets"):
        app.add_url_rule(rule, rule, echo)
    paths = {"/pets": {"get": {"summary": "The API."}, "servers": own}}
    mcp = MCP(app, openapi=document(paths, servers=servers))
    mcp.expose_all()
    descriptions = [tool["description"] for tool in mcp.test_client().tools()]
    assert descriptions[:2] == [first, "The API."]


def test_very_long_list_of_choices_is_left_to_the_view(serve):
    zones = [f"Zone/{number}" for number in range(600)]
    served = serve({"parameters": [query("zone", {**TEXT, "enum": zones})]}, "GET")
    assert served.properties["zone"] == {"type": "string", "examples": zones[:3]}
    assert served.send(zone="Zone/599")["args"] == {"zone": ["Zone/599"]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["api.JSON", "api.yml"])
def test_file_is_read_by_its_byte_order_mark(app, tmp_path, name, encoding):
    described = document({"/pets": {"get": {"summary": "Café"}}})
    (tmp_path / name).write_text(json.dumps(described, ensure_ascii=False), encoding)
    app.add_url_rule("/pets", "view", echo)
    mcp = MCP(app, openapi=tmp_path / name)
    mcp.expose("view")
    assert Served(mcp).tool["description"] == "Café"


PLAIN_SCALARS = """
x-shared: &shared {type: number, maximum: 1e3, nullable: True, description: ~}
components: {schemas: {404: {enum: [12:30, 007, 1_000, =, NO]}}}
paths:
  /pets:
    post:
      description:
      requestBody:
        content:
          application/json:
            schema:
              required: [2024]
              properties:
                2024: {<<: *shared, minimum: -1.5}
                at: {$ref: "#/components/schemas/404"}
"""


def test_yaml_has_the_values_of_json_and_any_key_is_a_name(app, tmp_path):
    (tmp_path / "api.yaml").write_text(PLAIN_SCALARS)
    app.add_url_rule("/pets", "view", echo, methods=["POST"])
    mcp = MCP(app, openapi=tmp_path / "api.yaml")
    mcp.expose("view")
    served = Served(mcp)
    assert served.properties == {
        "2024": {"anyOf": [{"type": "number", "minimum": -1.5, "maximum": 1000}, {"type": "null"}]},
        "at": {"type": "string", "enum": ["12:30", "007", "1_000", "=", "NO"]},
    }
    assert served.schema["required"] == ["2024"]


def test_document_that_another_loader_has_misread_still_takes_its_strings(serve):
    properties = {2024: NUMBER, "mode": {**TEXT, "enum": [True, False]}, "v": {**TEXT, "enum": [1]}}
    served = serve(body({"properties": properties, "required": [2024]}))
    arguments = {"2024": 1, "mode": "on", "v": "1"}
    assert (served.json(**arguments), served.schema["required"]) == (arguments, ["2024"])


@pytest.mark.parametrize("media", ["multipart/form-data", "Multipart/Form-Data; charset=utf-8"])
def test_version_3_1_form_takes_a_file(serve, media):
    photo = {"contentMediaType": "image/png"}
    served = serve(body(model(photo=photo, icon={**photo, "contentEncoding": "base64"}), media))
    sent = served.send(photo={"filename": "a.png", "text": "A"}, icon="QQ==")
    assert (sent["files"], sent["form"]) == ({"photo": "A"}, {"icon": ["QQ=="]})


def places(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key)
            yield from places(node[key], (*path, key))


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [None, -1.5, True, [None], {1: None}])
def test_no_wrong_value_in_a_document_loses_the_tool_or_spoils_its_schema(wrong):
    tags = {"type": "array", "items": {"enum": ["a"]}, "minItems": 1, "uniqueItems": True}
    fields = {
        "size": {**NUMBER, "minimum": 0, "multipleOf": 1, "example": 1},
        "name": {"oneOf": [{**TEXT, "maxLength": 3, "pattern": "a", "format": "email"}]},
        "pair": {"type": "array", "prefixItems": [{}]},
    }
    operation = {
        **body({"allOf": [ref("Pet")], "properties": fields}),
        "parameters": [query("tags", tags, style="form")],
        "responses": {"200": {"headers": {"ETag": {}}}},
    }
    whole = document(
        {"/pets": {"post": operation}},
        servers=[{"url": "/{v}", "variables": {"v": {"default": "v1"}}}],
        components={
            "schemas": {"Pet": {**BASE, "discriminator": MAPPING}},
            "securitySchemes": {"key": {"in": "query", "name": "key"}},
        },
    )
    for *path, key in set(places(whole)) - {("paths",)}:
        broken = deepcopy(whole)
        reduce(getitem, path, broken)[key] = wrong
        app = Flask("shop", static_folder=None)
        app.add_url_rule("/v1/pets", "view", echo, methods=["POST"])
        mcp = MCP(app, openapi=broken)
        mcp.expose("view")
        assert Served(mcp).tool["name"] == "view"
