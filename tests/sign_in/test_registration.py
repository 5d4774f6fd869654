"""Dynamic registration, which needs no login."""

import io

import pytest
from oauth_client import CALLBACK, refusal

REGISTER = "/mcp/oauth/register"


def test_a_public_client_gets_no_secret_and_only_what_is_supported(assistant):
    response = assistant.register(
        grant_types=["authorization_code", "implicit"], scope="read", logo_uri=None, other=[1]
    )
    assert (response.status_code, response.headers["Cache-Control"]) == (201, "no-store")
    assert response.json == {
        "client_id": assistant.id,
        "client_name": "Helper",
        "redirect_uris": [CALLBACK],
        "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    }
    assert assistant.sign_in(scope="write")["scope"] == "write"


def test_a_client_cannot_choose_its_id_or_its_secret(assistant):
    assistant.register(
        client_id="https://known.example/client",
        client_secret="mine",
        client_name=None,
        token_endpoint_auth_method="client_secret_basic",
    )
    assert (assistant.id.isalnum(), assistant.secret[:8]) == (True, "mcpf_cs_")
    assert "Allow <bdi>assistant.example</bdi>" in assistant.page().text


@pytest.mark.parametrize(
    "uri",
    [
        "http://assistant.example/cb",
        "http://localhost.example/cb",
        "http://127.0.0.1.example/cb",
        "https://assistant.example/cb#",
        "https://user@assistant.example/cb",
        "https://assistant.example\\@other.example/",
        "https://assistant.example/c b",
        "https://assistant.example/cb\n",
        "https://\u0430ssistant.example/cb",
        "https://%61ssistant.example/cb",
        "https://[1]/cb",
        "https://assistant..example/cb",
        "https://assistant.example:0/cb",
        "https://assistant.example:65536/cb",
        "https:///cb",
        "javascript:alert(1)",
        "app://callback",
        "/cb",
        "https://assistant.example/cb?iss=https://other.example",
        "https://assistant.example/cb?app=1&%69ss=https://other.example",
        "https://assistant.example/cb?app=1;ISS=https://other.example",
        "https://assistant.example/cb?code=mine",
        "https://assistant.example/cb?state",
        "http://127.0.0.1/cb?error=",
        pytest.param(CALLBACK + "x" * 1000, id="long"),
    ],
)
def test_an_unsafe_redirect_address_is_refused_or_left_out(assistant, uri):
    assert refusal(assistant.register(redirect_uris=[uri])) == (400, "invalid_redirect_uri")
    assert assistant.register(redirect_uris=[uri, CALLBACK]).json["redirect_uris"] == [CALLBACK]
    assert assistant.page(redirect_uri=uri).status_code == 400


def test_a_host_that_also_lists_its_own_scheme_signs_in(assistant):
    usable = [CALLBACK, "http://localhost:8787/callback"]
    response = assistant.register(redirect_uris=["cursor://assistant.example/callback", *usable])
    assert response.json["redirect_uris"] == usable
    assert assistant.works(assistant.sign_in())


@pytest.mark.parametrize("host", ["[2001:db8::1]:8443", "assistant.example."])
def test_any_https_host_may_be_a_redirect_address(assistant, host):
    uri = f"https://{host}/callback"
    assert assistant.register(redirect_uris=[uri]).json["redirect_uris"] == [uri]


def test_a_redirect_address_may_have_a_query_of_its_own(assistant):
    uri = f"{CALLBACK}?issue=code&next=%2Fa%3Fb%3D1%26state%3D2"
    assert assistant.register(redirect_uris=[uri]).json["redirect_uris"] == [uri]


@pytest.mark.parametrize(
    "field, value",
    [
        ("redirect_uris", None),
        ("redirect_uris", []),
        ("redirect_uris", CALLBACK),
        ("redirect_uris", [CALLBACK] * 21),
        ("client_name", {'é"': 1}),
        ("token_endpoint_auth_method", "private_key_jwt"),
    ],
)
def test_wrong_metadata_is_refused_by_name(assistant, field, value):
    response = assistant.register(**{field: value})
    assert refusal(response) == (400, "invalid_client_metadata")
    assert field in response.json["error_description"]


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b'{"client_name": "\xff"}', b'{"client_name": "\\ud800"}', b'{"a":' + b"[" * 9000],
    ids=lambda body: repr(body[:24]),
)
def test_a_body_that_is_no_json_object_is_refused(assistant, body):
    assert refusal(assistant.http.post(REGISTER, data=body)) == (400, "invalid_client_metadata")


def test_a_large_body_is_refused_even_in_chunks(assistant):
    assert assistant.register(other="x" * 17_000).status_code == 413
    assert assistant.post("token", other="x" * 17_000).status_code == 413
    chunked = assistant.http.post(
        REGISTER,
        input_stream=io.BytesIO(b" " * 100_000),
        headers={"Transfer-Encoding": "chunked"},
        environ_overrides={"wsgi.input_terminated": True},
    )
    assert refusal(chunked) == (413, "invalid_request")


@pytest.mark.slow
def test_one_address_can_register_in_a_burst_but_not_without_end(assistant):
    assert {assistant.register().status_code for _ in range(120)} == {201}
    refused = assistant.register()
    assert (refused.status_code, int(refused.headers["Retry-After"]) > 0) == (429, True)
    assert assistant.works(assistant.sign_in())
    assistant.http.environ_base["REMOTE_ADDR"] = "127.0.0.2"
    assert assistant.register().status_code == 201


def test_a_token_request_must_be_a_form(assistant):
    response = assistant.http.post("/mcp/oauth/token", json={"grant_type": "refresh_token"})
    assert "x-www-form-urlencoded" in response.json["error_description"]


@pytest.mark.parametrize("endpoint", ["register", "token", "revoke"])
def test_a_client_in_a_web_page_may_call_without_cookies(assistant, endpoint):
    preflight = assistant.http.options(f"/mcp/oauth/{endpoint}")
    assert (preflight.status_code, preflight.access_control_allow_origin) == (204, "*")
    assert "Authorization" in preflight.access_control_allow_headers
    assert not preflight.access_control_allow_credentials


@pytest.mark.parametrize("host", ["a..example", ".", "a" * 64 + ".example"])
def test_a_host_that_no_redirect_can_name_is_refused(assistant, host):
    refused = assistant.register(redirect_uris=[f"https://{host}/callback"])
    assert refusal(refused) == (400, "invalid_redirect_uri")


def test_an_ipv6_network_counts_as_one_address(assistant, monkeypatch):
    monkeypatch.setattr("mcpflask.sign_in.state.NEW_CLIENT_LIMIT", "1/day")
    for address, status in [
        ("2001:db8::1", 201),
        ("2001:db8::2", 429),
        ("2001:db8:0:1::1", 201),
        ("::ffff:192.0.2.1", 201),
        ("::ffff:192.0.2.2", 201),
        ("192.0.2.2", 429),
    ]:
        assistant.http.environ_base["REMOTE_ADDR"] = address
        assert assistant.register().status_code == status, address
