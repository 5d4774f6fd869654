"""One pair of marshmallow schemas, behind an mcpflask tool and behind a bare view."""

from bare_flask import compact, reply, tool_result
from flask import Flask, jsonify, request
from marshmallow import Schema, fields, validate
from with_mcpflask import app, mcp
from workload import PAGE

__all__ = ["app", "bare"]


class SearchSchema(Schema):
    query = fields.String(required=True, validate=validate.Length(min=1))
    since = fields.Date(required=True)
    limit = fields.Integer(load_default=10, validate=validate.Range(1, 100))


class RowSchema(Schema):
    id = fields.Integer()
    name = fields.String()
    email = fields.Email()
    score = fields.Float()
    active = fields.Boolean()


class PageSchema(Schema):
    rows = fields.List(fields.Nested(RowSchema))


@mcp.tool(input=SearchSchema, output=PageSchema)
def search(query, since, limit):
    """Return the first few rows."""
    return {"rows": PAGE.rows[:limit]}


bare = Flask("bare")
load, dump = SearchSchema().load, PageSchema().dump


@bare.post("/mcp")
def view():
    message = request.get_json()
    found = dump(search(**load(message["params"]["arguments"])))
    return jsonify(reply(tool_result(found, compact(found)), message["id"]))
