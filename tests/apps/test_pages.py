import pytest
from flask import Flask, g
from protocol import MODERN, initialize

from mcpflask import MCP, Identity, Module, UIPage

MIME_TYPE = "text/html;profile=mcp-app"


def listing_of(host, name):
    return next(one for one in host.result("tools/list")["tools"] if one["name"] == name)


def uri_of(host, name):
    return listing_of(host, name)["_meta"]["ui"]["resourceUri"]


def read_page(host, name):
    return host.result("resources/read", {"uri": uri_of(host, name)})["contents"][0]


def test_the_extension_is_advertised_in_both_eras_once_a_tool_has_a_view(app, post):
    mcp = MCP(app, path="/other", extensions={"com.example/x": {}})

    def advertised():
        hello = post(initialize("2025-11-25"), path="/other").last()["result"]
        discovered = mcp.test_client().request("server/discover")
        assert hello["capabilities"]["extensions"] == discovered["capabilities"]["extensions"]
        return hello["capabilities"]["extensions"]

    assert advertised() == {"com.example/x": {}}
    mcp.tool(name="show", ui="show.html")(lambda: 1)
    ui = {"io.modelcontextprotocol/ui": {"mimeTypes": [MIME_TYPE]}}
    assert advertised() == {"com.example/x": {}, **ui}


def test_a_pages_policy_is_on_its_contents_and_its_listing_and_not_on_the_tool(mcp, host, write):
    page = UIPage(
        write("map.html", "<!doctype html>Map"),
        connect_domains=["wss://live.example.com:8443"],
        resource_domains="HTTPS://*.example.com/",
        frame_domains=["https://video.example.com"],
        permissions=["geolocation", "clipboard_write"],
        border=False,
        domain="map.example.com",
    )
    mcp.tool(name="map", ui=page, visibility="app", meta={"shop/team": "maps"})(lambda: 1)
    uri = uri_of(host, "map")
    meta = {
        "ui": {
            "csp": {
                "connectDomains": ["wss://live.example.com:8443"],
                "resourceDomains": ["https://*.example.com"],
                "frameDomains": ["https://video.example.com"],
            },
            "permissions": {"geolocation": {}, "clipboardWrite": {}},
            "domain": "map.example.com",
            "prefersBorder": False,
        }
    }
    shared = {"uri": uri, "mimeType": MIME_TYPE, "_meta": meta}
    assert uri.startswith("ui://")
    assert read_page(host, "map") == {**shared, "text": "<!doctype html>Map"}
    assert host.result("resources/list")["resources"] == [{**shared, "name": "map"}]
    assert listing_of(host, "map")["_meta"] == {
        "shop/team": "maps",
        "ui/resourceUri": uri,
        "ui": {"resourceUri": uri, "visibility": ["app"]},
    }


def test_visibility_needs_no_view_and_guards_nothing(mcp, modern):
    mcp.tool(name="refresh", visibility="app")(lambda: "Fresh.")
    assert listing_of(modern, "refresh")["_meta"] == {"ui": {"visibility": ["app"]}}
    assert modern.text("refresh") == "Fresh."


def test_a_pages_uri_changes_with_its_content_and_its_policy_alone(tmp_path, write):
    def uri(script, **options):
        write("map.js", script, "static")
        mcp = MCP(Flask("shop", root_path=str(tmp_path)))
        page = UIPage(write("map.html", "{{ inline_static('map.js') }}"), **options)
        mcp.tool(name="map", ui=page)(lambda: 1)
        return mcp.test_client().request("tools/list")["tools"][0]["_meta"]["ui"]["resourceUri"]

    assert uri("one()") == uri("one()")
    assert len({uri("one()"), uri("two()"), uri("one()", border=True)}) == 3


def test_a_uri_from_before_a_deploy_gives_todays_page(mcp, modern, write):
    mcp.tool(name="map", ui=UIPage(write("map.html", "Today")))(lambda: 1)
    old = uri_of(modern, "map").rpartition("/")[0] + "/0123456789abcdef.html"
    (contents,) = modern.result("resources/read", {"uri": old})["contents"]
    assert (contents["uri"], contents["text"]) == (old, "Today")


