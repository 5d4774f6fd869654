"""What `check` looks for: in the settings, in each listing and in each schema."""

import inspect
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from urllib.parse import urlsplit

from ..app_state import AppState
from ..config import LOOPBACK, READERS
from ..registry.entries import PORTABLE_NAME, Entry, Tool
from ..schemas.json_schema.patterns import javascript_takes
from ..schemas.json_schema.walk import subschemas
from ..views.whole_app import UNSERVED, expose_routes, matches

# Its level and its text. An "error" will break or leak, and a "warning" may.
Finding = tuple[str, str]

MIN_KEY_LENGTH = 16
# Hosts join the server's name to the tool's, and cut or drop what is longer than these.
MAX_NAMES_LENGTH = 60
MAX_TEXT_LENGTH = 2048
MAX_LISTED_TOOLS = 128

ASKING = {"ask", "ask_all", "confirm"}
SECRET = re.compile(
    r"passw|passphrase|secret(?!ar)|credential|authorization|cookie|(api|access|private).?key"
    r"|token(?!s|i[sz])|(^|[^a-z])(auth|bearer|otp|pin|ssn|pwd|jwt|cvv)($|[^a-z])"
)
WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
PROPERTY_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
ROOT_KEYWORDS = ("anyOf", "oneOf", "allOf", "not", "enum", "$ref")
SHAPE_OPTIONS = ("input", "output", "query", "json", "form")
OBJECT_KEYWORDS = {"properties", "additionalProperties"}


def findings(app_state: AppState) -> Iterator[Finding]:
    """Yield everything that `check` reports of one server."""
    yield from _check_settings(app_state)
    catalog = app_state.catalog
    try:
        served = app_state.tools
    except (TypeError, ValueError) as error:
        yield "error", str(error)
        return
    yield from _check_routes(app_state)
    tools = list(served.values())
    entries = [
        *tools,
        *catalog.prompts.values(),
        *catalog.resources.values(),
        *catalog.templates.values(),
        *catalog.methods.values(),
        *catalog.events.values(),
    ]
    yield from _check_access(app_state, entries)
    yield from _check_listings(app_state, [*tools, *catalog.prompts.values()])
    for tool in tools:
        found = [*_check_schemas(tool), *_check_patterns(tool)]
        if tool.options.ui:
            from ..apps.checks import find_faults

            found += [("error", fault) for fault in find_faults(app_state.app, tool, served)]
        for level, text in dict.fromkeys(found):
            yield level, f"Tool {tool.name!r}: {text}"
    for check in app_state.checks:
        yield from check(app_state)


def _check_settings(app_state: AppState) -> Iterator[Finding]:
    """Yield what is wrong with the secret key and the config keys."""
    app, settings = app_state.app, app_state.settings
    if app.secret_key and len(app.secret_key) < MIN_KEY_LENGTH:
        yield "warning", "SECRET_KEY is short enough to guess. Make one with secrets.token_hex()."
    if app.debug:
        yield "warning", "Debug mode shows exceptions to clients. Turn it off in production."
    if settings.subscriptions and settings.bus_url == "memory://":
        yield "warning", f"A memory bus reaches one process only. Unset {settings.key('bus_url')}."
    for name in ("oauth_issuer", "oauth_resource"):
        url = urlsplit(getattr(settings, name) or "")
        if url.scheme == "http" and url.hostname not in LOOPBACK:
            yield "error", f"{settings.key(name)} is plain HTTP, which exposes tokens. Use https."
    if fault := app_state.oauth_fault:
        yield "error", fault
    elif app_state.sign_in:
        yield from app_state.sign_in.check()
    known = [settings.key(name) for name in READERS]
    for key in app.config:
        if key.startswith(f"{settings.prefix}_") and key not in known:
            for meant in get_close_matches(key, known, 1, 0.85):
                yield "warning", f"{key} is no setting. Did you mean {meant}?"


def _check_routes(app_state: AppState) -> Iterator[Finding]:
    """Yield each pattern that matches nothing, and each route that was meant to have a tool."""
    app, catalog = app_state.app, app_state.catalog
    for call in catalog.routes:
        for pattern in (*call.patterns, *call.exclude, *call.writes):
            if not any(matches([pattern], rule) for rule in app.url_map.iter_rules()):
                yield "error", f"expose_all: {pattern!r} matches no route. See `flask routes`."
    for one in expose_routes(app, catalog)[1] if catalog.routes else ():
        if one.reason and one.reason.startswith(UNSERVED):
            yield "warning", f"{one.method} {one.rule} has no tool. {one.reason}"


