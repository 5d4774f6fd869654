"""Handlers as real code writes them: partials, methods, defaults, aliases and foreign habits."""

import sys
import threading
from dataclasses import dataclass, field, make_dataclass
from functools import partial, singledispatch, update_wrapper, wraps
from typing import Annotated, Any, TypeVar

import pytest
from msgspec import Meta
from typing_extensions import TypeAliasType

from mcpflask import Image, Streaming

T = TypeVar("T")
PNG = b"\x89PNG\r\n\x1a\n"
Limit = TypeAliasType("Limit", Annotated[int, Meta(le=10), "How many."])
Many = TypeAliasType("Many", list[T], type_params=(T,))
Nested = TypeAliasType("Nested", "list[Nested] | int")


def search(index: str, query: "str", **options) -> str:
    """Search."""
    return f"{index}:{query}"


def decorated(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Service:
    def method(self, query: "str") -> str:
        """Search."""
        return f"posts:{query}"

    @classmethod
    def of_class(cls, query: str) -> str:
        """Search."""
        return f"posts:{query}"

    def __call__(self, query: "Annotated[str, Meta()]") -> str:
        """Search."""
        return f"posts:{query}"


def listed(mcp):
    return mcp.test_client().tools()[0]


PARTIALS = [
    partial(search, "posts"),
    update_wrapper(partial(search, "posts"), search),
    update_wrapper(partial(search, index="posts"), search),
    decorated(partial(search, index="posts")),
    partial(decorated(search), "posts"),
    partial(decorated(update_wrapper(partial(search, "posts"), search))),
]


@pytest.mark.parametrize("function", [*PARTIALS, Service().method, Service.of_class, Service()])
def test_callable_lists_and_takes_only_what_is_unbound(mcp, function):
    mcp.tool(function, name="search")
    assert listed(mcp)["description"] == "Search."
    assert list(listed(mcp)["inputSchema"]["properties"]) == ["query"]
    assert mcp.test_client().call("search", {"query": "a"}).text == "posts:a"


@pytest.mark.parametrize("function", PARTIALS)
def test_client_cannot_replace_what_a_partial_has_bound(shape, refusal, function):
    message = refusal(shape(function).load, {"query": "a", "index": "users"})
    assert message == "'index' is set by the server. Leave it out"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (Service.method, "it is a method, and nothing would be its 'self'"),
        (decorated(Service.method), "it is a method"),
        (singledispatch(search), "a singledispatch function"),
        (len, "parameter 'obj' cannot be passed by name"),
    ],
)
def test_callable_that_could_not_be_called_is_refused_by_name(mcp, function, message):
    with pytest.raises(TypeError, match=f"Tool 'search': {message}"):
        mcp.tool(function, name="search")


@dataclass
class Filter:
    tags: list[str] = field(default_factory=list)


@pytest.mark.parametrize("declared", [None, {"type": "object"}])
def test_mutable_default_is_not_shared_between_callers(mcp, declared):
    sentinel = make_dataclass("Unset", [], frozen=True)()

    @mcp.tool(input=declared)
    def add(groups: dict = {"a": []}, where: Filter = Filter(), mark=sentinel):  # noqa: B006, B008
        groups["a"].append(1)
        where.tags.append("b")
        return [groups, where.tags, mark is sentinel]

    client = mcp.test_client()
    assert client.call("add").structured == client.call("add").structured
    assert client.call("add").structured == [{"a": [1]}, ["b"], True]


def test_alias_is_seen_through_with_its_annotations(taking, refusal):
    limit = {"type": "integer", "maximum": 10, "description": "How many."}
    assert taking(Limit | None).schema["properties"]["x"] == limit
    assert taking(Many[Many[Limit]]).schema["properties"]["x"]["items"]["items"] == limit
    assert refusal(taking(Many[Limit]).load, {"x": [11]}) == "'x[0]' must be at most 10, not 11"
    assert taking(Nested).load({"x": [[1]]}) == {"x": [[1]]}


@pytest.mark.parametrize(
    ("hint", "schema"),
    [(str, None), (Image, None), (Streaming[int], {"type": "integer"})],
)
def test_alias_as_a_return_hint_means_what_it_stands_for(mcp, hint, schema):
    Returned = TypeAliasType("Returned", hint)

    @mcp.tool
    def run() -> Returned: ...

    assert listed(mcp).get("outputSchema") == schema


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Annotations are lazy from Python 3.14.")
def test_hint_imported_only_for_type_checking_is_named_or_unused(mcp):
    def rows() -> list[Missing]:  # noqa: F821
        return [1]

    with pytest.raises(TypeError, match=r"Tool 'rows': the return.*'Missing'.*Import it at run"):
        mcp.tool(rows)
    mcp.tool(rows, output=list[int])
    mcp.prompt(rows)
    assert mcp.test_client().call("rows").structured == [1]


@pytest.mark.parametrize("hint", [list, list[Any], list | None])
def test_list_of_anything_may_hold_an_image_or_data(mcp, hint):
    @mcp.tool
    def draw(image: bool) -> hint:
        return ["A chart.", Image(PNG)] if image else iter([1, 2])

    client = mcp.test_client()
    assert "outputSchema" not in listed(mcp)
    blocks = client.call("draw", {"image": True}).content
    assert [block["type"] for block in blocks] == ["text", "image"]
    assert client.call("draw", {"image": False}).structured == [1, 2]


@pytest.mark.parametrize(("title", "description"), [(None, "ping"), ("Ping it", "Ping it")])
def test_tool_without_a_docstring_still_has_a_description(mcp, title, description):
    mcp.tool(lambda: None, name="ping", title=title)
    assert listed(mcp)["description"] == description


@pytest.mark.slow
def test_habits_from_other_frameworks_are_told_what_to_write(mcp):
    from mcp.server.mcpserver import Context
    from mcp.types import TextContent

    def with_context(ctx: Context | None = None): ...
    def with_meta(limit: int = Meta(le=10)): ...
    def with_content() -> list[TextContent]: ...

    with pytest.raises(TypeError, match=r"parameter 'ctx' .* is mcp's. Use current_call"):
        mcp.tool(with_context)
    with pytest.raises(TypeError, match=r"parameter 'limit' has a Meta as its .*Annotated"):
        mcp.tool(with_meta)
    with pytest.raises(TypeError, match=r"TextContent is mcp.*and str or"):
        mcp.tool(with_content)


def test_plain_function_may_have_a_parameter_named_cls(shape):
    assert shape(lambda cls, self=1: 0).load({"cls": "a"}) == {"cls": "a"}


def test_default_that_holds_a_lock_is_copied_without_it(taking):
    default = {"lock": threading.Lock()}
    loaded = taking(dict, default).load({})["x"]
    assert loaded == default and loaded is not default


def test_class_of_an_apps_own_module_named_mcp_is_data(taking):
    own = make_dataclass("FileLink", [("url", str)])
    own.__module__ = "mcp"
    assert taking(own).load({"x": {"url": "a"}}) == {"x": own("a")}
