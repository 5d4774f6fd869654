"""Other people's apps, each handed over whole and used through the official client.

Each runs in an environment of its own, whose Python is in a variable such as `SUPERSET_PYTHON`.
CTFd and microblog-api are not packages, so `CTFD_SOURCE` and `MICROBLOG_SOURCE` name their folders.
Superset 6.1 needs Flask-Caching 2.3, and FlaskBB at commit 4b78af85 needs Python 3.14.
Run it with `-s` to see the figures.

`tox -e real-app` runs Flask-AppBuilder. With `FASTMCP_PYTHON`, FastMCP's import is measured too.
"""

import asyncio
import configparser
import json
import os
import re
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from bs4 import BeautifulSoup
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from processes import reserve_port, running
from real_apps.samples import sample

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

HERE = Path(__file__).parent
APPS = ["appbuilder", "superset", "ctfd", "microblog", "flaskbb"]
PASSWORD = "for the tests alone"
CALLBACK = "http://127.0.0.1/callback"
# For the apps behind sign-in: the name of the login form's field for the user.
LOGIN_FIELDS = {"appbuilder": "username", "flaskbb": "login"}
NEEDLE = "R&D + QA 100%"


def rison(column, operator):
    return {"q": {"filters": [{"col": column, "opr": operator, "value": NEEDLE}]}}


# For each app: the tool, its arguments, and the column, table and condition of its rows.
LISTS = {
    "appbuilder": ("get_contact", rison("name", "eq"), "name", "contact", f"name = '{NEEDLE}'"),
    "superset": (
        *("get_dashboard", rison("dashboard_title", "ct")),
        *("dashboard_title", "dashboards", f"dashboard_title = '{NEEDLE}'"),
    ),
    "ctfd": (
        *("get_challenges", {"category": "web", "query": {"view": "admin"}}),
        *("name", "challenges", "category = 'web'"),
    ),
    "microblog": ("get_users_id_posts", {"id": 1, "limit": 1}, "text", "posts", "id = 3"),
    "flaskbb": (
        *("post_memberlist", {"form": {"search_query": "bobby"}}),
        *("username", "users", "username = 'bobby'"),
    ),
}
# For each app: the tool, its arguments for a new value, and the query of that value.
WRITES = {
    "appbuilder": (
        "put_contact_by_pk",
        lambda text: {"pk": 3, "name": text, "team": 1},
        "select name from contact where id = 3",
    ),
    "superset": (
        "put_dashboard_by_pk",
        lambda text: {"pk": 3, "dashboard_title": text},
        "select dashboard_title from dashboards where id = 3",
    ),
    "ctfd": (
        "patch_challenges_by_challenge_id",
        lambda text: {"challenge_id": 3, "json": {"name": text}},
        "select name from challenges where id = 3",
    ),
    "microblog": (
        "put_posts_by_id",
        lambda text: {"id": 3, "text": text},
        "select text from posts where id = 3",
    ),
    "flaskbb": (
        "post_post_post_id_edit",
        lambda text: {"post_id": 1, "form": {"content": text, "button": "submit"}},
        "select content from posts where id = 1",
    ),
}
# For each app that has a document: its path, and FastMCP's names for the list and the write.
DOCUMENTS = {
    "appbuilder": ("/api/v1/_openapi", "GET_apiv1contact", "PUT_apiv1contactpk"),
    "superset": ("/api/v1/_openapi", "Get_a_list_of_dashboards", "Update_a_dashboard"),
    "ctfd": ("/api/v1/swagger.json", "get_challenge_list", "patch_challenge"),
    "microblog": ("/apispec.json", "posts_user_all", "posts_put"),
}
# These say that a request was turned away before its view could act on it.
TURNED_AWAY = {401, 403, 405, 415}


class Assistant:
    """A user's assistant: the store of its tokens, and the browser in which it is allowed."""

    tokens = client = None

    def __init__(self, app, user):
        self.app, self.user = app, user
        metadata = OAuthClientMetadata(client_name="Helper", redirect_uris=[CALLBACK])
        self.provider = OAuthClientProvider(app.url, metadata, self, self.browse, self.callback)

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client

    async def browse(self, address):
        login = {LOGIN_FIELDS[self.app.name]: self.user, "password": PASSWORD}
        with httpx2.Client(trust_env=False, follow_redirects=True, timeout=60) as browser:
            page = submit(browser, browser.get(address), login, follow_redirects=True)
            location = submit(browser, page, {"decision": "allow"}).headers["Location"]
        self.answer = dict(parse_qsl(urlsplit(location).query))

    async def callback(self):
        return AuthorizationCodeResult(**self.answer)


