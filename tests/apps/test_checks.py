import pytest

from mcpflask import UIPage


@pytest.fixture
def errors(app, mcp, write):
    """The errors that `check` reports of a tool with this view."""
    mcp.tool(name="resolve")(lambda: 1)
    mcp.tool(name="private", visibility="model")(lambda: 1)
    write("logo.png", b"PNG", "static")
    write("a.ttf", b"TTF", "static")
    write("app.js", "run()", "static")
    write("part.html", "<button data-tool='reslove'>")

    def errors(ui):
        mcp.tool(name="show", ui=ui)(lambda: 1)
        done = app.test_cli_runner().invoke(args=["mcp", "check"])
        assert "Errors: " in done.output, done.exception
        return [line for line in done.output.splitlines() if line.startswith("error: Tool 'show'")]

    return errors


@pytest.mark.parametrize("make", [str, UIPage])
def test_a_missing_template_is_reported(errors, make):
    (error,) = errors(make("gone.html"))
    assert "'gone.html' does not exist" in error


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{% extends 'gone.html' %}", "'gone.html' does not exist"),
        ("\n{% if %}", "error on line 2"),
        ("{{ result|nonesuch }}", "nonesuch"),
        ("{% include 'part.html' %}", "data-tool='reslove' in 'part.html' names no tool"),
        ("{% if a %}<form data-tool=private>{% endif %}", "no view may call"),
        ("<script src='/a.js'></script>", "a script, which will never run"),
        ("{{ inline_static('app.js') }}", "a script, which will never run"),
        ("<a ONCLICK='go()'>", "the attribute onclick"),
        ("<a href='javascript:go()'>", "a javascript: link"),
        ("<img src=\"{{ url_for('static', filename='a.png') }}\">", "block 'url_for(...)'"),
        ("<link rel=stylesheet href='https://cdn.example.com/a.css'>", "block 'https://cdn."),
        ("<style>@import url('a.css');</style>", "block 'a.css'"),
        ("<p style='background: url(/a.png)'>", "block '/a.png'"),
        ("<img srcset='data:image/png;base64,AA 1x,/b.png 2x'>", "block '/b.png'"),
        ("<img srcset='{{ result.small }}, /b,c.png 2x'>", "block '/b,c.png'"),
        ("<video poster=/a.png></video>", "block '/a.png'"),
        ("<svg><image href='/a.png'/></svg>", "block '/a.png'"),
        ("<style>@font-face { src: url({{ inline_static('a.ttf') }}) }</style>", "load a font"),
        ("<img {% if result %}src='/a.png'{% endif %}>", "block '/a.png'"),
        ("<a {% if result %}onclick='go()'{% endif %}>", "the attribute onclick"),
        ("{% include 'part.html' ignore missing %}", "names no tool"),
        ("{% set logo = inline_static('gone.png') %}", "found no 'gone.png'"),
    ],
)
def test_what_would_not_work_in_a_template_is_reported(errors, write, source, message):
    (error,) = errors(write("view.html", source))
    assert message in error


def test_a_sound_template_passes(errors, write):
    source = """
        {# <script></script> #}<!-- <img src="/a.png"> -->{% include "gone.html" ignore missing %}
        <img src="{{ inline_static('logo.png') }}"><img src="data:image/png;base64,{{ result.a }}">
        <img srcset="data:image/png;base64,AA, data:image/png;base64,AB 2x, {{ result.a }} 3x,">
        <button data-tool="{% if result %}resolve{% else %}show{% endif %}">
        <style>/* url(/a.png) */ p { background: url("data:image/svg+xml,url(%23a)") }</style>
        <svg><rect style="fill: url(#shade)"/></svg><a href="{{ url_for('static', filename='a') }}">
        <button data-tool="resolve" data-arguments='{{ {"id": 1}|tojson }}'>
        <button data-tool="{{ result.next }}">
        <button data-tool="{% if a %}resolve{% else %}show{% endif %}">
        {% if deeper %}{% include "view.html" %}{% endif %}
    """
    assert errors(write("view.html", source)) == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("<script src='/static/app.js'></script>", "'/static/app.js' in 'map.html'. Use inline_"),
        ("<script src='//cdn.test/a.js'></script>", "Add 'https://cdn.test' to resource_domains"),
        ("{{ mcp_script() }}<img src='https://example.com/a.png'>", "Add 'https://example.com'"),
        ("{{ mcp_script() }}<iframe src='https://a.example.com'></iframe>", "to frame_domains"),
        ("{{ mcp_script() }}<img srcset='https://a.example.com/a, //b.test/b 2x'>", "//b.test/b"),
        ("{{ mcp_script() }}<style>@font-face{src:url(data:font/ttf;base64,AA)}</style>", "a font"),
        ("<script src='data:text/javascript,go()'></script>", "block 'data:text/javascript"),
        ("{{ mcp_script() }}<style>@FONT-FACE{src:url(//f.test/a)}</style>", "'https://f.test' to"),
        ("{{ url_for('static', filename='app.js') }}", "A UIPage has no request"),
        ("{{ inline_static('../templates/part.html') }}", "inline_static found no"),
        ("{{ inline_static('app.js', blueprint='typo') }}", "found no blueprint 'typo'"),
        ("<p>{{ result }}</p>", "has no script"),
    ],
)
def test_what_would_not_work_in_a_page_is_reported(errors, write, source, message):
    (error,) = errors(UIPage(write("map.html", source), resource_domains=["https://*.example.com"]))
    assert message in error


def test_a_sound_page_passes(errors, write):
    source = """
        {{ mcp_script() }}{{ inline_static("app.js") }}<img src="{{ inline_static('logo.png') }}">
        <script src="https://cdn.example.com:443/a.js"></script><button onclick="go()">
        <iframe src="https://video.test/1"></iframe>
        <style>@font-face { src: url(https://cdn.example.com/a.woff2) }
        p { background: url({{ inline_static('logo.png') }}) }</style>
    """
    options = {
        "resource_domains": ["https://*.example.com"],
        "frame_domains": ["https://video.test"],
    }
    assert errors(UIPage(write("map.html", source), **options)) == []


@pytest.mark.parametrize("make", [str, UIPage])
@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("source", "culprit"),
    [
        ("{% include 'café.html' %}", "template 'café.html'"),
        ("{{ inline_static('café.css') }}", "static file 'café.css'"),
    ],
)
def test_a_file_that_is_not_utf8_is_named(errors, write, make, encoding, source, culprit):
    write("café.html", "<p>Café".encode(encoding))
    write("café.css", "p::after { content: 'Café' }".encode(encoding), "static")
    assert errors(make(write("view.html", source))) == [
        f"error: Tool 'show': the {culprit} is not UTF-8. Save it as UTF-8."
    ]


def test_a_missing_static_file_of_a_template_is_reported(errors, write):
    source = "{{ inline_static(result.name) }}{{ inline_static(filename='gone.css') }}"
    (error,) = errors(write("view.html", source))
    assert "found no 'gone.css'" in error
