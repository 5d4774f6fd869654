"""The consent page and the list of connected assistants."""

import json
import re
import time
from datetime import datetime, timezone

import pytest
from flask_login import current_user
from flask_talisman import Talisman
from oauth_client import CALLBACK, RESOURCE, form_token, query_of

from mcpflask import MCP, Identity, current_call

CONNECTIONS = "/mcp/oauth/connections"


def words(page):
    return " ".join(re.sub(r"<.*?>", " ", page.text, flags=re.DOTALL).split())


def test_the_login_comes_first_and_then_returns(app, mcp, assistant_of):
    stranger = assistant_of(app, user=None)
    assert stranger.page().location.startswith("/login?next=%2Fmcp%2Foauth%2Fauthorize%3F")
    assert stranger.submit("any").location.startswith("/login?")
    assert stranger.browser.get(CONNECTIONS).location.startswith("/login?")


def test_the_page_says_who_asks_as_whom_for_what_and_where_it_returns(assistant):
    page = assistant.page(scope="read write")
    for part in ("Allow Helper to use The Shop", "alice@shop.example", "read write", "Deny Allow"):
        assert part in words(page)
    assert "Returns you to assistant.example" in words(page)
    assert "Nobody has checked" in page.text
    assert "<script" not in page.text
    with assistant.browser.get(re.search(r'stylesheet" href="(.+?)"', page.text)[1]) as style:
        assert (style.status_code, style.mimetype) == (200, "text/css")


def test_allow_returns_a_code_with_the_state_and_the_issuer(assistant):
    assistant.register(redirect_uris=[f"{CALLBACK}?app=1"])
    redirect = assistant.answer(redirect_uri=None)
    assert redirect.location.startswith(f"{CALLBACK}?app=1&")
    answer = query_of(redirect)
    assert answer == {"app": "1", "code": answer["code"], "state": "s 1&2", "iss": RESOURCE}


@pytest.mark.parametrize("decision", ["deny", None, "maybe"])
def test_anything_but_allow_returns_a_denial(assistant, decision):
    answer = query_of(assistant.answer(decision))
    assert (answer["error"], answer["state"], answer["iss"]) == ("access_denied", "s 1&2", RESOURCE)
    assert "code" not in answer


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"client_id": "unknown"}, "client"),
        ({"client_id": None}, "client_id"),
        ({"response_type": "token"}, "response.type"),
        ({"response_type": 'é"'}, "response.type"),
        ({"response_type": None}, "response.type"),
        ({"code_challenge": None}, "code_challenge"),
        ({"code_challenge": "short"}, "code_challenge"),
        ({"code_challenge": None, "code_challenge_method": None}, "S256"),
        ({"code_challenge_method": "plain"}, "S256"),
        ({"code_challenge_method": None}, "S256"),
        ({"resource": "https://shop.example/other"}, "resource must be"),
        ({"resource": f"{RESOURCE}#part"}, "resource must be"),
        ({"resource": [RESOURCE, "https://[other"]}, "resource must be"),
        ({"state": ["a", "b"]}, "repeated"),
        ({"state": "a\r\nb"}, "control character"),
        ({"redirect_uri": f"{CALLBACK}/"}, "Redirect URI"),
        ({"redirect_uri": f"{CALLBACK}?a=1"}, "Redirect URI"),
        ({"redirect_uri": f"{CALLBACK}#a"}, "Redirect URI"),
        ({"redirect_uri": f'{CALLBACK}é"'}, "redirect_uri"),
        ({"redirect_uri": "https://assistant.example:444/callback"}, "Redirect URI"),
        ({"redirect_uri": "https://ASSISTANT.example/callback"}, "Redirect URI"),
    ],
    ids=str,
)
def test_a_wrong_request_is_shown_and_never_redirected(assistant, changes, cause):
    for page in (assistant.page(**changes), assistant.submit("any", **changes)):
        assert (page.status_code, page.location, page.mimetype) == (400, None, "text/html")
        assert re.search(cause, page.text)


