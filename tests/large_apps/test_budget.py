"""A result over its budget is cut at whole rows or lines, and all of it can still be read."""

import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

import pytest
from flask import Response, flash, jsonify, request
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import ValidationError, validate
from protocol import LEGACY, MODERN, text_of

from mcpflask import MCP, Embedded, Image, Result, ToolError

ROWS = [{"id": n, "title": f"Commit {n}", "size": n * 37 % 101} for n in range(300)]
LOG = "".join(f"line {n}: {'error' if n % 100 == 0 else 'fine'}\n" for n in range(400))
PNG = b"\x89PNG" + bytes(3000)


@dataclass
class Node:
    name: str
    children: "list[Node]"


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def pages(host, name, arguments=None, budget=2000):
    """Each page's note and data, from following `next` as a model would."""
    call = {"name": name, "arguments": arguments}
    while call:
        result = host.call(call["name"], call["arguments"])
        assert not result.get("isError"), result
        assert len(text_of(result)) <= budget
        if "structuredContent" in result:
            page = result["structuredContent"]
            assert len(compact(page)) <= budget
            assert json.loads(result["content"][0]["text"]) == page
        else:
            text, note = (block["text"] for block in result["content"][:2])
            page = {**json.loads(note), "data": text}
        yield page["cut"], page["data"]
        call = page["cut"].get("next")


def read(host, **arguments):
    return json.loads(host.text("call_read_tool", {"name": "get", **arguments}))


@pytest.fixture
def serve(mcp):
    def serve(value, **options):
        mcp.tool(lambda: value, **{"name": "get", "read_only": True, "budget": 2000, **options})

    return serve


def test_paging_gives_every_row_once(host, mcp):
    @mcp.tool(read_only=True, budget=2000)
    def commits(since: int) -> dict:
        return {"repo": "shop", "page": {"items": ROWS[since:]}}

    found = list(pages(host, "commits", {"since": 10}))
    assert [row for _, data in found for row in data["page"]["items"]] == ROWS[10:]
    assert all(data["repo"] == "shop" for _, data in found)
    first, last = found[0][0], found[-1][0]
    assert (first["total"], first["path"], first["offset"]) == (290, "page.items", 0)
    assert first["next"] == {
        "name": "call_read_tool",
        "arguments": {"name": "commits", "arguments": {"since": 10}, "offset": first["count"]},
    }
    assert last["offset"] + last["count"] == 290
    assert "of 290" in last["message"]
    assert len(found) < 10


def test_result_that_just_fits_is_untouched(modern, serve):
    value = {"text": "é" * 500 + "e" * 1489}
    serve(value)
    serve({"text": "é" * 500 + "e" * 1490}, name="over")
    assert modern.call("get")["structuredContent"] == value
    assert "cut" in modern.call("over")["structuredContent"]


def test_what_a_2025_client_gets_around_a_list_is_counted(make_host, serve):
    serve(["x" * 1990])
    assert len(compact(make_host("http", LEGACY).call("get")["structuredContent"])) <= 2000


def test_chinese_is_held_to_the_bytes_at_which_codex_cuts(modern, serve):
    serve(["茶" * 100] * 200, budget=30_000)
    assert 40_000 < len(modern.text("get").encode()) <= 45_000


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.parametrize("is_list", [True, False])
def test_cut_and_whole_results_fit_the_published_schema(make_host, mcp, revision, is_list):
    @mcp.tool(read_only=True, budget=2000, output=list[Node] if is_list else Node)
    def tree(size: int):
        nodes = [Node(f"n{n}", [Node("leaf", [])]) for n in range(size)]
        return nodes if is_list else Node("root", nodes)

    host = make_host("http", revision)
    schema = host.result("tools/list")["tools"][0]["outputSchema"]
    for size in (1, 500):
        result = host.call("tree", {"size": size})
        validate(result["structuredContent"], schema)
        assert len(compact(result["structuredContent"])) <= 2000
    with pytest.raises(ValidationError):
        validate({"result": [{"name": 7}]}, schema)


def test_row_that_is_too_large_is_cut_and_can_be_read_by_itself(modern, serve):
    serve([{"id": 1}, {"id": 2, "body": LOG}, {"id": 3}])
    found = list(pages(modern, "get"))
    assert [[row["id"] for row in data] for _, data in found] == [[1], [2], [3]]
    note, (row,) = found[1]
    assert note["shortened"] == ["[1]"]
    assert row["body"].endswith("…")
    assert LOG.startswith(row["body"][:-1])
    rest = pages(modern, "call_read_tool", {"name": "get", "select": "[1]"})
    assert "".join(data["body"] for _, data in rest) == LOG


