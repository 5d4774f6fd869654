"""A token gives no more than its user has now, however the app keeps its logins."""

import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from flask import abort, g, redirect, request, session
from flask_login import current_user, fresh_login_required
from oauth_client import Assistant, refusal

from mcpflask import MCP, Identity, current_call
from mcpflask.wire.errors import HTTPProtocolError

INVALID_GRANT = (400, "invalid_grant")
STYLES = ["flask-login", "flask-login and a hook", "hook", "gate", "header", "cookie"]


@pytest.fixture
def style():
    return "flask-login"


@pytest.fixture
def trouble():
    """Functions that the app's hook runs, and then its `sign_in` function."""
    return {"hook": lambda: None, "function": lambda: None}


@pytest.fixture
def mcp(app, users, style, trouble):
    mcp = MCP(app)
    if not style.startswith("flask-login"):
        del app.login_manager
        app.template_context_processors[None].pop()

    @app.before_request
    def load_user():
        if request.endpoint.endswith(".authorize") and (answer := trouble["hook"]()):
            return answer
        g.user = {
            "flask-login": lambda: None,
            "flask-login and a hook": lambda: users.get(current_user.get_id()),
            "header": lambda: users.get(request.headers.get("X-User")),
            "cookie": lambda: users.get(request.cookies.get("user")),
        }.get(style, lambda: users.get(session.get("_user_id")))()
        if style == "gate" and not g.user and request.endpoint.endswith(".authorize"):
            return redirect("/login?next=back")

    @mcp.sign_in
    def site_user():
        if answer := trouble["function"]():
            return answer
        user = current_user if style == "flask-login" else g.user
        return Identity(user.id, scopes=user.scopes) if user else redirect("/")

    @mcp.tool
    def whoami() -> dict:
        return {"scopes": sorted(current_call.identity.scopes)}

    mcp.tool(name="restock", scopes="write")(lambda: None)
    return mcp


@pytest.fixture
def assistant(app, mcp):
    browser = app.test_client()
    browser.environ_base["HTTP_X_USER"] = "1"
    app.add_url_rule("/enter", "enter", enter)
    browser.get("/enter")
    return Assistant(app, browser)


def enter():
    session.update(_user_id="1", upstream=("a tuple", b"of bytes"))
    return "", {"Set-Cookie": "user=1"}


@pytest.fixture
def tokens(assistant):
    return assistant.sign_in(scope="read write")


@pytest.fixture
def sign_in(app, mcp):
    return app.extensions["mcpflask"]["mcp"].sign_in


def execute(app, statement):
    path = Path(app.instance_path, "mcpflask.sqlite3")
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize("style", STYLES)
def test_a_demotion_holds_at_the_next_call_and_a_promotion_adds_nothing(assistant, tokens, users):
    assert assistant.call(tokens, "restock").status_code == 200
    users["1"].scopes = "read admin"
    assert assistant.call(tokens, "restock").status_code == 403
    refreshed = assistant.refresh(tokens).json
    assert (refreshed["scope"], assistant.result(refreshed)) == ("read", {"scopes": ["read"]})
    users["1"].scopes = "read write admin"
    assert assistant.result(tokens) == {"scopes": ["read", "write"]}


@pytest.mark.parametrize("config", [{"MCP_IMPLIED_SCOPES": {"write": ["comment"]}}])
def test_a_demoted_user_keeps_what_the_lost_scope_implied_if_they_hold_it(assistant, tokens, users):
    users["1"].scopes = "comment"
    for one in (tokens, assistant.refresh(tokens).json):
        assert assistant.result(one) == {"scopes": ["comment"]}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("noticed_by", ["call", "refresh"])
def test_the_grant_of_a_deleted_user_ends_for_good(assistant, tokens, users, noticed_by, caplog):
    alice = users.pop("1")
    if noticed_by == "call":
        assert not assistant.works(tokens)
    else:
        assert refusal(assistant.refresh(tokens)) == INVALID_GRANT
    assert "no longer gives that user" in caplog.text
    users["1"] = alice
    assert not assistant.works(tokens)
    assert refusal(assistant.refresh(tokens)) == INVALID_GRANT


@pytest.mark.parametrize("style", STYLES)
def test_a_token_never_comes_back_as_the_next_user_with_that_id(assistant, tokens, users):
    users["1"] = replace(users["1"], email="mallory@shop.example")
    assert not assistant.works(tokens)


@pytest.mark.parametrize("answer", [lambda: Identity("2"), lambda: abort(403), lambda: "Log in"])
def test_any_other_answer_of_the_function_ends_the_grant(assistant, tokens, trouble, answer):
    trouble["function"] = answer
    assert not assistant.works(tokens)
    trouble["function"] = lambda: None
    assert not assistant.works(tokens)


def fail():
    raise ConnectionError("the users are away")


