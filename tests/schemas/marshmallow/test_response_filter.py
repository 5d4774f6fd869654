import json
from dataclasses import dataclass

import pytest
from flask import jsonify
from marshmallow import Schema, fields, post_dump

from mcpflask.schemas.backends import output_of


class Hooked(Schema):
    @post_dump
    def without_none(self, data, **_):
        return {key: value for key, value in data.items() if value is not None}


class User(Hooked):
    name = fields.String(data_key="userName")
    password = fields.String(load_only=True)
    friends = fields.List(fields.Nested(lambda: User()))


class Post(Schema):
    title = fields.String()
    author = fields.Nested(User, allow_none=True)
    readers = fields.Nested(User, many=True)
    by_role = fields.Dict(values=fields.Nested(User))
    pair = fields.Tuple((fields.Integer(), fields.Nested(User)))
    extra = fields.Raw()


class HookedPost(Post, Hooked):
    pass


class Enveloped(Schema):
    name = fields.String()

    @post_dump
    def wrap(self, data, **_):
        return {"data": data}


@dataclass
class Page:
    users: list[User]
    editor: User | None


BOB = {"userName": "Bob", "email": "bob@example.org"}
ADA = {"userName": "Ada", "email": "ada@example.org", "password": "x", "friends": [BOB]}
SHOWN = {"userName": "Ada", "friends": [{"userName": "Bob"}]}


def post_by(user):
    users = {"author": user, "readers": [user], "by_role": {"editor": user}, "pair": [1, user]}
    return {"title": "Tea", "extra": {"any": 1}, **users}


@pytest.mark.parametrize(
    ("declared", "body", "sent"),
    [
        (User, ADA, SHOWN),
        (User(many=True), [ADA], [SHOWN]),
        (User(only=["name"]), ADA, {"userName": "Ada"}),
        (Post, {**post_by(ADA), "ip": "::1"}, post_by(SHOWN)),
        (HookedPost, {**post_by(ADA), "ip": "::1"}, post_by(SHOWN)),
        (Post, {"author": None}, {"author": None}),
        (HookedPost, {"title": 7}, {"title": 7}),
        (User, {}, {}),
        (list[User], [ADA], [SHOWN]),
        (Post | None, None, None),
        (Page, {"users": [ADA], "editor": None, "ip": "::1"}, {"users": [SHOWN], "editor": None}),
    ],
)
def test_response_is_filtered_at_every_level_whatever_the_hooks(caplog, declared, body, sent):
    assert json.loads(output_of(declared).redump(body)) == sent
    assert not caplog.records


def test_nothing_of_a_schema_with_a_hook_is_listed():
    assert output_of(User(many=True)).schema is None
    assert output_of(User | None).schema is None
    assert output_of(list[User]).schema == {"type": "array", "items": {}}
    assert output_of(Post).schema["properties"]["by_role"]["additionalProperties"] is True


def test_exposed_view_leaks_nothing_past_a_hook(app, mcp, host):
    app.add_url_rule("/post", "post", lambda: post_by(ADA))
    mcp.expose("post", output=Post)
    assert host.call("post")["structuredContent"] == post_by(SHOWN)


@pytest.mark.parametrize(
    ("declared", "body", "cause"),
    [
        (Enveloped, {"data": ADA}, "has no field of Enveloped, whose post_dump hook"),
        (list[Enveloped], [{"data": ADA}], "has no field of Enveloped"),
        (Enveloped(many=True), {"data": [ADA]}, "must be a list"),
        (HookedPost, {"title": BOB}, "'title' must be a string"),
    ],
)
def test_what_a_hook_may_have_wrapped_is_never_sent_unfiltered(
    app, mcp, modern, caplog, declared, body, cause
):
    app.add_url_rule("/user", "user", lambda: jsonify(body))
    mcp.expose("user", output=declared)
    assert "example.org" not in modern.failure("user")
    assert cause in caplog.text