def submit(browser, page, typed, follow_redirects=False):
    form = (
        BeautifulSoup(page.text, "html.parser").find(attrs={"name": [*typed]}).find_parent("form")
    )
    hidden = {one["name"]: one.get("value", "") for one in form("input", type="hidden")}
    address = page.url.join(form.get("action") or str(page.url))
    return browser.post(address, data=hidden | typed, follow_redirects=follow_redirects)


class App:
    def __init__(self, name, python, data, stack):
        self.name, self.data, port = name, data, reserve_port()
        folders = [HERE / "apps", HERE.parents[1], os.environ.get(f"{name.upper()}_SOURCE", "")]
        env = {
            "DATA": str(data),
            "PORT": str(port),
            "PYTHONPATH": os.pathsep.join(map(str, folders)),
        }
        command = [python, "-m", "mcpflask", "--app", f"with_{name}:app"]
        # The first run fills the database. Superset prints a line ahead of the report.
        report = subprocess.check_output(
            [*command, "routes", "--json"],
            env=os.environ | env,
            cwd=data,
            text=True,
            stderr=subprocess.DEVNULL,
        )
        self.python, self.env = python, os.environ | env
        self.routes = json.loads(report[report.index("[\n") :])
        self.url = stack.enter_context(
            running([*command, "serve", "--port", port], port, data, env)
        ).url
        self.tokens = json.loads((data / "tokens.json").read_text())
        self.assistant = cache(lambda user: Assistant(self, {"owner": "ada", "other": "bob"}[user]))

    def converse(self, conversation, user="owner"):
        async def run():
            options = (
                {"auth": self.assistant(user).provider}
                if self.name in LOGIN_FIELDS
                else {"headers": {"Authorization": f"Bearer {self.tokens[user]}"}}
            )
            async with (
                httpx2.AsyncClient(timeout=120, trust_env=False, **options) as http,
                Client(streamable_http_client(self.url, http_client=http)) as client,
            ):
                return await conversation(client)

        return asyncio.run(run())

    def call(self, name, arguments, user="owner"):
        result = self.converse(lambda client: client.call_tool(name, arguments), user)
        return result.is_error, "\n".join(block.text for block in result.content)

    def select(self, query):
        with closing(sqlite3.connect(self.data / "app.db")) as database:
            return [value for (value,) in database.execute(query)]

    def requests(self):
        return [
            json.loads(line) for line in (self.data / "requests.jsonl").read_text().splitlines()
        ]


@pytest.fixture(scope="module", params=APPS)
def real(request, tmp_path_factory):
    variable = f"{request.param.upper()}_PYTHON"
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set.")
    with ExitStack() as stack:
        yield App(request.param, os.environ[variable], tmp_path_factory.mktemp("data"), stack)


async def all_tools(client):
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


@pytest.mark.parametrize("name", APPS)
def test_hand_over_has_at_most_ten_lines(name):
    code = (HERE / "apps" / f"with_{name}.py").read_text().split("# The hand-over.")[1]
    assert len(list(filter(None, code.splitlines()))) <= 10


def test_mcpflask_asks_for_no_other_version_than_the_app_has(real):
    """The app's environment has its own pins, and so pip would keep each of them."""
    script = "from importlib.metadata import *\nfor d in distributions(): print(d.name, d.version)"
    lines = subprocess.check_output([real.python, "-c", script], text=True).splitlines()
    installed = {canonicalize_name(name): version for name, version in map(str.split, lines)}
    setup = configparser.ConfigParser()
    setup.read(HERE.parents[1] / "setup.cfg")
    wanted = setup["options"]["install_requires"].splitlines()
    for extra in ("signin", "tasks") if real.name == "superset" else ():
        wanted += setup["options.extras_require"][extra].splitlines()
    if source := os.environ.get(f"{real.name.upper()}_SOURCE"):
        wanted += re.findall(
            r"^[\w.-]+==[\w.]+$", Path(source, "requirements.txt").read_text(), re.M
        )
    for one in map(Requirement, filter(None, wanted)):
        assert one.specifier.contains(installed[canonicalize_name(one.name)], True), one


@pytest.mark.parametrize("real", ["superset"], indirect=True)
def test_view_runs_as_a_task(real):
    command = [
        real.python,
        "-m",
        "mcpflask",
        "--app",
        "superset_task:app",
        "call",
        "slow_dashboards",
    ]
    env = real.env | {"MCP_TOKEN": real.tokens["owner"]}
    assert NEEDLE in subprocess.check_output(command, env=env, cwd=real.data, text=True)
    (stored,) = real.data.rglob("mcpflask.sqlite3")
    with closing(sqlite3.connect(stored)) as database:
        assert database.execute("select state from mcpflask_tasks").fetchall() == [("completed",)]