def test_a_page_holds_nothing_of_the_caller_who_first_asks(app, mcp, host, write):
    app.before_request(lambda: setattr(g, "user", "ada"))
    app.context_processor(lambda: {"user": "ada"})
    write("macros.html", "{% set who = g.get('user') %}")
    source = "{% from 'macros.html' import who %}{{ who }} {{ user }}|{{ 1 if request else 0 }}"
    mcp.tool(name="page", ui=UIPage(write("page.html", source)))(lambda: 1)
    assert read_page(host, "page")["text"] == "None |0"


def test_a_page_is_guarded_as_its_tool_is(mcp, make_host, write):
    mcp.authenticate(lambda token: Identity(token, scopes=token))
    staff = Module("staff", when=lambda: visible)
    staff.tool(name="map", ui=UIPage(write("map.html", "Map")), scopes="maps")(lambda: 1)
    mcp.register(staff)
    owner, other, visible = make_host("http", MODERN), make_host("http", MODERN), True
    owner.token, other.token = "maps", "none"
    read = ("resources/read", {"uri": uri_of(owner, "map")})
    assert owner.result(*read)["contents"][0]["text"] == "Map"
    assert other.error(*read)["data"]["requiredScopes"] == ["maps"]
    assert other.result("resources/list")["resources"] == []
    visible = False
    assert owner.error(*read)["data"] == read[1]
    assert owner.result("resources/list")["resources"] == []
    assert owner.result("resources/templates/list")["resourceTemplates"] == []


def test_reading_a_page_does_not_use_up_its_tools_limit(mcp, modern):
    mcp.tool(name="report", ui="report.html", rate_limit="1/hour")(lambda: "Report.")
    assert read_page(modern, "report") == read_page(modern, "report")
    assert modern.text("report") == "Report."


def test_a_tool_whose_page_fails_is_served_with_no_view(mcp, modern, caplog):
    mcp.tool(name="map", ui=UIPage("missing.html"))(lambda: "Here.")
    assert "_meta" not in listing_of(modern, "map")
    assert modern.result("resources/list")["resources"] == []
    assert modern.text("map") == "Here."
    assert "TemplateNotFound: missing.html" in caplog.text


def test_static_files_are_inlined_by_their_kind(mcp, modern, write):
    write("a.js", b'\xef\xbb\xbfsay("</SCRIPT><!--")', "static")
    write("css/a.css", 'a::after { content: "</style>" }', "static")
    write("a.png", b"\x89PNG", "static")
    source = "".join(
        f"{{{{ inline_static('{name}') }}}}" for name in ("a.js", "css/a.css", "a.png")
    )
    mcp.tool(name="map", ui=UIPage(write("map.html", source)))(lambda: 1)
    assert read_page(modern, "map")["text"] == (
        r'<script>say("<\/SCRIPT><\x21--")</script>'
        r'<style>a::after { content: "<\/style>" }</style>'
        "data:image/png;base64,iVBORw=="
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ui": True}, "name of a template"),
        ({"ui": ""}, "name of a template"),
        ({"ui": "<p>{{ result }}</p>"}, "name of a template"),
        ({"visibility": ["app"]}, "'model' or 'app'"),
        ({"ui": UIPage("a.html", resource_domains=["cdn.example.com"])}, "takes origins"),
        ({"ui": UIPage("a.html", connect_domains=["https://a.test; img-src *"])}, "takes origins"),
        ({"ui": UIPage("a.html", permissions=["usb"])}, "no permission"),
        ({"ui": UIPage("a.html", border="yes")}, "True or False"),
        ({"ui": UIPage("a.html", domain=["a.test"])}, "one host name"),
    ],
)
def test_a_mistaken_option_fails_at_registration_and_adds_nothing(mcp, modern, options, message):
    with pytest.raises((TypeError, ValueError), match=f"Tool 'map': .*{message}"):
        mcp.tool(name="map", **options)(lambda: 1)
    assert modern.result("tools/list")["tools"] == []
