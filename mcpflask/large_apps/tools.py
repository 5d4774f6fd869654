"""What a budget and search add to a server: `search_tools`, and the two executors.

An executor has no call of its own. It is replaced by the tool that it names before anything runs,
so that tool's guards, limits, questions, task and telemetry are those of a direct call.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated, Any, NoReturn

from msgspec import Meta

from ..app_state import AppState
from ..legacy.downgrade import downgrade_listing
from ..methods.tools import without_host_keys
from ..registry.compile import make_tool
from ..registry.entries import AccessPolicy, Tool
from ..registry.options import DEFAULT_BUDGET, Options
from ..runtime.call import Call, get_context
from ..runtime.guards import check_access, visible_entries
from ..runtime.invoke import read_arguments
from ..schemas.interface import Input, ValidationError
from ..schemas.json_schema.walk import subschemas
from ..wire.codec import Json, as_json, short_repr
from ..wire.errors import ProtocolError, ToolError
from ..wire.revisions import MODERN, TASKS
from ..wire.values import holds_lazy
from .budget import READ_TOOL, Page, is_read
from .search import STOP_WORDS, Index

TASK_TOOLS = ("wait_for_task", "cancel_task")
MAX_SUBJECTS = 40
VERBS = {"get", "list", "create", "post", "put", "patch", "update", "delete", "api", "id"}
CUT_SCHEMA = {
    "type": "object",
    "description": "A part of the result. `cut` says which, and how to get the rest.",
    "properties": {"cut": {"type": "object"}, "data": {}},
    "required": ["cut", "data"],
}


def call_read_tool(
    name: str,
    arguments: dict[str, Any] | None = None,
    select: Annotated[str, Meta(max_length=1000)] | None = None,
    offset: Annotated[int, Meta(ge=0)] = 0,
) -> None:
    """Call a read-only tool by name. It can go on with a result that was cut, or get only a part.

    Args:
        name: The tool's name.
        arguments: The tool's own arguments.
        select: JMESPath on the tool's whole result, to count, filter or sort it: length(items),
            [?state=='open'].{id: id, title: title}, reverse(sort_by(@, &size))[:10]. Text is a
            list of lines.
        offset: How many rows or lines to skip, after select.
    """


def call_write_tool(name: str, arguments: dict[str, Any] | None = None) -> None:
    """Call a tool that is not read-only, by name. It may change or delete data.

    Args:
        name: The tool's name, as search_tools gave it.
        arguments: The tool's own arguments.
    """


class LargeApp:
    """The budgets and the search of one MCP on one app."""

    def __init__(self, app_state: AppState, search: bool, defaults: Mapping[str, Any]) -> None:
        self._app_state, self._search, self._defaults = app_state, search, defaults

    def finish(self, tools: dict[str, Tool]) -> dict[str, Tool]:
        """Return the app's tools with their budgets, and with ours."""
        tools = {name: self._finish_tool(tool) for name, tool in tools.items()}
        added = []
        if self._search:
            findable = [tool for tool in tools.values() if tool.options.visibility != "app"]
            about = {"description": self._describe(findable), "budget": DEFAULT_BUDGET}
            search = self._make(_searcher(findable), read_only=True, open_world=False, **about)
            write = self._make(call_write_tool, read_only=False, destructive=True)
            added += [replace(search, fit=Page(DEFAULT_BUDGET)), replace(write, forward=_forward)]
        if self._search or any(tool.fit and is_read(tool) for tool in tools.values()):
            added.insert(1, replace(self._make(call_read_tool, read_only=True), forward=_forward))
        for name in (tool.name for tool in added if tool.name in tools):
            raise ValueError(f"Tool {name!r}: budget= and search= need that name. Pass name=.")
        return tools | {tool.name: tool for tool in added}

    def name_call(self, call: Call) -> None:
        """Give an executor's call the name of its tool, for signals, guards and hooks to see."""
        tools = self._app_state.tools if call.method.name == "tools/call" else {}
        if (executor := tools.get(call.name or "")) and executor.forward:
            with suppress(ProtocolError):
                name = read_arguments(call).get("name")
                call.name = name if isinstance(name, str) and name in tools else call.name

    def _make(self, function: Callable[..., Any], **options: Any) -> Tool:
        own = Options(name=function.__name__, nulls=self._defaults.get("nulls"), **options)
        return make_tool(function, own, AccessPolicy())

    def _finish_tool(self, tool: Tool) -> Tool:
        options = tool.options
        # A page is drawn from the whole data, and a task's result was cut when it was made.
        is_whole = options.ui or options.visibility == "app" or _is_task_tool(self._app_state, tool)
        if options.budget and not is_whole:
            tool = replace(tool, fit=Page(options.budget), listing=_allowing_cut(tool.listing))
        # A host sends the headers of, and draws the view of, only a tool that it has listed.
        if self._search and not (is_whole or tool.mirrors):
            tool = replace(tool, is_listed=False)
        return tool

    def _describe(self, tools: Iterable[Tool]) -> str:
        """Return the description of `search_tools`, which tells nothing of a guarded tool."""
        info, instructions = self._app_state.info, self._app_state.catalog.instructions
        names = " ".join(tool.name for tool in tools if not tool.policy.when)
        words = Counter(re.findall(r"[a-z]{2,20}", re.sub("(?=[A-Z][a-z])", " ", names).lower()))
        subjects = [word for word, _ in words.most_common() if word not in STOP_WORDS | VERBS]
        title = info["title"] if type(info.get("title")) is str else self._app_state.name
        text = (
            f"Find the tools of {title}, which are too many to list. Run one with {READ_TOOL} if "
            "it has readOnlyHint, and else with call_write_tool."
        )
        text += f" They are about: {', '.join(subjects[:MAX_SUBJECTS])}." if subjects else ""
        return f"{text} {instructions[:500]}" if type(instructions) is str else text