@pytest.mark.parametrize(
    "resource",
    [
        None,
        "",
        f"{RESOURCE}/",
        f"{RESOURCE}?team=1",
        "HTTPS://Shop.Example:443/mcp",
        [RESOURCE, RESOURCE],
    ],
)
def test_the_resource_may_be_spelled_as_clients_spell_it(assistant, resource):
    assert assistant.works(assistant.sign_in(resource=resource))


def test_only_a_loopback_address_may_change_its_port(assistant):
    assistant.register(redirect_uris=["http://127.0.0.1/cb", "http://[::1]:3000/cb"])
    for uri in ("http://127.0.0.1:49152/cb", "http://[::1]:49152/cb"):
        assert "a program on this device" in assistant.page(redirect_uri=uri).text
        assert assistant.answer(redirect_uri=uri).location.startswith(f"{uri}?")
    for uri in (
        "http://localhost:49152/cb",
        "https://127.0.0.1:49152/cb",
        "http://127.0.0.1:49152/cb/",
        "http://127.0.0.1:80@assistant.example/cb",
        "http://127.0.0.1:99999/cb",
        None,
    ):
        assert assistant.page(redirect_uri=uri).status_code == 400


@pytest.mark.parametrize(
    "user, asked, granted",
    [
        ("1", "write", ["write"]),
        ("1", None, ["read"]),
        ("1", "offline_access", ["read"]),
        ("1", "openid email profile", ["read"]),
        ("1", "openid write", ["write"]),
        ("1", "write  read unknown offline_access", ["read", "write"]),
        ("2", "read write", ["read"]),
        ("2", "write", []),
    ],
)
def test_a_token_has_the_scopes_that_were_asked_for_and_are_held(
    app, mcp, assistant_of, user, asked, granted
):
    assistant = assistant_of(app, user)
    tokens = assistant.sign_in(scope=asked)
    assert tokens["scope"].split() == assistant.result(tokens)["scopes"] == granted


@pytest.mark.parametrize("config", [{"MCP_IMPLIED_SCOPES": {"write": ["comment"]}}])
def test_a_user_can_grant_a_scope_that_theirs_implies(assistant):
    assert assistant.result(assistant.sign_in(scope="comment"))["scopes"] == ["comment"]


def test_a_client_steps_up_with_the_scopes_of_the_challenge(assistant):
    refused = assistant.call(assistant.sign_in(), "restock")
    assert refused.status_code == 403
    scope = refused.www_authenticate["scope"]
    assert scope == "read write"
    assert assistant.result(assistant.sign_in(scope=scope), "restock") == {"done": True}


def test_a_form_cannot_be_forged(app, assistant, assistant_of, later):
    token = form_token(assistant.page(scope="write"))
    for user in "12":
        elsewhere = assistant_of(app, user)
        elsewhere.id = assistant.id
        theirs = form_token(elsewhere.page(scope="write"))
        assert assistant.submit(theirs, scope="write").status_code == 403
    for wrong in (None, "é", token[1:], ""):
        assert assistant.submit(wrong, scope="write").status_code == 403
    assert assistant.submit(token, scope="read write").status_code == 403
    assert assistant.submit(token, scope="write", code_challenge="c" * 43).status_code == 403
    assert assistant.page(scope="write", decision="allow", form_token=token).location is None
    assert assistant.submit(token, scope="write").status_code == 303
    later(3602)
    assert assistant.submit(token, scope="write").status_code == 403


def test_no_more_is_granted_than_the_page_showed(assistant, users):
    token = form_token(assistant.page(scope="read admin"))
    users["1"].scopes += " admin"
    assert assistant.submit(token, scope="read admin").status_code == 403