def _check_access(app_state: AppState, entries: list[Entry]) -> Iterator[Finding]:
    """Yield what is wrong with who may call, how often, and who can be asked."""
    settings = app_state.settings
    if not (app_state.catalog.authenticate or settings.oauth_resource or app_state.sign_in):
        fix = f"Add @mcp.authenticate or @mcp.sign_in, or set {settings.key('oauth_issuer')}."
        if not app_state.anonymous:
            yield "warning", f"No authentication, so HTTP serves only this machine. {fix}"
        for entry in entries:
            if entry.policy.scopes:
                yield "error", f"{entry.kind} {entry.name!r} needs scopes that no caller has. {fix}"
    # An executor's call is counted against the tool that it runs.
    tools = [tool for tool in app_state.tools.values() if not tool.forward]
    if not settings.rate_limit and not (tools and all(tool.policy.limits for tool in tools)):
        yield "warning", f"No rate limit. Set {settings.key('rate_limit')}, such as '100/minute'."
    if not app_state.app.secret_key and (asker := next(filter(_asks, entries), None)):
        yield "error", f"{asker.kind} {asker.name!r} cannot ask over HTTP. Set SECRET_KEY."


def _asks(entry: Entry) -> bool:
    """Whether the entry declares a question, or its own code names a function that asks."""
    code = getattr(inspect.unwrap(entry.function), "__code__", None)
    declared = entry.policy.requires or (isinstance(entry, Tool) and entry.confirmation)
    return bool(declared or (code and ASKING & {*code.co_names, *code.co_freevars}))


def _check_listings(app_state: AppState, entries: list[Entry]) -> Iterator[Finding]:
    """Yield the names and texts that hosts would reject or cut."""
    too_long = f"over {MAX_TEXT_LENGTH:,} characters, where hosts cut. Shorten it."
    if len(str(app_state.catalog.instructions)) > MAX_TEXT_LENGTH:
        yield "warning", f"The text of instructions= is {too_long}"
    if (count := len(app_state.listed_tools)) > MAX_LISTED_TOOLS:
        cause = f"{count} tools are listed, and some hosts send only {MAX_LISTED_TOOLS}."
        yield "warning", f"{cause} Use MCP(search=True)."
    for entry in entries:
        label, description = f"{entry.kind} {entry.name!r}", entry.listing.get("description")
        # A tool that has none is listed with its title or its name.
        if description in (None, "", entry.name, entry.listing.get("title")):
            yield "warning", f"{label} has no description. Give it a docstring."
        elif len(str(description)) > MAX_TEXT_LENGTH:
            yield "warning", f"{label}: its description is {too_long}"
        if not PORTABLE_NAME.fullmatch(entry.name):
            level = "error" if isinstance(entry, Tool) else "warning"
            yield level, f"{label}: hosts reject this name. Use up to 64 letters, digits, _ and -."
        elif isinstance(entry, Tool) and len(app_state.name + entry.name) > MAX_NAMES_LENGTH:
            cause = f"with the server's, its name is over {MAX_NAMES_LENGTH} characters"
            yield "warning", f"{label}: {cause}, which some hosts drop. Shorten either."


def _check_schemas(tool: Tool) -> Iterator[Finding]:
    """Yield what hosts would reject or leak in the schemas of `tool`."""
    for header, (*_, name) in tool.mirrors.items():
        if SECRET.search(WORD_BREAK.sub("_", f"{name} {header}").lower()):
            yield "error", f"{name!r} looks secret, and proxies log {header}. Drop its Header."
    schema = tool.input.schema
    for keyword in ROOT_KEYWORDS:
        if keyword in schema:
            yield "error", f"hosts reject {keyword} at the root of a schema. Move it to a property."
    for name in schema.get("properties", ()):
        if not PROPERTY_NAME.fullmatch(name):
            yield "error", f"hosts reject the parameter name {name!r}. Use letters, digits and _."
    for member, path in subschemas(schema):
        place = repr(".".join(path)) if path else "a schema"
        if member.get("type") == "array" and "items" not in member:
            yield "error", f"{place} is an array without items, which hosts reject. Add items."
        if member.get("type") == "object" and not member.keys() & OBJECT_KEYWORDS:
            yield "warning", f"{place} is an object without properties. Add them, even if empty."
        if "enum" in member and "type" not in member:
            yield "warning", f"{place} is an enum without a type. Add one."
    if any("$ref" in member for member, _ in subschemas(schema)):
        yield "warning", "some hosts do not follow $ref. Inline it, or avoid the recursive type."


def _check_patterns(tool: Tool) -> Iterator[Finding]:
    """Yield each pattern of a JSON Schema dict that is left out of the listing."""
    for option in SHAPE_OPTIONS:
        declared = getattr(tool.options, option)
        for member, _ in subschemas(dict(declared)) if isinstance(declared, Mapping) else ():
            for pattern in (member.get("pattern"), *member.get("patternProperties", ())):
                if isinstance(pattern, str) and not javascript_takes(pattern):
                    cause = f"JavaScript rejects the pattern {pattern} in {option}="
                    yield "error", f"{cause}, so it is not listed. Write it for RegExp's u flag."
