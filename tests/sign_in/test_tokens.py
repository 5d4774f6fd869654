"""Codes, tokens and their ends, on SQLite and on PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import pytest
from oauth_client import CALLBACK, Assistant, form_token, query_of, refusal
from sqlalchemy import create_engine, text

from mcpflask.sign_in import store

INVALID_GRANT = (400, "invalid_grant")
HOUR, DAY = 3600, 24 * 3600


@pytest.fixture
def config(database_url):
    return {"MCP_DATABASE_URL": database_url}


@pytest.fixture
def other_worker(make_app, add_server, config, assistant):
    app = make_app(**config)
    add_server(app)
    other = Assistant(app, None)
    other.id = assistant.parameters()["client_id"]
    return other


@pytest.fixture
def rows(database_url):
    engine = create_engine(database_url)

    def rows(table):
        with engine.connect() as connection:
            return connection.execute(text(f"SELECT * FROM mcpflask_{table}")).all()

    yield rows
    engine.dispose()


def at_once(*functions):
    barrier = threading.Barrier(len(functions))

    def run(function):
        barrier.wait()
        return function()

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(run, functions))


def test_a_token_calls_as_its_user_on_any_worker_and_after_a_restart(assistant, other_worker):
    response = assistant.redeem(assistant.code())
    tokens = response.json
    assert (tokens["token_type"], tokens["expires_in"], tokens["scope"]) == ("Bearer", HOUR, "read")
    assert tokens["access_token"].startswith("mcpf_at_")
    assert response.headers["Cache-Control"] == "no-store"
    expected = {"subject": "user-1", "scopes": ["read"], "client_id": assistant.id, "user": "1"}
    assert assistant.result(tokens) == other_worker.result(tokens) == expected


def test_only_hashes_are_stored(assistant, rows):
    assistant.register(token_endpoint_auth_method="client_secret_post")
    code = assistant.code()
    tokens = assistant.redeem(code).json
    stored = repr([rows(table) for table in ("clients", "grants", "tokens")])
    assert assistant.id in stored
    for secret in (assistant.secret, code, tokens["access_token"], tokens["refresh_token"]):
        assert secret[-20:] not in stored


def test_a_second_use_of_a_code_is_refused_and_ends_its_grant(assistant):
    code = assistant.code()
    tokens = assistant.redeem(code).json
    assert refusal(assistant.redeem(code, code_verifier="w" * 43)) == INVALID_GRANT
    assert assistant.works(tokens)
    assert refusal(assistant.redeem(code)) == INVALID_GRANT
    assert not assistant.works(tokens)


def test_two_workers_cannot_both_use_a_code(assistant, other_worker):
    for _ in range(5):
        code = assistant.code()
        both = at_once(
            *(lambda one=one, code=code: one.redeem(code) for one in (assistant, other_worker))
        )
        assert sorted(response.status_code for response in both) == [200, 400]


def test_a_code_expires(assistant, later):
    code = assistant.code()
    later(121)
    assert refusal(assistant.redeem(code)) == INVALID_GRANT


def test_a_wrong_token_request_is_refused_and_leaves_the_code_unused(app, assistant, assistant_of):
    other = assistant_of(app)
    other.register()
    code = assistant.code()
    for changes, error in [
        ({"code_verifier": None}, "invalid_request"),
        ({"code_verifier": "w" * 43}, "invalid_grant"),
        ({"code_verifier": "é" * 43}, "invalid_request"),
        ({"redirect_uri": f"{CALLBACK}/other"}, "invalid_grant"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
        ({"client_id": other.id}, "invalid_grant"),
        ({"client_id": "unknown"}, "invalid_client"),
        ({"client_id": "a\0b"}, "invalid_request"),
        ({"client_id": [assistant.id, other.id]}, "invalid_request"),
        ({"grant_type": "password"}, "unsupported_grant_type"),
        ({"grant_type": 'é"\\'}, "invalid_request"),
        ({"grant_type": "client_credentials"}, "unsupported_grant_type"),
    ]:
        assert refusal(assistant.redeem(code, **changes)) == (400, error), changes
    assert assistant.redeem(code, redirect_uri=None, resource=None).status_code == 200


def test_a_client_with_a_secret_needs_it_and_its_verifier(assistant):
    assistant.register(token_endpoint_auth_method=None)
    code = assistant.code()
    for secret in (None, "wrong"):
        assert refusal(assistant.redeem(code, client_secret=secret)) == (401, "invalid_client")
    assert refusal(assistant.redeem(code, code_verifier=None)) == (400, "invalid_request")
    refused = assistant.redeem(code, client_secret=None, auth=("a\0b", "c"))
    assert (refused.status_code, refused.www_authenticate.type) == (401, "basic")
    tokens = assistant.redeem(code, client_secret=None, auth=(assistant.id, assistant.secret)).json
    assert refusal(assistant.refresh(tokens, client_secret=None)) == (401, "invalid_client")
    assert assistant.works(assistant.refresh(tokens).json)


def test_no_credential_passes_for_another_kind(assistant):
    code, tokens = assistant.code(), assistant.sign_in()
    for wrong in (code, tokens["refresh_token"], tokens["access_token"][:-1]):
        assert not assistant.works({"access_token": wrong})
    for wrong in (code, tokens["access_token"]):
        assert refusal(assistant.refresh({"refresh_token": wrong})) == INVALID_GRANT
    assert refusal(assistant.redeem(tokens["refresh_token"])) == INVALID_GRANT


def test_an_expired_token_is_refreshed_until_the_grant_ends(assistant, later):
    first = assistant.sign_in()
    later(HOUR + 1)
    assert not assistant.works(first)
    later(30 * DAY - HOUR - 600)
    second = assistant.refresh(first).json
    assert second["refresh_token"] != first["refresh_token"]
    assert assistant.works(second)
    assert second["expires_in"] < 600
    later(600)
    assert not assistant.works(second)
    assert refusal(assistant.refresh(second)) == INVALID_GRANT


def test_a_refresh_token_works_until_its_successor_is_used(assistant, later, caplog):
    first, elsewhere = assistant.sign_in(), assistant.sign_in()
    assert assistant.works(assistant.refresh(first).json)
    later(2 * DAY)
    second = assistant.refresh(first).json
    third = assistant.refresh(second).json
    assert (assistant.works(third), caplog.messages) == (True, [])
    assert refusal(assistant.refresh(first)) == INVALID_GRANT
    assert "'user-1'" in caplog.text and "refresh token was replayed" in caplog.text
    assert not assistant.works(third)
    assert refusal(assistant.refresh(third)) == INVALID_GRANT
    assert assistant.works(assistant.refresh(elsewhere).json)


@pytest.mark.parametrize("kept", [0, 1])
def test_refreshes_that_race_both_leave_the_host_signed_in(assistant, other_worker, later, kept):
    first = assistant.sign_in()
    raced = at_once(lambda: assistant.refresh(first).json, lambda: other_worker.refresh(first).json)
    assert all(map(assistant.works, raced))
    later(HOUR)
    third = assistant.refresh(raced[kept]).json
    assert assistant.works(third)
    # Two lines of tokens cannot go on side by side.
    assert refusal(assistant.refresh(raced[1 - kept])) == INVALID_GRANT
    assert not assistant.works(third)


def test_a_refresh_can_narrow_the_scope_but_not_widen_it(assistant):
    tokens = assistant.sign_in(scope="read write")
    for asked, given in [
        ("read admin", "read"),
        ("read offline_access", "read"),
        ("openid email profile", "read write"),
        (None, "read write"),
    ]:
        tokens = assistant.refresh(tokens, scope=asked).json
        assert tokens["scope"] == " ".join(assistant.result(tokens)["scopes"]) == given
    assert assistant.refresh(assistant.sign_in(), scope="read write").json["scope"] == "read"


def test_two_clicks_at_once_give_one_request_one_grant(assistant, rows):
    token, twin = form_token(assistant.page()), copy(assistant)
    clicks = at_once(lambda: assistant.submit(token), lambda: twin.submit(token))
    assert (clicks[0].location, len(rows("grants"))) == (clicks[1].location, 1)
    assert assistant.works(assistant.redeem(query_of(clicks[1])["code"]).json)


def test_the_tables_of_version_1_gain_what_they_lack(assistant, other_worker, database_url):
    tokens = assistant.sign_in()
    engine = create_engine(database_url)
    with engine.begin() as connection:
        for statement in (
            "ALTER TABLE mcpflask_grants DROP COLUMN login",
            "ALTER TABLE mcpflask_grants DROP COLUMN used_at",
            "ALTER TABLE mcpflask_tokens DROP COLUMN used_at",
            "DROP TABLE mcpflask_answers",
            "UPDATE mcpflask_versions SET version = 1",
        ):
            connection.execute(text(statement))
    engine.dispose()
    assert other_worker.works(other_worker.refresh(tokens).json)
    assert assistant.works(assistant.sign_in())


def test_a_refresh_or_a_revocation_needs_its_token(assistant):
    assistant.register()
    for refused in (assistant.refresh({"refresh_token": None}), assistant.post("revoke")):
        assert refusal(refused) == (400, "invalid_request")


def test_another_client_can_neither_refresh_nor_revoke(app, assistant, assistant_of):
    tokens, other = assistant.sign_in(), assistant_of(app)
    other.register()
    assert refusal(other.refresh(tokens)) == INVALID_GRANT
    assert refusal(other.post("revoke", token=tokens["access_token"])) == INVALID_GRANT
    assert assistant.works(tokens)


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_revoking_a_token_ends_its_grant_on_every_worker(assistant, other_worker, kind):
    tokens = assistant.sign_in()
    assert other_worker.works(tokens)
    for _ in range(2):
        assert assistant.post("revoke", token=tokens[kind]).status_code == 200
    assert not other_worker.works(tokens)
    assert refusal(other_worker.refresh(tokens)) == INVALID_GRANT


def test_revoke_ends_the_grants_of_one_user_or_of_one_client(app, mcp, assistant_of):
    one, two, bobs = assistants = [assistant_of(app, user) for user in "112"]
    tokens = [assistant.sign_in() for assistant in assistants]
    pending = two.code()
    mcp.revoke("user-1", client_id=one.id)
    assert list(map(bobs.works, tokens)) == [False, True, True]
    mcp.revoke("user-1")
    assert list(map(bobs.works, tokens)) == [False, False, True]
    assert refusal(two.redeem(pending)) == INVALID_GRANT


def test_a_token_is_only_for_the_url_that_it_was_issued_for(
    assistant, make_app, add_server, config
):
    moved = make_app(**config, MCP_OAUTH_RESOURCE="https://staging.example/mcp")
    add_server(moved)
    assert not Assistant(moved, None).works(assistant.sign_in())


def test_unused_clients_and_ended_grants_are_pruned(app, assistant, assistant_of, later, rows):
    assistant.sign_in()
    assistant.code()
    assistant_of(app).register()
    later(8 * DAY)
    newcomer = assistant_of(app)
    newcomer.register()
    assert {row.id for row in rows("clients")} == {assistant.id, newcomer.id}
    assert (len(rows("grants")), len(rows("tokens"))) == (1, 1)
    later(30 * DAY)
    newcomer.register()
    assert rows("grants") == rows("tokens") == []
    assistant.browser.get("/login/1")
    assert assistant.works(assistant.sign_in())


def test_a_flood_of_registrations_pushes_out_only_unused_clients(
    app, assistant, assistant_of, rows, monkeypatch
):
    monkeypatch.setattr(store, "MAX_UNUSED_CLIENTS", 3)
    assistant.sign_in()
    flood = assistant_of(app)
    ids = [flood.register().json["client_id"] for _ in range(6)]
    assert {row.id for row in rows("clients")} == {assistant.id, *ids[-3:]}


def test_no_secret_is_logged_at_any_level(assistant, caplog):
    caplog.set_level("DEBUG")
    assistant.register(token_endpoint_auth_method="client_secret_post")
    assert assistant.works(assistant.refresh(assistant.sign_in()).json)
    assert "authlib" in caplog.text
    assert "mcpf_" not in caplog.text
