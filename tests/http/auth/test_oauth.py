import base64
import json
import logging
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jwt
import pytest
from flask import Flask, g, redirect
from flask_login import LoginManager, UserMixin, current_user
from jwt.utils import base64url_encode
from processes import eventually, serving
from protocol import LEGACY, MODERN, call, initialize, notification, text_of
from werkzeug.middleware.proxy_fix import ProxyFix

from mcpflask import MCP, Identity, current_call
from mcpflask.http import issuer as oauth
from mcpflask.http.issuer import ALGORITHMS

WELL_KNOWN = "/.well-known/oauth-protected-resource"
METADATA = f'resource_metadata="https://shop.example{WELL_KNOWN}/mcp"'
PAGE = "https://page.example"
PROTECTED = """
from flask import Flask
from mcpflask import MCP, current_call

app = Flask(__name__)
app.config.from_prefixed_env()
MCP(app).tool(name="whoami")(lambda: current_call.identity.subject)
"""


@pytest.fixture
def served(mcp, issuer):
    """The identity of each call that reached a tool."""
    served = []
    mcp.tool(name="look")(lambda: served.append(current_call.identity))
    mcp.tool(name="change", scopes="write read")(lambda: served.append(current_call.identity))
    return served


@pytest.fixture
def use(post, served):
    def use(token, tool="look", **headers):
        return post(call(tool), {"Authorization": token and f"Bearer {token}", **headers})

    return use


@pytest.fixture
def clock(monkeypatch):
    """The clock by which keys age."""
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(oauth, "time", clock)
    return clock


@pytest.mark.parametrize(
    "resource, path",
    [
        ("https://shop.example/mcp", "/mcp"),
        ("https://shop.example/mcp/", "/mcp/"),
        ("https://Shop.example:443/a/caf%C3%A9/mcp", "/a/caf%C3%A9/mcp"),
        ("https://shop.example", ""),
        ("https://shop.example/", ""),
    ],
)
@pytest.mark.parametrize("issuer_url", ["https://id.example", "https://id.example/tenant/"])
def test_metadata_is_at_the_suffixed_address_with_urls_as_configured(
    app, post, resource, path, issuer_url
):
    app.config.update(
        MCP_OAUTH_ISSUER=issuer_url, MCP_OAUTH_RESOURCE=resource, MCP_OAUTH_SCOPES="read list"
    )
    response = app.test_client().get(WELL_KNOWN + path, headers={"Origin": PAGE})
    assert response.json == {
        "resource": resource,
        "authorization_servers": [issuer_url],
        "scopes_supported": ["list", "read"],
        "bearer_methods_supported": ["header"],
        "resource_name": "shop",
    }
    assert response.headers["Access-Control-Allow-Origin"] == "*"
    assert post(call("look")).headers["WWW-Authenticate"].endswith(f'{WELL_KNOWN}{path}"')
    assert app.test_client().get(WELL_KNOWN + "/other").status_code == 404


def test_there_is_no_metadata_without_an_issuer(app, mcp):
    assert app.test_client().get(WELL_KNOWN + "/mcp").status_code == 404


def test_the_apps_hooks_and_routes_do_not_stand_before_the_metadata(app, mcp, issuer):
    app.before_request(lambda: redirect("/login"))
    app.after_request(lambda response: g.set_by_a_hook_that_never_ran)
    app.add_url_rule("/<path:anything>", "page", lambda anything: "<html>")
    assert app.test_client().get(WELL_KNOWN + "/mcp").json["resource"] == issuer.resource


def test_metadata_is_at_the_origins_root_under_a_mount_prefix(app, post, issuer):
    app.config["MCP_OAUTH_RESOURCE"] = "https://shop.example/store/mcp"
    app.wsgi_app = ProxyFix(app.wsgi_app, x_prefix=1)
    mounted = {"X-Forwarded-Prefix": "/store"}
    challenge = post(call("look"), mounted).headers["WWW-Authenticate"]
    assert challenge == f'Bearer resource_metadata="https://shop.example{WELL_KNOWN}/store/mcp"'
    for headers in (mounted, {}):
        assert app.test_client().get(WELL_KNOWN + "/store/mcp", headers=headers).status_code == 200


