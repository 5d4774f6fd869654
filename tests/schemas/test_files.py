"""werkzeug's FileStorage as a type hint."""

from dataclasses import dataclass

import pytest
from werkzeug.datastructures import FileStorage

from mcpflask.schemas.backends import output_of


@dataclass
class Letter:
    attachments: list[FileStorage]
    cover: FileStorage | None = None


@pytest.fixture(scope="module")
def load(taking):
    shape = taking(FileStorage)
    return lambda file: shape.load({"x": file})["x"]


def test_tool_gets_a_file_that_it_can_save(mcp, host, tmp_path):
    @mcp.tool
    def upload(file: FileStorage) -> str:
        file.save(tmp_path / file.filename)
        return file.mimetype

    result = host.call("upload", {"file": {"filename": "../a.png", "base64": "AP8="}})
    assert result["content"][0]["text"] == "image/png"
    assert (tmp_path / "a.png").read_bytes() == b"\x00\xff"


@pytest.mark.parametrize(
    ("content", "data", "mime_type"),
    [
        ({"text": "café"}, "café".encode(), "text/plain"),
        ({"text": ""}, b"", "text/plain"),
        ({"text": "a", "base64": None, "mime_type": None}, b"a", "text/plain"),
        ({"text": "", "base64": "YQ==", "mime_type": ""}, b"a", "application/octet-stream"),
        ({"base64": "YWJj\nZA"}, b"abcd", "application/octet-stream"),
        ({"text": "a", "mime_type": "text/csv; charset=utf-8"}, b"a", "text/csv"),
    ],
)
def test_content_is_text_or_base64(load, content, data, mime_type):
    file = load({"filename": "file", **content})
    assert (file.read(), file.mimetype, file.content_length) == (data, mime_type, len(data))


@pytest.mark.parametrize("name", ["a.txt", "/etc/a.txt", "C:\\b\\a.txt", "..\\b/../a.txt"])
def test_name_is_cut_to_its_last_component(load, name):
    assert load({"filename": name, "text": "a"}).filename == "a.txt"


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ({"filename": "a"}, "'x' must have exactly one of text and base64"),
        ({"filename": "a", "text": "a", "base64": "YQ=="}, "'x' must have exactly one of"),
        ({"filename": "a", "base64": "hello, world"}, "'x.base64' must be base64"),
        ({"filename": "a", "base64": "é"}, "'x.base64' must be base64"),
        ({"text": "a"}, "'x.filename' is required"),
        ({"filename": "a/..", "text": "a"}, "'x.filename' must be a file's name"),
        ({"filename": "a/", "text": "a"}, "'x.filename' must be a file's name"),
        ({"filename": "a\r\nb", "text": "a"}, "'x.filename' must be a file's name"),
        ({"filename": "a", "text": "a", "mime_type": "a/b\r\nX: y"}, "'x.mime_type' must be"),
        ({"filename": "a", "content": "a"}, "'x.content' is unknown (valid: filename, text, "),
        ("/tmp/a.txt", "'x' must be an object"),
    ],
)
def test_wrong_file_is_refused_by_name(load, refusal, file, message):
    assert refusal(load, file).startswith(message)


def test_file_may_stand_anywhere_in_a_hint(taking, refusal):
    load = taking(dict[str, Letter]).load
    letter = load({"x": {"a": {"attachments": [{"filename": "b", "text": "c"}]}}})["x"]["a"]
    assert (letter.attachments[0].read(), letter.cover) == (b"c", None)
    message = refusal(load, {"x": {"a": {"attachments": [{"filename": "b"}]}}})
    assert message == "'x.a.attachments[0]' must have exactly one of text and base64"


def test_file_as_a_result_names_what_to_return():
    with pytest.raises(TypeError, match="send_file"):
        output_of(FileStorage)


def test_every_fault_of_a_file_is_named(taking, refusal):
    file = {"filename": "..", "base64": "?", "mime_type": "text"}
    assert refusal(taking(FileStorage).load, {"x": file}).count("; ") == 2