def test_second_large_list_is_shortened_and_named(modern, serve):
    serve({"all ids": list(range(900)), "result": ROWS, "count": 300})
    found = list(pages(modern, "get"))
    assert [row for _, data in found for row in data["result"]] == ROWS
    assert all(note["shortened"] == ['"all ids"'] and data["count"] == 300 for note, data in found)
    rest = pages(modern, "call_read_tool", {"name": "get", "select": '"all ids"'})
    assert [one for _, data in rest for one in data] == list(range(900))


def test_object_with_many_keys_is_paged_by_key(modern, serve):
    serve(by_id := {str(row["id"]): row for row in ROWS})
    assert {k: v for _, data in pages(modern, "get") for k, v in data.items()} == by_id


@pytest.mark.parametrize("text", [LOG, '"茶\x01' * 2000], ids=["lines", "one line"])
def test_text_is_paged_without_loss(host, serve, text):
    serve(text)
    found = [data for _, data in pages(host, "get")]
    assert "".join(found) == text
    assert text != LOG or all(page.endswith("\n") for page in found)


def test_embedded_text_counts_and_an_image_does_not(modern, serve):
    serve([Embedded("shop://log", LOG), Image(PNG)])
    serve(["A chart.", Image(PNG)], name="chart")
    assert [block["type"] for block in modern.call("get")["content"]] == ["text", "text", "image"]
    assert "".join(data for _, data in pages(modern, "get")) == LOG
    assert modern.call("chart")["content"][0]["text"] == "A chart."


def test_text_beside_the_data_is_kept(modern, serve):
    serve(Result("The newest come last.", structured=ROWS, meta={"a/b": 1}))
    serve(Result(LOG, structured={"lines": 400}), name="long")
    result = modern.call("get")
    assert (result["content"][1]["text"], result["_meta"]["a/b"]) == ("The newest come last.", 1)
    assert [row for _, data in pages(modern, "get") for row in data] == ROWS
    assert "".join(data["text"] for _, data in pages(modern, "long")) == LOG


def test_large_error_is_cut_and_stays_an_error(modern, serve):
    serve(Result(LOG, is_error=True))
    assert len(modern.failure("get")) <= 2000
    later = {"name": "get", "select": "nothing", "offset": 900}
    assert modern.failure("call_read_tool", later) == modern.failure("get")


@pytest.mark.parametrize("read_only", [True, False])
def test_raised_error_is_cut_and_neither_leads_on_nor_says_done(host, mcp, read_only):
    @mcp.tool(read_only=read_only, budget=2000)
    def get():
        raise ToolError(LOG)

    message = host.failure("get")
    assert message.startswith(LOG[:1000])
    assert len(message) <= 2000
    assert "of 400" in message
    assert not any(words in message for words in ("call_read_tool", "was done"))


def test_next_call_has_the_arguments_as_sent_though_the_handler_changes_them(host, mcp):
    @mcp.tool(read_only=True, budget=2000)
    def get(query: dict[str, Any]):
        return ROWS[query["range"].pop("since", 0) :]

    found = pages(host, "get", {"query": {"range": {"since": 10}}})
    assert [row for _, data in found for row in data] == ROWS[10:]


def test_data_and_its_text_are_counted_together(modern, serve):
    serve(Result([compact(ROWS[:48]), "Stale. " * 50], structured=ROWS[:48]))
    assert len(compact(ROWS[:48])) < 2000
    assert [row for _, data in pages(modern, "get") for row in data] == ROWS[:48]


def test_cut_write_says_that_it_was_done_and_is_never_run_again(host, app, mcp):
    writes = []

    @app.route("/rows", methods=["GET", "POST"])
    def rows():
        writes.append(request.method)
        flash("Saved.")
        return jsonify(ROWS)

    mcp.expose_all(writes=True, budget=2000)
    ((note, _),) = pages(host, "post_rows")
    assert "The call was done. Do not repeat it" in note["message"]
    assert "not run" in host.failure("call_read_tool", {"name": "post_rows", "offset": 20})
    assert writes == ["POST"]


def test_arguments_too_long_to_repeat_are_left_out_of_the_note(modern, mcp):
    @mcp.tool(read_only=True, budget=2000)
    def get(query: str):
        return ROWS

    ((note, data),) = pages(modern, "get", {"query": "x" * 5000})
    assert f"offset {len(data)} and the same arguments" in note["message"]


