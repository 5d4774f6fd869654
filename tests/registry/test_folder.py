"""Folders: which files are text, which spellings are served, and pages. Also run on Windows."""

import mimetypes
import os
from base64 import b64decode

import pytest

from mcpflask import Embedded
from mcpflask.registry import folder as folder_module

LARGE = 200_000

WORDS = "Größe: 5 €\r\n"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


def read(host, uri):
    (contents,) = host.result("resources/read", {"uri": uri})["contents"]
    return contents


def page(host, cursor=None):
    result = host.result("resources/list", {"cursor": cursor} if cursor else {})
    return [one["name"] for one in result["resources"]], result.get("nextCursor")


def pages(host):
    names, cursor = page(host)
    while cursor:
        more, cursor = page(host, cursor)
        names += more
    return names


@pytest.mark.parametrize("name", ["a.txt", "a.rb", "a.ts", "a.tex", "a.json", "Makefile"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_unicode_file_is_text_whatever_its_name(mcp, modern, files, name, encoding):
    (files / name).write_bytes(("\ufeff" + WORDS).encode(encoding))
    mcp.folder("files://", files)
    mcp.resource("shop://embedded")(lambda: Embedded("shop://a", files / name))
    assert read(modern, f"files://{name}")["text"] == WORDS
    assert read(modern, "shop://embedded")["text"] == WORDS


def test_the_machines_table_of_types_has_no_say(mcp, modern, files, monkeypatch):
    mimetypes.init()
    for suffix in (".ts", ".csv"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "video/mp2t")
        (files / f"a{suffix}").write_bytes(b"text")
    mcp.folder("files://", files)
    found = [read(modern, uri) for uri in ("files://a.ts", "files://a.csv")]
    assert [(one["mimeType"], one["text"]) for one in found] == [
        ("text/plain", "text"),
        ("text/csv", "text"),
    ]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("legacy.txt", WORDS.encode("cp1252")),
        ("cut.txt", "€".encode()[:2]),
        ("a.pdf", b"%PDF-1.4"),
        ("numbers", b"\1\0\2\0"),
        ("late.txt", b"a" * LARGE + b"\xff" * 5),
    ],
    ids=range(5),
)
def test_file_that_is_no_unicode_text_arrives_whole_as_a_blob(mcp, modern, files, name, data):
    (files / name).write_bytes(data)
    mcp.folder("files://", files)
    assert b64decode(read(modern, f"files://{name}")["blob"]) == data


@pytest.mark.parametrize("text", ["", "a" + '😀"\\\n' * (LARGE // 4)], ids=["empty", "long"])
def test_text_of_any_length_arrives_exactly(mcp, modern, files, text):
    (files / "a.txt").write_bytes(text.encode())
    mcp.folder("files://", files)
    assert read(modern, "files://a.txt")["text"] == text


def test_encoding_is_for_text_without_a_byte_order_mark(mcp, host, files):
    (files / "legacy.txt").write_bytes(WORDS.encode("cp1252"))
    (files / "marked.txt").write_bytes(WORDS.encode("utf-16"))
    (files / "logo.png").write_bytes(b"\x89PNG")
    mcp.folder("files://", files, encoding="cp1252")
    assert read(host, "files://legacy.txt")["text"] == WORDS
    assert read(host, "files://marked.txt")["text"] == WORDS
    assert b64decode(read(host, "files://logo.png")["blob"]) == b"\x89PNG"


@pytest.mark.parametrize("encoding", ["ansi-ish", "base64"])
def test_unknown_encoding_fails_at_registration(mcp, encoding):
    with pytest.raises(ValueError, match=f"'{encoding}' is no text encoding"):
        mcp.folder("files://", "files", encoding=encoding)


@pytest.mark.parametrize(
    "path",
    [
        *("secret.txt", "SECRET.TXT", "secret.txt.", "secret.txt%20", ".%5Csecret.txt"),
        *("secret.txt::$DATA", "deep%5Csecret.txt", "DEEP/secret.txt", "deep./secret.txt", "NUL"),
    ],
)
def test_no_other_spelling_of_a_file_passes_its_guard(mcp, modern, files, path):
    (files / "deep").mkdir()
    for name in ("secret.txt", "deep/secret.txt"):
        (files / name).write_text("secret")
        mcp.resource(f"files://{name}", when=lambda: False)(lambda: "secret")
    (files / "deep" / "Open.txt").write_text("open")
    mcp.folder("files://", files)
    assert modern.error("resources/read", {"uri": f"files://{path}"})["code"] == -32602
    assert read(modern, "files://deep/Open.txt")["text"] == "open"


@pytest.fixture
def seven(app, mcp, files):
    app.config["MCP_PAGE_SIZE"] = 2
    names = ["a", "b", "z", "d/e", "d/f/g", "h/i", "h/j"]
    for name in names:
        (files / name).parent.mkdir(exist_ok=True)
        (files / name).touch()
    mcp.folder("files://", files)
    return names


@pytest.mark.parametrize("trusted", [3600, -1], ids=["quick client", "slow client"])
def test_all_the_pages_of_a_list_read_each_directory_once(modern, seven, monkeypatch, trusted):
    monkeypatch.setattr(folder_module, "TRUSTED_SECONDS", trusted)
    read, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: read.append(path) or scandir(path))
    assert pages(modern) == seven
    assert len(read) == 4


def test_pages_run_through_fixed_resources_and_folders_and_skip_guarded_files(
    mcp, modern, seven, files
):
    allowed = []
    mcp.resource("shop://hours", name="hours")(lambda: "")
    mcp.resource("files://d/{+path}", when=lambda: allowed)(lambda path: "")
    mcp.folder("more://", files / "h")
    assert pages(modern) == ["hours", "a", "b", "z", "h/i", "h/j", "i", "j"]
    allowed.append(True)
    assert pages(modern) == ["hours", *seven, "i", "j"]


def test_each_new_list_shows_the_folder_as_it_is(modern, seven, files):
    pages(modern)
    (files / "a").rename(files / "c")
    assert pages(modern)[:3] == ["b", "c", "z"]


def test_file_that_goes_between_two_pages_costs_no_other(modern, seven, files, monkeypatch):
    monkeypatch.setattr(folder_module, "TRUSTED_SECONDS", 3600)
    _, cursor = page(modern)
    (files / "z").unlink()
    names, cursor = page(modern, cursor)
    assert (names, page(modern, cursor)[0]) == (["d/e"], ["d/f/g", "h/i"])


def test_worker_with_an_old_walk_makes_a_new_one_for_a_later_page(
    modern, seven, files, monkeypatch
):
    monkeypatch.setattr(folder_module, "TRUSTED_SECONDS", -1)
    os.utime(files, (10**9, 10**9))
    _, cursor = page(modern)
    (files / "c").touch()
    assert page(modern, cursor)[0] == ["c", "z"]