def rows_in(text, real):
    """Return the rows that a list's result shows, and those that it should."""
    *_, column, table, condition = LISTS[real.name]
    rows = real.select(f"select {column} from {table} order by id")
    wanted = real.select(f"select {column} from {table} where {condition} order by id")
    assert 0 < len(wanted) < len(rows)
    # A value in the JSON, or a link in a table.
    return [one for one in rows if re.search(rf'("|\| *\[){re.escape(one)}["\]]', text)], wanted


def test_filtered_list_agrees_with_the_database(real):
    is_error, text = real.call(*LISTS[real.name][:2])
    shown, wanted = rows_in(text, real)
    assert (is_error, shown) == (False, wanted), text


def test_write_is_saved_and_another_users_is_refused(real):
    tool, arguments, query = WRITES[real.name]
    is_error, text = real.call(tool, arguments("Changed"))
    assert (is_error, real.select(query)) == (False, ["Changed"]), text
    is_error, text = real.call(tool, arguments("Taken over"), "other")
    assert (is_error, real.select(query)) == (True, ["Changed"]), text
    assert re.search(r"\b40[34]\b|not allowed", text), text


@pytest.mark.skipif("FASTMCP_PYTHON" not in os.environ, reason="FASTMCP_PYTHON is not set.")
def test_listing_is_smaller_than_fastmcps(real):
    if real.name not in DOCUMENTS:
        pytest.skip("It has no OpenAPI document.")
    path, list_tool, write_tool = DOCUMENTS[real.name]
    _, arguments, query = WRITES[real.name]
    # FastMCP renames a route's variable that is also a field of the body.
    changes = {
        "id__path" if key == "id" else key: one for key, one in arguments("By FastMCP").items()
    }
    listing = LISTS[real.name][1]
    plain = json.loads(json.dumps(listing).replace(NEEDLE, "Changed"))
    theirs = run_fastmcp(real, path, (list_tool, listing), (list_tool, plain))
    if "refused" in theirs:
        pytest.skip(f"FastMCP refuses the document: {theirs['refused']}")
    listed, plainly = theirs.pop("texts")
    print(f"\n{real.name}, FastMCP: {theirs}")
    print("Rows shown and wanted:", *rows_in(listed, real), listed[:200])
    print("Rows shown for a plain word:", rows_in(plainly, real)[0], plainly[:200])
    [written] = run_fastmcp(real, path, (write_tool, changes))["texts"]
    print("Saved:", real.select(query), written[:200])
    assert tokens_in(real.converse(all_tools)) < theirs["tokens"]


def run_fastmcp(real, path, *calls):
    command = [os.environ["FASTMCP_PYTHON"], HERE / "with_fastmcp.py"]
    command += [real.url.removesuffix("/mcp"), path, json.dumps(calls), real.tokens["owner"]]
    env = os.environ | {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    return json.loads(subprocess.run(command, env=env, capture_output=True, check=True).stdout)


def tokens_in(tools):
    return (
        sum(len(one.model_dump_json(by_alias=True, exclude_none=True).encode()) for one in tools)
        // 4
    )


def test_nine_routes_in_ten_are_callable(real):
    """Each tool is called with made-up arguments. Its view must get the request, as the user."""
    meant = [one for one in real.routes if one["tool"] or "cannot be served" in one["reason"]]
    order = ["GET", "POST", "PUT", "PATCH", "DELETE"]
    # What is deleted last is there for the other calls, and so is the caller's own account.
    meant.sort(
        key=lambda one: (
            "delete" in f"{one['tool']}",
            order.index(one["method"]),
            bool(re.search("user|role", one["rule"])),
        )
    )
    missed = []

    async def call_all(client):
        tools = {one.name: one for one in await all_tools(client)}
        for route in meant:
            text, before = route["reason"], len(real.requests())
            if route["tool"]:
                arguments = sample(tools[route["tool"]].input_schema)
                if route["method"] != "GET" and re.search(
                    "user|role|group|permission", route["rule"]
                ):
                    arguments = {
                        key: 2 if one in (1, "1") else one for key, one in arguments.items()
                    }
                result = await client.call_tool(route["tool"], arguments)
                text = result.content[0].text[:300] if result.is_error else ""
            statuses = [
                status
                for *sent, status in real.requests()[before:]
                if sent[0] == route["method"] and sent[1].rstrip("/") == route["rule"].rstrip("/")
            ]
            if not set(statuses) - TURNED_AWAY or re.search("CSRF|login", text):
                missed.append(f"{route['method']} {route['rule']}: {text}")
        return tools.values()

    tools = real.converse(call_all)
    reached = len(meant) - len(missed)
    print(
        f"\n{real.name}: {reached} of {len(meant)} routes, {tokens_in(tools):,} tokens",
        *missed,
        sep="\n",
    )
    assert reached >= 0.9 * len(meant)
    assert tokens_in(tools) < 54_000