def test_no_page_can_be_framed_or_cached_whatever_the_apps_policy(app, mcp, assistant_of):
    Talisman(app, force_https=False, session_cookie_secure=False)
    assistant = assistant_of(app)
    for page in (
        assistant.page(),
        assistant.page(client_id="x"),
        assistant.browser.get(CONNECTIONS),
    ):
        assert page.headers["X-Frame-Options"] == "DENY"
        own, ours = page.headers.getlist("Content-Security-Policy")
        assert ("default-src" in own, ours) == (True, "frame-ancestors 'none'")
        assert page.headers["Cache-Control"] == "no-store"


def test_a_clients_text_stays_text(assistant):
    assistant.register(client_name='"><img src=x>{{ 7*7 }}\u202e\0\n' + "x" * 500)
    consent = assistant.page()
    assistant.sign_in()
    for page in (consent, assistant.browser.get(CONNECTIONS)):
        assert "&#34;&gt;&lt;img src=x&gt;{{ 7*7 }} xxx" in page.text
        assert "<img" not in page.text
        assert "x" * 80 not in page.text


def test_the_app_can_override_the_templates(app, assistant, tmp_path):
    folder = tmp_path / "templates" / "mcpflask"
    folder.mkdir(parents=True)
    (folder / "consent.html").write_text("{{ server }}|{{ user }}|{{ client | tojson }}")
    server, user, client = assistant.page().text.split("|")
    assert (server, user) == ("The Shop", "alice@shop.example")
    assert json.loads(client) == {
        "id": assistant.id,
        "name": "Helper",
        "publisher": None,
        "redirect_host": "assistant.example",
        "is_local": False,
        "scopes": ["read"],
    }


def test_a_user_sees_and_disconnects_only_their_own_assistants(app, assistant, assistant_of):
    second, bobs = assistant_of(app), assistant_of(app, "2")
    second.register(client_name="Second")
    bobs.id = assistant.parameters()["client_id"]
    tokens = [
        assistant.sign_in(),
        assistant.sign_in(scope="write"),
        second.sign_in(),
        bobs.sign_in(),
    ]
    page = assistant.browser.get(CONNECTIONS)
    assert re.search(
        "Helper assistant.example Connected .* read write Disconnect Second", words(page)
    )
    assert page.text.count(">Disconnect<") == 2
    assert "Second" not in bobs.browser.get(CONNECTIONS).text

    form = {"client_id": assistant.id}
    assert assistant.browser.post(CONNECTIONS, data=form).status_code == 403
    assert assistant.works(tokens[0])
    done = assistant.browser.post(CONNECTIONS, data={**form, "form_token": form_token(page)})
    assert "Helper has lost this access" in words(done)
    assert "<button" not in done.text
    assert list(map(assistant.works, tokens)) == [False, False, True, True]
    assert "Helper" not in assistant.browser.get(CONNECTIONS).text


def test_rows_of_one_name_show_when_each_was_connected_and_last_used(app, mcp, assistant_of, later):
    later(datetime(2040, 3, 1, 9, 30, tzinfo=timezone.utc).timestamp() + 1 - time.time())
    first, second = assistant_of(app), assistant_of(app)
    tokens = first.sign_in()
    assert first.works(tokens)
    later(600)
    second.sign_in()
    later(600)
    assert first.works(tokens)
    app.extensions["mcpflask"]["mcp"].grant_notes.append(lambda ids: [f"<{len(ids)} grant"])
    page = words(first.browser.get(CONNECTIONS))
    assert "Connected 1 Mar 2040, 09:30 UTC Last used 1 Mar 2040, 09:50 UTC &lt;1 grant" in page
    assert "Connected 1 Mar 2040, 09:40 UTC No use recorded" in page


@pytest.mark.parametrize(
    "name, shown",
    [
        ("x" * 81, "x" * 79 + "…"),
        ("x" * 80, "x" * 80),
        ("\u0645\u06cc\u200c\u0631\u0648\u0645", "\u0645\u06cc\u200c\u0631\u0648\u0645"),
        (" ", "assistant.example"),
        ("\u200d\u200b", "assistant.example"),
        ("\u3164\u2800 \ufe0f", "assistant.example"),
    ],
    ids=ascii,
)
def test_a_name_is_shown_as_it_reads(assistant, name, shown):
    assistant.register(client_name=name)
    assert f"Allow <bdi>{shown}</bdi>" in assistant.page().text