@pytest.mark.parametrize("style", ["hook"])
@pytest.mark.parametrize(
    "place, answer",
    [
        ("function", fail),
        ("function", lambda: abort(503)),
        ("function", lambda: ("Later", 500)),
        ("hook", fail),
        ("hook", lambda: abort(429)),
        ("hook", lambda: "Back soon"),
        ("hook", lambda: redirect("/maintenance?from=/mcp/oauth/authorize")),
    ],
)
def test_an_outage_is_a_503_and_ends_nothing(app, mcp, trouble, place, answer, request):
    app.register_error_handler(ConnectionError, lambda error: redirect("/sorry"))
    assistant, tokens = map(request.getfixturevalue, ["assistant", "tokens"])
    trouble[place] = answer
    for refused in (assistant.call(tokens), assistant.refresh(tokens)):
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
    trouble[place] = lambda: None
    assert assistant.works(assistant.refresh(tokens).json)


@pytest.mark.parametrize("login", ["login", "NULL"])
def test_a_user_loader_that_fails_is_an_outage(app, assistant, tokens, users, login):
    execute(app, f"UPDATE mcpflask_grants SET login = {login}")
    app.login_manager.user_loader(lambda id: fail())
    assert assistant.call(tokens).status_code == 503
    app.login_manager.user_loader(users.get)
    assert assistant.works(tokens)


@pytest.mark.parametrize("style", STYLES)
def test_a_logout_in_the_browser_and_a_grant_of_version_1_keep_working(app, assistant, tokens):
    with assistant.browser.session_transaction() as browsers:
        browsers.clear()
    assert assistant.works(tokens)
    execute(app, "UPDATE mcpflask_grants SET login = NULL")
    assert assistant.result(assistant.refresh(tokens).json) == {"scopes": ["read", "write"]}


def test_a_grant_of_version_1_outlives_its_session_but_not_its_user(
    app, assistant, tokens, trouble, users
):
    execute(app, "UPDATE mcpflask_grants SET login = NULL")
    trouble["function"] = lambda: session["upstream"]
    assert assistant.works(tokens)
    trouble["function"] = fail
    assert assistant.call(tokens).status_code == 503
    del users["1"]
    assert not assistant.works(tokens)


def test_with_flask_login_the_apps_hooks_run_once_for_a_call(assistant, tokens, trouble):
    trouble["hook"] = fail
    assert assistant.works(tokens)
    trouble.update(hook=lambda: setattr(g, "new_need", None), function=lambda: g.new_need)
    assert assistant.works(tokens)


def test_an_expiry_that_moves_with_the_clock_does_not_run_the_hooks_twice(make_app, assistant_of):
    app, seen = make_app(), []
    mcp = MCP(app)
    app.before_request(lambda: seen.append(request.path))
    mcp.sign_in(lambda: Identity(current_user.id, expires_at=time.time() + 3600))
    mcp.tool(name="whoami")(lambda: None)
    assistant = assistant_of(app)
    tokens = assistant.sign_in()
    seen.clear()
    assert assistant.works(tokens)
    assert set(seen) == {"/mcp"}


def test_the_session_comes_back_with_its_types(assistant, tokens, trouble):
    trouble["function"] = lambda: session["upstream"] != ("a tuple", b"of bytes") and "Wrong"
    assert assistant.works(tokens)


def test_a_fresh_login_under_strong_protection_still_counts(make_app, assistant_of):
    app = make_app(SESSION_PROTECTION="strong")
    mcp = MCP(app)
    mcp.sign_in(fresh_login_required(lambda: Identity(current_user.id)))
    mcp.tool(name="whoami")(lambda: None)
    assistant = assistant_of(app)
    assistant.http.environ_base.update(REMOTE_ADDR="127.0.0.9", HTTP_USER_AGENT="Host")
    assert assistant.works(assistant.sign_in())


@pytest.mark.parametrize("use", ["call", "refresh"])
def test_an_old_secret_key_can_be_dropped_once_the_grant_has_been_used(
    app, assistant, tokens, make_app, use
):
    def restart(*fallbacks):
        restarted = make_app(SECRET_KEY="a new one", SECRET_KEY_FALLBACKS=fallbacks)
        mcp = MCP(restarted)
        mcp.sign_in(lambda: Identity(current_user.id))
        mcp.tool(name="whoami")(lambda: None)
        assistant.http = restarted.test_client()
        return assistant

    ((stored,),) = execute(app, "SELECT login FROM mcpflask_grants")
    assert stored.startswith("v1.gAAAA")
    assert not restart().works(tokens)
    assert getattr(restart(app.secret_key), use)(tokens).status_code == 200
    assert restart().works(tokens)


def test_a_grant_is_identified_without_a_live_token_until_it_ends(
    mcp, sign_in, tokens, users, later
):
    ended = []
    sign_in.app_state.on_grants_ended += [lambda ids: fail(), ended.extend]
    grant_id = sign_in.verify(tokens["access_token"]).grant_id
    later(7200)
    assert sign_in.identify(grant_id, ["write", "admin"]).scopes == {"write"}
    users["1"].scopes = "read"
    identity = sign_in.identify(grant_id, ["read", "write"])
    assert (identity.subject, identity.scopes, identity.login_id) == ("1", {"read"}, "1")
    mcp.revoke("1")
    with pytest.raises(HTTPProtocolError) as refused:
        sign_in.identify(grant_id, [])
    assert (refused.value.status, ended) == (401, [grant_id])