@pytest.mark.slow
def test_two_servers_on_one_app_have_their_own_metadata_and_audience(app, use, post, issuer):
    app.config.update(ADMIN_OAUTH_ISSUER=issuer.url, ADMIN_OAUTH_RESOURCE="https://a.example/admin")
    MCP(app, name="admin", path="/admin", config_prefix="ADMIN")
    for path, name in [("/mcp", "shop"), ("/admin", "admin")]:
        assert app.test_client().get(WELL_KNOWN + path).json["resource_name"] == name
    bearer = {"Authorization": f"Bearer {issuer.token()}"}
    assert [post(call("look"), bearer, path=p).status for p in ("/mcp", "/admin")] == [200, 401]


@pytest.mark.parametrize("message", [call("look"), initialize(), notification("x"), b"{"])
def test_any_request_without_a_token_is_told_where_to_get_one(app, post, served, message):
    app.config["MCP_OAUTH_SCOPES"] = ["read"]
    posted = post(message)
    assert (posted.status, posted.last()["error"]["code"]) == (401, -31401)
    assert posted.headers["WWW-Authenticate"] == f'Bearer scope="read", {METADATA}'


def test_token_in_the_query_or_under_another_scheme_is_no_token(post, served, issuer):
    assert post(call("look"), path=f"/mcp?access_token={issuer.token()}").status == 401
    assert post(call("look"), {"Authorization": f"Basic {issuer.token()}"}).status == 401
    assert post(call("look"), {"Authorization": f"bearer  {issuer.token()}"}).status == 200


@pytest.mark.parametrize("version", [MODERN, None])
def test_a_lacking_scope_gets_one_challenge_for_all_that_are_needed(post, served, issuer, version):
    token = issuer.token(scope="read")
    posted = post(call("change", version=version), {"Authorization": f"Bearer {token}"})
    assert (posted.status, served) == (403, [])
    assert posted.headers["WWW-Authenticate"] == (
        f'Bearer error="insufficient_scope", scope="read write", {METADATA}'
    )


def test_an_allowed_page_can_read_the_challenges_and_needs_no_token_to_preflight(
    app, use, post, issuer
):
    app.config["MCP_ALLOWED_ORIGINS"] = [PAGE]
    asking = {"Origin": PAGE, "Access-Control-Request-Headers": "authorization"}
    preflight = post(b"", asking, method="OPTIONS")
    assert preflight.status == 204
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization"
    for token, status in [(None, 401), (issuer.token(), 403)]:
        posted = use(token, "change", Origin=PAGE)
        assert (posted.status, posted.headers["Access-Control-Allow-Origin"]) == (status, PAGE)
        assert "WWW-Authenticate" in posted.headers["Access-Control-Expose-Headers"]


@pytest.mark.parametrize(
    "claims",
    [
        {"scope": "read write", "client_id": "host"},
        {"scp": ["read", "write"], "azp": "host"},
        {"scp": "read write", "azp": "host", "aud": ["other", "https://shop.example/mcp"]},
        {"scope": "admin", "client_id": "host"},
    ],
)
def test_claims_become_the_identity(app, use, served, issuer, claims):
    app.config["MCP_IMPLIED_SCOPES"] = {"admin": ["write"], "write": ["read"]}
    assert use(issuer.token(exp=4e9, team="red", **claims), "change").status == 200
    [identity] = served
    assert (identity.subject, identity.client_id, identity.expires_at) == ("alice", "host", 4e9)
    assert identity.scopes >= {"read", "write"}
    assert identity.claims["team"] == "red"


def test_a_narrow_scope_does_not_imply_a_broad_one(app, use, issuer):
    app.config["MCP_IMPLIED_SCOPES"] = {"write": ["read"]}
    assert use(issuer.token(scope="read"), "change").status == 403


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_listed_algorithm_is_accepted(use, issuer, algorithm):
    issuer.publish("second", algorithm)
    assert use(issuer.token("second", algorithm)).status == 200