@pytest.mark.parametrize("config", [{"MCP_OAUTH_SCOPES": {"read": "See <your> orders"}}])
def test_the_page_says_what_this_token_can_do_and_what_was_left_out(app, mcp, assistant_of):
    def add(title, **options):
        mcp.tool(name=title.replace(" ", "_"), title=title, **options)(lambda: None)

    add("Export every order", read_only=True)
    add("Close the shop", when=lambda: current_user.id == "1")
    add("Audit", read_only=True, when=lambda: "write" in current_call.identity.scopes)
    mcp.resource("ui://cart", name="cart")(lambda: "")
    mcp.resource("shop://prices", description="The prices. In euros.")(lambda: "")
    alices, bobs = (words(assistant_of(app, user).page(scope="read write")) for user in "12")
    assert (
        "Permissions See &lt;your&gt; orders write It can read Export every order Audit The prices "
        "It can act Say who calls Fill the shelves Close the shop Allow it" in alices
    )
    assert (
        "Permissions See &lt;your&gt; orders It can read Export every order The prices "
        "It can act Say who calls Left out write It asked" in bobs
    )
    assert assistant_of(app).call(None).www_authenticate["scope"] == "read"


def test_the_page_says_which_events_a_token_can_hear_of(app, mcp, assistant_of):
    mcp.event(name="sold", description="An order was placed.")(lambda id, /: {})
    assert "It can read An order was placed" in words(assistant_of(app).page())


def test_a_long_list_of_tools_is_folded_but_whole(app, mcp, assistant_of):
    for number in range(20):
        mcp.tool(name=f"tool_{number}")(lambda: None)
    assert re.search("tool_4 And 15 more tool_5 .* tool_19", words(assistant_of(app).page()))


def test_a_request_that_was_allowed_says_so_and_a_late_denial_ends_its_grant(assistant):
    token = form_token(assistant.page())
    tokens = assistant.redeem(query_of(assistant.submit(token))["code"]).json
    for page in (assistant.page(), assistant.submit(token)):
        assert ("You allowed this request" in page.text, "<form" in page.text) == (True, False)
    assert assistant.works(tokens)
    assert "Helper has lost this access" in words(assistant.submit(token, "deny"))
    assert not assistant.works(tokens)
    assert "gives Helper no access" in words(assistant.submit(token))


def test_a_request_that_was_denied_stays_denied(assistant):
    token = form_token(assistant.page())
    for _ in range(2):
        assert query_of(assistant.submit(token, "deny"))["error"] == "access_denied"
    for page in (assistant.page(), assistant.submit(token)):
        assert "gives Helper no access" in words(page)
    assert "No assistant" in assistant.browser.get(CONNECTIONS).text


def test_a_site_without_flask_login_gives_its_own_identity(app, assistant_of, later):
    del app.login_manager
    app.template_context_processors[None].pop()
    mcp, answers = MCP(app), [None, ("Pay first", 402)]

    @mcp.sign_in
    async def site_user():
        claims = {"name": "Carol", "team": 5}
        return (
            answers.pop() if answers else Identity(3, claims=claims, expires_at=time.time() + 600)
        )

    @mcp.tool
    def whoami() -> dict:
        return dict(current_call.identity.claims)

    assistant = assistant_of(app, user=None)
    assert [assistant.page().status_code for _ in range(2)] == [402, 401]
    assert "Your account Carol" in words(assistant.page())
    tokens = assistant.sign_in()
    assert assistant.result(tokens) == {"name": "Carol", "team": 5, "scope": ""}
    later(601)
    assert not assistant.works(tokens)
    assert assistant.refresh(tokens).status_code == 400