def test_page_keeps_the_digits_of_a_views_numbers(modern, app, mcp):
    body = f"[{','.join(['0.12345678901234567890123'] * 200)}]"
    app.get("/n")(lambda: Response(body, mimetype="application/json"))
    mcp.expose_all(budget=2000)
    assert '"data":[0.12345678901234567890123,' in modern.text("get_n")


def test_page_of_html_is_read_by_line_and_searched(modern, app, mcp):
    app.get("/log")(lambda: "".join(f"<p>{line}</p>" for line in LOG.splitlines()))
    mcp.expose_all(budget=2000)
    assert "".join(data for _, data in pages(modern, "get_log")).split("\n\n") == LOG.splitlines()
    assert read(modern, name="get_log", select="length([?contains(@, 'error')])") == 4


def test_select_counts_filters_and_sorts_before_the_offset(host, serve):
    serve(ROWS)
    top = sorted((row["size"] for row in ROWS), reverse=True)[:10]
    assert read(host, select="length(@)") == 300
    assert read(host, select="reverse(sort_by(@, &size))[:10].size") == top
    assert read(host, select="[?title=='Commit 7'].id") == [7]
    assert read(host, select="[].id", offset=298)["data"] == [298, 299]
    found = pages(host, "call_read_tool", {"name": "get", "select": "[?id>=`100`]"})
    assert [row for _, data in found for row in data] == ROWS[100:]