def _is_task_tool(app_state: AppState, tool: Tool) -> bool:
    return tool.name in TASK_TOOLS and TASKS in app_state.catalog.extensions


def _allowing_cut(listing: Json) -> Json:
    """Return `listing` with an output schema that a cut result fits too."""
    if "outputSchema" not in listing:
        return listing
    schema = as_json(listing["outputSchema"])
    for member, _ in subschemas(schema):
        if re.match(r"#($|/(?!\$defs/))", member.get("$ref", "")):
            member["$ref"] = "#/anyOf/0" + member["$ref"][1:]
    root = {key: schema.pop(key) for key in ("$schema", "$id", "$defs") if key in schema}
    root |= {"type": "object"} if schema.get("type") == "object" else {}
    return {**listing, "outputSchema": {**root, "anyOf": [schema, CUT_SCHEMA]}}


def _searcher(tools: list[Tool]) -> Callable[..., Json]:
    """Return the handler of `search_tools`, which indexes at its first call in each language."""
    lazy = [tool for tool in tools if holds_lazy(tool.listing.get("description"))]
    index_for = lru_cache(8)(lambda descriptions: Index(tools))

    def search_tools(
        query: Annotated[str, Meta(max_length=1000)], limit: Annotated[int, Meta(ge=1, le=50)] = 5
    ) -> Any:
        """Find tools.

        Args:
            query: What you want to do, in a few words, or a tool's name.
            limit: The most tools to return.
        """
        call = get_context().call
        assert call is not None
        index = index_for(tuple(str(tool.listing["description"]) for tool in lazy))
        found = [tool.listing for tool in index.search(query, visible_entries(call, tools), limit)]
        if (revision := call.client.protocol_version) != MODERN:
            found = [downgrade_listing(as_json(listing), revision) for listing in found]
        return {"tools": found}

    return search_tools


def _forward(call: Call, executor: Tool, sent: Json) -> tuple[Tool, Json]:
    """Return the tool that an executor names, once its guards have passed, and its arguments."""
    try:
        asked = executor.input.load(sent)
        tool = _find_target(call, executor, asked["name"])
        select, offset = (asked.get("select") or "").strip(), asked.get("offset") or 0
        if select:
            from .selection import check_expression

            check_expression(select)
    except (ToolError, ValidationError) as error:
        # Raised in a call, it is a result, which the model can read and correct.
        call.name = executor.name
        return replace(executor, input=Input({}, partial(_refuse, error))), sent
    budget = tool.options.budget or call.app_state.settings.max_result_bytes // 4
    arguments = sent["arguments"] if type(sent.get("arguments")) is dict else asked.get("arguments")
    arguments = without_host_keys(tool, arguments or {})
    is_cut = select or offset or tool.options.budget
    fit = Page(budget, select or None, offset, as_json(arguments)) if is_cut else None
    # The client holds the result to the executor's listing, which has no schema and no view.
    listing = {key: value for key, value in tool.listing.items() if key != "outputSchema"}
    return replace(tool, listing=listing, fit=fit, extend_result=None), arguments


def _find_target(call: Call, executor: Tool, name: str) -> Tool:
    tools = call.app_state.tools
    tool = tools.get(name)
    call.name = name
    if tool is None or tool.options.visibility == "app" or not check_access(call, tool):
        fix = "Find one with search_tools." if "call_write_tool" in tools else "See tools/list."
        raise ToolError(f"Unknown tool {short_repr(name)}. {fix}")
    # A gateway would see neither the tool's name nor its headers.
    if tool.mirrors or tool.forward or _is_task_tool(call.app_state, tool):
        raise ToolError(f"{name} cannot be run by {executor.name}. Call it by its own name.")
    if is_read(tool) and not is_read(executor):
        raise ToolError(f"{name} is read-only. Run it with {READ_TOOL}.")
    if is_read(executor) and not is_read(tool):
        fix = "Call it by its own name" if tool.is_listed else "Run it with call_write_tool"
        raise ToolError(f"{name} may change data, so it was not run. {fix}.")
    return tool


def _refuse(error: Exception, arguments: Json) -> NoReturn:
    raise error