def encoded(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


def with_part(token, index, value):
    parts = token.split(".")
    parts[index] = encoded(value)
    return ".".join(parts)


def claims_of(issuer):
    return jwt.decode(issuer.token(), options={"verify_signature": False})


def shared_secret(issuer):
    secret = b"a secret that the issuer has published"
    key = base64.urlsafe_b64encode(secret).decode().rstrip("=")
    issuer.keys.append({"kty": "oct", "kid": "shared", "k": key})
    return jwt.encode(claims_of(issuer), secret, "HS256", {"kid": "shared"})


def by_key_for(issuer, **members):
    issuer.publish("second", **members)
    return issuer.token("second")


BAD_TOKENS = {
    "another audience": lambda i: i.token(aud="https://other.example/mcp"),
    "a prefix of the audience": lambda i: i.token(aud="https://shop.example"),
    "no audience": lambda i: i.token(aud=None),
    "another issuer": lambda i: i.token(iss=i.url + "/"),
    "a prefix of the issuer": lambda i: i.token(iss=i.url[:-1]),
    "no issuer": lambda i: i.token(iss=None),
    "just expired": lambda i: i.token(exp=time.time() - 1),
    "long expired": lambda i: i.token(exp=1),
    "no expiry": lambda i: i.token(exp=None),
    "endless": lambda i: i.token(exp=float("inf")),
    "not yet valid": lambda i: i.token(nbf=time.time() + 300),
    "no subject": lambda i: i.token(sub=None),
    "an empty subject": lambda i: i.token(sub=""),
    "scopes of the wrong kind": lambda i: i.token(scope=7),
    "an unknown key": lambda i: i.token("second"),
    "another key under a known id": lambda i: i.token("second", header={"kid": "first"}),
    "another kind of key": lambda i: i.token("second", "RS256", header={"kid": "first"}),
    "a key for encryption": lambda i: by_key_for(i, use="enc"),
    "a key for another algorithm": lambda i: by_key_for(i, alg="ES384"),
    "altered claims": lambda i: with_part(i.token(), 1, {**claims_of(i), "sub": "root"}),
    "unsigned": lambda i: jwt.encode(claims_of(i), None, "none"),
    "a shared secret": shared_secret,
    "a list for an algorithm": lambda i: with_part(i.token(), 0, {"alg": ["ES256"]}),
    "a list for a key id": lambda i: with_part(i.token(), 0, {"alg": "ES256", "kid": []}),
    "a logout token": lambda i: i.token(header={"kid": "first", "typ": "logout+jwt"}),
    "an ID token by its claim": lambda i: i.token(typ="ID"),
    "an ID token by its use": lambda i: i.token(token_use="id"),
    "a refresh token": lambda i: i.token(typ="Refresh"),
    "no JWT": lambda i: "an-api-token",
    "no ASCII": lambda i: 'é.".\\',
}


@pytest.mark.parametrize("make", BAD_TOKENS.values(), ids=BAD_TOKENS)
def test_a_bad_token_gets_401_and_is_not_repeated_or_logged(use, served, issuer, caplog, make):
    caplog.set_level(logging.DEBUG)
    token = make(issuer)
    posted = use(token)
    assert (posted.status, served) == (401, [])
    assert posted.headers["WWW-Authenticate"] == f'Bearer error="invalid_token", {METADATA}'
    assert token not in caplog.text + posted.last()["error"]["message"]


def test_an_issuer_whose_clock_is_a_little_ahead_is_trusted(use, issuer):
    assert use(issuer.token(iat=time.time() + 10, nbf=time.time() + 10)).status == 200


@pytest.mark.parametrize(
    "tenant, path",
    [
        ("", "/.well-known/openid-configuration"),
        ("/", "/.well-known/openid-configuration"),
        ("/acme", "/.well-known/oauth-authorization-server/acme"),
        ("/acme", "/.well-known/openid-configuration/acme"),
        ("/acme/", "/acme/.well-known/openid-configuration"),
    ],
)
def test_keys_are_discovered_at_each_standard_address(app, use, issuer, tenant, path):
    app.config["MCP_OAUTH_ISSUER"] = issuer.url = issuer.url + tenant
    issuer.metadata_path = path
    assert use(issuer.token()).status == 200


def test_keys_are_fetched_once_for_many_callers(use, issuer):
    with ThreadPoolExecutor(8) as pool:
        statuses = set(pool.map(lambda _: use(issuer.token()).status, range(24)))
    assert (statuses, issuer.fetches) == ({200}, 1)


@pytest.mark.parametrize("header", [{"kid": "second"}, {"kid": "first"}, {}], ids=str)
def test_a_new_key_works_at_once_and_the_one_it_replaced_stops(use, issuer, header):
    assert use(issuer.token()).status == 200
    issuer.keys.clear()
    issuer.publish("second", **header)
    assert use(issuer.token("second", header=header)).status == 200
    assert use(issuer.token()).status == 401


def test_a_withdrawn_key_stops_working_when_the_cache_ends(use, issuer, clock):
    assert use(issuer.token()).status == 200
    issuer.keys.clear()
    clock.now += oauth.KEYS_SECONDS - 1
    assert use(issuer.token()).status == 200
    clock.now += 1
    eventually(lambda: use(issuer.token()).status == 401)


def test_unknown_keys_do_not_flood_the_issuer_or_lock_out_known_ones(use, issuer, clock):
    assert {use(issuer.token(header={"kid": str(n)})).status for n in range(20)} == {401}
    assert (use(issuer.token()).status, issuer.fetches) == (200, oauth.FETCHES)
    issuer.publish("second")
    clock.now += oauth.WINDOW_SECONDS
    assert use(issuer.token("second")).status == 200


FAULTS = {
    "status 500": lambda i: setattr(i, "down", True),
    "Connection refused": lambda i: (i.server.shutdown(), i.server.server_close()),
    "names the issuer 'other'": lambda i: i.metadata.update(issuer="other"),
    "no https jwks_uri": lambda i: i.metadata.update(jwks_uri=f"ftp://127.0.0.1:{i.server.port}"),
    "status 302": lambda i: i.metadata.update(jwks_uri=i.url + "/moved"),
    "TypeError": lambda i: setattr(i, "keys", None),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_an_issuer_that_gives_no_keys_means_503_and_the_log_says_why(
    use, served, issuer, caplog, cause
):
    FAULTS[cause](issuer)
    token = issuer.token()
    posted = use(token)
    assert (posted.status, posted.headers["Retry-After"], served) == (503, "5", [])
    assert "WWW-Authenticate" not in posted.headers
    assert cause in caplog.text
    assert token not in caplog.text


def test_an_issuer_that_never_answers_means_503(app, use, issuer, monkeypatch):
    monkeypatch.setattr(oauth, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(4) as pool:
        app.config["MCP_OAUTH_ISSUER"] = issuer.url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert set(pool.map(lambda _: use(issuer.token()).status, range(4))) == {503}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gthread", "gevent"])
def test_preloaded_workers_each_find_the_keys(tmp_path, issuer, kind):
    source = tmp_path / "protected.py"
    source.write_text(PROTECTED)
    env = {"FLASK_MCP_OAUTH_ISSUER": issuer.url, "FLASK_MCP_OAUTH_RESOURCE": issuer.resource}
    with serving(kind, source, workers=2, options=["--preload"], env=env) as server:

        def whoami(name):
            bearer = {"Authorization": f"Bearer {issuer.token(sub=name)}"}
            return text_of(server.post(call("whoami"), bearer).last()["result"])

        names = [f"user {n}" for n in range(16)]
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(whoami, names)) == names
    assert issuer.fetches <= 2


def test_cached_keys_outlast_an_outage_only_until_they_are_stale(use, issuer, clock):
    assert use(issuer.token()).status == 200
    issuer.down = True
    assert [use(issuer.token(key)).status for key in ("second", "first")] == [503, 200]
    clock.now += oauth.STALE_SECONDS - 1
    assert {use(issuer.token()).status for _ in range(2 * oauth.FETCHES)} == {200}
    clock.now += 1
    assert {use(issuer.token()).status for _ in range(2 * oauth.FETCHES)} == {503}
    issuer.down = False
    clock.now += oauth.WINDOW_SECONDS
    assert use(issuer.token()).status == 200


def test_api_tokens_work_beside_oauth_but_a_bad_jwt_gets_no_second_chance(mcp, use, served, issuer):
    mcp.authenticate(lambda token: Identity("robot"))
    tokens = [issuer.token(), "an-api-token", issuer.token(aud="other")]
    assert [use(token).status for token in tokens] == [200, 200, 401]
    assert [identity.subject for identity in served] == ["alice", "robot"]


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_oauth_does_not_apply_on_stdio_and_grants_nothing_there(
    make_host, served, issuer, revision
):
    host = make_host("stdio", revision)
    host.token = issuer.token(scope="read write")
    host.call("look")
    assert host.error("tools/call", {"name": "change"})["code"] == -31403
    assert (served, issuer.fetches) == ([None], 0)


def test_the_apps_login_gate_can_load_its_user_from_the_token(app, mcp, use, issuer):
    @LoginManager(app).request_loader
    def load(request):
        if current_call and (identity := current_call.identity):
            return SimpleNamespace(name=identity.subject, is_authenticated=True)

    app.before_request(lambda: None if current_user.is_authenticated else redirect("/login", 302))
    mcp.tool(name="name")(lambda: current_user.name)
    assert text_of(use(issuer.token(), "name").last()["result"]) == "alice"
    for token in (None, issuer.token(aud="other")):
        assert METADATA in use(token, "name").headers["WWW-Authenticate"]
    assert app.test_client().get("/", headers={"Authorization": "Bearer x"}).status_code == 302


def test_an_issuer_without_a_resource_fails_at_start():
    app = Flask("shop")
    app.config["MCP_OAUTH_ISSUER"] = "https://shop.example"
    with pytest.raises(ValueError, match="Set both"):
        MCP(app)


API = "6e74172b-be56-4843-9ff4-e66a39bb12e3"
# Each issuer's access token, as its documentation describes it: settings, header and claims.
IMITATIONS = {
    "Entra v2": (
        {"AUDIENCE": API, "SCOPE_CLAIMS": "scp,roles"},
        {"typ": "JWT"},
        {"aud": API, "azp": "host", "scp": "read", "roles": ["write"]},
    ),
    "Entra v1": (
        {"AUDIENCE": [API, f"api://{API}"]},
        {"typ": "JWT"},
        {"aud": f"api://{API}", "appid": "host", "scp": "read write"},
    ),
    "Okta": (
        {"AUDIENCE": "api://shop"},
        {"typ": None},
        {"aud": "api://shop", "cid": "host", "scp": ["read", "write"]},
    ),
    "Auth0": (
        {"SCOPE_CLAIMS": ["scope", "permissions"]},
        {"typ": "at+jwt"},
        {"client_id": "host", "scope": "read", "permissions": ["write"]},
    ),
    "Keycloak": (
        {"AUDIENCE": "shop-api"},
        {"typ": "JWT"},
        {"aud": ["shop-api", "account"], "typ": "Bearer", "azp": "host", "scope": "read write"},
    ),
    "Cognito": (
        {},
        {"typ": None},
        {"token_use": "access", "client_id": "host", "scope": "read write"},
    ),
}


@pytest.mark.parametrize(("config", "header", "claims"), IMITATIONS.values(), ids=IMITATIONS)
def test_each_issuers_token_works_with_its_settings_and_never_without_an_audience(
    app, use, served, issuer, config, header, claims
):
    app.config.update({f"MCP_OAUTH_{key}": value for key, value in config.items()})
    header = {"kid": "first", **header}
    assert use(issuer.token(header=header, **claims), "change").status == 200
    assert [(one.client_id, one.scopes) for one in served] == [("host", {"read", "write"})]
    for audience in (None, [], "another"):
        assert use(issuer.token(header=header, **{**claims, "aud": audience})).status == 401


def test_an_audience_replaces_the_resource_and_roles_count_only_if_named(app, use, issuer):
    app.config["MCP_OAUTH_AUDIENCE"] = API
    assert use(issuer.token()).status == 401
    assert use(issuer.token(aud=API, roles=["read", "write"]), "change").status == 403


def test_a_key_that_is_published_for_eddsa_signs_as_ed25519(use, issuer):
    issuer.publish("edwards", "EdDSA", alg="EdDSA")
    key = issuer.private_key("edwards", "EdDSA")
    assert use(jwt.encode(claims_of(issuer), key, "Ed25519", {"kid": "edwards"})).status == 200


def test_a_403_names_the_granted_scopes_too_but_no_role_and_no_offline_access(app, use, issuer):
    app.config["MCP_OAUTH_SCOPE_CLAIMS"] = "scope roles"
    token = issuer.token(scope='list offline_access a"b', roles=["staff"])
    assert use(token, "change").headers["WWW-Authenticate"] == (
        f'Bearer error="insufficient_scope", scope="list read write", {METADATA}'
    )


def test_scopes_may_have_commas_and_offline_access_is_never_advertised(app, use):
    app.config["MCP_OAUTH_SCOPES"] = "read,list, offline_access"
    assert use(None).headers["WWW-Authenticate"] == f'Bearer scope="list read", {METADATA}'
    assert app.test_client().get(WELL_KNOWN + "/mcp").json["scopes_supported"] == ["list", "read"]


def test_the_apps_own_signed_tokens_go_to_its_function(mcp, use, served, issuer):
    mcp.authenticate(lambda token: Identity("robot"))
    secret = "the app's own secret, long enough for HS256"
    own = [jwt.encode(claims, secret) for claims in ({"sub": "7"}, {"iss": "shop"})]
    forged = jwt.encode(claims_of(issuer), secret)
    assert [use(token).status for token in (*own, "a.b.c", forged)] == [200, 200, 200, 401]
    assert ([identity.subject for identity in served], issuer.fetches) == (["robot"] * 3, 0)


def test_a_damaged_token_that_names_the_issuer_gets_no_second_chance(mcp, use, issuer):
    mcp.authenticate(lambda token: Identity("robot"))
    header, claims, signature = issuer.token().split(".")
    odd = [b'{"alg":"ES256","kid":5}', b'{"alg":"ES256","crit":["x"],"x":1}', b"[]"]
    damaged = [f"{base64url_encode(one).decode()}.{claims}.{signature}" for one in odd]
    damaged += [f"{header}.{claims}.a", f"{header}.{claims}"]
    assert [use(token).status for token in damaged] == [401] * 5


def test_no_caller_waits_while_the_keys_are_refreshed(use, issuer, clock, monkeypatch):
    assert use(issuer.token()).status == 200
    asked, answered, fetch = threading.Event(), threading.Event(), oauth._fetch
    monkeypatch.setattr(oauth, "_fetch", lambda url: (asked.set(), answered.wait(), fetch(url))[2])
    clock.now += oauth.KEYS_SECONDS
    assert [use(issuer.token()).status for _ in range(3)] == [200] * 3
    eventually(asked.is_set)
    answered.set()
    eventually(lambda: issuer.fetches == 2)


def test_a_claim_that_ends_in_half_an_emoji_locks_nobody_out(use, issuer):
    assert use(issuer.token(name="Ada \ud83d")).status == 200


def test_a_wrong_issuer_string_is_named_as_that(app, use, issuer, caplog):
    app.config["MCP_OAUTH_ISSUER"] = issuer.url + "/"
    real = use(issuer.token()).last()["error"]["message"]
    assert f"its issuer is '{issuer.url}', not '{issuer.url}/'" in real
    assert use(issuer.token(iss=issuer.url + "/")).status == 503
    assert f"names the issuer '{issuer.url}', which must be set exactly" in caplog.text


@pytest.mark.parametrize(("subject", "user"), [("idp|f81d", "idp|f81d"), ("1", "None")])
def test_current_user_follows_the_token_unless_its_number_may_be_anothers(
    app, mcp, issuer, subject, user
):
    class User(UserMixin):
        def __init__(self, id):
            self.id = id

    in_hook = []
    LoginManager(app).user_loader(User)
    app.before_request(lambda: in_hook.append(str(current_user.get_id())))
    mcp.tool(name="me")(lambda: str(current_user.get_id()))
    text = mcp.test_client(token=issuer.token(sub=subject)).call("me").text
    assert (text, in_hook) == (user, [user])


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_endpoint_discovers_with_or_without_its_slash(app, mcp, issuer, path):
    client = app.test_client()
    assert "resource_metadata" in client.post(path, json={}).headers["WWW-Authenticate"]
    metadata = client.get(f"/.well-known/oauth-protected-resource{path}").json
    assert metadata["resource"] == issuer.resource