@pytest.mark.parametrize(
    ("select", "cause"),
    [
        ("[?id > 5]", "not valid JMESPath"),
        ("$.items[*]", "not valid JMESPath"),
        ("(" * 999, "not valid JMESPath"),
        ('[?title=="Commit 7"]', "single quotes"),
        ("[?open == true]", "backticks"),
        ("data[0]", "gives null. The tool's result is a list"),
        ("length([?titel=='Commit 7'])", "no field 'titel' in an object with the keys id, title"),
        ("[].titel", "no field 'titel'"),
        ("[?title==Commit]", "no field 'Commit'"),
        ("[?id=='7']", "compares a number with text"),
        ("[?id>`7`][0]", "[?...] | [0]"),
        ("[?id>`7`][:10]", "[?...] | [0]"),
        ("count(@)", "Unknown function"),
        ("sum(@)", "sum() takes"),
        ("[?title>`1`]", "failed"),
        ("[::0]", "failed"),
        ("|".join(["[@,@]"] * 60), "far more data"),
        ("|".join(["{a:@,b:@}"] * 60) + "|@==@", "far more data"),
        ("|".join(["[@,@][]"] * 60), "far more data"),
        ("|".join(["to_string([@])"] * 60), "far more data"),
        ("[].[@,@,@,@][].{" + "k" * 950 + ":id}", "far more data"),
        ("join(to_string(@), [].title)", "far more data"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_select_is_an_error_that_shows_a_right_one(modern, serve, select, cause):
    serve(ROWS)
    message = modern.failure("call_read_tool", {"name": "get", "select": select})
    assert cause in message
    assert "reverse(sort_by(@, &size))[:10]" in message
    assert len(message) < 2500


@pytest.mark.parametrize("select", ["[?id > 5]", '[?title=="Commit 7"]'])
def test_select_that_is_wrong_for_any_data_is_refused_before_the_tool_runs(mcp, modern, select):
    runs = []
    mcp.tool(lambda: runs.append(1), name="get", read_only=True, budget=2000)
    assert "select" in modern.failure("call_read_tool", {"name": "get", "select": select})
    assert runs == []


def test_select_that_fits_some_rows_or_meets_only_nulls_is_no_mistake(modern, serve):
    serve([{"id": 1, "by": None}, {"id": "b", "by": None, "note": "x"}, {"id": 3, "by": None}])
    assert read(modern, select="[].note") == ["x"]
    assert read(modern, select="[?id=='b' && by==null].id") == ["b"]
    assert read(modern, select="[?by.name=='Ada' || id==`9`].other") == []


def test_select_that_takes_too_long_is_stopped(modern, serve, monkeypatch):
    monkeypatch.setattr("mcpflask.large_apps.selection.MAX_SECONDS", -1)
    serve(ROWS)
    assert "seconds" in modern.failure("call_read_tool", {"name": "get", "select": "[].id"})


def test_offset_past_the_end_says_how_many_there_are(modern, serve):
    serve(ROWS)
    assert "has 300 rows" in modern.failure("call_read_tool", {"name": "get", "offset": 300})
    assert "'offset'" in modern.failure("call_read_tool", {"name": "get", "offset": -1})


@pytest.mark.slow
@pytest.mark.parametrize("is_streamed", [False, True])
def test_list_over_the_size_limit_is_counted_and_ranked_in_a_second_call(
    modern, app, mcp, is_streamed
):
    body = json.dumps([{"id": n, "size": n % 9973, "text": "x" * 570} for n in range(34_000)])
    assert len(body) > 20_000_000
    chunks = [body.encode()]
    app.get("/big")(
        lambda: Response(iter(chunks) if is_streamed else chunks, mimetype="application/json")
    )
    mcp.expose_all()
    assert next(pages(modern, "get_big", budget=30_000))[0]["total"] == 34_000
    top = {"name": "get_big", "select": "reverse(sort_by(@, &size))[:10].{id: id, size: size}"}
    assert [row["size"] for row in read(modern, **top)[:4]] == [9972, 9972, 9972, 9971]
    assert len(modern.text("call_read_tool", top)) < 2000


JSON = st.recursive(
    st.none() | st.integers() | st.builds(str.__mul__, st.text(max_size=4), st.integers(0, 900)),
    lambda inner: (
        st.builds(list.__mul__, st.lists(inner, max_size=3), st.sampled_from([1, 1, 9]))
        | st.dictionaries(st.text(max_size=5), inner, max_size=4)
    ),
    max_leaves=8,
)


@pytest.mark.slow
def test_any_value_fits_and_its_pages_join_up(modern, mcp):
    held = []
    mcp.tool(lambda: {"v": held[-1]}, name="get", read_only=True, budget=1000)

    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(JSON)
    def check(value):
        held.append(value)
        if len(compact({"v": value})) > 1000:
            offset = 0
            for note, _ in pages(modern, "get", budget=1000):
                assert (note["offset"], note["count"] > 0) == (offset, True)
                offset += note["count"]
            assert offset == note["total"]

    check()


@pytest.mark.parametrize(
    ("server", "own", "size"),
    [
        (None, None, 30_000),
        (5000, None, 5000),
        (5000, 2000, 2000),
        (None, False, None),
        (False, None, None),
    ],
)
def test_expose_all_takes_its_own_budget_or_the_servers_or_30000(app, server, own, size):
    app.get("/rows")(lambda: jsonify(ROWS * 4))
    mcp = MCP(app, budget=server)
    mcp.expose_all(budget=own)
    client = mcp.test_client()
    result = client.call("get_rows")
    assert size - 100 < len(result.text) <= size if size else result.structured == ROWS * 4
    assert len(client.tools()) == (2 if size else 1)


def test_other_tools_have_only_the_budget_that_they_are_given(app, mcp):
    app.add_url_rule("/rows", "rows", lambda: jsonify(ROWS * 4))
    mcp.expose("rows")
    mcp.tool(lambda: ROWS * 4, name="write", budget=2000)
    client = mcp.test_client()
    assert client.call("rows").structured == ROWS * 4
    assert len(client.tools()) == 2
    mcp.expose("rows", name="some", budget=2000)
    assert client.call("some").structured["cut"]["total"] == 1200
    assert len(client.tools()) == 4


@pytest.mark.parametrize("budget", [999, -1, True, "30000", 2000.0])
def test_bad_budget_is_refused_at_registration(mcp, budget):
    for register in (MCP, mcp.expose_all, lambda **given: mcp.tool(lambda: 1, name="a", **given)):
        with pytest.raises(ValueError, match="budget is a number of characters from 1000"):
            register(budget=budget)


def test_chat_view_is_drawn_from_the_whole_result(app, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates" / "rows.html").write_text("{{ result|length }} rows")
    mcp = MCP(app, budget=2000)
    mcp.tool(lambda: ROWS, name="rows", ui="rows.html")
    assert "300 rows" in compact(mcp.test_client().call("rows").raw["_meta"])
    with pytest.raises(ValueError, match="Drop budget= or ui="):
        mcp.tool(lambda: ROWS, name="more", ui="rows.html", budget=2000)


@pytest.mark.slow
def test_server_imports_only_what_it_uses():
    script = """if True:
        import sys, flask, mcpflask
        mcp = mcpflask.MCP(flask.Flask("a"))
        mcp.tool(lambda: [1] * 900, name="a")
        mcp.test_client().call("a")
        assert "mcpflask.large_apps" not in sys.modules
        mcp.tool(lambda: [1] * 900, name="b", budget=1000)
        assert "cut" in mcp.test_client().call("b").structured
        assert "jmespath" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)
